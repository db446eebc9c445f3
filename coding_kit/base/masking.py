"""Put a mask in the place of each secret in a reply, and tell a mask from a file's own text."""

import hashlib
import os
import re
from collections.abc import Callable, Iterator, Mapping
from itertools import takewhile

from coding_kit.base import secrets
from coding_kit.base.secret_settings import Secret
from coding_kit.base.secrets import Span

_WORD_START = r"(?:(?<![^\W_])|(?<=\\[nrt]))"
MASK = re.compile(r"\[hidden [^\]\n]{1,60} #[0-9a-f]{4}\]")
# A shorter value counts only as a whole word. So much of a longer one counts by itself, since
# replies and programs cut long lines.
_PART_CHARS = 12
# Any such part holds one of the pieces of this length into which a text is cut.
_PIECE_CHARS = _PART_CHARS // 2
_PIECES = re.compile(f".{{{_PIECE_CHARS}}}", re.DOTALL)
_INDEXED_CHARS = 200_000
# As in Django's keys, which have too many signs for a long word to form.
_SIGNS = re.compile(r"\S*[!@#$%^&*(=+]\S*[!@#$%^&*)=+]\S*")
# So that a mask's tag says nothing of its secret.
_SALT = os.urandom(16)
# The secret of each mask that this process has shown.
_shown: dict[str, str] = {}
_MOST_SHOWN = 20_000


class Masker:
    """Knows the well-known shapes of keys, and these secrets, by their values."""

    def __init__(self, values: Mapping[str, Secret]) -> None:
        self.values = values
        self._pieces: dict[str, tuple[str, int]] = {}
        for value, secret in values.items():
            if secret.is_telling and _is_garbled(value) and len(self._pieces) < _INDEXED_CHARS:
                for at in range(len(value) - _PIECE_CHARS + 1):
                    self._pieces.setdefault(value[at : at + _PIECE_CHARS], (value, at))

    def masked(self, text: str) -> str:
        pieces, position = [], 0
        for start, end, name in self._joined(text):
            pieces += [text[position:start], _mask(name, text[start:end])]
            position = end
        return "".join([*pieces, text[position:]])

    def found_in(self, text: str) -> Iterator[Secret]:
        """The telling values that it holds whole, and the keys of a well-known shape."""
        for start, end, name in (*self._whole_values(text), *secrets.well_known(text)):
            if (
                secret := self.values.get(text[start:end], Secret(text[start:end], name))
            ).is_telling:
                yield secret

    def _joined(self, text: str) -> list[Span]:
        # Of two that overlap, a value's own name says more than its shape.
        spans = [*self._whole_values(text), *self._parts(text), *secrets.well_known(text)]
        joined: list[Span] = []
        for start, end, name in sorted(spans, key=lambda span: span[0]):
            if joined and start < joined[-1][1]:
                start, last, name = joined.pop()
                end = max(end, last)
            joined.append((start, end, name))
        return joined

    def _whole_values(self, text: str) -> Iterator[Span]:
        for secret in self.values.values():
            if secret.value in text:
                for found in re.finditer(_pattern(secret), text):
                    yield *found.span(1), secret.name

    def _parts(self, text: str) -> Iterator[Span]:
        pieces = _PIECES.findall(text) if self._pieces else []
        if self._pieces.keys().isdisjoint(pieces):
            return
        end = 0
        for number, piece in enumerate(pieces):
            if piece in self._pieces and (here := number * _PIECE_CHARS) >= end:
                value, at = self._pieces[piece]
                start = here - _shared(value[:at][::-1], text[max(0, here - at) : here][::-1])
                end = here + _shared(value[at:], text[here : here + len(value)])
                if end - start >= _PART_CHARS and _is_garbled(text[start:end]):
                    yield start, end, self.values[value].name


def unmasked(text: str, may_stand: Callable[[str], bool]) -> str:
    """With its secret in the place of each mask, if that may stand there."""

    def meant(mask: re.Match[str]) -> str:
        secret = _shown.get(mask[0])
        return secret if secret and may_stand(secret) else mask[0]

    return MASK.sub(meant, text)


def _pattern(secret: Secret) -> str:
    spelled = f"({re.escape(secret.value)})"
    if not secret.is_telling:
        # After its name, or as a URL's password.
        name = _WORD_START + re.escape(secret.name)
        lead = rf"(?:{name}(?:\W{{0,3}}[=:>,]\W{{0,3}}|\t)|://[^\s/:@]*:(?=[^\s/@]*@))"
        return rf"{lead}{spelled}(?![^\W_])"
    if len(secret.value) >= _PART_CHARS:
        return spelled
    return rf"{_WORD_START}{spelled}(?![^\W_])"


def _is_garbled(text: str) -> bool:
    return secrets.looks_random(text) or bool(_SIGNS.fullmatch(text[:100]))


def _shared(one: str, other: str) -> int:
    return len(list(takewhile(bool, map(str.__eq__, one, other))))


def _mask(name: str, secret: str) -> str:
    if len(_shown) > _MOST_SHOWN:
        _shown.clear()
    digest = _SALT + secret.encode(errors="replace")
    while True:
        digest = hashlib.sha256(digest).digest()
        mask = f"[hidden {name[:60]} #{digest[:2].hex()}]"
        if _shown.setdefault(mask, secret) == secret:
            return mask
