"""Find a search in a text: exactly, or else with ever more kinds of difference tolerated.

A tolerant step compares simplified views of both sides. Views only locate a match; what is
written is always built from the text itself.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice

from rapidfuzz.distance import Postfix, Prefix

from coding_kit.base.errors import Refusal
from coding_kit.base.messages import Message
from coding_kit.base.text import (
    LINE_ENDING,
    line_start,
    line_starts,
    lines_before,
    splits_crlf,
    with_lf,
)

BLANKS = " \t"
# Chat clients and models swap these for one another. Each stands for exactly one character.
LOOK_ALIKES = {
    char: plain
    for plain, chars in {
        "'": "\u2018\u2019\u201a\u201b",
        '"': "\u201c\u201d\u201e\u201f",
        "-": "\u2010\u2011\u2012\u2013\u2014\u2015\u2212",
        " ": "\u00a0\u2002\u2003\u2007\u2009\u200a\u202f\u3000",
    }.items()
    for char in chars
}
# An apostrophe after a word opens no string, unless the word is a prefix such as Python's f.
STRING = re.compile(
    r'"""[\s\S]*?"""'
    r"|'''[\s\S]*?'''"
    r"|`[^`]*+`"
    r'|"(?:[^"\\\r\n]|\\.)*+"?'
    r"|'(?<!\w\w\w')(?:[^'\\\r\n]|\\.)*+'"
)
_TOKEN = re.compile(rf"([ \t]*+)({STRING.pattern}|\w+|[^ \t\r])")
_WORD = re.compile(r"\w+")
_ANCHORS = 8
_NOT_BLANK = re.compile(f"[^{BLANKS}]")
_OVERLAP_CHARS = 50_000_000
# Further along a line, which is then minified, finding a place by its characters takes too long.
_SPACED_COLUMNS = 2_000

Span = tuple[int, int]


@dataclass(frozen=True)
class Tolerance:
    """What a step overlooks beyond line endings, and the reply's words for it."""

    words: Message | None
    trailing: bool = False
    indentation: bool = False
    punctuation: bool = False
    spaces: bool = False

    def simplify(self, text: str) -> str:
        text = with_lf(text)
        if self.spaces:
            return text.replace(" ", "").replace("\t", "")
        if self.trailing:
            strip = str.strip if self.indentation else str.rstrip
            text = "\n".join([strip(line, BLANKS) for line in text.split("\n")])
        return plain_punctuation(text) if self.punctuation else text


EXACT = Tolerance(None)
# A read shows no line endings, so a model sends LF for a file's CRLF.
LINE_ENDINGS = Tolerance(Message("patch.line_endings"))
# A model drops the blanks at the end of a line that it quotes.
TRAILING = Tolerance(Message("patch.trailing"), trailing=True)
# A model quotes a block from the left edge, or with spaces for the file's tabs.
INDENTATION = Tolerance(Message("patch.indentation"), trailing=True, indentation=True)
# A model types ' for ’, or its client does the reverse.
PUNCTUATION = Tolerance(Message("patch.punctuation"), trailing=True, punctuation=True)
LOOSEST = Tolerance(Message("patch.loosest"), trailing=True, indentation=True, punctuation=True)
# A model writes `f(a, b)` for a file's `f( a, b )`, and does not count the blanks that align.
SPACES = Tolerance(Message("patch.spaces"), trailing=True, indentation=True, spaces=True)


def plain_punctuation(text: str) -> str:
    if not text.isascii():
        for char, plain in LOOK_ALIKES.items():
            text = text.replace(char, plain)
    return text


def indent_of(line: str) -> str:
    return line[: len(line) - len(line.lstrip(BLANKS))]


def splits_word(text: str, position: int) -> bool:
    pair = text[position - 1 : position + 1] if position else ""
    return len(pair) == 2 and pair.replace("_", "a").isalnum()


def tolerances(text: str, search: str, *, punctuation: bool) -> Iterator[Tolerance]:
    """The steps that could find something new, strictest first."""
    yield EXACT
    if LINE_ENDING.search(search) and ("\r" in search or "\r" in text):
        yield LINE_ENDINGS
    if search.strip():
        yield TRAILING
        yield INDENTATION
        if punctuation and not (text.isascii() and search.isascii()):
            yield PUNCTUATION
            yield LOOSEST
        yield SPACES


def occurrences(text: str, needle: str) -> Iterator[int]:
    """Every offset of `needle`. Each overlap reads it again, so their number is bounded."""
    at, allowance = text.find(needle), _OVERLAP_CHARS
    while at >= 0:
        yield at
        end, at = at + len(needle), text.find(needle, at + 1)
        if 0 <= at < end:
            allowance -= len(needle) + 100
        if allowance < 0:
            raise Refusal.of("patch.overlaps")


def find(text: str, search: str, tolerance: Tolerance) -> Iterator[Span]:
    """Every match in order, overlapping ones too."""
    if tolerance is EXACT:
        for at in occurrences(text, search):
            # Only the end may split a CRLF: a search that ends in CR is about that character.
            if not splits_crlf(text, at):
                yield at, at + len(search)
        return
    search = with_lf(search)
    if tolerance.punctuation:
        search = plain_punctuation(search)
    if not (needle := tolerance.simplify(search)):
        return
    view = _View(text, _stretch(text, search, tolerance), tolerance)
    if tolerance.spaces:
        yield from _find_by_tokens(text, search, needle, view)
        return
    # Whitespace that was dropped from an end of the search still says where the line ends.
    to_line_end = tolerance.trailing and search[-1] in BLANKS
    indented = tolerance.trailing and search[0] in BLANKS and needle[0] != "\n"
    for start in occurrences(view.text, needle):
        end = start + len(needle)
        if tolerance.trailing and (splits_word(view.text, start) or splits_word(view.text, end)):
            continue
        if to_line_end and not view.ends_line(end):
            continue
        if indented and not view.may_follow_indent(start):
            continue
        yield view.real_start(start), view.real_end(end, to_line_end=to_line_end)


def _stretch(text: str, search: str, tolerance: Tolerance) -> Span:
    """Whole lines that hold every match, with some to spare, by the parts that must be exact."""
    if tolerance.spaces or tolerance.punctuation:
        parts = {*_WORD.findall(search)}
    else:
        parts = {line.strip(BLANKS) for line in search.split("\n")} - {""}
    low, high, lines = 0, len(text), search.count("\n") + 2
    for part in sorted(parts, key=lambda part: (-len(part), part))[:_ANCHORS]:
        if (first := text.find(part, low, high)) < 0:
            return 0, 0
        first, last = line_start(text, first), text.rfind(part, first, high)
        low = max(low, first - sum(map(len, lines_before(text, first, lines))))
        later = islice(LINE_ENDING.finditer(text, last, high), lines, None)
        high = next((ending.end() for ending in later), high)
    return low, high


def _find_by_tokens(text: str, search: str, needle: str, view: "_View") -> Iterator[Span]:
    """The view has no blanks at all. Those that part two words, or lie in a string, still count."""
    wanted = _tokens(search)
    for at in occurrences(view.text, needle):
        after = at + len(needle)
        if search[0] in BLANKS and not view.starts_line(at):
            continue
        if search[-1] in BLANKS and not view.ends_line(after):
            continue
        if max(view.column(at), view.column(after)) > _SPACED_COLUMNS:
            continue
        start, end = view.real_start(at), view.real_end(after, to_line_end=False)
        if splits_word(text, start) or splits_word(text, end):
            continue
        same = _tokens(with_lf(text[start:end])) == wanted
        if same and not view.is_in_string(start) and not view.is_in_string(end):
            yield start, end


def _tokens(text: str) -> list[str]:
    """Words, strings and signs, without the blanks between them."""
    return [token for _, token in _TOKEN.findall(text)]


def respaced(search: str, found: str, new: str) -> str:
    """A new line that has the file's spaces where it begins and ends as the search does."""
    quoted, real, wanted = (_TOKEN.findall(line.strip(BLANKS)) for line in (search, found, new))
    if len(quoted) != len(real) or not wanted:
        return new
    spelled = [["".join(pair) for pair in side] for side in (quoted, wanted)]
    head = Prefix.similarity(*spelled)
    tail = Postfix.similarity(spelled[0][head:], spelled[1][head:])
    places = {n: n for n in range(head)}
    places |= {len(wanted) - n: len(quoted) - n for n in range(1, tail + 1)}
    # The gap before the first token that differs.
    if head < min(len(quoted), len(wanted)) - tail and quoted[head][0] == wanted[head][0]:
        places[head] = head
    line: str = indent_of(new) + wanted[0][1]
    for n, (gap, token) in enumerate(wanted[1:], 1):
        own = real[places[n]][0] if places.get(n) else gap
        runs_together = not own and re.fullmatch(r"\w\w", line[-1] + token[0])
        line += (gap if runs_together else own) + token
    return line + new[len(new.rstrip(BLANKS)) :]


class _View:
    """A stretch of a text, simplified within its lines, and the way back to real offsets."""

    def __init__(self, real: str, stretch: Span, tolerance: Tolerance) -> None:
        self._real, self._stretch, self._tolerance = real, stretch, tolerance
        self.text = tolerance.simplify(real[slice(*stretch)])

    def starts_line(self, offset: int) -> bool:
        return offset == 0 or self.text[offset - 1] == "\n"

    def ends_line(self, offset: int) -> bool:
        return self.text[offset : offset + 1] in ("", "\n")

    def column(self, offset: int) -> int:
        starts = self._line_starts[0]
        return offset - starts[bisect_right(starts, offset) - 1]

    def may_follow_indent(self, offset: int) -> bool:
        """Whether a search that starts with blanks can match from here."""
        if self.starts_line(offset):
            return True
        return not self._tolerance.indentation and self.text[offset - 1] not in BLANKS

    def is_in_string(self, real_offset: int) -> bool:
        after = bisect_left(self._strings, (real_offset, 0))
        return after > 0 and real_offset < self._strings[after - 1][1]

    def real_start(self, offset: int) -> int:
        line_start, at, line_end = self._locate(offset)
        if self.ends_line(offset):
            return line_end
        while self._tolerance.spaces and self._real[at] in BLANKS:
            at += 1
        return line_start if self.starts_line(offset) else at

    def real_end(self, offset: int, *, to_line_end: bool) -> int:
        line_start, at, line_end = self._locate(offset)
        if to_line_end:
            return line_end
        return line_start if self.starts_line(offset) else at

    def _locate(self, offset: int) -> tuple[int, int, int]:
        """In the real text: the start of this offset's line, the offset, and the line's end."""
        starts, real_starts = self._line_starts
        number = bisect_right(starts, offset) - 1
        start = real_starts[number]
        at = start + offset - starts[number]
        if self._tolerance.spaces:
            places = (found.end() for found in _NOT_BLANK.finditer(self._real, start))
            at = next(islice(chain([start], places), at - start, None))
        elif self._tolerance.indentation:
            first_text = _NOT_BLANK.search(self._real, start)
            at += (first_text.start() if first_text else len(self._real)) - start
        if number + 1 == len(real_starts):
            return start, at, len(self._real)
        end = real_starts[number + 1] - 1
        return start, at, end - 1 if splits_crlf(self._real, end) else end

    @cached_property
    def _strings(self) -> list[Span]:
        """The real text's literals, as far as quotes tell in any language."""
        return [found.span() for found in STRING.finditer(self._real)]

    @cached_property
    def _line_starts(self) -> list[list[int]]:
        """In the view, and in the real text."""
        low, high = self._stretch
        return [line_starts(self.text), [low + at for at in line_starts(self._real[low:high])]]
