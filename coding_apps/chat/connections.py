"""Connections to the owner's other MCP servers."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any, TextIO, cast

import httpx2
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from coding_apps.chat.keys import Keys
from coding_apps.chat.models import route
from coding_apps.chat.options import OtherServer
from coding_kit.base import limits
from coding_kit.base.errors import Refusal, cause
from coding_kit.base.replies import clip, head_and_tail
from coding_kit.base.settings import Settings
from coding_kit.server.gate import Reply

START_SECONDS = 60
CALL_SECONDS = 600

Opener = Callable[[], AbstractAsyncContextManager[Client]]


class Connection:
    """A task of its own holds the client open, so a server that dies takes nothing with it.

    The next call then starts the server again.
    """

    def __init__(self, label: str, opener: Opener) -> None:
        self.label, self._opener = label, opener
        self.tools: list[types.Tool] = []
        self._task: asyncio.Task[None] | None = None
        self._opened = asyncio.Event()
        self._client: Client | None = None
        self._problem = ""

    async def start(self) -> Client:
        if self._task is None or self._task.done():
            self._opened.clear()
            self._task = asyncio.create_task(self._keep_open())
        await self._opened.wait()
        if self._client is None:
            raise Refusal(f"{self.label} did not start: {self._problem}")
        return self._client

    async def _keep_open(self) -> None:
        try:
            async with asyncio.timeout(START_SECONDS) as deadline, self._opener() as client:
                page = await client.list_tools()
                self.tools = list(page.tools)
                while page.next_cursor:
                    page = await client.list_tools(cursor=page.next_cursor)
                    self.tools += page.tools
                deadline.reschedule(None)
                self._client = client
                self._opened.set()
                await asyncio.Event().wait()
        except Exception as error:
            self._problem = _reason(error)
        finally:
            self._client = None
            self._opened.set()

    async def call(self, name: str, arguments: Mapping[str, Any]) -> Reply:
        try:
            client = await self.start()
            result = await client.call_tool(name, dict(arguments), CALL_SECONDS)
        except Refusal as error:
            return Reply(str(error), is_error=True)
        except Exception as error:
            if isinstance(error, MCPError) and error.code != types.CONNECTION_CLOSED:
                return Reply(f"{self.label} answered: {_reason(error)}", is_error=True)
            await self.close()
            return Reply(
                f"{self.label} was lost during the call, which may or may not have taken effect "
                f"({_reason(error)}). The next call connects again.",
                is_error=True,
            )
        text = "\n".join(map(_as_text, result.content)) or result.model_dump_json(
            include={"structured_content"}
        )
        return Reply(head_and_tail(text, limits.REPLY_CHARS), bool(result.is_error))

    async def close(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])


def _as_text(block: types.ContentBlock) -> str:
    if isinstance(block, types.ResourceLink):
        return str(block.uri)
    inner = block.resource if isinstance(block, types.EmbeddedResource) else block
    return str(getattr(inner, "text", f"[{block.type} left out: the chat passes on text only]"))


def _reason(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, TimeoutError):
        return f"no answer in {START_SECONDS} s"
    if isinstance(error, httpx2.HTTPStatusError):
        # Its own message holds the URL, which may hold a secret.
        return f"HTTP status {error.response.status_code}"
    return str(cause(error)) if isinstance(error, OSError) else str(error) or type(error).__name__


@asynccontextmanager
async def _child(command: StdioServerParameters) -> AsyncIterator[Client]:
    # The child's stderr would write over the screen. Its last line explains a failed start.
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as log:
        try:
            async with Client(stdio_client(command, cast(TextIO, log)), mode="auto") as client:
                yield client
        except Exception as error:
            log.seek(0)
            last = log.read().strip().rpartition("\n")[2]
            raise Refusal(clip(last, 500) or _reason(error)) from error


def other_server(name: str, server: OtherServer, settings: Settings, keys: Keys) -> Connection:
    def http_client(**options: Any) -> httpx2.AsyncClient:
        proxy = route.proxy_for(server.url, settings.environ)
        return httpx2.AsyncClient(transport=route.transport(proxy), **options)

    @asynccontextmanager
    async def opener() -> AsyncIterator[Client]:
        headers = keys.expand(server.headers)
        if not all(value.isascii() and value.isprintable() for value in headers.values()):
            raise Refusal("a header's value holds a line break or is not ASCII")
        if server.command:
            # In the project, `npx x` or `python -m x` would run, unconfined, what a model wrote.
            command = StdioServerParameters(
                command=server.command,
                args=server.args,
                env=keys.expand(server.env),
                cwd=settings.home,
            )
            async with _child(command) as client:
                yield client
        elif server.transport == "sse":
            transport = sse_client(
                server.url,
                headers,
                sse_read_timeout=24 * 3600,
                httpx_client_factory=cast(Any, http_client),
            )
            async with Client(transport, mode="legacy") as client:
                yield client
        else:
            timeout = httpx2.Timeout(30, read=CALL_SECONDS)
            async with (
                http_client(headers=headers, timeout=timeout) as http,
                Client(streamable_http_client(server.url, http_client=http)) as client,
            ):
                yield client

    return Connection(f"The MCP server {name}", opener)
