"""Git prints a file's bytes as they are. This gives them as the file tools would."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path

from coding_kit.base import limits, text
from coding_kit.base.messages import Message
from coding_kit.base.replies import printable
from coding_kit.git.view import GitView
from coding_kit.workspace.disk import read_small
from coding_kit.workspace.encodings import Encodings

_HEADER = re.compile(rb"(?:--- a|\+\+\+ b)/([^\t\n]+)")
_LONE_CR = re.compile(rb"\r(?!\n|\Z)")


def readable(
    view: GitView, note: Callable[[str], None], blocks: Iterable[bytes]
) -> Iterator[bytes]:
    """The output of a command that only looks, and so redraws no line."""
    assert view.command and view.used
    command, project = view.command, view.git.folder.project
    encodings = Encodings(project)

    @cache
    def encoding_of(path: Path) -> text.Encoding:
        name, found = project.relative(path), None
        if project.holding(Path(os.path.realpath(path))):
            found = encodings.of(name, read_small(path))
        if found and found.unit == 1 and found.codec != text.UTF8.codec:
            return found
        note(str(Message("git_run.not_utf8", name=printable(name))))
        return text.UTF8

    # Until a diff names a file, it is the last argument: `blame a.txt`, `show HEAD:a.txt`.
    last = command.plain[-1] if command.plain else ""
    path = (view.used.top if ":" in last else view.cwd) / last.rpartition(":")[2]
    is_diff = False
    for lines in _whole_lines(blocks):
        converted = []
        for line in lines:
            if header := _HEADER.match(line):
                path, is_diff = view.used.top / os.fsdecode(header[1]), True
            if not line.isascii() and text.has_strays(text.UTF8.marked(line)):
                if command.name == "grep":
                    path = view.cwd / os.fsdecode(line.partition(b":")[0].replace(b"\0", b""))
                line = encoding_of(Path(os.path.normpath(path))).decode(line).encode()
            if b"\r" in line:
                sign = line[:1] if is_diff and line[:1] in b"+- " else b""
                line = _LONE_CR.sub(b"\n" + sign, line)
            converted.append(line)
        yield b"".join(converted)


def _whole_lines(blocks: Iterable[bytes]) -> Iterator[list[bytes]]:
    held = b""
    for block in blocks:
        *lines, held = (held + block).split(b"\n")
        yield [line + b"\n" for line in lines]
        if len(held) > limits.MB:
            yield [held]
            held = b""
    yield [held]
