"""Each `path:line` of a report, checked against the file and against what the model was shown."""

import os
import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

from coding_apps.chat.conversation import Message
from coding_apps.chat.keys import WITHHELD
from coding_apps.chat.project import NotFound, first_lines, name_of
from coding_kit.base import limits
from coding_kit.base.errors import Refusal
from coding_kit.base.replies import count
from coding_kit.editing.several_files import HEADING
from coding_kit.server.parts import Parts
from coding_kit.structure.languages import language_of

_SPAN = r"L?\d{1,9}(?:[-–]L?\d{1,9})?"
# Between backticks a path may hold spaces and brackets, or be left out for the one just cited.
_QUOTED = rf"`([^`:\n]{{0,300}}):({_SPAN}(?:, ?{_SPAN})*)(?::\d+)?`"
_BARE = rf"(?<![\w./\\:@+~-])([\w./\\@+~-]{{1,300}}):({_SPAN}(?:,{_SPAN})*)(?!\w|\.\d)"
_CITATION = re.compile(f"{_QUOTED}|{_BARE}")
# The same said another way: `a.py#L3`, `a.py, line 3` or `a.py (lines 3-9)`; `line 3 of a.py`.
_LINES_AFTER = re.compile(rf"(`?)(?:#(?=L\d)|,? \(?(?:at |on )?[Ll]ines? )({_SPAN})")
_LINES_BEFORE = re.compile(rf"\b[Ll]ines? ({_SPAN}) (?:of|in) (`[^`:\n]+(?=`)|[\w./-]*\w)")
# A search names a file as `a.py`, `a.py (2 of 9 hits)` or `a.py: total, lines 3-9`.
_AFTER_NAME = re.compile(r" \(|: |$")
_ATTACHED = re.compile(r'^<file path="(.*)">\n((?:.*\n)*?)</file>$', re.MULTILINE)
_ROW = re.compile(r"(\d+)\|(.*)")
# In a search a `-` marks a line of context, and in an outline a range.
_SEARCH_ROW = re.compile(r"(\d+)[|-](.*)")
# Enough of a line to tell that it is still the same. Other characters depend on an encoding.
_LINE_START = re.compile(r"[\t -~]{0,80}")


@dataclass(frozen=True)
class Citation:
    path: str
    first: int
    last: int

    def __str__(self) -> str:
        return f"{self.path}:{self.first}" + (f"-{self.last}" if self.last != self.first else "")


class Citations:
    def __init__(self, parts: Parts, messages: Iterable[Message]) -> None:
        self._parts = parts
        self._names = set(parts.finder.file_names())
        self._suffixes = {PurePosixPath(name).suffix for name in self._names}
        self._files: dict[str, list[str]] = {}
        # By file and line number, each text that the model was shown there.
        self._shown: dict[str, dict[int, set[str]]] = {}
        for message in messages:
            for path, rows in _ATTACHED.findall(message.context):
                self._add_shown(name_of(parts, path), rows)
            for call in message.calls:
                if call.name == "search_code" and not call.is_error:
                    self._add_hits(call.result)
                elif call.path_read:
                    self._add_shown(call.path_read, call.result)
                elif call.name == "read_file" and not call.is_error:
                    _, *files = HEADING.split(call.result)
                    for path, rows in zip(files[::2], files[1::2], strict=True):
                        self._add_shown(name_of(parts, path), rows)

    def _add_shown(self, name: str, rows: str, form: re.Pattern[str] = _ROW) -> None:
        for row in rows.split("\n"):
            if found := form.match(row):
                self._shown.setdefault(name, {}).setdefault(int(found[1]), set()).add(found[2])

    def _add_hits(self, reply: str) -> None:
        name = ""
        for row in reply.split("\n"):
            starts = [row[: found.start()] for found in _AFTER_NAME.finditer(row)]
            if _SEARCH_ROW.match(row) and not self._names.intersection(starts):
                self._add_shown(name, row, _SEARCH_ROW)
            elif not row.endswith(":"):
                name = next(filter(self._is_file, starts), "")

    def _is_file(self, name: str) -> bool:
        """Also one that is ignored, or in a second folder."""
        if name in self._names:
            return True
        return bool(name_of(self._parts, name)) and os.path.isfile(self._parts.workspace.path(name))

    def in_text(self, text: str, report: str) -> list[Citation]:
        folder = posixpath.dirname(report)
        found = (one for line in text.split("\n") for one in self._in_line(line, folder))
        return list(dict.fromkeys(found))

    def _in_line(self, line: str, folder: str) -> Iterator[Citation]:
        path = ""
        line = _LINES_AFTER.sub(r":\2\1", _LINES_BEFORE.sub(r"\2:\1", line))
        for quoted, quoted_spans, bare, spans in _CITATION.findall(line):
            path = (quoted or bare or path).replace("\\", "/").removeprefix("./")
            if " " in path and path not in self._names:
                path = path.rpartition(" ")[2]
            # A Markdown link leads from the report's own folder.
            linked = posixpath.normpath(posixpath.join(folder, path))
            if path.startswith("../") and linked in self._names:
                path = linked
            if self._is_path(path):
                for span in (quoted_spans or spans).split(","):
                    numbers = [int(number) for number in re.findall(r"\d+", span)]
                    yield Citation(path, numbers[0], numbers[-1])

    def _is_path(self, word: str) -> bool:
        """Not `localhost:8000`, `example.com:443` or `python:3`."""
        suffix = PurePosixPath(word).suffix
        if word in self._names or word in self._shown:
            return True
        if not suffix[1:2].isalpha() or word.startswith("//"):
            return False
        return "/" in word or suffix in self._suffixes or bool(language_of(word))

    def problems(self, citations: Iterable[Citation]) -> Iterator[str]:
        for citation in citations:
            try:
                problem = self._problem(citation)
            except NotFound:
                meant = [name for name in self._names if name.endswith(f"/{citation.path}")]
                problem = "there is no such file"
                if meant:
                    problem += f"; by its whole path it is {' or '.join(sorted(meant)[:5])}"
            except Refusal as error:
                problem = f"it cannot be checked. {str(error).removesuffix('.')}"
            if problem:
                yield f"it cites {citation}, but {problem}"

    def _problem(self, citation: Citation) -> str:
        name, lines = self._read(citation.path)
        if not 1 <= citation.first <= citation.last:
            return "that is no range of lines"
        if citation.last > len(lines):
            return f"that file has {count(len(lines), 'line')}"
        numbers = [n for n in range(citation.first, citation.last + 1) if lines[n - 1].strip()]
        if not numbers:
            return "it is blank there"
        unread = [number for number in numbers if not self._was_shown(name, number)]
        if unread and unread[0] in self._shown.get(name, {}):
            return f"line {unread[0]} has changed since it was read"
        return f"line {unread[0]} was never read in this conversation" if unread else ""

    def was_read_whole(self, path: str) -> bool:
        name, lines = self._read(path)
        return all(self._was_shown(name, number) for number in range(1, len(lines) + 1))

    def _read(self, path: str) -> tuple[str, list[str]]:
        name = name_of(self._parts, path) or path
        if name not in self._files:
            self._files[name] = first_lines(self._parts, name, limits.EDIT_FILE_BYTES).lines
        return name, self._files[name]

    def _was_shown(self, name: str, number: int) -> bool:
        start = _LINE_START.findall(self._files[name][number - 1])[0]
        # A long line is shown from an ellipsis, and a key is shown as a note in brackets.
        return any(
            text.startswith((start, "…")) or WITHHELD in text
            for text in self._shown.get(name, {}).get(number, ())
        )
