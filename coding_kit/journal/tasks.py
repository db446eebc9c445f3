"""Tasks: the changes and commands of one piece of work, by one client of one server."""

import json
import logging
import os
import re
import threading
import time
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from coding_kit.base import limits
from coding_kit.base.errors import Refusal
from coding_kit.base.messages import Message
from coding_kit.base.replies import clip, printable
from coding_kit.journal.changes import Change, State, Step, differ, folders_above, is_under, renamed
from coding_kit.journal.formats import reading_records
from coding_kit.journal.journal import Journal
from coding_kit.journal.store import Store
from coding_kit.journal.task_rows import TaskStart

TaskState = Literal["in_force", "partly_undone", "undone"]

_ID = re.compile(r"(?:task\s*t?|t)([0-9]{1,18})")
_UNREAD = State("file", "unread")
_CLIENT_CHARS = 60
_MOST_CLIENTS = 20
_MOST_OF_A_FOLDER = 4
_FEW_ROWS = 10
_COMMANDS = "SELECT time, line, directory, exit_code, timed_out, checks FROM task_commands"
_FAILING = "checks != '[]'"
_SETTLE = f"UPDATE task_commands SET checks = '[]' WHERE {_FAILING} AND time = ? AND line = ?"
_DROP_OLDEST = """DELETE FROM task_commands WHERE rowid IN (
    SELECT rowid FROM task_commands WHERE key = ? ORDER BY rowid DESC LIMIT -1 OFFSET ?
)"""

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
    # The journal holds them for as long as it has failed, and not passed since.
    checks: Sequence[str] = ()

    @property
    def ending(self) -> Message:
        if self.exit_code is not None:
            return Message("task.exit_code", code=self.exit_code)
        return Message("task.timed_out" if self.timed_out else "task.stopped")

    @property
    def failed(self) -> bool:
        return bool(self.exit_code) or self.timed_out

    def described(self, most: int = 1_000) -> str:
        """`pytest -q (in api): exit code 1`."""
        place = "" if self.directory == "." else f" (in {clip(self.directory, 80)})"
        return f"{clip(self.line, most)}{place}: {self.ending}"

    def covers(self, other: "Ran") -> bool:
        """Whether it checks all that the other does, as `pytest tests` does `pytest tests/a.py`."""
        if (self.directory, self.checks[:1]) != (other.directory, other.checks[:1]):
            return False
        wider = [word.removeprefix("./").rstrip("/") for word in self.checks[1:]]
        narrow = [word.removeprefix("./").replace("::", "/") for word in other.checks[1:]]
        inside = [any(is_under(n, w.replace("::", "/")) for w in wider) for n in narrow]
        return not wider or (bool(inside) and all(inside))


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
    # Anyone's, from its first change on or earlier.
    _undos: Sequence[Change] = field(repr=False)
    # The first change that the journal still holds.
    _oldest: int = field(repr=False)

    @property
    def id(self) -> str:
        return f"t{self.number}"

    @property
    def ended(self) -> float:
        return max([self.changes[-1].time, *(ran.time for ran in self.commands)])

    @cached_property
    def own(self) -> list[Change]:
        """Its changes, without the undos of what it has lost: taking one back would redo that."""
        oldest = self._oldest if self.lost else 0
        return [c for c in self.changes if all(n >= oldest for n in (*c.undoes, *c.partly_undoes))]

    @cached_property
    def work(self) -> list[Change]:
        """Those, without the undos that only take back others of them."""
        within = undos_within([change.number for change in self.own], self._undos)
        return [change for change in self.own if change.number not in within]

    @cached_property
    def state(self) -> TaskState:
        """What it took back by itself, and went on, does not make it partly undone."""
        undoable = [change for change in self.work if change.can_be_undone]
        if not self.work or (undoable and all(change.undone for change in undoable)):
            return "undone"
        others = [each for each in self._undos if each.task != self.number and not each.undone]
        whole = {number for each in others for number in each.undoes}
        partly = {number for each in others for number in each.partly_undoes}
        taken = (each.number in (whole if each.undone else partly) for each in undoable)
        return "partly_undone" if any(taken) else "in_force"

    @property
    def undone_note(self) -> str:
        return "" if self.state == "in_force" else self.state.replace("_", " ")

    @property
    def _standing(self) -> list[Change]:
        return self.work if self.state == "undone" else [c for c in self.work if not c.undone]

    @property
    def names(self) -> list[str]:
        """The files that it left changed. Those that are undone are left out, unless all are."""
        changes = [change for change in self._standing if change.names]
        changes = changes or (self.work if self.undone_note else [])
        return _net_names(step for change in changes for step in change.steps)

    @property
    def commits(self) -> list[str]:
        """Each as its short hash and subject, oldest first."""
        return [commit for change in self._standing for commit in commits_of(change)]

    @property
    def loss(self) -> Message | None:
        return Message("task.lost", id=self.id, n=self.lost) if self.lost else None


def _net_names(steps: Iterable[Step]) -> list[str]:
    """As a review has them: a moved file once, and none that is as it was. No disk is read."""
    # By its latest name, each from its first name and state to its last state.
    net: dict[str, Step] = {}
    for step in steps:
        if step.moved_to:
            inside = {name: net.pop(name) for name in [*net] if is_under(name, step.name)}
            inside.setdefault(step.name, Step(step.name, _UNREAD, _UNREAD))
            for name, each in inside.items():
                replaced = net.get(name := renamed(name, step.name, step.moved_to))
                is_new = replaced and replaced.before and not each.before
                net[name] = Step(name, replaced.before, each.after) if replaced and is_new else each
        else:
            first = net.get(step.name, step)
            net[step.name] = Step(first.name, first.before, step.after)
    # A command's rename is a deletion and a creation of one content.
    new = Counter(e.after.digest for e in net.values() if e.after and not e.before)
    old = Counter(e.before.digest for e in net.values() if e.before and not e.after)
    found: dict[str, Step] = {}
    for name, each in net.items():
        if each.before and not each.after:
            digest = each.before.digest
            if not (digest and not each.before.is_empty and new[digest] == old[digest] == 1):
                found.setdefault(each.name, each)
        elif differ(each.before, each.after) or (each.after and name != each.name):
            found[name] = each
    filled = {folder for name in found for folder in folders_above(name)}
    return [name for name, each in found.items() if not (each.on_folder and name in filled)]


def folded(names: Sequence[str]) -> list[str]:
    """Many files of one folder become `docs/ (40 files)`, so that the others are seen."""
    for depth in (None, 2, 1):
        folders = {name: "/".join(name.split("/")[:-1][:depth]) for name in names}
        inside = Counter(folders.values())
        many = {at: n for at, n in inside.items() if at and n > _MOST_OF_A_FOLDER}
        rows = {f"{at}/ ({many[at]:,} files)" if at in many else n: 0 for n, at in folders.items()}
        if len(rows) <= _FEW_ROWS:
            break
    return [*rows]


def commits_of(change: Change) -> list[str]:
    if change.commits:
        return [printable(clip(" ".join(commit), 160)) for commit in change.commits]
    # Before format 5, only a notice told of them.
    details = (notice.detail for notice in change.notices)
    return [each.fields["commit"] for each in details if each and each.kind == "refs.commit"]


def task_number(text: str) -> int | None:
    """If the text is an id such as t3."""
    typed = _ID.fullmatch(text.strip().lower())
    return int(typed[1]) if typed else None


class Tasks:
    def __init__(self, journal: Journal) -> None:
        self._journal, self._lock = journal, threading.Lock()
        # By client: its task, and the time of its latest call.
        self._open: dict[str, tuple[TaskStart, float]] = {}

    # ── This server's ──

    def of_call(self, client: str) -> TaskStart:
        """The task that a call of this client belongs to. Nothing is read or written."""
        now = time.time()
        with self._lock:
            task, latest = self._open.pop(client, (None, 0))
            if task is None or now - latest > limits.TASK_IDLE_SECONDS:
                name = printable(clip(" ".join(client.split()), _CLIENT_CHARS))
                task = TaskStart(os.urandom(8).hex(), now, name)
            self._open = dict([*self._open.items(), (client, (task, now))][-_MOST_CLIENTS:])
        return task

    def end(self, client: str) -> None:
        """Its next call starts another task. Jobs go on, and stay part of the one they began in."""
        with self._lock:
            self._open.pop(client, None)

    def add_command(self, task: TaskStart, ran: Ran) -> None:
        """Never fails."""
        row = (task.key, *ran[:-1], json.dumps(ran.checks if ran.failed else []))
        try:
            with self._journal.locked() as store, store.writing() as database:
                database.execute("INSERT INTO task_commands VALUES (?, ?, ?, ?, ?, ?, ?)", row)
                database.execute(_DROP_OLDEST, (task.key, limits.TASK_COMMANDS))
                if ran.checks and ran.exit_code == 0:
                    passed = filter(ran.covers, _commands(store, _FAILING))
                    database.executemany(_SETTLE, [(each.time, each.line) for each in passed])
        except (Refusal, OSError) as error:
            _log.error("A command was not entered in its task: %s", error)

    # ── Every server's ──

    def recent(self, most: int, before: int = 2**62) -> list[Task]:
        """Newest first, from the task before that number."""
        if not self._journal.exists():
            return []
        with self._journal.locked() as store:
            return read_tasks(store, most, before)

    def failed_check(self) -> Ran | None:
        """The latest that has not passed since. Its task may have changed nothing."""
        if not self._journal.exists():
            return None
        with self._journal.locked() as store:
            return next(iter(_commands(store, f"{_FAILING} ORDER BY time DESC LIMIT 1")), None)

    def named(self, text: str) -> Task | Change:
        """The change or the task with this id."""
        try:
            return self._journal.find(text)
        except Refusal as refusal:
            if refusal.message.kind != "journal.not_an_id":
                raise
        return self.find(text)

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


def read_tasks(store: Store, most: int, before: int) -> list[Task]:
    """Newest first."""
    finished = "SELECT 1 FROM changes WHERE task = tasks.number AND number NOT IN "
    finished += "(SELECT number FROM pending)"
    query = f"SELECT * FROM tasks WHERE EXISTS ({finished}) AND number < ? ORDER BY 1 DESC LIMIT ?"
    rows = store.database.execute(query, (before, most)).fetchall()
    if not rows:
        return []
    (oldest,) = store.database.execute("SELECT min(number) FROM changes").fetchone()
    later = "number > (SELECT min(number) FROM changes WHERE task >= ?)"
    undos = store.changes(f"{later} AND (undoes != '[]' OR partly_undoes != '[]')", rows[-1][0])
    return [
        Task(
            number,
            client,
            started,
            store.changes("task = ?", number)[::-1],
            _commands(store, "key = ? ORDER BY rowid", key),
            lost,
            undos[::-1],
            oldest,
        )
        for number, key, started, client, lost in rows
    ]


def undos_within(own: Collection[int], history: Iterable[Change]) -> set[int]:
    """The undos that take back only these changes, or other such undos. `history` ascends."""
    known, found = set(own), set()
    for change in history:
        if change.is_undo and known.issuperset([*change.undoes, *change.partly_undoes]):
            known.add(change.number)
            found.add(change.number)
    return found


def _commands(store: Store, condition: str, *values: object) -> list[Ran]:
    rows = store.database.execute(f"{_COMMANDS} WHERE {condition}", values)
    with reading_records():
        return [
            Ran(at, line, directory, code, bool(timed_out), json.loads(checks))
            for at, line, directory, code, timed_out, checks in rows
        ]
