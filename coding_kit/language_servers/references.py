"""`search_code(references=true)`: a symbol's uses, and where else its name stands."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from coding_kit.base.errors import Refusal
from coding_kit.base.replies import clip, printable, take_within
from coding_kit.finding import listing
from coding_kit.finding.definitions import NameQuery
from coding_kit.finding.ranking import PROSE, kind_of_file
from coding_kit.language_servers import hit_rows, targets
from coding_kit.language_servers.connection import Declined, Unavailable
from coding_kit.language_servers.hit_rows import extent, total
from coding_kit.language_servers.positions import Place
from coding_kit.language_servers.server import Server
from coding_kit.language_servers.servers import Call, Servers, none_for
from coding_kit.language_servers.sources import Hits, Word
from coding_kit.language_servers.targets import Target
from coding_kit.structure.symbol_replies import listed

# With more definitions than this, the reply lists them to choose from.
_MOST_SYMBOLS = 4
_MOST_PARSED_FILES = 100
_MOST_TRIES = 40
_OTHER_LINES_SHOWN = 5
_OTHER_LINES_CHARS = 1_500


@dataclass
class _Uses:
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
    _notes: dict[str, None] = field(default_factory=dict)

    def reply(self, context: int, offset: int, most: int) -> str:
        if not self.word.hits:
            return self._with_notes([f"No hits for the word {self.word.text}"])
        defined = self._definitions()
        distinct = {(t.place.file, t.symbol and t.symbol.qualified_name) for t in defined}
        if len(distinct) > _MOST_SYMBOLS:
            return self._with_notes(self._choices(defined, offset, most))
        problem = self._ask_about(defined or self._mentions())
        if not self._found:
            self._notes[f"A whole-word search, not references: {problem}"] = None
            hits = self._wanted(self.word.hits)
            sections = [(extent(hits, "hit"), hits)]
            return self._with_notes(self._page(sections, context, offset, most))
        used = [self._lines_of(uses) for uses in self._found]
        sections = [self._section(*each) for each in zip(self._found, used, strict=True)]
        rows = self._page(sections, context, offset, most)
        return self._with_notes(rows if offset else [*rows, *self._other_lines(used)])

    # ── Which symbols are meant ──

    def _definitions(self) -> list[Target]:
        """Those inside the call's path, if it holds any."""
        served = sorted(self._served(), key=lambda name: not self.is_wanted(name))
        likely = [name for name in served if name in self.word.seem_to_define]
        found = self._defined_in(likely) or self._defined_in(served[:_MOST_PARSED_FILES])
        bare = self.query.unqualified()
        if not found and bare:
            # The qualifier may be a variable, or a class that inherits the name.
            self._notes[f"No definition of {clip(self.query.name, 80)}, so any {bare.name}"] = None
            self.query = bare
            return self._definitions()
        return [target for target in found if self.is_wanted(target.place.file)] or found

    def _served(self) -> list[str]:
        return list(filter(self.servers.row_for, self.word.hits))

    def _defined_in(self, names: list[str]) -> list[Target]:
        query, word, sources = self.query, self.word, self.call.sources
        return [each for name in names for each in targets.defined_in(name, query, word, sources)]

    def _mentions(self) -> list[Target]:
        served = self._served()
        names = list(filter(self.is_wanted, served)) or served
        return targets.mentioned_in(names[:_MOST_TRIES], self.word, self.call.sources)

    def _choices(self, defined: list[Target], offset: int, most: int) -> list[str]:
        rows = [f"{printable(t.place.file)}:{listed(t.symbol)}" for t in defined if t.symbol]
        shown = take_within(rows[offset : offset + most], listing.PAGE_CHARS)
        after = offset + len(shown)
        return [
            f"{self.word.text} has {len(rows):,} definitions. A query with the class or the "
            f"module, such as {self._full_name(defined[0])}, gives the uses of one.",
            *shown,
            *([f"[offset={after} continues]"] if after < len(rows) else []),
        ]

    def _full_name(self, target: Target) -> str:
        module = os.path.splitext(target.place.file)[0].removesuffix("/__init__")
        own = target.symbol.qualified_name if target.symbol else self.word.text
        return printable(".".join([*module.split("/")[-2:], own]))

    def _ask_about(self, candidates: list[Target]) -> str:
        """Gather the uses of each distinct symbol. Gives the reason, should there be none."""
        problem = f"no language server resolves {self.word.text}"
        if not candidates:
            names = [name for name in self.word.hits if kind_of_file(name) != PROSE]
            return str(none_for([*names, *self.word.hits][0]))
        by_server: dict[object, list[Target]] = {}
        keys = {name: self.servers.key_for(name) for name in {t.place.file for t in candidates}}
        for target in candidates:
            by_server.setdefault(keys[target.place.file], []).append(target)
        failures = []
        for group in by_server.values():
            try:
                self.servers.ask(group[0].place.file, self.call, partial(self._gather, group))
            except Unavailable as error:
                problem = str(error)
                failures.append(f"Not resolved in {printable(group[0].place.file)}: {problem}")
        if self._found:
            self._notes |= dict.fromkeys(failures)
        return problem

    def _gather(self, candidates: list[Target], server: Server) -> None:
        server.prepare_for(self.word, candidates[0].place.file)
        if server.is_partial:
            self._notes[f"Partial: {server.name} is still indexing; a later call has all"] = None
        self._notes |= dict.fromkeys(server.warnings())
        covered = {place for uses in self._found for place in uses.places}
        tries = 0
        for place, symbol in candidates:
            if place in covered:
                continue
            tries += 1
            if len(self._found) == _MOST_SYMBOLS or tries > _MOST_TRIES:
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

    def _other_lines(self, used: list[Hits]) -> Iterator[str]:
        source_first = {name: self.word.hits[name] for name in self._served()} | self.word.hits
        others = hit_rows.without(self._wanted(source_first), *used)
        if not others:
            yield f"The word {self.word.text} stands nowhere else."
            return
        yield (
            f"The word also stands on {extent(others, 'line')}, as text, another symbol or a use "
            "that could not be resolved:"
        )
        first = slice(_OTHER_LINES_SHOWN)
        rows, shown = hit_rows.page(self.call.sources, others, first, _OTHER_LINES_CHARS)
        yield from rows
        if more := total(others) - shown:
            yield f"[{more:,} more; {hit_rows.search_for(self.word.text)} lists all]"

    def _with_notes(self, rows: list[str]) -> str:
        notes = [*self._notes, *self.word.notes()]
        return "\n".join([*rows, *(f"[{note}]" for note in notes)])
