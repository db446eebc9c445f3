"""Which version of each file the model knows, so that replacing it loses nobody's edit."""

import hashlib
import os
from collections import deque
from collections.abc import Callable, Iterable
from pathlib import Path

from coding_kit.base import limits

# Stands for a file of which only an outline or a symbol was shown.
_NO_TEXT = "no text"


def fingerprint(status: os.stat_result, blocks: Callable[[], Iterable[bytes]]) -> str:
    """The content's digest, so that a `touch` is no change; for a huge file, its size and time."""
    if status.st_size > limits.EDIT_FILE_BYTES:
        return f"{status.st_size} {status.st_mtime_ns}"
    digest = hashlib.sha256()
    for block in blocks():
        digest.update(block)
    return digest.hexdigest()


class Seen:
    """A file that has changed counts as known again only once all its lines were shown."""

    def __init__(self) -> None:
        self._known: dict[Path, str] = {}
        # Of a newer version that is being read in pages: its fingerprint, and the lines shown.
        self._pages: dict[Path, tuple[str, list[range]]] = {}
        # Recent edits, each hashed with the content that it left its file in.
        self.edits: deque[int] = deque(maxlen=5 * limits.EDITS)

    def copy_from(self, other: "Seen") -> None:
        self._known.update(other._known)

    def whole(self, path: Path, version: str) -> None:
        self._known[path] = version
        self._pages.pop(path, None)

    def forget(self, path: Path) -> None:
        self._known.pop(path, None)

    def outline(self, path: Path) -> None:
        self._known.setdefault(path, _NO_TEXT)

    def lines(self, path: Path, version: str, shown: range, total: int) -> None:
        """`shown` counts from 1."""
        if self._known.setdefault(path, version) == version:
            return
        read, pages = self._pages.get(path, (version, []))
        pages = [*pages, shown] if read == version else [shown]
        self._pages[path] = version, pages
        unread = 1
        for page in sorted(pages, key=lambda page: page.start):
            if page.start <= unread:
                unread = max(unread, page.stop)
        if unread > total:
            self.whole(path, version)

    def is_current(self, path: Path, *versions: str) -> bool:
        """True also of a file that was never read or written here."""
        return path not in self._known or self._known[path] in versions

    def has_only_outline(self, path: Path) -> bool:
        return self._known.get(path) == _NO_TEXT

    def changed(self, path: Path, before: str | None, after: str | None) -> None:
        """The model knows a file that it changed, unless it was out of date about it before."""
        if not self.is_current(path, before or ""):
            return
        if after is None:
            self.forget(path)
        else:
            self.whole(path, after)

    def moved(self, old: Path, new: Path) -> None:
        # `is_relative_to` is too slow for thousands of files and many moves.
        top = os.path.normcase(old) + os.sep
        below = [p for p in list(self._known) if (os.path.normcase(p) + os.sep).startswith(top)]
        for path in below:
            self._known[new / path.relative_to(old)] = self._known.pop(path)
