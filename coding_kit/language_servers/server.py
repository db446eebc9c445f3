"""One running language server, kept in step with the disk. Files go by their workspace names."""

import os
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

from coding_kit.base.toolchain import LanguageServer
from coding_kit.finding.file_tree import Listing
from coding_kit.language_servers.connection import Slow
from coding_kit.language_servers.disk_watch import DiskWatch
from coding_kit.language_servers.positions import Place, Problem, for_server
from coding_kit.language_servers.protocol import Client, FileEvent, Renamed
from coding_kit.language_servers.sources import Sources, Word
from coding_kit.workspace.project import Project

_MOST_OPEN_FILES = 200

T = TypeVar("T")


class Server:
    """One call at a time uses it, within `run`."""

    def __init__(
        self, project: Project, row: LanguageServer, client: Client, watch: DiskWatch
    ) -> None:
        self._project, self._client, self._watch = project, client, watch
        self.row, self.name, self.connection = row, client.connection.name, client.connection
        self._started_under = project.settings
        # Source files that it takes for empty.
        self.hidden: set[str] = set()
        self._sources, self._deadline = Sources(project), 0.0
        # The texts that it takes in place of the disk's, and those that it keeps between calls.
        self._shown: dict[str, str] = {}
        self._kept: dict[str, str] = {}

    def start(self, listing: Listing, deadline: float) -> None:
        names = self._watch.look(listing).sources
        self.hidden = set(filter(Sources(self._project).is_hidden, names))
        self._client.start(deadline)
        # Its messages quote what it reads, and a sandbox does not mask a file that git tracks.
        self._kept = dict.fromkeys(self.hidden, "")
        self._reset()

    def catch_up(self, listing: Listing) -> bool:
        """Tell it of every change on disk. False if only a new process would be up to date."""
        changes = self._watch.look(listing)
        if self.connection.has_ended or changes.of_setup:
            return False
        # What it may read was settled when it started.
        is_secret = any(map(Sources(self._project).is_hidden, changes.created))
        if is_secret or self._project.settings is not self._started_under:
            return False
        events = {name: kind for name, kind in changes.sources.items() if name not in self.hidden}
        if not self._client.hears_of_changes:
            return "deleted" not in events.values() and self._keep_open(events)
        if events:
            self._client.tell({self._path(name): kind for name, kind in events.items()})
        return not self.row.reads_changes_late or self._keep_open(events)

    def _keep_open(self, events: Mapping[str, FileEvent]) -> bool:
        """Hand over the changed texts, to a server that may not have read them yet."""
        if len(self._kept | dict(events)) > _MOST_OPEN_FILES:
            return False
        sources = Sources(self._project)
        for name in events:
            self._kept.pop(name, None)
            if (source := sources.read(name)) is not None:
                self._kept[name] = source
        self._reset()
        return True

    def run(self, work: Callable[["Server"], T], sources: Sources, deadline: float) -> T:
        self._sources, self._deadline = sources, deadline
        try:
            return work(self)
        finally:
            self._reset()

    def _reset(self) -> None:
        for name in self._shown.keys() - self._kept.keys():
            del self._shown[name]
            self._client.show(self._path(name), None)
        self.show(self._kept)

    def warnings(self) -> list[str]:
        warning = self._client.warning
        return [f"{self.name} may miss things. It says: {warning}"] if warning else []

    def serves(self, name: str) -> bool:
        return name.endswith(self.row.suffixes)

    def show(self, texts: Mapping[str, str]) -> None:
        """For this call, it takes these texts in place of the disk's."""
        for name, source in texts.items():
            if self._shown.get(name) != source:
                self._shown[name] = source
                self._client.show(self._path(name), for_server(source))

    def open(self, names: Iterable[str]) -> None:
        self.show({n: self._sources.text(n) for n in names if n not in self._shown})

    def prepare_for(self, word: Word, first: str) -> bool:
        """Have it ready to answer about every file that holds the word. False if it is not."""
        names = list(filter(self.serves, word.hits))
        self.open([first, *self._sources.unusual.intersection(names)])
        if self.row.loads_only_open_files:
            self.open(names[:_MOST_OPEN_FILES])
        return self.wait_until_indexed()

    def wait_until_indexed(self) -> bool:
        """False if it is still indexing when only a quarter of the time is left to ask."""
        with suppress(Slow):
            self._client.wait_until_indexed((3 * self._deadline + time.monotonic()) / 4)
            return True
        return False

    def definitions(self, place: Place) -> list[Place]:
        return self._named(self._client.definitions(self._opened(place), self._deadline))

    def references(self, place: Place) -> list[Place]:
        return self._named(self._client.references(self._opened(place), self._deadline))

    def rename(self, place: Place, new_name: str) -> Renamed:
        found = self._client.rename(self._opened(place), new_name, self._deadline)
        name_of = cache(self._name_of)
        return [(name_of(path), edit) for path, edit in found]

    def errors(self, names: list[str]) -> dict[str, list[Problem]]:
        self.open(names)
        found = self._client.errors([*map(self._path, names)], self._deadline)
        return dict(zip(names, found, strict=True))

    def _opened(self, place: Place) -> Place:
        self.open([place.file])
        return Place(self._path(place.file), place.at)

    def _path(self, name: str) -> str:
        return str(self._project.path(name))

    def _name_of(self, path: str) -> str:
        """A server may reach one file by several links."""
        real = Path(os.path.realpath(path) if os.path.isabs(path) else os.sep + path)
        return self._project.relative(real) if self._project.holding(real) else str(real)

    def _named(self, places: list[Place]) -> list[Place]:
        names = {path: self._name_of(path) for path in {place.file for place in places}}
        return list(dict.fromkeys(Place(names[path], at) for path, at in places))
