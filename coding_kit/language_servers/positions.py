"""Places in a text as language servers count them: lines from 0, columns in UTF-16 units."""

import re
from collections.abc import Iterable
from itertools import accumulate
from typing import NamedTuple

from coding_kit.base import text
from coding_kit.base.replies import printable

# No server takes a lone surrogate, and TypeScript would end a line at the other two.
_UNSENDABLE = re.compile("[\ud800-\udfff\u2028\u2029]")


class Position(NamedTuple):
    line: int
    column: int


class Place(NamedTuple):
    # Relative to the workspace; absolute if it lies outside.
    file: str
    at: Position

    def __str__(self) -> str:
        return f"{printable(self.file)}:{self.at.line + 1}"


class Replacement(NamedTuple):
    start: Position
    end: Position
    text: str


class Problem(NamedTuple):
    at: Position
    message: str


def for_server(source: str) -> str:
    """A text that every server splits and counts alike, with all positions as in `source`."""
    source = text.with_lf(source)
    return source if source.isascii() else _UNSENDABLE.sub(" ", source)


def column_of(line: str, index: int) -> int:
    return len(line[:index].encode("utf-16-le", "surrogatepass")) // 2


def index_of(line: str, column: int) -> int:
    """A column past the line's end stands for its end."""
    units = line[:column].encode("utf-16-le", "surrogatepass")[: 2 * column]
    return len(units.decode("utf-16-le", "surrogatepass"))


def replaced(source: str, replacements: Iterable[Replacement]) -> str:
    """The text with every replacement made, and all else kept. ValueError if two overlap."""
    lines = text.LINE.findall(source)
    starts = [0, *accumulate(map(len, lines))]
    ending = text.LINE_ENDING.search(source)

    def offset(at: Position) -> int:
        if at.line >= len(lines):
            return len(source)
        return starts[at.line] + index_of(lines[at.line].rstrip("\r\n"), at.column)

    pieces, done = [], 0
    for start, end, new in sorted(dict.fromkeys(replacements), key=lambda each: each[:2]):
        if offset(start) < done:
            raise ValueError("overlapping replacements")
        pieces += [source[done : offset(start)], new.replace("\n", ending[0] if ending else "\n")]
        done = offset(end)
    return "".join([*pieces, source[done:]])
