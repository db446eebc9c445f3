"""`workspace_info(show=…)`: the commands and the diff of one task or change."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from coding_kit.base import limits
from coding_kit.base.replies import clip, count, join_limited, printable, take_within
from coding_kit.journal.change_text import FileDiff, listed_names, short_summary
from coding_kit.journal.changes import Change
from coding_kit.journal.tasks import Task, Tasks, commits_of, folded
from coding_kit.overview.last_work import age, task_heading
from coding_kit.undo import History, NetEffect, NetFile
from coding_kit.workspace.project import Project

_MOST_ROWS = 30
# So many files may prove too long before the rest are not tried.
_MOST_TRIES = 10


def id_and_path(text: str) -> tuple[str, str]:
    """A path may follow the id, as the note on a cut tells."""
    found = re.fullmatch(r"(.*?[0-9])\s+(.+)", text.strip())
    return (found[1], found[2]) if found else (text, "")


def show(
    project: Project,
    tasks: Tasks,
    history: History,
    id: str,
    only: Sequence[str],
    mask: Callable[[str], str],
) -> str:
    id = (named := tasks.named(id)).id
    if isinstance(named, Task):
        effect, lines = history.of_task(named, only), [*_of_task(named, mask)]
    else:
        effect = history.between(named.number, named.number, only)
        lines = _of_change(named, tasks.recent(1, named.task + 1), mask)
    if only:
        lines = lines[:1] if effect.files else [f"{id} did not change {listed_names(only)}."]
    withheld = project.withheld()
    files = [
        file
        for file in sorted(effect.files, key=lambda file: file.output)
        if all(
            project.split(n) and not withheld.covers(n) for n in {*file.names, *file.other_names}
        )
    ]
    if closed := len(effect.files) - len(files):
        lines.append(f"[Left out, as closed to the tools: {count(closed, 'file')}]")
    return "\n".join([*lines, *_diffs(history, effect, files, id, mask)])


def _summary(change: Change, mask: Callable[[str], str]) -> str:
    return f"{change.id} {short_summary(change.summary.with_texts(mask), 100)}"


def _of_change(change: Change, found: Sequence[Task], mask: Callable[[str], str]) -> list[str]:
    task = next((each for each in found if each.number == change.task), None)
    facts = [task.id if task else "", age(change.time), "undone" * change.undone]
    lines = [f"{_summary(change, mask)} ({', '.join(filter(None, facts))})"]
    if task and change.command:
        # A command is entered just after its changes.
        start = mask(change.command)[:80]
        later = (ran for ran in task.commands if ran.time >= change.time and ran.line[:80] == start)
        lines += [ran.described() for ran in later][:1]
    return lines + [f"Commit {clip(each, 120)}" for each in commits_of(change)[-_MOST_ROWS:]]


def _of_task(task: Task, mask: Callable[[str], str]) -> Iterator[str]:
    yield task_heading(task)
    if task.loss:
        yield str(task.loss)
    sections = {
        "Changes": [_summary(each, mask) + " (undone)" * each.undone for each in task.changes],
        "Commits": [clip(each, 120) for each in task.commits],
        "Commands": [ran.described(160) for ran in task.commands],
    }
    for title, rows in sections.items():
        if rows:
            yield (
                title + f", the last {_MOST_ROWS} of {len(rows):,}" * (len(rows) > _MOST_ROWS) + ":"
            )
            yield from (f"  {row}" for row in rows[-_MOST_ROWS:])


def _diffs(
    history: History,
    effect: NetEffect,
    files: Sequence[NetFile],
    id: str,
    mask: Callable[[str], str],
) -> Iterator[str]:
    """Whole files, as many as fit. Only a lone file's diff is cut, or shown if it was deleted."""
    room, left = limits.COMMAND_REPLY_CHARS, list[str]()
    is_lone = len(files) == 1
    if deleted := [file.name for file in files if file.verb == "deleted" and not is_lone]:
        yield f"Deleted {listed_names(folded(deleted), _MOST_ROWS)}"
    for file in (file for file in files if file.verb != "deleted" or is_lone):
        rows = [*_rows(history, effect, file, mask)] if len(left) < _MOST_TRIES else None
        fitting = take_within(rows or (), room)
        if fitting == rows or is_lone:
            room -= sum(len(row) + 1 for row in fitting)
            yield from fitting
            if rest := len(rows or ()) - len(fitting):
                yield f"[{count(rest, 'more line')}. read_file has the file as it is now.]"
        else:
            left.append(clip(printable(file.name), 200))
    if left:
        yield f'[Not shown: {join_limited(left)}. show="{id} PATH" gives one file or folder.]'


def _rows(
    history: History, effect: NetEffect, file: NetFile, mask: Callable[[str], str]
) -> Iterator[str]:
    for item in history.differences(effect, file):
        if not isinstance(item, FileDiff):
            yield str(item)
            continue
        # A hunk may hold a part of a key, which no mask would know.
        item = replace(item, old=item.old and mask(item.old), new=item.new and mask(item.new))
        yield from item.header()
        yield from (clip(line, limits.READ_LINE_CHARS) for line in item.hunk_lines())
