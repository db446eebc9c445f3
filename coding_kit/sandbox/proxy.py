"""An HTTP proxy that reads no TLS. Whoever supplies `dial` judges each host, and keeps the record.

A connection carries one tunnel or one plain request, so none reaches a second host.
"""

import re
import socket
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from http import HTTPStatus
from itertools import chain
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from coding_kit import PROGRAM
from coding_kit.base import hosts
from coding_kit.base.errors import Refusal, cause
from coding_kit.base.lingering import linger
from coding_kit.sandbox.relay import CHUNK, Listening, copy, join, shut_down, started
from coding_kit.sandbox.tls_bridge import bridged

if TYPE_CHECKING:
    import h11

# Raises Refusal for a host that is closed, and OSError for one that does not answer.
Dial = Callable[[str, int], socket.socket]

_PORTS = {"http": 80, "ws": 80, "https": 443}
_LONGEST_HEAD = 1 << 17
_FOR_ONE_HOP = (b"host", b"connection", b"keep-alive", b"proxy-connection", b"proxy-authorization")
_KEEPS_ALIVE = re.compile(rb"(?im)^((proxy-)?connection|keep-alive):.*\n")
_HEAD_END = re.compile(rb"\r?\n\r?\n")


class ToProxy(socket.socket):
    """What `dial` gives for a host that another proxy is to be asked for."""

    headers: Sequence[tuple[str, str]] = ()


class Proxy(Listening):
    def __init__(self, listeners: list[socket.socket], dial: Dial) -> None:
        """`dial` gets a name or an address as `hosts.name_of` spells it."""
        self._dial = dial
        super().__init__(listeners)

    def serve(self, client: socket.socket) -> None:
        # Most commands never connect.
        import h11

        reader = h11.Connection(h11.SERVER, _LONGEST_HEAD)
        events = _events(reader, client)
        try:
            if not isinstance(request := next(events), h11.Request):
                return None
            scheme, name, port, _ = _destination(request)
            target = self._dial(name, port)
            # Axios sends such a request in the clear, and leaves TLS to the proxy.
            if scheme == "https" and not isinstance(target, ToProxy):
                target = bridged(target, name)
        except (h11.ProtocolError, ValueError):
            return _turn_away(client, 400, "This proxy takes CONNECT, and http:// addresses.")
        except Refusal as refusal:
            return _turn_away(client, 403, str(refusal))
        except OSError as error:
            return _turn_away(client, 502, str(cause(error)))
        with self.holding(target):
            is_tunnel = request.method == b"CONNECT"
            if is_tunnel and not isinstance(target, ToProxy):
                client.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
                target.sendall(reader.trailing_data[0])
                return join(client, target)
            writer, switched = h11.Connection(h11.CLIENT), threading.Event()
            answers = started(_answer, target, client, is_tunnel, switched)
            try:
                for event in chain([_onward(request, target)], events):
                    target.sendall(writer.send(event) or b"")
                _after_request(client, target, reader.trailing_data[0], switched)
            except h11.ProtocolError:
                shut_down((client, target))
            finally:
                answers.join()


def _events(reader: "h11.Connection", client: socket.socket) -> Iterator["h11.Event"]:
    """Of the first request."""
    import h11

    while True:
        if isinstance(event := reader.next_event(), h11.Event):
            yield event
            if isinstance(event, h11.EndOfMessage | h11.ConnectionClosed):
                return
        else:
            reader.receive_data(_received(client))


def _received(client: socket.socket) -> bytes:
    with suppress(OSError):
        return client.recv(CHUNK)
    return b""


def _destination(request: "h11.Request") -> tuple[str, str, int, str]:
    """The scheme, name, port and path. A tunnel has no scheme or path. Raises ValueError."""
    address, is_tunnel = request.target.decode("ascii"), request.method == b"CONNECT"
    parts = urlsplit(f"//{address}" if is_tunnel else address)
    name = hosts.name_of(parts.hostname or "")
    port = _PORTS.get(parts.scheme) if parts.port is None else parts.port
    # The owner's proxy would answer TRACE with the request that it got, login and all.
    if not (name and port and (is_tunnel or parts.scheme in _PORTS)) or request.method == b"TRACE":
        raise ValueError
    path = address.partition(f"//{parts.netloc}")[2]
    return parts.scheme, name, port, "" if is_tunnel else "/" + path.removeprefix("/")


def _onward(request: "h11.Request", target: socket.socket) -> "h11.Request":
    """It names the host that was judged, whatever the client's own headers say."""
    import h11

    scheme, name, port, path = _destination(request)
    host = hosts.joined(name, None if port == _PORTS.get(scheme) else port)
    ours = [("Host", host)]
    if path:
        is_upgrade = any(key == b"upgrade" for key, _ in request.headers)
        ours.append(("Connection", "Upgrade" if is_upgrade else "close"))
    if isinstance(target, ToProxy):
        ours += target.headers
        path = f"{scheme}://{host}{path}" if path else host
    # Two ways to tell the length could hide a second request in the body of the first.
    is_chunked = any(key == b"transfer-encoding" for key, _ in request.headers)
    dropped = (*_FOR_ONE_HOP, *([b"content-length"] if is_chunked else []))
    kept = [pair for pair in request.headers.raw_items() if pair[0].lower() not in dropped]
    headers = [(key.encode(), value.encode()) for key, value in ours] + kept
    return h11.Request(method=request.method, target=path, headers=headers)


def _after_request(
    client: socket.socket, target: socket.socket, data: bytes, switched: threading.Event
) -> None:
    """What the client says next goes on only if the answer has made a tunnel of the connection."""
    while more := _received(client):
        if switched.is_set():
            target.sendall(data + more)
            copy(client, target)
            return
    target.shutdown(socket.SHUT_WR)


def _answer(
    target: socket.socket, client: socket.socket, is_tunnel: bool, switched: threading.Event
) -> None:
    """Pass the answer on, and tell the client that the connection ends with it."""
    data, has_login = b"", isinstance(target, ToProxy) and target.headers
    try:
        while True:
            while not (end := _HEAD_END.search(data)):
                if len(data) > _LONGEST_HEAD or not (more := target.recv(CHUNK)):
                    raise ConnectionError
                data += more
            head, data = data[: end.start()] + b"\r\n", data[end.end() :]
            status = head[9:12]
            if status == b"101" or (is_tunnel and status.startswith(b"2")):
                switched.set()
            elif status.startswith(b"1"):
                client.sendall(head + b"\r\n")
                continue
            elif has_login and status >= b"400" and (is_tunnel or b"text/html" in head.lower()):
                # Squid's error pages quote the request, and with it the owner's login.
                ending = b"\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
                client.sendall(head.splitlines()[0] + ending)
                return client.shutdown(socket.SHUT_WR)
            else:
                head = _KEEPS_ALIVE.sub(b"", head) + b"Connection: close\r\n"
            client.sendall(head + b"\r\n" + data)
            return copy(target, client)
    except OSError:
        shut_down((client, target))


def _turn_away(client: socket.socket, status: int, why: str) -> None:
    body = why.encode(errors="replace") + b"\n"
    head = (
        f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\nConnection: close\r\n"
        f"Proxy-Status: {PROGRAM}\r\n"
        f"Content-Type: text/plain; charset=utf-8\r\nContent-Length: {len(body)}\r\n\r\n"
    )
    client.sendall(head.encode() + body)
    linger(client)
