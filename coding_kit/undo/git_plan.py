"""What an undo does to repositories, and why it leaves the rest of what its changes did there."""

import os
from collections.abc import Collection, Container, Sequence
from contextlib import suppress
from pathlib import Path

from coding_kit import git
from coding_kit.base.errors import Refusal, cause
from coding_kit.base.messages import Message
from coding_kit.base.replies import clip
from coding_kit.base.stores import write_private
from coding_kit.journal.change_text import listed_names
from coding_kit.journal.changes import Change
from coding_kit.journal.git_changes import UNFINISHED, GitChange
from coding_kit.journal.notices import Notice, short_list
from coding_kit.journal.store import Store


def in_force(history: Sequence[Change], chosen: Container[int]) -> list[tuple[Change, GitChange]]:
    """Newest first, of the chosen changes. An undo and all that it took back cancel out."""
    found, taken_back = [], set[tuple[int, str]]()
    for change in reversed(history):
        for part in change.git:
            if (change.number, part.directory) not in taken_back:
                taken_back.update((number, part.directory) for number in part.undoes)
                cancels = part.undoes and all(number in chosen for number in part.undoes)
                found += [(change, part)] if change.number in chosen and not cancels else []
    return found


def _checks_out(store: Store, change: Change) -> bool:
    """Whether its files changed only because HEAD moved. An undo may hold edits too."""
    if not (change.steps and any(git.moves_head(e.before, e.after) for e in change.git)):
        return False
    numbers = (*change.undoes, *change.partly_undoes)
    undone = (each for number in numbers for each in store.changes("number = ?", number))
    return all(_checks_out(store, each) for each in undone if each.steps)


class GitPlan:
    """Made and used under the journal's lock. It writes nothing."""

    def __init__(
        self, asking: git.Git, store: Store, parts: Collection[tuple[Change, GitChange]]
    ) -> None:
        self.repositories: dict[str, git.GoingBack] = {}
        self.taken: list[Change] = []
        # By the reason, those whose work on git stays.
        self.stuck: dict[Message, list[Change]] = {}
        # Those of them that checked files out. These stay too, or they would not match HEAD.
        self.checkouts: list[tuple[Change, GitChange]] = []
        # Of those files, the ones that the undo would have changed. The planner tells.
        self.files: list[str] = []
        opened: dict[str, git.GoingBack] = {}
        for change, part in parts:
            checks_out = _checks_out(store, change)
            try:
                if (name := part.directory) not in opened:
                    opened[name] = git.GoingBack(asking, name, store.contents.read)
                opened[name].take(change.number, part, with_files=checks_out)
            except Refusal as refusal:
                self.stuck.setdefault(refusal.reason, []).append(change)
                self.checkouts += [(change, part)] if checks_out and name in opened else []
            else:
                self.repositories[name] = opened[name]
                self.taken.append(change)
        commits = (" ".join(commit) for each in self.taken for commit in each.commits[::-1])
        self.effects = [Message("undo_git.commit", commit=clip(each, 60)) for each in commits][:5]
        self.effects += [line for each in self.repositories.values() for line in each.effects()]

    @property
    def unmerged(self) -> set[str]:
        """The files in which those checkouts left a conflict."""
        return {
            name
            for change, part in self.checkouts
            for entry, (_, stages) in part.index.items()
            if "\n" in stages
            for name in change.names
            # The index names them from the repository's top, which may be above or below.
            if f"/{name}".endswith(f"/{entry}") or entry.endswith(f"/{name}")
        }

    @property
    def notes(self) -> list[tuple[Change, Message]]:
        """What stays."""
        notes = [
            (
                changes[0],
                Message("undo_git.stays", ids=short_list([c.id for c in changes]), why=why),
            )
            for why, changes in self.stuck.items()
        ]
        if self.files:
            note = Message("undo_git.files_stay", names=listed_names(self.files))
            notes.append((self.checkouts[0][0], note))
        if left := {name for each in self.repositories.values() for name in each.left}:
            notes.append((self.taken[0], Message("undo_git.left", names=short_list(left))))
        return notes


def refresh_index(asking: git.Git, store: Store, done: Change) -> None:
    """For files with other line endings now: where git converts those, their entries are stale."""
    project, by_top = asking.folder.project, dict[Path, list[Path]]()
    for step in done.steps:
        if not (step.before and step.after) or step.on_folder:
            continue
        path = project.path(step.name)
        if top := next((up for up in path.parents if os.path.lexists(up / ".git")), None):
            old, new = (store.contents.read(e.digest) or b"" for e in (step.before, step.after))
            if (b"\r\n" in old) != (b"\r\n" in new):
                by_top.setdefault(top, []).append(path)
    for paths in by_top.values():
        with suppress(Refusal, OSError):
            directory = project.relative(paths[0].parent)
            git.GoingBack(asking, directory, store.contents.read).forget_sizes(paths)


def mark_unfinished(store: Store) -> None:
    """Before the undo is recorded. Its files change first, and git follows even after a crash."""
    write_private(store.folder / UNFINISHED, b"%d" % (store.last_number() + 1))


def finish(asking: git.Git, store: Store) -> list[Message]:
    """Do what the marked undo has recorded for git, and give the notes on that."""
    marker, notes = store.folder / UNFINISHED, list[Message]()
    if not os.path.exists(marker) or store.pending():
        return []
    for change in store.changes("number = ?", marker.read_text()):
        for part in change.git if change.is_undo else ():
            try:
                back = git.GoingBack(asking, part.directory, store.contents.read)
                if kept := back.carry_out(part):
                    notes.append(Message("undo_git.kept", names=short_list(kept)))
            except (Refusal, OSError) as error:
                why = cause(error) if isinstance(error, OSError) else error.reason
                notes.append(Message("undo_git.unfinished", id=change.id, why=why))
                store.add_notices(change, [Notice("warning", (), notes[-1])])
    with suppress(OSError):
        marker.unlink()
    return notes
