"""The journal for the page: its changes a page at a time, and all since the last keep."""

from collections.abc import Hashable, Iterable
from typing import Any

from coding_apps.panel.diffs import diff_view
from coding_kit.base.replies import printable
from coding_kit.journal.change_text import is_named, running_note
from coding_kit.journal.changes import Change
from coding_kit.journal.notices import Notice, is_cut_short
from coding_kit.server.parts import Parts
from coding_kit.undo import LineCounts, NetEffect, NetFile

CHANGES_PER_PAGE = 30
FILES_PER_PAGE = 100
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


def unreviewed(parts: Parts, offset: int) -> dict[str, Any]:
    parts.recover()
    effect = parts.history.unreviewed()
    if offset >= len(effect.files):
        offset = max(0, len(effect.files) - 1) // FILES_PER_PAGE * FILES_PER_PAGE
    shown = effect.files[offset : offset + FILES_PER_PAGE]
    return {
        "files": [*map(_reviewed_row, shown, parts.history.line_counts(effect, shown))],
        "offset": offset,
        "per_page": FILES_PER_PAGE,
        "total": len(effect.files),
        "notices": notice_rows(effect.notices) + running_rows(effect),
        "newest": effect.newest,
    }


def _reviewed_row(file: NetFile, counts: LineCounts) -> dict[str, Any]:
    return file_row(file) | {
        "lines": counts,
        "changes": [change.id for change in file.changes],
        # Its diff is fetched again only when this differs.
        "version": f"{file.before} {file.after} {len(file.own_edits)}",
    }


def net_diff(parts: Parts, path: str) -> dict[str, Any]:
    effect = parts.history.unreviewed([path])
    files = [file for file in effect.files if file.name == path]
    return diff_view(item for file in files for item in parts.history.differences(effect, file))


def change_diff(parts: Parts, change: str) -> dict[str, Any]:
    return diff_view(parts.journal.differences(change))
