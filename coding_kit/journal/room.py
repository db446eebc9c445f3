"""Room on the state folder's disk: a copy never takes the last of it, and some is held back."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

# Given up when a command has filled the disk, so that what it did can be taken back and recorded.
_RESERVE = "reserve"
_RESERVE_BYTES = 2_000_000


def is_free(state_dir: Path, length: int) -> bool:
    """Whether that much can be written with some left over."""
    try:
        return shutil.disk_usage(state_dir).free >= length + _RESERVE_BYTES
    except OSError:
        return False


def set_aside(state_dir: Path) -> None:
    if not os.path.exists(state_dir / _RESERVE) and is_free(state_dir, _RESERVE_BYTES):
        with suppress(OSError):
            # Random, because some disks compress.
            (state_dir / _RESERVE).write_bytes(os.urandom(_RESERVE_BYTES))


def give_up(state_dir: Path) -> None:
    with suppress(OSError):
        os.unlink(state_dir / _RESERVE)


def give_up_if_full(state_dir: Path) -> None:
    if not is_free(state_dir, 0):
        give_up(state_dir)
