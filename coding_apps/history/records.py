"""What `--json` prints. Programs rely on these keys, so they are only ever added to."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from coding_kit import grants
from coding_kit.journal.changes import Change
from coding_kit.journal.connection import DATABASE
from coding_kit.journal.tasks import Task
from coding_kit.processes.job_registry import jobs_folder, running_jobs
from coding_kit.server.parts import Parts
from coding_kit.undo import LineCounts, NetEffect, NetFile

_FORMAT = 1


def print_record(parts: Parts, fields: Mapping[str, Any]) -> None:
    # ASCII, so that it survives any code page, and names that are not UTF-8.
    print(json.dumps({"format": _FORMAT, "folder": str(parts.workspace.root), **fields}))


def effect_fields(parts: Parts, effect: NetEffect) -> dict[str, Any]:
    return {
        "newest": f"c{effect.newest}" if effect.newest else None,
        "files": file_records(parts, effect, effect.files),
        "notices": [
            {"change": change.id, "kind": notice.kind, "text": notice.text}
            for change, notice in effect.notices
        ],
        "running": [*effect.running],
    }


def task_fields(task: Task) -> dict[str, Any]:
    return {
        "id": task.id,
        "client": task.client or None,
        "started": task.started,
        "ended": task.ended,
        "state": task.state,
        "changes": [change.id for change in task.changes],
        "lost": task.lost,
        "paths": task.names,
        "commits": task.commits,
        "commands": [
            {
                "command": ran.line,
                "directory": ran.directory,
                "exit_code": ran.exit_code,
                "timed_out": ran.timed_out,
            }
            for ran in task.commands
        ],
    }


def change_fields(change: Change) -> dict[str, Any]:
    return {
        "id": change.id,
        "task": f"t{change.task}" if change.task else None,
        "time": change.time,
        "summary": str(change.summary),
        "undone": change.undone,
        "paths": change.names,
    }


def files_to_watch(parts: Parts) -> list[str]:
    """One of them is written whenever the journal, the waiting refusals or the jobs change."""
    journal = parts.workspace.state_dir / DATABASE
    others = grants.requests_path(parts.workspace), jobs_folder(parts.workspace.state_dir)
    return [str(journal), f"{journal}-wal", *map(str, others)]


def job_records(parts: Parts) -> list[dict[str, Any]]:
    return [
        {"key": job.key, "command": job.command, "started": job.started}
        for job in running_jobs(parts.workspace.state_dir)
    ]


def file_records(parts: Parts, effect: NetEffect, files: Sequence[NetFile]) -> list[dict[str, Any]]:
    counted = zip(files, parts.history.line_counts(effect, files), strict=True)
    return [_file_fields(parts, file, counts) for file, counts in counted]


def _file_fields(parts: Parts, file: NetFile, counts: LineCounts) -> dict[str, Any]:
    added, removed = counts or (None, None)
    return {
        "path": file.name,
        "kind": file.kind,
        "verb": file.verb,
        "moved_from": file.moved_from or None,
        "added": added,
        "removed": removed,
        "hidden": parts.workspace.rules.is_hidden(file.name),
        "during_job": file.during_job,
        "output": file.output or None,
        "gone": file.is_gone,
        "edited_by_owner": bool(file.own_edits),
        "conflict": str(file.conflict) if file.conflict else None,
        "changes": [change.id for change in file.changes],
    }
