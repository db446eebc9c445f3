"""The `/tmp` that a project's commands share at the level `full`. It lies in the state folder.

Commands write there, so the server follows no link in it.
"""

import os
import shutil
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from coding_kit.base import limits
from coding_kit.base.access import Level, within
from coding_kit.base.replies import join_limited, printable, size
from coding_kit.base.stores import private_folder
from coding_kit.workspace.project import Project

TMP = "/tmp"
# What the smallest file takes of a disk.
_BLOCK_BYTES = 4096


def folder_of(project: Project) -> Path:
    return Path(os.path.realpath(project.settings.state_dir), "tmp", project.state_dir.name, "tmp")


def on_host(project: Project, level: Level, path: str) -> Path | None:
    """The real place of a path that commands find in their /tmp. None for any other path."""
    if level not in ("full", "seatbelt") or not within(path := os.path.normpath(path), TMP):
        return None
    inner = Path(path).relative_to(TMP)
    # Where the project or a grant lies in the host's /tmp, the way to it is not the commands'.
    settings, granted = project.settings, project.settings.grants
    roots = (settings.workspace, *granted.read, *granted.write, *(f.root for f in project.folders))
    if inner.parts and any(
        root.is_relative_to(Path(TMP, inner.parts[0]).resolve()) for root in roots
    ):
        return None
    top = folder_of(project) if level == "full" else Path(TMP).resolve()
    real = Path(os.path.realpath(top / inner))
    return real if real.is_relative_to(top) else None


@contextmanager
def in_use(project: Project, notes: list[str]) -> Iterator[None]:
    """While a command runs. The last one to end cuts the folder down to its limit, with a note."""
    if sys.platform == "win32":
        raise NotImplementedError
    import fcntl

    folder = folder_of(project)
    # Commands cannot reach the folder above theirs. Its time says when one last ran.
    for share in private_folder(folder.parent.parent).iterdir():
        with suppress(OSError):
            if share.stat().st_mtime < time.time() - limits.TMP_DAYS * 86_400:
                _remove(share)
    share_fd = os.open(private_folder(folder).parent, os.O_RDONLY)
    try:
        os.utime(share_fd)
        fcntl.flock(share_fd, fcntl.LOCK_SH)
        yield
        with suppress(OSError):
            fcntl.flock(share_fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if gone := join_limited([printable(name) for name in _cut_down(folder)], 5):
                notes.append(f"/tmp keeps {size(limits.TMP_BYTES)}, so this was deleted: {gone}")
    finally:
        os.close(share_fd)


def _cut_down(folder: Path) -> Iterator[str]:
    """The newest entries that fit are kept."""
    folder.chmod(0o700)
    room = limits.TMP_BYTES
    for entry in sorted(folder.iterdir(), key=lambda path: -path.lstat().st_mtime_ns):
        if (taken := _bytes_in(str(entry))) <= room:
            room -= taken
        else:
            _remove(entry)
            yield entry.name


def _bytes_in(top: str) -> int:
    """It opens any folder that a command has closed, to be measured and deleted."""
    total, pending = 0, [top]
    while pending:
        with suppress(OSError):
            status = os.lstat(path := pending.pop())
            total += max(status.st_size, _BLOCK_BYTES)
            if stat.S_ISDIR(status.st_mode):
                if ~status.st_mode & stat.S_IRWXU:
                    os.chmod(path, status.st_mode | stat.S_IRWXU)
                pending += (f"{path}/{name}" for name in os.listdir(path))
    return total


def _remove(path: Path) -> None:
    if stat.S_ISDIR(path.lstat().st_mode):
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink()
