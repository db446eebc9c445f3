"""What the model and the owner are told about a change, beyond its steps."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from coding_kit.base.replies import clip, printable, take_within

NoticeKind = Literal[
    "lost",
    "only_copy",
    "too_big",
    "rebuildable",
    "output",
    "large_output",
    "output_lost",
    "unseen",
    "taken_back",
    "left_in_place",
    "protected",
    "alongside",
    "interrupted",
    "left_alone",
    "already_back",
    "damaged",
    "git",
    "warning",
]

_WORDING: dict[NoticeKind, str] = {
    "lost": "Changed in a way that undo cannot restore: {names} ({detail})",
    "only_copy": "Undo leaves {names}, which may hold the only copy of something that was not kept",
    "too_big": "Created {names}, too big to keep, so undo leaves it",
    "rebuildable": "Removed or moved {names}, which is not kept because an install or a build "
    "makes it",
    # For undo and the review: the ignored folders in which a change has steps. It is never shown.
    "output": "{names}",
    "large_output": "Undo has no copy of the subfolders of {names}, which is too big and counts as "
    "build output",
    "output_lost": "Removed or replaced {names}, which was too big to keep and counts as build "
    "output",
    "unseen": "Cannot read {names} any more, so a change there is not recorded",
    # Its detail is the value of the `restore` grant that puts them back.
    "taken_back": "Taken back and set aside, as never written: {names}",
    "left_in_place": "Warning: never-written paths that changed while this ran may be the owner's, "
    "so they stay, and other programs may run what they hold unasked: {names}",
    "protected": "Warning: never-written paths changed while this ran, and git or other programs "
    "may run what they hold unasked: {names}",
    "alongside": "A change by {names} during the run cannot be told apart from these",
    "interrupted": "The command's end was not recorded at the time, so what anyone else changed "
    "soon after it cannot be told apart from these",
    "left_alone": "Left alone, as hidden or never written: {names}",
    "already_back": "Already as before: {names}",
    "damaged": "Warning: the journal was damaged, so earlier changes cannot be undone. It was set "
    "aside in {detail}, and a new one has begun",
    "git": "Git: {detail}",
    "warning": "{detail}",
}
_LIST_CHARS = 250
# The detail of an "output" notice if the command only wrote over files there, or replaced them.
BUILT = "built"


@dataclass(frozen=True)
class Notice:
    kind: NoticeKind
    names: Sequence[str] = ()
    detail: str = ""

    @property
    def text(self) -> str:
        return _WORDING[self.kind].format(names=short_list(self.names), detail=self.detail)


def short_list(names: Collection[str]) -> str:
    shown = _first_names(names)
    left = len(names) - len(shown)
    return ", ".join(shown) + (f" and {left:,} more" if left else "")


def is_cut_short(names: Collection[str]) -> bool:
    return len(_first_names(names)) < len(names)


def _first_names(names: Collection[str]) -> list[str]:
    spelled = [clip(printable(name), _LIST_CHARS - 1) for name in sorted(names)]
    return take_within(spelled, _LIST_CHARS)


def grouped(notices: Iterable[Notice]) -> list[Notice]:
    """One notice for all names that share a kind and a detail."""
    groups: dict[tuple[NoticeKind, str], dict[str, None]] = {}
    for notice in notices:
        groups.setdefault((notice.kind, notice.detail), {}).update(dict.fromkeys(notice.names))
    return [Notice(kind, list(names), detail) for (kind, detail), names in groups.items()]
