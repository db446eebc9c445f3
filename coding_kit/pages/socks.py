"""The browser's proxy: SOCKS 5, as far as Chromium speaks it.

Unlike the commands' HTTP proxy, it lets a connection carry many requests, which a dev server's
hundreds of modules need; and a page takes a refusal for a failed connection, not for an answer.
"""

import socket
from typing import BinaryIO

from coding_kit.base import hosts
from coding_kit.base.errors import Refusal
from coding_kit.sandbox.proxy import Dial
from coding_kit.sandbox.relay import Listening, join

_NO_LOGIN = b"\5\0"
_CONNECT_BY_NAME = b"\5\1\0\3"
_CONNECTED, _FAILED = (b"\5" + status + b"\0\1" + bytes(6) for status in (b"\0", b"\1"))


class Socks(Listening):
    def __init__(self, listener: socket.socket, dial: Dial) -> None:
        self._dial = dial
        super().__init__([listener])

    def serve(self, client: socket.socket) -> None:
        # It sends no more until it has an answer, so nothing is left in the buffer.
        with client.makefile("rb") as asked:
            asked.read(1)
            _counted(asked)
            client.sendall(_NO_LOGIN)
            if asked.read(4) != _CONNECT_BY_NAME:
                return
            name = hosts.name_of(_counted(asked).decode(errors="replace"))
            port = int.from_bytes(asked.read(2))
        try:
            if not (name and port):
                raise ConnectionRefusedError
            target = self._dial(name, port)
        except (Refusal, OSError):
            client.sendall(_FAILED)
            return
        with self.holding(target):
            client.sendall(_CONNECTED)
            join(client, target)


def _counted(stream: BinaryIO) -> bytes:
    return stream.read(int.from_bytes(stream.read(1)))
