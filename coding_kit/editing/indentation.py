"""Carry a replacement from the indentation that the search had to the one that the file has."""

import re
from collections import Counter
from itertools import pairwise

from coding_kit.editing.matching import BLANKS, indent_of

_TAB_COLUMNS = 4
_BLOCKS = (":", "{", ">", " do", " then")
_BRACKETS = ("(", "[")
_PYTHON_OPENER = re.compile(
    r"\s*(async\s+)?(def|class|if|elif|else|for|while|with|try|except|finally)\b.*:\s*$"
)
# After these, a line at the left edge may be the inside of a string.
_OPEN_STRING = re.compile(r"\"\"\"|'''|`|<<|\\$")
_INDENTED_SYNTAX = (".py", ".pyi", ".pyw", ".yml", ".yaml")
# Lines that may rightly stand left of the line before them.
_OUTDENTED = re.compile(r"\s*([])}#]|</|(else|elif|except|finally|case|default|end\w*|fi|done)\b)")

# For each line of a match: its indent in the search, and in the file.
_Pairs = list[tuple[str, str]]


def is_blank(line: str) -> bool:
    return not line.strip(BLANKS)


def _width(indent: str) -> int:
    return len(indent.expandtabs(_TAB_COLUMNS))


def lacks_margin(
    name: str, missing: str, search: list[str], replace: list[str], following: str
) -> bool:
    """Whether the later lines of a replacement lack `missing`, as its one-line search does.

    Such a search matches exactly, and an exact match is replaced byte for byte. So this is true
    only where the literal result can hardly be meant. `following` is the file's next line of text.
    """
    if len(replace) < 2 or is_blank(search[0]) or not all(map(is_blank, search[1:])):
        return False
    first, second = replace[0].rstrip(), replace[1]
    if is_blank(first) or is_blank(second):
        return False
    if _PYTHON_OPENER.match(first) or first.endswith(("(", "[", "{")):
        return _body_is_too_shallow(missing, replace)
    quoted = indent_of(search[0])
    if _OUTDENTED.match(second) or not indent_of(second) == quoted == indent_of(first):
        return False
    # The model quoted part of the indentation, and repeated that part on its new lines.
    return bool(quoted) or _cuts_block(name, search[0], replace, following)


def _body_is_too_shallow(missing: str, replace: list[str]) -> bool:
    """The model opened a block or bracket, and indented its body as if from the left edge."""
    own = indent_of(replace[0])
    if not _width(own) < _width(indent_of(replace[1])) <= _width(missing + own):
        return False
    closers = tuple(own + closer for closer in ")]}")
    closed = any(line.startswith(closers) for line in replace)
    return closed or bool(_PYTHON_OPENER.match(replace[0].rstrip()))


def _cuts_block(name: str, quoted: str, replace: list[str], following: str) -> bool:
    """The model added lines at the left edge, which cut the next or quoted one from its block."""
    first = replace[0].rstrip()
    if _OPEN_STRING.search(first) or not (name.endswith(_INDENTED_SYNTAX) or first.endswith(";")):
        return False
    if quoted in replace[1:]:
        return True
    last = next(line for line in reversed(replace) if not is_blank(line))
    opens_block = last.rstrip().endswith(_BLOCKS + _BRACKETS)
    return not opens_block and _width(indent_of(last)) < _width(indent_of(following))


def style_differs(lines: list[str], around: list[str]) -> str:
    """Words for new lines that are indented with the character that no line near them uses."""
    new, old = (
        {line[0] for line in side if line.startswith(("\t", "  ")) and not is_blank(line)}
        for side in (lines, around)
    )
    if len(new) != 1 or not old or new & old:
        return ""
    sent, used = ("tabs", "spaces") if "\t" in new else ("spaces", "tabs")
    return f"The new lines are indented with {sent}, as they were sent; those near them use {used}."


def _unit(lines: list[str], openers: tuple[str, ...]) -> int:
    """The columns by which these lines usually step in after an opener; 0 if they never do."""
    steps = Counter(
        _width(indent_of(inner)) - _width(indent_of(outer))
        for outer, inner in pairwise(line for line in lines if not is_blank(line))
        if outer.rstrip().endswith(openers)
    )
    return next((step for step, _ in steps.most_common() if 2 <= step <= 8), 0)


def _keeps_shape(pairs: _Pairs) -> bool:
    """Whether deeper in the search is deeper in the file, and level is level."""
    widths = sorted({(_width(quoted), _width(real)) for quoted, real in pairs})
    return all(one[0] < other[0] and one[1] < other[1] for one, other in pairwise(widths))


def refit(
    search: list[str],
    replace: list[str],
    matched: list[str],
    around: list[str],
    *,
    starts_line: bool,
) -> list[str] | None:
    """`replace` as the file would indent it, or None if its depths could mean several things.

    `matched` holds the file's line for each line of `search`, and `around` its neighbourhood.
    """
    pairs = [
        (indent_of(quoted), indent_of(real))
        for quoted, real in zip(search, matched, strict=True)
        if not is_blank(quoted)
    ]
    loose_first = not is_blank(search[0]) and (not starts_line or _only_first_is_short(pairs))
    skip = int(loose_first or is_blank(search[0]))
    head, rest = replace[:skip], replace[skip:]
    if loose_first:
        head = [_first_line(replace[0], *pairs.pop(0), starts_line=starts_line)]
    if not pairs:
        return head + rest
    if not _keeps_shape(pairs):
        fitted = _line_for_line(search[skip:], rest, matched[skip:])
    elif not loose_first and _is_at_depth(search, rest, matched, pairs):
        fitted = rest
    else:
        fitted = _Scale(pairs, rest, around).fitted(rest)
    return None if fitted is None else head + fitted


def _only_first_is_short(pairs: _Pairs) -> bool:
    """A model often starts a quote at the first word, and indents its other lines in full."""
    (first_quoted, first_real), *later = pairs
    if not later or _width(first_quoted) >= _width(first_real):
        return False
    if first_quoted and not any(quoted for quoted, _ in later):
        return False
    return all(_width(quoted) == _width(real) for quoted, real in later)


def _first_line(line: str, quoted: str, real: str, *, starts_line: bool) -> str:
    """The replacement's first line, where the search's first had `quoted` for the indent `real`."""
    if starts_line and _width(indent_of(line)) == _width(real):
        return real + line.lstrip(BLANKS)
    return real + line.removeprefix(quoted) if line else ""


def _is_at_depth(search: list[str], replace: list[str], matched: list[str], pairs: _Pairs) -> bool:
    """Whether only the search was off, and the replacement already stands where the file does."""
    quoted, real = pairs[0]
    indents = [indent_of(line) for line in replace if not is_blank(line)]
    if indents[:1] != [real] or quoted == real:
        return False
    # A first line that is a level deeper or shallower than the search's can be there by chance.
    # A misplaced line that both sides share, or a depth that only the search has, shows that.
    misplaced = {
        line
        for line, found in zip(search, matched, strict=True)
        if not is_blank(line) and indent_of(line) != indent_of(found)
    }
    only_quoted = {one for one, _ in pairs} - {other for _, other in pairs}
    shallowest = min(_width(other) for _, other in pairs)
    return misplaced.difference(matched).isdisjoint(replace) and not any(
        indent and indent in only_quoted and _width(indent) < shallowest for indent in indents
    )


def _line_for_line(search: list[str], replace: list[str], matched: list[str]) -> list[str] | None:
    """With no line added, removed or moved sideways, each can simply keep the file's depth."""
    quoted, wanted = ([(indent_of(x), is_blank(x)) for x in side] for side in (search, replace))
    if quoted != wanted:
        return None
    pairs = zip(matched, replace, strict=True)
    return [indent_of(real) + new.lstrip(BLANKS) for real, new in pairs]


class _Scale:
    """Turns any indent of the model's into the file's, from the pairs that the match gave."""

    def __init__(self, pairs: _Pairs, written: list[str], around: list[str]) -> None:
        self._known = {_width(quoted): real for quoted, real in pairs}
        self._quoted_tabs = any("\t" in quoted for quoted, _ in pairs)
        styles = [real for _, real in pairs if real] or list(filter(None, map(indent_of, around)))
        self._tabs = 2 * sum(indent[0] == "\t" for indent in styles) > len(styles)
        self._units = self._likeliest_units(written, around)
        # With one depth to go by in a two-space file, four spaces may be one level or two.
        unsure = len(self._known) == 1 and not (self._tabs or self._quoted_tabs)
        two_space = unsure and not _unit(written, _BLOCKS) and _unit(around, _BLOCKS) == 2
        self._readings = [(_TAB_COLUMNS, 2), (1, 1)] if two_space else [self._units]

    def _likeliest_units(self, written: list[str], around: list[str]) -> tuple[int, int]:
        """The columns of one level for the model and in the file, from the best evidence."""
        depths = sorted(self._known)
        own = _TAB_COLUMNS if self._quoted_tabs else _unit(written, _BLOCKS)
        real = _TAB_COLUMNS if self._tabs else _unit(around, _BLOCKS)
        if len(depths) > 1:
            return self._units_between_depths(own, real)
        if own and real:
            return own, real
        # If the search was not also moved sideways, its one depth is as many levels as the file's.
        levels = _width(self._known[depths[0]]) / real if real else 0
        if levels and depths[0] / levels == _TAB_COLUMNS:
            return _TAB_COLUMNS, real
        half_steps = any(_width(indent_of(line)) % 4 == 2 for line in written if not is_blank(line))
        if levels and depths[0] / levels == 2 and half_steps:
            return 2, real
        if self._tabs:
            return _unit(written, _BRACKETS) or _TAB_COLUMNS, real
        hanging = _unit(written, _BRACKETS), _unit(around, _BRACKETS)
        return hanging if all(hanging) else (1, 1)

    def _units_between_depths(self, own: int, real: int) -> tuple[int, int]:
        step, real_step = min(
            (deeper - depth, _width(self._known[deeper]) - _width(self._known[depth]))
            for depth, deeper in pairwise(sorted(self._known))
        )
        # The two lines may be several levels apart.
        for unit in (step * real // real_step, own, _TAB_COLUMNS):
            if unit and step % unit == 0 and real_step * unit % step == 0:
                return unit, real_step * unit // step
        return step, real_step

    def fitted(self, lines: list[str]) -> list[str] | None:
        fitted = []
        for line in lines:
            if (indent := "" if is_blank(line) else self._convert(indent_of(line))) is None:
                return None
            fitted.append(indent + line.lstrip(BLANKS))
        return fitted

    def _convert(self, indent: str) -> str | None:
        if self._tabs and "\t" in indent and not self._quoted_tabs:
            return indent
        width = _width(indent)
        if width >= min(self._known):
            return self._place(width, *self._units)
        # How far a line steps out decides which block it belongs to, so that is never guessed.
        places = {self._place(width, *units) for units in self._readings} - {None}
        return places.pop() if len(places) == 1 else None

    def _place(self, width: int, unit: int, real_unit: int) -> str | None:
        base = max((known for known in self._known if known <= width), default=min(self._known))
        real = self._known[base]
        if width == base:
            return real
        levels, spaces = divmod(width - base, unit)
        if self._tabs and levels > 0:
            return real + "\t" * levels + " " * spaces
        # What is no whole number of levels aligns with something above, so it is not scaled.
        columns = _width(real) + (width - base if spaces else levels * real_unit)
        if columns < 0:
            return None
        tabs = columns // _TAB_COLUMNS if self._tabs else 0
        return "\t" * tabs + " " * (columns - tabs * _TAB_COLUMNS)
