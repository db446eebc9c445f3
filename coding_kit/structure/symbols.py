"""The definitions in a file, and which of them holds a line."""

import math
import threading
import time
from collections import OrderedDict
from collections.abc import Collection, Iterable, Sequence

from coding_kit.base.text import count_lines, with_lf
from coding_kit.structure import markdown, parser_process, python_text
from coding_kit.structure.languages import OUTLINED, PARSED_CHARS, language_of
from coding_kit.structure.parse_results import Symbol

__all__ = ["Symbol", "enclosing", "holders", "symbols", "symbols_around"]

# About 20 MB. A file counts as ten symbols, so that files with none are bounded too.
_CACHED_SYMBOLS = 50_000
# A parse may have run out of time only because the machine was busy.
_RETRY_SECONDS = 60
# C's preprocessor cuts across blocks. Kotlin's grammar places a comment by what comes before it.
_SHORTENED = ("JavaScript", "TypeScript", "TSX", "Dart", "Go", "Rust", "Java", "Swift")


class _Cache:
    """Recent answers by a hash of the text, so that no text is kept and none is ever stale."""

    def __init__(self) -> None:
        self._entries: OrderedDict[object, tuple[list[Symbol] | None, float]] = OrderedDict()
        self._weight = 0
        self._lock = threading.Lock()

    def has_whole(self, language: str, text: str) -> bool:
        return _key(language, text, ()) in self._entries

    def get(self, language: str, text: str, lines: tuple[int, ...] = ()) -> list[Symbol] | None:
        key = _key(language, text, lines)
        with self._lock:
            found, parsed_at = self._entries.get(key, (None, -math.inf))
        if found is None and time.monotonic() >= parsed_at + _RETRY_SECONDS:
            found, parsed_at = _parse(language, with_lf(text), lines), time.monotonic()
        with self._lock:
            if earlier := self._entries.pop(key, None):
                self._weight -= 10 + len(earlier[0] or ())
            self._entries[key] = found, parsed_at
            self._weight += 10 + len(found or ())
            while self._weight > _CACHED_SYMBOLS:
                self._weight -= 10 + len(self._entries.popitem(last=False)[1][0] or ())
        return found


def _key(language: str, text: str, lines: tuple[int, ...]) -> object:
    return language, len(text), hash(text), lines


_cache = _Cache()


def symbols(name: str, text: str) -> list[Symbol] | None:
    """A file's definitions in order, outer before inner. The list is shared: do not change it.

    None if the language is not covered, or the text is too long or too tangled to parse.
    """
    language = language_of(name)
    if language is None or language not in OUTLINED or len(text) > PARSED_CHARS:
        return None
    return _cache.get(language, text)


def symbols_around(name: str, text: str, lines: Iterable[int]) -> list[Symbol]:
    """Enough symbols to tell which holds each of these lines, in a text whose lines end in LF."""
    if language_of(name) == "Python":
        text = python_text.around(text, lines)
    return symbols(name, text) or []


def holders(name: str, text: str, lines: Collection[int]) -> dict[int, Symbol | None]:
    """What encloses each of these lines. Parts of a signature may be missing."""
    language, found = language_of(name), None
    is_parsed = len(text) <= PARSED_CHARS
    if is_parsed and language in _SHORTENED and not _cache.has_whole(language, text):
        found = _cache.get(language, text, tuple(sorted(lines)))
    if found is None:
        found = symbols_around(name, text, lines)
    return {line: enclosing(found, line) for line in lines}


def _parse(language: str, text: str, lines: tuple[int, ...]) -> list[Symbol] | None:
    if language == "Markdown":
        return markdown.symbols(text)
    if language == "Python":
        rows = parser_process.run("python_symbols", "symbols", text)
    elif lines:
        rows = parser_process.run("tree_symbols", "symbols_near", language, text, lines)
    else:
        rows = parser_process.run("tree_symbols", "symbols", language, text)
    if rows is None:
        return None
    # A definition that is never closed takes in the last line ending.
    end, found = count_lines(text), map(Symbol._make, rows)
    return [each if each.last_line <= end else each._replace(last_line=end) for each in found]


def enclosing(found: Sequence[Symbol], line: int) -> Symbol | None:
    """The innermost symbol that holds the line. A value on one line encloses nothing."""
    inner = None
    for symbol in found:
        if symbol.first_line > line:
            break
        encloses = symbol.kind != "value" or symbol.last_line > symbol.name_line
        if encloses and symbol.last_line >= line:
            inner = symbol
    return inner
