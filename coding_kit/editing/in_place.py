"""Tell an edit that was made before from one that is still to be made."""

from itertools import islice

from coding_kit.base.text import LINE_ENDING
from coding_kit.editing import matching
from coding_kit.editing.fitting import margin_at
from coding_kit.editing.matching import BLANKS


def is_in_place(text: str, start: int, end: int, new: str) -> bool:
    """Whether the match already stands inside its own replacement."""
    old = text[start:end]
    if old == new:
        return True
    # One more blank line is a common wish, and harmless if it was a repeat.
    if old.strip("\r\n") == new.strip("\r\n"):
        return False
    for at in islice(matching.occurrences(new, old), 10):
        first, last = start - at, start - at + len(new)
        if first < 0 or not text.startswith(new, first):
            continue
        before, after = new[:at], new[at + len(old) :]
        # Brackets around it may be those of a call or a list that was there before.
        only_brackets = not before.strip("([{ ") and not after.strip(")]} ")
        if only_brackets and before.strip() and after.strip():
            return False
        if _is_whole(text, before, first) and _is_whole(text, after, last):
            return True
    return False


def _is_whole(text: str, added: str, edge: int) -> bool:
    """`import re` is not there just because `import requests` is."""
    if LINE_ENDING.search(added):
        rest = text[edge : edge + 400].lstrip(BLANKS)
        return margin_at(text, edge) is not None or rest[:1] in ("", "\n", "\r")
    return not (added and matching.splits_word(text, edge))
