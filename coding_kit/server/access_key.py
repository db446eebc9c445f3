"""The secret that every request needs once other machines can reach the server."""

import hmac
import re
import secrets

from filelock import FileLock

from coding_kit.base.errors import Refusal, refusing
from coding_kit.base.messages import Message
from coding_kit.base.settings import Settings
from coding_kit.base.stores import private_folder, read_record, write_record

_FORMAT = 1


class AccessKey:
    """Read anew for each request, so that a rotation reaches every running server at once."""

    def __init__(self, settings: Settings) -> None:
        self.path = settings.state_dir / "access-key.json"
        self._given = settings.access_key
        self.from_environment = bool(self._given)
        if self._given and not re.fullmatch(r"[A-Za-z0-9._~-]{16,}", self._given):
            raise Refusal.of("start.short_key")

    def current(self) -> str:
        if key := self._given or self._stored():
            return key
        with (
            refusing(Message("store.create", path=str(self.path))),
            FileLock(private_folder(self.path.parent) / "access-key.lock"),
        ):
            return self._stored() or self.rotate()

    def rotate(self) -> str:
        if self._given:
            raise Refusal.of("start.key_from_variable")
        key = secrets.token_urlsafe(32)
        write_record(self.path, _FORMAT, {"key": key})
        return key

    def matches(self, offered: str) -> bool:
        return hmac.compare_digest(offered.encode("utf-8", "replace"), self.current().encode())

    def _stored(self) -> str:
        return str((read_record(self.path, _FORMAT) or {}).get("key") or "")
