"""What the model and the owner are told about a change, beyond its steps."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from coding_kit.base.messages import Field, Message, listed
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

_LIST_CHARS = 250
# The value of an "output" notice if the command only wrote over files there, or replaced them.
BUILT = "built"


@dataclass(frozen=True)
class Notice:
    """One of kind "output" is never shown. It names the ignored folders that a change reaches."""

    kind: NoticeKind
    names: Sequence[str] = ()
    detail: Message | None = None
    # BUILT; or for "taken_back", the value of the `restore` grant that puts them back.
    value: str = ""
    # For never-written names: "created", "changed" or "deleted".
    verbs: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def load(cls, stored: Mapping[str, Any]) -> "Notice":
        detail = stored["detail"] and Message.load(stored["detail"])
        return cls(**{**stored, "detail": detail})

    @property
    def message(self) -> Message:
        names = short_list(self.names, self.verbs)
        return Message(f"notice.{self.kind}", names=names, detail=self.detail)

    @property
    def text(self) -> str:
        return str(self.message)


def why_unkept(reason: str) -> Message:
    return Message(f"unkept.{reason}")


def short_list(names: Collection[str], verbs: Mapping[str, str] | None = None) -> Message:
    shown: list[Field] = [
        Message(f"marked.{verbs[name]}", name=spelled) if verbs and name in verbs else spelled
        for name, spelled in zip(sorted(names), _first_names(names), strict=False)
    ]
    return listed(shown, len(shown), of=len(names))


def is_cut_short(names: Collection[str]) -> bool:
    return len(_first_names(names)) < len(names)


def _first_names(names: Collection[str]) -> list[str]:
    spelled = (clip(printable(name), _LIST_CHARS - 1) for name in sorted(names))
    return take_within(spelled, _LIST_CHARS)


def grouped(notices: Iterable[Notice]) -> list[Notice]:
    """One notice for all names that share a kind, a detail and a value."""
    groups: dict[tuple[NoticeKind, Message | None, str], list[Notice]] = {}
    for notice in notices:
        groups.setdefault((notice.kind, notice.detail, notice.value), []).append(notice)
    return [
        replace(
            group[0],
            names=[*dict.fromkeys(name for each in group for name in each.names)],
            verbs={name: verb for each in group for name, verb in each.verbs.items()},
        )
        for group in groups.values()
    ]
