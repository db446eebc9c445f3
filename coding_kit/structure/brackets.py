"""Find the bracket, or the JSX tag such as `<div>`, that has no partner."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from coding_kit.structure.parse_results import Fault

_CLOSERS = {"(": ")", "[": "]", "{": "}"}


class _Bracket(NamedTuple):
    line: int
    text: str
    indent: int
    # Empty for a closer.
    closer: str


def unmatched(tokens: Iterable[tuple[int, str]], lines: Sequence[str]) -> Fault | None:
    """The first fault among brackets, each given with its line.

    Counting alone blames the outermost brace for any that is missing inside it, so indentation
    picks the likely one.
    """
    opened: list[_Bracket] = []
    # Pairs whose closer starts a line that is indented otherwise than the opener's.
    askew: list[tuple[_Bracket, _Bracket]] = []
    current, indent, leading = 0, 0, ""
    for line, text in tokens:
        if line != current:
            code = lines[line - 1].lstrip()
            current, indent, leading = line, len(lines[line - 1]) - len(code), code[:1]
        opens_tag = text[0] == "<" and text[1] != "/"
        bracket = _Bracket(
            line, text, indent, "</" + text[1:] if opens_tag else _CLOSERS.get(text, "")
        )
        starts_line, leading = leading == text[0], ""
        if bracket.closer:
            opened.append(bracket)
        elif opened and opened[-1].closer == text:
            opener = opened.pop()
            if starts_line and indent != opener.indent:
                askew.append((opener, bracket))
            # The `{` after a signature of several lines belongs to its first line.
            indent = opener.indent
        elif any(opener.closer == text for opener in opened) and not (
            starts_line and indent > opened[-1].indent
        ):
            return _never_closed(opened[-1], askew)
        else:
            return _stray(bracket, askew)
    return _never_closed(opened[-1], askew) if opened else None


def _never_closed(blamed: _Bracket, askew: Sequence[tuple[_Bracket, _Bracket]]) -> Fault:
    for opener, closer in reversed(askew):
        if opener.line > blamed.line and closer.indent <= blamed.indent < opener.indent:
            blamed = opener
    return Fault(blamed.line, "unclosed", blamed.text, certain=False)


def _stray(blamed: _Bracket, askew: Sequence[tuple[_Bracket, _Bracket]]) -> Fault:
    for opener, closer in reversed(askew):
        if closer.line < blamed.line and opener.indent == blamed.indent < closer.indent:
            blamed = closer
    return Fault(blamed.line, "stray", blamed.text, certain=False)
