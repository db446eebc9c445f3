"""Changes, diffs and notices as lines on a terminal or a pipe."""

import io
import os
import re
import sys
import time
from collections.abc import Mapping

from coding_kit.journal.change_text import DiffItem, FileDiff, is_named, listed_names
from coding_kit.journal.changes import Change
from coding_kit.journal.notices import Notice
from coding_kit.journal.tasks import Task, folded

BOLD, DIM, RED, GREEN, YELLOW, CYAN = "1", "2", "31", "32", "33", "36"
_COLOUR_OF_MARK = {"@": CYAN, "\\": DIM, "-": RED, "+": GREEN, " ": ""}
# A file's text must not be able to drive the terminal.
_CONTROL = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f]")


def task_summary(task: Task) -> str:
    """`Gemini: a.py, b.py`."""
    files = str(listed_names(folded(task.names), 5)) or "no file"
    return f"{task.client}: {files}" if task.client else files


class Output:
    def __init__(self, environ: Mapping[str, str]) -> None:
        self._terminal = sys.stdout.isatty()
        # The old Windows console prints escape codes as they are.
        able = environ.get("TERM") != "dumb" and (
            os.name != "nt" or any(map(environ.get, ("WT_SESSION", "TERM", "TERM_PROGRAM")))
        )
        self._coloured = self._terminal and able and not environ.get("NO_COLOR")
        if isinstance(sys.stdout, io.TextIOWrapper):
            encoding = None if self._terminal else "utf-8"
            sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace", newline="\n")

    def _painted(self, text: str, colour: str) -> str:
        if self._terminal:
            text = _CONTROL.sub(lambda found: f"\\x{ord(found[0]):02x}", text.removesuffix("\r"))
        return f"\x1b[{colour}m{text}\x1b[0m" if self._coloured and colour and text else text

    def line(self, text: str, colour: str = "") -> None:
        print(self._painted(text, colour))

    def difference(self, difference: DiffItem) -> None:
        if not isinstance(difference, FileDiff):
            self.line(str(difference), BOLD)
            return
        for line in difference.header():
            self.line(line, BOLD)
        for line in difference.hunk_lines():
            self.line(line, _COLOUR_OF_MARK[line[0]])

    def heading(self, change: Change, width: int = 0) -> None:
        summary = str(change.summary)
        if not change.is_undo and change.names and not is_named(change.names[0], change.summary):
            summary += f": {listed_names(change.names, 3)}"
        self._entry(change.id.ljust(width), change.time, summary, "undone" * change.undone)

    def task(self, task: Task, most: int = sys.maxsize) -> None:
        """With its last commits and commands, `most` of each."""
        self._entry(task.id, task.started, task_summary(task), task.undone_note)
        indent = " " * (len(task.id) + 2)
        if task.loss:
            self.line(f"{indent}{task.loss}", YELLOW)
        for commit in task.commits[-most:]:
            self.line(f"{indent}commit {commit}")
        for ran in task.commands[-most:]:
            self.line(f"{indent}$ {ran.described()}", RED if ran.failed else "")
        if len(task.commits) > most or len(task.commands) > most:
            self.line(f"{indent}`diff {task.id} --stat` has the earlier ones.", DIM)

    def _entry(self, id: str, moment: float, summary: str, state: str) -> None:
        print(
            self._painted(id, YELLOW),
            self._painted(time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(moment)), DIM),
            self._painted(summary, "") + self._painted(state and f" [{state}]", RED),
            sep="  ",
        )

    def notice(self, notice: Notice, lead: str = "") -> None:
        self.line(f"{lead}{notice.text}", "" if notice.kind == "git" else YELLOW)
