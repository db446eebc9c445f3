"""Open what the guard approved, and nothing else.

Between the guard's check and the open, another process can swap a folder for a symbolic link. So
a real path is walked again from a held descriptor of the root, following no link. Windows has no
`dir_fd`; there the folder is resolved once more just before use.
"""

import copy
import errno
import io
import os
import stat
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

from coding_kit.base.errors import os_error
from coding_kit.base.messages import Message
from coding_kit.workspace import other_folders

HAS_DIR_FD = os.open in os.supports_dir_fd
NOFOLLOW: int = getattr(os, "O_NOFOLLOW", 0)
BINARY: int = getattr(os, "O_BINARY", 0)
FOLDER_FLAGS: int = os.O_RDONLY | getattr(os, "O_DIRECTORY", 0) | NOFOLLOW
# Without O_NONBLOCK, opening a named pipe waits for a writer.
READ_FLAGS: int = os.O_RDONLY | NOFOLLOW | BINARY | getattr(os, "O_NONBLOCK", 0)

_SMALL_BYTES = 1_000_000


def read_small(path: str | Path) -> bytes:
    """The start of a regular file that another program keeps, such as git; or nothing."""
    try:
        with open(os.open(path, READ_FLAGS), "rb") as file:
            regular = stat.S_ISREG(os.fstat(file.fileno()).st_mode)
            return file.read(_SMALL_BYTES) if regular else b""
    except OSError:
        return b""


def parent_of(name: str) -> str:
    """`a/` for `a/b` and `a/b/`. Empty at the top."""
    return name[: name.rfind("/", 0, -1) + 1]


def parents_in_repository(root: Path) -> Sequence[Path]:
    """The folders above `root`, up to the top of the repository that it is a subfolder of."""
    for depth, folder in enumerate(chain([root], root.parents)):
        if os.path.lexists(f"{folder}/.git"):
            return root.parents[:depth]
    return ()


class Disk:
    """Race-free access to real (already resolved) absolute paths under `root` or under `others`."""

    def __init__(self, root: Path, *, exists: bool = True) -> None:
        self.root = root
        # By lead.
        self.others: Mapping[str, Disk] = {}
        self._root_fd: int | None = None
        self._opener: Disk | None = None
        self._root_status = os.lstat(root) if exists else None
        if HAS_DIR_FD and exists:
            self._root_fd = os.open(root, FOLDER_FLAGS)
            weakref.finalize(self, os.close, self._root_fd)

    def joined(self, others: Mapping[str, "Disk"]) -> "Disk":
        """One that reaches these other folders too, and no more."""
        joined = copy.copy(self)
        # The descriptor is closed when the disk that opened it has gone.
        joined.others, joined._opener = others, self._opener or self
        return joined

    def path_of(self, name: str) -> Path:
        path = self.root / name
        return Path(os.path.normpath(path)) if other_folders.is_outside(name) else path

    def is_under_root(self, path: Path) -> bool:
        # The first test is far quicker, and only the second folds case on Windows.
        top = self.root.parts
        return path.parts[: len(top)] == top or path.is_relative_to(self.root)

    def name_of(self, path: Path) -> str:
        """The exact POSIX path from the root, for rules and records."""
        if self.is_under_root(path):
            return "/".join(path.parts[len(self.root.parts) :]) or "."
        return other_folders.lead_of(path, self.root)[:-1]

    def was_replaced(self) -> bool:
        """Whether another folder is at `root` now, as after `mv app app-old` and a fresh clone."""
        if self._root_status is None or os.path.samestat(os.lstat(self.root), self._root_status):
            return False
        if Path(os.path.realpath(self.root)) != self.root:
            raise OSError(errno.ELOOP, "the path changed")
        return True

    @contextmanager
    def folder(self, path: Path) -> Iterator[int | None]:
        """A descriptor of the folder, of its own so that threads can list it; None on Windows."""
        parts = path.parts[len(self.root.parts) :]
        if path.parts[: len(self.root.parts)] != self.root.parts or ".." in parts:
            other = next((d for d in self.others.values() if path.is_relative_to(d.root)), None)
            if other is None:
                raise OSError(errno.EACCES, "outside the workspace")
            with other.folder(path) as descriptor:
                yield descriptor
            return
        if self._root_fd is None:
            if Path(os.path.realpath(path)) != path:
                raise OSError(errno.ELOOP, "the path changed")
            yield None
            return
        descriptor = os.open(parts[0] if parts else ".", FOLDER_FLAGS, dir_fd=self._root_fd)
        try:
            for part in parts[1:]:
                descriptor, above = os.open(part, FOLDER_FLAGS, dir_fd=descriptor), descriptor
                os.close(above)
            yield descriptor
        finally:
            os.close(descriptor)

    @contextmanager
    def parent(self, path: Path) -> Iterator[tuple[int | None, str]]:
        """`dir_fd` and name that reach `path` in an `os` call; on Windows, None and all of it."""
        is_top = path == self.root or any(path == other.root for other in self.others.values())
        folder, name = (path, ".") if is_top else (path.parent, path.name)
        with self.folder(folder) as descriptor:
            yield descriptor, (str(path) if descriptor is None else name)

    def lstat(self, path: Path) -> os.stat_result | None:
        """The entry itself, or None if there is none."""
        try:
            with self.parent(path) as (descriptor, name):
                return os.stat(name, dir_fd=descriptor, follow_symlinks=False)
        except (FileNotFoundError, NotADirectoryError):
            return None

    def open(self, path: Path) -> io.FileIO:
        """Open a regular file for unbuffered reading."""
        with self.parent(path) as (descriptor, name):
            opened = os.open(name, READ_FLAGS, dir_fd=descriptor)
        mode = os.fstat(opened).st_mode
        if not stat.S_ISREG(mode):
            os.close(opened)
            if stat.S_ISDIR(mode):
                raise OSError(errno.EISDIR, "a folder")
            raise os_error(Message("cause.not_a_file"), errno.EINVAL)
        return io.FileIO(opened, "r")

    def read(self, path: Path) -> bytes:
        with self.open(path) as file:
            return file.readall()
