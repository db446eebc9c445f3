"""`definitions=true`: where a name is defined. Lines suggest the files, and a parse decides."""

import copy
import re
import time
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from coding_kit.base.errors import Refusal
from coding_kit.base.replies import clip, count, printable, take_within
from coding_kit.finding.excerpts import window
from coding_kit.finding.file_text import FileTexts
from coding_kit.finding.listing import named
from coding_kit.finding.matching import Matcher, checked_query, compile_lines
from coding_kit.finding.ranking import PROSE, FileHits, kind_of_file, ranked
from coding_kit.structure.languages import OUTLINED, language_of
from coding_kit.structure.symbol_replies import dotted, listed, show_symbol
from coding_kit.structure.symbols import Symbol, symbols, symbols_around

# Files with no line that looks like a definition are parsed too, for fields and the like: this
# many bytes of them once a definition is known, and until then ten times as many.
_UNLIKELY_BYTES = 300_000
# A few short bodies cost less than the read that would follow.
_FEW, _FEW_CHARS = 3, 2_500
# What follows the name in a definition's first line.
_AFTER_NAME = re.compile(
    r"(?<=\w)(?:\s*[(<:{].*| +(?:=|extends |implements ).*|!$| (?:struct|interface)[ {]*$)"
    r"|[\s:={]+$"
)
_OPERATOR = re.compile(r"(?<!\S)((?:\w+::)*operator)(\(\)|\[\]|[-+*/%^&|~!=<>]+)")
_BEFORE_NAME = re.compile(r"^(?:[@*&]+|(?:self|this|cls)\.)(?=.)")


class Place(NamedTuple):
    file: str
    line: int
    row: str
    # Empty where the language has no parser.
    symbol: str
    exact: bool
    note: str


class NameQuery:
    """The name that a query stands for: `total`, `Cart.total`, `def total(`, or a pattern."""

    def __init__(self, query: str, *, regex: bool, case_sensitive: bool) -> None:
        self.matcher = Matcher(query, regex=regex, case_sensitive=case_sensitive)
        self._pattern, self.name = None, checked_query(query)
        # No name holds a space, so a pattern like `class .*View` can only mean a signature.
        self.is_signature = False
        if self.matcher.literal is None:
            bare = re.sub(r"^\^|(?<!\\)\$$", "", self.matcher.source)
            self.is_signature = " " in bare or r"\s" in bare
            if not self.is_signature:
                self.matcher = Matcher(bare or ".", regex=True, case_sensitive=case_sensitive)
            self._pattern = compile_lines(bare, case_sensitive=case_sensitive)
        else:
            words = _AFTER_NAME.sub("", dotted(self.matcher.literal)).split()
            self.name = _BEFORE_NAME.sub("", words[-1]) if words else self.name
            operator = _OPERATOR.search(self.matcher.literal)
            if operator:
                self.name = dotted(operator[1]) + operator[2]
            word = self.name.rpartition(".")[2] or self.name
            self.matcher = Matcher(word, regex=False, case_sensitive=case_sensitive)

    def unqualified(self) -> "NameQuery | None":
        word = self.matcher.literal
        if self._pattern or not word or word == self.name:
            return None
        bare = copy.copy(self)
        bare.name = word
        return bare

    def _folded(self, name: str) -> str:
        return name if self.matcher.case_sensitive else name.lower()

    def may_be_in(self, file: str, source: str) -> bool:
        if self._pattern:
            return True
        source = self._folded(f" {file} {source}")
        return all(
            any(
                not re.match(r"\w", source[found.start() - 1 : found.start()])
                for found in re.finditer(rf"{re.escape(word)}(?!\w)", source)
            )
            for word in self._folded(self.name).split(".")
        )

    def is_named(self, file: str, symbol: Symbol) -> bool:
        if self._pattern and self.is_signature:
            return bool(self._pattern.search(symbol.signature.encode("utf-8", "replace")))
        if self._pattern:
            return bool(self._pattern.fullmatch(symbol.name.encode("utf-8", "replace")))
        # The qualifier may be a module's, as in `utils.text.slugify`.
        module = file.rpartition(".")[0].removesuffix("/__init__").replace("/", ".")
        whole, asked = f".{module}.{symbol.qualified_name}", f".{self.name}"
        if self._folded(whole.replace(".#", ".")).endswith(self._folded(asked.replace(".#", "."))):
            return True
        # Or that of a package above it, which exports the name again, as in `models.Model`.
        package = asked.removesuffix(f".{symbol.qualified_name}")
        return package != asked and f"{package}." in f".{module}."

    def is_exact(self, symbol: Symbol) -> bool:
        return bool(self._pattern) or f".{self.name}".endswith(f".{symbol.name}")


class Definitions:
    def __init__(
        self, texts: FileTexts, query: NameQuery, found: dict[str, FileHits], deadline: float
    ) -> None:
        self._texts, self._query, self._found, self._deadline = texts, query, found, deadline
        self._sources: dict[str, str] = {}
        self._unparsed = 0
        self._too_large: dict[str, None] = {}
        self.complete = True

    def page(self, offset: int, most: int, budget: int) -> list[str]:
        """Empty if there is no definition."""
        end, missing = offset + most, ""
        places = list(islice(self._places(), end + 1))
        # The qualifier may be a variable, an alias, or a class that inherits the name.
        bare = self._query.unqualified()
        if not places and self.complete and bare:
            missing = f"No definition of {clip(self._query.name, 80)}. "
            self._query, self._unparsed = bare, 0
            places = list(islice(self._places(), end + 1))
        if not places:
            return []
        if offset >= len(places):
            raise Refusal.of("search.past_definitions", offset=offset, n=len(places))
        exhausted = len(places) <= end
        bodies = self._bodies(places) if exhausted and not offset else {}
        page = places[offset:end]
        rows = [*bodies.values(), *_rows([place for place in page if place not in bodies])]
        # A body comes out of turn, so a page that has one must be the only page.
        if len(rows) > 1 and len(take_within(rows, budget)) < len(rows):
            rows = take_within(_rows(page), budget)
        total = count(len(places), "definition") if exhausted else f"Over {end} definitions"
        rows.insert(0, f"{missing}{total} of {clip(self._query.name, 80)}")
        after = offset + len(rows) - 1
        if after < len(places):
            rows.append(f"[offset={after} continues; a name like Class.method narrows it]")
        return rows

    def notes(self) -> Iterator[str]:
        """What the last page left out."""
        if self._unparsed:
            files = count(self._unparsed, "other file")
            yield f"Not parsed: {files} with the name; a narrower path covers more"
        if self._too_large:
            yield f"Too large to parse: {named([*self._too_large])}; a plain search covers them"

    def _bodies(self, places: list[Place]) -> dict[Place, str]:
        if len(places) <= _FEW:
            bodies = {place: self._body(place) for place in places}
            distinct = set(bodies.values())
            if len(distinct) == len(bodies) and sum(map(len, distinct)) <= _FEW_CHARS:
                return bodies
        best = [place for place in places if place.exact] or places
        # Overloads share a name, and are shown together.
        one = len({(place.file, place.symbol or place.line) for place in best}) == 1
        return {best[0]: self._body(best[0])} if one else {}

    def _body(self, place: Place) -> str:
        source = self._sources[place.file]
        if place.symbol:
            body = show_symbol(place.file, source, place.symbol)
        else:
            # Without a parser, the body is what is indented below the line, and a closing line.
            first, *rest = source.split("\n")[place.line - 1 : place.line + 80]
            indent = len(first) - len(first.lstrip())
            rows = [printable(place.file), place.row]
            for number, line in enumerate(rest, place.line + 1):
                inside = not line[: indent + 1].strip() or line.strip() == "{"
                if inside or re.match(r"\s*(?:end\b|[})])", line):
                    rows.append(f"{number}|{window(line)}")
                if not inside:
                    break
            body = re.sub(r"(?:\n\d+\|\s*?)+\Z", "", "\n".join(rows))
        return body + (f"\n[{place.note}]" if place.note else "")

    def _places(self) -> Iterator[Place]:
        spent, allowance = 0, 10 * _UNLIKELY_BYTES
        for name in ranked(self._found):
            likely = bool(self._found[name].definitions)
            if kind_of_file(name) == PROSE or not (likely or language_of(name) in OUTLINED):
                continue
            likely |= self._query.is_signature
            if time.monotonic() > self._deadline:
                self.complete = False
                return
            if not likely and spent > allowance:
                self._unparsed += 1
                continue
            try:
                chunk = self._texts.whole(name)[0]
            except OSError:
                continue
            if chunk is None:
                self._too_large[name] = None
                continue
            source = chunk.data.decode()
            if not self._query.may_be_in(name, source):
                continue
            spent += 0 if likely else len(chunk.data)
            for place in self._places_in(name, chunk.data, source, chunk.note):
                allowance = _UNLIKELY_BYTES
                self._sources[name] = source
                yield place

    def _places_in(self, name: str, data: bytes, source: str, note: str) -> Iterator[Place]:
        query = self._query
        lines = self._matching_lines(data)
        # Most files only use the name, and parsing around its lines shows that sooner.
        likely = self._found[name].definitions or query.is_signature
        if language_of(name) == "Python" and not likely:
            near = symbols_around(name, source, [number for number, _ in lines])
            if not any(query.is_named(name, symbol) for symbol in near):
                return
        parsed = symbols(name, source)
        for symbol in parsed or ():
            if query.is_named(name, symbol):
                whole, row = symbol.qualified_name, listed(symbol)
                exact = query.is_exact(symbol) and symbol.kind in ("definition", "value")
                yield Place(name, symbol.name_line, row, whole, exact, note)
        if parsed is None:
            for rank, index in self._found[name].definitions:
                if index < len(lines):
                    number, line = lines[index]
                    yield Place(name, number, f"{number}|{window(line)}", "", not rank, note)

    def _matching_lines(self, data: bytes) -> list[tuple[int, str]]:
        starts, ends = self._query.matcher.lines(data, 0, len(data), self._deadline)
        lines, number, counted = [], 1, 0
        for start, end in zip(starts, ends, strict=True):
            number += data.count(b"\n", counted, start)
            counted = start
            lines.append((number, data[start:end].decode()))
        return lines


def _rows(places: list[Place]) -> Iterator[str]:
    """One for each place; the first of a file starts with its name."""
    for above, place in zip([None, *places], places, strict=False):
        heading = printable(place.file) + (f" ({place.note})" if place.note else "")
        yield place.row if above and above.file == place.file else f"{heading}\n{place.row}"
