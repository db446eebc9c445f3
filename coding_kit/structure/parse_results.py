"""What the parsers find. Lines count from 1."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from typing import Literal, NamedTuple, TypeVar

# value: a constant, variable or field. declaration: a prototype or an overload's signature.
# extension: a block under a name that is defined elsewhere: `impl`, `namespace`, `describe`.
SymbolKind = Literal["definition", "value", "declaration", "extension"]

SIGNATURE_CHARS = 200

T = TypeVar("T")


class Symbol(NamedTuple):
    name: str
    qualified_name: str
    signature: str
    # With its decorators and the comment above it.
    first_line: int
    name_line: int
    last_line: int
    depth: int
    kind: SymbolKind


class Fault(NamedTuple):
    line: int
    # Names an entry `syntax.fault_…`, of which `text` is the field; or with `said`, that is all.
    # It is no Message, which the parsers' process would take longer to import than to parse a file.
    kind: str
    text: str = ""
    # False where a macro, or a grammar that lags behind its language, may be the cause.
    certain: bool = True
    # Set where the parser can say only that the fault lies somewhere from `line` to here.
    last_line: int = 0


def unpaired(
    found: Iterable[T], key: Callable[[T], Hashable], known: Iterable[Hashable]
) -> list[T]:
    """The errors that are left once each known key has accounted for one."""
    spare, left = Counter(known), []
    for error in found:
        spare[key(error)] -= 1
        if spare[key(error)] < 0:
            left.append(error)
    return left


def one_line(header: str) -> str:
    """A definition's header as a signature."""
    line = " ".join(header[: 8 * SIGNATURE_CHARS].split())
    if "\n" in header:
        line = line.replace("( ", "(").replace(", )", ")").replace(" )", ")")
    return line if len(line) <= SIGNATURE_CHARS else line[: SIGNATURE_CHARS - 1] + "…"
