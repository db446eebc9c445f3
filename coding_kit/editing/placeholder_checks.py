"""New text that a model did not mean as the file's text: placeholders, and a reply's marks."""

import re
from collections.abc import Sequence

from coding_kit.base import limits
from coding_kit.base.errors import Refusal
from coding_kit.base.masking import MASK
from coding_kit.base.messages import Message
from coding_kit.base.replies import clip
from coding_kit.base.text import split_lines
from coding_kit.editing.matching import STRING

NUMBERED = re.compile(r"\s*[-+]?([0-9]{1,9})(?:\||→)")
CUT_MARK = re.compile(r"… \[(?:[\d,]+ more characters: start_line=-?\d+, )?start_column=\d+\]")
_PAGE_NOTE = re.compile(r"\[lines -?\d+ to -?\d+ of [^\]\n]+\]")
_LOST_LINES = 3

_COMMENT = re.compile(
    r"\s*(?:\{?/\*+|//+|#+|--|;+|%+|<!--|\"\"\"|(?=\.\.\.|…|[(\[<]))(.*?)(?:\*/\}?|-->|\"\"\")?\s*"
)
_CODE = (
    r"(?:code|file|class(?:es)?|functions?|methods?|implementations?|contents?|logic|lines|imports"
    r"|tests?|module|components?|body|config\w*|styles|routes|fields|cases|document|script|parts?)"
)
_STAYS = (
    r"(?:(?:remains?|stays?|is|are|left|kept|goes) )?"
    r"(?:unchanged|omitted|(?:the )?same|as before|as is|as above|untouched|here|truncated)"
    r"(?: as \w+| for brevity| here| below| above)?"
)
_WHICH = r"(?:(?:keep |all |the )*(?:rest|remainder|remaining|existing|previous|original|other))"
# The whole comment must be such a phrase: "# the rest of the file is parsed later" is real.
_PHRASE = re.compile(
    rf"{_WHICH}(?: \w+){{0,4}} {_STAYS}"
    rf"|(?:keep |the )*(?:rest|remainder) of(?: \w+){{0,3}} {_CODE}"
    rf"|(?:keep |all |the |your )*(?:existing|previous|original|remaining|unchanged) {_CODE}"
    rf"|(?:{_CODE}|everything else) {_STAYS}"
    r"|(?:\w+ ){0,3}(?:omitted|truncated) for brevity|same as before"
)
_WITH_DOTS = re.compile(
    r"\b(?:rest|remaining|remainder|existing|previous|original|other|unchanged|omitted|truncated"
    r"|same as|as before|no changes?|more \w+ here|snip)\b"
)


def is_placeholder(line: str) -> bool:
    comment = _COMMENT.fullmatch(line) if len(line) <= 200 else None
    if not comment:
        return False
    body = comment[1].lower().strip(" \t()[]<>")
    words = " ".join(re.findall(r"\w+", body))
    dots = body.startswith(("...", "…")) or body.endswith(("...", "…"))
    # `...rest,` spreads a variable.
    if re.match(r"\s*[(\[]?\.\.\.\w", line) and not line.rstrip().endswith("..."):
        return False
    if line.lstrip().startswith(("(", "[", "<")) and "<!--" not in line and " " not in words:
        return False
    return bool(_PHRASE.fullmatch(words) or (dots and _WITH_DOTS.search(words)))


def refuse_placeholder(name: str, old: str, new: str, hint: Message) -> None:
    """Refuse new text in which a comment stands for lines that it drops."""
    old_lines, lines = set(split_lines(old)), split_lines(new)
    if len(old_lines) < _LOST_LINES:
        return
    present = {line.strip() for line in old_lines}
    fresh = (line for line in lines if line not in old_lines and line.strip() not in present)
    placeholder = next(filter(is_placeholder, fresh), None)
    if not placeholder:
        return
    kept = {"", *map(str.strip, lines)}
    lost = sum(line.strip() not in kept for line in split_lines(old))
    if lost >= _LOST_LINES:
        shown = clip(placeholder.strip(), 80)
        raise Refusal.of("edit.placeholder", text=shown, n=lost, name=name, hint=hint)


def carries_numbers(lines: Sequence[str], first: int | None = None) -> bool:
    """Whether every line starts as a read shows it, the first of them with the number `first`."""
    found = [NUMBERED.match(line) for line in lines if line.strip()]
    return bool(found and all(found) and found[0] and first in (None, int(found[0][1])))


def refuse_line_numbers(name: str, argument: str, old: str, new: str, first: int) -> None:
    """Refuse new text that copies a read's `12|` prefixes over lines that have none."""
    lines, old_lines = split_lines(new), split_lines(old)
    if carries_numbers(lines, first) and not any(map(NUMBERED.match, old_lines)):
        bare = {NUMBERED.sub("", line, count=1) for line in lines}
        if bare.intersection(old_lines) - {""} or (argument == "replace" and first > 1):
            raise Refusal.of("edit.numbered", argument=argument, first=first, name=name)


def refuse_damaged(name: str, old: str, new: str) -> None:
    """Refuse new text with a NUL, or with only as much of a line or file as a reply showed."""
    if "\0" in new and new.count("\0") > old.count("\0"):
        raise Refusal.of("edit.nul", name=name)
    if len(new) < limits.HIT_LINE_CHARS:
        return
    lines = split_lines(new)
    if _PAGE_NOTE.fullmatch(lines[-1]) and lines[-1] not in old:
        raise Refusal.of("edit.page_note", note=clip(lines[-1], 80), name=name)
    long_lines = {line for line in lines if len(line) >= limits.HIT_LINE_CHARS}
    for line in long_lines and long_lines.difference(split_lines(old)):
        mark = CUT_MARK.search(line, limits.HIT_LINE_CHARS - 40)
        bare = line.removesuffix("…")
        if mark or (len(bare) == limits.READ_LINE_CHARS and bare in old):
            raise Refusal.of("edit.cut_line", name=name)


def refuse_mask(name: str, old: str, new: str) -> None:
    if mask := next((each for each in MASK.findall(new) if each not in old), None):
        raise Refusal.of("edit.mask", mask=mask, name=name)


def escapes_warning(name: str, new: str) -> Message | None:
    """For a text whose line breaks seem to have been escaped once too often."""
    if "\\n" not in new or "\n" in new.rstrip() or name.endswith(".tex"):
        return None
    # Within a string they are meant.
    bare = STRING.sub("", new).rstrip()
    escapes = bare.count("\\n")
    if escapes < 2 and not bare.endswith("\\n") and not re.search(r"\\n(?: {2}|\\t)", bare):
        return None
    return Message("written.escapes", n=escapes)
