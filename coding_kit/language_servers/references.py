"""`search_code(references=true)`: a symbol's uses, and where else its name stands."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import NamedTuple

from coding_kit.base.errors import Refusal
from coding_kit.base.replies import clip, printable, take_within
from coding_kit.finding import listing
from coding_kit.finding.definitions import NameQuery
from coding_kit.finding.ranking import PROSE, kind_of_file
from coding_kit.language_servers import hit_rows
from coding_kit.language_servers.connection import Declined, Unavailable
from coding_kit.language_servers.hit_rows import extent, total
from coding_kit.language_servers.positions import Place
from coding_kit.language_servers.server import Server
from coding_kit.language_servers.servers import Call, Servers, none_for
from coding_kit.language_servers.sources import Hits, Target, Word
from coding_kit.structure.symbol_replies import listed

# With more definitions than this, the reply lists them to choose from.
_MOST_SYMBOLS = 4
_MOST_PARSED_FILES = 100
_MOST_TRIES = 40
_OTHER_LINES_SHOWN = 5
_OTHER_LINES_CHARS = 1_500


class _Uses(NamedTuple):
    name: str
    definition: Place | None
    places: list[Place]


@dataclass
class References:
    servers: Servers
    call: Call
    query: NameQuery
    word: Word
    # Whether the call's path and glob cover a file.
    is_wanted: Callable[[str], bool]
    _found: list[_Uses] = field(default_factory=list)

    def reply(self, context: int, offset: int, most: int) -> str:
        rows = self._rows(context, offset, most)
        self.call.notes += self.word.notes()
        return self.call.reply(rows)

    def _rows(self, context: int, offset: int, most: int) -> list[str]:
        if not self.word.hits:
            return [f"No hits for the word {self.word.text}"]
        defined = self._definitions(self.query)
        distinct = {(t.place.file, t.symbol and t.symbol.qualified_name) for t in defined}
        if len(distinct) > _MOST_SYMBOLS:
            return self._choices(defined, offset, most)
        problem = self._ask_about(defined or self._mentions())
        if not self._found:
            self.call.notes.append(f"A whole-word search, not references: {problem}")
            hits = self._wanted(self.word.hits)
            return self._page([(extent(hits, "hit"), hits)], context, offset, most)
        used = [self._lines_of(uses) for uses in self._found]
        rows = self._page([*map(self._section, self._found, used)], context, offset, most)
        return rows if offset else rows + self._other_lines(used)

    # ── Which symbols are meant ──

    def _definitions(self, query: NameQuery) -> list[Target]:
        """Those inside the call's path, if it holds any."""
        served = sorted(self._served(), key=lambda name: not self.is_wanted(name))
        likely = [name for name in served if name in self.word.seem_to_define]
        for names in (likely, served[:_MOST_PARSED_FILES]):
            if found := [each for name in names for each in self.word.defined_in(name, query)]:
                return [target for target in found if self.is_wanted(target.place.file)] or found
        # The qualifier may be a variable, or a class that inherits the name.
        if bare := query.unqualified():
            self.call.notes.append(f"No definition of {clip(query.name, 80)}, so any {bare.name}")
        return self._definitions(bare) if bare else []

    def _served(self) -> list[str]:
        return list(filter(self.servers.row_for, self.word.hits))

    def _mentions(self) -> list[Target]:
        names = list(filter(self.is_wanted, self._served())) or self._served()
        return [each for name in names[:_MOST_TRIES] for each in self.word.mentioned_in(name)]

    def _choices(self, defined: list[Target], offset: int, most: int) -> list[str]:
        found = [(place.file, symbol) for place, symbol in defined if symbol]
        rows = [f"{printable(name)}:{listed(symbol)}" for name, symbol in found]
        shown = take_within(rows[offset : offset + most], listing.PAGE_CHARS)
        after, (name, symbol) = offset + len(shown), found[0]
        module = os.path.splitext(name)[0].removesuffix("/__init__").split("/")[-2:]
        example = printable(".".join([*module, symbol.qualified_name]))
        return [
            f"{self.word.text} has {len(rows):,} definitions. A query with the class or the "
            f"module, such as {example}, gives the uses of one.",
            *shown,
            *([f"[offset={after} continues]"] if after < len(rows) else []),
        ]

    def _ask_about(self, candidates: list[Target]) -> str:
        """Gather the uses of each distinct symbol. Gives the reason, should there be none."""
        problem = f"no language server resolves {self.word.text}"
        if not candidates:
            names = [name for name in self.word.hits if kind_of_file(name) != PROSE]
            return str(none_for([*names, *self.word.hits][0]))
        failures = []
        for names in self.servers.grouped(dict.fromkeys(t.place.file for t in candidates)):
            group = [target for target in candidates if target.place.file in names]
            try:
                self.servers.ask(names[0], self.call, partial(self._gather, group))
            except Unavailable as error:
                problem = str(error)
                failures.append(f"Not resolved in {printable(names[0])}: {problem}")
        if self._found:
            self.call.notes += failures
        return problem

    def _gather(self, candidates: list[Target], server: Server) -> None:
        if not server.prepare_for(self.word, candidates[0].place.file):
            self.call.notes += [f"Partial: {server.name} is still indexing; a later call has all"]
        self.call.notes += server.warnings()
        covered = {place for uses in self._found for place in uses.places}
        fresh = (target for target in candidates if target.place not in covered)
        for place, symbol in islice(fresh, _MOST_TRIES):
            if len(self._found) == _MOST_SYMBOLS:
                return
            try:
                places = server.references(place)
            except Declined:
                # Some servers call a place in a comment an error.
                if symbol:
                    raise
                continue
            if symbol:
                self._found.append(_Uses(symbol.qualified_name, place, [place, *places]))
            elif place in places:
                definitions = []
                with suppress(Declined):
                    definitions = server.definitions(place)
                self._found.append(_Uses(self.word.text, next(iter(definitions), None), places))
            covered.update(places)

    # ── The reply ──

    def _lines_of(self, uses: _Uses) -> Hits:
        """The definition's file comes first. What may not be read is left out."""
        home, sources = uses.definition and uses.definition.file, self.call.sources
        hits: Hits = {}
        for place in sorted(uses.places, key=lambda p: (p.file != home, kind_of_file(p.file), p)):
            if self._is_in_project(place.file) and sources.line(place.file, place.at.line):
                hits.setdefault(place.file, {}).setdefault(place.at.line, sources.index(place))
        return hits

    def _is_in_project(self, name: str) -> bool:
        is_foreign = os.path.isabs(name) or self.servers.in_package(name, self.call)
        return name in self.word.hits or not is_foreign

    def _wanted(self, hits: Hits) -> Hits:
        return {name: lines for name, lines in hits.items() if self.is_wanted(name)}

    def _section(self, uses: _Uses, hits: Hits) -> tuple[str, Hits]:
        heading, wanted, own = clip(uses.name, 200), self._wanted(hits), {}
        if uses.definition and self._is_in_project(uses.definition.file):
            file, at = uses.definition
            heading += f", defined at {uses.definition}"
            own = {file: {at.line: 0}}
        elif uses.definition:
            heading += ", defined outside the project"
        inside, everywhere = hit_rows.without(wanted, own), hit_rows.without(hits, own)
        heading += f": {extent(inside, 'use')}" if inside else ": no uses found"
        if beyond := total(everywhere) - total(inside):
            heading += f", and {beyond:,} outside this path or glob"
        return heading, wanted

    def _page(
        self, sections: list[tuple[str, Hits]], context: int, offset: int, most: int
    ) -> list[str]:
        every = sum(total(hits) for _, hits in sections)
        if offset and offset >= every:
            raise Refusal.of("language_server.past_end", offset=offset, n=every)
        rows: list[str] = []
        passed, after = 0, offset
        for heading, hits in sections:
            room = listing.PAGE_CHARS - _OTHER_LINES_CHARS - sum(map(len, rows))
            rows.append(heading)
            # A section that was cut ends the page, and later ones show only their counts.
            if after >= passed and room > _OTHER_LINES_CHARS:
                wanted = slice(after - passed, max(0, offset + most - passed))
                shown, number = hit_rows.page(self.call.sources, hits, wanted, room, context)
                rows += shown
                after += number
            passed += total(hits)
        if after < every:
            rows.append(f"[Hits {offset + 1} to {after}; offset={after} continues]")
        return rows

    def _other_lines(self, used: list[Hits]) -> list[str]:
        word = self.word
        source_first = {name: word.hits[name] for name in self._served()} | word.hits
        others = hit_rows.without(self._wanted(source_first), *used)
        if not others:
            return [f"The word {word.text} stands nowhere else."]
        lead = "The word also stands"
        return hit_rows.unresolved(word, others, lead, _OTHER_LINES_SHOWN, _OTHER_LINES_CHARS, "")
