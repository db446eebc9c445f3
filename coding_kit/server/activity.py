"""The latest calls on a folder, and its pause, shared by every server that has the folder open."""

import json
import logging
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from coding_kit.base import limits
from coding_kit.base.errors import Refusal, refusing
from coding_kit.base.lists import items_in, strings_in
from coding_kit.base.messages import Message, listed, verbatim
from coding_kit.base.replies import clip, join_limited, printable
from coding_kit.base.stores import open_database, write_record

KEPT_CALLS = 1_000
_MOST_HOSTS = 200
# Far enough past the cut that a secret across it is masked whole.
_MASKED_CHARS = 5_000
# Calls are written in batches, off the path of any reply.
_FLUSH_SECONDS = 0.2
_MIGRATIONS = [
    [
        """CREATE TABLE calls (
            id INTEGER PRIMARY KEY AUTOINCREMENT, time REAL NOT NULL, seconds REAL NOT NULL,
            tool TEXT NOT NULL, target TEXT NOT NULL, outcome TEXT NOT NULL, transport TEXT NOT NULL
        )"""
    ],
    ["ALTER TABLE calls ADD COLUMN reason TEXT NOT NULL DEFAULT ''"],
    # From here on, a reason is a stored Message in `message`. Older ones stay English.
    ["ALTER TABLE calls ADD COLUMN message TEXT NOT NULL DEFAULT ''"],
]
_INSERT = "INSERT INTO calls VALUES (NULL, ?, ?, ?, ?, ?, ?, '', ?)"
_DROP_OLDEST = "DELETE FROM calls WHERE id <= (SELECT max(id) FROM calls) - ?"
# Never the arguments that can hold a file's text.
_TARGET_ARGUMENTS = (
    "url",
    "path",
    "source",
    "destination",
    "command",
    "job",
    "change",
    "only",
    "show",
)

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Call:
    id: int
    time: float
    seconds: float
    tool: str
    target: str
    outcome: str
    transport: str
    # Why it was refused, as the model was told; or the hosts that a command reached.
    reason: Message | None


class Activity:
    def __init__(self, folder: Path) -> None:
        self._path = folder / "activity.db"
        self._pause_file = folder / "paused.json"
        self._connection: sqlite3.Connection | None = None
        self._database_lock = threading.Lock()
        self._pending_lock = threading.Lock()
        self._pending: list[tuple[object, ...]] = []
        self._warned = False

    @property
    def paused(self) -> bool:
        return os.path.exists(self._pause_file)

    def set_paused(self, paused: bool) -> None:
        if paused:
            write_record(self._pause_file, 1, {"since": time.time()})
        else:
            with refusing(Message("store.remove", path=str(self._pause_file))):
                self._pause_file.unlink(missing_ok=True)

    def record(
        self,
        tool: str,
        arguments: Mapping[str, Any],
        outcome: str,
        started: float,
        transport: str,
        reason: Message | None = None,
        mask: Callable[[str], str] = str,
    ) -> None:
        target = printable(_target(arguments, mask))
        row = (started, time.time() - started, printable(clip(tool, 60)), target)
        message = json.dumps(reason.for_storing(mask).stored()) if reason else ""
        with self._pending_lock:
            self._pending.append((*row, outcome, transport, message))
            if len(self._pending) == 1:
                timer = threading.Timer(_FLUSH_SECONDS, self._flush)
                timer.daemon = True
                timer.start()

    def record_hosts(self, command: str, started: float, hosts: Sequence[str]) -> None:
        """A row of its own, since a job outlasts its call. The command is masked already."""
        reached = Message("network.reached", hosts=listed(hosts, _MOST_HOSTS))
        self.record("network", {"command": command}, "reached", started, "", reached)

    def latest(self, most: int = 100) -> list[Call]:
        """Newest first."""
        self._flush()
        with self._database_lock:
            rows = self._database().execute("SELECT * FROM calls ORDER BY id DESC LIMIT ?", (most,))
            return [*map(_call_from, rows)]

    def close(self) -> None:
        self._flush()
        with self._database_lock:
            if self._connection:
                self._connection.close()
                self._connection = None

    def _database(self) -> sqlite3.Connection:
        if self._connection is None:
            self._connection = open_database(self._path, _MIGRATIONS)
            self._connection.execute("PRAGMA synchronous = NORMAL")
        return self._connection

    def _flush(self) -> None:
        with self._database_lock:
            with self._pending_lock:
                rows, self._pending = self._pending, []
            if not rows:
                return
            try:
                with self._database() as database:
                    database.execute("BEGIN IMMEDIATE")
                    database.executemany(_INSERT, rows)
                    database.execute(_DROP_OLDEST, (KEPT_CALLS,))
            except (Refusal, sqlite3.Error) as error:
                # Reading a project must not depend on a writable state folder.
                if not self._warned:
                    _log.error("Calls are not being recorded: %s", error)
                self._warned = True


def _target(arguments: Mapping[str, Any], mask: Callable[[str], str]) -> str:
    """Every path and command of a call, up to the most that one may have."""
    names = [arguments.get(key) for key in _TARGET_ARGUMENTS]
    names += [*items_in(arguments.get("then")), *strings_in(arguments.get("paths"))]
    items = [*items_in(arguments.get("edits")), *items_in(arguments.get("files"))]
    names += [each.get("path") for each in items if isinstance(each, dict)]
    given = (name[:_MASKED_CHARS] for name in names if name and isinstance(name, str))
    texts = dict.fromkeys(clip(mask(name), 200) for name in given)
    return join_limited(list(texts), limits.EDITS)


def _call_from(row: Sequence[Any]) -> Call:
    *fields, english, message = row
    older = verbatim(english) if english else None
    fields.append(Message.load(json.loads(message)) if message else older)
    return Call(*fields)
