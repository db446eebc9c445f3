"""The paths and variables that a command is given. The sandbox adds up such pieces to a policy."""

import copy
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Self

Level = Literal["full", "reduced", "seatbelt", "container", "none"]
# The levels at which a path inside the workspace can be made read-only, or hidden.
LOCKING = ("full", "seatbelt", "container")
# A utility and inline code see only what the file tools see. Any other command's is empty.
Sight = Literal["", "utility", "code"]


def within(path: str, *folders: str) -> bool:
    """Whether the path is one of these folders or lies below one."""
    # Most paths fail this far quicker test.
    if not path.startswith(folders):
        return False
    if os.sep != "/":
        # A name in the project has slashes on every system.
        path, folders = path.replace("/", os.sep), tuple(f.replace("/", os.sep) for f in folders)
    return any(path == top or path.startswith(top.rstrip(os.sep) + os.sep) for top in folders)


def outermost(paths: Iterable[str]) -> list[str]:
    """The paths that lie below no other."""
    kept: list[str] = []
    for path in sorted(paths, key=lambda path: path.split(os.sep)):
        if not kept or not within(path, kept[-1]):
            kept.append(path)
    return kept


@dataclass(frozen=True, kw_only=True)
class Access:
    """Every path is real and absolute. Where two overlap, the deeper one decides."""

    # The project's, each with whether it may be written. The first is the one that it runs in.
    folders: Mapping[str, bool] = field(default_factory=dict)
    read: Sequence[str] = ()
    write: Sequence[str] = ()
    # Unreadable, although a folder above may be readable.
    denied: Sequence[str] = ()
    # Folders whose names may be listed, and no more.
    listed: Sequence[str] = ()
    # Read-only folders that a tool insists on writing to. The writes are thrown away.
    overlaid: Sequence[str] = ()
    # A folder of the owner's, and the private, writable one that stands in for it.
    stand_ins: Mapping[str, str] = field(default_factory=dict)
    # The symbolic links on the way to all these, with their targets.
    links: Mapping[str, str] = field(default_factory=dict)

    # These three lie inside writable folders, where Landlock can make no exceptions.
    locked: Sequence[str] = ()
    masked: Sequence[str] = ()
    # A path, and the file that is shown in its place.
    replaced: Mapping[str, str] = field(default_factory=dict)

    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    # What goes before the command's own arguments, and what each reply says.
    arguments: Sequence[str] = ()
    notes: Sequence[str] = ()

    # What this piece takes away from the `locked`, `masked` and `env` that it is added to.
    unlocked: Collection[str] = ()
    unmasked: Collection[str] = ()
    unset: Collection[str] = ()

    def __add__(self, piece: "Access") -> Self:
        # A command takes some twenty sums, and `replace` would be most of their time.
        total = copy.copy(self)
        fields = vars(total)
        if piece.unlocked or piece.unmasked or piece.unset:
            fields["locked"] = tuple(path for path in self.locked if path not in piece.unlocked)
            fields["masked"] = tuple(path for path in self.masked if path not in piece.unmasked)
            fields["env"] = {name: self.env[name] for name in self.env if name not in piece.unset}
        for name, more in vars(piece).items():
            if more:
                had = fields[name]
                fields[name] = {**had, **more} if isinstance(more, Mapping) else (*had, *more)
        return total

    @property
    def writable_folders(self) -> list[str]:
        return [folder for folder, is_writable in self.folders.items() if is_writable]

    def can_read(self, path: str) -> bool:
        granted = [top for top in (*self.folders, *self.read, *self.write) if within(path, top)]
        denied = [top for top in self.denied if within(path, top)]
        return max(map(len, granted), default=0) > max(map(len, denied), default=0)

    def pinned(self) -> list[str]:
        """The project's folders above what is guarded. A rename would free what they hold."""
        folders, tops = set(), self.writable_folders
        for path in (*self.locked, *self.masked, *self.denied):
            while within(path := os.path.dirname(path), *tops) and path not in tops:
                folders.add(path)
        return sorted(
            path
            for path in folders
            if self.can_read(path) and not within(path, *self.locked, *self.masked)
        )
