"""Where strings, configs and docs still name the old place. They are listed, and never changed."""

import posixpath
import re
from collections.abc import Iterator

from coding_kit.journal.changes import is_under
from coding_kit.moves import python_modules, python_source
from coding_kit.moves.move import Move, above, base, joined, parent
from coding_kit.moves.python_modules import Modules, dotted, module_of

_BEFORE_NAME = re.compile(r"(?:[\w.@~$-]{0,100}[/\\]){0,30}\Z")
_OWN_PLACE = re.compile(r"__file__|__dirname|__filename|import\.meta\.(?:dirname|filename)")
_RELATIVE = re.compile(r"""(?<=["'`(=\s])\.\.?/[\w./@-]*""")


def stem_of(move: Move) -> str:
    name = base(move.old)
    return name if move.is_folder else posixpath.splitext(name.removesuffix(".d.ts"))[0]


class Mentions:
    def __init__(self, move: Move, modules: Modules | None) -> None:
        self._move, self._stem = move, stem_of(move)
        self._word = re.compile(rf"{re.escape(self._stem)}(?![\w-])((?:\.\w+)*)(/[\w./-]*)?")
        self._folders = {
            up for folder in set(map(parent, move.after)) for up in above(folder + "/")
        }
        self._stems = {posixpath.splitext(file)[0] for file in move.after}
        self._dotted = _dotted_pattern(move, modules) if modules else None

    def offsets(self, file: str, text: str) -> Iterator[int]:
        """`file` is a path before the move, and `text` its mended text."""
        found = [*self._paths(file, text), *self._own_ways(file, text)]
        if self._dotted:
            found += (each.start() for each in self._dotted.finditer(text))
        if found and file.endswith(python_modules.SUFFIXES):
            # Its code has been read as code.
            code = python_source.code_of(text)
            found = [at for at in found if code[at] == " " or text.startswith("__file__", at)]
        return iter(found)

    def _exists(self, path: str) -> bool:
        stem = posixpath.splitext(path)[0] if path.endswith("js") else path
        return path in self._move.after or path in self._folders or stem in self._stems

    def _paths(self, file: str, text: str) -> Iterator[int]:
        move, folder = self._move, parent(self._move.moved(file))
        suffixes = {base(move.old)[len(self._stem) :]}
        suffixes |= {".js"} if move.old.endswith((".ts", ".tsx")) else set()
        for found in self._word.finditer(text):
            at, suffix, rest = found.start(), found[1], found[2] or ""
            if suffix not in ("", *suffixes) or re.match(r"[\w-]", text[at - 1 : at]):
                continue
            leading = _BEFORE_NAME.search(text, max(0, at - 200), at)
            way = leading[0].replace("\\", "/") if leading else ""
            whole = (way + self._stem + suffix + rest.rstrip(".")).lstrip("/")
            starts = [folder] if way.startswith(".") else [folder, move.top]
            is_gone = joined(parent(file), way.lstrip("/") or ".") == parent(move.old)
            if any(self._exists(joined(each, whole)) for each in starts):
                continue
            parts = [part for part in way.split("/") if re.fullmatch(r"[.\w][\w.-]*\w|\w", part)]
            tail, place = "/".join(["", *parts]), "/" + move.name(parent(move.old))
            if parts:
                is_named = parent(move.old).endswith(tail) or tail.endswith(place)
                is_named = is_named or (place == "/." and bool(suffix))
                is_named = is_named and not move.new.endswith(f"{tail}/{base(move.old)}")
            else:
                # A bare word counts only in quotes, and near the place.
                is_quoted = re.fullmatch(r"""["'`]\.?""", text[at - 2 : at].lstrip(" ([,=:\t\n"))
                is_near = is_gone and bool(way or is_quoted)
                is_named = bool(suffix or (rest and move.is_folder and is_gone)) or is_near
                is_named = is_named or way.startswith(("@/", "~/"))
            if is_named or (is_gone and way):
                yield at

    def _own_ways(self, file: str, text: str) -> Iterator[int]:
        """What a file that moves says of its surroundings."""
        move, folder, new_folder = self._move, parent(file), parent(self._move.moved(file))
        if folder == new_folder or parent(move.old) == parent(move.new):
            return
        yield from (found.start() for found in _OWN_PLACE.finditer(text))
        for found in _RELATIVE.finditer(text):
            now = joined(new_folder, found[0])
            was = joined(folder, found[0])
            if not is_under(was, move.old) and not self._exists(now):
                yield found.start()


def _dotted_pattern(move: Move, modules: Modules) -> re.Pattern[str] | None:
    """For the name of a Python module, as `mock.patch` and Django's settings take it."""
    module = move.old if move.is_folder else module_of(move.old)
    roots = {modules.root_of(module, after=False), move.top}
    patterns = []
    for root in sorted(roots):
        old, new = dotted(module, root), modules.absolute(module, root)
        if not old or old == new:
            continue
        package, _, last = map(re.escape, old.rpartition("."))
        start = rf"(?<![\w./-])(?!{re.escape(new)}\b)" if new else r"(?<![\w./-])"
        if package:
            patterns += [rf"{start}{package}\.{last}\b", rf"from {package} import .*\b{last}\b"]
        else:
            patterns += [rf"{start}{last}(?=[.:]\w)", rf"""(?<=["'`]){last}(?=["'`])"""]
            patterns += [rf"(?:\bimport|-m|::) {last}\b", rf"from {last} import"]
    return re.compile("|".join(patterns)) if patterns else None
