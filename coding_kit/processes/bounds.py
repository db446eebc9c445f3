"""Whether a running command takes too much memory, too many processes or the last of a disk.

It is watched, since the systems' own limits count reserved address space or all of the user's
processes, and since a call that they make fail does not say why.
"""

import os
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, Self

from coding_kit.base import limits
from coding_kit.base.replies import printable, size
from coding_kit.base.settings import Settings

# A command that takes less than this of a disk is never ended for it.
_LITTLE_BYTES = 10 * limits.MB


class Meter(Protocol):
    """Measures one process tree. Each system has its own."""

    machine_memory: int
    # How many processes the system lets the user have; 0 if it does not say.
    user_processes: int = 0

    def count(self) -> int:
        """Find the tree's processes anew. The other methods measure those."""

    def memory(self, limit: int) -> int:
        """What they hold together. Up to `limit`, it may be an overestimate."""

    def written(self) -> int | None:
        """The bytes that the tree has written so far, to anywhere, if the system counts them."""

    def starves_machine(self) -> bool:
        """Whether the system is about to end programs at random for lack of memory."""
        # macOS grows its swap as needed, and Windows refuses the allocation.
        return False


@dataclass(frozen=True)
class Excess:
    cause: str
    way_out: str


class _Disk:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.free = shutil.disk_usage(folder).free
        self._floor = min(limits.DISK_FLOOR_BYTES, self.free // 4)
        # The free and the written bytes at the start of the stretch that is being judged.
        self._since = self.free, 0

    def is_being_filled(self, written: int | None) -> bool:
        """By this command: another program's download must not end an idle dev server."""
        with suppress(OSError):
            self.free = shutil.disk_usage(self.folder).free
        taken = self._since[0] - self.free
        is_low = self.free < self._floor and taken >= _LITTLE_BYTES
        if is_low and (written is None or written - self._since[1] >= taken // 4):
            return True
        if is_low or taken < 0 or self.free >= 2 * self._floor + _LITTLE_BYTES:
            self._since = self.free, written or 0
        return False


class Bounds:
    """Made just before the command starts."""

    def __init__(self, memory: int, folders: Sequence[Path]) -> None:
        """A `memory` of 0 is the default share of the machine's. It may write in `folders`."""
        self._memory = memory
        self._disks: dict[int, _Disk] = {}
        for folder in folders:
            with suppress(OSError):
                if (device := os.stat(folder).st_dev) not in self._disks:
                    self._disks[device] = _Disk(folder)

    @classmethod
    def of(cls, settings: Settings) -> Self:
        granted = (*settings.grants.folders, *settings.grants.write)
        temporary = (Path(tempfile.gettempdir()), Path("/dev/shm"))
        folders = (settings.workspace, *granted, settings.state_dir, settings.home, *temporary)
        return cls(settings.command_memory_mb * limits.MB, folders)

    def look(self, meter: Meter) -> Excess | None:
        return self._processes(meter) or self._held(meter) or self._space(meter)

    def _processes(self, meter: Meter) -> Excess | None:
        most = min(limits.COMMAND_PROCESSES, meter.user_processes // 2 or limits.COMMAND_PROCESSES)
        if (count := meter.count()) <= most:
            return None
        return Excess(
            f"it had {count:,} processes at once, over the limit of {most:,}",
            "A command that starts fewer at a time can run, as with `make -j8`",
        )

    def _held(self, meter: Meter) -> Excess | None:
        most = self._memory or int(meter.machine_memory * limits.COMMAND_MEMORY_SHARE)
        if meter.memory(most) > most:
            return Excess(
                f"it took more than {size(most)} of memory, which is the limit",
                "If it needs that much, the owner can raise command_memory_mb in the config file",
            )
        # Other programs may leave less than the limit. One that the owner chose is taken as meant.
        large = meter.machine_memory // 4
        if not self._memory and meter.starves_machine() and (held := meter.memory(large)) > large:
            return Excess(
                f"it took {size(held)} of memory, and the machine had almost none left",
                "If it needs that much, the owner can close other programs",
            )
        return None

    def _space(self, meter: Meter) -> Excess | None:
        written = meter.written()
        for disk in self._disks.values():
            if disk.is_being_filled(written):
                return Excess(
                    f"it was filling the disk of {printable(str(disk.folder))}, "
                    f"which had {size(disk.free)} left",
                    "What it wrote outside its temp folder still takes that room. "
                    "Only the owner can delete a file that is too big for undo",
                )
        return None
