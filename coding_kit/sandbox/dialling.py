"""Judge a host and the addresses behind its name, and connect to one that was judged."""

import socket
from collections.abc import Collection, Sequence
from contextlib import suppress

from coding_kit.base import hosts, own_ports
from coding_kit.base.errors import Refusal
from coding_kit.base.grant import Grant
from coding_kit.base.settings import Settings
from coding_kit.sandbox import owners_proxy

_SECONDS = 30
# While another address is left to try.
_SECONDS_EACH = 3


def dial_granted(settings: Settings, name: str, port: int) -> socket.socket:
    """For a `Proxy`: what `allow host` or --network opens. A Refusal carries its grant, if any."""
    is_granted = any(hosts.covers(host, name, port) for host in settings.grants.hosts)
    # Before the resolver is asked, since a question to it carries the name outside.
    if not (is_granted or settings.network or hosts.place_of(name) != "outside"):
        host = hosts.granting(name, port)
        raise Refusal.of("network.closed", host=host, wanted=Grant("host", host))
    return dial(settings, name, port, is_named=settings.network)


def dial(
    settings: Settings, name: str, port: int, *, is_named: bool = False, proxy: str = ""
) -> socket.socket:
    """To any host outside. `is_named` opens this one wherever it lies, but for our own ports.

    `proxy` is the one that the owner's settings name for the program that asks.
    """
    proxy = owners_proxy.chosen(settings.environ, name, port, proxy)
    try:
        addresses = _resolved(name, port)
    except OSError:
        # Behind a proxy, outside names often do not resolve.
        if not proxy:
            raise
        addresses = []
    own, ours = own_addresses(), own_ports.in_use(settings.state_dir)
    if hosts.granting(name, port) in settings.grants.hosts:
        # The owner gave this very address.
        own -= {name} if port not in ours else set()
    judge(
        name, port, addresses, own, (port,) if is_named else settings.grants.ports, ours, is_named
    )
    if proxy and not any(hosts.place_of(address) == "machine" for address in addresses):
        return owners_proxy.connect(proxy, name, port, _SECONDS)
    for address in addresses[:-1]:
        with suppress(OSError):
            return socket.create_connection((address, port), _SECONDS_EACH)
    return socket.create_connection((addresses[-1], port), _SECONDS)


def judge(
    name: str,
    port: int,
    addresses: Sequence[str],
    own: Collection[str],
    open_ports: Collection[int],
    ours: Collection[int],
    opens_link: bool = False,
) -> None:
    """Raises Refusal if any of the addresses is closed. `ours` are the server's and the panel's."""
    places, host = {hosts.place_of(address, own) for address in addresses}, hosts.joined(name, port)
    if "link" in places and not opens_link:
        raise Refusal.of("network.link_local", host=name)
    if "machine" in places and port in ours:
        raise Refusal.of("grant.servers_port", port=port)
    if "machine" in places and port not in open_ports:
        raise Refusal.of("network.local", host=host, wanted=Grant("port", str(port)))


def own_addresses() -> set[str]:
    """A database that listens on every address answers at these as it does on loopback."""
    import psutil

    found = (each.address for card in psutil.net_if_addrs().values() for each in card)
    return {hosts.name_of(address.partition("%")[0]) for address in found}


def _resolved(name: str, port: int) -> list[str]:
    if f".{name}".endswith(".localhost"):
        return ["127.0.0.1", "::1"]
    found = socket.getaddrinfo(name, port, type=socket.SOCK_STREAM)
    addresses = [*dict.fromkeys(str(each[4][0]) for each in found)]
    # Where one family leads nowhere, the other comes second and not after all of the first.
    other = [each for each in addresses if (":" in each) != (":" in addresses[0])]
    return [*dict.fromkeys((addresses[0], *other[:1], *addresses))]
