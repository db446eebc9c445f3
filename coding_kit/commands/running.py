"""Marks of running commands, by which any server sees cheaply that one was never recorded.

A command holds a lock beside its mark. The system frees the lock if the server dies.
"""

import os
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from coding_kit.base.stores import private_folder

_FOLDER = "running"
_SUFFIX = ".mark"


class RunningMark:
    def __init__(self, state_dir: Path, key: str, text: str) -> None:
        self._path = private_folder(state_dir / _FOLDER) / (key + _SUFFIX)
        self._lock = _lock_of(self._path)
        self._lock.acquire()
        self._path.touch(0o600)
        self._path.write_bytes(text.encode())

    def release(self) -> None:
        """If the mark is still there, the next call records the command."""
        self._lock.release()
        if not self._path.exists():
            with suppress(OSError):
                os.unlink(self._lock.lock_file)


def abandoned_keys(state_dir: Path) -> set[str]:
    try:
        names = [name for name in os.listdir(state_dir / _FOLDER) if name.endswith(_SUFFIX)]
    except OSError:
        return set()
    keys = (name.removesuffix(_SUFFIX) for name in names)
    return {key for key in keys if not is_running(state_dir, key)}


def is_running(state_dir: Path, key: str) -> bool:
    mark = state_dir / _FOLDER / (key + _SUFFIX)
    try:
        with _lock_of(mark).acquire(blocking=False):
            return False
    except Timeout:
        return True
    except OSError:
        return False


def remove_mark(state_dir: Path, key: str) -> None:
    for name in (key + _SUFFIX, f"{key}.lock"):
        with suppress(OSError):
            os.unlink(state_dir / _FOLDER / name)


def _lock_of(mark: Path) -> FileLock:
    return FileLock(mark.with_suffix(".lock"), mode=0o600, thread_local=False)
