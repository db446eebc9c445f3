"""Which of many names have another stamp now."""

import math
import os
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial
from pathlib import Path

from coding_kit.base import limits, priority
from coding_kit.structure.child import Child
from coding_kit.workspace.stamps import Stamp, differing
from coding_kit.workspace.tree import Stamped

# Fewer names are checked sooner than a process starts.
_SHARED_FROM = 4_000 if (os.cpu_count() or 1) > 1 else math.inf
# It keeps the memory that its longest message took.
_MESSAGE_NAMES = 10_000
_checker = Child()


def start_for(names: int) -> None:
    """Start the second process, if a list of that length would need it."""
    if names >= _SHARED_FROM and _checker.process is None:
        _in_child(Path(), [], [])


def changed(root: Path, stamped: Stamped) -> list[str]:
    """The names that have gone, or whose stamp is not the one given.

    A second process takes half of a long list. Threads are slower than one alone, because
    `lstat` spends half its time holding the GIL.
    """
    names, stamps = stamped
    # Once that process runs, a shorter list is worth sharing.
    is_short = len(names) < (_SHARED_FROM / 4 if _checker.process else _SHARED_FROM)
    # It works at the priority of the thread that started it, for every caller.
    if is_short or priority.is_lowered():
        return differing(str(root), names, stamps)
    half = len(names) // 2
    with ThreadPoolExecutor(1) as pool:
        theirs = pool.submit(_in_child, root, names[half:], stamps[half:])
        return differing(str(root), names[:half], stamps[:half]) + theirs.result()


def start_check(pool: Executor, root: Path, stamped: Stamped) -> Callable[[], list[str]]:
    """`changed` for a caller with other work: the second process takes all of a long list."""
    names, stamps = stamped
    if len(names) < _SHARED_FROM:
        return partial(differing, str(root), names, stamps)
    return pool.submit(_in_child, root, names, stamps).result


def _in_child(root: Path, names: list[str], stamps: list[Stamp | None]) -> list[str]:
    found: list[str] = []
    for at in range(0, len(names) or 1, _MESSAGE_NAMES):
        given = (str(root), names[at : at + _MESSAGE_NAMES], stamps[at : at + _MESSAGE_NAMES])
        part = _checker.run(differing.__module__, differing.__name__, given, limits.SEARCH_SECONDS)
        found += differing(*given) if part is None else part
    return found
