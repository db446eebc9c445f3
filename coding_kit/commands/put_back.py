"""Enter in the journal what the owner's yes has put back, so that review and undo cover it."""

import io
import stat

from coding_kit.base.messages import Message
from coding_kit.grants import SetAside
from coding_kit.journal.changes import NewChange, State, Step, in_workable_order
from coding_kit.journal.journal import Journal
from coding_kit.journal.notices import short_list
from coding_kit.workspace import versions
from coding_kit.workspace.project import Project
from coding_kit.workspace.rules import GIT_FOLDER
from coding_kit.workspace.versions import Version


def record_put_back(project: Project, journal: Journal) -> list[str]:
    """Gives a note for the model, if there was anything."""

    def state(name: str, version: Version) -> State | None:
        if not version.mode or stat.S_ISDIR(version.mode):
            return State("folder") if version.mode else None
        with io.FileIO(SetAside(project).copy_path(name, version)) as copy:
            digest = journal.keep_file(copy)
        if stat.S_ISLNK(version.mode):
            return State("link", digest)
        return State("file", digest, stat.S_IMODE(version.mode))

    if not SetAside(project).has_news():
        return []
    with journal.locked(), SetAside(project).taking_news() as entries:
        names = short_list(versions.topmost([each.name for each in entries]))
        steps = [
            Step(each.name, state(each.name, each.before), state(each.name, each.after))
            for each in entries
            if project.split(each.name) and not GIT_FOLDER.match(each.name)
        ]
        if steps:
            journal.record(
                NewChange(Message("change.write", names=names), in_workable_order(steps))
            )
    return [f"The owner has put back {names}"] if entries else []
