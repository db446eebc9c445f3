"""Where the workspace's git folders are.

A command can write a `.git` file in the workspace, so such a pointer counts only if the folder
that it names, which no command can write, points back.
"""

import os
import re
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from coding_kit.git.asking import Git
from coding_kit.workspace.disk import read_small
from coding_kit.workspace.stamps import settled_stamp


@dataclass(frozen=True)
class Repository:
    """As one of the project's folders finds it. Its names start at `top`."""

    git: Git
    top: Path
    git_dir: Path
    # In a linked worktree, the main repository's folder; otherwise the same as `git_dir`.
    common: Path

    @property
    def index(self) -> Path:
        return self.git_dir / "index"

    @property
    def has_reftable(self) -> bool:
        return (self.common / "reftable").exists()

    @property
    def is_above(self) -> bool:
        """Whether the folder is only a part of it."""
        return self.top in self.git.folder.root.parents

    def output(self, *words: str, index: Path | None = None, stdin: bytes = b"") -> bytes | None:
        return self.git.output("-C", str(self.top), *words, index=index, stdin=stdin)

    def text(self, *words: str, stdin: bytes = b"") -> str:
        """Empty if it fails."""
        return os.fsdecode(self.output(*words, stdin=stdin) or b"")

    def missing(self, objects: Collection[str]) -> list[str]:
        """Those that it lacks; all, if it cannot tell."""
        asked = "\n".join(objects).encode()
        answers = self.text("cat-file", "--batch-check", stdin=asked) if asked else ""
        return sorted({*objects} - {*re.findall(r"(?m)^(\w+) \w+ \d+$", answers)})

    def name_in_folder(self, name: str) -> str:
        """What the path rules know a name by. One outside the folder stays as it is."""
        folder = self.git.folder
        if self.top == folder.root:
            return name
        path = self.top / name
        return folder.relative(path) if path.is_relative_to(folder.root) else name

    def is_hidden(self, name: str) -> bool:
        return self.git.folder.rules.is_hidden(self.name_in_folder(name))

    def controls(self, names: Sequence[str]) -> list[str]:
        """Its hooks and config, and its worktrees' and submodules', whether or not they exist."""
        folders = [self.common]
        for folder in folders:
            folders += _repositories_in(folder / "worktrees") + _repositories_in(folder / "modules")
        return [os.path.join(folder, name) for folder in folders for name in names]


def _named(base: Path, text: bytes) -> Path:
    return Path(os.path.realpath(base / os.fsdecode(text.strip().replace(b"\0", b""))))


def git_folder(top: Path) -> Path:
    """In a linked worktree or a submodule, `.git` is a file that names the folder."""
    if os.path.isdir(folder := Path(os.path.realpath(top / ".git"))):
        return folder
    return _named(top, read_small(folder).removeprefix(b"gitdir:"))


def validity(path: Path, stat: Callable[[Path], os.stat_result] = os.stat) -> object:
    """The same for as long as the file is; None if there is none."""
    began = time.time_ns()
    try:
        return settled_stamp(stat(path), began) or object()
    except OSError:
        return None


def is_unlinked(folder: Path, *names: str) -> bool:
    """Whether no link lies on the way to any of them. They need not exist."""
    return all(os.path.realpath(folder / name) == str(folder / name) for name in names)


def _repositories_in(folder: Path) -> list[Path]:
    found = []
    for parent, folders, files in () if folder.is_symlink() else os.walk(folder):
        if "HEAD" in files:
            found.append(Path(parent))
            folders.clear()
    return found


def enclosing(git: Git, start: Path) -> Repository | None:
    """The repository that git finds from `start`, in or above the workspace."""
    root, grants = git.folder.root, git.folder.settings.grants
    top = next((up for up in (start, *start.parents) if os.path.lexists(up / ".git")), None)
    if top is None:
        return None
    folder = git_folder(top)
    if not os.path.exists(folder / "HEAD"):
        return None
    linked = folder.parent.name == "worktrees" and os.path.exists(folder / "commondir")
    repository = Repository(git, top, folder, folder.parent.parent if linked else folder)
    if not top.is_relative_to(root) or any(
        repository.common.is_relative_to(place) for place in (root, *grants.write)
    ):
        return repository
    if folder.is_relative_to(root):
        return None
    # A command can write the pointer back in another folder, and git would get that unguarded.
    other = git.folder.project.holding(folder)
    if other and ".git" not in repository.common.parts[len(other.root.parts) :]:
        return None
    if linked:
        return repository if _named(folder, read_small(folder / "gitdir")).parent == top else None
    worktree = re.search(rb'(?mi)^\s*worktree\s*=\s*"?([^"\n]*)', read_small(folder / "config"))
    return repository if worktree and _named(folder, worktree[1]) == top else None
