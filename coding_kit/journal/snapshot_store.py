"""The snapshot that all servers of a folder share, and the commands that are running in it."""

import json
import os
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from coding_kit.journal.store import Store


class SnapshotInfo(NamedTuple):
    # Changes with every write, so that a server knows when its copy is out of date.
    version: str = ""
    # The newest change of the journal that it has taken in.
    mark: int = 0
    time: float = 0
    size: int = 0
    unwatched: str = "{}"


class SnapshotStore:
    """Called under the journal's lock. The recorder gives entries and commands their text."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def info(self) -> SnapshotInfo:
        row = self._store.database.execute("SELECT * FROM snapshot_info").fetchone()
        return SnapshotInfo(*row) if row else SnapshotInfo()

    def entries(self) -> Iterator[tuple[str, str]]:
        for name, entry in self._store.database.execute("SELECT name, entry FROM snapshot"):
            yield os.fsdecode(name), entry

    def save(self, changed: Mapping[str, tuple[str, str] | None], size: int, unwatched: str) -> str:
        """In a transaction, write each name's digest and entry, and give the new version."""
        database, version = self._store.database, os.urandom(8).hex()
        gone = ((os.fsencode(name),) for name, row in changed.items() if row is None)
        database.executemany("DELETE FROM snapshot WHERE name = ?", gone)
        rows = ((os.fsencode(name), *row) for name, row in changed.items() if row)
        database.executemany("INSERT OR REPLACE INTO snapshot VALUES (?, ?, ?)", rows)
        database.execute("DELETE FROM snapshot_info")
        info = SnapshotInfo(version, self._store.last_number(), time.time(), size, unwatched)
        database.execute("INSERT INTO snapshot_info VALUES (?, ?, ?, ?, ?)", info)
        return version

    def clear(self) -> None:
        with self._store.writing() as database:
            database.execute("DELETE FROM snapshot")
            database.execute("DELETE FROM snapshot_info")

    def commands(self) -> dict[str, str]:
        """Each running command's record by its key, oldest first."""
        return dict(self._store.database.execute("SELECT key, record FROM commands ORDER BY rowid"))

    def running(self) -> list[str]:
        """The command lines whose changes are not in the journal yet."""
        return [json.loads(record)["command"] for record in self.commands().values()]

    def save_command(self, key: str, record: str, digests: Iterable[str]) -> None:
        self._store.database.execute(
            "INSERT INTO commands VALUES (:key, :record, :digests) "
            "ON CONFLICT (key) DO UPDATE SET record = :record, digests = :digests",
            {"key": key, "record": record, "digests": " ".join(digests)},
        )

    def remove_command(self, key: str) -> None:
        self._store.database.execute("DELETE FROM commands WHERE key = ?", (key,))

    def digests(self) -> set[str]:
        """The contents that the snapshot and the running commands need."""
        query = "SELECT digest FROM snapshot UNION ALL SELECT digests FROM commands"
        return {digest for row in self._store.database.execute(query) for digest in row[0].split()}
