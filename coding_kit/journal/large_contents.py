"""Kept contents that are too large for the database: one file each, named by its digest."""

import errno
import hashlib
import io
import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import IO

from coding_kit.base.stores import private_folder
from coding_kit.journal import platform_files, room

FOLDER = "contents"


def digest_of_file(file: io.FileIO | io.BufferedReader) -> str:
    file.seek(0)
    return hashlib.file_digest(file, "sha256").hexdigest()


class LargeContents:
    """Needs no lock: a file appears whole, and never changes."""

    def __init__(self, state_dir: Path) -> None:
        self._folder = state_dir / FOLDER

    def has(self, digest: str) -> bool:
        return bool(digest) and os.path.isfile(os.path.join(self._folder, digest))

    def size(self, digest: str) -> int | None:
        return os.path.getsize(self._folder / digest) if self.has(digest) else None

    def add(self, source: io.FileIO) -> str:
        """Clone the file where the disk can, else copy it, and give the digest of the copy."""
        temporary = private_folder(self._folder) / f"{os.urandom(8).hex()}.tmp"
        try:
            if not platform_files.clone(source.fileno(), temporary):
                room.require(self._folder, os.fstat(source.fileno()).st_size)
                source.seek(0)
                with open(temporary, "wb") as copy:
                    shutil.copyfileobj(source, copy, 1 << 20)
            os.chmod(temporary, 0o600)
            # A clone has the source's time, and retention spares what is new.
            os.utime(temporary)
            with open(temporary, "rb") as stored:
                digest = digest_of_file(stored)
            os.replace(temporary, self._folder / digest)
        finally:
            temporary.unlink(missing_ok=True)
        return digest

    def read(self, digest: str) -> bytes | None:
        return (self._folder / digest).read_bytes() if self.has(digest) else None

    def copy_to(self, digest: str, target: IO[bytes]) -> None:
        with open(self._folder / digest, "rb") as stored:
            if digest_of_file(stored) != digest:
                raise OSError(errno.EIO, "its copy in the journal is damaged")
            stored.seek(0)
            shutil.copyfileobj(stored, target, 1 << 20)

    def statuses(self) -> dict[str, os.stat_result]:
        """Of each content by its digest, and of any copy that a dead process left unfinished."""
        found = {}
        with suppress(FileNotFoundError), os.scandir(self._folder) as entries:
            for entry in entries:
                with suppress(FileNotFoundError):
                    found[entry.name] = entry.stat()
        return found

    def remove(self, name: str) -> None:
        (self._folder / name).unlink(missing_ok=True)
