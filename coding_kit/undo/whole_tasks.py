"""Which changes are taken back, so that a task or a conversation is."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from coding_kit.journal.changes import Change
from coding_kit.journal.store import Store
from coding_kit.journal.tasks import Task, read_tasks, undos_within
from coding_kit.undo.planner import Choice
from coding_kit.workspace.project import Project


def choice_of(project: Project, store: Store, task: Task) -> Choice | None:
    """None if it is undone. It is read again, under the lock."""
    found = [each for each in read_tasks(store, 1, task.number + 1) if each.number == task.number]
    if not found or found[0].state == "undone":
        return None
    own = [change.number for change in found[0].own]
    history = store.changes("number >= ?", own[0])[::-1]
    if not (chosen := [change.number for change in to_take_back(own, history)]):
        return None
    choice = Choice(project, store, chosen)
    # Such an undo may be in force only through a chosen one, and so must settle no file.
    ending = undos_within(own, history).difference(chosen)
    choice.history = [replace(c, undone=True) if c.number in ending else c for c in choice.history]
    return choice


def to_take_back(own: Collection[int], history: Sequence[Change]) -> list[Change]:
    """Oldest first, as `history` is, which has every change from the first of `own` on.

    An undo from elsewhere goes with them if it took back nothing else. If it did, it stays, and
    what it took back is left out.
    """
    numbers = undos_within(own, history).union(own)
    newest_first = [each for each in history[::-1] if each.number in numbers]
    return in_force_in_turn(newest_first, history)[::-1]


def in_force_in_turn(changes: Sequence[Change], history: Sequence[Change]) -> list[Change]:
    """Of these, newest first, each that is in force once those before it are taken back.

    To take back any other would mark it as in force.
    """
    undoes = {change.number: change.undoes for change in history}
    flipped: set[int] = set()
    found = []
    for change in changes:
        if change.undone == (change.number in flipped):
            found.append(change)
            pending = list(change.undoes)
            while pending:
                flipped ^= {number := pending.pop()}
                pending += undoes.get(number, ())
    return found
