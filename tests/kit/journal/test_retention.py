"""The journal's limits of age and size, which hold for each folder by itself."""

import os
import time
from contextlib import ExitStack, closing
from functools import partial

import pytest

from coding_kit.base import limits
from coding_kit.base.errors import Refusal
from coding_kit.journal.changes import digest_of
from coding_kit.server.call import Call
from coding_kit.undo import UndoRequest
from tests.harness import open_parts
from tests.kit.journal.support import recorded

DAY = 86_400


@pytest.fixture
def project(tmp_path, environ):
    """`project(name)` starts a new server's view of that folder."""
    with ExitStack() as stack:

        def start(name):
            (tmp_path / name).mkdir(exist_ok=True)
            parts = open_parts(tmp_path / name, environ)
            stack.enter_context(closing(parts.journal))
            return parts

        yield start


@pytest.fixture
def wait(monkeypatch):
    def skip_ahead(seconds):
        clock = time.time
        monkeypatch.setattr(time, "time", lambda: clock() + seconds)

    return skip_ahead


def write(parts, length=10):
    parts.editor(Call()).write(parts.workspace.root / "f", os.urandom(length // 2).hex(), "replace")


def ids(parts):
    return [change.id for change in parts.journal.recent(100)]


def test_old_reviewed_changes_go_even_from_a_folder_never_opened_again(project, wait):
    forgotten = project("forgotten")
    write(forgotten, 2_000_000)
    forgotten.history.keep()
    forgotten.journal.close()
    wait(2 * DAY)
    write(project("used"))
    wait(13 * DAY)
    write(used := project("used"))
    assert ids(used) == ["c2", "c1"]
    assert sum(path.stat().st_size for path in forgotten.workspace.state_dir.iterdir()) < 200_000
    assert ids(forgotten) == []
    write(forgotten)
    with pytest.raises(Refusal, match=r"no change c1.*14 days"):
        forgotten.history.undo("c1")


def test_over_the_size_limit_a_folders_own_oldest_changes_go_first(project, monkeypatch):
    monkeypatch.setattr(limits, "JOURNAL_BYTES", 3_000_000)
    write(first := project("first"), 500_000)
    second = project("second")
    for _ in range(12):
        write(second, 500_000)
        second.history.keep()
    kept = ids(second)
    assert ids(first) == ["c1"] and 2 < len(kept) < 6
    assert kept == [f"c{12 - n}" for n in range(len(kept))]
    assert not second.journal.take_warnings()
    second.history.undo(kept[-1], and_later=True)


def test_an_unreviewed_change_goes_last_and_its_loss_is_said(project, monkeypatch):
    monkeypatch.setattr(limits, "JOURNAL_BYTES", 2_000_000)
    parts = project("one")
    for name in "abcdef":
        parts.editor(Call()).write(parts.workspace.root / name, os.urandom(250_000).hex(), "create")
        if name == "a":
            parts.history.keep()
    effect = parts.history.unreviewed()
    ((_, notice),) = effect.notices
    assert (notice.kind, notice.names) == ("lost", ["b", "c"]) and "was full" in notice.text
    assert [file.name for file in effect.files] == ["d", "e", "f"]
    assert len(parts.journal.take_warnings()) == 2


def test_a_large_earlier_version_that_has_to_go_is_said(project, monkeypatch):
    monkeypatch.setattr(limits, "JOURNAL_BYTES", 1_000_000)
    monkeypatch.setattr(limits, "JOURNAL_LARGE_BYTES", 100_000)
    parts = project("one")
    file = parts.workspace.root / "f"
    file.write_bytes(os.urandom(200_000))
    for _ in range(2):
        recorded(parts, partial(file.write_bytes, os.urandom(200_000)))
    assert [notice.names for _, notice in parts.history.unreviewed().notices] == [["f"]]


def test_a_change_larger_than_the_limit_can_still_be_undone(project, monkeypatch):
    monkeypatch.setattr(limits, "JOURNAL_BYTES", 1000)
    parts = project("one")
    (parts.workspace.root / "f").write_text("a" * 5000)
    write(parts)
    parts.history.undo()
    assert (parts.workspace.root / "f").read_text() == "a" * 5000


def test_a_snapshots_contents_outlive_loose_ones_until_the_snapshot_ages_out(project, wait):
    idle = project("idle")
    (idle.workspace.root / "f").write_bytes(b"in the snapshot")
    recorded(idle, lambda: None)
    (loose,) = idle.journal.keep_contents([b"loose"])
    assert idle.journal.held_digests() == {digest_of(b"in the snapshot"), loose}
    wait(DAY)
    write(project("other"))
    assert idle.journal.held_digests() == {digest_of(b"in the snapshot")}
    wait(15 * DAY)
    write(project("other"))
    assert idle.journal.held_digests() == set()
    recorded(idle, (idle.workspace.root / "f").unlink)
    idle.history.undo()
    assert (idle.workspace.root / "f").read_bytes() == b"in the snapshot"


def test_other_projects_snapshots_never_push_out_a_history(project, wait, monkeypatch):
    monkeypatch.setattr(limits, "JOURNAL_BYTES", 1_000_000)
    monkeypatch.setattr(limits, "ALL_SNAPSHOTS_BYTES", 1_000_000)
    mine = project("mine")
    (mine.workspace.root / "f").write_text("the only copy")
    mine.editor(Call()).delete(mine.workspace.root / "f")
    others = [project(name) for name in "ab"]
    for other in others:
        for number in range(9):
            (other.workspace.root / str(number)).write_bytes(os.urandom(100_000))
        wait(DAY)
        recorded(other, lambda: None)
    assert [len(other.journal.held_digests()) for other in others] == [0, 9]
    mine.history.undo()
    assert (mine.workspace.root / "f").read_text() == "the only copy"


def test_of_a_large_files_versions_the_reviewed_one_and_the_newest_stay(project, monkeypatch):
    monkeypatch.setattr(limits, "JOURNAL_BYTES", 1_000_000)
    monkeypatch.setattr(limits, "JOURNAL_LARGE_BYTES", 500_000)
    parts = project("one")
    file, versions = parts.workspace.root / "f", [os.urandom(200_000) for _ in range(7)]
    file.write_bytes(versions[0])
    for version in versions[1:]:
        recorded(parts, partial(file.write_bytes, version))
    assert parts.journal.held_digests() == {digest_of(versions[n]) for n in (0, 4, 5, 6)}
    with pytest.raises(Refusal, match="f cannot be restored: the journal no longer holds"):
        parts.history.undo("c3", and_later=True)
    parts.history.take_back(UndoRequest(unreviewed=True))
    assert file.read_bytes() == versions[0]


def test_a_damaged_journal_of_another_folder_does_not_matter(project, wait):
    write(other := project("other"))
    other.journal.close()
    (other.workspace.state_dir / "journal.db").write_bytes(b"not a database" * 100)
    wait(DAY)
    write(parts := project("one"))
    assert ids(parts) == ["c1"]
