"""One folder's journal database, and the lock that all its servers share."""

import json
import os
import shutil
import sqlite3
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import filelock

from coding_kit.base.errors import Refusal, refusing
from coding_kit.base.messages import Message, for_json, verbatim
from coding_kit.base.replies import clip, printable, size
from coding_kit.base.stores import Migration, open_database, private_folder
from coding_kit.journal import format_4, large_contents, room
from coding_kit.journal.changes import Change, Keep, Step, digest_of, dump_steps, load_steps
from coding_kit.journal.notices import Notice

DATABASE = "journal.db"
# Starts the name of each folder that holds a damaged journal.
SET_ASIDE = "damaged-"
# Many clients give up on a call at 60 s.
LOCK_SECONDS = 45.0
BUSY = "Another change to this folder is still being written. Nothing was changed."
# Contents that nothing refers to yet are safe from pruning for this long.
LOOSE_SECONDS = 600
# SQLite copies a bound value twice, so anything larger is written in place.
_BOUND_BYTES = 1 << 20

_MIGRATIONS: list[Migration] = [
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
    lambda database: _to_format_4(database),
]
# What parsing a damaged row can raise.
MALFORMED = (ValueError, LookupError, TypeError, AttributeError)
_DAMAGE_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class WasDamaged(Refusal):
    """The journal has been set aside, and a new one begun."""


class _DamagedRecord(sqlite3.DatabaseError):
    sqlite_errorcode = sqlite3.SQLITE_CORRUPT


@contextmanager
def reading_records() -> Iterator[None]:
    """SQLite has no checksums, so damage may only show when a row's text is parsed."""
    try:
        yield
    except MALFORMED as error:
        raise _DamagedRecord("a record cannot be read") from error


def _to_format_4(database: sqlite3.Connection) -> None:
    with reading_records():
        format_4.migrate(database)


@dataclass(frozen=True)
class NewChange:
    summary: Message
    steps: Sequence[Step]
    only_by_name: bool = False
    undoes: Sequence[int] = ()
    partly_undoes: Sequence[int] = ()
    notices: Sequence[Notice] = ()
    by_owner: bool = False


@dataclass(frozen=True)
class Pending:
    change: Change
    # Part of the name of each of its temp files.
    token: str
    # No step from this index on has been started.
    reached: int


class Store:
    """Every method but `locked` and `close` is called inside `locked`."""

    def __init__(
        self, folder: Path, *, repairs: bool = True, on_open: Callable[[], None] = lambda: None
    ) -> None:
        """With `repairs`, a damaged database is set aside and a new one begun."""
        self.folder, self._repairs, self._on_open = folder, repairs, on_open
        self.large = large_contents.LargeContents(folder)
        # For the next reply.
        self.warnings: list[str] = []
        self.bytes_added = 0
        self._path = folder / DATABASE
        self._threads = threading.RLock()
        self._processes = filelock.FileLock(folder / "journal.lock", thread_local=False, mode=0o600)
        self._connection: sqlite3.Connection | None = None
        self._inode: int | None = None

    @contextmanager
    def locked(self, seconds: float = LOCK_SECONDS) -> Iterator[bool]:
        """Shut out other threads and processes. Gives False when nested."""
        if not self._threads.acquire(timeout=seconds):
            raise Refusal(BUSY)
        try:
            if self._processes.is_locked:
                yield False
                return
            private_folder(self.folder)
            with refusing(f"use the state folder {self.folder} (MCP_STATE_DIR names another)"):
                try:
                    self._processes.acquire(timeout=seconds, poll_interval=0.002)
                except filelock.Timeout:
                    raise Refusal(BUSY) from None
            try:
                self._connect_or_repair()
                yield True
            except (Refusal, sqlite3.Error) as error:
                if not (self._repairs and _is_damage(error)):
                    raise
                self._set_aside()
                raise WasDamaged("The journal was damaged. The same call works now.") from None
            finally:
                self._processes.release()
        except sqlite3.Error as error:
            raise Refusal(
                f"Cannot use the journal {self._path}: {error}. No change is made without it."
            ) from error
        finally:
            self._threads.release()

    def _connect_or_repair(self) -> None:
        try:
            self._connect()
        except (Refusal, sqlite3.Error) as error:
            if not (self._repairs and _is_damage(error)):
                raise
            self._set_aside()

    def _set_aside(self) -> None:
        with refusing(f"set the damaged journal {self._path} aside"):
            aside = self.folder / f"{SET_ASIDE}{time.strftime('%Y%m%d')}-{os.urandom(2).hex()}"
            private_folder(aside)
            # Closing would try to write the log into the damaged file.
            with suppress(OSError):
                shutil.copy(f"{self._path}-wal", aside)
            self.close()
            for path in (*self.folder.glob(f"{DATABASE}*"), self.folder / large_contents.FOLDER):
                with suppress(FileNotFoundError):
                    os.replace(path, aside / path.name)
        self._connect()
        notice = Notice("damaged", (), verbatim(str(aside)))
        self.warnings.append(notice.text)
        with self.writing():
            self.add(NewChange(Message("change.set_aside"), [], True, notices=[notice]))

    def _connect(self) -> None:
        # Had someone cleared the state folder, the old connection would record into nothing.
        if self._connection and self._path.exists() and os.stat(self._path).st_ino == self._inode:
            return
        self.close()
        self._connection = database = open_database(self._path, _MIGRATIONS)
        self._inode = os.stat(self._path).st_ino
        # The default fails on a damaged text with an error that does not say so.
        database.text_factory = lambda data: data.decode(errors="replace")
        database.execute("PRAGMA synchronous = NORMAL")
        database.execute("PRAGMA journal_size_limit = 8000000")
        if not database.execute("PRAGMA auto_vacuum").fetchone()[0]:
            database.execute("PRAGMA auto_vacuum = INCREMENTAL")
            database.execute("VACUUM")
        # Damage that shows here costs no call.
        self.pending()
        # Format 1 kept its snapshot there.
        with suppress(OSError):
            os.unlink(self.folder / "snapshot.json")
        self._on_open()

    def close(self) -> None:
        with self._threads:
            if self._connection:
                self._connection.close()
                self._connection = None

    @property
    def database(self) -> sqlite3.Connection:
        assert self._connection is not None
        return self._connection

    @contextmanager
    def writing(self, *, durable: bool = False) -> Iterator[sqlite3.Connection]:
        """One transaction. Any survives a killed process; a durable one survives power loss."""
        database = self.database
        if durable:
            database.execute("PRAGMA synchronous = FULL")
        try:
            with database:
                database.execute("BEGIN IMMEDIATE")
                yield database
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_FULL:
                self._give_room_back()
            raise
        finally:
            if durable:
                database.execute("PRAGMA synchronous = NORMAL")

    def _give_room_back(self) -> None:
        """The log keeps the length that a failed transaction gave it. Emptying it takes room."""
        room.give_up(self.folder)
        with suppress(sqlite3.Error):
            self.database.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def has(self, digest: str) -> bool:
        query = "SELECT 1 FROM contents WHERE digest = ?"
        return bool(self.database.execute(query, (digest,)).fetchone()) or self.large.has(digest)

    def held_digests(self) -> set[str]:
        small = {row[0] for row in self.database.execute("SELECT digest FROM contents")}
        return small | self.large.statuses().keys()

    def content(self, digest: str, most: int | None = None) -> bytes | None:
        """The bytes, or None if they are gone, damaged, or in a file of over `most` bytes."""
        data = self.small_content(digest)
        if data is None and (most is None or (self.large.size(digest) or 0) <= most):
            return _verified(self.large.read(digest), digest)
        return data

    def small_content(self, digest: str) -> bytes | None:
        """The same, of what is in the database itself."""
        short = "CASE WHEN length(data) <= ? THEN data END"
        query = f"SELECT rowid, {short} FROM contents WHERE digest = ?"
        row, data = self.database.execute(query, (_BOUND_BYTES, digest)).fetchone() or (None, None)
        if row is not None and data is None:
            with self.database.blobopen("contents", "data", row, readonly=True) as blob:
                data = blob.read()
        return _verified(data, digest)

    def _add_contents(self, contents: Mapping[str, bytes]) -> None:
        new = {digest: data for digest, data in contents.items() if not self.has(digest)}
        if (length := sum(map(len, new.values()))) > _BOUND_BYTES:
            try:
                # They are written to the log, and from there to the database.
                room.require(self.folder, 2 * length)
            except OSError:
                raise Refusal(
                    f"The disk has no room for the copy of {size(length)} that undo needs. Nothing "
                    "was changed. The owner can free some room, or do this by hand."
                ) from None
        for digest, data in new.items():
            self._add_content(digest, data)

    def _add_content(self, digest: str, data: bytes) -> None:
        self.bytes_added += len(data)
        if len(data) <= _BOUND_BYTES:
            self.database.execute("INSERT INTO contents VALUES (?, ?)", (digest, data))
            return
        insert = "INSERT INTO contents VALUES (?, zeroblob(?))"
        row = self.database.execute(insert, (digest, len(data))).lastrowid or 0
        with self.database.blobopen("contents", "data", row) as blob:
            blob.write(data)

    def keep(self, contents: Iterable[tuple[str, bytes]]) -> None:
        until, by_digest = time.time() + LOOSE_SECONDS, dict(contents)
        with self.writing() as database:
            self._add_contents(by_digest)
            for digest in by_digest:
                database.execute("INSERT OR REPLACE INTO loose VALUES (?, ?)", (digest, until))

    def reviewed(self) -> int:
        """The newest change of the last keep of everything."""
        query = "SELECT number FROM reviewed WHERE path = ?"
        return int((self.database.execute(query, (b".",)).fetchone() or [0])[0])

    def keeps(self) -> list[Keep]:
        """Of single paths since then, oldest first."""
        older = self.database.execute("SELECT path, number FROM reviewed WHERE path != ?", (b".",))
        found = [Keep(number, number, below=os.fsdecode(path)) for path, number in older]
        rows = self.database.execute("SELECT * FROM keeps ORDER BY rowid")
        with reading_records():
            return found + [
                Keep(at, up_to, json.loads(names), json.loads(met), bool(ends_undo))
                for at, up_to, names, met, ends_undo in rows
            ]

    def add_keep(self, keep: Keep) -> None:
        with self.writing() as database:
            values = (keep.at, keep.up_to, json.dumps(keep.names), json.dumps(keep.met))
            database.execute("INSERT INTO keeps VALUES (?, ?, ?, ?, ?)", (*values, keep.ends_undo))

    def mark_reviewed(self, number: int) -> None:
        with self.writing() as database:
            number = max(number, self.reviewed())
            database.execute("DELETE FROM reviewed WHERE number <= ?", (number,))
            database.execute("DELETE FROM keeps WHERE up_to <= ?", (number,))
            database.execute("INSERT INTO reviewed VALUES (?, ?)", (b".", number))

    def add_notices(self, change: Change, notices: Sequence[Notice]) -> None:
        with self.writing() as database:
            values = (json.dumps([*change.notices, *notices], default=for_json), change.number)
            database.execute("UPDATE changes SET notices = ? WHERE number = ?", values)

    def changes(self, condition: str = "1", *values: object, most: int = -1) -> list[Change]:
        """Finished changes, newest first."""
        finished = "number NOT IN (SELECT number FROM pending)"
        return self._select(f"{finished} AND {condition}", values, most)

    def _select(self, condition: str, values: Sequence[object], most: int) -> list[Change]:
        query = f"SELECT * FROM changes WHERE {condition} ORDER BY number DESC LIMIT ?"
        with reading_records():
            return [_change_from(*row) for row in self.database.execute(query, (*values, most))]

    def is_undone(self, number: int) -> bool:
        query = "SELECT 1 FROM changes WHERE number = ? AND undone"
        return bool(self.database.execute(query, (number,)).fetchone())

    def has_changes(self) -> bool:
        return bool(self.database.execute("SELECT 1 FROM changes LIMIT 1").fetchone())

    def last_number(self) -> int:
        row = self.database.execute("SELECT seq FROM sqlite_sequence").fetchone()
        return row[0] if row else 0

    def add(self, new: NewChange, server: str = "") -> Change:
        now, summary = time.time(), new.summary.with_texts(lambda text: clip(printable(text), 200))
        lists = (new.undoes, new.partly_undoes, new.notices)
        said, undoes, partly, notices = (
            json.dumps(each, default=for_json) for each in (summary, *lists)
        )
        steps, maker = dump_steps(new.steps), (server, new.by_owner)
        number = self.database.execute(
            "INSERT INTO changes VALUES (NULL, ?, ?, 0, ?, ?, ?, ?, ?, ?, ?)",
            (now, said, new.only_by_name, undoes, steps, partly, notices, *maker),
        ).lastrowid
        return Change(number or 0, now, summary, new.steps, False, new.only_by_name, *lists, *maker)

    def begin(self, change: Change, contents: Mapping[str, bytes], reached: int) -> Pending:
        """Mark a change as pending, in the transaction that adds it."""
        self._add_contents(contents)
        token = os.urandom(6).hex()
        self.database.execute(
            "INSERT INTO pending VALUES (?, ?, ?)", (change.number, token, reached)
        )
        return Pending(change, token, reached)

    def pending(self) -> Pending | None:
        if not (row := self.database.execute("SELECT * FROM pending").fetchone()):
            return None
        with reading_records():
            return Pending(self._select("number = ?", row[:1], 1)[0], *row[1:])

    def reach(self, reached: int, *, durable: bool) -> None:
        with self.writing(durable=durable) as database:
            database.execute("UPDATE pending SET reached = ?", (reached,))

    def finish(self, change: Change, steps: Sequence[Step]) -> None:
        """Make the pending change history, with its steps as they turned out."""
        with self.writing() as database:
            database.execute("DELETE FROM pending")
            if steps != change.steps:
                update = "UPDATE changes SET steps = ? WHERE number = ?"
                database.execute(update, (dump_steps(steps), change.number))
            # Taking back an undo puts its changes in force again, and so on down the chain.
            flipped = list(change.undoes)
            while flipped:
                number = (flipped.pop(),)
                database.execute("UPDATE changes SET undone = NOT undone WHERE number = ?", number)
                for row in database.execute("SELECT undoes FROM changes WHERE number = ?", number):
                    flipped += json.loads(row[0])

    def abandon(self, change: Change) -> None:
        with self.writing() as database:
            database.execute("DELETE FROM pending")
            database.execute("DELETE FROM changes WHERE number = ?", (change.number,))


def _verified(data: object, digest: str) -> bytes | None:
    return data if isinstance(data, bytes) and digest_of(data) == digest else None


def _change_from(
    number: int, at: float, summary: str, undone: int, by_name: int, *texts: str
) -> Change:
    undoes, steps, partly_undoes, notices, server, by_owner = texts
    return Change(
        number,
        at,
        Message.load(json.loads(summary)),
        load_steps(steps),
        bool(undone),
        bool(by_name),
        json.loads(undoes),
        json.loads(partly_undoes),
        [Notice.load(fields) for fields in json.loads(notices)],
        server,
        bool(by_owner),
    )


def _is_damage(error: BaseException) -> bool:
    code = getattr(error.__cause__ if isinstance(error, Refusal) else error, "sqlite_errorcode", 0)
    return code & 0xFF in _DAMAGE_CODES
