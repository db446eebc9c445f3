"""The ngrok authtoken: in the system's keyring, or else in a file that only the owner can read."""

import hashlib
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Literal

from coding_kit.base.errors import Refusal, refusing
from coding_kit.base.messages import Message
from coding_kit.base.settings import PROGRAM
from coding_kit.base.stores import read_record, write_record
from coding_kit.base.windows_folder import first_path

Place = Literal["keyring", "file", ""]
_FORMAT = 1


class TokenStore:
    """A keyring may wait on a prompt, so `save`, `load` and `forget` belong in a thread.

    The file always says where the token is, so that showing the page never opens the keyring.
    """

    def __init__(self, state_dir: Path) -> None:
        self._path = state_dir / "ngrok-token.json"
        self._account = (
            "ngrok-" + hashlib.sha256(os.fsencode(first_path(state_dir))).hexdigest()[:12]
        )
        record = read_record(self._path, _FORMAT)
        self.place: Place = "" if record is None else "file" if "token" in record else "keyring"

    def save(self, token: str) -> None:
        if not re.fullmatch(r"[A-Za-z0-9_-]{8,200}", token):
            raise Refusal.of("tunnel.bad_token")
        in_keyring = self._put_in_keyring(token)
        write_record(self._path, _FORMAT, {} if in_keyring else {"token": token})
        self.place = "keyring" if in_keyring else "file"

    def load(self) -> str:
        if self.place != "keyring":
            return str((read_record(self._path, _FORMAT) or {}).get("token", ""))
        try:
            import keyring

            return keyring.get_password(PROGRAM, self._account) or ""
        except Exception as error:
            raise Refusal.of("tunnel.keyring", error=type(error).__name__) from error

    def forget(self) -> None:
        if self.place == "keyring":
            with suppress(Exception):
                import keyring

                keyring.delete_password(PROGRAM, self._account)
        with refusing(Message("store.remove", path=str(self._path))):
            self._path.unlink(missing_ok=True)
        self.place = ""

    def _put_in_keyring(self, token: str) -> bool:
        # Each backend fails in its own way, and the null backend keeps nothing without failing.
        try:
            import keyring

            keyring.set_password(PROGRAM, self._account, token)
            return keyring.get_password(PROGRAM, self._account) == token
        except Exception:
            return False
