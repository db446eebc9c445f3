"""What one name should hold once its stretches of changes are taken back."""

import dataclasses
from collections.abc import Sequence
from functools import partial

from coding_kit.base import limits
from coding_kit.base.errors import Refusal
from coding_kit.base.replies import clip, printable
from coding_kit.journal.changes import Change, State, digest_of, is_unkept, same_content
from coding_kit.journal.store import Store
from coding_kit.undo.merging import Overlap, revert_bytes
from coding_kit.undo.net_changes import Stretch
from coding_kit.workspace.encodings import Encodings
from coding_kit.workspace.project import Project

_SHOWN_LINES = 8


class Conflict(Refusal):
    """Taking `change` back would overwrite what has happened to `name` since."""

    def __init__(
        self, change: Change, name: str, problem: str, overlap: Overlap | None = None
    ) -> None:
        super().__init__(f"Cannot undo {change.id}: {printable(name)} {problem}.")
        self.change, self.name, self.problem, self.overlap = change, name, problem, overlap

    def overlap_lines(self) -> list[str]:
        if not self.overlap:
            return []
        now = [f"{n}|{line}" for n, line in enumerate(self.overlap.now, self.overlap.line)]
        return ["Now:", *_shown(now), f"Before {self.change.id}:", *_shown(self.overlap.before)]


def _shown(lines: Sequence[str]) -> list[str]:
    rows = [clip(line.rstrip("\r\n"), limits.HIT_LINE_CHARS) for line in lines[:_SHOWN_LINES]]
    if len(lines) > _SHOWN_LINES:
        rows.append(f"[{len(lines) - _SHOWN_LINES:,} more lines]")
    return rows or ["[no lines]"]


class Reverter:
    """Called under the journal's lock. It writes nothing."""

    def __init__(self, ws: Project, store: Store) -> None:
        self._ws, self._store = ws, store
        # By digest: what was read from the disk or merged, and is not in the journal.
        self.new_contents: dict[str, bytes] = {}

    def content(self, digest: str) -> bytes | None:
        if digest in self.new_contents:
            return self.new_contents[digest]
        return self._store.content(digest, most=limits.EDIT_FILE_BYTES)

    def holds(self, state: State) -> bool:
        digest = state.digest
        return not digest or digest in self.new_contents or self._store.has(digest)

    def remember(self, digest: str, data: bytes) -> None:
        if not self._store.has(digest):
            self.new_contents[digest] = data

    def reverted(
        self, name: str, now: State | None, stretches: Sequence[Stretch]
    ) -> tuple[State | None, bool]:
        """The state, and whether it holds later edits. Raises Conflict."""
        is_merged = False
        for stretch in reversed(stretches):
            earlier = self._without(name, now, stretch)
            is_merged |= not (same_content(earlier, now) or same_content(earlier, stretch.before))
            now = earlier
        return now, is_merged

    def _without(self, name: str, now: State | None, stretch: Stretch) -> State | None:
        before, after = stretch.before, stretch.after
        if same_content(now, after):
            return _with_later_metadata(name, now, stretch, before)
        # A file that was too big to keep has to be moved out of the way by hand.
        if now is None and is_unkept(after):
            return before
        if now and before and same_content(before, after) and now.kind == before.kind:
            unchanged = dataclasses.replace(before, digest=now.digest)
            return _with_later_metadata(name, now, stretch, unchanged)
        if same_content(now, before):
            return now
        if now is None or after is None or before is None:
            since = "deleted" if now is None else "created" if after is None else "changed"
            raise Conflict(stretch.change, name, f"has been {since} since")
        merged = dataclasses.replace(before, digest=self._merge(name, stretch, before, after, now))
        return _with_later_metadata(name, now, stretch, merged)

    def _merge(self, name: str, stretch: Stretch, *states: State) -> str:
        texts = [self.content(state.digest) if state.kind == "file" else None for state in states]
        before, after, now = texts
        result = None
        if before is not None and after is not None and now is not None:
            result = revert_bytes(before, after, now, partial(Encodings(self._ws).of, name))
        if result is None:
            raise Conflict(stretch.change, name, "has been changed since")
        if isinstance(result, Overlap):
            problem = f"has been changed since, in the same place (line {result.line})"
            raise Conflict(stretch.change, name, problem, result)
        digest = digest_of(result)
        self.remember(digest, result)
        return digest


def _with_later_metadata(
    name: str, now: State | None, stretch: Stretch, wanted: State | None
) -> State | None:
    """`wanted`, with the mode and attributes that someone has given the file since."""
    expected = stretch.after
    if now is None or expected is None or now.mode is None:
        return wanted
    if now.kind == "file" and not now.mode & 0o222 and (expected.mode or 0) & 0o222:
        raise Conflict(stretch.change, name, "has been made read-only since")
    if wanted is None or wanted.kind != now.kind:
        return wanted
    mode = wanted.mode if now.mode == expected.mode and wanted.mode is not None else now.mode
    return dataclasses.replace(now, digest=wanted.digest, mode=mode)
