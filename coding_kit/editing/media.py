"""An image, or a PDF's text, as `read_file` gives it."""

import io
import re
from typing import Any

from coding_kit.base import limits, text
from coding_kit.base.errors import Refusal
from coding_kit.base.messages import Message
from coding_kit.base.replies import Image, WithImage, count, size, take_within
from coding_kit.structure.child import Child

_IMAGE_START = re.compile(
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|BM....\0{4}|II\*\0|MM\0\*|....ftypavi[fs]",
    re.DOTALL,
)
_IMAGE_SUFFIXES = tuple(".png .jpg .jpeg .gif .webp .bmp .tif .tiff .ico .avif".split())
_PAGE_CHARS = limits.REPLY_CHARS - 1_000
_MOST_PAGES = 100

_child = Child()


def is_image(name: str, head: bytes) -> bool:
    """For a file that is not text."""
    return bool(_IMAGE_START.match(head)) or name.lower().endswith(_IMAGE_SUFFIXES)


def is_pdf(name: str, head: bytes) -> bool:
    if head.startswith(b"%PDF-"):
        return True
    return name.lower().endswith(".pdf") and (b"%PDF-" in head[:1024] or b"\0" in head)


def show_image(name: str, file: io.FileIO) -> WithImage:
    bounds = (limits.IMAGE_PIXELS, limits.IMAGE_SIDE, limits.IMAGE_BYTES)
    kind, whole, frames, shown, media_type, data = _decoded(name, file, "image", *bounds)
    words = f"{name}: {kind} image, {whole[0]}×{whole[1]}, {size(file.tell())}"
    if shown != whole:
        words += f"; shown at {shown[0]}×{shown[1]}"
    if frames > 1:
        words += f"; the first of {frames:,} frames"
    words += ". If no image follows this line, the client has dropped it."
    return WithImage(words, Image(data, media_type))


def show_pdf(name: str, file: io.FileIO, start: int, end: int, column: int) -> str:
    """`start` and `end` count pages, and `column` the characters of the first."""
    wanted = _PAGE_CHARS + column
    total, first, texts = _decoded(name, file, "pdf", start, end, wanted, _MOST_PAGES)
    if not texts:
        raise Refusal.of("media.pages", name=name, n=total)
    pages = [_page(number, body, column, first) for number, body in enumerate(texts, first)]
    rows = take_within(pages, _PAGE_CHARS)
    last = first + max(len(rows), 1) - 1
    extent = f"pages {first} to {last} of {total}"
    if not rows:
        rows = [pages[0][:_PAGE_CHARS]]
        reached = column + len(rows[0].partition("\n")[2])
        extent += f"; start_line={first}, start_column={reached} continues"
    elif last < (min(end, total) if end > 0 else total + end + bool(end)):
        extent += f"; start_line={last + 1}{f', end_line={end}' if end else ''} continues"
    elif len(rows) == total:
        extent = count(total, "page")
    return "\n".join([*rows, f"[PDF, {extent}]"])


def _page(number: int, body: str | None, column: int, first: int) -> str:
    if body is None:
        return f"[page {number} is damaged]"
    # PDFium puts U+FFFE for a hyphen that ends a line, and controls for glyphs it cannot name.
    body = re.sub("[\0-\x08\x0b-\x1f]", "", text.with_lf(body).replace("\ufffe", "-\n")).strip()
    if not body:
        return f"[page {number} has no text; it is blank or a picture]"
    return f"[page {number}]\n{body[column - 1 :] if number == first else body}"


def _decoded(name: str, file: io.FileIO, job: str, *arguments: int) -> list[Any]:
    length = file.seek(0, io.SEEK_END)
    why = Message("media.too_big", most=limits.MEDIA_FILE_BYTES)
    if length <= limits.MEDIA_FILE_BYTES:
        file.seek(0)
        seconds, memory = limits.MEDIA_SECONDS, limits.MEDIA_MEMORY_BYTES
        given = (file.readall(), memory, *arguments)
        rows = _child.run("coding_kit.structure.media_jobs", job, given, seconds)
        # A decoder does not give back the memory that it took.
        _child.stop()
        if rows and len(rows) > 1:
            return rows
        kind, fields = rows[0] if rows else ("costly", {"seconds": seconds, "memory": memory})
        why = Message(f"media.it_{kind}", **fields)
    raise Refusal.of(f"media.bad_{job}", name=name, n=length, why=why)
