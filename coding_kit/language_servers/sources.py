"""The files that one call reads, and the lines on which a word stands."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass

from coding_kit.base import limits, text
from coding_kit.base.errors import Refusal
from coding_kit.base.messages import Message
from coding_kit.base.replies import clip
from coding_kit.finding.file_tree import Listing
from coding_kit.finding.finder import Finder
from coding_kit.finding.listing import named, notes_on
from coding_kit.finding.matching import Matcher
from coding_kit.finding.ranking import ranked
from coding_kit.language_servers.positions import Place, Position, column_of, for_server, index_of
from coding_kit.workspace.encodings import Encodings
from coding_kit.workspace.project import Project

# By file: each line, from 0, with the index of the first place on it.
Hits = dict[str, dict[int, int]]

NAME = re.compile(r"#?[\w$]{1,200}")


class Sources:
    """Each file is read once, so that all of a reply speaks of the same text."""

    def __init__(self, ws: Project, encoding: str = "") -> None:
        self._ws, self.encoding = ws, encoding
        self._encodings, self._withheld = Encodings(ws, encoding), ws.withheld()
        self._texts: dict[str, str | None] = {}
        self._lines: dict[str, list[str]] = {}
        # Files that a server, reading them itself, would decode or count otherwise than we do.
        self.unusual: set[str] = set()

    def is_hidden(self, name: str) -> bool:
        return self._ws.rules.is_hidden(name) or self._withheld.covers(name)

    def text(self, name: str) -> str | None:
        """None for what is hidden, outside the workspace, binary, too large or gone."""
        if name not in self._texts:
            self._texts[name] = self._read(name)
        return self._texts[name]

    def assume(self, name: str, source: str) -> None:
        self._texts[name] = source
        self._lines.pop(name, None)

    def lines(self, name: str) -> list[str]:
        if name not in self._lines:
            self._lines[name] = text.split_lines(self.text(name) or "")
        return self._lines[name]

    def line(self, name: str, number: int) -> str:
        lines = self.lines(name)
        return lines[number] if number < len(lines) else ""

    def place(self, name: str, number: int, index: int) -> Place:
        return Place(name, Position(number, column_of(self.line(name, number), index)))

    def index(self, place: Place) -> int:
        return index_of(self.line(place.file, place.at.line), place.at.column)

    def before(self, place: Place) -> str:
        """Its line, up to the place."""
        return self.line(place.file, place.at.line)[: self.index(place)]

    def has_word(self, place: Place, word: str) -> bool:
        found = NAME.match(self.line(place.file, place.at.line), self.index(place))
        return found is not None and found[0] == word

    def _read(self, name: str) -> str | None:
        if os.path.isabs(name) or self.is_hidden(name):
            return None
        try:
            with self._ws.disk.open(self._ws.path(name)) as file:
                if file.seek(0, 2) > limits.EDIT_FILE_BYTES:
                    return None
                file.seek(0)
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


@dataclass
class Word:
    """Where a word stands in the workspace, whatever it means there."""

    text: str
    # The files that seem to define it come first, then source, tests and prose.
    hits: Hits
    seem_to_define: set[str]
    listing: Listing
    # Files that hold the letters, and are too large to be read whole.
    unread: list[str]

    def notes(self) -> list[str]:
        unread = [f"Too large to look through: {named(self.unread)}"] if self.unread else []
        return unread + notes_on(self.listing)


def checked_name(name: str, argument: Message | str) -> str:
    """The last part of a name such as `Cart.total`."""
    word = name.rpartition(".")[2]
    if not NAME.fullmatch(word):
        raise Refusal.of("language_server.no_name", argument=argument, name=clip(name, 60))
    return word


def find_word(
    finder: Finder, sources: Sources, word: str, *, include_ignored: bool = False
) -> Word:
    matcher = Matcher(word, regex=False, case_sensitive=True)
    found, listing = finder.hits(
        matcher, include_ignored=include_ignored, encoding=sources.encoding
    )
    result = Word(word, {}, {name for name in found if found[name].definitions}, listing, [])
    for name in ranked(found):
        source = sources.text(name)
        if source is None:
            result.unread.append(name)
        elif lines := lines_with(word, source):
            result.hits[name] = lines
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
