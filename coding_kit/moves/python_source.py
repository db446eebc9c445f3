"""The import statements of a Python text, whichever Python it is for and even if it is broken."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from coding_kit.base.text import line_start
from coding_kit.structure.python_text import STRING

_NO_CODE = re.compile(rf"{STRING}|#[^\n]*|\\\n", re.DOTALL)
_FORMATTED = re.compile(r"(?<!\w)(?:[ft]r?|r[ft])\Z", re.IGNORECASE)
_OUTSIDE_FIELDS = re.compile(r"\{\{|(\{[^{}'\"]*)|[^{]+")
_STATEMENT = re.compile(
    r"(?:from(?<!\wfrom)(?=[ \t.])[ \t]*(?P<module>[\w.]+)[ \t]*(?<!\w)import|import(?<!\wimport))"
    r"\b[ \t]*(?P<items>\([^()]*\)|[^\n;]*[^\s;])"
)
_ITEM = re.compile(r"([\w.]+|\*)(?:\s+as\s+(\w+))?")
_FIRST_ARGUMENT = re.compile(r"(?!.*\b(?:def|case|for|as)\b).*\w\(")


class Item(NamedTuple):
    start: int
    end: int
    name: str
    alias: str | None


class Statement(NamedTuple):
    start: int
    end: int
    # What follows `from`, and where. Empty for a plain `import`.
    module: str
    module_start: int
    items: list[Item]


def code_of(text: str) -> str:
    """With spaces for strings, comments and escaped line endings, and LF for CR. No offset moves.

    The fields of an f-string stay.
    """

    def blank(found: re.Match[str]) -> str:
        start, token = found.start(), found[0]
        if "{" in token and token[0] != "#" and _FORMATTED.search(text, max(0, start - 2), start):
            return _OUTSIDE_FIELDS.sub(lambda part: part[1] or " " * len(part[0]), token)
        return " " * len(token)

    return _NO_CODE.sub(blank, text.replace("\\\r\n", "\\\n ").replace("\r", "\n"))


def prose_of(text: str) -> list[range]:
    """Its comments and docstrings."""
    return [
        range(*found.span())
        for found in _NO_CODE.finditer(text)
        if found[0][0] == "#" or found[0][:3] in ('"""', "'''")
    ]


def statements(code: str) -> list[Statement]:
    return [
        Statement(*found.span(), found["module"] or "", found.start("module"), items)
        for found in _STATEMENT.finditer(code)
        if (items := [Item(*i.span(), i[1], i[2]) for i in _ITEM.finditer(code, *found.span(2))])
    ]


def uses_of(code: str, imports: list[Statement], name: str) -> Iterator[re.Match[str]]:
    """Each place where the name stands outside an import, with the attributes that follow it."""
    for found in re.finditer(rf"{name}(?<![\w.]{name})\b(?:\s*\.\s*\w+)*", code):
        if not any(each.start <= found.start() < each.end for each in imports):
            yield found


def is_rebound(code: str, imports: list[Statement], name: str) -> bool:
    """Whether it may also be a variable: it stands alone, and not as in `reload(name)`."""
    return any(
        not _FIRST_ARGUMENT.fullmatch(code, line_start(code, use.start()), use.start())
        or not code.startswith((",", ")"), use.end())
        for use in uses_of(code, imports, name)
        if use[0] == name
    )
