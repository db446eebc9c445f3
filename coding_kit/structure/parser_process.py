"""Run a parser in a child process.

Parsers are C code that holds the interpreter's lock and cannot be interrupted, and some texts make
one loop for ever, eat memory or overflow the stack.
"""

import threading
from collections.abc import Sized
from typing import Any

from coding_kit.structure.child import Child

_SECONDS = 2.0
_SECONDS_PER_CHAR = 2e-6
# A parser does not give back the memory that a long text took.
_RESTART_AFTER_CHARS = 1_000_000

_child = Child()


def start_early() -> None:
    """Have the process load while the caller does other work."""
    if _child.process is None:
        threading.Thread(target=start, daemon=True).start()


def start() -> None:
    if _child.process is None:
        run("python_symbols", "symbols", "")


def run(module: str, function: str, *texts: Sized) -> list[tuple[Any, ...]] | None:
    """`Child.run` for a function of this package."""
    seconds = _SECONDS + _SECONDS_PER_CHAR * sum(map(len, texts))
    rows = _child.run(f"{__package__}.{module}", function, texts, seconds)
    if max(map(len, texts)) > _RESTART_AFTER_CHARS:
        _child.stop()
    return rows
