"""What tells a folder from another that is later made at its path: its inode and time of birth."""

import os
import struct
import sys
from pathlib import Path

# ext4, XFS, Btrfs, ZFS, F2FS and tmpfs. Overlays and network mounts renumber their files.
_STABLE_FILE_SYSTEMS = (0xEF53, 0x58465342, 0x9123683E, 0x2FC12FC1, 0xF2F52010, 0x01021994)
_AT_FDCWD, _STATX_BTIME, _BTIME_OFFSET = -100, 0x800, 80


def folder_identity(path: Path) -> str:
    """Empty if the folder is missing, or its disk gives nothing that lasts."""
    try:
        status = os.stat(path)
    except OSError:
        return ""
    if sys.platform == "linux":
        born_ns = _linux_birth_ns(path)
    elif sys.platform == "win32":
        # NTFS counts a record's uses in the top bits of its number. Without them this is another
        # system's disk, as through Samba or Wine, whose "creation time" moves with each change.
        if not status.st_ino >> 48:
            return ""
        born_ns = getattr(status, "st_birthtime_ns", None) or status.st_ctime_ns
    else:
        born_ns = round(getattr(status, "st_birthtime", 0) * 1e6) * 1000
    # FAT and network disks have round times, and inode numbers that change with each mount.
    return f"{status.st_ino}:{born_ns}" if born_ns % 10_000_000 else ""


def is_on_local_disk(path: Path) -> bool:
    """For Linux."""
    import ctypes

    found = ctypes.create_string_buffer(256)
    has_failed = ctypes.CDLL(None).statfs(os.fsencode(path), found)
    return not has_failed and struct.unpack_from("I", found)[0] in _STABLE_FILE_SYSTEMS


def _linux_birth_ns(path: Path) -> int:
    import ctypes

    libc, name = ctypes.CDLL(None), os.fsencode(path)
    found = ctypes.create_string_buffer(256)
    if not is_on_local_disk(path):
        return 0
    if not hasattr(libc, "statx") or libc.statx(_AT_FDCWD, name, 0, _STATX_BTIME, found):
        return 0
    if not struct.unpack_from("I", found)[0] & _STATX_BTIME:
        return 0
    seconds, nanoseconds = struct.unpack_from("qI", found, _BTIME_OFFSET)
    return int(seconds * 10**9 + nanoseconds)
