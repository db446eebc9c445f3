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

_HEADER = re.compile(rb"(?:--- |\+\+\+ )(?:[a-z]/)?(?!/dev/null)([^\t\n]+)")
_LONE_CR = re.compile(rb"\r(?!\n|\Z)")
_BLAME = re.compile(rb".*? \d+\) ")
_GREP_SEPARATOR = re.compile(rb"[:\0-]")


def readable(
    view: GitView, note: Callable[[str], None], blocks: Iterable[bytes]
) -> Iterator[bytes]:
    """The output of a command that only looks, and so redraws no line."""
    assert view.command and view.used
    command, repository, project = view.command, view.used, view.git.folder.project
    encodings = Encodings(project)

    @cache
    def encoding_of(path: Path) -> text.Encoding | None:
        """None if it is binary, or no file of the project's."""
        if path.is_dir() or not project.holding(Path(os.path.realpath(path))):
            return None
        return encodings.of(project.relative(path), read_small(path))

    @cache
    def is_stored_as_utf8(path: Path) -> bool:
        said = repository.text("check-attr", "working-tree-encoding", "--", str(path))
        return not said.endswith(("unspecified\n", "unset\n"))

    @cache
    def note_once(path: Path) -> None:
        note(str(Message("git_run.not_utf8", name=printable(project.relative(path)))))

    def as_utf8(content: bytes, path: Path, is_of_file: bool) -> bytes:
        has_strays, path = text.has_strays(text.UTF8.marked(content)), Path(os.path.normpath(path))
        found = encoding_of(path) if has_strays or is_of_file else None
        if found and found.unit == 1 and found.codec != text.UTF8.codec:
            # Many a short line of GBK is also valid UTF-8.
            if has_strays or not is_stored_as_utf8(path):
                return found.decode(content).encode()
        elif found and has_strays:
            note_once(path)
        return text.UTF8.decode(content).encode() if has_strays else content

    # Until a diff names a file, it is the last argument: `blame a.txt`, `show HEAD:a.txt`.
    last = command.plain[-1] if command.plain else ""
    path = (repository.top if ":" in last else view.cwd) / last.rpartition(":")[2]
    is_whole = command.name in ("blame", "grep") or (command.name == "show" and ":" in last)
    in_hunk = False
    for lines in _whole_lines(blocks):
        converted = []
        for line in lines:
            in_hunk = line[:1] in (b"@+- \\" if in_hunk else b"@") and not is_whole
            if not (in_hunk or is_whole) and (header := _HEADER.match(line)):
                path = repository.top / _name(header[1])
            elif not line.isascii():
                start = 0
                if command.name == "grep":
                    path, start = _grepped(view.cwd, line) or (path, 0)
                elif command.name == "blame" and (lead := _BLAME.match(line)):
                    start = lead.end()
                line = line[:start] + as_utf8(line[start:], path, in_hunk or is_whole)
            if b"\r" in line:
                line = _LONE_CR.sub(b"\n" + (line[:1].strip(b"@\\") if in_hunk else b""), line)
            converted.append(line)
        yield b"".join(converted)


def _name(spelled: bytes) -> str:
    """On Windows, `os.fsdecode` fails at what is not UTF-8."""
    return spelled.replace(b"\0", b"").decode(errors="surrogateescape")


def _grepped(cwd: Path, line: bytes) -> tuple[Path, int] | None:
    """The file that the line starts with, perhaps after a revision, and where its name ends."""
    for separator in _GREP_SEPARATOR.finditer(line, 0, 500):
        if os.path.isfile(path := cwd / _name(line[: separator.start()].rpartition(b":")[2])):
            return path, separator.end()
    return None


def _whole_lines(blocks: Iterable[bytes]) -> Iterator[list[bytes]]:
    held = b""
    for block in blocks:
        *lines, held = (held + block).split(b"\n")
        yield [line + b"\n" for line in lines]
        if len(held) > limits.MB:
            yield [held]
            held = b""
    yield [held]
