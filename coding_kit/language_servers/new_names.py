"""Whether a symbol can take a new name: is it a name at all, and is it free?"""

import keyword
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from coding_kit.base.errors import Refusal
from coding_kit.base.messages import Message
from coding_kit.base.replies import clip
from coding_kit.base.text import split_lines
from coding_kit.language_servers.connection import Declined
from coding_kit.language_servers.positions import Place, Position, Replacement, column_of, replaced
from coding_kit.language_servers.server import Server
from coding_kit.language_servers.sources import NAME, Sources, Target, lines_with, occurrences
from coding_kit.structure.symbols import symbols

# The servers of Go, Rust and Dart know their own keywords.
_RESERVED_IN_JAVASCRIPT = """
    arguments await break case catch class const continue debugger default delete do else enum eval
    export extends false finally for function if implements import in instanceof interface let new
    null package private protected public return static super switch this throw true try typeof var
    void while with yield
""".split()
# A field and a method may share a name.
_FIELDS_APART = ("Rust",)
_UNUSED_ENDING = "Zq7x"

# A file, and the number of a line in it.
_Line = tuple[str, int]


def refuse_invalid(new_name: str, word: str, language: str, *, is_member: bool) -> None:
    if new_name == word:
        raise Refusal.of("rename.same", word=word)
    letters = new_name
    if language in ("TypeScript", "Dart"):
        letters = new_name.replace("$", "_")
    if language == "TypeScript" and word.startswith("#"):
        letters = letters.removeprefix("#")
    if not NAME.fullmatch(new_name) or not letters.isidentifier():
        raise Refusal.of("rename.invalid", new=clip(new_name, 60), language=language)
    if (language == "Python" and keyword.iskeyword(new_name)) or (
        language == "TypeScript" and not is_member and new_name in _RESERVED_IN_JAVASCRIPT
    ):
        raise Refusal.of("rename.reserved", new=new_name, language=language)


class _Taken(Refusal):
    """The reply quotes the file's line within the sentence, which is stored without it."""

    def __str__(self) -> str:
        fields = dict(self.reason.fields)
        if self.quote:
            fields["where"] += f" has `{self.quote}`"
        return str(Message(self.reason.kind, **fields))


@dataclass
class Trial:
    """The server knows the scopes. It is shown trial texts, and asked what the new name means."""

    server: Server
    sources: Sources
    target: Target
    new_name: str
    edits: Mapping[str, list[Replacement]]

    def refuse_if_taken(self, word: str, *, may_override: bool) -> None:
        clash = self._sibling()
        with suppress(Declined):
            if not (clash or may_override or self.server.row.language in _FIELDS_APART):
                clash = self._inherited()
            clash = clash or self._captured()
        if clash is None:
            return
        line = clip(self.sources.line(clash.file, clash.at.line).strip(), 120)
        where = str(clash) if line else Message("rename.inherited")
        raise _Taken.of("rename.taken", new=self.new_name, word=word, where=where, quote=line)

    def _sibling(self) -> Place | None:
        (name, _), own = self.target
        if own is None:
            return None
        wanted = own.qualified_name.removesuffix(own.name) + self.new_name
        for symbol in symbols(name, self.sources.text(name)) or ():
            is_apart = self.server.row.language in _FIELDS_APART and symbol.kind != own.kind
            if symbol.qualified_name == wanted and symbol.kind != "extension" and not is_apart:
                return Place(name, Position(symbol.name_line - 1, 0))
        return None

    def _inherited(self) -> Place | None:
        """What one use such as `cart.total` would mean, if it alone had the new name."""
        uses = ((Place(name, edit.start), edit) for name in self.edits for edit in self.edits[name])
        members = ((use, edit) for use, edit in uses if self._follows_dot(use))
        for use, edit in islice(members, 1):
            for place in self._leads(use, edit):
                line = self.sources.line(place.file, place.at.line)
                # It may also lead to `__getattr__`, or to an index signature. Text outside the
                # workspace is not read, but such a catch-all would take any name at all.
                is_named_outside = not line and not self._leads(use, self._unused(edit))
                if is_named_outside or lines_with(self.new_name, line):
                    return place
        return None

    def _leads(self, use: Place, edit: Replacement) -> list[Place]:
        self.server.show({use.file: replaced(self.sources.text(use.file), [edit])})
        return self.server.definitions(use)

    def _follows_dot(self, place: Place) -> bool:
        before = self.sources.before(place)
        return before.endswith(".") and not before.endswith("..")

    def _unused(self, edit: Replacement) -> Replacement:
        """The same edit, to a name that nothing has."""
        head, found, tail = edit.text.rpartition(self.new_name)
        return edit._replace(text=head + found + _UNUSED_ENDING + tail) if found else edit

    def _captured(self) -> Place | None:
        """A line whose meaning depends on which new name is chosen."""
        present = {name: lines_with(self.new_name, self.sources.text(name)) for name in self.edits}
        suspects = [name for name in present if present[name]]
        if not suspects:
            return None
        unused = {name: [*map(self._unused, edits)] for name, edits in self.edits.items()}
        meanings, errors = self._outcome(unused, suspects)
        new_meanings, new_errors = self._outcome(self.edits, suspects)
        differing = [line for line in meanings if meanings[line] != new_meanings.get(line)]
        for name, number in (*differing, *(new_errors - errors)):
            nearest = min(present[name], key=lambda line: abs(line - number))
            return Place(name, Position(nearest, 0))
        return None

    def _outcome(
        self, edits: Mapping[str, list[Replacement]], suspects: list[str]
    ) -> tuple[dict[_Line, list[list[_Line]]], Counter[_Line]]:
        """After these edits: where each use of either name leads, and the lines with an error."""
        texts = {name: replaced(self.sources.text(name), edits[name]) for name in edits}
        self.server.show(texts)
        meanings: dict[_Line, list[list[_Line]]] = {}
        for name in suspects:
            lines, words = split_lines(texts[name]), (self.new_name, self.new_name + _UNUSED_ENDING)
            found = sorted(each for word in words for each in occurrences(word, texts[name]))
            for number, index in found:
                leads = []
                with suppress(Declined):
                    at = Position(number, column_of(lines[number], index))
                    leads = self.server.definitions(Place(name, at))
                meaning = sorted((file, at.line) for file, at in leads)
                meanings.setdefault((name, number), []).append(meaning)
        errors = self.server.errors(suspects)
        return meanings, Counter((name, each.at.line) for name in errors for each in errors[name])
