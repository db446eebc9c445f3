"""What has changed on disk since a language server last heard, whoever changed it."""

import os
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from pathlib import Path

from coding_kit.base.toolchain import LanguageServer
from coding_kit.finding.file_tree import Listing
from coding_kit.language_servers.protocol import FileEvent
from coding_kit.workspace.cursor import open_cursor
from coding_kit.workspace.project import Project
from coding_kit.workspace.stamps import Stamp, differing, settled_stamp
from coding_kit.workspace.tree import Entries, Walk

# Of an ignored folder, which may hold generated code or a million images.
_MOST_IGNORED_ENTRIES = 2_000


@dataclass
class Changes:
    sources: dict[str, FileEvent] = field(default_factory=dict)
    # Every new name, of a source file or not.
    created: set[str] = field(default_factory=set)
    # Whether a manifest, another such file or the installed packages changed.
    of_setup: bool = False


class DiskWatch:
    """It compares stamps when a server is about to be asked, so it costs nothing in between."""

    def __init__(
        self, project: Project, row: LanguageServer, packages: Collection[str], setup: list[Path]
    ) -> None:
        self._project, self._row, self._packages = project, row, packages
        self._setup = setup
        self._versions: dict[Path, object] = {}
        self._stamps: dict[str, Stamp | None] = {}
        self._names: list[str] = []

    def look(self, listing: Listing) -> Changes:
        """The first look gives every source file as created."""
        row, project = self._row, self._project
        ignored = [name for top in listing.ignored for name in self._inside(top)]
        known, self._names = self._names, listing.files + listing.others + ignored
        was, now = (set(known), set(self._names)) if known != self._names else (set(), set())
        created, deleted = now - was, was - now
        changes = Changes(created=created)
        for name in deleted & self._stamps.keys():
            del self._stamps[name]
            changes.sources[name] = "deleted"
        root, began = str(project.root), time.time_ns()
        seen = listing.stamps
        unsure = {n: old for n, old in self._stamps.items() if not old or old != seen.get(n)}
        changed = differing(root, [*unsure], [*unsure.values()])
        for name in (*changed, *(name for name in created if name.endswith(row.suffixes))):
            with suppress(OSError):
                self._stamps[name] = None
                self._stamps[name] = settled_stamp(os.lstat(os.path.join(root, name)), began)
            changes.sources[name] = "created" if name in created else "changed"

        endings = (*row.manifests, *row.setup_files, *filter(None, [project.withholding_list]))
        self._setup += [project.root / name for name in created if name.endswith(endings)]
        before, self._versions = self._versions, {p: _version_of(p) for p in self._setup}
        changes.of_setup = before != self._versions
        return changes

    def _inside(self, ignored: str) -> Iterator[str]:
        """Git ignores generated code, and a language server does not."""
        if self._project.rules.own.literal_paths and self._project.rules.own.match(ignored):
            return iter([])
        if ignored.endswith("/"):
            return islice(self._walk(ignored), _MOST_IGNORED_ENTRIES)
        return iter([ignored])

    def _walk(self, top: str) -> Iterator[str]:
        if self._holds_packages(top) or not (found := self._project.split(top)):
            return
        folder, inner = found
        with suppress(OSError), open_cursor(folder.disk) as cursor:
            walk = Walk(partial(folder.tree.judged, cursor, _first_names), inner)
            for _, names in walk:
                yield from (folder.lead + name for name in names)
                walk.enter_later(n for n in names if n[-1] == "/" and not self._holds_packages(n))

    def _holds_packages(self, prefix: str) -> bool:
        return prefix[:-1].rpartition("/")[2] in self._packages


def _first_names(prefix: str, entries: Entries) -> list[str]:
    names = chain((name + "/" for name in entries.folders), entries.files, entries.others)
    return [prefix + name for name in islice(names, _MOST_IGNORED_ENTRIES)]


def _version_of(path: Path) -> object:
    """Without the time of the last status change, which each new hard link to a package moves."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ino
