"""Wording that all replies share, and the one way to cut a reply."""

import re
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass

# Tells the client how many seconds have passed and what is going on, if its transport can.
Progress = Callable[[float, str], Awaitable[None]]

_SURROGATE = re.compile("[\ud800-\udfff]")
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f\ud800-\udfff]")


@dataclass(frozen=True)
class Image:
    data: bytes
    media_type: str


@dataclass(frozen=True)
class WithImage:
    """A tool's text, and the image that follows it as a second block."""

    text: str
    image: Image


def valid_unicode(text: str) -> str:
    """Replace lone surrogates, one of which would end the SDK's stdio server."""
    return _SURROGATE.sub("\ufffd", text) if has_surrogates(text) else text


def has_surrogates(text: str) -> bool:
    """Ten times sooner than a search for one."""
    if text.isascii():
        return False
    try:
        text.encode()
    except UnicodeEncodeError:
        return True
    return False


def printable(name: str) -> str:
    """Spell a file name on one line. The guard accepts this spelling back."""
    return _UNPRINTABLE.sub(lambda found: f"\\x{ord(found[0]) & 0xFF:02x}", name)


def count(number: int, noun: str, plural: str = "") -> str:
    """`1 file`, `1,200 files`."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def size(number: int) -> str:
    """`3 bytes`, `1.2 KB`, `20 MB`."""
    for unit, scale in (("GB", 10**9), ("MB", 10**6), ("KB", 10**3)):
        if number >= scale:
            return f"{number / scale:.1f}".removesuffix(".0") + f" {unit}"
    return count(number, "byte")


def join_limited(items: Sequence[object], most: int = 10) -> str:
    """`a, b, c`, or `a, b and 7 more`."""
    shown = ", ".join(map(str, items[:most]))
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def clip(text: str, most: int) -> str:
    """Shorten one line, such as an argument that an error repeats."""
    return text if len(text) <= most else text[: most - 1] + "…"


def take_within(rows: Iterable[str], budget: int) -> list[str]:
    """The leading rows that fit in `budget` characters when joined by newlines."""
    kept: list[str] = []
    for row in rows:
        budget -= len(row) + 1
        if budget < 0:
            break
        kept.append(row)
    return kept


def head_and_tail(text: str, budget: int) -> str:
    """Cut the middle out of a text that is over budget, and say how much went."""
    if len(text) <= budget:
        return text
    keep = (budget - 50) // 2
    return f"{text[:keep]}\n[{len(text) - 2 * keep:,} characters left out]\n{text[-keep:]}"
