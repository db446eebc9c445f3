"""When a copy in memory may stand for what is on disk."""

import operator
import os
import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple

Stamp = tuple[int, int, int, int]

# From Python 3.12 on Windows, ctime is the time of creation by name, and of change by descriptor.
_CTIME = "st_birthtime_ns" if os.name == "nt" and sys.version_info >= (3, 12) else "st_ctime_ns"

stamp: Callable[["Status"], Stamp] = operator.attrgetter("st_size", "st_mtime_ns", _CTIME, "st_ino")


class _BriefStatus(NamedTuple):
    st_mode: int
    st_size: int
    st_mtime_ns: int
    st_ctime_ns: int
    st_ino: int
    st_uid: int
    st_gid: int

    @property
    def st_birthtime_ns(self) -> int:
        return self.st_ctime_ns


Status = os.stat_result | _BriefStatus
_brief_fields = operator.attrgetter(*(_CTIME if "ctime" in n else n for n in _BriefStatus._fields))


def brief(status: os.stat_result) -> Status:
    """In a quarter of the memory, for one who holds that of every file."""
    return _BriefStatus._make(_brief_fields(status))


# Longer than one tick of the file system's clock: at most 16 ms, or 2 s on FAT.
FINE_TICK_NS = 100_000_000
COARSE_TICK_NS = 3_000_000_000

# Windows reports the creation time as ctime.
_changed: Callable[["Status"], int] = operator.attrgetter(
    "st_mtime_ns" if os.name == "nt" else "st_ctime_ns"
)


def is_coarse(status: Status) -> bool:
    """Whether the time is as round as those of FAT, exFAT, HFS+ and many network mounts."""
    return _changed(status) % 10_000_000 == 0


def settled_stamp(status: Status, began_ns: int) -> Stamp | None:
    """The stamp to keep with a copy made after `began_ns`, or None if it would prove nothing.

    A second change within the same tick leaves the same stamp, so one that fresh is not trusted.
    """
    tick = COARSE_TICK_NS if is_coarse(status) else FINE_TICK_NS
    return stamp(status) if _changed(status) + tick < began_ns else None


def folder_stamp(status: Status, began_ns: int) -> Stamp | None:
    """FAT and some network mounts do not update a folder's time, and they all have round times."""
    return None if is_coarse(status) else settled_stamp(status, began_ns)


def differing(root: str, names: Sequence[str], stamps: Sequence[Stamp | None]) -> list[str]:
    """The names below `root` that have another stamp now, or none, in the tightest loop.

    No new stamp is kept: so many objects would set off a full garbage collection.
    """
    # A descriptor spares each call the walk down to the root. Windows has none.
    try:
        folder = os.open(root, os.O_RDONLY) if os.stat in os.supports_dir_fd else None
    except OSError:
        return list(names)
    lead = os.path.join(root, "") if folder is None else ""
    found, lstat = [], os.lstat
    try:
        for name, known in zip(names, stamps, strict=True):
            try:
                if stamp(lstat(lead + name, dir_fd=folder)) != known:
                    found.append(name)
            except OSError:
                found.append(name)
    finally:
        if folder is not None:
            os.close(folder)
    return found
