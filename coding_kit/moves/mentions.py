"""Where strings, configs and docs still name the old place. They are listed, and never changed."""

import re
from collections.abc import Iterator

from coding_kit.base.text import line_start
from coding_kit.journal.changes import is_under
from coding_kit.moves import python_modules, python_source, script_source
from coding_kit.moves.move import Move, base, folders_of, joined, parent
from coding_kit.moves.python_modules import Modules, dotted

_WAY = re.compile(r"(?<![\w.@~$-])(?:[\w.@~$-]*+[/\\])++\Z")
_FOLDER_NAME = re.compile(r"[.@]?\w[\w.-]*")
_JOINING = re.compile(r"(?i)path|join|resolve|dir| / ")
_DOC = re.compile(r"(?:\.(?:mdx?|rst|adoc|po)|/docs?/.*\.txt)$")
_OWN_PLACE = re.compile(r"__file__|__dirname|__filename|import\.meta\.(?:dirname|filename)")
_RELATIVE = re.compile(r"""(?<=["'`(=\s])\.\.?/[\w./@-]*""")
# For a search among the files that move.
OWN_WAYS = rf"{_OWN_PLACE.pattern}|\./"


class Mentions:
    def __init__(self, move: Move, modules: Modules | None) -> None:
        self._move, self._modules = move, modules
        word = re.escape(move.stem)
        self._word = re.compile(rf"{word}(?<![\w-]{word})(?![\w-])((?:\.\w+)*)(/[\w./-]*)?")
        self._suffixes = {"", base(move.old)[len(move.stem) :]}
        self._suffixes |= {".js"} if move.old.endswith((".ts", ".tsx")) else set()
        self._places = move.after | folders_of(move.after)
        self._dotted = _dotted_pattern(move, modules) if modules else None

    def line_pattern(self) -> str:
        """For a search: a mention has punctuation beside it, or the look of an import."""
        word = re.escape(base(self._modules.old) if self._modules else self._move.stem)
        return rf"""[./\\"'`]{word}|{word}[./:]|(?:from|import|-m|::) .*{word}"""

    def offsets(self, file: str, text: str) -> list[int]:
        """`file` is a path before the move, and `text` its mended text."""
        found = [each.start() for each in self._word.finditer(text) if self._is_old(file, each)]
        found += self._own_ways(file, text)
        found += (each.start() for each in self._dotted.finditer(text)) if self._dotted else ()
        # Code and imports have been judged as what they are.
        if found and file.endswith(python_modules.SUFFIXES):
            code = python_source.code_of(text)
            return [at for at in found if code[at] == " " or text.startswith("__file__", at)]
        if found and file.endswith(script_source.SUFFIXES):
            imports = script_source.specifiers(file, text)
            # A way from the top of a site may lead into any folder that it serves.
            sure = ((at, way) for at, way, _ in imports if "${" not in way and way[:1] != "/")
            judged = {i for at, way in sure for i in range(at, at + len(way))}
            return [at for at in found if at not in judged]
        return found

    def _is_old(self, file: str, found: re.Match[str]) -> bool:
        """Whether the word stands in a path that led to what moves, and now leads nowhere."""
        move, text, at, suffix = self._move, found.string, found.start(), found[1]
        if suffix not in self._suffixes or (found[2] and not move.is_folder):
            return False
        leading = _WAY.search(text, max(0, at - 300), at) if text[at - 1 : at] in "/\\" else None
        way = leading[0].replace("\\", "/") if leading else ""
        folder, place = parent(move.moved(file)), parent(move.old)
        whole = (way + found[0].rstrip(".")).lstrip("/")
        starts = [folder] if way.startswith(".") else [folder, move.top]
        if any(joined(start, whole) in self._places for start in starts):
            return False
        # As `guide/a.md` in a site's config, which means `docs/guide/a.md`.
        inner = (found[2] or "").rstrip(".")
        is_absent = "." in base(inner) and move.old + inner not in move.before
        if is_absent and any(file.endswith("/" + whole) for file in move.before):
            return False
        is_beside = joined(parent(file), way.lstrip("/")) == place
        if names := [name for name in way.split("/") if _FOLDER_NAME.fullmatch(name)]:
            tail = "/" + "/".join(names).removeprefix("@")
            holds_all = tail.endswith("/" + move.name(place)) or (
                place == move.top and bool(suffix)
            )
            is_new = move.new.endswith(f"{tail}/{base(move.old)}")
            return is_beside or ((place.endswith(tail) or holds_all) and not is_new)
        if suffix or ((way or found[2]) and (is_beside or place == move.top or "." not in way)):
            return True
        # A word alone: in `__all__`, as a relative module, or as a part of a folder's path.
        line = text[line_start(text, at) : at]
        if not (line.endswith(("'", '"', "'.", '".')) and text.startswith(("'", '"'), found.end())):
            return False
        if file.endswith(python_modules.SUFFIXES) and is_beside:
            is_data = move.is_folder and (not self._modules or bool(_JOINING.search(line)))
            return base(file) == "__init__.py" or line.endswith(".") or is_data
        return move.is_folder and (is_beside or bool(_JOINING.search(line)))

    def _own_ways(self, file: str, text: str) -> Iterator[int]:
        """What a file that moves says of its surroundings."""
        move, folder, new_folder = self._move, parent(file), parent(self._move.moved(file))
        if folder == new_folder or parent(move.old) == parent(move.new):
            return
        yield from (found.start() for found in _OWN_PLACE.finditer(text))
        for found in _RELATIVE.finditer(text):
            was, now = joined(folder, found[0]), joined(new_folder, found[0])
            if was != now and not is_under(was, move.old):
                yield found.start()


def outside_prose(file: str, text: str, offsets: list[int]) -> list[int]:
    """Those that can break something."""
    if _DOC.search(file):
        return []
    is_python = offsets and file.endswith(python_modules.SUFFIXES)
    prose = python_source.prose_of(text) if is_python else []
    return [at for at in offsets if not any(at in each for each in prose)]


def _dotted_pattern(move: Move, modules: Modules) -> re.Pattern[str] | None:
    """For the name of a Python module, as `mock.patch` and Django's settings take it."""
    patterns = []
    for root in sorted({modules.root_of(modules.old, after=False), move.top}):
        old, new = dotted(modules.old, root), modules.absolute(modules.old, root)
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
