"""Put the contents of a snapshot's entries into the journal, or note why one is left out.

Copies are not flushed. One that power loss has damaged is never written back.
"""

import errno
import os
import shutil
import stat
import time
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from coding_kit.base import limits
from coding_kit.commands.inventory import Inventory, Why
from coding_kit.journal import databases
from coding_kit.journal.changes import EntryKind, State, unkept_digest
from coding_kit.journal.journal import Journal
from coding_kit.workspace.cursor import Cursor
from coding_kit.workspace.project import Project
from coding_kit.workspace.stamps import Stamp, Status, settled_stamp, stamp

# Above this size a file is cloned or copied, and not read into the database.
_SMALL_BYTES = 128 * 1024
# Data that fills the budget must not make the source code read-only.
_SOURCE_RESERVE_BYTES = 500 * limits.MB
# Copies of large files never take the last of the disk.
_FREE_BYTES = 500 * limits.MB
_ATTEMPTS = 5
_TRANSACTION_SECONDS = 0.02


@dataclass(frozen=True)
class Unkept(State):
    """An entry whose content is not stored. Its `digest` only tells whether it has changed."""

    reason: str = field(default="", compare=False)


def over_budget(
    statuses: Mapping[str, Status], used_bytes: int, ignored: Container[str], free: float
) -> dict[str, str]:
    """Where not all fits, small files come first: they are the ones that people write."""
    too_big: dict[str, str] = {}
    room = limits.SNAPSHOT_BYTES - used_bytes
    files = ((each.st_size, name) for name, each in statuses.items() if stat.S_ISREG(each.st_mode))
    for length, name in sorted(files):
        is_source = name not in ignored and length <= limits.MB
        if length > min(room + _SOURCE_RESERVE_BYTES * is_source, limits.SNAPSHOT_FILE_BYTES):
            too_big[name] = Why.TOO_BIG
        elif length > max(free, _SMALL_BYTES) and not is_source:
            too_big[name] = Why.NO_ROOM
        else:
            room, free = room - length, free - length
    return too_big


@dataclass
class ContentKeeper:
    """For one look at the workspace, which started at `began`."""

    project: Project
    journal: Journal
    cursor: Cursor
    inventory: Inventory
    began: int
    # Called before each file. It raises to give up.
    go_on: Callable[[], object]

    def keep(
        self, statuses: dict[str, Status], used_bytes: int, is_masked: Callable[[str], bool]
    ) -> dict[str, State | None]:
        """The state of each name. `used_bytes` is what the rest of the snapshot takes.

        For a database's files, `statuses` is brought up to the moment of their copy.
        """
        states: dict[str, State | None] = {}
        wanted: dict[str, Status] = {}
        free = shutil.disk_usage(self.project.state_dir).free - _FREE_BYTES
        too_big = over_budget(statuses, used_bytes, self.inventory.ignored, free)
        for name, status in statuses.items():
            if stat.S_ISDIR(status.st_mode):
                states[name] = _state(status)
            elif not stat.S_ISREG(status.st_mode) and not stat.S_ISLNK(status.st_mode):
                states[name] = unkept(status, Why.SPECIAL)
            elif is_masked(name):
                # No command can write it, so no copy of a secret need be made.
                states[name] = unkept(status, Why.MASKED)
            elif name in too_big:
                states[name] = unkept(status, too_big[name])
            else:
                wanted[name] = status
        in_databases = (name for name, each in wanted.items() if self.is_of_database(name, each))
        for main in {*map(databases.main_file, in_databases)}:
            names = [name for name in databases.files_of(main) if name not in states]
            stale = {name: wanted.pop(name) for name in names if name in wanted}
            states |= self._keep_database(names, stale)
            statuses |= stale
        return states | self._keep_files(wanted)

    def is_of_database(self, name: str, status: Status) -> bool:
        if databases.main_file(name) != name:
            return True
        if not status.st_size or status.st_size % databases.SMALLEST_PAGE_BYTES:
            return False
        with suppress(OSError), self.cursor.disk.open(self.project.path(name)) as file:
            return databases.is_database(file.read(databases.HEADER_BYTES))
        return False

    def _keep_database(
        self, names: list[str], stale: dict[str, Status]
    ) -> Mapping[str, State | None]:
        """Its files belong together only if none was written while they were copied."""

        def look() -> dict[str, Status]:
            found = self.cursor.statuses(names)
            return {name: each for name, each in found.items() if stat.S_ISREG(each.st_mode)}

        def data_stamps(found: Mapping[str, Status]) -> dict[str, Stamp]:
            return {name: stamp(each) for name, each in found.items() if not name.endswith("-shm")}

        for _ in range(_ATTEMPTS):
            found = look()
            # A log that has only just appeared belongs to a transaction that is under way.
            if not self.inventory.names.issuperset(found):
                time.sleep(_TRANSACTION_SECONDS)
                continue
            for name, status in found.items():
                if name in stale or settled_stamp(status, self.began) is None:
                    stale[name] = status
            states = self._keep_files(stale)
            if data_stamps(look()) == data_stamps(found):
                return states
        return {name: unkept(status, Why.UNSTEADY) for name, status in stale.items()}

    def _keep_files(self, statuses: Mapping[str, Status]) -> dict[str, State | None]:
        states: dict[str, State | None] = {}
        small: list[str] = []

        def small_contents() -> Iterator[bytes]:
            for name, status in sorted(statuses.items()):
                self.go_on()
                try:
                    data = self._small_content(name, status)
                    if data is None:
                        with self.cursor.disk.open(self.project.path(name)) as file:
                            states[name] = _state(status, self.journal.keep_file(file))
                    else:
                        small.append(name)
                        yield data
                except (FileNotFoundError, NotADirectoryError):
                    states[name] = None
                except OSError as error:
                    reason = Why.NO_ROOM if error.errno == errno.ENOSPC else Why.UNREADABLE
                    states[name] = unkept(status, reason)

        digests = self.journal.keep_contents(small_contents())
        for name, digest in zip(small, digests, strict=True):
            states[name] = _state(statuses[name], digest)
        return states

    def _small_content(self, name: str, status: Status) -> bytes | None:
        if not stat.S_ISLNK(status.st_mode):
            return self.cursor.read(name, _SMALL_BYTES)[0]
        with self.cursor.disk.parent(self.project.path(name)) as (folder, link):
            return os.fsencode(os.readlink(link, dir_fd=folder))


def unkept(status: Status, reason: str) -> Unkept:
    return Unkept("file", unkept_digest(status), stat.S_IMODE(status.st_mode), reason=reason)


def _state(status: Status, digest: str = "") -> State:
    if stat.S_ISLNK(status.st_mode):
        return State("link", digest)
    kind: EntryKind = "file" if digest else "folder"
    return State(kind, digest, stat.S_IMODE(status.st_mode), (status.st_uid, status.st_gid))
