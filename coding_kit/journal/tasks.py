"""Tasks: the changes and commands of one piece of work, by one client of one server."""

import json
import logging
import os
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from coding_kit.base import limits
from coding_kit.base.errors import Refusal
from coding_kit.base.messages import Message
from coding_kit.base.replies import clip, printable
from coding_kit.journal.changes import Change
from coding_kit.journal.formats import reading_records
from coding_kit.journal.journal import Journal
from coding_kit.journal.store import Store
from coding_kit.journal.task_rows import TaskStart

TaskState = Literal["in_force", "partly_undone", "undone"]

_ID = re.compile(r"(?:task\s*t?|t)([0-9]{1,18})")
_CLIENT_CHARS = 60
_MOST_CLIENTS = 20
_COMMANDS = "SELECT time, line, directory, exit_code, timed_out, checks FROM task_commands"

_log = logging.getLogger(__name__)


class Ran(NamedTuple):
    """A command that has ended. Its texts are masked."""

    time: float
    line: str
    directory: str
    # None if it was stopped.
    exit_code: int | None
    timed_out: bool = False
    # If it tests, lints or builds: its program and goal, then the arguments that narrow it.
    checks: Sequence[str] = ()

    @property
    def ending(self) -> Message:
        if self.exit_code is not None:
            return Message("task.exit_code", code=self.exit_code)
        return Message("task.timed_out" if self.timed_out else "task.stopped")

    @property
    def failed(self) -> bool:
        return bool(self.exit_code) or self.timed_out


@dataclass(frozen=True)
class Task:
    number: int
    # As the client names itself; empty if it did not.
    client: str
    started: float
    # Both oldest first.
    changes: Sequence[Change]
    commands: Sequence[Ran]
    # How many of its changes the journal no longer holds.
    lost: int
    # Whether an undo that is not its own has taken back some of it.
    is_touched: bool

    @property
    def id(self) -> str:
        return f"t{self.number}"

    @property
    def ended(self) -> float:
        return max([self.changes[-1].time, *(ran.time for ran in self.commands)])

    @property
    def work(self) -> list[Change]:
        """Its changes, without the undos that only take back others of them."""
        own = {change.number for change in self.changes}
        return [
            change
            for change in self.changes
            if not (change.is_undo and own.issuperset([*change.undoes, *change.partly_undoes]))
        ]

    @property
    def state(self) -> TaskState:
        undoable = [change for change in self.work if change.steps]
        if undoable and all(change.undone for change in undoable):
            return "undone"
        return "partly_undone" if self.is_touched else "in_force"

    @property
    def _standing(self) -> list[Change]:
        return self.work if self.state == "undone" else [c for c in self.work if not c.undone]

    @property
    def names(self) -> list[str]:
        """The files that it touched. What is undone is left out, unless all is."""
        return list(dict.fromkeys(name for change in self._standing for name in change.names))

    @property
    def commits(self) -> list[str]:
        """Each as its short hash and subject, oldest first."""
        details = (notice.detail for change in self._standing for notice in change.notices)
        return [each.fields["commit"] for each in details if each and each.kind == "refs.commit"]


def task_number(text: str) -> int | None:
    """If the text is an id such as t3."""
    typed = _ID.fullmatch(text.strip().lower())
    return int(typed[1]) if typed else None


class Tasks:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        # By client: its task, and the time of its latest call.
        self._open: dict[str, tuple[TaskStart, float]] = {}

    # ── This server's ──

    def of_call(self, client: str) -> TaskStart:
        """The task that a call of this client belongs to. Nothing is read or written."""
        client, now = printable(clip(client.strip(), _CLIENT_CHARS)), time.time()
        task, latest = self._open.pop(client, (None, 0))
        if task is None or now - latest > limits.TASK_IDLE_SECONDS:
            task = TaskStart(os.urandom(8).hex(), now, client)
        self._open = dict([*self._open.items(), (client, (task, now))][-_MOST_CLIENTS:])
        return task

    def end(self, task: TaskStart | None) -> None:
        """Its client's next call starts another. Its jobs go on, and stay part of it."""
        if task:
            self._open.pop(task.client, None)

    def add_command(self, task: TaskStart, ran: Ran) -> None:
        """Never fails."""
        row = (task.key, *ran[:-1], json.dumps(ran.checks))
        newest = "SELECT rowid FROM task_commands WHERE key = ?1 ORDER BY rowid DESC LIMIT ?2"
        try:
            with self._journal.locked() as store, store.writing() as database:
                database.execute("INSERT INTO task_commands VALUES (?, ?, ?, ?, ?, ?, ?)", row)
                database.execute(
                    f"DELETE FROM task_commands WHERE key = ?1 AND rowid NOT IN ({newest})",
                    (task.key, limits.TASK_COMMANDS),
                )
        except (Refusal, OSError) as error:
            _log.error("A command was not entered in its task: %s", error)

    # ── Every server's ──

    def recent(self, most: int, before: int = 2**62) -> list[Task]:
        """Newest first, from the task before that number."""
        if not self._journal.exists():
            return []
        with self._journal.locked() as store:
            return read_tasks(store, "number < ?", before, most=most)

    def find(self, text: str) -> Task:
        """The task with this id."""
        if (number := task_number(text)) is None:
            raise Refusal.of("task.not_an_id", text=clip(printable(text), 40))
        found = self.recent(1, number + 1)
        if found and found[0].number == number:
            return found[0]
        if not (newest := self.recent(1)):
            raise Refusal.of("task.none")
        days = limits.JOURNAL_DAYS
        raise Refusal.of("task.not_found", number=number, newest=newest[0].id, days=days)


def read_tasks(store: Store, condition: str, *values: object, most: int = -1) -> list[Task]:
    """Newest first."""
    finished = "SELECT 1 FROM changes WHERE task = tasks.number AND number NOT IN "
    finished += "(SELECT number FROM pending)"
    query = f"SELECT * FROM tasks WHERE EXISTS ({finished}) AND {condition} ORDER BY 1 DESC LIMIT ?"
    rows = store.database.execute(query, (*values, most)).fetchall()
    with reading_records():
        touched = _touched_by_others(store, rows[-1][0]) if rows else set()
        return [
            Task(
                number,
                client,
                started,
                store.changes("task = ?", number)[::-1],
                _commands(store, "key = ? ORDER BY time", key),
                lost,
                number in touched,
            )
            for number, key, started, client, lost in rows
        ]


def _touched_by_others(store: Store, oldest: int) -> set[int]:
    """The tasks, from that one on, of which an undo from outside holds something back."""
    rows = store.database.execute(
        """SELECT DISTINCT taken.task FROM changes AS undo,
            json_each(json_array(json(undo.undoes), json(undo.partly_undoes))) AS list,
            json_each(list.value) AS each, changes AS taken
        WHERE undo.number > (SELECT min(number) FROM changes WHERE task = ?) AND NOT undo.undone
            AND taken.number = each.value AND taken.task != undo.task
            AND (taken.undone OR list.key = 1)""",
        (oldest,),
    )
    return {row[0] for row in rows}


def _commands(store: Store, condition: str, *values: Any) -> list[Ran]:
    rows = store.database.execute(f"{_COMMANDS} WHERE {condition}", values)
    return [
        Ran(at, line, directory, code, bool(timed_out), json.loads(checks))
        for at, line, directory, code, timed_out, checks in rows
    ]
