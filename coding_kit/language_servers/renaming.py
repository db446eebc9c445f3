"""`rename_symbol`: ask a server for the edits, check them, and make them one change."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

from coding_kit.base.errors import Refusal
from coding_kit.base.messages import Message, listed, sentences
from coding_kit.base.replies import clip, count, join_limited, printable
from coding_kit.editing.editor import Editor
from coding_kit.language_servers import hit_rows, new_names
from coding_kit.language_servers.connection import Declined, Slow, Unavailable
from coding_kit.language_servers.positions import Place, Replacement, column_of, replaced
from coding_kit.language_servers.server import Server
from coding_kit.language_servers.servers import Call, Servers
from coding_kit.language_servers.sources import Target, Word, lines_with, name_query

_FILES_SHOWN = 60
_LEFTOVERS_SHOWN = 100
_LEFTOVERS_CHARS = 10_000
_MOST_TRIES = 40

_Edits = dict[str, list[Replacement]]


@dataclass
class Rename:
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
        sources = self.call.sources
        self.call.notes += self.word.notes()
        (_, symbol), edits = self._plan()
        new = {name: replaced(sources.text(name), edits[name]) for name in edits}
        full_name = clip(symbol.qualified_name, 200) if symbol else self.word.text
        summary = Message("change.rename", old=full_name, new=self.new_name)
        texts = {sources.project.path(name): (sources.text(name), new[name]) for name in new}
        change = editor.rewrite(summary, texts, dry_run=dry_run)
        for name, source in new.items():
            sources.assume(name, source)
        places = count(sum(map(len, edits.values())), "place")
        what = f"{full_name} to {self.new_name}: {places} in {count(len(new), 'file')}"
        if change:
            head, stands = f"Renamed {what} (change {change.id}).", "still stands"
        else:
            head, stands = f"Dry run, nothing written: would rename {what}.", "would still stand"
        files = join_limited([f"{printable(n)} ({len(edits[n])})" for n in edits], _FILES_SHOWN)
        return self.call.reply([head, files, *self._leftovers(edits, stands)])

    def _plan(self) -> tuple[Target, _Edits]:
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
        word, name, line = self.word, printable(self.file), self.line
        if self.file not in word.hits:
            missing = Message("rename.no_word", name=name, word=word.text)
            others = Message("rename.stands_in", names=listed([*map(printable, word.hits)], 5))
            raise Refusal(sentences(missing, others if word.hits else None))
        defined = word.defined_in(self.file, name_query(self.symbol))
        mentions = word.mentioned_in(self.file)
        if line:
            found = [t for t in defined if t.place.at.line + 1 == line]
            found = found or [t for t in mentions if t.place.at.line + 1 == line]
            # An outline gives the line of a decorator or a comment above the name.
            below = [t for t in defined if (s := t.symbol) and s.first_line <= line <= s.name_line]
            if found or below:
                return found or below
            why = Message("rename.not_on_line", name=name, word=word.text, line=line)
            raise self._which(why, defined or mentions)
        # `Cart.total` must not come to mean the `total` of another class.
        if not defined and (alike := word.defined_in(self.file, name_query(word.text))):
            why = Message("rename.undefined", name=name, word=clip(self.symbol, 80))
            raise self._which(why, alike)
        return defined or mentions

    def _which(self, why: Message, choices: list[Target]) -> Refusal:
        hits = {self.file: {t.place.at.line: self.call.sources.index(t.place) for t in choices}}
        rows, _ = hit_rows.page(self.call.sources, hits, slice(20), 3_000)
        return Refusal(why, quote="\n".join(rows[1:]))

    def _chosen(self, server: Server, candidates: list[Target]) -> Target:
        """Overloads, or a property and its setter, are one symbol to the server."""
        distinct: list[Target] = []
        covered: set[Place] = set()
        fresh = (target for target in candidates if target.place not in covered)
        for target in islice(fresh, _MOST_TRIES if len(candidates) > 1 else 0):
            places = []
            with suppress(Declined):
                places = server.references(target.place)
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
        for place in server.definitions(target.place)[:1]:
            is_named = self.word.stands_at(place)
            if not is_named and (alias := self._alias_of(server, target.place)):
                return Target(alias)
            if where := self._foreign(place.file):
                raise Refusal.of("rename.defined", word=self.word.text, where=where)
            if is_named:
                defined = self.word.defined_in(place.file, name_query(self.word.text))
                return next((each for each in defined if each.place == place), Target(place))
        return target

    def _alias_of(self, server: Server, use: Place) -> Place | None:
        """The `np` of `import numpy as np` is the project's own name, wherever it leads."""
        for place in server.references(use):
            before = re.search(r"([\w$*]+)\s+as\s+$", self.call.sources.before(place)[-300:])
            if before and before[1] != self.word.text and self.word.stands_at(place):
                return place
        return None

    # ── The edits ──

    def _ask(self, candidates: list[Target], server: Server) -> tuple[Target, _Edits]:
        if not server.prepare_for(self.word, self.file):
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
        self.call.notes += server.warnings()
        if hidden := len(server.hidden):
            self.call.notes.append(f"Not looked at: {count(hidden, 'hidden source file')}")
        return target, edits

    def _edits(self, server: Server, target: Target) -> _Edits:
        """TypeScript stops at `export { new as old }`. Asked there, it goes on to the importers."""
        edits: dict[str, set[Replacement]] = {}
        places, word = [target.place], self.word.text
        for asked in places:
            for name, edit in server.rename(asked, self.new_name):
                place = Place(name, edit.start)
                if edit.text == f"{self.new_name} as {word}":
                    places += [] if place in places else [place]
                    edit = edit._replace(text=self.new_name)
                elif asked != target.place and place in places:
                    continue
                edits.setdefault(name, set()).add(edit)
        if edits and server.row.language == "Python":
            renamed = {Place(name, edit.start) for name in edits for edit in edits[name]}
            for name, at in self._missed_by_ty(server, target, renamed):
                end = at._replace(column=at.column + column_of(word, len(word)))
                edits.setdefault(name, set()).add(Replacement(at, end, self.new_name))
        return {name: sorted(edits[name]) for name in sorted(edits)}

    def _missed_by_ty(self, server: Server, target: Target, renamed: set[Place]) -> set[Place]:
        """The uses that it leaves out, though they lead only to what is being renamed.

        Such are `super().total`, all that is behind `import total as total` or a stub, and the
        parameters that ask for a pytest fixture.
        """
        # The same definition in the module's stub, or in the stub's module.
        name, own = target.place.file, target.symbol and target.symbol.qualified_name
        twin = name.removesuffix("i") if name.endswith(".pyi") else name + "i"
        alike = self.word.defined_in(twin, name_query(own)) if own else []
        twins = {place for place, symbol in alike if symbol and symbol.qualified_name == own}
        uses = {use for place in (target.place, *twins) for use in server.references(place)}
        known = renamed | twins
        # In order: a test's parameter leads to the fixture, and its uses lead to the parameter.
        for place in filter(self.word.stands_at, sorted(uses - known)):
            leads = server.definitions(place)
            if leads and known.issuperset(leads):
                known.add(place)
        return known - renamed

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
            self.guard(sources.project.path(name))
        except Refusal as error:
            raise Refusal.of("rename.barred", why=error.message) from None
        if sources.read(name) is None and os.path.exists(sources.project.path(name)):
            raise Refusal.of("rename.not_text", name=printable(name), word=word)
        for start, end, new in edits:
            line = sources.line(name, start.line)
            old = line[sources.index(Place(name, start)) : sources.index(Place(name, end))]
            if old == f"#{word}":
                raise Refusal.of("rename.private", word=old)
            if word not in line or (new == self.new_name and old != word):
                raise Refusal.of("rename.overtaken", name=printable(name))
        try:
            replaced(sources.text(name), edits)
        except ValueError:
            raise Declined(Message("rename.overlap", name=printable(name))) from None

    def _leftovers(self, edits: _Edits, stands: str) -> list[str]:
        word, sources = self.word.text, self.call.sources
        changed = {name: lines_with(word, sources.text(name)) for name in edits}
        every = self.word.hits | changed
        # A missed use is likeliest in the symbol's own language.
        row = self.servers.row_for(self.file)
        order = sorted(every, key=lambda name: self.servers.row_for(name) is not row)
        hits = {name: every[name] for name in order if every[name]}
        if not hits:
            return [f"The word {word} is left nowhere."]
        lead, tool = f"{word} {stands}", "search_code with "
        return hit_rows.unresolved(self.word, hits, lead, _LEFTOVERS_SHOWN, _LEFTOVERS_CHARS, tool)
