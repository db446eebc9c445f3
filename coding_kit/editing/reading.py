"""A page of a file as numbered lines, in constant memory whatever the file's size."""

import io
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from coding_kit.base import limits, text
from coding_kit.base.errors import Refusal, refusing
from coding_kit.base.messages import Message
from coding_kit.base.replies import WithImage, count, size, take_within
from coding_kit.editing import media, notebook_reading
from coding_kit.structure import notebooks
from coding_kit.workspace.encodings import SHIFTS_NOTE, Encodings, misnamed_note, note_on
from coding_kit.workspace.project import Project
from coding_kit.workspace.seen import Seen, fingerprint

_BLOCK = 256 * 1024
# Leaves room for the closing note, and for the gate's note on ignored arguments.
_PAGE_CHARS = limits.REPLY_CHARS - 1_000
_CELLS_HINT = Message("notebook.cells_hint")


class _Page(NamedTuple):
    text: str
    shown: range = range(0)
    # 0 where the lines were not counted: such a file can never be read whole.
    total: int = 0
    notes: Sequence[str] = ()


def read_lines(
    project: Project, seen: Seen, path: Path, start: int, end: int, column: int, asked: str = ""
) -> str | WithImage:
    name, encodings = project.name(path), Encodings(project, asked)
    with refusing(Message("reading.read", name=name)), project.disk.open(path) as file:
        status = os.fstat(file.fileno())
        # Taken first: if the file changes during the read, a later write sees a difference.
        before = fingerprint(status, lambda: _blocks(file, 0))
        file.seek(0)
        head = file.read(text.SNIFF_BYTES)
        encoding = encodings.of(project.relative(path), head)
        if not asked and media.is_pdf(name, head):
            seen.lines(path, before, range(0), 0)
            return media.show_pdf(name, file, start or 1, end, column)
        if encoding is None:
            seen.lines(path, before, range(0), 0)
            if media.is_image(name, head):
                return media.show_image(name, file)
            return _binary(name, status.st_size)
        page = _page(file, status.st_size, encoding, start or 1, end, column)
        notes = _encoding_notes(file, status.st_size, encoding, page.text)
    seen.lines(path, before, page.shown, page.total)
    hint = _CELLS_HINT if notebooks.is_notebook(name) else ""
    return _with_notes(text.shown(page.text), [*page.notes, *notes, hint])


def read_cells(
    project: Project, seen: Seen, path: Path, start: int, end: int, column: int, asked: str = ""
) -> str:
    """A notebook's sources, numbered through all its cells, as search and patch number them."""
    name = project.name(path)
    if not notebooks.is_notebook(name):
        raise Refusal.of("notebook.other_file", name=name)
    encodings = Encodings(project, asked)
    decoded = encodings.decode(project.relative(path), _whole(project, path, "cells"))
    try:
        notebook = notebooks.Notebook(decoded[0] if decoded else "")
    except Refusal as error:
        raise Refusal.of("notebook.unreadable", name=name, why=error.reason) from None
    seen.outline(path)
    total, outputs = text.count_lines(notebook.text), notebook_reading.output_rows(notebook)
    if not total:
        return "[no cells]"
    first, last = _from_the_top(start or 1, end, total)
    lines = _lines(iter([text.with_lf(notebook.text)]), first - 1, column)

    def dressed(number: int, row: str) -> str:
        label = notebook.labels.get(number)
        return f"[{label}]" if label else "\n".join([row, *outputs.get(number, ())])

    _check_order(start, end, first, last)
    shown, more = _rows_that_fit(lines, first, last, column, dressed)
    notes = _extent(first, len(shown), total, f"of {total}", end, more=more)
    heading = [] if first in notebook.labels else [f"[in {notebook.label_at(first)}]"]
    return _with_notes("\n".join(heading + shown), notes)


def read_structure(project: Project, seen: Seen, path: Path, symbol: str, asked: str = "") -> str:
    """One definition, or without `symbol` the outline."""
    from coding_kit.structure.symbol_replies import show_outline, show_symbol

    name, data = project.name(path), _whole(project, path, Message("reading.structure"))
    if notebooks.is_notebook(name):
        raise Refusal.of("notebook.no_outline", name=name, hint=_CELLS_HINT)
    if media.is_pdf(name, data):
        raise Refusal.of("reading.pdf_outline", name=name)
    encoding = Encodings(project, asked).of(project.relative(path), data)
    if encoding is None:
        return _binary(name, len(data))
    marked = encoding.marked(data[len(encoding.bom) :])
    source = text.shown(marked)
    shown = show_symbol(name, source, symbol) if symbol else show_outline(name, source)
    seen.outline(path)
    return _with_notes(shown, [note_on(encoding, strays=text.has_strays(marked))])


def _whole(project: Project, path: Path, purpose: Message | str) -> bytes:
    name, most = project.name(path), limits.EDIT_FILE_BYTES
    with refusing(Message("reading.read", name=name)), project.disk.open(path) as file:
        if (length := os.fstat(file.fileno()).st_size) > most:
            raise Refusal.of("reading.too_big", name=name, n=length, most=most, what=purpose)
        return file.readall()


def _with_notes(reply: str, notes: Iterable[Message | str | None]) -> str:
    joined = "; ".join(str(note) for note in notes if note)
    return f"{reply}\n[{joined}]" if joined else reply


def _binary(name: str, length: int) -> str:
    return f"{name}: binary, {count(length, 'byte')}"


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


def _page(
    file: io.FileIO, length: int, encoding: text.Encoding, start: int, end: int, column: int
) -> _Page:
    def pieces(offset: int = len(encoding.bom)) -> Iterator[str]:
        return encoding.marked_stream(_blocks(file, offset))

    notes: list[str] = []
    total, counted = 0, length <= limits.EDIT_FILE_BYTES
    if not counted and start < 0 and end <= 0:
        # Counting a huge file's lines would make its tail slow, so they get negative numbers.
        offset = _offset_before_last(file, length, encoding, -start)
        available = _count(pieces(offset))
        first, last = max(start, -available), end or -1
        lines = _lines(pieces(offset), available + first, column)
        notes.append("lines are numbered from the end")
    else:
        if counted or start < 0 or end < 0:
            total = _count(pieces())
            if not total:
                return _Page("[empty file]")
        first, last = _from_the_top(start, end, total)
        lines = _lines(pieces(), first - 1, column)
    _check_order(start, end, first, last)
    shown, more = _rows_that_fit(lines, first, last, column)
    if not shown:
        raise Refusal.of("reading.past_end", start=start, n=_count(pieces()))
    whole = f"of {total}" if total else f"of a {size(length)} file"
    notes = _extent(first, len(shown), total, whole, end, more=more) + notes
    return _Page("\n".join(shown), range(first, first + len(shown)), total, notes)


def _check_order(start: int, end: int, first: int, last: int) -> None:
    if end and last < first:
        raise Refusal.of("reading.order", start=start, end=end)


def _extent(first: int, shown: int, total: int, whole: str, end: int, *, more: bool) -> list[str]:
    """The notes on which lines a page has, and how to go on."""
    notes = [] if shown == total else [f"lines {first} to {first + shown - 1} {whole}"]
    if more:
        same_end = f", end_line={end}" if end else ""
        notes.append(f"start_line={first + shown}{same_end} continues")
    return notes


def _from_the_top(start: int, end: int, total: int) -> tuple[int, int]:
    """The first and last line, where negative ones count back from `total` (0 if not counted)."""
    if total and start > total:
        raise Refusal.of("reading.past_end", start=start, n=total)
    first = start if start > 0 else max(1, total + start + 1)
    last = end if end >= 0 else total + end + 1
    return first, last


def _rows_that_fit(
    lines: Iterator[tuple[str, int]],
    first: int,
    last: int,
    column: int,
    dressed: Callable[[int, str], str] = lambda _, row: row,
) -> tuple[list[str], bool]:
    """The numbered rows of one page, and whether more were asked for."""
    numbers = range(first, last + 1) if last else itertools.count(first)
    rows, spare = itertools.tee(
        dressed(number, _row(number, line, width, column if number == first else 1))
        for number, (line, width) in zip(numbers, lines, strict=False)
    )
    shown = take_within(rows, _PAGE_CHARS)
    return shown, any(itertools.islice(spare, len(shown), None))


def _row(number: int, line: str, width: int, column: int) -> str:
    if column > max(width, 1):
        raise Refusal.of("reading.past_line", column=column, line=number, n=width)
    reached = column - 1 + len(line)
    if reached == width:
        return f"{number}|{line}"
    return (
        f"{number}|{line}… [{width - reached:,} more characters: "
        f"start_line={number}, start_column={reached + 1}]"
    )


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
        for line in ended[1:]:
            yield line[: limits.READ_LINE_CHARS], len(line)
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
