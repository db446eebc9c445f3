"""Our folder on Windows, and moving into it what releases up to 0.2.0 stored.

Those used %LOCALAPPDATA%. There, what a packaged app or its children create goes to a private
copy: so a server under Claude Desktop, or on the Store's Python, kept a journal that no other
program saw. The profile's own folder is the same for all.
"""

import errno
import os
import shutil
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from coding_kit import PROGRAM
from coding_kit.base.config import parse_config
from coding_kit.base.errors import Refusal, cause
from coding_kit.base.file_locks import sole_writer
from coding_kit.base.messages import Message
from coding_kit.base.stores import private_folder, write_private
from coding_kit.base.text import decode

NAME = f".{PROGRAM}"
_IN_PACKAGE = f"Packages/*/LocalCache/Local/{PROGRAM}"
_CONFIG, _JOURNAL, _EARLIER = "config.toml", "journal.db", "earlier"
# A virus scanner or the indexer holds a file for a moment.
_TRIES, _PAUSE_SECONDS = 10, 0.3


def place(named: Path | None, environ: Mapping[str, str], home: Path) -> Path:
    """Our folder; or the path that the owner named, which follows a folder that was moved."""
    local, folder = _places(environ, home)
    inner = Path()
    if named:
        old = (up for up in (named, *named.parents) if up.is_relative_to(local))
        top = next((up for up in old if up == local / PROGRAM or up.match(_IN_PACKAGE)), None)
        if top is None:
            return named
        inner = named.relative_to(top)
    draft = folder.with_name(f"{NAME}.moving")
    if not _is_settled(folder) and (any(_old_folders(local)) or draft.exists()):
        with sole_writer(folder):
            _move_in(local, draft, folder)
        for note in left_behind(environ, home):
            print(note, file=sys.stderr)
    return folder / inner


def left_behind(environ: Mapping[str, str], home: Path) -> list[Message]:
    """What a release stored and is not in use."""
    local, folder = _places(environ, home)
    found = {
        "second_journal": {up.parents[2] for up in folder.glob(f"{_EARLIER}/*/*/*/{_JOURNAL}")},
        "second_config": {*folder.glob(f"{_EARLIER}/*/{_CONFIG}")},
        "old_folder": {path for _, path in _old_folders(local) if _is_settled(folder)},
    }
    return [Message(f"store.{kind}", path=str(path)) for kind in found for path in found[kind]]


def first_path(state_dir: Path) -> Path:
    """Where the state folder lay when it was named in the system's keyring."""
    top = next((up for up in (state_dir, *state_dir.parents) if up.name == NAME), None)
    if sys.platform != "win32" or top is None:
        return state_dir
    import platformdirs

    return platformdirs.user_state_path(PROGRAM, appauthor=False) / state_dir.relative_to(top)


def _places(environ: Mapping[str, str], home: Path) -> tuple[Path, Path]:
    local = Path(environ.get("LOCALAPPDATA") or home / "AppData/Local")
    # A program with another USERPROFILE must not carry the owner's state off into it.
    return local, (local.parents[1] if local.match("AppData/Local") else home) / NAME


def _is_settled(folder: Path) -> bool:
    """From then on nothing is moved in: a command or any packaged app may have put it there."""
    return (folder / "workspaces").exists() or (folder / _EARLIER).exists()


def _old_folders(local: Path) -> Iterator[tuple[str, Path]]:
    yield from [(path.parents[2].name, path) for path in local.glob(_IN_PACKAGE) if path.is_dir()]
    # Inside a package, the plain path shows both copies until the package's own has gone.
    if os.path.isdir(local / PROGRAM):
        yield "Local", local / PROGRAM


def _move_in(local: Path, draft: Path, folder: Path) -> None:
    """The folder appears only when it is whole. A start that is cut off is finished by the next."""
    for tries_left in reversed(range(_TRIES)):
        if _is_settled(folder):
            return
        try:
            earlier = private_folder(draft / _EARLIER)
            for name, path in _old_folders(local):
                if not (earlier / name).exists():
                    _move_whole(path.resolve(), earlier / name)
            # The owner has made it by hand, for a config file.
            if folder.exists():
                folder.rename(earlier / f"Profile-{time.time_ns()}")
            _join(draft)
            draft.rename(folder)
        except OSError as error:
            if not (tries_left and isinstance(error, PermissionError)):
                raise Refusal.of("store.move", path=str(folder), cause=cause(error)) from error
            time.sleep(_PAUSE_SECONDS)


def _move_whole(source: Path, target: Path) -> None:
    """Windows renames nothing that is open, so a running release stops the move."""
    if _renamed(source, target):
        return
    for file in filter(os.path.isfile, source.rglob("*")):
        _renamed(file, file)
    copy = target.parent.with_name("copying")
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(source, copy, copy_function=_copy_durably).rename(target)
    # It holds the key and the project's files, and nothing hides them there any more.
    shutil.rmtree(source, ignore_errors=True)


def _renamed(source: Path, target: Path) -> bool:
    """Not across disks; and inside a package, AppData counts as another."""
    try:
        source.rename(target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        return False
    return True


def _copy_durably(source: str, target: str) -> None:
    with open(shutil.copyfile(source, target), "ab") as file:
        os.fsync(file.fileno())
    shutil.copystat(source, target)


def _join(folder: Path) -> None:
    """Of what several folders hold, the one written last is taken. The others stay in `earlier`."""
    shares = folder.glob(f"{_EARLIER}/*/workspaces/*")
    for share in sorted(shares, key=lambda share: _written(share / _JOURNAL), reverse=True):
        target = private_folder(folder / "workspaces") / share.name
        _take(share, target)
        with suppress(FileNotFoundError):
            _take(share / "paused.json", target / "paused.json")
    for path in sorted(folder.glob(f"{_EARLIER}/*/*"), key=_written, reverse=True):
        _take(path, folder / path.name)
    for config in folder.glob(f"{_EARLIER}/*/{_CONFIG}"):
        _add_config(config, folder / _CONFIG)


def _written(database: Path) -> float:
    files = (database, database.with_name(f"{database.name}-wal"))
    return max((file.stat().st_mtime for file in files if file.exists()), default=0)


def _take(source: Path, target: Path) -> None:
    """Move what `target` lacks. A journal stays with its contents, and a log with its database."""
    if not os.path.lexists(target):
        source.rename(target)
    elif source.is_dir() and not ((source / _JOURNAL).exists() and (target / _JOURNAL).exists()):
        for path in [path for path in source.iterdir() if not _is_foreign_log(path, target)]:
            _take(path, target / path.name)


def _is_foreign_log(path: Path, target: Path) -> bool:
    """A package's copy may hold the log of a database outside it, good until that is written."""
    name, _, ending = path.name.rpartition("-")
    if ending not in ("wal", "shm") or not (target / name).exists():
        return False
    return path.with_name(name).exists() or _written(target / name) > path.stat().st_mtime


def _add_config(source: Path, target: Path) -> None:
    import tomlkit

    # One that is not valid stopped every program that saw it, and so set nothing.
    try:
        older, _ = (parse_config(path.read_bytes(), path) for path in (source, target))
        newer = tomlkit.parse((decode(target.read_bytes()) or [""])[0])
        _add_limits(older, newer)
    except (Refusal, TypeError, AttributeError):
        return
    write_private(target, tomlkit.dumps(newer).encode())


def _add_limits(older: Mapping[str, Any], newer: Any) -> None:
    """No grant is added: a package's file starts as a copy, so it may have been withdrawn since."""
    for key in older.keys() & {"read_only", "tools"}:
        newer.setdefault(key, older[key])
    for key in older.keys() & {"hide", "protect"}:
        kept = newer.setdefault(key, [])
        kept.extend([item for item in older[key] if item not in kept])
    for project, table in older.get("projects", {}).items():
        _add_limits(table, newer.setdefault("projects", {}).setdefault(project, {}))
