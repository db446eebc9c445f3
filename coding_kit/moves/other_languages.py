"""Imports in the languages that are not resolved, told from the look of a line."""

import re

from coding_kit.moves.move import Move, base, parent

# Files of one row import each other.
_FAMILIES = (
    ".go",
    ".rs",
    ".dart",
    ".java .kt .kts .scala .groovy",
    ".c .h .cc .cpp .cxx .hh .hpp .m .mm",
    ".rb .rake",
    ".php",
    ".lua",
    ".sh .bash",
    ".proto",
)
_LEAD = (
    r"^\s*(?:pub(?:\(\w+\))? |# *|local \w+ = )?"
    r"(?:import|export|part|use|mod|include|include_once|require|require_\w+|source)\b.*"
)


def importing(move: Move) -> tuple[tuple[str, ...], str]:
    """The suffixes of the files that may import what moves, and a pattern for such a line."""
    own = {"." + file.rpartition(".")[2] for file in move.moving}
    suffixes = [each for row in _FAMILIES if own & {*row.split()} for each in row.split()]
    word = re.escape(move.stem)
    pattern = rf"{_LEAD}\b{word}\b"
    if ".go" in own and move.is_folder:
        pattern += rf'|^\s*(?:[\w.]+ )?"[^" ]*/{word}(?:/[^" ]*)?"$'
    elif ".go" in own:
        # Its package is its folder.
        if parent(move.old) == parent(move.new):
            return (), ""
        pattern = rf'^\s*(?:import )?(?:[\w.]+ )?"[^" ]*/{re.escape(base(parent(move.old)))}"$'
    if ".py" in own:
        suffixes.append(".ipynb")
        pattern += rf"|^\s*from [\w.]*\b{word}\b|^\s*from \S+ import .*\b{word}\b"
    return tuple(suffixes), pattern
