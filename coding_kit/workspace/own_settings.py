"""What the model itself wrote into dotenv files. That is no secret from it, so commands get it."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress

from coding_kit.base.errors import Refusal
from coding_kit.base.file_locks import sole_writer
from coding_kit.base.stores import read_record, write_record
from coding_kit.workspace.project import Folder

_FORMAT = 1
_MOST = 2_000


class OwnSettings:
    """Of one file. Only digests are stored.

    A text is a setting's spelling, a whole file, or the journal's digest of a file as it was left.
    """

    def __init__(self, folder: Folder, name: str) -> None:
        self._path = folder.project.state_dir / "own-settings.json"
        self._name = folder.lead + name
        self._digests: set[str] = set()
        # Without the record, these are judged like any other setting.
        with suppress(Refusal):
            self._digests = set(self._stored())

    def __contains__(self, text: str) -> bool:
        return self._digest(text) in self._digests

    def add(self, texts: Iterable[str]) -> None:
        with sole_writer(self._path):
            digests = [*dict.fromkeys([*map(self._digest, texts), *self._stored()])]
            write_record(self._path, _FORMAT, {"digests": digests[:_MOST]})

    def _stored(self) -> list[str]:
        return list((read_record(self._path, _FORMAT) or {}).get("digests", ()))

    def _digest(self, text: str) -> str:
        return hashlib.sha256(f"{self._name}\0{text}".encode(errors="replace")).hexdigest()
