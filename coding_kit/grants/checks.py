"""Check a grant before it is stored, and give it the one spelling in which it is stored."""

import os
import re
import sys
from collections.abc import Callable
from pathlib import Path

import coding_kit
from coding_kit.base import hosts, own_ports
from coding_kit.base.config import closest
from coding_kit.base.config_file import absolute, checked_pattern, with_tilde
from coding_kit.base.errors import Refusal
from coding_kit.base.grant import READ_ONLY, TO_TOOLS, Grant
from coding_kit.base.messages import Message
from coding_kit.base.settings import Settings
from coding_kit.workspace import other_folders
from coding_kit.workspace.other_folders import holds, is_outside, overlap
from coding_kit.workspace.project import Folder, Project
from coding_kit.workspace.rules import GIT_FOLDER

# Each kind, with an example of its value.
KINDS = {
    "installs": "",
    "command": "just deploy",
    "host": "api.example.test",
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
_OPTIONS = {READ_ONLY: ["folder"], TO_TOOLS: ["show", "host"]}
_LONGEST_VALUE = 1000


def spelled(project: Project, grant: Grant) -> Grant:
    """Refuses a malformed grant. A relative path starts at the workspace."""
    _check_shape(grant)
    kind, value, home = grant.kind, grant.value, project.settings.home
    if kind in PATH_KINDS:
        path = absolute(value, home, project.root)
        # A link in the project, as to a package that is worked on, could be pointed elsewhere.
        if kind == "folder" and project.holding(path):
            path = Path(os.path.realpath(path))
        value = with_tilde(path, home)
    elif kind in ("show", "edit"):
        value = checked_pattern(value, home, opens=True)
    elif kind == "host":
        if not (value := hosts.spelled(value)):
            raise Refusal.of("grant.bad_host", value=repr(grant.value))
    elif kind == "port":
        if not re.fullmatch(r"[0-9]{1,5}", value) or not 0 < int(value) < 65536:
            raise Refusal.of("grant.bad_port", value=repr(value))
        value = str(int(value))
    elif kind == "env" and not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_()]*", value):
        raise Refusal.of("grant.bad_variable")
    elif kind == "command":
        value = _command(value)
    elif kind == "restore":
        value = value.removeprefix("./")
    return Grant(kind, value, grant.option)


def checked(project: Project, grant: Grant) -> Grant:
    """As `spelled`, and refuses what cannot work or would open the server itself."""
    grant = spelled(project, grant)
    if grant.kind in PATH_KINDS:
        _check_path(project, grant)
    elif grant.kind == "port" and int(grant.value) in own_ports.in_use(project.settings.state_dir):
        raise Refusal.of("grant.servers_port", port=int(grant.value))
    elif grant.kind == "host":
        _check_host(*hosts.split(grant.value))
    elif grant.kind in ("show", "edit"):
        name = grant.value.removeprefix("./").strip("/")
        if project.split(name) is None:
            raise Refusal.of("grant.no_folder", name=name)
        if project.rules.own.match(name):
            raise Refusal.of("grant.servers_file", name=name)
        if grant.kind == "edit" and GIT_FOLDER.match(name):
            raise Refusal.of("grant.gits_file", name=name)
    return grant


def grantable(project: Project, grant: Grant) -> Grant | None:
    """The grant to offer in a refusal, unless `allow` would turn it down."""
    try:
        grant = checked(project, grant)
    except Refusal:
        return None
    return grant if grant.is_safe_to_paste else None


def for_name(project: Project, kind: str, name: str, option: str = "") -> Grant | None:
    """The grant for one path of the workspace, and for no other of that name."""
    # A model chooses the name, and these would make the pattern cover other paths.
    if re.search(r"[*?\\]", name):
        return None
    return grantable(project, Grant(kind, _anchored(name), option))


def lacked_for(settings: Settings, name: str, port: int) -> Grant | None:
    """The grant that a connection wants, as far as that shows without a resolver."""
    if hosts.place_of(name) == "machine":
        return None if port in settings.grants.ports else Grant("port", str(port))
    is_granted = any(hosts.covers(host, name, port) for host in settings.grants.hosts)
    return None if is_granted else Grant("host", hosts.granting(name, port))


def require_level(grant: Grant, find_level: Callable[[], str]) -> None:
    """Refuses the grant of a host at a level that cannot hold commands to it."""
    if grant.kind == "host" and not grant.option and (level := find_level()) not in hosts.LEVELS:
        raise Refusal.of("grant.cannot_hold", why=why_no_hosts(level))


def why_no_hosts(level: str) -> Message:
    return Message(f"network.at_{level if level in ('none', 'reduced') else 'other'}")


def _anchored(name: str) -> str:
    return name if is_outside(name) else f"./{name}"


def _check_shape(grant: Grant) -> None:
    if grant.kind not in KINDS:
        hint = closest(grant.kind, KINDS) or Message("grant.kinds", kinds=[*KINDS])
        raise Refusal.of("grant.unknown", name=repr(grant.kind), hint=hint)
    example = Grant(grant.kind, KINDS[grant.kind])
    if example.value and not grant.value.strip():
        raise Refusal.of("grant.needs_value", name=grant.kind, example=example.command)
    if grant.value.strip() and not example.value:
        raise Refusal.of("grant.takes_no_value", name=grant.kind, example=example.command)
    if grant.option and grant.kind not in _OPTIONS.get(grant.option, ()):
        raise Refusal.of("grant.bad_option", option=grant.option, name=grant.kind)
    if not grant.value.isprintable() or len(grant.value) > _LONGEST_VALUE:
        raise Refusal.of("grant.bad_value", n=_LONGEST_VALUE)


def _command(value: str) -> str:
    program, *words = value.split()
    if re.search(r"[;|&`<>]|\$\(", value) or program.startswith("-") or "=" in program:
        raise Refusal.of("grant.bad_command")
    # Python's subcommands are its modules.
    if program.startswith("python") and words[:1] == ["-m"] and words[1:]:
        del words[0]
    return " ".join([program, *words])


def _check_host(name: str, port: int | None) -> None:
    if (place := hosts.place_of(name)) == "machine":
        line = Grant("port", str(port or "NUMBER")).command
        raise Refusal.of("grant.host_is_local", name=name, line=line)
    if place == "link":
        raise Refusal.of("network.link_local", host=name)


def _check_path(project: Project, grant: Grant) -> None:
    settings = project.settings
    real = Path(os.path.realpath(absolute(grant.value, settings.home)))
    writes = grant.kind == "write" or (grant.kind == "folder" and not grant.option)
    own = {"config": settings.config_path, "state": settings.state_dir}
    if writes and (grant.kind == "folder" or not project.holding(real)):
        own |= {"code": Path(coding_kit.__file__).parent, "python": Path(sys.prefix)}
    for what, path in own.items():
        if overlap(real, Path(os.path.realpath(path))) or holds(real, path.parent):
            part = Message(f"servers_own.{what}")
            raise Refusal.of("grant.opens_server", name=grant.value, what=part, path=str(path))
    if not os.path.exists(real):
        raise Refusal.of("grant.missing_path", name=grant.value)
    if grant.kind == "folder":
        others = [other.root for other in project.others.values() if other.root != real]
        if problem := other_folders.why_unusable(real, settings, project.root, others):
            raise Refusal.of("grant.bad_folder", name=grant.value, problem=problem)
    elif folder := project.holding(real):
        _check_inner_path(project, grant, project.relative(real), folder)


def _check_inner_path(project: Project, grant: Grant, name: str, folder: Folder) -> None:
    if grant.kind == "read":
        line = Grant("show", _anchored(name)).command
        raise Refusal.of("grant.readable", name=grant.value, line=line)
    if project.rules.is_protected(name):
        raise Refusal.of("grant.never_written", name=grant.value)
    if not folder.is_writable:
        line = spelled(project, Grant("folder", str(folder.root))).command
        raise Refusal.of("grant.only_read", name=grant.value, line=line)
