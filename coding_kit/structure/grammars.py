"""tree-sitter's grammars, each loaded on first use, and helped over what it misreads."""

import functools
import importlib
import re
from collections.abc import Iterator

from tree_sitter import Language, Node, Parser

from coding_kit.structure import c_source, newer_syntax

_PACKAGES = {
    "TypeScript": ("typescript", "language_typescript"),
    "TSX": ("typescript", "language_tsx"),
    "C++": ("cpp", "language"),
}
_NESTED_MACROS = 4


@functools.cache
def _parser(language: str) -> Parser:
    package, function = _PACKAGES.get(language, (language.lower(), "language"))
    return Parser(Language(getattr(importlib.import_module(f"tree_sitter_{package}"), function)()))


def encoded(text: str) -> bytes:
    # Several grammars need a last line ending; Kotlin's can loop for ever without one.
    return text.encode(errors="replace") + b"\n"


def parse(language: str, source: bytes) -> Node:
    """The tree of a text whose lines end in LF, the only ending that tree-sitter counts."""
    if language in ("C", "C++"):
        return _parse_c(language, source)
    root = _parser(language).parse(source).root_node
    if not root.has_error:
        return root
    if language == "JavaScript" and is_flow(source):
        # Flow's types are close to TypeScript's.
        return _parser("TSX").parse(source).root_node
    older = bytearray(newer_syntax.for_grammar(language, source))
    if older != source:
        root = _parser(language).parse(older).root_node
        # A node reads its text from this buffer.
        older[:] = source
    return root


def _parse_c(language: str, source: bytes) -> Node:
    root = _parser(language).parse(c_source.without_macros(source)).root_node
    misread = _misread_bytes(root)
    if misread > len(source) // 10:
        simpler = c_source.without_macros(c_source.first_branches(source))
        other = _parser(language).parse(simpler).root_node
        if _misread_bytes(other) < misread:
            return other
    return root


def _misread_bytes(root: Node) -> int:
    total, stack = 0, [root]
    while stack:
        node = stack.pop()
        if node.is_error:
            total += node.end_byte - node.start_byte
        elif node.has_error:
            stack += node.children
    return total


def without_rust_macros(source: bytes, root: Node) -> Node:
    """The grammar reads the items in a macro such as `cfg_net! { … }` as mere tokens.

    This is the tree with each macro that holds valid items blanked around them. No offset moves.
    """
    text = bytearray(source)
    for _ in range(_NESTED_MACROS):
        for macro in _item_macros(root):
            start, first, last = macro.start_byte, macro.children[-1].start_byte + 1, macro.end_byte
            if not parse("Rust", bytes(text[first : last - 1]) + b"\n").has_error:
                text[start:first] = re.sub(rb"[^\n]", b" ", text[start:first])
                text[last - 1 : last] = b" "
        if text == source:
            break
        source = bytes(text)
        root = parse("Rust", source)
    return root


def _item_macros(root: Node) -> Iterator[Node]:
    """Each `name! { … }` that stands where an item can."""
    stack = [root]
    while stack:
        for node in stack.pop().children:
            if node.type in ("mod_item", "impl_item", "trait_item", "declaration_list"):
                stack.append(node)
            elif node.type == "macro_invocation" and not node.has_error:
                tokens = node.children[-1]
                if tokens.child_count and tokens.children[0].type == "{":
                    yield node


def text_of(node: Node | None) -> str:
    return ((node and node.text) or b"").decode(errors="ignore")


def is_flow(source: bytes) -> bool:
    return re.search(rb"@(?:no)?flow\b", source[:2_000]) is not None
