"""The project as a tree that reads the disk only when asked, and on which an undo is tried."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from coding_kit.base import limits
from coding_kit.journal import databases, entries
from coding_kit.journal.changes import State, unkept_digest
from coding_kit.undo.items import joined
from coding_kit.undo.reverting import Reverter


class Node:
    """`origin` is its name on the disk, and `name` the one that it has in the tree."""

    def __init__(self, tree: "DiskTree", folder: "Node | None", base: str, kind: str) -> None:
        self._tree, self.folder, self.base, self.kind = tree, folder, base, kind
        self.origin: str = joined(folder.origin, base) if folder else base
        self.is_database = False
        # What stands for its content where that was too big to keep.
        self.unkept_digest = ""

    @property
    def name(self) -> str:
        return joined(self.folder.name, self.base) if self.folder else self.base

    @property
    def path(self) -> Path:
        return self._tree.project.path(self.origin)

    @cached_property
    def state(self) -> State | None:
        most, tree = limits.EDIT_FILE_BYTES, self._tree
        entry = tree.places.insist(self.origin, most, hashed_up_to=limits.SNAPSHOT_FILE_BYTES)
        if entry is None:
            return None
        self.unkept_digest = unkept_digest(entry.status)
        self.is_database = databases.is_database(entry.data)
        # An undo can itself be undone, so it needs what it overwrites.
        if entry.state.digest and entry.status.st_size > most:
            tree.reverter.large_files[entry.state.digest] = self.origin
        elif entry.state.digest:
            tree.reverter.remember(entry.state.digest, entry.data)
        return entry.state

    @cached_property
    def children(self) -> dict[str, "Node"]:
        if self.kind != "folder":
            return {}
        disk = self._tree.project.disk
        try:
            kinds = entries.kinds_in(disk, self.path)
        except PermissionError:
            with entries.made_readable(disk, self.origin):
                kinds = entries.kinds_in(disk, self.path)
        return {base: Node(self._tree, self, base, kind) for base, kind in kinds.items()}

    def add(self, base: str, state: State) -> "Node":
        self.children[base] = node = Node(self._tree, self, base, state.kind)
        node.state, node.children = state, {}
        return node

    def remove(self) -> None:
        if self.folder:
            del self.folder.children[self.base]

    def move(self, folder: "Node", base: str) -> None:
        self.remove()
        folder.children[base], self.folder, self.base = self, folder, base

    def walk(self) -> Iterator[tuple[str, "Node"]]:
        pending = [("", self)]
        for below, node in pending:
            yield below, node
            pending += [(f"{below}/{name}", child) for name, child in node.children.items()]


class DiskTree:
    def __init__(self, reverter: Reverter) -> None:
        self.project, self.reverter = reverter.project, reverter
        # Whoever reads the tree closes it.
        self.places = entries.Places(self.project.disk)
        leads = (folder.lead for folder in self.project.folders)
        self._tops = {lead: Node(self, None, lead[:-1], "folder") for lead in leads}

    def find(self, name: str) -> Node | None:
        found = self.project.split(name)
        if found is None:
            return None
        node, inner = self._tops.get(found[0].lead), found[1]
        for part in inner.split("/") if inner not in ("", ".") else ():
            node = node.children.get(part) if node else None
        return node
