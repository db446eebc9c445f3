"""What was taken back from a command stops waiting for the owner once that command is undone."""

from collections.abc import Iterable
from contextlib import suppress

from coding_kit.base.allow_lines import Grant
from coding_kit.base.errors import Refusal
from coding_kit.journal.changes import Change
from coding_kit.journal.store import Store
from coding_kit.workspace import waiting
from coding_kit.workspace.workspace import Workspace


def withdraw(ws: Workspace, store: Store, undone: Iterable[Change]) -> None:
    """Never fails. The copies stay, so the owner can still ask for them."""
    if grants := _grants_of(undone):
        with suppress(Refusal, OSError):
            in_force = "number > ? AND NOT undone AND notices LIKE '%taken_back%'"
            for grant in grants - _grants_of(store.changes(in_force, store.reviewed())):
                waiting.remove(ws, grant)


def _grants_of(changes: Iterable[Change]) -> set[Grant]:
    notices = (notice for change in changes for notice in change.notices)
    return {Grant("restore", each.detail) for each in notices if each.kind == "taken_back"}
