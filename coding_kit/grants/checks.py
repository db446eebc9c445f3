"""Check a grant before it is stored, and give it the one spelling in which it is stored."""

import difflib
import os
import re
import sys
from pathlib import Path

import coding_kit
from coding_kit.base import own_ports
from coding_kit.base.config_file import absolute, checked_pattern, with_tilde
from coding_kit.base.errors import Refusal
from coding_kit.base.grant import READ_ONLY, TO_TOOLS, Grant
from coding_kit.workspace import other_folders
from coding_kit.workspace.other_folders import holds, is_outside, overlap
from coding_kit.workspace.project import Folder, Project
from coding_kit.workspace.rules import GIT_FOLDER

# Each kind, with an example of its value.
KINDS = {
    "installs": "",
    "command": "just deploy",
    "port": "5432",
    "env": "DATABASE_URL",
    "read": "~/sdks/android",
    "write": "~/scratch",
    "show": ".env.test",
    "edit": ".pre-commit-config.yaml",
    "folder": "../api",
    "restore": ".husky, .git/config",
}
PATH_KINDS = ("read", "write", "folder")
_OPTIONS = {READ_ONLY: "folder", TO_TOOLS: "show"}
_LONGEST_VALUE = 1000


def spelled(ws: Project, grant: Grant) -> Grant:
    """Refuses a malformed grant. A relative path starts at the workspace."""
    _check_shape(grant)
    kind, value, home = grant.kind, grant.value, ws.settings.home
    if kind in PATH_KINDS:
        path = absolute(value, home, ws.root)
        # A link in the project, as to a package that is worked on, could be pointed elsewhere.
        if kind == "folder" and ws.holding(path):
            path = Path(os.path.realpath(path))
        value = with_tilde(path, home)
    elif kind in ("show", "edit"):
        value = checked_pattern(value, home, opens=True)
    elif kind == "port":
        if not re.fullmatch(r"[0-9]{1,5}", value) or not 0 < int(value) < 65536:
            raise Refusal(f"A port is a number from 1 to 65535, not {value!r}.")
        value = str(int(value))
    elif kind == "env" and not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_()]*", value):
        raise Refusal("`allow env` takes a variable's name alone, such as DATABASE_URL.")
    elif kind == "command":
        value = _command(value)
    elif kind == "restore":
        value = value.removeprefix("./")
    return Grant(kind, value, grant.option)


def checked(ws: Project, grant: Grant) -> Grant:
    """As `spelled`, and refuses what cannot work or would open the server itself."""
    grant = spelled(ws, grant)
    if grant.kind in PATH_KINDS:
        _check_path(ws, grant)
    elif grant.kind == "port":
        _check_port(ws, int(grant.value))
    elif grant.kind in ("show", "edit"):
        name = grant.value.removeprefix("./").strip("/")
        if ws.split(name) is None:
            raise Refusal(f"{name} is in no allowed folder. `allow folder` comes first.")
        if ws.rules.own.match(name):
            raise Refusal(f"{name} belongs to this server, and no grant opens it.")
        if grant.kind == "edit" and GIT_FOLDER.match(name):
            raise Refusal(f"{name} belongs to git, and no grant lets the tools write it.")
    return grant


def grantable(ws: Project, grant: Grant) -> Grant | None:
    """The grant to offer in a refusal, unless `allow` would turn it down."""
    try:
        grant = checked(ws, grant)
    except Refusal:
        return None
    return grant if grant.is_safe_to_paste else None


def for_name(ws: Project, kind: str, name: str, option: str = "") -> Grant | None:
    """The grant for one path of the workspace, and for no other of that name."""
    # A model chooses the name, and these would make the pattern cover other paths.
    if re.search(r"[*?\\]", name):
        return None
    return grantable(ws, Grant(kind, _anchored(name), option))


def _anchored(name: str) -> str:
    return name if is_outside(name) else f"./{name}"


def _check_shape(grant: Grant) -> None:
    if grant.kind not in KINDS:
        close = difflib.get_close_matches(grant.kind, KINDS, 1)
        hint = f"The closest is {close[0]}." if close else f"Kinds: {', '.join(KINDS)}."
        raise Refusal(f"There is no grant called {grant.kind!r}. {hint}")
    example = Grant(grant.kind, KINDS[grant.kind])
    if bool(grant.value.strip()) != bool(example.value):
        needs = "needs a value" if example.value else "takes no value"
        raise Refusal(f"`allow {grant.kind}` {needs}, as in `{example.command}`.")
    if grant.option and _OPTIONS.get(grant.option) != grant.kind:
        raise Refusal(f"{grant.option} does not go with `allow {grant.kind}`.")
    if not grant.value.isprintable() or len(grant.value) > _LONGEST_VALUE:
        raise Refusal(f"A grant's value is one line of up to {_LONGEST_VALUE} visible characters.")


def _command(value: str) -> str:
    program, *words = value.split()
    if re.search(r"[;|&`<>]|\$\(", value) or program.startswith("-") or "=" in program:
        raise Refusal('`allow command` takes one program or subcommand, such as "just deploy".')
    # Python's subcommands are its modules.
    if program.startswith("python") and words[:1] == ["-m"] and words[1:]:
        del words[0]
    return " ".join([program, *words])


def _check_port(ws: Project, port: int) -> None:
    if port in own_ports.in_use(ws.settings.state_dir):
        raise Refusal(f"Port {port} belongs to this server or its panel, and no grant opens it.")


def _check_path(ws: Project, grant: Grant) -> None:
    settings = ws.settings
    real = Path(os.path.realpath(absolute(grant.value, settings.home)))
    writes = grant.kind == "write" or (grant.kind == "folder" and not grant.option)
    own = {"config file": settings.config_path, "state folder": settings.state_dir}
    if writes and (grant.kind == "folder" or not ws.holding(real)):
        own |= {"code": Path(coding_kit.__file__).parent, "Python": Path(sys.prefix)}
    for what, path in own.items():
        if overlap(real, Path(os.path.realpath(path))) or holds(real, path.parent):
            raise Refusal(
                f"{grant.value} would open this server's {what}, {path}. Name a path apart from it."
            )
    if not os.path.exists(real):
        raise Refusal(f"{grant.value} does not exist. Create it first, or check its spelling.")
    if grant.kind == "folder":
        others = [other.root for other in ws.others.values() if other.root != real]
        if problem := other_folders.why_unusable(real, settings, ws.root, others):
            raise Refusal(f"{grant.value} {problem}. Name another project's folder.")
    elif folder := ws.holding(real):
        _check_inner_path(ws, grant, real, folder)


def _check_inner_path(ws: Project, grant: Grant, real: Path, folder: Folder) -> None:
    name = ws.relative(real)
    if grant.kind == "read":
        raise Refusal(
            f"{grant.value} is in the project, which commands can read. For a hidden file: "
            f"`{Grant('show', _anchored(name)).command}`"
        )
    if ws.rules.is_protected(name):
        raise Refusal(f"{grant.value} is never written by commands. `allow edit` is for the tools.")
    if not folder.is_writable:
        line = spelled(ws, Grant("folder", str(folder.root))).command
        raise Refusal(f"{grant.value} is in a folder that is only read. `{line}` opens that.")
