"""Which hits come first. Nothing here parses a file: a definition is guessed from its line."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import re2

from coding_kit.finding.matching import Matcher, compile_lines

# How well a line defines the name that was asked for; less is better.
EXACT, OTHER_CASE, MENTION = range(3)
SOURCE, TEST, PROSE = range(3)

_LINE_BYTES = 400
# In RE2 instructions.
_LARGEST_NAME = 500

_MODIFIERS = (
    r"@[\w.]+(?:\([^()]*\))?|(?:pub|private|internal)\([\w: ]+\)|extern \"C\"|export|default|async|"
    "pub|public|private|protected|internal|fileprivate|open|abstract|sealed|data|inline|suspend|"
    "override|unsafe|extern|declare|local|mutating|nonisolated|indirect|lateinit|lazy|operator|"
    r"infix|tailrec|annotation|value|inner|base|partial|readonly|actual|expect|template *<.*>"
)
_KEYWORDS = (
    "def|defp|defmodule|class|function|func|fn|fun|sub|struct|enum|union|interface|@interface|"
    "trait|type|typedef|typealias|protocol|actor|object|record|mixin|extension|namespace|module|"
    "mod|macro_rules!|# *define|const|let|var|val|static|final|using"
)
_TYPES = r"(?:[\w@][\w.:@]*(?:<.*>|\[.*\])?[?*&]*[ \t]+[*&]*)+(?:\w+(?:<.*>)?::)*"
_SHAPES = (
    # def total, pub fn total, func (c *Cart) total, fun <T> List<T>.total
    rf"^[ \t]*(?:(?:{_MODIFIERS}|{_KEYWORDS}) +)*(?:{_KEYWORDS})[ \t*]+"
    r"(?:mut |\([^()]*\) *|<[^()]*> *)?(?:[\w<>?]+\.)?NAME(?:[^\w.]|$)",
    # static int total(
    rf"^[ \t]*{_TYPES}NAME(?:<[^()]*>)?\(",
    # extern int total (
    rf"^[ \t]*(?:extern|static) {_TYPES}NAME \(",
    # total(items) {
    r"^[ \t]*#?NAME(?:<[^()]*>)?\([^()]*\)[^=;(),]*\{ *\}?$",
    # int get total =>
    r"^[ \t]*(?:[\w<>?,]+ )*[gs]et NAME(?:\(| *=>| *\{| async)",
    # total(int count), below its return type
    r"^NAME ?\((?:void\)|\w+[ *]+\w)|^[ \t]+NAME\(const \w+[ *&<:]",
    # TOTAL = 1
    r"^NAME *(?::[^=]+)?=(?:[^=]|$)",
    # total: (items) =>
    r"^[ \t]*(?:[\w.]+[. ])?NAME *[:=] *(?:async\b *)?(?:function\b|(?:\([^()]*\)|\w+) *=>)",
)
# Statements that have the shape of a typed definition.
_STATEMENT = re.compile(
    rb"\s*(?:return|await|new|throw|else|yield|if|elif|while|for|not|assert|raise|case|go|defer|"
    rb"with|print|del|try|and|or|lambda|match|except)\b"
)

_PROSE = re.compile(
    r"\.(?:mdx?|markdown|rst|txt|adoc|tex|pot?|log|csv|tsv|jsonl?|lock|map|svg|xml|snap|\d"
    r"|min\.js|min\.css)$|(?:^|/)(?:README|LICENSE|AUTHORS|CHANGELOG|NEWS|PKG-INFO)[^/.]*$"
)
_TEST = re.compile(
    r"(?:^|[/_.-])(?:tests?|specs?|testdata|fixtures|examples?|vendor|third_party)[/_.]|Tests?[./]"
)


@lru_cache(maxsize=100_000)
def kind_of_file(name: str) -> int:
    if _PROSE.search(name):
        return PROSE
    return TEST if _TEST.search(name) else SOURCE


class FileHits(NamedTuple):
    """One file's matching lines."""

    hits: int
    # For each that looks like a definition: its rank, and its index among them.
    definitions: list[tuple[int, int]]


def ranked(found: dict[str, FileHits]) -> list[str]:
    """Files that define the name first; then source, tests and prose; then by name."""

    def key(name: str) -> tuple[int, int, str]:
        kind, definitions = kind_of_file(name), found[name].definitions
        rank = min(definitions)[0] if definitions and kind != PROSE else MENTION
        return rank, kind, name

    return sorted(found, key=key)


class DefinitionFinder:
    """Picks, from many lines at once, those that seem to define a name that the query matches."""

    def __init__(self, matcher: Matcher) -> None:
        self._exact = None
        word = matcher.source
        if matcher.literal is not None:
            # In `def total(` or `Cart.total`, the name is the last word.
            names = re.findall(r"[\w$]+", matcher.literal.partition("(")[0]) or [matcher.literal]
            word = re2.escape(names[-1])
            self._exact = re.compile(rb"(?<!\w)%b(?!\w)" % re.escape(names[-1].encode()))
        word = f"(?{'' if matcher.case_sensitive else 'i'}:{word})"
        self._search = None
        # Some patterns cannot be repeated inside another; their hits are not ranked.
        if matcher.size <= _LARGEST_NAME:
            with suppress(re2.error):
                source = "|".join(shape.replace("NAME", word) for shape in _SHAPES)
                self._search = compile_lines(source, case_sensitive=True).search

    def among(self, data: bytes, starts: list[int], ends: list[int]) -> Iterator[tuple[int, int]]:
        """The index of each such line, with EXACT or OTHER_CASE."""
        if self._search is None:
            return
        lines = [
            data[start : end if end - start < _LINE_BYTES else start + _LINE_BYTES]
            for start, end in zip(starts, ends, strict=True)
        ]
        joined, at, index = b"\n".join(lines) + b"\n", 0, 0
        while at < len(joined) and (match := self._search(joined, at)):
            index += joined.count(b"\n", at, match.start())
            line = lines[index]
            if not _STATEMENT.match(line):
                yield index, OTHER_CASE if self._exact and not self._exact.search(line) else EXACT
            at, index = match.start() + len(line) + 1, index + 1
