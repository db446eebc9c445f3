"""The settings of npm, which pnpm and Yarn 1 read too."""

import base64
import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from coding_kit.base.messages import Message
from coding_kit.programs.registries import logins
from coding_kit.programs.registries.carrier import Carrier, Source, host_of, is_among
from coding_kit.programs.registries.routes import Connection, Route, origin

_VARIABLE = r"\$\{(\w+)\??\}"
_PREFIX = "npm_config_"
_LOGIN = re.compile(r"(?:(//.*):)?(_authtoken|_auth|_password|username|keyfile|key)", re.IGNORECASE)
_PROXIES = ("https-proxy", "proxy")
# These read no file that a variable names.
_ONLY_VARIABLES = ("bun", "deno")
_MANIFESTS = ("package.json", "deno.json", "deno.jsonc")


@dataclass(frozen=True)
class _Setting:
    key: str
    value: str = field(repr=False)
    source: Source
    # The file, or the variable in it, that commands lack.
    closed: Source | None


def carry(carrier: Carrier) -> None:
    own, near = _files(carrier)
    sources = [*own, *near, *carrier.variables()]
    settings = [each for source in sources for each in _settings(carrier, source)]
    latest = {each.key: each for each in [*_other_scopes(carrier), *settings]}
    connection = _connection(carrier, {s.key: s.value for s in settings if s.source.is_owners})
    found = [each for each in latest.values() if _LOGIN.fullmatch(each.key)]
    carrier.withhold(each.closed for each in found if each.closed)
    carrier.deny(own + near)

    lines = [_line(carrier, each) for each in settings if _is_copied(carrier, each, near)]
    for key, setting in latest.items():
        if _names_registry(key):
            address = _address(carrier, setting, found, connection)
            lines.append(f"{key}={address}")
            _outrank(carrier, setting, address, near)
    is_in_place = not carrier.request.has_private_home and all(s.path for s in sources)
    if any(each.closed or (each.source.is_owners and not is_in_place) for each in latest.values()):
        carrier.carried.files["NPM_CONFIG_USERCONFIG"] = ("npmrc", "\n".join(lines) + "\n")


def _outrank(carrier: Carrier, setting: _Setting, address: str, near: list[Source]) -> None:
    """Set a registry as a variable too, where the file that commands get would not count."""
    key, source, env = setting.key, setting.source, carrier.carried.env
    if not source.path or (source in near and address != setting.value):
        env |= dict.fromkeys((_PREFIX + key, f"p{_PREFIX}{key}"), address)
    if key == "registry" and (not source.path or carrier.request.program in _ONLY_VARIABLES):
        env["NPM_CONFIG_REGISTRY"] = address
    elif key != "registry" and source.path and source.is_closed and carrier.request.online:
        # With no node_modules, they install what a script imports.
        scope, folders = key.partition(":")[0], carrier.folders
        is_used = any(f"{scope}/" in each.text for each in carrier.near(_MANIFESTS))
        is_missing = is_used and not any(os.path.isdir(up / "node_modules") for up in folders)
        others = replace(carrier.row, programs=_ONLY_VARIABLES, downloads_as_it_builds=is_missing)
        carrier.refuse(source, Message("registry.scope", scope=scope), others)


def _files(carrier: Carrier) -> tuple[list[Source], list[Source]]:
    """The owner's and the project's."""
    own = carrier.files(carrier.row.files)
    prefixes = (s.value for each in own for s in _settings(carrier, each) if s.key == "prefix")
    # One that is not beside a package.json belongs to no project.
    near = [
        source
        for source in carrier.near(carrier.row.near)
        if source.path
        and (not source.is_owners or os.path.isfile(source.path.with_name("package.json")))
    ]
    return [*carrier.files(f"{prefix}/etc/npmrc" for prefix in prefixes), *own], near


def _other_scopes(carrier: Carrier) -> Iterator[_Setting]:
    """Of the project's other hidden files, for a script that installs in another folder."""
    for path in carrier.request.masked if carrier.request.online else ():
        if path.name in carrier.row.near and path.parent not in carrier.folders:
            settings = _settings(carrier, carrier.file(Path(path)))
            yield from (each for each in settings if each.key.startswith(("@", "//")))


def _settings(carrier: Carrier, source: Source) -> Iterator[_Setting]:
    if not source.path:
        key = source.name[len(_PREFIX) :]
        if not key.startswith("//"):
            key = re.sub("(?!^)_", "-", key).lower()
        yield _Setting(key, source.text, source, source if source.is_closed else None)
        return
    for key, value in re.findall(r"(?m)^[ \t]*([^#;=\s][^=\n]*)=(.*)", source.text):
        key, _ = carrier.expand(source, key.strip("\"' \t"), _VARIABLE)
        value, closed = carrier.expand(source, _unquoted(value.strip()), _VARIABLE)
        yield _Setting(key, value, source, source if source.is_closed else next(iter(closed), None))


def _unquoted(value: str) -> str:
    if len(value) > 1 and value[0] == value[-1] and value[0] in "\"'":
        with suppress(ValueError):
            return str(json.loads(value))
        return value[1:-1]
    return re.sub(r"\\([#;\\])", r"\1", re.split(r"(?<!\\)[#;]", value)[0]).strip()


def _line(carrier: Carrier, setting: _Setting) -> str:
    value = setting.value
    if setting.key == "cafile":
        carrier.show(setting.source, value := carrier.absolute(value))
    is_plain = not re.search(r"""[#;"'\\\n]""", value)
    return f"{setting.key}={value if is_plain else json.dumps(value, ensure_ascii=False)}"


def _names_registry(key: str) -> bool:
    return key == "registry" or (key.startswith("@") and key.endswith(":registry"))


def _is_copied(carrier: Carrier, setting: _Setting, near: list[Source]) -> bool:
    is_found_anyway = setting.source in near and not setting.source.is_closed
    # pnpm ignores the whole of a file that names a variable which is not set.
    if is_found_anyway or _names_registry(setting.key) or "${" in setting.key + setting.value:
        return False
    return not setting.closed or is_among(setting.key.removesuffix("[]"), carrier.row.keys)


def _connection(carrier: Carrier, owners: dict[str, str]) -> Connection:
    proxy = next((owners[key] for key in _PROXIES if "://" in owners.get(key, "")), "")
    carrier.use_proxy(proxy, owners.get("noproxy", ""))
    certificates = (carrier.absolute(owners.get("cafile", "")), owners.get("ca", ""))
    return Connection(certificates, owners.get("strict-ssl") != "false")


def _address(
    carrier: Carrier, registry: _Setting, found: list[_Setting], connection: Connection
) -> str:
    address, source = registry.value, registry.closed or registry.source
    for name in re.findall(_VARIABLE, address):
        if name in carrier.environ:
            carrier.refuse(carrier.variable(name), Message("registry.in_address"))
        else:
            what = Message("registry.unset_variable", name=name)
            carrier.refuse(replace(registry.source, grant=None), what)
    by_place: dict[str, dict[str, _Setting]] = {}
    for each in found:
        place, _, kind = each.key.rpartition(":")
        # A login that names no place is for the default registry, which a model must not choose.
        if not place and registry.key == "registry":
            is_chosen = registry.source.is_owners or registry.source == each.source
            place = _place(address) if is_chosen else ""
        by_place.setdefault(place.rstrip("/") + "/", {})[kind.lower()] = each
    above = [place for place in by_place if place != "/" and _place(address).startswith(place)]
    is_safe = address.startswith("https:") or host_of(address) in ("localhost", "127.0.0.1")
    login = {}
    if above and (registry.source.is_owners or is_safe):
        login = _headers(carrier, by_place[max(above, key=len)])
    # The same host may keep the packages at another place, which has its own login.
    for place, parts in by_place.items() if login else ():
        other = address.partition("//")[0] + place
        is_beside = place not in above and origin(other) == origin(address)
        if is_beside and (headers := _headers(carrier, parts)):
            carrier.relayed(Route(other, headers, connection, "."))
    source = replace(source, is_owners=registry.source.is_owners)
    return carrier.address(source, Route(address, login, connection, "."))


def _place(address: str) -> str:
    return "//" + logins.taken_from(address)[0].partition("//")[2].rstrip("/") + "/"


def _headers(carrier: Carrier, parts: dict[str, _Setting]) -> dict[str, str]:
    """Empty if the package manager has the login itself, or the relay cannot have it."""
    values = {kind: each.value for kind, each in parts.items()}
    if not any(each.closed for each in parts.values()) or "${" in "".join(values.values()):
        return {}
    if token := values.get("_authtoken"):
        return {"authorization": f"Bearer {token}"}
    if pair := values.get("_auth"):
        return {"authorization": f"Basic {pair}"}
    with suppress(KeyError, ValueError):
        password = base64.b64decode(values["_password"]).decode()
        carrier.carried.secrets.add(password)
        return logins.basic(values["username"], password)
    return {}
