"""Say why a search found nothing, well enough that the next call needs no read."""

import unicodedata
from collections.abc import Iterator, Sequence
from itertools import accumulate

from rapidfuzz import fuzz, process
from rapidfuzz.distance import Prefix

from coding_kit.base.diffs import differing
from coding_kit.base.messages import Message
from coding_kit.base.replies import count, take_within
from coding_kit.base.text import LINE, count_lines, line_start, lines_from, split_lines, with_lf
from coding_kit.editing import placeholder_checks
from coding_kit.editing.matching import BLANKS, indent_of, plain_punctuation
from coding_kit.editing.previews import window

_PROBE_CHARS = 200
_COMPARED_CHARS = 4_000
_SHOWN_CHARS = 4_000


def cause_of_miss(text: str, search: str) -> Message | None:
    """A mistake that explains the miss."""
    lines = split_lines(search)
    if not text:
        return Message("patch.empty_file")
    if placeholder_checks.carries_numbers(lines):
        prefix = next(filter(None, map(placeholder_checks.NUMBERED.match, lines)))[0].strip()
        return Message("patch.numbered", prefix=prefix)
    if placeholder_checks.CUT_MARK.search(search):
        return Message("patch.cut_mark")
    unescaped = search.replace("\\n", "\n").replace("\\t", "\t").replace('\\"', '"')
    if unescaped != search and with_lf(unescaped) in with_lf(text):
        return Message("patch.escaped")
    if any(
        placeholder_checks.is_placeholder(line) or line.strip() == "..." for line in lines[:1000]
    ):
        return Message("patch.ellipsis")
    return None


def closest(text: str, search: str) -> str:
    """The file's most similar lines, numbered, and the first difference; "" if none is close."""
    lines = split_lines(search)
    if placeholder_checks.carries_numbers(lines):
        lines = [placeholder_checks.NUMBERED.sub("", line, count=1) for line in lines]
    while lines and not lines[0].strip():
        del lines[0]
    if not lines:
        return ""
    wanted = "\n".join(map(str.strip, lines))[:_COMPARED_CHARS]

    def score(candidate: tuple[int, int]) -> float:
        start, column = candidate
        found = split_lines(text[start + column : start + column + 2 * _COMPARED_CHARS])
        block = "\n".join(map(str.strip, found[: len(lines)]))
        # The search may end inside a line.
        return max(fuzz.ratio(wanted, block[:most]) for most in (len(wanted), _COMPARED_CHARS))

    best = max(dict.fromkeys(_candidates(text, lines)), key=score, default=None)
    if best is None or score(best) < 50:
        return ""
    start, column = best
    first = count_lines(text[:start]) + 1
    found = [line.rstrip("\r\n") for line in lines_from(text, start, len(lines) + 1)]
    index, column, difference = _first_difference(lines, found, column, first)
    # Of a long search, the part around the difference is the useful part.
    skipped = max(0, index - 10) if len(found) > 30 else 0
    shown = enumerate(found[skipped : skipped + 30], first + skipped)
    rows = (f"{n}|{window(line, column if n == first + index else 0)}" for n, line in shown)
    return "\n".join(["Closest lines:", *take_within(rows, _SHOWN_CHARS), difference]).rstrip()


def _candidates(text: str, lines: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Line starts at which the search might begin, with a column if it begins inside the line."""
    longest = sorted(range(min(len(lines), 200)), key=lambda n: -len(lines[n].strip()))[:2]
    probes = {n: lines[n].strip()[:_PROBE_CHARS] for n in (0, *longest)}
    whole_lines = LINE.findall(text)
    choices = [line.strip()[:_PROBE_CHARS] for line in whole_lines]
    starts = list(accumulate(map(len, whole_lines), initial=0))
    for n, probe in probes.items():
        similar = process.extract(probe, choices, scorer=fuzz.ratio, score_cutoff=50, limit=20)
        for _, _, index in similar:
            yield starts[max(0, index - n)], 0
    # A search may be a small part of a long line, which no whole line resembles.
    probe = probes[0]
    for length in (len(probe), len(probe) // 2, len(probe) // 4):
        if length < 4:
            return
        for offset in (0, len(probe) - length):
            at = text.find(probe[offset : offset + length])
            if at >= 0:
                start = line_start(text, at)
                yield start, max(0, at - offset - start)


def _first_difference(
    lines: Sequence[str], found: Sequence[str], column: int, first: int
) -> tuple[int, int, str]:
    """The line and column of the first difference that no step tolerates, and words for it."""
    cut = [found[0][column:], *found[1:]]
    if column and len(lines) == 1:
        cut[0] = cut[0][: len(lines[0].strip()) + 20]
    quoted, real = (
        [plain_punctuation(line.strip(BLANKS)) for line in side] for side in (lines, cut)
    )
    differences = differing(quoted, real)
    if not differences or differences[0][0].start >= len(lines):
        for n, (one, other) in enumerate(zip(lines, cut, strict=False)):
            if one.strip() and indent_of(one) != indent_of(other):
                words = f"is indented by {_indent(other)}, and in the search by {_indent(one)}"
                return n, 0, f"Line {first + n} {words}."
        return 0, column, ""
    gone, come = differences[0]
    n = min(come.start, len(found) - 1)
    if not gone:
        return n, 0, f"The search lacks line {first + n}."
    if not come:
        return n, 0, f"Line {gone.start + 1} of the search is not in the file."
    one, other = lines[gone.start].strip(BLANKS), cut[n].strip(BLANKS)
    at = Prefix.similarity(plain_punctuation(one), plain_punctuation(other))
    words = f"has {_spelled(other[at:])} where the search has {_spelled(one[at:])}"
    return n, at + (0 if n else column), f"Line {first + n} {words}."


def _indent(line: str) -> str:
    indent = indent_of(line)
    kinds = ((indent.count("\t"), "tab"), (indent.count(" "), "space"))
    return " and ".join(count(number, noun) for number, noun in kinds if number) or "nothing"


def _spelled(rest: str) -> str:
    """The start of `rest`, with a name for a first character that the eye would miss."""
    if not rest:
        return "the line's end"
    char = rest[0]
    if char in BLANKS:
        return _indent(rest)
    if char.isascii() and char.isprintable():
        return f"`{rest[:20]}`"
    return f"U+{ord(char):04X} ({unicodedata.name(char, 'control character').lower()})"
