"""The journal steps that make, move, copy and delete folders, and their refusals."""

import dataclasses
import os
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path

from coding_kit.base import limits
from coding_kit.base.errors import Refusal
from coding_kit.base.messages import Message
from coding_kit.journal import entries
from coding_kit.journal.changes import State, Step, in_workable_order, is_under, is_unkept, renamed
from coding_kit.journal.entries import Entry
from coding_kit.journal.journal import Journal
from coding_kit.workspace import locating
from coding_kit.workspace.project import Project

# A larger file is cloned or copied into the journal, and never held in memory.
_HELD_BYTES = limits.MB
# It can be read only by setting it, so that is done once, and to a strict value.
_UMASK = os.umask(0o077)
os.umask(_UMASK)


def folder_steps(project: Project, folder: Path) -> list[Step]:
    """Steps that make whichever of `folder` and those above it are missing, outermost first."""
    steps: list[Step] = []
    while (status := entries.status_of(project.disk, folder)) is None and folder != project.root:
        steps.append(Step(project.relative(folder), None, State("folder")))
        folder = folder.parent
    if status and not stat.S_ISDIR(status.st_mode):
        raise Refusal.of("moving.is_file", name=project.name(folder))
    return steps[::-1]


def executable(state: State) -> State:
    """Whoever may read the file may run it."""
    mode = 0o666 & ~_UMASK if state.mode is None else state.mode
    return dataclasses.replace(state, mode=mode | (mode & 0o444) >> 2)


def following(move: Step, step: Step) -> Step:
    """A step, for the name that its file has after the move."""
    if not is_under(step.name, move.name):
        return step
    return dataclasses.replace(step, name=renamed(step.name, move.name, move.moved_to))


def merged(creations: Sequence[Step], writes: Sequence[Step]) -> list[Step]:
    """One step for each name: a file that is created and then written gets its last content."""
    steps = {step.name: step for step in creations}
    for step in writes:
        steps[step.name] = Step(step.name, None, step.after) if step.name in steps else step
    return list(steps.values())


def check_distinct(project: Project, files: Sequence[Path]) -> None:
    folders = {folder for file in files for folder in file.parents}
    seen: set[Path] = set()
    for file in files:
        if file in seen or file in folders:
            name = project.name(file)
            raise Refusal.of("moving.twice" if file in seen else "moving.both", name=name)
        seen.add(file)


def check_destination(project: Project, source: Path, destination: Path, verb: str) -> None:
    """`verb` is move or copy."""
    disk, old, new = project.disk, project.name(source), project.name(destination)
    # By name, since on Windows two paths that differ in case are equal.
    if old == new:
        raise Refusal.of("moving.same", name=old)
    status = entries.status_of(disk, source)
    if not status:
        raise Refusal.of("moving.missing", name=old)
    # By identity, since on a disk that folds case `SRC/a` lies inside `src` too.
    top = (project.holding(destination) or project.main).root
    for above in destination.parents[: len(destination.parts) - len(top.parts)]:
        other = entries.status_of(disk, above)
        if other and stat.S_ISDIR(other.st_mode) and os.path.samestat(status, other):
            raise Refusal.of(f"moving.itself_{verb}", name=old)
    occupant = entries.status_of(disk, destination)
    if occupant and not (verb == "move" and entries.is_respelling(disk, source, destination)):
        act, full = Message(f"moving.act_{verb}"), project.name(destination / source.name)
        if stat.S_ISDIR(occupant.st_mode):
            raise Refusal.of("moving.onto_folder", name=new, act=act, full=full)
        raise Refusal.of("moving.onto_file", name=new, act=act)


class KeptTree:
    """A file, or a folder and all below it, with every content put into the journal."""

    def __init__(self, project: Project, journal: Journal, top: Path, verb: str) -> None:
        """`verb` is copy, delete, or cross for a move to another disk."""
        self._project, self._top = project, top
        names = [inner for inner, _ in locating.entries_from(project, top)]
        self.extent = self._measure(names, verb)
        # By path from the top, without their bytes.
        self.entries: dict[Path, Entry] = {}
        journal.keep_contents(self._contents(names, journal))

    def _measure(self, names: Sequence[Path], verb: str) -> Message:
        """`3 files, 12 KB`. All that is refused is refused before anything is read."""
        project, files, length = self._project, 0, 0
        for inner in names:
            status = entries.status_of(project.disk, self._top / inner)
            if status and not stat.S_ISDIR(status.st_mode):
                if not stat.S_ISREG(status.st_mode):
                    locating.refuse_special_file(project, self._top / inner, link_allowed=True)
                files, length = files + 1, length + status.st_size
        extent, most = Message("moving.extent", n=files, length=length), limits.TREE_BYTES
        if length > most:
            name, act = project.name(self._top), Message(f"moving.act_{verb}")
            raise Refusal.of("moving.too_big", name=name, extent=extent, act=act, most=most)
        return extent

    def _contents(self, names: Sequence[Path], journal: Journal) -> Iterator[bytes]:
        disk = self._project.disk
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
            Step(self._project.relative(self._top / inner), entry.state)
            for inner, entry in self.entries.items()
        )

    def creations_at(self, destination: Path) -> list[Step]:
        return in_workable_order(
            Step(self._project.relative(destination / inner), None, entry.state)
            for inner, entry in self.entries.items()
        )

    def copies_at(self, destination: Path) -> list[Step]:
        """A copy is there to be worked on, so it is the user's own, and writable."""

        def own(state: State) -> State:
            mode = None if state.mode is None else state.mode & 0o777 | 0o200
            return State(state.kind, state.digest, mode)

        steps = self.creations_at(destination)
        return [Step(step.name, None, own(step.after)) for step in steps if step.after]
