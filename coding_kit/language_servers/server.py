"""One running language server, kept in step with the disk. Files go by their workspace names."""

import os
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from coding_kit.base.toolchain import LanguageServer
from coding_kit.finding.file_tree import Listing
from coding_kit.language_servers.connection import Connection, Slow
from coding_kit.language_servers.disk_watch import DiskWatch
from coding_kit.language_servers.positions import Place, Problem, Replacement, for_server
from coding_kit.language_servers.protocol import Client, FileEvent
from coding_kit.language_servers.sources import Sources, Word
from coding_kit.workspace.project import Project

_MOST_OPEN_FILES = 200


class Server:
    """One call at a time uses it, within `serving`."""

    def __init__(
        self,
        ws: Project,
        row: LanguageServer,
        connection: Connection,
        client: Client,
        watch: DiskWatch,
    ) -> None:
        self._ws, self._connection, self._client, self._watch = ws, connection, client, watch
        self.row, self.name = row, connection.name
        self._started_under = ws.settings
        # Whether it was still indexing when this call could wait no longer.
        self.is_partial = False
        # Source files that it takes for empty.
        self.hidden: set[str] = set()
        self._sources, self._deadline = Sources(ws), 0.0
        # The texts that it takes in place of the disk's, and those that it keeps between calls.
        self._shown: dict[str, str] = {}
        self._kept: dict[str, str] = {}

    def start(self, listing: Listing, deadline: float) -> None:
        self.hidden = set(filter(Sources(self._ws).is_hidden, self._watch.look(listing).sources))
        self._client.start(deadline)
        # Its messages quote what it reads, and a sandbox does not mask a file that git tracks.
        self._kept = dict.fromkeys(self.hidden, "")
        self._reset()

    def catch_up(self, listing: Listing) -> bool:
        """Tell it of every change on disk. False if only a new process would be up to date."""
        changes = self._watch.look(listing)
        if self._connection.has_ended or changes.of_setup:
            return False
        # What it may read was settled when it started.
        is_secret = any(map(Sources(self._ws).is_hidden, changes.created))
        if is_secret or self._ws.settings is not self._started_under:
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
        sources = Sources(self._ws)
        for name in events:
            self._kept.pop(name, None)
            if (source := sources.text(name)) is not None:
                self._kept[name] = source
        self._reset()
        return True

    @contextmanager
    def serving(self, sources: Sources, deadline: float) -> Iterator["Server"]:
        self._sources, self._deadline, self.is_partial = sources, deadline, False
        try:
            yield self
        finally:
            self._reset()

    def _reset(self) -> None:
        for name in self._shown.keys() - self._kept.keys():
            del self._shown[name]
            self._client.show(self._path(name), None)
        self.show(self._kept)

    def close(self) -> None:
        self._connection.close()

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
        self.show({n: self._sources.text(n) or "" for n in names if n not in self._shown})

    def prepare_for(self, word: Word, first: str) -> None:
        """Have it ready to answer about every file that holds the word."""
        names = list(filter(self.serves, word.hits))
        self.open([first, *self._sources.unusual.intersection(names)])
        if self.row.loads_only_open_files:
            self.open(names[:_MOST_OPEN_FILES])
        self.wait_until_indexed()

    def wait_until_indexed(self) -> None:
        try:
            # The last quarter of the time is for the question.
            self._client.wait_until_indexed(
                self._deadline - (self._deadline - time.monotonic()) / 4
            )
        except Slow:
            self.is_partial = True

    def definitions(self, place: Place) -> list[Place]:
        return self._named(self._client.definitions(self._opened(place), self._deadline))

    def references(self, place: Place) -> list[Place]:
        return self._named(self._client.references(self._opened(place), self._deadline))

    def rename(self, place: Place, new_name: str) -> dict[str, list[Replacement]]:
        edits: dict[str, list[Replacement]] = {}
        found = self._client.rename(self._opened(place), new_name, self._deadline)
        for path, replacements in found.items():
            edits.setdefault(self._name_of(path), []).extend(replacements)
        return edits

    def errors(self, names: list[str]) -> dict[str, list[Problem]]:
        self.open(names)
        found = self._client.errors([*map(self._path, names)], self._deadline)
        return {name: found[self._path(name)] for name in names}

    def _opened(self, place: Place) -> Place:
        self.open([place.file])
        return Place(self._path(place.file), place.at)

    def _path(self, name: str) -> str:
        return str(self._ws.path(name))

    def _name_of(self, path: str) -> str:
        """A server may reach one file by several links."""
        real = Path(os.path.realpath(path) if os.path.isabs(path) else os.sep + path)
        return self._ws.relative(real) if self._ws.holding(real) else str(real)

    def _named(self, places: list[Place]) -> list[Place]:
        names = {path: self._name_of(path) for path in {place.file for place in places}}
        return list(dict.fromkeys(Place(names[path], at) for path, at in places))
