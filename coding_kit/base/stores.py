"""Private files and versioned databases in the state folder."""

import json
import os
import sqlite3
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from coding_kit.base.errors import Refusal, refusing
from coding_kit.base.messages import Message

Migration = Sequence[str] | Callable[[sqlite3.Connection], None]

_BUSY_SECONDS = 30


def private_folder(path: Path) -> Path:
    """Create a folder, and any missing above it, for the owner's eyes only."""
    if not path.is_dir():
        if path.parent != path:
            private_folder(path.parent)
        with refusing(Message("store.create_folder", path=str(path))):
            path.mkdir(mode=0o700, exist_ok=True)
    return path


def replace_file(source: str | Path, target: str | Path, **dir_fds: int | None) -> None:
    """`os.replace`, which Windows refuses while a reader or a virus scanner has either open."""
    for pause in (0.01, 0.05, 0.2, 0.5) if os.name == "nt" else ():
        with suppress(PermissionError):
            return os.replace(source, target, **dir_fds)
        time.sleep(pause)
    return os.replace(source, target, **dir_fds)


def write_private(path: Path, data: bytes) -> None:
    """Replace a file in one step, readable by its owner alone."""
    private_folder(path.parent)
    with refusing(Message("store.write", path=str(path))):
        descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
        try:
            with open(descriptor, "wb") as file:
                file.write(data)
                file.flush()
                os.fsync(descriptor)
            replace_file(temporary, path)
        except BaseException:
            with suppress(OSError):
                os.unlink(temporary)
            raise


def write_record(path: Path, version: int, record: Mapping[str, Any]) -> None:
    """Store a small JSON object with its format version."""
    write_private(path, json.dumps({"format": version, **record}, indent=1).encode())


def read_record(path: Path, version: int) -> dict[str, Any] | None:
    """What `write_record` stored, or None if there is no such file."""
    with refusing(Message("store.read", path=str(path))):
        try:
            record = json.loads(path.read_bytes())
        except FileNotFoundError:
            return None
        except ValueError:
            record = None
    if not isinstance(record, dict) or not isinstance(record.get("format"), int):
        raise Refusal.of("store.damaged", path=str(path))
    _refuse_newer(path, record["format"], version)
    return record


def open_database(path: Path, migrations: Sequence[Migration]) -> sqlite3.Connection:
    """Open an SQLite store in autocommit and WAL mode, for use from any one thread at a time.

    `migrations[n]` is the statements or the function that take format n to n + 1, so the first
    creates the tables and the list's length is the current format version.
    """
    private_folder(path.parent)
    # Closing a second descriptor would drop the locks of a connection this process already has.
    with refusing(Message("store.create", path=str(path))), suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
    try:
        connection = sqlite3.connect(
            path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        try:
            _migrate(connection, path, migrations)
        except BaseException:
            connection.close()
            raise
    except sqlite3.Error as error:
        raise Refusal.of("store.cannot_open", path=str(path), error=str(error)) from error
    return connection


def _migrate(connection: sqlite3.Connection, path: Path, migrations: Sequence[Migration]) -> None:
    def version() -> int:
        found: int = connection.execute("PRAGMA user_version").fetchone()[0]
        _refuse_newer(path, found, len(migrations))
        return found

    current = version() == len(migrations)
    _use_wal(connection)
    if current:
        return
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        for migration in migrations[version() :]:
            if callable(migration):
                migration(connection)
            else:
                for statement in migration:
                    connection.execute(statement)
        connection.execute(f"PRAGMA user_version = {len(migrations)}")


def _use_wal(connection: sqlite3.Connection) -> None:
    # SQLite does not apply the busy timeout when two processes switch a new database at once.
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def _refuse_newer(path: Path, found: int, known: int) -> None:
    if found > known:
        raise Refusal.of("store.newer", path=str(path), found=found, known=known)
