"""The folders outside the workspace that commands may read on Linux: the system and toolchains."""

import os
from collections.abc import Iterable, Iterator

from coding_kit.base.access import Access, within
from coding_kit.sandbox.windows_links import follow_on_windows

# A folder above `bin` or `shims` that holds one of these is an installation, not a project.
_INSTALLATION_MARKS = """
    pyvenv.cfg conda-meta versions installs include/node lib/node_modules pkg/tool lib/rustlib
    lib/jvm.cfg bin/snapshots bin/internal bin/m2.conf init.d bin/python3 Cellar
"""


def follow(path: str) -> tuple[str, dict[str, str]]:
    """The real path, and each symbolic link on the way to it with its target."""
    if os.name == "nt":
        return follow_on_windows(path)
    real, links, pending = "/", {}, path.split("/")[::-1]
    for _ in range(4096):
        if not pending:
            break
        step = os.path.normpath(os.path.join(real, pending.pop()))
        try:
            links[step] = target = os.readlink(step)
        except OSError:
            real = step
            continue
        pending += target.split("/")[::-1]
        real = "/" if target.startswith("/") else real
    return real, links


def readable(paths: Iterable[str], so_far: Access, untrusted: Iterable[str] = ()) -> Access:
    """The paths that exist, but none that leads through a folder that commands can write."""
    tops, found, on_the_way = (*so_far.folders, *untrusted), [], {}
    for path in dict.fromkeys(paths):
        if os.path.isabs(path) and os.path.exists(path):
            real, links = follow(path)
            if not any(within(link, *tops) for link in links) and not within(real, *so_far.folders):
                found.append(real)
                on_the_way.update(links)
    return Access(read=found, links=on_the_way)


def writable(paths: Iterable[str], so_far: Access, untrusted: Iterable[str]) -> Access:
    found = readable(paths, so_far, untrusted)
    return Access(write=found.read, links=found.links)


def installations(program_folders: Iterable[str], home: str) -> Iterator[str]:
    """Each folder of programs, and the installation that it is a part of."""
    for folder in program_folders:
        yield folder
        top, base = os.path.split(folder.rstrip("/"))
        if (
            base in ("bin", "shims")
            and top != os.path.join(home, ".local")
            and any(os.path.exists(f"{top}/{mark}") for mark in _INSTALLATION_MARKS.split())
        ):
            yield top


def program_folders(program: str, untrusted: Iterable[str]) -> list[str]:
    """Where a program and the links to it lie, up to the first that a command could have made."""
    folders = []
    for _ in range(40):
        folder = os.path.realpath(os.path.dirname(program))
        if within(folder, *untrusted):
            break
        folders.append(os.path.dirname(program))
        if not os.path.islink(program):
            break
        program = os.path.normpath(os.path.join(folder, os.readlink(program)))
    return folders
