"""Line differences. rapidfuzz aligns the lines; this bounds its work and lays out the result."""

from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import AnyStr

from rapidfuzz.distance import Indel, LCSseq, Levenshtein, Postfix, Prefix

from coding_kit.base.text import LINE, count_lines, line_start, lines_before, lines_from

# The shortest diff takes a bit of memory for every pair of lines: 32 MB at this limit.
_MOST_PAIRS = 16_000**2
# Longer texts take time in proportion to their lines times their edits.
_MOST_LINES_TIMES_EDITS = 4_000_000_000
# How far the last change of a text can move down among equal lines.
_SLIDING_LINES = 100

# Indexes of the old items, and of the new ones that stand in their place.
Difference = tuple[range, range]


@dataclass(frozen=True)
class Run:
    """Lines with one mark (space, - or +), and where the first stands, or would, in each text."""

    mark: str
    old_number: int
    new_number: int
    lines: Sequence[str]


def differing(old: Sequence[str], new: Sequence[str]) -> list[Difference]:
    """The index ranges of `old` and `new` that are left when equal items are paired off.

    All items outside them are equal. A long text that was reordered throughout gets one range.
    """
    differences: list[Difference] = []
    old_at = new_at = 0
    for old_index, new_index in _equal_pairs(old, new):
        if old_index > old_at or new_index > new_at:
            differences.append((range(old_at, old_index), range(new_at, new_index)))
        old_at, new_at = old_index + 1, new_index + 1
    return _slide_down(old, new, _slide_up(old, new, differences))


def line_counts(old: str, new: str) -> tuple[int, int]:
    """How many lines were added, and how many removed. Counting needs no alignment."""
    # Only bytes are split at line endings alone.
    gone, come = (text.encode("utf-8", "surrogatepass").splitlines(True) for text in (old, new))
    if len(gone) * len(come) <= _MOST_PAIRS:
        same = LCSseq.similarity(gone, come)
    else:
        same = sum(1 for _ in _equal_pairs(gone, come)) - 1
    return len(come) - same, len(gone) - same


def _equal_pairs(old: Sequence[AnyStr], new: Sequence[AnyStr]) -> Iterator[tuple[int, int]]:
    """The indexes of paired items in order, and last the two lengths."""
    # An item that only one side has cannot pair. Without those, most edits leave nothing to align.
    # Numbers stand in for the rest, since rapidfuzz would compare strings only by their hashes.
    numbers = dict.fromkeys(old, 0)
    for number, item in enumerate(new, 1):
        if item in numbers:
            numbers[item] = number
    old_kept = array("q", (index for index, item in enumerate(old) if numbers[item]))
    new_kept = array("q", (index for index, item in enumerate(new) if item in numbers))
    old_numbers = [numbers[old[index]] for index in old_kept]
    new_numbers = [numbers[new[index]] for index in new_kept]
    for old_at, new_at, length in _equal_blocks(old_numbers, new_numbers):
        yield from zip(
            old_kept[old_at : old_at + length], new_kept[new_at : new_at + length], strict=True
        )
    yield len(old), len(new)


def _equal_blocks(old: list[int], new: list[int]) -> list[tuple[int, int, int]]:
    """Where each equal block starts in `old` and `new`, and its length."""
    head = Prefix.similarity(old, new)
    old, new = old[head:], new[head:]
    if len(old) * len(new) <= _MOST_PAIRS:
        edits = Indel.editops(old, new)
    else:
        most = _MOST_LINES_TIMES_EDITS // max(len(old), len(new))
        distance = Levenshtein.distance(old, new, score_cutoff=most, score_hint=64)
        if distance > most:
            tail = Postfix.similarity(old, new)
            return [(0, 0, head), (head + len(old) - tail, head + len(new) - tail, tail)]
        edits = Levenshtein.editops(old, new, score_hint=distance)
    blocks = edits.as_matching_blocks()
    return [(0, 0, head), *((head + block.a, head + block.b, block.size) for block in blocks)]


def _slide_up(
    old: Sequence[str], new: Sequence[str], differences: list[Difference]
) -> list[Difference]:
    """Join a change to the one above, if it ends with the lines between them."""
    joined: list[Difference] = []
    for gone, come in differences:
        while joined:
            gone_above, come_above = joined[-1]
            gap = gone.start - gone_above.stop
            if any(old[gone.stop - n] != new[come.stop - n] for n in range(1, gap + 1)):
                break
            gone = range(gone_above.start, gone.stop - gap)
            come = range(come_above.start, come.stop - gap)
            joined.pop()
        joined.append((gone, come))
    return joined


def _slide_down(
    old: Sequence[str], new: Sequence[str], differences: list[Difference]
) -> list[Difference]:
    """Move each change as far down as equal lines allow, as git does, joining those that meet."""
    moved: list[Difference] = []
    waiting = differences[::-1]
    while waiting:
        gone, come = waiting.pop()
        limit = waiting[-1][0].start if waiting else len(old)
        while gone.stop < limit and old[gone.start] == new[come.start]:
            gone, come = range(gone.start + 1, gone.stop + 1), range(come.start + 1, come.stop + 1)
        if waiting and gone.stop == limit:
            gone_below, come_below = waiting.pop()
            waiting.append((range(gone.start, gone_below.stop), range(come.start, come_below.stop)))
        else:
            moved.append((gone, come))
    return moved


def _changed_lines(old: str, new: str) -> tuple[list[str], list[str], int, int]:
    """Each text's lines without most of their common ends, and where those of `old` lie."""
    head = Prefix.similarity(old, new)
    tail = min(Postfix.similarity(old, new), len(old) - head, len(new) - head)
    tail -= sum(map(len, lines_from(old, len(old) - tail, _SLIDING_LINES)))
    start = min(line_start(old, head), line_start(new, head))
    old_lines = LINE.findall(old, start, len(old) - tail)
    # A line that both texts have is held in memory once.
    known = {line: line for line in old_lines}
    found = (match[0] for match in LINE.finditer(new, start, len(new) - tail))
    return old_lines, [known.get(line, line) for line in found], start, len(old) - tail


def sections(old: str, new: str, context: int) -> Iterator[list[Run]]:
    """Groups of changed lines, with `context` unchanged lines around them."""
    old_lines, new_lines, start, end = _changed_lines(old, new)
    before = lines_before(old, start, context)
    first = count_lines(old[:start]) - len(before) + 1
    old_lines, new_lines = before + old_lines, before + new_lines
    differences = differing(old_lines, new_lines)
    old_lines += lines_from(old, end, context)

    def run(mark: str, old_at: int, new_at: int, lines: Sequence[str]) -> Run:
        return Run(mark, first + old_at, first + new_at, lines)

    for group in _nearby(differences, 2 * context):
        runs = []
        old_at = max(0, group[0][0].start - context)
        new_at = max(0, group[0][1].start - context)
        for gone, come in group:
            runs.append(run(" ", old_at, new_at, old_lines[old_at : gone.start]))
            runs.append(run("-", gone.start, come.start, old_lines[gone.start : gone.stop]))
            runs.append(run("+", gone.stop, come.start, new_lines[come.start : come.stop]))
            old_at, new_at = gone.stop, come.stop
        runs.append(run(" ", old_at, new_at, old_lines[old_at : old_at + context]))
        yield [each for each in runs if each.lines]


def _nearby(differences: list[Difference], most_apart: int) -> list[list[Difference]]:
    groups: list[list[Difference]] = []
    end = 0
    for gone, come in differences:
        if not groups or gone.start - end > most_apart:
            groups.append([])
        groups[-1].append((gone, come))
        end = gone.stop
    return groups


def unified(old: str, new: str) -> Iterator[str]:
    """The hunks of a unified diff, a line at a time, without the last LF of each."""
    for runs in sections(old, new, 3):
        gone = sum(len(run.lines) for run in runs if run.mark != "+")
        come = sum(len(run.lines) for run in runs if run.mark != "-")
        # A side without lines is numbered by the line before it.
        old_first = runs[0].old_number if gone else runs[0].old_number - 1
        new_first = runs[0].new_number if come else runs[0].new_number - 1
        yield f"@@ -{old_first},{gone} +{new_first},{come} @@"
        for run in runs:
            for line in run.lines:
                yield run.mark + line.removesuffix("\n")
                if not line.endswith(("\n", "\r")):
                    yield "\\ No newline at end of file"
