"""What a process tree takes on Linux, from /proc."""

import os
import re
import sys
from contextlib import suppress

from coding_kit.processes import members

assert sys.platform == "linux"

_FIGURE = re.compile(rb"^(\w+):\s+(\d+)", re.MULTILINE)
# Of a mount's line: its device, and its place unless that is spelled with an escape.
_TMPFS = re.compile(rb"^\d+ \d+ (\d+):(\d+) \S+ ([^\s\\]+) .* - tmpfs ", re.MULTILINE)
# In a container these hold its share of the machine.
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def _read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.readall()
    except OSError:
        return b""


def _figures(path: str) -> dict[bytes, int]:
    return {name: int(value) for name, value in _FIGURE.findall(_read(path))}


def _parent_of(pid: int) -> int:
    return int(_read(f"/proc/{pid}/stat").rpartition(b")")[2].split()[1])


def _resident(pid: int) -> tuple[int, int]:
    """Its own and its shared KiB. Mapped files do not count, as the system can drop their pages."""
    status = _figures(f"/proc/{pid}/status")
    own = status.get(b"RssAnon", status.get(b"VmRSS", 0)) + status.get(b"VmSwap", 0)
    return own, status.get(b"RssShmem", 0)


def _proportional(pid: int) -> tuple[int, int]:
    """The same, with each page split among those that share it. This takes far longer."""
    pages = _figures(f"/proc/{pid}/smaps_rollup")
    if b"SwapPss" not in pages:
        return _resident(pid)
    return pages.get(b"Pss_Anon", pages[b"Pss"]) + pages[b"SwapPss"], pages.get(b"Pss_Shmem", 0)


def _tmpfs_mounts(pid: int | str) -> list[tuple[int, str]]:
    found = _TMPFS.findall(_read(f"/proc/{pid}/mountinfo"))
    return [(os.makedev(int(a), int(b)), os.fsdecode(place)) for a, b, place in found]


class Meter:
    def __init__(self, supervisor: int) -> None:
        total = _figures("/proc/meminfo")[b"MemTotal"] * 1024
        shares = (_read(path).strip() for path in _CONTAINER_LIMITS)
        self.machine_memory = min([total, *(int(text) for text in shares if text.isdigit())])
        self.user_processes = members.user_processes()
        self._members = members.Members(supervisor, _parent_of)
        self._pids: list[int] = []
        self._earlier: set[int] = set()
        # By mount namespace, the device and place of each tmpfs that only the command has.
        self._mounts: dict[str, list[tuple[int, str]]] = {}

    def count(self) -> int:
        self._earlier, self._pids = set(self._pids), self._members.find()
        return len(self._pids)

    def memory(self, limit: int) -> int:
        in_files = self._in_private_files()
        # Between vfork and exec, a new process shows all of its parent's memory as its own.
        settled = [pid for pid in self._pids if pid in self._earlier]
        # Twice, as a process that starts or ends meanwhile can make a page count double.
        for measure in (_resident, _proportional, _proportional):
            sizes = [measure(pid) for pid in settled]
            own, shared = (1024 * sum(each[kind] for each in sizes) for kind in (0, 1))
            # A mapped file of /dev/shm is in both.
            if (held := own + max(shared, in_files)) <= limit:
                break
        return held

    def written(self) -> int | None:
        # A process takes over the counts of each child that it has waited for.
        counts = [_figures(f"/proc/{pid}/io") for pid in self._pids]
        total = sum(max(each[b"wchar"], each[b"write_bytes"]) for each in counts if each)
        return total if os.path.exists("/proc/self/io") else None

    def starves_machine(self) -> bool:
        machine = _figures("/proc/meminfo")
        total = machine[b"MemTotal"]
        return machine.get(b"MemAvailable", total) + machine.get(b"SwapFree", 0) < total // 40

    def _in_private_files(self) -> int:
        """The full sandbox's /var/tmp, /dev/shm and top folder are held in memory."""
        used, seen = {}, set()
        for pid in self._pids:
            with suppress(OSError):
                namespace = os.readlink(f"/proc/{pid}/ns/mnt")
                # Bubblewrap may not have mounted everything yet.
                if namespace in seen or _read(f"/proc/{pid}/comm") == b"bwrap\n":
                    continue
                if namespace not in self._mounts and (theirs := _tmpfs_mounts(pid)):
                    ours = {device for device, _ in _tmpfs_mounts("self")}
                    self._mounts[namespace] = [mount for mount in theirs if mount[0] not in ours]
                for device, place in self._mounts.get(namespace, []):
                    path = f"/proc/{pid}/root{place}"
                    # Another mount may lie over it, and the place may be gone.
                    with suppress(FileNotFoundError):
                        if os.stat(path).st_dev == device:
                            disk = os.statvfs(path)
                            used[device] = (disk.f_blocks - disk.f_bfree) * disk.f_frsize
                seen.add(namespace)
        return sum(used.values())
