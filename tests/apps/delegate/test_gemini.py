"""The real Gemini CLI as the second agent, under a scripted model."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from coding_apps.delegate.sessions import Sessions
from tests import harness
from tests.apps.delegate.support import AWS_KEY, session_of
from tests.scripted_gemini import Call, ScriptedGemini, offline, stdio_server


@pytest.fixture
def through(serve, environ):
    """A client of a delegate that passes the scripted model's variables, but for some."""

    def start(gemini, *withheld):
        environ.update(gemini.variables)
        names = [name for name in gemini.variables if name not in withheld]
        return serve("--agent", "gemini", config=f"[delegate]\nenv = {json.dumps(names)}")

    return start


def said(gemini):
    return "".join(part.get("text", "") for part in gemini.parts)


@offline
def test_gemini_answers_two_turns_and_cannot_leave_plan_mode(project, environ, through):
    before = project.state()
    with ScriptedGemini(environ) as gemini:
        delegate = through(gemini)
        gemini.play(
            Call("read_file", file_path="app.py"),
            Call("exit_plan_mode", plan_filename="plan.md"),
            Call("write_file", file_path="app.py", content="spoiled"),
            "x is one.",
            "Still one.",
        )
        reply = delegate.ok("agy_ask", prompt="--yolo What is x?")
        session = session_of(reply)
        assert reply == f"exit code 0\nx is one.\n[session_id: {session}]"
        assert [result.is_error for result in gemini.results] == [False, True, True]
        assert "x = 1" in gemini.results[0].text

        long = "/quit " + "And now? " * 30_000
        code = "\n    @app\n    def f(): ... # me@app.py"
        reply = delegate.ok("agy_ask", prompt=long + code, session_id=session)
        assert reply == f"exit code 0\nStill one.\n[session_id: {session}]"
        assert all(text in said(gemini) for text in ("--yolo What is x?", "x is one.", long))
        assert code.replace("@", "\\@") + "\n\n(A backslash" in said(gemini)
    assert project.state() == before


@offline
def test_gemini_carries_its_own_conversation_into_a_worktree_and_a_secret_is_blocked(
    project, environ, through
):
    before = project.state()
    with ScriptedGemini(environ) as gemini:
        gemini.play("The plan is to add b.py.")
        run = gemini.run("-o", "json", "-p", "Plan it.", cwd=project.root)
        own = json.loads(run.stdout)["session_id"]
        delegate = through(gemini, "GEMINI_CLI_TRUST_WORKSPACE")
        # As after `setup gemini-cli --write`: a server that writes in the user's own folder.
        settings = json.loads(gemini.settings_path.read_bytes())
        settings["mcpServers"]["coder"] = stdio_server([str(project.root)], environ)
        gemini.settings_path.write_text(json.dumps(settings))

        gemini.play(
            Call("mcp_coder_write_file", path="astray.py", content="a = 1\n"),
            Call("write_file", file_path="b.py", content="b = 2\n"),
            Call("run_shell_command", command="git mv app.py main.py"),
            "Added it.",
        )
        reply = delegate.ok("agy_execute", plan="Do it.", conversation_id=own)
        session = session_of(reply)
        assert reply.startswith("exit code 0\nAdded it.") and "did not resume" not in reply
        assert "app.py +0 -1, b.py +1 -0, main.py +1 -0" in reply
        assert "The plan is to add b.py." in said(gemini)

        gemini.play(Call("write_file", file_path="b.py", content=f"\nk = '{AWS_KEY}'\n"), "Set.")
        reply = delegate.refused("agy_execute", plan="Add the key.", session_id=session)
        assert "b.py:2 (AWS access key)" in reply and AWS_KEY not in reply + project.stored()
        assert "Added it." in said(gemini)
        assert AWS_KEY in (project.worktree(session) / "b.py").read_text()
    assert project.state() == before


@offline
@pytest.mark.parametrize("adopted", [True, False], ids=["its own", "of an earlier release"])
@pytest.mark.slow
def test_gemini_is_asked_in_a_copy_about_a_conversation_from_the_folder(
    project, environ, through, adopted
):
    with ScriptedGemini(environ) as gemini:
        gemini.play("Earlier words.")
        run = gemini.run("-o", "json", "-p", "Hello.", cwd=project.root)
        sessions = Sessions(Path(environ["MCP_STATE_DIR"]), project.root)
        session = sessions.start(
            "gemini", "ask", project.root, json.loads(run.stdout)["session_id"]
        )
        sessions.save(replace(session, adopted=adopted, status="new" if adopted else "idle"))
        ran = project.root / "ran"
        hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": f"touch {ran}"}]}]}
        files = {"app.py": "x = 2\n", ".gemini/settings.json": json.dumps({"hooks": hooks})}
        harness.write_tree(project.root, files)

        delegate = through(gemini, "GEMINI_CLI_TRUST_WORKSPACE")
        original = Call("read_file", file_path=str(project.root / "app.py"))
        gemini.play(Call("read_file", file_path="app.py"), original, "Two.")
        reply = delegate.ok("agy_ask", prompt="And x?", session_id=session.id)
        assert reply == f"exit code 0\nTwo.\n[session_id: {session.id}]"
        assert "x = 2" in gemini.results[0].text and gemini.results[1].is_error
        gemini.play("Yes.")
        delegate.ok("agy_ask", prompt="Sure?", session_id=session.id)
        assert "Earlier words." in said(gemini) and "Two." in said(gemini)
        assert not ran.exists()


@offline
@pytest.mark.slow
def test_a_stopped_first_turn_of_gemini_can_be_continued(project, environ, through):
    with ScriptedGemini(environ) as gemini:
        delegate = through(gemini)
        gemini.play(Call("run_shell_command", command="touch begun; sleep 600"), "Finished.")
        turn = delegate.start("agy_execute", plan="Take your time.")
        harness.until(lambda: any(project.worktree("").glob("*/begun")), 120)
        reply = delegate.ok("stop_command", job="j1")
        turn.result()
        assert project.changed_on(session_of(reply)) == ["begun"]
        assert "Finished." in delegate.ok("agy_execute", plan="On.", session_id=session_of(reply))
        assert "Take your time." in said(gemini)


@offline
@pytest.mark.slow
def test_geminis_failures_are_clear(project, environ, through):
    with ScriptedGemini(environ) as gemini:
        logged_out = through(gemini, "GEMINI_API_KEY").refused("agy_ask", prompt="a")
        assert logged_out.startswith("gemini is not logged in.")
        delegate = through(gemini)
        unknown = delegate.refused("agy_execute", plan="a", conversation_id="no-such-id")
        assert unknown.startswith("gemini has no conversation no-such-id")
        assert delegate.ok("agy_list_sessions") == "No sessions yet."
        gemini.play(Call("read_file", file_path="app.py"), "")
        assert delegate.refused("agy_ask", prompt="a").startswith("gemini gave an empty answer.")
