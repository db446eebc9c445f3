"""Bind a port, and serve an ASGI app on it."""

import asyncio
import errno
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import uvicorn
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from coding_kit.base import lingering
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


def _lingering(app: ASGIApp) -> ASGIApp:
    """An early answer goes out at once, but ends only after its request: uvicorn may close then."""

    async def wrapped(scope: Scope, receive: Receive, send: Send) -> None:
        is_unread = True

        async def noting() -> Message:
            nonlocal is_unread
            message = await receive()
            is_unread = message.get("more_body", False)
            return message

        async def ending_last(message: Message) -> None:
            is_end = message["type"] == "http.response.body" and not message.get("more_body")
            if is_end and is_unread:
                await send({**message, "more_body": True})
                with suppress(TimeoutError):
                    async with asyncio.timeout(lingering.SECONDS):
                        while is_unread:
                            await noting()
                message = {**message, "body": b""}
            await send(message)

        await app(scope, noting, ending_last)

    return wrapped


async def serve(app: ASGIApp, listener: socket.socket) -> None:
    """Serve until cancelled. There is no access log, because a path can hold the key."""
    config = uvicorn.Config(
        _lingering(app),
        interface="asgi3",
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        ws="none",
        timeout_keep_alive=75,
    )
    await _Server(config).serve([listener])
