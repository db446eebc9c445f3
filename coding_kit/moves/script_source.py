"""Where JavaScript, TypeScript, style sheets and the markup around them name another file."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_SCRIPTS = (".ts", ".tsx", ".mts", ".cts", ".js", ".jsx", ".mjs", ".cjs", ".mdx")
_STYLES = (".css", ".scss", ".sass", ".less")
_PAGES = (".html", ".htm")
SUFFIXES = (*_SCRIPTS, *_STYLES, *_PAGES, ".vue", ".svelte", ".astro")

_QUOTED = r"""["'`](?P<way>[^"'`\r\n]+)["'`]"""
_CALLS = (
    r"import|require|require\.resolve|import\.meta\.resolve|mock\.module|(?:vi|jest)\s*\."
    r"(?:(?:do|un|doUn|set)?[mM]ock|(?:import|require)(?:Actual|Mock)|\w+Module)"
)
_IMPORT = (
    rf"(?:(?<![\w$.@])(?:from|import|declare module|(?:{_CALLS})(?:<[^<>()\n]*>)?\s*\("
    r"|new URL\((?=[^()]{1,300}import\.meta\.url))"
    # The end of `vi.importActual<typeof import("./a")>(`.
    r"""|\)(?<=["']\))\s*>\()(?:\s|/\*[^*]*\*/)*+"""
)
_BLOCK_COMMENT = r"/\*(?s:.*?)\*/"
_SCRIPT = re.compile(
    rf"{_IMPORT}{_QUOTED}|(?P<comment>{_BLOCK_COMMENT}|//[^\r\n]*)"
    r"""|"(?:[^"\\\r\n]|\\.)*+"|'(?:[^'\\\r\n]|\\.)*+'|`(?:[^`\\]|\\(?s:.))*+`"""
    # A regular expression, which may hold a quote or the start of a comment.
    r"|[=(,:!&|?\[][ \t\r\n]*+/(?![/*])(?:[^/\\\[\r\n]|\\.|\[(?:[^\]\\\r\n]|\\.)*+\])++/"
)
_IN_COMMENT = re.compile(
    rf"(?:[{{<|] ?(?:typeof )?import\(|@import [^\n]*from |^/// *<reference path=){_QUOTED}"
)
_STYLE = re.compile(
    r"""(?:@(?:import|use|forward|reference|config)\s+(?:\(\w+\)\s*)?["']|\bfrom ["'](?=\.)"""
    r"""|\burl\(\s*["']?)(?P<way>[^"'()\r\n]*[^"'()\s])"""
)
_BLOCK = re.compile(r"(?s)<(script|style)\b[^<>]*>(.*?)</\1>|\A(---)(.*?)\n---")
_ATTRIBUTE = re.compile(rf"\s(src|href)={_QUOTED}")

_SUFFIX = re.compile(r"\.\w+(?:[?#]|$)")


class Specifier(NamedTuple):
    start: int
    # Without a query such as `?raw`.
    text: str
    # In a style sheet or a page, `a.png` means `./a.png`.
    is_url: bool


def specifiers(name: str, text: str) -> Iterator[Specifier]:
    if name.endswith(_SCRIPTS):
        yield from _in_script(text, 0, len(text))
    elif name.endswith(_STYLES):
        yield from (_specifier(found, is_url=True) for found in _STYLE.finditer(text))
    else:
        for block in _BLOCK.finditer(text):
            span = block.span(2 if block[1] else 4)
            if block[1] == "style":
                yield from (_specifier(each, is_url=True) for each in _STYLE.finditer(text, *span))
            else:
                yield from _in_script(text, *span)
        for found in _ATTRIBUTE.finditer(text):
            # A component's link leads to a route, as does one that names no file.
            if found[1] == "src" or (name.endswith(_PAGES) and _SUFFIX.search(found["way"])):
                yield _specifier(found, is_url=True)


def _in_script(text: str, start: int, end: int) -> Iterator[Specifier]:
    for token in _SCRIPT.finditer(text, start, end):
        if token["way"]:
            yield _specifier(token, is_url=token[0].startswith("new URL"))
        elif token["comment"]:
            for found in _IN_COMMENT.finditer(token[0]):
                yield _specifier(found, is_url=token[0].startswith("///"), offset=token.start())


def _specifier(found: re.Match[str], *, is_url: bool, offset: int = 0) -> Specifier:
    way = re.split(r"(?<!^)[?#]", found["way"])[0]
    return Specifier(offset + found.start("way"), way, is_url)
