"""The processes below a supervisor. Each process is asked for its parent only once."""

import os
import resource
import sys
from collections.abc import Callable
from contextlib import suppress

import psutil

assert sys.platform != "win32"


def user_processes() -> int:
    return max(0, resource.getrlimit(resource.RLIMIT_NPROC)[0])


class Members:
    def __init__(self, supervisor: int, parent_of: Callable[[int], int]) -> None:
        """`parent_of` gives 0 for a process that is known to be outside the tree."""
        self._supervisor, self._parent_of = supervisor, parent_of
        self._is_member: dict[int, bool] = {}

    def find(self) -> list[int]:
        pids = psutil.pids()
        known = {pid: self._is_member[pid] for pid in pids if pid in self._is_member}
        known |= {0: False, os.getpid(): False, self._supervisor: True}
        children: dict[int, list[int]] = {}
        for pid in pids:
            if pid not in known:
                with suppress(OSError, psutil.Error, IndexError):
                    children.setdefault(self._parent_of(pid), []).append(pid)
        # One whose parent has just ended is left for the next look.
        parents = [pid for pid in children if pid in known]
        while parents:
            parent = parents.pop()
            for pid in children.get(parent, ()):
                known[pid] = known[parent]
                parents.append(pid)
        self._is_member = known
        return [pid for pid, is_member in known.items() if is_member and pid != self._supervisor]
