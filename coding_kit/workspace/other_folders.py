"""The folders that the owner has allowed beside the workspace, and how their files are named.

A file of such a folder is named by its way from the workspace, such as `../api/x.py`. The part
before the folder's own names is its lead. On another drive of Windows, that is its whole path.
"""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from coding_kit.base.messages import Message
from coding_kit.base.settings import Settings

T = TypeVar("T")


@dataclass
class Granted:
    # By real path, whether it may be changed.
    usable: dict[Path, bool] = field(default_factory=dict)
    # By the path in the config file, why it stays closed.
    unusable: dict[Path, Message] = field(default_factory=dict)


def lead_of(folder: Path, root: Path) -> str:
    way = os.path.relpath(folder, root) if folder.drive == root.drive else folder
    return Path(way).as_posix().removesuffix("/") + "/"


def is_outside(name: str) -> bool:
    """Whether a name has a lead."""
    return name.startswith("../") or name == ".." or (os.name == "nt" and os.path.isabs(name))


def split(name: str, by_lead: Mapping[str, T]) -> tuple[T, str] | None:
    """What belongs to the name's folder, and the name within that, which is empty for itself."""
    for lead, value in by_lead.items():
        if name.startswith(lead) or name == lead[:-1]:
            return value, name[len(lead) :]
    return None


def granted(settings: Settings, root: Path) -> Granted:
    """`allow` checks all this too, but the file can be edited, and the disk can change."""
    grants, found = settings.grants, Granted()
    named = dict.fromkeys(grants.read_only_folders, False) | dict.fromkeys(grants.folders, True)
    real = {path: Path(os.path.realpath(path)) for path in named}
    writable = [root, *(Path(os.path.realpath(path)) for path in (*grants.folders, *grants.write))]
    for path in sorted(named, key=lambda path: (len(real[path].parts), not named[path])):
        # A grant for every project names some of them.
        if real[path] == root or real[path] in found.usable:
            continue
        problem = why_unusable(real[path], settings, root, found.usable)
        if not problem and has_link_in(path, writable):
            problem = Message("other_folder.linked")
        if problem:
            found.unusable[path] = problem
        else:
            found.usable[real[path]] = named[path]
    return found


def why_unusable(
    real: Path, settings: Settings, root: Path, others: Iterable[Path]
) -> Message | None:
    if not os.path.exists(real):
        return Message("other_folder.missing")
    if not os.path.isdir(real):
        return Message("other_folder.not_a_folder")
    if real.parent == real or holds(real, settings.home):
        return Message("other_folder.too_wide")
    if overlap(real, root):
        return Message("other_folder.overlaps_project")
    own = (settings.state_dir, settings.config_path)
    if any(overlap(real, Path(os.path.realpath(path))) or holds(real, path) for path in own):
        return Message("other_folder.opens_server")
    other = next((other for other in others if overlap(real, other)), None)
    return Message("other_folder.overlaps", path=str(other)) if other else None


def has_link_in(path: Path, folders: list[Path]) -> bool:
    """Whether the way to a path, which exists, takes a link that lies in one of the folders."""
    for link in filter(os.path.islink, (path, *path.parents)):
        place = Path(os.path.realpath(link.parent))
        if any(holds(folder, place) for folder in folders):
            return True
        if has_link_in(place / os.readlink(link), folders):
            return True
    return False


def project_around(path: Path, settings: Settings, root: Path) -> Path | None:
    """The folder that a refusal of this path may offer: a repository, or a neighbour of `root`."""
    apart = [up for up in (path, *path.parents) if not root.is_relative_to(up)]
    # Such as ~/.ssh, or a package in ~/.cargo.
    if any(up.name.startswith(".") and os.path.isdir(up) for up in apart):
        return None
    if repositories := [up for up in apart if os.path.lexists(up / ".git")]:
        return repositories[0]
    # Beside a project in the home folder stand Documents and Library.
    is_among_projects = len(root.parts) > 2 and not holds(root.parent, settings.home)
    return apart[-1] if apart and apart[-1].parent == root.parent and is_among_projects else None


def overlap(one: Path, other: Path) -> bool:
    return holds(one, other) or holds(other, one)


def holds(folder: Path, path: Path) -> bool:
    """By identity too, since most disks of macOS take a name in any letter case."""
    if path.is_relative_to(folder):
        return True
    existing = (up for up in (path, *path.parents) if os.path.exists(up))
    return os.path.exists(folder) and any(map(folder.samefile, existing))
