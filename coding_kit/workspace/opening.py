"""Lend the owner's permissions to files and folders that a command has closed, for one look."""

import os
import stat
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

from coding_kit.workspace.disk import Disk
from coding_kit.workspace.stamps import Status

# Where the system cannot leave a link alone, Python raises one of the last two.
_FAILURES = (OSError, NotImplementedError, ValueError)


def lacking(status: Status, *, to_write: bool = False) -> int:
    """The permission bits that this user would have to give themselves, and may."""
    if sys.platform == "win32":
        return 0
    if stat.S_ISDIR(status.st_mode):
        needed = stat.S_IRWXU if to_write else stat.S_IRUSR | stat.S_IXUSR
    else:
        needed = stat.S_IRUSR if stat.S_ISREG(status.st_mode) else 0
    missing = needed & ~status.st_mode
    return missing if missing and status.st_uid == os.geteuid() != 0 else 0


class Opened(ExitStack):
    """Each mode is put back at the exit, unless something else has changed it by then."""

    def __init__(self) -> None:
        super().__init__()
        # What each path's permission bits really are.
        self.modes: dict[Path, int] = {}

    def open(self, disk: Disk, path: Path, *, to_write: bool = False) -> bool:
        """Whether it was closed, and is open now."""
        with suppress(*_FAILURES):
            status = disk.lstat(path)
            if status and (missing := lacking(status, to_write=to_write)):
                mode = stat.S_IMODE(status.st_mode)
                _change_mode(disk, path, mode, mode | missing)
                self.callback(_close, disk, path, mode | missing, mode)
                is_first = path not in self.modes
                self.modes.setdefault(path, mode)
                return is_first
        return False


def _close(disk: Disk, path: Path, lent: int, mode: int) -> None:
    with suppress(*_FAILURES):
        _change_mode(disk, path, lent, mode)


def _change_mode(disk: Disk, path: Path, old: int, new: int) -> None:
    with disk.parent(path) as (folder, name):
        if stat.S_IMODE(os.lstat(name, dir_fd=folder).st_mode) == old:
            os.chmod(name, new, dir_fd=folder, follow_symlinks=False)
