"""A project's history for all who read it or take it back: the tool, the commands and the apps."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from typing import IO

from coding_kit import grants
from coding_kit.base.diffs import line_counts
from coding_kit.base.errors import Refusal, refusing
from coding_kit.base.grant import Grant
from coding_kit.base.messages import Message, listed, sentences
from coding_kit.base.replies import printable
from coding_kit.git import Git
from coding_kit.journal import entries
from coding_kit.journal.change_text import DiffItem, FileDiff
from coding_kit.journal.changes import Change, Keep, NewChange, Step, differ, digests_of, is_in
from coding_kit.journal.holding import Approval, Held
from coding_kit.journal.journal import Journal
from coding_kit.journal.notices import Notice
from coding_kit.journal.store import Store
from coding_kit.journal.task_rows import TaskStart
from coding_kit.journal.tasks import Task, Tasks
from coding_kit.undo import git_plan, wording
from coding_kit.undo.choosing import planned
from coding_kit.undo.comparing import Comparison, NetFile
from coding_kit.undo.disk_tree import DiskTree
from coding_kit.undo.git_plan import GitPlan
from coding_kit.undo.net_changes import NetChanges
from coding_kit.undo.planner import Choice, Undo, UndoRequest
from coding_kit.undo.reverting import Reverter
from coding_kit.undo.review_notices import Told, notices_of, unreviewed_notices
from coding_kit.undo.whole_tasks import in_force_in_turn
from coding_kit.workspace.encodings import Encodings
from coding_kit.workspace.project import Project

# Lines that the changes added and removed; None for what has no lines to compare.
LineCounts = tuple[int, int] | None


@dataclass(frozen=True)
class NetEffect:
    files: Sequence[NetFile] = ()
    # Oldest first.
    notices: Sequence[Told] = ()
    # The newest change at the time, so that `keep` can mark no more than was shown.
    newest: int = 0
    # By digest, the contents that were merged or read from the disk.
    contents: Mapping[str, bytes] = field(default_factory=dict)
    # The commands that still run. What they change is listed once they end.
    running: Sequence[str] = ()


@dataclass(frozen=True)
class UndoPreview:
    """What `request` would do. A file of `effect` that has a conflict makes it refuse."""

    request: UndoRequest
    effect: NetEffect
    # Newest first.
    changes: Sequence[Change]
    # The files in which later edits stay.
    merged: Sequence[str]
    # Later changes that stay in force in what is moved back.
    carried_along: Sequence[Change]
    # The files in which what changed while a job ran stays.
    left: Sequence[NetFile]
    # Those that are passed over for a conflict.
    stuck: Sequence[NetFile]
    # Both, in words.
    notes: Sequence[Message]
    # Those that `request` leaves out for their conflicts, if the preview was to skip them.
    skipped: Sequence[NetFile]
    # What it does to branches, stashes and the index. The notices say so too, and what stays.
    git: Sequence[Message] = ()


class History:
    def __init__(self, project: Project, journal: Journal, git: Git) -> None:
        self._project, self._journal, self._git = project, journal, git

    def recover(self) -> list[Message]:
        """Have git follow an undo whose process died. Never fails."""
        with suppress(Refusal, OSError), self._journal.locked() as store:
            return git_plan.finish(self._git, store)
        return []

    def naming(self, id: str, request: UndoRequest) -> UndoRequest:
        """The request, for the change or task with this id, if one is given."""
        if not id.strip():
            return request
        if isinstance(named := Tasks(self._journal).named(id), Task):
            return replace(request, task=named)
        return replace(request, changes=[named])

    def undo(
        self,
        change: str = "",
        *,
        and_later: bool = False,
        only: Sequence[str] = (),
        approval: Approval = None,
        during: TaskStart | None = None,
    ) -> str:
        """As a model asks for it."""
        request = UndoRequest(
            and_later=and_later, only=only, own_only=True, approval=approval, during=during
        )
        return str(self.take_back(self.naming(change, request)))

    def take_back(self, request: UndoRequest) -> Message:
        self._journal.require_changes()
        with self._journal.changing() as store, refusing(Message("undo.read_to_restore")):
            git_plan.finish(self._git, store)
            undo = planned(self._project, store, request, self._journal.servers)
            git, running = undo.plan_git(self._git, store), self._journal.snapshots.running()
            wording.refuse_if_blocked(undo, git, running)
            try:
                done = self._apply(store, undo, git)
            except Held as held:
                raise Held(held.steps, [*held.differences, *_would(git)]) from None
            finally:
                notes = git_plan.finish(self._git, store)
            git_plan.refresh_index(self._git, store, done)
            if request.unreviewed:
                self._keep_restored(store, undo, done)
            # What was taken back from a command stops waiting for the owner. The copies stay.
            if wanted := _restore_grants(undo.whole):
                with suppress(Refusal, OSError):
                    in_force = store.changes("number > ? AND NOT undone", store.reviewed())
                    for grant in wanted - _restore_grants(in_force):
                        grants.remove_request(self._project, grant)
            return sentences(wording.outcome(undo, git, done, running), *notes)

    def _apply(self, store: Store, undo: Undo, git: GitPlan) -> Change:
        plan, reverter, request = undo.plan, undo.comparison.tree.reverter, undo.request
        for digest in digests_of(plan.steps) & reverter.large_files.keys():
            if not store.contents.has(digest):
                disk, name = self._project.disk, reverter.large_files[digest]
                with entries.made_readable(disk, name), disk.open(disk.path_of(name)) as file:
                    self._journal.keep_file(file)
        notices = Notice("left_alone", plan.forbidden), Notice("already_back", plan.already_back)
        whole = {change.number: None for change in in_force_in_turn(undo.whole, undo.history)}
        new = NewChange(
            Message("change.undo", undone=wording.subject(undo)),
            plan.steps,
            undoes=[*whole],
            partly_undoes=[change.number for change in undo.changes if change.number not in whole],
            notices=[notice for notice in notices if notice.names],
            by_owner=request.by_owner and not request.unreviewed,
            git=[each.change(self._journal.keep_contents) for each in git.repositories.values()],
            during=request.during,
        )
        if new.git:
            git_plan.mark_unfinished(store)
        return self._journal.apply(new, reverter.new_contents, request.approval)

    def _keep_restored(self, store: Store, undo: Undo, done: Change) -> None:
        """Done with, too: a file that came back as a copy, and one that was as before already."""
        makes_copies = any(item.source for item in undo.comparison.net.items)
        if makes_copies or undo.takes_jobs:
            choice = Choice(self._project, store)
            now, rows = choice.compare(), list(undo.rows) if makes_copies else []
            rows += undo.asked(choice.cancelled(now)) if undo.takes_jobs else []
            names = sorted({row.name for row in rows} - {row.name for row in now.rows})
            if names or makes_copies:
                store.add_keep(Keep(done.number, done.number, names, now.met, True))

    def preview(self, request: UndoRequest, *, skips_conflicts: bool = False) -> UndoPreview:
        skipped: dict[str, NetFile] = {}
        notices: Sequence[Told] = ()
        with self._reading() as store:
            # Leaving one file out can put another in conflict.
            while True:
                undo = planned(self._project, store, request, self._journal.servers)
                git = undo.plan_git(self._git, store)
                undo.plan.block_open_database()
                rebuilt = set(undo.plan.rebuilt)
                effect = self._effect(store, undo, [r for r in undo.rows if r.name not in rebuilt])
                # Those of a change that is skipped altogether still hold.
                notices = notices if skipped else effect.notices
                blocked = {row.name: row for row in effect.files if row.conflict}
                if not skips_conflicts or blocked.keys() <= skipped.keys():
                    break
                skipped |= blocked
                request = replace(request, leave_out=[*request.leave_out, *blocked])
            stuck = [*undo.stuck, *(row for row in undo.rows if row.name in rebuilt)]
            staying = undo.left, stuck, wording.staying_notes(undo), [*skipped.values()]
        notices = [each for each in notices if not (each[0].git and each[1].kind == "git")]
        told = [*((git.taken[0], line) for line in _would(git)), *git.notes]
        notices += [(change, Notice("git", (), line)) for change, line in told]
        effect, changes, along = replace(effect, notices=notices), undo.changes, undo.carried_along
        return UndoPreview(request, effect, changes, undo.merged, along, *staying, _would(git))

    @contextmanager
    def _reading(self) -> Iterator[Store]:
        with self._journal.locked() as store, refusing(Message("undo.read_changed")):
            yield store

    # ── The review ──

    def unreviewed(self, only: Sequence[str] = ()) -> NetEffect:
        """All that has changed since the last keep, at and below these paths."""
        if not self._journal.exists():
            return NetEffect()
        with self._reading() as store:
            request = UndoRequest(unreviewed=True, by_owner=True, with_jobs=True)
            undo = Undo(Choice(self._project, store), request)
            effect = self._effect(store, undo, [*undo.rows, *undo.stuck, *undo.cancelled])
            files = effect.files
            notices = unreviewed_notices(self._project, store, undo.history, files)
        if only:
            files = [file for file in files if any(is_in(name, only) for name in file.names)]
            notices = [each for each in notices if any(is_in(n, only) for n in each[1].names)]
        return replace(effect, files=files, notices=notices)

    def _effect(self, store: Store, undo: Undo, rows: Sequence[NetFile]) -> NetEffect:
        """Seen from the disk as it is, so the owner's own edits are on both sides of each diff."""
        forbidden = set(undo.plan.forbidden)
        files = [row for row in rows if row.name not in forbidden]
        files.sort(key=lambda row: (row.output, row.name))
        notices, running = notices_of(undo.changes[::-1]), self._journal.snapshots.running()
        contents = undo.comparison.tree.reverter.new_contents
        return NetEffect(files, notices, store.last_number(), contents, running)

    def between(self, first: int, last: int, only: Sequence[str] = ()) -> NetEffect:
        """The changes with these numbers and all between them, as they were recorded."""
        return self._as_recorded(range(first, last + 1), only)

    def of_task(self, task: Task, only: Sequence[str] = ()) -> NetEffect:
        """As it was recorded. What others did to a file meanwhile is on both sides of its diff."""
        return self._as_recorded([change.number for change in task.changes], only)

    def _as_recorded(self, numbers: Sequence[int], only: Sequence[str]) -> NetEffect:
        first, last = numbers[0], numbers[-1]
        with self._reading() as store:
            history = store.changes("number BETWEEN ? AND ?", first, last)[::-1]
            tree = DiskTree(reverter := Reverter(self._project, store.contents))
            later = {name for each in store.changes("number > ?", last) for name in each.names}
            found = Comparison(NetChanges(history, numbers), tree, later)
            files = [replace(row, conflict=None) for row in found.matching(only, row_first=False)]
            notices = notices_of([change for change in history if change.number in numbers])
            return NetEffect(files, notices, store.last_number(), reverter.new_contents)

    def keep(self, path: str = ".", up_to: int | None = None) -> None:
        """Mark the row with this path as reviewed, or else all below it. Undo by id still works."""
        if not self._journal.exists():
            return
        with self._reading() as store:
            newest = store.last_number()
            up_to = newest if up_to is None else min(up_to, newest)
            if path == ".":
                store.mark_reviewed(up_to)
                return
            choice = Choice(self._project, store)
            history, found = choice.history, choice.compare()
            found.rows += choice.cancelled(found)
            names = [pair.name for pair in found.paths_of(found.matching([path], row_first=True))]
            if path not in names:
                # What a notice names may have no row.
                told = (name for _, each in notices_of(history) for name in each.names)
                names += sorted({name for name in told if is_in(name, [path])} - {*found.pairs})
            store.add_keep(Keep(newest, up_to, names, found.met))
            found.net.keep([found.pairs[name] for name in names if name in found.pairs], up_to)
            if not (any(found.net.taken()) or unreviewed_notices(self._project, store, history)):
                store.mark_reviewed(newest)

    # ── Contents ──

    def differences(self, effect: NetEffect, file: NetFile) -> list[DiffItem]:
        """A hidden file's content is left out. Where edits are mixed, each says whose it is."""
        moves = [Step(file.moved_from, moved_to=file.name)] if file.moved_from else []
        steps = moves if file.own_edits else [*moves, file.step]
        items = [*self._journal.differences_of(steps, effect.contents, file.other_names)]
        for is_own, step in _by_author(file) if file.own_edits else ():
            items.append(Message("difference.by_changes" if is_own else "difference.by_owner"))
            items += self._journal.differences_of([step], effect.contents, file.other_names)
        return items

    def line_counts(self, effect: NetEffect, files: Sequence[NetFile]) -> list[LineCounts]:
        # Taking the lock for each content would cost more than comparing it.
        with self._journal.locked() if files else nullcontext():
            encodings = Encodings(self._project)
            return [self._line_counts(effect, file, encodings) for file in files]

    def _line_counts(self, effect: NetEffect, file: NetFile, encodings: Encodings) -> LineCounts:
        steps = [step for is_own, step in _by_author(file) if is_own] or [file.step]
        items = self._journal.differences_of(steps, effect.contents, file.other_names, encodings)
        counts = [line_counts(i.old or "", i.new or "") for i in items if isinstance(i, FileDiff)]
        return (sum(c[0] for c in counts), sum(c[1] for c in counts)) if counts else None

    def copy_earlier_content(self, effect: NetEffect, name: str, target: IO[bytes]) -> None:
        """Write the bytes that this file holds without the changes of `effect`."""
        shown = printable(name)
        file = next((each for each in effect.files if each.name == name), None)
        # Either side of a row may be a file that has, or had, a hidden name.
        if any(map(self._project.rules.is_hidden, (name, *(file.other_names if file else ())))):
            raise Refusal.of("undo.content_hidden", name=shown)
        with refusing(Message("undo.read", name=shown)):
            if file is None or (file.moved_from and not differ(file.before, file.after)):
                self._copy_present_content(name, target)
                return
            if file.before is None:
                raise Refusal.of("undo.was_absent", name=shown)
            if file.before.kind == "folder":
                raise Refusal.of("undo.was_a_folder", name=shown)
            with self._journal.locked() as store:
                write = store.contents.writer(file.before.digest, effect.contents)
            if write is None:
                raise Refusal.of("undo.content_gone", name=shown)
            write(target)

    def _copy_present_content(self, name: str, target: IO[bytes]) -> None:
        disk, path = self._project.disk, self._project.path(name)
        entry = entries.read_unless_over(disk, path, 0)
        if entry and entry.state.kind == "link":
            target.write(entry.data)
            return
        with disk.open(path) as file:
            shutil.copyfileobj(file, target)


def _would(git: GitPlan) -> list[Message]:
    return [Message("undo_git.would", effects=listed(git.effects))] if git.effects else []


def _restore_grants(changes: Sequence[Change]) -> set[Grant]:
    notices = (notice for change in changes for notice in change.notices)
    return {Grant("restore", each.value) for each in notices if each.kind == "taken_back"}


def _by_author(file: NetFile) -> Iterator[tuple[bool, Step]]:
    """Each with whether it is the changes' own. What lies between or after those is not."""
    state = file.before
    for number, edit in enumerate(file.own_edits):
        if number and differ(state, edit.before):
            yield False, Step(file.name, state, state := edit.before)
        yield True, Step(file.name, state, edit.after)
        state = edit.after
    if differ(state, file.after):
        yield False, Step(file.name, state, file.after)
