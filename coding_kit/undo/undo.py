"""Choose what an undo takes back, carry it out, and word its outcome."""

import json
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from coding_kit.base.errors import Refusal
from coding_kit.base.messages import Message, verbatim
from coding_kit.base.replies import count, join_limited
from coding_kit.base.settings import PROGRAM
from coding_kit.journal import entries
from coding_kit.journal.change_text import listed, running_note, short_summary, undo_effects
from coding_kit.journal.changes import Change, Keep, digests_of, folders_above, is_under, renamed
from coding_kit.journal.notices import Notice, NoticeKind
from coding_kit.journal.snapshot_store import SnapshotStore
from coding_kit.journal.store import NewChange, Store
from coding_kit.undo import passing_over, restore_requests
from coding_kit.undo.comparing import Comparison, NetFile, is_in, unnetted
from coding_kit.undo.disk_tree import DiskTree
from coding_kit.undo.net_changes import NetChanges
from coding_kit.undo.plan import Plan
from coding_kit.undo.reverting import Conflict, Reverter
from coding_kit.workspace.project import Project

_BY_NAME = "a background job's change is undone only by its id"
_NOT_OWN = "another server that is still running made it, so it is undone only by its id"
_OTHERS = "Other changes can still be undone by their ids."


class ApplyChange(Protocol):
    def __call__(self, new: NewChange, contents: dict[str, bytes], /) -> Change: ...


@dataclass(frozen=True, kw_only=True)
class UndoRequest:
    """With none of the first three, it is the latest change that is in force."""

    changes: Sequence[Change] = ()
    and_later: bool = False
    # All that the owner has not marked as reviewed.
    unreviewed: bool = False
    # Workspace-relative files or folders.
    only: Sequence[str] = ()
    # Rows of the preview.
    leave_out: Sequence[str] = ()
    # The owner may restore hidden and never-written files, which a model may not.
    by_owner: bool = False
    # The latest change is never one of another server that still runs.
    own_only: bool = False
    # `changes` were gathered, and not named one by one.
    gathered: bool = False
    # Without it, a bulk undo takes a file back no further than to what a job left in it,
    # unless `only` or `job_files` names its row.
    with_jobs: bool = False
    job_files: Sequence[str] = ()
    # What the caller's user does to have those undone too.
    jobs_advice: str = ""

    @property
    def is_bulk(self) -> bool:
        return self.unreviewed or self.and_later or self.gathered


def history_from(store: Store, first: int) -> list[Change]:
    """Oldest first, with the older changes that were made while one of these still ran."""
    history = store.changes("number >= ?", first)
    noticed = (step.noticed for change in history for step in change.steps)
    earliest = min((each[0] for each in noticed if each), default=first)
    return [*history, *store.changes("number > ? AND number < ?", earliest, first)][::-1]


@dataclass(frozen=True)
class Choice:
    """Some changes of a history, which can be compared with the disk more than once."""

    ws: Project
    reverter: Reverter
    history: Sequence[Change]
    is_chosen: Callable[[Change], bool]
    keeps: Sequence[Keep] | None = None

    @classmethod
    def since_last_keep(cls, ws: Project, store: Store) -> "Choice":
        reviewed = store.reviewed()
        history, reverter = history_from(store, reviewed + 1), Reverter(ws, store)
        return cls(ws, reverter, history, lambda change: change.number > reviewed, store.keeps())

    @property
    def has_jobs(self) -> bool:
        return any(each.may_be_the_owners and self.is_chosen(each) for each in self.history)

    def compare(self, job_steps: Collection[tuple[int, str]] | None = None) -> Comparison:
        """With `job_steps`, all other steps of jobs stay."""
        net = NetChanges(self.history, self.is_chosen, self.keeps)
        if job_steps is not None:
            net.spare_jobs(job_steps)
        return Comparison(net, DiskTree(self.ws, self.reverter))

    def unnetted(self, whole: Comparison) -> list[NetFile]:
        return unnetted(whole, self.compare(())) if self.has_jobs else []


class UndoRefused(Refusal):
    """Later work stands in the way."""

    def __init__(self, plan: Plan, later: Sequence[Change]) -> None:
        self.conflicts, self.later = plan.conflicts, later
        self._others_would_work = bool(plan.steps)
        super().__init__(self.advising("and_later", "only"))

    def advising(self, and_later: str, only: str) -> str:
        """The message, with the caller's own names for the two options."""
        first, *more = self.conflicts
        parts = [f"{first} Nothing was changed."]
        if others := [each.name for each in more if each.name != first.name]:
            parts.append(f"Also in the way: {listed(others)}.")
        if self.later:
            is_included = self.later[-1].number > first.change.number
            along = f", or along with it by {and_later}" if is_included else ""
            parts.append(f"It was touched by {_ids(self.later)}, which can be undone first{along}.")
        if self._others_would_work:
            parts.append(f"{only} takes back another of its files.")
        elif not self.later:
            parts.append(_OTHERS)
        return "\n".join([" ".join(parts), *first.overlap_lines()])


class Undo:
    """Made and used under the journal's lock. Nothing is written before `apply`."""

    def __init__(
        self, ws: Project, store: Store, request: UndoRequest, other_servers: Sequence[str] = ()
    ) -> None:
        # Read again under the lock: another call may have undone one of them meanwhile.
        named = [replace(each, undone=store.is_undone(each.number)) for each in request.changes]
        request = replace(request, changes=named)
        self._ws, self._store, self._request = ws, store, request
        self._passed_over: list[str] = []
        if request.unreviewed:
            self._plan(Choice.since_last_keep(ws, store), request.only)
        elif request.and_later and request.changes:
            first = min(change.number for change in request.changes)
            self._plan(self._choose(first, lambda change: change.number >= first), request.only)
            in_force = [each for each in self.changes if not each.undone and not each.is_undo]
            if not (self.rows or self.left or self.stuck or in_force) and request.changes[0].undone:
                raise self._already_undone(request.changes[0])
        elif request.changes:
            self._plan_named(request.changes)
        else:
            self._plan_latest(other_servers)

    @property
    def changes(self) -> list[Change]:
        """Those taken back wholly or in part, newest first."""
        return sorted([*self._whole, *self._partial], key=lambda change: -change.number)

    @property
    def merged(self) -> list[str]:
        """The files in which later edits stay."""
        return [row.name for row in self.rows if row.is_merged]

    @property
    def carried_along(self) -> list[Change]:
        """Later changes that stay in force in what is moved back."""
        moved = {step.name for step in self.plan.effects if step.moved_to}
        staying = self._staying() if moved else []
        return [each for each in staying if any(is_in(name, moved) for name in each.names)]

    def _choose(self, first: int, is_chosen: Callable[[Change], bool]) -> Choice:
        ws, store = self._ws, self._store
        return Choice(ws, Reverter(ws, store), history_from(store, first), is_chosen)

    def _plan(self, choice: Choice, only: Sequence[str]) -> None:
        request, whole = self._request, choice.compare()
        self.history = choice.history
        # The files in which a job's change stays, since it may be the owner's own save.
        self.left: list[NetFile] = []
        # Those that a bulk undo passes over, and does not refuse for.
        self.stuck: list[NetFile] = []
        # Those that are as before already, but only because a change has cancelled a job's.
        self.cancelled: list[NetFile] = []
        job_steps, self._takes_jobs = None, False
        names_rows = bool(only) and {row.name for row in self._matching(whole, only)} == {*only}
        if request.is_bulk and choice.has_jobs and not names_rows:
            if not request.with_jobs:
                jobs = [row for row in self._matching(whole, only) if row.has_job]
                asked = {*only, *request.job_files}
                self.left = [row for row in jobs if row.name not in asked]
                job_steps = _steps_of(whole, [row for row in jobs if row.name in asked])
            elif request.unreviewed:
                self._takes_jobs, self.cancelled = True, self._cancelled(choice, whole)
        self._plan_rows(whole if job_steps is None else choice.compare(job_steps), only)
        # Leaving one file out can put another in conflict.
        while request.is_bulk and (stuck := self._rows_to_pass(only)):
            self.stuck += stuck
            self._plan_rows(choice.compare(job_steps), only)

    def _cancelled(self, choice: Choice, whole: Comparison) -> list[NetFile]:
        only, out = self._request.only or ["."], self._request.leave_out
        return [r for r in choice.unnetted(whole) if is_in(r.name, only) and r.name not in out]

    def _matching(self, comparison: Comparison, only: Sequence[str]) -> list[NetFile]:
        row_first = self._request.unreviewed
        return comparison.matching(only, row_first=row_first) if only else comparison.rows

    def _rows_to_pass(self, only: Sequence[str]) -> list[NetFile]:
        """Those that have gone, those that a job's change is in the way of, and last copies."""
        names = {name for row in self.left for name in (row.name, row.moved_from) if name}
        names.update([folder for name in names for folder in folders_above(name)])
        blocked = [
            row
            for row in self.rows
            if row.conflict and (row.is_gone or row.name in names or row.conflict.name in names)
        ]
        copies = [row for row in self._last_copies if row.name not in self._request.job_files]
        return [*{row.name: row for row in (*blocked, *copies) if row.name not in only}.values()]

    def _plan_rows(self, comparison: Comparison, only: Sequence[str]) -> None:
        request, rows = self._request, self._matching(comparison, only)
        if out := [*request.leave_out, *(row.name for row in self.stuck)]:
            names = {row.name for row in comparison.matching(out, row_first=True)}
            rows = [row for row in rows if row.name not in names]
        if only or out:
            comparison.narrow(rows, only)
        self.rows, self.tree = rows, comparison.tree
        self._whole, self._partial = comparison.net.taken(c for row in rows for c in row.changes)
        self._makes_copies = any(item.source for item in comparison.net.items)
        latest = (self.changes or self.history or [Change(0, 0, verbatim(""), ())])[0]
        self.plan = Plan(comparison, latest, by_owner=request.by_owner)
        self._last_copies = comparison.last_copies()

    def _plan_named(self, changes: Sequence[Change]) -> None:
        if len(changes) == 1 and changes[0].undone:
            if not self._plan_rest(changes[0], ("already_back", "left_alone")):
                raise self._already_undone(changes[0])
            return
        numbers = {change.number for change in changes}
        choice = self._choose(min(numbers), lambda change: change.number in numbers)
        self._plan(choice, self._request.only)

    def _plan_latest(self, other_servers: Sequence[str]) -> None:
        changes, others = self._store.changes, json.dumps(other_servers)
        work = "NOT only_by_name AND undoes = '[]' AND partly_undoes = '[]'"
        by_other = "server IN (SELECT value FROM json_each(?))"
        own = f"number < ? AND NOT undone AND {work} AND NOT {by_other}"
        latest, lesser = passing_over.latest_meant(
            self._ws,
            lambda number: changes(own, number, others, most=1),
            self._request.only,
            by_owner=self._request.by_owner,
        )
        after = latest[0].number if latest else 0
        # After `git stash`, an undo finds nothing to do; `git stash pop` brings the change back.
        if changes("number > ? AND notices LIKE '%already_back%'", after, most=1):
            for change in changes(f"number > ? AND {work} AND NOT {by_other}", after, others):
                if self._plan_rest(change, ("already_back",)):
                    return
        jobs = changes("number > ? AND only_by_name AND NOT undone AND steps != '[]'", after)
        theirs = changes(f"number > ? AND NOT undone AND {work} AND {by_other}", after, others)
        passed = [(_ids(each), why) for each, why in ((jobs, _BY_NAME), (theirs, _NOT_OWN)) if each]
        passed += [(_ids(each), why) for why, each in lesser.items()]
        if not latest:
            in_force = "".join(f" Still in force: {ids}; {why}." for ids, why in passed)
            raise Refusal(f"No change is left to undo.{in_force}")
        self._passed_over = [f"Passed over {ids}: {why}." for ids, why in passed]
        self._plan_named(latest)

    def _plan_rest(self, change: Change, kinds: Collection[str]) -> bool:
        """For the files that the undo of this change passed over, if there is work on them now."""
        undo, only = self._undo_of(change), self._request.only
        notices = undo.notices if undo else ()
        left = [name for notice in notices if notice.kind in kinds for name in notice.names]
        left = [name for name in left if not only or is_in(name, only)]
        if not left:
            return False
        self._plan(self._choose(change.number, lambda each: each.number == change.number), left)
        self._whole, self._partial = [], [change]
        return bool(self.plan.steps)

    def _undo_of(self, change: Change) -> Change | None:
        undos = self._store.changes("number > ? AND NOT undone AND undoes != '[]'", change.number)
        return next((undo for undo in undos if change.number in undo.undoes), None)

    def _already_undone(self, change: Change) -> Refusal:
        undo = self._undo_of(change)
        by = f" by {undo.id}" if undo else ""
        return Refusal(f"{change.id} is already undone{by}. Undoing that undo brings it back.")

    def _staying(self) -> list[Change]:
        taken = {change.number for change in self.changes} or {0}
        # An undo of what came later only cancels that.
        return [
            change
            for change in reversed(self.history)
            if change.number not in taken
            and not change.undone
            and min(change.undoes, default=0) < min(taken)
        ]

    def apply(self, apply_change: ApplyChange) -> str:
        self._refuse_if_blocked()
        plan, what = self.plan, self._description()
        for digest in digests_of(plan.steps) & self.tree.large_files.keys():
            if not self._store.has(digest):
                disk, name = self._ws.disk, self.tree.large_files[digest]
                with entries.made_readable(disk, name), disk.open(disk.path_of(name)) as file:
                    self._store.large.add(file)
        left: dict[NoticeKind, list[str]]
        left = {"left_alone": plan.forbidden, "already_back": plan.already_back}
        new = NewChange(
            Message("change.undo", what=what),
            plan.steps,
            undoes=[change.number for change in self._whole],
            partly_undoes=[change.number for change in self._partial],
            notices=[Notice(kind, names) for kind, names in left.items() if names],
            by_owner=self._request.by_owner and not self._request.unreviewed,
        )
        done = apply_change(new, self.tree.reverter.new_contents)
        if self._request.unreviewed and (self._makes_copies or self._takes_jobs):
            self._keep_restored(done)
        restore_requests.withdraw(self._ws, self._store, self._whole)
        effects = undo_effects(plan.effects) or "no file had to change"
        return " ".join(
            [f"Undid {what}: {effects}. This undo is change {done.id}.", *self._notes()]
        )

    def _keep_restored(self, done: Change) -> None:
        """Done with, too: a file that came back as a copy, and one that was as before already."""
        choice = Choice.since_last_keep(self._ws, self._store)
        comparison = choice.compare()
        rows = list(self.rows) if self._makes_copies else []
        rows += self._cancelled(choice, comparison) if self._takes_jobs else []
        names = sorted({row.name for row in rows} - {row.name for row in comparison.rows})
        if names or self._makes_copies:
            self._store.add_keep(Keep(done.number, done.number, names, comparison.met, True))

    def _refuse_if_blocked(self) -> None:
        plan = self.plan
        if (self.left or self.stuck) and not (self.rows or self.cancelled):
            raise Refusal(" ".join(["Nothing was changed.", *self._bulk_notes()]))
        if self._request.unreviewed and not (self.rows or self.cancelled):
            where = f" in {listed(self._request.only)}" if self._request.only else ""
            problem = f"Nothing has changed{where} since the last keep."
            raise Refusal(" ".join([problem, *self._running_notes()]))
        if not self.changes:
            raise self._nothing_chosen()
        plan.block_open_database()
        if plan.conflicts:
            raise UndoRefused(plan, self._later_work_on(plan.conflicts[0]))
        if plan.forbidden and not plan.steps:
            raise Refusal(
                f"Cannot undo {_ids(self.changes)}: {listed(plan.forbidden)} is hidden or never "
                f"written. {self._owners_command()} {_OTHERS}"
            )

    def _later_work_on(self, conflict: Conflict) -> list[Change]:
        blocked, touched = conflict.change, {conflict.name, *folders_above(conflict.name)}
        start = min((at for at, _ in blocked.timeline()), default=(0, 0))
        return [
            change
            for change in self._staying()
            if touched.intersection(change.names) and any(at > start for at, _ in change.timeline())
        ]

    def _nothing_chosen(self) -> Refusal:
        change = (self._request.changes or self.history)[0]
        if not change.steps:
            told = "".join(f" {notice.text}." for notice in change.notices)
            return Refusal(f"{change.id} holds nothing that undo can take back.{told}")
        asked = listed(self._request.only) or "anything else"
        return Refusal(f"{change.id} did not change {asked}. It changed {listed(change.names)}.")

    def _description(self) -> str:
        changes = self.changes
        what = _ids(changes) if len(changes) <= 5 else count(len(changes), "change")
        if len(changes) == 1:
            what += f" ({short_summary(changes[0], 80)})"
        return f"part of {what}" if self._partial and len(changes) == 1 else what

    def _owners_command(self) -> str:
        return f"The owner can restore it with `{PROGRAM} undo {self.changes[-1].id}`."

    def _notes(self) -> list[str]:
        plan, notes = self.plan, []
        if merged := self.merged:
            notes.append(f"Later edits were kept in {listed(merged)}.")
        if carried := self.carried_along:
            notes.append(f"Still in force under the old name, and can be undone: {_ids(carried)}.")
        if plan.forbidden:
            notes += [f"{Notice('left_alone', plan.forbidden).text}.", self._owners_command()]
        if occupied := [name + "/" for name in plan.occupied_folders]:
            notes.append(f"Kept because other files are in it: {listed(occupied)}.")
        unrestored = [
            name
            for change in self._whole
            for notice in change.notices
            if notice.kind == "lost"
            for name in notice.names
        ]
        if unrestored:
            notes.append(f"Not restored, since no copy was kept: {listed(unrestored)}.")
        return [*notes, *self._passed_over, *self._bulk_notes()]

    def staying_notes(self) -> list[str]:
        """What is not taken back, under the names that it has afterwards."""
        notes = []
        if saves := [row for row in self.left if row.during_job]:
            names = listed([self._name_afterwards(row) for row in saves])
            jobs = {c.id: c for row in saves for c in row.changes if c.may_be_the_owners}
            by_id = f"A job's change is undone by its id: {_ids(list(jobs.values()))}."
            notes.append(f"What changed while a job ran stays, as perhaps saved by hand: {names}.")
            notes.append(self._request.jobs_advice or by_id)
        if gone := [row.name for row in self.stuck if row.is_gone]:
            notes.append(f"Not taken back, as deleted or renamed since: {listed(gone)}.")
        told = {row.name for row in self.left}
        if held := [row.name for row in self.stuck if not row.is_gone and row.name not in told]:
            notes.append(f"Not taken back, so that what a job left is not lost: {listed(held)}.")
        if output := [*self.plan.rebuilt, *(row.name for row in self.left if row.output)]:
            notes.append(f"Build output that has changed since stays as it is: {listed(output)}.")
        return notes

    def _name_afterwards(self, row: NetFile) -> str:
        name = row.name
        for step in self.plan.steps:
            if step.moved_to and is_under(name, step.name):
                name = renamed(name, step.name, step.moved_to)
        # A command's rename is taken back by a deletion and a creation.
        return row.moved_from if row.moved_from and not self.tree.find(name) else name

    def _bulk_notes(self) -> list[str]:
        notes = self.staying_notes()
        if self._request.unreviewed or self._request.and_later:
            if any(notice.kind == "git" for each in self.history for notice in each.notices):
                notes.append("Git's commits and branches stay as they are.")
            notes += self._running_notes()
        return notes

    def _running_notes(self) -> list[str]:
        return [str(running_note(each)) for each in SnapshotStore(self._store).running()]


def _steps_of(whole: Comparison, rows: Sequence[NetFile]) -> set[tuple[int, str]]:
    items = (item for pair in whole.paths_of(rows) for item in pair.items)
    return {(edit.change.number, edit.name) for item in items for edit in item.edits}


def _ids(changes: Sequence[Change]) -> str:
    return join_limited([change.id for change in changes])
