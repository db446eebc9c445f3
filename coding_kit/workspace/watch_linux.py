"""Stamps that need no new `lstat`, for as long as the kernel reports no change to any of them.

A write has queued its event before it returns, so there is no delay to wait out. Each file has a
watch of its own, since its folder's would miss a write through a hard link elsewhere. No event is
ever read: the first ends all trust, so an overflow cannot hide one.
"""

import errno
import os
import select
import stat
import sys
import threading
import weakref
from collections.abc import Iterable
from contextlib import suppress
from io import FileIO
from pathlib import Path

from coding_kit.workspace.disk import parent_of
from coding_kit.workspace.platform_identity import is_on_local_disk
from coding_kit.workspace.stamps import Stamp, stamp

assert sys.platform == "linux"

from inotify_simple import INotify, flags  # noqa: E402

# The owner's editor and dev servers draw on the same allowance.
_SHARE = 1 / 8
# A write through a memory map is reported only when the file is closed. Most such files are large.
_LARGEST_BYTES = 1_000_000
_ANY = flags.ATTRIB | flags.DELETE_SELF | flags.MOVE_SELF | flags.DONT_FOLLOW | flags.ONESHOT
_FILE = _ANY | flags.MODIFY | flags.CLOSE_WRITE
_FOLDER = _ANY | flags.CREATE | flags.DELETE | flags.MOVED_FROM | flags.MOVED_TO


def most_names(root: Path) -> int:
    """0 on a disk that another machine may write."""
    with suppress(OSError, ValueError):
        allowed = int(Path("/proc/sys/fs/inotify/max_user_watches").read_bytes())
        return int(allowed * _SHARE) if is_on_local_disk(root) else 0
    return 0


class Watch:
    """Raises OSError if the system has no room for it."""

    def __init__(self, root: Path) -> None:
        self._lead, self._device = os.path.join(root, ""), os.lstat(root).st_dev
        self._stamps: dict[str, Stamp] = {}
        self._lock, self._is_quiet = threading.Lock(), True
        self._events = INotify()
        weakref.finalize(self, self._events.close)
        mounts = FileIO("/proc/self/mounts")
        weakref.finalize(self, mounts.close)
        self._poll = select.poll()
        self._poll.register(self._events, select.POLLIN)
        self._poll.register(mounts, select.POLLPRI)

    def add(self, names: Iterable[str], *, are_folders: bool) -> None:
        """The root is `.`. A name counts only after its folder, whose watch tells of a move."""
        mask, kind = (_FOLDER, stat.S_IFDIR) if are_folders else (_FILE, stat.S_IFREG)
        for name in names:
            if name != "." and (parent_of(name)[:-1] or ".") not in self._stamps:
                continue
            try:
                self._events.add_watch(self._lead + name, mask | flags.MASK_ADD)
                status = os.lstat(self._lead + name)
            except OSError as error:
                if error.errno in (errno.ENOSPC, errno.ENOMEM):
                    raise
                continue
            is_plain = (stat.S_IFMT(status.st_mode), status.st_dev) == (kind, self._device)
            if is_plain and (are_folders or status.st_size <= _LARGEST_BYTES):
                self._stamps[name] = stamp(status)

    def stamps(self) -> dict[str, Stamp]:
        """As of now. Empty once anything has changed."""
        with self._lock:
            self._is_quiet = self._is_quiet and not self._poll.poll(0)
            return self._stamps if self._is_quiet else {}
