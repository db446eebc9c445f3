"""Add a value to the config file, or take one out, and leave the rest as the owner wrote it."""

import os
import tomllib
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from coding_kit.base.config import parse_config, read_config
from coding_kit.base.config_file import ConfigFile, Entry
from coding_kit.base.errors import Refusal
from coding_kit.base.stores import write_private
from coding_kit.base.text import UTF8, decode


def edit(path: Path, home: Path, change: Callable[[Any], None]) -> None:
    """The caller is the file's `sole_writer`.

    `change` is called twice, on plain dicts and on the document, and the results must agree:
    some mixes of dotted keys and split tables are beyond tomlkit.
    """
    before = read_config(path, required=False)
    expected = parse_config(before, path)
    change(expected)
    text, encoding = decode(before) or ("", UTF8)
    try:
        document = tomlkit.parse(text.replace("\r\n", "\n"))
        change(document)
        edited = document.as_string()
        is_right = _without_empty(tomllib.loads(edited)) == _without_empty(expected)
    except (ValueError, KeyError, TOMLKitError):
        is_right = False
    if not is_right:
        raise Refusal.of("config.layout", path=str(path))
    if "\r\n" in text:
        edited = edited.replace("\n", "\r\n")
    try:
        content = encoding.bom + encoding.encode(edited)
    except UnicodeEncodeError:
        raise Refusal.of("config.not_utf8", path=str(path)) from None
    ConfigFile(content, path, home)
    _replace(Path(os.path.realpath(path)), content)


def edit_entries(
    path: Path, home: Path, add: Sequence[Entry] = (), remove: Sequence[Entry] = ()
) -> None:
    edit(path, home, lambda top: _apply(top, add, remove))


def _apply(top: Any, add: Sequence[Entry], remove: Sequence[Entry]) -> None:
    for entry in remove:
        _remove(top, entry.keys, entry.item)
    for entry in add:
        _add(top, entry.keys, entry.item)


def _add(table: Any, keys: Sequence[str], item: object) -> None:
    key, *below = keys
    if below and key in table:
        _add(table[key], below, item)
    elif not below and item is not True and key in table:
        table[key].append(item)
    else:
        value: object = True if item is True else [item]
        for name in reversed(below):
            value = {name: value}
        table[key] = value


def _remove(table: Any, keys: Sequence[str], item: object) -> None:
    key, *below = keys
    if below:
        _remove(table[key], below, item)
    elif item is True:
        del table[key]
        return
    else:
        table[key].remove(item)
    # A comment would go with the list or table that it stands in.
    if not table[key] and "#" not in tomlkit.dumps({"emptied": table[key]}):
        del table[key]


def _without_empty(value: object) -> object:
    if not isinstance(value, dict):
        return value
    kept = {key: _without_empty(inner) for key, inner in value.items()}
    return {key: inner for key, inner in kept.items() if inner not in ({}, [])}


def _replace(file: Path, content: bytes) -> None:
    mode = file.stat().st_mode if file.exists() else None
    if mode is not None and not os.access(file, os.W_OK):
        raise Refusal.of("config.read_only", path=str(file))
    write_private(file, content)
    if mode is not None:
        with suppress(OSError):
            file.chmod(mode)
