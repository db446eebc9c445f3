"""Which hidden files a command is kept from reading: those that git does not track.

A masked file looks changed to git, and a tracked one is in git's objects anyway. But a command can
make a repository of its own that claims to track a secret. So each mask is recorded with the
repository that it lay in, and another lifts it only by holding the very same content.
"""

import hashlib
import os
import threading
import time
from collections import Counter
from functools import cache
from pathlib import Path

from coding_kit.base.errors import Refusal
from coding_kit.base.grant import Grant
from coding_kit.base.replies import printable
from coding_kit.base.stores import read_record, write_record
from coding_kit.finding.folder_finder import FolderFinder
from coding_kit.git import Git, repository
from coding_kit.git.repository import Repository
from coding_kit.journal.changes import folders_above
from coding_kit.sandbox.guarded_files import GuardedFiles
from coding_kit.workspace.disk import read_small
from coding_kit.workspace.project import Folder
from coding_kit.workspace.rules import Patterns
from coding_kit.workspace.stamps import Stamp, settled_stamp, stamp

_FORMAT = 1
# Each mask adds a millisecond to every command.
CROWD = 50
# Bubblewrap takes 9,000 arguments, and a mask up to five.
_MOST_MASKS = 1_500


class Masks:
    def __init__(self, ws: Folder, git: Git, finder: FolderFinder) -> None:
        self._ws, self._git, self._finder = ws, git, finder
        self._granted = Patterns(ws.settings.grants.show)
        self._indexes: dict[Repository, tuple[Stamp | None, dict[str, str]]] = {}
        self._lock = threading.Lock()

    def among(self, found: GuardedFiles, *, for_git: bool) -> list[str]:
        """The names to mask. Git is shown no secret by a grant, since its output shows files."""
        if not found.hidden:
            return []
        files = [name for name in found.hidden if not name.endswith("/")]
        with self._lock:
            untracked = self._untracked(files)
        # Too many for masks, but git's ignore rules still cover them.
        for_git = for_git and len(untracked) <= _MOST_MASKS
        masked = {name for name in untracked if for_git or not self._granted.match(name)}
        shown = [*found.shown, *(name for name in files if name not in masked)]
        # One mount serves for a whole hidden folder, unless something in it is to be shown.
        folders = [
            folder[:-1]
            for folder in found.hidden
            if folder.endswith("/")
            and (for_git or not self._granted.match(folder))
            and not any(name.startswith(folder) for name in shown)
        ]
        return self._within_limit({*folders, *filter(None, map(self._real, masked))})

    def _within_limit(self, names: set[str]) -> list[str]:
        """Where masks are too many, a folder that holds nothing else is masked as a whole."""
        if len(names) <= _MOST_MASKS:
            return sorted(names)
        folders = {folder for name in names for folder in folders_above(name)}
        for folder in sorted(folders, key=len, reverse=True):
            inside = {f"{folder}/{name}" for name in os.listdir(self._ws.root / folder)}
            if inside <= names:
                names -= inside
                names.add(folder)
        if len(names) <= _MOST_MASKS:
            return sorted(names)
        pattern, lead = _commonest_pattern(names), self._ws.lead
        pattern = lead + ("**/" if lead and "/" not in pattern else "") + pattern
        raise Refusal(
            f"Commands are refused: {len(names):,} untracked files have hidden names, and the "
            f"sandbox can cover {_MOST_MASKS:,}. Most are {printable(pattern)}.",
            wanted=Grant("show", pattern),
        )

    def _real(self, name: str) -> str:
        """A link cannot be mounted on. Its target takes the mask, if that is an untracked file."""
        path = self._ws.root / name
        if not path.is_symlink():
            return name
        target = Path(os.path.realpath(path))
        if not target.is_relative_to(self._ws.root) or not target.is_file():
            return ""
        found, real = self._enclosing(target.parent), self._ws.relative(target)
        return "" if found and real in self._tracked(found) else real

    def _untracked(self, names: list[str]) -> list[str]:
        path, enclosing = self._ws.state_dir / "masks.json", cache(self._enclosing)
        before: dict[str, str] = (read_record(path, _FORMAT) or {}).get("masks", {})
        masks, crowded = {}, self._crowded(names)
        for name in names:
            if name.startswith(crowded) and name not in before:
                continue
            found = enclosing((self._ws.root / name).parent)
            place = str(found.folder) if found else ""
            blob = self._tracked(found).get(name) if found else None
            if blob is None or (before.get(name, place) != place and not self._holds(name, blob)):
                masks[name] = before.get(name, place)
        if masks.items() - before.items() or before.keys() & set(names) - masks.keys():
            kept = {name: place for name, place in before.items() if name not in names}
            write_record(path, _FORMAT, {"masks": kept | masks})
        return list(masks)

    def _crowded(self, names: list[str]) -> tuple[str, ...]:
        """The ignored folders with so many hidden files that these must be some package's."""
        if len(names) <= CROWD:
            return ()
        ignored = (name for name in self._finder.survey().ignored if name.endswith("/"))
        return tuple(top for top in ignored if sum(name.startswith(top) for name in names) > CROWD)

    def _enclosing(self, folder: Path) -> Repository | None:
        return repository.enclosing(folder, self._ws)

    def _tracked(self, found: Repository) -> dict[str, str]:
        """The object id of each name that the repository tracks in the workspace."""
        began = time.time_ns()
        try:
            status = os.stat(found.index)
        except OSError:
            return {}
        known, blobs = self._indexes.get(found, (None, {}))
        if known != stamp(status):
            start = max(found.top, self._ws.root, key=lambda path: len(path.parts))
            lead = "" if start == self._ws.root else self._ws.relative(start) + "/"
            listing = self._git.output("-C", str(start), "ls-files", "--stage", "-z")
            rows = (row.partition("\t") for row in os.fsdecode(listing or b"").split("\0") if row)
            blobs = {lead + name: details.split()[1] for details, _, name in rows}
            self._indexes[found] = (
                None if listing is None else settled_stamp(status, began),
                blobs,
            )
        return blobs

    def _holds(self, name: str, blob: str) -> bool:
        content = read_small(self._ws.root / name)
        stored = b"blob %d\0%s" % (len(content), content)
        digest = hashlib.new("sha1" if len(blob) == 40 else "sha256", stored, usedforsecurity=False)
        return bool(content) and digest.hexdigest() == blob


def _commonest_pattern(names: set[str]) -> str:
    """For the deepest folder that holds enough of the names, such as `tests/certs/**/*.pem`."""
    counts = Counter(folder for name in names for folder in folders_above(name))
    enough = [folder + "/" for folder, count in counts.items() if len(names) - count <= _MOST_MASKS]
    lead = max(enough, key=len, default="")
    paths = (Path(name) for name in names if name.startswith(lead))
    kinds = Counter(f"*{path.suffix}" if path.suffix else path.name for path in paths)
    return (lead and lead + "**/") + kinds.most_common(1)[0][0]
