"""Bind a port, and serve an ASGI app on it."""

import errno
import socket
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from starlette.types import ASGIApp

from coding_kit.base.errors import Refusal, cause


def listen(host: str, port: int, flag: str = "--port") -> socket.socket:
    """Bind before anything is announced, so that a busy port is one line and no traceback."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=512)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise Refusal.of("start.port_in_use", port=port, host=host, flag=flag) from error
        raise Refusal.of(
            "start.cannot_listen", host=host, port=port, cause=cause(error), flag=flag
        ) from error
    # Connections inherit this. Without it each reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Leave signals to `startup.run`, which ends running commands first."""
        yield


async def serve(app: ASGIApp, listener: socket.socket) -> None:
    """Serve until cancelled. There is no access log, because a path can hold the key."""
    config = uvicorn.Config(
        app,
        interface="asgi3",
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        ws="none",
        timeout_keep_alive=75,
    )
    await _Server(config).serve([listener])
