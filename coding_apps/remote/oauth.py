"""OAuth for the HTTP server: the SDK's routes, under whatever public name the server has now."""

import time
from urllib.parse import urlencode, urlsplit

from mcp.server.auth.handlers.metadata import MetadataHandler
from mcp.server.auth.provider import construct_redirect_uri
from mcp.server.auth.routes import (
    build_metadata,
    cors_middleware,
    create_auth_routes,
    create_protected_resource_routes,
)
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.transport_security import RequestBodyLimitMiddleware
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
# How long after one request of a client the next ones of its set-up may come.
DISCOVERY_SECONDS = 30
_RESOURCE_PATH = "/.well-known/oauth-protected-resource"
_SERVER_PATH = "/.well-known/oauth-authorization-server"


class OAuth:
    """The HTTP guard's `Authorizer`. Without a public name there is no HTTPS, and so no OAuth."""

    def __init__(self, http_guard: HttpGuard, grants: Grants) -> None:
        self._http_guard = http_guard
        self.grants = grants
        self.approvals = Approvals(grants.key_mark)
        self._provider = Provider(grants, self.approvals, lambda: http_guard.public_hosts)
        self._host = ""
        self._routes: dict[str, ASGIApp] = {}
        # When a client last came with the access key, and when one came to sign in.
        self._key_time = self._sign_in_time = 0.0

    def route(self, path: str) -> ASGIApp | None:
        if not self._http_guard.public_hosts:
            return None
        if (host := self._http_guard.public_hosts[0]) != self._host:
            self._host, self._routes = host, self._routes_for(f"https://{host}")
        if path == f"{_RESOURCE_PATH}/mcp":
            self.saw_client(with_key=False)
        return None if self._would_mislead(path) else self._routes.get(path)

    def saw_client(self, *, with_key: bool) -> None:
        if with_key:
            self._key_time = time.time()
        else:
            self._sign_in_time = time.time()

    def _would_mislead(self, path: str) -> bool:
        """Some clients sign in if they find either of these, though their URL holds the key.

        Others need them, and neither request says who asks. The requests just before it do.
        """
        since = time.time() - DISCOVERY_SECONDS
        if self._sign_in_time > since:
            return False
        return path == _RESOURCE_PATH or (path == _SERVER_PATH and self._key_time > since)

    def accepts(self, token: str) -> bool:
        return self._provider.grant_of(token) is not None

    def challenge(self) -> str:
        if not (hosts := self._http_guard.public_hosts):
            return "Bearer"
        return f'Bearer resource_metadata="https://{hosts[0]}{_RESOURCE_PATH}/mcp"'

    def _routes_for(self, base: str) -> dict[str, ASGIApp]:
        # This model keeps the issuer free of a trailing slash, which clients compare exactly.
        urls = AuthSettings.model_validate(
            {
                "issuer_url": base,
                "resource_server_url": f"{base}/mcp",
                "validate_token_resource": False,
            }
        )
        assert urls.resource_server_url
        (resource,) = create_protected_resource_routes(
            urls.resource_server_url, [urls.issuer_url], resource_name=PROGRAM
        )
        options = ClientRegistrationOptions(enabled=True), RevocationOptions(enabled=True)
        metadata = build_metadata(urls.issuer_url, None, *options)
        metadata.authorization_response_iss_parameter_supported = True
        describe, methods = MetadataHandler(metadata).handle, ["GET", "OPTIONS"]
        routes = [
            # In place of the SDK's, which says nothing of `iss`.
            Route(_SERVER_PATH, cors_middleware(describe, methods), methods=methods),
            *create_auth_routes(self._provider, urls.issuer_url, None, *options),
            resource,
            # Some clients look here without the /mcp suffix.
            Route(_RESOURCE_PATH, resource.endpoint, methods=methods),
            Route(WAITING_PATH, self._wait),
        ]
        app = Starlette(routes=routes, exception_handlers={Refusal: _unavailable})
        signed = _naming_issuer(app, str(metadata.issuer))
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
