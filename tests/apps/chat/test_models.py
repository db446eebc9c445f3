"""The real SDKs against the stand-in: streams, signatures, limits and failures."""

import io
import itertools
import time
from email.utils import formatdate

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from coding_apps.chat.conversation import Message
from coding_apps.chat.models.base import Answer
from coding_apps.chat.models.chat_completions import _Pieces
from coding_apps.chat.models.failures import from_status
from coding_apps.chat.options import GEMINI_MODEL
from tests.apps.chat.stand_in import APIS, SKIP_SIGNATURE, Fail, Raw, Say, call
from tests.harness import until, write_tree

every_api = pytest.mark.parametrize("api", APIS)
TWO_READS = [("read_file", {"path": "a.txt"}), ("read_file", {"path": "b.txt"})]


def deltas(*items, finish="stop"):
    choices = [*({"delta": item} for item in items), {"delta": {}, "finish_reason": finish}]
    return Raw([{"choices": [choice]} for choice in choices])


@every_api
def test_parallel_calls_are_answered_in_order_and_reasoning_stays_apart(
    api, open_chat, model, root
):
    write_tree(root, {"a.txt": "first\n", "b.txt": "second\n"})
    model.will(Say("Let me look.", TWO_READS, reasoning="Two files matter."), "Both are short.")
    chat = open_chat(api=api)
    result = chat.send("Compare them")
    assert (result.status, result.text) == ("ok", "Both are short.")
    assert (result.usage.requests, result.usage.tool_calls, result.usage.output_tokens) == (
        2,
        2,
        20,
    )
    assert chat.joined("reasoning") == "Two files matter."
    assert chat.joined("text") == "Let me look.Both are short." and len(chat.seen("text")) > 2
    assert model.last.history == [
        *[("user", "Compare them"), ("assistant", "Let me look.")],
        *[("call", "read_file")] * 2,
        *[("result", "1|first"), ("result", "1|second")],
    ]


@pytest.mark.parametrize(
    ("api", "replayed"),
    [
        ("gemini", "'thoughtSignature': 'dDE='"),
        ("chat_completions", "'reasoning_content': 'Hmm.'"),
        ("responses", "'encrypted_content': 't1'"),
    ],
)
def test_reasoning_goes_back_to_its_own_model_after_a_restart_and_to_no_other(
    api, replayed, open_chat, model
):
    model.will(Say(calls=[("list_files", {})], reasoning="Hmm."), "One.", "Two.", "Three.")
    chat = open_chat(api=api)
    chat.ok("Look")
    chat.close()
    chat = open_chat(api=api)
    chat.ok("Again")
    assert replayed in str(model.last.body)
    chat.ok("/model second")
    chat.ok("And you?")
    assert model.last.model == "second" and replayed not in str(model.last.body)


@pytest.mark.parametrize(
    ("api", "refusal", "signed"),
    [
        ("gemini", "Corrupted thought signature.", "dDE="),
        ("responses", "The encrypted content could not be verified.", "rs_t1"),
    ],
)
def test_stale_signatures_do_not_lock_the_conversation(api, refusal, signed, open_chat, model):
    model.will(call("list_files"), Fail(400, refusal), "Ok.")
    assert open_chat(api=api).ok("Look") == "Ok."
    assert [signed in str(request.body) for request in model.requests] == [False, True, False]
    assert model.last.texts("result")


def test_a_conversation_passes_between_every_two_apis(open_chat, model):
    chat = open_chat(config=model.profiles())
    tour = [api for pair in itertools.combinations(APIS, 2) for api in (*pair, pair[0])]
    for api in tour:
        model.will(Say(calls=TWO_READS, reasoning="So."), f"From {api}.")
        chat.ok(f"/model {api}")
        chat.ok("Go on")
        assert model.last.api == api
    assert model.last.texts("assistant") == [f"From {api}." for api in tour[:-1]]
    assert len(model.last.texts("result")) == 2 * len(tour)


@every_api
def test_a_rate_limit_is_waited_out_as_told(api, open_chat, model):
    told = {"details": {"details": [{"retryDelay": "0.25s"}]}}
    times = []
    limit = Fail(429, **(told if api == "gemini" else {"headers": {"retry-after-ms": "250"}}))
    for step in (limit, Say("Here.")):
        model.will(lambda request, step=step: times.append(time.monotonic()) or step)
    chat = open_chat(api=api)
    assert chat.ok("Hi") == "Here."
    assert [retry.seconds for retry in chat.seen("retry")] == [0.25]
    assert times[1] - times[0] >= 0.24


@every_api
def test_spent_quota_is_not_retried_and_another_model_carries_on(api, open_chat, model):
    daily = {"details": [{"violations": [{"quotaId": "RequestsPerDayPerProject"}]}]}
    spent = Fail(
        429, "All used.", details=daily if api == "gemini" else {"code": "insufficient_quota"}
    )
    model.will(call("list_files"), spent, "Done.")
    chat = open_chat(api=api, config=model.profiles())
    result = chat.send("Look")
    assert (result.status, result.error) == ("quota", "The quota is spent: All used.")
    assert result.other_models[:3] == list(APIS) and not chat.seen("retry")
    chat.ok("/model gemini")
    assert chat.ok("Carry on") == "Done."
    assert model.last.texts("user") == ["Look", "Carry on"] and model.last.texts("result")


@every_api
def test_a_broken_stream_is_asked_again_and_its_calls_never_run(api, open_chat, model, root):
    half = [("write_file", {"path": "half.txt", "content": "x"})]
    model.will(Say("Hal", half, end="reset"), Say("Hal", half, end="closed"), Fail(503), "Whole.")
    chat = open_chat("--approval-mode", "yolo", api=api)
    assert chat.ok("Hi") == "Whole."
    assert len(chat.seen("retry")) == 3 and not (root / "half.txt").exists()
    assert model.last.history == [("user", "Hi")]


@every_api
def test_an_empty_answer_is_asked_again_twice_and_never_stored(api, open_chat, model):
    model.will(Say(), Say(reasoning="Only thought."), Say(" \n"), Say(), "At last.")
    chat = open_chat(api=api)
    assert chat.send("Hi").error == "The model gave an empty answer."
    assert chat.ok("Well?") == "At last."
    assert [message.text for message in chat.session.store.messages] == ["Hi", "Well?", "At last."]


@every_api
def test_a_cut_answer_a_withheld_one_and_a_bad_key_are_each_said(api, open_chat, model, key):
    model.will(Say("Long", end="length"), Say("Ba", end="filter"), Fail(401, f"Bad key {key}."))
    chat = open_chat(api=api)
    assert chat.ok("One") == "Long" and "output limit" in chat.joined("notice")
    assert "withheld the answer" in chat.send("Two").error
    error = chat.send("Three").error
    assert "(401): Bad key [key withheld" in error and not chat.seen("retry")


@every_api
def test_an_interrupted_answer_keeps_its_text_and_drops_its_calls(api, open_chat, model):
    model.will(Say("I will now", TWO_READS, end="hang"), "Fine.")
    chat = open_chat(api=api)
    turn = chat.start("Go")
    until(lambda: chat.joined("text") == "I will now")
    chat.interrupt()
    assert turn.result(30).status == "interrupted"
    chat.ok("No")
    assert [kind for kind, _ in model.last.history] == ["user", "assistant", "user"]
    assert model.last.texts("assistant") == ["I will now\n\n(interrupted)"]


@pytest.mark.parametrize(
    ("api", "refusal", "field"),
    [
        ("gemini", "Thinking is not supported by this model.", "thinkingConfig"),
        ("chat_completions", "Unknown field: stream_options", "stream_options"),
        ("responses", "Unsupported parameter: 'reasoning.summary'", "'summary': 'auto'"),
    ],
)
def test_an_optional_field_that_a_model_refuses_is_left_out(api, refusal, field, open_chat, model):
    model.will(Fail(400, refusal), "Plain.")
    assert open_chat(api=api).ok("Hi") == "Plain."
    assert [field in str(request.body) for request in model.requests] == [True, False]


@pytest.mark.parametrize("api", APIS[1:])
def test_bad_arguments_and_made_up_tools_are_answered_not_run(api, open_chat, model):
    model.will(
        Say(calls=[("write_file", '{"path": "a'), ("api.look", {}), ("list_files", "")]), "Ok"
    )
    open_chat(api=api).ok("Go")
    cut, unknown, listing = model.last.texts("result")
    assert "not one JSON object" in cut and "There is no tool api_look" in unknown
    assert listing.startswith("./")


@every_api
def test_an_error_inside_a_stream_is_sorted_like_any_other(api, open_chat, model):
    error = {"code": 429, "message": "Slow down. Please try again in 10ms."}
    model.will(Raw([{"type": "error", **error} if api == "responses" else {"error": error}]), "Ok.")
    chat = open_chat(api=api)
    assert chat.ok("Hi") == "Ok."
    assert [retry.seconds for retry in chat.seen("retry")] == [0.01]


@pytest.mark.parametrize("code", ["invalid_prompt", "bio_policy", "data_residency_mismatch"])
def test_a_refusal_inside_a_stream_is_not_asked_again(code, open_chat, model):
    response = {"status": "failed", "error": {"code": code, "message": "Not this."}}
    model.will(Raw([{"type": "response.failed", "response": response}]))
    assert open_chat(api="responses").send("Hi").error.endswith("(400): Not this.")


def test_geminis_rarer_finish_reasons(open_chat, model):
    def ending(reason):
        content = {"role": "model", "parts": [{"text": "So far"}]}
        return Raw([{"candidates": [{"content": content, "finishReason": reason}]}])

    model.will(call("list_files"), ending("MISSING_THOUGHT_SIGNATURE"), ending("CONTINUATION"))
    chat = open_chat(api="gemini")
    assert chat.ok("Hi") == "So far" and "output limit" in chat.joined("notice")
    assert [SKIP_SIGNATURE in str(request.body) for request in model.requests[1:]] == [False, True]


@pytest.fixture
def shot(root):
    Image.new("RGB", (3, 2), "red").save(root / "shot.png")


@every_api
@pytest.mark.usefixtures("shot")
def test_an_attached_image_and_one_that_is_read_are_sent_also_after_a_restart(
    api, open_chat, model
):
    model.will(call("read_file", path="shot.png"), "Red.", "Still red.")
    chat = open_chat(api=api)
    chat.ok("What is in @shot.png?")
    chat.close()
    open_chat(api=api).ok("And now?")
    assert [len(request.images) for request in model.requests] == [1, 2, 2]
    for kind, data in model.last.images:
        assert (kind, Image.open(io.BytesIO(data)).getpixel((2, 1))) == ("image/png", (255, 0, 0))


@every_api
@pytest.mark.usefixtures("shot")
def test_a_model_that_takes_no_image_is_told_so_and_so_is_the_user(api, open_chat, model):
    model.will(Fail(400, "This model does not support image input."), "I cannot see it.")
    chat = open_chat(api=api)
    assert chat.ok("@shot.png") == "I cannot see it." and "left out" in chat.joined("notice")
    assert not model.last.images and "this model takes none" in model.last.texts("user")[0]


@pytest.mark.usefixtures("shot")
def test_an_earlier_gemini_gets_the_image_beside_the_result(open_chat, model):
    refusal = Fail(400, "Multimodal function responses are not supported for this model.")
    model.will(call("read_file", path="shot.png"), refusal, "Red.")
    assert open_chat(api="gemini").ok("Look") == "Red."
    result, image = model.last.body["contents"][-1]["parts"]
    assert "parts" not in result["functionResponse"] and "inlineData" in image


def test_the_habits_of_compatible_servers(open_chat, model):
    signed = {"google": {"thought_signature": "abc"}}
    look = {"name": "list_files", "arguments": "{}"}
    detail = {"type": "reasoning.text", "index": 0}
    model.will(
        deltas(
            {"reasoning": "A", "reasoning_details": [{**detail, "text": "A"}]},
            {"reasoning": "B", "reasoning_details": [{**detail, "text": "B", "signature": "s"}]},
            {"tool_calls": [{"index": 0, "id": "x", "function": look, "extra_content": signed}]},
            {"tool_calls": [{"index": 0, "id": "y", "function": look}]},
            {"tool_calls": [{"function": {"name": "list_files", "arguments": {"depth": 1}}}]},
        ),
        deltas({"content": "half a pair: \ud83d"}),
        "Ok.",
    )
    chat = open_chat()
    assert chat.ok("Go") == "half a pair: \ufffd"
    chat.ok("More")
    sent = model.last.body["messages"][2]
    assert sent["reasoning"] == "AB"
    assert sent["reasoning_details"] == [{**detail, "text": "AB", "signature": "s"}]
    assert [made.get("extra_content") for made in sent["tool_calls"]] == [signed, None, None]
    assert len({made["id"] for made in sent["tool_calls"]}) == 3


def test_content_that_comes_as_a_list_of_parts(open_chat, model):
    thought = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}
    model.will(
        deltas(
            {"content": [thought]}, {"content": [{"type": "text", "text": "O"}]}, {"content": "k"}
        )
    )
    chat = open_chat()
    assert (chat.ok("Go"), chat.joined("reasoning")) == ("Ok", "Hm.")


@pytest.mark.parametrize(
    "refusal",
    [
        "The `reasoning_content` in the thinking mode must be passed back to the API.",
        "reasoning_content is missing in assistant tool call message at index 2",
    ],
)
def test_a_server_that_wants_reasoning_in_every_answer_gets_some(refusal, open_chat, model):
    model.will(Say(calls=TWO_READS, reasoning="Look."), Fail(400, refusal), "Ok.")
    chat = open_chat("--max-iterations", "1")
    assert chat.send("Go").status == "max_iterations"
    assert chat.ok("More") == "Ok."
    answers = [sent for sent in model.last.body["messages"] if sent["role"] == "assistant"]
    assert [sent["reasoning_content"] for sent in answers] == ["Look.", " "]
    model.will(Fail(400, refusal))
    assert refusal in chat.send("Again").error


@given(st.text("a <>/\n"), st.from_regex(r"\A[a-z][a-z<>/]*\Z"), st.lists(st.integers(0, 40)))
def test_think_tags_are_parted_from_the_text_wherever_the_stream_is_cut(thought, said, cuts):
    whole, answer = f"<think>{thought}</think>\n\n{said}", Answer(id, Message("assistant"))
    pieces = _Pieces(answer)
    for start, end in itertools.pairwise([0, *sorted(cuts), None]):
        pieces.add({"content": whole[start:end]})
    pieces.finish()
    assert (answer.message.reasoning, answer.message.text) == (thought, said)


@pytest.mark.parametrize(
    ("status", "said", "headers", "kind", "wait"),
    [
        (429, "Slow down", {"retry-after": "7"}, "rate", 7),
        (429, "Please try again in 1m30.5s.", {}, "rate", 90.5),
        (429, "Slow down", {"retry-after": "soon"}, "rate", None),
        (429, "Slow down", {"retry-after": formatdate(0, usegmt=True)}, "rate", 0),
        (429, "Please try again in 2h3m.", {}, "quota", None),
        (429, "Quota exceeded for metric: requests, limit: 0", {}, "quota", None),
        (429, "Request too large for m on tokens per min: Limit 30000", {}, "too_long", None),
        (402, "Pay first", {}, "quota", None),
        (400, "This model's maximum context length is 8192 tokens", {}, "too_long", None),
        (400, "The input token count exceeds the maximum number of tokens", {}, "too_long", None),
        (503, "Busy", {"retry-after": "86400"}, "passing", 300),
        (404, "No such model", {}, "rejected", None),
        (401, "Incorrect API key provided", {}, "key", None),
        (400, "API key not valid. Please pass a valid API key.", {}, "key", None),
        (403, "Your API key was reported as leaked.", {}, "key", None),
        (403, "Country not supported", {}, "rejected", None),
        (503, "Loading model", {}, "loading", None),
        (500, "tools param requires --jinja flag", {}, "final", None),
        (400, "library/gemma3:1b does not support tools", {}, "final", None),
    ],
)
def test_errors_are_sorted(status, said, headers, kind, wait):
    failure = from_status(status, said, {}, headers)
    assert (failure.kind, failure.wait) == (kind, wait)


@pytest.mark.parametrize(
    ("said", "body", "limit"),
    [
        ("request (9001 tokens) exceeds the available context size (8192 tokens)", {}, 8192),
        ("Over the context size", {"n_prompt_tokens": 9001, "n_ctx": 8192}, 8192),
        ("This model's maximum context length is 8192 tokens. You asked for 9001.", {}, 8192),
        ("Cannot truncate prompt with n_keep (9001) >= n_ctx (8192)", {}, 8192),
        ("Keeping 9001 tokens, but loaded with context length of only 8192 tokens", {}, 8192),
        ("The count (9001) exceeds the maximum number of tokens allowed (8192).", {}, 8192),
        ("prompt is too long: 9001 tokens > 8192 maximum", {}, 8192),
        ("the input length exceeds the context length", {}, 0),
    ],
)
def test_an_overflow_tells_the_window_where_it_names_one(said, body, limit):
    failure = from_status(400, said, body, {})
    assert (failure.kind, failure.limit) == ("too_long", limit)


def test_the_default_model_is_asked_for_at_the_version_that_has_it(open_chat, model):
    model.will("Hello.")
    assert open_chat("--model", GEMINI_MODEL, api="gemini").ok("Hi") == "Hello."
    assert model.last.path == "/v1beta/models/gemini-flash-latest:streamGenerateContent?alt=sse"
