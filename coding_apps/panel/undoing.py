"""The owner's undo: say what it would do to each file, then do just that."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from coding_apps.panel.history import file_row, notice_rows, running_rows
from coding_kit.base.errors import Refusal
from coding_kit.base.messages import Message
from coding_kit.server.parts import Parts
from coding_kit.undo import UndoPreview, UndoRequest

MOST_FILES = 5_000
# What stays as it is, whatever the undo does; and for git, also what it takes back.
_NOT_TAKEN_BACK = ("lost", "only_copy", "too_big", "rebuildable", "output_lost", "unseen", "git")


@dataclass(frozen=True)
class Asked:
    """`change` is the id of a change or a task. Without one, it is all since the last keep."""

    change: str
    and_later: bool
    only: Sequence[str]
    leave_out: Sequence[str]
    # What changed while a job ran stays, but in all files or in these.
    with_jobs: bool
    job_files: Sequence[str]


def preview(parts: Parts, asked: Asked) -> dict[str, Any]:
    with parts.journal.locked():
        return _plan(parts, asked)[1]


def undo(parts: Parts, asked: Asked, shown: str) -> dict[str, Any]:
    """`shown` is the fingerprint of the preview that the owner agreed to."""
    with parts.journal.locked():
        request, view = _plan(parts, asked)
        if view["fingerprint"] != shown:
            raise Refusal.of("undo.list_is_stale")
        parts.history.take_back(request)
        # What it was going to do in git is done, and the rest stays.
        rows = [row for row in view["notices"] if not _is_foretold(row["text"])]
        return view | {"id": f"c{parts.journal.made_here[-1][0]}", "notices": rows}


def _is_foretold(text: Message) -> bool:
    return text.kind == "notice.git" and text.fields["detail"].kind == "undo_git.would"


def _plan(parts: Parts, asked: Asked) -> tuple[UndoRequest, dict[str, Any]]:
    """Files that cannot be taken back are left out, and the view says so."""
    request = UndoRequest(
        and_later=asked.and_later, unreviewed=not asked.change, only=asked.only, by_owner=True
    )
    request = parts.history.naming(asked.change, request)
    whole = chosen = parts.history.preview(request)
    has_conflicts = any(file.conflict for file in whole.effect.files)
    if has_conflicts or asked.leave_out or asked.with_jobs or asked.job_files:
        request = replace(
            request, leave_out=asked.leave_out, with_jobs=asked.with_jobs, job_files=asked.job_files
        )
        chosen = parts.history.preview(request, skips_conflicts=True)
    # Those of a job may be the owner's own saves, so they need a tick.
    listed = (*whole.effect.files, *whole.left, *whole.stuck, *chosen.skipped, *chosen.stuck)
    files = {file.name: file for file in listed}
    is_blocked = any(file.conflict for file in chosen.effect.files)
    included = {each.name: each for each in chosen.effect.files if not each.conflict}
    rows = [
        file_row(file) | {"included": name in included, "merged": name in chosen.merged}
        for name, file in (files | included).items()
    ]
    rows.sort(key=lambda row: (not row["conflict"], not row["during_job"], row["path"]))
    notices = [pair for pair in whole.effect.notices if pair[1].kind in _NOT_TAKEN_BACK]
    notices = [pair for pair in notices if pair[1].detail not in whole.git]
    running = running_rows(whole.effect) if asked.and_later or not asked.change else []
    return chosen.request, {
        "files": rows[:MOST_FILES],
        "git": notice_rows(pair for pair in chosen.effect.notices if pair[1].detail in chosen.git),
        "total": len(rows),
        "included": len(included),
        "of_jobs": sum(file.during_job for file in whole.left),
        # A change whose files are all as before can still be marked as undone.
        "possible": not is_blocked and bool(included or chosen.git or (asked.change and not rows)),
        "changes": len(chosen.changes),
        "carried_along": [change.id for change in chosen.carried_along],
        "notices": notice_rows(notices) + running,
        "fingerprint": _fingerprint(chosen),
    }


def _fingerprint(planned: UndoPreview) -> str:
    steps = [(file.moved_from, file.step) for file in planned.effect.files]
    return hashlib.sha256(ascii([steps, *map(str, planned.git)]).encode()).hexdigest()
