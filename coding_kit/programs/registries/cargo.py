"""Cargo's settings. A registry with a token is replaced by the relay as any source can be, so
Cargo.lock names the real one."""

import os
import re
from typing import Any

import tomlkit

from coding_kit.programs.registries import logins
from coding_kit.programs.registries.carrier import Carrier, Source, is_among
from coding_kit.programs.registries.routes import Connection, Route

CONFIG = ".cargo/config.toml"
_SPARSE = "sparse+"
_PLACES = ("directory", "local-registry", "cainfo")

# By the names that lead to it, such as ("registries", "acme", "index").
Settings = dict[tuple[str, ...], tuple[Source, Any]]


def carry(carrier: Carrier) -> None:
    owners, near = carrier.files(carrier.row.files), carrier.near(carrier.row.near)
    above = [source for source in near if source.is_owners]
    login_files = carrier.files(carrier.row.login_files)
    settings: Settings = {}
    for source in (*owners, *above, *login_files):
        settings |= _flat(source, carrier.toml(source))
    for source in carrier.variables():
        if found := re.fullmatch(r"CARGO_REGISTRIES_(.+)_(INDEX|TOKEN)", source.name):
            spelled = (key[1] for key in settings if key[0] == "registries" and key[1:])
            name = next((n for n in spelled if n.upper().replace("-", "_") == found[1]), None)
            settings["registries", name or found[1].lower(), found[2].lower()] = source, source.text
        if not logins.is_named_like_one(source.name):
            carrier.carried.env[source.name] = _plain(source.text)

    # Cargo finds those above the project itself, wherever it can read them.
    is_private, copy = carrier.request.has_private_home, dict[str, Any]()
    is_above = carrier.request.cwd.is_relative_to(carrier.home)
    usual = [s for s in owners if is_above and s.path and s.path.parent.name == ".cargo"]
    found_anyway = [] if is_private else above + usual
    for key, (source, value) in settings.items():
        is_copied = source.path and source not in (*found_anyway, *login_files)
        if is_copied and _is_kept(carrier, source, key):
            _put(copy, key, _without_login(carrier, source, key, value))
    is_relayed = carrier.request.confined and _replace_sources(carrier, settings, copy)
    if copy and (is_private or is_relayed):
        carrier.carried.home[CONFIG] = tomlkit.dumps(copy)
    # At `reduced`, Cargo stops at one that it sees above the project and cannot read.
    for source in (*above, *owners) if is_private else ():
        own = _flat(source, carrier.toml(source))
        texts = (f"{key[-1]}={value}" for key, (_, value) in own.items())
        is_harmless = all(key[0] != "env" for key in own) and not any(map(_holds_login, texts))
        if source.path and carrier.request.cwd.is_relative_to(source.path.parent.parent):
            carrier.carried.in_the_way += [str(source.path)] if is_harmless else []
    carrier.deny(login_files)


def _holds_login(setting: str) -> bool:
    return logins.is_named_like_one(setting.partition("=")[0]) or "@" in setting


def _flat(source: Source, table: dict[str, Any], lead: tuple[str, ...] = ()) -> Settings:
    flat: Settings = {}
    for name, value in table.items():
        key = (*lead, name)
        flat |= _flat(source, value, key) if isinstance(value, dict) else {key: (source, value)}
    return flat


def _put(table: dict[str, Any], key: tuple[str, ...], value: Any) -> None:
    for name in key[:-1]:
        if not isinstance(table.get(name), dict):
            table[name] = {}
        table = table[name]
    table[key[-1]] = value


def _is_kept(carrier: Carrier, source: Source, key: tuple[str, ...]) -> bool:
    if not source.is_closed or is_among(".".join(key), carrier.row.keys):
        return True
    # In a real home, commands read the rest anyway.
    return not carrier.request.has_private_home and not logins.is_named_like_one(key[-1])


def _without_login(carrier: Carrier, source: Source, key: tuple[str, ...], value: Any) -> Any:
    if source.path and key[-1] in _PLACES:
        value = os.path.join(source.path.parent.parent, str(value))
    if key[-1] in _PLACES or str(value).startswith("file:"):
        carrier.show(source, str(value))
    if source.is_closed and isinstance(value, str):
        return _plain(re.sub("^[^/]*@", "", value) if key[-1] == "proxy" else value)
    return value


def _plain(address: str) -> str:
    return address if address.startswith("ssh:") else logins.taken_from(address)[0]


def _replace_sources(carrier: Carrier, settings: Settings, copy: dict[str, Any]) -> bool:
    owners = {key: value for key, (source, value) in settings.items() if source.is_owners}
    proxy, cainfo = (str(owners.get(("http", name), "")) for name in ("proxy", "cainfo"))
    carrier.use_proxy(proxy, as_variable=False)
    is_relayed, connection = False, Connection((cainfo,))
    for key, index in owners.items():
        if key[::2] != ("registries", "index") or not str(index).startswith(_SPARSE):
            continue
        holder, token = settings.get((*key[:2], "token"), (None, ""))
        if not (holder and holder.is_closed):
            continue
        address = _plain(str(index)).removeprefix(_SPARSE)
        route = Route(address, {"authorization": str(token)}, connection, r"/config\.json$")
        if (relayed := carrier.relayed(route, lasts=True)) != address:
            # Cargo takes no second source of one address.
            sources = (each for each in owners if each[::2] == ("source", "registry"))
            name = next((each for each in sources if owners[each] == index), key)[1]
            _put(copy, ("source", name, "registry"), _plain(index))
            _put(copy, ("source", name, "replace-with"), f"{name}-relay")
            _put(copy, ("source", f"{name}-relay", "registry"), _SPARSE + relayed)
            is_relayed = True
    return is_relayed
