"""Which addresses the relay serves, and how they are spelled on either side of it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from urllib.parse import unquote

# The real address is a part of the relay's, so that any server can spell it back.
_RELAYED = re.compile(rb"http://127\.0\.0\.1:[0-9]+/relay-[0-9a-f]{32}/(https?)([0-9]*)/([\w.-]+)")
_ADDRESS = re.compile(rb"""https?://[^\s"'<>,]+""")
# Registries keep these apart from their index, often on a host that serves much else.
_PACKAGE = re.compile(
    r"(\.(tgz|whl|crate)|-[0-9][^/]*\.(tar\.gz|zip)|/[0-9]+\.[0-9][^/]*/download)(\.metadata)?$"
)


@dataclass(frozen=True)
class Connection:
    """What the owner's settings say of reaching a registry."""

    certificates: tuple[str, ...] = ()
    verifies: bool = True


@dataclass(frozen=True)
class Route:
    """A registry that wants a login."""

    address: str
    headers: Mapping[str, str] = field(repr=False)
    connection: Connection = Connection()
    # Matches the paths of the answers that name further addresses.
    pages: str = ""


def origin(address: str) -> str:
    return "/".join(address.split("/")[:3])


def route_for(address: str, routes: Sequence[Route]) -> Route | None:
    address = re.split("[?#]", address)[0]
    if re.search(r"[/\\]\.\.?([/\\;]|$)", unquote(unquote(address))):
        return None
    near = [route for route in routes if origin(route.address) == origin(address)]
    above = [route for route in near if f"{address}/".startswith(route.address.rstrip("/") + "/")]
    if above:
        return max(above, key=lambda route: len(route.address))
    return near[0] if near and _PACKAGE.search(address) else None


def relayed(address: str, relay: str) -> str:
    """The port follows the scheme, since pip would escape a colon in the path."""
    return re.sub(r"^(https?)://([\w.-]+)(?::([0-9]+))?", rf"{relay}/\1\3/\2", address)


def through(relay: str, routes: Sequence[Route], text: bytes) -> bytes:
    """The text, with each address that the relay serves leading there."""

    def respell(found: re.Match[bytes]) -> bytes:
        address = found[0].decode("latin-1")
        return relayed(address, relay).encode("latin-1") if route_for(address, routes) else found[0]

    return _ADDRESS.sub(respell, text)


def real(text: bytes) -> bytes:
    return _RELAYED.sub(lambda at: at[1] + b"://" + at[3] + (at[2] and b":" + at[2]), text)
