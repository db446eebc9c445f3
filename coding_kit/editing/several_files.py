"""read_file's `paths`: several files in one reply, each under its name."""

import json
import os
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from coding_kit import grants
from coding_kit.base import limits
from coding_kit.base.errors import Refusal
from coding_kit.base.replies import WithImage, clip, printable, take_within
from coding_kit.workspace.project import Project

HEADING = re.compile(r"(?m)^== (.*) ==$")
_WITH_LINES = re.compile(r"(.+?):(\d{1,9})(?:-(\d{1,9}))?")
# Less would not hold one long line.
_LEAST_CHARS = 2 * limits.READ_LINE_CHARS
_LEFT_CHARS = 1_000


class Wanted(NamedTuple):
    path: str
    start: int
    end: int


def wanted(project: Project, path: str, start: int = 1, end: int = 0) -> Wanted:
    """`a.py:3-9` is those lines and `a.py:3` starts there, unless a file has that name."""
    found = _WITH_LINES.fullmatch(path)
    if not found or os.path.lexists(project.root / path):
        return Wanted(path, start, end)
    return Wanted(found[1], int(found[2]), int(found[3] or 0))


def read_each(
    project: Project, paths: Sequence[str], read: Callable[[str, int], str | WithImage], page: int
) -> str | WithImage:
    """`read` takes a path, and the characters that it may fill. One that fails spoils no other."""
    if len(paths) > limits.EDITS:
        raise Refusal.of("tool.too_many_files", n=len(paths), most=limits.EDITS)
    blocks, refusals, left = list[str](), list[Refusal](), list[str]()
    room, image = page - min(_LEFT_CHARS, page // 10), None
    for path in dict.fromkeys(paths):
        if room < min(_LEAST_CHARS, page // 4):
            left.append(path)
            continue
        heading = f"== {printable(clip(path, 200))} =="
        try:
            shown = read(path, room - len(heading) - min(300, page // 20))
        except Refusal as refusal:
            refusals.append(refusal)
            shown = f"[{refusal}]"
        text = shown.text if isinstance(shown, WithImage) else shown
        # A reply has one image. An outline fills its own page.
        if blocks and (len(text) > room or (image and isinstance(shown, WithImage))):
            left.append(path)
            continue
        image = shown.image if isinstance(shown, WithImage) else image
        blocks.append(f"{heading}\n{text}")
        room -= len(blocks[-1]) + 1
    all_failed = len(refusals) == len(blocks) and not left
    # The gate sees only the one that is raised.
    for each in refusals[1:] if all_failed else refusals:
        if each.wanted:
            grants.add_request(project, each.wanted, each.reason)
    if all_failed:
        first, rest = refusals[0], "\n".join(blocks[1:])
        raise Refusal(first.reason, wanted=first.wanted, quote=rest)
    if left:
        names = take_within((json.dumps(path, ensure_ascii=False) for path in left), _LEFT_CHARS)
        more = f" and the {len(left) - len(names)} after those" if left[len(names) :] else ""
        blocks.append(f"[No room for paths=[{','.join(names)}]{more}]")
    reply = "\n".join(blocks)
    return WithImage(reply, image) if image else reply
