"""Apply a planned undo as a change of its own, and settle what follows from it."""

from collections.abc import Iterable
from contextlib import suppress

from coding_kit import grants
from coding_kit.base.errors import Refusal
from coding_kit.base.grant import Grant
from coding_kit.base.messages import Message
from coding_kit.journal import entries
from coding_kit.journal.changes import Change, Keep, NewChange, digests_of
from coding_kit.journal.journal import Journal
from coding_kit.journal.notices import Notice
from coding_kit.journal.store import Store
from coding_kit.undo.planner import Choice, Undo
from coding_kit.undo.wording import subject
from coding_kit.workspace.project import Project


def carry_out(project: Project, journal: Journal, store: Store, undo: Undo) -> Change:
    plan, reverter, request = undo.plan, undo.comparison.tree.reverter, undo.request
    for digest in digests_of(plan.steps) & reverter.large_files.keys():
        if not store.contents.has(digest):
            disk, name = project.disk, reverter.large_files[digest]
            with entries.made_readable(disk, name), disk.open(disk.path_of(name)) as file:
                journal.keep_file(file)
    notices = Notice("left_alone", plan.forbidden), Notice("already_back", plan.already_back)
    new = NewChange(
        Message("change.undo", undone=subject(undo)),
        plan.steps,
        undoes=[change.number for change in undo.whole],
        partly_undoes=[change.number for change in undo.partial],
        notices=[notice for notice in notices if notice.names],
        by_owner=request.by_owner and not request.unreviewed,
    )
    done = journal.apply(new, reverter.new_contents, request.approval)
    if request.unreviewed:
        _keep_restored(project, store, undo, done)
    # What was taken back from a command stops waiting for the owner. The copies stay.
    if wanted := _restore_grants(undo.whole):
        with suppress(Refusal, OSError):
            in_force = store.changes("number > ? AND NOT undone", store.reviewed())
            for grant in wanted - _restore_grants(in_force):
                grants.remove_request(project, grant)
    return done


def _keep_restored(project: Project, store: Store, undo: Undo, done: Change) -> None:
    """Done with, too: a file that came back as a copy, and one that was as before already."""
    makes_copies = any(item.source for item in undo.comparison.net.items)
    if makes_copies or undo.takes_jobs:
        choice = Choice.since_last_keep(project, store)
        now, rows = choice.compare(), list(undo.rows) if makes_copies else []
        rows += undo.asked(choice.cancelled(now)) if undo.takes_jobs else []
        names = sorted({row.name for row in rows} - {row.name for row in now.rows})
        if names or makes_copies:
            store.add_keep(Keep(done.number, done.number, names, now.met, True))


def _restore_grants(changes: Iterable[Change]) -> set[Grant]:
    notices = (notice for change in changes for notice in change.notices)
    return {Grant("restore", each.value) for each in notices if each.kind == "taken_back"}
