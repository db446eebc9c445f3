"""A replacement in the style of the text that it replaces: indentation, endings, punctuation."""

import re
from collections.abc import Iterator
from itertools import islice

from coding_kit.base.errors import Refusal
from coding_kit.base.text import (
    LINE_ENDING,
    split_lines,
    splits_crlf,
    with_lf,
)
from coding_kit.editing import matching, no_match_hints
from coding_kit.editing.endings import ending_near, origins
from coding_kit.editing.indentation import is_blank, lacks_margin, refit, style_differs
from coding_kit.editing.matching import BLANKS, EXACT, Span, Tolerance, indent_of, respaced

_MOST_MARKS = 1_000
_AROUND_CHARS = 4_000
_MARKS = f"[{''.join(matching.LOOK_ALIKES)}]"
# A whole quotation, so that its marks stay a pair, or a mark with the words beside it.
_TYPOGRAPHIC = re.compile(
    r"\u201c[^\u201d\r\n]{0,400}\u201d|\u2018[^\u2019\r\n]{0,400}\u2019"
    rf"|\w{{1,20}} ?{_MARKS}+ ?\w*|(?=\S){_MARKS} ?\w+"
)

_Origins = list[tuple[int, bool]]


class Fitting:
    def __init__(self, name: str, text: str, search: str, replace: str) -> None:
        self.name, self.text, self.search, self.replace = name, text, search, replace
        self.reindented = self.outdented = False
        self.search_lines = with_lf(search).split("\n")
        # A bare CR in the replacement is text, unless the search ends lines that way too.
        bare_cr = "\r" in search.replace("\r\n", "")
        self.lines = (with_lf(replace) if bare_cr else replace.replace("\r\n", "\n")).split("\n")

    def search_for(self, tolerance: Tolerance) -> str:
        if tolerance.trailing and len(self.search_lines) > 1 and len(self.lines) > 1:
            # Both sides often end in the indentation of a closing quote.
            last = self.search_lines[-1]
            if last and is_blank(last) and last == self.lines[-1]:
                self.search_lines[-1] = self.lines[-1] = ""
        return "\n".join(self.search_lines) if tolerance.trailing else self.search

    def fit(self, span: Span, tolerance: Tolerance) -> tuple[int, int, str]:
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
            at_edge = margin_at(self.text, start) == ""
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

    def notes(self, span: Span, tolerance: Tolerance) -> Iterator[str]:
        if len(self.lines) > 1 and not (self.reindented or tolerance.indentation):
            yield style_differs(self.lines[1:], self._around(*span))
        if self.outdented:
            yield "The replacement's later lines are unindented, as they were sent."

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
        margin = margin_at(self.text, start)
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


def margin_at(text: str, position: int) -> str | None:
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
    for found in islice(_TYPOGRAPHIC.finditer(old), _MOST_MARKS):
        plain = matching.plain_punctuation(found[0])
        if plain not in old and quoted.count(plain) == new.count(plain):
            quoted, new = quoted.replace(plain, found[0]), new.replace(plain, found[0])
    return [quoted.split("\n"), new.split("\n")]
