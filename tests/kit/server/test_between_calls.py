"""What the server does while the model thinks: no later call can tell, but by being quick."""

import os
import threading
import time
from pathlib import Path

import pytest

from coding_kit.commands.recorder import Recorder
from coding_kit.journal.journal import Journal
from coding_kit.server import ahead, idle
from coding_kit.workspace import cursor, stamps
from tests.command_support import output_of, script
from tests.harness import linux_only, until, write_tree

KEY = "q7Zr2Lm9Xw4Tb8Kd3Vn6Hs1Jc5Gf0Yp8"


@pytest.fixture
def rounds(monkeypatch):
    """One entry for each round of work that has ended."""
    ended, work = [], ahead.work

    def counted(*given):
        try:
            yield from work(*given)
        finally:
            ended.append(True)

    monkeypatch.setattr(idle, "AFTER_SECONDS", 0.02)
    monkeypatch.setattr(ahead, "work", counted)
    return ended


@pytest.fixture
def project(root):
    write_tree(root, {"a.txt": "first text", ".gitignore": "data/\n", "data/b.txt": "some data"})
    write_tree(root, {".env": f"API_KEY={KEY}\n", "run.py": "open('a.txt', 'w').write('lost')"})
    time.sleep(2 * stamps.FINE_TICK_NS / 1e9)
    return root


def think(agent, rounds):
    agent.ok("workspace_info")
    until(lambda: rounds)


def stored(environ):
    files = (path for path in Path(environ["MCP_STATE_DIR"]).rglob("*") if path.is_file())
    return b"".join(path.read_bytes() for path in files if path.suffix != ".lock")


def test_nothing_is_done_before_a_first_call(rounds, agent):
    agent.tools()
    time.sleep(0.2)
    assert not rounds


def test_the_first_search_and_command_find_the_files_read(rounds, agent, project, monkeypatch):
    think(agent, rounds)
    names, read = [], cursor.Cursor.read
    monkeypatch.setattr(cursor.Cursor, "read", lambda c, n, m: names.append(n) or read(c, n, m))
    assert agent.ok("search_code", query="absent").startswith("No hits")
    agent.ok("run_command", command="python3 --version")
    assert {"a.txt", "data/b.txt", "run.py"}.isdisjoint(names)


def test_what_the_owner_wrote_after_the_early_copy_is_what_undo_restores(rounds, agent, project):
    think(agent, rounds)
    write_tree(project, {"a.txt": "owner text", "notes.md": "mine"})
    assert "changed a.txt]" in agent.ok("run_command", command="python3 run.py")
    agent.ok("undo_patch")
    assert [(project / name).read_text() for name in ("a.txt", "notes.md")] == [
        "owner text",
        "mine",
    ]


def test_no_secret_is_copied_early_and_a_command_still_keeps_it(rounds, connect, project, environ):
    agent = connect("--sandbox", "off")
    think(agent, rounds)
    assert b"some data" in stored(environ) and KEY.encode() not in stored(environ)
    agent.ok("run_command", command=script(project, "open('.env', 'w').close()"))
    assert KEY.encode() in stored(environ)


def test_a_server_that_runs_no_commands_copies_nothing(rounds, connect, project, environ):
    think(connect("--read-only"), rounds)
    assert b"first text" not in stored(environ)


def test_the_early_copy_leaves_a_running_job_its_changes(rounds, connect, project):
    source = "import time; open('a.txt', 'w').write('job'); print('up'); time.sleep(60)"
    first = connect()
    first.ok("run_command", command=script(project, source), until="up")
    until(lambda: rounds)
    rounds.clear()
    think(connect(), rounds)
    assert "changed a.txt" in first.ok("stop_command", job="j1")


def test_an_edit_passes_the_early_copy_and_a_command_waits(rounds, agent, project, monkeypatch):
    copying, may_go_on, keep = threading.Event(), threading.Event(), Journal.keep_contents

    def slowly(journal, contents):
        copying.set()
        may_go_on.wait(30)
        return keep(journal, contents)

    monkeypatch.setattr(Journal, "keep_contents", slowly)
    agent.ok("workspace_info")
    assert copying.wait(30)
    agent.ok("patch_file", path="a.txt", search="first", replace="edited")
    command = agent.start("run_command", command="python3 run.py")
    may_go_on.set()
    assert "changed a.txt" in command.result().text
    agent.ok("undo_patch")
    assert (project / "a.txt").read_text() == "edited text"


def test_a_pause_ends_the_early_copy(rounds, agent, project, environ, monkeypatch):
    keep_ahead = Recorder.keep_ahead

    def paused_meanwhile(recorder, *given):
        write_tree(recorder._project.state_dir, {"paused.json": "{}"})
        keep_ahead(recorder, *given)

    monkeypatch.setattr(Recorder, "keep_ahead", paused_meanwhile)
    think(agent, rounds)
    assert b"first text" not in stored(environ)


@linux_only
def test_commands_keep_the_servers_priority(rounds, agent, project):
    command = script(project, "import os; print(os.nice(0))")
    think(agent, rounds)
    assert output_of(agent.ok("run_command", command=command)).split()[0] == str(os.nice(0))


def test_work_gives_way_to_a_call_and_ends_with_the_server(monkeypatch):
    monkeypatch.setattr(idle, "AFTER_SECONDS", 0.01)
    steps, between = [], idle.Idle()

    def endless():
        while True:
            yield steps.append(None) or time.sleep(0.001)

    between.want(endless)
    until(lambda: steps)
    with between.call():
        before = len(steps)
        time.sleep(0.1)
        assert len(steps) <= before + 1
    until(lambda: len(steps) > before + 1)
    between.close()
    assert not between._thread
