"""One file's hits as a page shows them, with their context and the definitions that hold them."""

import time
from collections import deque
from collections.abc import Mapping, Sequence

from coding_kit.base import limits, secrets, text
from coding_kit.base.replies import clip, printable
from coding_kit.finding.file_text import Chunk, FileTexts
from coding_kit.finding.matching import Matcher
from coding_kit.structure.notebooks import Notebook
from coding_kit.structure.symbols import Symbol, holders

_BEFORE_MATCH_CHARS = 80


def window(line: str, column: int = 0, lead: int = 0, *, goes_on: bool = False) -> str:
    """A line, or the part of a long one around `column`. `lead` characters came before `line`."""
    if len(line) <= limits.HIT_LINE_CHARS and not lead:
        return line
    start = max(0, min(column - _BEFORE_MATCH_CHARS, len(line) - limits.HIT_LINE_CHARS))
    start, end = secrets.widened(line, start, start + limits.HIT_LINE_CHARS)
    before = "…" if start or lead else ""
    after = "…" if end < len(line) or goes_on else ""
    return f"{before}{line[start:end]}{after} [start_column={lead + start + 1}]"


class Excerpt:
    def __init__(self, name: str, hits: int, context: int) -> None:
        self._name, self._hits, self._context = name, hits, context
        # From a hit's index to its line number, and from that to the line as shown.
        self._numbers: dict[int, int] = {}
        self._lines: dict[int, str] = {}
        self._holders: dict[int, Symbol | None] = {}
        self._note = ""
        self._notebook: Notebook | None = None

    def read(self, texts: FileTexts, matcher: Matcher, wanted: set[int], deadline: float) -> None:
        """Read the file again for the hits with these indexes, and the lines around them."""
        seen, last_hit = 0, 0
        recent: deque[Chunk] = deque(maxlen=5)
        for chunk in texts.chunks(self._name):
            self._note, self._notebook = chunk.note, chunk.notebook
            recent.append(chunk)
            starts, ends = matcher.lines(
                chunk.data, *chunk.bounds, deadline, max(wanted) + 2 - seen
            )
            # A line that is cut between two chunks counts once.
            if starts and starts[0] == 0 and chunk.line == last_hit:
                del starts[0], ends[0]
            if starts:
                last_hit = chunk.line if starts[-1] == 0 else 0
            spans = enumerate(zip(starts, ends, strict=True), seen)
            self._add_hits(matcher, chunk, {n: span for n, span in spans if n in wanted})
            seen += len(starts)
            self._add_context(recent)
            last = max(self._numbers.values(), default=0) + self._context
            is_complete = len(self._numbers) == len(wanted) and last in self._lines
            if is_complete or time.monotonic() > deadline:
                break
        if recent and recent[0].whole and time.monotonic() < deadline:
            source = recent[0].data.decode()
            self._holders = holders(self._name, source, self._numbers.values())

    def take(self, source: str, columns: Mapping[int, int]) -> None:
        """In place of `read`: a text, and the number and column of each line with a hit."""
        lines = text.split_lines(source)
        self._numbers = dict(enumerate(columns))
        for hit in columns:
            last = min(len(lines), hit + self._context)
            for number in range(max(1, hit - self._context), last + 1):
                self._lines[number] = window(lines[number - 1], columns.get(number, 0))
        self._holders = holders(self._name, text.with_lf(source), columns)

    def _add_hits(self, matcher: Matcher, chunk: Chunk, spans: dict[int, tuple[int, int]]) -> None:
        low, high = chunk.bounds
        number, counted = chunk.line, 0
        for index, (start, end) in spans.items():
            number += chunk.data.count(b"\n", counted, start)
            counted = start
            at = matcher.position(chunk.data, max(start, low), min(end, high))
            self._numbers[index] = number
            self._lines[number] = window(
                chunk.data[start:end].decode(),
                len(chunk.data[start:at].decode("utf-8", "ignore")),
                0 if start else chunk.column,
                goes_on=end >= high,
            )

    def _add_context(self, chunks: Sequence[Chunk]) -> None:
        missing: set[int] = set()
        for hit in self._numbers.values():
            if hit + self._context >= chunks[-1].line:
                missing.update(range(hit - self._context, hit + self._context + 1))
        missing -= self._lines.keys()
        if not missing:
            return
        for chunk in chunks:
            lines = chunk.data.removesuffix(b"\n").split(b"\n")
            first_whole = 1 if chunk.column else 0
            for number in missing:
                if first_whole <= number - chunk.line < len(lines):
                    self._lines.setdefault(number, window(lines[number - chunk.line].decode()))

    def rows(self, indexes: list[int]) -> list[str]:
        hits = sorted(self._numbers[index] for index in indexes if index in self._numbers)
        if not hits:
            return []
        share = f"{len(hits)} of {self._hits:,} hits" if len(hits) < self._hits else ""
        notes = "; ".join(filter(None, [share, self._note]))
        rows = [printable(self._name) + (f" ({notes})" if notes else "")]
        scope, shown = "", 0
        for hit, next_hit in zip(hits, [*hits[1:], None], strict=True):
            inner = self._holders.get(hit)
            place = inner.qualified_name if inner else ""
            if self._notebook:
                place = self._notebook.label_at(hit)
            # A top-level definition's own first line says where it is.
            if place != scope and not (inner and inner.name_line == hit and not inner.depth):
                rows.append(f"in {clip(place, 100)}:" if place else "at top level:")
            scope = place
            last = min(hit + self._context, next_hit - 1) if next_hit else hit + self._context
            for number in range(max(shown + 1, hit - self._context), last + 1):
                if number in self._lines:
                    rows.append(f"{number}{'|' if number == hit else '-'}{self._lines[number]}")
            shown = last
        return self._notebook.labelled("\n".join(rows)).split("\n") if self._notebook else rows
