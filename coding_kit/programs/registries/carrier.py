"""Where each package manager's reader finds the owner's settings, and leaves a command's."""

import os
import re
import tomllib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from coding_kit import grants
from coding_kit.base import hosts
from coding_kit.base.config_file import with_tilde
from coding_kit.base.grant import Grant
from coding_kit.base.messages import Message
from coding_kit.base.replies import printable
from coding_kit.base.toolchain import Registry
from coding_kit.programs.registries import logins
from coding_kit.programs.registries.routes import Route
from coding_kit.programs.toolchains import PYTHONS
from coding_kit.workspace.disk import read_small
from coding_kit.workspace.project import Project

# `${NAME:default}/rest`, in a table.
_MOVABLE = re.compile(r"\$\{(\w+):?([^}]*)\}(.*)")
_ADDRESS = re.compile(r"""https?://(?:\[[0-9a-f:]+\])?[^\s"'<>,|\]]*""")
# Comments, and the settings of a proxy. GOPROXY names registries.
_NO_REGISTRY = re.compile(r"(?im)<!--(?s:.*?)-->|(^|\s)[#;].*|(?<!go)proxy\W*[=:]\W*\w+://.*")


@dataclass(frozen=True)
class Source:
    """A file or a variable that holds settings."""

    name: str
    text: str = field(repr=False)
    # What would give it to commands; None if they have it.
    grant: Grant | None
    # False for what a model could have written.
    is_owners: bool = True
    path: Path | None = None
    # Its usual place in a home folder.
    in_home: str = ""

    @property
    def is_closed(self) -> bool:
        return self.grant is not None


@dataclass(frozen=True)
class Obstacle:
    """Why a package manager cannot follow the owner's settings."""

    programs: Collection[str]
    reason: Message
    grant: Grant | None
    # Whether its other commands download too.
    beyond_installs: bool = False


@dataclass
class Carried:
    """What one command is given."""

    env: dict[str, str] = field(default_factory=dict)
    # By a variable's name: the name and text of the file that it is to point at.
    files: dict[str, tuple[str, str]] = field(default_factory=dict)
    # The texts of files for a private home folder.
    home: dict[str, str] = field(default_factory=dict)
    # Certificates, and registries that are folders.
    read: list[str] = field(default_factory=list)
    # Files with logins, which commands do without even where they read their neighbours.
    denied: list[str] = field(default_factory=list)
    # Files that a package manager finds by itself, and must be able to read if it sees them.
    in_the_way: list[str] = field(default_factory=list)
    obstacles: list[Obstacle] = field(default_factory=list)
    # What may hold a login that the program was not given, in case a registry asks for one.
    withheld: dict[str, Grant] = field(default_factory=dict)
    secrets: set[str] = field(default_factory=set, repr=False)
    routes: list[Route] = field(default_factory=list)
    # The host and port of each registry that the owner's own settings name.
    named: set[tuple[str, int]] = field(default_factory=set)
    # The proxy that they name for this program, or else for another.
    through: hosts.Through = field(default=hosts.UNNAMED, repr=False)
    # What went wrong with the relay's registries while the command ran, by host.
    failures: Mapping[str, str] = field(default_factory=dict)

    @property
    def withheld_logins(self) -> Mapping[str, Grant]:
        """None would help where the relay's was turned down."""
        return {} if self.failures else self.withheld

    @property
    def notes(self) -> list[str]:
        return [f"The registry at {host} {what}." for host, what in self.failures.items()]


@dataclass(frozen=True, kw_only=True)
class Request:
    """One command, and how it is confined."""

    cwd: Path
    # The program or module that does the work.
    program: str = ""
    arguments: Sequence[str] = ()
    variables: Mapping[str, str] = field(default_factory=dict)
    online: bool = False
    installs: bool = False
    # Whether it reaches the outside only through our proxy.
    proxied: bool = False
    confined: bool = True
    has_private_home: bool = True
    masked: Collection[Path] = ()
    # Folders outside the project that it can write without a grant.
    temp_folders: Collection[str] = ()


# Takes a registry, and whether its address must outlast the download. Gives the address to use.
Reach = Callable[[Route, bool], str]


class Carrier:
    # The package manager whose settings are being read.
    row: Registry

    def __init__(self, project: Project, request: Request, reach: Reach) -> None:
        self.project, self.request, self._reach = project, request, reach
        self.home, self.environ = project.settings.home, project.settings.environ
        self.carried = Carried()
        # Variables named like a login, which some file names.
        self._filled_in: list[Source] = []
        grants = project.settings.grants
        self._writable = [Path(os.path.realpath(path)) for path in grants.write]
        self._readable = [Path(os.path.realpath(path)) for path in grants.read] + self._writable

    # What the owner has.

    def files(self, entries: Iterable[str]) -> list[Source]:
        """Those of a table's files that exist."""
        found = []
        for entry in entries:
            usual = path = entry
            if movable := _MOVABLE.fullmatch(entry):
                name, default, rest = movable.groups()
                moved = self.environ.get(name) or self.environ.get(name.lower())
                if not (moved or default):
                    continue
                usual, path = default and default + rest, (moved or default) + rest
                if moved and not self.request.has_private_home:
                    self.carried.env[name] = moved
            path = os.path.join(self.home, path.removeprefix("~/"))
            folder, name = os.path.split(path)
            for each in sorted(Path(folder).glob(name)) if "*" in name else [path]:
                if os.path.isfile(each):
                    place = usual.replace(name, os.path.basename(each))
                    found.append(self.file(Path(each), "" if os.path.isabs(place) else place))
        return found

    def near(self, names: Iterable[str]) -> list[Source]:
        """The files of these names in the command's folders and above them, the nearest last."""
        paths = (f"{folder}/{name}" for folder in self.folders for name in names)
        found = [self.file(Path(path)) for path in paths if os.path.isfile(path)]
        shared = tuple(f"{folder}/" for folder in self.request.temp_folders)
        return [replace(s, is_owners=False) if str(s.path).startswith(shared) else s for s in found]

    @cached_property
    def folders(self) -> list[Path]:
        """Also those that an option such as `--prefix web` names. Not the home folder."""
        starts = [self.request.cwd, *filter(os.path.isdir, self.named_paths())]
        found = (up for start in starts for up in reversed((start, *start.parents)))
        return [up for up in dict.fromkeys(found) if up != self.home]

    def named_paths(self) -> list[Path]:
        """What the arguments of a command that has the network may name in the project."""
        words = self.request.arguments if self.request.online else ()
        paths = (os.path.join(self.request.cwd, word.rpartition("=")[2]) for word in words)
        real = (Path(os.path.realpath(path)) for path in paths if os.path.exists(path))
        return [path for path in real if self.project.holding(path)]

    def file(self, path: Path, in_home: str = "") -> Source:
        real, project = Path(os.path.realpath(path)), self.project
        data = read_small(real)
        is_wide = data.startswith((b"\xff\xfe", b"\xfe\xff"))
        text = data.decode("utf-16" if is_wide else "utf-8-sig", errors="replace")
        grant, name, is_private = None, printable(with_tilde(path, self.home)), True
        if project.holding(real):
            name, inner = project.name(real), project.relative(real)
            is_private = project.rules.is_hidden(inner)
            if any(map(real.is_relative_to, self.request.masked)):
                grant = grants.for_name(project, "show", inner) or Grant("show", real.name)
        elif self.request.confined and not any(map(real.is_relative_to, self._readable)):
            grant = Grant("read", with_tilde(real if project.holding(path) else path, self.home))
        is_granted = any(one.is_relative_to(top) for one in (path, real) for top in self._writable)
        is_written = is_granted or project.holding(path) or project.holding(real)
        if is_private:
            self.carried.secrets.update(logins.values_in(text))
        if not is_written:
            self._note_registries(text)
        return Source(name, text, grant, not is_written, path, in_home)

    def toml(self, source: Source) -> dict[str, Any]:
        try:
            return tomllib.loads(source.text)
        except tomllib.TOMLDecodeError:
            self.refuse_malformed(source)
            return {}

    def variables(self) -> list[Source]:
        """The row's patterns are in capitals, and match in any letter case."""
        patterns = self.row.variables
        leads = tuple(pattern.partition("*")[0] for pattern in patterns)
        names = (name for name in sorted(self.environ) if name.upper().startswith(leads))
        found = [self.variable(name) for name in names if is_among(name.upper(), patterns)]
        for source in found:
            self.carried.secrets.update(logins.values_in(f"{source.name}={source.text}"))
            self._note_registries(f"{source.name}={source.text}")
        return [source for source in found if source.text]

    def _note_registries(self, text: str) -> None:
        found = _ADDRESS.findall(_NO_REGISTRY.sub("", text)) if self.request.online else ()
        self.carried.named.update(filter(None, map(hosts.in_address, found)))

    def variable(self, name: str) -> Source:
        grant = None if name in self.request.variables else Grant("env", name)
        return Source(name, self.environ.get(name, ""), grant)

    def expand(self, source: Source, text: str, pattern: str) -> tuple[str, list[Source]]:
        """The text with the variables that it names filled in, and those that commands lack.

        In a file that a model could have written these stay as they are, or it could send any
        variable to any host.
        """
        closed = []

        def value(found: re.Match[str]) -> str:
            variable = self.variable(found[1])
            if variable.is_closed and variable.text:
                closed.append(variable)
            if source.is_owners and variable.text and logins.is_named_like_one(variable.name):
                self._filled_in.append(variable)
                self.carried.secrets.add(variable.text)
            is_given = source.is_owners or not variable.is_closed
            return variable.text if is_given and variable.text else found[0]

        return re.sub(pattern, value, text), closed

    # What the command gets.

    def relayed(self, route: Route, *, lasts: bool = False) -> str:
        """The address by which a command reaches a registry whose login it does not get."""
        self.carried.routes.append(route)
        self.carried.secrets.update(value.split()[-1] for value in route.headers.values() if value)
        return self._reach(route, lasts)

    def address(self, source: Source, route: Route) -> str:
        """A registry's address as commands get it. The route's headers are kept from them."""
        plain, own = logins.taken_from(route.address)
        for variable in self._filled_in:
            if variable.is_closed and variable.text in plain:
                self.refuse(variable, Message("registry.in_address"))
                return plain.replace(variable.text, variable.name)
        self._note_registries(plain if source.is_owners else "")
        if own and not source.is_closed:
            return route.address
        if not plain.startswith(("http://", "https://")):
            if self.request.online or self.request.installs:
                self.show(source, plain)
        elif headers := own or route.headers:
            return self.relayed(replace(route, address=plain, headers=headers))
        return plain

    def show(self, source: Source, place: str) -> None:
        """Let commands read a certificate or a folder of packages that the owner names."""
        if source.is_owners:
            path = url2pathname(urlsplit(place).path) if place.startswith("file:") else place
            self.carried.read.append(self.absolute(path))

    def absolute(self, path: str) -> str:
        return str(self.home / path[2:]) if path.startswith("~/") else path

    def use_proxy(self, proxy: str, exceptions: str = "", *, as_variable: bool = True) -> None:
        """For our own proxy to pass through. A command with the network gets it as a variable."""
        request, names = self.request, ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy")
        is_outranked = self.carried.through.proxy or any(map(self.environ.get, names))
        if proxy and (request.program in self.row.programs or not is_outranked):
            self.carried.through = hosts.Through(proxy, exceptions)
        is_given = as_variable and proxy and request.online and "@" not in proxy
        if is_given and not any(name in request.variables for name in names):
            self.carried.env |= dict.fromkeys(names, proxy)

    def deny(self, sources: Iterable[Source]) -> None:
        for source in sources:
            if source.is_closed and source.is_owners and any(logins.values_in(source.text)):
                self.carried.denied.append(str(source.path))

    def withhold(self, sources: Iterable[Source]) -> None:
        # A Python script may start pip.
        program = "pip" if self.request.program in PYTHONS else self.request.program
        if program in self.row.programs:
            self.carried.withheld |= {each.name: each.grant for each in sources if each.grant}

    def refuse(self, source: Source, what: Message, row: Registry | None = None) -> None:
        """`what` says what the source does, as in "names a registry"."""
        row = row or self.row
        reason = Message("registry.obstacle", source=source.name, what=what)
        obstacle = Obstacle(row.programs, reason, source.grant, row.downloads_as_it_builds)
        self.carried.obstacles.append(obstacle)

    def refuse_malformed(self, source: Source) -> None:
        if source.is_closed:
            self.refuse(source, Message("registry.malformed"))


def is_among(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def netrc_logins(source: Source) -> dict[str, dict[str, str]]:
    """Each host's headers, if commands lack the file."""
    found, text = {}, re.sub(r"(?m)^[ \t]*#.*", "", source.text)
    for entry in re.split(r"(?<!\S)(?:machine|default)(?!\S)", text)[1:]:
        host, *words = [word.strip('"') for word in re.findall(r'"[^"]*"|\S+', entry)] or [""]
        fields = dict(zip(words[::2], words[1::2], strict=False))
        if "password" in fields:
            found[host] = logins.basic(fields.get("login", ""), fields["password"])
    return found if source.is_closed and source.is_owners else {}


def host_of(address: str) -> str:
    found = re.search(r"://(?:[^/]*@)?(\[[^\]]*\]|[^/:]*)", address)
    return found[1].lower() if found else ""
