"""From only a key or only an address to a first answer, with no request cut or sent astray."""

import json
import select
import socket
import socketserver
import threading
from contextlib import contextmanager

import pytest
from PIL import Image

from coding_apps.chat import options as choices
from coding_apps.chat.models.route import proxy_for, silence_seconds
from coding_apps.chat.models.written_calls import written_calls
from coding_kit.base.errors import Refusal
from tests.apps.chat.local_servers import Installed, llama_cpp, lm_studio, ollama
from tests.apps.chat.stand_in import APIS, Fail, Raw, Say, call
from tests.apps.chat.test_command import options_for
from tests.apps.chat.test_models import deltas
from tests.harness import free_port, until, write_tree

every_server = pytest.mark.parametrize("server", [llama_cpp, ollama, lm_studio])
KEYS = ("GEMINI_API_KEY", "OPENAI_API_KEY")


@pytest.fixture
def local(open_chat, model):
    """A chat that is given only the stand-in's address."""
    return lambda *flags, path="": open_chat("--base-url", model.url + path, *flags, api=None)


def only(environ, variable, key):
    for name in KEYS:
        del environ[name]
    environ[variable] = key


def window_of(chat):
    return chat.session.profile.context_tokens


def words(count):
    return " ".join(["word"] * count)


# ── Only a key ──


@pytest.mark.parametrize(
    ("variable", "api", "name"),
    [
        ("GEMINI_API_KEY", "gemini", choices.GEMINI_MODEL),
        ("GOOGLE_API_KEY", "gemini", choices.GEMINI_MODEL),
        ("OPENAI_API_KEY", "responses", choices.OPENAI_MODEL),
    ],
)
def test_a_key_alone_is_enough(variable, api, name, open_chat, model, environ, key, monkeypatch):
    urls = {"gemini": model.url, "openai": f"{model.url}/v1"}
    monkeypatch.setattr(choices, "_VENDOR_URLS", urls)
    only(environ, variable, key)
    model.will(call("list_files"), "Hello.")
    assert open_chat(api=None).ok("Hi") == "Hello."
    assert (model.last.api, model.last.model) == (api, name) and key in str(model.last.headers)


@pytest.mark.parametrize(
    ("flags", "api", "variable"),
    [
        ("", "gemini", "GEMINI_API_KEY"),
        ("--model gpt-5.6", "responses", "OPENAI_API_KEY"),
        ("--provider openai --model gpt-5.6", "responses", "OPENAI_API_KEY"),
        ("--base-url https://api.openai.com/v1", "responses", "OPENAI_API_KEY"),
        ("--base-url https://a.test/v1", "chat_completions", ""),
        ("--base-url https://a.test/v1 --provider openai", "chat_completions", "OPENAI_API_KEY"),
        ("--base-url https://a.test --model gemini-x", "gemini", "GEMINI_API_KEY"),
        ("--base-url http://localhost:1 --model gemini-x", "gemini", "GEMINI_API_KEY"),
        ("--base-url http://localhost:1 --provider gemini", "gemini", "GEMINI_API_KEY"),
        ("--base-url http://localhost:1 --model gpt-oss", "chat_completions", ""),
        (
            "--base-url http://localhost:1/v1 --provider openai",
            "chat_completions",
            "OPENAI_API_KEY",
        ),
    ],
)
def test_the_api_and_the_key_follow_from_what_is_given(flags, api, variable, root, environ):
    profile = options_for(root, environ, "", flags).profile
    assert (profile.api, profile.api_key_env) == (api, variable)


def test_gemini_tells_its_window(open_chat, model):
    model.pages["/v1beta/models/first"] = {"inputTokenLimit": 131_072}
    model.will("Ok.")
    chat = open_chat(api="gemini")
    assert chat.ok("Hi") and window_of(chat) == 131_072


def over_a_minutes_quota(tokens):
    violation = {
        "quotaId": "GenerateContentInputTokensPerModelPerMinute-FreeTier",
        "quotaDimensions": {"location": "global"},
        "quotaValue": str(tokens),
    }
    details = [{"violations": [violation]}, {"retryDelay": "0.01s"}]
    return Fail(429, "You exceeded your current quota.", details={"details": details})


def test_a_request_over_geminis_quota_of_a_minute_is_compacted(open_chat, model):
    model.will(words(20_000), over_a_minutes_quota(30_000), "Summary.", "Done.")
    chat = open_chat(api="gemini")
    chat.ok("One")
    assert chat.ok("Two") == "Done." and "Compacted" in chat.joined("notice")
    assert window_of(chat) == 30_000 and not chat.seen("retry")


def test_a_request_under_that_quota_waits_for_the_next_minute(open_chat, model):
    model.will(*[over_a_minutes_quota(250_000)] * 3, "Done.")
    chat = open_chat(api="gemini")
    assert chat.ok("Hi") == "Done." and len(chat.seen("retry")) == 3
    assert not chat.seen("notice")


# ── Only an address ──


@every_server
@pytest.mark.parametrize("path", ["", "/v1/"])
def test_an_address_alone_is_enough_and_gets_no_key(
    server, path, local, model, root, key, monkeypatch
):
    monkeypatch.setenv("OPENAI_ORG_ID", key)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"Authorization: Bearer {key}")
    write_tree(root, {"a.txt": "first\n"})
    server(model, installed := Installed("coder:latest"))
    model.will(call("read_file", path="a.txt"), "It says first.")
    chat = local(path=path)
    assert chat.seen("ready")[0].model == "coder:latest" and not installed.loaded
    assert chat.ok("Read a.txt") == "It says first."
    assert (model.last.model, model.last.texts("result")) == ("coder:latest", ["1|first"])
    assert window_of(chat) == installed.loaded
    assert key not in str([model.asked, model.requests])


@every_server
def test_of_several_models_the_loaded_one_is_taken_and_another_can_be(server, local, model):
    server(model, other := Installed("other", most=6_000), Installed("in-use", loaded=20_000))
    model.will("One.", "Two.")
    chat = local()
    chat.ok("Hi")
    assert model.last.model == "in-use" and "picks another: other" in chat.joined("notice")
    assert "Also here: other" in chat.ok("/model")
    chat.ok("/model other")
    chat.ok("Hi")
    assert (model.last.model, window_of(chat)) == ("other", other.loaded)


@every_server
def test_a_server_with_no_model_says_so(server, local, model):
    server(model)
    assert "lists no model" in local().send("Hi").error


@pytest.mark.parametrize(
    ("server", "fix"), [(llama_cpp, "--chat-template-file"), (ollama, "--model")]
)
def test_a_model_without_tools_is_never_asked(server, fix, local, model):
    server(model, Installed("plain", tools=False))
    result = local().send("Read cart.py")
    assert result.status == "error" and "Without tools" in result.error and fix in result.error
    assert not model.requests


def test_a_server_that_is_down_is_named_and_found_once_it_is_up(open_chat, model):
    address = f"127.0.0.1:{(port := free_port())}"
    chat = open_chat("--base-url", f"http://name:word@{address}", api=None)
    assert chat.send("Hi").error.startswith(f"No connection to {address}. Is its server running?")
    with type(model)(port) as late:
        llama_cpp(late, Installed("coder"))
        late.will("Here.")
        assert chat.ok("Hi") == "Here."


def test_a_server_that_is_loading_is_waited_for(local, model):
    llama_cpp(model, Installed("coder"))
    pages = iter([*[Fail(503, "Loading model")] * 12, model.pages["/v1/models"]])
    model.pages["/v1/models"] = lambda given: next(pages)
    model.will("Here.")
    chat = local()
    assert chat.ok("Hi") == "Here."
    assert chat.joined("notice") == "The server is still loading its model."


def test_a_local_server_may_take_long_over_its_first_token(local, model):
    profile = (chat := local("--model", "m")).session.profile
    assert chat.session.loop.model.client.timeout.read == silence_seconds(profile) == 3_600


def test_a_local_server_that_wants_a_key_gets_only_the_one_that_is_named(
    local, open_chat, model, environ
):
    model.pages["/v1/models"] = Fail(401, "Invalid API Key")
    result = local().send("Hi")
    assert result.cause == "key" and "`api_key_env`" in result.error
    environ["MINE"] = "a-key-of-its-own-01"
    model.will("In.")
    config = f'[chat.profiles.p]\nbase_url = "{model.url}"\nmodel = "m"\napi_key_env = "MINE"'
    assert open_chat("--profile", "p", api=None, config=config).ok("Hi") == "In."
    assert model.last.headers["authorization"] == "Bearer a-key-of-its-own-01"


def test_a_server_that_is_restarted_with_another_window_is_followed(local, model):
    llama_cpp(model, installed := Installed("coder"))
    model.will("One.", "Two.")
    chat = local()
    chat.ok("Hi")
    installed.loaded = 8_192
    assert chat.ok("Hi") and window_of(chat) == 8_192 and "-c sets" in chat.joined("notice")


def test_llama_cpp_behind_a_proxy_that_passes_on_only_the_api(local, model):
    llama_cpp(model, Installed("coder"))
    del model.pages["/props"]
    model.will("Ok.")
    assert local().ok("Hi") == "Ok."


def test_lm_studio_loads_a_model_also_where_no_request_may(local, model):
    lm_studio(model, Installed("plain", tools=False), Installed("coder"), on_demand=False)
    model.will("Ok.")
    chat = local()
    assert chat.ok("Hi") and (model.last.model, window_of(chat)) == ("coder", 8_192)


def test_a_window_in_the_list_of_models_is_taken(local, model):
    model.pages["/v1/models"] = {"data": [{"id": "served", "max_model_len": 40_960}]}
    model.will("Ok.")
    chat = local()
    assert "of 40,960 tokens" in chat.ok("/stats")
    assert chat.ok("Hi") and (model.last.model, window_of(chat)) == ("served", 40_960)


# ── Ollama ──


@pytest.mark.parametrize(
    ("most", "server", "setting", "window"),
    [
        (131_072, {}, "", 16_384),
        (8_192, {}, "", 8_192),
        (131_072, {"default": 65_536}, "", 65_536),
        (131_072, {"memory": 5_000}, "", 4_096),
        (131_072, {}, "context_tokens = 50000", 50_000),
        (8_192, {}, "context_tokens = 50000", 8_192),
    ],
)
def test_ollama_is_asked_for_a_window_that_fits(most, server, setting, window, open_chat, model):
    ollama(model, Installed("coder:latest", most=most), **server)
    model.will("Ok.")
    config = f'[chat.profiles.p]\nbase_url = "{model.url}"\nmodel = "coder"\n{setting}'
    chat = open_chat("--profile", "p", api=None, config=config)
    chat.ok("Hi")
    assert window_of(chat) == model.last.body["options"]["num_ctx"] == window


def test_ollama_does_not_load_again_what_is_loaded_with_room(local, model):
    ollama(model, Installed("coder", loaded=16_384))
    model.will("Ok.")
    local().ok("Hi")
    assert "/api/chat" not in [path for path, *_ in model.asked]


def test_ollamas_cloud_is_never_chosen_unasked_and_a_missing_model_is_named(local, model):
    ollama(model, Installed("big", cloud=True), Installed("plain", tools=False), Installed("coder"))
    model.will("Ok.", "Ok.")
    chat = local()
    assert chat.ok("Hi") and model.last.model == "coder"
    chat.ok("/model absent")
    assert "`ollama pull absent` gets it. Here: coder." in chat.send("Hi").error
    chat.ok("/model big")
    assert chat.ok("Hi") and window_of(chat) == 131_072


def test_ollamas_stream_with_reasoning_an_image_faults_and_a_cancel(local, model, root):
    Image.new("RGB", (3, 2), "red").save(root / "shot.png")
    ollama(model, Installed("coder"))
    look = Say(calls=[("read_file", {"path": "shot.png"})], reasoning="Hmm.")
    model.will(Say("Ha", end="closed"), Raw([{"error": "runner died"}]), look, "Re\x85d.")
    chat = local()
    assert chat.ok("Look") == "Re\x85d." and len(chat.seen("retry")) == 2
    assert model.last.body["messages"][2]["thinking"] == "Hmm." and len(model.last.images) == 1
    model.will(Say("Wait", end="hang"))
    turn = chat.start("Go")
    until(lambda: chat.joined("text").endswith("Wait"))
    chat.interrupt()
    assert turn.result(30).status == "interrupted"


# ── A server that tells nothing ──


def reading_at_most(window, text):
    """A step that counts as a server does which cuts a request to its window."""
    return lambda request: Say(text, input_tokens=min(window, len(json.dumps(request.body)) // 4))


@pytest.mark.parametrize(("window", "left"), [(16_384, 16_384), (12_000, 9_000)])
def test_a_cut_in_the_middle_of_a_conversation_is_noticed_and_its_answer_void(
    window, left, local, model
):
    def step(request):
        if len(json.dumps(request.body)) // 4 > window:
            return Say("Made up.", input_tokens=left)
        return Say("Ok." if request.tools else "Summary.")

    model.will(*[step] * 20)
    chat = local("--model", "m", path="/v1")
    assert [chat.ok(words(1_500)) for _ in range(8)] == ["Ok."] * 8
    assert f"read only {left:,} tokens" in chat.seen("retry")[-1].reason
    assert left <= window_of(chat) <= window and "Compacted" in chat.joined("notice")


def test_a_count_that_happens_to_be_a_usual_window_does_no_harm(local, model):
    model.will(Say("Ok.", input_tokens=4_096))
    chat = local("--model", "m", path="/v1")
    assert chat.ok("Hi") == "Ok." and window_of(chat) == 128_000


def test_a_first_prompt_that_is_cut_is_refused(local, model):
    model.will(*[reading_at_most(4_096, "Made up.")] * 9)
    result = local("--model", "m", path="/v1").send(words(9_000))
    assert (result.status, result.cause) == ("error", "too_long") and "4,096" in result.error


def test_tools_that_a_server_drops_in_silence_are_noticed(local, model):
    model.will(*[lambda request: Say("Made up.", input_tokens=len(request.system) // 4)] * 2)
    result = local("--model", "m", path="/v1").send("Read cart.py")
    assert result.status == "error" and "leaves the tools out" in result.error


def test_a_server_that_counts_only_what_missed_its_cache_is_asked_twice_only_once(local, model):
    model.will("One.", Say("Void.", input_tokens=300), "Two.", Say("Three.", input_tokens=300))
    chat = local("--model", "m", path="/v1")
    assert [chat.ok("Hi") for _ in range(3)] == ["One.", "Two.", "Three."]
    assert model.requests[2].system != model.requests[1].system == model.last.system


def test_a_server_that_tells_neither_window_nor_count_is_pointed_out_once(local, model):
    model.will(*[deltas({"content": "Ok."})] * 2)
    chat = local("--model", "m", path="/v1")
    assert chat.ok("One") == chat.ok("Two")
    assert chat.joined("notice").count("could cut a request unseen") == 1


def test_an_answer_that_runs_into_the_end_of_the_window_is_asked_for_with_more_room(local, model):
    lm_studio(model, Installed("coder", loaded=20_000))
    model.will(words(5_000), Say("Hal", input_tokens=19_995), "Summary.", "Whole.")
    chat = local()
    chat.ok("One")
    assert chat.ok("Two") == "Whole." and "Compacted" in chat.joined("notice")


def test_an_answer_that_fills_a_small_window_is_asked_for_after_a_compaction(local, model):
    lm_studio(model, Installed("coder", loaded=4_096))
    thought = Say(reasoning="Hmm.", end="length", input_tokens=4_090)
    model.will(words(1_100), thought, "Summary.", "Whole.")
    chat = local()
    chat.ok("One")
    assert chat.ok("Two") == "Whole." and "Compacted" in chat.joined("notice")
    model.will(*[thought] * 3)
    assert "larger Context Length" in chat.send("Three").error


def test_a_long_answer_for_which_the_server_forgot_the_request_is_void(local, model):
    lm_studio(model, Installed("coder", loaded=4_096))
    usage = {"prompt_tokens": 1_000, "completion_tokens": 3_500}
    said = {"delta": {"content": "Made up."}, "finish_reason": "stop"}
    model.will(*[Raw([{"choices": [said], "usage": usage}])] * 3)
    result = local().send("Hi")
    assert result.cause == "too_long" and "larger Context Length" in result.error


# ── Calls that come as text ──

WRITTEN = '{"name": "read_file", "arguments": {"path": "a.txt"}}'


@every_server
def test_a_call_that_a_local_model_writes_as_text_is_run(server, local, model, root):
    write_tree(root, {"a.txt": "first\n"})
    server(model, Installed("coder"))
    model.will(WRITTEN, call("list_files"), f"```json\n{WRITTEN}\n```", "It says first.")
    assert local().ok("Read a.txt") == "It says first."
    assert model.last.texts("result")[::2] == ["1|first"] * 2
    assert not model.last.texts("assistant")


def test_a_model_that_makes_real_calls_may_quote_one(local, model):
    model.will(call("list_files"), WRITTEN)
    assert local("--model", "m", path="/v1").ok("Show a call") == WRITTEN


@pytest.mark.parametrize(
    ("text", "calls"),
    [
        (f"<tool_call>\n{WRITTEN}\n</tool_call>\n{WRITTEN}", 2),
        (WRITTEN.replace("arguments", "parameters"), 1),
        (f"A call looks like this: {WRITTEN}", 0),
        (f"{WRITTEN} would read it.", 0),
        (WRITTEN.replace("read_file", "Ada"), 0),
        (WRITTEN.replace("{", '{"description": "Reads", ', 1), 0),
        (WRITTEN[:-1], 0),
        ("[" * 100_000, 0),
        ("42", 0),
    ],
    ids=range(9),
)
def test_only_an_answer_of_nothing_but_calls_is_taken_for_them(text, calls):
    assert written_calls(text, ["read_file"]) == [("read_file", {"path": "a.txt"})] * calls


# ── Proxies ──


@contextmanager
def socks_proxy(target_port):
    """It joins every connection to one port of this machine. Gives its own, and the names asked."""
    names = []

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            self.rfile.read(self.rfile.read(2)[1])
            self.wfile.write(b"\5\0")
            names.append(self.rfile.read(self.rfile.read(5)[4] + 2)[:-2].decode())
            self.wfile.write(b"\5\0\0\1" + bytes(6))
            with socket.create_connection(("127.0.0.1", target_port)) as far:
                other = {self.connection: far, far: self.connection}
                while data := (end := select.select(other, [], [])[0][0]).recv(65_536):
                    other[end].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as proxy:
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        yield proxy.server_address[1], names
        proxy.shutdown()


@pytest.mark.parametrize(
    ("api", "scheme"), [*zip(APIS, ("socks", "socks5", "socks5h"), strict=True)]
)
def test_a_socks_proxy_carries_all_but_what_is_local(
    api, scheme, open_chat, model, environ, monkeypatch
):
    model.will("Near.", "Far.")
    with socks_proxy(model.server_port) as (port, names):
        environ["ALL_PROXY"] = f"{scheme}://127.0.0.1:{port}"
        monkeypatch.setenv("ALL_PROXY", environ["ALL_PROXY"])
        assert open_chat(api=api).ok("Hi") == "Near." and not names
        far = "http://model.test" + ("" if api == "gemini" else "/v1")
        assert open_chat("--base-url", far, api=api).ok("Hi") == "Far."
        assert set(names) == {"model.test"}


@pytest.mark.parametrize(
    ("url", "proxy"),
    [
        ("https://a.test", "http://secure.test:1"),
        ("http://a.test:8000", "http://plain.test:1"),
        ("https://in.excepted.test", ""),
        *((f"http://{host}:1", "") for host in ("[::1]", "0.0.0.0", "10.0.0.2", "gpu", "a.local")),
    ],
)
def test_which_proxy_an_address_gets(url, proxy):
    named = {"HTTPS_PROXY": "secure.test:1", "http_proxy": "http://plain.test:1"}
    assert proxy_for(url, named | {"NO_PROXY": "*.excepted.test"}) == proxy


def test_a_proxy_of_another_kind_is_refused_without_its_login(open_chat, environ):
    environ["ALL_PROXY"] = "socks4://me:hunter2@127.0.0.1:1"
    with pytest.raises(Refusal, match="ALL_PROXY must be") as refused:
        open_chat("--base-url", "http://model.test/v1")
    assert "hunter2" not in str(refused.value)
