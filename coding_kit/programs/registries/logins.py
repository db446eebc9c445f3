"""Telling logins from the rest of a package manager's settings."""

import base64
import re
from collections.abc import Iterator
from urllib.parse import unquote

_WORDS = r"pass(?:word|wd|phrase)|token|secret|(?:api|private)_?key|auth(?:_key|ident|(?!or))"
# Matches a key or a variable by how it ends, so `always-auth` is the one name to except.
_NAME = rf"(?<!always-)(?:{_WORDS})s?"
_IN_ADDRESS = re.compile(r"""(?<=://)([^/\s"'<>]+)@""")
_ASSIGNED = re.compile(
    rf"""{_NAME}["']?(?:[ \t]*[=:>,][ \t]*(?:<<)?|[ \t]+value=|[ \t]+(?=["']))["']?([^\s"'<,}}]+)"""
    r"|(?<!\S)password[ \t]+([^\s=:]\S*)"
    # Bundler's, under a host's name.
    r"""|^BUNDLE_(?!MIRROR|BUILD|LOCAL|GEM__)\w+__\w+: *["']?([^\s"']+)""",
    re.IGNORECASE | re.MULTILINE,
)
# In a file whose format is not parsed, any of these keeps the file from commands.
_DOUBTFUL = re.compile(rf"{_WORDS}|authoriz|credential|bearer|cookie|header", re.IGNORECASE)
# Before an `@` with no password, anything shorter is a user's name.
_SHORTEST_TOKEN = 16


def is_named_like_one(name: str) -> bool:
    return bool(re.search(rf"{_NAME}$", name, re.IGNORECASE))


def values_in(text: str) -> Iterator[str]:
    for found in _ASSIGNED.finditer(text):
        value = found[found.lastindex or 0]
        if value not in ("true", "false") and not re.search(r"^[$%{[]|\(", value):
            yield value
    for login in _IN_ADDRESS.findall(text):
        user, _, password = login.partition(":")
        value = password or (user if len(user) >= _SHORTEST_TOKEN else "")
        if value and not value.startswith("$"):
            yield from (value, unquote(value))


def may_be_in(text: str) -> bool:
    settings = re.sub(r"(?m)^[ \t]*[#;].*|(?i:always-?auth)", "", text)
    return bool(_DOUBTFUL.search(settings)) or any(values_in(text))


def taken_from(address: str) -> tuple[str, dict[str, str]]:
    """The address without its login, and that login as headers."""
    found = _IN_ADDRESS.search(address)
    if not found:
        return address, {}
    user, _, password = found[1].partition(":")
    return _IN_ADDRESS.sub("", address), basic(unquote(user), unquote(password))


def basic(user: str, password: str) -> dict[str, str]:
    pair = f"{user}:{password}".encode(errors="surrogateescape")
    return {"authorization": "Basic " + base64.b64encode(pair).decode()}
