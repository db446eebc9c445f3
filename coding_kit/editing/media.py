"""An image, a PDF, or a Word, Excel or PowerPoint file, as `read_file` gives it."""

import io
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from coding_kit.base import limits, text
from coding_kit.base.errors import Refusal
from coding_kit.base.messages import Message
from coding_kit.base.replies import Image, WithImage, clip, count, size, take_within
from coding_kit.structure.child import Child
from coding_kit.structure.documents import DOCUMENT_NAME

# Takes a text that is about to be cut, since half a key has no shape to be masked by.
Learn = Callable[[str], None]

_IMAGE_START = re.compile(
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|BM....\0{4}|II\*\0|MM\0\*|....ftypavi[fs]",
    re.DOTALL,
)
_IMAGE_SUFFIXES = tuple(".png .jpg .jpeg .gif .webp .bmp .tif .tiff .ico .avif".split())
_DOCUMENT_ENTRY = re.compile(rb"(?s)PK\x03\x04.{26}(?:word|xl|ppt)/")
_DROPPED = "If no image follows this line, the client has dropped it"
_LEFT_CHARS = 600
# Where a page's edge may have broken a long word, such as a key.
_WRAP = re.compile(r"\n(?:(?<=\S{16}\n)|(?<=-\n))")

_child = Child()


class Wanted(NamedTuple):
    """`start` and `end` count pages or lines, and `column` the characters of the first."""

    start: int
    end: int
    column: int
    room: int
    learn: Learn

    def fitted(self, texts: Sequence[str], first: int, last: int) -> tuple[list[str], str]:
        """Those that fit, or the start of the first, and the arguments that go on to `last`."""
        texts = [texts[0][self.column - 1 :], *texts[1:]]
        rows = take_within(texts, self.room)
        way_on = f"start_line={first + len(rows)}"
        if not rows:
            rows = [texts[0][: self.room]]
            way_on += f", start_column={self.column + self.room}"
        elif first + len(rows) > last:
            return rows, ""
        return rows, f"{way_on}{f', end_line={self.end}' if self.end else ''} continues"


def is_image(name: str, head: bytes) -> bool:
    """For a file that is not text."""
    return bool(_IMAGE_START.match(head)) or name.lower().endswith(_IMAGE_SUFFIXES)


def is_pdf(name: str, head: bytes) -> bool:
    if head.startswith(b"%PDF-"):
        return True
    return name.lower().endswith(".pdf") and (b"%PDF-" in head[:1024] or b"\0" in head)


def is_document(name: str, head: bytes | None) -> bool:
    """By its start. A file that does not exist yet, and so has none, goes by its name."""
    named = DOCUMENT_NAME.search(name)
    if head is None:
        # A web page saved as .doc or .xls opens in Office.
        return bool(named and named[1])
    if named:
        return head.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0"))
    return head.startswith(b"PK") and bool(_DOCUMENT_ENTRY.search(head, 0, text.SNIFF_BYTES))


def show_image(name: str, file: io.FileIO, part: int = 1) -> WithImage:
    kind, whole, frames, parts, number, box, shown, media_type, data = _decoded(
        name, file, "image", part
    )
    if part > parts > 1:
        raise Refusal.of("media.parts", name=name, n=parts)
    words = f"{name}: {kind} image, {whole[0]}×{whole[1]}, {size(file.tell())}"
    left, top, right, bottom = box
    if parts > 1:
        span = f"y={top} to {bottom}" if whole[1] > whole[0] else f"x={left} to {right}"
        words += f"; part {number} of {parts}, {span}"
    if shown != (right - left, bottom - top):
        words += f"; shown at {shown[0]}×{shown[1]}"
    if frames > 1:
        words += f"; the first of {frames:,} frames"
    if number < parts:
        words += f"; start_line={number + 1} continues"
    return WithImage(f"{words}. {_DROPPED}.", Image(data, media_type))


def show_pdf(
    name: str, file: io.FileIO, wanted: Wanted, masked: Callable[[str], str]
) -> str | WithImage:
    start, end, column, room, learn = wanted
    total, first, texts, before, shown = _decoded(name, file, "pdf", start, end, room + column)
    if not texts:
        raise Refusal.of("media.pages", name=name, n=total)
    learn(whole := "\n".join([before, *texts]))
    learn(_WRAP.sub("", whole))
    drawn = texts[shown[0] - first] if shown else ""
    labels = [page.partition("\n")[0] for page in texts]
    # A page's first line is its label, which a column does not count.
    texts[0] = texts[0].partition("\n")[2]
    wanted_last = min(end, total) if end > 0 else total + end + bool(end)
    rows, way_on = wanted.fitted(texts, first, wanted_last)
    last = first + len(rows) - 1
    notes = _extent("page", first, last, total, way_on)
    has_image = shown and shown[0] <= last and column == 1
    if (len(rows) > 1 or not has_image) and "picture" in "".join(labels[: len(rows)]):
        notes.append("a page read alone (start_line = end_line) comes with its image")
    if has_image and masked(drawn) != drawn:
        has_image = False
        notes.append(f"page {shown[0]} has no image here, since that would show a secret")
    elif has_image:
        notes.append(f"page {shown[0]} is also an image. {_DROPPED}")
    reply = "\n".join(filter(None, [labels[0], *rows, f"[PDF, {'; '.join(notes)}]"]))
    return WithImage(reply, Image(shown[2], shown[1])) if has_image else reply


def show_document(
    name: str, file: io.FileIO, wanted: Wanted, symbol: str = "", *, outline: bool = False
) -> str | None:
    """Only what is under the heading `symbol`, if given. None for a zip that is no document."""
    start, end, column, room, learn = wanted
    chars = 0 if outline else room + column
    try:
        found = _decoded(name, file, "document", start, end, chars, symbol)
    except Refusal:
        if DOCUMENT_NAME.search(name):
            raise
        return None
    total, first, texts, before, last, lead, kind, headings = found
    if not total:
        return f"[{kind}, with no text]"
    if symbol and not texts:
        raise Refusal.of("media.no_heading", name=name, symbol=clip(symbol, 80))
    if not texts:
        raise Refusal.of("media.lines", name=name, n=total)
    learn("\n".join([*lead, before, *texts, *(heading for _, heading in headings)]))
    if outline:
        listed = [f"{at} {clip(heading, 200)}" for at, heading in headings if first <= at <= last]
        rows = take_within(listed, room)
        more = [f"[start_line={row.split()[0]} continues]" for row in listed[len(rows) :][:1]]
        return "\n".join([f"{name}: {count(total, 'line')}", *rows, *more])
    lead = [clip(row, room // 10) for row in lead]
    room -= sum(map(len, lead)) + _LEFT_CHARS
    wanted = wanted._replace(room=room, end=last if symbol else end)
    rows, way_on = wanted.fitted(texts, first, last)
    after = first + len(rows)
    notes = _extent("line", first, after - 1, total, way_on)
    ahead = [f"{at} {clip(heading, 60)}" for at, heading in headings if after <= at <= last]
    if named := take_within(ahead, _LEFT_CHARS - 100):
        unnamed = len(ahead) - len(named)
        rest = f" and {unnamed:,} more, in the outline" if unnamed else ""
        notes.append(f"still to come, by line: {', '.join(named)}{rest}")
    return "\n".join([*lead, *rows, f"[{kind}, {'; '.join(notes)}]"])


def _extent(unit: str, first: int, last: int, total: int, way_on: str) -> list[str]:
    shown = f"{unit}s {first} to {last} of {total}"
    if way_on:
        return [shown, way_on]
    return [count(total, unit) if (first, last) == (1, total) else shown]


def _decoded(name: str, file: io.FileIO, job: str, *arguments: int | str) -> list[Any]:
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
