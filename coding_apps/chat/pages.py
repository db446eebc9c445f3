"""Text that is too long for the model's window, given a page at a time."""

import hashlib
from collections.abc import Callable

from coding_apps.chat.conversation import CHARS_PER_TOKEN
from coding_kit.base import limits
from coding_kit.base.errors import Refusal
from coding_kit.base.replies import clip

_MARK_BYTES = 70
_NOTES_CHARS = 200
_LEAST_BYTES = 60


def page_chars(tokens: int) -> int:
    """For a tool that pages by itself, so that its page and the notes after it fit in `tokens`."""
    return min(max(tokens * CHARS_PER_TOKEN - _NOTES_CHARS, _NOTES_CHARS), limits.PAGE_CHARS)


class Pages:
    """Keeps what it leaves out, for `read_more`, while the chat is open."""

    def __init__(self, clean: Callable[[str], str]) -> None:
        # It comes before the cut, which could split a key.
        self._clean = clean
        self._rests: dict[str, tuple[bytes, int, int]] = {}

    @property
    def has_more(self) -> bool:
        return bool(self._rests)

    def fit(self, text: str, tokens: int) -> str:
        """The text, or else its start and its end, where verdicts and notes are."""
        text = self._clean(text)
        data = text.encode()
        if len(data) <= max(tokens * CHARS_PER_TOKEN, _MARK_BYTES + _LEAST_BYTES):
            return text
        room = _room(tokens)
        stop = _boundary(data, len(data) - room // 4, room // 8)
        return f"{self._page(data, 0, stop, room - (len(data) - stop))}\n{data[stop:].decode()}"

    def more(self, id: str, tokens: int) -> str:
        if not (rest := self._rests.get(id.strip())):
            raise Refusal(
                f"No text is kept as {clip(id, 20)}. A cut names its id, which lasts until the "
                "chat is closed; the first call gives the text again."
            )
        return self._page(*rest, _room(tokens))

    def _page(self, data: bytes, start: int, stop: int, room: int) -> str:
        if stop - start <= room:
            return data[start:stop].decode()
        end = _boundary(data, start + room, -room // 4)
        # By content, so that the system prompt stays the same, and no old id names a new text.
        id = hashlib.sha256(b"%d %d %b" % (end, stop, data)).hexdigest()[:8]
        self._rests[id] = data, end, stop
        page = data[start:end].decode().removesuffix("\n")
        return f"{page}\n[{stop - end:,} bytes left out; read_more id={id} shows them]"


def _room(tokens: int) -> int:
    return max(tokens * CHARS_PER_TOKEN - _MARK_BYTES, _LEAST_BYTES)


def _boundary(data: bytes, at: int, reach: int) -> int:
    """The start of a line within `reach` of `at`, before or after it; or else of a character."""
    found = data.find(b"\n", at, at + reach) if reach > 0 else data.rfind(b"\n", at + reach, at)
    if found >= 0:
        return found + 1
    while data[at] & 0xC0 == 0x80:
        at -= 1
    return at
