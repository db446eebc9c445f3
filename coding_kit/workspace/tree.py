"""The one scanner of a folder's tree. It lists each folder once for as long as its stamp holds.

What is ignored, guarded or kept is for its views to say, each by a `Judge` of its own.
"""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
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
# Names, and the stamp that each is known by.
Stamped = tuple[list[str], list[Stamp | None]]
# Which of them have another stamp now.
StampCheck = Callable[[Stamped], Iterable[str]]


class _Listed(NamedTuple):
    stamp: Stamp | None
    # None if there was no room for them. `size` is the room that they take.
    entries: Entries | None
    size: int
    verdicts: dict[Judge[Any], Any]


class Tree:
    """Threads share it. What it remembers is checked before every use."""

    def __init__(self) -> None:
        self._listed: dict[str, _Listed] = {}
        self._room = MOST_NAMES
        self._lock = threading.Lock()
        # Counts the listings that were dropped or replaced.
        self._revision = 0
        self._sweeps = 0
        # The stamps that are known to hold now, if something watches the folder.
        self.watched: Callable[[], Mapping[str, Stamp]] = dict
        # The folders that the last sweep had to check, and what that went by.
        self._swept: tuple[object, Stamped] = None, ([], [])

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

    def unwatched(self, names: Iterable[str], stamps: Iterable[Stamp | None]) -> Stamped:
        """Those that only an `lstat` can confirm."""
        return _not_among(self.watched(), names, stamps)

    def folders(self) -> list[str]:
        """All that it has listed, as `lstat` takes them."""
        return [prefix[:-1] or "." for prefix in self._listed.copy()]

    def sweep(self, changed: StampCheck) -> int:
        """Forget in one go all that has changed or gone.

        Whatever is made of the listings from now on holds while a sweep gives the same number.
        """
        with self._lock:
            self._sweeps += 1
            basis = self._revision, len(self._listed), (watched := self.watched())
            if self._swept[0] != basis:
                stamps = [each.stamp for each in self._listed.values()]
                self._swept = basis, _not_among(watched, self.folders(), stamps)
            unsure = self._swept[1]
        gone = [*changed(unsure)]
        with self._lock:
            for name in gone:
                if dropped := self._listed.pop("" if name == "." else name + "/", None):
                    self._room += dropped.size
                    self._revision += 1
            return self._revision

    def after_sweep(self, cursor: Cursor, judge: Judge[T]) -> Callable[[str], T]:
        """`judged`, without checking again what a sweep has just left standing."""

        def look(prefix: str) -> T:
            listed = self._listed.get(prefix)
            verdict: T | None = listed.verdicts.get(judge) if listed else None
            return self.judged(cursor, judge, prefix) if verdict is None else verdict

        return look

    def _current(self, cursor: Cursor, prefix: str, lead: str) -> _Listed:
        listed = self._listed.get(prefix)
        try:
            if listed and listed.stamp == stamp(cursor.lstat((lead + prefix)[:-1] or ".")):
                return listed
        except OSError:
            # Listing it tells why, and reaches a folder whose path is too long for `lstat`.
            pass
        began, sweeps = time.time_ns(), self._sweeps
        found, status = cursor.entries(lead + prefix)
        listed = _Listed(folder_stamp(status, began), _sorted_out(found), len(found), {})
        with self._lock:
            # A sweep that began meanwhile has not checked it, so it must not be found standing.
            if sweeps != self._sweeps:
                self._revision += 1
                return listed
            if former := self._listed.get(prefix):
                self._room += former.size
                self._revision += 1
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


def _not_among(
    now: Mapping[str, Stamp], names: Iterable[str], stamps: Iterable[Stamp | None]
) -> Stamped:
    if not now:
        return [*names], [*stamps]
    pairs = zip(names, stamps, strict=True)
    unsure = {name: known for name, known in pairs if not known or now.get(name) != known}
    return [*unsure], [*unsure.values()]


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
