"""The journal's tables, format by format, and how damage to them shows."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from coding_kit.base.stores import Migration

# What parsing a damaged row can raise.
MALFORMED = (ValueError, LookupError, TypeError, AttributeError)


class _DamagedRecord(sqlite3.DatabaseError):
    sqlite_errorcode = sqlite3.SQLITE_CORRUPT


@contextmanager
def reading_records() -> Iterator[None]:
    """SQLite has no checksums, so damage may only show when a row's text is parsed."""
    try:
        yield
    except MALFORMED as error:
        raise _DamagedRecord("a record cannot be read") from error


def lenient_text(data: bytes) -> str:
    """SQLite's default fails on a damaged text with an error that does not say so."""
    return data.decode(errors="replace")


def _to_format_4(database: sqlite3.Connection) -> None:
    from coding_kit.journal import format_4

    database.text_factory = lenient_text
    with reading_records():
        format_4.migrate(database)


MIGRATIONS: list[Migration] = [
    [
        """CREATE TABLE changes (
            number INTEGER PRIMARY KEY AUTOINCREMENT, time REAL NOT NULL, summary TEXT NOT NULL,
            undone INTEGER NOT NULL, only_by_name INTEGER NOT NULL, undoes TEXT NOT NULL,
            steps TEXT NOT NULL
        )""",
        # At most one row: the change that is being applied. It is not history yet.
        """CREATE TABLE pending (
            number INTEGER PRIMARY KEY, token TEXT NOT NULL, reached INTEGER NOT NULL
        )""",
        "CREATE TABLE contents (digest TEXT NOT NULL UNIQUE, data BLOB NOT NULL)",
        "CREATE TABLE loose (digest TEXT PRIMARY KEY, until REAL NOT NULL) WITHOUT ROWID",
        "CREATE TABLE pins (owner TEXT PRIMARY KEY, time REAL NOT NULL, digests TEXT NOT NULL)",
    ],
    [
        "ALTER TABLE changes ADD COLUMN partly_undoes TEXT NOT NULL DEFAULT '[]'",
        "ALTER TABLE changes ADD COLUMN notices TEXT NOT NULL DEFAULT '[]'",
        # They held the contents of snapshots that lived in each server's memory.
        "DROP TABLE pins",
        """CREATE TABLE snapshot (
            name BLOB PRIMARY KEY, digest TEXT NOT NULL, entry TEXT NOT NULL
        ) WITHOUT ROWID""",
        """CREATE TABLE snapshot_info (
            version TEXT NOT NULL, mark INTEGER NOT NULL, time REAL NOT NULL,
            size INTEGER NOT NULL, unwatched TEXT NOT NULL
        )""",
        "CREATE TABLE commands (key TEXT PRIMARY KEY, record TEXT NOT NULL, digests TEXT NOT NULL)",
        # The newest change that the owner has reviewed, for a path and all below it.
        "CREATE TABLE reviewed (path BLOB PRIMARY KEY, number INTEGER NOT NULL)",
    ],
    [
        "ALTER TABLE changes ADD COLUMN server TEXT NOT NULL DEFAULT ''",
        "ALTER TABLE changes ADD COLUMN by_owner INTEGER NOT NULL DEFAULT 0",
        # Single rows of the review. From this format on, `reviewed` gets only the path ".".
        """CREATE TABLE keeps (
            at INTEGER NOT NULL, up_to INTEGER NOT NULL, names TEXT NOT NULL, met TEXT NOT NULL,
            ends_undo INTEGER NOT NULL
        )""",
    ],
    _to_format_4,
    ["ALTER TABLE changes ADD COLUMN git TEXT NOT NULL DEFAULT '[]'"],
]
