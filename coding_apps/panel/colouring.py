"""Syntax colour by Pygments. Its patterns can run for ever, so they run in a child process."""

import functools
from collections.abc import Sequence
from typing import Any

from coding_kit.structure.child import Child

# Of one line: where each coloured stretch starts and stops, and its class on the page.
Colours = Sequence[tuple[int, int, str]]
# A file's name, its lines, and the indexes of those whose colours are wanted.
Source = tuple[str, list[str], list[int]]

_SECONDS = 3.0
# The first that a token is of counts.
_CLASSES = {
    "Comment.Preproc": "keyword",
    "Comment": "comment",
    "Keyword.Constant": "constant",
    "Keyword": "keyword",
    "Operator.Word": "keyword",
    "Literal.String": "string",
    "Literal.Number": "constant",
    "Name.Constant": "constant",
    "Name.Builtin": "constant",
    "Name.Attribute": "constant",
    "Name.Function": "name",
    "Name.Class": "name",
    "Name.Decorator": "name",
    "Name.Tag": "name",
    "Generic.Heading": "name",
    "Generic.Subheading": "name",
}
# Suffixes that Pygments does not know.
_READ_AS = {"astro": "html", "svelte": "html", "svg": "xml", "jsonc": "json", "mdx": "md"}
_READ_AS |= {"mts": "ts", "cts": "ts", "ipynb": "json"}

_child = Child()


def colours_of(sources: Sequence[Source]) -> list[list[Colours]]:
    """For each source, those of its wanted lines. All are plain if that takes too long."""
    found = _child.run(__name__, "lex", [sources], _SECONDS) if sources else None
    return found or [[() for _ in wanted] for _, _, wanted in sources]


def lex(sources: Sequence[Source]) -> list[list[Colours]]:
    return [_lexed(*source) for source in sources]


def _lexed(name: str, lines: list[str], wanted: list[int]) -> list[Colours]:
    from pygments.lexers import find_lexer_class_for_filename

    stem, dot, suffix = name.rpartition(".")
    lexer = find_lexer_class_for_filename(stem + dot + _READ_AS.get(suffix, suffix))
    tokens = lexer(stripnl=False).get_tokens("\n".join(lines)) if lexer else ()
    found: dict[int, list[tuple[int, int, str]]] = {index: [] for index in wanted}
    index = column = 0
    for token, text in tokens:
        for number, piece in enumerate(text.split("\n")):
            if number:
                index, column = index + 1, 0
            if piece and index in found and (colour := _class_of(token)):
                spans = found[index]
                start = spans.pop()[0] if spans and spans[-1][1:] == (column, colour) else column
                spans.append((start, column + len(piece), colour))
            column += len(piece)
    return [found[index] for index in wanted]


@functools.cache
def _class_of(token: Any) -> str:
    name = ".".join(token) + "."
    return next((each for kind, each in _CLASSES.items() if name.startswith(f"{kind}.")), "")
