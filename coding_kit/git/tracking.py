"""What git knows about a folder: the files that it tracks, and the ignore files above it."""

import bisect
import os
import time
from pathlib import Path

from coding_kit.git.asking import Git
from coding_kit.workspace.disk import read_small
from coding_kit.workspace.ignoring import Rules, with_file
from coding_kit.workspace.stamps import Stamp, settled_stamp, stamp


def _git_folder(top: Path) -> Path:
    """In a linked worktree or a submodule, `.git` is a file that names the folder."""
    pointer = b"" if os.path.isdir(top / ".git") else read_small(top / ".git")
    named = pointer.removeprefix(b"gitdir:").strip().replace(b"\0", b"")
    return top / (os.fsdecode(named) or ".git")


def excludes(top: Path) -> bytes:
    """The repository's `info/exclude`, which its worktrees share."""
    folder = _git_folder(top)
    common = os.fsdecode(read_small(folder / "commondir").strip().replace(b"\0", b""))
    return read_small(folder / common / "info" / "exclude")


def enclosing(root: Path) -> tuple[Path, Rules | None] | None:
    """The top of the repository that the workspace is a subfolder of, and its rules for it.

    Rules that ignore the workspace, or everything as a dotfiles repository's do, are dropped.
    """
    top = next((folder for folder in root.parents if os.path.lexists(folder / ".git")), None)
    if top is None:
        return None
    parts = root.relative_to(top).parts
    from_top = with_file(None, excludes(top))
    rules = with_file(None, excludes(top), "/".join(parts) + "/")
    for depth in range(len(parts)):
        content = read_small(top.joinpath(*parts[:depth], ".gitignore"))
        from_top = with_file(from_top, content, cut=sum(len(part) + 1 for part in parts[:depth]))
        rules = with_file(rules, content, "/".join(parts[depth:]) + "/")
        if from_top and from_top.verdict("/".join(parts[: depth + 1]), True):
            return top, None
    return top, None if rules and rules.verdict("any name at all", False) else rules


class Index:
    """The names that one repository tracks. Git runs again only when its index file changes."""

    def __init__(self, git: Git, top: Path, prefix: str) -> None:
        self._git, self._top, self._prefix = git, top, prefix
        self._known: tuple[Stamp | None, list[str]] = (None, [])

    def names(self) -> list[str]:
        """Sorted, and relative to the workspace."""
        began = time.time_ns()
        try:
            status = os.stat(_git_folder(self._top) / "index")
        except OSError:
            return []
        known_stamp, names = self._known
        if known_stamp != stamp(status):
            inside = ("-C", f"./{self._prefix}") if self._prefix else ()
            output = self._git.output(*inside, "ls-files", "-z")
            names = sorted(self._prefix + n for n in os.fsdecode(output or b"").split("\0") if n)
            self._known = (None if output is None else settled_stamp(status, began), names)
        return names


def tracks(names: list[str], name: str) -> bool:
    """Whether sorted `names` hold this file, or anything below this `folder/`."""
    at = bisect.bisect_left(names, name)
    following = names[at] if at < len(names) else ""
    if name[-1] != "/":
        return following == name
    # A submodule is tracked as if it were a file.
    return following.startswith(name) or tracks(names, name[:-1])
