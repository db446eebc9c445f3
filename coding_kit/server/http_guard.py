"""What an HTTP request passes before the MCP app: the credential, then Host and Origin."""

import ipaddress
import re
from dataclasses import dataclass
from typing import Protocol

from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from coding_kit.base import limits
from coding_kit.base.errors import Refusal
from coding_kit.base.settings import Settings, is_loopback
from coding_kit.server.access_key import AccessKey

# Decided on the raw path: a request's URL is rebuilt from its Host header.
_MCP_PATH = re.compile(r"(?:/([^/]+))?/mcp/?")
_AUTHORITY = re.compile(r"(?:\[([0-9a-f:.]+)\]|([^:/@\[\]]+))(?::[0-9]+)?")
_PROXY_HEADERS = "forwarded x-forwarded-for x-forwarded-host x-real-ip cf-connecting-ip".split()
_ANY_ADDRESS = ("0.0.0.0", "::", "")
_SETTING = "--public-host NAME allows a proxy or tunnel, and turns on the access key."
_ENDPOINT = "The MCP endpoint is /mcp."
_NEEDS_KEY = (
    "With --public-host, a tunnel or a --host beyond loopback, every request needs "
    "the access key: in the URL as /KEY/mcp, or as a bearer token."
)


class Authorizer(Protocol):
    """A second source of credentials, such as OAuth, with routes that need none."""

    def route(self, path: str) -> ASGIApp | None: ...

    def accepts(self, token: str) -> bool: ...

    def challenge(self) -> str:
        """The WWW-Authenticate header of a 401."""


@dataclass
class Traffic:
    requests: int = 0
    served: int = 0
    refused: int = 0
    bytes_in: int = 0
    bytes_out: int = 0


def host_name(authority: str) -> str:
    """`localhost` from `LocalHost:8000`; empty if it is malformed."""
    found = _AUTHORITY.fullmatch(authority.lower())
    return (found[1] or found[2]) if found else ""


class HttpGuard:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._bind = settings.host
        self._configured_host = settings.public_host
        self._tunnel_host = ""
        # Whether every request needs a credential.
        self.locked = False
        self._authorizer: Authorizer | None = None
        self.key = AccessKey(settings)
        self.traffic = Traffic()
        if settings.exposed:
            self.lock()

    @property
    def public_hosts(self) -> list[str]:
        """The names that are served beyond loopback, a tunnel's first."""
        return [name for name in (self._tunnel_host, self._configured_host) if name]

    def lock(self) -> None:
        """Require a credential from now on. This comes before a tunnel opens, and is for good."""
        self.key.current()
        self.locked = True

    def set_tunnel_host(self, host: str) -> None:
        """Empty when no tunnel is open."""
        self._tunnel_host = host

    def set_authorizer(self, authorizer: Authorizer) -> None:
        self._authorizer = authorizer

    def url(self, port: int, *, with_key: bool) -> str:
        """What a client connects to. Without `with_key`, the word KEY stands in for the secret."""
        host = "127.0.0.1" if self._bind in _ANY_ADDRESS else self._bind
        base = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        if self.public_hosts:
            base = f"https://{self.public_hosts[0]}"
        if not self.locked:
            return f"{base}/mcp"
        return f"{base}/{self.key.current() if with_key else 'KEY'}/mcp"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        self.traffic.requests += 1

        async def counted_receive() -> Message:
            message = await receive()
            self.traffic.bytes_in += len(message.get("body", b""))
            return message

        async def counted_send(message: Message) -> None:
            self.traffic.bytes_out += len(message.get("body", b""))
            self.traffic.refused += message.get("status", 0) in (401, 403, 421)
            await send(message)

        try:
            app = self._choose(scope)
        except Refusal:
            app = _error(503, "unavailable", "The server cannot read its access key or its grants.")
        await app(scope, counted_receive, counted_send)

    def _choose(self, scope: Scope) -> ASGIApp:
        headers, path = Headers(scope=scope), scope["path"]
        if open_route := self.locked and self._authorizer and self._authorizer.route(path):
            return self._wrong_site(headers) or open_route
        # A client takes a 401 here for an order to sign in, and tries the next place after a 404.
        if "/.well-known/" in path:
            return self._wrong_site(headers) or _error(404, "not_found", _ENDPOINT)
        found = _MCP_PATH.fullmatch(path)
        key_in_path = (found[1] or "") if found else ""
        # A key that is only left from an earlier tunnel opens nothing more on a keyless server.
        is_keyed = self.locked or self.key.from_environment
        has_credential = is_keyed and self._has_credential(key_in_path, headers)
        if self.locked and not has_credential:
            challenge = self._authorizer.challenge() if self._authorizer else "Bearer"
            return _error(401, "unauthorized", _NEEDS_KEY, {"WWW-Authenticate": challenge})
        # A browser adds neither credential by itself, so no page has one that it was not given.
        if refusal := self._wrong_site(headers, any_origin=has_credential):
            return refusal
        if not found or (key_in_path and not self.key.matches(key_in_path)):
            return _error(404, "not_found", _ENDPOINT)
        if scope["method"] != "POST":
            message = "This is an MCP server; it takes POST requests from an MCP client."
            return _error(405, "method_not_allowed", message, {"Allow": "POST"})
        if int(headers.get("content-length", 0)) > limits.REQUEST_BYTES:
            message = f"The request is over the limit of {limits.REQUEST_BYTES >> 20} MiB."
            return _error(413, "too_large", message)
        return self._forward

    async def _forward(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.traffic.served += 1
        # Replies are always JSON and no session is kept, whatever the client expects or remembers.
        dropped = (b"accept", b"mcp-session-id", b"authorization")
        headers = [header for header in scope["headers"] if header[0] not in dropped]
        headers.append((b"accept", b"application/json, text/event-stream"))
        await self._app(
            {**scope, "path": "/mcp", "raw_path": b"/mcp", "headers": headers}, receive, send
        )

    def _has_credential(self, key_in_path: str, headers: Headers) -> bool:
        if key_in_path and self.key.matches(key_in_path):
            return True
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not (token := token.strip()):
            return False
        return self.key.matches(token) or bool(self._authorizer and self._authorizer.accepts(token))

    def _wrong_site(self, headers: Headers, *, any_origin: bool = False) -> Response | None:
        hosts = [host_name(host) for host in headers.getlist("host")]
        if len(hosts) != 1 or not (self._is_ours(hosts[0]) or self._is_bound_address(hosts[0])):
            return _error(421, "wrong_host", f"This Host is not served. {_SETTING}")
        for origin in () if any_origin else headers.getlist("origin"):
            if not self._is_ours(host_name(origin.partition("://")[2])):
                return _error(403, "wrong_origin", f"This Origin is not served. {_SETTING}")
        if not self.locked and any(name in headers for name in _PROXY_HEADERS):
            return _error(403, "proxied", f"The request came through a proxy. {_SETTING}")
        return None

    def _is_ours(self, name: str) -> bool:
        ours = (self._bind.lower(), *map(host_name, self.public_hosts))
        return name not in _ANY_ADDRESS and (is_loopback(name) or name in ours)

    def _is_bound_address(self, name: str) -> bool:
        # DNS rebinding needs a name, so a server bound to every address may answer to any address.
        try:
            ipaddress.ip_address(name)
        except ValueError:
            return False
        return self._bind in _ANY_ADDRESS


def _error(status: int, code: str, message: str, headers: dict[str, str] | None = None) -> Response:
    return JSONResponse({"error": code, "error_description": message}, status, headers)
