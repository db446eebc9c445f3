"""What the processes of a Job Object take."""

import ctypes
import mmap
import sys
from collections.abc import Callable
from ctypes import wintypes

import psutil

from coding_kit.processes import bounds

assert sys.platform == "win32"

_PROCESS_IDS, _ACCOUNTING_WITH_IO = 3, 8
_QUERY_LIMITED_INFORMATION = 0x1000
# More than a command may have.
_MOST_IDS = 4_096

_kernel = ctypes.WinDLL("kernel32")
_kernel.OpenProcess.restype = wintypes.HANDLE


class _ProcessIds(ctypes.Structure):
    _fields_ = (
        ("assigned", wintypes.DWORD),
        ("listed", wintypes.DWORD),
        ("ids", ctypes.c_size_t * _MOST_IDS),
    )


class _Accounting(ctypes.Structure):
    _fields_ = (
        ("times", ctypes.c_int64 * 4),
        ("faults_and_all_processes", wintypes.DWORD * 2),
        ("active_processes", wintypes.DWORD),
        ("terminated_processes", wintypes.DWORD),
        ("operations", ctypes.c_uint64 * 3),
        ("read_bytes", ctypes.c_uint64),
        ("written_bytes", ctypes.c_uint64),
        ("other_bytes", ctypes.c_uint64),
    )


class _MemoryCounters(ctypes.Structure):
    _fields_ = (
        ("size", wintypes.DWORD),
        ("page_faults", wintypes.DWORD),
        ("peak_working_set", ctypes.c_size_t),
        ("working_set_and_pools", ctypes.c_size_t * 5),
        ("committed", ctypes.c_size_t),
        ("peak_committed", ctypes.c_size_t),
    )


def _held_by(pid: int) -> int:
    """Its private memory, paged out or not, but no more than it can have touched."""
    counters = _MemoryCounters(size=ctypes.sizeof(_MemoryCounters))
    if process := wintypes.HANDLE(_kernel.OpenProcess(_QUERY_LIMITED_INFORMATION, False, pid)):
        _kernel.K32GetProcessMemoryInfo(process, ctypes.byref(counters), counters.size)
        _kernel.CloseHandle(process)
    touched = max(counters.peak_working_set, counters.page_faults * mmap.PAGESIZE)
    return int(min(counters.committed, touched))


class Meter(bounds.Meter):
    def __init__(self, query: Callable[[int, ctypes.Structure], None]) -> None:
        """`query` fills a structure with one class of the job's information."""
        self.machine_memory: int = psutil.virtual_memory().total
        self._query = query
        self._accounting, self._pids = _Accounting(), list[int]()

    def count(self) -> int:
        self._query(_ACCOUNTING_WITH_IO, self._accounting)
        self._query(_PROCESS_IDS, found := _ProcessIds())
        self._pids = found.ids[: found.listed]
        # The list fails if they are too many for it.
        return max(len(self._pids), int(self._accounting.active_processes))

    def memory(self, limit: int) -> int:
        return sum(map(_held_by, self._pids))

    def written(self) -> int | None:
        return int(self._accounting.written_bytes) if any(self._accounting.operations) else None
