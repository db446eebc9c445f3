"""Calls that a model writes as its answer's text, in a form that its server does not know."""

import json
import re
from collections.abc import Collection
from typing import Any

_AROUND = re.compile(r"(?:\s|```(?:json|xml)?|</?(?:tool_call|tools|function_call)>)*")


def written_calls(text: str, tools: Collection[str]) -> list[tuple[str, Any]]:
    """Each call's name and arguments. None if the text holds anything else: it may only quote."""
    calls, decoder = [], json.JSONDecoder(strict=False, parse_constant=str)
    while text := _AROUND.sub("", text, count=1):
        try:
            found, end = decoder.raw_decode(text)
        except (ValueError, RecursionError):
            return []
        match found:
            case {"name": str(name), "arguments": given} | {"name": str(name), "parameters": given}:
                if name not in tools or len(found) > 2:
                    return []
            case _:
                return []
        calls.append((name, given))
        text = text[end:]
    return calls
