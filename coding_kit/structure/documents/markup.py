"""The text of paragraphs, tables and drawings, which all three kinds of document share.

An element that has no rule here gives the text of what it holds, so an unknown one drops nothing.
What is not the document's own text stands in brackets.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby

from coding_kit.structure.documents.list_numbers import drawing_label
from coding_kit.structure.documents.number_formats import formatted
from coding_kit.structure.documents.package import (
    Element,
    Part,
    attribute,
    every,
    first,
    is_on,
    name_of,
)
from coding_kit.structure.documents.symbol_fonts import as_drawn

# Starts a line that is a heading. XML cannot hold it.
HEADING = "\x01"

_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
# The parts of an equation, and the reading above a Japanese word.
_AROUND = {
    "num": "({})/",
    "den": "({})",
    "sup": "^({})",
    "sub": "_({})",
    "lim": "_({})",
    "deg": "[degree {}]",
    "rad": "√({})",
    "fName": "{} ",
    "rt": "({})",
}
_LABELS = {"oMath": "equation", "txbxContent": "text box"}
_LOOKS = {"vanish": "hidden", "strike": "struck out", "dstrike": "struck out", "vertAlign": "^"}
_LOOK_TAGS = [f"{{*}}{name}" for name in _LOOKS]
# The last is the phonetic guide that Japanese input leaves in a cell.
_UNSEEN = {*"pPr rPr endParaRPr lstStyle spPr sectPr sdtPr tcPr extLst rPh".split()}
_MOST_COLUMNS = 63
_NAMED = {"videoFile": "video", "audioFile": "sound", "contentPart": "ink"}
_LOOSE_BAR = re.compile(r"(?<!\S)\|(?!\S)")


def noted(label: str, text: str = "") -> str:
    """`[label: text]`, or `[label]`."""
    text = text.replace(HEADING, "").strip()
    return f"[{label}: {text}]" if text else f"[{label}]"


def by(label: str, author: str) -> str:
    return f"{label} by {author}" if author else label


def on_one_line(text: str) -> str:
    return re.sub(r"\r\n?|\n", r"\\n", text.replace(HEADING, "").strip())


def table_row(cells: Iterable[str]) -> str:
    # A bar within a word stays as it is, since a secret is known by its spelling.
    return "|".join(["", *(f" {_in_cell(cell)} " if cell else " " for cell in cells), ""])


def _in_cell(text: str) -> str:
    return _LOOSE_BAR.sub(r"\\|", on_one_line(text))


def lines_of(text: str) -> list[str]:
    return [line.rstrip() for line in text.split("\n") if line.strip()]


def looks_of(settings: Element) -> dict[str, bool]:
    """Which of the looks that change its meaning a run, a style or a font turns on or off."""
    return {
        name_of(look): is_on(look, default=True) or attribute(look) == "superscript"
        for look in (() if settings is None else settings.iterchildren(_LOOK_TAGS))
    }


def mark_of(looks: dict[str, bool]) -> str:
    return next((mark for name, mark in _LOOKS.items() if looks.get(name)), "")


class Markup:
    def __init__(self, part: Part) -> None:
        self.part = part

    def inside(self, parent: Element) -> str:
        """Neighbours with one mark share its brackets, as editors split a word anywhere."""
        pieces = []
        for mark, elements in groupby(() if parent is None else parent, self.mark):
            text = "".join(map(self.text, elements))
            if not mark or not text.strip():
                pieces.append(text)
            elif mark == "^":
                pieces.append(f"^{text}" if re.match(r"[-−+]?\d", text) else text)
            elif mark.startswith("<"):
                pieces.append(text if text.strip() in mark else f"{text} {mark}")
            else:
                lead, trail = text.removesuffix(text.lstrip()), text[len(text.rstrip()) :]
                pieces += [lead.replace(HEADING, ""), noted(mark, text), trail]
        return "".join(pieces)

    def mark(self, element: Element) -> str:
        """A label for its text, `^` if that is raised, or its `<address>` if it is a link."""
        match name_of(element):
            case "r" if (looks := first(element, "rPr")) is not None:
                if attribute(looks, "strike") in ("sngStrike", "dblStrike"):
                    return "struck out"
                if (link := first(looks, "hlinkClick")) is not None:
                    return self.link(link)
                is_raised = re.match("[1-9]", attribute(looks, "baseline"))
                return "^" if is_raised else mark_of(looks_of(looks))
            case "sp" | "pic" | "grpSp" | "graphicFrame":
                return "hidden" if is_on(first(element, "*/cNvPr"), "hidden") else ""
        return ""

    def link(self, element: Element) -> str:
        address = self.part.target(element)
        return f"<{address}>" if address and not attribute(element, "action") else ""

    def text(self, element: Element) -> str:
        match name := name_of(element):
            case "t" | "delText":
                return as_drawn(element.text or "", element.getparent())
            case _ if name in _UNSEEN:
                return ""
            case _ if name in _CHARACTERS:
                return _CHARACTERS[name]
            case "p":
                return self.paragraph(element)
            case "tr":
                return table_row(self._cells(element)) + "\n"
            case "d":
                ends = zip(("dPr/begChr", "dPr/endChr", "dPr/sepChr"), "()|", strict=True)
                left, right, between = (attribute(first(element, p), default=c) for p, c in ends)
                return left + between.join(map(self.inside, every(element, "e"))) + right
            case "mr" | "eqArr":
                return f"({', '.join(map(self.inside, every(element, 'e')))})"
            case "nary":
                return attribute(first(element, "naryPr/chr"), default="∫") + self.inside(element)
            case "acc" | "bar":
                sign = "\u0302" if name == "acc" else "\u0305"
                return self.inside(element) + attribute(first(element, "*/chr"), default=sign)
            case "grpSp":
                inner = self.inside(element)
                return inner and f"{noted('group', inner)}\n"
        if drawn := self._drawing(name, element):
            return drawn if _in_run(element) and "\n" not in drawn else f"{drawn}\n"
        inner = self.inside(element)
        if name in _LABELS and inner.strip():
            return noted(_LABELS[name], inner)
        return _AROUND[name].format(inner) if name in _AROUND and inner else inner

    def paragraph(self, element: Element) -> str:
        text = self.inside(element)
        return f"{drawing_label(element)}{text}\n" if text.strip() else ""

    def _cells(self, row: Element) -> Iterator[str]:
        yield from [""] * min(_MOST_COLUMNS, int(attribute(first(row, "trPr/gridBefore")) or 0))
        for cell in row.iter("{*}tc"):
            if next(cell.iterancestors("{*}tr")) is not row:
                continue
            text, merge = self.inside(cell).strip(), first(cell, "tcPr/vMerge")
            if (change := first(cell, "tcPr/cellDel")) is not None:
                text = noted(by("deleted", attribute(change, "author")), text)
            # Word leaves out the cells that a wide one covers, and PowerPoint keeps them.
            omitted = int(attribute(first(cell, "tcPr/gridSpan")) or 1) - 1
            width = int(cell.get("gridSpan", omitted + 1))
            if is_on(cell, "vMerge") or (merge is not None and attribute(merge) != "restart"):
                text = f"{text} [merged with above]"
            yield f"{text} [spans {width} columns]" if width > 1 else text
            yield from [""] * min(_MOST_COLUMNS, omitted)

    def _drawing(self, name: str, element: Element) -> str:
        match name:
            case "pic":
                kinds = (_NAMED.get(name_of(each)) for each in every(element, "*/nvPr/*"))
                return noted(next(filter(None, kinds), "picture"), _description(element))
            case "imagedata":
                return noted(
                    "picture", element.getparent().get("alt") or attribute(element, "title")
                )
            case "textpath" if element.get("string"):
                return noted("text art", element.get("string"))
            case "chart":
                return _chart(self.part.follow(element))
            case "relIds":
                data = self.part.follow(element, "dm")
                texts = (Markup(data).inside(each) for each in every(data.root, "ptLst/pt/t"))
                return noted("diagram", "".join(texts))
            case "OLEObject" | "oleObj" | "oleObject" | "control" | "altChunk":
                kinds = (attribute(element, key) for key in ("ProgID", "progId", "name"))
                return noted("embedded object, not shown", next(filter(None, kinds), ""))
            case "contentPart":
                return noted(_NAMED[name])
            case "graphicData" if not re.search("Shape|Group|Canvas|table", element.get("uri", "")):
                return self.inside(element).strip() or noted("drawing", _description(element))
        return ""


def _in_run(element: Element) -> bool:
    return next(element.iterancestors("{*}r"), None) is not None


def _description(drawing: Element) -> str:
    """Its alternative text, or else its name."""
    frames = [drawing, *drawing.iterancestors("{*}inline", "{*}anchor", "{*}graphicFrame")][:2]
    found = [first(frame, path) for frame in frames for path in ("docPr", "*/cNvPr")]
    texts = (attribute(each, key) for key in ("descr", "title", "name") for each in found)
    return on_one_line(next(filter(None, texts), ""))


def _chart(part: Part) -> str:
    """Its kind, titles and labels, and the values that it has stored, a row for each series."""
    plots = (name_of(each) for each in every(part.root, "chart/plotArea/*"))
    kinds = dict.fromkeys(name.removesuffix("Chart") for name in plots if name.endswith("Chart"))
    titles = map(_words, every(part.root, ".//title") + every(part.root, ".//dLbl//rich"))
    rows, categories = [], None
    for series in every(part.root, ".//ser"):
        across = _points(first(series, "cat")) or _points(first(series, "xVal"))
        if across and across != categories:
            rows.append(table_row(["", *(categories := across)]))
        if values := _points(first(series, "val")) or _points(first(series, "yVal")):
            rows.append(table_row([_words(first(series, "tx")), *values]))
    label = f"{' and '.join(kinds)} chart".strip()
    shapes = part.related("chartUserShapes")
    rows += lines_of(Markup(shapes).inside(shapes.root))
    return "\n".join([noted(label, "; ".join(filter(None, titles))), *rows])


def _words(element: Element) -> str:
    texts = every(element, ".//t") or every(element, ".//v")
    return on_one_line("".join(each.text or "" for each in texts))


def _points(source: Element) -> list[str]:
    code, points = first(source, ".//formatCode"), dict[int, str]()
    for point in every(source, ".//pt"):
        value = _words(point)
        if code is not None and re.fullmatch(r"-?[\d.]+(?:[eE][-+]?\d+)?", value):
            value = formatted(float(value), code.text or "")
        # Categories can have several levels, the innermost first.
        index = int(point.get("idx", 0))
        points[index] = f"{value} {points.get(index, '')}".strip()
    return [points.get(index, "") for index in range(max(points, default=-1) + 1)]
