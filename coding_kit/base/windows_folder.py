"""Our folder on Windows, and moving into it what releases up to 0.2.0 stored.

Those used %LOCALAPPDATA%. There, what a packaged app or its children create goes to a private
copy: so a server under Claude Desktop, or on the Store's Python, kept a journal that no other
program saw. The profile's own folder is the same for all.
"""

import errno
import os
import shutil
import sys
from collections.abc import Mapping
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


def place(named: Path | None, environ: Mapping[str, str], home: Path) -> Path:
    """Our folder; or the path that the owner named, which follows a folder that was moved."""
    local = Path(environ.get("LOCALAPPDATA") or home / "AppData/Local")
    # A program with another USERPROFILE must not carry the owner's state off into it.
    folder = (local.parents[1] if local.match("AppData/Local") else home) / NAME
    inner = Path()
    if named:
        old = (up for up in (named, *named.parents) if up.is_relative_to(local))
        top = next((up for up in old if up == local / PROGRAM or up.match(_IN_PACKAGE)), None)
        if top is None:
            return named
        inner = named.relative_to(top)
    if not folder.exists():
        _move_in(folder, local)
    return folder / inner


def first_path(state_dir: Path) -> Path:
    """Where the state folder lay when it was named in the system's keyring."""
    if sys.platform != "win32" or state_dir.name != NAME:
        return state_dir
    import platformdirs

    return platformdirs.user_state_path(PROGRAM, appauthor=False)


def _move_in(folder: Path, local: Path) -> None:
    """The folder appears only when it is whole. A start that is cut off is finished by the next."""
    # Inside a package, the plain path shows both copies until the package's own has gone.
    old = {path.parents[2].name: path for path in local.glob(_IN_PACKAGE)}
    old["Local"] = local / PROGRAM
    draft = folder.with_name(f"{NAME}.moving")
    if not any(map(os.path.isdir, (*old.values(), draft))):
        return
    with sole_writer(folder):
        if folder.exists():
            return
        try:
            for name, path in old.items():
                if path.is_dir() and not (draft / _EARLIER / name).exists():
                    _move_whole(path, private_folder(draft / _EARLIER) / name)
            _join(draft)
            draft.rename(folder)
        except OSError as error:
            raise Refusal.of("store.move", path=str(folder), cause=cause(error)) from error
    for journal in folder.glob(f"{_EARLIER}/*/workspaces/*/{_JOURNAL}"):
        print(Message("store.second_journal", path=str(journal.parents[2])), file=sys.stderr)


def _move_whole(source: Path, target: Path) -> None:
    """Windows renames no folder in which a file is open, so a running release stops the move."""
    try:
        source.rename(target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        copy = target.parent.with_name("copying")
        shutil.rmtree(copy, ignore_errors=True)
        shutil.copytree(source, copy).rename(target)


def _join(folder: Path) -> None:
    """Of what several folders hold, the one written last is taken. The others stay in `earlier`."""
    earlier = sorted(folder.glob(f"{_EARLIER}/*"), key=os.path.getmtime, reverse=True)
    shares = [share for top in earlier for share in top.glob("workspaces/*")]
    for share in sorted(shares, key=lambda share: _written(share / _JOURNAL), reverse=True):
        _take(share, private_folder(folder / "workspaces") / share.name)
    for top in earlier:
        _take(top, folder)
        if (top / _CONFIG).exists():
            _add_config(top / _CONFIG, folder / _CONFIG)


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

    # One that cannot be read stopped every program that saw it, and so set nothing.
    try:
        older, kept = (parse_config(path.read_bytes(), path) for path in (source, target))
    except Refusal:
        return
    if older != kept:
        newer = tomlkit.parse((decode(target.read_bytes()) or [""])[0])
        _add_keys(older, newer)
        write_private(target, tomlkit.dumps(newer).encode())


def _add_keys(older: Mapping[str, Any], newer: Any, are_grants: bool = False) -> None:
    for key, value in older.items():
        adds_up = are_grants or key in ("hide", "show", "protect")
        if key not in newer:
            newer[key] = value
        elif isinstance(value, dict) and isinstance(newer[key], Mapping):
            _add_keys(value, newer[key], key in ("grants", "commands"))
        elif adds_up and isinstance(value, list) and isinstance(newer[key], list):
            newer[key].extend([item for item in value if item not in newer[key]])
