"""What the SDK's authorization server asks of us: clients, codes and tokens."""

from collections.abc import Callable
from urllib.parse import urlsplit

from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    AuthorizationParams,
    AuthorizeError,
    OAuthAuthorizationServerProvider,
    RefreshToken,
    RegistrationError,
    TokenError,
)
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken
from pydantic import AnyUrl, PrivateAttr

from coding_apps.remote.approvals import Approvals
from coding_apps.remote.grants import ACCESS_SECONDS, Grant, Grants
from coding_apps.remote.senders import SECRET_IN_HEADER, SENDER, most_frequent
from coding_kit.base.settings import is_loopback
from coding_kit.server.http_guard import host_name

MOST_UNAPPROVED_CLIENTS = 100
WAITING_PATH = "/authorize/wait"
_BROWSER_SCHEMES = ("javascript", "data", "vbscript", "file", "blob", "about", "filesystem")


class _Client(OAuthClientInformationFull):
    _sender: str = PrivateAttr(default_factory=lambda: SENDER.get())

    def validate_scope(self, requested_scope: str | None) -> list[str] | None:
        # The panel's permission decides what a client may do, so no scope is worth a refusal.
        return (requested_scope or "").split() or None


class Provider(OAuthAuthorizationServerProvider[AuthorizationCode, RefreshToken, AccessToken]):
    def __init__(
        self, grants: Grants, approvals: Approvals, public_hosts: Callable[[], list[str]]
    ) -> None:
        self._grants, self._approvals, self._public_hosts = grants, approvals, public_hosts
        # Anyone may register, so nothing reaches the disk before the owner approves.
        self._unapproved: dict[str, _Client] = {}

    def grant_of(self, access_token: str) -> Grant | None:
        return self._if_for_current_host(self._grants.by_access_token(access_token))

    async def get_client(self, client_id: str) -> OAuthClientInformationFull | None:
        client = self._unapproved.get(client_id) or self._approvals.client(client_id)
        if stored := self._grants.client(client_id):
            client = _Client.model_validate(stored)
        if client is None or not client.client_secret:
            return client
        # The SDK looks for the secret only where the client said, as it registered, it would be.
        way = "client_secret_basic" if SECRET_IN_HEADER.get() else "client_secret_post"
        return client.model_copy(update={"token_endpoint_auth_method": way})

    async def register_client(self, client_info: OAuthClientInformationFull) -> None:
        if not all(map(_may_receive_a_code, client_info.redirect_uris or ())):
            raise RegistrationError(
                "invalid_redirect_uri",
                "A redirect URI is HTTPS, HTTP on loopback, or an app's own scheme, "
                "and has no fragment.",
            )
        if "refresh_token" not in client_info.grant_types:
            client_info.grant_types = [*client_info.grant_types, "refresh_token"]
        self._unapproved[client_info.client_id] = _Client.model_validate(client_info.model_dump())
        if len(self._unapproved) > MOST_UNAPPROVED_CLIENTS:
            clients = self._unapproved.values()
            sender, _ = most_frequent(client._sender for client in clients)
            del self._unapproved[next(c.client_id for c in clients if c._sender == sender)]

    async def authorize(
        self, client: OAuthClientInformationFull, params: AuthorizationParams
    ) -> str:
        host = self._public_hosts()[0]
        if params.resource and _host_of(params.resource) != host_name(host):
            raise AuthorizeError("invalid_target", f"The only resource is https://{host}/mcp.")
        approval = self._approvals.ask(client, params, host)
        if approval is None:
            raise AuthorizeError(
                "temporarily_unavailable", "Too many requests wait in the owner's control panel."
            )
        return f"https://{host}{WAITING_PATH}?request={approval.page_secret}"

    async def load_authorization_code(
        self, client: OAuthClientInformationFull, authorization_code: str
    ) -> AuthorizationCode | None:
        if not (approval := self._approvals.by_authorization_code(authorization_code)):
            return None
        return AuthorizationCode(
            code=authorization_code,
            scopes=approval.params.scopes or [],
            expires_at=approval.expires,
            client_id=approval.client.client_id,
            code_challenge=approval.params.code_challenge,
            redirect_uri=approval.params.redirect_uri,
            redirect_uri_provided_explicitly=approval.params.redirect_uri_provided_explicitly,
        )

    async def exchange_authorization_code(
        self, client: OAuthClientInformationFull, authorization_code: AuthorizationCode
    ) -> OAuthToken:
        if not (approval := self._approvals.by_authorization_code(authorization_code.code)):
            raise TokenError("invalid_grant", "The code was already used.")
        self._approvals.close(approval)
        self._unapproved.pop(client.client_id, None)
        grant, refresh_token = self._grants.add(
            client.model_dump(mode="json", exclude_none=True),
            approval.host,
            approval.returns_to,
            authorization_code.scopes,
        )
        return self._tokens(grant, refresh_token)

    async def load_refresh_token(
        self, client: OAuthClientInformationFull, refresh_token: str
    ) -> RefreshToken | None:
        if not (grant := self._if_for_current_host(self._grants.by_refresh_token(refresh_token))):
            return None
        client_id = grant.client["client_id"]
        return RefreshToken(token=refresh_token, client_id=client_id, scopes=grant.scopes)

    async def exchange_refresh_token(
        self, client: OAuthClientInformationFull, refresh_token: RefreshToken, scopes: list[str]
    ) -> OAuthToken:
        if not (grant := self._grants.by_refresh_token(refresh_token.token)):
            raise TokenError("invalid_grant", "The grant was revoked.")
        # The refresh token stays the same: Gemini loses its connection when one rotates.
        return self._tokens(grant, refresh_token.token)

    async def load_access_token(self, token: str) -> AccessToken | None:
        if not (grant := self.grant_of(token)):
            return None
        return AccessToken(token=token, client_id=grant.client["client_id"], scopes=grant.scopes)

    async def revoke_token(self, token: AccessToken | RefreshToken) -> None:
        if grant := self.grant_of(token.token) or self._grants.by_refresh_token(token.token):
            self._grants.revoke(grant.id)

    def _if_for_current_host(self, grant: Grant | None) -> Grant | None:
        # A name that a tunnel gave up may go to a stranger, who would then be sent its tokens.
        return grant if grant and grant.host in self._public_hosts() else None

    def _tokens(self, grant: Grant, refresh_token: str) -> OAuthToken:
        return OAuthToken(
            access_token=self._grants.issue_access_token(grant),
            expires_in=ACCESS_SECONDS,
            scope=" ".join(grant.scopes) or None,
            refresh_token=refresh_token,
        )


def _host_of(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""


def _may_receive_a_code(uri: AnyUrl) -> bool:
    if uri.fragment is not None or uri.scheme in _BROWSER_SCHEMES:
        return False
    return uri.scheme != "http" or is_loopback(_host_of(str(uri)))
