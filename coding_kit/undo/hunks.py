"""A row of the review as hunks, one of which the owner can take back by itself."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice

from coding_kit.base.diffs import Run, sections
from coding_kit.base.errors import Refusal, refusing
from coding_kit.base.messages import Message
from coding_kit.base.replies import printable
from coding_kit.base.text import LINE, Encoding
from coding_kit.journal.changes import NewChange, Step, differ, digest_of
from coding_kit.journal.journal import Journal
from coding_kit.undo.comparing import NetFile
from coding_kit.undo.history import History
from coding_kit.undo.planner import UndoRequest
from coding_kit.workspace.encodings import Encodings
from coding_kit.workspace.project import Project

_CONTEXT_LINES = 3


def version_of(file: NetFile) -> str:
    """Differs whenever the row's diff does."""
    states = [file.before, file.after, *(edit.after for edit in file.own_edits)]
    sides = [state and (state.kind, state.digest, state.mode) for state in states]
    return hashlib.sha256(ascii((file.name, file.moved_from, sides)).encode()).hexdigest()[:20]


def endings_in(text: str) -> list[str]:
    both = text.count("\r\n")
    counts = {"\n": text.count("\n") - both, "\r\n": both, "\r": text.count("\r") - both}
    return [ending for ending, count in counts.items() if count]


def hunks_of(old: str, new: str) -> Iterator[list[Run]]:
    """Where a whole file went from one line ending to another, that alone changes no line."""
    return sections(_ending_as(old, new), new, _CONTEXT_LINES)


def _ending_as(old: str, new: str) -> str:
    was, now = endings_in(old), endings_in(new)
    return old.replace(was[0], now[0]) if len(was) == len(now) == 1 else old


def has_hunks_to_undo(file: NetFile) -> bool:
    """What changed while a job ran is undone as a whole, since a bulk undo goes back to it."""
    is_file = all(state and state.kind == "file" for state in (file.before, file.after))
    return is_file and not (file.conflict or file.has_job)


def undo_hunk(
    project: Project, journal: Journal, history: History, name: str, version: str, index: int
) -> str:
    """Take back that one of `hunks_of` the row with this version. Gives the new change's id."""
    shown = printable(name)
    journal.require_changes()
    with journal.changing() as store, refusing(Message("undo.read_to_restore")):
        effect = history.unreviewed([name])
        file = next((each for each in effect.files if each.name == name), None)
        if file is None or version_of(file) != version:
            raise Refusal.of("hunk.stale", name=shown)
        if file.conflict:
            raise Refusal(file.conflict.of_file)
        result = None
        if file.before and file.after and has_hunks_to_undo(file):
            content = partial(journal.shown_content, {name, *file.other_names}, effect.contents)
            old, new = content(file.before.digest), content(file.after.digest)
            if old is not None and new is not None:
                result = without_hunk(old, new, index, partial(Encodings(project).decode, name))
        if result is None or not file.after:
            raise Refusal.of("hunk.not_by_itself", name=shown)
        after = file.after.holding(digest_of(result))
        if file.moved_from or file.other_names or differ(after, file.before):
            steps = [Step(name, file.after, after)]
            change = NewChange(Message("hunk.summary", name=shown), steps, by_owner=True)
            journal.apply(change, {**effect.contents, after.digest: result}, None)
        else:
            # Nothing else is left, so the changes themselves count as undone.
            history.take_back(UndoRequest(unreviewed=True, only=[name], by_owner=True))
        return f"c{store.last_number()}"


def without_hunk(
    old: bytes, new: bytes, index: int, decode: Callable[[bytes], tuple[str, Encoding] | None]
) -> bytes | None:
    """`new` with the old lines of one hunk, and every other byte as it is.

    None if there is no such hunk, or if its old bytes would read as other text in `new`.
    """
    if not ((was := decode(old)) and (now := decode(new))):
        return None
    if not (hunk := next(islice(hunks_of(was[0], now[0]), index, None), None)):
        return None
    # Latin-1 keeps every byte, and finds the lines of any encoding that has one-byte line endings.
    bom, codec = now[1].bom, now[1].codec if now[1].unit > 1 else "latin-1"
    try:
        sides = old[len(was[1].bom) :].decode(codec), new[len(bom) :].decode(codec)
    except UnicodeDecodeError:
        return None
    result = bom + _spliced(*sides, hunk).encode(codec)
    read = decode(result)
    return result if read and read[0] == _spliced(was[0], now[0], hunk) else None


def _spliced(old: str, new: str, hunk: Sequence[Run]) -> str:
    old_at, new_at = hunk[0].old_number - 1, hunk[0].new_number - 1
    old_count, new_count = (sum(len(run.lines) for run in hunk if run.mark != m) for m in "+-")
    lines = LINE.findall(new)
    restored = LINE.findall(_ending_as(old, new))[old_at : old_at + old_count]
    return "".join([*lines[:new_at], *restored, *lines[new_at + new_count :]])
