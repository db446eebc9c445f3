"""`read_file`'s outline of a file, and its reading of one definition."""

import re
from collections.abc import Sequence

from coding_kit.base import limits
from coding_kit.base.errors import Refusal
from coding_kit.base.replies import clip, count, printable, take_within
from coding_kit.base.text import count_lines, split_lines
from coding_kit.structure.languages import OUTLINED, language_of
from coding_kit.structure.symbols import Symbol, symbols

# The rest is for the heading and the notes.
_BUDGET = limits.REPLY_CHARS - 4_000
_LISTED_CHARS = 2_000
_VALUE_CHARS = 80


def show_outline(name: str, text: str) -> str:
    found = _symbols(name, text)
    heading = f"{printable(name)}: {count(count_lines(text), 'line')}"
    if not found:
        return f"{heading}, no definitions. start_line and end_line read any part of it."
    return f"{heading}\n{_outline(found, _BUDGET)}"


def show_symbol(name: str, text: str, symbol: str) -> str:
    found = _symbols(name, text)
    matches = _matches(found, symbol)
    if not matches:
        raise _not_found(printable(name), found, symbol)
    chosen = _meant(matches, symbol)
    if not chosen:
        return (
            f"{clip(symbol, 80)} matches {len(matches):,} definitions in {printable(name)}. "
            f"A qualified name or a line range reads one.\n{_listing(matches, _BUDGET)}"
        )
    reply = _bodies(name, text, found, chosen)
    others = [match for match in matches if match not in chosen]
    if others:
        reply += f"\nOf the same name:\n{_listing(others, _LISTED_CHARS)}"
    return reply


def _symbols(name: str, text: str) -> list[Symbol]:
    found = symbols(name, text)
    if found is not None:
        return found
    if language_of(name) in OUTLINED:
        raise Refusal.of("reading.tangled", name=printable(name))
    raise Refusal.of("reading.no_outline", name=printable(name), languages=OUTLINED)


def _span(symbol: Symbol) -> str:
    first, last = symbol.first_line, symbol.last_line
    return str(first) if first == last else f"{first}-{last}"


def _outline(found: Sequence[Symbol], budget: int) -> str:
    """Every symbol if that fits; else without values, then without the deepest levels."""
    top = min(symbol.depth for symbol in found)
    pairs = zip(found, [None, *found], strict=False)
    found = [symbol for symbol, above in pairs if not (above and _repeats(symbol, above))]
    definitions = [symbol for symbol in found if symbol.kind != "value"] or found
    depths = sorted({symbol.depth for symbol in definitions})[:4]
    levels = [[s for s in definitions if s.depth <= depth] for depth in reversed(depths)]
    for shown in (found, *levels):
        rows = take_within((_outline_row(symbol, top) for symbol in shown), budget)
        if len(rows) == len(shown):
            break
    if more := shown[len(rows) :]:
        way_on = "symbol reads any by name, and start_line reads on."
        rows.append(f"[{len(more):,} more from line {more[0].first_line}: {way_on}]")
    elif left_out := len(found) - len(shown):
        way_on = "symbol reads any by name, or a class with its members."
        rows.append(f"[{left_out:,} values or inner definitions are left out: {way_on}]")
    return "\n".join(rows)


def _repeats(symbol: Symbol, above: Symbol) -> bool:
    """As a value on the line of the symbol before it does, or a struct's tag after its typedef."""
    if symbol.kind == "value" and symbol.last_line == above.name_line:
        return True
    return (symbol.first_line, symbol.signature) == (above.first_line, above.signature)


def _outline_row(symbol: Symbol, top: int) -> str:
    signature = clip(symbol.signature, _VALUE_CHARS) if symbol.kind == "value" else symbol.signature
    return f"{'  ' * (symbol.depth - top)}{_span(symbol)} {signature}"


def listed(symbol: Symbol) -> str:
    return f"{_span(symbol)} {clip(symbol.qualified_name, 200)}: {symbol.signature}"


def _listing(matches: Sequence[Symbol], budget: int) -> str:
    rows = take_within(map(listed, matches), budget)
    if len(rows) < len(matches):
        rows.append(f"[{len(matches) - len(rows):,} more]")
    return "\n".join(rows)


def dotted(asked: str) -> str:
    """`Cart<T>::total`, `Cart#total`, `(c *Cart) total` and `def total()` in the one spelling."""
    bare = re.sub(r"^(?:(?:async|def|class|function|func|fn|fun|#+) +)+|\(\)$", "", asked.strip())
    bare = re.sub(r"^\((?:\w+ )?\*?(\w+)(?:\[[\w, ]*\])?\)[ .]", r"\1.", bare)
    return re.sub(r"(?:<[^<>]*>)?::|(?<=\w)(?:#|->(?=\w))", ".", bare)


def _matches(found: Sequence[Symbol], asked: str) -> list[Symbol]:
    def named(wanted: str) -> list[Symbol]:
        end = f".{wanted}"
        return [s for s in found if s.name == wanted or f".{s.qualified_name}".endswith(end)]

    return named(asked) or named(dotted(asked))


def _meant(matches: Sequence[Symbol], asked: str) -> list[Symbol]:
    """The definition asked for, with its overloads; none if the name leaves a choice."""
    real = [s for s in matches if s.kind in ("definition", "value")] or matches
    exact = [s for s in real if s.qualified_name in (asked, dotted(asked))]
    if exact:
        return exact
    # A constructor has the name of its class.
    outer = real[0].qualified_name
    if all(s.qualified_name in (outer, f"{outer}.{s.name}") for s in real):
        return [s for s in real if s.qualified_name == outer]
    return []


def _bodies(name: str, text: str, found: Sequence[Symbol], chosen: Sequence[Symbol]) -> str:
    lines = split_lines(text)
    numbers = sorted({n for s in chosen for n in range(s.first_line, s.last_line + 1)})
    spans = clip(", ".join(map(_span, chosen)), 200)
    heading = f"{printable(name)}: {clip(chosen[0].qualified_name, 200)}, "
    heading += f"{'lines' if len(numbers) > 1 else 'line'} {spans}"
    rows = take_within((_numbered(n, lines[n - 1]) for n in numbers), _BUDGET)
    if len(rows) == len(numbers):
        return "\n".join([heading, *rows])
    # The members of a long class say more than its next few hundred lines would.
    rows = take_within(rows, _BUDGET // 2)
    resume, last = numbers[len(rows)], numbers[-1]
    rows.append(f"[Cut. start_line={resume} end_line={last} reads the rest.]")
    members = [s for s in found if resume <= s.name_line <= last]
    if members:
        rows += ["The rest defines:", _outline(members, _BUDGET // 2)]
    return "\n".join([heading, *rows])


def _numbered(number: int, line: str) -> str:
    most = limits.READ_LINE_CHARS
    if len(line) > most:
        line = f"{line[:most]}… [start_line={number} start_column={most + 1} reads on]"
    return f"{number}|{line}"


def _not_found(name: str, found: Sequence[Symbol], asked: str) -> Refusal:
    from rapidfuzz import fuzz, process

    wanted = dotted(asked[:200]).rpartition(".")[2].lower()
    names = [symbol.name.lower() for symbol in found]
    close = process.extract(wanted, names, scorer=fuzz.WRatio, limit=5, score_cutoff=60)
    if not close:
        return Refusal.of("reading.undefined", name=name, symbol=clip(asked, 80))
    nearest = [found[index] for _, score, index in close if score >= close[0][1] - 15]
    rows = _listing(nearest, _LISTED_CHARS)
    return Refusal.of("reading.nearest", name=name, symbol=clip(asked, 80), quote=rows)
