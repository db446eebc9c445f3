"""A patch as other agents take it, read as the edits of patch_file.

Three forms are known: a unified diff, `*** Begin Patch`, and blocks of SEARCH and REPLACE. Models
miscount, so the counts in a hunk's header are never used.
"""

import codecs
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from coding_kit.base.errors import Refusal
from coding_kit.base.replies import clip
from coding_kit.editing.places import Place

_NO_FILE = "/dev/null"
_HUNK = re.compile(r"@@+(?: *-(\d{1,9})(?:,(\d+))?(?: +\+[\d,]+)?| *\.\.\.)?(?: *@@+)? *(.*)")
_SECTION = re.compile(r"\*\*\* (Add File|Update File|Delete File|Move to): *(.*)")
_GIT_HEADER = re.compile(r"diff --git (?:a/(.*) b/\1$)?|diff -\w+ |Index: (.*)")
# Git's own, and those of its diff.mnemonicPrefix.
_PREFIX = re.compile(r"\A[abciow]/")
_NO_NAMES = {("a", "b"), ("old", "new"), ("original", "modified"), ("before", "after")}
_FILE_LINE = re.compile(r"\S+|.*\.\w+")
# What git says of a file, but for its text, which no hunk can do.
_GIT_OTHERS = {
    "deleted file mode ": "deletes",
    "rename from ": "moves",
    "copy from ": "copies",
    "old mode ": "mode",
    "new file mode 100755": "mode",
    "new file mode 120000": "binary",
    "Binary files ": "binary",
    "GIT binary patch": "binary",
}
_SEARCH = re.compile(r"(?m)^(?:<{3,}|-{3,}) SEARCH>? *\n")
_REPLACE = re.compile(r"(?m)^(?:>{3,}|\+{3,}) REPLACE>? *$")
_DIVIDER = re.compile(r"(?m)^={5,9} *\n")
_FENCE = re.compile(r"\A\s*`{3,}\w*\n|(?<=\n)`{3,}\s*\Z")


@dataclass
class _Hunk:
    path: str
    # Of the file as it was.
    line: int = 0
    headings: tuple[str, ...] = ()
    creates: bool = False
    ends_file: bool = False
    rows: list[str] = field(default_factory=list)

    def side(self, without: str) -> str:
        """The old text, which is without the `+` rows, or the new."""
        rows, lines = [*self.rows], list[str]()
        # A blank line after a hunk only parts it from the next.
        while rows and not rows[-1]:
            rows.pop()
        for before, row in zip([" ", *rows], rows, strict=False):
            if row.startswith("\\ "):
                if lines and not before.startswith(without):
                    lines[-1] = lines[-1].removesuffix("\n")
            elif not row.startswith(without):
                # A model also leaves out the space before a line that stays.
                lines.append((row[1:] if row[:1] in " +-" else row) + "\n")
        return "".join(lines)


def edits_in(patch: str, path: str | None) -> list[dict[str, Any]]:
    """Each as a model would send it. `path` is the call's own, if it has one."""
    patch = patch.replace("\r\n", "\n")
    first_hunk = re.search(r"(?m)^(@@|\*\*\* \w+ File:)", patch)
    block = _SEARCH.search(patch, 0, first_hunk.start() if first_hunk else len(patch))
    edits = [*(_blocks(patch) if block else _diff(_FENCE.sub("", patch)))]
    if not edits:
        raise Refusal.of("patch_format.unknown")
    names = {edit["path"] for edit in edits} - {""}
    if path and path != "." and len(names) == 1:
        (name,) = names
        # A header may leave out the folders, but `src/a.py` is not the `a.py` at the top.
        whole, part = (name, path) if os.path.isabs(name) else (path, name)
        if not f"/{whole}".replace("\\", "/").endswith("/" + part.removeprefix("./").lstrip("/")):
            raise Refusal.of("patch_format.two_files", path=clip(path, 200), name=clip(name, 200))
        return [edit | {"path": path} for edit in edits]
    return [edit | {"path": edit["path"] or path} for edit in edits]


def _blocks(patch: str) -> Iterator[dict[str, Any]]:
    before, *blocks = _SEARCH.split(patch)
    path = ""
    for number, block in enumerate(blocks, 1):
        # Aider names the file on a line of its own, before the block or its fence.
        lines = [line for line in before.split("\n") if line.strip() and line[:3] != "```"]
        if lines and _FILE_LINE.fullmatch(name := lines[-1].strip("`*#: ")):
            path = name
        inside, *after = _REPLACE.split(block)
        sides = _DIVIDER.split(inside)
        if len(sides) != 2 or len(after) != 1:
            raise Refusal.of("patch_format.block", n=number)
        before = after[0]
        place = Place() if sides[0] else None
        yield {"path": path, "search": sides[0], "replace": sides[1], "place": place}


def _diff(patch: str) -> Iterator[dict[str, Any]]:
    # By file: where each hunk so far began, and how many lines it added.
    grown: dict[str, list[tuple[int, int]]] = {}
    for hunk in _hunks(patch.split("\n")):
        search, replace = hunk.side("+"), hunk.side("-")
        if hunk.creates:
            # A new file has no lines that stay, so its blank ones lack only their sign.
            if search.strip("\n"):
                raise Refusal.of("patch_format.new_file", name=clip(hunk.path, 200))
            yield {"path": hunk.path, "search": "", "replace": replace}
        elif search != replace:
            earlier = grown.setdefault(hunk.path, [])
            shift = sum(lines for start, lines in earlier if start <= hunk.line)
            earlier.append((hunk.line, replace.count("\n") - search.count("\n")))
            ends_file = hunk.ends_file or any(row.startswith("\\ ") for row in hunk.rows)
            place = Place(hunk.line and max(1, hunk.line + shift), hunk.headings, ends_file)
            yield {"path": hunk.path, "search": search, "replace": replace, "place": place}


def _hunks(lines: Sequence[str]) -> list[_Hunk]:
    hunks: list[_Hunk] = []
    # `hunk` is None among a file's headers, and in any text before or after the patch.
    path, creates, hunk, at = "", False, None, 0

    def begin(**fields: Any) -> _Hunk:
        hunks.append(_Hunk(path, creates=creates, **fields))
        return hunks[-1]

    while at < len(lines):
        line, ahead = lines[at], [*lines[at + 1 : at + 3], "", ""]
        at += 1
        if line.startswith("--- ") and ahead[0].startswith("+++ ") and ahead[1].startswith("@@"):
            path, creates = _file_of(line[4:], ahead[0][4:])
            hunk, at = None, at + 1
        elif section := _SECTION.fullmatch(line):
            if section[1] in ("Delete File", "Move to"):
                kind = "deletes" if section[1] == "Delete File" else "moves"
                raise Refusal.of(f"patch_format.{kind}")
            path, creates = section[2].strip(), section[1] == "Add File"
            hunk = begin()
        elif line.startswith("@@") and (header := _HUNK.fullmatch(line)):
            # A hunk that quotes nothing goes after its line.
            start = int(header[1]) + (header[2] == "0") if header[1] else 0
            outer = hunk.headings if hunk and not hunk.rows else ()
            hunk = begin(line=start, headings=(*outer, *filter(None, [header[3].strip()])))
        elif line.rstrip() == "*** End of File" and hunk:
            hunk.ends_file = True
        elif header := _GIT_HEADER.match(line):
            path, creates, hunk = (header[1] or header[2] or "").strip(), False, None
        elif line.rstrip() in ("*** Begin Patch", "*** End Patch"):
            hunk = None
        elif hunk:
            hunk.rows.append(line)
        elif kind := next((_GIT_OTHERS[each] for each in _GIT_OTHERS if line.startswith(each)), ""):
            raise Refusal.of(f"patch_format.{kind}")
        elif line.startswith("new file mode") and not ahead[1].startswith("--- "):
            raise Refusal.of("patch_format.empty_file")
        elif line.startswith(("+", "-")) and hunks:
            raise Refusal.of("patch_format.stray", line=at)
    return hunks


def _file_of(old: str, new: str) -> tuple[str, bool]:
    """The file that a diff's two header lines name, and whether it is new."""
    old, new = _name(old), _name(new)
    if new == _NO_FILE:
        raise Refusal.of("patch_format.deletes")
    if old == _NO_FILE:
        return new.removeprefix("b/"), True
    if (old.lower(), new.lower()) in _NO_NAMES:
        return "", False
    if old[:2] != new[:2]:
        old, new = _PREFIX.sub("", old), _PREFIX.sub("", new)
    # As in `diff -u cart.py.orig cart.py`.
    shorter, longer = sorted((old, new), key=len)
    if longer.removeprefix(shorter) not in ("", ".orig", ".old", ".bak", ".new", "~"):
        raise Refusal.of("patch_format.moves")
    return shorter, False


def _name(header: str) -> str:
    """Without its time, and without the quotes and escapes that git gives an unusual name."""
    name = header.partition("\t")[0].strip()
    if not re.fullmatch(r'"([^\\]|\\[0-3][0-7]{2}|\\[abfnrtv"\\])*"', name):
        return name
    return codecs.escape_decode(name[1:-1].encode(errors="replace"))[0].decode(errors="replace")
