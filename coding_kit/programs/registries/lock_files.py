"""Lock files name a registry's real address, but while an install runs they lead to the relay."""

import fnmatch
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from coding_kit.workspace.disk import BINARY, NOFOLLOW, Disk


def in_folders(folders: Iterable[Path], names: Collection[str]) -> list[Path]:
    return [path for folder in folders for name in names for path in folder.glob(name)]


def below(top: Path, names: Collection[str], skipped: Collection[str]) -> Iterator[Path]:
    """An install can make a project in any folder, as `npm create` does."""
    inner = [name for name in names if "/" in name]
    pattern = re.compile("|".join(map(fnmatch.translate, names)))
    for folder, folders, files in os.walk(top):
        yield from (Path(folder, name) for name in files if pattern.match(name))
        yield from (Path(folder, name) for name in inner if name.partition("/")[0] in folders)
        folders[:] = [name for name in folders if name not in skipped]


def respell(disk: Disk, paths: Iterable[Path], change: Callable[[bytes], bytes]) -> None:
    """Each file keeps its time, by which package managers and `make` tell what is out of date."""
    for path in dict.fromkeys(paths):
        with suppress(OSError):
            before = disk.read(path)
            if (after := change(before)) != before:
                _replace(disk, path, after)


def _replace(disk: Disk, path: Path, content: bytes) -> None:
    with disk.parent(path) as (folder, name):
        status = os.stat(name, dir_fd=folder, follow_symlinks=False)
        draft = f"{name}.{os.urandom(4).hex()}.tmp"
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | NOFOLLOW | BINARY
        try:
            with open(os.open(draft, flags, 0o600, dir_fd=folder), "wb") as file:
                file.write(content)
                file.flush()
                opened = file.fileno() if os.utime in os.supports_fd else draft
                os.utime(opened, ns=(status.st_atime_ns, status.st_mtime_ns))
                os.chmod(opened, status.st_mode & 0o777)
            os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(draft, dir_fd=folder)
