"""Spellings that Windows gives a meaning other than a plain file's name."""

import re
from collections.abc import Iterable
from pathlib import PureWindowsPath

_DEVICE = re.compile(
    r"(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[0-9¹²³]) *(\..*)?", re.IGNORECASE
)
_RESERVED = re.compile(r'[<>"|?*\x00-\x1f]')


def problem(text: str, drives: Iterable[str]) -> str | None:
    """The kind of its refusal, judged without touching it: a share would get credentials."""
    path = PureWindowsPath(text)
    if path.drive and path.drive.lower() not in map(str.lower, drives):
        return "other_drive"
    if path.drive and not path.root:
        return "drive_relative"
    for part in path.parts[1:] if path.anchor else path.parts:
        if ":" in part:
            return "stream"
        if _DEVICE.fullmatch(part):
            return "device"
        if part != ".." and part.endswith((".", " ")):
            return "dropped_ending"
        if _RESERVED.search(part):
            return "character"
    return None


def without_patterns(argument: str) -> str:
    """A path for the guard, from what a program reads as `a.py::test`, `src/*.ts` or `./...`.

    Each part keeps its place, so a later `..` leads where it did. What Windows would drop is
    dropped, so `.env::$DATA` and `.env...` become `.env`.
    """
    path = PureWindowsPath(argument)
    parts = list(path.parts[1:] if path.anchor else path.parts)
    if parts and not parts[-1].strip(". ") and parts[-1].strip() != "..":
        parts.pop()
    return path.anchor + "/".join(map(_plain_name, parts))


def _plain_name(part: str) -> str:
    name, colon, _ = part.partition(":")
    if not colon and name.rstrip(" ") in (".", ".."):
        return name.rstrip(" ")
    return _RESERVED.sub("_", name.rstrip(". ")) or "_"
