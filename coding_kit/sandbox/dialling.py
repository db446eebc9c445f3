"""Judge a host and the addresses behind its name, and connect to one that was judged."""

import socket
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

from coding_kit import grants
from coding_kit.base import hosts, own_ports
from coding_kit.base.errors import Refusal, os_error
from coding_kit.base.grant import TO_TOOLS, Grant
from coding_kit.base.hosts import UNNAMED, Through
from coding_kit.base.messages import Message
from coding_kit.base.settings import Settings
from coding_kit.sandbox import owners_proxy
from coding_kit.sandbox.proxy import ToProxy

_SECONDS = 30
# While another address is left to try.
_SECONDS_EACH = 3


def dial_granted(
    settings: Settings, name: str, port: int, through: Through = UNNAMED
) -> socket.socket:
    """For a `Proxy`: what `allow host` or --network opens. A Refusal carries its grant, if any."""
    # Before the resolver is asked, since a question to it carries the name outside.
    is_judged_by_name = not settings.network and hosts.place_of(name) == "outside"
    if is_judged_by_name and (wanted := grants.lacked_for(settings, name, port)):
        raise Refusal.of("network.closed", host=wanted.value, wanted=wanted)
    return dial(settings, name, port, through)


def dial_for_page(settings: Settings, level: str, name: str, port: int) -> socket.socket:
    """A browser is held to its proxy at every level, even where no command can be."""
    given = replace(settings.grants, hosts=settings.grants.hosts + settings.grants.page_hosts)
    try:
        made = dial_granted(replace(settings, grants=given), name, port)
    except Refusal as refusal:
        if not (refusal.wanted and refusal.wanted.kind == "host"):
            raise
        wanted = replace(refusal.wanted, option="" if level in hosts.LEVELS else TO_TOOLS)
        raise Refusal.of("network.closed_to_pages", host=wanted.value, wanted=wanted) from None
    if isinstance(made, ToProxy):
        owners_proxy.open_tunnel(made, hosts.joined(name, port), _SECONDS)
    return made


def dial(
    settings: Settings, name: str, port: int, through: Through = UNNAMED, *, is_named: bool = False
) -> socket.socket:
    """To any host outside. `is_named` opens this one wherever it lies, but for our own ports."""
    proxy = owners_proxy.chosen(settings.environ, name, port, through)
    try:
        addresses = _resolved(name, port)
    except OSError:
        # Behind a proxy, outside names often do not resolve.
        if not proxy:
            raise os_error(Message("network.unknown_name")) from None
        addresses = []
    own, ours = hosts.own_addresses(), own_ports.in_use(settings.state_dir)
    # A grant that spells out an address of this machine means it.
    is_named |= name in own and any(hosts.covers(h, name, port) for h in settings.grants.hosts)
    places = {hosts.place_of(address, own) for address in addresses}
    judge(name, port, places, settings.grants.ports, ours, is_named=is_named)
    if proxy and "machine" not in places:
        return owners_proxy.connect(proxy, name, port, _SECONDS)
    for address in addresses[:-1]:
        with suppress(OSError):
            return socket.create_connection((address, port), _SECONDS_EACH)
    return socket.create_connection((addresses[-1], port), _SECONDS)


def judge(
    name: str,
    port: int,
    places: Collection[hosts.Place],
    open_ports: Collection[int],
    ours: Collection[int],
    *,
    is_named: bool = False,
) -> None:
    """Raises Refusal unless all its addresses are open. `ours` are the server's and the panel's."""
    if "machine" in places and port in ours:
        raise Refusal.of("grant.servers_port", port=port)
    if "link" in places and not is_named:
        raise Refusal.of("network.link_local", host=name)
    if "machine" in places and not (is_named or port in open_ports):
        host = hosts.joined(name, port)
        raise Refusal.of("network.local", host=host, wanted=Grant("port", str(port)))


def _resolved(name: str, port: int) -> list[str]:
    if f".{name}".endswith(".localhost"):
        return ["127.0.0.1", "::1"]
    found = socket.getaddrinfo(name, port, type=socket.SOCK_STREAM)
    addresses = [*dict.fromkeys(str(each[4][0]) for each in found)]
    # Where one family leads nowhere, the other comes second and not after all of the first.
    other = [each for each in addresses if (":" in each) != (":" in addresses[0])]
    return [*dict.fromkeys((addresses[0], *other[:1], *addresses))]
