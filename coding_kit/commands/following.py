"""Sort what has changed on disk into the work of tools, of the owner's editor, and of commands."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from coding_kit.commands.differences import Differences
from coding_kit.commands.recording import Recording
from coding_kit.commands.snapshot import Snapshot
from coding_kit.journal.changes import State, Step, folders_above, is_in, is_unkept, same_content
from coding_kit.journal.journal import Journal
from coding_kit.journal.notices import grouped
from coding_kit.journal.owner_edits import OwnerEdit, OwnerEdits
from coding_kit.workspace.project import Project
from coding_kit.workspace.rules import GIT_FOLDER

# An editor that saves every second must not keep a slow look going for ever.
_MOST_LOOKS = 3


class Following:
    """One updating of the snapshot, under the journal's lock.

    What neither a tool nor the owner did is put down to `author`, if a command has been running.
    """

    def __init__(
        self, project: Project, journal: Journal, snapshot: Snapshot, author: Recording | None
    ) -> None:
        self._project, self._journal, self._snapshot = project, journal, snapshot
        self._author = author
        self._followed: list[OwnerEdit] = []

    def look(self, refresh: Callable[[], Differences], others: Sequence[Recording] = ()) -> None:
        self._catch_up(self._new_edits())
        newest = self._journal.mark()
        for _ in range(_MOST_LOOKS):
            found = refresh()
            # The look may or may not have seen these, so it says nothing of their files.
            late = self._new_edits()
            names = {name for edit in late for name in edit.step.names}
            folders = {folder for name in names for folder in folders_above(name)}
            for step in found.steps:
                if names and (is_in(step.name, names) or step.name in folders):
                    self._snapshot.follow(step.inverse())
                elif self._author:
                    writers = (e for e in (self._author, *others) if step.name not in e.growing)
                    if writer := next(writers, None):
                        writer.add(step, newest)
            if self._author:
                self._author.notices = grouped([*self._author.notices, *found.notices])
            for edit in late:
                self._follow_edit(edit, newest)
            if not late:
                break
        self._keep_contents()

    def _new_edits(self) -> list[OwnerEdit]:
        store = OwnerEdits(self._project.settings.state_dir)
        edits, self._snapshot.time = store.since(self._project, self._snapshot.time)
        return edits

    def _catch_up(self, edits: list[OwnerEdit]) -> None:
        """The tools' changes and the owner's edits, in the order in which they were made."""
        if not self._author:
            return
        newest = self._snapshot.mark
        for change in self._journal.changes_since(newest):
            while edits and edits[0].time < change.time:
                self._follow_edit(edits.pop(0), change.number - 1)
            for step in change.steps:
                if edit := self._overtaken(edits, step):
                    edits.remove(edit)
                    self._follow_edit(edit, change.number - 1)
                self._follow(step, change.number - 1)
            newest = change.number
        for edit in edits:
            self._follow_edit(edit, newest)

    def _overtaken(self, edits: Sequence[OwnerEdit], step: Step) -> OwnerEdit | None:
        """The save that a tool has built on before the editor had reported it."""
        edit = next((each for each in edits if each.step.name == step.name), None)
        is_news = not same_content(self._snapshot.states.get(step.name), step.before)
        return edit if edit and is_news and same_content(edit.step.after, step.before) else None

    def _follow(self, step: Step, newest: int) -> None:
        if (earlier := self._snapshot.follow(step)) and self._author:
            self._author.add(earlier, newest)

    def _follow_edit(self, edit: OwnerEdit, newest: int) -> None:
        step, states = edit.step, self._snapshot.states
        if any(GIT_FOLDER.match(n) or self._project.rules.own.match(n) for n in step.names):
            return
        known, after = states.get(step.name), step.after
        # No command can write a masked file, and the journal holds no copy of it.
        if after and (same_content(known, after) or self._snapshot.is_masked(step.name)):
            return
        for folder in folders_above(step.names[-1]) if after or step.moved_to else ():
            if folder not in states and self._project.split(folder):
                self._snapshot.follow(Step(folder, None, State("folder")))
        if (
            after
            and edit.is_in_doubt
            and all(each.digest != after.digest for each in states.values())
        ):
            # It is no copy of a file of the project, so a command may have written it.
            if self._author:
                self._author.apart.append(step.name)
            return
        before = known if is_unkept(step.before) else step.before
        if known and before and after and known.kind == before.kind == after.kind:
            # A save leaves the mode alone, so another mode is someone else's work.
            before, after = (State(known.kind, each.digest, known.mode) for each in (before, after))
        if not after and not step.moved_to and (step.before or not known):
            self._snapshot.forget_inside(step.name)
        self._followed.append(edit)
        self._follow(replace(step, before=before, after=after), newest)

    def _keep_contents(self) -> None:
        """Of a run of saves, only those that a step or the snapshot still names."""
        holders = {digest: edit for edit in self._followed for digest in edit.packed}
        if holders:
            needed = {state.digest for state in self._snapshot.states.values()}
            needed |= self._author.digests() if self._author else set()
            self._journal.keep_contents(holders[n].content(n) for n in needed & holders.keys())
