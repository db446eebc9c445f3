"""The view of the tree that listings and searches have: what is ignored, and what is not."""

import copy
import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from coding_kit.base.tables import IgnoreTables
from coding_kit.finding.changed_files import changed
from coding_kit.git import Git, Index, tracks
from coding_kit.workspace import ignoring
from coding_kit.workspace.cursor import Cursor
from coding_kit.workspace.disk import parents_in_repository
from coding_kit.workspace.encodings import NAMING_FILES
from coding_kit.workspace.ignoring import Rules
from coding_kit.workspace.project import Folder
from coding_kit.workspace.stamps import Stamp
from coding_kit.workspace.tree import Entries, Walk, list_folder

T = TypeVar("T")


@dataclass
class Listing:
    """Workspace-relative names in a stable order. A folder's name ends in a slash."""

    # The folder that it starts from.
    start: str = ""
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

    def under(self, lead: str) -> "Listing":
        """The same in the project's names."""
        if not lead:
            return self
        joined = Listing(lead + self.start, listed_folders=[])
        joined.add_other(lead, self)
        return joined

    def copy(self) -> "Listing":
        return Listing(**{name: copy.copy(value) for name, value in vars(self).items()})

    def take_out(self, covers: Callable[[str], bool]) -> list[str]:
        taken: list[str] = []
        for names in (self.files, self.others, self.folders):
            if covered := dict.fromkeys(filter(covers, names)):
                taken += covered
                names[:] = [name for name in names if name not in covered]
        return taken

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
    entries: Entries
    markers: tuple[str, ...]
    # They depend on the ignore files too, which change without their folder.
    verdicts: _Verdicts | None = None


class _Scope(NamedTuple):
    """What a folder inherits from those above it."""

    rules: Rules | None
    # Its repository's index, which a walk reads once, and only if something is ignored.
    tracked: Callable[[], list[str]]
    # Whether an ignore file covers it.
    covered: bool = False


class _Inputs:
    """What a walk has read beside the folders, such as ignore files and git's index."""

    def __init__(self) -> None:
        self._values: list[tuple[Callable[[Cursor], object], object]] = []

    def read(self, cursor: Cursor, source: Callable[[Cursor], T]) -> T:
        self._values.append((source, value := source(cursor)))
        return value

    def are_same(self, cursor: Cursor) -> bool:
        return all(source(cursor) == value for source, value in self._values)


class FileTree:
    def __init__(self, folder: Folder, git: Git, tables: IgnoreTables) -> None:
        self._folder, self._git, self._tables = folder, git, tables
        self._lists = {*NAMING_FILES, folder.project.withholding_list, tables.list_name}
        self._markers = {*tables.folder_markers, *self._lists, ".git", ".gitignore"}
        self._indexes: dict[tuple[Path, str], Index] = {}
        # The last walk from the top: the tree and its revision, what else it read, and its result.
        self._walked: tuple[object, _Inputs, Listing] = None, _Inputs(), Listing()

    def walk(self, cursor: Cursor, start: str = "", deadline: float = math.inf) -> Listing | None:
        """What is not ignored below the folder `start`; None if that is itself ignored."""
        tree, (basis, inputs, listing) = self._folder.tree, self._walked
        if start:
            walk = Walk(partial(tree.judged, cursor, self._marked))
            return self._walk(cursor, walk, _Inputs(), start, deadline)
        now = tree, tree.sweep(partial(changed, cursor.root))
        if basis != now or not inputs.are_same(cursor):
            walk, inputs = Walk(tree.after_sweep(cursor, self._marked)), _Inputs()
            found = self._walk(cursor, walk, inputs, start, deadline)
            if found is None or found.unreadable or not found.complete:
                return found
            self._walked = now, inputs, (listing := found)
        return listing.copy()

    def _walk(
        self, cursor: Cursor, walk: Walk[_Folder], inputs: _Inputs, start: str, deadline: float
    ) -> Listing | None:
        listing, scopes = Listing(start), {"": self._outer_scope(cursor, inputs)}
        listing.listed_folders = []
        for prefix, folder in walk:
            if time.monotonic() >= deadline:
                listing.complete = False
                break
            scope = scopes.pop(prefix)
            if folder.markers:
                # A virtualenv or a cache.
                is_generated = any(name in self._tables.folder_markers for name in folder.markers)
                if is_generated and prefix and not tracks(scope.tracked(), prefix):
                    listing.ignored.append(prefix)
                    listing.ignored_by_name.add(prefix)
                    continue
                if not self._lists.isdisjoint(folder.markers):
                    listing.listed_folders.append(prefix)
                scope = self._own_scope(cursor, inputs, prefix, folder, scope)
            if len(prefix) < len(start):
                below = self._add_contents(Listing(), prefix, folder, scope)
                below = {name: below[name] for name in below if start.startswith(name)}
            elif prefix == start and scope.covered:
                return None
            else:
                below = self._add_contents(listing, prefix, folder, scope)
            if below:
                scopes |= below
                walk.enter([*below])
        listing.unreadable += [prefix or "./" for prefix in walk.unreadable]
        return listing if listing.folders or listing.unreadable or not listing.complete else None

    def walk_all(self, cursor: Cursor, start: str, deadline: float) -> Listing:
        """Everything below `start` but git's own folders. Nothing of it is remembered."""
        listing = Listing(start, with_ignored=True)
        walk = Walk(partial(list_folder, cursor), start)
        for prefix, entries in walk:
            if listing.folders and time.monotonic() >= deadline:
                listing.complete = False
                break
            listing.folders.append(prefix)
            listing.files += [prefix + name for name in entries.files]
            listing.others += [prefix + name for name in entries.others]
            walk.enter([f"{prefix}{name}/" for name in entries.folders if name != ".git"])
        listing.unreadable += [prefix or "./" for prefix in walk.unreadable]
        return listing

    def _marked(self, prefix: str, entries: Entries) -> _Folder:
        return _Folder(entries, tuple(self._markers.intersection(entries.names)))

    def _outer_scope(self, cursor: Cursor, inputs: _Inputs) -> _Scope:
        """That of the repository that the root is a subfolder of."""
        root = self._folder.root
        if not (above := inputs.read(cursor, lambda _: parents_in_repository(root))):
            return _Scope(None, list)
        top = above[-1]
        rules = inputs.read(cursor, lambda _: ignoring.from_above(top, root, Index.excludes(top)))
        return _Scope(rules, self._tracked(cursor, inputs, top, ""))

    def _own_scope(
        self, cursor: Cursor, inputs: _Inputs, prefix: str, folder: _Folder, scope: _Scope
    ) -> _Scope:
        if ".git" in folder.markers:
            top = self._folder.root / prefix
            excludes = inputs.read(cursor, lambda _: Index.excludes(top))
            rules = ignoring.with_file(None, excludes, cut=len(prefix))
            scope = _Scope(rules, self._tracked(cursor, inputs, top, prefix))
        if ".gitignore" in folder.markers:
            content = inputs.read(cursor, partial(_ignore_file, prefix))
            scope = scope._replace(rules=ignoring.with_file(scope.rules, content, cut=len(prefix)))
        return scope

    def _tracked(
        self, cursor: Cursor, inputs: _Inputs, top: Path, prefix: str
    ) -> Callable[[], list[str]]:
        index = self._indexes.setdefault((top, prefix), Index(self._git, top, prefix))
        return cache(partial(inputs.read, cursor, lambda _: index.names()))

    def _add_contents(
        self, listing: Listing, prefix: str, folder: _Folder, scope: _Scope
    ) -> dict[str, _Scope]:
        """Add what the folder holds, and give the folders to visit below it."""
        verdicts = folder.verdicts
        if scope.covered:
            verdicts = self._judge(prefix, folder.entries, scope)
        elif verdicts is None or verdicts.rules is not scope.rules:
            verdicts = folder.verdicts = self._judge(prefix, folder.entries, scope)
        listing.folders.append(prefix)
        listing.files += verdicts.files
        listing.others += verdicts.others
        below = dict.fromkeys(verdicts.folders, scope) if verdicts.folders else {}
        # No rule hides what git tracks.
        for name, by_rule in verdicts.ignored:
            if not tracks(scope.tracked(), name):
                listing.ignored.append(name)
                if not by_rule:
                    listing.ignored_by_name.add(name)
            elif name[-1] == "/":
                below[name] = scope._replace(covered=by_rule)
            elif name[len(prefix) :] in folder.entries.others:
                listing.others.append(name)
            else:
                listing.files.append(name)
        return below

    def _judge(self, prefix: str, entries: Entries, scope: _Scope) -> _Verdicts:
        rules, own = scope.rules, self._folder.rules.own
        verdicts = _Verdicts(rules, [], [], [], [])
        for bases, slash, kept, built_in in (
            (entries.files, "", verdicts.files, self._tables.files),
            # A link to shared packages is as common as a folder of them.
            (entries.others, "", verdicts.others, self._tables.folders),
            (entries.folders, "/", verdicts.folders, self._tables.folders),
        ):
            for base in bases:
                path = prefix + base
                verdict = scope.covered or (rules.verdict(path, bool(slash)) if rules else None)
                if verdict or base == ".git" or (own.literal_paths and own.match(path)):
                    verdicts.ignored.append((path + slash, True))
                elif verdict is None and base in built_in:
                    verdicts.ignored.append((path + slash, False))
                else:
                    kept.append(path + slash)
        return verdicts


def _ignore_file(prefix: str, cursor: Cursor) -> bytes:
    with suppress(OSError):
        return cursor.read(prefix + ".gitignore", ignoring.IGNORE_FILE_BYTES)[0] or b""
    return b""
