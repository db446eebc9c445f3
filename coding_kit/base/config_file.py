"""What the config file may hold, and which of it applies to one project."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from coding_kit.base.config import NUMBERS, check_table, parse_config
from coding_kit.base.errors import Refusal

SANDBOX_CHOICES = ("auto", "require", "off", "bubblewrap", "landlock", "seatbelt")

# Tables that belong to an app, which checks their keys itself.
APP_TABLES = ("chat", "delegate", "panel")
_PROJECT_KEYS: dict[str, type] = {
    "read_only": bool,
    "tools": list,
    "sandbox": str,
    "network": bool,
    "command_memory_mb": int,
    "encoding": str,
    "hide": list,
    "show": list,
    "protect": list,
    "commands": dict,
    "grants": dict,
    "chat": dict,
}
_KEYS: dict[str, type] = {
    "workspace": str,
    "http": bool,
    "host": str,
    "port": int,
    "public_host": str,
    **_PROJECT_KEYS,
    **dict.fromkeys(APP_TABLES, dict),
    "projects": dict,
}
_GRANT_KEYS: dict[str, type] = {
    **dict.fromkeys("read write env show edit folders read_only_folders".split(), list),
    "installs": bool,
    "ports": NUMBERS,
}
_LEAST_MEMORY_MB = 50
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
        self._check(self.top, _KEYS, "")
        self.projects: dict[str, dict[str, Any]] = self.top.get("projects", {})
        check_table(self.projects, dict.fromkeys(self.projects, dict), path, "projects.")
        for name, table in self.projects.items():
            if not name.startswith(("~/", "~" + os.sep)) and not os.path.isabs(name):
                raise Refusal(
                    f'projects."{name}" in {path} must name a folder by its whole path, as in '
                    '[projects."~/code/shop"].'
                )
            self._check(table, _PROJECT_KEYS, f'projects."{name}".')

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

    def _check(self, table: dict[str, Any], keys: Mapping[str, type], prefix: str) -> None:
        if isinstance(table.get("tools"), str):
            table["tools"] = [table["tools"]]
        check_table(table, keys, self.path, prefix)
        grants = table.get("grants", {})
        check_table(grants, _GRANT_KEYS, self.path, f"{prefix}grants.")
        if table.get("sandbox") and table["sandbox"] not in SANDBOX_CHOICES:
            raise Refusal(
                f"{prefix}sandbox in {self.path} must be one of {', '.join(SANDBOX_CHOICES)}."
            )
        if table.get("command_memory_mb", _LEAST_MEMORY_MB) < _LEAST_MEMORY_MB:
            raise Refusal(
                f"{prefix}command_memory_mb in {self.path} is in megabytes, and must be "
                f"{_LEAST_MEMORY_MB} or more. Without it, the limit follows the machine's memory."
            )
        if not all(0 < port < 65536 for port in grants.get("ports", ())):
            raise Refusal(f"{prefix}grants.ports in {self.path} takes numbers from 1 to 65535.")
        for holder, names in ((table, ("hide", "show", "protect")), (grants, ("show", "edit"))):
            for key in holder.keys() & names:
                where = f" under {prefix}{key} in {self.path}"
                holder[key] = [
                    checked_pattern(text, self.home, where, opens=key in ("show", "edit"))
                    for text in holder[key]
                ]
        for program, value in table.get("commands", {}).items():
            if value is not True and not _is_subcommands(value):
                raise Refusal(
                    f"{prefix}commands.{program} in {self.path} must be true or a list of "
                    "subcommands."
                )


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


def checked_pattern(text: str, home: Path, where: str = "", *, opens: bool = False) -> str:
    """A pattern that can never match would leave a secret in sight without a word.

    One that `opens` a path may lead into another folder, and outlive that folder's grant.
    """
    pattern = text.replace("\\", "/")
    inner = re.sub(r"^(\.\./)+", "", pattern) if opens else pattern
    foreign = re.search(r"^(~/|!|[A-Za-z]:/)|(^|/)\.\./|\{.*,.*\}", inner)
    if foreign or not pattern.strip("./ ") or pattern.startswith(f"{home.as_posix()}/"):
        raise Refusal(
            f"{text!r}{where} would match nothing. A pattern is relative to the "
            "workspace, such as secrets/ or *.sqlite3, with *, ** and ? as its only wildcards."
        )
    return pattern


def _is_subcommands(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(one, str) and one.strip() for one in value)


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
