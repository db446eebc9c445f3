"""Which changes a request means. A bare one means the latest that is the asker's own work."""

import json
from collections.abc import Collection, Sequence
from dataclasses import replace

from coding_kit.base.errors import Refusal
from coding_kit.base.messages import Message, sentences
from coding_kit.journal.changes import Change, is_in
from coding_kit.journal.notices import BUILT
from coding_kit.journal.servers import Servers
from coding_kit.journal.store import Store
from coding_kit.undo.planner import Choice, Undo, UndoRequest
from coding_kit.undo.whole_tasks import choice_of
from coding_kit.undo.wording import ids_of
from coding_kit.workspace.project import Project

_IS_UNDO = "(undoes != '[]' OR partly_undoes != '[]')"
_IS_WORK = f"NOT only_by_name AND NOT {_IS_UNDO}"


def planned(project: Project, store: Store, request: UndoRequest, servers: Servers) -> Undo:
    """Every undo and preview starts here, under the journal's lock."""
    if request.unreviewed:
        return Undo(Choice(project, store), request)
    if (task := request.task) and not request.and_later:
        if choice := choice_of(project, store, task):
            return Undo(choice, request)
        raise _already_undone(task.id, task.changes, store)
    changes = (task.work or task.changes)[:1] if task else request.changes
    if not changes:
        others = servers.running_others() if request.own_only else []
        return _latest(project, store, request, others)
    named, numbers = changes[0], {change.number for change in changes}
    # Read again under the lock: another call may have undone it meanwhile.
    is_undone = bool(store.changes("number = ? AND undone", named.number))
    if request.and_later:
        undo = Undo(Choice(project, store, range(min(numbers), 2**62)), request)
        in_force = [each for each in undo.changes if not each.undone and not each.is_undo]
        if not is_undone or undo.rows or undo.left or undo.stuck or in_force or undo.git_parts:
            return undo
    elif not is_undone or len(numbers) > 1:
        return Undo(Choice(project, store, sorted(numbers)), request)
    elif rest := _rest(project, store, request, named, ("already_back", "left_alone")):
        return rest
    raise _already_undone((task or named).id, [named], store)


def _already_undone(id: str, changes: Sequence[Change], store: Store) -> Refusal:
    if by := _undo_of(changes, store):
        return Refusal.of("undo.already_undone_by", id=id, by=by.id)
    return Refusal.of("undo.already_undone", id=id)


def _latest(project: Project, store: Store, request: UndoRequest, others: Sequence[str]) -> Undo:
    own = f"NOT undone AND {_IS_WORK} AND server NOT IN (SELECT value FROM json_each(?))"
    own += " AND steps != '[]'" if request.only else ""
    # By reason, the later changes that only followed from the work before them.
    lesser: dict[Message, list[Change]] = {}
    newest = found = store.changes(own, json.dumps(others), most=1)
    while found and not request.only and (why := _why_passed_over(project, found[0], request)):
        lesser.setdefault(why, []).append(found[0])
        found = store.changes(f"number < ? AND {own}", found[0].number, json.dumps(others), most=1)
    if not found:
        found, lesser = newest, {}
    latest = found[0] if found else None
    after = latest.number if latest else 0
    # After `git stash`, an undo finds nothing to do; `git stash pop` brings the change back.
    undos = store.changes(f"number > ? AND {_IS_UNDO} AND notices != '[]'", after)
    if any(notice.kind == "already_back" for each in undos for notice in each.notices):
        for change in store.changes(f"number > ? AND {_IS_WORK}", after):
            is_own = change.server not in others
            if is_own and (rest := _rest(project, store, request, change, ("already_back",))):
                return rest
    later = store.changes(f"number > ? AND NOT undone AND NOT {_IS_UNDO}", after)
    theirs = [each for each in later if not each.only_by_name and each.server in others]
    jobs = [each for each in later if each.may_be_the_owners]
    passed = {Message("undo.of_a_job"): jobs, Message("undo.of_another_server"): theirs}
    told = [(ids_of(changes), why) for why, changes in (passed | lesser).items() if changes]
    if not latest:
        in_force = (Message("undo.in_force", ids=ids, why=why) for ids, why in told)
        raise Refusal(sentences(Message("undo.none_left"), *in_force))
    undo = Undo(Choice(project, store, [latest.number]), request)
    undo.passed_over = [Message("undo.passed_over", ids=ids, why=why) for ids, why in told]
    return undo


def _why_passed_over(project: Project, change: Change, request: UndoRequest) -> Message | None:
    built = (each for each in change.notices if (each.kind, each.value) == ("output", BUILT))
    tops = tuple(top for notice in built for top in notice.names)
    if tops and all(f"{step.name}/".startswith(tops) for step in change.steps):
        return Message("undo.of_a_build")
    if change.by_owner and not request.by_owner:
        return Message("hunk.of_the_owner")
    # Such as what the owner's yes has put back.
    names = (name for name in change.names if not project.rules.is_installed(name))
    is_closed = not change.command and not all(map(project.rules.tools_may_write, names))
    return Message("undo.of_the_owner") if is_closed and not request.by_owner else None


def _rest(
    project: Project, store: Store, request: UndoRequest, change: Change, kinds: Collection[str]
) -> Undo | None:
    """For the files that the undo of this change passed over, if there is work on them now."""
    notices = earlier.notices if (earlier := _undo_of([change], store)) else ()
    left = [name for notice in notices if notice.kind in kinds for name in notice.names]
    if not (left := [name for name in left if is_in(name, request.only or ["."])]):
        return None
    undo = Undo(Choice(project, store, [change.number]), replace(request, only=left))
    undo.whole, undo.partial, undo.changes, undo.git_parts = [], [change], [change], []
    return undo if undo.plan.steps else None


def _undo_of(changes: Sequence[Change], store: Store) -> Change | None:
    """The latest that is in force."""
    numbers = {change.number for change in changes}
    undos = store.changes("number > ? AND NOT undone AND undoes != '[]'", min(numbers))
    return next((undo for undo in undos if numbers.intersection(undo.undoes)), None)
