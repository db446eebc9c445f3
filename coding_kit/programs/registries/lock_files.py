"""Lock files name a registry's real address, but while an install runs they lead to the relay."""

import fnmatch
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from io import BytesIO
from pathlib import Path

from coding_kit.workspace import versions
from coding_kit.workspace.project import Project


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


def respell(project: Project, paths: Iterable[Path], change: Callable[[bytes], bytes]) -> None:
    """Each file keeps its time, by which package managers and `make` tell what is out of date."""
    for path in dict.fromkeys(paths):
        with suppress(OSError):
            with project.disk.open(path) as file:
                status, before = os.fstat(file.fileno()), file.readall()
            if (after := change(before)) != before:
                versions.write(project, project.relative(path), status.st_mode, BytesIO(after))
                with project.disk.parent(path) as (folder, name):
                    times = status.st_atime_ns, status.st_mtime_ns
                    # Windows has neither descriptors of folders nor a way not to follow.
                    os.utime(name, ns=times, dir_fd=folder, follow_symlinks=folder is None)
