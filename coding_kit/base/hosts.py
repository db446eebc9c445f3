"""How a host is spelled in a grant, what the grant covers, and where an address lies."""

import ipaddress
import re
from collections.abc import Collection
from contextlib import suppress
from typing import Literal, NamedTuple
from urllib.parse import urlsplit

# The levels that can hold a command to the proxy. Landlock opens a port on every host.
LEVELS = ("full", "seatbelt")
USUAL_PORTS = (80, 443)
# On macOS all commands share one loopback. Each is denied these ports, but for its own proxy's.
PROXY_PORTS = range(29140, 29200)
_HOST = re.compile(
    r"(?:https?://)?(?:\[([^\]%]+)\]|(\*\.(?=.+\.[^/:]))?([^:/\[\]]+))(?::([0-9]{1,5}))?(/.*)?"
)
_NAME = re.compile(r"(?!.{254})[a-z0-9_][a-z0-9_-]*(\.[a-z0-9_-]+)*")
# A resolver takes `127.1` and `0x7f000001` for addresses.
_ENDS_IN_NUMBER = re.compile(r"(^|\.)([0-9]+|0x[0-9a-f]*)$")

Place = Literal["machine", "link", "outside"]


class Through(NamedTuple):
    """A proxy that a program's own settings name, and the hosts that they except from it."""

    proxy: str = ""
    exceptions: str = ""


UNNAMED = Through()


def name_of(text: str) -> str:
    """The one spelling of a name or an address. Empty if it is neither."""
    with suppress(ValueError):
        return "" if "%" in text else str(ipaddress.ip_address(text))
    with suppress(UnicodeError):
        name = text.encode("idna").decode().lower().removesuffix(".")
        if _NAME.fullmatch(name) and not _ENDS_IN_NUMBER.search(name):
            return name
    return ""


def spelled(text: str) -> str:
    """As a grant stores it; empty if it is malformed. A pasted address gives its host."""
    found = _HOST.fullmatch(text.strip())
    if not found or not (name := name_of(found[1] or found[3])):
        return ""
    port = None if found[4] is None else int(found[4])
    # `10.0.0.0/8` is no address with a path.
    is_odd = (found[5] and "://" not in text) or (found[2] and _ENDS_IN_NUMBER.search(name))
    if is_odd or not (port is None or 0 < port < 65536):
        return ""
    return joined((found[2] or "") + name, port)


def joined(name: str, port: int | None) -> str:
    name = f"[{name}]" if ":" in name else name
    return name if port is None else f"{name}:{port}"


def split(host: str) -> tuple[str, int | None]:
    name, port = re.findall(r"^\[?(.*?)\]?(?::([0-9]+))?$", host)[0]
    return name, int(port) if port else None


def granting(name: str, port: int) -> str:
    """The value of the grant that a connection wants."""
    return joined(name, None if port in USUAL_PORTS else port)


def covers(host: str, name: str, port: int | None) -> bool:
    own_name, own_port = split(host)
    is_below = own_name.startswith("*.") and name.endswith(own_name[1:])
    has_port = port == own_port or (own_port is None and port in USUAL_PORTS)
    return has_port and (name == own_name or is_below)


def place_of(name: str, own_addresses: Collection[str] = ()) -> Place:
    """Of an address, or of a name as far as that shows without a resolver."""
    try:
        address = ipaddress.ip_address(name.partition("%")[0])
    except ValueError:
        return "machine" if f".{name}".endswith(".localhost") else "outside"
    address = getattr(address, "ipv4_mapped", None) or address
    # A connection to 0.0.0.0 or to :: arrives at loopback.
    if address.is_loopback or address.is_unspecified:
        return "machine"
    if address.is_link_local or address.is_multicast:
        return "link"
    return "machine" if str(address) in own_addresses else "outside"


def own_addresses() -> set[str]:
    """A database that listens on every address answers at these as it does on loopback."""
    import psutil

    found = (each.address for card in psutil.net_if_addrs().values() for each in card)
    return {name_of(address.partition("%")[0]) for address in found}


def in_address(address: str) -> tuple[str, int] | None:
    """The name and the port of an http:// or https:// address."""
    with suppress(ValueError):
        parts = urlsplit(address)
        if parts.scheme in ("http", "https") and (name := name_of(parts.hostname or "")):
            return name, parts.port or USUAL_PORTS[parts.scheme == "https"]
    return None
