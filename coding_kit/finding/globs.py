"""The `glob` argument."""

import re
import unicodedata
from collections.abc import Callable
from itertools import filterfalse

import re2

from coding_kit.base.errors import Refusal
from coding_kit.base.messages import Message
from coding_kit.base.replies import clip
from coding_kit.workspace.wildcards import literal, options, translate

_MOST_GLOB_CHARS = 2_000

EXAMPLES = Message("search.glob_examples")


def _split(glob: str) -> list[str]:
    """Split at the commas outside braces."""
    patterns, depth = [""], 0
    for char in glob:
        depth += {"{": 1, "}": -1}.get(char, 0)
        if char == "," and depth <= 0:
            patterns.append("")
        else:
            patterns[-1] += char
    return [pattern.strip() for pattern in patterns if pattern.strip()]


def matching(glob: str, names: list[str], prefix: str) -> list[str]:
    """The names that a `glob` argument selects, in any letter case.

    A pattern without a slash matches at any depth; one with a slash starts at the workspace or at
    the folder `prefix`. A match on a folder covers its files, and `!` leaves matches out.
    """
    if len(glob) > _MOST_GLOB_CHARS:
        raise Refusal.of("search.too_long", argument="glob", n=_MOST_GLOB_CHARS)
    wanted: list[str] = []
    unwanted: list[str] = []
    for written in _split(glob):
        pattern = re.sub(r"\\(?=[\w*.])", "/", written.removeprefix("!")).rstrip("/")
        inside = literal(prefix.encode("utf-8", "replace").decode())
        start = f"(?:{inside})?" if "/" in pattern else f"{inside}(?:.*/)?"
        pattern = pattern.removeprefix("./").lstrip("/")
        # `*.js` means files: it should not take in all of a folder called chart.js.
        below = "" if "*" in pattern.rpartition("/")[2] and written[-1] != "/" else "(?:/.*)?"
        (unwanted if written.startswith("!") else wanted).extend(
            start + translate(spelling, for_argument=True) + below
            for spelling in {unicodedata.normalize(form, pattern) for form in ("NFC", "NFD")}
        )
    if wanted:
        names = list(filter(_matcher(glob, wanted), names))
    if unwanted:
        names = list(filterfalse(_matcher(glob, unwanted), names))
    return names


def _matcher(glob: str, sources: list[str]) -> Callable[[str], bool]:
    patterns = re2.Set.FullMatchSet(options(case_sensitive=False))
    try:
        patterns.Add("|".join(sources).encode())
        patterns.Compile()
    except re2.error:
        raise Refusal.of("search.bad_glob", glob=clip(glob, 80), examples=EXAMPLES) from None
    return lambda name: bool(patterns.Match(name.encode("utf-8", "replace")))
