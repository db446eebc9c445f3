"""What the config file may hold, and which of it applies to one project."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from annotated_types import Ge, Interval, Predicate

from coding_kit.base import hosts
from coding_kit.base.config import Shape, check_table, one_of, parse_config
from coding_kit.base.errors import Refusal
from coding_kit.base.messages import Message

SANDBOX_CHOICES = ("auto", "require", "off", "bubblewrap", "landlock", "seatbelt", "mxc")
ASK_CHOICES = ("auto", "off")

# Tables that belong to an app, which checks their keys itself.
APP_TABLES = ("chat", "delegate", "panel")
_LEAST_MEMORY_MB = 50
_HOSTS = list[Annotated[str, Predicate(hosts.spelled)]]
_PORTS = list[Annotated[int, Interval(ge=1, le=65535)]]
_SUBCOMMANDS = list[Annotated[str, Predicate(lambda text: bool(text.strip()))]]
_PROJECT: Shape = {
    "read_only": bool,
    "tools": Annotated[list[str] | str, Message("type.strings")],
    "sandbox": one_of(SANDBOX_CHOICES),
    "network": bool,
    "ask": one_of(ASK_CHOICES),
    "command_memory_mb": Annotated[
        int, Ge(_LEAST_MEMORY_MB), Message("config.memory", least=_LEAST_MEMORY_MB)
    ],
    "encoding": str,
    **dict.fromkeys(("hide", "show", "protect"), list[str]),
    "commands": {
        "*": Annotated[
            Annotated[bool, Predicate(bool)] | _SUBCOMMANDS, Message("config.subcommands")
        ]
    },
    "grants": {
        **dict.fromkeys("read write env show edit folders read_only_folders".split(), list[str]),
        "installs": bool,
        **dict.fromkeys(("hosts", "page_hosts"), Annotated[_HOSTS, Message("config.hosts")]),
        "ports": Annotated[_PORTS, Message("config.ports")],
    },
    "chat": dict,
}
_FILE: Shape = {
    "workspace": str,
    "http": bool,
    "host": str,
    "port": int,
    "public_host": str,
    **_PROJECT,
    **dict.fromkeys(APP_TABLES, dict),
    "projects": {"*": _PROJECT},
}
# A project's value of these takes the place of the general one. Its other lists are added.
_REPLACED = ("tools", "args")


@dataclass(frozen=True)
class Entry:
    """An item of the list at `keys`, or with `True` that key's whole value."""

    keys: tuple[str, ...]
    item: str | int | bool


class ConfigFile:
    """The whole file is checked, so that a slip in any project's table is found at once."""

    def __init__(self, content: bytes, path: Path, home: Path) -> None:
        self.path, self.home = path, home
        self.top = parse_config(content, path)
        check_table(self.top, _FILE, path)
        self._respell(self.top, "")
        self.projects: dict[str, dict[str, Any]] = self.top.get("projects", {})
        for name, table in self.projects.items():
            if not name.startswith(("~/", "~" + os.sep)) and not os.path.isabs(name):
                raise Refusal.of("config.project_path", name=name, path=str(path))
            self._respell(table, f'projects."{name}".')

    def absolute(self, path: str) -> Path:
        return absolute(path, self.home, self.path.parent)

    def names_of(self, workspace: Path) -> list[str]:
        """The keys under [projects] that stand for this folder."""
        paths = {name: self.absolute(name) for name in self.projects}
        names = [name for name, path in paths.items() if _is_same(path, workspace)]
        # A command could turn a project that it can write into a link to this one, and so gain
        # that project's grants.
        writable = [workspace]
        for table in (self.top, *(self.projects[name] for name in names)):
            writable += map(self.absolute, table.get("grants", {}).get("folders", ()))
        return [
            name
            for name in names
            if paths[name] == workspace
            or not any(_is_same(up, top) for up in paths[name].parents for top in writable)
        ]

    def for_project(self, workspace: Path) -> dict[str, Any]:
        table = self.top
        for name in self.names_of(workspace):
            table = _merged(table, self.projects[name])
        return table

    def _respell(self, table: dict[str, Any], prefix: str) -> None:
        if isinstance(table.get("tools"), str):
            table["tools"] = [table["tools"]]
        for holder in (table, table.get("grants", {})):
            for key in holder.keys() & {"hide", "show", "protect", "edit"}:
                opens, place = key in ("show", "edit"), (prefix + key, self.path)
                holder[key] = [
                    checked_pattern(text, self.home, place, opens=opens) for text in holder[key]
                ]


def absolute(path: str, home: Path, base: Path | None = None) -> Path:
    # Desktop apps start the server without a shell, so nothing has expanded the tilde.
    if path == "~" or path.startswith(("~/", "~" + os.sep)):
        return Path(os.path.normpath(home / path[2:]))
    return Path(os.path.abspath((base or Path()) / path))


def with_tilde(path: Path, home: Path) -> str:
    """A whole path as the owner would write it."""
    for top in (home, Path(os.path.realpath(home))):
        if top in path.parents:
            return f"~/{path.relative_to(top).as_posix()}"
    return path.as_posix()


def checked_pattern(
    text: str, home: Path, place: tuple[str, Path] | None = None, *, opens: bool = False
) -> str:
    """A pattern that can never match would leave a secret in sight without a word.

    One that `opens` a path may lead into another folder, and outlive that folder's grant.
    """
    pattern = text.replace("\\", "/")
    inner = re.sub(r"^(\.\./)+", "", pattern) if opens else pattern
    foreign = re.search(r"^(~/|!|[A-Za-z]:/)|(^|/)\.\./|\{.*,.*\}", inner)
    if foreign or not pattern.strip("./ ") or pattern.startswith(f"{home.as_posix()}/"):
        where = place and Message(
            "config.pattern_under", pattern=repr(text), key=place[0], path=str(place[1])
        )
        raise Refusal.of("config.bad_pattern", pattern=where or repr(text))
    return pattern


def _is_same(one: Path, other: Path) -> bool:
    try:
        return one == other or one.samefile(other)
    except (OSError, ValueError):
        return False


def _merged(general: Mapping[str, Any], project: Mapping[str, Any]) -> dict[str, Any]:
    table = dict(general)
    for key, value in project.items():
        before = table.get(key)
        if isinstance(before, dict) and isinstance(value, dict):
            table[key] = _merged(before, value)
        elif isinstance(before, list) and isinstance(value, list) and key not in _REPLACED:
            table[key] = before + value
        # One subcommand takes nothing away from a program that is allowed whole.
        elif not (before is True and isinstance(value, list)):
            table[key] = value
    return table
