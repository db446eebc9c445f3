"""The settings of pip and uv, and the indexes that a Python project names itself."""

import configparser
import io
import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import tomlkit

from coding_kit.base.messages import Message
from coding_kit.programs.registries import lock_files, logins
from coding_kit.programs.registries.carrier import Carrier, Source, host_of, is_among, netrc_logins
from coding_kit.programs.registries.routes import Connection, Route, route_for
from coding_kit.workspace.disk import read_small

_INDEXES = ("index-url", "extra-index-url", "find-links", "index", "default-index")
_INDEX_OPTION = re.compile(
    r"(?<!\S)(?:-i|--(?:extra-)?index-url|--(?:default-)?index)[= \t]+(?:([\w.-]+)=)?(\S+://\S+)"
)
_HELPERS = ("keyring-provider", "client-cert")
_UNCARRIED_LOGIN = Message("registry.keyring")


class _Indexes:
    """Gives each index the address that commands are to use."""

    def __init__(self, carrier: Carrier, owners: Mapping[str, str]) -> None:
        self._carrier, self._owners = carrier, owners
        self._login_files = carrier.files(carrier.row.login_files)
        carrier.deny(self._login_files)
        # What holds the logins that were added to an address.
        self.holders: list[Source] = []
        # Whether an index with no known login goes through the relay too, to see if it wants one.
        self.watches = False

    def _login(self, address: str, name: str) -> dict[str, str]:
        lead = f"UV_INDEX_{_in_capitals(name)}_"
        user, password = (self._carrier.variable(lead + end) for end in ("USERNAME", "PASSWORD"))
        if password.text and password.is_closed:
            self.holders.append(password)
            return logins.basic(user.text, password.text)
        for source in self._login_files:
            if login := netrc_logins(source).get(host_of(address)):
                self.holders.append(source)
                return login
        return {}

    def address(self, source: Source, address: str, name: str = "") -> str:
        carrier, owners, host, login = self._carrier, self._owners, host_of(address), {}
        is_bare = source.is_owners and not any(logins.values_in(address))
        if is_bare and (login := self._login(address, name)):
            # A user's name alone is no login.
            address = logins.taken_from(address)[0]
        unchecked = owners.get("trusted-host", "") + " " + owners.get("allow-insecure-host", "")
        connection = Connection(
            (carrier.absolute(owners.get("cert", "")),),
            host not in re.findall(r"[\w.-]+", unchecked),
        )
        route = Route(address, login, connection, ".")
        given = carrier.address(source, route)
        plain, own = logins.taken_from(given)
        is_listed = any(host in each.text for each in self._login_files)
        is_known = not own and ("@" in given or is_listed)
        if self.watches and given == address and re.match("https?:", given) and not is_known:
            return carrier.relayed(replace(route, address=plain, headers=own))
        return given

    def addresses(self, source: Source, key: str, text: str) -> str:
        """Those of one setting, each of which may have a name before it."""

        def one(found: re.Match[str]) -> str:
            return (found[1] or "") + self.address(source, found[3], found[2] or "")

        return re.sub(r"(([\w.-]+)=)?(\S+)", one, text) if key in _INDEXES else text

    def uv_settings(self, source: Source, table: Mapping[str, Any]) -> dict[str, Any]:
        kept: dict[str, Any] = {}
        for key, value in table.items():
            if key == "pip" and isinstance(value, dict):
                kept[key] = self.uv_settings(source, value)
            elif key == "index":
                kept[key] = [dict(each) for each in _tables(value) if "url" in each]
                for each in kept[key]:
                    each["url"] = self.address(source, str(each["url"]), str(each.get("name")))
                    if source.is_closed:
                        each.pop("authenticate", None)
            elif key in _INDEXES:
                listed = [self.address(source, str(each)) for each in _as_list(value)]
                kept[key] = listed if isinstance(value, list) else listed[0]
            elif not source.is_closed or is_among(key, self._carrier.row.keys):
                kept[key] = value
        return kept


def carry_pip(carrier: Carrier) -> None:
    files, variables = carrier.files(carrier.row.files), carrier.variables()
    if carrier.environ.get("PIP_CONFIG_FILE") == os.devnull:
        files, carrier.carried.env["PIP_CONFIG_FILE"] = [], os.devnull
    elif virtualenv := carrier.request.variables.get("VIRTUAL_ENV"):
        inside = carrier.files(f"{virtualenv}/{name}" for name in ("pip.conf", "pip.ini"))
        files += [replace(source, is_owners=False) for source in inside]
    settings = [(source, *each) for source in files for each in _ini(carrier, source)]
    settings += [(each, "", _key_of(each.name), each.text) for each in variables]
    owners = {key: value for source, _, key, value in settings if source.is_owners}
    indexes, copy = _Indexes(carrier, owners), configparser.RawConfigParser()
    carrier.use_proxy(owners.get("proxy", ""))
    # At a terminal, pip would ask a keyring or the owner. Here it would take the other index.
    is_helped = not owners.keys().isdisjoint(_HELPERS)
    is_pip = carrier.request.program in carrier.row.programs
    indexes.watches = is_pip and "extra-index-url" in owners and not is_helped
    is_changed = carrier.request.has_private_home
    for source, section, key, value in settings:
        if source.is_closed and key in _HELPERS and value != "disabled":
            carrier.refuse(source, _UNCARRIED_LOGIN)
        is_variable_now = key == "proxy" and ("@" not in value or carrier.request.proxied)
        if (source.is_closed and not is_among(key, carrier.row.keys)) or is_variable_now:
            continue
        given = indexes.addresses(source, key, value)
        if key == "cert":
            carrier.show(source, given := carrier.absolute(value))
        if section:
            copy.read_dict({section: {key: given}})
            is_changed |= source.is_closed or given != value
        else:
            carrier.carried.env[source.name] = given
    if is_changed and any(source.is_owners or source.is_closed for source in files):
        copy.write(text := io.StringIO())
        carrier.carried.files["PIP_CONFIG_FILE"] = ("pip.conf", text.getvalue())
    carrier.deny(files)
    check_project(carrier, [*files, *variables])


def _ini(carrier: Carrier, source: Source) -> Iterator[tuple[str, str, str]]:
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read_string(source.text)
    except configparser.Error:
        carrier.refuse_malformed(source)
        return
    for section in parser.sections():
        for key, value in parser.items(section):
            yield section, key.replace("_", "-").removeprefix("--"), value


def carry_uv(carrier: Carrier) -> None:
    own, routes_before = carrier.files(carrier.row.files), len(carrier.carried.routes)
    above = [s for s in carrier.near(carrier.row.near) if s.is_owners and _uv_table(carrier, s)]
    files, variables = [*own, *above[-1:]], carrier.variables()
    tables = [(source, _uv_table(carrier, source)) for source in files]
    owners = {k: str(v) for source, table in tables if source.is_owners for k, v in table.items()}
    owners |= {_key_of(each.name): each.text for each in variables}
    indexes, copy = _Indexes(carrier, owners), dict[str, Any]()
    for source, table in tables:
        indexes.holders.clear()
        settings = indexes.uv_settings(source, table)
        if source.is_closed or carrier.request.has_private_home:
            _merge(copy, settings)
        else:
            # uv finds this one itself, and prefers it to any copy.
            for holder in indexes.holders:
                carrier.refuse(holder, Message("registry.login_for_index", file=source.name))
    if any(each.is_closed and not each.in_home for each in own):
        carrier.carried.env.pop("UV_CONFIG_FILE", None)
    if copy:
        # The one place that uv reads beside a project's own settings, and that a variable moves.
        carrier.carried.files["XDG_CONFIG_DIRS"] = ("uv/uv.toml", tomlkit.dumps(copy))
    for each in variables:
        if is_among(key := _key_of(each.name), carrier.row.keys):
            carrier.carried.env[each.name] = indexes.addresses(each, key, each.text)
    carrier.deny(files)
    check_project(carrier, [*files, *variables])
    if len(carrier.carried.routes) > routes_before:
        # Or uv would prefer them, and ask the registry by its real address.
        carrier.carried.denied += [str(each.path) for each in own if each.is_closed]


def _uv_table(carrier: Carrier, source: Source) -> dict[str, Any]:
    table = carrier.toml(source)
    if source.path and source.path.name == "pyproject.toml":
        return _tables(_tables(table.get("tool"), {})[0].get("uv"), {})[0]
    return table


def _merge(into: dict[str, Any], nearer: Mapping[str, Any]) -> None:
    for key, value in nearer.items():
        before = into.get(key)
        if isinstance(value, dict) and isinstance(before, dict):
            _merge(before, value)
        else:
            are_lists = isinstance(value, list) and isinstance(before, list)
            into[key] = value + before if are_lists else value


def check_project(carrier: Carrier, settings: list[Source]) -> None:
    """Turned away by one index, Python's managers ask the next. So an index that the project names
    must not lack a login that the owner has. The relay cannot add it: a model chooses that host."""
    if not carrier.request.online:
        return
    sources = [*carrier.files(carrier.row.login_files), *settings]
    closed = [s for s in sources if s.is_closed and any(logins.values_in(f"{s.name}={s.text}"))]
    for name, address, is_respelled in _project_indexes(carrier) if closed else ():
        is_served = is_respelled and route_for(address, carrier.carried.routes)
        if is_served or name.lower() == "pypi" or any(logins.values_in(address)):
            continue
        host = re.escape(host_of(address))
        mention = rf"""(machine\s+|@|service = "\w+://){host}(?![\w.-])|\."?{re.escape(name)}"?\]"""
        for source in closed:
            is_named = name and source.name.endswith(f"_{_in_capitals(name)}_PASSWORD")
            if is_named or re.search(mention, source.text):
                what = Message("registry.login_for_host", host=host_of(address))
                carrier.refuse(source, what)


def _project_indexes(carrier: Carrier) -> Iterator[tuple[str, str, bool]]:
    """The name and address of each, and whether its file will lead to the relay."""
    for name, address in _INDEX_OPTION.findall(" ".join(carrier.request.arguments)):
        yield name, address, False
    inside = filter(carrier.project.holding, carrier.folders)
    paths = lock_files.in_folders(inside, carrier.row.manifests)
    for path in dict.fromkeys([*paths, *carrier.named_paths()]):
        text = read_small(path).decode(errors="replace")
        found = _INDEX_OPTION.findall(re.sub(r"(?m)^[ \t]*#.*", "", text))
        for name, address in [*found, *_in_manifest(path, text)]:
            yield name, address, is_among(path.name, carrier.row.locks)


def _in_manifest(path: Path, text: str) -> Iterator[tuple[str, str]]:
    if path.suffix == ".toml" or path.name == "Pipfile":
        with suppress(tomllib.TOMLDecodeError):
            top = tomllib.loads(text)
            for table in [top, *_tables([*_tables([top.get("tool")], {})[0].values()])]:
                for each in _tables(table.get("index")) + _tables(table.get("source")):
                    yield str(each.get("name", "")), str(each.get("url", ""))
                for key in ("index-url", "extra-index-url"):
                    yield from (("", str(each)) for each in _as_list(table.get(key, [])))


def _tables(value: object, *default: dict[str, Any]) -> list[dict[str, Any]]:
    return [each for each in _as_list(value) if isinstance(each, dict)] or list(default)


def _as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _key_of(variable: str) -> str:
    return variable.partition("_")[2].lower().replace("_", "-")


def _in_capitals(name: str) -> str:
    return re.sub(r"\W", "_", name).upper()
