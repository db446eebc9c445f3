"""Requests for access that wait for the owner's word. They live in memory only."""

import hmac
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from mcp.server.auth.provider import AuthorizationParams
from mcp.shared.auth import OAuthClientInformationFull

from coding_apps.remote.senders import SENDER, most_frequent
from coding_kit.base.errors import Refusal

MOST_WAITING = 10
WAIT_SECONDS = 10 * 60
# No two of these look alike.
_CODE_LETTERS = "ACDEFHJKLMNPRTUVWXY3479"


def _matching_code() -> str:
    return "-".join("".join(secrets.choice(_CODE_LETTERS) for _ in range(4)) for _ in range(2))


@dataclass
class Approval:
    client: OAuthClientInformationFull
    params: AuthorizationParams
    host: str
    key_mark: str
    expires: float
    sender: str = field(default_factory=SENDER.get)
    # Shown on both pages. It is no secret, and gives nothing to whoever sees it.
    code: str = field(default_factory=_matching_code)
    # Known only to the browser that asked.
    page_secret: str = field(default_factory=lambda: secrets.token_urlsafe(32))
    authorization_code: str = field(default_factory=lambda: secrets.token_urlsafe(32))
    approved: bool | None = None

    @property
    def returns_to(self) -> str:
        """Who receives the grant. Unlike its name, a client cannot make this up."""
        uri = self.params.redirect_uri
        if uri.scheme in ("http", "https"):
            return urlsplit(str(uri)).hostname or ""
        return f"{uri.scheme}://"


class Approvals:
    def __init__(self, key_mark: Callable[[], str]) -> None:
        self._key_mark = key_mark
        self._open: list[Approval] = []

    def ask(
        self, client: OAuthClientInformationFull, params: AuthorizationParams, host: str
    ) -> Approval | None:
        """None when too many wait. A sender's only request is never pushed out."""
        approval = Approval(client, params, host, self._key_mark(), time.time() + WAIT_SECONDS)
        waiting = self.waiting()
        if len(waiting) < MOST_WAITING:
            self._open.append(approval)
            return approval
        senders = [each.sender for each in waiting]
        sender, places = most_frequent(senders)
        if places <= senders.count(approval.sender) + 1:
            return None
        # In its place, so that no other row moves under the owner's pointer.
        oldest = min((each for each in waiting if each.sender == sender), key=lambda a: a.expires)
        self._open[self._open.index(oldest)] = approval
        return approval

    def waiting(self) -> list[Approval]:
        return [approval for approval in self._unexpired() if approval.approved is None]

    def decide(self, code: str, approved: bool) -> None:
        approval = next((each for each in self.waiting() if each.code == code), None)
        if approval is None:
            raise Refusal.of("panel.expired")
        approval.approved = approved

    def client(self, client_id: str) -> OAuthClientInformationFull | None:
        return next((a.client for a in self._unexpired() if a.client.client_id == client_id), None)

    def by_page_secret(self, secret: str) -> Approval | None:
        return next((a for a in self._unexpired() if _same(a.page_secret, secret)), None)

    def by_authorization_code(self, code: str) -> Approval | None:
        return next(
            (a for a in self._unexpired() if a.approved and _same(a.authorization_code, code)), None
        )

    def close(self, approval: Approval) -> None:
        self._open.remove(approval)

    def _unexpired(self) -> list[Approval]:
        if self._open:
            mark, now = self._key_mark(), time.time()
            self._open = [a for a in self._open if a.key_mark == mark and a.expires > now]
        return self._open


def _same(secret: str, offered: str) -> bool:
    return hmac.compare_digest(secret.encode(), offered.encode("utf-8", "replace"))
