"""A call that lacks only a grant asks the owner. Here the client shows the question."""

import json
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from mcp.types import ElicitResult

from coding_kit import grants
from coding_kit.base import limits
from coding_kit.base.errors import Refusal
from coding_kit.base.grant import Grant
from coding_kit.base.messages import Message
from tests import harness
from tests.command_support import fake_program, job_in
from tests.harness import until, write_tree
from tests.kit.server import owner
from tests.kit.server.owner import NO, YES, granted, notes, waiting

both_protocols = pytest.mark.parametrize("mode", ["legacy", "auto"])
WRITE = {"path": ".envrc", "content": "use nix\n", "mode": "append"}
EDIT = "edit ./.envrc"


@pytest.fixture
def environ(environ, tmp_path, monkeypatch):
    if sys.platform != "linux":
        # These always have a desktop.
        monkeypatch.setattr("coding_kit.base.desktop.has_desktop", lambda _: False)
    harness.put_on_path(environ, fake_program(tmp_path / "bin/frob", "frobbed").parent)
    return environ | {"MCP_ASK": "", "DISPLAY": ""}


@pytest.fixture
def forms():
    return owner.Forms()


@pytest.fixture
def serve(forms, root, environ):
    with ExitStack() as stack:
        yield lambda *flags, over="memory", mode="legacy": stack.enter_context(
            owner.client_with(forms, over, [str(root), *flags], environ, mode)
        )


@both_protocols
def test_a_yes_makes_the_grant_and_the_call_goes_on(serve, forms, root, environ, mode):
    agent = serve(over="stdio", mode=mode)
    assert (agent.client.protocol_version == "2026-07-28") == (mode == "auto")
    forms.answer(YES)
    assert notes(agent.ok("write_file", **WRITE), grant=EDIT) == {"is_allowed"}
    assert (root / ".envrc").read_text() == "use nix\n"
    assert (granted(root, environ), waiting(root, environ)) == ([EDIT], [])
    (form,) = forms.shown
    opens = [Message("ask.for_edit", value=".envrc")]
    assert form.message == str(Message("ask.question", opens=opens, path=root.as_posix()))
    assert form.requested_schema["properties"]["allow"]["default"] is False


@both_protocols
@pytest.mark.parametrize(
    "answer",
    [
        NO,
        ElicitResult(action="cancel"),
        ElicitResult(action="accept", content={}),
        ElicitResult(action="accept", content={"allow": "false"}),
    ],
)
def test_a_no_holds_for_an_hour_and_for_the_next_server(
    serve, forms, root, environ, monkeypatch, mode, answer
):
    forms.answer(answer, YES)
    for _ in range(2):
        assert notes(serve(mode=mode).refused("write_file", **WRITE)) == {"is_declined"}
    assert len(forms.shown) == 1
    assert (granted(root, environ), waiting(root, environ)) == ([], [EDIT])
    later = time.time() + limits.DECLINED_SECONDS
    monkeypatch.setattr(time, "time", lambda: later)
    serve(mode=mode).ok("write_file", **WRITE)


@both_protocols
def test_a_call_that_lacks_two_grants_asks_for_each(serve, forms, root, environ, mode):
    forms.answer(YES, YES)
    files = [{"path": name, "content": "x"} for name in ("a", ".envrc", "mise.toml")]
    serve(mode=mode).ok("write_file", files=files, mode="append")
    assert [(root / each["path"]).read_text() for each in files] == ["x"] * 3
    assert granted(root, environ) == [EDIT, "edit ./mise.toml"]


def test_a_later_yes_still_makes_the_grant(serve, forms, root, environ, monkeypatch):
    monkeypatch.setattr(limits, "ASK_SECONDS", 0.2)
    agent = serve()
    for _ in range(2):
        assert notes(agent.refused("write_file", **WRITE)) == {"is_open"}
    forms.answer(YES)
    until(lambda: granted(root, environ) == [EDIT])
    assert len(forms.shown) == 1 and not (root / ".envrc").exists()
    agent.ok("write_file", **WRITE)


def test_a_cancelled_call_does_not_go_on(serve, forms, root, environ):
    agent = serve()
    call = agent.start("write_file", **WRITE)
    until(lambda: forms.open)
    call.cancel()
    agent.ok("list_files")
    forms.answer(YES)
    until(lambda: granted(root, environ) == [EDIT])
    agent.ok("write_file", **WRITE)
    assert (root / ".envrc").read_text() == "use nix\n"


@both_protocols
def test_calls_and_servers_ask_one_question_at_a_time(serve, forms, root, mode):
    first, second = serve(mode=mode), serve(mode=mode)
    calls = [first.start("write_file", **WRITE)]
    until(lambda: forms.open)
    calls += [agent.start("write_file", **WRITE) for agent in (first, second)]
    calls.append(second.start("write_file", path="mise.toml", content=""))
    time.sleep(1)
    assert len(forms.shown) == 1
    forms.answer(YES, NO)
    assert [call.result().is_error for call in calls] == [False, False, False, True]
    assert len(forms.shown) == 2 and (root / ".envrc").read_text() == "use nix\n" * 3


def test_a_grant_from_the_panel_answers_the_question(serve, forms, root, environ):
    call = serve().start("write_file", **WRITE)
    until(lambda: forms.open)
    assert waiting(root, environ) == [EDIT]
    grants.grant(harness.open_workspace(root, environ), Grant("edit", "./.envrc"))
    assert not call.result().is_error
    until(lambda: not forms.open)


@pytest.mark.parametrize("answer", [YES, NO])
def test_a_command_that_has_run_does_not_run_again(serve, forms, project, root, answer):
    harness.need("bwrap")
    project.commit({"count.py": "open('count', 'a').write('x')", ".envrc": "old"})
    write_tree(root, {".envrc": "new"})
    project.git("stash", "-q")
    forms.answer(answer)
    reply = serve().ok("run_command", command="python3 count.py", then=["git stash pop"])
    assert (root / "count").read_text() == "x" and len(forms.shown) == 1
    assert (root / ".envrc").read_text() == ("new" if answer is YES else "old"), reply


@both_protocols
@pytest.mark.parametrize("command", ["frob", "git stash pop"])
def test_edits_before_a_command_are_made_once(serve, forms, project, root, mode, command):
    """The first is refused before the edits, and the second only as it starts."""
    project.commit({"a": "one\n", ".envrc": "old"})
    write_tree(root, {".envrc": "new"})
    project.git("stash", "-q")
    forms.answer(YES, YES)
    edits = [{"path": "a", "search": "one", "replace": "one two"}]
    agent = serve("--sandbox", "off", mode=mode)
    assert "exit code 0" in agent.ok("run_command", command=command, edits=edits)
    assert forms.shown and (root / "a").read_text() == "one two\n"


def test_the_wait_counts_towards_the_time_in_the_foreground(serve, forms, root, monkeypatch):
    monkeypatch.setattr(limits, "FOREGROUND_SECONDS", 3)
    monkeypatch.setattr("coding_kit.commands.runner._START_SECONDS", 0.1)
    write_tree(root, {"slow.py": "import time; time.sleep(1)"})
    agent = serve("--sandbox", "off")
    call = agent.start("run_command", command="frob", then=["python3 slow.py"])
    until(lambda: forms.open)
    time.sleep(3)
    forms.answer(YES)
    assert call.result().text.startswith("running as job")
    assert agent.ok("wait_command", job=job_in(call.result().text)).startswith("exit code 0")
    assert str(Message("ask.unconfined")) in forms.shown[0].message


def test_no_question_amounts_to_a_secret_a_path_outside_or_a_port(
    serve, forms, root, environ, tmp_path
):
    secret = "kq83Hd92mZpL04vXw7"
    write_tree(root, {".env": f"API_KEY={secret}\n", ".aiexclude": "private\n"})
    write_tree(tmp_path, {"api/package.json": "{}", "other/package.json": "{}"})
    harness.write_config(environ, f"grants.folders = [{json.dumps(str(tmp_path / 'api'))}]")
    paths = [".aiexclude", ".gemini/credentials.json", "../api/.envrc", "../other/a", ".git/config"]
    # Text that would not be shown as it is.
    names = ["a\nb", "a\u202eb", "\u05d0", "<b>", "[a](b)", "a    b", "a\u3164b", "*", "a" * 200]
    paths += [f".claude/{name}" for name in names]
    lines = ["frob .env", "frob --in=../other", "frob ~/x", "../other/run", f"npm {secret}"]
    lines += ["npm login", "git config -l", "git cat-file -p HEAD", "ssh -L 1:a:2 b", "npm *"]
    lines += ["npm", "bash a.sh", "printenv", "pytest && frob"]
    calls = [("write_file", {"path": path, "content": "x"}) for path in paths]
    calls += [("run_command", {"command": line}) for line in lines]
    calls += [("read_file", {"path": ".env"}), ("inspect_git", {"command": "fetch"})]
    agent = serve("--sandbox", "off")
    forms.answer(*[NO] * (len(calls) + 2))
    for tool, arguments in calls:
        agent.refused(tool, **arguments)
        assert forms.shown == [], arguments
    agent.refused("run_command", command="frob src/a.txt /api/users")
    write_tree(root, {"web/package.json": "{}"})
    agent.refused("run_command", command="npm install ../shared", directory="web")
    assert len(forms.shown) == 2


@pytest.mark.parametrize(
    "more",
    [
        {"then": ["ls /tmp"]},
        {"then": ["cp package.json /dev/null"]},
        {"then": ['git commit -m "Add the / route"']},
        {"until": "Serving /"},
    ],
)
def test_words_that_the_guard_lets_pass_stop_no_question(serve, forms, more):
    harness.need("bwrap")
    forms.answer(NO)
    reply = serve().refused("run_command", command="npm install", **more)
    assert notes(reply) == {"is_declined"}


def test_nobody_is_asked_about_a_program_that_is_not_there(serve, forms, root, environ):
    forms.answer(NO, NO)
    agent = serve("--sandbox", "off")
    assert str(Message("whitelist.absent")) in agent.refused("run_command", command="pytset -q")
    assert not grants.waiting(harness.open_workspace(root, environ))
    reply = agent.refused("run_command", command="./absent.sh")
    assert str(Message("ask.not_installed", program="./absent.sh")) in reply and not forms.shown
    # An earlier command may install it.
    agent.refused("run_command", command="python3 --version", then=["pytset -q"])
    assert len(forms.shown) == 1


@harness.linux_only
def test_a_remote_client_is_not_asked_and_cannot_answer(forms, root, environ):
    forms.answer(YES, YES)
    with harness.http_server([str(root)], environ) as url:
        for mode in ("legacy", "auto"):
            with owner.client_with(forms, f"{url}/mcp", [], environ, mode) as agent:
                assert notes(agent.refused("write_file", **WRITE)) == set()
    assert (forms.shown, granted(root, environ)) == ([], [])


def test_only_the_form_that_was_sent_can_be_answered(serve, root, environ):
    agent = serve(mode="auto")

    def call(**answers):
        send = agent.client.session.call_tool
        return agent.portal.call(
            lambda: send("write_file", WRITE, input_responses=answers, allow_input_required=True)
        )

    (key,) = call(guessed=YES).input_requests
    assert granted(root, environ) == []
    assert not call(**{key: YES}).is_error


@pytest.mark.parametrize(("variable", "config"), [("off", "ask = 'auto'"), ("", "ask = 'off'")])
def test_with_asking_off_the_refusal_is_plain(serve, forms, environ, variable, config):
    environ |= {"MCP_ASK": variable, "BROWSER": "true"}
    harness.write_config(environ, config)
    assert serve().refused("write_file", **WRITE).endswith(str(Grant("edit", "./.envrc").offer))
    assert forms.shown == []


def test_a_wrong_value_of_the_variable_stops_the_start(root, environ):
    with pytest.raises(Refusal) as caught:
        harness.settings_for([str(root)], environ | {"MCP_ASK": "no"})
    assert caught.value.reason.kind == "ask.bad_variable"


@pytest.mark.parametrize(
    ("system", "panel", "language"),
    [("zh_CN.UTF-8", "", "zh-CN"), ("zh_CN.UTF-8", "en", "en"), ("de_DE.UTF-8", "zh-CN", "zh-CN")],
)
def test_the_question_is_in_the_owners_language(serve, forms, environ, system, panel, language):
    environ["LANG"] = system
    stored = json.dumps({"format": 1, "language": panel})
    write_tree(Path(environ["MCP_STATE_DIR"]), {"panel-preferences.json": stored})
    forms.answer(NO)
    serve().refused("run_command", command="npm install")
    assert forms.shown[0].message.startswith(Message("ask.for_installs").worded(language))


def test_the_request_of_a_later_command_holds_no_secret(connect, project, root, environ):
    harness.need("bwrap")
    secret = "kq83Hd92mZpL04vXw7"
    write_tree(root, {".env": f"API_KEY={secret}\n", "a.py": ""})
    project.commit({".claude/a": "old", f".claude/b{secret}": "old"})
    write_tree(root, {".claude/a": "new", f".claude/b{secret}": "new"})
    project.git("stash", "-q")
    reply = connect().ok("run_command", command="python3 a.py", then=["git stash pop"])
    (request,) = grants.waiting(harness.open_workspace(root, environ))
    assert secret not in reply + repr(request)
