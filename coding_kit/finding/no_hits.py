"""Why a search may have found nothing."""

import re
from collections.abc import Iterator

from coding_kit.base.replies import clip, count, printable
from coding_kit.finding import globs
from coding_kit.finding.listing import named
from coding_kit.finding.scan import Results
from coding_kit.structure.documents import DOCUMENT_NAME
from coding_kit.workspace.project import Folder

_REGEX_SIGNS = re.compile(r"\||\.[*+?]|\\[wsdbWSD.(\[]|^\^|\$$|\[.+\]|\(\?")


def extent(results: Results, glob: str, folder: Folder) -> tuple[str, list[str]]:
    """What was searched, and notes on what was not."""
    # They are not worth a mention where the name was found, though not as a definition.
    binary = 0 if results.found else results.binary
    matching = f" matching {clip(printable(glob), 80)}" if glob.strip() else ""
    notes = [str(globs.EXAMPLES)] if matching and not results.asked else []
    skipped = {"hidden file": results.hidden, "binary file": binary}
    if counts := [count(files, kind) for kind, files in skipped.items() if files]:
        notes.append(f"Not searched: {', '.join(counts)}")
    documents = filter(_is_document, () if results.found else results.asked)
    if names := [folder.lead + name for name in documents if not folder.rules.is_hidden(name)]:
        notes.append(f"The text of documents is not searched; read_file shows it: {named(names)}")
    return f"in {count(len(results.asked) - results.hidden - binary, 'file')}{matching}", notes


def _is_document(name: str) -> bool:
    found = DOCUMENT_NAME.match(name, name.rfind("."))
    return bool(found and found[1]) or name[-4:].lower() == ".pdf"


def encoding_notes(results: Results, asked: str) -> list[str]:
    """Text beyond ASCII is missed in a file whose encoding has no name, or the wrong one."""
    names = sorted(name for name in results.undecoded if name not in results.found)
    if not names:
        return []
    what = f"Not {clip(asked, 40)}" if asked else "Not UTF-8, nor in an encoding named for them"
    return [f'{what}: {named(names, 5)}. encoding names theirs, such as "cp932" or "gbk"']


def query_notes(query: str, *, regex: bool, case_sensitive: bool) -> Iterator[str]:
    if not regex and _REGEX_SIGNS.search(query):
        yield "The query was read as plain text; regex=true reads it as a pattern"
    if regex and r"\|" in query:
        yield r"In RE2, \| is a literal bar; alternatives are written a|b"
    if r"\n" in query or r"\r" in query:
        yield "A match lies within one line, without its ending"
    if case_sensitive:
        yield "Letter case was matched exactly"
