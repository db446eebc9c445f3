"""What an undo does to repositories, and why it leaves the rest of what its changes did there."""

import os
from collections.abc import Collection, Container, Sequence
from contextlib import suppress

from coding_kit import git
from coding_kit.base.errors import Refusal, cause
from coding_kit.base.messages import Message
from coding_kit.base.replies import clip
from coding_kit.base.stores import write_private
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


class GitPlan:
    """Made and used under the journal's lock. It writes nothing."""

    def __init__(
        self, asking: git.Git, store: Store, parts: Collection[tuple[Change, GitChange]]
    ) -> None:
        self.repositories: dict[str, git.GoingBack] = {}
        self.taken: list[Change] = []
        # By the reason, those whose work on git stays.
        self.stuck: dict[Message, list[Change]] = {}
        opened: dict[str, git.GoingBack] = {}
        for change, part in parts:
            try:
                if (name := part.directory) not in opened:
                    opened[name] = git.GoingBack(asking, name, store.contents.read)
                opened[name].take(change.number, part)
            except Refusal as refusal:
                self.stuck.setdefault(refusal.reason, []).append(change)
            else:
                self.repositories[name] = opened[name]
                self.taken.append(change)
        commits = (" ".join(commit) for each in self.taken for commit in each.commits[::-1])
        self.effects = [Message("undo_git.commit", commit=clip(each, 60)) for each in commits][:5]
        self.effects += [line for each in self.repositories.values() for line in each.effects()]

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
        if left := {name for each in self.repositories.values() for name in each.left}:
            notes.append((self.taken[0], Message("undo_git.left", names=short_list(left))))
        return notes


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
