"""The journal's rows for tasks: their tables, how one gets its id, and when it leaves."""

import json
import sqlite3
from typing import NamedTuple

from coding_kit.base import limits


class TaskStart(NamedTuple):
    """Stands for a task from its first call on. Only its first change gives it an id."""

    key: str
    time: float
    client: str


def number_of(database: sqlite3.Connection, start: TaskStart) -> int:
    """In the transaction that adds a change of that task."""
    if row := database.execute("SELECT number FROM tasks WHERE key = ?", (start.key,)).fetchone():
        return int(row[0])
    return database.execute("INSERT INTO tasks VALUES (NULL, ?, ?, ?, 0)", start).lastrowid or 0


def count_as_lost(database: sqlite3.Connection, change: int) -> None:
    """Before the change is dropped."""
    its_task = "SELECT task FROM changes WHERE number = ?"
    database.execute(f"UPDATE tasks SET lost = lost + 1 WHERE number = ({its_task})", (change,))


def prune(database: sqlite3.Connection, oldest: float) -> None:
    """A task leaves with its last change. The commands of one that has none leave by age."""
    empty = "FROM tasks WHERE number NOT IN (SELECT task FROM changes)"
    database.execute(f"DELETE FROM task_commands WHERE key IN (SELECT key {empty} AND lost)")
    database.execute(f"DELETE {empty}")
    has_no_id = "key NOT IN (SELECT key FROM tasks)"
    database.execute(f"DELETE FROM task_commands WHERE {has_no_id} AND time < ?", (oldest,))


def migrate(database: sqlite3.Connection) -> None:
    """Older changes make a task for each server and stretch of work. Undos may be the owner's."""
    for statement in (
        """CREATE TABLE tasks (
            number INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT NOT NULL UNIQUE, time REAL NOT NULL,
            client TEXT NOT NULL, lost INTEGER NOT NULL
        )""",
        """CREATE TABLE task_commands (
            key TEXT NOT NULL, time REAL NOT NULL, line TEXT NOT NULL, directory TEXT NOT NULL,
            exit_code INTEGER, timed_out INTEGER NOT NULL, checks TEXT NOT NULL
        )""",
        "CREATE INDEX commands_of_task ON task_commands (key)",
        "CREATE INDEX failing_checks ON task_commands (time) WHERE checks != '[]'",
        "ALTER TABLE changes ADD COLUMN task INTEGER NOT NULL DEFAULT 0",
        "CREATE INDEX changes_of_task ON changes (task)",
    ):
        database.execute(statement)
    rows = database.execute(
        "SELECT number, time, server, summary FROM changes "
        "WHERE undoes = '[]' AND partly_undoes = '[]' ORDER BY number"
    )
    latest: dict[str, tuple[int, float]] = {}
    for number, at, server, summary in rows.fetchall():
        if json.loads(summary)["kind"] in ("change.make_room", "change.set_aside"):
            continue
        task, last = latest.get(server, (0, 0))
        if not task or at - last > limits.TASK_IDLE_SECONDS:
            task = number_of(database, TaskStart(f"c{number}", at, ""))
        latest[server] = task, at
        database.execute("UPDATE changes SET task = ? WHERE number = ?", (task, number))
