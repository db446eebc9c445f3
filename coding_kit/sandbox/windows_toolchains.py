"""Where Windows keeps the system and toolchains, and the home that stands in for the profile."""

import glob
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from coding_kit.base.access import Access, outermost, within
from coding_kit.base.settings import Settings
from coding_kit.base.tables import WindowsTables
from coding_kit.programs.toolchains import packages_above
from coding_kit.sandbox import toolchain_paths
from coding_kit.sandbox.policy import Policy
from coding_kit.sandbox.private_home import Mirrored
from coding_kit.sandbox.windows_home import LOCAL, WindowsHome
from coding_kit.workspace.project import Folder

# The folder above `Scripts` or `cmd` is a Python's or Git's if it holds one of these.
_INSTALLATION_MARKS = ("python.exe", "pyvenv.cfg", "cmd/git.exe")


def own_home(
    folder: Folder, tables: WindowsTables, policy: Policy, program: str, path: Path, seen: Mirrored
) -> tuple[Access, list[str]]:
    """The private profile, and the owner's folders that this needs, for `readable` to vet."""
    settings, known, above = folder.settings, tables.toolchains, packages_above(folder)
    usual = {k: found for k, v in tables.cache_places.items() for found in _places(settings, [v])}
    home = WindowsHome(path, settings.home, {**usual, **policy.env}, seen, known)
    may_add = policy.network or policy.installs
    access, caches = home.furnish(Path(program).stem, (Path(policy.cwd), folder.root), may_add)
    for granted in (*settings.grants.read, *settings.grants.write):
        if settings.home in granted.parents:
            home.link(str(granted.relative_to(settings.home)), granted)
    wanted = [*caches.read, *_places(settings, tables.readable)]
    for name in tables.linked_into_local:
        for found in _places(settings, [f"$LOCALAPPDATA/{name}"]):
            home.link_each(f"{LOCAL}/{name}", found)
            wanted.append(found)
    wanted += [str(settings.home / n) for n in (*known.readable_in_home, *known.linked_into_home)]
    wanted += [str(up / name) for up in folder.root.parents for name in known.version_files]
    wanted += [str(found) for up in above for name in tables.hoisted for found in up.glob(name)]
    # The server's Python is the last resort for pytest and its like.
    return access, [*wanted, sys.prefix, sys.base_prefix]


def readable(
    settings: Settings,
    tables: WindowsTables,
    policy: Policy,
    wanted: Sequence[str],
    untrusted: Sequence[str],
) -> Access:
    """The system, what PATH and the owner's variables lead to, and `wanted`."""
    on_path = policy.env.get("PATH", "").split(os.pathsep)
    on_path = [each for each in on_path if not within(os.path.realpath(each), *untrusted)]
    installed = [*toolchain_paths.installations(on_path, str(settings.home))]
    for top in map(os.path.dirname, on_path):
        if any(os.path.exists(os.path.join(top, mark)) for mark in _INSTALLATION_MARKS):
            installed.append(top)
    named = [policy.env.get(name, "") for name in tables.toolchains.path_variables]
    paths = [*_places(settings, tables.system), *installed, *named, *wanted]
    found = toolchain_paths.readable(paths, policy, untrusted)
    # A PATH entry that holds one of these is no toolchain, and neither is our own state.
    wide = [*map(os.path.realpath, _places(settings, ("~", "$APPDATA", "$LOCALAPPDATA", "$TEMP")))]
    narrow = (top for top in found.read if not any(within(each, top) for each in wide))
    # A deeper read-only path would take back part of what is writable.
    read = [top for top in narrow if not within(top, *policy.denied, *policy.write)]
    return Access(read=outermost(read), links=found.links)


def _places(settings: Settings, patterns: Iterable[str]) -> Iterator[str]:
    """Those that exist. Each starts with `~` or a variable of the server's."""
    environ = settings.environ
    for first, _, rest in (pattern.partition("/") for pattern in patterns):
        if base := str(settings.home) if first == "~" else environ.get(first[1:]):
            yield from map(os.path.normpath, glob.glob(f"{glob.escape(base)}/{rest}"))
