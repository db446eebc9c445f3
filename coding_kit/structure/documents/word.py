"""A Word file's lines: headers and footers, then the body with its notes and changes in place."""

import re
from collections import ChainMap, Counter
from copy import copy
from functools import cache

from coding_kit.structure.documents.list_numbers import WordLists, spelled
from coding_kit.structure.documents.markup import (
    HEADING,
    Markup,
    by,
    lines_of,
    looks_of,
    mark_of,
    noted,
)
from coding_kit.structure.documents.package import (
    Element,
    Part,
    attribute,
    every,
    first,
    is_on,
    name_of,
)
from coding_kit.structure.documents.symbol_fonts import sign

_CHANGES = {"ins": "inserted", "del": "deleted", "moveTo": "moved here", "moveFrom": "moved away"}
_NOTES = ("footnote", "endnote", "comment")
_LINK_FIELD = re.compile(r'\s*HYPERLINK\s+"([^"]+)"')


def sections(main: Part) -> list[list[str]]:
    word = _Word(main)
    return [lines_of(word.margins() + word.inside(main.root))]


class _Word(Markup):
    def __init__(self, main: Part) -> None:
        super().__init__(main)
        styles = every(main.related("styles").root, "style")
        self._styles = {attribute(style, "styleId"): style for style in styles}
        self._inherited, self._looks = cache(self._from_style), cache(self._looks_of_style)
        # Of the paragraph that is being read.
        self._style = ""
        self._lists = WordLists(main.related("numbering").root)
        self._counts = Counter[str]()
        parts = {kind: main.related(f"{kind}s") for kind in _NOTES}
        self._notes = {
            (kind, attribute(note, "id")): (part, note)
            for kind, part in parts.items()
            for note in every(part.root, kind)
        }

    def _of(self, part: Part, element: Element) -> str:
        """The text of an element of another part, which has its own links and pictures."""
        other = copy(self)
        other.part = part
        return "\n".join(lines_of(other.inside(element)))

    def margins(self) -> str:
        root, settings = self.part.root, self.part.related("settings").root
        shown = {
            "first": any(is_on(each, default=True) for each in root.iter("{*}titlePg")),
            "even": is_on(first(settings, "evenAndOddHeaders"), default=True),
        }
        rows = []
        for reference in root.iter("{*}headerReference", "{*}footerReference"):
            pages, part = attribute(reference, "type"), self.part.follow(reference)
            if shown.get(pages, True) and (text := self._of(part, part.root)):
                label = (f"{pages} page " if pages in shown else "") + name_of(reference)[:6]
                rows.append(f"{noted(label, text)}\n")
        return "".join(dict.fromkeys(rows))

    def mark(self, element: Element) -> str:
        match name := name_of(element):
            case "r":
                own = first(element, "rPr")
                styled = self._looks(self._style) | self._looks(attribute(first(own, "rStyle")))
                return mark_of(styled | looks_of(own))
            case _ if name in _CHANGES:
                return _change(element)
            case "hyperlink":
                return self.link(element)
            case "fldSimple" if link := _LINK_FIELD.match(attribute(element, "instr")):
                return f"<{link[1]}>"
            case "tr":
                return "".join(_change(each) for each in every(element, "trPr/*"))
            case "sdt" if is_on(first(element, "sdtPr/showingPlcHdr"), default=True):
                return "not filled in"
        return ""

    def text(self, element: Element) -> str:
        match name := name_of(element):
            case "footnoteReference" | "endnoteReference" | "commentReference":
                return self._note(name.removesuffix("Reference"), attribute(element, "id"))
            case "instrText":
                link = _LINK_FIELD.match(element.text or "")
                return f"<{link[1]}> " if link else ""
            case "checkBox":
                states = every(element, "checked") + every(element, "default")
                return "☒" if states and is_on(states[0], default=True) else "☐"
            case "ddList":
                chosen = int(attribute(first(element, "result")) or 0)
                return "".join(map(attribute, every(element, "listEntry")[chosen : chosen + 1]))
            case "sym":
                return sign(attribute(element, "font"), int(attribute(element, "char") or "0", 16))
            case "symEx":
                return chr(int(attribute(element, "char"), 16))
        return super().text(element)

    def _note(self, kind: str, key: str) -> str:
        # Taken out, so that one that refers to itself ends.
        part, note = self._notes.pop((kind, key), (self.part, None))
        if note is None:
            return ""
        self._counts[kind] += 1
        number = spelled(self._counts[kind], "lowerRoman" if kind == "endnote" else "")
        label = by(kind, attribute(note, "author")) if kind == "comment" else f"{kind} {number}"
        return noted(label, self._of(part, note))

    def paragraph(self, element: Element) -> str:
        style = attribute(first(element, "pPr/pStyle"))

        def setting(path: str) -> str:
            return attribute(first(element, path)) or self._inherited(style, path)

        label, depth = "", min(8, int(setting("pPr/numPr/ilvl") or 0))
        is_gone = every(element, "pPr/rPr/del") or every(element, "pPr/rPr/moveFrom")
        # An empty paragraph that only ends a section is no item.
        is_break = len(element) == 1 and every(element, "pPr/sectPr")
        if (list_id := setting("pPr/numPr/numId")) and not is_gone and not is_break:
            label = self._lists.label(list_id, depth)
        outer, self._style = self._style, style
        text, self._style = self.inside(element), outer
        if not text.strip() and label in ("", "- "):
            return ""
        named = re.fullmatch(r"(?i)heading (\d)|title", self._inherited(style, "name"))
        level = int(named[1] or 1) if named else int(setting("pPr/outlineLvl") or 9) + 1
        if level < 10:
            return f"{HEADING}{'#' * level} {label}{text.lstrip()}\n"
        return f"{'  ' * depth if label else ''}{label}{text}\n"

    def _lineage(self, key: str) -> list[Element]:
        """A style, then each that it is based on."""
        styles = []
        while (style := self._styles.get(key)) is not None and style not in styles:
            styles.append(style)
            key = attribute(first(style, "basedOn"))
        return styles

    def _from_style(self, key: str, path: str) -> str:
        return next(filter(None, (attribute(first(s, path)) for s in self._lineage(key))), "")

    def _looks_of_style(self, key: str) -> dict[str, bool]:
        return dict(ChainMap(*(looks_of(first(style, "rPr")) for style in self._lineage(key))))


def _change(element: Element) -> str:
    label = _CHANGES.get(name_of(element))
    return by(label, attribute(element, "author")) if label else ""
