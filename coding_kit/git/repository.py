"""Where the workspace's git folders are.

A command can write a `.git` file in the workspace, so such a pointer counts only if the folder
that it names, which no command can write, points back.
"""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from coding_kit.workspace.disk import read_small
from coding_kit.workspace.project import Folder


@dataclass(frozen=True)
class Repository:
    top: Path
    folder: Path
    # In a linked worktree, the main repository's folder; otherwise the same as `folder`.
    common: Path

    @property
    def index(self) -> Path:
        return self.folder / "index"

    def git_folders(self) -> Iterator[Path]:
        """Those of the repository, its worktrees and its submodules."""
        pending = [self.common]
        for folder in pending:
            yield folder
            pending += _repositories_in(folder / "worktrees") + _repositories_in(folder / "modules")

    def controls(self, names: Sequence[str]) -> list[str]:
        """Hooks and config, whether or not they exist."""
        return [os.path.join(folder, name) for folder in self.git_folders() for name in names]


def _named(base: Path, text: bytes) -> Path:
    return Path(os.path.realpath(base / os.fsdecode(text.strip().replace(b"\0", b""))))


def _repositories_in(folder: Path) -> list[Path]:
    found = []
    for parent, folders, files in () if folder.is_symlink() else os.walk(folder):
        if "HEAD" in files:
            found.append(Path(parent))
            folders.clear()
    return found


def enclosing(start: Path, ws: Folder) -> Repository | None:
    """The repository that git finds from `start`, in or above the workspace."""
    root, grants = ws.root, ws.settings.grants
    top = next((up for up in (start, *start.parents) if os.path.lexists(up / ".git")), None)
    if top is None:
        return None
    folder = Path(os.path.realpath(top / ".git"))
    if not os.path.isdir(folder):
        folder = _named(top, read_small(folder).removeprefix(b"gitdir:"))
    if not os.path.exists(folder / "HEAD"):
        return None
    linked = folder.parent.name == "worktrees" and os.path.exists(folder / "commondir")
    repository = Repository(top, folder, folder.parent.parent if linked else folder)
    if not top.is_relative_to(root) or any(
        repository.common.is_relative_to(place) for place in (root, *grants.write)
    ):
        return repository
    if folder.is_relative_to(root):
        return None
    # A command can write the pointer back in another folder, and git would get that unguarded.
    other = ws.project.holding(folder)
    if other and ".git" not in repository.common.parts[len(other.root.parts) :]:
        return None
    if linked:
        return repository if _named(folder, read_small(folder / "gitdir")).parent == top else None
    worktree = re.search(rb'(?mi)^\s*worktree\s*=\s*"?([^"\n]*)', read_small(folder / "config"))
    return repository if worktree and _named(folder, worktree[1]) == top else None
