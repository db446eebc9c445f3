"""Give new lines the endings of the lines that they replace or stand among."""

from collections.abc import Iterator, Sequence

from coding_kit.base.diffs import differing
from coding_kit.base.text import LINE_ENDING, split_lines


def ending_near(text: str, position: int) -> str:
    """The ending of the line that holds `position`, else of the line before; "" if none."""
    found = LINE_ENDING.search(text, position)
    if found:
        return found[0]
    last = max(text.rfind("\n"), text.rfind("\r"))
    if last < 0:
        return ""
    return "\r\n" if text.endswith("\r\n", 0, last + 1) else text[last]


def origins(old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[int, bool]]:
    """For each new line: the old line that it is, replaces or follows, and whether it is that."""
    at = 0
    for gone, come in differing(old, new):
        yield from ((index, True) for index in range(at, gone.start))
        at = gone.stop
        for offset in range(len(come)):
            yield max(0, min(gone.start + offset, at - 1)), False
    yield from ((index, True) for index in range(at, len(old)))


def with_endings_of(old: str, new: str) -> str:
    """A file's new text in its old line endings, unless the new text has CRs of its own."""
    if "\r" not in old or "\r" in new:
        return new
    crlf, lf, cr = old.count("\r\n"), old.count("\n"), old.count("\r")
    if cr == lf == crlf:
        return new.replace("\n", "\r\n")
    if not lf:
        return new.replace("\n", "\r")
    usual = max((lf - crlf, "\n"), (crlf, "\r\n"), (cr - crlf, "\r"))[1]
    endings = [*LINE_ENDING.findall(old), usual]
    *lines, last = new.split("\n")
    # In a mixed file, a line that is not changed keeps its own ending.
    sources = origins(split_lines(old), lines)
    pieces = [
        line + (endings[index] if same else usual)
        for line, (index, same) in zip(lines, sources, strict=True)
    ]
    return "".join(pieces) + last
