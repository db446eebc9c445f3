"""Text that the server reads for a model by itself. What the guard would refuse reads as empty."""

import os
from pathlib import Path

from coding_kit.base import text
from coding_kit.base.errors import Refusal
from coding_kit.base.settings import for_other_folder
from coding_kit.workspace import locating, other_folders
from coding_kit.workspace.disk import read_small
from coding_kit.workspace.encodings import Encodings
from coding_kit.workspace.project import Folder, Project
from coding_kit.workspace.rules import GIT_FOLDER

_READ_BYTES = 200_000


def read_start(folder: Folder, name: str) -> str:
    """The start of a text file, or "" if there is none that the guard would let a tool read."""
    project = folder.project
    try:
        asked, path = locating.locate(folder.lead + name, project, follow_link=True)
        names = (asked, project.relative(path))
        if any(map(project.rules.is_hidden, names)) or any(map(project.withheld().covers, names)):
            return ""
        with project.disk.open(path) as file:
            data = file.read(_READ_BYTES)
    except (Refusal, OSError):
        return ""
    encoding = Encodings(project).of(project.relative(path), data)
    return "".join(encoding.stream([data[len(encoding.bom) :]])) if encoding else ""


def read_start_above(project: Project, top: Path, path: Path) -> str:
    """Likewise for a file under `top`, which holds the workspace, by the rules of that folder."""
    real = Path(os.path.realpath(path))
    if not (path.is_relative_to(top) and real.is_relative_to(top) and os.path.isfile(real)):
        return ""
    try:
        lead = other_folders.lead_of(top, project.root)
        folder = project.open_other(top, for_other_folder(project.settings, top, lead))
    except (Refusal, OSError):
        return ""
    rules, withheld = folder.rules, folder.withheld()
    for name in map(folder.relative, (path, real)):
        # Replies mask only the secrets of the project's own mixed files.
        is_secret = rules.is_hidden(name) or rules.is_mixed(name)
        if is_secret or withheld.covers(name) or GIT_FOLDER.match(name):
            return ""
    return (text.decode(read_small(real)) or ("",))[0]
