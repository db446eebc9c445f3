"""Process trees on Windows, each in a Job Object that the system ends when the server goes."""

import ctypes
import msvcrt
import os
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from ctypes import wintypes
from pathlib import Path

from coding_kit.processes.batch_files import refuse_shell_characters
from coding_kit.processes.bounds import Meter
from coding_kit.processes.launchers import place_and_variables

assert sys.platform == "win32"

_CREATE_SUSPENDED = 0x4
_KILL_ON_JOB_CLOSE = 0x2000
_EXTENDED_LIMIT_INFORMATION = 9
# What a POSIX shell reports for a terminated process.
_ENDED = 143

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.CreateJobObjectW.restype = wintypes.HANDLE
_native = ctypes.WinDLL("ntdll")


class _BasicLimits(ctypes.Structure):
    _fields_ = (
        ("user_time_limits", ctypes.c_int64 * 2),
        ("flags", wintypes.DWORD),
        ("working_set_sizes", ctypes.c_size_t * 2),
        ("active_process_limit", wintypes.DWORD),
        ("affinity", ctypes.c_size_t),
        ("priority_and_scheduling", wintypes.DWORD * 2),
    )


class _ExtendedLimits(ctypes.Structure):
    _fields_ = (
        ("basic", _BasicLimits),
        ("io_counters", ctypes.c_uint64 * 6),
        ("memory_limits_and_peaks", ctypes.c_size_t * 4),
    )


def _check(result: int | None) -> int:
    if not result:
        raise ctypes.WinError(ctypes.get_last_error())
    return result


class Spawner:
    def start(
        self, argv: Sequence[str], cwd: Path, env: Mapping[str, str], descriptors: Mapping[int, int]
    ) -> "ProcessTree":
        """As on POSIX, but a descriptor above 2 arrives as a handle of the same value."""
        refuse_shell_characters(argv)
        cwd, env = place_and_variables(argv, cwd, env)
        handles = [msvcrt.get_osfhandle(ours) for its, ours in descriptors.items() if its > 2]
        for each in handles:
            os.set_handle_inheritable(each, True)
        job = wintypes.HANDLE(_check(_kernel.CreateJobObjectW(None, None)))
        process = None
        try:
            limits = _ExtendedLimits(_BasicLimits(flags=_KILL_ON_JOB_CLOSE))
            place, size = ctypes.byref(limits), ctypes.sizeof(limits)
            _check(_kernel.SetInformationJobObject(job, _EXTENDED_LIMIT_INFORMATION, place, size))
            # Suspended, so that it starts no child before it is in the job.
            process = subprocess.Popen(
                argv,
                cwd=cwd,
                env=env,
                stdin=descriptors.get(0, subprocess.DEVNULL),
                stdout=descriptors[1],
                stderr=descriptors[2],
                startupinfo=subprocess.STARTUPINFO(lpAttributeList={"handle_list": handles}),
                creationflags=_CREATE_SUSPENDED | subprocess.CREATE_NO_WINDOW,
            )
            handle = wintypes.HANDLE(int(vars(process)["_handle"]))
            _check(_kernel.AssignProcessToJobObject(job, handle))
            _check(_native.NtResumeProcess(handle) == 0)
        except BaseException:
            if process:
                process.kill()
            _kernel.CloseHandle(job)
            raise
        return ProcessTree(job, process)

    def close(self) -> None:
        """Nothing is kept between commands."""


class ProcessTree:
    """One thread waits for it until it has ended; any thread may end it."""

    def __init__(self, job: wintypes.HANDLE, process: "subprocess.Popen[bytes]") -> None:
        self._job: wintypes.HANDLE | None = job
        self._process = process
        # The process at its top.
        self.top = process.pid
        self._lock = threading.Lock()

    def end(self) -> None:
        with self._lock:
            if self._job is not None:
                _kernel.TerminateJobObject(self._job, _ENDED)
                _kernel.CloseHandle(self._job)
                self._job = None

    kill = end

    def meter(self) -> Meter:
        from coding_kit.processes.meter_windows import Meter

        return Meter(self._query)

    def _query(self, kind: int, into: ctypes.Structure) -> None:
        with self._lock:
            if self._job is not None:
                size = ctypes.sizeof(into)
                _kernel.QueryInformationJobObject(self._job, kind, ctypes.byref(into), size, None)

    def wait(self, seconds: float) -> int | None:
        """The exit code, once the first process has ended; the rest are ended with it."""
        try:
            code = self._process.wait(seconds)
        except subprocess.TimeoutExpired:
            return None
        self.end()
        return code
