"""The ignore-aware file list. A walk checks every folder, and lists again those that changed."""

import math
import os
import time
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from coding_kit.base.tables import IgnoreTables
from coding_kit.git import Git
from coding_kit.git import tracking as repository
from coding_kit.workspace import ignoring
from coding_kit.workspace.cursor import Cursor
from coding_kit.workspace.encodings import NAMING_FILES
from coding_kit.workspace.ignoring import Rules
from coding_kit.workspace.project import Folder
from coding_kit.workspace.stamps import Stamp, is_coarse, settled_stamp, stamp

_JUNCTION = 0xA0000003


@dataclass
class Listing:
    """Workspace-relative names in a stable order. A folder's name ends in a slash."""

    files: list[str] = field(default_factory=list)
    # Links, pipes, sockets and devices.
    others: list[str] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)
    # The topmost ignored files and folders, `.git` among them.
    ignored: list[str] = field(default_factory=list)
    # Those of them that no ignore file covers.
    ignored_by_name: set[str] = field(default_factory=set)
    unreadable: list[str] = field(default_factory=list)
    # The folders, from the top down, with a list that names encodings or exclusions, if known.
    listed_folders: list[str] | None = None
    withheld_files: int = 0
    complete: bool = True
    with_ignored: bool = False
    # Of the files that a search has just found unchanged.
    stamps: dict[str, Stamp] = field(default_factory=dict)

    def add_other(self, lead: str, other: "Listing") -> None:
        """Add another folder's listing, under the names that the project has for its files."""
        for kind in ("files", "others", "folders", "ignored", "unreadable"):
            getattr(self, kind).extend(lead + n.removeprefix("./") for n in getattr(other, kind))
        self.ignored_by_name.update(lead + name for name in other.ignored_by_name)
        # Lists that stand above that folder count too.
        if self.listed_folders is not None:
            self.listed_folders.append(lead)
        self.withheld_files += other.withheld_files
        self.complete &= other.complete
        self.with_ignored |= other.with_ignored


class _Verdicts(NamedTuple):
    rules: Rules | None
    files: list[str]
    others: list[str]
    folders: list[str]
    # Name, and whether an ignore file says so rather than a built-in name.
    ignored: list[tuple[str, bool]]


@dataclass(slots=True)
class _Folder:
    stamp: Stamp | None
    files: list[str]
    others: list[str]
    folders: list[str]
    markers: set[str]
    verdicts: _Verdicts | None = None


class _TrackedNames:
    """One walk's view of a repository's index, which is read only if something is ignored."""

    def __init__(self, index: repository.Index | None) -> None:
        self._index = index

    @cached_property
    def names(self) -> list[str]:
        return self._index.names() if self._index else []


# A folder to visit, the rules above it, its repository, and whether an ignore file covers it.
_Visit = tuple[str, Rules | None, _TrackedNames, bool]


class FileTree:
    """Threads share it without a lock: what it remembers is checked before every use."""

    def __init__(self, ws: Folder, git: Git, tables: IgnoreTables) -> None:
        self._ws, self._git, self._tables = ws, git, tables
        self._lists = {*NAMING_FILES, ws.project.withholding_list, tables.list_name}
        self._markers = {*tables.folder_markers, *self._lists, ".git", ".gitignore"}
        self._folders: dict[str, _Folder] = {}
        self._indexes: dict[tuple[str, str], repository.Index] = {}

    def walk(self, cursor: Cursor, start: str = "", deadline: float = math.inf) -> Listing | None:
        """What is not ignored below the folder `start`; None if that is itself ignored."""
        listing, visited, began = Listing(), {}, time.time_ns()
        listing.listed_folders = []
        pending = [self._first_visit()]
        while pending:
            visit = pending.pop()
            prefix, _, _, covered = visit
            folder = self._folders.get(prefix)
            try:
                if folder is None or folder.stamp != stamp(cursor.lstat(prefix[:-1] or ".")):
                    folder = _list(cursor, prefix, began, self._markers)
                    listing.complete = time.monotonic() < deadline
            except OSError as error:
                _note_failure(listing, prefix, error)
                continue
            if not listing.complete:
                return listing
            visited[prefix] = folder
            if folder.markers:
                if self._is_generated(folder, visit):
                    listing.ignored.append(prefix)
                    listing.ignored_by_name.add(prefix)
                    continue
                if not folder.markers.isdisjoint(self._lists):
                    listing.listed_folders.append(prefix)
                visit = self._with_own_rules(cursor, folder, visit)
                _, _, _, covered = visit
            if len(prefix) < len(start):
                below = self._add_contents(Listing(), folder, visit)
                pending = [inner for inner in below if start.startswith(inner[0])]
            elif prefix == start and covered:
                return None
            else:
                pending += reversed(self._add_contents(listing, folder, visit))
        if start:
            self._folders.update(visited)
        else:
            self._folders = visited
        return listing if listing.folders or listing.unreadable else None

    def _is_generated(self, folder: _Folder, visit: _Visit) -> bool:
        """Whether it is a virtualenv or a cache, with nothing in it that git tracks."""
        prefix, _, tracked, _ = visit
        if not prefix or folder.markers.isdisjoint(self._tables.folder_markers):
            return False
        return not repository.tracks(tracked.names, prefix)

    def _with_own_rules(self, cursor: Cursor, folder: _Folder, visit: _Visit) -> _Visit:
        prefix, rules, tracked, covered = visit
        if ".git" in folder.markers:
            top = self._ws.root / prefix
            rules = ignoring.with_file(None, repository.excludes(top), cut=len(prefix))
            tracked, covered = _TrackedNames(self._index(str(top), prefix)), False
        if ".gitignore" in folder.markers:
            rules = ignoring.with_file(rules, _ignore_file(cursor, prefix), cut=len(prefix))
        return prefix, rules, tracked, covered

    def _add_contents(self, listing: Listing, folder: _Folder, visit: _Visit) -> list[_Visit]:
        """Add what the folder holds, and give the folders to visit below it."""
        prefix, rules, tracked, covered = visit
        verdicts = folder.verdicts
        if covered:
            names = (*folder.files, *folder.others, *folder.folders)
            verdicts = _Verdicts(rules, [], [], [], [(name, True) for name in names])
        elif verdicts is None or verdicts.rules is not rules:
            verdicts = folder.verdicts = self._judge(folder, prefix, rules)
        listing.folders.append(prefix)
        listing.files += verdicts.files
        listing.others += verdicts.others
        below = [(name, rules, tracked, False) for name in verdicts.folders]
        # No rule hides what git tracks.
        for name, by_rule in verdicts.ignored:
            if not repository.tracks(tracked.names, name):
                listing.ignored.append(name)
                if not by_rule:
                    listing.ignored_by_name.add(name)
            elif name[-1] == "/":
                below.append((name, rules, tracked, by_rule))
            elif name in folder.others:
                listing.others.append(name)
            else:
                listing.files.append(name)
        return below

    def walk_all(self, cursor: Cursor, start: str, deadline: float) -> Listing:
        """Everything below `start` but git's own folders. Nothing of it is remembered."""
        listing, pending = Listing(with_ignored=True), [start]
        while pending and listing.complete:
            prefix = pending.pop()
            try:
                folder = _list(cursor, prefix, 0, self._markers)
            except OSError as error:
                _note_failure(listing, prefix, error)
                continue
            listing.folders.append(prefix)
            listing.files += folder.files
            listing.others += folder.others
            pending += [name for name in folder.folders[::-1] if name != prefix + ".git/"]
            listing.complete = not pending or time.monotonic() < deadline
        return listing

    def _first_visit(self) -> _Visit:
        root = self._ws.root
        outer = None if os.path.lexists(root / ".git") else repository.enclosing(root)
        if outer is None:
            return "", None, _TrackedNames(None), False
        return "", outer[1], _TrackedNames(self._index(str(outer[0]), "")), False

    def _index(self, top: str, prefix: str) -> repository.Index:
        fresh = repository.Index(self._git, self._ws.root / top, prefix)
        return self._indexes.setdefault((top, prefix), fresh)

    def _judge(self, folder: _Folder, prefix: str, rules: Rules | None) -> _Verdicts:
        verdicts, own = _Verdicts(rules, [], [], [], []), self._ws.rules.own
        for names, kept, built_in in (
            (folder.files, verdicts.files, self._tables.files),
            # A link to shared packages is as common as a folder of them.
            (folder.others, verdicts.others, self._tables.folders),
            (folder.folders, verdicts.folders, self._tables.folders),
        ):
            for name in names:
                path = name.removesuffix("/")
                base = path[len(prefix) :]
                verdict = rules.verdict(path, path != name) if rules else None
                if verdict or base == ".git" or (own.literal_paths and own.match(path)):
                    verdicts.ignored.append((name, True))
                elif verdict is None and base in built_in:
                    verdicts.ignored.append((name, False))
                else:
                    kept.append(name)
        return verdicts


def _list(cursor: Cursor, prefix: str, began: int, markers: set[str]) -> _Folder:
    entries, status = cursor.entries(prefix)
    # FAT and some network mounts do not update a folder's time, and they all have round times.
    folder = _Folder(None if is_coarse(status) else settled_stamp(status, began), [], [], [], set())
    for entry in entries:
        name = entry.name
        if name in markers:
            folder.markers.add(name)
        if entry.is_file(follow_symlinks=False):
            folder.files.append(prefix + name)
        elif is_real_folder(entry):
            folder.folders.append(f"{prefix}{name}/")
        else:
            folder.others.append(prefix + name)
    folder.files.sort()
    folder.others.sort()
    folder.folders.sort()
    return folder


def is_real_folder(entry: os.DirEntry[str]) -> bool:
    return entry.is_dir(follow_symlinks=False) and not (os.name == "nt" and _is_junction(entry))


def _is_junction(entry: os.DirEntry[str]) -> bool:
    return getattr(entry.stat(follow_symlinks=False), "st_reparse_tag", 0) == _JUNCTION


def _ignore_file(cursor: Cursor, prefix: str) -> bytes:
    try:
        return cursor.read(prefix + ".gitignore", ignoring.IGNORE_FILE_BYTES)[0] or b""
    except OSError:
        return b""


def _note_failure(listing: Listing, prefix: str, error: OSError) -> None:
    if not isinstance(error, FileNotFoundError | NotADirectoryError):
        listing.unreadable.append(prefix or "./")
