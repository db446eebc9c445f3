"""Notice, from a server's own count of tokens, that it has read only part of a request."""

import re
from collections.abc import Iterator

from coding_apps.chat.models.base import Request

# A smaller count is a placeholder, or that of the tokens which missed a cache.
_LEAST_COUNT = 200
_WORD = re.compile(r"[^\W_]+")
_TOKENS_A_WORD = 0.95
# For a date in a template. A remote router can also change templates between requests.
_SLACK_TOKENS = 16
_REMOTE_SHARE = 0.85
# What is left of a request that was cut to fill a window exactly.
_FULL_WINDOWS = {2**power - spare for power in range(11, 21) for spare in (0, 1)}


class Counts:
    """A word takes about a token or more, and a request no fewer than its beginning did."""

    def __init__(self, *, is_local: bool) -> None:
        self._share = 1 if is_local else _REMOTE_SHARE
        # The last request that was read whole, and by how much its count exceeded its words.
        self._texts: list[str] = []
        self._surplus = 0.0
        self.highest = 0

    def is_short(self, request: Request, count: int) -> bool:
        if count < _LEAST_COUNT:
            return False
        texts = list(_texts(request))
        least = sum(len(_WORD.findall(text)) for text in texts) * _TOKENS_A_WORD
        known = self._surplus if texts[: len(self._texts)] == self._texts else 0
        if count + _SLACK_TOKENS < (least + known) * self._share or count in _FULL_WINDOWS:
            return True
        # A template may leave out the reasoning of earlier turns.
        reasoning = sum(len(one.reasoning.encode(errors="replace")) for one in request.messages)
        self._texts, self._surplus = texts, max(known, count - least - reasoning / 2)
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
