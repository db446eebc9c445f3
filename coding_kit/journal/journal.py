"""A workspace's history: apply a change, record one, show one, take one back."""

import io
import logging
import os
import re
import sqlite3
import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress

import filelock

from coding_kit.base import limits
from coding_kit.base.errors import Refusal, refusing
from coding_kit.base.messages import Message
from coding_kit.base.replies import clip, printable, size
from coding_kit.journal import retention
from coding_kit.journal.change_text import DiffItem, running_note, step_differences
from coding_kit.journal.changes import Change, Step, digest_of, digests_of
from coding_kit.journal.holding import Held, is_held
from coding_kit.journal.notices import Notice
from coding_kit.journal.servers import Servers
from coding_kit.journal.snapshot_store import SnapshotStore
from coding_kit.journal.store import BUSY, DATABASE, LOCK_SECONDS, NewChange, Store
from coding_kit.journal.transaction import Transaction, phases
from coding_kit.undo.undo import Undo, UndoRequest
from coding_kit.workspace import identity
from coding_kit.workspace.disk import Disk
from coding_kit.workspace.encodings import Encodings
from coding_kit.workspace.other_folders import lead_of
from coding_kit.workspace.project import Project
from coding_kit.workspace.seen import Seen

# How long a call waits for another server's change to end before it reads regardless.
_RECOVERY_WAIT_SECONDS = 5
_KEEP_BATCH_BYTES = 8 * limits.MB
_PRUNE_SECONDS = 600

_log = logging.getLogger(__name__)


class Journal:
    """The database is opened on first use, so a server that only reads never opens it."""

    def __init__(self, ws: Project, seen: Seen) -> None:
        self._ws, self._seen = ws, seen
        self._store = Store(ws.state_dir, on_open=lambda: identity.claim(ws.state_dir, ws.root))
        self.snapshots = SnapshotStore(self._store)
        self._servers = Servers(ws.state_dir)
        # Exists while a change is under way, so that `recover` costs one stat.
        self._marker = ws.state_dir / "journal.pending"
        self._all_folders = filelock.FileLock(ws.state_dir.parent / "edits.lock", mode=0o600)
        self._next_prune = 0.0
        # The number and time of the latest changes made through this object, for an app to take.
        self.made_here: deque[tuple[int, float]] = deque(maxlen=1_000)

    def close(self) -> None:
        self._servers.leave()
        self._store.close()

    @contextmanager
    def locked(self) -> Iterator[Store]:
        """No tool of any server on this folder changes it meanwhile. Re-entrant within a thread."""
        with self._store.locked() as outermost:
            if outermost:
                self._settle()
            yield self._store

    @contextmanager
    def changing(self) -> Iterator[None]:
        """The same, and no tool of a server on a folder above or below this one does either."""
        with self.locked():
            try:
                held = self._all_folders.acquire(timeout=LOCK_SECONDS, poll_interval=0.002)
            except filelock.Timeout:
                raise Refusal(BUSY) from None
            with held:
                yield

    def recover(self) -> None:
        """Finish or take back the change of a process that died. Never fails."""
        if os.path.exists(self._marker):
            try:
                with self._store.locked(_RECOVERY_WAIT_SECONDS):
                    self._settle()
            except (Refusal, OSError) as error:
                _log.error("An interrupted change is not settled yet: %s", error)

    def _settle(self) -> None:
        if pending := self._store.pending():
            Transaction(self._disk_for(pending.change), self._store, pending, {}).recover()
        with suppress(OSError):
            os.unlink(self._marker)

    def _disk_for(self, unfinished: Change) -> Disk:
        """It must not stay half made in a folder whose grant has been withdrawn since."""
        ws, closed = self._ws, set()
        for name in (name for step in unfinished.steps for name in step.names):
            if ws.split(name) is None:
                above = ws.path(name).parents
                closed.add(next(filter(ws.root.is_relative_to, above), above[-1]))
        reopened = {lead_of(top, ws.root): Disk(top) for top in closed}
        return ws.disk.joined({**ws.disk.others, **reopened})

    def take_warnings(self) -> list[str]:
        warnings, self._store.warnings = self._store.warnings, []
        return warnings

    # ── Making changes ──

    def apply(
        self, new: NewChange, contents: Mapping[str, bytes], *, durable: bool = True
    ) -> Change:
        """Carry out the steps, all or none. `contents` has, by digest, whatever is not kept yet.

        If `durable`, the record is flushed to the disk before the first file is touched.
        """
        if is_held(new.steps):
            raise Held(new.steps, list(self._differences(new.steps, contents)))
        with self.locked() as store:
            with refusing(f"write in the state folder {store.folder}"):
                os.close(os.open(self._marker, os.O_CREAT | os.O_WRONLY, 0o600))
            needed = {digest: contents[digest] for digest in digests_of(new.steps) & {*contents}}
            with store.writing(durable=durable):
                change = store.add(new, self._servers.own_key())
                pending = store.begin(change, needed, phases(new.steps)[0].stop)
            try:
                Transaction(self._ws.disk, store, pending, contents, self._ws.rules.is_dotenv).run()
            finally:
                if not store.pending():
                    self._marker.unlink(missing_ok=True)
            self._update_seen(new.steps)
            self.made_here.append((change.number, change.time))
            # Whoever is taking changes back may want an older one next.
            if not change.is_undo:
                self.prune()
        return change

    def writing(self) -> AbstractContextManager[object]:
        """Under the lock: one transaction, for `add` and for what `snapshots` saves."""
        return self._store.writing()

    def add(self, new: NewChange) -> Change:
        """In a transaction, enter what has already happened on disk, with its contents kept."""
        change = self._store.add(new, self._servers.own_key())
        self.made_here.append((change.number, change.time))
        return change

    def record(self, new: NewChange) -> Change:
        """The same in a transaction of its own."""
        with self.locked(), self.writing():
            return self.add(new)

    def add_warnings(self, change: Change, warnings: Sequence[Message]) -> None:
        """Keep for the owner what the model was told about a change that has been made."""
        if warnings:
            with suppress(Refusal), self.locked() as store:
                store.add_notices(change, [Notice("warning", (), each) for each in warnings])

    def _update_seen(self, steps: Sequence[Step]) -> None:
        path = self._ws.path
        for step in steps:
            if step.moved_to:
                self._seen.moved(path(step.name), path(step.moved_to))
                continue
            before, after = (
                state.digest if state and state.kind == "file" else None
                for state in (step.before, step.after)
            )
            self._seen.changed(path(step.name), before, after)

    def prune(self) -> None:
        """Under the lock: now and then, drop what is past the limits."""
        store = self._store
        if time.monotonic() < self._next_prune and store.bytes_added < limits.JOURNAL_BYTES / 50:
            return
        self._next_prune, store.bytes_added = time.monotonic() + _PRUNE_SECONDS, 0
        try:
            retention.prune(store)
        except (sqlite3.Error, OSError, ValueError) as error:
            _log.error("Old journal entries were not removed: %s", error)

    # ── Contents ──

    def keep_contents(self, contents: Iterable[bytes]) -> list[str]:
        """Store each once, and give the digests, which must be recorded within minutes.

        They are drawn lazily, and other changes can pass in between.
        """
        digests: list[str] = []
        batch: list[tuple[str, bytes]] = []
        room = _KEEP_BATCH_BYTES

        def flush() -> None:
            with self.locked() as store:
                store.keep(batch)
            batch.clear()

        for data in contents:
            digests.append(digest_of(data))
            batch.append((digests[-1], data))
            room -= len(data)
            if room < 0:
                flush()
                room = _KEEP_BATCH_BYTES
        if batch:
            flush()
        return digests

    def keep_file(self, file: io.FileIO) -> str:
        """The same for one large file, which is never held in memory."""
        self._store.bytes_added += os.fstat(file.fileno()).st_size
        return self._store.large.add(file)

    def held_digests(self) -> set[str]:
        with self.locked() as store:
            return store.held_digests()

    # ── History ──

    def mark(self) -> int:
        """The present point in the history, for `changes_since`."""
        with self.locked() as store:
            return store.last_number()

    def changes_since(self, mark: int) -> list[Change]:
        """What any server changed or recorded after `mark`, oldest first."""
        with self.locked() as store:
            return store.changes("number > ?", mark)[::-1]

    def recent(self, most: int, before: int = 2**62) -> list[Change]:
        """Newest first, from the change before that number."""
        if not self.exists():
            return []
        with self.locked() as store:
            return store.changes("number < ?", before, most=most)

    def exists(self) -> bool:
        return os.path.exists(self._ws.state_dir / DATABASE)

    def find(self, change: str = "") -> Change:
        """The change with this id, by default the newest."""
        number = re.fullmatch(r"(?:change\s*)?[c#]?([0-9]{1,18})", change.strip().lower())
        if change.strip() and not number:
            raise Refusal(f"{clip(printable(change), 40)} is not a change id such as c12.")
        self._require_changes()
        if not number:
            return self.recent(1)[0]
        with self.locked() as store:
            if found := store.changes("number = ?", int(number[1])):
                return found[0]
        raise Refusal(
            f"There is no change c{int(number[1])}; the newest is {self.find().id}. The "
            f"journal keeps {size(limits.JOURNAL_BYTES)}, and a reviewed change for "
            f"{limits.JOURNAL_DAYS} days."
        )

    def _require_changes(self) -> None:
        notes = []
        if self.exists():
            with self.locked() as store:
                if store.has_changes():
                    return
                notes = [str(running_note(each)) for each in self.snapshots.running()]
        raise Refusal(" ".join(["No change is recorded for this folder.", *notes]))

    def differences(self, change: str = "") -> Iterator[DiffItem]:
        """What a change did, one step at a time. A hidden file's content is left out."""
        return self._differences(self.find(change).steps, {})

    def _differences(self, steps: Sequence[Step], new: Mapping[str, bytes]) -> Iterator[DiffItem]:
        def content(digest: str) -> bytes | None:
            if digest in new:
                return new[digest]
            with self.locked() as store:
                return store.content(digest, most=limits.EDIT_FILE_BYTES)

        encodings = Encodings(self._ws)
        for step in steps:
            hidden = self._ws.rules.is_hidden(step.name)
            yield from step_differences(step, (lambda _: None) if hidden else content, encodings)

    def undo(self, change: str = "", *, and_later: bool = False, only: Sequence[str] = ()) -> str:
        """As a model asks for it."""
        named = [self.find(change)] if change.strip() else []
        request = UndoRequest(changes=named, and_later=and_later, only=only, own_only=True)
        return self.take_back(request)

    def take_back(self, request: UndoRequest) -> str:
        # Before the lock, which would create a journal for a folder that has none.
        self._require_changes()
        with self.changing(), refusing("read the files to restore"):
            others = self._servers.running_others() if request.own_only else []
            return Undo(self._ws, self._store, request, others).apply(self.apply)
