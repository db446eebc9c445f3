"""What the server does while the model thinks: no later call can tell, but by being quick."""

import mmap
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest

from coding_kit.base import priority
from coding_kit.commands import snapshot
from coding_kit.commands.recorder import Recorder
from coding_kit.finding import changed_files, folder_finder
from coding_kit.journal import retention
from coding_kit.journal.journal import Journal
from coding_kit.server import ahead, idle
from coding_kit.server.gate import Gate
from coding_kit.structure.child import Child
from coding_kit.workspace import cursor, opening, stamps, watching
from coding_kit.workspace.platform_cloud import is_placeholder
from tests.command_support import output_of, script
from tests.harness import linux_only, posix_only, until, write_tree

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


def test_workspace_info_passes_the_early_copy(rounds, connect, project, monkeypatch):
    copying, may_go_on, waits = threading.Event(), threading.Event(), []

    def slowly(journal, contents):
        copying.set()
        waits.append(may_go_on.wait(10))
        raise OSError

    monkeypatch.setattr(Journal, "keep_contents", slowly)
    agent = connect("--sandbox", "off")
    agent.ok("workspace_info")
    assert copying.wait(30)
    agent.ok("workspace_info")
    may_go_on.set()
    until(lambda: waits)
    assert waits == [True]


@pytest.mark.parametrize("name", ["a.txt", "data/b.txt"])
def test_only_a_call_downloads_a_file_from_the_cloud(rounds, agent, project, monkeypatch, name):
    status = (project / name).stat()
    for module in (folder_finder, snapshot):
        monkeypatch.setattr(module, "is_placeholder", lambda each: os.path.samestat(each, status))
    names, opened = [], cursor.Cursor.open
    monkeypatch.setattr(cursor.Cursor, "open", lambda c, n: names.append(n) or opened(c, n))
    think(agent, rounds)
    assert "run.py" in names and name not in names
    before = (project / name).read_text()
    agent.ok("run_command", command=script(project, f"open({name!r}, 'w').close()"))
    agent.ok("undo_patch")
    assert (project / name).read_text() == before


def test_the_marks_of_a_placeholder():
    marks = [("st_file_attributes", 0x400020), ("st_flags", 0x40000020)]
    assert all(is_placeholder(SimpleNamespace(**{key: value})) for key, value in marks)
    assert not any(is_placeholder(SimpleNamespace(**{key: 0x20})) for key, _ in marks)


@posix_only
def test_the_early_copy_changes_no_mode(rounds, agent, project, monkeypatch):
    if os.geteuid() == 0:
        # Root needs no permission lent.
        os.chown(project / "a.txt", 1, -1)
        monkeypatch.setattr(opening, "os", SimpleNamespace(**vars(os) | {"geteuid": lambda: 1}))
    (project / "a.txt").chmod(0)
    time.sleep(0.02)
    before = (project / "a.txt").stat().st_ctime_ns
    think(agent, rounds)
    assert (project / "a.txt").stat().st_ctime_ns == before


@linux_only
def test_undo_restores_a_write_through_an_open_memory_map(rounds, agent, project, monkeypatch):
    monkeypatch.setattr(watching, "_FEWEST_NAMES", 0)
    monkeypatch.setattr("coding_kit.workspace.watch_linux.is_on_local_disk", bool)
    with (project / "a.txt").open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        think(agent, rounds)
        mapped[:5] = b"owner"
        agent.ok("run_command", command="python3 run.py")
    agent.ok("undo_patch")
    assert (project / "a.txt").read_text() == "owner text"


def test_early_copies_are_held_to_the_journals_limits(rounds, agent, project, monkeypatch):
    pruned = []
    monkeypatch.setattr(retention, "prune", pruned.append)
    think(agent, rounds)
    assert pruned


def test_a_refused_call_begins_nothing(rounds, agent):
    assert agent.start("read_file", path="a", start_line="x").result().is_error
    time.sleep(0.2)
    assert not rounds


def test_the_panels_stop_ends_the_early_copy(rounds, agent, project, environ, monkeypatch):
    gates, follow, keep_ahead = [], Gate.follow_policy, Recorder.keep_ahead
    monkeypatch.setattr(Gate, "follow_policy", lambda gate: gates.append(gate) or follow(gate))
    monkeypatch.setattr(
        Recorder, "keep_ahead", lambda *given: gates[0].suspend() or keep_ahead(*given)
    )
    think(agent, rounds)
    assert gates[0].suspended and b"first text" not in stored(environ)


def test_a_lowered_thread_starts_no_checker_for_later_searches(root, monkeypatch):
    monkeypatch.setattr(changed_files, "_SHARED_FROM", 1)
    monkeypatch.setattr(changed_files, "_checker", Child())
    with ThreadPoolExecutor(1, initializer=priority.lower_for_thread) as lowered:
        found = lowered.submit(changed_files.changed, root, (["a", "b"], [None, None])).result()
    assert found == ["a", "b"] and changed_files._checker.process is None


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
