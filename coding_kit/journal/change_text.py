"""Changes in words, and as unified diffs."""

import bisect
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from coding_kit.base.diffs import unified
from coding_kit.base.messages import Message, listed
from coding_kit.base.replies import clip, printable, valid_unicode
from coding_kit.journal.changes import State, Step, is_under, same_content
from coding_kit.workspace.encodings import Encodings

# No text of a summary is cut shorter, so that an id stays whole.
_LEAST_CHARS = 12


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
DiffItem = FileDiff | Message


def listed_names(names: Iterable[str], most: int = 10) -> Message:
    return listed([printable(name) for name in dict.fromkeys(names)], most)


def short_summary(summary: Message, most: int) -> Message:
    """With its longest texts cut, as far as it takes for the English to fit."""

    def cut(chars: int) -> Message:
        return summary.with_texts(lambda text: clip(text, chars))

    if len(str(summary)) <= most:
        return summary
    too_many = bisect.bisect(range(most), most, _LEAST_CHARS + 1, key=lambda n: len(str(cut(n))))
    return cut(too_many - 1)


def is_named(name: str, field: object) -> bool:
    """Whether a summary, or one of its fields, has this path or one below it."""
    if isinstance(field, Message):
        field = [*field.fields.values()]
    if isinstance(field, list):
        return any(is_named(name, each) for each in field)
    return isinstance(field, str) and is_under(field, printable(name))


def running_note(command: str) -> Message:
    return Message("journal.running", command=clip(printable(command), 80))


def step_differences(
    step: Step, content: Callable[[str], bytes | None], encodings: Encodings
) -> Iterator[DiffItem]:
    name, before, after = printable(step.name), step.before, step.after
    if step.moved_to:
        yield Message("difference.moved", old=name, new=printable(step.moved_to))
    if before and after and None not in (before.mode, after.mode) and before.mode != after.mode:
        yield Message("difference.mode", name=name, old=before.mode, new=after.mode)
    if same_content(before, after):
        return
    if step.on_folder:
        yield Message("difference.new_folder" if after else "difference.folder_gone", name=name)
        return
    old, old_words = _side(step.name, before, content, encodings)
    new, new_words = _side(step.name, after, content, encodings)
    has_lines = old is not None and new is not None and old != new
    codecs = {words.fields.get("codec") for words in (old_words, new_words)} - {None}
    if not has_lines or len(codecs) > 1:
        yield Message("difference.sides", name=name, old=old_words, new=new_words)
    if has_lines:
        yield FileDiff(name, old if before else None, new if after else None)


def _side(
    name: str, state: State | None, content: Callable[[str], bytes | None], encodings: Encodings
) -> tuple[str | None, Message]:
    """A state's text if it has any, and a few words for it."""
    if state is None:
        return "", Message("difference.absent")
    is_link = state.kind == "link"
    if (data := content(state.digest)) is None:
        return None, Message("difference.unshown_link" if is_link else "difference.unshown_file")
    if is_link:
        return None, Message("difference.link", to=printable(data.decode(errors="surrogateescape")))
    if decoded := encodings.decode(name, data):
        text, encoding = decoded
        codec = encoding.codec + ("+BOM" if encoding.bom and encoding.unit == 1 else "")
        return text, Message("difference.text", n=len(data), codec=codec)
    return None, Message("difference.binary", n=len(data))
