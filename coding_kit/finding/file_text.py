"""Files as a search reads them: the text that `read_file` shows, in UTF-8, ending in LF."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from coding_kit.base import limits, text
from coding_kit.structure import notebooks
from coding_kit.workspace.cursor import Cursor
from coding_kit.workspace.encodings import BY_CALL, SHIFTS_NOTE, Encodings, note_on

# A larger file is never held whole, and a longer line is searched in overlapping pieces.
WHOLE_BYTES = 4_000_000
OVERLAP_CHARS = 20_000
_READ_BYTES = 256 * 1024


class Chunk(NamedTuple):
    """Whole lines, except that a line too long for one chunk is cut between two."""

    data: bytes
    line: int
    # The characters of the first line that came before `data`.
    column: int
    # About bytes that do not decode, if it has any.
    note: str
    whole: bool = False
    # If the text is that of its cells.
    notebook: notebooks.Notebook | None = None

    @property
    def bounds(self) -> tuple[int, int]:
        """What to search: a byte short of a cut, so that anchors see the line go on."""
        end = len(self.data) if self.data.endswith(b"\n") else len(self.data) - 1
        return min(self.column, 1), end


BINARY = Chunk(b"", 1, 0, "", whole=True)


class FileTexts:
    """Reads files for one search."""

    def __init__(self, cursor: Cursor, encodings: Encodings) -> None:
        self._cursor, self.encodings = cursor, encodings

    def whole(self, name: str) -> tuple[Chunk | None, os.stat_result]:
        """A file in one chunk, or None if it is too large. That of a binary file is BINARY."""
        is_notebook = notebooks.is_notebook(name)
        most = limits.NOTEBOOK_BYTES if is_notebook else WHOLE_BYTES
        data, status = self._cursor.read(name, most)
        if data is None:
            return None, status
        encoding, note = self._encoding_of(name, data), ""
        if encoding is None:
            return BINARY, status
        is_utf8 = encoding.codec == "utf-8" and not encoding.bom
        if is_utf8 and text.has_shifts(data):
            note = SHIFTS_NOTE
        if not is_utf8 or not _is_valid(data):
            marked = encoding.marked(data[len(encoding.bom) :])
            data, note = text.shown(marked).encode(), _note(encoding, marked)
        notebook = notebooks.parsed(name, data.decode()) if is_notebook else None
        if notebook:
            data = notebook.text.encode("utf-8", "replace")
        if b"\r" in data:
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        data = data if data[-1:] in b"\n" else data + b"\n"
        return Chunk(data, 1, 0, note, True, notebook), status

    def chunks(self, name: str) -> Iterator[Chunk]:
        """A file of any size."""
        if chunk := self.whole(name)[0]:
            yield chunk
            return
        with open(self._cursor.open(name)[0], "rb", buffering=0) as file:
            if encoding := self._encoding_of(name, file.read(text.SNIFF_BYTES)):
                file.seek(len(encoding.bom))
                blocks = iter(lambda: file.read(_READ_BYTES), b"")
                yield from _by_lines(encoding, blocks)

    def codec_named(self, name: str) -> str:
        """What else than the file's bytes its text depends on. Empty for UTF-8."""
        if self.encodings.asked:
            return f"{self.encodings.asked.codec} asked"
        named = self.encodings.of_project(name)
        return named.codec if named and named.codec != "utf-8" else ""

    def _encoding_of(self, name: str, head: bytes) -> text.Encoding | None:
        encoding = self.encodings.of(name, head)
        # The call names one encoding for many files, and a byte order mark still knows better.
        if encoding and encoding.source == BY_CALL and (marked := text.sniff(head)) and marked.bom:
            return marked
        return encoding


def _is_valid(data: bytes) -> bool:
    try:
        return data.isascii() or bool(data.decode())
    except UnicodeDecodeError:
        return False


def _note(encoding: text.Encoding, marked: str) -> str:
    return str(note_on(encoding, strays=True)) if text.has_strays(marked) else ""


def _by_lines(encoding: text.Encoding, blocks: Iterator[bytes]) -> Iterator[Chunk]:
    held, line, column, note = "", 1, 0, ""
    for marked in encoding.marked_stream(blocks):
        piece, note = text.shown(marked), note or _note(encoding, marked)
        cut = piece.rfind("\n") + 1
        if cut:
            yield Chunk((held + piece[:cut]).encode(), line, column, note)
            held, line, column = piece[cut:], line + piece.count("\n"), 0
            continue
        held += piece
        if len(held) > WHOLE_BYTES:
            yield Chunk(held.encode(), line, column, note)
            column += max(0, len(held) - OVERLAP_CHARS)
            held = held[-OVERLAP_CHARS:]
    if held:
        yield Chunk(held.encode() + b"\n", line, column, note)
