"""The journal steps that make, move, copy and delete folders, and their refusals."""

import dataclasses
import os
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path

from coding_kit.base import limits
from coding_kit.base.errors import Refusal
from coding_kit.base.replies import count, size
from coding_kit.journal import entries
from coding_kit.journal.changes import State, Step, in_workable_order, is_unkept
from coding_kit.journal.entries import Entry
from coding_kit.journal.journal import Journal
from coding_kit.workspace import locating
from coding_kit.workspace.project import Project

# A larger file is cloned or copied into the journal, and never held in memory.
_HELD_BYTES = limits.MB
# It can be read only by setting it, so that is done once, and to a strict value.
_UMASK = os.umask(0o077)
os.umask(_UMASK)


def folder_steps(ws: Project, folder: Path) -> list[Step]:
    """Steps that make whichever of `folder` and those above it are missing, outermost first."""
    steps: list[Step] = []
    while (status := entries.status_of(ws.disk, folder)) is None and folder != ws.root:
        steps.append(Step(ws.relative(folder), None, State("folder")))
        folder = folder.parent
    if status and not stat.S_ISDIR(status.st_mode):
        raise Refusal(f"{ws.name(folder)} is a file, not a folder. Nothing was changed.")
    return steps[::-1]


def executable(state: State) -> State:
    """Whoever may read the file may run it."""
    mode = 0o666 & ~_UMASK if state.mode is None else state.mode
    return dataclasses.replace(state, mode=mode | (mode & 0o444) >> 2)


def check_distinct(ws: Project, files: Sequence[Path]) -> None:
    folders = {folder for file in files for folder in file.parents}
    seen: set[Path] = set()
    for file in files:
        if file in seen or file in folders:
            problem = "twice" if file in seen else "both as a file and as a folder"
            raise Refusal(f"files has {ws.name(file)} {problem}. Nothing was changed.")
        seen.add(file)


def check_destination(ws: Project, source: Path, destination: Path, verb: str) -> None:
    """`verb` is move or copy."""
    old, new = ws.name(source), ws.name(destination)
    # By name, since on Windows two paths that differ in case are equal.
    if old == new:
        raise Refusal(f"source and destination are both {old}. Nothing was changed.")
    status = entries.status_of(ws.disk, source)
    if not status:
        raise Refusal(f"{old} not found.")
    # By identity, since on a disk that folds case `SRC/a` lies inside `src` too.
    top = (ws.holding(destination) or ws).root
    for above in destination.parents[: len(destination.parts) - len(top.parts)]:
        other = entries.status_of(ws.disk, above)
        if other and stat.S_ISDIR(other.st_mode) and os.path.samestat(status, other):
            done = "moved" if verb == "move" else "copied"
            raise Refusal(f"{old} cannot be {done} into itself. Nothing was changed.")
    occupant = entries.status_of(ws.disk, destination)
    if occupant and not (verb == "move" and entries.is_respelling(ws.disk, source, destination)):
        way_out = (
            f"destination is the full new path, such as {ws.name(destination / source.name)}"
            if stat.S_ISDIR(occupant.st_mode)
            else "delete_file can clear the way"
        )
        raise Refusal(f"{new} already exists, and a {verb} never overwrites; {way_out}.")


class KeptTree:
    """A file, or a folder and all below it, with every content put into the journal."""

    def __init__(self, ws: Project, journal: Journal, top: Path, verb: str) -> None:
        self._ws, self._top = ws, top
        names = [inner for inner, _ in locating.entries_from(ws, top)]
        self.extent = self._measure(names, verb)
        # By path from the top, without their bytes.
        self.entries: dict[Path, Entry] = {}
        journal.keep_contents(self._contents(names, journal))

    def _measure(self, names: Sequence[Path], verb: str) -> str:
        """`3 files, 12 KB`. All that is refused is refused before anything is read."""
        ws, files, length = self._ws, 0, 0
        for inner in names:
            status = entries.status_of(ws.disk, self._top / inner)
            if status and not stat.S_ISDIR(status.st_mode):
                if not stat.S_ISREG(status.st_mode):
                    locating.refuse_special_file(ws, self._top / inner, link_allowed=True)
                files, length = files + 1, length + status.st_size
        extent = f"{count(files, 'file')}, {size(length)}"
        if length > limits.TREE_BYTES:
            raise Refusal(
                f"{ws.name(self._top)} holds {extent}, and a {verb} is limited to the "
                f"{size(limits.TREE_BYTES)} that undo can keep of it. Nothing was changed."
            )
        return extent

    def _contents(self, names: Sequence[Path], journal: Journal) -> Iterator[bytes]:
        disk = self._ws.disk
        for inner in names:
            entry = entries.read_unless_over(disk, self._top / inner, _HELD_BYTES)
            if entry is None:
                continue
            state = entry.state
            if is_unkept(state):
                with disk.open(self._top / inner) as file:
                    state = state.holding(journal.keep_file(file))
            elif state.digest:
                yield entry.data
            self.entries[inner] = Entry(state, b"", entry.status)

    def removals(self) -> list[Step]:
        return in_workable_order(
            Step(self._ws.relative(self._top / inner), entry.state)
            for inner, entry in self.entries.items()
        )

    def creations_at(self, destination: Path) -> list[Step]:
        return in_workable_order(
            Step(self._ws.relative(destination / inner), None, entry.state)
            for inner, entry in self.entries.items()
        )

    def copies_at(self, destination: Path) -> list[Step]:
        """A copy is there to be worked on, so it is the user's own, and writable."""

        def own(state: State) -> State:
            mode = None if state.mode is None else state.mode & 0o777 | 0o200
            return State(state.kind, state.digest, mode)

        steps = self.creations_at(destination)
        return [Step(step.name, None, own(step.after)) for step in steps if step.after]
