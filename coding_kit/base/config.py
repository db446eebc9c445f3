"""Read the owner's TOML file, and check a table against its shape."""

import difflib
import re
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from types import GenericAlias
from typing import Annotated, Any, Literal, cast, get_args, get_origin

from coding_kit.base.errors import Refusal, refusing
from coding_kit.base.messages import Message
from coding_kit.base.text import decode

# By key, a type or an inner table's shape. The key `*` stands for every key. A type other than
# those below is `Annotated` with a Message that says what a value must be.
Shape = Mapping[str, Any]

_MUST_BE = {
    bool: Message("type.boolean"),
    int: Message("type.integer"),
    str: Message("type.string"),
    list[str]: Message("type.strings"),
    dict: Message("type.table"),
}


def read_config(path: Path, *, required: bool) -> bytes:
    with refusing(Message("config.read", path=str(path))):
        if not required and not path.exists():
            return b""
        return path.read_bytes()


def parse_config(content: bytes, path: Path) -> dict[str, Any]:
    decoded = decode(content)
    if decoded is None:
        raise Refusal.of("config.not_text", path=str(path))
    try:
        return tomllib.loads(decoded[0])
    except tomllib.TOMLDecodeError as error:
        raise Refusal.of("config.not_toml", path=str(path), error=str(error)) from error


def one_of(choices: Sequence[str]) -> Any:
    return Annotated[Literal[(*choices,)], Message("type.one_of", choices=choices)]


def check_table(table: Mapping[str, Any], shape: Shape, path: Path, prefix: str = "") -> None:
    """Refuse an unknown key or a value of the wrong type."""
    if not table:
        return
    # It takes a tenth of a second to import, which an owner with no config file is spared.
    from pydantic import TypeAdapter, ValidationError

    try:
        TypeAdapter(_type_of(shape)).validate_python(table, strict=True)
    except ValidationError as error:
        raise _explained(error.errors()[0]["loc"], shape, path, prefix) from None


def _type_of(shape: Any) -> Any:
    from pydantic import with_config
    from typing_extensions import TypedDict

    if not isinstance(shape, Mapping):
        return shape
    types = {key: _type_of(inner) for key, inner in shape.items()}
    if "*" in types:
        return GenericAlias(dict, (str, types["*"]))
    return with_config(extra="forbid")(cast(Any, TypedDict)("Table", types, total=False))


def _explained(place: Iterable[str | int], shape: Any, path: Path, prefix: str) -> Refusal:
    for key in map(str, place):
        if not isinstance(shape, Mapping):
            break
        name = prefix + (key if re.fullmatch(r"[\w-]+", key) else f'"{key}"')
        if key not in shape and "*" not in shape:
            hint = closest(key, shape) or Message("config.keys", keys=[*shape])
            return Refusal.of("config.unknown_key", key=name, path=str(path), hint=hint)
        shape, prefix = shape.get(key, shape.get("*")), f"{name}."
    kind = dict if isinstance(shape, Mapping) else shape
    wanted = get_args(kind)[-1] if get_origin(kind) is Annotated else _MUST_BE[kind]
    return Refusal.of("config.must_be", key=prefix[:-1], path=str(path), wanted_value=wanted)


def closest(word: str, words: Iterable[str]) -> Message | None:
    close = difflib.get_close_matches(word, words, 1)
    return Message("common.closest", name=close[0]) if close else None
