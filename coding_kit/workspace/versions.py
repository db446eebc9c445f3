"""Read and write what stands at a never-written path, which the journal does not reach."""

import hashlib
import io
import os
import shutil
import stat
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from coding_kit.base.stores import replace_file
from coding_kit.workspace.disk import BINARY, Disk
from coding_kit.workspace.opening import Opened
from coding_kit.workspace.project import Project


@dataclass(frozen=True)
class Version:
    """What stands at a path. A link's content is its target."""

    # The type and permission bits, or 0 for nothing. A folder's and a link's are only the type.
    mode: int = 0
    digest: str = ""

    @classmethod
    def of(cls, mode: int, content: IO[bytes]) -> "Version":
        digest = hashlib.sha256()
        while piece := content.read(1 << 20):
            digest.update(piece)
        return cls(mode if stat.S_ISREG(mode) else stat.S_IFMT(mode), digest.hexdigest())


def content_at(project: Project, name: str) -> tuple[int, IO[bytes]]:
    """The mode, or 0, and the content for the caller to close. No link is followed."""
    with _reaching(project, name) as (disk, path, opened):
        status = disk.lstat(path)
        if status is None or stat.S_ISDIR(status.st_mode):
            return (status.st_mode if status else 0), io.BytesIO()
        if stat.S_ISLNK(status.st_mode):
            with disk.parent(path) as (folder, link):
                return status.st_mode, io.BytesIO(os.fsencode(os.readlink(link, dir_fd=folder)))
        opened.open(disk, path)
        return status.st_mode, disk.open(path)


def version_at(project: Project, name: str) -> Version:
    mode, content = content_at(project, name)
    with content:
        return Version.of(mode, content) if mode else Version()


def remove(project: Project, name: str) -> None:
    """A folder must be empty."""
    with _reaching(project, name, to_write=True) as (disk, path, _):
        if status := disk.lstat(path):
            with disk.parent(path) as (folder, base):
                (os.rmdir if stat.S_ISDIR(status.st_mode) else os.unlink)(base, dir_fd=folder)


def write(project: Project, name: str, mode: int, content: IO[bytes]) -> None:
    """Replace a file or link in one step, or make a folder. Missing folders above it are made."""
    with _reaching(project, name, to_write=True) as (disk, path, _):
        tops = {each.root for each in (disk, *disk.others.values())}
        for above in (*reversed(path.parents), *([path] if stat.S_ISDIR(mode) else ())):
            if tops.intersection(above.parents) and not disk.lstat(above):
                with disk.parent(above) as (folder, base):
                    os.mkdir(base, dir_fd=folder)
        if stat.S_ISDIR(mode):
            return
        with disk.parent(path) as (folder, base):
            temporary = os.path.join(os.path.dirname(base), f".mcp-{os.urandom(6).hex()}.tmp")
            try:
                if stat.S_ISLNK(mode):
                    os.symlink(os.fsdecode(content.read()), temporary, dir_fd=folder)
                else:
                    _write_file(folder, temporary, mode, content)
                replace_file(temporary, base, src_dir_fd=folder, dst_dir_fd=folder)
            except OSError:
                with suppress(OSError):
                    os.unlink(temporary, dir_fd=folder)
                raise


def _write_file(folder: int | None, name: str, mode: int, content: IO[bytes]) -> None:
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | BINARY
    with open(os.open(name, flags, 0o600, dir_fd=folder), "wb") as file:
        shutil.copyfileobj(content, file)
        file.flush()
        os.chmod(name if folder is None else file.fileno(), mode & 0o777)
        os.fsync(file.fileno())


@contextmanager
def _reaching(
    project: Project, name: str, *, to_write: bool = False
) -> Iterator[tuple[Disk, Path, Opened]]:
    path = project.path(name)
    # A linked worktree's hooks and config lie outside it.
    disk = project.disk if project.holding(path) else Disk(Path(path.anchor))
    with Opened() as opened:
        for above in reversed(path.parents):
            if project.holding(above):
                opened.open(disk, above, to_write=to_write)
        yield disk, path, opened


def topmost(names: Collection[str]) -> list[str]:
    """A new or deleted folder stands for all that is in it."""
    every = {*names}
    return sorted(name for name in every if name.rpartition("/")[0] not in every)
