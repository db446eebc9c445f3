"""Apply a recorded change wholly or not at all, whenever the process dies.

The change and all its contents are in the journal before the first file is touched. Its steps run
in phases: one move, a run of folder steps, or a run of file steps. The journal knows the last phase
that was started, and inside a phase the disk itself shows which steps happened.
"""

import errno
import itertools
import math
import operator
import sqlite3
import stat
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from coding_kit.base import limits
from coding_kit.base.errors import Refusal, cause
from coding_kit.base.messages import Message
from coding_kit.base.replies import printable
from coding_kit.journal import entries, platform_files
from coding_kit.journal.changes import State, Step, same_content
from coding_kit.journal.store import Pending, Store
from coding_kit.workspace.disk import Disk

# Past this many files, one flush of the whole disk is quicker than one for each.
_FLUSHED_ONE_BY_ONE = 200
_sign = operator.attrgetter("st_ino", "st_size", "st_mtime_ns")


class Overtaken(Refusal):
    """Another program changed a file between the server's read and its write."""


class CrossesDisks(Refusal):
    """A move that no rename can do."""


def phases(steps: Sequence[Step]) -> list[range]:
    def kind(index: int) -> object:
        return ("move", index) if steps[index].moved_to else steps[index].on_folder

    runs = (list(run) for _, run in itertools.groupby(range(len(steps)), kind))
    return [range(run[0], run[-1] + 1) for run in runs] or [range(0)]


class Transaction:
    def __init__(
        self,
        disk: Disk,
        store: Store,
        pending: Pending,
        contents: Mapping[str, bytes],
        is_masked: Callable[[str], bool] = lambda _: False,
    ) -> None:
        """A file that is replaced slips from under the mask that a running job has on it."""
        self._is_masked, self._path = is_masked, disk.path_of
        self._disk, self._store, self._pending, self._contents = disk, store, pending, contents
        self._steps = pending.change.steps
        self._phases = phases(self._steps)
        self._done = 0
        self._at = ""

    def run(self) -> None:
        """Apply the change, or put everything back and raise Refusal."""
        try:
            for phase in self._phases:
                if phase.start:
                    self._reach(phase.stop)
                self._apply({index: self._steps[index] for index in phase})
        except BaseException as error:
            name = printable(self._at)
            # After an interrupt, a step may have happened without being counted.
            self._roll_back(self._done + (not isinstance(error, Exception)))
            if not isinstance(error, OSError):
                raise
            if isinstance(error, FileExistsError):
                raise Overtaken.of("journal.in_the_way", name=name) from error
            why = Message("journal.cannot_change", name=name, cause=cause(error))
            raise (CrossesDisks if error.errno == errno.EXDEV else Refusal)(why) from error
        # The files are right, so the call has succeeded. Recovery can finish the record.
        with suppress(sqlite3.Error, OSError):
            self._finish()

    def recover(self) -> None:
        """Settle a change whose process died: keep it if every step happened, else take it back."""
        last = [self._steps[index] for index in self._phases[-1]]
        if self._pending.reached == len(self._steps):
            missing = [step.inverse() for step in last if not self._has_happened(step)]
            # A file in neither state was saved by someone after the crash.
            if len(missing) < len(last) and not any(map(self._has_happened, missing)):
                self._discard_temporaries(self._phases[-1])
                self._finish()
                return
        self._roll_back(self._pending.reached)

    def _apply(self, steps: Mapping[int, Step]) -> None:
        flush_once = platform_files.CAN_FLUSH_DISK and len(steps) > _FLUSHED_ONE_BY_ONE
        # All bytes are on disk before the first rename, so a full disk changes no file.
        with entries.Places(self._disk) as places:
            for index, step in steps.items():
                self._at = step.name
                if step.after and not step.on_folder:
                    write = self._store.contents.writer(step.after.digest, self._contents)
                    if write is None:
                        raise Refusal.of("journal.cannot_restore", name=printable(step.name))
                    place, temporary = places.of(step.name), self._temporary(index)
                    entries.stage(place, temporary, step.after, write, flush=not flush_once)
        for disk in (self._disk, *self._disk.others.values()) if flush_once else ():
            with disk.folder(disk.root) as root:
                if root is not None:
                    platform_files.flush_disk(root)
        with entries.Places(self._disk) as places:
            for index, step in steps.items():
                self._at = step.moved_to or step.name
                self._take(step, self._temporary(index), places)
                self._done = index + 1

    def _take(self, step: Step, temporary: str, places: entries.Places) -> None:
        if step.moved_to:
            entries.rename(self._disk, self._path(step.name), self._path(step.moved_to))
        elif step.after and step.on_folder:
            exists = step.before is not None
            entries.make_folder(self._disk, self._path(step.name), step.after, exists=exists)
        elif step.before and not step.on_folder and not _still_holds(places, step):
            raise Overtaken.of("journal.overtaken", name=printable(step.name))
        elif step.after:
            place, exists = places.of(step.name), step.before is not None
            in_place = exists and self._is_masked(step.name)
            if not (in_place and entries.resize_to_staged(place, temporary)):
                entries.put_staged(place, temporary, exists=exists)
        else:
            platform_files.remove(places.of(step.name), folder=step.on_folder)

    def _roll_back(self, reached: int) -> None:
        try:
            for phase in reversed(self._phases):
                self._discard_temporaries(phase)
                for index in reversed(phase):
                    if index < reached:
                        self._take_back(index)
                if 0 < phase.start < reached:
                    self._reach(phase.start)
        except OSError as error:
            name = printable(self._at)
            raise Refusal.of("journal.unsettled", name=name, cause=cause(error)) from error
        self._store.abandon(self._pending.change)

    def _take_back(self, index: int) -> None:
        step = self._steps[index]
        self._at = step.name
        if not self._has_happened(step):
            return
        if not step.moved_to:
            step = replace(step, after=self._state(step.name))
        try:
            self._apply({index: step.inverse()})
        except (OSError, Overtaken) as error:
            self._discard_temporaries([index])
            # What someone has done there since stays.
            if isinstance(error, OSError) and not (
                entries.is_gone(error) or error.errno in (errno.EEXIST, errno.ENOTEMPTY)
            ):
                raise

    def _has_happened(self, step: Step) -> bool:
        if step.moved_to:
            there, here = (self._path(name) for name in (step.moved_to, step.name))
            return entries.is_listed(self._disk, there) and not entries.is_listed(self._disk, here)
        state = self._state(step.name)
        if same_content(step.before, step.after):
            return state == step.after
        return same_content(state, step.after)

    def _finish(self) -> None:
        steps = list(self._steps)
        for index, step in enumerate(steps):
            if step.after and step.after.mode is None and step.after.kind != "link":
                status = entries.status_of(self._disk, self._path(step.name))
                mode = stat.S_IMODE(status.st_mode) if status else None
                steps[index] = replace(step, after=replace(step.after, mode=mode))
        self._store.finish(self._pending.change, steps)

    def _reach(self, reached: int) -> None:
        # Names mean something else on either side of a move, so that boundary must not be lost.
        self._store.reach(reached, durable=any(step.moved_to for step in self._steps))

    def _discard_temporaries(self, indexes: Sequence[int]) -> None:
        for index in indexes:
            path = self._path(self._steps[index].name)
            entries.discard(self._disk, path.with_name(self._temporary(index)))

    def _state(self, name: str) -> State | None:
        with entries.Places(self._disk) as places:
            entry = places.insist(name, limits.MB, hashed_up_to=math.inf)
        return entry.state if entry else None

    def _temporary(self, index: int) -> str:
        return f".mcp-{self._pending.token}-{index}.tmp"


def _still_holds(places: entries.Places, step: Step) -> bool:
    # The bytes decide, since timestamps are coarse. A save during their reading shows in stat.
    entry = places.insist(step.name, limits.MB, hashed_up_to=math.inf)
    if entry is None or entry.state != step.before:
        return False
    with suppress(FileNotFoundError):
        return _sign(entries.status_at(places.of(step.name))) == _sign(entry.status)
    return False
