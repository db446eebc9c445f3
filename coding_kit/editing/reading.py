"""A page of a file as numbered lines, in constant memory whatever the file's size."""

import io
import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from coding_kit.base import limits, text
from coding_kit.base.errors import Refusal, refusing
from coding_kit.base.replies import WithImage, count, size, take_within
from coding_kit.editing import media, notebook_reading
from coding_kit.structure import notebooks
from coding_kit.workspace.encodings import SHIFTS_NOTE, Encodings, misnamed_note, note_on
from coding_kit.workspace.project import Project
from coding_kit.workspace.seen import Seen, fingerprint

_BLOCK = 256 * 1024
# Leaves room for the closing note, and for the gate's note on ignored arguments.
_PAGE_CHARS = limits.REPLY_CHARS - 1_000
_CELLS_HINT = "cells=true shows this notebook as cells, which is how search and patch see it"


class _Page(NamedTuple):
    text: str
    shown: range = range(0)
    # 0 where the lines were not counted: such a file can never be read whole.
    total: int = 0
    notes: tuple[str, ...] = ()


def read_lines(
    ws: Project, seen: Seen, path: Path, start: int, end: int, column: int, asked: str = ""
) -> str | WithImage:
    name, encodings = ws.name(path), Encodings(ws, asked)
    with refusing(f"read {name}"), ws.disk.open(path) as file:
        status = os.fstat(file.fileno())
        # Taken first: if the file changes during the read, a later write sees a difference.
        before = fingerprint(status, lambda: _blocks(file, 0))
        file.seek(0)
        head = file.read(text.SNIFF_BYTES)
        encoding = encodings.of(ws.relative(path), head)
        if not asked and media.is_pdf(name, head):
            seen.lines(path, before, range(0), 0)
            return media.show_pdf(name, file, start or 1, end, column)
        if encoding is None:
            seen.lines(path, before, range(0), 0)
            if media.is_image(name, head):
                return media.show_image(name, file)
            return _binary(name, status.st_size)
        page = _text_page(file, status.st_size, encoding, start or 1, end, column)
    seen.lines(path, before, page.shown, page.total)
    hint = _CELLS_HINT if notebooks.is_notebook(name) else ""
    return _with_notes(text.shown(page.text), [*page.notes, hint])


def read_cells(
    ws: Project, seen: Seen, path: Path, start: int, end: int, column: int, asked: str = ""
) -> str:
    """A notebook's sources, numbered through all its cells, as search and patch number them."""
    name = ws.name(path)
    if not notebooks.is_notebook(name):
        raise Refusal(f"{name} is not a notebook (.ipynb). It is read without cells.")
    decoded = Encodings(ws, asked).decode(ws.relative(path), _whole(ws, path, "cells"))
    try:
        notebook = notebooks.Notebook(decoded[0] if decoded else "")
    except ValueError as error:
        raise Refusal(f"{name} is no notebook: {error}. It can be read without cells.") from None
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


def read_structure(ws: Project, seen: Seen, path: Path, symbol: str, asked: str = "") -> str:
    """One definition, or without `symbol` the outline."""
    from coding_kit.structure.symbol_replies import show_outline, show_symbol

    name, data = ws.name(path), _whole(ws, path, "outline and symbol")
    if notebooks.is_notebook(name):
        raise Refusal(f"{name} has no outline or symbols; {_CELLS_HINT}.")
    if media.is_pdf(name, data):
        raise Refusal(f"{name} has no outline or symbols. Without those, its pages are read.")
    encoding = Encodings(ws, asked).of(ws.relative(path), data)
    if encoding is None:
        return _binary(name, len(data))
    marked = encoding.marked(data[len(encoding.bom) :])
    source = text.shown(marked)
    shown = show_symbol(name, source, symbol) if symbol else show_outline(name, source)
    seen.outline(path)
    return _with_notes(shown, [note_on(encoding, strays=text.has_strays(marked))])


def _whole(ws: Project, path: Path, purpose: str) -> bytes:
    with refusing(f"read {ws.name(path)}"), ws.disk.open(path) as file:
        length = os.fstat(file.fileno()).st_size
        if length > limits.EDIT_FILE_BYTES:
            raise Refusal(
                f"{ws.name(path)} is {size(length)}, over the {size(limits.EDIT_FILE_BYTES)} limit "
                f"for {purpose}. start_line and search_code work at any size."
            )
        return file.readall()


def _with_notes(reply: str, notes: Iterable[str]) -> str:
    joined = "; ".join(filter(None, notes))
    return f"{reply}\n[{joined}]" if joined else reply


def _binary(name: str, length: int) -> str:
    return f"{name}: binary, {count(length, 'byte')}"


def _blocks(file: io.FileIO, offset: int) -> Iterator[bytes]:
    file.seek(offset)
    return iter(lambda: file.read(_BLOCK), b"")


def _text_page(
    file: io.FileIO, length: int, encoding: text.Encoding, start: int, end: int, column: int
) -> _Page:
    whole = length <= limits.EDIT_FILE_BYTES
    page = _page(file, length, encoding, start, end, column, counted=whole)
    # Of a huge file, only the page is judged.
    strays = text.has_strays(page.text) or (
        whole
        and any(map(text.has_strays, encoding.marked_stream(_blocks(file, len(encoding.bom)))))
    )
    head = next(_blocks(file, 0), b"")
    if encoding.codec == "utf-8" and text.has_shifts(head):
        return page._replace(notes=(*page.notes, SHIFTS_NOTE))
    notes = (note_on(encoding, strays=strays), misnamed_note(encoding, head))
    return page._replace(notes=page.notes + notes)


def _page(
    file: io.FileIO,
    length: int,
    encoding: text.Encoding,
    start: int,
    end: int,
    column: int,
    *,
    counted: bool,
) -> _Page:
    def pieces(offset: int = len(encoding.bom)) -> Iterator[str]:
        return encoding.marked_stream(_blocks(file, offset))

    notes: list[str] = []
    total = 0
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
        raise _past_the_end(start, _count(pieces()))
    whole = f"of {total}" if total else f"of a {size(length)} file"
    notes = _extent(first, len(shown), total, whole, end, more=more) + notes
    return _Page("\n".join(shown), range(first, first + len(shown)), total, tuple(notes))


def _check_order(start: int, end: int, first: int, last: int) -> None:
    if end and last < first:
        raise Refusal(
            f"end_line {end} comes before start_line {start}. It is a line number, not a count."
        )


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
        raise _past_the_end(start, total)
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


def _past_the_end(start: int, total: int) -> Refusal:
    return Refusal(f"start_line {start} is past the end: the file has {count(total, 'line')}.")


def _row(number: int, line: str, width: int, column: int) -> str:
    if column > max(width, 1):
        raise Refusal(
            f"start_column {column} is past the end: line {number} has {count(width, 'character')}."
        )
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
