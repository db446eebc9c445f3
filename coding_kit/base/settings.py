"""The owner's policy: one frozen value, from flags, then the environment, then the config file."""

import argparse
import ipaddress
import os
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

import platformdirs

from coding_kit import PROGRAM as PROGRAM
from coding_kit.base import hosts
from coding_kit.base.config import read_config
from coding_kit.base.config_file import (
    APP_TABLES,
    ASK_CHOICES,
    SANDBOX_CHOICES,
    ConfigFile,
    absolute,
)
from coding_kit.base.errors import Refusal
from coding_kit.base.windows_variables import with_defaults

SUBCOMMANDS = """
    serve status keep log diff undo stop editor allow setup doctor panel chat chat-endpoint
    chat-servers init delegate
""".split()


@dataclass(frozen=True)
class Grants:
    """What the owner gives to commands beyond the defaults."""

    read: tuple[Path, ...] = ()
    write: tuple[Path, ...] = ()
    env: tuple[str, ...] = ()
    show: tuple[str, ...] = ()
    # Whether package managers' install commands may use the network.
    installs: bool = False
    # As `hosts.spelled` gives them.
    hosts: tuple[str, ...] = ()
    # Likewise, for pages alone.
    page_hosts: tuple[str, ...] = ()
    # Ports on the owner's loopback.
    ports: tuple[int, ...] = ()
    # Never-written paths that the tools may write.
    edit: tuple[str, ...] = ()
    folders: tuple[Path, ...] = ()
    read_only_folders: tuple[Path, ...] = ()


@dataclass(frozen=True)
class _Origin:
    """What the policy was made from, so that it can be made again."""

    flags: Mapping[str, Any] = field(default_factory=dict)
    content: bytes = b""
    workspace: Path | None = None
    policy: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Settings:
    workspace: Path
    state_dir: Path
    config_path: Path
    home: Path
    environ: Mapping[str, str] = field(repr=False)
    # Whether nobody named the folder, in which case serving creates it.
    workspace_is_default: bool = False
    http: bool = False
    host: str = "127.0.0.1"
    port: int = 8000
    public_host: str = ""
    access_key: str = field(default="", repr=False)
    read_only: bool = False
    tools: tuple[str, ...] = ()
    # Empty when the owner did not choose; see `sandbox_mode`.
    sandbox: str = ""
    network: bool = False
    # Whether the owner is asked in place for a grant that a call lacks: "auto" or "off".
    ask: str = "auto"
    # 0 when the owner did not choose.
    command_memory_mb: int = 0
    hide: tuple[str, ...] = ()
    show: tuple[str, ...] = ()
    protect: tuple[str, ...] = ()
    # Of the files that name none themselves. Empty is UTF-8.
    encoding: str = ""
    commands: Mapping[str, set[str] | None] = field(default_factory=dict)
    grants: Grants = Grants()
    app_tables: Mapping[str, Mapping[str, Any]] = field(default_factory=dict, repr=False)
    origin: _Origin = field(default=_Origin(), repr=False, compare=False)

    @property
    def exposed(self) -> bool:
        """Whether other machines can reach the server."""
        return self.http and (bool(self.public_host) or not is_loopback(self.host))

    @property
    def sandbox_mode(self) -> str:
        return self.sandbox or ("require" if self.exposed else "auto")

    @cached_property
    def follows_config(self) -> bool:
        """Whether a change applies with no restart: not where a command could have made it."""
        return not any(map(self.is_writable, (self.config_path, self.config_path.parent)))

    def is_writable(self, path: str | Path) -> bool:
        """Whether it lies in, or leads to, a folder that the model can change."""
        tops = map(os.path.realpath, (self.workspace, *self.grants.write, *self.grants.folders))
        places = Path(path), Path(os.path.realpath(path))
        return any(place.is_relative_to(top) for top in tops for place in places)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Parser(argparse.ArgumentParser):
    """Reports a bad flag in one line, like every other start-up error."""

    def __init__(self, prog: str, description: str, **options: Any) -> None:
        super().__init__(prog=prog, description=description, allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise Refusal.of("start.bad_flag", problem=message, program=self.prog)


def add_workspace_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "workspace",
        nargs="?",
        metavar="WORKSPACE",
        help="the project folder (default: MCP_WORKSPACE_DIR, then the config file)",
    )


def add_policy_flags(parser: argparse.ArgumentParser) -> None:
    add, switch = parser.add_argument, argparse.BooleanOptionalAction
    add("--read-only", action=switch, help="offer no tool that changes files or runs commands")
    add("--tools", metavar="A,B", help="offer only these tools; `core` stands for the eight")
    add("--sandbox", choices=SANDBOX_CHOICES, help="how commands are confined (default: auto)")
    add("--network", action=switch, help="let commands reach the network and install packages")


def add_http_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--host", help="address to bind (default: 127.0.0.1); any other needs the access key")
    add("--port", help="port to bind (default: 8000)")
    add("--public-host", metavar="NAME", help="the name of a proxy or tunnel; needs the access key")


def config_path_of(environ: Mapping[str, str]) -> Path:
    return _own_path(environ, "MCP_CONFIG", platformdirs.user_config_path, "config.toml")


def state_dir_of(environ: Mapping[str, str]) -> Path:
    return _own_path(environ, "MCP_STATE_DIR", platformdirs.user_state_path)


def _home(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("USERPROFILE" if os.name == "nt" else "HOME") or Path.home())


def _own_path(
    environ: Mapping[str, str], variable: str, usual: Callable[[str], Path], name: str = ""
) -> Path:
    home = _home(environ)
    named = absolute(environ[variable], home) if environ.get(variable) else None
    if os.name == "nt":
        from coding_kit.base import windows_folder

        return windows_folder.place(named, environ, home) / ("" if named else name)
    return named or absolute(str(usual(PROGRAM) / name), home)


def load_settings(
    flags: argparse.Namespace, environ: Mapping[str, str], default_workspace: Path | None = None
) -> Settings:
    """Build the settings. `flags` may lack any flag. Nothing is created."""
    home, config_path = _home(environ), config_path_of(environ)
    content = read_config(config_path, required=bool(environ.get("MCP_CONFIG")))
    config = ConfigFile(content, config_path, home)
    if config.top.get("workspace"):
        config.top["workspace"] = str(config.absolute(config.top["workspace"]))
    given = {key: value for key, value in vars(flags).items() if value is not None}

    def chosen(key: str, default: Any, variable: str = "") -> Any:
        return given.get(key, environ.get(variable) or config.top.get(key, default))

    named = chosen("workspace", None, "MCP_WORKSPACE_DIR")
    if named == "":
        raise Refusal.of("start.empty_workspace")
    workspace = absolute(named or str(default_workspace or "my_coding_workspace"), home)
    fixed = {key: given[key] for key in given.keys() & {"read_only", "sandbox", "network"}}
    if "tools" in given:
        fixed["tools"] = _tool_names(given["tools"])
    if ask := environ.get("MCP_ASK"):
        if ask not in ASK_CHOICES:
            raise Refusal.of("ask.bad_variable", choices=ASK_CHOICES, value=repr(ask))
        fixed["ask"] = ask
    policy = _policy(config, workspace) | fixed
    return Settings(
        workspace=workspace,
        workspace_is_default=named is None,
        state_dir=state_dir_of(environ),
        config_path=config_path,
        home=home,
        environ=dict(with_defaults(environ)),
        http=chosen("http", False),
        host=chosen("host", "127.0.0.1", "MCP_HOST").strip("[]"),
        port=parse_port(chosen("port", 8000, "MCP_PORT")),
        public_host=parse_public_host(chosen("public_host", "")),
        access_key=environ.get("MCP_ACCESS_KEY", ""),
        origin=_Origin(fixed, content, workspace, policy),
        **policy,
    )


def refreshed(settings: Settings) -> Settings:
    """With the policy that the config file now gives `settings.workspace`.

    Flags stay, and so does whatever an app has put in with `dataclasses.replace`. If nothing has
    changed, this is the same object.
    """
    origin, path = settings.origin, settings.config_path
    if origin.workspace is None:
        return settings
    content = origin.content
    if settings.follows_config:
        content = read_config(path, required=bool(settings.environ.get("MCP_CONFIG")))
    if (content, settings.workspace) == (origin.content, origin.workspace):
        return settings
    fixed = dict(origin.flags)
    for key, value in origin.policy.items():
        if getattr(settings, key) != value:
            fixed[key] = getattr(settings, key)
    policy = _policy(ConfigFile(content, path, settings.home), settings.workspace) | fixed
    return replace(settings, origin=_Origin(fixed, content, settings.workspace, policy), **policy)


def between_calls(settings: Settings) -> Settings:
    """The server itself reads the config file only at a call, and a job goes on without."""
    with suppress(Refusal):
        return refreshed(settings)
    return settings


def for_other_folder(settings: Settings, folder: Path, lead: str) -> Settings:
    """The project's settings as they hold in a folder that it has been allowed.

    What either project hides or protects counts. What opens a path counts only if it is for every
    project, or is this project's and starts with the folder's `lead`, such as `../api/`.
    """
    config = ConfigFile(settings.origin.content, settings.config_path, settings.home)
    own, general, grants = _policy(config, folder), config.top, settings.grants

    def anywhere(patterns: Sequence[str]) -> tuple[str, ...]:
        return tuple(pattern for pattern in patterns if not pattern.startswith(("/", "./")))

    def opened(table: Mapping[str, Any], key: str, patterns: Sequence[str]) -> tuple[str, ...]:
        inside = (pattern[len(lead) :] for pattern in patterns if pattern.startswith(lead))
        return (*table.get(key, ()), *(f"./{pattern or '**'}" for pattern in inside))

    return replace(
        settings,
        workspace=folder,
        workspace_is_default=False,
        hide=own["hide"] + anywhere(settings.hide),
        protect=own["protect"] + anywhere(settings.protect),
        show=opened(general, "show", settings.show),
        encoding=own["encoding"],
        grants=replace(
            grants,
            show=opened(general.get("grants", {}), "show", grants.show),
            edit=opened(general.get("grants", {}), "edit", grants.edit),
            folders=(),
            read_only_folders=(),
        ),
    )


def project_tables(settings: Settings) -> list[tuple[str, Mapping[str, Any]]]:
    """The top of the file, named "", then each table for this project under its own name."""
    config = ConfigFile(settings.origin.content, settings.config_path, settings.home)
    names = config.names_of(settings.workspace)
    return [("", config.top), *((name, config.projects[name]) for name in names)]


def _policy(config: ConfigFile, workspace: Path) -> dict[str, Any]:
    """The fields of Settings that a project's table can set."""
    table = config.for_project(workspace)
    grants = table.get("grants", {})

    def paths(key: str) -> tuple[Path, ...]:
        return tuple(map(config.absolute, grants.get(key, ())))

    return {
        "read_only": table.get("read_only", False),
        "tools": _tool_names(table.get("tools")),
        "sandbox": table.get("sandbox", ""),
        "network": table.get("network", False),
        "ask": table.get("ask", "auto"),
        "command_memory_mb": table.get("command_memory_mb", 0),
        "encoding": table.get("encoding", ""),
        **{key: tuple(table.get(key, ())) for key in ("hide", "show", "protect")},
        "commands": {
            program: None if value is True else set(value)
            for program, value in table.get("commands", {}).items()
        },
        "grants": Grants(
            read=paths("read"),
            write=paths("write"),
            env=tuple(grants.get("env", ())),
            show=tuple(grants.get("show", ())),
            installs=grants.get("installs", False),
            hosts=tuple(map(hosts.spelled, grants.get("hosts", ()))),
            page_hosts=tuple(map(hosts.spelled, grants.get("page_hosts", ()))),
            ports=tuple(grants.get("ports", ())),
            edit=tuple(grants.get("edit", ())),
            folders=paths("folders"),
            read_only_folders=paths("read_only_folders"),
        ),
        "app_tables": {name: table.get(name, {}) for name in APP_TABLES},
    }


def parse_port(value: object) -> int:
    if not re.fullmatch(r"[0-9]{1,5}", str(value)) or int(str(value)) > 65535:
        raise Refusal.of("start.bad_port", value=repr(value))
    return int(str(value))


def parse_public_host(value: str) -> str:
    """The host, with its port if it has one. A pasted `https://NAME/` works too."""
    name = value.lower().removeprefix("https://").removesuffix("/")
    if name and not re.fullmatch(r"([a-z0-9_.-]+|\[[0-9a-f:]+\])(:[0-9]{1,5})?", name):
        raise Refusal.of("start.bad_host", value=repr(value))
    return name


def _tool_names(value: str | Sequence[str] | None) -> tuple[str, ...]:
    if value is None:
        return ()
    names = tuple(re.findall(r"[^,\s]+", value if isinstance(value, str) else ",".join(value)))
    if not names:
        raise Refusal.of("start.no_tools")
    return names
