"""What holds between a command's steps, whichever of them fails."""

import subprocess
import sys
from contextlib import contextmanager

import pytest

from coding_kit.base.access import Access
from coding_kit.base.errors import Refusal
from coding_kit.commands import running
from coding_kit.processes.jobs import Job
from coding_kit.sandbox.policy import Policy
from coding_kit.sandbox.sandbox import Sandbox
from tests import harness
from tests.command_support import script


def test_a_piece_adds_to_a_policy_and_leaves_the_earlier_one_as_it_was():
    before = Policy("/w", True, locked=["/w/a", "/w/b"], masked=["/w/c"], env={"A": "1", "B": "2"})
    after = before + Access(locked=["/w/c"], unlocked=["/w/a"], unmasked=["/w/c"], unset=["A"])
    after += Access(env={"B": "3"}, read=["/usr"])
    assert (after.locked, after.masked, after.read) == (("/w/b", "/w/c"), (), ("/usr",))
    assert (after.cwd, after.network, after.env) == ("/w", True, {"B": "3"})
    assert (before.locked, before.env) == (["/w/a", "/w/b"], {"A": "1", "B": "2"})


@pytest.mark.parametrize(("owner", "step"), [(Sandbox, "confine"), (Job, "run")])
def test_a_command_that_never_starts_leaves_nothing_open(
    agent, root, environ, monkeypatch, owner, step
):
    def refuse(*_, **__):
        raise Refusal.of("running.closing")

    monkeypatch.setattr(owner, step, refuse)
    agent.refused("run_command", command=script(root, "print(1)"))
    parts = harness.open_parts(root, environ)
    state = parts.workspace.state_dir
    with parts.journal.locked():
        assert not parts.journal.snapshots.commands()
    assert not running.abandoned_keys(state)
    assert not [*state.glob("scratch/*"), *state.glob("running/*.mark")]


def test_a_failure_to_clean_up_costs_neither_the_output_nor_the_record(agent, root, monkeypatch):
    refusal, confine = Refusal.of("git_run.index_not_updated"), Sandbox.confine

    @contextmanager
    def failing():
        yield
        raise refusal

    def with_failing_resource(self, scan, resources, too_big):
        resources.enter_context(failing())
        return confine(self, scan, resources, too_big)

    monkeypatch.setattr(Sandbox, "confine", with_failing_resource)
    command = script(root, "print('printed'); open('made', 'w').close()")
    reply = agent.ok("run_command", command=command)
    assert "printed" in reply and f"[{refusal}]" in reply
    agent.ok("undo_patch")
    assert not (root / "made").exists()


def test_asking_git_imports_nothing_that_only_a_command_needs():
    code = "import sys; from coding_kit.git import Git, Index; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=harness.PROJECT, text=True)
    assert not {"coding_kit.git.view", "coding_kit.git.run"} & {*loaded.split()}
