"""Why a search may have found nothing."""

import re

from coding_kit.base.replies import clip, count, printable
from coding_kit.finding import globs
from coding_kit.finding.listing import named
from coding_kit.finding.scan import Results

_REGEX_SIGNS = re.compile(r"\||\.[*+?]|\\[wsdbWSD.(\[]|^\^|\$$|\[.+\]|\(\?")


def extent(results: Results, glob: str) -> str:
    searched = count(results.asked - results.hidden - _binary_files(results), "file")
    matching = f" matching {clip(printable(glob), 80)}" if glob.strip() else ""
    return f"in {searched}{matching}"


def file_notes(results: Results, glob: str) -> list[str]:
    notes = [str(globs.EXAMPLES)] if glob.strip() and not results.asked else []
    skipped = {"hidden file": results.hidden, "binary file": _binary_files(results)}
    counts = [count(files, kind) for kind, files in skipped.items() if files]
    if counts:
        notes.append(f"Not searched: {', '.join(counts)}")
    return notes


def encoding_notes(results: Results, asked: str) -> list[str]:
    """Text beyond ASCII is missed in a file whose encoding has no name, or the wrong one."""
    names = sorted(name for name in results.undecoded if name not in results.found)
    if not names:
        return []
    what = f"Not {clip(asked, 40)}" if asked else "Not UTF-8, nor in an encoding named for them"
    return [f'{what}: {named(names, 5)}. encoding names theirs, such as "cp932" or "gbk"']


def _binary_files(results: Results) -> int:
    """They are not worth a mention where the name was found, though not as a definition."""
    return 0 if results.found else results.binary


def query_notes(query: str, *, regex: bool, case_sensitive: bool) -> list[str]:
    reasons = []
    if not regex and _REGEX_SIGNS.search(query):
        reasons.append("The query was read as plain text; regex=true reads it as a pattern")
    if regex and r"\|" in query:
        reasons.append(r"In RE2, \| is a literal bar; alternatives are written a|b")
    if r"\n" in query or r"\r" in query:
        reasons.append("A match lies within one line, without its ending")
    if case_sensitive:
        reasons.append("Letter case was matched exactly")
    return reasons
