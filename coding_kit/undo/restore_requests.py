"""What was taken back from a command stops waiting for the owner once that command is undone."""

from collections.abc import Iterable
from contextlib import suppress

from coding_kit import grants
from coding_kit.base.errors import Refusal
from coding_kit.base.grant import Grant
from coding_kit.journal.changes import Change
from coding_kit.journal.store import Store
from coding_kit.workspace.project import Project


def withdraw(ws: Project, store: Store, undone: Iterable[Change]) -> None:
    """Never fails. The copies stay, so the owner can still ask for them."""
    if wanted := _grants_of(undone):
        with suppress(Refusal, OSError):
            in_force = "number > ? AND NOT undone AND notices LIKE '%taken_back%'"
            for grant in wanted - _grants_of(store.changes(in_force, store.reviewed())):
                grants.remove_request(ws, grant)


def _grants_of(changes: Iterable[Change]) -> set[Grant]:
    notices = (notice for change in changes for notice in change.notices)
    return {Grant("restore", each.value) for each in notices if each.kind == "taken_back"}
