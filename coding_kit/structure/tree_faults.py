"""Syntax errors in the languages that tree-sitter reads."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tree_sitter import Node

from coding_kit.structure import c_source, grammars
from coding_kit.structure.parse_results import Fault

_BRACKETS = {bracket: bracket for bracket in "()[]{}"}
_BRACKETS |= {"${": "{", "{|": "{", "|}": "}", "\\(": "(", "?[": "[", "[[": "["}
_LINE_COMMENT = re.compile(rb"(?:^|(?<=\S))\s*+(?://[^\"]*|/\*.*\*/\s*)?$")
# An indented call, assignment or return with no macro at its start.
_STATEMENT = re.compile(
    rb"\s++(?![A-Z_]{2}|(?:if|else|for|while|switch|template|requires)\b)"
    rb"(?:return\b.*|(?:[^=(\"]*+=(?!=)|[\w.:>-]+\().*[\w)\]\"'])(?<![,(&|+*?:=;{}\\])"
)
_TAGS = {"jsx_opening_element": "<{}>", "jsx_closing_element": "</{}>"}
_REPAIRS = 5
# Rust's macros take any tokens.
_MACRO_TEXT = ("token_tree", "token_tree_pattern")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


class _Bracket(NamedTuple):
    line: int
    text: str
    indent: int
    # Empty for a closer.
    closer: str


def faults(language: str, text: str) -> list[Fault]:
    if language in ("C", "C++"):
        return _c_bracket_faults(text) or _missing_semicolons(language, text)
    source = grammars.encoded(text)
    root = grammars.parse(language, source)
    if not root.has_error and not _has_odd_tags(root, source):
        return []
    unmatched = _unmatched(_bracket_tokens(root), text.split("\n"))
    if unmatched:
        return [unmatched]
    if language == "JavaScript" and grammars.is_flow(source):
        return []
    return [_described(node) for node in _error_nodes(root)]


def _tag_name(tag: Node) -> str:
    return grammars.text_of(tag.child_by_field_name("name"))


def _has_odd_tags(root: Node, source: bytes) -> bool:
    """The grammars let any tag close any other."""
    for found in re.finditer(rb"</", source):
        token = root.descendant_for_byte_range(*found.span())
        tag = token and token.parent
        element = tag.parent if tag and tag.type == "jsx_closing_element" else None
        if tag and element and _tag_name(tag) != _tag_name(element.children[0]):
            return True
    return False


def _error_nodes(root: Node) -> Iterator[Node]:
    """The innermost errors, in order."""
    stack = [root]
    while stack:
        node = stack.pop()
        if node.type in _MACRO_TEXT:
            continue
        inner = [child for child in node.children if child.has_error or child.is_error]
        if inner:
            stack += reversed(inner)
        elif node.is_error or node.is_missing:
            yield node


def _described(node: Node) -> Fault:
    line = node.start_point[0] + 1
    if node.is_missing:
        wanted = node.type.replace("_", " ").strip() if node.is_named else f"`{node.type}`"
        return Fault(line, "missing", wanted, certain=False)
    last = node.end_point[0] + 1
    if last > line:
        return Fault(line, "invalid", certain=False, last_line=last)
    words = (node.text or b"")[:40].decode(errors="ignore")
    return Fault(line, "unexpected", words, certain=False)


def _bracket_tokens(root: Node) -> Iterator[tuple[int, str]]:
    stack = [root]
    while stack:
        node = stack.pop()
        if node.type in _TAGS:
            yield node.start_point[0] + 1, _TAGS[node.type].format(_tag_name(node))
        if node.child_count:
            stack += reversed(node.children)
        elif node.type in _BRACKETS and not node.is_missing:
            yield node.start_point[0] + 1, _BRACKETS[node.type]


def _c_bracket_faults(text: str) -> list[Fault]:
    """Branches of `#if` may balance only together, so a fault must show on both ways through."""
    for first_branch in (False, True):
        tokens = c_source.tokens(text, first_branch=first_branch)
        pairs = (token for token in tokens if not isinstance(token, Fault))
        fault = next((token for token in tokens if isinstance(token, Fault)), None)
        fault = fault or _unmatched(pairs, text.split("\n"))
        if not fault:
            break
    return [fault] if fault else []


def _missing_semicolons(language: str, text: str) -> list[Fault]:
    """Macros make the grammar reject most valid files, so its errors count for nothing by
    themselves. One counts if a `;` at the end of a statement's line beside it mends it."""
    lines = grammars.encoded(text).split(b"\n")
    errors = list(_error_nodes(grammars.parse(language, b"\n".join(lines))))
    near = {node.start_point[0] + step for node in errors for step in range(-3, 2)}
    suspects = [row for row in sorted(near) if 0 < row < len(lines) and _lacks_end(lines, row)]
    found = []
    for row in suspects[:_REPAIRS]:
        mended = [*lines[:row], _LINE_COMMENT.sub(b"", lines[row]) + b";", *lines[row + 1 :]]
        if len(list(_error_nodes(grammars.parse(language, b"\n".join(mended))))) < len(errors):
            found.append(Fault(row + 1, "missing", "`;`", certain=False))
    return found


def _lacks_end(lines: list[bytes], row: int) -> bool:
    def code(rows: list[bytes]) -> bytes:
        return next(filter(None, (_LINE_COMMENT.sub(b"", line) for line in rows)), b"")

    line, above, below = code([lines[row]]), code(lines[:row][::-1]), code(lines[row + 1 :])
    return bool(
        _STATEMENT.fullmatch(line)
        and line.count(b"(") == line.count(b")")
        and above.endswith((b";", b"{", b"}", b")", b":", b"else"))
        and re.match(rb"\s*[\w}]", below)
        and len(below) - len(below.lstrip()) <= len(line) - len(line.lstrip())
    )


# ── The bracket, or the JSX tag such as `<div>`, that has no partner ──


def _unmatched(tokens: Iterable[tuple[int, str]], lines: Sequence[str]) -> Fault | None:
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
        closer = "</" + text[1:] if opens_tag else _CLOSERS.get(text, "")
        bracket = _Bracket(line, text, indent, closer)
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
