"""Changes in words, and as unified diffs."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from coding_kit.base.diffs import unified
from coding_kit.base.messages import Message
from coding_kit.base.replies import clip, count, join_limited, printable, size, valid_unicode
from coding_kit.journal.changes import Change, State, Step, same_content
from coding_kit.workspace.encodings import Encodings


@dataclass(frozen=True)
class FileDiff:
    """A text file before and after a change. None stands for its absence."""

    name: str
    old: str | None
    new: str | None

    def header(self) -> list[str]:
        return [
            "--- /dev/null" if self.old is None else f"--- a/{self.name}",
            "+++ /dev/null" if self.new is None else f"+++ b/{self.name}",
        ]

    def hunk_lines(self) -> Iterator[str]:
        """The first character of each tells its kind: `@`, space, `-`, `+` or a backslash."""
        return map(valid_unicode, unified(self.old or "", self.new or ""))


# What has no lines to compare, such as a move or a binary file, is told in a sentence.
DiffItem = FileDiff | str


def listed(names: Sequence[str], most: int = 10) -> str:
    return join_limited([printable(name) for name in dict.fromkeys(names)], most)


def short_summary(change: Change, most: int) -> str:
    """The brackets that the cut leaves open are closed."""
    whole = str(change.summary)
    short = clip(whole, most)
    return short if short == whole else short + ")" * (short.count("(") - short.count(")"))


def recent_lines(changes: Sequence[Change]) -> list[str]:
    """A heading and a line for each change, or nothing."""
    lines = ["Recent changes:"] if changes else []
    for change in changes:
        summary = short_summary(change, 90)
        undone = ", undone" if change.undone else ""
        lines.append(f"  {change.id} {summary} ({_age(change.time)}{undone})")
    return lines


def _age(moment: float) -> str:
    seconds = time.time() - moment
    for unit, length in (("day", 86_400), ("hour", 3_600), ("minute", 60)):
        if seconds >= length:
            return f"{count(int(seconds // length), unit)} ago"
    return "just now"


def running_note(command: str) -> Message:
    return Message("journal.running", command=clip(printable(command), 80))


def undo_effects(steps: Sequence[Step]) -> str:
    """`restored a.py; removed b.py, new/`."""
    groups: dict[str, list[str]] = {"restored": [], "moved": [], "removed": []}
    for step in steps:
        if step.moved_to:
            groups["moved"].append(f"{step.name} to {step.moved_to}")
        else:
            groups["restored" if step.after else "removed"].append(step.name + "/" * step.on_folder)
    return "; ".join(f"{verb} {listed(names)}" for verb, names in groups.items() if names)


def step_differences(
    step: Step, content: Callable[[str], bytes | None], encodings: Encodings
) -> Iterator[DiffItem]:
    name, before, after = printable(step.name), step.before, step.after
    if step.moved_to:
        yield f"Moved {name} to {printable(step.moved_to)}"
        return
    if before and after and None not in (before.mode, after.mode) and before.mode != after.mode:
        yield f"Mode of {name}: {before.mode:o} to {after.mode:o}"
    if same_content(before, after):
        return
    if step.on_folder:
        yield f"{'Created' if after else 'Removed'} the folder {name}"
        return
    (old, old_words), (new, new_words) = (
        _side(step.name, state, content, encodings) for state in (before, after)
    )
    if old is None or new is None or old == new:
        yield f"{name}: was {old_words}, now {new_words}"
        return
    yield FileDiff(name, old if before else None, new if after else None)


def _side(
    name: str, state: State | None, content: Callable[[str], bytes | None], encodings: Encodings
) -> tuple[str | None, str]:
    """A state's text if it has any, and a few words for it."""
    if state is None:
        return "", "absent"
    if (data := content(state.digest)) is None:
        return None, f"a {state.kind} whose content is not shown"
    if state.kind == "link":
        return None, f"a link to {printable(data.decode('utf-8', 'surrogateescape'))}"
    if decoded := encodings.decode(name, data):
        return decoded[0], f"{size(len(data))} of {decoded[1].codec} text"
    return None, f"binary, {size(len(data))}"
