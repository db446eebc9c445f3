"""Three-way merges: take a change back out of a text that was edited since, or join two edits."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

from coding_kit.base import text
from coding_kit.base.diffs import differing


class Overlap(NamedTuple):
    """Lines that the change and later work both touched."""

    # Where `now` starts in the present text, from 1.
    line: int
    now: Sequence[str]
    before: Sequence[str]


class _Edit(NamedTuple):
    """Lines of the change's result, and what one side has in their place."""

    start: int
    stop: int
    lines: tuple[str, ...]


def revert_bytes(
    before: bytes, after: bytes, now: bytes, encoding_of: Callable[[bytes], text.Encoding | None]
) -> bytes | Overlap | None:
    """`now` without the change from `before` to `after`; None if these are not all text."""
    encodings = [encoding_of(data) for data in (before, after, now)]
    # Latin-1 keeps every byte, and finds the lines of any encoding that has one-byte line endings.
    codecs = {each and (each.codec if each.unit > 1 else "latin-1") for each in encodings}
    codec = codecs.pop()
    if codecs or not codec:
        return None
    try:
        sides = [text.LINE.findall(data.decode(codec)) for data in (before, after, now)]
    except UnicodeDecodeError:
        return None
    result = revert_lines(*sides)
    if not isinstance(result, Overlap):
        return "".join(result).encode(codec)
    shown = encodings[-1] or text.UTF8
    now_lines = [shown.decode(line.encode(codec)) for line in result.now]
    before_lines = [shown.decode(line.encode(codec)) for line in result.before]
    return Overlap(result.line, now_lines, before_lines)


def revert_lines(
    before: Sequence[str], after: Sequence[str], now: Sequence[str]
) -> list[str] | Overlap:
    """A three-way merge. Unlike git's, it takes edits of neighbouring lines for no conflict."""
    undoing, later = _edits(after, before), _edits(after, now)
    edits = sorted({*undoing, *later})
    for previous, edit in pairwise(edits):
        if _collide(previous, edit):
            start, stop = previous.start, max(previous.stop, edit.stop)
            line, now_lines = _side(later, now, start, stop)
            return Overlap(line + 1, now_lines, _side(undoing, before, start, stop)[1])
    return _applied(after, edits, 0, len(after))


def merge_marked(
    base: Sequence[str], ours: Sequence[str], theirs: Sequence[str], labels: tuple[str, str]
) -> tuple[list[str], int]:
    """The same merge, with both sides of each overlap between git's markers; and how many."""
    sides = {*_edits(base, ours)}, {*_edits(base, theirs)}
    groups: list[tuple[_Edit, list[_Edit]]] = []
    for edit in sorted(sides[0] | sides[1]):
        if groups and _collide(groups[-1][0], edit):
            span, members = groups.pop()
            groups.append((span._replace(stop=max(span.stop, edit.stop)), [*members, edit]))
        else:
            groups.append((edit, [edit]))
    edits, overlaps = [], 0
    for span, members in groups:
        if len(members) > 1:
            own, other = (
                _applied(base, [each for each in members if each in side], span.start, span.stop)
                for side in sides
            )
            lines = own
            if own != other:
                lines, overlaps = [f"<<<<<<< {labels[0]}\n"], overlaps + 1
                for part in (own, ["=======\n"], other, [f">>>>>>> {labels[1]}\n"]):
                    _extend(lines, part)
            span = span._replace(lines=tuple(lines))
        edits.append(span)
    return _applied(base, edits, 0, len(base)), overlaps


def _collide(first: _Edit, second: _Edit) -> bool:
    return second.start < first.stop or first.start == first.stop == second.start == second.stop


def _applied(base: Sequence[str], edits: Sequence[_Edit], start: int, stop: int) -> list[str]:
    """These lines of the base, with edits that are in order and do not collide."""
    lines: list[str] = []
    for edit in edits:
        _extend(lines, base[start : edit.start])
        _extend(lines, edit.lines)
        start = edit.stop
    _extend(lines, base[start:stop])
    return lines


def _edits(base: Sequence[str], side: Sequence[str]) -> list[_Edit]:
    edits = []
    for gone, come in differing(base, side):
        if len(gone) == len(come):
            # Line for line, so that a line which was put back by hand is the same edit twice.
            edits += [_Edit(n, n + 1, (side[m],)) for n, m in zip(gone, come, strict=True)]
        else:
            edits.append(_Edit(gone.start, gone.stop, tuple(side[come.start : come.stop])))
    return edits


def _extend(merged: list[str], lines: Sequence[str]) -> None:
    # What was the last line, and had no ending, must not run into a line added since.
    if merged and lines and not merged[-1].endswith(("\n", "\r")):
        merged[-1] += "\r\n" if lines[0].endswith("\r\n") else "\n"
    merged += lines


def _side(
    edits: Sequence[_Edit], side: Sequence[str], start: int, stop: int
) -> tuple[int, Sequence[str]]:
    """What one side has for these lines of the base, and the index at which that starts."""
    touching = [edit for edit in edits if edit.start <= stop and edit.stop >= start]
    start, stop = min(start, touching[0].start), max(stop, touching[-1].stop)
    growth = [len(edit.lines) - (edit.stop - edit.start) for edit in edits]
    before, through = edits.index(touching[0]), edits.index(touching[-1]) + 1
    start, stop = start + sum(growth[:before]), stop + sum(growth[:through])
    return start, side[start:stop]
