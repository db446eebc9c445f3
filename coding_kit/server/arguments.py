"""A typed function's parameters as a JSON schema, and the checking of what a model sends."""

import dataclasses
import difflib
import inspect
import json
import re
import typing
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    Field,
    ValidationError,
    WithJsonSchema,
    create_model,
)
from pydantic_core import ErrorDetails

from coding_kit.base.errors import Refusal
from coding_kit.base.lists import items_in, strings_in
from coding_kit.base.messages import Message, listed, sentences
from coding_kit.base.replies import clip, valid_unicode
from coding_kit.server.call import UNLISTED

Schema = dict[str, Any]

# Gemini rejects a schema with any other keyword.
_KEYWORDS = "type enum items description minimum maximum default properties required".split()
_LARGEST_NUMBER = 10**18


class Arguments:
    def __init__(self, parameters: Mapping[str, inspect.Parameter]) -> None:
        self._model = _model_of(parameters)
        generated = self._model.model_json_schema()
        definitions = generated.get("$defs", {})
        self.schema = _plain_schema(generated, definitions, with_unlisted=False)
        self._whole = _plain_schema(generated, definitions, with_unlisted=True)

    def bind(
        self, given: Mapping[str, Any], *, lenient: bool
    ) -> tuple[dict[str, Any], Message | None]:
        """The checked values, and a note on those that `lenient` ignores."""
        known = self._whole["properties"]
        unknown = _unknown(given, known)
        if unknown and not lenient:
            raise Refusal.of("argument.unknown", which=unknown)
        note = unknown and Message("argument.ignored", which=unknown)
        try:
            prepared = _prepared(given, known)
            checked = self._model.model_validate(prepared)
        except ValidationError as error:
            first = error.errors()[0]
            raise Refusal(sentences(_explained(first, first["loc"], self._whole), note)) from None
        except Refusal as error:
            raise Refusal(sentences(error.reason, note)) from None
        return {name: getattr(checked, name) for name in prepared}, note


def _model_of(parameters: Mapping[str, inspect.Parameter]) -> type[BaseModel]:
    fields: dict[str, Any] = {}
    for name, parameter in parameters.items():
        hint = parameter.annotation
        kind, *notes = typing.get_args(hint) if typing.get_origin(hint) is Annotated else [hint]
        if parameter.default is None:
            kind = typing.get_args(kind)[0]
        if typing.get_origin(kind) is list and dataclasses.is_dataclass(typing.get_args(kind)[0]):
            kind = _list_of(typing.get_args(kind)[0])
        if dataclasses.is_dataclass(kind):
            # Only the table of spellings makes one.
            kind, notes = Any, [*notes, WithJsonSchema({"type": "object"})]
        notes = [Field(description=note) if isinstance(note, str) else note for note in notes]
        default = ... if parameter.default is parameter.empty else parameter.default
        fields[name] = (Annotated[kind, *notes, None], default)
    return create_model("Arguments", **fields)


def _list_of(item: Callable[..., Any]) -> Any:
    model = _model_of(inspect.signature(item).parameters)
    checked: Any = Annotated[model, AfterValidator(lambda values: item(**dict(values)))]
    return list[checked]


def _plain_schema(schema: Schema, definitions: Schema, *, with_unlisted: bool) -> Schema:
    schema = definitions.get(schema.get("$ref", "").rpartition("/")[2], {}) | schema
    plain = {key: schema[key] for key in _KEYWORDS if schema.get(key) is not None}
    inner = partial(_plain_schema, definitions=definitions, with_unlisted=with_unlisted)
    if "items" in plain:
        plain["items"] = inner(plain["items"])
    if "properties" in plain:
        names = plain["properties"] if with_unlisted else _listed(plain["properties"])
        plain["properties"] = {name: inner(plain["properties"][name]) for name in names}
    return plain


def _listed(properties: Schema) -> list[str]:
    return [name for name, each in properties.items() if each.get("description") != UNLISTED]


def _prepared(given: Mapping[str, Any], properties: Schema) -> dict[str, Any]:
    """Null means the default, and a whole number may stand for text. Text is never parsed."""
    values = {}
    for name, schema in properties.items():
        value = given.get(name)
        if value is None:
            continue
        if schema["type"] == "array" and schema["items"]["type"] == "string":
            value = _prepared_strings(name, value)
        elif schema["type"] == "array":
            value = _prepared_items(name, value, schema["items"], _listed(properties))
        elif schema["type"] == "string" and type(value) is int:
            value = str(value)
        elif schema["type"] == "integer" and _is_no_count(value):
            raise Refusal(_must_be(name, Message("type.integer"), value))
        elif isinstance(value, str) and valid_unicode(value) != value:
            raise Refusal.of("argument.surrogate", name=name)
        values[name] = value
    return values


def _is_no_count(value: Any) -> bool:
    """Pydantic would take `true` for 1, and a number too large for SQLite or `islice`."""
    if isinstance(value, int | float):
        return isinstance(value, bool) or abs(value) >= _LARGEST_NUMBER
    return isinstance(value, str) and len(value.strip()) >= len(str(_LARGEST_NUMBER))


def _prepared_strings(name: str, value: Any) -> list[str]:
    items = strings_in(value)
    for item in items:
        if not isinstance(item, str):
            raise Refusal(_must_be(name, Message("type.strings"), value))
        if valid_unicode(item) != item:
            raise Refusal.of("argument.surrogate", name=name)
    return items


def _prepared_items(name: str, value: Any, schema: Schema, outer: Collection[str]) -> list[Any]:
    items = []
    for number, item in enumerate(items_in(value), 1):
        if not isinstance(item, dict):
            wanted = Message("type.objects", keys=_listed(schema["properties"]))
            raise Refusal(_must_be(name, wanted, value))
        try:
            if unknown := _unknown(item, schema["properties"], outer):
                raise Refusal.of("argument.unknown_inside", which=unknown)
            items.append(_prepared(item, schema["properties"]))
        except Refusal as error:
            raise Refusal.of("argument.item", n=number, name=name, problem=error.reason) from None
    return items


def _explained(error: ErrorDetails, place: Sequence[str | int], outer: Schema) -> Message:
    name, schema = str(place[0]), outer["properties"][place[0]]
    if place[2:]:
        problem = _explained(error, place[2:], schema["items"])
        return Message("argument.item", n=int(place[1]) + 1, name=name, problem=problem)
    if error["type"] == "missing":
        return Message("argument.missing", name=name)
    if "enum" in schema:
        wanted = Message("type.one_of", choices=schema["enum"])
    elif error["type"] not in ("greater_than_equal", "less_than_equal"):
        wanted = Message(f"type.{schema['type']}")
    elif "maximum" in schema:
        wanted = Message("type.range", least=schema["minimum"], most=schema["maximum"])
    else:
        wanted = Message("type.at_least", least=schema["minimum"])
    return _must_be(name, wanted, error["input"])


def _must_be(name: str, wanted: Message, value: Any) -> Message:
    given = clip(json.dumps(value, ensure_ascii=False, default=vars), 60)
    # The refusal is stored, and an object may hold a file's text or a typed password.
    if not isinstance(value, str):
        given = re.sub(r"\{.+", "{…", given)
    return Message("argument.must_be", name=name, type=wanted, value=given)


def _unknown(
    given: Mapping[str, Any], known: Schema, outer: Collection[str] = ()
) -> Message | None:
    """Name each unknown argument with the one probably meant, then the right ones."""
    described: list[Message | str] = []
    for name, value in given.items():
        if name in known and (known[name]["type"] != "object" or dataclasses.is_dataclass(value)):
            continue
        meant = difflib.get_close_matches(name[:40], [*_listed(known), *outer], 1)
        if not meant:
            described.append(clip(name, 40))
        elif meant[0] in known:
            described.append(Message("argument.probably", name=clip(name, 40), meant=meant[0]))
        else:
            described.append(Message("argument.beside", name=clip(name, 40), meant=meant[0]))
    if not described:
        return None
    right = _listed(known) or Message("argument.none")
    return Message("argument.which", names=listed(described), known=right)
