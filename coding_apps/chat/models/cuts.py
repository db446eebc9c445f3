"""Notice, from a server's own count of tokens, that it has read only part of a request."""

import json
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from coding_apps.chat.models.base import Request

# A smaller count is a placeholder, or that of the tokens which missed a cache.
_LEAST_COUNT = 200
_TOLERANCE = 0.95
_WORD = re.compile(r"[^\W_]+")


class Counts:
    """No tokenizer spends under a token on a word, or fewer on a request than on its beginning."""

    def __init__(self) -> None:
        # The last request that was read whole, and by how much its count exceeded its words.
        self._texts: list[str] = []
        self._surplus = 0
        self.highest = 0

    def is_short(self, request: "Request", count: int) -> bool:
        if count < _LEAST_COUNT:
            return False
        texts = list(_texts(request))
        words = sum(len(_WORD.findall(text)) for text in texts)
        known = self._surplus if texts[: len(self._texts)] == self._texts else 0
        if count < (words + known) * _TOLERANCE:
            return True
        # A template may leave out the reasoning of earlier turns.
        reasoning = sum(len(json.dumps(one.native)) for one in request.messages if one.native)
        self._texts, self._surplus = texts, max(known, count - words - reasoning // 2)
        self.highest = max(self.highest, count)
        return False


def _texts(request: "Request") -> Iterator[str]:
    """What every chat template shows the model."""
    yield request.system
    for tool in request.tools:
        yield f"{tool.name} {tool.description} {' '.join(tool.schema.get('properties', ()))}"
    for message in request.messages:
        # Some templates drop the text that came with a call.
        yield "" if message.calls else message.content
        for call in message.calls:
            yield f"{call.arguments} {call.result}"
