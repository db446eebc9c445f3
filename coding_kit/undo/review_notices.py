"""Which of the notices that the model got the owner is shown: those that still hold."""

from collections.abc import Sequence
from dataclasses import replace

from coding_kit.base.messages import Message
from coding_kit.grants import SetAside
from coding_kit.journal.changes import Change, is_under, with_folders
from coding_kit.journal.notices import Notice
from coding_kit.journal.store import Store
from coding_kit.undo.comparing import NetFile
from coding_kit.undo.git_plan import in_force
from coding_kit.workspace.project import Project

Told = tuple[Change, Notice]

# What an undo says of itself is no news to the owner.
_NOT_FOR_REVIEW = ("already_back", "left_alone", "output")
# These are about a change's own work, and so end with its undo.
_WHILE_IN_FORCE = ("alongside", "interrupted", "warning")
# These say that never-written paths stay changed.
_WHILE_CHANGED = ("left_in_place", "protected")
_SIDE_BY_SIDE = Notice("warning", (), Message("journal.side_by_side"))


def notices_of(changes: Sequence[Change]) -> list[Told]:
    """The jobs' ids mean nothing to the owner, so that commands overlapped is said once."""
    found = [
        (change, notice)
        for change in changes
        for notice in change.notices
        if notice.kind not in _NOT_FOR_REVIEW
        and not (change.undone and notice.kind in _WHILE_IN_FORCE)
    ]
    overlapped = [change for change, notice in found if notice.kind == "alongside"]
    once = [(change, _SIDE_BY_SIDE) for change in overlapped[-1:]]
    return [each for each in found if each[1].kind != "alongside"] + once


def unreviewed_notices(
    project: Project, store: Store, history: Sequence[Change], rows: Sequence[NetFile] = ()
) -> list[Told]:
    """Oldest first. `rows` are those of the whole review."""
    reviewed, keeps = store.reviewed(), store.keeps()
    history = [change for change in history if change.number > reviewed]

    def is_kept(change: Change, name: str) -> bool:
        return any(
            name in keep.names or (keep.below and is_under(name, keep.below))
            for keep in keeps
            if keep.up_to >= change.number
        )

    def no_longer_true_of(change: Change, notice: Notice) -> set[str]:
        if notice.kind == "taken_back":
            later = [name for e in history if e.number > change.number for name in e.names]
            back = [each.name for each in SetAside(project).stored() if each.is_back]
            return with_folders(later + back)
        if notice.kind in _WHILE_CHANGED:
            # Of what the journal does not record, such as git's hooks, no undo ends it.
            own = (each for each in history if each.summary == change.summary)
            recorded = [step.name for each in own for step in each.steps]
            changed = [name for row in rows for name in row.all_names]
            return with_folders(recorded) - with_folders(changed)
        return set()

    found = []
    standing = {change.number for change, _ in in_force(history, {c.number for c in history})}
    for change, notice in notices_of(history):
        if notice.kind == "git" and change.git and change.number not in standing:
            continue
        ended = no_longer_true_of(change, notice)
        names = [name for name in notice.names if name not in ended]
        if not notice.names or not all(is_kept(change, name) for name in names):
            found.append((change, replace(notice, names=names)))
    return found
