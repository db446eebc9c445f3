"""Decode an image or a PDF. These run in a child process, and give rows that marshal can send.

A problem is the end of a kind, `media.it_…`, and its fields. Importing Message would slow a read.
"""

import io
import os
import threading
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

import psutil

if TYPE_CHECKING:
    from PIL.Image import Image

# Pillow hands some other formats to outside programs.
_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF", "ICO", "AVIF")
_JPEG_QUALITIES = (85, 65, 45, 25, 10)
_PASSWORD_ERRORS = (4, 5)


def _exit_above(memory: int) -> None:
    """By watching, as macOS and Windows have no such limit. Both decoders release the GIL."""

    def watch() -> None:
        process = psutil.Process()
        while process.memory_info().rss < memory:
            time.sleep(0.02)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def image(data: bytes, memory: int, pixels: int, side: int, most: int) -> list[object]:
    """Format, size, frames, size shown, media type and at most `most` bytes; or only a problem."""
    _exit_above(memory)
    from PIL import Image, ImageOps

    Image.MAX_IMAGE_PIXELS = None
    try:
        opened = Image.open(io.BytesIO(data), formats=_FORMATS)
        kind, (width, height) = opened.format, opened.size
        # A JPEG can be decoded at a fraction of its size.
        opened.draft(None, (side, side))
        if opened.width * opened.height > pixels:
            return [("pixels", {"width": width, "height": height, "most": pixels})]
        frames, stored = getattr(opened, "n_frames", 1), opened.size
        ImageOps.exif_transpose(opened, in_place=True)
        if opened.size != stored:
            width, height = height, width
        picture = _in_eight_bits(opened)
        picture.thumbnail((side, side))
        encodings = _encodings(picture, is_photo=kind in ("JPEG", "MPO"))
        media_type, shown = next(each for each in encodings if len(each[1]) <= most)
    # Pillow's decoders raise many kinds.
    except Exception:
        return [("undecodable", {})]
    return [kind, (width, height), frames, picture.size, media_type, shown]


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


def pdf(data: bytes, memory: int, start: int, end: int, chars: int, most: int) -> list[object]:
    """The number of pages, the first one read, and the texts; or only a problem.

    It stops after `most` pages or once it has `chars`. A page that is damaged gives None.
    """
    _exit_above(memory)
    import pypdfium2

    try:
        document = pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        return [("encrypted" if error.err_code in _PASSWORD_ERRORS else "damaged", {})]
    total = len(document)
    first = start if start > 0 else max(1, total + start + 1)
    last = min(total, end if end > 0 else total + end + 1, first + most - 1)
    texts: list[str | None] = []
    for index in range(first - 1, last):
        try:
            text = document[index].get_textpage().get_text_range()
        except pypdfium2.PdfiumError:
            text = None
        texts.append(text)
        chars -= len(text or "")
        if chars < 0:
            break
    return [total, first, texts]
