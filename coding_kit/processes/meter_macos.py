"""What a process tree takes on macOS, from each process's `rusage_info_v4`."""

import ctypes
import os
import struct
import sys
from contextlib import suppress
from typing import NamedTuple

import psutil

from coding_kit.processes import bounds, members, supervisor

assert sys.platform != "win32"

_VERSION = 4
# A UUID, then 35 numbers.
_RUSAGE = struct.Struct("16x35Q")
_FOOTPRINT, _CHILD_USER_TIME, _CHILD_SYSTEM_TIME, _DISK_WRITES, _LOGICAL_WRITES = 7, 10, 11, 17, 27
# The system forgets what a process wrote once it has ended, so that may have been any amount.
_UNKNOWN_BYTES = 10**15
_LAUNCHD = 1


class Usage(NamedTuple):
    # What Activity Monitor shows: compressed and swapped pages too, but no mapped files.
    footprint: int = 0
    written: int = 0
    time_of_ended_children: int = 0


def _usage(pid: int) -> Usage:
    found = ctypes.create_string_buffer(_RUSAGE.size)
    if ctypes.CDLL("/usr/lib/libSystem.B.dylib").proc_pid_rusage(pid, _VERSION, found):
        return Usage()
    fields = _RUSAGE.unpack(found.raw)
    written = max(fields[_DISK_WRITES], fields[_LOGICAL_WRITES])
    return Usage(fields[_FOOTPRINT], written, fields[_CHILD_USER_TIME] + fields[_CHILD_SYSTEM_TIME])


class Meter(bounds.Meter):
    def __init__(self, supervisor_pid: int) -> None:
        self.machine_memory: int = psutil.virtual_memory().total
        self.user_processes = members.user_processes()
        self._supervisor = supervisor_pid
        self._members = members.Members(supervisor_pid, self._parent_of)
        self._usage: dict[int, Usage] = {}
        self._written = 0

    def count(self) -> int:
        before, self._usage = self._usage, {pid: _usage(pid) for pid in self._members.find()}
        for pid, now in self._usage.items():
            earlier = before.get(pid, Usage())
            self._written += max(0, now.written - earlier.written)
            if now.time_of_ended_children > earlier.time_of_ended_children:
                self._written += _UNKNOWN_BYTES
        return len(self._usage)

    def memory(self, limit: int) -> int:
        sizes = [usage.footprint for usage in self._usage.values()]
        if sum(sizes) <= limit:
            return sum(sizes)
        # A page that forked workers share counts for each, but only once for the machine.
        in_use = self.machine_memory - psutil.virtual_memory().available + psutil.swap_memory().used
        return max(*sizes, min(sum(sizes), int(in_use)))

    def written(self) -> int | None:
        return self._written

    def _parent_of(self, pid: int) -> int:
        """An orphan is known by the supervisor's session, or by the mark in its environment."""
        if os.getsid(pid) == self._supervisor:
            return self._supervisor
        with suppress(psutil.AccessDenied):
            process = psutil.Process(pid)
            if (parent := process.ppid()) != _LAUNCHD:
                return int(parent) if parent != pid else 0
            if process.environ().get(supervisor.MARK, "").startswith(f"{self._supervisor}-"):
                return self._supervisor
        return 0
