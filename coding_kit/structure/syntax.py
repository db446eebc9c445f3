"""Whether an edit added a syntax error."""

from coding_kit.base.messages import Message, verbatim
from coding_kit.base.replies import clip, printable
from coding_kit.base.text import with_lf
from coding_kit.structure import parser_process
from coding_kit.structure.languages import CHECKED_CHARS, language_of
from coding_kit.structure.parse_results import Fault


def new_errors(name: str, before: str | None, after: str) -> Message | None:
    """`before` is None for a new file."""
    language, before = language_of(name), before or ""
    if language in (None, "Markdown") or max(len(before), len(after)) > CHECKED_CHARS:
        return None
    # Content that starts with U+FEFF is a file with a byte order mark once it is written.
    texts = (with_lf(text).removeprefix("\ufeff") for text in (before, after))
    rows = parser_process.run("faults", "added", name, str(language), *texts)
    if not rows:
        return None
    line, kind, words, certain, _ = Fault(*rows[0])
    words = printable(clip(words, 160))
    if kind == "said":
        words = words.rstrip(".")
        fault = verbatim(words if words.endswith("?") else f"{words}.")
    else:
        fault = Message(f"syntax.fault_{kind}", text=words)
    return Message("syntax.error" if certain else "syntax.possible", line=line, fault=fault)
