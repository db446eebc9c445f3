"""One edit of one text or notebook. Nothing here touches the disk."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from coding_kit.base import limits
from coding_kit.base.errors import Refusal
from coding_kit.base.messages import Message, listed, sentences
from coding_kit.base.replies import count
from coding_kit.base.text import (
    BOM,
    LINE_ENDING,
    count_lines,
    lacks_final_ending,
    line_start,
)
from coding_kit.editing import matching, no_match_hints, placeholder_checks
from coding_kit.editing.endings import ending_near
from coding_kit.editing.fitting import Fitting, margin_at
from coding_kit.editing.in_place import is_in_place
from coding_kit.editing.matching import EXACT, Span, Tolerance
from coding_kit.editing.places import Place, inserted
from coding_kit.editing.text_file import TextFile
from coding_kit.structure import notebooks
from coding_kit.workspace.encodings import note_on

# Room for a file at the edit limit to take the largest content, and no more.
RESULT_CHARS = limits.EDIT_FILE_BYTES + limits.CONTENT_BYTES
_MOST_COUNTED = 1_000
_MOST_FITTED = 100_000
_BLANK_START = re.compile(r"\A(?:[ \t]*\r?\n)+")


class NoMatch(Refusal):
    """The search is not in the text."""


class Edit(NamedTuple):
    path: Path
    search: str
    replace: str
    replace_all: bool = False
    # With `replace_all`, how many matches there must be, unless it is 0.
    times: int = 0
    place: Place | None = None


class Patched(NamedTuple):
    text: str
    # For the reply.
    notes: list[str]


def patch(text: str, file: TextFile, edit: Edit) -> Patched:
    """In a notebook, an edit lies in a cell's source, or else in JSON that the search quotes."""
    notebook, search = notebooks.parsed(file.name, text), edit.search
    if not notebook:
        return patch_text(text, file, edit)
    try:
        new, notes = patch_text(notebook.text, file, edit)
    except Refusal as error:
        # Plain words could match an output, which is never what an edit of a cell means.
        if isinstance(error, NoMatch) and ('"' in search or "\\" in search):
            with suppress(NoMatch):
                return _in_json(file.name, *patch_text(text, file, edit))
        error.quote = notebook.labelled(error.quote)
        raise
    if new.count(notebooks.BREAK) != len(notebook.cells) or notebooks.BREAK in search:
        raise Refusal.of("notebook.across_cells", name=file.name)
    return Patched(notebook.with_text(new), notes)


def _in_json(name: str, new: str, notes: list[str]) -> Patched:
    try:
        notebooks.Notebook(new)
    except Refusal as error:
        raise Refusal.of("notebook.spoils", name=name, why=error.reason) from None
    return Patched(new, [*notes, "Matched in the JSON, not in a cell."])


def patch_text(text: str, file: TextFile, edit: Edit) -> Patched:
    search, replace, replace_all = edit.search, edit.replace, edit.replace_all
    if file.encoding.bom and search.startswith(BOM) and not text.startswith(BOM):
        search, replace = search[1:], replace.removeprefix(BOM)
    if not search:
        return Patched(_with_new_lines(text, file.name, replace, edit.place), [])
    # A read cannot show that the last line has no ending.
    ending = ""
    quotes_ending = search.endswith("\n") and search.strip()
    if (
        quotes_ending
        and lacks_final_ending(text)
        and (replace_all or edit.place or search not in text)
    ):
        ending = ending_near(text, len(text)) or "\n"
    as_sent = _Patch(text + ending, file, edit._replace(search=search, replace=replace))
    for reading in as_sent.readings():
        if (new := reading.apply()) is None:
            continue
        if edit.times not in (0, reading.replaced):
            raise Refusal.of("patch.times", name=file.name, n=reading.replaced, expected=edit.times)
        if ending:
            new = new.removesuffix("\n").removesuffix("\r")
        if ending and as_sent.reaches_end:
            reading.tolerated.append("the missing final newline")
        return Patched(new, [*reading.how_matched(), *reading.notes])
    raise as_sent.miss()


def _with_new_lines(text: str, name: str, new: str, place: Place | None) -> str:
    """For an edit that quotes nothing."""
    if not text:
        return new
    lines = count_lines(text)
    line = place and (lines + 1 if place.ends_file else place.line)
    if not line:
        raise Refusal.of("patch.empty_search", name=name, n=lines)
    if line > lines + 1:
        raise Refusal.of("patch.no_such_line", name=name, n=lines, line=line)
    return inserted(text, line, new)


def _line_numbers(text: str, spans: Iterable[Span]) -> list[int]:
    numbers, at, number = [], 0, 1
    for start, _ in spans:
        start = line_start(text, start)
        at, number = start, number + count_lines(text[at:start])
        numbers.append(number)
    return list(dict.fromkeys(numbers))


def _without_overlaps(spans: Iterable[Span]) -> Iterator[Span]:
    end = 0
    for span in spans:
        if span[0] >= end:
            end = span[1]
            yield span


class _Patch:
    def __init__(self, text: str, file: TextFile, edit: Edit) -> None:
        self.name, self.text, self.file, self.edit = file.name, text, file, edit
        search, replace = edit.search, edit.replace
        self.search, self.replace, self.replace_all = search, replace, edit.replace_all
        # What had to be overlooked for the search to match.
        self.tolerated: list[Message | str] = []
        self.notes: list[str] = []
        self.replaced = 0
        self.inside_characters: set[int] = set()
        self.reaches_end = False
        self.fitting = Fitting(file.name, text, search, replace)
        self.starts_lines = edit.place is not None

    def _find(self, search: str, tolerance: Tolerance) -> Iterator[Span]:
        splits = self.file.splits_character
        for span in matching.find(self.text, search, tolerance):
            if splits(self.text, span[0]) or splits(self.text, span[1]):
                self.inside_characters.add(span[0])
            elif self._has_its_edges(*span):
                yield span

    def _has_its_edges(self, start: int, end: int) -> bool:
        if (
            self.edit.place
            and end < len(self.text)
            and not LINE_ENDING.search(self.text, end - 1, end + 1)
        ):
            return False
        return not self.starts_lines or margin_at(self.text, start) is not None

    def _tolerances(self, search: str) -> Iterator[Tolerance]:
        # In Shift-JIS or GBK, what is shown as a curly quote is half of a character.
        return matching.tolerances(self.text, search, punctuation=not self.file.may_hold_pairs)

    def readings(self) -> Iterator["_Patch"]:
        """The edit as it was sent, and then as it may have been meant."""

        def reading(search: str, replace: str, overlooked: str) -> _Patch:
            other = _Patch(self.text, self.file, self.edit._replace(search=search, replace=replace))
            other.tolerated.append(overlooked)
            return other

        yield self
        # A model opens its text on a new line, as it would a block of code.
        search, replace = (_BLANK_START.sub("", side) for side in (self.search, self.replace))
        if search.strip() and search not in (self.search, replace):
            # Blank lines beyond those of the search are meant.
            meant = self.replace.count("\n") - replace.count("\n")
            meant -= self.search.count("\n") - search.count("\n")
            other = reading(search, "\n" * meant + replace, "the search's blank first line")
            other.starts_lines = True
            yield other
        # A model types `é` as one character, also where a Mac has stored `e` and an accent.
        for form in ("NFD", "NFC"):
            search, replace = (normalize(form, side) for side in (self.search, self.replace))
            if search not in (self.search, replace):
                yield reading(search, replace, "how accents are stored")

    def apply(self) -> str | None:
        """The new text by the strictest step that matches, or None if none does."""
        tolerances, place = list(self._tolerances(self.search)), self.edit.place
        # A model cannot see which lines of a mixed file end in CRLF, and all means all.
        any_ending = (self.replace_all or place) and "\r" not in self.search + self.replace
        if any_ending and matching.LINE_ENDINGS in tolerances:
            tolerances.remove(EXACT)
        for tolerance in tolerances:
            found = self._find(self.fitting.search_for(tolerance), tolerance)
            most = _MOST_FITTED if self.replace_all or place else _MOST_COUNTED
            spans = list(islice(_without_overlaps(found) if self.replace_all else found, most + 1))
            if place and not self.replace_all and len(spans) <= most:
                spans = place.narrow(self.text, spans)
            if len(spans) > 1 and not self.replace_all:
                raise self._ambiguous(spans, tolerance)
            if len(spans) > most:
                return self._replace_in_bulk(tolerance)
            if spans:
                return self._replace(spans, tolerance)
        return None

    def how_matched(self) -> list[str]:
        kinds = list(dict.fromkeys(self.tolerated))
        refitted = matching.INDENTATION.words in kinds or matching.LOOSEST.words in kinds
        kept = refitted or kinds == [matching.LINE_ENDINGS.words]
        style = "; written in the style of the file" if kept else ""
        notes = [f"Replaced {count(self.replaced, 'place')}."] if self.replace_all else []
        if kinds:
            notes.append(f"Matched ignoring {' and '.join(map(str, kinds))}{style}.")
        return notes

    def _replace(self, spans: Sequence[Span], tolerance: Tolerance) -> str:
        text, pieces, at, length, repeats = self.text, [], 0, len(self.text), 0
        for span in spans:
            start, end, new = self.fitting.fit(span, tolerance)
            start = max(at, start)
            repeats += is_in_place(text, start, end, new)
            length += len(new) - (end - start)
            self._check_size(length)
            pieces += [text[at:start], new]
            at = end
        self.replaced, self.reaches_end = len(spans), at == len(text)
        if repeats == len(spans) and self.search != self.replace:
            lines = listed(_line_numbers(text, spans[:20]))
            raise Refusal.of("patch.in_place", name=self.name, lines=lines)
        old = text[slice(*spans[0])]
        if placeholder_checks.carries_numbers(self.fitting.lines):
            (number,) = _line_numbers(text, spans[:1])
            placeholder_checks.refuse_line_numbers(self.name, "replace", old, self.replace, number)
        hint = Message("edit.one_for_each")
        placeholder_checks.refuse_placeholder(self.name, old, self.replace, hint)
        tolerances = [tolerance, matching.INDENTATION] if self.fitting.reindented else [tolerance]
        self.tolerated[:0] = [each.words for each in tolerances if each.words]
        self.notes += filter(None, self._notes(spans, tolerance))
        return "".join([*pieces, text[at:]])

    def _notes(self, spans: Sequence[Span], tolerance: Tolerance) -> Iterator[str]:
        yield from self.fitting.notes(spans[0], tolerance)
        if self.inside_characters:
            skipped = count(len(self.inside_characters), "match", "matches")
            yield f"Left {skipped} that may be inside a character."
        several_lines = len(self.search.strip().splitlines()) > 1
        if self.replace_all and several_lines and not tolerance.indentation:
            loose = _without_overlaps(self._find(self.search, matching.INDENTATION))
            more = sum(1 for _ in islice(loose, _MOST_FITTED)) - len(spans)
            if more > 0:
                yield f"Left {count(more, 'more place')} where the whitespace differs."

    def _replace_in_bulk(self, tolerance: Tolerance) -> str:
        plain = not LINE_ENDING.search(self.search + self.replace) and not self.file.may_hold_pairs
        if tolerance is not EXACT or not plain:
            raise Refusal.of("patch.too_many", name=self.name, most=_MOST_FITTED)
        self.replaced = number = self.text.count(self.search)
        self._check_size(len(self.text) + number * (len(self.replace) - len(self.search)))
        return self.text.replace(self.search, self.replace)

    def _check_size(self, length: int) -> None:
        # A notebook may be larger to begin with.
        if length > (most := max(RESULT_CHARS, len(self.text) + limits.CONTENT_BYTES)):
            raise Refusal.of("patch.grows", name=self.name, most=most)

    def _ambiguous(self, spans: Sequence[Span], tolerance: Tolerance) -> Refusal:
        more = Message("patch.more_than", n=_MOST_COUNTED)
        many = more if len(spans) > _MOST_COUNTED else f"{len(spans):,}"
        numbers = _line_numbers(self.text, spans[:11])
        lines = [number if index < 10 else "…" for index, number in enumerate(numbers)]
        how = tolerance.words and Message("patch.ignoring", what=tolerance.words)
        return Refusal.of("patch.ambiguous", name=self.name, n=many, lines=lines, how=how)

    def miss(self) -> NoMatch:
        parts = [Message("patch.not_found", name=self.name)]
        if self.inside_characters:
            parts.append(Message("patch.in_character"))
        elif self.file.has_strays and not self.search.isascii():
            parts.append(Message("patch.strays", note=note_on(self.file.encoding, strays=True)))
        cause = no_match_hints.cause_of_miss(self.text, self.search) or self._seems_applied()
        near = no_match_hints.closest(self.text, self.search)
        far = None if near else Message("patch.nothing_close")
        return NoMatch(sentences(*parts, cause, far), quote=near)

    def _seems_applied(self) -> Message | None:
        if not self.replace.strip():
            return Message("patch.seems_deleted")
        for tolerance in self._tolerances(self.replace):
            spans = [
                span
                for span in islice(self._find(self.replace, tolerance), _MOST_COUNTED)
                if not any(matching.splits_word(self.text, edge) for edge in span)
            ]
            if spans:
                lines = listed(_line_numbers(self.text, spans[:20]), 5)
                return Message("patch.seems_applied", lines=lines)
        return None
