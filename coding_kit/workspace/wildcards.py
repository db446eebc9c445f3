"""Git's wildcards as RE2 expressions, so that no pattern can freeze the server."""

import re
from contextlib import suppress
from typing import Generic, TypeVar

import re2

T = TypeVar("T")

_PATTERNS_PER_SET = 500
_TOKEN = re.compile(r"\\.|\*+/?|\[[!^]?+\]?+(?:\[:\w+:\]|\\.|[^\]])*+\]|.", re.DOTALL)
_CLASS_ITEM = re.compile(r"(\[:\w+:\])|\\?(.)(?:-\\?(.))?", re.DOTALL)
_NOT_IN_A_NAME = r"^/\x00"


def options(*, case_sensitive: bool) -> re2.Options:
    chosen = re2.Options()
    chosen.log_errors = False
    chosen.never_capture = True
    chosen.dot_nl = True
    chosen.case_sensitive = case_sensitive
    return chosen


class PatternList(Generic[T]):
    """Expressions, each with a value. The last that matches wins."""

    def __init__(self, rules: list[tuple[str, T]], *, case_sensitive: bool) -> None:
        self.values = [value for _, value in rules]
        self._sets: list[tuple[re2.Set, list[T]]] = []
        for start in range(0, len(rules), _PATTERNS_PER_SET):
            patterns, values = re2.Set.FullMatchSet(options(case_sensitive=case_sensitive)), []
            for source, value in rules[start : start + _PATTERNS_PER_SET]:
                # Git passes over a malformed pattern too.
                with suppress(re2.error):
                    patterns.Add(source.encode())
                    values.append(value)
            with suppress(re2.error):
                patterns.Compile()
                self._sets.insert(0, (patterns, values))

    def value_for(self, path: str) -> T | None:
        asked = path.encode("utf-8", "replace")
        for patterns, values in self._sets:
            if matched := patterns.Match(asked):
                return values[int(max(matched))]
        return None


def literal(text: str) -> str:
    return "".join(char if char.isalnum() else f"\\x{{{ord(char):x}}}" for char in text)


def _character_class(body: str) -> str:
    negated = body.startswith(("!", "^"))
    items = [
        named or literal(low) + (f"-{literal(high)}" if high > low else "")
        for named, low, high in _CLASS_ITEM.findall(body[1:] if negated else body)
    ]
    return f"[{_NOT_IN_A_NAME if negated else ''}{''.join(items)}]"


def placed(pattern: str, *, for_argument: bool = False) -> str:
    """In a file of patterns, one without a slash matches at any depth."""
    depth = "" if "/" in pattern else "(?:.*/)?"
    return depth + translate(pattern.removeprefix("/"), for_argument=for_argument)


def translate(pattern: str, *, for_argument: bool = False) -> str:
    """Git's wildcards. An argument also has `{a,b}`, and `[id]` there matches its own spelling."""
    parts, braces = [], 0
    for found in _TOKEN.finditer(pattern):
        token = found[0]
        if token[0] == "*":
            slash = "/" if token[-1] == "/" else ""
            starts_name = pattern[found.start() - 1 : found.start()] in ("", "/")
            if token.startswith("**") and starts_name and slash:
                parts.append("(?:.*/)?")
            elif token.startswith("**") and starts_name and found.end() == len(pattern):
                parts.append(".+")
            else:
                parts.append(f"[{_NOT_IN_A_NAME}]*{slash}")
        elif token == "?":
            parts.append(f"[{_NOT_IN_A_NAME}]")
        elif token[0] == "[" and len(token) > 1:
            choice = _character_class(token[1:-1])
            parts.append(f"(?:{choice}|{literal(token)})" if for_argument else choice)
        elif for_argument and (token == "{" or (braces and token in ",}")):
            braces += {"{": 1, ",": 0, "}": -1}[token]
            parts.append({"{": "(?:", ",": "|", "}": ")"}[token])
        else:
            parts.append(literal(token[-1]))
    return "".join(parts)
