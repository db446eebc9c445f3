"""Facts that the user approved, which every conversation of a project is told."""

from collections.abc import Iterable

from coding_apps.chat.database import Database
from coding_apps.chat.keys import Keys
from coding_kit.base import secrets
from coding_kit.base.errors import Refusal

MEMORIES = 100
MEMORY_CHARS = 500


class Memories:
    def __init__(self, database: Database, keys: Keys) -> None:
        self._database, self._keys = database, keys

    def all(self) -> dict[int, str]:
        return dict(self._database.rows("SELECT id, text FROM memories ORDER BY id"))

    def as_kept(self, text: str) -> str:
        """On one line, with secret-looking values redacted."""
        memory = " ".join(secrets.redact(self._keys.clean(text)).split())
        if not 0 < len(memory) <= MEMORY_CHARS:
            raise Refusal(f"A memory has 1 to {MEMORY_CHARS} characters, not {len(memory):,}.")
        if len(self.all()) >= MEMORIES:
            raise Refusal(f"There are already {MEMORIES} memories. /forget makes room.")
        return memory

    def add(self, text: str) -> str:
        memory = self.as_kept(text)
        self._database.rows("INSERT OR IGNORE INTO memories (text) VALUES (?)", memory)
        return f"Remembered: {memory}"

    def forget(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            self._database.rows("DELETE FROM memories WHERE id = ?", number)
