"""However a command ends, none of its processes is left."""

import os
import signal
import sys
from pathlib import Path

import pytest

from coding_kit.base import limits
from coding_kit.processes.trees import Spawner
from tests import harness
from tests.command_support import RawServer, alive, job_in, script, sleepers, started
from tests.harness import posix_only, until

MODES = ["off", "auto", *["landlock"] * (sys.platform == "linux")]
every_mode = pytest.mark.parametrize("mode", MODES)


@every_mode
def test_sleepers_end_when_their_script_exits(connect, root, mode):
    command, mark = sleepers(root, "exit")
    reply = connect("--sandbox", mode).ok("run_command", command=command)
    assert reply.startswith("exit code 0\nstarted")
    assert not alive(mark)


@every_mode
def test_stop_ends_the_tree(connect, root, mode):
    agent, (command, mark) = connect("--sandbox", mode), sleepers(root)
    job = job_in(agent.ok("run_command", command=command, background=True))
    started(root)
    assert len(alive(mark)) >= 4
    assert agent.ok("stop_command", job=job).startswith("exit code 143 (stopped)\nstarted")
    assert not alive(mark)


def test_a_timeout_ends_the_tree_and_gives_the_output_so_far(agent, root):
    command, mark = sleepers(root)
    reply = agent.ok("run_command", command=command, timeout_seconds=5)
    assert reply.startswith("timed out after 5 s\nstarted")
    assert not alive(mark)


def test_a_background_job_has_a_limit_of_its_own(agent, root, monkeypatch):
    monkeypatch.setattr(limits, "JOB_SECONDS", 0.3)
    command, mark = sleepers(root)
    job = job_in(agent.ok("run_command", command=command, background=True))
    assert agent.ok("wait_command", job=job).startswith("timed out after 0.3 s")
    assert not alive(mark)


@posix_only
@every_mode
def test_a_command_may_clean_up_but_cannot_refuse_to_end(connect, root, mode):
    command = script(
        root,
        """
        import signal, time
        signal.signal(signal.SIGTERM, lambda *_: print("cleaning up"))
        open("started", "w").close()
        time.sleep(600)
        """,
    )
    agent = connect("--sandbox", mode)
    job = job_in(agent.ok("run_command", command=command, background=True))
    started(root)
    assert agent.ok("stop_command", job=job).startswith("exit code 137 (stopped)\ncleaning up")


def test_ending_one_job_leaves_another_alone(connect, root):
    agent, (command, mark) = connect("--sandbox", "off"), sleepers(root)
    agent.ok("run_command", command=command, background=True)
    started(root)
    other, other_mark = sleepers(root, "exit")
    agent.ok("run_command", command=other)
    assert not alive(other_mark)
    assert len(alive(mark)) >= 4


ENDINGS = {
    "cancel": lambda server: server.send("notifications/cancelled", requestId=7),
    "stdin closed": lambda server: server.process.stdin.close(),
    "SIGTERM": lambda server: server.process.terminate(),
    "SIGKILL": lambda server: server.process.kill(),
    "group killed": lambda server: os.killpg(server.process.pid, signal.SIGKILL),
}


@pytest.mark.parametrize(
    ("ending", "mode"),
    [
        ("cancel", "auto"),
        ("stdin closed", "off"),
        pytest.param("SIGTERM", "auto", marks=posix_only),
        pytest.param("group killed", "off", marks=posix_only),
        *(("SIGKILL", mode) for mode in MODES),
    ],
)
def test_the_server_answers_during_a_command_and_leaves_no_process(root, environ, ending, mode):
    command, mark = sleepers(root)
    server = RawServer(root, environ, mode)
    with server.process:
        try:
            server.send("tools/call", 7, name="run_command", arguments={"command": command})
            started(root)
            assert server.ask("ping") == {}
            assert "import os" in server.call("read_file", path="sleepers.py")
            assert len(alive(mark)) >= 4
            ENDINGS[ending](server)
            until(lambda: not alive(mark))
            if ending == "cancel":
                assert server.ask("ping") == {}
            else:
                server.process.wait(30)
        finally:
            server.process.kill()
    if ending in ("stdin closed", "SIGTERM"):
        journal = harness.open_parts(root, environ).journal
        assert [list(change.names) for change in journal.recent(5)] == [["started"]]
        journal.close()


def run_tree(spawner, root, source, *arguments):
    with open(root / "output", "wb") as output:
        argv = [sys.executable, "-S", "-c", source, *arguments]
        return spawner.start(argv, root, os.environ, dict.fromkeys((1, 2), output.fileno()))


def test_an_end_just_after_the_start_is_never_missed(root):
    spawner = Spawner()
    for _ in range(10):
        tree = run_tree(spawner, root, "import time; time.sleep(600)", str(root))
        tree.end()
        assert tree.wait(30) is not None
    assert not alive(str(root))
    spawner.close()


@posix_only
def test_a_supervisor_that_dies_is_replaced_and_its_command_ends(root):
    spawner = Spawner()
    source = "import os, time; print(os.getppid(), flush=True); time.sleep(600)"
    tree = run_tree(spawner, root, source, str(root))
    os.kill(int(until((root / "output").read_text)), signal.SIGKILL)
    assert tree.wait(30) == -signal.SIGKILL
    until(lambda: not alive(str(root)))
    assert run_tree(spawner, root, "raise SystemExit(3)").wait(30) == 3
    spawner.close()


@posix_only
def test_without_a_subreaper_as_on_macos_the_tree_is_found_by_its_mark(root, environ, monkeypatch):
    from coding_kit.processes import supervisor

    source = Path(supervisor.__file__).read_text().replace(", adopt_orphans())", ", False)")
    assert ", False).serve()" in source
    (root / "supervisor.py").write_text(source)
    monkeypatch.setattr(supervisor, "__file__", str(root / "supervisor.py"))
    command, mark = sleepers(root, "exit")
    spawner = Spawner()
    with open(os.devnull, "wb") as nothing:
        argv = [sys.executable, *command.split()[1:]]
        tree = spawner.start(argv, root, environ, dict.fromkeys((1, 2), nothing.fileno()))
    assert tree.wait(30) == 0
    assert not alive(mark)
    spawner.close()
