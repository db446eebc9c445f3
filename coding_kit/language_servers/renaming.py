"""`rename_symbol`: ask a server for the edits, check them, and make them one change."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from coding_kit.base.errors import Refusal
from coding_kit.base.messages import Message, listed, sentences
from coding_kit.base.replies import clip, count, join_limited, printable
from coding_kit.editing.editor import Editor
from coding_kit.language_servers import hit_rows, new_names, targets
from coding_kit.language_servers.connection import Declined, Slow, Unavailable
from coding_kit.language_servers.missed_by_ty import missed_places
from coding_kit.language_servers.positions import Place, Replacement, column_of, replaced
from coding_kit.language_servers.server import Server
from coding_kit.language_servers.servers import Call, Servers
from coding_kit.language_servers.sources import Word, lines_with
from coding_kit.language_servers.targets import Target
from coding_kit.workspace.project import Project

_FILES_SHOWN = 60
_LEFTOVERS_SHOWN = 100
_LEFTOVERS_CHARS = 10_000
_MOST_TRIES = 40


@dataclass
class _Plan:
    target: Target
    edits: dict[str, list[Replacement]]
    notes: list[str]


@dataclass
class Rename:
    ws: Project
    servers: Servers
    call: Call
    # Gives the real path of a file that may be written, or refuses.
    guard: Callable[[Path], Path]
    file: str
    symbol: str
    word: Word
    new_name: str
    line: int
    # The same rename was made before, so this may be an override that was left behind then.
    may_override: bool = False

    def run(self, editor: Editor, *, dry_run: bool) -> str:
        plan, sources = self._plan(), self.call.sources
        old = {name: sources.text(name) or "" for name in plan.edits}
        new = {name: replaced(old[name], plan.edits[name]) for name in old}
        symbol = plan.target.symbol
        full_name = clip(symbol.qualified_name, 200) if symbol else self.word.text
        summary = Message("change.rename", old=full_name, new=self.new_name)
        texts = {self.ws.path(name): (old[name], new[name]) for name in old}
        change = editor.rewrite(summary, texts, dry_run=dry_run)
        for name, source in new.items():
            sources.assume(name, source)
        places = count(sum(map(len, plan.edits.values())), "place")
        what = f"{full_name} to {self.new_name}: {places} in {count(len(new), 'file')}"
        files = [f"{printable(name)} ({len(edits)})" for name, edits in plan.edits.items()]
        rows = [
            f"Renamed {what} (change {change.id})."
            if change
            else f"Dry run, nothing written: would rename {what}.",
            join_limited(files, _FILES_SHOWN),
            *self._leftovers(plan, "still stands" if change else "would still stand"),
        ]
        return "\n".join(rows + [f"[{note}]" for note in self.word.notes() + plan.notes])

    def _plan(self) -> _Plan:
        candidates, word = self._candidates(), self.word.text
        if row := self.servers.row_for(self.file):
            place, symbol = candidates[0]
            follows_dot = self.call.sources.before(place).endswith(".")
            is_member = follows_dot or bool(symbol and symbol.depth)
            new_names.refuse_invalid(self.new_name, word, row.language, is_member=is_member)
        try:
            return self.servers.ask(self.file, self.call, partial(self._ask, candidates))
        except Declined as error:
            raise Refusal.of("rename.declined", word=word, why=error.args[0]) from None
        except Slow as error:
            raise Refusal.of("rename.slow", word=word, why=error.args[0]) from None
        except Unavailable as error:
            why, search = error.args[0], hit_rows.search_for(word)
            raise Refusal.of("rename.no_server", word=word, why=why, search=search) from None

    # ── Which symbol is meant ──

    def _candidates(self) -> list[Target]:
        word, sources = self.word, self.call.sources
        if self.file not in word.hits:
            missing = Message("rename.no_word", name=printable(self.file), word=word.text)
            others = Message("rename.stands_in", names=listed([*map(printable, word.hits)], 5))
            raise Refusal(sentences(missing, others if word.hits else None))
        defined = targets.defined_in(self.file, targets.name_query(self.symbol), word, sources)
        mentions = targets.mentioned_in([self.file], word, sources)
        if self.line:
            return self._on_line(defined, mentions)
        if not defined and self.symbol != word.text:
            # `Cart.total` must not come to mean the `total` of another class.
            alike = targets.defined_in(self.file, targets.name_query(word.text), word, sources)
            if alike:
                name, symbol = printable(self.file), clip(self.symbol, 80)
                raise self._which(Message("rename.undefined", name=name, word=symbol), alike)
        return defined or mentions

    def _on_line(self, defined: list[Target], mentions: list[Target]) -> list[Target]:
        number = self.line
        found = (
            [t for t in defined if t.place.at.line + 1 == number]
            or [t for t in mentions if t.place.at.line + 1 == number]
            # An outline gives the line of a decorator or a comment above the name.
            or [t for t in defined if (s := t.symbol) and s.first_line <= number <= s.name_line]
        )
        if not found:
            name, word = printable(self.file), self.word.text
            why = Message("rename.not_on_line", name=name, word=word, line=number)
            raise self._which(why, defined or mentions)
        return found

    def _which(self, why: Message, choices: list[Target]) -> Refusal:
        hits = {self.file: {t.place.at.line: self.call.sources.index(t.place) for t in choices}}
        rows, _ = hit_rows.page(self.call.sources, hits, slice(20), 3_000)
        return Refusal(why, quote="\n".join(rows[1:]))

    def _chosen(self, server: Server, candidates: list[Target]) -> Target:
        """Overloads, or a property and its setter, are one symbol to the server."""
        distinct: list[Target] = []
        covered: set[Place] = set()
        tries = 0
        for target in candidates if len(candidates) > 1 else ():
            if target.place in covered or (tries := tries + 1) > _MOST_TRIES:
                continue
            try:
                places = server.references(target.place)
            except Declined:
                places = []
            if target.symbol or target.place in places:
                distinct.append(target)
                covered.update(places)
        if len(distinct) > 1 and not self.line:
            why = Message("rename.several", name=printable(self.file), word=self.word.text)
            raise self._which(why, distinct)
        target = (distinct or candidates)[0]
        return target if target.symbol else self._at_definition(server, target)

    def _at_definition(self, server: Server, target: Target) -> Target:
        """Asked at an import, a server may only add an alias there."""
        sources, query = self.call.sources, targets.name_query(self.word.text)
        for place in server.definitions(target.place)[:1]:
            is_named = sources.has_word(place, self.word.text)
            if not is_named and (alias := self._alias_of(server, target.place)):
                return Target(alias)
            if where := self._foreign(place.file):
                raise Refusal.of("rename.defined", word=self.word.text, where=where)
            if is_named:
                defined = targets.defined_in(place.file, query, self.word, sources)
                return next((each for each in defined if each.place == place), Target(place))
        return target

    def _alias_of(self, server: Server, use: Place) -> Place | None:
        """The `np` of `import numpy as np` is the project's own name, wherever it leads."""
        sources, word = self.call.sources, self.word.text
        for place in server.references(use):
            before = re.search(r"([\w$*]+)\s+as\s+$", sources.before(place)[-300:])
            if before and before[1] != word and sources.has_word(place, word):
                return place
        return None

    # ── The edits ──

    def _ask(self, candidates: list[Target], server: Server) -> _Plan:
        server.prepare_for(self.word, self.file)
        if server.is_partial:
            raise Slow(Message("language_server.would_miss", server=server.name))
        target = self._chosen(server, candidates)
        edits = self._edits(server, target)
        name, at = target.place
        if not any(edit.start.line == at.line for edit in edits.get(name, ())):
            raise Refusal.of("rename.no_symbol", server=server.name, place=str(target.place))
        for name, replacements in edits.items():
            self._check_edits(name, replacements)
        trial = new_names.Trial(server, self.call.sources, target, self.new_name, edits)
        trial.refuse_if_taken(self.word.text, may_override=self.may_override)
        notes = server.warnings()
        if server.hidden:
            notes.append(f"Not looked at: {count(len(server.hidden), 'hidden source file')}")
        return _Plan(target, edits, notes)

    def _edits(self, server: Server, target: Target) -> dict[str, list[Replacement]]:
        """TypeScript stops at `export { new as old }`. Asked there, it goes on to the importers."""
        edits: dict[str, set[Replacement]] = {}
        places, word = [target.place], self.word.text
        for asked in places:
            for name, found in server.rename(asked, self.new_name).items():
                for edit in found:
                    place = Place(name, edit.start)
                    if edit.text == f"{self.new_name} as {word}":
                        places += [] if place in places else [place]
                        edit = edit._replace(text=self.new_name)
                    elif asked != target.place and place in places:
                        continue
                    edits.setdefault(name, set()).add(edit)
        if edits and server.row.language == "Python":
            renamed = {Place(name, edit.start) for name in edits for edit in edits[name]}
            for name, at in missed_places(server, self.call.sources, self.word, target, renamed):
                end = at._replace(column=at.column + column_of(word, len(word)))
                edits.setdefault(name, set()).add(Replacement(at, end, self.new_name))
        return {name: sorted(edits[name]) for name in sorted(edits)}

    def _foreign(self, name: str) -> Message | None:
        """Where a file lies that is not the project's own."""
        if os.path.isabs(name):
            return Message("rename.outside")
        in_package = self.servers.in_package(name, self.call)
        return Message("rename.in_package", name=printable(name)) if in_package else None

    def _check_edits(self, name: str, edits: list[Replacement]) -> None:
        """A server is trusted no further than a model: it may run the project's code."""
        sources, word = self.call.sources, self.word.text
        if where := self._foreign(name):
            raise Refusal.of("rename.reaches", word=word, where=where)
        try:
            self.guard(self.ws.path(name))
        except Refusal as error:
            raise Refusal.of("rename.barred", why=error.message) from None
        if sources.text(name) is None and os.path.exists(self.ws.path(name)):
            raise Refusal.of("rename.not_text", name=printable(name), word=word)
        for start, end, new in edits:
            line = sources.line(name, start.line)
            old = line[sources.index(Place(name, start)) : sources.index(Place(name, end))]
            if old == f"#{word}":
                raise Refusal.of("rename.private", word=old)
            if word not in line or (new == self.new_name and old != word):
                raise Refusal.of("rename.overtaken", name=printable(name))
        try:
            replaced(sources.text(name) or "", edits)
        except ValueError:
            raise Declined(Message("rename.overlap", name=printable(name))) from None

    def _leftovers(self, plan: _Plan, stands: str) -> list[str]:
        word, sources = self.word.text, self.call.sources
        changed = {name: lines_with(word, sources.text(name) or "") for name in plan.edits}
        every = self.word.hits | changed
        # A missed use is likeliest in the symbol's own language.
        row = self.servers.row_for(self.file)
        order = sorted(every, key=lambda name: self.servers.row_for(name) is not row)
        hits = {name: every[name] for name in order if every[name]}
        if not hits:
            return [f"The word {word} is left nowhere."]
        rows, shown = hit_rows.page(sources, hits, slice(_LEFTOVERS_SHOWN), _LEFTOVERS_CHARS)
        if more := hit_rows.total(hits) - shown:
            rows.append(f"[{more:,} more; search_code with {hit_rows.search_for(word)} lists all]")
        return [
            f"{word} {stands} on {hit_rows.extent(hits, 'line')}, as text, another symbol or a "
            "use that could not be resolved:",
            *rows,
        ]
