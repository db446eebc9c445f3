"""A change's differences, as files of numbered and coloured rows for the page."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, groupby, islice, pairwise
from typing import Any

from rapidfuzz import fuzz, process
from rapidfuzz.distance import Prefix

from coding_apps.panel.colouring import Colours, Source, colours_of
from coding_apps.panel.pictures import PicturePair
from coding_kit.base.diffs import Run, differing
from coding_kit.base.messages import Message
from coding_kit.base.replies import clip, printable, valid_unicode
from coding_kit.base.text import split_lines
from coding_kit.journal.change_text import DiffItem, FileDiff
from coding_kit.undo import endings_in, hunks_of

# These two are of one page.
MOST_ROWS = 1_500
MOST_FILES = 30
MOST_PAGES = 20
LINE_CHARS = 2_000

# They would reorder or hide code in the very place where the owner reviews it.
_INVISIBLE = re.compile("[\x00-\x08\x0a-\x1f\x7f\u200b\u202a-\u202e\u2066-\u2069\ufeff]")
_KINDS = {" ": "same", "+": "added", "-": "removed"}
_ENDINGS = {"\n": "LF", "\r\n": "CRLF", "\r": "CR"}
_WORD = re.compile(r"\w+|\s+|.")
# A removed line is paired with one of the next few added lines, if they are this alike (in %).
_NEARBY, _ALIKE = 8, 60
# Of two long lines, this much is shown before their first difference.
_LEAD_CHARS = 60
# A longer line gets no colour. Nor is more text read from the top, to know what is a string.
_COLOURED_LINE_CHARS, _COLOURED_CHARS = 500, 150_000
# A private key is known by its first line, which may be this far above what is shown.
_KEY_LINES = 100


@dataclass(frozen=True)
class Extent:
    """How much of a diff the owner has asked for."""

    pages: int = 1
    # Unchanged lines beyond the usual few: a file's place in the view, and their numbers after.
    context: Sequence[tuple[int, range]] = ()
    # Those lines are no part of the change, so a secret in them stays unseen.
    mask: Callable[[str], str] = str


@dataclass
class _Row:
    """A line or a "note"; a "gap" of `count` lines; or the top of a "hunk", the `count`th."""

    kind: str
    text: str = ""
    before: int | None = None
    after: int | None = None
    count: int = 0
    note: Message | None = None
    # Its line ending, where that is all that differs from its counterpart.
    ending: str = ""
    has_counterpart: bool = False
    marks: Sequence[tuple[int, int]] = ()
    colours: Colours = ()

    def view(self) -> dict[str, Any]:
        """A piece is its text, its colour, and whether it differs from the counterpart."""
        spans = [*self.marks, *((start, stop) for start, stop, _ in self.colours)]
        edges = sorted({0, len(self.text)}.union(*spans))
        colours = {at: name for start, stop, name in self.colours for at in range(start, stop)}
        marked = {at for start, stop in self.marks for at in range(start, stop)}
        pieces = [(self.text[a:b], colours.get(a, ""), a in marked) for a, b in pairwise(edges)]
        told = ("kind", "before", "after", "count", "note", "ending", "has_counterpart")
        return {name: getattr(self, name) for name in told} | {"pieces": pieces}


@dataclass
class _File:
    """Without a name it holds sentences, such as those on moves and binary files."""

    name: str
    diff: FileDiff | None = None
    pictures: PicturePair | None = None
    rows: list[_Row] = field(default_factory=list)
    added: int = 0
    removed: int = 0

    @cached_property
    def new_lines(self) -> list[str]:
        return split_lines((self.diff and self.diff.new) or "")

    def view(self) -> dict[str, Any]:
        return {
            "name": _shown(self.name),
            "rows": [row.view() for row in self.rows],
            "pictures": self.pictures and [self.pictures.before, self.pictures.after],
            "added": self.added,
            "removed": self.removed,
        }


def diff_view(items: Iterable[DiffItem | PicturePair], extent: Extent) -> dict[str, Any]:
    files, cut = _files_within_limits(items, extent)
    for file in files:
        lines = (row for row in file.rows if row.kind != "note")
        runs = [list(run) for _, run in groupby(lines, lambda row: row.kind)]
        changes = [
            p for p in pairwise(runs) if (p[0][0].kind, p[1][0].kind) == ("removed", "added")
        ]
        for removed, added in changes:
            _compare_in_place(removed, added)
        for row in file.rows:
            row.text = _shown(row.text.rstrip("\r\n"))
        for removed, added in changes:
            _mark_words(removed, added)
    _colour(files)
    has_more = cut and extent.pages < MOST_PAGES
    return {"files": [file.view() for file in files], "cut": cut, "has_more": has_more}


# ── Rows ──


def _files_within_limits(
    items: Iterable[DiffItem | PicturePair], extent: Extent
) -> tuple[list[_File], bool]:
    """The first files, and whether anything was left out."""
    files: list[_File] = []
    pages = min(extent.pages, MOST_PAGES)
    room = MOST_ROWS * pages
    for item in items:
        name = "" if isinstance(item, Message) else printable(item.name)
        follows_a_sentence = bool(files) and not files[-1].name
        if name or not follows_a_sentence:
            # A heading takes the room of a row.
            room -= 1
            if len(files) == MOST_FILES * pages or room <= 0:
                return files, True
            files.append(_File(name))
        file, found = files[-1], list[_Row]()
        if isinstance(item, Message):
            found = [_Row("note", note=item.with_texts(_shown))]
        elif isinstance(item, PicturePair):
            file.pictures = item
        else:
            file.diff = item
            asked = [numbers for place, numbers in extent.context if place == len(files) - 1]
            found = list(islice(_rows(file, item, asked, extent.mask), room + 1))
        file.rows += found[:room]
        if len(found) > room:
            # Only a part was read, so the file gets no counts.
            return files, True
        file.added = sum(row.kind == "added" for row in found)
        file.removed = sum(row.kind == "removed" for row in found)
        room -= len(found)
    return files, False


def _rows(
    file: _File, diff: FileDiff, asked: Sequence[range], mask: Callable[[str], str]
) -> Iterator[_Row]:
    def between(first: int, stop: int, shift: int) -> Iterator[_Row]:
        """Unchanged lines, whose numbers were higher by `shift`."""
        for numbers in sorted(asked, key=lambda numbers: numbers.start):
            shown = range(max(first, numbers.start), min(stop, numbers.stop))
            if shown:
                yield from gap(first, shown.start)
                for number, text in zip(shown, _masked(file.new_lines, shown, mask), strict=True):
                    yield _Row("same", text, number + shift, number)
                first = shown.stop
        yield from gap(first, stop)

    def gap(first: int, stop: int) -> list[_Row]:
        return [_Row("gap", after=first, count=stop - first)] if first < stop else []

    old, new = diff.old or "", diff.new or ""
    was, now = ([_ENDINGS[each] for each in endings_in(side)] for side in (old, new))
    if was and now and was != now:
        yield _Row("note", note=Message("panel.endings", old="+".join(was), new="+".join(now)))
    number, shift = 1, 0
    for index, hunk in enumerate(hunks_of(old, new)):
        yield from between(number, hunk[0].new_number, shift)
        yield _Row("hunk", count=index)
        for run in hunk:
            yield from _rows_of_run(run)
        before, number = (sum(len(run.lines) for run in hunk if run.mark != m) for m in "+-")
        number += hunk[0].new_number
        shift = before + hunk[0].old_number - number
    yield from between(number, len(file.new_lines) + 1, shift)


def _masked(lines: Sequence[str], numbers: range, mask: Callable[[str], str]) -> Sequence[str]:
    around = lines[max(0, numbers.start - 1 - _KEY_LINES) : numbers.stop - 1]
    masked = mask("\n".join(around)).split("\n")
    # A secret of several lines has become one mask.
    return (masked if len(masked) == len(around) else [*map(mask, around)])[-len(numbers) :]


def _rows_of_run(run: Run) -> Iterator[_Row]:
    for offset, line in enumerate(run.lines):
        before = None if run.mark == "+" else run.old_number + offset
        after = None if run.mark == "-" else run.new_number + offset
        yield _Row(_KINDS[run.mark], line, before, after)
        if not line.endswith(("\n", "\r")):
            yield _Row("note", note=Message("difference.no_newline"))


def _shown(text: str) -> str:
    text = valid_unicode(clip(text, LINE_CHARS))
    return _INVISIBLE.sub(lambda found: f"‹U+{ord(found[0]):04X}›", text)


# ── What differs within a line ──


def _compare_in_place(removed: list[_Row], added: list[_Row]) -> None:
    """Bring into sight a changed line ending, and a change far along a minified line."""
    for pair in zip(removed, added, strict=False):
        old, new = (row.text.rstrip("\r\n") for row in pair)
        same = Prefix.similarity(old, new)
        for row in pair:
            if old == new:
                row.ending = _ENDINGS.get(row.text[same:], "")
            elif same > _LEAD_CHARS and max(len(old), len(new)) > LINE_CHARS:
                row.text = "…" + row.text[same - _LEAD_CHARS :]


def _mark_words(removed: list[_Row], added: list[_Row]) -> None:
    start = 0
    for row in removed:
        nearby = [other.text for other in added[start : start + _NEARBY]]
        best = process.extractOne(
            row.text, nearby, scorer=fuzz.ratio, processor=str.strip, score_cutoff=_ALIKE
        )
        if best:
            other, start = added[start + best[2]], start + best[2] + 1
            words = _WORD.findall(row.text), _WORD.findall(other.text)
            spans = differing(*words)
            for side, each in enumerate((row, other)):
                starts = [0, *accumulate(map(len, words[side]))]
                each.marks = [
                    (starts[s[side].start], starts[s[side].stop]) for s in spans if s[side]
                ]
                each.has_counterpart = True


# ── Colour ──


def _colour(files: Sequence[_File]) -> None:
    sides: list[tuple[Source, list[_Row]]] = []
    most = _COLOURED_CHARS // max(1, sum(bool(file.diff) for file in files))
    for file in files:
        if file.diff:
            removed = {row.before: row for row in file.rows if row.before and not row.after}
            others = {row.after: row for row in file.rows if row.after and row.kind != "gap"}
            if removed:
                sides.append(_source(file.name, split_lines(file.diff.old or ""), removed, most))
            if others:
                sides.append(_source(file.name, file.new_lines, others, most))
    found = colours_of([source for source, _ in sides])
    for (_, rows), colours in zip(sides, found, strict=True):
        for row, each in zip(rows, colours, strict=True):
            row.colours = each


def _source(
    name: str, lines: list[str], rows: dict[int, _Row], most: int
) -> tuple[Source, list[_Row]]:
    """`rows` are by their numbers in `lines`."""
    numbers: Sequence[int] = range(1, max(rows) + 1)
    if sum(map(len, islice(lines, len(numbers)))) > most:
        numbers = list(rows)
    texts = [rows[number].text if number in rows else lines[number - 1] for number in numbers]
    short = [text if len(text) <= _COLOURED_LINE_CHARS else "" for text in texts]
    wanted = [index for index, number in enumerate(numbers) if number in rows]
    return (name, short, wanted), list(rows.values())
