"""Shorten a text in a language with braces, so that a few of its lines are parsed sooner."""

import re
from bisect import bisect_left
from collections.abc import Sequence

# A line that starts with one of these may belong to the statement above it.
_GOES_ON = rb" \t()\[\]{}.|&?:+"
# From a blank line, to the next one after which the text does not go on.
_BLOCK = re.compile(
    rb"\n\n(([ \t]{0,16}+)[^\s%b].*+(?:\n\2.++|\n++\2[%b].*+)*+)" % (_GOES_ON, _GOES_ON)
)
_NO_BRACKETS = bytes(set(range(256)) - set(b"()[]{}"))
_PAIR = re.compile(rb"\(\)|\[\]|\{\}")
_DEEPEST = 30


def around(source: bytes, numbers: Sequence[int]) -> bytes:
    """Without the whole blocks that hold none of these sorted lines. Every line stays where it was.

    Blocks are told by their layout, so the result counts only if it parses with no error.
    """
    # After a stray quote, what is inside a string would pass for code.
    if _open_quotes(source):
        return source
    pieces: list[bytes] = []
    copied = counted = 0
    line, quotes = 1, 0
    while block := _BLOCK.search(source, max(counted, copied)):
        start, end = block.span(1)
        above = source[counted:start]
        line += above.count(b"\n")
        quotes ^= _open_quotes(above)
        counted, more = start, source.count(b"\n", start, end)
        is_asked = bisect_left(numbers, line) < bisect_left(numbers, line + more + 1)
        if not (is_asked or quotes or _leads_on(above.rstrip())) and _is_whole(block[1]):
            pieces += source[copied:start], b"\n" * more
            copied = end
    return b"".join([*pieces, source[copied:]])


def _leads_on(part: bytes) -> bool:
    """Whether it may end in a decorator or before a value, and so take whatever comes next."""
    is_ended = part.endswith((b";", b",", b"{", b"}", b"*/"))
    return not is_ended and (part.endswith((b"=", b"=>")) or b"@" in part)


def _open_quotes(part: bytes) -> int:
    """A bit for each way to start a string or comment of several lines that is left open."""
    comments = part.count(b"/*") + part.count(b"*/")
    counts = (part.count(b"`"), part.count(b'"'), part.count(b"'''"), comments)
    return sum(count % 2 << bit for bit, count in enumerate(counts))


def _is_whole(part: bytes) -> bool:
    brackets = part.translate(None, _NO_BRACKETS)
    for _ in range(_DEEPEST):
        brackets, pairs = _PAIR.subn(b"", brackets)
        if not pairs:
            break
    return not brackets and not _open_quotes(part)
