"""List folders for the page's picker. It shows names of folders and nothing else."""

import os
import re
import string
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.request import url2pathname

from coding_kit.base.errors import Refusal, refusing
from coding_kit.base.messages import Message
from coding_kit.base.replies import printable

MOST_FOLDERS = 1_000
# Windows puts a direction mark before a path that is copied from a Properties dialog.
_AROUND_A_PATH = string.whitespace + "\u00a0\u3000\u202a\u202c"


def typed_path(text: str, home: Path) -> Path:
    """A path as a person types or pastes it. Where a folder has the very name, that is meant."""
    spellings = [_with_home(each, home) for each in (text, *_as_pasted(text))]
    text = next(filter(os.path.isdir, spellings), spellings[1])
    if "\0" in text or not os.path.isabs(text):
        raise Refusal.of("panel.full_path", path=str(home / "project"))
    try:
        os.fsencode(text)
    except UnicodeError:
        raise Refusal.of("panel.bad_name") from None
    return Path(os.path.abspath(text))


def _as_pasted(text: str) -> list[str]:
    """Explorer copies a path in quotes, Terminal with backslashes, and some programs as a URL."""
    bare = text.strip(_AROUND_A_PATH).strip("\"'“”‘’").strip(_AROUND_A_PATH)
    if bare.startswith(("file:///", "file://localhost/")):
        return [url2pathname("/" + bare.split("/", 3)[3])]
    return [bare] if os.name == "nt" else [bare, re.sub(r"\\(.)", r"\1", bare)]


def _with_home(text: str, home: Path) -> str:
    return str(home / text[2:]) if text == "~" or text.startswith(("~/", "~" + os.sep)) else text


def browse(text: str, home: Path, *, nearest: bool) -> dict[str, Any]:
    folder = typed_path(text, home)
    if nearest:
        folder = next(filter(os.path.isdir, (folder, *folder.parents)), home)
    names, opening = [], Message("panel.open", path=printable(str(folder)))
    with refusing(opening), os.scandir(folder) as entries:
        for entry in entries:
            with suppress(OSError):
                if not entry.name.startswith(".") and entry.is_dir():
                    names.append(entry.name)
    names.sort(key=str.casefold)
    return {
        "path": str(folder),
        "parent": str(folder.parent) if folder.parent != folder else None,
        "places": [str(home), *_drives()],
        "folders": [
            {
                "name": printable(name),
                "path": str(folder / name),
                "repository": os.path.lexists(folder / name / ".git"),
            }
            for name in names[:MOST_FOLDERS]
        ],
        "more": max(0, len(names) - MOST_FOLDERS),
    }


def _drives() -> list[str]:
    if os.name != "nt":
        return []
    return [drive for letter in string.ascii_uppercase if os.path.isdir(drive := f"{letter}:\\")]
