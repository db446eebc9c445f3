"""Cancelling a long call over HTTP, where no session joins one request to the next."""

import asyncio
import json
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from coding_kit.base import limits


@dataclass(eq=False)
class _Request:
    """One that has not been answered yet."""

    client: str | None
    id: object
    cancelled: asyncio.Event = field(default_factory=asyncio.Event)
    # Each client numbers its own requests, so an id that was in use twice names neither. That
    # stays so once one is answered, since a cancel may cross its answer on the way.
    shares_id: bool = False


class Cancelling:
    """Ends a call of one of `tools` when its client hangs up or sends `notifications/cancelled`."""

    def __init__(self, app: ASGIApp, tools: Collection[str]) -> None:
        self._app = app
        self._tools = tuple(tools)
        self._open: list[_Request] = []

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        parts, message = await _read_request(receive)
        method, params = message.get("method"), message.get("params")
        params = params if isinstance(params, dict) else {}
        client = Headers(scope=scope).get("user-agent")

        async def replay() -> Message:
            return parts.pop(0) if parts else await receive()

        if method == "notifications/cancelled":
            for named in self._requests_named(client, params.get("requestId")):
                if not named.shares_id:
                    named.cancelled.set()
        request = _Request(client, message.get("id"))
        for other in self._requests_named(client, request.id):
            other.shares_id = request.shares_id = True
        self._open.append(request)
        try:
            if method == "tools/call" and params.get("name") in self._tools:
                await self._call(request.cancelled, scope, replay, receive, send)
            else:
                await self._app(scope, replay, send)
        finally:
            self._open.remove(request)

    def _requests_named(self, client: str | None, id: object) -> list[_Request]:
        return [each for each in self._open if (each.client, each.id) == (client, id)]

    async def _call(
        self, stop: asyncio.Event, scope: Scope, replay: Receive, receive: Receive, send: Send
    ) -> None:
        answering = False

        async def answer(message: Message) -> None:
            nonlocal answering
            answering = True
            await send(message)

        served = asyncio.ensure_future(self._app(scope, replay, answer))
        # The body has been read, so the next message can only be the disconnect.
        endings = [asyncio.ensure_future(receive()), asyncio.ensure_future(stop.wait())]
        try:
            await asyncio.wait([served, *endings], return_when=asyncio.FIRST_COMPLETED)
            if answering or served.done():
                await served
                return
            served.cancel()
            await asyncio.wait([served])
            if not answering:
                await Response(status_code=202)(scope, receive, send)
        finally:
            for task in (served, *endings):
                task.cancel()


async def _read_request(receive: Receive) -> tuple[list[Message], dict[str, Any]]:
    """The parts that were taken, and the JSON object in them if they are a whole one."""
    parts, body = [], bytearray()
    while len(body) <= limits.REQUEST_BYTES:
        parts.append(await receive())
        body += parts[-1].get("body", b"")
        if not parts[-1].get("more_body"):
            with suppress(ValueError, RecursionError):
                request = json.loads(body)
                return parts, request if isinstance(request, dict) else {}
            break
    return parts, {}
