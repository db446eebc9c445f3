"""The net effect of many changes, for an owner who reviews a whole task."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import IO

from coding_kit.base import limits
from coding_kit.base.diffs import differing
from coding_kit.base.errors import Refusal, refusing
from coding_kit.base.replies import printable
from coding_kit.base.text import LINE
from coding_kit.journal import entries
from coding_kit.journal.change_text import DiffItem, FileDiff, step_differences
from coding_kit.journal.changes import Change, Keep, Step, differ, is_under
from coding_kit.journal.journal import Journal
from coding_kit.journal.notices import Notice
from coding_kit.journal.store import Store
from coding_kit.undo.comparing import Comparison, NetFile, is_in
from coding_kit.undo.disk_tree import DiskTree
from coding_kit.undo.net_changes import NetChanges
from coding_kit.undo.reverting import Reverter
from coding_kit.undo.review_notices import notices_of, unreviewed_notices
from coding_kit.undo.undo import Choice, Undo, UndoRequest
from coding_kit.workspace.encodings import Encodings
from coding_kit.workspace.project import Project

# Lines that the changes added and removed; None for what has no lines to compare.
LineCounts = tuple[int, int] | None

_BY_CHANGES = "Changed by a tool or a command:"
_BY_OWNER = "Changed by you, or by another program:"


@dataclass(frozen=True)
class NetEffect:
    files: Sequence[NetFile] = ()
    # Oldest first.
    notices: Sequence[tuple[Change, Notice]] = ()
    # The newest change at the time, so that `keep` can mark no more than was shown.
    newest: int = 0
    # By digest, the contents that were merged or read from the disk.
    contents: Mapping[str, bytes] = field(default_factory=dict)
    # The summaries of the commands that still run. What they change is listed once they end.
    running: Sequence[str] = ()


@dataclass(frozen=True)
class UndoPreview:
    """What an undo would do. A file with a conflict makes it refuse, unless that is left out."""

    effect: NetEffect
    # Newest first.
    changes: Sequence[Change]
    # The files in which later edits stay.
    merged: Sequence[str]
    # Later changes that stay in force in what is moved back.
    carried_along: Sequence[Change]
    # The files in which what changed while a job ran stays.
    left: Sequence[NetFile]
    # Those that are passed over for a conflict.
    stuck: Sequence[NetFile]
    # Both, in words.
    notes: Sequence[str]


class Review:
    def __init__(self, ws: Project, journal: Journal) -> None:
        self._ws, self._journal = ws, journal

    def unreviewed(self, only: Sequence[str] = ()) -> NetEffect:
        """All that has changed since the last keep, at and below these paths."""
        if not self._journal.exists():
            return NetEffect()
        with self._journal.locked() as store, refusing("read the changed files"):
            request = UndoRequest(unreviewed=True, by_owner=True, with_jobs=True)
            undo = Undo(self._ws, store, request)
            effect = self._effect(store, undo, [*undo.rows, *undo.stuck, *undo.cancelled])
            notices = unreviewed_notices(self._ws, store, undo.history, effect.files)
        if only:
            files = [f for f in effect.files if any(is_in(n, only) for n in _both_names(f))]
            notices = [each for each in notices if any(is_in(n, only) for n in each[1].names)]
            return replace(effect, files=files, notices=notices)
        return replace(effect, notices=notices)

    def preview(self, request: UndoRequest) -> UndoPreview:
        with self._journal.locked() as store, refusing("read the changed files"):
            undo = Undo(self._ws, store, request)
            undo.plan.block_open_database()
            rebuilt, stuck = set(undo.plan.rebuilt), list(undo.stuck)
            stuck += [row for row in undo.rows if row.name in rebuilt]
            effect = self._effect(store, undo, [r for r in undo.rows if r.name not in rebuilt])
            staying = undo.left, stuck, undo.staying_notes()
            return UndoPreview(effect, undo.changes, undo.merged, undo.carried_along, *staying)

    def _effect(self, store: Store, undo: Undo, rows: Sequence[NetFile]) -> NetEffect:
        """Seen from the disk as it is, so the owner's own edits are on both sides of each diff."""
        forbidden = set(undo.plan.forbidden)
        files = [row for row in rows if row.name not in forbidden]
        files.sort(key=lambda row: (row.output, row.name))
        notices, contents = notices_of(undo.changes[::-1]), undo.tree.reverter.new_contents
        running = self._journal.snapshots.running()
        return NetEffect(files, notices, store.last_number(), contents, running)

    def between(self, first: int, last: int, only: Sequence[str] = ()) -> NetEffect:
        """The changes with these numbers and all between them, as they were recorded."""
        with self._journal.locked() as store, refusing("read the changed files"):
            history = store.changes("number BETWEEN ? AND ?", first, last)[::-1]
            tree = DiskTree(self._ws, Reverter(self._ws, store))
            later = {name for each in store.changes("number > ?", last) for name in each.names}
            found = Comparison(NetChanges(history, lambda _: True), tree, later)
            files = found.matching(only, row_first=False) if only else found.rows
            files = [replace(file, conflict=None) for file in files]
            contents = tree.reverter.new_contents
            return NetEffect(files, notices_of(history), store.last_number(), contents)

    def keep(self, path: str = ".", up_to: int | None = None) -> None:
        """Mark the row with this path as reviewed, or else all below it. Undo by id still works."""
        if not self._journal.exists():
            return
        with self._journal.locked() as store, refusing("read the changed files"):
            newest = store.last_number()
            up_to = newest if up_to is None else min(up_to, newest)
            if path == ".":
                store.mark_reviewed(up_to)
                return
            choice = Choice.since_last_keep(self._ws, store)
            history, found = choice.history, choice.compare()
            found.rows += choice.unnetted(found)
            rows = found.matching([path], row_first=True)
            pairs = found.paths_of(rows)
            names = [pair.name for pair in pairs]
            if path not in names:
                # What a notice names may have no row.
                told = (name for _, each in notices_of(history) for name in each.names)
                names += sorted({name for name in told if is_under(name, path)} - {*found.pairs})
            store.add_keep(Keep(newest, up_to, names, found.met))
            found.net.keep([found.pairs[name] for name in names if name in found.pairs], up_to)
            if not any(found.net.taken()) and not unreviewed_notices(self._ws, store, history, []):
                store.mark_reviewed(newest)

    def differences(self, effect: NetEffect, file: NetFile) -> list[DiffItem]:
        """A hidden file's content is left out. Where edits are mixed, each says whose it is."""
        moves = [Step(file.moved_from, moved_to=file.name)] if file.moved_from else []
        if not file.own_edits:
            return self._differences(effect, file, [*moves, file.step])
        items = self._differences(effect, file, moves)
        for whose, step in _by_author(file):
            items += [whose, *self._differences(effect, file, [step])]
        return items

    def line_counts(self, effect: NetEffect, files: Sequence[NetFile]) -> list[LineCounts]:
        # Taking the lock for each content would cost more than comparing it.
        with self._journal.locked() if files else nullcontext():
            return [self._line_counts(effect, file) for file in files]

    def _line_counts(self, effect: NetEffect, file: NetFile) -> LineCounts:
        own = [step for whose, step in _by_author(file) if whose == _BY_CHANGES]
        items = self._differences(effect, file, own if file.own_edits else [file.step])
        texts = [(item.old or "", item.new or "") for item in items if isinstance(item, FileDiff)]
        ranges = [each for pair in texts for each in differing(*map(LINE.findall, pair))]
        counts = sum(len(come) for _, come in ranges), sum(len(gone) for gone, _ in ranges)
        return counts if texts else None

    def _differences(
        self, effect: NetEffect, file: NetFile, steps: Sequence[Step]
    ) -> list[DiffItem]:
        is_hidden = self._is_hidden(file)

        def content(digest: str) -> bytes | None:
            if is_hidden:
                return None
            if digest in effect.contents:
                return effect.contents[digest]
            with self._journal.locked() as store:
                return store.content(digest, most=limits.EDIT_FILE_BYTES)

        encodings = Encodings(self._ws)
        return [item for step in steps for item in step_differences(step, content, encodings)]

    def _is_hidden(self, file: NetFile) -> bool:
        """Either side of a row may be a file that has, or had, a hidden name."""
        return any(map(self._ws.rules.is_hidden, {file.name, *file.other_names}))

    def copy_earlier_content(self, effect: NetEffect, name: str, target: IO[bytes]) -> None:
        """Write the bytes that this file holds without the changes of `effect`."""
        shown = printable(name)
        file = next((each for each in effect.files if each.name == name), None)
        if self._is_hidden(file or NetFile(name)):
            raise Refusal(f"{shown} is hidden, so its content is not shown.")
        with refusing(f"read {shown}"):
            if file is None or (file.moved_from and not differ(file.before, file.after)):
                self._copy_present_content(name, target)
            elif file.before is None:
                raise Refusal(f"{shown} did not exist before these changes.")
            elif file.before.kind == "folder":
                raise Refusal(f"{shown} was a folder.")
            else:
                self._copy_kept_content(effect, shown, file.before.digest, target)

    def _copy_present_content(self, name: str, target: IO[bytes]) -> None:
        disk, path = self._ws.disk, self._ws.path(name)
        entry = entries.read_unless_over(disk, path, 0)
        if entry and entry.state.kind == "link":
            target.write(entry.data)
            return
        with disk.open(path) as file:
            shutil.copyfileobj(file, target)

    def _copy_kept_content(
        self, effect: NetEffect, shown: str, digest: str, target: IO[bytes]
    ) -> None:
        with self._journal.locked() as store:
            data = effect.contents.get(digest, store.small_content(digest))
        if data is not None:
            target.write(data)
        elif store.large.has(digest):
            store.large.copy_to(digest, target)
        else:
            raise Refusal(f"The journal no longer holds the earlier content of {shown}.")


def _both_names(file: NetFile) -> list[str]:
    return [name for name in (file.name, file.moved_from) if name]


def _by_author(file: NetFile) -> Iterator[tuple[str, Step]]:
    """What lies between two of the changes' own edits, or after the last, is someone else's."""
    state = file.before
    for number, edit in enumerate(file.own_edits):
        if number and differ(state, edit.before):
            yield _BY_OWNER, Step(file.name, state, state := edit.before)
        yield _BY_CHANGES, Step(file.name, state, edit.after)
        state = edit.after
    if differ(state, file.after):
        yield _BY_OWNER, Step(file.name, state, file.after)
