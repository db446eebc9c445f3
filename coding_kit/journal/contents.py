"""Kept contents by digest: the small in the database, and the large in a file each."""

import errno
import hashlib
import io
import os
import shutil
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import IO

from coding_kit.base import limits
from coding_kit.base.errors import Refusal, os_error
from coding_kit.base.messages import Message
from coding_kit.base.stores import private_folder, replace_file
from coding_kit.journal import platform_files, room
from coding_kit.journal.changes import digest_of
from coding_kit.journal.connection import LARGE_FOLDER, Database

# Contents that nothing refers to yet are safe from pruning for this long.
LOOSE_SECONDS = 600
# SQLite copies a bound value twice, so anything larger is written in place.
_BOUND_BYTES = 1 << 20

# Writes a content to a file.
Writer = Callable[[IO[bytes]], object]


def digest_of_file(file: io.FileIO | io.BufferedReader) -> str:
    file.seek(0)
    return hashlib.file_digest(file, "sha256").hexdigest()


class Contents:
    """Called under the journal's lock. `add_file` needs none: its copy appears whole."""

    def __init__(self, store: Database) -> None:
        self._store, self.folder = store, store.folder / LARGE_FOLDER
        self.bytes_added = 0

    def has(self, digest: str) -> bool:
        query = "SELECT 1 FROM contents WHERE digest = ?"
        found = self._store.database.execute(query, (digest,)).fetchone()
        return bool(found) or self._is_large(digest)

    def _is_large(self, digest: str) -> bool:
        return os.path.isfile(os.path.join(self.folder, digest))

    def large_statuses(self) -> dict[str, os.stat_result]:
        """Of each file by its digest, and of any copy that a dead process left unfinished."""
        found = {}
        with suppress(FileNotFoundError), os.scandir(self.folder) as entries:
            for entry in entries:
                with suppress(FileNotFoundError):
                    found[entry.name] = entry.stat()
        return found

    def read(self, digest: str) -> bytes | None:
        """None if it is gone, damaged, or in a file too large to merge or show."""
        data, path = self._small(digest), self.folder / digest
        if data is None and self._is_large(digest):
            fits = path.stat().st_size <= limits.EDIT_FILE_BYTES
            return _verified(path.read_bytes(), digest) if fits else None
        return data

    def writer(self, digest: str, new: Mapping[str, bytes]) -> Writer | None:
        """For a content of any size, which may be one of the `new`."""
        data = new[digest] if digest in new else self._small(digest)
        if data is not None:
            return lambda target: target.write(data)
        return partial(self._copy_large, digest) if self._is_large(digest) else None

    def _small(self, digest: str) -> bytes | None:
        database, short = self._store.database, "CASE WHEN length(data) <= ? THEN data END"
        query = f"SELECT rowid, {short} FROM contents WHERE digest = ?"
        row, data = database.execute(query, (_BOUND_BYTES, digest)).fetchone() or (None, None)
        if row is not None and data is None:
            with database.blobopen("contents", "data", row, readonly=True) as blob:
                data = blob.read()
        return _verified(data, digest)

    def _copy_large(self, digest: str, target: IO[bytes]) -> None:
        with open(self.folder / digest, "rb") as stored:
            if digest_of_file(stored) != digest:
                raise os_error(Message("journal.copy_damaged"), errno.EIO)
            stored.seek(0)
            shutil.copyfileobj(stored, target, 1 << 20)

    def add(self, contents: Mapping[str, bytes]) -> None:
        """In the transaction that adds what refers to them."""
        new = {digest: data for digest, data in contents.items() if not self.has(digest)}
        database, length = self._store.database, sum(map(len, new.values()))
        # They are written to the log, and from there to the database.
        if length > _BOUND_BYTES and not room.is_free(self._store.folder, 2 * length):
            raise Refusal.of("journal.no_room", n=length)
        self.bytes_added += length
        for digest, data in new.items():
            if len(data) <= _BOUND_BYTES:
                database.execute("INSERT INTO contents VALUES (?, ?)", (digest, data))
                continue
            insert = "INSERT INTO contents VALUES (?, zeroblob(?))"
            row = database.execute(insert, (digest, len(data))).lastrowid or 0
            with database.blobopen("contents", "data", row) as blob:
                blob.write(data)

    def add_loose(self, contents: Mapping[str, bytes]) -> None:
        with self._store.writing() as database:
            self.add(contents)
            rows = ((digest, time.time() + LOOSE_SECONDS) for digest in contents)
            database.executemany("INSERT OR REPLACE INTO loose VALUES (?, ?)", rows)

    def add_file(self, source: io.FileIO) -> str:
        """Clone the file where the disk can, else copy it, and give the digest of the copy."""
        temporary = private_folder(self.folder) / f"{os.urandom(8).hex()}.tmp"
        self.bytes_added += (length := os.fstat(source.fileno()).st_size)
        try:
            if not platform_files.clone(source.fileno(), temporary):
                if not room.is_free(self.folder, length):
                    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
                source.seek(0)
                with open(temporary, "wb") as copy:
                    shutil.copyfileobj(source, copy, 1 << 20)
            os.chmod(temporary, 0o600)
            # A clone has the source's time, and retention spares what is new.
            os.utime(temporary)
            with open(temporary, "rb") as stored:
                digest = digest_of_file(stored)
            replace_file(temporary, self.folder / digest)
        finally:
            temporary.unlink(missing_ok=True)
        return digest


def _verified(data: object, digest: str) -> bytes | None:
    return data if isinstance(data, bytes) and digest_of(data) == digest else None
