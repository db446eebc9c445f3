"""What one command may do, in terms that every backend translates."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Protocol

from coding_kit.base.access import Access, Level, Sight, within


@dataclass(frozen=True)
class Policy(Access):
    """Plain data: the sum of the pieces of `Access`, and what does not add up."""

    cwd: str
    network: bool = False
    # Whether it is a package manager's install, which needs caches that it can add to.
    installs: bool = False
    blocked_ports: frozenset[int] = frozenset()
    # The ports outside its own loopback that it could reach as it started.
    open_ports: frozenset[int] = frozenset()
    # On the host's loopback: whether those are all that it reaches there.
    only_open_ports: bool = False
    # A pipe. The command starts once it is closed, so that ports can be let in first.
    start_after: int | None = None
    # The file that masks are filled with.
    blank: str = os.devnull
    sight: Sight = ""
    # The folder that it has as /tmp, if that is to last.
    tmp: str = ""

    @property
    def workspace(self) -> str:
        return next(iter(self.folders))

    def can_write(self, path: str) -> bool:
        is_opened = within(path, self.workspace, *self.writable_folders, *self.write)
        return is_opened and self.can_read(path)


@dataclass(frozen=True)
class Prefix:
    """What goes before a command's arguments to confine it."""

    argv: Sequence[str] = ()
    pass_fds: tuple[int, ...] = ()
    # After the process has ended: whether the backend got as far as running the command.
    started: Callable[[], bool] = lambda: True
    # Once the command has a network of its own: a process in it, and the namespace's inode.
    namespace: Callable[[], tuple[int, int] | None] = lambda: None


class Backend(Protocol):
    name: str
    level: Level

    def prefix(self, policy: Policy, resources: ExitStack) -> Prefix:
        """`resources` takes each descriptor that is opened."""
