"""A database is several files, which are restored together or not at all."""

import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from coding_kit.journal import platform_files

# SQLite's, and DuckDB's.
_SIDE_FILES = ("-wal", "-shm", "-journal", ".wal")
# These hold committed data, or what must be rolled back. SQLite builds a -shm file anew.
LOGS = ("-wal", "-journal", ".wal")
# The write-ahead log in both byte orders, and the rollback journal.
_SQLITE_LOG_HEADERS = (*map(bytes.fromhex, ("377f0682", "377f0683", "d9d505f920a163d7")),)
HEADER_BYTES = 16
SMALLEST_PAGE_BYTES = 512


def main_file(name: str) -> str:
    """The database that a side file belongs to; any other name as it is."""
    if name.endswith(_SIDE_FILES):
        return next(name.removesuffix(end) for end in _SIDE_FILES if name.endswith(end))
    return name


def files_of(main: str) -> list[str]:
    return [main, *(main + end for end in _SIDE_FILES)]


def is_database(header: bytes) -> bool:
    """Whether a file that starts so is a database, or the log of one."""
    return (
        header.startswith((b"SQLite format 3\0", *_SQLITE_LOG_HEADERS)) or header[8:12] == b"DUCK"
    )


def in_use(paths: Collection[Path]) -> Path | None:
    """One of these databases that a program has open."""
    for path in paths:
        # A lock also shows another user's program, or one in a container.
        if platform_files.is_locked(path):
            return path
    # On Windows, a database is locked for as long as it is open.
    if not paths or os.name == "nt":
        return None
    import psutil

    wanted = {str(path): path for path in paths}
    for process in psutil.process_iter():
        # On macOS, psutil raises RuntimeError or OSError for some processes that it cannot read.
        with suppress(psutil.Error, RuntimeError, OSError):
            for opened in process.open_files():
                if opened.path in wanted:
                    return wanted[opened.path]
    return None
