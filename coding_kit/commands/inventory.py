"""Every name that a command could destroy, ignored or not, but for what can be rebuilt."""

import os
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from coding_kit.base import limits
from coding_kit.base.tables import RebuildableTables
from coding_kit.finding.file_tree import Listing, is_real_folder
from coding_kit.journal.changes import folders_above
from coding_kit.workspace.cursor import Cursor
from coding_kit.workspace.project import Project

# Why nothing is known of a file, or of what a folder holds.
REBUILDABLE, CACHE, TOO_MANY, UNREADABLE = "rebuildable", "cache", "too_many", "unreadable"
CROWDED_OUTPUT = "crowded_output"
# Not a reason: such a folder is looked into, since people put files of their own there.
_OUTPUT = "output"
_RECOUNT_SECONDS = 120
_VIRTUALENV = ("pyvenv.cfg",)


@dataclass
class Inventory:
    names: set[str] = field(default_factory=set)
    # Those of them that a listing leaves out.
    ignored: set[str] = field(default_factory=set)
    # The topmost names that are not looked into, each with the reason.
    unwatched: dict[str, str] = field(default_factory=dict)
    # The folders of build output, and those of them that are too big to be looked into in full.
    outputs: set[str] = field(default_factory=set)
    large_outputs: set[str] = field(default_factory=set)


class InventoryTaker:
    def __init__(
        self, ws: Project, tables: RebuildableTables, kept_files: Callable[[str], Iterable[str]]
    ) -> None:
        """`kept_files` gives the names below a folder whose content the snapshot holds."""
        self._ws, self._tables, self._kept_files = ws, tables, kept_files
        self._output_room = 0
        # The time of each one's own last change, when it was found too big.
        self._large_outputs: dict[str, int] = {}
        # With when each was counted. Counting again for every command would take seconds.
        self._crowded: dict[str, float] = {}

    @property
    def wants_recount(self) -> bool:
        """Whether a folder that had too many files may have been emptied by now."""
        return any(at < time.monotonic() - _RECOUNT_SECONDS for at in self._crowded.values())

    def take(self, cursor: Cursor, listing: Listing) -> Inventory:
        if self.wants_recount:
            self._crowded = {}
        self._output_room = limits.OUTPUT_FILES
        found = Inventory(
            {*listing.files, *listing.others, *(n[:-1] for n in listing.folders if n)}
        )
        found.unwatched = dict.fromkeys((name[:-1] for name in listing.unreadable), UNREADABLE)
        below: dict[str, list[str]] = {}
        siblings = _Siblings(cursor)
        for spelled in listing.ignored:
            name = spelled.removesuffix("/")
            is_ignored = spelled not in listing.ignored_by_name
            reason = self._why_unwatched(spelled, siblings, is_ignored=is_ignored)
            if reason == _OUTPUT:
                below[name] = self._walk_output(cursor, name, found, siblings)
            elif reason:
                found.unwatched[name] = reason
            elif not self._is_never_kept(name):
                below[name] = self._walk(cursor, spelled, found, siblings, is_ignored=is_ignored)
        self._add_what_fits(found, below, cursor.disk.others)
        _leave_out_too_deep(found)
        return found

    def _is_never_kept(self, name: str) -> bool:
        own = self._ws.rules.own
        return name.rpartition("/")[2] == ".git" or (bool(own.literal_paths) and own.match(name))

    def _walk(
        self, cursor: Cursor, top: str, found: Inventory, siblings: "_Siblings", *, is_ignored: bool
    ) -> list[str]:
        """`top` and all below it, or more than the limit of names if there are too many."""
        names, pending = [top.removesuffix("/")], [top] if top.endswith("/") else []
        while pending and len(names) <= limits.SNAPSHOT_FILES and names[0] not in self._crowded:
            listed = self._list(cursor, pending.pop(), found, siblings, is_ignored=is_ignored)
            for spelled, is_output in listed:
                name = spelled.removesuffix("/")
                if is_output:
                    names += self._walk_output(cursor, name, found, siblings)
                    continue
                names.append(name)
                if spelled != name and name.count("/") <= limits.PATH_DEPTH:
                    pending.append(spelled)
        return names

    def _list(
        self,
        cursor: Cursor,
        prefix: str,
        found: Inventory,
        siblings: "_Siblings",
        *,
        is_ignored: bool = True,
    ) -> Iterator[tuple[str, bool]]:
        """What is to be watched in one folder, each with whether it is a folder of build output."""
        try:
            entries = cursor.entries(prefix)[0]
        except OSError:
            found.unwatched[prefix[:-1]] = UNREADABLE
            return
        siblings.remember(prefix, entries)
        for entry in entries:
            name = prefix + entry.name
            spelled = name + "/" if is_real_folder(entry) else name
            reason = self._why_unwatched(spelled, siblings, is_ignored=is_ignored)
            if reason and reason != _OUTPUT:
                found.unwatched[name] = reason
            elif not self._is_never_kept(name):
                yield spelled, bool(reason)

    def _walk_output(
        self, cursor: Cursor, top: str, found: Inventory, siblings: "_Siblings"
    ) -> list[str]:
        """All of it if it is small. Otherwise the files at its top, and those already kept."""
        found.outputs.add(top)
        names = self._all_if_few(cursor, top, found, siblings)
        if names is None:
            # Its maker says that it is a cache, as Cargo does of `target`.
            is_marked = siblings.has_any(top + "/", self._tables.markers)
            if not is_marked:
                found.large_outputs.add(top)
            at_top = [spelled for spelled, _ in self._list(cursor, top + "/", found, siblings)]
            folders = [spelled[:-1] for spelled in at_top if spelled.endswith("/")]
            found.unwatched |= dict.fromkeys(folders, REBUILDABLE if is_marked else CROWDED_OUTPUT)
            files = [name for name in at_top if not name.endswith("/")]
            if len(files) > limits.OUTPUT_FOLDER_FILES:
                files, found.unwatched[top] = [], CROWDED_OUTPUT
            kept = {*self._kept_files(top)}
            kept |= {up for name in kept for up in folders_above(name) if len(up) > len(top)}
            names = [top, *kept.union(files)]
        self._output_room -= len(names)
        return names

    def _all_if_few(
        self, cursor: Cursor, top: str, found: Inventory, siblings: "_Siblings"
    ) -> list[str] | None:
        try:
            changed_at = cursor.lstat(top).st_mtime_ns
        except OSError:
            changed_at = 0
        if self._large_outputs.get(top) == changed_at:
            return None
        most = min(limits.OUTPUT_FOLDER_FILES, self._output_room)
        names, pending, inner = [top], [top + "/"], Inventory()
        while pending:
            for spelled, _ in self._list(cursor, pending.pop(), inner, siblings):
                names.append(spelled.removesuffix("/"))
                if spelled.endswith("/") and spelled.count("/") <= limits.PATH_DEPTH:
                    pending.append(spelled)
            if len(names) + len(inner.unwatched) > most:
                self._large_outputs[top] = changed_at
                return None
        found.unwatched |= inner.unwatched
        return names

    def _why_unwatched(self, spelled: str, siblings: "_Siblings", *, is_ignored: bool) -> str:
        """Only of names that git does not track. A name alone is never enough."""
        tables, name = self._tables, spelled.removesuffix("/")
        base = name.rpartition("/")[2]
        if name == spelled:
            is_product = base.endswith(tables.file_endings)
            return CACHE if is_product and (is_ignored or base in tables.system_files) else ""
        beside = name[: -len(base)]
        if siblings.has_any(beside, tables.dependencies.get(base, ())):
            return REBUILDABLE
        reason = ""
        if base in tables.caches and (is_ignored or siblings.has_any(beside, tables.caches[base])):
            reason = CACHE
        elif is_ignored and siblings.has_any(beside, tables.build_output.get(base, ())):
            return _OUTPUT
        elif not base.startswith(".") and siblings.has_any(spelled, _VIRTUALENV):
            # After `python -m venv shop`, some write their code in `shop`. None do in `.venv`.
            own = {*tables.virtualenv_parts, *tables.system_files}
            reason = REBUILDABLE if siblings.names_in(spelled) <= own else ""
        elif beside and base in tables.virtualenv_parts and siblings.has_any(beside, _VIRTUALENV):
            reason = REBUILDABLE
        elif siblings.has_any(spelled, tables.markers):
            reason = CACHE if base in tables.caches else REBUILDABLE
        # A command can write a marker or an ignore rule, which must not give up what was kept.
        return "" if reason and any(self._kept_files(name)) else reason

    def _add_what_fits(
        self, found: Inventory, below: dict[str, list[str]], leads: Collection[str]
    ) -> None:
        """The ignored folders with the fewest names come first."""
        if len(found.names) > limits.SNAPSHOT_FILES:
            _leave_out_largest_top_folders(found, leads)
        for top, names in sorted(below.items(), key=lambda item: len(item[1])):
            is_folder = len(names) > 1 or top in self._crowded
            fits = len(found.names) + len(names) <= limits.SNAPSHOT_FILES
            if is_folder and (top in self._crowded or not fits):
                self._crowded.setdefault(top, time.monotonic())
                found.unwatched[top] = TOO_MANY
            else:
                found.names.update(names)
                found.ignored.update(names)


def _leave_out_largest_top_folders(found: Inventory, leads: Collection[str]) -> None:
    by_top: dict[str, list[str]] = {}
    for name in found.names:
        lead = next(filter(f"{name}/".startswith, leads), "")
        by_top.setdefault(lead + name[len(lead) :].partition("/")[0], []).append(name)
    for top, names in sorted(by_top.items(), key=lambda item: -len(item[1])):
        if len(found.names) <= limits.SNAPSHOT_FILES or len(names) == 1:
            return
        found.names.difference_update(names)
        found.unwatched[top] = TOO_MANY


def _leave_out_too_deep(found: Inventory) -> None:
    # Each level takes two characters at least.
    for name in [name for name in found.names if len(name) > 2 * limits.PATH_DEPTH]:
        depth = name.count("/")
        if depth >= limits.PATH_DEPTH:
            found.names.discard(name)
        if depth == limits.PATH_DEPTH:
            found.unwatched[name] = TOO_MANY


class _Siblings:
    """The names in each folder that is asked about, listed once."""

    def __init__(self, cursor: Cursor) -> None:
        self._cursor = cursor
        self._names: dict[str, set[str]] = {}

    def remember(self, prefix: str, entries: Iterable[os.DirEntry[str]]) -> None:
        self._names[prefix] = {entry.name for entry in entries}

    def names_in(self, prefix: str) -> set[str]:
        if prefix not in self._names:
            with suppress(OSError):
                self.remember(prefix, self._cursor.entries(prefix)[0])
        return self._names.get(prefix, set())

    def has_any(self, prefix: str, patterns: Collection[str]) -> bool:
        names = self.names_in(prefix) if patterns else set()
        return any(
            any(fnmatchcase(name, pattern) for name in names)
            if "*" in pattern
            else pattern in names
            for pattern in patterns
        )
