"""Name a folder's notes for agents, the first time that a call touches the folder."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

from coding_kit.base.errors import Refusal
from coding_kit.base.replies import join_limited
from coding_kit.workspace import locating
from coding_kit.workspace.project import Project

NAMES = ("AGENTS.md", "GEMINI.md", "CLAUDE.md")
_PATH_ARGUMENTS = ("path", "source", "destination", "directory")


class AgentNotes:
    def __init__(self) -> None:
        self._named: set[str] = set()

    def about(self, project: Project, tool: str, arguments: Mapping[str, Any]) -> str:
        """The note for a call that has succeeded, or ""."""
        if tool == "workspace_info":
            # It opens a conversation, and shows the notes at the top.
            self._named = {os.path.join(project.root, name) for name in NAMES}
        touched = set(_touched(project, arguments))
        self._named.update(str(path) for path in touched if path.name in NAMES)
        folders = {up for p in touched for up in takewhile(project.holding, (p, *p.parents))}
        names = [name for folder in sorted(folders) for name in self._fresh_in(project, folder)]
        return f"Notes for agents on work in this folder: {join_limited(names)}" if names else ""

    def _fresh_in(self, project: Project, folder: Path) -> Iterator[str]:
        for name in NAMES:
            path = os.path.join(folder, name)
            if path in self._named or not os.path.isfile(path):
                continue
            # One is often a link to another.
            real = os.path.realpath(path)
            is_known = real in self._named
            self._named |= {path, real}
            relative = project.relative(folder / name)
            is_closed = project.rules.is_hidden(relative) or project.withheld().covers(relative)
            if not (is_known or is_closed):
                yield project.name(folder / name)


def _touched(project: Project, arguments: Mapping[str, Any]) -> Iterator[Path]:
    lists = (value for value in arguments.values() if isinstance(value, list))
    spelled = [getattr(item, "path", None) for items in lists for item in items]
    for given in {*spelled, *map(arguments.get, _PATH_ARGUMENTS)}:
        with suppress(Refusal, OSError):
            if isinstance(given, str):
                yield locating.locate(given, project, follow_link=True)[1]
