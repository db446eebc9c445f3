"""Bytes as text, and what counts as a line."""

import codecs
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import cast

from coding_kit.base.messages import Message
from coding_kit.base.replies import has_surrogates

# A NUL this early marks a file as binary, as it does for git.
SNIFF_BYTES = 8_000

LINE_ENDING = re.compile(r"\r\n|\n|\r")
LINE = re.compile(r"[^\r\n]*(?:\r\n|\n|\r)|[^\r\n]+")

BOM = "\ufeff"

# A stray byte is one that does not decode. Until text is shown, a lone surrogate marks each.
_STRAY = re.compile("[\udc00-\udcff]")
_MARK_STRAY = "coding_kit.stray"
codecs.register_error(_MARK_STRAY, lambda error: ("\udc00", cast(UnicodeDecodeError, error).end))
# In UTF-8, one is shown as its character in cp1252, or as the control where that has none. So a
# Western file reads right with no name given, and each byte of any other can be quoted.
_SHOWN = {0xDC00: "\ufffd"} | {
    0xDC00 + byte: bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in range(128, 256)
}


@dataclass(frozen=True)
class Encoding:
    """How the bytes that follow a file's mark stand for text."""

    codec: str
    bom: bytes = b""
    # What named it, in words or by a file's name. Empty if nothing did.
    source: Message | str = ""

    @property
    def unit(self) -> int:
        """The bytes of a line feed."""
        return {"utf-16": 2, "utf-32": 4}.get(self.codec[:6], 1)

    def decoder(self) -> codecs.IncrementalDecoder:
        """It marks stray bytes."""
        errors = "surrogateescape" if self.codec == "utf-8" else _MARK_STRAY
        return codecs.getincrementaldecoder(self.codec)(errors)

    def marked(self, body: bytes) -> str:
        return self.decoder().decode(body, True)

    def decode(self, body: bytes) -> str:
        return shown(self.marked(body))

    def encode(self, text: str) -> bytes:
        return text.encode(self.codec)

    def marked_stream(self, blocks: Iterable[bytes]) -> Iterator[str]:
        """Decode blocks, and end every line in LF."""
        decoder, after_cr = self.decoder(), False
        for block in chain(filter(None, blocks), [b""]):
            piece = decoder.decode(block, not block)
            text = piece[1:] if after_cr and piece.startswith("\n") else piece
            if piece:
                after_cr = piece.endswith("\r")
            if text:
                yield with_lf(text)

    def stream(self, blocks: Iterable[bytes]) -> Iterator[str]:
        return map(shown, self.marked_stream(blocks))


UTF8 = Encoding("utf-8")
BY_MARK = Message("encoding_note.by_mark")
# UTF-32 comes first because its little-endian mark starts with UTF-16's.
_MARKED = tuple(
    Encoding(codec, BOM.encode(codec), BY_MARK)
    for codec in ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be", "utf-8")
)
_MARKS = tuple(encoding.bom for encoding in _MARKED)


def has_strays(marked: str) -> bool:
    return has_surrogates(marked) and _STRAY.search(marked) is not None


def has_shifts(data: bytes) -> bool:
    """Whether bytes that pass for ASCII are ISO-2022, as Japanese mail is."""
    return b"\x1b" in data and b"\x1b$" in data and data.isascii()


def shown(marked: str) -> str:
    """Text as a model sees it, with one character for each stray byte."""
    return marked.translate(_SHOWN) if has_strays(marked) else marked


def sniff(head: bytes) -> Encoding | None:
    """What a file's start says: a marked encoding, None for binary, else UTF8."""
    if head.startswith(_MARKS):
        return next(encoding for encoding in _MARKED if head.startswith(encoding.bom))
    return None if b"\0" in head[:SNIFF_BYTES] else UTF8


def decode(data: bytes) -> tuple[str, Encoding] | None:
    """A whole file as text, or None if it is binary. A project's file goes through `Encodings`."""
    encoding = sniff(data)
    return (encoding.decode(data[len(encoding.bom) :]), encoding) if encoding else None


def with_lf(text: str) -> str:
    """The same lines, each ending in LF."""
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def split_lines(text: str) -> list[str]:
    """Lines without their endings. Unlike `str.splitlines`, a form feed or U+2028 ends none."""
    lines = with_lf(text).split("\n")
    if not lines[-1]:
        lines.pop()
    return lines


def count_lines(text: str) -> int:
    endings = text.count("\n") + text.count("\r") - text.count("\r\n")
    return endings + 1 if lacks_final_ending(text) else endings


def lacks_final_ending(text: str) -> bool:
    return text[-1:] not in ("", "\n", "\r")


def splits_crlf(text: str, position: int) -> bool:
    return position > 0 and text.startswith("\r\n", position - 1)


def line_starts(text: str) -> list[int]:
    return [0, *(ending.end() for ending in LINE_ENDING.finditer(text))]


def line_start(text: str, position: int) -> int:
    """The start of the line that holds `position`."""
    if splits_crlf(text, position):
        position -= 1
    after_lf = text.rfind("\n", 0, position) + 1
    return max(after_lf, text.rfind("\r", after_lf, position) + 1)


def lines_before(text: str, position: int, most: int) -> list[str]:
    """Lines with their endings, up to the line that starts at `position`."""
    start = position
    for _ in range(most):
        if not start:
            break
        start = line_start(text, start - 1)
    return LINE.findall(text, start, position)


def lines_from(text: str, position: int, most: int) -> list[str]:
    return [line[0] for line in islice(LINE.finditer(text, position), most)]
