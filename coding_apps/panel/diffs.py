"""A change's differences, as files of numbered rows for the page."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field
from itertools import groupby, islice, pairwise
from typing import Any

from rapidfuzz import fuzz, process

from coding_kit.base.diffs import Run, differing, sections
from coding_kit.base.messages import Message
from coding_kit.base.replies import clip, valid_unicode
from coding_kit.journal.change_text import DiffItem, FileDiff

MOST_ROWS = 1_500
MOST_FILES = 30
LINE_CHARS = 2_000

_CONTEXT_LINES = 3
# They would reorder or hide code in the very place where the owner reviews it.
_INVISIBLE = re.compile("[\x00-\x08\x0a-\x1f\x7f\u200b\u202a-\u202e\u2066-\u2069]")
_KINDS = {" ": "same", "+": "added", "-": "removed"}
_WORD = re.compile(r"\w+|\s+|.")
# A removed line is paired with one of the next few added lines, if they are this alike (in %).
_NEARBY, _ALIKE = 8, 60


@dataclass
class _Row:
    kind: str
    # The text. Every second piece is one that differs from the row's counterpart.
    pieces: list[str]
    before: int | None = None
    after: int | None = None
    note: Message | None = None


@dataclass
class _File:
    """Without a name it holds sentences, such as those on moves and binary files."""

    name: str
    rows: list[_Row] = field(default_factory=list)
    added: int = 0
    removed: int = 0


def diff_view(differences: Iterable[DiffItem]) -> dict[str, Any]:
    files, cut = _files_within_limits(differences)
    for file in files:
        runs = [list(run) for _, run in groupby(file.rows, lambda row: row.kind)]
        for removed, added in pairwise(runs):
            if (removed[0].kind, added[0].kind) == ("removed", "added"):
                _mark_words(removed, added)
    return {"files": [asdict(file) for file in files], "cut": cut}


def _files_within_limits(differences: Iterable[DiffItem]) -> tuple[list[_File], bool]:
    """The first files, and whether anything was left out."""
    files: list[_File] = []
    room = MOST_ROWS
    for difference in differences:
        name = _shown(difference.name) if isinstance(difference, FileDiff) else ""
        follows_a_sentence = bool(files) and not files[-1].name
        if name or not follows_a_sentence:
            # A heading takes the room of a row.
            room -= 1
            if len(files) == MOST_FILES or room <= 0:
                return files, True
            files.append(_File(name))
        rows = list(islice(_rows(difference), room + 1))
        file = files[-1]
        file.rows += rows[:room]
        if len(rows) > room:
            # Only a part was read, so the file gets no counts.
            return files, True
        file.added = sum(row.kind == "added" for row in rows)
        file.removed = sum(row.kind == "removed" for row in rows)
        room -= len(rows)
    return files, False


def _rows(difference: DiffItem) -> Iterator[_Row]:
    if isinstance(difference, Message):
        yield _Row("note", [], note=difference.with_texts(_shown))
        return
    old, new = difference.old or "", difference.new or ""
    for index, section in enumerate(sections(old, new, _CONTEXT_LINES)):
        if index:
            yield _Row("hunk", ["⋯"])
        for run in section:
            yield from _rows_of_run(run)


def _rows_of_run(run: Run) -> Iterator[_Row]:
    for offset, line in enumerate(run.lines):
        text = _shown(line.removesuffix("\n").removesuffix("\r"))
        before = None if run.mark == "+" else run.old_number + offset
        after = None if run.mark == "-" else run.new_number + offset
        yield _Row(_KINDS[run.mark], [text], before, after)
        if not line.endswith(("\n", "\r")):
            yield _Row("note", [], note=Message("difference.no_newline"))


def _mark_words(removed: list[_Row], added: list[_Row]) -> None:
    start = 0
    for row in removed:
        nearby = [other.pieces[0] for other in added[start : start + _NEARBY]]
        best = process.extractOne(
            row.pieces[0], nearby, scorer=fuzz.ratio, processor=str.strip, score_cutoff=_ALIKE
        )
        if best:
            other, start = added[start + best[2]], start + best[2] + 1
            old, new = _WORD.findall(row.pieces[0]), _WORD.findall(other.pieces[0])
            spans = differing(old, new)
            row.pieces = _split(old, [gone for gone, _ in spans])
            other.pieces = _split(new, [come for _, come in spans])


def _split(words: list[str], marked: list[range]) -> list[str]:
    edges = [0, *(edge for span in marked if span for edge in (span.start, span.stop)), len(words)]
    return ["".join(words[start:stop]) for start, stop in pairwise(edges)]


def _shown(text: str) -> str:
    text = valid_unicode(clip(text, LINE_CHARS))
    return _INVISIBLE.sub(lambda found: f"‹U+{ord(found[0]):04X}›", text)
