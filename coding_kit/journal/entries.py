"""Read, write and rename single entries of the workspace, following no link."""

import errno
import io
import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from coding_kit.base import limits
from coding_kit.base.errors import Refusal, os_error
from coding_kit.base.messages import Message
from coding_kit.base.replies import printable
from coding_kit.journal import platform_files
from coding_kit.journal.changes import State, digest_of, folders_above, is_unkept, unkept_digest
from coding_kit.journal.contents import Writer, digest_of_file
from coding_kit.journal.platform_files import Place
from coding_kit.workspace.disk import BINARY, NOFOLLOW, READ_FLAGS, Disk
from coding_kit.workspace.opening import Opened
from coding_kit.workspace.rules import fold

_CREATE_FLAGS = os.O_WRONLY | os.O_CREAT | os.O_EXCL | NOFOLLOW | BINARY
# Enough to tell a file's type.
_START_BYTES = 64
# A file dated further ahead got its date from a wrong clock, not from quick edits.
_AHEAD_SECONDS = 60


@dataclass(frozen=True)
class Entry:
    state: State
    data: bytes
    status: os.stat_result


class Places(ExitStack):
    """`Disk.parent` for many names in a row: the last one's folder stays open."""

    def __init__(self, disk: Disk) -> None:
        super().__init__()
        self._disk = disk
        self._parent: str | None = None
        self._descriptor: int | None = None

    def of(self, name: str) -> Place:
        """Good until the next call."""
        parent, _, base = name.rpartition("/")
        if f"{name}/" in self._disk.others:
            parent, base = name, "."
        if parent != self._parent:
            self.close()
            self._descriptor = self.enter_context(self._disk.folder(self._disk.path_of(parent)))
            self._parent = parent
            self.callback(setattr, self, "_parent", None)
        return self._descriptor, str(self._disk.path_of(name)) if self._descriptor is None else base

    def read(self, name: str, most: int, *, hashed_up_to: float = 0) -> Entry | None:
        try:
            return read_at(self.of(name), most, hashed_up_to=hashed_up_to)
        except OSError as error:
            if is_gone(error):
                return None
            raise

    def insist(self, name: str, most: int, *, hashed_up_to: float = 0) -> Entry | None:
        """The same, also where a command has left the user's own file or folder unreadable."""
        try:
            return self.read(name, most, hashed_up_to=hashed_up_to)
        except PermissionError:
            with made_readable(self._disk, name) as mode:
                entry = self.read(name, most, hashed_up_to=hashed_up_to)
        if entry and mode is not None:
            return replace(entry, state=replace(entry.state, mode=mode))
        return entry


@contextmanager
def made_readable(disk: Disk, name: str) -> Iterator[int | None]:
    """For a moment, it and the folders above can be read. Gives its true mode if it was closed."""
    with Opened() as opened:
        for each in reversed([name, *folders_above(name)]):
            opened.open(disk, disk.path_of(each))
        yield opened.modes.get(disk.path_of(name))


def is_gone(error: OSError) -> bool:
    """Whether the error means that nothing can stand at the path."""
    return error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG)


def status_of(disk: Disk, path: Path) -> os.stat_result | None:
    try:
        return disk.lstat(path)
    except OSError as error:
        if is_gone(error):
            return None
        raise


def read(disk: Disk, path: Path, most: int | None = None) -> Entry | None:
    """What stands at `path`. Refuses a file over `most` bytes, or too big to keep."""
    limit = most or limits.JOURNAL_FILE_BYTES
    entry = read_unless_over(disk, path, limit)
    if entry and is_unkept(entry.state):
        name, length = printable(disk.name_of(path)), entry.status.st_size
        if most:
            raise Refusal.of("journal.too_big_to_edit", name=name, n=length, most=limit)
        raise Refusal.of("journal.too_big_to_keep", name=name, n=length, most=limit)
    return entry


def read_unless_over(disk: Disk, path: Path, most: int) -> Entry | None:
    with Places(disk) as places:
        return places.read(disk.name_of(path), most)


def status_at(place: Place) -> os.stat_result:
    return os.stat(place[1], dir_fd=place[0], follow_symlinks=False)


def read_at(place: Place, most: int, *, hashed_up_to: float = 0) -> Entry:
    """Of a file of over `most` bytes, `data` is only the start.

    If it is over `hashed_up_to` too, it gets the digest of an unkept content.
    """
    (folder, name), status = place, status_at(place)
    mode, owner = stat.S_IMODE(status.st_mode), (status.st_uid, status.st_gid)
    if stat.S_ISDIR(status.st_mode):
        return Entry(State("folder", "", mode, owner), b"", status)
    if stat.S_ISLNK(status.st_mode):
        data = os.fsencode(os.readlink(name, dir_fd=folder))
        return Entry(State("link", digest_of(data)), data, status)
    with io.FileIO(os.open(name, READ_FLAGS, dir_fd=folder)) as file:
        if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            raise os_error(Message("cause.not_a_file"), errno.EINVAL)
        attributes = platform_files.read_attributes(file.fileno())
        if status.st_size <= most:
            digest = digest_of(data := file.readall())
        else:
            data, is_hashed = file.read(_START_BYTES), status.st_size <= hashed_up_to
            digest = digest_of_file(file) if is_hashed else unkept_digest(status)
    return Entry(State("file", digest, mode, owner, attributes), data, status)


def kinds_in(disk: Disk, path: Path) -> dict[str, str]:
    """For each name in the folder, its `State.kind`, or "other"."""

    def kind(entry: os.DirEntry[str]) -> str:
        if entry.is_symlink():
            return "link"
        return "file" if entry.is_file() else "folder" if entry.is_dir() else "other"

    with disk.folder(path) as folder, os.scandir(path if folder is None else folder) as found:
        return {entry.name: kind(entry) for entry in found}


def is_listed(disk: Disk, path: Path) -> bool:
    """Whether the entry exists in exactly this spelling, also on a disk that folds case."""
    if status_of(disk, path) is None:
        return False
    with disk.folder(path.parent) as folder:
        return path.name in os.listdir(path.parent if folder is None else folder)


def stage(target: Place, temporary: str, state: State, write: Writer, *, flush: bool) -> None:
    """Write the complete file or link that will take the place of its sibling `target`."""
    folder, name = _beside(target, temporary)
    if state.kind == "link":
        write(link := io.BytesIO())
        os.symlink(os.fsdecode(link.getvalue()), name, dir_fd=folder)
        return
    mode = platform_files.creation_mode(state)
    with open(os.open(name, _CREATE_FLAGS, mode, dir_fd=folder), "wb") as file:
        write(file)
        file.flush()
        platform_files.copy_metadata(file.fileno(), state, target)
        # Without this, power loss can keep the rename and lose the bytes. On macOS it does not
        # empty the drive's own cache.
        if flush:
            os.fsync(file.fileno())
    if target[1].endswith(".py"):
        _outdate_bytecode(target, (folder, name))


def _outdate_bytecode(old: Place, new: Place) -> None:
    """Python reuses a .pyc while its source has the same size and the same whole second."""
    with suppress(OSError):
        before, after = status_at(old), status_at(new)
        second = int(before.st_mtime)
        if before.st_size == after.st_size and 0 <= second - int(after.st_mtime) < _AHEAD_SECONDS:
            # Windows has neither a folder's descriptor nor a way not to follow.
            times = (after.st_atime, second + 1)
            os.utime(new[1], times, dir_fd=new[0], follow_symlinks=new[0] is None)


def put_staged(target: Place, temporary: str, *, exists: bool) -> None:
    put = platform_files.replace if exists else platform_files.rename_to_free_name
    put(_beside(target, temporary), target)


def resize_to_staged(target: Place, temporary: str) -> bool:
    """Append or truncate in place, which is one step too, if that gives the staged file."""
    staged = _beside(target, temporary)
    old, new = (read_at(place, limits.MB) for place in (target, staged))
    shorter, longer = sorted((old.data, new.data), key=len)
    is_whole = max(old.status.st_size, new.status.st_size) == len(longer)
    is_alike = old.state.kind == new.state.kind == "file" and old.state.mode == new.state.mode
    if not (is_whole and is_alike and old.status.st_nlink == 1 and longer.startswith(shorter)):
        return False
    flags = os.O_WRONLY | os.O_APPEND | NOFOLLOW | BINARY
    with open(os.open(target[1], flags, dir_fd=target[0]), "ab") as file:
        file.write(new.data[len(old.data) :])
        file.truncate(len(new.data))
        os.fsync(file.fileno())
    platform_files.remove(staged)
    return True


def _beside(place: Place, name: str) -> Place:
    folder, sibling = place
    return folder, os.path.join(os.path.dirname(sibling), name) if folder is None else name


def rename(disk: Disk, source: Path, target: Path) -> None:
    """Rename without ever overwriting."""
    with disk.parent(source) as old, disk.parent(target) as new:
        if is_respelling(disk, source, target):
            os.replace(old[1], new[1], src_dir_fd=old[0], dst_dir_fd=new[0])
        else:
            platform_files.rename_to_free_name(old, new)


def is_respelling(disk: Disk, source: Path, target: Path) -> bool:
    """Whether `target` seems to exist only because the disk takes it for `source`."""
    return (
        source.parent == target.parent
        and fold(source.name) == fold(target.name)
        and status_of(disk, target) is not None
        and not is_listed(disk, target)
        and is_listed(disk, source)
    )


def discard(disk: Disk, temporary: Path) -> None:
    try:
        is_there = status_of(disk, temporary)
    except PermissionError:
        # Nothing is staged in a folder before it has been opened.
        return
    if is_there:
        with suppress(FileNotFoundError), disk.parent(temporary) as place:
            platform_files.remove(place)


def make_folder(disk: Disk, path: Path, state: State, *, exists: bool) -> None:
    if not exists:
        with disk.parent(path) as (parent, name):
            os.mkdir(name, platform_files.creation_mode(state), dir_fd=parent)
    try:
        with disk.folder(path) as folder:
            if folder is not None and state.mode is not None:
                if exists:
                    os.chmod(folder, state.mode)
                else:
                    platform_files.copy_metadata(folder, state, (folder, "."))
    except PermissionError:
        if state.mode is None:
            raise
        with disk.parent(path) as place:
            platform_files.set_mode(place, state.mode)
