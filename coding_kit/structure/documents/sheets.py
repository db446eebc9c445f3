"""An Excel file's lines: each sheet as a table, then its comments, links and drawings.

A sheet can have a million rows, so rows and strings are only located, and parsed when shown.
"""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cached_property

from openpyxl.formula.tokenizer import TokenizerError
from openpyxl.formula.translate import Translator, TranslatorError
from openpyxl.styles.numbers import BUILTIN_FORMATS
from openpyxl.utils import column_index_from_string, get_column_letter, range_boundaries
from openpyxl.utils.datetime import to_excel

from coding_kit.base import limits
from coding_kit.base.replies import count
from coding_kit.structure.documents.markup import (
    HEADING,
    Markup,
    by,
    lines_of,
    looks_of,
    mark_of,
    noted,
    table_row,
)
from coding_kit.structure.documents.number_formats import LOCAL_FORMATS, formatted, formatted_text
from coding_kit.structure.documents.package import (
    Element,
    Part,
    Unreadable,
    attribute,
    every,
    first,
    is_on,
    name_of,
    parse,
)

# The rows whose cells make a table's columns. A cell of any other column comes with its address.
_SAMPLED_ROWS = 100
_ESCAPE = re.compile("_x([0-9A-Fa-f]{4})_")
# What the file puts before a function that is newer than its format.
_NEWER_NAME = re.compile(r"_xl(?:fn|ws|pm)\.")
_MARGIN_CODE = re.compile(r'&(?:"[^"]*"|K[0-9A-Fa-f+-]{6}|\d+|[BIUESXYG])')


def sections(main: Part) -> Iterator[Sequence[str]]:
    book = _Book(main)
    for number, entry in enumerate(every(main.root, "sheets/sheet"), 1):
        # A module of macros from an old Excel is listed too, with no part.
        if not attribute(entry, "id"):
            continue
        sheet = _Sheet(book, main.follow(entry))
        hidden = "" if entry.get("state", "visible") == "visible" else "hidden, "
        name = " ".join(_unescaped(entry.get("name", "")).split())
        extent = "damaged" if name_of(sheet.frame) == "missing" else count(len(sheet), "row")
        yield [f"{HEADING}# Sheet {number}: {name} ({hidden}{extent})"]
        if len(sheet):
            yield [sheet.header()]
            yield sheet
        yield lines_of("\n".join(sheet.extras()))


class _Items:
    """A part that is mostly a run of elements of one name."""

    def __init__(self, part: Part, name: bytes) -> None:
        data = part.package.read(part.name, limits.DOCUMENT_BYTES) or b"<missing/>"
        if data[:2] in (b"\xff\xfe", b"\xfe\xff"):
            data = re.sub(r"\A<\?.*?\?>", "", _cut(data, 0, len(data)).decode("utf-16")).encode()
        # The anchors of objects, which follow a sheet's rows, have elements called `row` too.
        stop = data.rfind(b"sheetData") if name == b"row" else len(data)
        found = re.compile(rb"<((?:\w+:)?)%b[\s/>]" % name).search(data, 0, stop)
        self.data, self.prefix = data, bytes(found[1]) if found else b""
        tag = self.prefix + name
        self.starts = [at.start() for at in re.compile(rb"<%b[\s/>]" % tag).finditer(data, 0, stop)]
        end = len(data)
        if self.starts:
            last = re.compile(rb"(?s)<%b[^>]*/>|.*?</%b\s*>" % (tag, tag))
            if not (found := last.match(data, self.starts[-1])):
                raise Unreadable("damaged", {})
            end = found.end()
        self.starts.append(end)
        # All but the items.
        self.frame = parse(_cut(data, 0, self.starts[0]) + _cut(data, end, len(data)))
        spaces = (
            f"xmlns{f':{key}' if key else ''}='{uri}'" for key, uri in self.frame.nsmap.items()
        )
        self._opening = f"<items {' '.join(spaces)}>".encode()

    def parsed(self, index: int) -> Element:
        item = _cut(self.data, self.starts[index], self.starts[index + 1])
        return parse(self._opening + item + b"</items>")[0]


def _cut(data: bytes | bytearray, start: int, end: int) -> bytes | bytearray:
    """The watch on memory cannot stop a copy, which holds the GIL."""
    if end - start > limits.DOCUMENT_TREE_BYTES:
        raise Unreadable("unpacks", {"most": limits.DOCUMENT_TREE_BYTES})
    return data[start:end]


class _String(Markup):
    """A piece of it that has no font of its own has its cell's."""

    def __init__(self, part: Part, usual: str = "") -> None:
        super().__init__(part)
        self._usual = usual

    def mark(self, element: Element) -> str:
        is_bare = name_of(element.getparent()) != "r" and first(element, "rPr") is None
        return self._usual if is_bare else super().mark(element)

    def of(self, element: Element) -> str:
        return _unescaped(self.inside(element))


class _Book:
    def __init__(self, main: Part) -> None:
        self._main = main
        self.strings = _Items(main.related("sharedStrings"), b"si")
        self.from_1904 = is_on(first(main.root, "workbookPr"), "date1904")
        # Programs that cannot calculate set this, and store 0 for each formula.
        self.is_stale = is_on(first(main.root, "calcPr"), "fullCalcOnLoad")
        self.people = {p.get("id"): p.get("displayName", "") for p in main.related("person").root}
        styles = main.related("styles").root
        codes = BUILTIN_FORMATS | LOCAL_FORMATS
        for each in every(styles, "numFmts/numFmt"):
            codes[int(each.get("numFmtId"))] = each.get("formatCode", "")
        fonts = enumerate(every(styles, "fonts//font"))
        marks = {str(key): mark_of(looks_of(font)).strip("^") for key, font in fonts}
        self._styles = {
            str(key): (codes.get(int(xf.get("numFmtId", 0)), ""), marks.get(xf.get("fontId"), ""))
            for key, xf in enumerate(every(styles, "cellXfs//xf"))
        }

    def value(self, cell: Element) -> str | None:
        """None if it has none stored."""
        code, mark = self._styles.get(cell.get("s", "0"), ("", ""))
        string = cell.find("{*}is")
        if cell.get("t") == "s" and (index := cell.findtext("{*}v", "").strip()).isdecimal():
            if int(index) >= len(self.strings.starts) - 1:
                return noted("damaged")
            string = self.strings.parsed(int(index))
        if string is not None:
            return formatted_text(_String(self._main, mark).of(string), code)
        text = self._plain_value(cell, code)
        return noted(mark, text) if mark and text else text

    def _plain_value(self, cell: Element, code: str) -> str | None:
        kind, stored = cell.get("t", "n"), cell.findtext("{*}v")
        if kind == "str" and stored is not None:
            return formatted_text(_unescaped(stored), code)
        if not stored or not stored.strip():
            return None
        with suppress(ValueError):
            match kind:
                case "b":
                    return "FALSE" if stored in ("0", "false") else "TRUE"
                case "e" if cell.get("vm") and stored == "#VALUE!":
                    return noted("picture or linked data")
                case "d":
                    return formatted(
                        to_excel(datetime.fromisoformat(stored[:23].rstrip("Z"))), code
                    )
                case "n":
                    return formatted(float(stored), code, from_1904=self.from_1904)
        return str(stored)


class _Sheet(Sequence[str]):
    """Its rows that hold anything, each as a line."""

    def __init__(self, book: _Book, part: Part) -> None:
        self._book, self._part = book, part
        rows = self._rows = _Items(part, b"row")
        self.frame, starts = rows.frame, rows.starts
        holds = re.compile(rb"<%b(?:v(?:\s[^>]*)?>[^<]|is>|f[\s>])" % rows.prefix).search
        self._filled = [n for n in range(len(starts) - 1) if holds(rows.data, *starts[n : n + 2])]
        areas = (each.get("ref", "") for each in every(self.frame, "mergeCells/mergeCell"))
        self._merged = {area.partition(":")[0]: area for area in areas if ":" in area}

    def __len__(self) -> int:
        return len(self._filled)

    def __getitem__(self, index: int) -> str:  # type: ignore[override]
        row, number = self._row(self._filled[index])
        cells = {
            column: text
            for column, cell in _cells(row)
            if (text := self._cell(cell, f"{get_column_letter(column)}{number}"))
        }
        for left, right in self._covered(number):
            cells = {column: text for column, text in cells.items() if not left <= column <= right}
        texts = [cells.pop(column, "") for column in self._columns]
        while texts and not texts[-1] and not cells:
            texts.pop()
        others = (f"[{get_column_letter(column)}{number}] {text}" for column, text in cells.items())
        return table_row([f"{number}{' (hidden)' * is_on(row, 'hidden')}", *texts, *others])

    def _row(self, index: int) -> tuple[Element, int]:
        row = self._rows.parsed(index)
        return row, int(row.get("r") or self._numbers[index])

    @cached_property
    def _numbers(self) -> list[int]:
        """A row that states no number follows the one before."""
        stated, numbers = re.compile(rb"""[^>]*?\sr=["'](\d+)""").match, [0]
        for start in self._rows.starts:
            found = stated(self._rows.data, start)
            numbers.append(int(found[1]) if found else numbers[-1] + 1)
        return numbers[1:]

    @cached_property
    def _columns(self) -> list[int]:
        step = len(self) // _SAMPLED_ROWS + 1
        sample = (self._rows.parsed(n) for n in {*self._filled[:10], *self._filled[::step]})
        return sorted({column for row in sample for column, cell in _cells(row) if len(cell)})

    def header(self) -> str:
        spans = (each for each in every(self.frame, "cols/col") if is_on(each, "hidden"))
        hidden = [range(int(span.get("min")), int(span.get("max")) + 1) for span in spans]
        names = (
            get_column_letter(column) + " (hidden)" * any(column in span for span in hidden)
            for column in self._columns
        )
        return table_row(["row", *names])

    @cached_property
    def _areas(self) -> tuple[list[tuple[int, int, int, int]], int]:
        """The merged areas by their first row, and the height of the tallest."""
        bounds = filter(all, map(range_boundaries, self._merged.values()))
        areas = sorted((top, bottom, left, right) for left, top, right, bottom in bounds)
        return areas, max((bottom - top for top, bottom, _, _ in areas), default=0)

    def _covered(self, row: int) -> Iterator[tuple[int, int]]:
        """The columns that lie under a merged cell, and may still hold an old value."""
        areas, tallest = self._areas
        near = areas[bisect_left(areas, (row - tallest,)) : bisect_left(areas, (row + 1,))]
        return ((left + (top == row), right) for top, bottom, left, right in near if row <= bottom)

    def _cell(self, cell: Element, address: str) -> str:
        text = self._book.value(cell)
        if formula := _NEWER_NAME.sub("", self._formula(cell.find("{*}f"), address)):
            is_absent = text is None or (self._book.is_stale and cell.findtext("{*}v") == "0")
            text = f"[{formula}, not calculated]" if is_absent else f"{text} [{formula}]"
        if text and address in self._merged:
            text += f" [merged {self._merged[address]}]"
        return text or ""

    def _formula(self, element: Element, address: str) -> str:
        if element is None:
            return ""
        if element.text or element.get("si") not in self._shared:
            return f"={element.text}" if element.text else ""
        origin, formula = self._shared_formula(element.get("si"))
        try:
            return str(Translator(formula, origin).translate_formula(address))
        except (TokenizerError, TranslatorError, ValueError, IndexError):
            return f"as in {origin}"

    @cached_property
    def _shared(self) -> dict[str, int]:
        """A formula that was filled down is stored once. By its key, the row that has it."""
        rows = self._rows
        found = re.finditer(rb"""si=["'](\d+)["'][^>/]*>[^<]""", rows.data)
        return {each[1].decode(): bisect_right(rows.starts, each.start()) - 1 for each in found}

    def _shared_formula(self, key: str) -> tuple[str, str]:
        row, number = self._row(self._shared[key])
        return next(
            (f"{get_column_letter(column)}{number}", f"={formula.text}")
            for column, cell in _cells(row)
            for formula in cell.iterfind("{*}f")
            if formula.get("si") == key and formula.text
        )

    def extras(self) -> Iterator[str]:
        yield from self._comments()
        for link in every(self.frame, "hyperlinks/hyperlink"):
            if address := self._part.target(link):
                yield noted(f"link on {link.get('ref')}", address)
        for margin in every(self.frame, "headerFooter/*"):
            if text := re.sub("&[LCR]", " ", _MARGIN_CODE.sub("", margin.text or "")).strip():
                yield noted(f"printed {name_of(margin)[-6:].lower()}", text)
        for pivot in self._part.all_related("pivotTable"):
            yield noted("pivot table", attribute(first(pivot.root, "location"), "ref"))
        for objects in every(self.frame, "oleObjects") + every(self.frame, "controls"):
            yield Markup(self._part).inside(objects)
        for drawing in self._part.all_related("drawing"):
            yield Markup(drawing).inside(drawing.root)

    def _comments(self) -> Iterator[str]:
        comments: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for each in self._part.related("threadedComment").root.iter("{*}threadedComment"):
            author = self._book.people.get(each.get("personId"), "")
            comments[each.get("ref")].append((author, each.findtext("{*}text") or ""))
        notes = self._part.related("comments").root
        authors = {str(n): each.text or "" for n, each in enumerate(every(notes, "authors/author"))}
        for each in every(notes, "commentList/comment"):
            # A thread has a note too, for older programs.
            said = _String(self._part).of(first(each, "text"))
            comments.setdefault(each.get("ref"), [(authors.get(each.get("authorId"), ""), said)])
        for address, thread in comments.items():
            yield from (noted(by(f"comment on {address}", name), text) for name, text in thread)


def _cells(row: Element) -> Iterator[tuple[int, Element]]:
    column = 0
    for cell in row.iterfind("{*}c"):
        letters = cell.get("r", "").rstrip("0123456789")
        column = column_index_from_string(letters) if letters else column + 1
        yield column, cell


def _unescaped(text: str) -> str:
    # A pair of escapes can be the halves of one character.
    text = _ESCAPE.sub(lambda found: chr(int(found[1], 16)), text).replace(HEADING, "")
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
