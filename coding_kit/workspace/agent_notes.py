"""Name a folder's notes for agents, the first time that a call touches the folder."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

from coding_kit.base.errors import Refusal
from coding_kit.base.replies import join_limited
from coding_kit.workspace import locating, notes_files
from coding_kit.workspace.notes_files import NAMES
from coding_kit.workspace.project import Project

_PATH_ARGUMENTS = ("path", "source", "destination", "directory")


class AgentNotes:
    def __init__(self) -> None:
        # Files, and each workspace above which it has looked.
        self._named: set[str] = set()

    def opened(self, project: Project) -> None:
        """A conversation begins, and is shown the notes at the workspace's top and above."""
        folders = (*notes_files.folders_above(project), project.root)
        self._named = {str(folder / name) for folder in folders for name in NAMES}

    def about(self, project: Project, tool: str, arguments: Mapping[str, Any]) -> str:
        """The note for a call that has succeeded, or ""."""
        if tool == "workspace_info" and not arguments.get("show"):
            self.opened(project)
        touched = set(_touched(project, arguments))
        self._named.update(str(path) for path in touched if path.name in NAMES)
        folders = {up for p in touched for up in takewhile(project.holding, (p, *p.parents))}
        if project.root in folders and str(project.root) not in self._named:
            self._named.add(str(project.root))
            folders.update(notes_files.folders_above(project))
        if not (fresh := [file for folder in sorted(folders) for file in self._fresh_in(folder)]):
            return ""
        names = [
            note.name + " (which only workspace_info shows)" * note.is_above
            for note in notes_files.with_imports(project, fresh)
        ]
        return f"Notes for agents on work in this folder: {join_limited(names)}" if names else ""

    def _fresh_in(self, folder: Path) -> Iterator[Path]:
        for path in (os.path.join(folder, name) for name in NAMES):
            if path not in self._named and os.path.isfile(path):
                # One is often a link to another.
                real = os.path.realpath(path)
                if real not in self._named:
                    yield Path(path)
                self._named |= {path, real}


def _touched(project: Project, arguments: Mapping[str, Any]) -> Iterator[Path]:
    lists = (value for value in arguments.values() if isinstance(value, list))
    spelled = [getattr(item, "path", None) for items in lists for item in items]
    spelled += arguments.get("paths") or ()
    for given in {*spelled, *map(arguments.get, _PATH_ARGUMENTS)}:
        with suppress(Refusal, OSError):
            if isinstance(given, str):
                yield locating.locate(given, project, follow_link=True)[1]
