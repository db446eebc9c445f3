"""For each grammar: the nodes that define something, and how to read the name from each."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Literal, NamedTuple

from tree_sitter import Node

from coding_kit.structure.grammars import text_of

Role = Literal["type", "function", "value", "declaration", "extension", "test"]


class Definition(NamedTuple):
    name: str
    row: int
    role: Role
    # The type that a method is attached to from outside, as in Go and C++.
    owner: str = ""
    # Where the signature ends, if not at the node's own body.
    body: Node | None = None


Rule = Callable[[Node], Iterable[Definition]]


def _found(name: Node, role: Role, owner: str = "", body: Node | None = None) -> Definition:
    return Definition(text_of(name), name.start_point[0], role, owner, body)


def _child(node: Node, *types: str) -> Node | None:
    return next((child for child in node.children if child.type in types), None)


def _type_name(node: Node | None) -> str:
    """`Cart` from `&mut shop::Cart<T>` or `(c *Cart[T])`."""
    words = re.findall(r"\w+", re.split(r"(?<=\w)[<\[]", text_of(node))[0])
    return words[-1] if words else ""


def _each(rule: Rule, types: str) -> dict[str, Rule]:
    return dict.fromkeys(types.split(), rule)


def _named(role: Role, types: str) -> dict[str, Rule]:
    """Nodes whose name is their `name` field, or else their first identifier."""

    def rule(node: Node) -> Iterator[Definition]:
        names = node.children_by_field_name("name")
        if not names and (first := _child(node, "identifier", "type_identifier")):
            names = [first]
        for name in names if role == "value" else names[:1]:
            if name.is_named:
                yield _found(name, role)

    return _each(rule, types)


def _called(keyword: str) -> Rule:
    return lambda node: [
        Definition(keyword, (_child(node, keyword) or node).start_point[0], "function")
    ]


def _inside(*types: str) -> Rule:
    """A declaration with one child of these types for each variable."""
    return lambda node: [
        _found(child.children[0], "value")
        for child in node.children
        if child.type in types and child.child_count
    ]


_JS_FUNCTIONS = ("arrow_function", "function_expression", "generator_function")


def _js_binding(name_field: str, value_field: str = "value", *, values: bool = True) -> Rule:
    def rule(node: Node) -> Iterator[Definition]:
        name, value = map(node.child_by_field_name, (name_field, value_field))
        if name is None or name.type.endswith(("pattern", "subscript_expression")):
            return
        path = text_of(name).strip("'\"").replace(".prototype.", ".")
        is_member = name.type == "member_expression"
        owner, _, word = path.rpartition(".") if is_member else ("", "", path)
        owner = re.sub(r"^(?:this|(?:module\.)?exports)\b\.?", "", owner)
        row = name.start_point[0]
        if value and value.type == "call_expression":
            callee = text_of(value.child_by_field_name("function"))
            if callee == "require":
                return
            if re.fullmatch(r"(?:React\.)?(?:memo|forwardRef|useCallback)", callee):
                arguments = value.child_by_field_name("arguments")
                value = (arguments and _child(arguments, *_JS_FUNCTIONS)) or value
        if value and value.type in (*_JS_FUNCTIONS, "class"):
            role: Role = "type" if value.type == "class" else "function"
            yield Definition(word, row, role, owner, value.child_by_field_name("body"))
        elif values:
            yield Definition(word, row, "value")

    return rule


def _js_test(node: Node) -> Iterator[Definition]:
    """`describe("cart", () => {…})` and its like, named by their title."""
    callee, arguments = map(node.child_by_field_name, ("function", "arguments"))
    if callee is None or arguments is None or callee.end_byte - callee.start_byte > 20:
        return
    if re.fullmatch(r"(?:describe|it|test|suite)(?:\.\w+)?", text_of(callee)):
        title, function = _child(arguments, "string"), _child(arguments, *_JS_FUNCTIONS)
        if title and function:
            yield Definition(text_of(title)[1:-1], title.start_point[0], "test", "", function)


def _js_default(node: Node) -> Iterator[Definition]:
    value = node.child_by_field_name("value")
    if value and value.type in (*_JS_FUNCTIONS, "class", "object"):
        role: Role = "type" if value.type == "class" else "function"
        body = value.child_by_field_name("body")
        yield Definition("default", value.start_point[0], role, body=body)


def _go_method(node: Node) -> Iterator[Definition]:
    if name := node.child_by_field_name("name"):
        yield _found(name, "function", _type_name(node.child_by_field_name("receiver")))


def _rust_impl(node: Node) -> Iterator[Definition]:
    yield Definition(_type_name(node.child_by_field_name("type")), node.start_point[0], "extension")


def _kotlin_function(node: Node) -> Iterator[Definition]:
    if name := node.child_by_field_name("name"):
        receiver = _child(node, "user_type", "nullable_type")
        extends = receiver and receiver.start_byte < name.start_byte
        yield _found(name, "function", _type_name(receiver) if extends else "")


def _swift_type(node: Node) -> Iterator[Definition]:
    if name := node.child_by_field_name("name"):
        role: Role = "extension" if _child(node, "extension") else "type"
        yield Definition(_type_name(name), name.start_point[0], role)


def _swift_property(node: Node) -> Iterator[Definition]:
    for name in node.children_by_field_name("name"):
        role: Role = "function" if _child(node, "computed_property") else "value"
        yield Definition(_type_name(name), name.start_point[0], role)


def _dart_member(node: Node) -> Iterator[Definition]:
    for child in node.children:
        if child.type == "operator_signature":
            operator = re.search(r"operator\s*[^\s(]+", text_of(child))
            yield Definition(operator[0] if operator else "", child.start_point[0], "function")
        elif child.type.endswith("_signature"):
            # The last identifier, so that `Cart.empty` is the member `empty`.
            parts = child.children
            end = next((n for n, p in enumerate(parts) if p.type == "formal_parameter_list"), None)
            names = [part for part in parts[:end] if part.type == "identifier"]
            if names:
                yield _found(names[-1], "function", body=_child(node, "initializers"))
        elif child.type.endswith("_list"):
            yield from _dart_variables(child)


_dart_variables = _inside("static_final_declaration", "initialized_identifier")


def _c_declarators(node: Node) -> Iterator[Definition]:
    """Functions, prototypes, variables, fields and typedefs, and a type defined on the way."""
    specifier = node.child_by_field_name("type")
    members = specifier and specifier.child_by_field_name("body")
    declarators = node.children_by_field_name("declarator")
    if specifier and members and not (node.type == "type_definition" and declarators):
        yield from _c_type(specifier)
        return
    for part in declarators:
        is_function = False
        while part.type.endswith("declarator") and part.named_child_count:
            if part.type in ("function_declarator", "pointer_declarator"):
                is_function = part.type == "function_declarator"
            part = part.child_by_field_name("declarator") or part.named_children[-1]
        path = re.sub(r"(?<!operator)(?<!operator<)<.*>", "", text_of(part), flags=re.DOTALL)
        *owners, name = re.split(r"(?<!operator)\(", path)[0].split("::")
        role: Role = "declaration" if is_function else "value"
        if node.type != "declaration" and node.type != "field_declaration":
            role = "type" if members else "function"
        yield Definition(name, part.start_point[0], role, ".".join(filter(None, owners)), members)
    if specifier and members:
        yield from (tag for tag in _c_type(specifier) if tag.name not in map(text_of, declarators))


def _c_type(node: Node) -> Iterator[Definition]:
    name, body = map(node.child_by_field_name, ("name", "body"))
    if name and body:
        yield Definition(_type_name(name), name.start_point[0], "type", body=body)


def _cpp_namespace(node: Node) -> Iterator[Definition]:
    if name := node.child_by_field_name("name"):
        yield Definition(text_of(name).replace("::", "."), name.start_point[0], "extension")


def _c_macro(node: Node) -> Iterator[Definition]:
    name, value = map(node.child_by_field_name, ("name", "value"))
    if name and node.type == "preproc_function_def":
        yield _found(name, "function", body=value)
    elif name and value:
        yield _found(name, "value")


_JAVASCRIPT: dict[str, Rule] = {
    **_named("type", "class_declaration abstract_class_declaration interface_declaration"),
    **_named("type", "enum_declaration internal_module module"),
    **_named("function", "function_declaration generator_function_declaration method_definition"),
    **_named("function", "type_alias_declaration abstract_method_signature method_signature"),
    **_named("declaration", "function_signature"),
    **_named("value", "property_signature"),
    **_each(_js_binding("name"), "variable_declarator public_field_definition"),
    "field_definition": _js_binding("property"),
    "pair": _js_binding("key", values=False),
    "assignment_expression": _js_binding("left", "right", values=False),
    "call_expression": _js_test,
    "export_statement": _js_default,
}
_C: dict[str, Rule] = {
    **_each(_c_declarators, "function_definition declaration field_declaration type_definition"),
    **_each(_c_type, "struct_specifier union_specifier enum_specifier class_specifier"),
    **_each(_c_macro, "preproc_def preproc_function_def"),
    **_named("function", "alias_declaration concept_definition"),
    **_named("value", "enumerator"),
    "namespace_definition": _cpp_namespace,
}

# A type's members are looked for; an alias has none, so it has the role of a function.
DEFINITIONS: dict[str, dict[str, Rule]] = {
    "JavaScript": _JAVASCRIPT,
    "TypeScript": _JAVASCRIPT,
    "TSX": _JAVASCRIPT,
    "C": _C,
    "C++": _C,
    "Go": {
        **_named("type", "type_spec"),
        **_named("function", "function_declaration method_elem type_alias"),
        **_named("value", "const_spec var_spec field_declaration"),
        "method_declaration": _go_method,
    },
    "Rust": {
        **_named("type", "struct_item enum_item union_item trait_item mod_item"),
        **_named("function", "function_item function_signature_item macro_definition"),
        **_named("function", "type_item associated_type"),
        **_named("value", "const_item static_item field_declaration enum_variant"),
        "impl_item": _rust_impl,
    },
    "Java": {
        **_named("type", "class_declaration interface_declaration enum_declaration"),
        **_named("type", "record_declaration annotation_type_declaration"),
        **_named("function", "method_declaration constructor_declaration"),
        **_named("function", "compact_constructor_declaration annotation_type_element_declaration"),
        **_named("value", "enum_constant"),
        **_each(_inside("variable_declarator"), "field_declaration constant_declaration"),
    },
    "Kotlin": {
        **_named("type", "class_declaration object_declaration"),
        **_named("function", "type_alias"),
        **_named("value", "enum_entry"),
        "function_declaration": _kotlin_function,
        "property_declaration": _inside("variable_declaration"),
        "secondary_constructor": _called("constructor"),
        "anonymous_initializer": _called("init"),
    },
    "Swift": {
        **_named("type", "protocol_declaration"),
        **_named("function", "function_declaration protocol_function_declaration"),
        **_named("function", "typealias_declaration associatedtype_declaration"),
        **_named("value", "enum_entry"),
        "class_declaration": _swift_type,
        **_each(_swift_property, "property_declaration protocol_property_declaration"),
        "init_declaration": _called("init"),
        "deinit_declaration": _called("deinit"),
        "subscript_declaration": _called("subscript"),
    },
    "Dart": {
        **_named("type", "class_definition mixin_declaration enum_declaration"),
        **_named("type", "mixin_application_class"),
        **_named("type", "extension_declaration extension_type_declaration"),
        **_named("function", "function_signature getter_signature setter_signature type_alias"),
        **_named("value", "enum_constant"),
        **_each(_dart_member, "method_signature declaration"),
        **_each(_dart_variables, "static_final_declaration_list initialized_identifier_list"),
    },
}
