"""A project's history: apply a change, record one, find one."""

import logging
import os
import re
import sqlite3
import time
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial

import filelock

from coding_kit.base import limits
from coding_kit.base.errors import Refusal, refusing
from coding_kit.base.messages import Message, sentences
from coding_kit.base.replies import clip, printable
from coding_kit.journal import retention
from coding_kit.journal.change_text import DiffItem, running_note, step_differences
from coding_kit.journal.changes import Change, NewChange, Step, digest_of, digests_of
from coding_kit.journal.connection import DATABASE, acquire
from coding_kit.journal.git_changes import UNFINISHED
from coding_kit.journal.holding import Approval, Held
from coding_kit.journal.notices import Notice
from coding_kit.journal.servers import Servers
from coding_kit.journal.store import Store
from coding_kit.journal.transaction import Transaction, phases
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

    def __init__(self, project: Project, seen: Seen) -> None:
        self._project, self._seen = project, seen
        self._store = Store(project.state_dir, project.root)
        self.snapshots = self._store.snapshots
        # Under the lock: one transaction, for `add` and for what `snapshots` saves.
        self.writing = self._store.writing
        # As `keep_contents`, for one large file, which is never held in memory.
        self.keep_file = self._store.contents.add_file
        self.servers = Servers(project.state_dir)
        # Exists while a change is under way, so that `recover` costs one stat.
        self._marker = project.state_dir / "journal.pending"
        self._all_folders = filelock.FileLock(project.state_dir.parent / "edits.lock", mode=0o600)
        self._next_prune = 0.0
        # The number and time of the latest changes made through this object, for an app to take.
        self.made_here: deque[tuple[int, float]] = deque(maxlen=1_000)

    def close(self) -> None:
        self.servers.leave()
        self._store.close()

    @contextmanager
    def locked(self) -> Iterator[Store]:
        """No tool of any server on this folder changes it meanwhile. Re-entrant within a thread."""
        with self._store.locked() as outermost:
            if outermost:
                self._settle()
            yield self._store

    @contextmanager
    def changing(self) -> Iterator[Store]:
        """The same, and no tool of a server on a folder above or below this one does either."""
        with self.locked() as store, acquire(self._all_folders):
            yield store

    def recover(self) -> None:
        """Finish or take back the change of a process that died. Never fails."""
        if os.path.exists(self._marker):
            try:
                with self._store.locked(_RECOVERY_WAIT_SECONDS):
                    self._settle()
            except (Refusal, OSError) as error:
                _log.error("An interrupted change is not settled yet: %s", error)

    def awaits_git(self) -> bool:
        """Whether an undo has yet to do its work on a repository."""
        return os.path.exists(self._project.state_dir / UNFINISHED)

    def _settle(self) -> None:
        if pending := self._store.pending():
            Transaction(self._disk_for(pending.change), self._store, pending, {}).recover()
        with suppress(OSError):
            os.unlink(self._marker)

    def _disk_for(self, unfinished: Change) -> Disk:
        """It must not stay half made in a folder whose grant has been withdrawn since."""
        project, names = self._project, (name for step in unfinished.steps for name in step.names)
        aboves = (project.path(name).parents for name in names if project.split(name) is None)
        closed = {next(filter(project.root.is_relative_to, each), each[-1]) for each in aboves}
        reopened = {lead_of(top, project.root): Disk(top) for top in closed}
        return project.disk.joined({**project.disk.others, **reopened})

    def take_warnings(self) -> list[str]:
        warnings, self._store.warnings = self._store.warnings, []
        return warnings

    # ── Making changes ──

    def apply(
        self,
        new: NewChange,
        contents: Mapping[str, bytes],
        approval: Approval,
        *,
        durable: bool = True,
    ) -> Change:
        """Carry out the steps, all or none. `contents` has, by digest, whatever is not kept yet.

        If `durable`, the record is flushed to the disk before the first file is touched.
        """
        if approval and not approval(new.steps):
            raise Held(new.steps, list(self.differences_of(new.steps, contents)))
        with self.locked() as store:
            with refusing(Message("journal.write_folder", path=str(store.folder))):
                os.close(os.open(self._marker, os.O_CREAT | os.O_WRONLY, 0o600))
            needed = {digest: contents[digest] for digest in digests_of(new.steps) & {*contents}}
            with store.writing(durable=durable):
                change = store.add(new, self.servers.own_key())
                pending = store.begin(change, needed, phases(new.steps)[0].stop)
            disk, is_masked = self._project.disk, self._project.rules.is_dotenv
            try:
                Transaction(disk, store, pending, contents, is_masked).run()
            finally:
                if not store.pending():
                    self._marker.unlink(missing_ok=True)
            self._update_seen(new.steps)
            self.made_here.append((change.number, change.time))
            # Whoever is taking changes back may want an older one next.
            if not change.is_undo:
                self.prune()
        return change

    def add(self, new: NewChange) -> Change:
        """In a transaction, enter what has already happened on disk, with its contents kept."""
        change = self._store.add(new, self.servers.own_key())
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
        path = self._project.path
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
        kept = self._store.contents
        if time.monotonic() < self._next_prune and kept.bytes_added < limits.JOURNAL_BYTES / 50:
            return
        self._next_prune, kept.bytes_added = time.monotonic() + _PRUNE_SECONDS, 0
        try:
            retention.prune(self._store)
        except (sqlite3.Error, OSError, ValueError) as error:
            _log.error("Old journal entries were not removed: %s", error)

    # ── Contents ──

    def keep_contents(self, contents: Iterable[bytes]) -> list[str]:
        """Store each once, and give the digests, which must be recorded within minutes.

        They are drawn lazily, and other changes can pass in between.
        """
        digests: list[str] = []
        batch: dict[str, bytes] = {}
        room = _KEEP_BATCH_BYTES
        for data in contents:
            digests.append(digest_of(data))
            batch[digests[-1]] = data
            room -= len(data)
            if room < 0:
                with self.locked() as store:
                    store.contents.add_loose(batch)
                batch, room = {}, _KEEP_BATCH_BYTES
        if batch:
            with self.locked() as store:
                store.contents.add_loose(batch)
        return digests

    def held_digests(self) -> set[str]:
        with self.locked() as store:
            small = {row[0] for row in store.database.execute("SELECT digest FROM contents")}
            return small | store.contents.large_statuses().keys()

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
        return os.path.exists(self._project.state_dir / DATABASE)

    def find(self, change: str = "") -> Change:
        """The change with this id, by default the newest."""
        typed = re.fullmatch(r"(?:change\s*)?[c#]?([0-9]{1,18})", change.strip().lower())
        if change.strip() and not typed:
            raise Refusal.of("journal.not_an_id", text=clip(printable(change), 40))
        self.require_changes()
        if not typed:
            return self.recent(1)[0]
        with self.locked() as store:
            if found := store.changes("number = ?", number := int(typed[1])):
                return found[0]
        newest, most, days = self.find().id, limits.JOURNAL_BYTES, limits.JOURNAL_DAYS
        raise Refusal.of("journal.not_found", number=number, newest=newest, most=most, days=days)

    def require_changes(self) -> None:
        """Unlike the lock, it creates no journal for a folder that has none."""
        running = []
        if self.exists():
            with self.locked() as store:
                if store.has_changes():
                    return
                running = self.snapshots.running()
        raise Refusal(sentences(Message("journal.empty"), *map(running_note, running)))

    def differences(self, change: str = "") -> Iterator[DiffItem]:
        """What a change did, one step at a time. A hidden file's content is left out."""
        return self.differences_of(self.find(change).steps, {})

    def differences_of(
        self,
        steps: Sequence[Step],
        new: Mapping[str, bytes],
        other_names: Collection[str] = (),
        encodings: Encodings | None = None,
    ) -> Iterator[DiffItem]:
        """`new` has the contents that are not kept. A hidden one of `other_names` hides all."""
        encodings = encodings or Encodings(self._project)
        for step in steps:
            content = partial(self.shown_content, {step.name, *other_names}, new)
            yield from step_differences(step, content, encodings)

    def shown_content(
        self, names: Collection[str], new: Mapping[str, bytes], digest: str
    ) -> bytes | None:
        """Of a file that has had these names. None if one is hidden, or it is gone or too large."""
        if any(map(self._project.rules.is_hidden, names)):
            return None
        if digest in new:
            return new[digest]
        with self.locked() as store:
            return store.contents.read(digest)
