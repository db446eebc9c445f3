"""`Disk`'s way of opening files, for thousands of names in a row."""

import errno
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial

from coding_kit.workspace import other_folders
from coding_kit.workspace.disk import FOLDER_FLAGS, READ_FLAGS, Disk


class Cursor:
    """Opens names without following any link. It belongs to one thread.

    The folders down to the last name stay open, so that a neighbour costs one `open`.
    A name may be that of a file in another folder of the disk.
    """

    def __init__(self, disk: Disk, root: int | None) -> None:
        self.root, self.disk = disk.root, disk
        self._held = [] if root is None else [("", root)]
        # Only to compare stamps: in a race this may pass through a link, which no read does.
        self.lstat: Callable[[str], os.stat_result] = partial(os.lstat, dir_fd=root)
        if root is None:
            self.lstat = lambda name: os.lstat(os.path.join(disk.root, name))

    def _enter(self, prefix: str) -> int:
        held = self._held
        while not prefix.startswith(held[-1][0]):
            os.close(held.pop()[1])
        if len(held) == 1 and other_folders.is_outside(prefix):
            self._enter_other(prefix)
        reached, descriptor = held[-1]
        while reached != prefix:
            part = prefix[len(reached) :].partition("/")[0]
            descriptor = os.open(part, FOLDER_FLAGS, dir_fd=descriptor)
            reached += part + "/"
            held.append((reached, descriptor))
        return descriptor

    def _enter_other(self, prefix: str) -> None:
        found = other_folders.split(prefix, self.disk.others)
        if found is None:
            raise OSError(errno.EACCES, "outside the workspace")
        other, inner = found
        with other.folder(other.root) as root:
            if root is not None:
                self._held.append((prefix.removesuffix(inner), os.dup(root)))

    def entries(self, prefix: str) -> tuple[list[os.DirEntry[str]], os.stat_result]:
        """What is in a folder (`a/b/`, or empty for the root), and its status from just before."""
        place: int | str
        if self._held:
            place = self._enter(prefix)
        else:
            with self.disk.folder(self.disk.path_of(prefix)):
                place = os.path.join(self.root, prefix)
        status = os.stat(place)
        return list(os.scandir(place)), status

    def statuses(self, names: Iterable[str]) -> dict[str, os.stat_result]:
        """Of those that can be seen."""
        found = {}
        for name in names:
            with suppress(OSError):
                found[name] = self.lstat(name)
        return found

    def open(self, name: str) -> tuple[int, os.stat_result]:
        """A descriptor of a regular file, which the caller closes, and its status."""
        if self._held:
            cut = name.rfind("/") + 1
            descriptor = os.open(name[cut:], READ_FLAGS, dir_fd=self._enter(name[:cut]))
        else:
            path = self.disk.path_of(name)
            if path.is_symlink():
                raise OSError(errno.ELOOP, "the path changed")
            with self.disk.open(path) as file:
                descriptor = os.dup(file.fileno())
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            os.close(descriptor)
            raise OSError(errno.EINVAL, "not a regular file")
        return descriptor, status

    def read(self, name: str, most: int) -> tuple[bytes | None, os.stat_result]:
        """A file's bytes, or None if it has more than `most`, and its status from just before."""
        descriptor, status = self.open(name)
        try:
            if status.st_size > most:
                return None, status
            data = os.read(descriptor, status.st_size + 1)
            while len(data) != status.st_size and (more := os.read(descriptor, most)):
                data += more
                if len(data) > most:
                    return None, status
            return data, status
        finally:
            os.close(descriptor)

    def close(self) -> None:
        while len(self._held) > 1:
            os.close(self._held.pop()[1])


@contextmanager
def open_cursor(disk: Disk) -> Iterator[Cursor]:
    with disk.folder(disk.root) as root, closing(Cursor(disk, root)) as cursor:
        yield cursor
