"""Where the workspace's hidden and never-written files are.

Ignore files play no part: secrets are usually ignored, and a model can write an ignore file. Only
the folders of packages and caches are passed over.
"""

import os
from dataclasses import dataclass, field
from functools import partial
from itertools import filterfalse

from coding_kit.base.tables import SandboxTables
from coding_kit.finding.changed_files import changed
from coding_kit.workspace.cursor import open_cursor
from coding_kit.workspace.project import Folder
from coding_kit.workspace.tree import Entries, Tree, Walk

_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
_NOT_THE_OWNERS = (".git", "__pycache__")


@dataclass
class GuardedFiles:
    """Workspace-relative names. A folder comes with all that is in it; a hidden one ends in `/`."""

    hidden: list[str] = field(default_factory=list)
    protected: list[str] = field(default_factory=list)
    # What is not hidden inside a hidden folder.
    shown: list[str] = field(default_factory=list)
    # Not hidden, but with secrets among their settings.
    mixed: list[str] = field(default_factory=list)
    # The folders that were passed over, but for those that never hold a file of the owner's.
    packages: list[str] = field(default_factory=list)


class GuardedFileScan:
    """The view of the tree that the sandbox has. It holds under one policy."""

    def __init__(self, folder: Folder, tables: SandboxTables) -> None:
        self.folder, self.settings, self._tables = folder, folder.settings, tables
        self.last: GuardedFiles | None = None
        self.folder_count = 0
        # The tree and its revision, with what a walk of it found.
        self._walked: tuple[object, GuardedFiles] = None, GuardedFiles()

    def look(self) -> GuardedFiles:
        tree, (basis, found) = self.folder.tree, self._walked
        now = tree, tree.sweep(partial(changed, self.folder.root))
        if basis != now:
            found, is_whole = self._walk(tree)
            self._walked = now if is_whole else None, found
        self.last = found
        self.folder.rules.follow_links(found.protected)
        return found

    def _walk(self, tree: Tree) -> tuple[GuardedFiles, bool]:
        """With whether every folder could be seen."""
        found, folder_count = GuardedFiles(), 0
        with open_cursor(self.folder.disk) as cursor:
            walk = Walk(tree.after_sweep(cursor, self._judge))
            for _, (folders, here) in walk:
                folder_count += 1
                walk.enter_later(folders)
                if here:
                    found.hidden += here.hidden
                    found.protected += here.protected
                    found.shown += here.shown
                    found.mixed += here.mixed
                    found.packages += here.packages
        for prefix, error in walk.unreadable.items():
            if not prefix or not isinstance(error, PermissionError):
                raise error
            # A command can take a folder's permissions away, and later give them back.
            found.hidden.append(prefix)
        self.folder_count = folder_count
        return found, not walk.unreadable

    def _judge(self, prefix: str, entries: Entries) -> tuple[list[str], GuardedFiles | None]:
        """The folders to look into, and what is guarded here."""
        rules = self.folder.rules
        if not os.access(f"{self.folder.root}/{prefix}", os.X_OK):
            raise PermissionError
        unguarded = [base for base in entries.folders if self._is_unguarded(prefix, base)]
        packages = [f"{prefix}{base}/" for base in unguarded if base not in _NOT_THE_OWNERS]
        if not (packages or rules.may_guard(prefix, entries.names)):
            return [f"{prefix}{base}/" for base in entries.folders if base not in unguarded], None
        here, folders, subfolders = GuardedFiles(packages=packages), [], {*entries.folders}
        if prefix and rules.is_hidden(prefix[:-1]):
            # A virtualenv is often called `.env`.
            is_environment = any(mark in entries.names for mark in _ENVIRONMENT_MARKS)
            if is_environment and not rules.owner_hidden.match(prefix[:-1]):
                return [], None
            here.hidden.append(prefix)
            here.shown += filterfalse(rules.is_hidden, (prefix + base for base in entries.names))
        for base in entries.names:
            name, is_folder = prefix + base, base in subfolders
            if rules.own.literal_paths and rules.own.match(name):
                continue
            if rules.is_protected(name):
                here.protected.append(name)
            if is_folder and base not in unguarded:
                folders.append(name + "/")
            elif rules.is_hidden(name) and base not in self._tables.public_files:
                here.hidden.append(name + "/" if is_folder else name)
            elif not is_folder and rules.is_mixed(name):
                here.mixed.append(name)
        return folders, here

    def _is_unguarded(self, prefix: str, base: str) -> bool:
        tables = self._tables
        if base in tables.unguarded_if_marked:
            path = self.folder.root / prefix / base
            return any(os.path.lexists(path / marker) for marker in tables.folder_markers)
        return base in tables.unguarded_folders
