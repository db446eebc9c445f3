"""The journal for the page: its changes and its tasks, a page at a time."""

from collections.abc import Hashable, Iterable
from typing import Any

from coding_apps.panel.diffs import Extent, diff_view
from coding_apps.panel.pictures import PicturePair, Pictures
from coding_kit.base.replies import printable
from coding_kit.journal.change_text import DiffItem, is_named, running_note
from coding_kit.journal.changes import Change
from coding_kit.journal.notices import Notice, is_cut_short
from coding_kit.journal.tasks import Task
from coding_kit.server.parts import Parts
from coding_kit.undo import NetEffect, NetFile

CHANGES_PER_PAGE = 30
TASKS_PER_PAGE = 20
NEWEST = 2**62
_SHOWN_NAMES = 4
_NAMES_IN_A_NOTICE = 1_000


def version(parts: Parts) -> Hashable:
    """Differs after each change, undo and keep."""
    if not parts.journal.exists():
        return None
    with parts.journal.locked() as store:
        return store.last_number(), store.reviewed(), len(store.keeps())


def changes_before(parts: Parts, before: int = NEWEST) -> dict[str, Any]:
    """`older` is the `before` of the next page, or 0 on the last."""
    changes = parts.journal.recent(CHANGES_PER_PAGE + 1, before)
    shown = changes[:CHANGES_PER_PAGE]
    return {
        "changes": [_change_row(change) for change in shown],
        "older": shown[-1].number if len(changes) > len(shown) else 0,
    }


def _change_row(change: Change) -> dict[str, Any]:
    names = change.names
    if all(is_named(name, change.summary) for name in names[:_SHOWN_NAMES]):
        names = []
    return {
        "id": change.id,
        "time": change.time,
        "summary": change.summary,
        "undone": change.undone,
        "has_steps": change.can_be_undone,
        "names": [printable(name) for name in names[:_SHOWN_NAMES]],
        "more": max(0, len(names) - _SHOWN_NAMES),
        "notices": notice_rows((change, notice) for notice in change.notices),
    }


def notice_rows(notices: Iterable[tuple[Change, Notice]]) -> list[dict[str, Any]]:
    rows = []
    for change, notice in notices:
        names = sorted(notice.names)[:_NAMES_IN_A_NOTICE] if is_cut_short(notice.names) else []
        rows.append(
            {
                "change": change.id,
                "kind": notice.kind,
                "text": notice.message,
                "names": [printable(name) for name in names],
            }
        )
    return rows


def running_rows(effect: NetEffect) -> list[dict[str, Any]]:
    texts = [running_note(command) for command in effect.running]
    return [{"change": "", "kind": "running", "text": text, "names": []} for text in texts]


def file_row(file: NetFile) -> dict[str, Any]:
    return {
        # What the page sends back. `name` is for showing.
        "path": file.name,
        "name": printable(file.name) + ("/" if file.kind == "folder" else ""),
        "verb": file.verb,
        "moved_from": printable(file.moved_from),
        "conflict": file.conflict.of_file if file.conflict else "",
        "by_command": any(change.command for change in file.changes),
        "during_job": file.during_job,
        "output": bool(file.output),
        "edited_by_owner": bool(file.own_edits),
    }


def change_diff(parts: Parts, change: str, pictures: Pictures, extent: Extent) -> dict[str, Any]:
    journal = parts.journal
    items: Iterable[DiffItem | PicturePair] = (
        item
        for step in journal.find(change).steps
        for item in (*pictures.of(journal, step, {}, ()), *journal.differences_of([step], {}))
    )
    return diff_view(items, extent)


def tasks_before(parts: Parts, before: int) -> dict[str, Any]:
    """`older` is the `before` of the next page, or 0 on the last."""
    tasks = parts.tasks.recent(TASKS_PER_PAGE + 1, before)
    shown = tasks[:TASKS_PER_PAGE]
    older = shown[-1].number if len(tasks) > len(shown) else 0
    return {"tasks": [task_row(task) for task in shown], "older": older}


def task_row(task: Task) -> dict[str, Any]:
    names = task.names
    return {
        "id": task.id,
        "client": task.client,
        "started": task.started,
        "ended": task.ended,
        "state": task.state,
        "files": len(names),
        "names": [printable(name) for name in names[:_SHOWN_NAMES]],
        "commits": task.commits,
        "commands": [
            {"line": ran.line, "folder": ran.directory, "ending": ran.ending, "failed": ran.failed}
            for ran in task.commands
        ],
        "lost": task.loss,
    }
