"""Room on the state folder's disk: a copy never takes the last of it, and some is held back."""

import errno
import os
import shutil
from contextlib import suppress
from pathlib import Path

# Given up when a command has filled the disk, so that what it did can be taken back and recorded.
_RESERVE = "reserve"
_RESERVE_BYTES = 2_000_000


def require(state_dir: Path, length: int) -> None:
    """Raises OSError unless that much can be written with some left over."""
    if shutil.disk_usage(state_dir).free < length + _RESERVE_BYTES:
        raise OSError(errno.ENOSPC, "no room for a copy")


def set_aside(state_dir: Path) -> None:
    if not os.path.exists(state_dir / _RESERVE):
        with suppress(OSError):
            require(state_dir, _RESERVE_BYTES)
            # Random, because some disks compress.
            (state_dir / _RESERVE).write_bytes(os.urandom(_RESERVE_BYTES))


def give_up(state_dir: Path) -> None:
    with suppress(OSError):
        os.unlink(state_dir / _RESERVE)


def give_up_if_full(state_dir: Path) -> None:
    try:
        require(state_dir, 0)
    except OSError:
        give_up(state_dir)
