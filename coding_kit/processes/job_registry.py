"""The running jobs of every server on a folder, so that another process can list and stop them.

A job holds a lock beside its record. The system frees it if the server is killed, and whoever next
lists the jobs clears the record away.
"""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from coding_kit.base.errors import Refusal, refusing
from coding_kit.base.messages import Message
from coding_kit.base.stores import private_folder, read_record, write_record

_FORMAT = 1


@dataclass(frozen=True)
class RunningJob:
    # Unique among all servers, unlike `job`, which is the id that the model knows.
    key: str
    job: str
    command: str
    started: float


def jobs_folder(state_dir: Path) -> Path:
    return state_dir / "jobs"


@contextmanager
def posted(state_dir: Path, job: str, command: str, started: float) -> Iterator[Path]:
    """Gives the file that will ask the job to stop. It runs on unlisted if no entry can be made."""
    record = jobs_folder(state_dir) / f"{os.urandom(8).hex()}.json"
    lock = FileLock(record.with_suffix(".lock"), mode=0o600)
    with suppress(OSError, Refusal):
        private_folder(record.parent)
        running_jobs(state_dir)
        lock.acquire(blocking=False)
        write_record(record, _FORMAT, {"job": job, "command": command, "started": started})
    try:
        yield record.with_suffix(".stop")
    finally:
        lock.release()
        _clear(record)


def running_jobs(state_dir: Path) -> list[RunningJob]:
    """Oldest first."""
    found = []
    for path in jobs_folder(state_dir).glob("*.json"):
        if not _is_held(path):
            _clear(path)
        elif record := read_record(path, _FORMAT):
            found.append(RunningJob(path.stem, record["job"], record["command"], record["started"]))
    return sorted(found, key=lambda job: job.started)


def ask_to_stop(state_dir: Path, key: str) -> bool:
    """Whether the job was still running. Its server ends it within a second or two."""
    record = jobs_folder(state_dir) / f"{key}.json"
    if not re.fullmatch("[0-9a-f]{16}", key) or not record.exists() or not _is_held(record):
        return False
    with refusing(Message("running.ask_to_stop")):
        record.with_suffix(".stop").touch(0o600)
    return True


def _is_held(record: Path) -> bool:
    try:
        with FileLock(record.with_suffix(".lock"), timeout=0, mode=0o600):
            return False
    except Timeout:
        return True


def _clear(record: Path) -> None:
    for suffix in (".json", ".stop", ".lock"):
        with suppress(OSError):
            record.with_suffix(suffix).unlink()
