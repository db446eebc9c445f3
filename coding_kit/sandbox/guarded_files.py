"""Where the workspace's hidden and never-written files are.

Ignore files play no part: secrets are usually ignored, and a model can write an ignore file. Only
the folders of packages and caches are passed over.
"""

import os
import time
from dataclasses import dataclass, field
from itertools import filterfalse
from typing import NamedTuple

from coding_kit.base.tables import SandboxTables
from coding_kit.finding.changed_files import changed
from coding_kit.workspace.cursor import Cursor, open_cursor
from coding_kit.workspace.project import Folder
from coding_kit.workspace.stamps import Stamp, is_coarse, settled_stamp

_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")


class _Folder(NamedTuple):
    stamp: Stamp | None
    folders: list[str]
    hidden: list[str]
    protected: list[str]
    shown: list[str]
    mixed: list[str]


@dataclass
class GuardedFiles:
    """Workspace-relative names. A folder comes with all that is in it; a hidden one ends in `/`."""

    hidden: list[str] = field(default_factory=list)
    protected: list[str] = field(default_factory=list)
    # What is not hidden inside a hidden folder.
    shown: list[str] = field(default_factory=list)
    # Not hidden, but with secrets among their settings.
    mixed: list[str] = field(default_factory=list)


class GuardedFileScan:
    """Each look checks the time of every folder, and lists again only those that changed."""

    def __init__(self, ws: Folder, tables: SandboxTables) -> None:
        self.ws, self.settings, self._tables = ws, ws.settings, tables
        self._folders: dict[str, _Folder] = {}
        self.last: GuardedFiles | None = None

    @property
    def folder_count(self) -> int:
        return len(self._folders)

    def look(self) -> GuardedFiles:
        found, visited, pending, began = GuardedFiles(), {}, [""], time.time_ns()
        with open_cursor(self.ws.disk) as cursor:
            names = [name or "." for name in self._folders]
            stale = set(
                changed(cursor.root, names, [each.stamp for each in self._folders.values()])
            )
            for name in pending:
                folder = self._folders.get(name)
                try:
                    if not folder or (name or ".") in stale:
                        folder = self._list(cursor, name and name + "/", began)
                except (FileNotFoundError, NotADirectoryError):
                    continue
                except PermissionError:
                    # A command can take a folder's permissions away, and later give them back.
                    if not name:
                        raise
                    found.hidden.append(name + "/")
                    continue
                visited[name] = folder
                pending += folder.folders
                found.hidden += folder.hidden
                found.protected += folder.protected
                found.shown += folder.shown
                found.mixed += folder.mixed
        self._folders, self.last = visited, found
        self.ws.rules.follow_links(found.protected)
        return found

    def _list(self, cursor: Cursor, prefix: str, began: int) -> _Folder:
        rules, (entries, status) = self.ws.rules, cursor.entries(prefix)
        if not os.access(f"{self.ws.root}/{prefix}", os.X_OK):
            raise PermissionError
        trusted = None if is_coarse(status) else settled_stamp(status, began)
        folder = _Folder(trusted, [], [], [], [], [])
        if prefix and rules.is_hidden(prefix[:-1]):
            # A virtualenv is often called `.env`.
            is_environment = any(entry.name in _ENVIRONMENT_MARKS for entry in entries)
            if is_environment and not rules.owner_hidden.match(prefix[:-1]):
                return folder
            folder.hidden.append(prefix)
            folder.shown.extend(filterfalse(rules.is_hidden, (prefix + e.name for e in entries)))
        for entry in entries:
            name, is_folder = prefix + entry.name, entry.is_dir(follow_symlinks=False)
            if rules.own.literal_paths and rules.own.match(name):
                continue
            if rules.is_protected(name):
                folder.protected.append(name)
            if is_folder and not self._is_unguarded(name):
                folder.folders.append(name)
            elif rules.is_hidden(name) and entry.name not in self._tables.public_files:
                folder.hidden.append(name + "/" if is_folder else name)
            elif not is_folder and rules.is_mixed(name):
                folder.mixed.append(name)
        return folder

    def _is_unguarded(self, folder: str) -> bool:
        tables, base = self._tables, folder.rpartition("/")[2]
        if base in tables.unguarded_if_marked:
            return any(os.path.lexists(self.ws.root / folder / m) for m in tables.folder_markers)
        return base in tables.unguarded_folders
