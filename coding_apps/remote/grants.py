"""The OAuth clients that the owner approved, and the hashes of their tokens."""

import hashlib
import hmac
import secrets
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from coding_kit.base.errors import Refusal
from coding_kit.base.stores import read_record, write_record
from coding_kit.server.access_key import AccessKey

ACCESS_SECONDS = 60 * 60
IDLE_SECONDS = 90 * 24 * 60 * 60
MOST_GRANTS = 50
# A client may refresh from several machines at once, and each goes on using the token it got.
MOST_ACCESS_TOKENS = 20
_FORMAT = 1


@dataclass
class Grant:
    id: str
    client: dict[str, Any]
    # The public name that it was given for. It opens no other.
    host: str
    returns_to: str
    scopes: list[str]
    key_mark: str
    refresh_hash: str
    approved: float
    refreshed: float
    access_expiries: dict[str, float] = field(default_factory=dict)


class Grants:
    """Every hash is keyed by the access key, so a rotation by any process ends every token.

    Only the one running panel writes the file.
    """

    def __init__(self, state_dir: Path, key: AccessKey) -> None:
        self._path = state_dir / "oauth-grants.json"
        self._key = key
        stored = read_record(self._path, _FORMAT) or {"grants": []}
        try:
            self._grants = [Grant(**grant) for grant in stored["grants"]]
        except (KeyError, TypeError) as error:
            raise Refusal.of("store.damaged", path=str(self._path)) from error

    def key_mark(self) -> str:
        """A value that changes with the access key and does not give it away."""
        return self._hash("")

    def valid(self) -> list[Grant]:
        if not self._grants:
            return []
        mark, oldest = self.key_mark(), time.time() - IDLE_SECONDS
        return [
            grant for grant in self._grants if grant.key_mark == mark and grant.refreshed > oldest
        ]

    def client(self, client_id: str) -> dict[str, Any] | None:
        """A registration outlives its tokens, so that the client can ask for approval again."""
        return next((g.client for g in self._grants if g.client["client_id"] == client_id), None)

    def add(
        self, client: dict[str, Any], host: str, returns_to: str, scopes: list[str]
    ) -> tuple[Grant, str]:
        """A new grant in place of the client's earlier one, and its refresh token."""
        token, now = secrets.token_urlsafe(32), time.time()
        grant = Grant(
            id=secrets.token_hex(8),
            client=client,
            host=host,
            returns_to=returns_to,
            scopes=scopes,
            key_mark=self.key_mark(),
            refresh_hash=self._hash(token),
            approved=now,
            refreshed=now,
        )
        others = [g for g in self._grants if g.client["client_id"] != client["client_id"]]
        others.sort(key=lambda other: other.refreshed)
        self._grants = [*others, grant][-MOST_GRANTS:]
        return grant, token

    def issue_access_token(self, grant: Grant) -> str:
        token, now = secrets.token_urlsafe(32), time.time()
        grant.refreshed = now
        live = [entry for entry in grant.access_expiries.items() if entry[1] > now]
        live.append((self._hash(token), now + ACCESS_SECONDS))
        grant.access_expiries = dict(live[-MOST_ACCESS_TOKENS:])
        self._save()
        return token

    def by_access_token(self, token: str) -> Grant | None:
        hashed, now = self._hash(token), time.time()
        return next((g for g in self._grants if g.access_expiries.get(hashed, 0) > now), None)

    def by_refresh_token(self, token: str) -> Grant | None:
        hashed = self._hash(token)
        return next((g for g in self.valid() if hmac.compare_digest(g.refresh_hash, hashed)), None)

    def revoke(self, grant_id: str) -> None:
        for grant in self._grants:
            if grant.id == grant_id:
                grant.key_mark, grant.refresh_hash, grant.access_expiries = "", "", {}
                grant.refreshed = 0
                self._save()

    def _hash(self, token: str) -> str:
        message = token.encode("utf-8", "replace")
        return hmac.new(self._key.current().encode(), message, hashlib.sha256).hexdigest()

    def _save(self) -> None:
        write_record(self._path, _FORMAT, {"grants": [asdict(grant) for grant in self._grants]})
