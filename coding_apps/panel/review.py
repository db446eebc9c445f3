"""A review for the page: its files, each file's diff, and the owner's Viewed marks.

It is of one task, or with no task of all since the last keep.
"""

import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from coding_apps.panel.diffs import Extent, diff_view
from coding_apps.panel.history import file_row, notice_rows, running_rows, task_row
from coding_apps.panel.pictures import Pictures
from coding_kit.base.errors import Refusal
from coding_kit.base.stores import read_record, write_record
from coding_kit.journal.tasks import Task
from coding_kit.server.parts import Parts
from coding_kit.undo import LineCounts, NetEffect, NetFile, has_hunks_to_undo, version_of

_VIEWED_FILE, _VIEWED_FORMAT, _MOST_VIEWED = "viewed.json", 1, 10_000
_COUNTED_AT_ONCE, _REST_SECONDS = 100, 0.03


@dataclass(frozen=True)
class _Listed:
    parts: Parts
    task: Task | None
    effect: NetEffect
    # Both by version.
    files: dict[str, NetFile]
    counts: dict[str, LineCounts]

    def count_more(self) -> bool:
        """Whether files are left after these. The model's edits wait meanwhile, so they are few."""
        left = [version for version in self.files if version not in self.counts]
        files = [self.files[version] for version in left[:_COUNTED_AT_ONCE]]
        self.counts.update(
            zip(left, self.parts.history.line_counts(self.effect, files), strict=False)
        )
        return len(left) > len(files)


class Review:
    """Listing reads every changed file, so all else is drawn from the list that the page has."""

    def __init__(self, pictures: Pictures) -> None:
        self._pictures = pictures
        # The latest of a task, and of all since the last keep.
        self._latest: dict[bool, _Listed] = {}
        self._marking = threading.Lock()

    def _list(self, parts: Parts, task_id: str) -> _Listed:
        parts.recover()
        task = parts.tasks.find(task_id) if task_id else None
        effect = parts.history.of_task(task) if task else parts.history.unreviewed()
        files, earlier = (
            {version_of(file): file for file in effect.files},
            self._latest.get(bool(task)),
        )
        counts = {v: earlier.counts[v] for v in files if earlier and v in earlier.counts}
        self._latest[bool(task)] = listed = _Listed(parts, task, effect, files, counts)
        return listed

    def _listed(self, parts: Parts, task_id: str) -> _Listed:
        listed = self._latest.get(bool(task_id))
        if listed and listed.parts is parts and (not listed.task or listed.task.id == task_id):
            return listed
        return self._list(parts, task_id)

    def files(self, parts: Parts, task_id: str) -> dict[str, Any]:
        """With `uncounted`, `counts` has the lines of the later files."""
        listed, viewed = self._list(parts, task_id), set[str]()
        effect, task, is_uncounted = listed.effect, listed.task, listed.count_more()
        with suppress(Refusal):
            viewed.update(_viewed(parts))
        return {
            "files": [
                file_row(file)
                | {
                    "lines": listed.counts.get(version),
                    "changes": [change.id for change in file.changes],
                    "version": version,
                    "viewed": version in viewed,
                    "undoes_hunks": not task and has_hunks_to_undo(file),
                }
                for version, file in listed.files.items()
            ],
            "notices": notice_rows(effect.notices) + running_rows(effect),
            "newest": effect.newest,
            "task": task and task_row(task),
            "uncounted": is_uncounted,
        }

    def counts(self, parts: Parts, task_id: str) -> dict[str, Any]:
        listed = self._listed(parts, task_id)
        while listed.count_more():
            # Long enough for another server that waits for the journal to get its turn.
            time.sleep(_REST_SECONDS)
        return listed.counts

    def diff(self, parts: Parts, task_id: str, version: str, extent: Extent) -> dict[str, Any]:
        if version not in (listed := self._listed(parts, task_id)).files:
            listed = self._list(parts, task_id)
        if (file := listed.files.get(version)) is None:
            raise Refusal.of("panel.changed_since")
        effect = listed.effect
        pictures = self._pictures.of(parts.journal, file.step, effect.contents, file.other_names)
        return diff_view([*pictures, *parts.history.differences(effect, file)], extent)

    def mark(self, parts: Parts, version: str, is_viewed: bool) -> None:
        """The mark is on one version of a file, so it falls when the file changes again."""
        with self._marking:
            marks = [each for each in _viewed(parts) if each != version] + [version] * is_viewed
            path = parts.workspace.state_dir / _VIEWED_FILE
            write_record(path, _VIEWED_FORMAT, {"viewed": marks[-_MOST_VIEWED:]})


def _viewed(parts: Parts) -> list[str]:
    """Oldest first."""
    record = read_record(parts.workspace.state_dir / _VIEWED_FILE, _VIEWED_FORMAT) or {}
    marks = record.get("viewed")
    return [*map(str, marks)] if isinstance(marks, list) else []
