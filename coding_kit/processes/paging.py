"""The part of a job's log that goes into one reply: the end of a command that passed, and first
what failed. Each cut names the call that fetches the rest."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from coding_kit.base import limits
from coding_kit.base.replies import size
from coding_kit.processes.log import Log

# How test runners and compilers begin to say what failed.
_FAILURE = re.compile(
    r"""^(?:
        =+\ (?:FAILURES|ERRORS)\ =+ | [ \t]*(?:---\ )?(?:FAIL|FAILED|ERROR)\b | \[ERROR\]
        | [ \t]*(?:not\ ok|[✖✗✘×●]|[0-9]+\ failing|[0-9]+\)|Failed)\  | [ \t]*[0-9]+\ failing$
        | [Ff]ailures:$ | Traceback\ \( | panic: | (?:fatal\ )?error(?:\[\w+\])?:
        | \S+:\ (?:fatal\ )?error\b
    )""",
    re.MULTILINE | re.VERBOSE,
)
_SEARCHED_CHARS = 2_000_000
# Go prints a test's messages above its verdict.
_LINES_ABOVE_FAILURE = 5
# Less than this is not worth a cut, which may cost a call.
_LEAST_CUT = 1_000
# Room for the lines that mark cuts.
_MARKS = 250
# A cut moves this far to fall between lines.
_NEAR_CHARS = 300


@dataclass
class Section:
    """One command's part of a log."""

    title: str
    start: int
    # Whether its verdict is all that matters if it passes, as for a test run or a build.
    ends_in_verdict: bool = False
    exit_code: int | None = None


@dataclass(frozen=True)
class View:
    log: Log
    # The call that fetches what is left out; empty if there is none.
    fetch: str
    # If not 0, the most lines to show of each command.
    tail: int = 0

    def of(self, sections: Sequence[Section], start: int, stop: int, budget: int) -> str:
        """The output between two offsets."""
        ends = [section.start for section in sections[1:]] + [stop]
        new = [
            (section, max(start, section.start), min(stop, end))
            for section, end in zip(sections, ends, strict=True)
            if end > start or section.start >= start
        ]
        shown = []
        for at, (section, begin, end) in enumerate(new):
            title = f"$ {section.title}\n" if len(sections) > 1 else ""
            share = max(budget // (len(new) - at) - len(title), _MARKS + _NEAR_CHARS)
            is_aside = section.exit_code == 0 and bool(sections[-1].exit_code)
            text = title + self._section(section, begin, end, share, is_aside).rstrip("\n")
            shown.append(text.rstrip("\n"))
            budget -= len(text) + 1
        return "\n".join(shown)

    def _section(self, section: Section, start: int, stop: int, budget: int, is_aside: bool) -> str:
        if self.tail:
            return self._end_of(start, stop, budget)
        # With no way to fetch the rest, all that fits is shown.
        if section.exit_code == 0 and section.ends_in_verdict and self.fetch:
            brief = limits.PASSING_REPLY_CHARS // (2 if is_aside else 1)
            if stop - start > brief + _LEAST_CUT:
                return self._end_of(start, stop, min(budget, brief))
        if section.exit_code and self.fetch:
            failure = self._first_failure(start, stop)
            if failure - start > _LEAST_CUT:
                cut = self._left_out(start, failure)
                return cut + self.both_ends(failure, stop, budget - len(cut))
        return self.both_ends(start, stop, budget)

    def _first_failure(self, start: int, stop: int) -> int:
        begin, text = self.log.after(start, _SEARCHED_CHARS, stop)
        found = _FAILURE.search(text)
        if not found:
            return start
        earlier = text[: found.start()].split("\n")[: -_LINES_ABOVE_FAILURE - 1]
        return begin + sum(len(line.encode()) + 1 for line in earlier)

    def page(self, start: int, stop: int, budget: int) -> tuple[str, int]:
        """Output from `start` on, and the offset where it ends."""
        begin, text = self.log.after(start, budget - _MARKS, stop)
        if begin + len(text.encode()) >= stop:
            return _dropped(start, begin) + text, max(begin, stop)
        text = _whole_lines(text)
        end = begin + len(text.encode())
        more = f"[{size(stop - end)} more; {self.fetch} offset={end} goes on]"
        return _dropped(start, begin) + _line(text) + more, end

    def both_ends(self, start: int, stop: int, budget: int) -> str:
        """A range, if it fits; else its head and a longer tail, where tools put their verdict."""
        text, end = self.page(start, stop, budget)
        if end >= stop:
            return text
        room = budget - _MARKS
        begin, head = self.log.after(start, room // 3, stop)
        head = _whole_lines(head)
        tail = self.log.before(stop, room - len(head))
        tail = tail[tail.find("\n", 0, _NEAR_CHARS) + 1 :]
        end = begin + len(head.encode())
        cut = self._left_out(end, stop - len(tail.encode()))
        return _dropped(start, begin) + _line(head) + cut + tail

    def _end_of(self, start: int, stop: int, budget: int) -> str:
        """The last whole lines of a range that fit; with `tail`, at most so many."""
        data = self.log.before(stop, max(budget - _MARKS, _NEAR_CHARS)).encode()
        if len(data) >= stop - start:
            text = data[len(data) - (stop - start) :].decode("utf-8", "ignore")
        else:
            text = data.decode()
            text = text[text.find("\n", 0, _NEAR_CHARS) + 1 :]
        if self.tail:
            body = text.rstrip("\n")
            text = "\n".join(body.split("\n")[-self.tail :]) + text[len(body) :]
        begin = stop - len(text.encode())
        return (self._left_out(start, begin) if begin > start else "") + text

    def _left_out(self, start: int, stop: int) -> str:
        way = f"; {self.fetch} offset={start} shows them" if self.fetch else ""
        return f"[{size(stop - start)} left out{way}]\n"


def _whole_lines(text: str) -> str:
    cut = text.rfind("\n", -_NEAR_CHARS) + 1
    return text[:cut] if cut else text


def _line(text: str) -> str:
    return text if text.endswith("\n") or not text else text + "\n"


def _dropped(start: int, kept_from: int) -> str:
    # An offset inside a character moves by up to three bytes.
    return f"[{size(kept_from - start)} of output were not kept]\n" if kept_from - start > 3 else ""
