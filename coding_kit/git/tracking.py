"""What git knows about a folder: the files that it tracks, and its own list of what to ignore."""

import bisect
import os
import time
from pathlib import Path

from coding_kit.git.asking import Git
from coding_kit.workspace.disk import read_small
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
