"""Start TLS for a side that speaks none: to the owner's https:// proxy, or for a plain request.

Two threads cannot share a TLS socket, so one thread stands between it and a plain socket.
"""

import os
import selectors
import socket
import ssl
from contextlib import suppress

from coding_kit.base.errors import os_error
from coding_kit.base.messages import Message
from coding_kit.programs.registries.relay import trust
from coding_kit.sandbox.relay import CHUNK, started

_SECONDS = 120


def bridged(made: socket.socket, name: str) -> socket.socket:
    """Takes `made` over. Raises OSError unless its other end has a trusted certificate."""
    with made:
        made.settimeout(_SECONDS)
        try:
            secured = trust(os.environ).wrap_socket(made, server_hostname=name)
        except ssl.SSLError:
            raise os_error(Message("network.untrusted")) from None
    ours, theirs = socket.socketpair()
    started(_carry, ours, secured)
    return theirs


def _carry(plain: socket.socket, secured: ssl.SSLSocket) -> None:
    with plain, secured, selectors.DefaultSelector() as selector, suppress(OSError):
        for one in (plain, secured):
            selector.register(one, selectors.EVENT_READ, one)
        while source := secured if secured.pending() else selector.select()[0][0].data:
            # What has arrived may be no data, but a part of TLS itself.
            secured.setblocking(False)
            with suppress(ssl.SSLWantReadError):
                if not (data := source.recv(CHUNK)):
                    return
                secured.settimeout(_SECONDS)
                (plain if source is secured else secured).sendall(data)
