"""Notice that a turn goes round in a circle of calls that gains nothing.

A step is old if the turn has had the same call, with the same reply, and the files as they are
now. Any other step is progress, and wipes the count. So a circle may have any length, and an edit
that flips back and forth is one.
"""

import json
import re
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import Protocol

from coding_apps.chat.conversation import Call, names_job
from coding_kit.journal.changes import NewChange

WARNING = (
    "[This is the third time that this call has given this reply, with the files the same. Once "
    "more ends the turn. A different call goes on, and so does an answer that says what is in the "
    "way.]"
)
ON_PURPOSE = (
    "[To repeat a command on purpose, as for a flaky test, one call takes every run: "
    'command="A" then=["A", "A"]. It stops at the first failure.]'
)
SKIPPED = "Not run: it would repeat an earlier call of this answer, which gained nothing."

# Times that a step comes again, with no progress in between.
_WARNED_AT, _ENDED_AT = 2, 3
# What differs between two runs of the same thing.
_INCIDENTAL = re.compile(
    r"""
    (?<![\w.])(?:\d+(?:[.,]\d+)?(?:\ ?(?:[nµμum]?s|secs?|(?:milli)?seconds?|mins?)\b|[hm](?=\ ?\d))
        \ ?)+                                                             # 1m 2.5s
    | \b(?:duration|elapsed|time|took)\w*["':=\ ]+\d+(?:\.\d+)?           # duration_ms: 41.2
    | (?<![\d:])\d\d?:\d\d:\d\d(?:[.,]\d+)? | \b1\d{9}(?:\d{3}|\.\d+)?\b  # the time of day
    | \b0x[0-9a-f]{6,} | \b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b  # an address, a UUID
    | \b[0-9a-f]{12,}\b | \bread_more\ id=\w+
    | \b[cjt]\d+\b                                                        # a change, job or task
    | (?:\b(?:pid|process|thread|seed|port)[:=\ ]+|\(node:|(?:localhost|127\.0\.0\.1):)\d+
    | \btmp[\w.-]{6,} | \bpytest-\d+
    """,
    re.IGNORECASE | re.VERBOSE,
)
# These show what files hold, in which nothing is incidental.
_EXACT = ("read_file", "search_code", "list_files")


class Job(Protocol):
    id: str
    title: str

    @property
    def finished(self) -> bool: ...


class Circles:
    """Of one turn."""

    def __init__(self) -> None:
        # What each name that the turn has changed holds now.
        self._files: dict[str, Hashable] = {}
        self._steps: set[int] = set()
        self._again: Counter[int] = Counter()
        self._warned: set[int] = set()
        self._awaited: set[str] = set()
        # Calls that the answer under way has repeated too often, which the model cannot know yet.
        self._spent: set[str] = set()
        self.is_hopeless = False

    def begin_answer(self) -> None:
        self._spent.clear()

    def skips(self, call: Call, jobs: Sequence[Job]) -> bool:
        return _what(call, jobs) in self._spent

    def add(self, call: Call, changes: Iterable[NewChange], jobs: Sequence[Job]) -> bool:
        """Enter a call that has its result. True if the model is to be warned now."""
        for change in changes:
            self._follow(change)
        what = _what(call, jobs)
        reply = call.result if call.name in _EXACT else _INCIDENTAL.sub("#", call.result)
        step = hash((what, reply, *call.images, frozenset(self._files.items())))
        if self._is_waiting(call, jobs) or step not in self._steps:
            self._steps.add(step)
            self._again.clear()
            self._spent.clear()
            self.is_hopeless = False
            return False
        self._again[step] += 1
        self.is_hopeless |= self._again[step] >= _ENDED_AT
        if self._again[step] < _WARNED_AT:
            return False
        self._spent.add(what)
        is_news = self._warned.isdisjoint(self._again)
        if is_news:
            self._warned.add(step)
        return is_news

    def _follow(self, change: NewChange) -> None:
        for step in change.steps:
            if step.moved_to:
                self._files[step.moved_to] = self._files.get(step.name, step.name)
            self._files[step.name] = step.after
        if change.commits:
            self._files[".git"] = change.commits[-1]

    def _is_waiting(self, call: Call, jobs: Sequence[Job]) -> bool:
        """The first wait for a job is a step like any other, or starting it anew would not show."""
        if call.name == "run_command" and str(call.arguments.get("command")).startswith("sleep "):
            return not all(job.finished for job in jobs)
        job = _job_of(call, jobs)
        if call.name != "wait_command" or call.is_error or not job or job.finished:
            return False
        was_awaited = job.id in self._awaited
        self._awaited.add(job.id)
        return was_awaited


def _job_of(call: Call, jobs: Sequence[Job]) -> Job | None:
    return next((job for job in jobs if names_job(call.arguments, job.id)), None)


def _what(call: Call, jobs: Sequence[Job]) -> str:
    """A call, without the ids that are new in each round. Its reply tells what they stood for."""
    arguments = dict(call.arguments)
    if job := _job_of(call, jobs):
        arguments["job"] = job.title
    arguments.pop({"undo_patch": "change", "read_more": "id"}.get(call.name, ""), None)
    return json.dumps([call.name, arguments], sort_keys=True)
