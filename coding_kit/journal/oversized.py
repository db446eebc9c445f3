"""Delete, with no copy, a file that is too big for one and is nobody's work but a command's."""

import stat
from pathlib import Path

from coding_kit.base import limits
from coding_kit.journal import entries, room
from coding_kit.journal.change_text import step_differences
from coding_kit.journal.changes import Change, State, Step, unkept_digest
from coding_kit.journal.holding import Held, is_held
from coding_kit.journal.journal import Journal
from coding_kit.journal.notices import Notice
from coding_kit.journal.store import NewChange
from coding_kit.workspace.encodings import Encodings
from coding_kit.workspace.workspace import Workspace


def delete_if_made(ws: Workspace, journal: Journal, path: Path) -> Change | None:
    """Under the journal's lock. Gives None for any other file, which then stays."""
    status, name = entries.status_of(ws.disk, path), ws.relative(path)
    if not status or not stat.S_ISREG(status.st_mode) or _can_be_kept(ws, status.st_size):
        return None
    with journal.locked() as store:
        changes = store.changes("instr(notices, ?)", digest := unkept_digest(status))
    notices = (notice for change in changes for notice in change.notices)
    if not any(each.kind == "too_big" and digest in each.detail.split() for each in notices):
        return None
    if is_held(steps := [Step(name, State("file", digest))]):
        raise Held(steps, [*step_differences(steps[0], lambda _: None, Encodings(ws))])
    with entries.Places(ws.disk) as places:
        entries.remove(places.of(name), folder=False)
    lost = Notice("lost", [name], "too big to keep")
    return journal.record(NewChange(f"delete {name}", [], True, notices=[lost]))


def _can_be_kept(ws: Workspace, length: int) -> bool:
    try:
        room.require(ws.state_dir, 2 * length)
    except OSError:
        return False
    return length <= limits.JOURNAL_FILE_BYTES
