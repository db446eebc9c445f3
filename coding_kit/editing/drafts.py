"""A file's new text on its way to the disk, and the reply that reports it."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from coding_kit.base import text
from coding_kit.base.messages import Message
from coding_kit.base.replies import count, join_limited, size
from coding_kit.editing.previews import preview
from coding_kit.editing.text_file import TextFile
from coding_kit.journal.changes import Change
from coding_kit.journal.entries import Entry
from coding_kit.structure import notebooks
from coding_kit.structure.syntax import new_errors

# The model wrote the new text a moment ago, so a diff only has to show where it landed.
_DIFF_CHARS = 1_500
_BATCH_DIFF_CHARS = 5_000
_DRY_RUN_CHARS = 20_000

_log = logging.getLogger(__name__)


@dataclass
class Draft:
    """A file as it is on disk, and the text that it is about to get."""

    path: Path
    name: str
    entry: Entry | None
    # None for a file that is new or binary.
    old: str | None
    new: str
    # What makes bytes of the new text.
    file: TextFile
    executable: bool = False
    # Each with the number of its edit.
    notes: list[tuple[int, str]] = field(default_factory=list)
    warnings: list[Message] = field(default_factory=list)
    # Of the bytes that were written.
    digest: str = ""


def write_reply(drafts: Sequence[Draft], change: Change | None, *, appended: bool) -> str:
    first, alone = drafts[0], len(drafts) == 1
    if change is None and alone:
        lines = count(text.count_lines(first.new), "line")
        return f"{first.name} already has this content ({lines}). Nothing was changed."
    if change is None:
        return f"The {len(drafts)} files already have this content. Nothing was changed."
    if alone:
        reply = f"{_written(first, appended=appended)} (change {change.id})."
        return " ".join([reply, *map(str, first.warnings)])
    created = sum(draft.entry is None for draft in drafts)
    # The model knows what it sent, but not what was there.
    rows = [f"Wrote {len(drafts)} files, {created} of them new (change {change.id})."]
    rows += map(str, _named_warnings(drafts))
    rows += [_written(draft, appended=appended) for draft in drafts if draft.entry and draft.digest]
    return "\n".join(rows)


def _written(draft: Draft, *, appended: bool) -> str:
    lines = count(text.count_lines(draft.new), "line")
    mode = ", executable" if draft.executable else ""
    if draft.entry is None:
        return f"Created {draft.name}: {lines}{mode}"
    was = count(text.count_lines(draft.old or ""), "line")
    if draft.old is None:
        was = f"binary, {size(len(draft.entry.data))},"
    verb = "Appended to" if appended else "Replaced"
    return f"{verb} {draft.name}: {was} before, {lines} now{mode}"


def patch_reply(drafts: Sequence[Draft], edits: int, change: Change | None) -> str:
    alone = len(drafts) == 1
    what = drafts[0].name if alone else count(len(drafts), "file")
    what += f" with {edits} edits" if edits > 1 else ""
    head, budget = f"Dry run, nothing written: would patch {what}.", _DRY_RUN_CHARS
    if change:
        head = f"Patched {what} (change {change.id})."
        budget = _DIFF_CHARS if edits == 1 else _BATCH_DIFF_CHARS
    # Remarks come before any diff, so that a cut never costs a syntax error.
    rows = [head, *_notes(drafts, edits)]
    rows += map(str, drafts[0].warnings if alone else _named_warnings(drafts))
    # The model has just written all of a new file.
    rows += [_written(draft, appended=False) for draft in drafts if change and not draft.entry]
    drafts = [draft for draft in drafts if draft.entry or not change]
    for index, draft in enumerate(drafts):
        if budget < 200:
            rows.append(f"[no diff for {join_limited([each.name for each in drafts[index:]], 20)}]")
            break
        share = max(400, budget // (len(drafts) - index))
        diff = [] if alone else [draft.name]
        diff += _diff(draft, share, whole=not change)
        budget -= sum(map(len, diff))
        rows += diff
    return "\n".join(rows)


def _diff(draft: Draft, budget: int, *, whole: bool) -> list[str]:
    old, new = (notebooks.parsed(draft.name, side) for side in (draft.old or "", draft.new))
    if not (old and new) or len(old.cells) != len(new.cells) or old.text == new.text:
        return preview(draft.old or "", draft.new, budget, whole=whole)
    pairs = zip(new.labels.values(), old.cells, new.cells, strict=True)
    changed = [label for label, one, other in pairs if one.source != other.source]
    rows = preview(old.text, new.text, budget, whole=whole)
    return [f"in {join_limited(changed)}:", *(row for row in rows if notebooks.BREAK not in row)]


def _notes(drafts: Sequence[Draft], edits: int) -> list[str]:
    """Each note once, with the edits that it is about."""
    numbers: dict[str, list[int]] = {}
    for number, note in (each for draft in drafts for each in draft.notes):
        numbers.setdefault(note, []).append(number)
    if edits == 1:
        return list(numbers)
    return [
        f"{'Edits' if len(about) > 1 else 'Edit'} {join_limited(sorted(about))}: {note}"
        for note, about in numbers.items()
    ]


def checked(drafts: Sequence[Draft]) -> list[Message]:
    """Add the warnings that a look at the new texts brings. Gives all, each with its file."""
    for draft in drafts:
        if draft.entry and draft.entry.status.st_nlink > 1:
            draft.warnings.append(Message("written.hard_link"))
        check = notebooks.new_faults if notebooks.is_notebook(draft.name) else new_errors
        try:
            if fault := check(draft.name, draft.old or "", draft.new):
                draft.warnings.append(fault)
        except Exception:
            # The file is written by now, and an error would tell the model otherwise.
            _log.exception("The syntax check failed")
    return _named_warnings(drafts)


def _named_warnings(drafts: Sequence[Draft]) -> list[Message]:
    return [Message("written.about", name=d.name, warning=w) for d in drafts for w in d.warnings]
