"""OAuth for the HTTP server: the SDK's routes, under whatever public name the server has now."""

from urllib.parse import urlencode, urlsplit

from mcp.server.auth.handlers.metadata import MetadataHandler
from mcp.server.auth.provider import construct_redirect_uri
from mcp.server.auth.routes import (
    build_metadata,
    cors_middleware,
    create_auth_routes,
    create_protected_resource_routes,
)
from mcp.server.auth.settings import ClientRegistrationOptions, RevocationOptions
from mcp.server.transport_security import RequestBodyLimitMiddleware
from pydantic import AnyHttpUrl
from starlette.applications import Starlette
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from coding_apps.remote.approvals import Approvals
from coding_apps.remote.grants import Grants
from coding_apps.remote.provider import WAITING_PATH, Provider
from coding_apps.remote.senders import noting_sender
from coding_apps.remote.waiting_page import PRIVATE, waiting_page
from coding_kit.base.errors import Refusal
from coding_kit.base.settings import PROGRAM
from coding_kit.server.http_guard import HttpGuard

# These routes take requests from anyone, and keep some of what they are sent.
BODY_BYTES = 16_384
# Some clients sign in if the site's root has metadata, though their URL holds the key. So all of
# it lies under /mcp, which is the issuer's path too (RFC 8414, section 3.1).
_RESOURCE_PATH = "/.well-known/oauth-protected-resource/mcp"
_SERVER_PATH = "/.well-known/oauth-authorization-server/mcp"


class OAuth:
    """The HTTP guard's `Authorizer`. Without a public name there is no HTTPS, and so no OAuth."""

    def __init__(self, http_guard: HttpGuard, grants: Grants) -> None:
        self._http_guard = http_guard
        self.grants = grants
        self.approvals = Approvals(grants.key_mark)
        self._provider = Provider(grants, self.approvals, lambda: http_guard.public_hosts)
        self._host = ""
        self._routes: dict[str, ASGIApp] = {}

    def route(self, path: str) -> ASGIApp | None:
        if not self._http_guard.public_hosts:
            return None
        if (host := self._http_guard.public_hosts[0]) != self._host:
            self._host, self._routes = host, self._routes_for(f"https://{host}")
        return self._routes.get(path)

    def accepts(self, token: str) -> bool:
        return self._provider.grant_of(token) is not None

    def challenge(self) -> str:
        if not (hosts := self._http_guard.public_hosts):
            return "Bearer"
        return f'Bearer resource_metadata="https://{hosts[0]}{_RESOURCE_PATH}"'

    def _routes_for(self, base: str) -> dict[str, ASGIApp]:
        site, issuer = AnyHttpUrl(base), AnyHttpUrl(f"{base}/mcp")
        # The endpoints stay at the root, where a client that finds no metadata expects them.
        options = ClientRegistrationOptions(enabled=True), RevocationOptions(enabled=True)
        endpoints = create_auth_routes(self._provider, site, None, *options)
        metadata = build_metadata(site, None, *options)
        metadata.issuer, metadata.authorization_response_iss_parameter_supported = issuer, True
        describe, methods = MetadataHandler(metadata).handle, ["GET", "OPTIONS"]
        routes = [
            *(route for route in endpoints if not route.path.startswith("/.well-known/")),
            *create_protected_resource_routes(issuer, [issuer], resource_name=PROGRAM),
            Route(_SERVER_PATH, cors_middleware(describe, methods), methods=methods),
            Route(WAITING_PATH, self._wait),
        ]
        app = Starlette(routes=routes, exception_handlers={Refusal: _unavailable})
        signed = _naming_issuer(app, str(issuer))
        limited = RequestBodyLimitMiddleware(noting_sender(signed), BODY_BYTES)
        return {route.path: limited for route in routes}

    async def _wait(self, request: Request) -> Response:
        approval = self.approvals.by_page_secret(request.query_params.get("request", ""))
        if approval is None or approval.approved is None:
            return waiting_page(approval, request.headers.get("accept-language", ""))
        if approval.approved:
            answer = {"code": approval.authorization_code}
        else:
            answer = {"error": "access_denied", "error_description": "The owner denied access."}
            self.approvals.close(approval)
        uri, state = str(approval.params.redirect_uri), approval.params.state
        return RedirectResponse(construct_redirect_uri(uri, **answer, state=state), 302, PRIVATE)


def _naming_issuer(app: ASGIApp, issuer: str) -> ASGIApp:
    """RFC 9207: each redirect to a client says who sent it, the SDK's errors too."""

    async def named(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_named(message: Message) -> None:
            if message.get("status") == 302:
                headers = MutableHeaders(scope=message)
                if urlsplit(uri := headers["location"]).path != WAITING_PATH:
                    headers["location"] = f"{uri}&{urlencode({'iss': issuer})}"
            await send(message)

        await app(scope, receive, send_named)

    return named


async def _unavailable(request: Request, error: Exception) -> Response:
    # The cause names a path on the owner's machine, which is not for strangers.
    body = {"error": "server_error", "error_description": "The server cannot store its grants."}
    return JSONResponse(body, 503)
