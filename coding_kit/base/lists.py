"""The forms in which a model sends a list."""

import json
from collections.abc import Iterator
from typing import Any


def items_in(value: Any) -> Iterator[Any]:
    """Of a list argument. Models also send one item alone, and the list or each item as JSON."""
    items = _unpacked(value)
    return map(_unpacked, items if isinstance(items, list) else [items])


def _unpacked(value: Any) -> Any:
    try:
        return json.loads(value, strict=False) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return value


def strings_in(value: Any) -> list[Any]:
    """Likewise, but an item that looks like JSON stays text."""
    if isinstance(value, str) and value.lstrip().startswith("["):
        value = _unpacked(value)
    return value if isinstance(value, list) else [value] if value != "" else []
