"""The imports of scripts and style sheets that a move breaks, each with the text that mends it.

A new specifier is the first, in the style of the old one, that leads to the same file.
"""

import posixpath
import re
from collections.abc import Container, Iterator
from functools import cache

from coding_kit.journal.changes import is_under
from coding_kit.moves.move import Break, Move, above, base, joined, parent
from coding_kit.moves.script_aliases import Alias, Aliases
from coding_kit.moves.script_source import Specifier, specifiers

_RELATIVE = re.compile(r"\.\.?(?:/|$)")
# The suffixes that a specifier may leave out, in the order in which they are tried.
_IMPLIED = (".ts", ".tsx", ".js", ".jsx", ".mjs", ".cjs", ".mts", ".cts", ".d.ts", ".json", ".vue")
_IMPLIED_IN_STYLES = (".scss", ".sass", ".less", ".css")
# What TypeScript's files are called once they are compiled.
_COMPILED = {".d.ts": ".js", ".ts": ".js", ".tsx": ".js", ".jsx": ".js"}
_COMPILED |= {".d.mts": ".mjs", ".mts": ".mjs", ".d.cts": ".cjs", ".cts": ".cjs"}


def _file_at(path: str, files: Container[str], is_url: bool) -> str | None:
    stem, suffix = posixpath.splitext(path)
    if is_url:
        stems = [path, f"{parent(path)}/_{base(path)}", f"{path}/_index", f"{path}/index"]
        tried = [each + end for each in stems for end in ("", *_IMPLIED_IN_STYLES)]
    else:
        sources = [stem + end for end in reversed(_COMPILED) if _COMPILED[end] == suffix]
        tried = [path, *sources, *(p + end for p in (path, f"{path}/index") for end in _IMPLIED)]
    return next((file for file in tried if file in files), None)


def _spellings(file: str) -> list[str]:
    """The paths that may stand for it, in four styles: folder, stem, compiled and whole."""
    suffix = next((end for end in _COMPILED if file.endswith(end)), posixpath.splitext(file)[1])
    stem = file.removesuffix(suffix)
    compiled = stem + _COMPILED.get(suffix, suffix)
    if suffix in _IMPLIED_IN_STYLES:
        stem = f"{parent(stem)}/{base(stem).removeprefix('_')}"
    return [stem.removesuffix("/index"), stem, compiled, file]


class Scripts:
    def __init__(self, move: Move) -> None:
        self._move, self._aliases = move, Aliases(move)
        self._before, self._after = cache(self._aliases.before), cache(self._aliases.after)
        self._mend = cache(self._mended)

    def alias_names(self) -> set[str]:
        """What an import of something that moves may hold in place of its name."""
        move = self._move
        return {
            alias.name.partition("*")[0]
            for alias in self._aliases.every()
            if is_under(_file_at(alias.target, move.before, False) or alias.target, move.old)
        }

    def breaks(self, file: str) -> Iterator[Break]:
        folders = parent(file), parent(self._move.moved(file))
        for start, text, is_url in specifiers(file, self._move.text(file)):
            if found := self._mend(*folders, Specifier(0, text, is_url)):
                yield found._replace(start=start, end=start + len(text))

    def _resolved(
        self, folder: str, specifier: Specifier, *, after: bool
    ) -> tuple[str, str, Alias | None] | None:
        """The file that it means, the path that it spells, and the alias that leads there."""
        _, text, is_url = specifier
        files = self._move.after if after else self._move.before
        if is_url and text.startswith("/"):
            # From the top of the site, which is beside the page.
            aliases = [Alias("/*", f"{folder}/*", "")]
        else:
            aliases = self._after(folder) if after else self._before(folder)
            if is_url or _RELATIVE.match(text):
                path = joined(folder, text)
                if file := _file_at(path + "/index" * text.endswith(("/", ".")), files, is_url):
                    return file, path, None
                if _RELATIVE.match(text):
                    return None
        for alias in aliases:
            spelled = alias.path_for(text)
            if spelled and (file := _file_at(posixpath.normpath(spelled), files, is_url)):
                return file, posixpath.normpath(spelled), alias
        return None

    def _mended(self, folder: str, new_folder: str, specifier: Specifier) -> Break | None:
        move, text = self._move, specifier.text
        found = self._resolved(folder, specifier, after=False)
        if not found:
            return self._unresolved(folder, new_folder, specifier)
        file, path, alias = found

        def leads_there(text: str) -> bool:
            now = self._resolved(new_folder, specifier._replace(text=text), after=True)
            return now is not None and now[0] == move.moved(file)

        if leads_there(text):
            return None
        if alias and alias.config and alias.name != "*" and alias in self._after(new_folder):
            is_stale = move.moved(alias.target) != alias.target
            if is_stale or ("*" not in alias.target and move.moved(file) != file):
                return Break(0, 0, None, (alias.config, alias.name))
        # Of styles that spell the old file alike, the shortest is meant; but `.js` stays.
        old, new = _spellings(file), _spellings(move.moved(file))
        style = old.index(path) if path in old else len(old) - 1
        paths = [*new[style:], *reversed(new[:style])]
        is_bare = not alias and not _RELATIVE.match(text)
        relative = [_way(new_folder, each, is_bare=is_bare) for each in paths]
        aliases = [alias, *self._after(new_folder)] if alias else self._after(new_folder)
        named = [name for each in aliases for p in paths if (name := each.specifier_for(p))]
        is_across = self._package(new_folder) != self._package(parent(move.moved(file)))
        was_across = self._package(folder) != self._package(parent(file))
        if alias and is_across and was_across:
            # A way into another package by `..` is seldom allowed.
            relative = []
        choices = named + relative if alias or (is_across and not was_across) else relative
        mending = next(filter(leads_there, choices), None)
        return Break(0, 0, None if re.search("[\"'`\\\\\n]", mending or "") else mending)

    def _unresolved(self, folder: str, new_folder: str, specifier: Specifier) -> Break | None:
        """Such as the way to a package's folder, a generated file, or `./pages/${name}.js`."""
        move, text = self._move, specifier.text
        if not _RELATIVE.match(text):
            return None
        fixed, mark, rest = text.partition("${")
        fixed, slash, start = fixed.rpartition("/") if mark else (fixed, "", "")
        path = joined(folder, fixed)
        entries = (_file_at(each, move.before, False) for each in self._aliases.entries(path))
        if move.moved(path) == path and any(e and move.moved(e) != e for e in entries):
            return Break(0, 0, None, (f"{path}/package.json", "main"))
        if joined(new_folder, fixed) == move.moved(path):
            return None
        if specifier.is_url and move.moved(path) == path and path not in above(folder + "/"):
            # It may be an address on the site, and no path on the disk.
            return Break(0, 0, None)
        return Break(0, 0, _way(new_folder, move.moved(path)) + slash + start + mark + rest)

    def _package(self, folder: str) -> str:
        """The nearest folder with a manifest. One that moves counts at both its places."""
        move = self._move
        for up in above(folder + "/"):
            if f"{up}/package.json" in move.before or f"{up}/package.json" in move.after:
                return move.moved(up)
        return ""


def _way(folder: str, path: str, *, is_bare: bool = False) -> str:
    way = posixpath.relpath(path, folder)
    return way if is_bare or _RELATIVE.match(way) else f"./{way}"
