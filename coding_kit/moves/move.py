"""The project's files before and after a move.

A path here is absolute and written with `/`, so that the way from one allowed folder to another,
and the name of a workspace that is itself a package, need no case of their own.
"""

import posixpath
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from coding_kit.journal.changes import is_under, renamed
from coding_kit.language_servers.sources import Sources


class Break(NamedTuple):
    """A part of a file's text that the move makes wrong."""

    start: int
    end: int
    # What mends it. None if no new text is sure to.
    text: str | None
    # A config file and the name that it gives to the old place, if that is what has to change.
    alias: tuple[str, str] | None = None


class Move:
    def __init__(self, sources: Sources, old: str, new: str, names: Iterable[str]) -> None:
        """`old`, `new` and `names` are names in the project."""
        self._sources = sources
        self.top = "/" + sources.project.root.as_posix().strip("/")
        self.old, self.new = self.path(old), self.path(new)
        self.before = set(map(self.path, names))
        inside = self.old + "/"
        self.moving = [path for path in self.before if path == self.old or path.startswith(inside)]
        self.is_folder = self.old not in self.before
        # What an import or a mention of it is sure to hold.
        name = base(self.old)
        self.stem = name if self.is_folder else posixpath.splitext(name.removesuffix(".d.ts"))[0]

    @cached_property
    def after(self) -> set[str]:
        return self.before.difference(self.moving).union(map(self.moved, self.moving))

    @cached_property
    def folders(self) -> set[str]:
        """Before the move."""
        return folders_of(self.before)

    def path(self, name: str) -> str:
        return joined(self.top, name) if name.startswith("..") else f"{self.top}/{name}"

    def name(self, path: str) -> str:
        if path.startswith(self.top + "/"):
            return path[len(self.top) + 1 :]
        return way_to(path, self.top)

    def moved(self, path: str) -> str:
        return renamed(path, self.old, self.new) if is_under(path, self.old) else path

    def text(self, path: str) -> str:
        """Empty for what is hidden, or is no text file of the project."""
        return self._sources.text(self.name(path)) if path in self.before else ""


def joined(folder: str, way: str) -> str:
    return posixpath.normpath(posixpath.join(folder, way))


def way_to(path: str, folder: str) -> str:
    return posixpath.relpath(path or "/", folder or "/")


def parent(path: str) -> str:
    return path.rpartition("/")[0]


def base(path: str) -> str:
    return path.rpartition("/")[2]


def above(path: str) -> Iterator[str]:
    """The folders that hold it, nearest first."""
    while path := parent(path):
        yield path


def folders_of(files: Iterable[str]) -> set[str]:
    found: set[str] = set()
    for file in files:
        while (file := parent(file)) and file not in found:
            found.add(file)
    return found


def mended(text: str, breaks: Iterable[Break]) -> str:
    pieces, kept_from = [], 0
    for start, end, new, _ in sorted(breaks, key=lambda each: each[:2]):
        if new is not None:
            pieces += [text[kept_from:start], new]
            kept_from = max(kept_from, end)
    return "".join([*pieces, text[kept_from:]])
