"""The journal's rows: its changes, the one under way, what the owner has kept, and the snapshot."""

import json
import os
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from coding_kit.base.messages import Message, for_json, verbatim
from coding_kit.base.replies import clip, printable
from coding_kit.journal import task_rows
from coding_kit.journal.changes import Change, Keep, NewChange, Step, dump_steps, load_steps
from coding_kit.journal.connection import Database
from coding_kit.journal.contents import Contents
from coding_kit.journal.formats import reading_records
from coding_kit.journal.git_changes import dump_git, load_git
from coding_kit.journal.notices import Notice
from coding_kit.workspace import identity


class Pending(NamedTuple):
    change: Change
    # Part of the name of each of its temp files.
    token: str
    # No step from this index on has been started.
    reached: int


class Store(Database):
    def __init__(self, folder: Path, root: Path | None = None) -> None:
        super().__init__(folder, root)
        self.contents, self.snapshots = Contents(self), SnapshotStore(self)
        # For the next reply.
        self.warnings: list[str] = []

    def _connect(self) -> None:
        super()._connect()
        # Damage that shows here costs no call.
        self.pending()
        if self._root:
            identity.claim(self.folder, self._root)

    def _set_aside(self) -> Path:
        notice = Notice("damaged", (), verbatim(str(aside := super()._set_aside())))
        self.warnings.append(notice.text)
        with self.writing():
            self.add(NewChange(Message("change.set_aside"), [], True, notices=[notice]))
        return aside

    def reviewed(self) -> int:
        """The newest change of the last keep of everything."""
        query = "SELECT number FROM reviewed WHERE path = ?"
        return int((self.database.execute(query, (b".",)).fetchone() or [0])[0])

    def keeps(self) -> list[Keep]:
        """Of single paths since then, oldest first."""
        older = self.database.execute("SELECT path, number FROM reviewed WHERE path != ?", (b".",))
        found = [Keep(number, number, below=os.fsdecode(path)) for path, number in older]
        rows = self.database.execute("SELECT * FROM keeps ORDER BY rowid")
        with reading_records():
            return found + [
                Keep(at, up_to, json.loads(names), json.loads(met), bool(ends_undo))
                for at, up_to, names, met, ends_undo in rows
            ]

    def add_keep(self, keep: Keep) -> None:
        with self.writing() as database:
            values = (keep.at, keep.up_to, json.dumps(keep.names), json.dumps(keep.met))
            database.execute("INSERT INTO keeps VALUES (?, ?, ?, ?, ?)", (*values, keep.ends_undo))

    def mark_reviewed(self, number: int) -> None:
        with self.writing() as database:
            number = max(number, self.reviewed())
            database.execute("DELETE FROM reviewed WHERE number <= ?", (number,))
            database.execute("DELETE FROM keeps WHERE up_to <= ?", (number,))
            database.execute("INSERT INTO reviewed VALUES (?, ?)", (b".", number))

    def add_notices(self, change: Change, notices: Sequence[Notice]) -> None:
        with self.writing() as database:
            values = (json.dumps([*change.notices, *notices], default=for_json), change.number)
            database.execute("UPDATE changes SET notices = ? WHERE number = ?", values)

    def changes(self, condition: str = "1", *values: object, most: int = -1) -> list[Change]:
        """Finished changes, newest first."""
        finished = "number NOT IN (SELECT number FROM pending)"
        query = f"SELECT * FROM changes WHERE {finished} AND {condition} ORDER BY 1 DESC LIMIT ?"
        with reading_records():
            return [_change_from(row) for row in self.database.execute(query, (*values, most))]

    def has_changes(self) -> bool:
        return bool(self.database.execute("SELECT 1 FROM changes LIMIT 1").fetchone())

    def last_number(self) -> int:
        query = "SELECT seq FROM sqlite_sequence WHERE name = 'changes'"
        row = self.database.execute(query).fetchone()
        return row[0] if row else 0

    def add(self, new: NewChange, server: str = "") -> Change:
        now, summary = time.time(), new.summary.with_texts(lambda text: clip(printable(text), 200))
        said, undoes, partly, notices = (
            json.dumps(each, default=for_json)
            for each in (summary, new.undoes, new.partly_undoes, new.notices)
        )
        task = task_rows.number_of(self.database, new.during) if new.during else 0
        steps, later_columns = dump_steps(new.steps), (server, new.by_owner, dump_git(new.git))
        number = self.database.execute(
            "INSERT INTO changes VALUES (NULL, ?, ?, 0, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (now, said, new.only_by_name, undoes, steps, partly, notices, *later_columns, task),
        ).lastrowid
        fields: dict[str, Any] = vars(new) | {"summary": summary}
        return Change(**fields, number=number or 0, time=now, server=server, task=task)

    def begin(self, change: Change, contents: Mapping[str, bytes], reached: int) -> Pending:
        """Mark a change as pending, in the transaction that adds it."""
        self.contents.add(contents)
        token, insert = os.urandom(6).hex(), "INSERT INTO pending VALUES (?, ?, ?)"
        self.database.execute(insert, (change.number, token, reached))
        return Pending(change, token, reached)

    def pending(self) -> Pending | None:
        if not (row := self.database.execute("SELECT * FROM pending").fetchone()):
            return None
        with reading_records():
            found = self.database.execute("SELECT * FROM changes WHERE number = ?", row[:1])
            return Pending(_change_from(found.fetchone()), *row[1:])

    def reach(self, reached: int, *, durable: bool) -> None:
        with self.writing(durable=durable) as database:
            database.execute("UPDATE pending SET reached = ?", (reached,))

    def finish(self, change: Change, steps: Sequence[Step]) -> None:
        """Make the pending change history, with its steps as they turned out."""
        with self.writing() as database:
            database.execute("DELETE FROM pending")
            if steps != change.steps:
                update = "UPDATE changes SET steps = ? WHERE number = ?"
                database.execute(update, (dump_steps(steps), change.number))
            # Taking back an undo puts its changes in force again, and so on down the chain.
            flipped = list(change.undoes)
            while flipped:
                number = (flipped.pop(),)
                database.execute("UPDATE changes SET undone = NOT undone WHERE number = ?", number)
                for row in database.execute("SELECT undoes FROM changes WHERE number = ?", number):
                    flipped += json.loads(row[0])

    def abandon(self, change: Change) -> None:
        with self.writing() as database:
            database.execute("DELETE FROM pending")
            database.execute("DELETE FROM changes WHERE number = ?", (change.number,))


def _change_from(row: Sequence[Any]) -> Change:
    number, at, summary, undone, by_name, undoes, steps, partly, notices, *later_columns = row
    server, by_owner, git, task = later_columns
    return Change(
        Message.load(json.loads(summary)),
        load_steps(steps),
        bool(by_name),
        json.loads(undoes),
        json.loads(partly),
        [Notice.load(fields) for fields in json.loads(notices)],
        bool(by_owner),
        load_git(git),
        number=number,
        time=at,
        undone=bool(undone),
        server=server,
        task=task,
    )


class SnapshotInfo(NamedTuple):
    # Changes with every write, so that a server knows when its copy is out of date.
    version: str = ""
    # The newest change of the journal that it has taken in.
    mark: int = 0
    # Of its last look at the disk.
    time: float = 0
    size: int = 0
    unwatched: str = "{}"


class SnapshotStore:
    """What all servers of a folder share. The recorder gives entries and commands their text."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def info(self) -> SnapshotInfo:
        row = self._store.database.execute("SELECT * FROM snapshot_info").fetchone()
        return SnapshotInfo(*row) if row else SnapshotInfo()

    def entries(self) -> Iterator[tuple[str, str]]:
        for name, entry in self._store.database.execute("SELECT name, entry FROM snapshot"):
            yield os.fsdecode(name), entry

    def save(
        self, changed: Mapping[str, tuple[str, str] | None], size: int, unwatched: str, at: float
    ) -> str:
        """In a transaction, write each name's digest and entry, and give the new version."""
        database, version = self._store.database, os.urandom(8).hex()
        gone = ((os.fsencode(name),) for name, row in changed.items() if row is None)
        database.executemany("DELETE FROM snapshot WHERE name = ?", gone)
        rows = ((os.fsencode(name), *row) for name, row in changed.items() if row)
        database.executemany("INSERT OR REPLACE INTO snapshot VALUES (?, ?, ?)", rows)
        database.execute("DELETE FROM snapshot_info")
        info = SnapshotInfo(version, self._store.last_number(), at, size, unwatched)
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
