"""What the server says, as a kind and fields. It is worded only when it is shown.

The kind `path.hidden` is the entry `hidden` of `catalogue/en/path.toml`, and of each other
language's file of that name. An entry is a format string, with these additions:

    {n:file|files}     the first word for a number or a list of one, else the second
    {n:size}           a number of bytes, as `1.2 KB`; in full if a smaller one would read the same
    {names}            a list, joined by commas; or by `:clauses`, `:sentences` or `:lines`

A field that is a message is worded in the same language. Every other field is shown as it is.
"""

import functools
import string
import tomllib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from coding_kit.base.replies import clip, printable, size

LANGUAGES = ("en", "zh-CN")
CATALOGUE = Path(__file__).with_name("catalogue")

Field: TypeAlias = "str | int | float | Message | Sequence[Field] | None"


class Message:
    """A value. `str` gives the English, which is what a model reads."""

    __slots__ = ("_as_stored", "fields", "kind")

    def __init__(self, kind: str, /, **fields: Field) -> None:
        self.kind = kind
        self.fields: Mapping[str, Any] = fields
        self._as_stored: str | None = None

    def __str__(self) -> str:
        return self.worded("en")

    def __repr__(self) -> str:
        return f"Message({self.kind!r}, **{self.fields!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Message) and _plain(self) == _plain(other)

    def __hash__(self) -> int:
        return hash(self.kind)

    def worded(self, language: str) -> str:
        return self._worded(_Wording(language, self))

    def _worded(self, wording: "_Wording") -> str:
        try:
            return wording.vformat(entry(self.kind, wording.language), (), self.fields)
        except (KeyError, TypeError, ValueError):
            if self._as_stored is None:
                raise
            return self._as_stored

    def with_texts(self, change: Callable[[str], str]) -> "Message":
        """The same, with each text in its fields changed, as by a mask."""
        return Message(self.kind, **{k: _changed(v, change) for k, v in self.fields.items()})

    def for_storing(self, mask: Callable[[str], str]) -> "Message":
        """Without a word that was cut short, since a mask knows a secret only whole."""

        def safe(text: str) -> str:
            words = clip(mask(text).partition("\n")[0], 600).split(" ")
            return printable(" ".join("…" if word.endswith("…") else word for word in words))

        return self.with_texts(safe)

    def stored(self) -> dict[str, Any]:
        """For JSON. A later release that has dropped or changed the kind shows the English."""
        return {**_plain(self), "english": str(self)}

    @staticmethod
    def load(stored: Mapping[str, Any]) -> "Message":
        fields = {name: _loaded(value) for name, value in stored["fields"].items()}
        message = Message(stored["kind"], **fields)
        message._as_stored = stored.get("english")
        return message


def for_json(value: object) -> Any:
    """As `default` of `json.dumps`, for dataclasses that may hold messages."""
    return value.stored() if isinstance(value, Message) else vars(value)


def verbatim(text: str) -> Message:
    """Words that are not ours to translate, such as another program's."""
    return Message("common.verbatim", text=text)


def sentences(*parts: Message | None) -> Message:
    found = [part for part in parts if part]
    return found[0] if len(found) == 1 else Message("common.sentences", parts=found)


def listed(items: Sequence[Field], most: int = 10, *, of: int = 0) -> Message:
    """`a, b, c`, or `a, b and 7 more`. `of` is how many there are, if not all are given."""
    shown = [*items[:most]]
    if left := (of or len(items)) - len(shown):
        return Message("common.cut_list", items=shown, n=left)
    return Message("common.list", items=shown)


def entry(kind: str, language: str) -> str:
    topic, _, name = kind.partition(".")
    return _topic(topic, language)[name]


@functools.cache
def _topic(topic: str, language: str) -> dict[str, str]:
    try:
        return tomllib.loads((CATALOGUE / language / f"{topic}.toml").read_text("utf-8"))
    except FileNotFoundError:
        return {}


class _Wording(string.Formatter):
    def __init__(self, language: str, whole: Message) -> None:
        self.language, self._whole = language, whole

    @functools.cached_property
    def _least(self) -> dict[str, int]:
        """For each rounded size, the least number of the whole message that would read so."""
        return {size(n): n for n in sorted(_numbers_in(self._whole), reverse=True)}

    def format_field(self, value: Any, format_spec: str) -> str:
        if "|" in format_spec:
            number = len(value) if isinstance(value, list | tuple) else value
            return format_spec.split("|")[number != 1]
        if format_spec == "size":
            is_rounded = value > 999 and self._least.get(size(value), value) == value
            value, format_spec = size(value) if is_rounded else Message("common.bytes", n=value), ""
        if isinstance(value, Message):
            return value._worded(self)
        if isinstance(value, list | tuple):
            joint = entry(f"joints.{format_spec or 'items'}", self.language)
            return joint.join(self.format_field(each, "") for each in value)
        return "" if value is None else format(value, format_spec)


def _numbers_in(value: Any) -> Iterator[int]:
    if isinstance(value, Message):
        value = [*value.fields.values()]
    if isinstance(value, int):
        yield value
    for each in value if isinstance(value, list | tuple) else ():
        yield from _numbers_in(each)


def _changed(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, list | tuple):
        return [_changed(each, change) for each in value]
    if isinstance(value, Message):
        return value.with_texts(change)
    return change(value) if isinstance(value, str) else value


def _plain(value: Any) -> Any:
    if isinstance(value, Message):
        return {"kind": value.kind, "fields": {k: _plain(v) for k, v in value.fields.items()}}
    return [*map(_plain, value)] if isinstance(value, list | tuple) else value


def _loaded(value: Any) -> Any:
    if isinstance(value, dict):
        return Message.load(value)
    return [*map(_loaded, value)] if isinstance(value, list) else value
