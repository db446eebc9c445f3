"""What one name should hold once its stretches of changes are taken back."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from coding_kit.base import limits
from coding_kit.base.errors import Refusal
from coding_kit.base.messages import Message
from coding_kit.base.replies import clip, printable
from coding_kit.journal.changes import Change, State, digest_of, is_unkept, same_content
from coding_kit.journal.contents import Contents
from coding_kit.undo.items import Stretch
from coding_kit.undo.merging import Overlap, revert_bytes
from coding_kit.workspace.encodings import Encodings
from coding_kit.workspace.project import Project

_SHOWN_LINES = 8


class Conflict(Refusal):
    """Taking `change` back would overwrite what has happened to `name` since."""

    def __init__(self, change: Change, name: str, problem: Message, overlap: str = "") -> None:
        """`overlap` shows the lines that the change and later work both touched."""
        self.of_file = Message("conflict.of_file", name=printable(name), problem=problem)
        super().__init__(Message("conflict.of_change", id=change.id, of_file=self.of_file))
        self.change, self.name, self.problem, self.overlap = change, name, problem, overlap


def _shown(lines: Sequence[str]) -> str:
    rows = [clip(line.rstrip("\r\n"), limits.HIT_LINE_CHARS) for line in lines[:_SHOWN_LINES]]
    if len(lines) > _SHOWN_LINES:
        rows.append(f"[{len(lines) - _SHOWN_LINES:,} more lines]")
    return "\n".join(rows or ["[no lines]"])


class Reverter:
    """Called under the journal's lock. It writes nothing."""

    def __init__(self, project: Project, kept: Contents) -> None:
        self.project, self._kept = project, kept
        # By digest: what was read from the disk or merged, and is not in the journal.
        self.new_contents: dict[str, bytes] = {}
        # And the names of the files that were too large to hold in memory.
        self.large_files: dict[str, str] = {}

    def _bytes_of(self, state: State) -> bytes | None:
        if state.kind != "file":
            return None
        data = self.new_contents.get(state.digest)
        return self._kept.read(state.digest) if data is None else data

    def holds(self, state: State) -> bool:
        digest = state.digest
        is_on_disk = digest in self.large_files and not is_unkept(state)
        return not digest or is_on_disk or digest in self.new_contents or self._kept.has(digest)

    def remember(self, digest: str, data: bytes) -> str:
        if not self._kept.has(digest):
            self.new_contents[digest] = data
        return digest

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
            return _with_later_metadata(name, now, stretch, before.holding(now.digest))
        if same_content(now, before):
            has_its_mode = now and after and now.mode == after.mode
            return _with_later_metadata(name, now, stretch, before) if has_its_mode else now
        if now is None:
            raise Conflict(stretch.change, name, Message("conflict.deleted"))
        if after is None or before is None:
            problem = Message("conflict.changed" if after else "conflict.created")
            raise Conflict(stretch.change, name, problem)
        merged = before.holding(self._merge(name, stretch, before, after, now))
        return _with_later_metadata(name, now, stretch, merged)

    def _merge(self, name: str, stretch: Stretch, *states: State) -> str:
        before, after, now = map(self._bytes_of, states)
        result = None
        if before is not None and after is not None and now is not None:
            result = revert_bytes(before, after, now, partial(Encodings(self.project).of, name))
        if result is None:
            raise Conflict(stretch.change, name, Message("conflict.changed"))
        if isinstance(result, Overlap):
            problem = Message("conflict.same_place", line=result.line)
            rows = [f"{n}|{line}" for n, line in enumerate(result.now, result.line)]
            lines = ("Now:", _shown(rows), f"Before {stretch.change.id}:", _shown(result.before))
            raise Conflict(stretch.change, name, problem, "\n".join(lines))
        return self.remember(digest_of(result), result)


def _with_later_metadata(
    name: str, now: State | None, stretch: Stretch, wanted: State | None
) -> State | None:
    """`wanted`, with the mode and attributes that someone has given the file since."""
    expected = stretch.after
    if now is None or expected is None or now.mode is None:
        return wanted
    if now.kind == "file" and not now.mode & 0o222 and (expected.mode or 0) & 0o222:
        raise Conflict(stretch.change, name, Message("conflict.read_only"))
    if wanted is None or wanted.kind != now.kind:
        return wanted
    mode = wanted.mode if now.mode == expected.mode and wanted.mode is not None else now.mode
    return replace(now, digest=wanted.digest, mode=mode)
