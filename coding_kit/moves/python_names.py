"""Whether a renamed module can go by its new name in a file, rather than by `new as old`."""

import builtins
import re
from collections.abc import Container, Iterable

from coding_kit.moves.move import Break, base, mended
from coding_kit.moves.python_modules import module_of
from coding_kit.moves.python_source import code_of, is_rebound, statements, uses_of


def lenders(texts: Iterable[str], name: str) -> set[str]:
    """The last names of the modules from which these texts may take or patch `name`."""
    taken = re.compile(
        rf"""\b(\w++)(?:(?:\.|,\s*["']){name}\b|\s+import\s*(?:\*|(?:\([^)]*|.*)\b{name}\b))"""
    )
    found: set[str] = set()
    for text in texts:
        if names := set(taken.findall(text)):
            found |= names
            found.update(a for a, alias in re.findall(r"\b(\w++) as (\w+)", text) if alias in names)
    return found


def renamed(file: str, was: str, text: str, old: str, new: str, lent: Container[str]) -> str:
    """`text`, which is `was` with its imports mended, without the alias if that is sure to work."""
    code, before = code_of(text), code_of(was)
    found = statements(code)
    items = [i for s in found for i in s.items if (i.alias or i.name.partition(".")[0]) == old]
    # As an annotation, a doctest or `__all__` has it. The target of a patch is no variable.
    quoted = re.compile(rf"""(?<![\w./])(?<!patch\(["']){old}\.(?!py\b)\w""")
    if (
        base(file).startswith("__init__.")
        or base(module_of(file)) in lent
        or f"{old} as {old}" in before
        or ("__all__" in code and re.search(rf"""["']{old}["']""", text))
        or any(code[each.start()] == " " for each in quoted.finditer(text))
        or any(item.name != new for item in items)
        or is_rebound(code, found, old)
        # An import in a class makes an attribute.
        or (f".{old}" in code and re.search(rf"(?m)^[ \t].*{new} as {old}", code))
        or hasattr(builtins, new)
        or re.search(rf"(?<![\w.]){new}\b", before)
    ):
        return text
    spans = [(item.start, item.end) for item in items]
    spans += ((use.start(), use.start() + len(old)) for use in uses_of(code, found, old))
    return mended(text, (Break(*span, new) for span in spans))
