"""What is said of a planned undo: why it is refused, what it did, and what stays."""

from collections.abc import Sequence

from coding_kit.base.errors import Refusal
from coding_kit.base.messages import Message, listed, sentences, verbatim
from coding_kit.base.replies import printable
from coding_kit.base.settings import PROGRAM
from coding_kit.journal.change_text import listed_names, running_note, short_summary
from coding_kit.journal.changes import Change, Step, folders_above, is_under, renamed
from coding_kit.journal.notices import Notice
from coding_kit.undo.comparing import NetFile
from coding_kit.undo.git_plan import GitPlan
from coding_kit.undo.planner import Undo

_SUMMARY_CHARS = 80


def ids_of(changes: Sequence[Change]) -> Message:
    return listed([change.id for change in changes])


def refuse_if_blocked(undo: Undo, git: GitPlan, running: Sequence[str]) -> None:
    plan, request, has_work = undo.plan, undo.request, undo.rows or undo.cancelled or git.taken
    if git.stuck and not has_work:
        notes = *_bulk_notes(undo, git, running), Message("undo_git.instead")
        raise Refusal(sentences(Message("undo.nothing_changed"), *notes))
    if (undo.left or undo.stuck) and not has_work:
        raise Refusal(sentences(Message("undo.nothing_changed"), *_bulk_notes(undo, git, running)))
    if request.unreviewed and not has_work:
        problem = Message("undo.no_news")
        if request.only:
            problem = Message("undo.no_news_in", names=listed_names(request.only))
        raise Refusal(sentences(problem, *map(running_note, running)))
    if not undo.changes:
        raise Refusal(_nothing_chosen((request.changes or undo.history)[0], request.only))
    plan.block_open_database()
    if plan.conflicts:
        raise _in_the_way(undo)
    if plan.forbidden and not plan.steps:
        ids, names = ids_of(undo.changes), listed_names(plan.forbidden)
        problem = Message("undo.forbidden", ids=ids, names=names)
        raise Refusal(sentences(problem, _owners_command(undo), Message("undo.others_by_id")))


def _nothing_chosen(change: Change, only: Sequence[str]) -> Message:
    if not change.steps:
        told = (Message("undo.notice", notice=notice.message) for notice in change.notices)
        return sentences(Message("undo.no_steps", id=change.id), *told)
    asked = listed_names(only) if only else Message("undo.anything_else")
    names = listed_names(change.names)
    return Message("undo.did_not_change", id=change.id, asked=asked, names=names)


def _in_the_way(undo: Undo) -> Refusal:
    (first, *more), asked = undo.plan.conflicts, undo.request
    touched = {first.name, *folders_above(first.name)}
    start = min((at for at, _ in first.change.timeline()), default=(0, 0))
    later = [
        change
        for change in undo.staying()
        if touched.intersection(change.names) and any(at > start for at, _ in change.timeline())
    ]
    parts = [first.reason, Message("undo.nothing_changed")]
    if others := [each.name for each in more if each.name != first.name]:
        parts.append(Message("undo.also_in_the_way", names=listed_names(others)))
    ids = listed([*map(_id_and_task, later)]) if asked.task else ids_of(later)
    if later and later[-1].number > first.change.number:
        parts.append(Message("undo.touched_too", ids=ids, option=asked.and_later_option))
    elif later:
        parts.append(Message("undo.touched", ids=ids))
    if undo.plan.steps:
        parts.append(Message("undo.another_file", option=asked.only_option))
    elif not later:
        parts.append(Message("undo.others_by_id"))
    return Refusal(sentences(*parts), quote=first.overlap)


def _id_and_task(change: Change) -> Message | str:
    told = Message("undo.described", id=change.id, summary=f"t{change.task}")
    return told if change.task else change.id


def subject(undo: Undo) -> Message:
    """What it takes back, as `c3 (patch a.py)`."""
    first, *more = changes = undo.changes
    ids = ids_of(changes) if len(changes) <= 5 else Message("undo.many", n=len(changes))
    if (task := undo.request.task) and not undo.request.and_later:
        whole = Message("undo.described", id=task.id, summary=ids)
        is_part = undo.partial or undo.left or undo.stuck or undo.request.only
        return Message("undo.part_of", undone=whole) if is_part else whole
    if more:
        return ids
    summary = short_summary(first.summary, _SUMMARY_CHARS)
    # Each undo of an undo would hold all before it.
    is_too_deep = len(str(summary)) > _SUMMARY_CHARS
    whole = Message("undo.described", id=first.id, summary="…" if is_too_deep else summary)
    return Message("undo.part_of", undone=whole) if undo.partial else whole


def outcome(undo: Undo, git: GitPlan, done: Change, running: Sequence[str]) -> Message:
    plan, effects = undo.plan, _effects(undo.plan.effects) or [Message("undo.no_effect")]
    effects += [Message("undo_git.done", effects=listed(git.effects))] if git.effects else []
    notes = [Message("undo.done", undone=subject(undo), effects=effects, id=done.id)]
    if merged := undo.merged:
        notes.append(Message("undo.merged", names=listed_names(merged)))
    if carried := undo.carried_along:
        notes.append(Message("undo.carried_along", ids=ids_of(carried)))
    if plan.forbidden:
        left_alone = Notice("left_alone", plan.forbidden).message
        notes += [Message("undo.notice", notice=left_alone), _owners_command(undo)]
    if occupied := [name + "/" for name in plan.occupied_folders]:
        notes.append(Message("undo.occupied", names=listed_names(occupied)))
    notices = (notice for change in undo.whole for notice in change.notices)
    if lost := [name for notice in notices if notice.kind == "lost" for name in notice.names]:
        notes.append(Message("undo.not_restored", names=listed_names(lost)))
    return sentences(*notes, *undo.passed_over, *_bulk_notes(undo, git, running))


def _effects(steps: Sequence[Step]) -> list[Message]:
    """`restored a.py`, `removed b.py, new/`."""
    restored, moved, removed = list[str](), list[Message](), list[str]()
    for step in steps:
        if step.moved_to:
            old, new = map(printable, step.names)
            moved.append(Message("undo.move", old=old, new=new))
        else:
            (restored if step.after else removed).append(step.name + "/" * step.on_folder)
    groups = (
        restored and Message("undo.restored", names=listed_names(restored)),
        moved and Message("undo.moved", moves=listed(moved)),
        removed and Message("undo.removed", names=listed_names(removed)),
    )
    return [group for group in groups if group]


def _owners_command(undo: Undo) -> Message:
    return Message("undo.owners_command", program=PROGRAM, id=undo.changes[-1].id)


def staying_notes(undo: Undo) -> list[Message]:
    """What is not taken back, under the names that it has afterwards."""
    task = undo.request.task
    notes = [task.loss] if task and task.loss else []
    if saves := [row for row in undo.left if row.during_job]:
        names = listed_names(_name_afterwards(undo, row) for row in saves)
        jobs = listed_names(c.id for row in saves for c in row.changes if c.may_be_the_owners)
        advice = undo.request.jobs_advice
        notes.append(Message("undo.saves_stay", names=names))
        notes.append(verbatim(advice) if advice else Message("undo.jobs_by_id", ids=jobs))
    if gone := [row.name for row in undo.stuck if row.is_gone]:
        notes.append(Message("undo.gone_since", names=listed_names(gone)))
    told = {row.name for row in undo.left} | undo.checked_out
    if held := [row.name for row in undo.stuck if not row.is_gone and row.name not in told]:
        notes.append(Message("undo.held_for_a_job", names=listed_names(held)))
    if output := [*undo.plan.rebuilt, *(row.name for row in undo.left if row.output)]:
        notes.append(Message("undo.rebuilt", names=listed_names(output)))
    return notes


def _name_afterwards(undo: Undo, row: NetFile) -> str:
    name = row.name
    for step in undo.plan.steps:
        if step.moved_to and is_under(name, step.name):
            name = renamed(name, step.name, step.moved_to)
    # A command's rename is taken back by a deletion and a creation.
    is_back = row.moved_from and not undo.comparison.tree.find(name)
    return row.moved_from if is_back else undo.plan.shown(name)


def _bulk_notes(undo: Undo, git: GitPlan, running: Sequence[str]) -> list[Message]:
    notes = [*staying_notes(undo), *(note for _, note in git.notes)]
    asked = undo.request
    if asked.unreviewed or asked.and_later or asked.task:
        changes = asked.task.changes if asked.task and not asked.and_later else undo.history
        unrecorded = (each for each in changes if not each.git)
        if any(notice.kind == "git" for each in unrecorded for notice in each.notices):
            notes.append(Message("undo.git_stays"))
        notes += map(running_note, running)
    return notes
