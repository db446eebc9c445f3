"""Long commands: background jobs, the hand-over, waiting and paging."""

import asyncio
import os
import re
from pathlib import Path

import pytest

from coding_kit.base import limits
from coding_kit.processes import job_registry, jobs
from coding_kit.whitelist.plan import Command, Step
from tests import harness
from tests.command_support import job_in, output_of, script, started
from tests.harness import until

STEPS = """
    import os, time
    print("first", end="")
    open("started", "w").close()
    while not os.path.exists("go"):
        time.sleep(0.01)
    print("second")
    raise SystemExit(2)
"""


def output_until(agent, job, word):
    seen = []

    def has_come():
        seen.append(agent.ok("wait_command", job=job, seconds=0))
        return word in seen[-1]

    until(has_come)
    return seen[-1]


def test_a_background_job_gives_only_new_output(agent, root):
    reply = agent.ok("run_command", command=script(root, STEPS), background=True)
    assert reply.startswith("running as job j1")
    assert output_until(agent, "j1", "first").startswith("running as job j1\nfirst")
    assert output_of(agent.ok("wait_command", job="j1", seconds=0)) == ""
    waiting = agent.start("wait_command", job="j1")
    (root / "go").touch()
    assert waiting.result().text.startswith("exit code 2\nsecond")
    assert output_of(agent.ok("wait_command", job="j1", offset=0)) == "firstsecond"


def test_a_slow_foreground_command_becomes_a_job(agent, root, monkeypatch):
    monkeypatch.setattr(limits, "FOREGROUND_SECONDS", 0.5)
    reply = agent.ok("run_command", command=script(root, STEPS))
    assert reply.startswith("running as job j1")
    assert "timeout of 60 s still applies" in reply
    (root / "go").touch()
    rest = agent.ok("wait_command", job="j1")
    assert rest.startswith("exit code 2\n")
    assert output_of(reply) + output_of(rest) == "firstsecond"


def test_the_timeout_still_applies_after_the_hand_over(root, environ, monkeypatch):
    monkeypatch.setattr(limits, "FOREGROUND_SECONDS", 0)
    parts, argv = harness.open_parts(root, environ), script(root, STEPS).split()

    async def calls():
        run = parts.commands.run(
            [Step("steps", lambda: Command(argv, root))], timeout=0.5, progress=None
        )
        reply = await parts.commands.wait(job_in(await run), seconds=45, offset=None, progress=None)
        await parts.close()
        return reply

    assert asyncio.run(calls()).startswith("timed out after 0.5 s")


def test_without_wait_command_nothing_becomes_a_job(connect, root, monkeypatch):
    monkeypatch.setattr(limits, "FOREGROUND_SECONDS", 0)
    agent, command = connect("--tools", "core"), script(root, "print('x\\n' * 20_000)")
    reply = agent.ok("run_command", command=command)
    assert reply.startswith("exit code 0")
    assert "left out]" in reply
    assert "needs wait_command" in agent.refused("run_command", command=command, background=True)


def test_a_cancelled_wait_leaves_the_job_running(agent, root):
    agent.ok("run_command", command=script(root, STEPS), background=True)
    waiting = agent.start("wait_command", job="j1")
    started(root)
    waiting.cancel()
    assert agent.ok("wait_command", job="j1", seconds=1).startswith("running as job j1")


def test_a_finished_commands_cut_output_can_be_paged(agent, root):
    reply = agent.ok("run_command", command=script(root, "for n in range(20000): print('row', n)"))
    head, offset = re.search(r"\n(.*)\[.* left out; .* offset=(\d+)", reply, re.DOTALL).groups()
    pages = [agent.ok("wait_command", job=job_in(reply), offset=int(offset))]
    while " more; " in pages[-1]:
        pages.append(agent.ok("wait_command", job=job_in(reply)))
    assert max(map(len, [reply, *pages])) <= limits.COMMAND_REPLY_CHARS
    assert head + "\n".join(map(output_of, pages)) == "\n".join(f"row {n}" for n in range(20000))
    agent.refused_as("running.past_the_end", "wait_command", job="j1", offset=10**9)


def test_progress_is_sent_while_a_call_waits(agent, root, monkeypatch):
    monkeypatch.setattr(jobs, "PROGRESS_SECONDS", 0.05)
    heard = []

    async def listen(seconds, total, message):
        heard.append((seconds, message))
        if len(heard) == 2:
            (root / "go").touch()

    async def call():
        arguments = {"command": script(root, STEPS)}
        return await agent.client.call_tool("run_command", arguments, progress_callback=listen)

    assert agent.portal.call(call).content[0].text.startswith("exit code 2")
    assert heard[0][0] < heard[1][0]
    assert heard[0][1] == "python3 run.py is running"


def test_the_ninth_command_at_once_is_refused(agent, root):
    command = script(root, "import time; time.sleep(600)")
    for _ in range(limits.COMMANDS_AT_ONCE):
        agent.ok("run_command", command=command, background=True)
    assert "8 commands are running" in agent.refused("run_command", command="python3 --version")
    agent.ok("stop_command", job="j3")
    assert agent.ok("run_command", command="python3 --version").startswith("exit code 0")


@pytest.mark.parametrize("tool", ["wait_command", "stop_command"])
def test_an_unknown_job_is_refused_with_the_known_ones(agent, tool):
    agent.refused_as("running.no_job_yet", tool, job="j1")
    agent.ok("run_command", command="python3 --version")
    assert "no job j9. Latest jobs: j1." in agent.refused(tool, job="j9")
    assert agent.ok(tool, job="j1").split("\n")[0] == "exit code 0"


def test_a_background_command_that_cannot_start_is_refused_at_once(connect):
    agent = connect(config="[commands]\nno-such-program = true")
    agent.refused_as("program.not_found", "run_command", command="no-such-program", background=True)


def test_old_logs_are_dropped_and_none_has_a_name_on_disk(agent, root, environ, monkeypatch):
    monkeypatch.setattr(jobs, "FINISHED_JOBS", 2)
    monkeypatch.setattr(jobs, "FINISHED_LOG_BYTES", 1_500_000)
    for _ in range(4):
        agent.ok("run_command", command=script(root, "print('z' * 1_000_000)"))
    assert "no job j1" in agent.refused("wait_command", job="j1")
    assert "were not kept" in agent.ok("wait_command", job="j2", offset=500_000)
    assert "were not kept" not in agent.ok("wait_command", job="j4", offset=500_000)
    files = [path for path in Path(environ["MCP_STATE_DIR"]).rglob("*") if path.is_file()]
    assert os.name == "nt" or not any(b"z" * 1000 in path.read_bytes() for path in files)


def test_another_process_lists_and_stops_the_jobs_of_all_servers(connect, root, environ):
    state = harness.open_parts(root, environ).workspace.state_dir
    agents = [connect(), connect()]
    for number, agent in enumerate(agents):
        agent.ok("run_command", command=f"{script(root, STEPS)} {number}", background=True)
    until(lambda: len(job_registry.running_jobs(state)) == 2)
    first, second = job_registry.running_jobs(state)
    assert (first.job, first.command) == ("j1", "python3 run.py 0")
    assert job_registry.ask_to_stop(state, first.key)
    assert "(stopped by the owner)" in agents[0].ok("wait_command", job="j1")
    assert job_registry.running_jobs(state) == [second]
    assert not job_registry.ask_to_stop(state, first.key)
    assert not job_registry.ask_to_stop(state, "../paused")


def test_the_job_of_a_killed_server_is_cleared_from_the_list(tmp_path):
    with job_registry.posted(tmp_path, "j1", "pytest", 0):
        assert len(job_registry.running_jobs(tmp_path)) == 1
        (record,) = (tmp_path / "jobs").glob("*.json")
        content = record.read_bytes()
    # A kill leaves both files, and frees the lock.
    record.write_bytes(content)
    record.with_suffix(".lock").touch()
    assert job_registry.running_jobs(tmp_path) == []
    assert list((tmp_path / "jobs").iterdir()) == []
