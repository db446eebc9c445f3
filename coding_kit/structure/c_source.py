"""C and C++ as they stand before the preprocessor, which no grammar reads well."""

import re

from coding_kit.structure.newer_syntax import covered
from coding_kit.structure.parse_results import Fault

_MACRO = rb"(?:[A-Z_][A-Z0-9_]{2,}+|__\w++)(?!\w)"
_ARGUMENTS = rb"(?: ?\((?:[^()\n;]|\((?:[^()\n;]|\([^()\n;]*\))*\))*\))?"
_DECORATION = rb"(?:_*[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+_*|[A-Z]{2,}(?:API|EXPORT|EXTERN))(?!\w)"
_MACROS = re.compile(
    b"|".join(
        [
            # class EXPORT Cart {
            rb"\b(?:class|struct) +(%b%b)(?=\s+(?!final\b)\w[\w:]*\s*(?:final\s*)?[:{])"
            % (_MACRO, _ARGUMENTS),
            # namespace std VISIBILITY(default)
            rb"\bnamespace \w+ +(%b%b)" % (_MACRO, _ARGUMENTS),
            # int total(void) __THROW __nonnull((1));
            rb"\)(?: const)?((?:\s+(?:%b|__\w+)%b){1,8})(?=\s*(?:\{|;|= 0;|:\s))"
            % (_DECORATION, _ARGUMENTS),
            # Q_OBJECT or __BEGIN_DECLS, on a line of its own
            rb"^[ \t]*+((?:%b|__\w++(?=\())%b)[ \t]*$(?!\s*[{}(),;=|.])"
            % (_DECORATION, _ARGUMENTS),
            # EXPORT int total(
            rb"^[ \t]*+(?:(?:static|inline|extern) +)*(%b)(?= +[a-zA-Z_][\w:<>]*[ *&]+\w)"
            % _DECORATION,
        ]
    ),
    re.MULTILINE,
)

_TOKEN = re.compile(
    r"""
    (?P<bracket>[()\[\]{}])
    | //(?:\\\n|[^\n])*
    | /\*.*?\*/ | (?P<comment>/\*)
    | ^[ \t]*+\#[ \t]*(?P<directive>\w*)
      (?P<rest>(?:\\\n|"(?:\\.|[^"\\\n])*"|//[^\n]*|/(?!\*)|[^\n/]|/\*(?:[^*]|\*(?!/))*\*/)*)
    | R"(?P<mark>[^\s()\\]{0,16})\(.*?\)(?P=mark)"
    | "(?:\\.|[^"\\\n])*" | (?P<string>")
    | \b\d[\w']* | '(?:\\.|[^'\\\n])*'
    """,
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)


def without_macros(source: bytes) -> bytes:
    """Blank the macros that decorate declarations. Every offset and line stays as it was."""
    return _MACROS.sub(lambda found: covered(b" ", found), source)


def first_branches(source: bytes) -> bytes:
    """Blank every `#if` line and `#else` branch, for a text in which they cut across the syntax."""
    lines = source.split(b"\n")
    skipping: list[bool] = []
    in_directive = False
    for number, line in enumerate(lines):
        found = re.match(rb"\s*#\s*(if|el|endif)", line)
        if found:
            in_directive = True
            if found[1] == b"if":
                skipping.append(False)
            else:
                skipping[-1:] = [True] if found[1] == b"el" else []
        if in_directive or True in skipping:
            lines[number] = b" " * len(line)
        in_directive = in_directive and line.endswith(b"\\")
    return b"\n".join(lines)


def tokens(text: str, *, first_branch: bool) -> list[tuple[int, str] | Fault]:
    """Each bracket with its line, along the first or else the last branch of every `#if`."""
    found: list[tuple[int, str] | Fault] = []
    # For each open `#if`: its line, where its tokens start, and where its kept branch ends.
    conditions: list[tuple[int, int, int | None]] = []
    line, position = 1, 0
    for token in _TOKEN.finditer(text):
        line += text.count("\n", position, token.start())
        position = token.start()
        directive = token["directive"] or ""
        if token["bracket"]:
            found.append((line, token["bracket"]))
        elif token["comment"]:
            found.append(Fault(line, "unclosed", "/*"))
            return found
        elif token["string"]:
            found.append(Fault(line, "string"))
        elif directive.startswith("if"):
            never = token["rest"].split()[:1] == ["0"]
            conditions.append((line, len(found), -1 if never else None))
        elif directive.startswith(("el", "endif")):
            if not conditions:
                return [Fault(line, "no_if", directive)]
            opened, start, end = conditions.pop()
            if end == -1 or (directive != "endif" and not first_branch):
                del found[start:]
                end = None
            elif end is None:
                end = len(found)
            else:
                del found[end:]
            if directive != "endif":
                conditions.append((opened, start, end))
    if conditions:
        found.append(Fault(conditions[-1][0], "no_endif"))
    return found
