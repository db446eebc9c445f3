"""Hold the journals to their limits. Only age lets one project's work touch another's history.

Age takes only what the owner has reviewed. Size takes that first, and says so if it takes more.
"""

import shutil
import time
from collections.abc import Collection, Iterable
from contextlib import closing, suppress
from pathlib import Path

from coding_kit.base import limits
from coding_kit.base.errors import Refusal
from coding_kit.base.messages import Message
from coding_kit.journal import task_rows
from coding_kit.journal.changes import NewChange, State, Step, digests_of, load_steps
from coding_kit.journal.connection import DATABASE, SET_ASIDE
from coding_kit.journal.contents import LOOSE_SECONDS
from coding_kit.journal.formats import MALFORMED
from coding_kit.journal.git_changes import load_git
from coding_kit.journal.notices import Notice
from coding_kit.journal.store import Store

_SWEEP_SECONDS = 3600
_KEPT_SECONDS = limits.JOURNAL_DAYS * 86_400
# Stopping short of a limit keeps the next change from starting all this again.
_FILL = 0.9
_MAKING_ROOM = Message("change.make_room")
_FULL = Message("unkept.journal_full")


def prune(own: Store) -> None:
    """`own` is locked."""
    stamp = own.folder.parent / "journals.pruned"
    if abs(time.time() - _touched(stamp)) >= _SWEEP_SECONDS:
        stamp.touch(0o600)
        _sweep_others(own)
        for damaged in own.folder.parent.glob(f"*/{SET_ASIDE}*"):
            if _touched(damaged) < time.time() - _KEPT_SECONDS:
                shutil.rmtree(damaged, ignore_errors=True)
    _prune_one(own)


def _sweep_others(own: Store) -> None:
    """Drop what is too old, and the snapshots of idle projects that take more than their share."""
    folders = {path.parent for path in own.folder.parent.glob(f"*/{DATABASE}")} - {own.folder}
    room = limits.ALL_SNAPSHOTS_BYTES - own.snapshots.info().size
    for folder in sorted(folders, key=lambda each: _touched(each / "running"), reverse=True):
        # One that is busy, damaged or newer is left alone.
        with suppress(Refusal), closing(Store(folder)) as store, store.locked(0):
            info = store.snapshots.info()
            room -= info.size
            is_unwanted = room < 0 or info.time < time.time() - _KEPT_SECONDS
            if info.version and is_unwanted and not store.snapshots.commands():
                store.snapshots.clear()
            _prune_one(store)


def _touched(path: Path) -> float:
    with suppress(OSError):
        return path.stat().st_mtime
    return 0


def _prune_one(store: Store) -> None:
    """The newest change stays until it is reviewed, however large it is."""
    query = "SELECT number, time, steps, git FROM changes ORDER BY number DESC"
    changes: dict[int, tuple[float, int, list[Step]]] = {}
    for number, at, steps, git in store.database.execute(query).fetchall():
        try:
            changes[number] = (float(at), len(steps) + len(git), load_steps(steps) + _staged(git))
        except MALFORMED:
            _drop_changes(store, [number])
            store.warnings.append(f"Warning: the journal was damaged, and has lost c{number}")
    in_snapshot = store.snapshots.digests()
    sizes = dict(store.database.execute("SELECT digest, length(data) FROM contents"))
    room, oldest = limits.JOURNAL_BYTES * _FILL, time.time() - _KEPT_SECONDS
    kept: dict[int, list[Step]] = {}
    reviewed = store.reviewed()
    spared = max((n for n, (*_, steps) in changes.items() if steps and n > reviewed), default=0)
    for number, (at, weight, steps) in changes.items():
        # A content counts for the newest change that needs it, unless the snapshot needs it too.
        room -= weight + sum(sizes.pop(digest, 0) for digest in digests_of(steps) - in_snapshot)
        if number >= spared > 0 or (room >= 0 and (at > oldest or number > reviewed)):
            kept[number] = steps
    dropped = changes.keys() - kept.keys()
    unreviewed = store.changes("number > ? AND number <= ?", reviewed, max(dropped, default=0))
    told = [each.names for change in unreviewed for each in change.notices if each.kind == "lost"]
    _tell_of_loss(store, set().union(*told, *(change.names for change in unreviewed)))
    _drop_changes(store, dropped)
    needed = in_snapshot | digests_of(step for steps in kept.values() for step in steps)
    _drop_small_contents(store, needed)
    _drop_large_contents(store, kept, in_snapshot | digests_of(kept.get(spared, ())), needed)


def _staged(git: str) -> list[Step]:
    """The contents that were kept from git's index, as if each were a deleted file's."""
    blobs = (pair for change in load_git(git) for pair in change.blobs.items())
    return [Step(blob, State("file", digest)) for blob, digest in blobs]


def _tell_of_loss(store: Store, names: Collection[str]) -> None:
    """In the next reply, and in the review, where one notice takes the place of those before."""
    if not names:
        return
    store.warnings.append(Notice("lost", sorted(names), _FULL).text)
    earlier = store.changes("number > ? AND steps = '[]'", store.reviewed())
    earlier = [change for change in earlier if change.summary == _MAKING_ROOM]
    named = {name for change in earlier for notice in change.notices for name in notice.names}
    notice = Notice("lost", sorted(named.union(names)), _FULL)
    with store.writing():
        store.add(NewChange(_MAKING_ROOM, [], True, notices=[notice]))
    _drop_changes(store, [change.number for change in earlier])


def _drop_changes(store: Store, numbers: Iterable[int]) -> None:
    delete = "DELETE FROM changes WHERE number = ? AND number NOT IN (SELECT number FROM pending)"
    with store.writing() as database:
        for number in numbers:
            task_rows.count_as_lost(database, number)
            database.execute(delete, (number,))
        task_rows.prune(database, time.time() - _KEPT_SECONDS)


def _drop_small_contents(store: Store, needed: set[str]) -> None:
    with store.writing() as database:
        database.execute("DELETE FROM loose WHERE until < ?", (time.time(),))
        query = "SELECT digest FROM contents EXCEPT SELECT digest FROM loose"
        unused = {row[0] for row in database.execute(query)} - needed
        database.executemany("DELETE FROM contents WHERE digest = ?", zip(unused))
    if unused:
        # Unlike `execute`, this runs the pragma to its end; each step frees one page.
        store.database.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE)")


def _drop_large_contents(
    store: Store, changes: dict[int, list[Step]], pinned: set[str], needed: set[str]
) -> None:
    """Past their own limit, versions of large files go. The changes that name them stay."""
    statuses, recent = store.contents.large_statuses(), time.time() - LOOSE_SECONDS
    for name in statuses.keys() - needed:
        if statuses[name].st_mtime < recent:
            (store.contents.folder / name).unlink(missing_ok=True)
    room, reviewed = limits.JOURNAL_LARGE_BYTES * _FILL, store.reviewed()
    # What `undo --all` restores goes last, and before it all the rest, oldest first.
    first = {step.name: step for n, steps in changes.items() if n > reviewed for step in steps}
    restored = {step.before.digest: name for name, step in first.items() if step.before}
    rest = (digest for steps in changes.values() for digest in digests_of(steps))
    gone = []
    for digest in dict.fromkeys([*restored, *rest]):
        if digest in statuses and digest not in pinned:
            room -= statuses[digest].st_size
            if room < 0:
                gone.append(digest)
    _tell_of_loss(store, [restored[digest] for digest in gone if digest in restored])
    for digest in gone:
        (store.contents.folder / digest).unlink(missing_ok=True)
