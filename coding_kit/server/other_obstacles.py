"""What would still stop a refused command after a grant, so that a question is of no use."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from coding_kit.base.errors import Refusal
from coding_kit.base.grant import Grant
from coding_kit.base.messages import Message
from coding_kit.sandbox import lasting_tmp
from coding_kit.server.parts import Parts

_WORD = re.compile(r""""[^"]*"|'[^']*'|[^\s"']+""")


def names_a_closed_path(parts: Parts, grant: Grant, arguments: Mapping[str, Any]) -> bool:
    """Whether a command of the call names a hidden file, or a path outside the project."""
    words = _words([grant.value, arguments.get("command"), arguments.get("then")])
    return any(_is_closed(parts, _folder(parts, arguments), word) for word in words)


def _is_closed(parts: Parts, folder: Path, word: str) -> bool:
    if word in ("", os.devnull) or "\0" in word:
        return False
    project, path = parts.workspace, Path(os.path.normpath(folder / word))
    if project.holding(path) and not word.startswith("~"):
        return project.rules.is_hidden(project.relative(path))
    if lasting_tmp.on_host(project, parts.sandbox.level, word):
        return False
    # `/api/users` is only a word where there is no /api.
    return not word.startswith("/") or os.path.lexists(Path(*path.parts[:2]))


def other_obstacle(
    parts: Parts, reason: Message, grant: Grant, arguments: Mapping[str, Any]
) -> Message | None:
    """One that the model can mend, as a note for it."""
    if _is_misspelt_too(reason):
        return Message("ask.once_respelled")
    # Of several commands, an earlier one may install the program.
    if grant.kind == "command" and not arguments.get("then"):
        try:
            parts.programs.find(program := grant.value.split()[0], _folder(parts, arguments))
        except Refusal as refusal:
            if refusal.reason.kind in ("program.not_found", "program.not_here"):
                return Message("ask.not_installed", program=program)
    return None


def _folder(parts: Parts, arguments: Mapping[str, Any]) -> Path:
    return Path(os.path.normpath(parts.workspace.root / str(arguments.get("directory") or "")))


def _words(lines: object) -> Iterator[str]:
    if isinstance(lines, list):
        for each in lines:
            yield from _words(each)
    elif isinstance(lines, str):
        for word in _WORD.findall(lines):
            yield from word.strip("\"'").split("=")


def _is_misspelt_too(reason: Message) -> bool:
    inner = reason.fields.get("reason")
    return reason.kind == "no_shell.also" or (
        isinstance(inner, Message) and _is_misspelt_too(inner)
    )
