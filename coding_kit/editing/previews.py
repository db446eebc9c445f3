"""The short numbered diff in a reply."""

from collections.abc import Iterator, Sequence
from itertools import islice, tee

from rapidfuzz.distance import Prefix

from coding_kit.base.diffs import Run, sections
from coding_kit.base.replies import take_within

_LINE_CHARS = 240
_RUN_LINES = 12
_RUN_ENDS = 3


def window(line: str, column: int) -> str:
    """A line, or of a long one the part around `column`."""
    if len(line) <= _LINE_CHARS:
        return line
    start = max(0, min(column - _LINE_CHARS // 3, len(line) - _LINE_CHARS))
    end = start + _LINE_CHARS
    before = "…" if start > 0 else ""
    after = "…" if end < len(line) else ""
    return before + line[start:end] + after


def _rows(old: str, new: str, longest_run: int) -> Iterator[str]:
    for runs in sections(old, new, 1):
        for above, run, below in zip([None, *runs], runs, [*runs[1:], None], strict=False):
            # The lines that this run replaces, or is replaced by.
            other = below if run.mark == "-" else above
            others = other.lines if other and {run.mark, other.mark} == {"-", "+"} else []
            length = len(run.lines)
            if length <= longest_run:
                yield from _numbered(run, others, range(length))
            else:
                yield from _numbered(run, others, range(_RUN_ENDS))
                yield f"{run.mark}[{length - 2 * _RUN_ENDS:,} more lines]"
                yield from _numbered(run, others, range(length - _RUN_ENDS, length))


def _numbered(run: Run, others: Sequence[str], shown: range) -> Iterator[str]:
    """A removed line has its old number; every other line has its new one."""
    first = run.old_number if run.mark == "-" else run.new_number
    for n in shown:
        # Long lines are shown where they first differ from their counterparts.
        column = Prefix.similarity(run.lines[n], others[n]) if n < len(others) else 0
        yield f"{run.mark}{first + n}|" + window(run.lines[n].rstrip("\r\n"), column)


def preview(old: str, new: str, budget: int, *, whole: bool) -> list[str]:
    """Rows within `budget`. Unless `whole`, a long run of added or removed lines shows its ends."""
    rows, spare = tee(_rows(old, new, budget if whole else _RUN_LINES))
    shown = take_within(rows, budget)
    if next(islice(spare, len(shown), None), None):
        shown.append("[more changes follow, which are not shown]")
    return shown
