"""The one scanner of a folder's tree. It lists each folder once for as long as its stamp holds.

What is ignored, guarded or kept is for its views to say, each by a `Judge` of its own.
"""

import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from coding_kit.workspace.cursor import Cursor
from coding_kit.workspace.stamps import Stamp, folder_stamp, stamp

T = TypeVar("T")

# An ignored folder may hold a million images. Past this many names only verdicts are kept.
MOST_NAMES = 150_000
_JUNCTION = 0xA0000003


class Entries(NamedTuple):
    """The bare names in one folder, sorted."""

    files: tuple[str, ...] = ()
    folders: tuple[str, ...] = ()
    # Links, junctions, pipes, sockets and devices.
    others: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return self.files + self.folders + self.others


# From a folder's prefix (`a/b/`, or empty for the root) and its entries, a view's verdict on it.
Judge = Callable[[str, Entries], T]
# Which of the names below a root have another stamp now.
StampCheck = Callable[[Path, list[str], list[Stamp | None]], Iterable[str]]


class _Listed(NamedTuple):
    stamp: Stamp | None
    # None if there was no room for them. `size` is the room that they take.
    entries: Entries | None
    size: int
    verdicts: dict[Judge[Any], Any]


class Tree:
    """Threads share it without a lock: what it remembers is checked before every use."""

    def __init__(self) -> None:
        self._listed: dict[str, _Listed] = {}
        self._room = MOST_NAMES

    def entries(self, cursor: Cursor, prefix: str, lead: str = "") -> Entries:
        """What a folder holds now. `lead` is for a cursor whose names start at another root."""
        return self._current(cursor, prefix, lead).entries or list_folder(cursor, lead + prefix)

    def judged(self, cursor: Cursor, judge: Judge[T], prefix: str) -> T:
        """The verdict on a folder, which is made anew when the folder has changed."""
        listed = self._current(cursor, prefix, "")
        verdict: T | None = listed.verdicts.get(judge)
        if verdict is None:
            entries = listed.entries or list_folder(cursor, prefix)
            verdict = listed.verdicts[judge] = judge(prefix, entries)
        return verdict

    def sweep(self, root: Path, judge: Judge[T], changed: StampCheck) -> dict[str, T]:
        """Forget in one go all that has changed or gone, and give the verdicts that are left."""
        held = self._listed.copy()
        names = [prefix[:-1] or "." for prefix in held]
        for name in changed(root, names, [each.stamp for each in held.values()]):
            prefix = "" if name == "." else name + "/"
            del held[prefix]
            self._listed.pop(prefix, None)
        self._room = MOST_NAMES - sum(each.size for each in held.values())
        return {prefix: e.verdicts[judge] for prefix, e in held.items() if judge in e.verdicts}

    def _current(self, cursor: Cursor, prefix: str, lead: str) -> _Listed:
        listed = self._listed.get(prefix)
        try:
            if listed and listed.stamp == stamp(cursor.lstat((lead + prefix)[:-1] or ".")):
                return listed
        except OSError:
            # Listing it tells why, and reaches a folder whose path is too long for `lstat`.
            pass
        began = time.time_ns()
        found, status = cursor.entries(lead + prefix)
        listed = _Listed(folder_stamp(status, began), _sorted_out(found), len(found), {})
        kept = listed if listed.size <= self._room else listed._replace(entries=None, size=0)
        self._listed[prefix] = kept
        self._room -= kept.size
        return listed


class Walk(Generic[T]):
    """Gives `top` and each folder that the caller enters, with what `look` says of it.

    One that has gone is passed over. One that cannot be seen is never taken for empty: it is left
    in `unreadable`.
    """

    def __init__(self, look: Callable[[str], T], top: str = "") -> None:
        self._look, self._pending = look, deque([top])
        self.unreadable: dict[str, OSError] = {}

    def __iter__(self) -> Iterator[tuple[str, T]]:
        while self._pending:
            prefix = self._pending.popleft()
            try:
                found = self._look(prefix)
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError as error:
                self.unreadable[prefix] = error
                continue
            yield prefix, found

    def enter(self, prefixes: Sequence[str]) -> None:
        """Depth first."""
        self._pending.extendleft(reversed(prefixes))

    def enter_later(self, prefixes: Iterable[str]) -> None:
        """Level by level."""
        self._pending.extend(prefixes)


def list_folder(cursor: Cursor, prefix: str) -> Entries:
    """Nothing of it is remembered."""
    return _sorted_out(cursor.entries(prefix)[0])


def _sorted_out(found: Iterable[os.DirEntry[str]]) -> Entries:
    files, folders, others = [], [], []
    for entry in found:
        if entry.is_file(follow_symlinks=False):
            files.append(entry.name)
        elif entry.is_dir(follow_symlinks=False) and not (os.name == "nt" and _is_junction(entry)):
            folders.append(entry.name)
        else:
            others.append(entry.name)
    # In the order of the paths below them.
    folders.sort(key="{}/".format)
    return Entries(tuple(sorted(files)), tuple(folders), tuple(sorted(others)))


def _is_junction(entry: os.DirEntry[str]) -> bool:
    return getattr(entry.stat(follow_symlinks=False), "st_reparse_tag", 0) == _JUNCTION
