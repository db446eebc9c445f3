"""Sessions and jobs, across calls, servers, time limits and kills."""

import os
import signal
import sqlite3
import subprocess
from contextlib import closing, suppress
from pathlib import Path

import pytest
from mcp import StdioServerParameters

from coding_kit.processes import job_registry
from tests import harness
from tests.apps.delegate.support import AWS_KEY, session_of

OWN = "5b1c7a52-0d0e-4c55-9a52-6f1f3c1e8a10"
# A child that leaves the process group, as a daemon does.
DAEMON = (
    "sleep = [sys.executable, '-S', '-c', 'import time; time.sleep(600)']; "
    "child = subprocess.Popen(sleep, start_new_session=True); "
    "write(HOME / 'child.reached', str(child.pid))"
)


def only_session(delegate):
    (row,) = delegate.ok("agy_list_sessions").splitlines()
    return row.split()[0]


def test_sessions_survive_a_restart_and_are_listed(serve, project):
    first = serve()
    asked = session_of(first.ok("agy_ask", prompt="one", workspace="web"))
    executed = session_of(first.ok("agy_execute", plan="RUN: write('a.py')"))
    first.close()
    second = serve()
    latest, earlier = second.ok("agy_list_sessions").splitlines()
    assert latest.startswith(f"{executed} execute: idle, workspace ., agy conversation ")
    assert latest.endswith(f"branch agy/{executed}, worktree {project.worktree(executed)}")
    assert earlier.startswith(f"{asked} ask: idle, workspace web,")
    assert "heard one | two" in second.ok("agy_ask", prompt="two", session_id=asked)


def test_a_conversation_of_the_agents_own_cli_is_adopted_once(delegate, agy):
    agy.conversation(OWN, "earlier")
    reply = delegate.ok("agy_ask", prompt="one", conversation_id=OWN)
    again = delegate.ok("agy_ask", prompt="two", conversation_id=OWN.upper())
    assert "heard earlier | one | two" in again and session_of(again) == session_of(reply)
    delegate.ok("agy_close_session", session_id=session_of(reply))
    anew = delegate.ok("agy_ask", prompt="three", conversation_id=OWN)
    assert "two | three" in anew and session_of(anew) != session_of(reply)


def test_a_conversation_that_the_agent_does_not_have_is_reported(delegate):
    reply = delegate.ok("agy_ask", prompt="one", conversation_id=OWN)
    assert f"did not resume conversation {OWN}" in reply


def test_bad_ids_are_refused(delegate):
    for id in ("--continue", "latest", "12345678", "../../../x", "a b c d e"):
        assert "whole id" in delegate.refused("agy_ask", prompt="a", conversation_id=id)
    assert "no session ../x" in delegate.refused("agy_close_session", session_id="../x")
    session = session_of(delegate.ok("agy_ask", prompt="a"))
    both = delegate.refused("agy_ask", prompt="b", session_id=session, conversation_id=OWN)
    assert "different conversations" in both
    mixed_up = delegate.refused("agy_ask", prompt="b", conversation_id=session)
    assert "which session_id takes" in mixed_up


def test_ask_and_execute_never_continue_each_other(delegate, project, agy):
    tools = [("agy_ask", "prompt"), ("agy_execute", "plan")]
    for (tool, word), (other, other_word) in (tools, tools[::-1]):
        own = agy.conversation(f"from-{tool}", "earlier")
        reply = delegate.ok(tool, **{word: "a"}, conversation_id=own)
        assert "heard earlier | a" in reply
        for _ in ("open", "closed"):
            for id in ({"session_id": session_of(reply)}, {"conversation_id": own}):
                assert f"began with {tool}" in delegate.refused(other, **{other_word: "b"}, **id)
            delegate.ok("agy_close_session", session_id=session_of(reply))


def test_a_server_sees_only_its_own_folder_and_drives_only_its_own_agent(serve, project, agy):
    own = agy.conversation(OWN, "earlier")
    session = session_of(serve().ok("agy_ask", prompt="a", conversation_id=own))
    inner = serve(workspace=project.root / "web")
    assert inner.ok("agy_list_sessions") == "No sessions yet."
    assert "no session" in inner.refused("agy_ask", prompt="b", session_id=session)
    assert "another folder" in inner.refused("agy_ask", prompt="b", conversation_id=own)
    project.environ["AGY_BIN"] = str(agy.program)
    other = serve("--agent", "gemini").refused("agy_ask", prompt="b", session_id=session)
    assert "is with agy" in other


def test_sessions_started_at_once_on_two_servers_keep_their_own_conversations(serve, project, agy):
    servers = [serve(), serve()]
    turns = [
        servers[n % 2].start("agy_execute", plan=f"n{n} RUN: write('f{n}'); pause('p{n}')")
        for n in range(4)
    ]
    for n in range(4):
        agy.reached(f"p{n}")
    for n in reversed(range(4)):
        agy.release(f"p{n}")
    for n, turn in enumerate(turns):
        session = session_of(turn.result().text)
        assert "meanwhile" not in turn.result().text
        reply = servers[1 - n % 2].ok("agy_execute", plan="again", session_id=session)
        assert f"heard n{n} | again\n" in reply and project.changed_on(session) == [f"f{n}"]


def test_two_turns_of_one_session_never_overlap(serve, agy):
    here, there = serve(), serve()
    turn = here.start(
        "agy_ask", prompt="one RUN: pause('p')", conversation_id=agy.conversation(OWN, "earlier")
    )
    agy.reached("p")
    session = only_session(there)
    assert "ask: running," in there.ok("agy_list_sessions")
    assert "running as job j1" in here.refused("agy_ask", prompt="x", session_id=session)
    assert "in a turn" in there.refused("agy_ask", prompt="x", conversation_id=OWN)
    assert "in a turn" in there.refused("agy_close_session", session_id=session)
    agy.release("p")
    turn.result()
    assert "heard earlier | one | two\n" in there.ok("agy_ask", prompt="two", session_id=session)


def test_a_long_turn_becomes_a_job(delegate, project, agy, as_jobs):
    reply = delegate.ok("agy_execute", plan="one RUN: write('a.py'); pause('p')")
    assert reply.startswith("running as job j1")
    agy.reached("p")
    session = session_of(delegate.ok("wait_command", job="j1", seconds=0))
    assert f"{session} execute: running as job j1" in delegate.ok("agy_list_sessions")
    agy.release("p")
    reply = delegate.ok("wait_command", job="j1")
    assert reply.startswith("exit code 0\nheard one") and "git merge" in reply


@pytest.mark.parametrize("how", ["stop", "close"])
def test_ending_a_turn_ends_its_tree_and_keeps_the_work(serve, project, agy, as_jobs, how):
    delegate = serve()
    delegate.ok("agy_execute", plan=f"RUN: write('a.py'); {DAEMON}; pause('p')")
    pids = agy.reached("p"), agy.reached("child")
    if how == "stop":
        assert "(stopped)" in delegate.ok("stop_command", job="j1")
    else:
        delegate.close()
    assert not any(map(harness.is_alive, pids))
    assert "execute: stopped" in serve().ok("agy_list_sessions")
    assert project.changed_on(only_session(serve())) == ["a.py"]


def test_a_timeout_ends_the_tree_and_keeps_the_work(serve, project, agy):
    delegate = serve(config="[delegate]\ntimeout_seconds = 2")
    reply = delegate.ok("agy_execute", plan=f"RUN: write('a.py'); {DAEMON}; pause('p')")
    session = session_of(reply)
    assert reply.startswith("timed out after 2 s")
    assert agy.last_call["flags"]["print-timeout"] == ["2s"]
    assert not harness.is_alive(agy.reached("p")) and not harness.is_alive(agy.reached("child"))
    assert project.changed_on(session) == ["a.py"]
    assert "unfinished: timed out" in project.git("log", "-1", f"agy/{session}")


@pytest.mark.parametrize(
    "code",
    [
        "print('[agy] print timeout after 5s with turn in progress', file=sys.stderr)",
        "result |= {'status': 'ERROR', 'error': 'timeout waiting for response'}",
    ],
    ids=["as a success", "as an error"],
)
def test_agys_own_timeout_is_reported_and_its_conversation_goes_on(delegate, code):
    reply = delegate.ok("agy_ask", prompt=f"one RUN: {code}")
    assert reply.startswith("timed out after 1800 s\nheard one")
    assert "one | two" in delegate.ok("agy_ask", prompt="two", session_id=session_of(reply))


@harness.posix_only
def test_a_server_killed_in_a_turn_loses_no_work_and_skips_no_scan(serve, project, agy, environ):
    pid_file = Path(environ["HOME"], "server.pid")
    launch = ["-c", f'echo $$ > "{pid_file}"; exec "$@"', "sh", *harness.CLI, "delegate"]
    server = StdioServerParameters(command="/bin/sh", args=launch, env=environ, cwd=project.root)
    code = (
        "import signal; signal.signal(signal.SIGTERM, signal.SIG_IGN); write('a.py'); "
        f"git('switch', 'agy/' + Path.cwd().name); write('key', {AWS_KEY!r}); git('add', '-A'); "
        "git('commit', '-m', 'Mine'); pause('p')"
    )
    delegate = serve()
    with harness.client_of(server) as doomed:
        session = session_of(doomed.ok("agy_execute", plan="one"))
        turn = doomed.start("agy_execute", plan=f"two RUN: {code}", session_id=session)
        agent = agy.reached("p")
        os.kill(int(pid_file.read_text()), signal.SIGKILL)
        harness.until(lambda: "execute: interrupted" in delegate.ok("agy_list_sessions"))
        check = f"assert subprocess.run(['kill', '-0', '{agent}']).returncode"
        reply = delegate.refused("agy_execute", plan=f"three RUN: {check}", session_id=session)
        with suppress(Exception):
            turn.result()
    assert "heard one | two | three" in reply and "was cut off" in reply and "key:1" in reply
    assert project.changed_on(session) == []
    delegate.ok("agy_execute", plan="RUN: os.remove('key')", session_id=session)
    assert project.changed_on(session) == ["a.py"]


def test_a_store_from_a_newer_release_is_refused(delegate, environ):
    delegate.ok("agy_list_sessions")
    path = Path(environ["MCP_STATE_DIR"], "delegate", "sessions.db")
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 99")
    assert "format 99" in delegate.refused("agy_ask", prompt="a")


def test_help_says_that_the_agent_is_unconfined_and_does_not_load_the_sdk(environ):
    command = [harness.CLI[0], "-X", "importtime", *harness.CLI[1:], "delegate", "--help"]
    run = subprocess.run(command, env=environ, capture_output=True, text=True, check=True)
    assert "not confined" in " ".join(run.stdout.split())
    assert "| mcp\n" not in run.stderr and " mcp.server" not in run.stderr


def test_the_control_panel_can_stop_a_turn(delegate, agy, root, environ, as_jobs):
    delegate.ok("agy_ask", prompt="RUN: pause('p')")
    state_dir = harness.open_workspace(root, environ).state_dir
    (job,) = harness.until(lambda: job_registry.running_jobs(state_dir))
    job_registry.ask_to_stop(state_dir, job.key)
    assert "stopped by the owner" in delegate.ok("wait_command", job=job.job)


def test_a_cancelled_call_ends_its_turn(delegate, agy):
    turn = delegate.start("agy_ask", prompt="RUN: pause('p')")
    agent = agy.reached("p")
    turn.cancel()
    assert "(cancelled)" in delegate.ok("wait_command", job="j1")
    assert not harness.is_alive(agent)
