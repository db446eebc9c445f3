"""Closing on a request that was not read resets the connection, and the answer is lost.

So a server that refuses early drops what still comes, for a while, before it closes.
"""

import socket
import time
from contextlib import suppress

SECONDS = 5


def linger(client: socket.socket) -> None:
    deadline = time.monotonic() + SECONDS
    with suppress(OSError):
        client.shutdown(socket.SHUT_WR)
        client.settimeout(SECONDS)
        while client.recv(1 << 18) and time.monotonic() < deadline:
            pass
