"""The numbers and bullets of lists, which a file does not store, so they are counted."""

import re

from coding_kit.structure.documents.package import Element, attribute, every, first, is_on

_ROMAN = (
    *((1000, "m"), (900, "cm"), (500, "d"), (400, "cd"), (100, "c"), (90, "xc")),
    *((50, "l"), (40, "xl"), (10, "x"), (9, "ix"), (5, "v"), (4, "iv"), (1, "i")),
)
_SERIES = {
    "decimalEnclosedCircle": "①②③④⑤⑥⑦⑧⑨⑩⑪⑫⑬⑭⑮⑯⑰⑱⑲⑳",
    "ideographTraditional": "甲乙丙丁戊己庚辛壬癸",
    "russianLower": "абвгдежзиклмнопрстуфхцчшщыэюя",
    "russianUpper": "АБВГДЕЖЗИКЛМНОПРСТУФХЦЧШЩЫЭЮЯ",
}
_DRAWING_STYLES = {
    "alphaLc": "lowerLetter",
    "alphaUc": "upperLetter",
    "romanLc": "lowerRoman",
    "romanUc": "upperRoman",
}
_DRAWING_ENDS = {"ParenBoth": "({})", "ParenR": "{})", "Plain": "{}"}


def spelled(number: int, style: str) -> str:
    """In one of Word's styles. One that is not known here gives digits."""
    if style in ("upperLetter", "upperRoman"):
        return spelled(number, style.replace("upper", "lower")).upper()
    if style == "lowerLetter" and 0 < number < 1_000:
        return chr(ord("a") + (number - 1) % 26) * ((number + 25) // 26)
    if style == "lowerRoman" and 0 < number < 4_000:
        value, letters = next(each for each in _ROMAN if each[0] <= number)
        return letters + (spelled(number - value, style) if number > value else "")
    if re.match("(chinese|japanese|taiwanese)Counting", style) and 0 < number < 100:
        digits, (tens, ones) = ["", *"一二三四五六七八九"], divmod(number, 10)
        return (digits[tens] if tens > 1 else "") + ("十" if tens else "") + digits[ones]
    if 0 < number <= len(_SERIES.get(style, "")):
        return _SERIES[style][number - 1]
    return {"none": "", "decimalZero": f"{number:02}"}.get(style, str(number))


class WordLists:
    def __init__(self, numbering: Element) -> None:
        self._lists = {attribute(each, "numId"): each for each in every(numbering, "num")}
        self._designs = {
            attribute(each, "abstractNumId"): each for each in every(numbering, "abstractNum")
        }
        # Lists of one design count together, unless one restarts as it begins.
        self._counts: dict[Element, dict[int, int]] = {}
        self._begun: set[tuple[str, int]] = set()

    def label(self, list_id: str, depth: int) -> str:
        """Counts a paragraph, and gives what stands before its text."""
        own = self._lists.get(list_id)
        design = self._designs.get(attribute(first(own, "abstractNumId")))
        if style := attribute(first(design, "numStyleLink")):
            linked = (
                d for d in self._designs.values() if attribute(first(d, "styleLink")) == style
            )
            design = next(linked, design)
        levels = {
            int(attribute(each, "ilvl") or 0): each
            for each in every(design, "lvl") + every(own, "lvlOverride/lvl")
        }
        if depth not in levels:
            return ""

        def start(level: int) -> int:
            overrides = (o for o in every(own, "lvlOverride") if attribute(o, "ilvl") == str(level))
            restart = attribute(first(next(overrides, None), "startOverride"))
            if restart and (list_id, level) not in self._begun:
                self._begun.add((list_id, level))
                counts.pop(level, None)
            return int(restart or attribute(first(levels.get(level), "start")) or 0)

        def number(found: re.Match[str]) -> str:
            level = int(found[1]) - 1
            style = attribute(first(levels.get(level), ".//numFmt"))
            is_legal = is_on(first(levels[depth], "isLgl"), default=True)
            return spelled(counts.get(level, 1), "" if is_legal else style)

        counts = self._counts.setdefault(design, {})
        for level in range(depth + 1):
            begin = start(level)
            counts[level] = counts[level] + (level == depth) if level in counts else begin
        for level in [level for level in counts if level > depth]:
            if depth < int(attribute(first(levels.get(level), "lvlRestart")) or level):
                del counts[level]
        if attribute(first(levels[depth], "numFmt")) == "bullet":
            return "- "
        label = re.sub(r"%(\d)", number, attribute(first(levels[depth], "lvlText")))
        return label and f"{label} "


def drawing_label(paragraph: Element) -> str:
    """The indentation, and the number or bullet, of a paragraph on a slide or in a shape."""
    depth, numbering = _depth(paragraph), first(paragraph, "pPr/buAutoNum")
    if numbering is None:
        return "  " * depth + ("" if first(paragraph, "pPr/buChar") is None else "- ")
    number, kind = int(numbering.get("startAt", 1)), numbering.get("type", "")
    for earlier in paragraph.itersiblings("{*}p", preceding=True):
        if _depth(earlier) <= depth and first(earlier, "r") is not None:
            other = first(earlier, "pPr/buAutoNum")
            if _depth(earlier) < depth or other is None or other.attrib != numbering.attrib:
                break
            number += 1
    form = next((form for end, form in _DRAWING_ENDS.items() if kind.endswith(end)), "{}.")
    return f"{'  ' * depth}{form.format(spelled(number, _DRAWING_STYLES.get(kind[:7], '')))} "


def _depth(paragraph: Element) -> int:
    return min(8, int(attribute(first(paragraph, "pPr"), "lvl") or 0))
