"""Which changes are taken back, so that a task or a conversation is."""

from collections.abc import Collection, Sequence

from coding_kit.journal.changes import Change


def to_take_back(own: Collection[int], history: Sequence[Change]) -> list[Change]:
    """Oldest first, as `history` is, which has every change from the first of `own` on.

    An undo from elsewhere goes with them if it took back nothing else. If it did, it stays, and
    what it took back is left out: to undo that again would mark it as in force.
    """
    found: dict[int, Change] = {}
    for change in history:
        undone = {*change.undoes, *change.partly_undoes}
        if change.number in own or (undone and undone <= found.keys()):
            found[change.number] = change
    by_number = {change.number: change for change in history}
    flipped: set[int] = set()
    chosen = []
    for change in reversed(found.values()):
        if change.undone == (change.number in flipped):
            chosen.append(change)
            pending = list(change.undoes)
            while pending:
                flipped ^= {number := pending.pop()}
                pending += by_number[number].undoes if number in by_number else ()
    return chosen[::-1]
