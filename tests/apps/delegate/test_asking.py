"""agy_ask, and what holds for every turn: the prompt, the environment and the errors."""

import os
import re
from pathlib import Path

import pytest

from coding_apps.delegate.command import open_delegate
from coding_kit.base import limits
from coding_kit.base.errors import Refusal
from tests import harness
from tests.apps.delegate.support import AWS_KEY, session_of
from tests.wine import needs_links, without_wines_own


def test_ask_answers_in_plan_mode_and_a_second_turn_remembers(delegate, agy, root):
    first = delegate.ok("agy_ask", prompt="one")
    session = session_of(first)
    assert first == f"exit code 0\nheard one\n[session_id: {session}]"
    assert agy.last_call["flags"]["mode"] == ["plan"]
    assert "dangerously-skip-permissions" not in agy.last_call["flags"]
    copy = agy.last_call["cwd"]
    second = delegate.ok("agy_ask", prompt="two", session_id=session)
    assert second == f"exit code 0\nheard one | two\n[session_id: {session}]"
    assert agy.last_call["cwd"] == copy != str(root)


def test_the_six_tools_require_only_their_first_argument(delegate):
    tools = {tool.name: tool for tool in delegate.tools()}
    assert {name: tool.input_schema.get("required") for name, tool in tools.items()} == {
        "agy_ask": ["prompt"],
        "agy_execute": ["plan"],
        "agy_list_sessions": None,
        "agy_close_session": ["session_id"],
        "wait_command": ["job"],
        "stop_command": ["job"],
    }
    assert not tools["agy_ask"].annotations.read_only_hint
    assert tools["agy_execute"].annotations.open_world_hint
    assert "probably session_id" in delegate.refused("agy_ask", prompt="a", session="b")


def test_ask_reports_what_an_agent_changed_outside_its_copy(delegate, project):
    project.commit({".gitignore": "*.log\n.env\n", ".env": "A=1\n"})
    code = (
        f"os.chdir({str(project.root)!r}); "
        "write('app.py', 'x = 2\\n'); write('b.py'); os.remove('web/page.txt'); write('.env'); "
        "write('run.log'); git('add', 'b.py'); git('switch', '-c', 'side')"
    )
    reply = delegate.ok("agy_ask", prompt=f"RUN: {code}")
    assert "meanwhile: .env, app.py, b.py (new), web/page.txt (deleted)]" in reply
    assert "meanwhile: refs/heads/side (new), the current branch, the index]" in reply


@pytest.mark.parametrize(
    "prompt",
    ["--dangerously-skip-permissions", "-", "/logout", '"$(touch x)" `y` %z% \\n', "é" * 400_000],
    ids=["option", "dash", "slash command", "shell", "very long"],
)
def test_a_prompt_arrives_whole_and_only_as_text(delegate, agy, prompt):
    delegate.ok("agy_ask", prompt=prompt)
    call = agy.last_call
    assert call["prompt"].endswith("\n\n" + prompt)
    assert call["flags"]["p"][0][0].isalpha()
    assert "dangerously-skip-permissions" not in call["flags"]


@pytest.mark.parametrize("prompt", [" \n", "a\0b", "a" * 1_000_001], ids=["empty", "NUL", "huge"])
def test_a_prompt_that_cannot_be_sent_is_refused(delegate, prompt):
    assert "prompt must be text of up to 1 MB" in delegate.refused("agy_ask", prompt=prompt)


def test_an_allowed_folder_is_not_open_to_agents(serve, project, tmp_path):
    for name in ("api", "other"):
        (tmp_path / name / ".git").mkdir(parents=True)
    delegate = serve(config=f"grants.folders = ['{tmp_path / 'api'}']")
    for name in ("../api", "../other"):
        reply = delegate.refused("agy_ask", prompt="a", workspace=name)
        assert "outside" in reply and "allow folder" not in reply


@needs_links
def test_the_workspace_argument_must_lie_inside(delegate, agy, project, tmp_path):
    (project.root / "out").symlink_to(tmp_path / "bin")
    for outside in ("..", str(tmp_path / "bin"), "out"):
        assert "outside" in delegate.refused("agy_ask", prompt="a", workspace=outside)
    assert "not a folder" in delegate.refused("agy_ask", prompt="a", workspace="app.py")
    session = session_of(delegate.ok("agy_ask", prompt="a", workspace="web"))
    listing = "RUN: result['response'] = str(os.listdir())"
    assert "['page.txt']" in delegate.ok("agy_ask", prompt=listing, session_id=session)
    moved = delegate.refused("agy_ask", prompt="c", session_id=session, workspace=".")
    assert "works in web" in moved


def test_the_agent_gets_only_five_variables_and_those_listed(serve, agy, environ):
    environ |= {"GITHUB_TOKEN": "t", "GIT_DIR": "/x", "LC_ALL": "C.UTF-8", "MY_PROXY": "p"}
    environ["TMPDIR"] = environ["HOME"]
    serve(config='[delegate]\nenv = ["MY_PROXY", "UNSET"]').ok("agy_ask", prompt="a")
    # The stand-in's own shell, and macOS, add these.
    added = {"PWD", "OLDPWD", "SHLVL", "_", "__CF_USER_TEXT_ENCODING", "MCP_COMMAND_TREE"}
    passed = agy.last_call["env"].keys() - added - {"GIT_CEILING_DIRECTORIES"}
    expected = {"PATH", "HOME", "TMPDIR", "LANG", "LC_ALL", "MY_PROXY", "MCP_ASK"}
    if os.name == "nt":
        expected |= {"USERPROFILE", "TEMP", "TMP", "SYSTEMROOT", "COMSPEC", "PATHEXT"}
    assert without_wines_own(passed) == expected


@pytest.mark.parametrize(
    ("table", "problem"),
    [
        ("envs = []", "Unknown key delegate.envs"),
        ('env = "A"', "delegate.env in .* must be a list"),
        ('env = ["A=hunter2"]', "lists only names"),
        ("timeout_seconds = 0", "must be from 1 to"),
    ],
)
def test_a_bad_config_table_is_named_at_the_start(root, environ, table, problem):
    harness.write_config(environ, f"[delegate]\n{table}")
    with pytest.raises(Refusal, match=problem) as raised:
        open_delegate([str(root)], environ)
    assert "hunter2" not in str(raised.value)


def test_agy_bin_names_the_program(serve, agy, environ):
    agy.program.rename(Path(environ["HOME"], "my agy" + agy.program.suffix))
    environ["AGY_BIN"] = "~/my agy"
    assert "heard a" in serve().ok("agy_ask", prompt="a")
    environ["AGY_BIN"] = "~/other"
    assert "AGY_BIN is ~/other, which is no program" in serve().refused("agy_ask", prompt="a")


def test_a_program_in_the_workspace_is_not_taken_for_the_agent(serve, agy, environ, root):
    agy.program.rename(root / f"no-such-agent{agy.program.suffix}")
    harness.put_on_path(environ, root)
    environ["AGY_BIN"] = "no-such-agent"
    assert "no program" in serve().refused("agy_ask", prompt="a")


def test_a_missing_agent_is_named(serve, monkeypatch):
    # Otherwise a real agy on this machine would be found, and run.
    monkeypatch.setattr("coding_kit.programs.toolchains.system_folders", lambda *_: [])
    reply = serve().refused("agy_ask", prompt="a")
    assert reply.startswith("agy was not found") and "AGY_BIN" in reply


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (
            "result = {'status': 'ERROR', 'error': 'authentication failed or timed out'}",
            "agy is not logged in. The owner can run `agy`",
        ),
        (
            "result |= {'status': 'ERROR', 'response': '', 'error': 'quota used up'}",
            "agy failed with exit code 1. It said: quota used up",
        ),
        (
            "sys.exit('Request a quota increase, or switch to another /auth method')",
            "agy failed with exit code 1. It said: Request a quota",
        ),
        ("sys.exit('\\x1b[31mbroken\\x1b[0m')", "agy failed with exit code 1. It said: broken"),
        ("print('plain text'); sys.exit()", "agy printed no result as JSON"),
    ],
    ids=["logged out", "error", "rate limit", "crash", "no JSON"],
)
def test_a_failed_first_turn_is_a_clear_error_and_leaves_no_session(delegate, code, expected):
    assert delegate.refused("agy_ask", prompt=f"RUN: {code}").startswith(expected)
    assert delegate.ok("agy_list_sessions") == "No sessions yet."


def test_an_empty_answer_is_an_error_and_the_session_goes_on(delegate):
    reply = delegate.refused("agy_ask", prompt="one RUN: result['response'] = ' '")
    assert reply.startswith("agy gave an empty answer.")
    assert "heard one | two" in delegate.ok("agy_ask", prompt="two", session_id=session_of(reply))


def test_what_agy_was_denied_is_named(delegate):
    denied = "result['denied_actions'] = [{'action': 'command', 'display_name': 'RunCommand'}, 7]"
    reply = delegate.refused("agy_ask", prompt=f"one RUN: {denied}; result['response'] = ''")
    assert reply.startswith("agy gave no answer, because it was denied: command (RunCommand).")
    reply = delegate.ok("agy_ask", prompt=f"two RUN: {denied}", session_id=session_of(reply))
    assert "heard one | two" in reply and "was denied: command (RunCommand)" in reply


def test_noise_around_the_result_is_ignored(delegate):
    code = """print('Updating…\\n{"level": "info"}\\n{"broken'); print('hm', file=sys.stderr)"""
    assert delegate.ok("agy_ask", prompt=f"a RUN: {code}").startswith("exit code 0\nheard a\n[ses")


def test_keys_are_kept_out_of_answers_and_errors_but_code_is_not_garbled(serve, environ):
    environ["MY_KEY"] = "an-odd-shape-of-key"
    delegate = serve(config='[delegate]\nenv = ["MY_KEY"]')
    said = f"os.environ['MY_KEY'] + ' and {AWS_KEY}'"
    for code in (f"result['response'] = {said}", f"sys.exit({said})"):
        assert "[redacted] and [redacted]" in delegate.call("agy_ask", prompt=f"RUN: {code}").text
    assert "password = 'test1234'" in delegate.ok("agy_ask", prompt="password = 'test1234'")


def test_a_long_answer_is_cut_and_can_be_paged(delegate):
    code = "result['response'] = ' '.join(f'w{n}' for n in range(9000))"
    reply = delegate.ok("agy_ask", prompt=f"RUN: {code}")
    assert len(reply) <= limits.COMMAND_REPLY_CHARS
    assert "w8999" in reply and " w2000 " not in reply and session_of(reply)
    job, offset = re.search(r"wait_command job=(\w+) offset=(\d+)", reply).groups()
    assert " w2000 " in delegate.ok("wait_command", job=job, offset=int(offset))


def test_the_panels_pause_and_activity_cover_the_delegate(delegate, root, environ):
    activity = harness.open_parts(root, environ).activity
    delegate.ok("agy_list_sessions")
    activity.set_paused(True)
    assert "paused" in delegate.refused("agy_ask", prompt="private words")
    assert "paused" in delegate.refused("agy_close_session", session_id="a", remove_worktree=True)
    delegate.close()
    assert [(call.tool, call.target, call.outcome) for call in activity.latest()] == [
        ("agy_close_session", "", "refused"),
        ("agy_ask", "", "refused"),
        ("agy_list_sessions", "", "ok"),
    ]
