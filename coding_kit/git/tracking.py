"""What git knows about a folder: the files that it tracks, and its own list of what to ignore."""

import bisect
import hashlib
import os
import threading
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from coding_kit.base.stores import read_record, write_record
from coding_kit.git.asking import Git
from coding_kit.git.repository import Repository, enclosing, git_folder, validity
from coding_kit.workspace.disk import read_small

_FORMAT = 1


@dataclass
class Index:
    """The names that one repository tracks. Git runs again only when its index file changes."""

    git: Git
    top: Path
    prefix: str
    _known: tuple[object, list[str]] | None = None

    def names(self) -> list[str]:
        """Sorted, and relative to the workspace."""
        if (now := validity(git_folder(self.top) / "index")) is None:
            return []
        then, names = self._known or (None, [])
        if then != now:
            output = self.git.output("-C", f"./{self.prefix}", "ls-files", "-z")
            names = sorted(self.prefix + n for n in os.fsdecode(output or b"").split("\0") if n)
            self._known = None if output is None else (now, names)
        return names

    @staticmethod
    def excludes(top: Path) -> bytes:
        """The repository's `info/exclude`, which its worktrees share."""
        folder = git_folder(top)
        common = os.fsdecode(read_small(folder / "commondir").strip().replace(b"\0", b""))
        return read_small(folder / common / "info" / "exclude")


def tracks(names: list[str], name: str) -> bool:
    """Whether sorted `names` hold this file, or anything below this `folder/`."""
    at = bisect.bisect_left(names, name)
    following = names[at] if at < len(names) else ""
    if name[-1] != "/":
        return following == name
    # A submodule is tracked as if it were a file.
    return following.startswith(name) or tracks(names, name[:-1])


class Untracked:
    """Which hidden files git does not track, and so are to be masked.

    A masked file looks changed to git, and a tracked one is in git's objects anyway. But a command
    can make a repository of its own that claims to track a secret. So each mask is recorded with
    the repository that it lay in, and another lifts it only by holding the very same content.
    """

    def __init__(self, git: Git) -> None:
        self._git, self._folder = git, git.folder
        self._indexes: dict[Repository, Index] = {}
        self._lock = threading.Lock()

    def among(self, names: list[str], passed_over: tuple[str, ...]) -> list[str]:
        """In the folders `passed_over`, only those that have been masked before."""
        record, around = self._folder.state_dir / "masks.json", cache(partial(enclosing, self._git))
        with self._lock:
            before: dict[str, str] = (read_record(record, _FORMAT) or {}).get("masks", {})
            masks, tracked = {}, cache(self._names)
            for name in (n for n in names if n in before or not n.startswith(passed_over)):
                found = around((self._folder.root / name).parent)
                place = str(found.git_dir) if found else ""
                has_moved = before.get(name, place) != place
                if not tracks(tracked(found), name) or (has_moved and not self._holds(name)):
                    masks[name] = before.get(name, place)
            if masks.items() - before.items() or before.keys() & set(names) - masks.keys():
                kept = {name: place for name, place in before.items() if name not in names}
                write_record(record, _FORMAT, {"masks": kept | masks})
        return list(masks)

    def includes(self, path: Path) -> bool:
        names = self._names(enclosing(self._git, path.parent))
        return not tracks(names, self._folder.relative(path))

    def _names(self, found: Repository | None) -> list[str]:
        if not found:
            return []
        folder = self._folder
        prefix = folder.relative(found.top) + "/" if folder.root in found.top.parents else ""
        return self._indexes.setdefault(found, Index(self._git, found.top, prefix)).names()

    def _holds(self, name: str) -> bool:
        content = read_small(path := self._folder.root / name)
        asked = ("ls-files", "--stage", "--", f":(literal){path.name}")
        if not content or not (row := self._git.output("-C", str(path.parent), *asked)):
            return False
        blob, stored = row.split()[1].decode(), b"blob %d\0%s" % (len(content), content)
        digest = hashlib.new("sha1" if len(blob) == 40 else "sha256", stored, usedforsecurity=False)
        return digest.hexdigest() == blob
