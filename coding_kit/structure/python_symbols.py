"""Python's definitions. tree-sitter reads them, also in a broken file or one for a newer Python."""

import re

from tree_sitter import Node

from coding_kit.structure import grammars, python_text
from coding_kit.structure.parse_results import Symbol, SymbolKind, one_line

_DEFINITIONS = ("function_definition", "class_definition")
_HOLD_STATEMENTS = {
    *("block", "decorated_definition", "ERROR", "if_statement", "elif_clause", "else_clause"),
    *("try_statement", "except_clause", "finally_clause", "with_statement", "for_statement"),
    *("while_statement", "match_statement", "case_clause"),
}
_STRING_OR_COMMENT = re.compile(rf"({python_text.STRING})|#[^\n]*", re.DOTALL)


def symbols(text: str) -> list[Symbol]:
    root = grammars.parse("Python", grammars.encoded(text))
    if root.has_error:
        root = grammars.parse("Python", grammars.encoded(python_text.with_brackets_closed(text)))
    lines = [*text.split("\n"), ""]
    found: list[Symbol] = []
    # A node, the definition that holds it, and whether that is a function.
    pending: list[tuple[Node, Symbol | None, bool]] = [(root, None, False)]
    while pending:
        node, outer, in_function = pending.pop()
        if node.type in _DEFINITIONS:
            outer = _symbol(node, node.child_by_field_name("name"), "definition", outer, lines)
            found.append(outer)
            in_function = node.type == "function_definition"
        elif node != root and node.type not in _HOLD_STATEMENTS:
            name = None if in_function else _assigned_name(node)
            # `if a: b = 1` and `a; b = 1` give no line to `b`.
            if name and not lines[node.start_point[0]][: node.start_point[1]].strip():
                found.append(_symbol(node, name, "value", outer, lines))
            continue
        pending += [(child, outer, in_function) for child in reversed(node.named_children)]
    return found


def _assigned_name(statement: Node) -> Node | None:
    if statement.type == "type_alias_statement":
        name = statement.named_children[0]
        while name.children:
            name = name.children[0]
        return name
    if statement.type == "expression_statement" and statement.children[0].type == "assignment":
        target = statement.children[0].children[0]
        return target if target.type == "identifier" else None
    return None


def _symbol(
    node: Node, name_node: Node | None, kind: SymbolKind, outer: Symbol | None, lines: list[str]
) -> Symbol:
    name = grammars.text_of(name_node)
    row = node.start_point[0]
    return Symbol(
        name,
        f"{outer.qualified_name}.{name}" if outer else name,
        one_line(lines[row]) if kind == "value" else _signature(node, lines),
        _first_row(node, lines) + 1,
        row + 1,
        _last_row(node) + 1,
        outer.depth + 1 if outer else 0,
        kind,
    )


def _signature(node: Node, lines: list[str]) -> str:
    colon = next((child for child in node.children if child.type == ":"), node)
    header = "\n".join(lines[node.start_point[0] : colon.start_point[0] + 1])
    if "#" in header:
        header = _STRING_OR_COMMENT.sub(r"\1", header)
    return one_line(header).removesuffix(":")


def _first_row(node: Node, lines: list[str]) -> int:
    """With the decorators, and the comment directly above at the same indentation."""
    if node.parent and node.parent.type == "decorated_definition":
        node = node.parent
    row, column = node.start_point
    comment = lines[row][:column] + "#"
    while row and lines[row - 1].startswith(comment):
        row -= 1
    return row


def _last_row(node: Node) -> int:
    """Without the comments after the last statement, which the grammar counts in."""
    while node.type in _DEFINITIONS or node.type in _HOLD_STATEMENTS:
        code = [p for p in node.children if p.type != "comment" and p.end_byte > p.start_byte]
        if not code:
            break
        node = code[-1]
    return node.end_point[0]
