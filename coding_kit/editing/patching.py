"""One edit of one text or notebook. Nothing here touches the disk."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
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
    split_lines,
    splits_crlf,
    with_lf,
)
from coding_kit.editing import matching, no_match_hints, placeholder_checks
from coding_kit.editing.endings import ending_near, origins
from coding_kit.editing.indentation import is_blank, lacks_margin, refit, style_differs
from coding_kit.editing.matching import BLANKS, EXACT, Span, Tolerance, indent_of, respaced
from coding_kit.editing.places import Place, inserted
from coding_kit.editing.text_file import TextFile
from coding_kit.structure import notebooks
from coding_kit.workspace.encodings import note_on

# Room for a file at the edit limit to take the largest content, and no more.
RESULT_CHARS = limits.EDIT_FILE_BYTES + limits.CONTENT_BYTES
_MOST_COUNTED = 1_000
_MOST_FITTED = 100_000
_AROUND_CHARS = 4_000
_BLANK_START = re.compile(r"\A(?:[ \t]*\r?\n)+")
_MARKS = f"[{''.join(matching.LOOK_ALIKES)}]"
# A whole quotation, so that its marks stay a pair, or a mark with the words beside it.
_TYPOGRAPHIC = re.compile(
    r"\u201c[^\u201d\r\n]{0,400}\u201d|\u2018[^\u2019\r\n]{0,400}\u2019"
    rf"|\w{{1,20}} ?{_MARKS}+ ?\w*|(?=\S){_MARKS} ?\w+"
)

_Origins = list[tuple[int, bool]]


class NoMatch(Refusal):
    """The search is not in the text."""


class Replacement(NamedTuple):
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


def patch(text: str, file: TextFile, edit: Replacement) -> Patched:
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


def patch_text(text: str, file: TextFile, edit: Replacement) -> Patched:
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
    def __init__(self, text: str, file: TextFile, edit: Replacement) -> None:
        self.name, self.text, self.file, self.edit = file.name, text, file, edit
        search, replace = edit.search, edit.replace
        self.search, self.replace, self.replace_all = search, replace, edit.replace_all
        # What had to be overlooked for the search to match.
        self.tolerated: list[Message | str] = []
        self.notes: list[str] = []
        self.replaced = 0
        self.inside_characters: set[int] = set()
        self.reindented = self.outdented = self.reaches_end = False
        self.starts_lines = edit.place is not None
        self.search_lines = with_lf(search).split("\n")
        # A bare CR in the replacement is text, unless the search ends lines that way too.
        bare_cr = "\r" in search.replace("\r\n", "")
        self.lines = (with_lf(replace) if bare_cr else replace.replace("\r\n", "\n")).split("\n")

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
        return not self.starts_lines or _margin(self.text, start) is not None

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
            found = self._find(self._search_for(tolerance), tolerance)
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

    def _search_for(self, tolerance: Tolerance) -> str:
        if tolerance.trailing and len(self.search_lines) > 1 and len(self.lines) > 1:
            # Both sides often end in the indentation of a closing quote.
            last = self.search_lines[-1]
            if last and is_blank(last) and last == self.lines[-1]:
                self.search_lines[-1] = self.lines[-1] = ""
        return "\n".join(self.search_lines) if tolerance.trailing else self.search

    def _replace(self, spans: Sequence[Span], tolerance: Tolerance) -> str:
        text, pieces, at, length, repeats = self.text, [], 0, len(self.text), 0
        for span in spans:
            start, end, new = self._fit(span, tolerance)
            start = max(at, start)
            repeats += _is_in_place(text, start, end, new)
            length += len(new) - (end - start)
            self._check_size(length)
            pieces += [text[at:start], new]
            at = end
        self.replaced, self.reaches_end = len(spans), at == len(text)
        if repeats == len(spans) and self.search != self.replace:
            lines = listed(_line_numbers(text, spans[:20]))
            raise Refusal.of("patch.in_place", name=self.name, lines=lines)
        old = text[slice(*spans[0])]
        if placeholder_checks.carries_numbers(self.lines):
            (number,) = _line_numbers(text, spans[:1])
            placeholder_checks.refuse_line_numbers(self.name, "replace", old, self.replace, number)
        hint = Message("edit.one_for_each")
        placeholder_checks.refuse_placeholder(self.name, old, self.replace, hint)
        tolerances = [tolerance, matching.INDENTATION] if self.reindented else [tolerance]
        self.tolerated[:0] = [each.words for each in tolerances if each.words]
        self.notes += filter(None, self._notes(spans, tolerance))
        return "".join([*pieces, text[at:]])

    def _notes(self, spans: Sequence[Span], tolerance: Tolerance) -> Iterator[str]:
        if len(self.lines) > 1 and not (self.reindented or tolerance.indentation):
            yield style_differs(self.lines[1:], self._around(*spans[0]))
        if self.outdented:
            yield "The replacement's later lines are unindented, as they were sent."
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
        if length > RESULT_CHARS:
            raise Refusal.of("patch.grows", name=self.name, most=RESULT_CHARS)

    def _fit(self, span: Span, tolerance: Tolerance) -> tuple[int, int, str]:
        """What to cut out for a match, and the replacement in the file's own style."""
        start, end = span
        if tolerance is EXACT and self._is_literal(end):
            return start, end, self.replace
        old = self.text[start:end]
        search, lines = self.search_lines, self.lines
        if tolerance.punctuation:
            search, lines = _as_the_file_spells(old, search, lines)
        found = LINE_ENDING.split(old)
        if tolerance.indentation:
            at_edge = _margin(self.text, start) == ""
            fitted = refit(search, lines, found, self._around(*span), starts_line=at_edge)
        else:
            start, fitted = self._with_omitted_margin(span, search, lines, found)
        if fitted is None:
            near = no_match_hints.closest(self.text, self.search)
            raise Refusal.of("patch.other_depths", name=self.name, quote=near)
        last_ending = ending_near(self.text, end)
        if tolerance is EXACT and not last_ending and fitted is lines:
            return start, end, self.replace
        sources = list(origins(search, lines))
        if tolerance.spaces:
            fitted = _respaced(fitted, sources, search, found)
        endings = [*LINE_ENDING.findall(old), last_ending]
        if not search[-1] and len(search) > 1:
            endings[-1] = endings[-2]
        return start, end, _joined(fitted, sources, found, endings)

    def _is_literal(self, end: int) -> bool:
        """Whether an exact edit stays within a line, or is about the line endings themselves."""
        within_line = len(self.lines) == len(self.search_lines) == 1
        return within_line or splits_crlf(self.text, end) or self.lines == self.search_lines

    def _with_omitted_margin(
        self, span: Span, search: list[str], lines: list[str], found: list[str]
    ) -> tuple[int, list[str]]:
        """A model often quotes a line from its first word, and forgets the blanks before that.

        Gives where the match then starts, which `found` follows, and the lines to put there.
        """
        start, end = span
        margin = _margin(self.text, start)
        if not margin:
            return start, lines
        # A line that moves up brings its own indentation.
        moves_up = indent_of(lines[0]) and lines[0] != search[0] and lines[0] in search[1:]
        # Deleting a line without its indentation would push the next line to the right.
        deletes_line = not self.replace and not search[-1] and not is_blank(search[0])
        if lacks_margin(self.name, margin, search, lines, _next_text(self.text, end)):
            found[0] = margin + found[0]
            around = self._around(start - len(margin), end)
            fitted = refit(search, lines, found, around, starts_line=True)
            lines = fitted or [margin + line if line else "" for line in lines]
        elif not (moves_up or deletes_line):
            self.outdented |= not any(search[1:]) and len(lines) > 1 and lines[1][:1].isalnum()
            return start, lines
        self.reindented = True
        return start - len(margin), lines

    def _around(self, start: int, end: int) -> list[str]:
        low = max(0, start - _AROUND_CHARS)
        lines = split_lines(self.text[low : end + _AROUND_CHARS])
        # The first line may have lost its start.
        return lines[1:] if low else lines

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


def _respaced(new: list[str], sources: _Origins, search: list[str], found: list[str]) -> list[str]:
    # What else stems from a line that stays is a new line beside it.
    staying = {index for index, same in sources if same}
    return [
        respaced(search[index], found[index], line) if same or index not in staying else line
        for line, (index, same) in zip(new, sources, strict=True)
    ]


def _joined(new: list[str], sources: _Origins, found: list[str], endings: list[str]) -> str:
    """The new text, in which a line that the edit leaves alone keeps the file's own bytes."""
    pieces: list[str] = []
    for line, (index, same) in zip(new, sources, strict=True):
        # The ends of a match may be parts of lines, which do not stand as lines elsewhere.
        is_whole = 0 < index < len(found) - 1 if is_blank(line) else (index == 0) == (not pieces)
        pieces += [found[index] if same and is_whole else line, endings[index] or "\n"]
    return "".join(pieces[:-1])


def _margin(text: str, position: int) -> str | None:
    """The indentation between `position` and its line's start; None if text stands there."""
    before = text[max(0, position - 400) : position]
    rest = before.rstrip(BLANKS)
    at_start = rest.endswith(("\n", "\r")) or (not rest and position <= 400)
    return before[len(rest) :] if at_start else None


def _next_text(text: str, position: int) -> str:
    """The first line with text after a match that ends here, if that is where a line ends."""
    lines = split_lines(text[position : position + 400])
    if text[position - 1] not in "\r\n" and lines and not is_blank(lines[0]):
        return ""
    return next((line for line in lines if not is_blank(line)), "")


def _as_the_file_spells(old: str, search: list[str], replace: list[str]) -> list[list[str]]:
    """What the search spells otherwise than the file, the replacement is taken to misspell too."""
    quoted = "\n".join(search)
    typographic = {plain for char, plain in matching.LOOK_ALIKES.items() if char in old}
    table = {
        ord(char): plain
        for char, plain in matching.LOOK_ALIKES.items()
        if char in quoted and plain not in typographic
    }
    quoted, new = quoted.translate(table), "\n".join(replace).translate(table)
    # Words that the edit only carries along keep the file's own punctuation.
    for found in islice(_TYPOGRAPHIC.finditer(old), _MOST_COUNTED):
        plain = matching.plain_punctuation(found[0])
        if plain not in old and quoted.count(plain) == new.count(plain):
            quoted, new = quoted.replace(plain, found[0]), new.replace(plain, found[0])
    return [quoted.split("\n"), new.split("\n")]


def _is_in_place(text: str, start: int, end: int, new: str) -> bool:
    """Whether the match already stands inside its own replacement."""
    old = text[start:end]
    if old == new:
        return True
    # One more blank line is a common wish, and harmless if it was a repeat.
    if old.strip("\r\n") == new.strip("\r\n"):
        return False
    for at in islice(matching.occurrences(new, old), 10):
        first, last = start - at, start - at + len(new)
        if first < 0 or not text.startswith(new, first):
            continue
        before, after = new[:at], new[at + len(old) :]
        # Brackets around it may be those of a call or a list that was there before.
        only_brackets = not before.strip("([{ ") and not after.strip(")]} ")
        if only_brackets and before.strip() and after.strip():
            return False
        if _is_whole(text, before, first) and _is_whole(text, after, last):
            return True
    return False


def _is_whole(text: str, added: str, edge: int) -> bool:
    """`import re` is not there just because `import requests` is."""
    if LINE_ENDING.search(added):
        rest = text[edge : edge + 400].lstrip(BLANKS)
        return _margin(text, edge) is not None or rest[:1] in ("", "\n", "\r")
    return not (added and matching.splits_word(text, edge))
