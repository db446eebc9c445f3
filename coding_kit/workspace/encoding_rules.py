"""The encodings that a `.gitattributes` or an `.editorconfig` file names."""

import re
from collections.abc import Iterator
from functools import lru_cache

from coding_kit.base import text
from coding_kit.workspace.wildcards import PatternList, placed

_ATTRIBUTES = re.compile(r'\s*(?:"([^"]*)"|(\S+))(.*)')
_ENCODING_ATTRIBUTE = re.compile(r"\s[-!]?(working-tree-)?encoding(?:=(\S*))?(?!\S)")
_PAIR = re.compile(r"""\s*(\w+)\s*[=:]\s*["']?([^\s"';#]*)""")
_SECTION = re.compile(r"\s*\[(.*)\]")


class EncodingRules(PatternList[str]):
    def __init__(self, kind: str, content: bytes) -> None:
        lines = text.split_lines((text.decode(content) or ("",))[0])
        is_git = kind == ".gitattributes"
        pairs = () if is_git else filter(None, map(_PAIR.match, lines))
        self.is_root = any((pair[1].lower(), pair[2].lower()) == ("root", "true") for pair in pairs)
        rules = _attribute_rules(lines) if is_git else _section_rules(lines)
        super().__init__([*rules], case_sensitive=True)


parse = lru_cache(maxsize=256)(EncodingRules)


def _attribute_rules(lines: list[str]) -> Iterator[tuple[str, str]]:
    """Git converts by `working-tree-encoding`. Its viewers read `encoding`."""
    for line in filter(None, map(_ATTRIBUTES.match, lines)):
        pattern, named = line[1] or line[2] or "#", _ENCODING_ATTRIBUTE.findall(line[3])
        if named and not pattern.startswith("#"):
            yield placed(pattern), max(named)[1]


def _section_rules(lines: list[str]) -> Iterator[tuple[str, str]]:
    pattern = ""
    for line in lines:
        if section := _SECTION.match(line):
            pattern = section[1]
        elif pattern and (pair := _PAIR.match(line)) and pair[1].lower() == "charset":
            # Here `**.js` crosses folders too.
            yield placed(re.sub(r"\*\*(?=[^/*])", "**/*", pattern), for_argument=True), pair[2]
