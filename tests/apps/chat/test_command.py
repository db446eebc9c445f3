"""`mcp-coding-agent chat` and `init` as processes, and their settings."""

import json
import os
import re
import select
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import fields

import pytest

from coding_apps.chat import command, events, slash
from coding_apps.chat.conversation import CUT_SHORT, NOT_RUN
from coding_apps.chat.keys import Keys
from coding_apps.chat.options import load_options
from coding_kit.base.errors import Refusal
from coding_kit.base.settings import load_settings
from tests.apps.chat.stand_in import APIS, Fail, Say, call
from tests.harness import CLI, PROJECT, is_alive, posix_only, until, write_config, write_tree

BUGGY = {
    "cart.py": "def total(prices):\n    return sum(prices) + 1\n",
    "check.py": "import os, cart\nprint(dict(os.environ))\nassert cart.total([2, 3]) == 5\n",
}
CHECK = ("run_command", {"command": "python3 -B check.py"})
FIX = call("patch_file", path="cart.py", search=" + 1", replace="")


@pytest.fixture
def chat(model, root, environ):
    """`with chat(*flags) as process`, started in the project folder."""

    @contextmanager
    def start(*flags, api="chat_completions", **popen):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        arguments = [*CLI, "chat", *model.flags(api), *flags]
        with subprocess.Popen(
            arguments, cwd=root, env=environ, encoding="utf-8", **pipes | popen
        ) as process:
            try:
                yield process
            finally:
                process.kill()

    return start


@pytest.mark.parametrize("api", APIS)
def test_a_failing_test_is_fixed_through_a_rate_limit_a_broken_stream_and_an_empty_answer(
    api, chat, model, root, environ, key
):
    write_tree(root, BUGGY)
    write_config(environ, '[grants]\nenv = ["GEMINI_API_KEY", "OPENAI_API_KEY", "COPY", "KEPT"]')
    environ |= {"COPY": f"Bearer {key}", "KEPT": "yes"}
    model.will(
        Fail(429, headers={"retry-after": "0"}),
        Say("Looking.", [CHECK, ("read_file", {"path": "cart.py"})], reasoning="Run it first."),
        Say("Hal", FIX.calls, end="reset"),
        FIX,
        Say(calls=[CHECK]),
        Say(),
        "Fixed \x1b[2J[b]é[/b].",
    )
    with chat("-p", "Fix it", "--approval-mode", "yolo", api=api) as process:
        out, err = process.communicate("It fails; see @check.py", 120)
    assert (process.returncode, out) == (0, "Fixed \\x1b[2J[b]é[/b].\n"), err
    assert "· patch_file cart.py\n" in err and err.count("Trying again") == 3
    assert (root / "cart.py").read_text() == "def total(prices):\n    return sum(prices)\n"
    failed, _, _, passed = model.last.texts("result")
    assert failed.startswith("exit code 1") and passed.startswith("exit code 0")
    assert "'KEPT'" in passed and "API_KEY" not in passed and "'COPY'" not in passed
    assert model.last.texts("user")[0] == "<stdin>\nIt fails; see @check.py\n</stdin>\n\nFix it"


def test_json_gives_one_result_and_a_failure_a_non_zero_exit(chat, model, root):
    write_tree(root, BUGGY)
    model.will(FIX, Fail(402, "Pay first."))
    with chat("--json") as process:
        out, err = process.communicate("Fix it", 120)
    result = json.loads(out)
    assert (process.returncode, result["status"]) == (3, "quota")
    assert result["usage"]["declined_calls"] == 1 and "--approval-mode" in err
    assert (root / "cart.py").read_text() == BUGGY["cart.py"]


def talk(process, line, until_type):
    """Send a line, and give the events up to the first of a type."""
    process.stdin.write((line if isinstance(line, str) else json.dumps(line)) + "\n")
    process.stdin.flush()
    seen = []
    while not seen or seen[-1]["type"] != until_type:
        seen.append(json.loads(process.stdout.readline() or pytest.fail(process.stderr.read())))
    return seen


def test_an_editor_drives_prompts_approvals_and_interrupts(chat, model, root):
    write_tree(root, BUGGY)
    model.will(FIX, "Fixed.", Say("Wait", end="hang"), call("delete_file", path="cart.py"), "No.")
    with chat("--events") as process:
        ready, made, question = talk(process, {"type": "prompt", "text": "Fix"}, "approval")
        assert (ready["format"], made["type"], question["kind"]) == (1, "tool_call", "diff")
        yes = {"type": "approval", "id": question["id"], "approved": True}
        for wrong in ("not JSON", yes | {"id": "other"}, yes | {"approved": "no"}):
            assert len(talk(process, wrong, "invalid")) == 1
        assert talk(process, yes, "result")[-1]["text"] == "Fixed."
        talk(process, {"type": "prompt", "text": "More"}, "text")
        assert talk(process, {"type": "interrupt"}, "result")[-1]["status"] == "interrupted"
        talk(process, {"type": "prompt", "text": "Delete"}, "approval")
        out, err = process.communicate(timeout=120)
    assert (process.returncode, err) == (0, "")
    assert json.loads(out.splitlines()[-1])["usage"]["declined_calls"] == 1
    assert (root / "cart.py").read_text().endswith("sum(prices)\n")


def test_an_editor_attaches_asks_for_the_status_and_sees_a_mission_end(chat, model, root, environ):
    write_tree(root, BUGGY | {".env": "A=1"})
    write_config(environ, f"workspace = '{root / 'inner'}'")
    write_tree(root / "inner", BUGGY)
    attachments = [
        {"path": str(root / "inner/cart.py"), "start_line": 2, "end_line": 2},
        {"path": "check.py", "start_line": 1, "end_line": 1, "text": "unsaved"},
        {"path": ".env", "text": "A=hidden"},
    ]
    model.will(Say("Wait", end="hang"), *["Done."] * 4)
    with chat("--events") as process:
        prompt = {"type": "prompt", "text": "Look", "attachments": attachments}
        talk(process, prompt | {"attachments": [{"path": 1}]}, "invalid")
        both = f"{json.dumps(prompt)}\n{json.dumps({'type': 'interrupt'})}"
        assert talk(process, both, "result")[-1]["status"] == "interrupted"
        assert ".env was not attached" in str(talk(process, prompt, "text"))
        status = talk(process, {"type": "status"}, "status")[-1]
        assert (status["busy"], status["session"], status["jobs"]) == (True, 1, [])
        talk(process, {"type": "interrupt"}, "result")
        *_, mission, result = talk(
            process, {"type": "prompt", "text": "@skill:repo-tech-docs"}, "result"
        )
        assert mission["missing"] == result["missing"] and result["status"] == "incomplete"
        _, err = process.communicate(timeout=120)
    assert process.returncode == 4 and err.startswith(f"Working in {root / 'inner'}, which ")
    sent = model.last.texts("user")[0]
    assert "2|    return sum" in sent and "def total" not in sent and "A=hidden" not in sent
    assert '<selection of="check.py:1-1">\nunsaved\n' in sent


def test_the_trace_holds_both_directions_and_no_secret(chat, model, root, key):
    token = "ghp_" + "a1B2" * 9
    write_tree(root, {"a.txt": f"{token}\n"})
    model.will(
        call("move_or_rename_file", source="a.txt", destination="b.txt"),
        call("absent", password="hunter2", text="x" * 1_000),
        f"It holds {token}.",
    )
    with chat("--events", "--trace") as process:
        prompt = {"type": "prompt", "text": f"Use {key} and {token}"}
        *_, made, question = talk(process, prompt, "approval")
        talk(process, {"type": "approval", "id": question["id"], "approved": True}, "result")
        trace = process.communicate(timeout=120)[1].splitlines()
    assert (made["subject"], question["paths"]) == ("a.txt b.txt", ["a.txt", "b.txt"])
    kinds = [line[0] + json.loads(line[2:])["type"] for line in trace]
    assert kinds[:5] == ["<ready", ">prompt", "<tool_call", "<approval", ">approval"]
    assert '< {"type": "text", "text": "[7 characters]"}' in trace
    assert "It holds [redacted]." in trace[-1]
    leaks = (key, "a1B2", "hunter2", "x" * 301)
    assert [line for line in trace if any(leak in line for leak in leaks)] == []


def test_a_command_ends_with_an_editor_that_dies(chat, model, root):
    script = "import os, time\nopen('pid', 'w').write(str(os.getpid()))\ntime.sleep(100)\n"
    write_tree(root, {"check.py": script})
    model.will(Say(calls=[CHECK]))
    flags = ["--exit-with-stdin", "--approval-mode", "yolo", "--sandbox", "off"]
    with chat("--events", *flags) as process:
        talk(process, {"type": "prompt", "text": "Go"}, "tool_call")
        pid = int(until(lambda: (root / "pid").exists() and (root / "pid").read_text(), 120))
        process.stdout.close()
        process.stdin.close()
        process.wait(60)
        assert "Traceback" not in process.stderr.read()
    assert not is_alive(pid)


def test_an_editors_flags_go_with_events(environ):
    with pytest.raises(Refusal, match="go with --events"):
        command.main(["--trace", "-p", "Hi"], environ)


@pytest.mark.parametrize("end", ["kill", pytest.param("terminate", marks=posix_only)])
def test_a_chat_ended_during_a_call_leaves_no_process_and_resumes(
    end, chat, open_chat, model, root
):
    script = "import os, time\nopen('pid', 'w').write(str(os.getpid()))\ntime.sleep(100)\n"
    write_tree(root, {"check.py": script})
    model.will(Say(calls=[("read_file", {"path": "pid"}), CHECK, CHECK]), "Back.")
    flags = ["-p", "Go", "--resume", "--approval-mode", "yolo", "--sandbox", "off"]
    with chat(*flags, stdin=subprocess.DEVNULL) as process:
        pid = int(until(lambda: (root / "pid").exists() and (root / "pid").read_text(), 120))
        getattr(process, end)()
        killed = 1 if os.name == "nt" else -9
        assert process.wait(60) == (130 if end == "terminate" else killed)
    until(lambda: not is_alive(pid))
    assert open_chat(api="gemini").ok("Again") == "Back."
    assert model.last.texts("result")[1:] == [CUT_SHORT, NOT_RUN]


def test_with_no_key_and_no_choice_each_way_to_a_model_is_named(root, environ):
    del environ["GEMINI_API_KEY"], environ["OPENAI_API_KEY"]
    done = subprocess.run(
        [*CLI, "chat", "-p", "Hi"], cwd=root, env=environ, input="", capture_output=True, text=True
    )
    assert done.returncode == 1
    assert re.search("GEMINI_API_KEY is not set.*OPENAI_API_KEY.*--base-url", done.stderr)


@posix_only
def test_a_missing_key_is_asked_for_at_a_terminal_and_not_echoed(chat, model, environ, key):
    del environ["GEMINI_API_KEY"]
    model.will("Hello.")
    ours, theirs = os.openpty()
    with chat("-p", "Hi", api="gemini", stdin=theirs, start_new_session=True) as process:
        assert process.stderr.read(len("GEMINI_API_KEY is not set")) == "GEMINI_API_KEY is not set"
        os.write(ours, f"{key}\n".encode())
        out, err = process.communicate(timeout=120)
    assert out == "Hello.\n" and key not in err and not select.select([ours], [], [], 0)[0]
    assert model.last.headers["x-goog-api-key"] == key
    os.close(ours), os.close(theirs)


def test_without_the_extra_it_says_how_to_install_it_and_help_and_init_work(root, environ):
    def run(*arguments):
        missing = "dict.fromkeys(['google.genai', 'openai', 'textual', 'mcp'])"
        code = f"import sys; sys.modules |= {missing}; sys.prefix = {str(root)!r}; "
        code += "import coding_apps.cli as c; exit(c.main())"
        return subprocess.run(
            [sys.executable, "-c", code, *arguments],
            cwd=root,
            env=environ,
            input="",
            capture_output=True,
            text=True,
        )

    refused = run("chat", "-p", "Hi", "--base-url", "http://127.0.0.1:9")
    assert refused.returncode == 1 and f"{PROJECT}[chat]" in refused.stderr
    assert "installing" not in refused.stderr
    assert "--approval-mode" in run("chat", "--help").stdout
    assert "@skill:my-skill" in run("init").stdout


def test_init_starts_a_skill_that_the_chat_finds_and_never_overwrites_it(open_chat, root, environ):
    assert command.init([str(root), "--skill", "release"], environ) == 0
    assert re.match("release +Say what this skill does", open_chat().ok("/skills"))
    for id, problem in (("release", "exists already"), ("../x", "letters, digits")):
        with pytest.raises(Refusal, match=problem):
            command.init([str(root), "--skill", id], environ)


def test_init_says_first_that_it_works_in_the_configured_folder(root, environ, tmp_path):
    (served := tmp_path / "served").mkdir()
    write_config(environ, f"workspace = '{served}'")
    done = subprocess.run([*CLI, "init"], cwd=root, env=environ, input=b"", capture_output=True)
    assert done.stderr.decode().startswith(f"Working in {served}, which ")
    assert b"`init .` works" in done.stderr and (served / ".agents").is_dir()


def test_an_unfinished_mission_without_a_screen_exits_with_4_and_no_answer(chat, model):
    model.will(*["All done."] * 4)
    with chat("-p", "@skill:repo-domain-docs", "--approval-mode", "auto") as process:
        out, err = process.communicate("", 120)
    assert (process.returncode, out) == (4, "")
    assert "docs/domain-guide.md: it is not written yet" in err and "begun with --resume" in err


def options_for(root, environ, config="", flags=""):
    write_config(environ, config)
    parsed = command.chat_parser().parse_args([str(root), *flags.split()])
    return load_options(parsed, load_settings(parsed, environ))


LOCAL = """
[chat]
profile = "local"
approval_mode = "auto"
[chat.profiles]
local = {provider = "openai", model = "small", base_url = "http://127.0.0.1:9/v1"}
keyed = {provider = "openai", model = "big", api_family = "responses", api_key_env = "WORK_KEY"}
"""


def test_flags_win_over_profiles_and_no_key_goes_where_it_was_not_meant_to(root, environ):
    plain = options_for(root, environ)
    assert (plain.profile.model, plain.approval_mode) == ("gemini-flash-latest", "review")
    assert (plain.max_iterations, plain.resume) == (64, True)
    local = options_for(root, environ, LOCAL, "--model other -p hi")
    assert (local.profile.model, local.approval_mode, local.resume) == ("other", "auto", False)
    assert Keys(local).key_for(local.profile) == "none"
    assert options_for(root, environ, LOCAL, "--provider gemini").profile == plain.profile
    keyed = options_for(root, environ, LOCAL, "--profile keyed")
    with pytest.raises(Refusal, match="WORK_KEY is not set"):
        Keys(keyed).key_for(keyed.profile)


@pytest.mark.parametrize(
    ("config", "flags", "problem"),
    [
        ("[chat]\napproval_mod = 'x'", "", "The closest is approval_mode"),
        ("[chat]\napproval_mode = 'x'", "", "must be one of review, auto, yolo"),
        ("[chat.profiles]\na = 1", "", "chat.profiles.a in .* must be a table"),
        ("[chat.profiles.a]\napi_key = 'x'", "", "The closest is api_key_env"),
        ("[chat.profiles.a]\napi_key_env = 'sk-abc'", "", "not the key itself"),
        ("[chat.mcp_servers.a]\nargs = []", "", "needs either command or url"),
        ("[chat.mcp_servers.a__b]\ncommand = 'x'", "", "a name is"),
        ("[chat.mcp_servers.a]\nurl = 'http://x'\nheaders = {A = 1}", "", "must be a string"),
        (LOCAL, "--profile absent", "Profiles: local, keyed"),
        (LOCAL, "--profile local --provider gemini", "is for openai"),
        ("", "--base-url http://localhost:port", "no valid host and port"),
        ("", "--provider gemini --api-family responses", "only with the provider openai"),
        ("", "--base-url localhost:1234", "must start with http"),
        ("", "--max-iterations 0", "1 or more"),
    ],
)
def test_a_wrong_setting_is_named(config, flags, problem, root, environ):
    with pytest.raises(Refusal, match=problem):
        options_for(root, environ, config, flags)


FORMAT_1 = {
    "ready": "format workspace provider model approval_mode sandboxed tools messages",
    "text": "text",
    "reasoning": "text",
    "retry": "reason seconds",
    "tool_call": "id name arguments",
    "approval": "id name kind preview warning",
    "tool_result": "id name text is_error declined",
    "todos": "items",
    "notice": "text",
    "cleared": "",
    "invalid": "error",
    "result": "status text error model other_models usage",
}


def test_every_event_and_field_of_the_first_release_is_still_there():
    now = {one.type: {field.name for field in fields(one)} for one in events.Event.__subclasses__()}
    assert [type for type, names in FORMAT_1.items() if not now[type] >= set(names.split())] == []


def test_the_docs_name_every_flag_command_event_and_field():
    manual = (PROJECT / "docs/chat.md").read_text(encoding="utf-8")
    flags = [action.option_strings[0] for action in command.chat_parser()._actions[2:]]
    assert [name for name in (*flags, *slash.COMMANDS) if f"`{name}" not in manual] == []
    rows = (PROJECT / "docs/chat-events.md").read_text(encoding="utf-8").splitlines()
    rows = rows[rows.index("## Output") : rows.index("## Approvals")]
    for event in events.Event.__subclasses__():
        (row,) = [row for row in rows if row.startswith(f"| `{event.type}` |")]
        assert [field.name for field in fields(event) if f"`{field.name}`" not in row] == []
