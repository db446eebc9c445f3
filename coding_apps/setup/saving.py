"""Put a server's entry into a client's settings file."""

import itertools
import json
import os
import stat
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from coding_apps.setup.clients import Client
from coding_apps.setup.merging import with_value
from coding_kit.base import text
from coding_kit.base.errors import Refusal, refusing
from coding_kit.base.stores import write_private
from coding_kit.structure import jsonc

_UNCHANGED = "It was not changed. Without --write, setup prints the entry to paste."
_REMOTE_KEYS = {"url", "httpUrl", "serverUrl"}


@dataclass(frozen=True)
class Saved:
    changed: bool
    backup: Path | None
    # The entry of that name that the file had.
    replaced: Mapping[str, Any] | None


def save(path: Path, client: Client, name: str, entry: Mapping[str, Any]) -> Saved:
    """Only the entry's own keys change, so that one such as `trust` survives a second run."""
    # A link, as into a dotfiles repository, stays a link.
    target = Path(os.path.realpath(path))
    if _goes_to_a_copy(target if path.is_symlink() else path):
        raise Refusal(f"Windows sends what this Python writes in {path} to a copy. {_UNCHANGED}")
    status, data = _read(path, target)
    encoding = text.sniff(data)
    if encoding is None:
        raise Refusal(f"{path} is not text. {_UNCHANGED}")
    # Bytes that do not decode are written back as they were.
    errors = "surrogateescape" if encoding.unit == 1 else "strict"
    try:
        before = after = data[len(encoding.bom) :].decode(encoding.codec, errors)
    except UnicodeDecodeError:
        raise Refusal(f"{path} is not text. {_UNCHANGED}") from None
    if not jsonc.without_comments(before).strip():
        after = before + ("\n" if before[-1:] not in ("", "\n") else "") + "{}\n"
    old = _entry_in(after, path, client, name)
    for key, value in entry.items():
        if isinstance(value, dict):
            for variable, setting in value.items():
                after = with_value(after, (client.servers_key, name, key, variable), setting)
        else:
            after = with_value(after, (client.servers_key, name, key), value)
    if after == before:
        return Saved(False, None, old)
    if status and not (status.st_mode & 0o222 and os.access(target, os.W_OK)):
        raise Refusal(f"{path} is read-only. {_UNCHANGED}")
    backup = _back_up(path, data) if status else None
    _replace(target, encoding.bom + after.encode(encoding.codec, errors), status)
    return Saved(True, backup, old)


def _goes_to_a_copy(path: Path) -> bool:
    """Windows gives the Store's Python, and whatever a packaged app starts, a copy of AppData."""
    if "AppData" not in path.parts or "LocalCache" in path.parts:
        return False
    folder = next(filter(os.path.isdir, path.parents))
    with refusing(f"write {path}"), tempfile.NamedTemporaryFile(dir=folder) as trial:
        return "LocalCache" in Path(os.path.realpath(trial.name)).parts


def _read(path: Path, target: Path) -> tuple[os.stat_result | None, bytes]:
    with refusing(f"read {path}"):
        try:
            status = target.stat()
        except FileNotFoundError:
            return None, b""
        if not stat.S_ISREG(status.st_mode):
            raise Refusal(f"{path} is not a regular file. {_UNCHANGED}")
        return status, target.read_bytes()


def _entry_in(source: str, path: Path, client: Client, name: str) -> dict[str, Any] | None:
    plain = jsonc.as_json(source) if client.trailing_commas else jsonc.without_comments(source)
    try:
        found = json.loads(plain)
    except (ValueError, RecursionError) as error:
        raise Refusal(f"{path} is not valid JSON: {error}. {_UNCHANGED}") from None
    levels = [found]
    for label, key in (
        ("the top level", client.servers_key),
        (client.servers_key, name),
        (name, "env"),
        (f"env of {name}", ""),
    ):
        if not isinstance(levels[-1], dict):
            raise Refusal(f"In {path}, {label} is not a JSON object. {_UNCHANGED}")
        levels.append(levels[-1].get(key, {}))
    old: dict[str, Any] = levels[2]
    if _REMOTE_KEYS & old.keys():
        raise Refusal(
            f"In {path}, {name} is a server at a URL. It was not changed; --name gives the new "
            "entry another name."
        )
    return old or None


def _back_up(path: Path, data: bytes) -> Path:
    """No earlier backup is overwritten. It is private, because these files often hold keys."""
    suffixes = itertools.chain([""], map(str, itertools.count(2)))
    names = (path.with_name(f"{path.name}.bak{suffix}") for suffix in suffixes)
    backup = next(name for name in names if not os.path.lexists(name))
    write_private(backup, data)
    return backup


def _replace(target: Path, data: bytes, status: os.stat_result | None) -> None:
    with refusing(f"write {target}"):
        target.parent.mkdir(parents=True, exist_ok=True)
        write_private(target, data)
        if status:
            if hasattr(os, "chown"):
                with suppress(PermissionError):
                    os.chown(target, status.st_uid, status.st_gid)
            target.chmod(stat.S_IMODE(status.st_mode))
