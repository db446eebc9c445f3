"""The one planner: from chosen changes to the rows that are taken back, and those that stay."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial

from coding_kit.base.messages import Message
from coding_kit.git import Git
from coding_kit.journal.changes import Change, differ, is_in, with_folders
from coding_kit.journal.holding import Approval
from coding_kit.journal.store import Store
from coding_kit.journal.task_rows import TaskStart
from coding_kit.journal.tasks import Task
from coding_kit.undo.comparing import Comparison, NetFile
from coding_kit.undo.disk_tree import DiskTree
from coding_kit.undo.git_plan import GitPlan, in_force
from coding_kit.undo.net_changes import NetChanges
from coding_kit.undo.reverting import Reverter
from coding_kit.undo.steps import Plan
from coding_kit.workspace.project import Project


@dataclass(frozen=True, kw_only=True)
class UndoRequest:
    """With none of the first four, it is the latest change that is in force."""

    changes: Sequence[Change] = ()
    task: Task | None = None
    and_later: bool = False
    # All that the owner has not marked as reviewed.
    unreviewed: bool = False
    # Files or folders, by their names in the project.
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
    approval: Approval = None
    # The task that the undo itself is part of.
    during: TaskStart | None = None
    # For replies: what the caller's user does to have those undone too, and calls two options.
    jobs_advice: str = ""
    and_later_option: str = "and_later"
    only_option: str = "only"

    @property
    def is_bulk(self) -> bool:
        return self.unreviewed or self.and_later or self.gathered or bool(self.task)


class Choice:
    """Some changes of a history, which can be compared with the disk more than once."""

    def __init__(self, project: Project, store: Store, numbers: Sequence[int] = ()) -> None:
        """`numbers` ascend. With none, it is all that the owner has not kept."""
        self._reverter = Reverter(project, store.contents)
        self._keeps = None if numbers else store.keeps()
        self.numbers = numbers = numbers or range(store.reviewed() + 1, 2**62)
        history = store.changes("number >= ?", numbers[0])
        self.has_jobs = any(each.may_be_the_owners and each.number in numbers for each in history)
        noticed = (step.noticed for change in history for step in change.steps)
        earliest = min((each[0] for each in noticed if each), default=numbers[0])
        history += store.changes("number > ? AND number < ?", earliest, numbers[0])
        # Oldest first, with the older changes that were made while a chosen one still ran.
        self.history = history[::-1]

    def compare(
        self, job_steps: Collection[tuple[int, str]] | None = None, staying: Collection[int] = ()
    ) -> Comparison:
        """With `job_steps`, all other steps of jobs stay. So do those of the changes `staying`."""
        net = NetChanges(self.history, self.numbers, self._keeps, staying)
        if job_steps is not None:
            net.spare_jobs(job_steps)
        return Comparison(net, DiskTree(self._reverter))

    def cancelled(self, whole: Comparison) -> list[NetFile]:
        """The changes that only cancel a job's, as when a note that the owner saved is deleted."""
        if not self.has_jobs:
            return []
        shown = {pair.name for row in whole.rows for pair in row.pairs}
        shown.update(row.moved_from for row in whole.rows)
        return [
            row
            for row in self.compare(()).rows
            if row.name not in shown
            and row.kind != "folder"
            and differ(row.before, row.after)
            and any(
                item.settled and item.edits and (item is row.pairs[0].item or not item.exists)
                for item in row.pairs[0].items
            )
        ]


class Undo:
    """Made and used under the journal's lock. It writes nothing."""

    def __init__(self, choice: Choice, request: UndoRequest) -> None:
        self.history, self.request, whole = choice.history, request, choice.compare()
        # What the chosen changes did to repositories. The owner's undo of what they had kept stays.
        self.git_parts = [
            (change, part)
            for change, part in in_force(self.history, choice.numbers)
            if not (request.unreviewed and change.by_owner)
        ]
        # The files in which a job's change stays, since it may be the owner's own save.
        self.left: list[NetFile] = []
        # Those that a bulk undo passes over, and does not refuse for.
        self.stuck: list[NetFile] = []
        # Those that are as before already, but only because a change has cancelled a job's.
        self.cancelled: list[NetFile] = []
        # Why a bare undo did not mean later changes.
        self.passed_over: list[Message] = []
        # The files of the checkouts that stay, and those of them that had conflicts.
        self.checked_out, self._unmerged = set[str](), set[str]()
        job_steps, self.takes_jobs, only = None, False, {*request.only}
        names_rows = bool(only) and {row.name for row in self._matching(whole)} == only
        if request.is_bulk and choice.has_jobs and not names_rows:
            if not request.with_jobs:
                jobs = [row for row in self._matching(whole) if row.has_job]
                asked = only.union(request.job_files)
                self.left = [row for row in jobs if row.name not in asked]
                pairs = whole.paths_of(row for row in jobs if row.name in asked)
                edits = (edit for pair in pairs for item in pair.items for edit in item.edits)
                job_steps = {(edit.change.number, edit.name) for edit in edits}
            elif request.unreviewed:
                self.takes_jobs, self.cancelled = True, self.asked(choice.cancelled(whole))
        self._compare = partial(choice.compare, job_steps)
        self._settle(whole if job_steps is None else self._compare())

    def _settle(self, comparison: Comparison, staying: Collection[int] = ()) -> None:
        self.stuck = []
        self._plan(comparison)
        # Leaving one file out can put another in conflict.
        while self.request.is_bulk and (stuck := self._rows_to_pass()):
            self.stuck += stuck
            self._plan(self._compare(staying))

    def plan_git(self, git: Git, store: Store) -> GitPlan:
        """Once the files are settled. Git goes with a whole change, and not with single files."""
        waiting = {each.number for row in self.left for each in row.changes if each.only_by_name}
        parts = [pair for pair in self.git_parts if pair[0].number not in waiting]
        plan = GitPlan(git, store, [] if self.request.only else parts)
        if checkouts := {change.number for change, _ in plan.checkouts}:
            self.checked_out = {name for change, _ in plan.checkouts for name in change.names}
            self._unmerged = plan.unmerged
            files = [row.name for row in (*self.rows, *self.stuck) if row.names & self.checked_out]
            self._settle(self._compare(checkouts), checkouts)
            # A stash whose files cannot come back here is not dropped.
            held = (row for row in self.stuck if row.name in self.checked_out)
            waiting = {each.number for row in held for each in row.changes} - checkouts
            if any(change.number in waiting for change in plan.taken):
                plan = GitPlan(git, store, [p for p in parts if p[0].number not in waiting])
            plan.files = files
        if self.git_parts:
            rows = (change for row in self.rows for change in row.changes)
            whole, in_part = self.comparison.net.taken([*rows, *plan.taken])
            staying = {each.number for each, _ in self.git_parts} - {c.number for c in plan.taken}
            self.whole = [change for change in whole if change.number not in staying]
            self.partial = [*in_part, *(change for change in whole if change.number in staying)]
            self.changes = sorted([*whole, *in_part], key=lambda change: -change.number)
        return plan

    def asked(self, rows: Sequence[NetFile]) -> list[NetFile]:
        only, out = self.request.only or ["."], self.request.leave_out
        return [row for row in rows if is_in(row.name, only) and row.name not in out]

    def _matching(self, comparison: Comparison) -> list[NetFile]:
        return comparison.matching(self.request.only, row_first=self.request.unreviewed)

    def _plan(self, comparison: Comparison) -> None:
        request, rows = self.request, self._matching(comparison)
        if out := [*request.leave_out, *(row.name for row in self.stuck)]:
            names = {row.name for row in comparison.matching(out, row_first=True)}
            rows = [row for row in rows if row.name not in names]
        if request.only or out:
            comparison.narrow(rows, request.only)
        self.rows, self.comparison = rows, comparison
        self.whole, self.partial = comparison.net.taken(c for row in rows for c in row.changes)
        # Both of these, newest first.
        self.changes = sorted([*self.whole, *self.partial], key=lambda change: -change.number)
        # The files in which later edits stay.
        self.merged = [row.name for row in rows if row.is_merged]
        self.plan = Plan(comparison, self.changes or self.history, by_owner=request.by_owner)

    def _rows_to_pass(self) -> list[NetFile]:
        """Those that have gone, that a job or a checkout is in the way of, and last copies.

        And those in which a checkout that stays had a conflict: its markers would come back.
        """
        names = with_folders([name for row in self.left for name in row.names]) | self.checked_out
        blocked = [
            row
            for row in self.rows
            if row.name in self._unmerged
            or (row.conflict and (row.is_gone or row.name in names or row.conflict.name in names))
        ]
        copies = [r for r in self.comparison.last_copies() if r.name not in self.request.job_files]
        rows = {row.name: row for row in (*blocked, *copies)}
        return [row for row in rows.values() if row.name not in self.request.only]

    @property
    def carried_along(self) -> list[Change]:
        """Later changes that stay in force in what is moved back."""
        moved = {step.name for step in self.plan.effects if step.moved_to}
        staying = self.staying() if moved else []
        return [each for each in staying if any(is_in(name, moved) for name in each.names)]

    def staying(self) -> list[Change]:
        taken = {change.number for change in self.changes} or {0}
        # An undo of what came later only cancels that.
        return [
            change
            for change in reversed(self.history)
            if change.number not in taken
            and not change.undone
            and min(change.undoes, default=0) < min(taken)
        ]
