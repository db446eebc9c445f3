"""Every name that a command could destroy, ignored or not, but for what can be rebuilt."""

import time
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import partial

from coding_kit.base import limits
from coding_kit.base.tables import RebuildableTables
from coding_kit.finding.file_tree import Listing
from coding_kit.journal.changes import folders_above
from coding_kit.workspace.cursor import Cursor
from coding_kit.workspace.other_folders import split
from coding_kit.workspace.project import Project
from coding_kit.workspace.tree import Entries, Walk

# Not a reason: such a folder is looked into, since people put files of their own there.
_OUTPUT = "output"
_RECOUNT_SECONDS = 120
_VIRTUALENV = ("pyvenv.cfg",)


class Why:
    """The reasons for leaving something out of a snapshot. `why_unkept` words each."""

    # Nothing is known of such a file, or of what such a folder holds.
    REBUILDABLE, CACHE, TOO_MANY, UNREADABLE = "rebuildable", "cache", "too_many", "unreadable"
    CROWDED_OUTPUT = "crowded_output"
    # Such a file is watched, but its content is not kept.
    TOO_BIG, NO_ROOM, UNSTEADY, GROWING = "too_big", "no_room", "unsteady", "growing"
    MASKED, SPECIAL = "hidden", "special"
    # In a folder of build output. Commands may write these all the same.
    MADE, LARGE_OUTPUT = "made", "large_output"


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
    # The untracked packages and caches, with those that are watched since they once were kept.
    packages: set[str] = field(default_factory=set)


class InventoryTaker:
    """The view of the tree that the snapshot has. For one thread at a time."""

    _cursor: Cursor

    def __init__(
        self,
        project: Project,
        tables: RebuildableTables,
        kept_files: Callable[[str], Iterable[str]],
    ) -> None:
        """`kept_files` gives the names below a folder whose content the snapshot holds."""
        self._project, self._tables, self._kept_files = project, tables, kept_files
        self._output_room, self._packages = 0, set[str]()
        # Within one taking, each folder is looked at once, even if it is too fresh to be trusted.
        self._seen: dict[str, Entries] = {}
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
        self._cursor, self._seen, self._output_room = cursor, {}, limits.OUTPUT_FILES
        folders = (name[:-1] for name in listing.folders if name)
        found = Inventory({*listing.files, *listing.others, *folders})
        self._packages = found.packages
        found.unwatched = dict.fromkeys((name[:-1] for name in listing.unreadable), Why.UNREADABLE)
        below: dict[str, list[str]] = {}
        for spelled in listing.ignored:
            name = spelled.removesuffix("/")
            is_ignored = spelled not in listing.ignored_by_name
            reason = self._why_unwatched(spelled, is_ignored=is_ignored)
            if reason == _OUTPUT:
                below[name] = self._walk_output(name, found)
            elif reason:
                found.unwatched[name] = reason
            elif not self._is_never_kept(name):
                is_walked = spelled != name and name not in self._crowded
                below[name] = self._walk(name, found, is_ignored) if is_walked else [name]
        self._seen = {}
        self._add_what_fits(found, below)
        _leave_out_too_deep(found)
        return found

    def _entries(self, prefix: str) -> Entries:
        if prefix not in self._seen:
            folder, inner = split(prefix, self._project.others) or (self._project.main, prefix)
            self._seen[prefix] = folder.tree.entries(self._cursor, inner, folder.lead)
        return self._seen[prefix]

    def _names_in(self, prefix: str) -> Collection[str]:
        with suppress(OSError):
            return self._entries(prefix).names
        return ()

    def _has_any(self, prefix: str, patterns: Collection[str]) -> bool:
        names = self._names_in(prefix) if patterns else ()
        return any(
            any(fnmatchcase(name, each) for name in names) if "*" in each else each in names
            for each in patterns
        )

    def _is_never_kept(self, name: str) -> bool:
        own = self._project.rules.own
        return name.rpartition("/")[2] == ".git" or (bool(own.literal_paths) and own.match(name))

    def _watched(self, found: Inventory, is_ignored: bool, prefix: str) -> dict[str, bool]:
        """What is to be watched in one folder, each with whether it is a folder of build output."""
        try:
            files, folders, others = self._entries(prefix)
        except OSError:
            found.unwatched[prefix[:-1]] = Why.UNREADABLE
            return {}
        watched = {}
        for base in (*files, *others, *(name + "/" for name in folders)):
            spelled = prefix + base
            reason = self._why_unwatched(spelled, is_ignored=is_ignored)
            if reason and reason != _OUTPUT:
                found.unwatched[spelled.removesuffix("/")] = reason
            elif not self._is_never_kept(spelled.removesuffix("/")):
                watched[spelled] = bool(reason)
        return watched

    def _walk(self, top: str, found: Inventory, is_ignored: bool) -> list[str]:
        """`top` and all below it, or more than the limit of names if there are too many."""
        names, walk = [top], Walk(partial(self._watched, found, is_ignored), top + "/")
        for _, watched in walk:
            for spelled, is_output in watched.items():
                name = spelled.removesuffix("/")
                names += self._walk_output(name, found) if is_output else [name]
            if len(names) > limits.SNAPSHOT_FILES:
                break
            walk.enter([name for name in watched if _is_entered(name) and not watched[name]])
        return names

    def _walk_output(self, top: str, found: Inventory) -> list[str]:
        """All of it if it is small. Otherwise the files at its top, and those already kept."""
        found.outputs.add(top)
        names = self._all_if_few(top, found)
        if names is None:
            # Its maker says that it is a cache, as Cargo does of `target`.
            is_marked = self._has_any(top + "/", self._tables.markers)
            why = Why.REBUILDABLE if is_marked else Why.CROWDED_OUTPUT
            if not is_marked:
                found.large_outputs.add(top)
            at_top = self._watched(found, True, top + "/")
            found.unwatched |= {spelled[:-1]: why for spelled in at_top if spelled.endswith("/")}
            files = [name for name in at_top if not name.endswith("/")]
            if len(files) > limits.OUTPUT_FOLDER_FILES:
                files, found.unwatched[top] = [], Why.CROWDED_OUTPUT
            kept = {*self._kept_files(top)}
            kept |= {up for name in kept for up in folders_above(name) if len(up) > len(top)}
            names = [top, *kept.union(files)]
        self._output_room -= len(names)
        return names

    def _all_if_few(self, top: str, found: Inventory) -> list[str] | None:
        status = self._cursor.statuses([top]).get(top)
        changed_at = status.st_mtime_ns if status else 0
        if self._large_outputs.get(top) == changed_at:
            return None
        most = min(limits.OUTPUT_FOLDER_FILES, self._output_room)
        names, inner = [top], Inventory()
        walk = Walk(partial(self._watched, inner, True), top + "/")
        for _, watched in walk:
            names += [spelled.removesuffix("/") for spelled in watched]
            if len(names) + len(inner.unwatched) > most:
                self._large_outputs[top] = changed_at
                return None
            walk.enter([*filter(_is_entered, watched)])
        found.unwatched |= inner.unwatched
        return names

    def _why_unwatched(self, spelled: str, *, is_ignored: bool) -> str:
        """Only of names that git does not track. A name alone is never enough."""
        reason, is_sure = self._kind(spelled, is_ignored)
        if reason in (Why.REBUILDABLE, Why.CACHE):
            self._packages.add(name := spelled.removesuffix("/"))
            # A command can write a marker or an ignore rule, which must not give up what was kept.
            if not is_sure and any(self._kept_files(name)):
                return ""
        return reason

    def _kind(self, spelled: str, is_ignored: bool) -> tuple[str, bool]:
        tables, name = self._tables, spelled.removesuffix("/")
        base = name.rpartition("/")[2]
        if name == spelled:
            is_product = base.endswith(tables.file_endings)
            is_cache = is_product and (is_ignored or base in tables.system_files)
            return Why.CACHE if is_cache else "", True
        beside = name[: -len(base)]
        if self._has_any(beside, tables.dependencies.get(base, ())):
            return Why.REBUILDABLE, True
        reason = ""
        if base in tables.caches and (is_ignored or self._has_any(beside, tables.caches[base])):
            reason = Why.CACHE
        elif is_ignored and self._has_any(beside, tables.build_output.get(base, ())):
            return _OUTPUT, True
        elif not base.startswith(".") and self._has_any(spelled, _VIRTUALENV):
            # After `python -m venv shop`, some write their code in `shop`. None do in `.venv`.
            own = {*tables.virtualenv_parts, *tables.system_files}
            reason = Why.REBUILDABLE if own.issuperset(self._names_in(spelled)) else ""
        elif beside and base in tables.virtualenv_parts and self._has_any(beside, _VIRTUALENV):
            reason = Why.REBUILDABLE
        elif self._has_any(spelled, tables.markers):
            reason = Why.CACHE if base in tables.caches else Why.REBUILDABLE
        return reason, False

    def _add_what_fits(self, found: Inventory, below: dict[str, list[str]]) -> None:
        """The ignored folders with the fewest names come first."""
        if len(found.names) > limits.SNAPSHOT_FILES:
            _leave_out_largest_top_folders(found, self._cursor.disk.others)
        for top, names in sorted(below.items(), key=lambda item: len(item[1])):
            fits = len(found.names) + len(names) <= limits.SNAPSHOT_FILES
            if top in self._crowded or (len(names) > 1 and not fits):
                self._crowded.setdefault(top, time.monotonic())
                found.unwatched[top] = Why.TOO_MANY
            else:
                found.names.update(names)
                found.ignored.update(names)


def _is_entered(spelled: str) -> bool:
    return spelled.endswith("/") and spelled.count("/") <= limits.PATH_DEPTH


def _leave_out_largest_top_folders(found: Inventory, leads: Collection[str]) -> None:
    by_top: dict[str, list[str]] = {}
    for name in found.names:
        lead = next(filter(f"{name}/".startswith, leads), "")
        by_top.setdefault(lead + name[len(lead) :].partition("/")[0], []).append(name)
    for top, names in sorted(by_top.items(), key=lambda item: -len(item[1])):
        if len(found.names) <= limits.SNAPSHOT_FILES or len(names) == 1:
            return
        found.names.difference_update(names)
        found.unwatched[top] = Why.TOO_MANY


def _leave_out_too_deep(found: Inventory) -> None:
    # Each level takes two characters at least.
    for name in [name for name in found.names if len(name) > 2 * limits.PATH_DEPTH]:
        depth = name.count("/")
        if depth >= limits.PATH_DEPTH:
            found.names.discard(name)
        if depth == limits.PATH_DEPTH:
            found.unwatched[name] = Why.TOO_MANY
