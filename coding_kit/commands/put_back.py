"""Enter in the journal what the owner's yes has put back, so that review and undo cover it."""

import io
import stat

from coding_kit.journal.changes import State, Step, in_workable_order
from coding_kit.journal.journal import Journal
from coding_kit.journal.notices import short_list
from coding_kit.journal.store import NewChange
from coding_kit.workspace import set_aside
from coding_kit.workspace.rules import GIT_FOLDER
from coding_kit.workspace.set_aside import Version
from coding_kit.workspace.workspace import Workspace


def record_put_back(ws: Workspace, journal: Journal) -> list[str]:
    """Gives a note for the model, if there was anything."""

    def state(name: str, version: Version) -> State | None:
        if not version.mode or stat.S_ISDIR(version.mode):
            return State("folder") if version.mode else None
        with io.FileIO(set_aside.copy_path(ws, name, version)) as copy:
            digest = journal.keep_file(copy)
        if stat.S_ISLNK(version.mode):
            return State("link", digest)
        return State("file", digest, stat.S_IMODE(version.mode))

    if not set_aside.has_news(ws):
        return []
    with journal.locked(), set_aside.taking_news(ws) as entries:
        names = short_list(set_aside.topmost([each.name for each in entries]))
        steps = [
            Step(each.name, state(each.name, each.before), state(each.name, each.after))
            for each in entries
            if ws.split(each.name) and not GIT_FOLDER.match(each.name)
        ]
        if steps:
            journal.record(NewChange(f"write {names}", in_workable_order(steps)))
    return [f"The owner has put back {names}"] if entries else []
