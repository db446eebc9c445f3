"""The settings of a dotenv file, in the spellings that its loaders for Node and Python share."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from coding_kit.base import secrets, text

# With no possessive repeat, which Python before 3.11.5 gets wrong around a group.
_SETTING = re.compile(
    r"""^[ \t]*(?P<spelling>(?:export[ \t]+)?(?P<name>[A-Za-z_][\w.-]*)(?:[ \t]*=[ \t]*|:[ \t]+)
    (?:(?P<quote>["'`])(?P<quoted>(?:\\.|(?!(?P=quote))[^\\])*)(?P=quote)(?=[ \t]*(?:\#|$))
      |(?P<bare>(?:[^\s\#]|(?<=\S)\#|[ \t]+(?=[^\s\#]))*)))""",
    re.MULTILINE | re.DOTALL | re.VERBOSE,
)
_REFERENCE = re.compile(r"(?<!\\)\$(?:\{(\w+)(?::?-([^}]*))?\}|([A-Za-z_]\w*))")
_KEY_BODY = re.compile(r"(?<=-----\n)(?:[A-Za-z0-9+/=]+\n)+")


@dataclass(frozen=True)
class Setting:
    name: str
    value: str
    # As in the file, without a comment.
    spelling: str
    # Whether `$NAME` in its value stands for another's.
    expands: bool = True

    @property
    def references(self) -> set[str]:
        found = _REFERENCE.findall(self.value) if self.expands else []
        return {braced or bare for braced, _, bare in found}


def parse(content: str) -> list[Setting]:
    """What is no setting is passed over. So is a line of an unquoted key that ends in `=`."""
    settings = []
    for found in _SETTING.finditer(_KEY_BODY.sub("", text.with_lf(content))):
        name, quote = found["name"], found["quote"]
        value = found["quoted"] if quote else found["bare"]
        if quote == '"':
            value = value.replace("\\n", "\n").replace('\\"', '"')
        if value.strip("=") or name.isupper() or not secrets.looks_random(name):
            settings.append(Setting(name, value, found["spelling"].rstrip(), quote != "'"))
    return settings


def secret_names(settings: Sequence[Setting], is_plain: Callable[[Setting], bool]) -> set[str]:
    """With those that are made of a secret, and so would be wrong without it."""
    names = {each.name for each in settings if not is_plain(each)}
    while more := {each.name for each in settings if each.references & names} - names:
        names |= more
    return names


def expanded(settings: Iterable[Setting], known: dict[str, str]) -> dict[str, str]:
    """The value of each name, as a loader would set it beside the variables `known`."""
    values: dict[str, str] = {}

    def meant(found: re.Match[str]) -> str:
        name = found[1] or found[3]
        return known.get(name) or values.get(name) or found[2] or ""

    for each in settings:
        values[each.name] = _REFERENCE.sub(meant, each.value) if each.expands else each.value
    return values
