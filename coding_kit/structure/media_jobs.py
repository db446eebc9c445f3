"""Decode an image, a PDF or a document, in a child process, into rows that marshal can send.

A problem is the end of a kind, `media.it_…`, and its fields. Importing Message would slow a read.
"""

import io
import os
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING

import psutil

from coding_kit.base import limits

if TYPE_CHECKING:
    from PIL.Image import Image

# Pillow hands some other formats to outside programs.
_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF", "ICO", "AVIF")
_JPEG_QUALITIES = (85, 65, 45, 25, 10)
_PASSWORD_ERRORS = (4, 5)
_MOST_PAGES = 100
# As far back as a private key can begin.
_KEY_LINES, _KEY_CHARS = 110, 20_000


@cache
def _exit_above(memory: int) -> None:
    """By watching, as macOS and Windows have no such limit. The decoders release the GIL."""

    def watch() -> None:
        process = psutil.Process()
        while process.memory_info().rss < memory:
            time.sleep(0.02)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def image(data: bytes, memory: int, part: int) -> list[object]:
    """Format, size, frames, the number of parts, this part's number and box, the size shown, media
    type and bytes; or only a problem.
    """
    _exit_above(memory)
    from PIL import Image, ImageOps

    Image.MAX_IMAGE_PIXELS, side = None, limits.IMAGE_SIDE
    try:
        opened = Image.open(io.BytesIO(data), formats=_FORMATS)
        kind, (width, height) = opened.format, opened.size
        # A JPEG can be decoded at a fraction of its size.
        opened.draft(None, (side, side))
        if opened.width * opened.height > limits.IMAGE_PIXELS:
            return [("pixels", {"width": width, "height": height, "most": limits.IMAGE_PIXELS})]
        frames, stored = getattr(opened, "n_frames", 1), opened.size
        ImageOps.exif_transpose(opened, in_place=True)
        if opened.size != stored:
            width, height = height, width
        boxes = _parts(width, height)
        part = min(len(boxes), _range(part, 0, len(boxes)).start)
        left, top, right, bottom = (edge * opened.width / width for edge in boxes[part - 1])
        cut = opened.crop((left, top, right, bottom)) if len(boxes) > 1 else opened
        picture = _in_eight_bits(cut)
        picture.thumbnail((side, side))
        encoded = _encoded(picture, is_photo=kind in ("JPEG", "MPO"))
    # Pillow's decoders raise many kinds.
    except Exception:
        return [("undecodable", {})]
    return [
        kind,
        (width, height),
        frames,
        len(boxes),
        part,
        boxes[part - 1],
        picture.size,
        *encoded,
    ]


def _parts(width: int, height: int) -> list[tuple[int, int, int, int]]:
    """An image stays whole unless its length alone would shrink it to under half."""
    if width > height:
        return [(top, left, bottom, right) for left, top, right, bottom in _parts(height, width)]
    length = max(width, limits.IMAGE_SIDE)
    if height <= 2 * length:
        return [(0, 0, width, height)]
    # They overlap, so that each line of text is whole in one.
    overlap = length // 32
    tops = range(0, height - overlap, length - overlap)
    return [(0, top, width, min(height, top + length)) for top in tops]


def _in_eight_bits(picture: "Image") -> "Image":
    if picture.mode.startswith(("I", "F")):
        picture = picture.convert("F")
        brightest = picture.getextrema()[1]
        assert isinstance(brightest, float)
        picture = picture.point(lambda value: value * (255 / (brightest or 1)))
    mode = "RGBA" if picture.has_transparency_data else "RGB"
    picture = picture if picture.mode == mode else picture.convert(mode)
    # Such as where a photo was taken.
    picture.info = {}
    return picture


def _encoded(picture: "Image", *, is_photo: bool) -> tuple[str, bytes]:
    encodings = _encodings(picture, is_photo=is_photo)
    return next(each for each in encodings if len(each[1]) <= limits.IMAGE_BYTES)


def _encodings(picture: "Image", *, is_photo: bool) -> Iterator[tuple[str, bytes]]:
    """From the most faithful to the smallest."""
    from PIL import Image

    def saved(picture: "Image.Image", kind: str, **options: int) -> tuple[str, bytes]:
        buffer = io.BytesIO()
        picture.save(buffer, kind, **options)
        return f"image/{kind}", buffer.getvalue()

    if not is_photo:
        yield saved(picture, "png")
    flat = Image.new("RGB", picture.size, "white")
    flat.paste(picture, mask=picture if picture.mode == "RGBA" else None)
    for quality in _JPEG_QUALITIES:
        yield saved(flat, "jpeg", quality=quality)


def pdf(data: bytes, memory: int, start: int, end: int, chars: int) -> list[object]:
    """The number of pages, the first one read, their texts, the text of the page before, and a
    page's number and image, if one is needed; or only a problem. It stops once it has `chars`.
    """
    _exit_above(memory)
    import pypdfium2

    from coding_kit.structure import pdf_pages

    try:
        document = pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        return [("encrypted" if error.err_code in _PASSWORD_ERRORS else "damaged", {})]
    # Without it, a form's fields have no values.
    with suppress(pypdfium2.PdfiumError):
        document.init_forms()
    total = len(document)
    numbers = _range(start, end, total)
    texts, shown = [], None
    for number in numbers[:_MOST_PAGES]:
        text, needs_image = pdf_pages.read(document, number)
        if not shown and (needs_image or start == end):
            with suppress(pypdfium2.PdfiumError):
                page = document[number - 1]
                picture = page.render(limits.IMAGE_SIDE / max(page.get_size())).to_pil()
                shown = number, *_encoded(picture, is_photo=False)
        texts.append(text)
        if (chars := chars - len(text)) < 0:
            break
    before = pdf_pages.read(document, numbers[0] - 1)[0] if texts and numbers[0] > 1 else ""
    return [total, numbers.start, texts, before, shown]


def document(
    data: bytes, memory: int, start: int, end: int, chars: int, heading: str
) -> list[object]:
    """As `pdf`, by lines and within `heading`, but for the image. Then the last line that is
    wanted, the rows that lead the page, the kind of document and its headings.
    """
    _exit_above(memory)
    from coding_kit.structure.documents.lines import Lines
    from coding_kit.structure.documents.package import Unreadable

    try:
        lines = Lines(data)
        numbers = _range(start, end, lines.total)
        if heading:
            first, last = lines.under(heading) or (1, 0)
            numbers = range(max(first, numbers.start), min(last + 1, numbers.stop))
        texts = []
        for number in numbers:
            # One row can be many times the file's size, and the server has no limit of memory.
            texts.append(lines.line(number)[: chars + _KEY_CHARS])
            if (chars := chars - len(texts[-1]) - 1) < 0:
                break
        earlier = range(1, numbers.start)[-_KEY_LINES:] if texts else ()
        before = "\n".join(lines.line(number)[-_KEY_CHARS:] for number in earlier)
        lead = [row[:_KEY_CHARS] for row in lines.lead(numbers.start)] if texts else []
    except Unreadable as problem:
        return [problem.args]
    # zipfile, lxml and a value of the wrong form raise many kinds.
    except Exception:
        return [("damaged", {})]
    page = [lines.total, numbers.start, texts, before]
    return [*page, numbers.stop - 1, lead, lines.kind, [(n, h[:1_000]) for n, h in lines.headings]]


def _range(start: int, end: int, total: int) -> range:
    """Both count from 1, or if negative from the end."""
    first = start if start > 0 else max(1, total + start + 1)
    return range(first, min(total, end if end > 0 else total + end + 1) + 1)
