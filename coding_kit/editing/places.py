"""Where a diff's hunk goes, when its text alone does not tell."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

from coding_kit.base.text import lacks_final_ending, line_starts
from coding_kit.editing.endings import ending_near
from coding_kit.editing.matching import Span

# A model's line numbers are often a little off.
_SLACK_LINES = 3


@dataclass(frozen=True)
class Place:
    """Its edit matches whole lines. The fields only choose among several matches."""

    # Where it says that it starts, once the hunks before it are applied; 0 if it does not.
    line: int = 0
    # Lines that come before it, in order, such as a class's and then a method's.
    headings: tuple[str, ...] = ()
    ends_file: bool = False

    def narrow(self, text: str, spans: Sequence[Span]) -> list[Span]:
        """One match if the hints single it out, and otherwise those that it may mean."""
        if len(spans) < 2:
            return [*spans]
        starts = line_starts(text)
        lines = {span: bisect_right(starts, span[0]) for span in spans}
        # The others lack only their indentation.
        spans = [span for span in spans if span[0] == starts[lines[span] - 1]] or spans
        if self.ends_file:
            spans = [span for span in spans if span[1] == len(text)] or spans
        # A model that does not count writes 1.
        slack = _SLACK_LINES if self.line > 1 else 0
        exact = [span for span in spans if lines[span] == self.line]
        spans = exact or self._under_headings(text, spans) or spans
        return [span for span in spans if abs(lines[span] - self.line) <= slack] or [*spans]

    def _under_headings(self, text: str, spans: Sequence[Span]) -> list[Span]:
        at, margin = 0, 0
        for heading in self.headings:
            # Git cuts a long heading, and a model leaves out a function's parameters.
            pattern = re.compile(rf"(?m)^([ \t]*){re.escape(heading)}(?!(?<=\w)\w)")
            first = pattern.search(text, at)
            # Two methods of one name are told apart only by a heading before them.
            if not first or (not at and pattern.search(text, first.end())):
                return []
            at, margin = first.start() + 1, len(first[1])
        later = [span for span in spans if at and span[1] > at]
        # To Codex, which has no numbers, it is the first. Git's heading is often a whole class.
        if not self.line:
            return later[:1]
        end = re.compile(rf"(?m)^[ \t]{{0,{margin}}}[^\s(){{]").search(text, at)
        return [span for span in later if not end or span[0] < end.start()]


def inserted(text: str, line: int, new: str) -> str:
    """With the lines of `new` before that line, which may be the one after the last."""
    at = [*line_starts(text), len(text)][line - 1]
    ending = ending_near(text, at) or "\n"
    new = new.replace("\r\n", "\n").replace("\n", ending)
    if at == len(text) and lacks_final_ending(text):
        new = ending + new.removesuffix(ending)
    return text[:at] + new + text[at:]
