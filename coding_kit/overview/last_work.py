"""For a new conversation: the last tasks, the check that fails, and what has changed since."""

import math
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

from coding_kit.base import limits
from coding_kit.base.replies import clip, count, join_limited, printable, take_within
from coding_kit.git import Git
from coding_kit.journal.changes import Change, State, digest_of, is_under, renamed
from coding_kit.journal.journal import Journal
from coding_kit.journal.tasks import Task, Tasks, folded
from coding_kit.workspace.cursor import Cursor, open_cursor
from coding_kit.workspace.project import Project

_TASKS = 3
_LIST_CHARS = 160
# In a larger repository, only those files are looked at that git or the last task names.
_FEW_FILES = 2_000
_MOST_FILES = 20_000
# A change is entered before its files are written. So they are compared, or else given this long.
_MOST_COMPARED = 50
_WRITING_SECONDS = 60


def last_work(
    project: Project,
    git: Git,
    journal: Journal,
    tasks: Tasks,
    names: Sequence[str],
    uncommitted: Collection[str] | None,
) -> Iterator[str]:
    """`names` are the workspace's files. `uncommitted` is None without git."""
    recent, is_withheld = tasks.recent(_TASKS), project.withheld().covers
    if recent:
        yield "Last tasks:"
    for task in recent:
        shown = [name for name in task.names if not is_withheld(name)]
        sure = {name for each in task.changes if not each.may_be_the_owners for name in each.names}
        did = [_some(folded([name for name in shown if name in sure]))]
        did += [f"commit {clip(each, 70)}" for each in task.commits[-2:]]
        if unsure := [name for name in shown if name not in sure]:
            did.append(f"perhaps saved by the owner: {_some(folded(unsure))}")
        yield f"  {task_heading(task)}: {'; '.join(filter(None, did)) or 'no file'}"
    if failed := tasks.failed_check():
        yield f"Last failed check, {age(failed.time)}: {failed.described(120)}"
    if not recent:
        return
    changes = _of_latest_task(journal, recent)
    if len(names) > _FEW_FILES and uncommitted is not None:
        folders = tuple(name for name in uncommitted if name[-1:] in ("", "/"))
        inside = [name for name in names if name.startswith(folders)] if folders else []
        names = [*{*uncommitted}.difference(folders), *inside]
    with open_cursor(project.disk) as cursor:
        changed, gone = (
            [name for name in each if project.split(name) and not is_withheld(name)]
            for each in _changed_since(cursor, changes, names[:_MOST_FILES])
        )
    since = f"--since=@{math.ceil(changes[-1].time)} +0000"
    log = git.output("log", since, "--format=%h %s", "-50", "--", ".") or b""
    commits = [clip(line, 70) for line in log.decode(errors="replace").splitlines()]
    groups = {"changed": folded(changed), "deleted": folded(gone), "committed": commits}
    if found := [f"{verb} {_some(items)}" for verb, items in groups.items() if items]:
        yield f"Since then the owner, or another program, {'; '.join(found)}"


def task_heading(task: Task) -> str:
    """`t3 (Gemini, 2 hours ago, undone)`."""
    facts = filter(None, [task.client, age(task.ended), task.undone_note])
    return f"{task.id} ({', '.join(facts)})"


def age(moment: float) -> str:
    seconds = time.time() - moment
    for unit, length in (("day", 86_400), ("hour", 3_600), ("minute", 60)):
        if seconds >= length:
            return f"{count(int(seconds // length), unit)} ago"
    return "just now"


def _some(names: Sequence[str]) -> str:
    shown = take_within((clip(printable(name), 80) for name in names), _LIST_CHARS)
    return join_limited([*shown, *names[len(shown) :]], len(shown))


def _of_latest_task(journal: Journal, recent: Sequence[Task]) -> list[Change]:
    """Oldest first, with all that others did meanwhile. An older task may be at work still.

    A job's change does not end them: it comes late, and holds what the owner saved.
    """

    def is_sure(change: Change) -> tuple[bool, int]:
        return bool(change.task) and not change.may_be_the_owners, change.number

    first = max(recent, key=lambda task: max(map(is_sure, task.changes))).changes[0].number
    with journal.locked() as store:
        known = store.changes("number > ? AND task < ?", first, recent[-1].number)
    known += (change for task in recent for change in task.changes)
    last = max(known, key=is_sure).number
    return sorted((c for c in known if first <= c.number <= last), key=lambda c: c.number)


def _changed_since(
    cursor: Cursor, changes: Sequence[Change], names: Sequence[str]
) -> tuple[list[str], list[str]]:
    """The files that were written after these changes, newest first; and those of them now gone."""
    left, since = _files_left(changes), changes[-1].time
    statuses = cursor.statuses({*names, *left})
    # What an archive dates in the future was not written since.
    latest = time.time() + _WRITING_SECONDS
    newer = [name for name, status in statuses.items() if since < status.st_mtime < latest]
    newer.sort(key=lambda name: (-statuses[name].st_mtime, name))
    own = [name for name in newer if name in left]
    same = {name for name in own if statuses[name].st_mtime < since + _WRITING_SECONDS}
    for name in own[:_MOST_COMPARED]:
        with suppress(OSError):
            if (data := cursor.read(name, limits.MB)[0]) is not None:
                (same.add if digest_of(data) == left[name].digest else same.discard)(name)
    return [name for name in newer if name not in same], sorted(left.keys() - statuses.keys())


def _files_left(changes: Sequence[Change]) -> dict[str, State]:
    left: dict[str, State] = {}
    timeline = sorted((each for c in changes for each in c.timeline()), key=lambda each: each[0])
    for _, step in timeline:
        if step.moved_to:
            for name in [name for name in left if is_under(name, step.name)]:
                left[renamed(name, step.name, step.moved_to)] = left.pop(name)
        elif step.after and not step.on_folder:
            left[step.name] = step.after
        else:
            left.pop(step.name, None)
    return left
