"""The variables that a command gets: an allowlist, and settings that keep programs from asking."""

import os
import sys
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path

from coding_kit.base.settings import Settings
from coding_kit.base.tables import ProgramTables


def withheld(settings: Settings, tables: ProgramTables) -> list[str]:
    """The variables that the owner granted and that still never reach a command."""
    key, given = settings.access_key, settings.environ
    return [
        name
        for name in settings.grants.env
        if name in given and (is_key(name, tables) or (key and key in given[name]))
    ]


def is_key(name: str, tables: ProgramTables) -> bool:
    return any(fnmatchcase(name.upper(), pattern) for pattern in tables.key_variables)


def command_environment(
    settings: Settings,
    tables: ProgramTables,
    folders: Iterable[Path],
    virtualenv: Path | None = None,
    network: bool = False,
) -> dict[str, str]:
    given = settings.environ
    names = list(tables.passed_variables)
    if settings.network or network:
        names += [name for name in tables.network_variables if "@" not in given.get(name, "")]
    granted = set(settings.grants.env).difference(withheld(settings, tables))
    env = {name: given[name] for name in names if name in given} | {**tables.toolchains.settings}
    env |= {name: given[name] for name in granted if name in given}
    env["PATH"] = os.pathsep.join(map(str, folders))
    if os.name == "posix":
        env.setdefault("HOME", str(settings.home))
        # A desktop app sets no locale, and Java and Ruby then take source files for ASCII.
        env.setdefault("LANG", "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8")
    if virtualenv:
        env["VIRTUAL_ENV"] = str(virtualenv)
    return env
