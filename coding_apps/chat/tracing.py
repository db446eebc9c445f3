"""A line of the events protocol as `--trace` shows it, fit for a bug report."""

import json
from typing import Any

from coding_apps.chat.keys import Keys
from coding_kit.base import secrets
from coding_kit.base.replies import clip, count

_STRING_CHARS = 300
_DEEPEST = 8
# A secret that is split between two pieces would be recognised in neither.
_IN_PIECES = ("text", "reasoning")


def traced(message: Any, keys: Keys) -> str:
    if isinstance(message, dict) and message.get("type") in _IN_PIECES:
        length = count(len(str(message.get("text", ""))), "character")
        message = {"type": message["type"], "text": f"[{length}]"}
    if isinstance(message, dict):
        # It repeats a call's arguments without their names.
        message = {name: value for name, value in message.items() if name != "subject"}
    # Once more as a whole, for what only its name gives away: {"password": "hunter2"}.
    return secrets.redact(json.dumps(_redacted(message, keys, 0)))


def _redacted(value: Any, keys: Keys, depth: int) -> Any:
    if depth > _DEEPEST:
        return "…"
    if isinstance(value, dict):
        return {keys.clean(name): _redacted(item, keys, depth + 1) for name, item in value.items()}
    if isinstance(value, list):
        return [_redacted(item, keys, depth + 1) for item in value]
    if isinstance(value, str):
        return clip(secrets.redact(keys.clean(value)), _STRING_CHARS)
    return value
