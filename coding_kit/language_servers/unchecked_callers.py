"""The callers in which a server would report no error, whatever a function's change."""

import re
from collections.abc import Iterable, Mapping, Sequence

from coding_kit.base.text import split_lines
from coding_kit.language_servers.positions import Problem
from coding_kit.language_servers.server import Server
from coding_kit.language_servers.sources import Sources, lines_with, place_of_name
from coding_kit.structure.parse_results import SIGNATURE_CHARS
from coding_kit.structure.symbols import Symbol, symbols

# By language: files that hold its code, and that its server does not read.
EMBEDDING = {"TypeScript": (".vue", ".svelte", ".astro", ".mdx"), "Python": (".ipynb",)}

_UNTYPED = (".js", ".jsx", ".mjs", ".cjs")
# More than any call passes.
_REQUIRED = "".join(f"_probe{number}, " for number in range(30))


def blind_to(
    server: Server,
    sources: Sources,
    name: str,
    symbol: Symbol,
    users: Iterable[str],
    errors: Mapping[str, Sequence[Problem]],
) -> list[str]:
    """The callers with no more errors than `errors` when the function takes 30 more arguments.

    So it is behind a decorator that loses the signature, and in JavaScript that has no checking.
    """
    text = sources.text(name)
    lines = split_lines(text)
    alike = (s for s in symbols(name, text) or () if s.qualified_name == symbol.qualified_name)
    now = next(alike, None)
    place = now and place_of_name(name, now, lines)
    files = errors.keys() & users
    if not (now and place):
        untyped = (file for file in sorted(files) if file.endswith(_UNTYPED) and not errors[file])
        return [file for file in untyped if lines_with(symbol.name, sources.text(file))]
    if now.signature == symbol.signature and len(now.signature) < SIGNATURE_CHARS:
        return []
    line, start = lines[place.at.line], sources.index(place)
    is_decorated = any(
        each.lstrip()[:1] == "@" for each in lines[now.first_line - 1 : now.name_line]
    )
    files = {file for file in files if is_decorated or file.endswith(_UNTYPED)}
    opening = line.find("(", start) + 1
    if not files or not opening or server.row.language not in EMBEDDING or "class " in line[:start]:
        return []
    own = range(now.first_line - 1, now.last_line)
    call = re.compile(rf"(?<![\w$]){re.escape(symbol.name)}\s*(?:<[^()]*>)?\(")
    callers = [
        file
        for file in sorted(files)
        if any(
            call.search(row)
            for n, row in enumerate(sources.lines(file))
            if file != name or n not in own
        )
    ]
    lines[place.at.line] = line[:opening] + _REQUIRED + line[opening:]
    server.show({name: "\n".join(lines) + "\n"})
    probed = server.errors(callers)
    server.show({name: text})

    def outside(file: str, problems: Iterable[Problem]) -> set[Problem]:
        return {each for each in problems if file != name or each.at.line not in own}

    return [file for file in callers if outside(file, probed[file]) <= outside(file, errors[file])]
