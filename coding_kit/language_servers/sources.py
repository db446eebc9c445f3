"""The files that one call reads, and the places at which a word stands or is defined."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from coding_kit.base import limits, text
from coding_kit.finding.definitions import NameQuery
from coding_kit.finding.file_tree import Listing
from coding_kit.finding.finder import Finder
from coding_kit.finding.listing import named, notes_on
from coding_kit.finding.matching import Matcher
from coding_kit.finding.ranking import ranked
from coding_kit.language_servers.positions import Place, Position, column_of, for_server, index_of
from coding_kit.structure.symbols import Symbol, symbols_around
from coding_kit.workspace.encodings import Encodings
from coding_kit.workspace.project import Project

# By file: each line, from 0, with the index of the first place on it.
Hits = dict[str, dict[int, int]]

NAME = re.compile(r"#?[\w$]{1,200}")


class Sources:
    """Each file is read once, so that all of a reply speaks of the same text."""

    def __init__(self, project: Project, encoding: str = "") -> None:
        self.project, self.encoding = project, encoding
        self._encodings, self._withheld = Encodings(project, encoding), project.withheld()
        self._texts: dict[str, str | None] = {}
        self._lines: dict[str, list[str]] = {}
        # Files that a server, reading them itself, would decode or count otherwise than we do.
        self.unusual: set[str] = set()

    def is_hidden(self, name: str) -> bool:
        return self.project.rules.is_hidden(name) or self._withheld.covers(name)

    def read(self, name: str) -> str | None:
        """None for what is hidden, outside the workspace, binary, too large or gone."""
        if name not in self._texts:
            self._texts[name] = self._read(name)
        return self._texts[name]

    def text(self, name: str) -> str:
        return self.read(name) or ""

    def assume(self, name: str, source: str) -> None:
        self._texts[name] = source
        self._lines.pop(name, None)

    def lines(self, name: str) -> list[str]:
        if name not in self._lines:
            self._lines[name] = text.split_lines(self.text(name))
        return self._lines[name]

    def line(self, name: str, number: int) -> str:
        lines = self.lines(name)
        return lines[number] if number < len(lines) else ""

    def index(self, place: Place) -> int:
        return index_of(self.line(place.file, place.at.line), place.at.column)

    def before(self, place: Place) -> str:
        """Its line, up to the place."""
        return self.line(place.file, place.at.line)[: self.index(place)]

    def _read(self, name: str) -> str | None:
        if os.path.isabs(name) or self.is_hidden(name):
            return None
        try:
            with self.project.disk.open(self.project.path(name)) as file:
                if os.fstat(file.fileno()).st_size > limits.EDIT_FILE_BYTES:
                    return None
                data = file.readall()
        except (OSError, ValueError):
            return None
        decoded = self._encodings.decode(name, data)
        if decoded is None:
            return None
        source = decoded[0]
        if for_server(source).encode() != data.replace(b"\r\n", b"\n"):
            self.unusual.add(name)
        return source


class Target(NamedTuple):
    place: Place
    # None for a place where the word merely stands.
    symbol: Symbol | None = None


@dataclass
class Word:
    """Where a word stands in the workspace, whatever it means there."""

    text: str
    sources: Sources
    # The files that seem to define it come first, then source, tests and prose.
    hits: Hits
    seem_to_define: set[str]
    listing: Listing
    # Files that hold the letters, and are too large to be read whole.
    unread: list[str]

    def look_in(self, name: str) -> None:
        if lines := lines_with(self.text, self.sources.text(name)):
            self.hits[name] = lines

    def notes(self) -> list[str]:
        unread = [f"Too large to look through: {named(self.unread)}"] if self.unread else []
        return unread + notes_on(self.listing)

    def stands_at(self, place: Place) -> bool:
        found = NAME.match(self.sources.line(place.file, place.at.line), self.sources.index(place))
        return found is not None and found[0] == self.text

    def defined_in(self, name: str, query: NameQuery) -> list[Target]:
        """The definitions in one file, as its outline has them."""
        numbers = [number + 1 for number in self.hits.get(name, {})]
        return [
            Target(place, symbol)
            for symbol in symbols_around(name, text.with_lf(self.sources.text(name)), numbers)
            if symbol.kind != "extension" and query.is_named(name, symbol)
            if (place := place_of_name(name, symbol, self.sources.lines(name)))
        ]

    def mentioned_in(self, name: str) -> list[Target]:
        """For what no outline has: locals, parameters, attributes, and the names of packages."""
        lines, found = self.sources.lines(name), occurrences(self.text, self.sources.text(name))
        return [Target(Place(name, Position(n, column_of(lines[n], index)))) for n, index in found]


def name_query(name: str) -> NameQuery:
    return NameQuery(name, regex=False, case_sensitive=True)


def place_of_name(name: str, symbol: Symbol, lines: Sequence[str]) -> Place | None:
    for number, line in enumerate(lines[symbol.name_line - 1 : symbol.last_line], symbol.name_line):
        # Go's receiver comes before the name, and its type may be called the same.
        start = line.find(")") if line.startswith("func (") else 0
        for _, index in occurrences(symbol.name, line):
            if index >= start:
                return Place(name, Position(number - 1, column_of(line, index)))
    return None


def find_word(finder: Finder, sources: Sources, word: str, *, ignored: bool = False) -> Word:
    matcher = Matcher(word, regex=False, case_sensitive=True)
    found, listing = finder.hits(matcher, include_ignored=ignored, encoding=sources.encoding)
    names = ranked(found)
    unread = [name for name in names if sources.read(name) is None]
    result = Word(word, sources, {}, {n for n in found if found[n].definitions}, listing, unread)
    for name in names:
        result.look_in(name)
    return result


def lines_with(word: str, source: str) -> dict[int, int]:
    lines: dict[int, int] = {}
    for number, index in occurrences(word, source):
        lines.setdefault(number, index)
    return lines


def occurrences(word: str, source: str) -> Iterator[tuple[int, int]]:
    """The line and index of each place where the whole word stands."""
    source, letters = text.with_lf(source), re.escape(word)
    number = start = counted = 0
    # With the letters first, `re` skips ahead to them.
    for match in re.finditer(rf"{letters}(?<!\w{letters})(?!\w)", source):
        at = match.start()
        number += source.count("\n", counted, at)
        start = source.rfind("\n", counted, at) + 1 or start
        counted = at
        yield number, at - start
