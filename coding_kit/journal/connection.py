"""One folder's journal database, and the lock that all its servers share."""

import os
import shutil
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

import filelock

from coding_kit.base.errors import Refusal, refusing
from coding_kit.base.messages import Message
from coding_kit.base.stores import open_database, private_folder
from coding_kit.journal import formats, room

DATABASE = "journal.db"
# Holds the contents that are too large for it.
LARGE_FOLDER = "contents"
# Starts the name of each folder that holds a damaged journal.
SET_ASIDE = "damaged-"
# Many clients give up on a call at 60 s.
_LOCK_SECONDS = 45.0


class WasDamaged(Refusal):
    """The journal has been set aside, and a new one begun."""


def acquire(
    lock: filelock.BaseFileLock, seconds: float = _LOCK_SECONDS
) -> AbstractContextManager[object]:
    try:
        return lock.acquire(timeout=seconds, poll_interval=0.002)
    except filelock.Timeout:
        raise Refusal.of("journal.busy") from None


class Database:
    """Every method but `locked` and `close` is called inside `locked`."""

    def __init__(self, folder: Path, root: Path | None = None) -> None:
        """`root` is given for a server's own project. Only then is a damaged database replaced."""
        self.folder, self._root, self._path = folder, root, folder / DATABASE
        self._threads = threading.RLock()
        self._processes = filelock.FileLock(folder / "journal.lock", thread_local=False, mode=0o600)
        self._connection: sqlite3.Connection | None = None
        self._inode: int | None = None

    @contextmanager
    def locked(self, seconds: float = _LOCK_SECONDS) -> Iterator[bool]:
        """Shut out other threads and processes. Gives False when nested."""
        if not self._threads.acquire(timeout=seconds):
            raise Refusal.of("journal.busy")
        try:
            if self._processes.is_locked:
                yield False
                return
            private_folder(self.folder)
            with refusing(Message("journal.use_folder", path=str(self.folder))):
                held = acquire(self._processes, seconds)
            with held:
                # Were the state folder cleared, the old connection would record into nothing.
                is_open = self._connection is not None and self._path.exists()
                if not is_open or os.stat(self._path).st_ino != self._inode:
                    with self._repairing():
                        self._connect()
                with self._repairing():
                    yield True
                    return
                raise WasDamaged.of("journal.was_damaged")
        except sqlite3.Error as error:
            raise Refusal.of("journal.unusable", path=str(self._path), why=str(error)) from error
        finally:
            self._threads.release()

    @contextmanager
    def _repairing(self) -> Iterator[None]:
        """Damage ends the block, but raises nothing."""
        try:
            yield
        except (Refusal, sqlite3.Error) as error:
            origin = error.__cause__ if isinstance(error, Refusal) else error
            code = getattr(origin, "sqlite_errorcode", 0) & 0xFF
            if not self._root or code not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise
            self._set_aside()

    def _set_aside(self) -> Path:
        with refusing(Message("journal.set_aside", path=str(self._path))):
            aside = self.folder / f"{SET_ASIDE}{time.strftime('%Y%m%d')}-{os.urandom(2).hex()}"
            private_folder(aside)
            # Closing would try to write the log into the damaged file.
            with suppress(OSError):
                shutil.copy(f"{self._path}-wal", aside)
            self.close()
            for path in (*self.folder.glob(f"{DATABASE}*"), self.folder / LARGE_FOLDER):
                with suppress(FileNotFoundError):
                    os.replace(path, aside / path.name)
        self._connect()
        return aside

    def _connect(self) -> None:
        self.close()
        self._connection = database = open_database(self._path, formats.MIGRATIONS)
        self._inode = os.stat(self._path).st_ino
        database.text_factory = formats.lenient_text
        database.execute("PRAGMA synchronous = NORMAL")
        database.execute("PRAGMA journal_size_limit = 8000000")
        if not database.execute("PRAGMA auto_vacuum").fetchone()[0]:
            database.execute("PRAGMA auto_vacuum = INCREMENTAL")
            database.execute("VACUUM")
        # Format 1 kept its snapshot there.
        with suppress(OSError):
            os.unlink(self.folder / "snapshot.json")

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
                # The log keeps the length that the transaction gave it. Emptying it takes room.
                room.give_up(self.folder)
                with suppress(sqlite3.Error):
                    database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            raise
        finally:
            if durable:
                database.execute("PRAGMA synchronous = NORMAL")
