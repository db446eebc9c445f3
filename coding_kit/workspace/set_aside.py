"""What was taken back from never-written paths, and waits in the state folder for a yes."""

import hashlib
import io
import os
import shutil
import stat
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import IO

from coding_kit.base import limits
from coding_kit.base.allow_lines import Grant
from coding_kit.base.errors import Refusal, cause
from coding_kit.base.file_locks import sole_writer
from coding_kit.base.replies import printable
from coding_kit.base.stores import private_folder, read_record, write_private, write_record
from coding_kit.workspace.disk import BINARY, Disk
from coding_kit.workspace.opening import Opened
from coding_kit.workspace.workspace import Workspace

_FORMAT = 1
_FOLDER = "set-aside"
_NEWS = "news"
_COPY_SUFFIX = ".txt"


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


@dataclass(frozen=True)
class Entry:
    name: str
    # What stands there since it was taken back, and what the command had left.
    before: Version
    after: Version
    # The yes that it waits for.
    grant: Grant | None = None
    # When it was set aside, or put back.
    time: float = 0
    # Once it is back, it waits for a server or a command of the owner's to enter it in the journal.
    is_back: bool = False
    is_news: bool = False


def content_at(ws: Workspace, name: str) -> tuple[int, IO[bytes]]:
    """The mode, or 0, and the content for the caller to close. No link is followed."""
    with _reaching(ws, name) as (disk, path, opened):
        status = disk.lstat(path)
        if status is None or stat.S_ISDIR(status.st_mode):
            return (status.st_mode if status else 0), io.BytesIO()
        if stat.S_ISLNK(status.st_mode):
            with disk.parent(path) as (folder, link):
                return status.st_mode, io.BytesIO(os.fsencode(os.readlink(link, dir_fd=folder)))
        opened.open(disk, path)
        return status.st_mode, disk.open(path)


def version_at(ws: Workspace, name: str) -> Version:
    mode, content = content_at(ws, name)
    with content:
        return Version.of(mode, content) if mode else Version()


def keep_copy(ws: Workspace, name: str) -> Version:
    """Copy what stands at the name into the state folder."""
    mode, content = content_at(ws, name)
    temporary = private_folder(ws.state_dir / _FOLDER) / f"{os.urandom(8).hex()}.tmp"
    try:
        with content, open(temporary, "w+b") as copy:
            shutil.copyfileobj(content, copy)
            copy.seek(0)
            os.fsync(copy.fileno())
            version = Version.of(mode, copy) if mode else Version()
        if mode and not stat.S_ISDIR(mode):
            os.replace(temporary, copy_path(ws, name, version))
    finally:
        temporary.unlink(missing_ok=True)
    return version


def remove(ws: Workspace, name: str) -> None:
    """A folder must be empty."""
    with _reaching(ws, name, to_write=True) as (disk, path, _):
        if status := disk.lstat(path):
            with disk.parent(path) as (folder, base):
                (os.rmdir if stat.S_ISDIR(status.st_mode) else os.unlink)(base, dir_fd=folder)


def write(ws: Workspace, name: str, mode: int, content: IO[bytes]) -> None:
    """Replace a file or link in one step, or make a folder. Missing folders above it are made."""
    with _reaching(ws, name, to_write=True) as (disk, path, _):
        for above in (*reversed(path.parents), *([path] if stat.S_ISDIR(mode) else ())):
            if _is_below_top(disk, above) and not disk.lstat(above):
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
                os.replace(temporary, base, src_dir_fd=folder, dst_dir_fd=folder)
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
    ws: Workspace, name: str, *, to_write: bool = False
) -> Iterator[tuple[Disk, Path, Opened]]:
    path = ws.path(name)
    # A linked worktree's hooks and config lie outside it.
    disk = ws.disk if ws.holding(path) else Disk(Path(path.anchor))
    with Opened() as opened:
        for above in reversed(path.parents):
            if ws.holding(above):
                opened.open(disk, above, to_write=to_write)
        yield disk, path, opened


def _is_below_top(disk: Disk, path: Path) -> bool:
    return any(each.root in path.parents for each in (disk, *disk.others.values()))


# ── The record ──


def add(ws: Workspace, new: Sequence[Entry], waiting: Collection[Grant]) -> None:
    """Enter what has been copied. What has not been `waiting` for a long time is dropped."""
    now = time.time()
    oldest = now - limits.JOURNAL_DAYS * 86_400
    with sole_writer(_record_path(ws)):
        again = {(each.name, each.after) for each in new}
        entries = [
            each
            for each in stored(ws)
            if each.time > oldest or each.grant in waiting
            if (each.name, each.after) not in again
        ]
        entries += [replace(each, time=now) for each in new]
        _write_record(ws, entries)
        needed = {copy_path(ws, each.name, each.after) for each in entries}
        for copy in (ws.state_dir / _FOLDER).glob(f"*{_COPY_SUFFIX}"):
            with suppress(OSError):
                if copy not in needed and copy.stat().st_mtime < oldest:
                    copy.unlink()


def stored(ws: Workspace) -> list[Entry]:
    """Oldest first."""
    entries = []
    try:
        for row in (read_record(_record_path(ws), _FORMAT) or {}).get("entries", []):
            versions = {key: Version(**row[key]) for key in ("before", "after")}
            grant = row["grant"] and Grant(**row["grant"])
            entries.append(Entry(**{**row, **versions, "grant": grant}))
    except (TypeError, KeyError):
        raise Refusal(
            f"{_record_path(ws)} is damaged. Once it is moved away, a new one is made."
        ) from None
    return entries


def put_back(ws: Workspace, is_allowed: Callable[[Entry], bool]) -> None:
    """Of each name the latest version. Refuses, after doing the rest, for one that cannot be."""
    if not stored(ws):
        return
    problems = []
    with sole_writer(_record_path(ws)):
        entries = stored(ws)
        chosen = {each.name: each for each in entries if each.grant and is_allowed(each)}
        # Folders are emptied before they go, and made before they are filled.
        going = [name for name in sorted(chosen, reverse=True) if not chosen[name].after.mode]
        for name in (*going, *sorted(chosen.keys() - {*going})):
            entry = chosen[name]
            try:
                if not entry.is_back:
                    is_news = _put_back(ws, entry)
                    done = replace(entry, time=time.time(), is_back=True, is_news=is_news)
                    entries[entries.index(entry)] = done
            except OSError as error:
                copy = copy_path(ws, name, entry.after)
                where = f" The copy is {copy}." if copy.exists() else ""
                problems.append(f"{printable(name)} was not put back: {cause(error)}.{where}")
        _write_record(ws, entries)
    if problems:
        raise Refusal(" ".join(problems[:3]))


def _put_back(ws: Workspace, entry: Entry) -> bool:
    """Gives False if it was there already."""
    now, after = keep_copy(ws, entry.name), entry.after
    if now == after:
        return False
    if now != entry.before:
        raise OSError(0, "it has been changed since")
    if stat.S_IFMT(now.mode) != stat.S_IFMT(after.mode):
        remove(ws, entry.name)
    if stat.S_ISDIR(after.mode):
        write(ws, entry.name, after.mode, io.BytesIO())
    elif after.mode:
        with open(copy_path(ws, entry.name, after), "rb") as copy:
            write(ws, entry.name, after.mode, copy)
    return True


def has_news(ws: Workspace) -> bool:
    """At the cost of one `stat`."""
    return os.path.exists(ws.state_dir / _FOLDER / _NEWS)


@contextmanager
def taking_news(ws: Workspace) -> Iterator[list[Entry]]:
    """What has been put back since the last time that this block ended well."""
    with sole_writer(_record_path(ws)):
        entries = stored(ws)
        yield [each for each in entries if each.is_news]
        _write_record(ws, [replace(each, is_news=False) for each in entries])


def topmost(names: Collection[str]) -> list[str]:
    """A new or deleted folder stands for all that is in it."""
    every = {*names}
    return sorted(name for name in every if name.rpartition("/")[0] not in every)


def _write_record(ws: Workspace, entries: Sequence[Entry]) -> None:
    write_record(_record_path(ws), _FORMAT, {"entries": [*map(asdict, entries)]})
    if any(each.is_news for each in entries):
        write_private(ws.state_dir / _FOLDER / _NEWS, b"")
    else:
        (ws.state_dir / _FOLDER / _NEWS).unlink(missing_ok=True)


def _record_path(ws: Workspace) -> Path:
    return ws.state_dir / _FOLDER / "entries.json"


def copy_path(ws: Workspace, name: str, version: Version) -> Path:
    """Under a name by which a person finds it, and no program obeys it."""
    base = name.rpartition("/")[2].lstrip(".")[:40]
    return ws.state_dir / _FOLDER / f"{base}-{version.digest[:24]}{_COPY_SUFFIX}"
