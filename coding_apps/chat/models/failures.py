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

Kind = Literal[
    "rate", "passing", "loading", "empty", "quota", "too_long", "key", "rejected", "final"
]

_SPENT = re.compile(r"insufficient_quota|PerDay|limit: 0\b|insufficient (balance|credit)", re.I)
_TOO_LONG = re.compile(
    r"context[ _](length|window|size)|prompt is too long|exceeds the maximum number of tokens"
    r"|n_keep.*n_ctx",
    re.I,
)
# How each server names its limit, in an error about a request that was over it.
_LIMIT = re.compile(
    r"(?:n_ctx|context (?:length|size|window)(?: is| of(?: only)?)?|tokens allowed|Limit"
    r'|tokens >)[":( ]+(\d{4,})'
)
_TOKENS_A_MINUTE = re.compile(r'InputTokens\w*PerMinute(?:[^{}]|\{[^{}]*\})*?"quotaValue": "?(\d+)')
_LOADING = re.compile("loading model|model is (still )?loading", re.I)
_NO_TOOLS = re.compile("does not support tools|tools param requires|enable-auto-tool-choice", re.I)
# Gemini answers a bad key with 400 or 403.
_BAD_KEY = re.compile(r"API_KEY_\w+|API key (not valid|expired|was reported)")
_WAIT = re.compile(r'(?:"retryDelay": "|(?:try again|retry) in )((?:[\d.]+(?:ms|[hms]))+)', re.I)
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}


class Failure(Refusal):
    def __init__(self, kind: Kind, message: str, wait: float | None = None, limit: int = 0) -> None:
        """`limit` is the most tokens that a request may have, if the error tells."""
        super().__init__(message)
        self.kind, self.wait, self.limit = kind, wait, limit


def too_long(said: str, limit: int = 0) -> Failure:
    return Failure("too_long", f"The conversation is too long for this model: {said}", limit=limit)


def no_tools(cause: str, fix: str) -> Failure:
    return Failure("final", f"{cause} Without tools a model can only make its answers up. {fix}")


def broken_stream() -> Failure:
    return Failure("passing", "The answer broke off before its end.")


def blocked(reason: str) -> Failure:
    return Failure("final", f"The provider withheld the answer ({reason}).")


def from_body(status: int, body: object, headers: Mapping[str, str]) -> Failure:
    """For an error in any of the shapes that compatible servers give it."""
    body = body[0] if isinstance(body, list) and body else body
    inner = body.get("error", body) if isinstance(body, dict) else body
    said = inner.get("message") if isinstance(inner, dict) else inner
    return from_status(status, str(said or body), body, headers)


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
        return Failure("rate", f"Rate limit: {said}", wait, _number(_TOKENS_A_MINUTE, whole))
    if status in (413, 429) or _TOO_LONG.search(whole):
        return too_long(said, _number(_LIMIT, whole))
    if _NO_TOOLS.search(said):
        return no_tools(f"The server takes no tools: {said}.", "Change that, or the model.")
    if status == 503 and _LOADING.search(said):
        return Failure("loading", "The server is still loading its model.")
    if status in (408, 409) or status >= 500:
        wait = wait and min(wait, LONGEST_WAIT_SECONDS)
        return Failure("passing", f"The API failed ({status}): {clip(said, 2_000)}", wait)
    fix = " --api-family responses does that." if "use /v1/responses" in said else ""
    return Failure("rejected", f"The API refused the request ({status}): {said}{fix}")


def _number(pattern: re.Pattern[str], text: str) -> int:
    return int(found[1]) if (found := pattern.search(text)) else 0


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
