"""Which errors an edit introduced, and which were there before and have only moved."""

from collections.abc import Sequence
from operator import itemgetter

from coding_kit.base.diffs import differing
from coding_kit.language_servers.positions import Problem
from coding_kit.structure.parse_results import unpaired


def introduced(
    old: Sequence[str], new: Sequence[str], before: Sequence[Problem], after: Sequence[Problem]
) -> list[Problem]:
    """`old` and `new` are a file's lines. Each old error accounts for one new one at most."""
    gone, come = tuple(zip(*differing(old, new), strict=True)) or ((), ())
    was = [_marks(problem, old, gone) for problem in before]
    now = [_marks(problem, new, come) for problem in after]
    # By text and position; by text, for code that was moved past other code; then by position.
    for key in (itemgetter(1, 2, 3), itemgetter(1, 2), itemgetter(1, 3)):
        was, now = unpaired(was, key, map(key, now)), unpaired(now, key, map(key, was))
    return [problem for problem, *_ in now]


def _marks(
    problem: Problem, lines: Sequence[str], changed: Sequence[range]
) -> tuple[Problem, str, str, tuple[bool, int]]:
    number = problem.at.line
    text = lines[number].strip() if number < len(lines) else ""
    return problem, problem.message, text, _aligned(number, changed)


def _aligned(line: int, changed: Sequence[range]) -> tuple[bool, int]:
    """The same in both texts: the number of the change that holds the line, or of the kept line."""
    skipped = 0
    for number, lines in enumerate(changed):
        if line in lines:
            return True, number
        if lines.start > line:
            break
        skipped += len(lines)
    return False, line - skipped
