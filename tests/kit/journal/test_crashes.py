"""A process that dies, or a disk that fails, at every step of a change."""

import errno
import itertools
import os
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from coding_kit.base.errors import Refusal
from coding_kit.editing.patching import Edit
from coding_kit.journal import entries, platform_files
from coding_kit.journal.store import Store
from coding_kit.server.call import Call
from tests.harness import PROJECT, linux_only, need, open_parts, posix_only, write_tree
from tests.trees import snapshot

# Every call that changes the workspace or the journal.
DISK_CALLS = [(entries, name) for name in ("stage", "put_staged", "rename", "make_folder")]
DISK_CALLS += [(platform_files, "remove")]
JOURNAL_CALLS = [(Store, name) for name in ("begin", "reach", "finish", "abandon")]


def batch(parts):
    parts.editor(Call()).patch(
        [Edit(parts.workspace.root / name, "old", "new") for name in ("a", "b", "d/c")],
        dry_run=False,
    )


def create(parts):
    parts.editor(Call()).write(parts.workspace.root / "x/y/z", "new", "create")


def move(parts):
    parts.editor(Call()).move(parts.workspace.root / "d", parts.workspace.root / "e/d")


def history(parts):
    """A name is used again after a move, for the same bytes: the hardest case to tell apart."""
    parts.editor(Call()).delete(parts.workspace.root / "b")
    parts.editor(Call()).move(parts.workspace.root / "a", parts.workspace.root / "b")
    parts.editor(Call()).write(parts.workspace.root / "a", "old", "create")
    move(parts)


def undo_all(parts):
    parts.history.undo("c1", and_later=True)


CHANGES = [(None, batch), (None, create), (None, move), (history, undo_all)]


@pytest.fixture
def fresh(tmp_path, environ):
    """`fresh(prepare)` gives a new project, and a way to run something in a new server on it."""
    numbers = itertools.count()

    def make(prepare):
        root = tmp_path / f"project{next(numbers)}"
        write_tree(root, {"a": "old", "b": "old b", "d/c": "old c"})

        def serve(action):
            parts = open_parts(root, environ)
            with closing(parts.journal):
                return action(parts)

        if prepare:
            serve(prepare)
        return root, serve

    return make


@contextmanager
def interfering(calls, interfere):
    """Run `interfere(n)` before each of the calls, counted from 0."""
    counter = itertools.count()

    def wrapped(function):
        def call(*arguments, **options):
            interfere(next(counter))
            return function(*arguments, **options)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for owner, name in calls:
            patch.setattr(owner, name, wrapped(getattr(owner, name)))
        yield


def dies(serve, action, step):
    """Run the action in a child that dies before that step. False if it had no such step."""
    if (child := os.fork()) == 0:
        try:
            with interfering(DISK_CALLS + JOURNAL_CALLS, lambda n: n == step and os._exit(9)):
                serve(action)
            os._exit(0)
        finally:
            os._exit(1)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, 9)
    return code == 9


def recover(parts):
    parts.journal.recover()


def summaries(parts):
    return [(str(change.summary), change.undone) for change in parts.journal.recent(99)]


@posix_only
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize(("prepare", "action"), CHANGES)
def test_after_a_death_at_any_step_a_change_is_whole_or_absent(fresh, prepare, action):
    root, serve = fresh(prepare)
    before = snapshot(root), serve(summaries)
    serve(action)
    after = snapshot(root), serve(summaries)
    outcomes = []
    for step in itertools.count():
        root, serve = fresh(prepare)
        if not dies(serve, action, step):
            break
        # Recovery is killed too, ever later, until it gets through.
        assert any(not dies(serve, recover, again) for again in range(20))
        outcomes.append((snapshot(root), serve(summaries)))
        assert outcomes[-1] in (before, after), step
    assert before in outcomes and after in outcomes


@posix_only
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_recovery_leaves_alone_what_was_saved_after_the_crash(fresh):
    root, serve = fresh(None)
    assert dies(serve, batch, 6)
    assert [(root / name).read_text() for name in ("a", "b", "d/c")] == ["new", "new b", "old c"]
    write_tree(root, {"a": "saved"})
    serve(recover)
    assert [(root / name).read_text() for name in ("a", "b", "d/c")] == ["saved", "old b", "old c"]


@pytest.mark.parametrize(("prepare", "action"), CHANGES)
def test_a_disk_error_at_any_step_changes_nothing(fresh, prepare, action):
    root, serve = fresh(prepare)
    before = snapshot(root), serve(summaries)
    for step in itertools.count():

        def fail(number, step=step):
            if number == step:
                raise OSError(errno.ENOSPC, "full")

        with interfering([*DISK_CALLS, (platform_files, "copy_metadata")], fail):
            try:
                serve(action)
                break
            except Refusal as refusal:
                assert "the disk is full" in str(refusal)
        assert (snapshot(root), serve(summaries)) == before, step
    assert step > 1


def test_a_full_journal_disk_refuses_the_change(root, environ):
    write_tree(root, {"f": "a"})
    parts = open_parts(root, environ)
    with closing(parts.journal), parts.journal.locked():
        parts.journal._store.database.execute("PRAGMA max_page_count = 20")
        with pytest.raises(Refusal, match="disk is full"):
            parts.editor(Call()).write(root / "f", "b" * 500_000, "replace")
    assert snapshot(root).keys() == {"f"} and (root / "f").read_text() == "a"


def test_an_unwritable_state_folder_refuses_changes_but_not_reads(connect, root, environ):
    write_tree(root, {"f": "a"})
    Path(environ["MCP_STATE_DIR"]).write_text("a file, so that not even root can write below it")
    agent = connect()
    agent.refused_as("store.create_folder", "patch_file", path="f", search="a", replace="b")
    agent.refused_as("store.create_folder", "delete_file", path="f")
    assert "1|a" in agent.ok("read_file", path="f")


def test_the_stress_script_passes_in_short_form(environ):
    sizes = ["--patches=100", "--megabytes=1"]
    command = [sys.executable, PROJECT / "scripts/stress_edits.py", *sizes]
    done = subprocess.run(command, env=environ, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert "100 concurrent patches" in done.stdout


@linux_only
def test_the_script_that_kills_servers_passes_in_short_form(environ):
    need("make")
    need("bwrap")
    command = [sys.executable, PROJECT / "scripts/stress_kills.py", "--kills=30"]
    done = subprocess.run(command, env=environ, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("30 kills at sandbox level full")
    assert " 0 killed commands" not in done.stdout
