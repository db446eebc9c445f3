"""Which change a bare undo means: the latest, unless that only followed from the work before it."""

from collections.abc import Callable, Sequence

from coding_kit.journal.changes import Change
from coding_kit.journal.notices import BUILT
from coding_kit.workspace.project import Project

_BUILD = "a change to build output alone is undone by its id"
_OWNERS = "only the owner can undo a change to a never-written path"


def latest_meant(
    ws: Project,
    latest_before: Callable[[int], Sequence[Change]],
    only: Sequence[str],
    *,
    by_owner: bool,
) -> tuple[Sequence[Change], dict[str, list[Change]]]:
    """That change, if there is one, and those that are passed over for it, by reason."""
    newest = found = latest_before(2**62)
    passed: dict[str, list[Change]] = {}
    while found and not only and (why := _why_passed_over(ws, found[0], by_owner)):
        passed.setdefault(why, []).append(found[0])
        found = latest_before(found[0].number)
    return (found, passed) if found else (newest, {})


def _why_passed_over(ws: Project, change: Change, by_owner: bool) -> str:
    built = (each for each in change.notices if (each.kind, each.value) == ("output", BUILT))
    tops = tuple(top for notice in built for top in notice.names)
    if tops and all(f"{step.name}/".startswith(tops) for step in change.steps):
        return _BUILD
    # Such as what the owner's yes has put back.
    is_closed = not change.command and not all(map(ws.rules.tools_may_write, change.names))
    return _OWNERS if is_closed and not by_owner else ""
