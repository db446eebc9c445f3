"""A page of a file as numbered lines, in constant memory whatever the file's size."""

import io
import itertools
import operator
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from coding_kit.base import limits, text
from coding_kit.base.errors import Refusal, refusing
from coding_kit.base.messages import Message
from coding_kit.base.replies import WithImage, size
from coding_kit.editing import binary_files, media
from coding_kit.structure import notebooks
from coding_kit.workspace.encodings import SHIFTS_NOTE, Encodings, misnamed_note, note_on
from coding_kit.workspace.project import Project
from coding_kit.workspace.seen import Seen, fingerprint

_BLOCK = 256 * 1024
_SHOWN_PART = operator.itemgetter(slice(limits.READ_LINE_CHARS))
# For the number of a line, and the way to the rest of a long one.
_ROW_NOTE_CHARS = 100
_CELLS_HINT = Message("notebook.cells_hint")


class _Page(NamedTuple):
    text: str
    shown: range = range(0)
    # 0 where the lines were not counted: such a file can never be read whole.
    total: int = 0
    notes: Sequence[str] = ()


class Window(NamedTuple):
    """The lines that a call asks for. Negative numbers count from the end."""

    start: int = 1
    end: int = 0
    column: int = 1
    # The characters that the page may fill.
    room: int = limits.PAGE_CHARS
    dressed: Callable[[int, str], str] | None = None

    def of_media(self, learn: media.Learn) -> media.Wanted:
        return media.Wanted(self.start, self.end, self.column, self.room, learn)

    def page(self, pieces: Iterator[str], total: int) -> _Page:
        if self.start > total:
            raise Refusal.of("reading.past_end", start=self.start, n=total)
        first = self.start if self.start > 0 else max(1, total + self.start + 1)
        last = self.end if self.end >= 0 else total + self.end + 1
        return self.rows(pieces, first - 1, first, last, total)._replace(total=total)

    def rows(self, pieces: Iterator[str], skip: int, first: int, last: int, of: int | str) -> _Page:
        """After `skip` lines, the rows that fit. `of` is the number of lines, or else words."""
        start, end, column, room, dressed = self
        if end and last < first:
            raise Refusal.of("reading.order", start=start, end=end)
        numbers = range(first, last + 1) if last else itertools.count(first)
        widest = max(room - _ROW_NOTE_CHARS, room // 4)
        shown, room, goes_on = list[str](), max(room, widest + _ROW_NOTE_CHARS), False
        for number, (line, width) in zip(numbers, _lines(pieces, skip, column), strict=False):
            if number > first and width == len(line) <= widest:
                row = f"{number}|{line}"
            else:
                row = _row(number, line[:widest], width, column if number == first else 1)
            row = dressed(number, row) if dressed else row
            if goes_on := (room := room - len(row) - 1) < 0:
                break
            shown.append(row)
        after = first + len(shown)
        notes = [] if len(shown) == of else [f"lines {first} to {after - 1} of {of}"]
        if goes_on:
            notes.append(f"start_line={after}{f', end_line={end}' if end else ''} continues")
        return _Page("\n".join(shown), range(first, after), notes=notes)


def read_lines(
    project: Project,
    seen: Seen,
    path: Path,
    window: Window,
    asked: str = "",
    runs: binary_files.Runs = lambda _: False,
    learn: media.Learn = lambda _: None,
) -> str | WithImage:
    name, encodings = project.name(path), Encodings(project, asked)
    with refusing(Message("reading.read", name=name)), project.disk.open(path) as file:
        status = os.fstat(file.fileno())
        # Taken first: if the file changes during the read, a later write sees a difference.
        before = fingerprint(status, lambda: _blocks(file, 0))
        file.seek(0)
        head = file.read(text.SNIFF_BYTES)
        encoding = encodings.of(project.relative(path), head)
        is_pdf = not asked and media.is_pdf(name, head)
        if is_pdf or encoding is None or media.is_document(name, head):
            seen.lines(path, before, range(0), 0)
            wanted = window.of_media(learn)
            if is_pdf:
                return media.show_pdf(name, file, wanted, project.masked)
            if media.is_document(name, head) and (shown := media.show_document(name, file, wanted)):
                return shown
            if media.is_image(name, head):
                return media.show_image(name, file, window.start)
            return binary_files.describe(name, head, status.st_size, runs)
        page = _page(file, status.st_size, encoding, window)
        notes = _encoding_notes(file, status.st_size, encoding, page.text)
    seen.lines(path, before, page.shown, page.total)
    hint = _CELLS_HINT if notebooks.is_notebook(name) else ""
    return _with_notes(text.shown(page.text), [*page.notes, *notes, hint])


def read_cells(project: Project, seen: Seen, path: Path, window: Window, asked: str = "") -> str:
    """A notebook's sources, numbered through all its cells, as search and patch number them."""
    name = project.name(path)
    if not notebooks.is_notebook(name):
        raise Refusal.of("notebook.other_file", name=name)
    decoded = Encodings(project, asked).decode(
        project.relative(path), _whole(project, path, "cells")
    )
    try:
        notebook = notebooks.Notebook(decoded[0] if decoded else "")
    except Refusal as error:
        raise Refusal.of("notebook.unreadable", name=name, why=error.reason) from None
    seen.outline(path)
    total, outputs = text.count_lines(notebook.text), notebook.output_rows()
    if not total:
        return "[no cells]"

    def dressed(number: int, row: str) -> str:
        label = notebook.labels.get(number)
        return f"[{label}]" if label else "\n".join([row, *outputs.get(number, ())])

    page = window._replace(dressed=dressed).page(iter([text.with_lf(notebook.text)]), total)
    first = page.shown.start
    heading = "" if first in notebook.labels else f"[in {notebook.label_at(first)}]\n"
    return _with_notes(heading + page.text, page.notes)


def read_structure(
    project: Project,
    seen: Seen,
    path: Path,
    symbol: str,
    asked: str,
    window: Window,
    learn: media.Learn,
) -> str:
    """One definition, or without `symbol` the outline. Only a document's is paged."""
    from coding_kit.structure.symbol_replies import show_outline, show_symbol

    name = project.name(path)
    if notebooks.is_notebook(name):
        raise Refusal.of("notebook.no_outline", name=name, hint=_CELLS_HINT)
    with refusing(Message("reading.read", name=name)), project.disk.open(path) as file:
        if media.is_document(name, file.read(text.SNIFF_BYTES)):
            wanted = window.of_media(learn)
            if shown := media.show_document(name, file, wanted, symbol, outline=not symbol):
                return shown
    data = _whole(project, path, Message("reading.structure"))
    if media.is_pdf(name, data):
        raise Refusal.of("reading.pdf_outline", name=name)
    encoding = Encodings(project, asked).of(project.relative(path), data)
    if encoding is None:
        return binary_files.describe(name, data, len(data), lambda _: False)
    marked = encoding.marked(data[len(encoding.bom) :])
    source = text.shown(marked)
    shown = show_symbol(name, source, symbol) if symbol else show_outline(name, source)
    seen.outline(path)
    return _with_notes(shown, [note_on(encoding, strays=text.has_strays(marked))])


def _whole(project: Project, path: Path, purpose: Message | str) -> bytes:
    name, most = project.name(path), notebooks.most_bytes(path.name)
    with refusing(Message("reading.read", name=name)), project.disk.open(path) as file:
        if (length := os.fstat(file.fileno()).st_size) > most:
            raise Refusal.of("reading.too_big", name=name, n=length, most=most, what=purpose)
        return file.readall()


def _with_notes(reply: str, notes: Iterable[Message | str | None]) -> str:
    joined = "; ".join(str(note) for note in notes if note)
    return f"{reply}\n[{joined}]" if joined else reply


def _blocks(file: io.FileIO, offset: int) -> Iterator[bytes]:
    file.seek(offset)
    return iter(lambda: file.read(_BLOCK), b"")


def _encoding_notes(
    file: io.FileIO, length: int, encoding: text.Encoding, page: str
) -> list[Message | str | None]:
    head = next(_blocks(file, 0), b"")
    if encoding.codec == "utf-8" and text.has_shifts(head):
        return [SHIFTS_NOTE]
    # Of a huge file, only the page is judged.
    whole = encoding.marked_stream(_blocks(file, len(encoding.bom)))
    strays = any(map(text.has_strays, whole if length <= limits.EDIT_FILE_BYTES else [page]))
    return [note_on(encoding, strays=strays), misnamed_note(encoding, head)]


def _page(file: io.FileIO, length: int, encoding: text.Encoding, window: Window) -> _Page:
    def pieces(offset: int = len(encoding.bom)) -> Iterator[str]:
        return encoding.marked_stream(_blocks(file, offset))

    start, end, uncounted = window.start, window.end, f"a {size(length)} file"
    is_huge = length > limits.EDIT_FILE_BYTES
    if is_huge and start < 0 and end <= 0:
        # Counting a huge file's lines would make its tail slow, so they get negative numbers.
        offset = _offset_before_last(file, length, encoding, -start)
        available = _count(pieces(offset))
        first = max(start, -available)
        page = window.rows(pieces(offset), available + first, first, end or -1, uncounted)
        page = page._replace(notes=[*page.notes, "lines are numbered from the end"])
    elif is_huge and start > 0 and end >= 0:
        page = window.rows(pieces(), start - 1, start, end, uncounted)
    elif total := _count(pieces()):
        page = window.page(pieces(), total)
    else:
        return _Page("[empty file]")
    if not page.shown:
        raise Refusal.of("reading.past_end", start=start, n=_count(pieces()))
    return page


def _row(number: int, line: str, width: int, column: int) -> str:
    if column > max(width, 1):
        raise Refusal.of("reading.past_line", column=column, line=number, n=width)
    reached = column - 1 + len(line)
    if reached == width:
        return f"{number}|{line}"
    way_on = f"start_line={number}, start_column={reached + 1}"
    return f"{number}|{line}… [{width - reached:,} more characters: {way_on}]"


def _count(pieces: Iterable[str]) -> int:
    total, piece = 0, "\n"
    for piece in pieces:
        total += piece.count("\n")
    return total + (not piece.endswith("\n"))


def _lines(pieces: Iterator[str], skip: int, column: int) -> Iterator[tuple[str, int]]:
    """After `skip` lines, the part of each line that is shown, and the line's whole width."""
    rest = ""
    if skip:
        for piece in pieces:
            endings = piece.count("\n")
            if endings >= skip:
                rest = piece.split("\n", skip)[-1]
                break
            skip -= endings
    kept, width, lead = "", 0, column - 1
    for piece in itertools.chain([rest], pieces):
        *ended, unfinished = piece.split("\n")
        if ended:
            part = ended[0]
            yield (kept + part[max(0, lead - width) :])[: limits.READ_LINE_CHARS], width + len(part)
            kept, width, lead = "", 0, 0
        yield from zip(map(_SHOWN_PART, ended[1:]), map(len, ended[1:]), strict=True)
        kept = (kept + unfinished[max(0, lead - width) :])[: limits.READ_LINE_CHARS]
        width += len(unfinished)
    if width:
        yield kept, width


def _offset_before_last(file: io.FileIO, length: int, encoding: text.Encoding, lines: int) -> int:
    """An offset after which more than that many lines end, or else the start of the text."""
    offset, endings = length - length % encoding.unit, 0
    while offset > len(encoding.bom) and endings <= lines:
        step = min(_BLOCK // 4, offset - len(encoding.bom))
        offset -= step
        file.seek(offset)
        # One less, since a CRLF across two blocks would count in both.
        endings += max(0, "".join(encoding.stream([file.read(step)])).count("\n") - 1)
    return offset
