"""Definitions in the languages that tree-sitter reads."""

import re
from collections.abc import Sequence
from typing import NamedTuple, cast

from tree_sitter import Node

from coding_kit.structure import braced_text, grammars
from coding_kit.structure.definition_nodes import DEFINITIONS, Definition
from coding_kit.structure.parse_results import SIGNATURE_CHARS, Symbol, SymbolKind, one_line

# Nodes that add words such as `export` or `template <…>` around one definition.
_WRAPPERS = {
    *("export_statement", "ambient_declaration", "lexical_declaration", "variable_declaration"),
    *("template_declaration", "type_declaration", "const_declaration", "var_declaration"),
    "class_definition",
}
# With one of these, such a node holds several.
_SEVERAL = {"(", ",", "var_spec_list"}
_ANNOTATIONS = {"annotation", "marker_annotation", "attribute", "attribute_item", "decorator"}
_BODIES = {
    *("function_body", "class_body", "enum_class_body", "computed_property", "getter"),
    *("field_declaration_list", "enumerator_list", "object", "object_type"),
}
# Only in these does much of a program live inside functions.
_NESTS_FUNCTIONS = ("JavaScript", "TypeScript", "TSX")
# Qualified names grow with the square of the depth.
_DEEPEST = 20
# If more is left of a text, and most of it, a parse of the whole pays: it serves later searches.
_SHORT_BYTES = 20_000
# Each other role is a kind of symbol too.
_KINDS = {"type": "definition", "function": "definition", "test": "extension"}


class _Scope(NamedTuple):
    prefix: str = ""
    depth: int = 0
    in_function: bool = False


# Among whose children a node stands, or the outermost wrapper around it does, and at which index.
# `Node.prev_sibling` takes linear time.
_Place = tuple[list[Node], int]
_Child = tuple[Node, _Place, _Scope]


def symbols(language: str, text: str) -> list[Symbol]:
    source = grammars.encoded(text)
    return _symbols_in(language, source, grammars.parse(language, source))


def symbols_near(language: str, text: str, lines: Sequence[int]) -> list[Symbol] | None:
    """At least those that hold these sorted lines. None if the whole text is to be parsed."""
    source = braced_text.around(grammars.encoded(text), lines)
    if len(source) > max(_SHORT_BYTES, len(text) // 2):
        return None
    root = grammars.parse(language, source)
    return None if root.has_error else _symbols_in(language, source, root)


def _symbols_in(language: str, source: bytes, root: Node) -> list[Symbol]:
    if language == "Rust":
        root = grammars.without_rust_macros(source, root)
    found: list[Symbol] = []
    pending = _children(root, _Scope())
    while pending:
        node, place, scope = pending.pop()
        defined = _definitions(language, node, scope)
        found += [_symbol(source, one, node, place, scope) for one in defined]
        if defined:
            pending += _inside_definition(language, node, defined[0], found[-1])
        else:
            pending += _inside_other(node, place, scope)
    return sorted(found, key=lambda symbol: symbol.first_line)


def _definitions(language: str, node: Node, scope: _Scope) -> list[Definition]:
    """What the node defines, without local variables."""
    rule = DEFINITIONS[language].get(node.type)
    if rule is None or scope.depth >= _DEEPEST:
        return []
    named = (one for one in rule(node) if one.name)
    return [one for one in named if not (scope.in_function and one.role == "value")]


def _inside_definition(language: str, node: Node, found: Definition, own: Symbol) -> list[_Child]:
    has_members = found.role in ("type", "extension")
    if not has_members and language not in _NESTS_FUNCTIONS:
        return []
    in_function = found.role in ("function", "test", "value")
    # C wraps a type in a declaration; to enter that would find the type again.
    body = found.body if language in ("C", "C++") else None
    return _children(body or node, _Scope(own.qualified_name + ".", own.depth + 1, in_function))


def _inside_other(node: Node, place: _Place, scope: _Scope) -> list[_Child]:
    if node.type in _WRAPPERS and _SEVERAL.isdisjoint(child.type for child in node.children):
        return _children(node, scope, place)
    if node.type == "function_body" or not node.named_child_count:
        return []
    if scope.in_function and node.end_point[0] == node.start_point[0]:
        return []
    if node.type in ("arrow_function", "function_expression", "compound_statement"):
        scope = scope._replace(in_function=True)
    return _children(node, scope)


def _children(node: Node, scope: _Scope, wrapper: _Place | None = None) -> list[_Child]:
    """The last comes first, as a stack takes them."""
    siblings = node.children
    named = [(n, child) for n, child in enumerate(siblings) if child.is_named]
    return [(child, wrapper or (siblings, n), scope) for n, child in reversed(named)]


def _symbol(source: bytes, found: Definition, node: Node, place: _Place, scope: _Scope) -> Symbol:
    siblings, index = place
    whole = last = siblings[index]
    # Dart's grammar leaves a function's body beside its signature.
    if index + 1 < len(siblings) and siblings[index + 1].type == "function_body":
        last = siblings[index + 1]
    name = one_line(found.name.strip("`"))
    signature = _signature(name, _header(source, found, node, whole))
    if node.type == "type_definition" and found.body:
        declared = ", ".join(map(grammars.text_of, node.children_by_field_name("declarator")))
        signature += f" {{…}} {one_line(declared)}"
    return Symbol(
        name,
        scope.prefix + (f"{found.owner}." if found.owner else "") + name,
        signature,
        _first_row(source, siblings, index) + 1,
        found.row + 1,
        max(_last_row(last), found.row) + 1,
        scope.depth,
        cast(SymbolKind, _KINDS.get(found.role, found.role)),
    )


def _header(source: bytes, found: Definition, node: Node, whole: Node) -> str:
    """A definition up to its body, without annotations and comments."""
    start = _header_start(whole)
    # Dart's grammar leaves a type beside its variable.
    if node.type.endswith("_list"):
        start = source.rfind(b"\n", 0, start) + 1
    body = found.body or node.child_by_field_name("body")
    body = body or next((child for child in node.named_children if child.type in _BODIES), None)
    header = source[start : min(body.start_byte if body else whole.end_byte, start + 2_000)]
    if found.role == "value" or (body is None and b"{\n" in header):
        row = whole.start_point[0] + source.count(b"\n", whole.start_byte, start)
        header = b"\n".join(header.split(b"\n")[: max(found.row - row, 0) + 1])
    return re.sub(r"(?s)/\*.*?\*/|(?<!\S)//[^\n]*", "", header.decode(errors="ignore"))


def _signature(name: str, header: str) -> str:
    """A header that is cut before its name starts at the name instead."""
    if one_line(header).endswith("…"):
        named = re.search(rf"(?<!\w){re.escape(name)}(?!\w)", header)
        if named and len(" ".join(header[: named.end()].split())) >= SIGNATURE_CHARS:
            header = "… " + header[named.start() :]
    return one_line(header).rstrip(" {;=,\\")


def _last_row(node: Node) -> int:
    return node.end_point[0] if node.end_point[1] else node.end_point[0] - 1


def _header_start(node: Node) -> int:
    """Where a definition starts once its annotations are passed."""
    for child in node.children:
        for part in child.children if child.type == "modifiers" else [child]:
            if part.type not in _ANNOTATIONS and "comment" not in part.type:
                return part.start_byte
    return node.start_byte


def _first_row(source: bytes, siblings: list[Node], index: int) -> int:
    row = siblings[index].start_point[0]
    for above in (siblings[position] for position in range(index - 1, -1, -1)):
        if above.start_point[0] == row:
            continue
        is_lead = above.type in _ANNOTATIONS or "comment" in above.type
        line_start = above.start_byte - above.start_point[1]
        is_attached = is_lead and _last_row(above) >= row - 1
        if not is_attached or source[line_start : above.start_byte].strip():
            break
        row = above.start_point[0]
    return row
