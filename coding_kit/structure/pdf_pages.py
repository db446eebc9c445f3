"""A PDF page's text, with what its form fields and comments hold. It runs in the child process."""

import ctypes
import re
from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import Any

import pypdfium2
from pypdfium2 import raw

_RIGHT_TO_LEFT = "\u0590-\u065f\u066e-\u06ef\u06fa-\u08ff\ufb1d-\ufdff\ufe70-\ufefc"
_RIGHT_LETTER = re.compile(f"[{_RIGHT_TO_LEFT}]")
_LEFT_LETTER = re.compile(rf"[^\W\d_{_RIGHT_TO_LEFT}]")
_LEFT = _LEFT_LETTER.pattern
# What keeps its own direction within a line of the other.
_LEFT_RUN = re.compile(rf"{_LEFT}(?:[^{_RIGHT_TO_LEFT}]*[^\W{_RIGHT_TO_LEFT}])?|\d(?:[.,:/-]?\d)*")
_RIGHT_RUN = re.compile(rf"[{_RIGHT_TO_LEFT}](?:(?:(?!{_LEFT}).)*[{_RIGHT_TO_LEFT}])?")
# PDFium gives these for glyphs that it cannot name.
_CONTROLS = re.compile("[\0-\x08\x0b-\x1f]")
_WORD = re.compile(r"\S+")
# A scan can carry a stamp or a page number as text.
_SCAN_CHARS = 200
# A smaller picture is a logo. A plot can have millions of objects.
_FIGURE_SHARE, _MOST_OBJECTS = 0.04, 5_000
_MARKS = {
    raw.FPDF_ANNOT_HIGHLIGHT: "highlight",
    raw.FPDF_ANNOT_UNDERLINE: "underline",
    raw.FPDF_ANNOT_SQUIGGLY: "underline",
    raw.FPDF_ANNOT_STRIKEOUT: "strikeout",
    raw.FPDF_ANNOT_REDACT: "marked for redaction",
    raw.FPDF_ANNOT_INK: "ink",
    raw.FPDF_ANNOT_STAMP: "stamp",
    raw.FPDF_ANNOT_FILEATTACHMENT: "attached file",
}


def read(document: Any, number: int) -> tuple[str, bool]:
    """A line that labels the page, and its text; and whether that is not enough to know it."""
    try:
        return _read(document, number)
    except pypdfium2.PdfiumError:
        return f"[page {number} is damaged]", False


def _read(document: Any, number: int) -> tuple[str, bool]:
    page = document[number - 1]
    layer = page.get_textpage()
    body, remark, share = layer.get_text_range(), "", _share_of_pictures(page)
    if _RIGHT_LETTER.search(body):
        body, remark = _in_reading_order(layer), ": right-to-left, so its order may be off"
    elif not _CONTROLS.sub("", body).strip() and raw.FPDFPage_CountObjects(page):
        remark = " is a picture"
    elif len(body) < _SCAN_CHARS and share > 0.5:
        remark = " is mostly a picture"
    rows = [body.strip(), *_annotations(document, page, layer)]
    if number == 1:
        files = map(document.get_attachment, range(document.count_attachments()))
        rows += [f"[attached file: {file.get_name()}]" for file in files]
        if document.get_formtype() == raw.FORMTYPE_XFA_FULL:
            rows.append("[this is an XFA form, whose fields only Adobe's reader shows]")
    # PDFium puts U+FFFE for a hyphen that ends a line.
    body = re.sub(r"\r\n?", "\n", "\n".join(filter(None, rows))).replace("\ufffe", "-\n")
    body = _CONTROLS.sub("", body).strip()
    other = " has a picture" if share > _FIGURE_SHARE else "" if body else " is blank"
    label = f"[page {number}{remark or other}]"
    return f"{label}\n{body}".strip(), bool(remark)


def _share_of_pictures(page: Any) -> float:
    (width, height), objects = page.get_size(), islice(page.get_objects(), _MOST_OBJECTS)
    boxes = (each.get_bounds() for each in objects if each.type == raw.FPDF_PAGEOBJ_IMAGE)
    return float(sum((c - a) * (d - b) for a, b, c, d in boxes) / (width * height or 1))


def _in_reading_order(layer: Any) -> str:
    """PDFium turns some right-to-left words and not others, so a line goes by where letters lie."""
    letters = "".join(chr(raw.FPDFText_GetUnicode(layer, n)) for n in range(layer.count_chars()))
    return re.sub(r"[^\r\n]+", partial(_line, layer), letters)


def _line(layer: Any, line: re.Match[str]) -> str:
    rightward = len(_RIGHT_LETTER.findall(line[0]))
    if not rightward or 0.5 < raw.FPDFText_GetCharAngle(layer, line.start()) < 5.8:
        return line[0]

    def middle(index: int) -> float:
        return float(sum(layer.get_charbox(index, loose=True)[::2]))

    def turned(run: str) -> str:
        return _LEFT_RUN.sub(lambda found: found[0][::-1], run)[::-1]

    # Spaces have no place of their own.
    spans = (word.span() for word in _WORD.finditer(line.string, *line.span()))
    words = sorted((sorted(range(*span), key=middle) for span in spans), key=lambda w: middle(w[0]))
    seen = " ".join("".join(line.string[index] for index in word) for word in words)
    if rightward < len(_LEFT_LETTER.findall(seen)):
        return _RIGHT_RUN.sub(lambda found: turned(found[0]), seen)
    # Some files name a bracket by its shape, which is mirrored.
    return re.sub(r"\A([^()]*)\)([^()]*)\(", r"\1(\2)", turned(seen))


def _annotations(document: Any, page: Any, layer: Any) -> list[str]:
    rows = []
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        kind, said = raw.FPDFAnnot_GetSubtype(annotation), ""
        if kind == raw.FPDF_ANNOT_WIDGET:
            said = _field(document.formenv, annotation)
        elif kind not in (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP):
            said = _comment(annotation, kind, layer)
        is_hidden = raw.FPDFAnnot_GetFlags(annotation) & raw.FPDF_ANNOT_FLAG_HIDDEN
        rows.append(said and f"[{'hidden ' if is_hidden else ''}{said}]")
        raw.FPDFPage_CloseAnnot(annotation)
    # A group of radio buttons says the same with each.
    return list(dict.fromkeys(rows))


def _field(form: Any, widget: Any) -> str:
    kind = raw.FPDFAnnot_GetFormFieldType(form, widget) if form else -1
    if kind == raw.FPDF_FORMFIELD_PUSHBUTTON:
        return ""
    # A field that the file's own list of fields lacks is still shown.
    name, value = _entry(widget, b"T"), _entry(widget, b"V")
    if kind >= 0:
        name = _string(raw.FPDFAnnot_GetFormFieldName, form, widget)
        value = _string(raw.FPDFAnnot_GetFormFieldValue, form, widget)
    if kind in (raw.FPDF_FORMFIELD_COMBOBOX, raw.FPDF_FORMFIELD_LISTBOX):
        options = range(raw.FPDFAnnot_GetOptionCount(form, widget))
        chosen = (n for n in options if raw.FPDFAnnot_IsOptionSelected(form, widget, n))
        value = (
            ", ".join(_string(raw.FPDFAnnot_GetOptionLabel, form, widget, n) for n in chosen)
            or value
        )
    elif kind == raw.FPDF_FORMFIELD_SIGNATURE and raw.FPDFAnnot_HasKey(widget, b"V"):
        value = "signed"
    elif value and raw.FPDFAnnot_GetFormFieldFlags(form, widget) & raw.FPDF_FORMFLAG_TEXT_PASSWORD:
        value = "a password, not shown"
    if (tip := _entry(widget, b"TU")) and tip != name:
        name += f" ({tip})"
    return f"field {name}: {value}" if value else f"field {name} is empty"


def _comment(annotation: Any, kind: int, layer: Any) -> str:
    said, author, marked = _entry(annotation, b"Contents"), _entry(annotation, b"T"), []
    for index in range(raw.FPDFAnnot_CountAttachmentPoints(annotation)):
        quad = raw.FS_QUADPOINTSF()
        raw.FPDFAnnot_GetAttachmentPoints(annotation, index, quad)
        across, up = (quad.x1, quad.x2, quad.x3), (quad.y1, quad.y2, quad.y3)
        marked += layer.get_text_bounded(min(across), min(up), max(across), max(up)).split()
    label = _MARKS.get(kind, "comment" if said else "drawn mark")
    label += (f' on "{" ".join(marked)}"' if marked else "") + (f" by {author}" if author else "")
    return f"{label}: {said}" if said else label


def _entry(annotation: Any, key: bytes) -> str:
    return _string(raw.FPDFAnnot_GetStringValue, annotation, key)


def _string(getter: Callable[..., int], *arguments: object) -> str:
    """Such a function gives the length that it needs, and then fills a buffer with UTF-16."""
    buffer = ctypes.create_string_buffer(length := getter(*arguments, None, 0))
    getter(*arguments, ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), length)
    return buffer.raw[:-2].decode("utf-16-le", "replace").strip()
