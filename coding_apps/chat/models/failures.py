"""What went wrong with a request, in the few kinds that call for different handling."""

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Literal

from coding_kit.base.errors import Refusal
from coding_kit.base.replies import clip

# A limit that lifts later than this is a spent quota, to a person waiting.
LONGEST_WAIT_SECONDS = 300

Kind = Literal["rate", "passing", "empty", "quota", "too_long", "key", "rejected", "final"]

_SPENT = re.compile(r"insufficient_quota|PerDay|limit: 0\b|insufficient (balance|credit)", re.I)
_TOO_LONG = re.compile(
    r"context[ _](length|window|size)|prompt is too long|exceeds the maximum number of tokens", re.I
)
# Gemini answers a bad key with 400 or 403.
_BAD_KEY = re.compile(r"API_KEY_\w+|API key (not valid|expired|was reported)")
_WAIT = re.compile(r'(?:"retryDelay": "|(?:try again|retry) in )((?:[\d.]+(?:ms|[hms]))+)', re.I)
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}


class Failure(Refusal):
    def __init__(self, kind: Kind, message: str, wait: float | None = None) -> None:
        super().__init__(message)
        self.kind, self.wait = kind, wait


def broken_stream() -> Failure:
    return Failure("passing", "The answer broke off before its end.")


def blocked(reason: str) -> Failure:
    return Failure("final", f"The provider withheld the answer ({reason}).")


def from_status(status: int, said: str, body: object, headers: Mapping[str, str]) -> Failure:
    """Sort an API's error. `said` is its message, and `body` all of it."""
    whole, said = f"{said} {json.dumps(body, default=str)}", " ".join(said.split())
    wait = _requested_wait(headers, whole)
    if status == 401 or (status in (400, 403) and _BAD_KEY.search(whole)):
        return Failure("key", f"The API refused the key ({status}): {said}")
    if status == 402 or (status == 429 and _SPENT.search(whole)):
        return Failure("quota", f"The quota is spent: {said}")
    if status == 429 and (wait or 0) > LONGEST_WAIT_SECONDS:
        return Failure("quota", f"The quota is spent for {(wait or 0) / 60:.0f} minutes: {said}")
    # A request that alone is over the limit for a minute gets through after no wait.
    if status == 429 and "request too large" not in said.lower():
        return Failure("rate", f"Rate limit: {said}", wait)
    if status in (413, 429) or _TOO_LONG.search(whole):
        return Failure("too_long", f"The conversation is too long for this model: {said}")
    if status in (408, 409) or status >= 500:
        wait = wait and min(wait, LONGEST_WAIT_SECONDS)
        return Failure("passing", f"The API failed ({status}): {clip(said, 2_000)}", wait)
    return Failure("rejected", f"The API refused the request ({status}): {said}")


def _requested_wait(headers: Mapping[str, str], body: str) -> float | None:
    for name, scale in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", value := headers.get(name, "")):
            return float(value) * scale
    with suppress(ValueError):
        date = parsedate_to_datetime(headers.get("retry-after", ""))
        return max(0, date.timestamp() - time.time())
    waits = [
        sum(float(n) * _SECONDS[unit] for n, unit in re.findall(r"(\d+\.?\d*)(ms|[hms])", span))
        for span in _WAIT.findall(body.lower())
    ]
    return max(waits, default=None)
