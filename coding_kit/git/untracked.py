"""Which hidden files git does not track, and so are to be masked.

A masked file looks changed to git, and a tracked one is in git's objects anyway. But a command can
make a repository of its own that claims to track a secret. So each mask is recorded with the
repository that it lay in, and another lifts it only by holding the very same content.
"""

import hashlib
import os
import threading
import time
from functools import cache, partial
from pathlib import Path

from coding_kit.base.stores import read_record, write_record
from coding_kit.git.asking import Git
from coding_kit.git.repository import Repository, enclosing
from coding_kit.workspace.disk import read_small
from coding_kit.workspace.stamps import Stamp, settled_stamp, stamp

_FORMAT = 1


class Untracked:
    def __init__(self, git: Git) -> None:
        self._git, self._folder = git, git.folder
        self._indexes: dict[Repository, tuple[Stamp | None, dict[str, str]]] = {}
        self._lock = threading.Lock()

    def among(self, names: list[str], passed_over: tuple[str, ...]) -> list[str]:
        """In the folders `passed_over`, only those that have been masked before."""
        record, around = self._folder.state_dir / "masks.json", cache(partial(enclosing, self._git))
        with self._lock:
            before: dict[str, str] = (read_record(record, _FORMAT) or {}).get("masks", {})
            masks = {}
            for name in (n for n in names if n in before or not n.startswith(passed_over)):
                found = around((path := self._folder.root / name).parent)
                place = str(found.git_dir) if found else ""
                blob = self._blobs(found).get(name) if found else None
                if blob is None or (before.get(name, place) != place and not _holds(path, blob)):
                    masks[name] = before.get(name, place)
            if masks.items() - before.items() or before.keys() & set(names) - masks.keys():
                kept = {name: place for name, place in before.items() if name not in names}
                write_record(record, _FORMAT, {"masks": kept | masks})
        return list(masks)

    def includes(self, path: Path) -> bool:
        found = enclosing(self._git, path.parent)
        return not found or self._folder.relative(path) not in self._blobs(found)

    def _blobs(self, found: Repository) -> dict[str, str]:
        """The object id of each name that the repository tracks in the folder."""
        began, root = time.time_ns(), self._folder.root
        try:
            status = os.stat(found.index)
        except OSError:
            return {}
        known, blobs = self._indexes.get(found, (None, {}))
        if known != stamp(status):
            start = max(found.top, root, key=lambda path: len(path.parts))
            lead = "" if start == root else self._folder.relative(start) + "/"
            listing = self._git.output("-C", str(start), "ls-files", "--stage", "-z")
            rows = (row.partition("\t") for row in os.fsdecode(listing or b"").split("\0") if row)
            blobs = {lead + name: details.split()[1] for details, _, name in rows}
            self._indexes[found] = None if listing is None else settled_stamp(status, began), blobs
        return blobs


def _holds(path: Path, blob: str) -> bool:
    content = read_small(path)
    stored = b"blob %d\0%s" % (len(content), content)
    digest = hashlib.new("sha1" if len(blob) == 40 else "sha256", stored, usedforsecurity=False)
    return bool(content) and digest.hexdigest() == blob
