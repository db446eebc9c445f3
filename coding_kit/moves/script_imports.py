"""The imports of scripts and style sheets that a move breaks, each with the text that mends it.

A new specifier is the first, in the style of the old one, that leads to the same file.
"""

import posixpath
import re
from collections.abc import Container, Iterator
from functools import cache

from coding_kit.journal.changes import is_under
from coding_kit.moves.move import Break, Move, above, base, joined, parent, way_to
from coding_kit.moves.script_aliases import Alias, Aliases
from coding_kit.moves.script_source import SUFFIXES, Specifier, specifiers

_RELATIVE = re.compile(r"\.\.?(?:/|$)")
# SvelteKit and React Router generate these for wherever a route stands.
_BESIDE_ROUTE = re.compile(r"\./[$+]types\b")
_SASS_USE = re.compile(r"""@use ["'][^"']*["'](?!\s+as\b)""")
_UNQUOTABLE = re.compile(r"""["'`\\\r\n]""")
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

    def import_pattern(self) -> str:
        """For a search: every file that imports what moves has a line like this."""
        move, names = self._move, {self._move.stem.lstrip("_") or "_"}
        for alias in self._aliases.every():
            if is_under(_file_at(alias.target, move.before, False) or alias.target, move.old):
                names.add(alias.name.partition("*")[0].rstrip("/"))
        if "index" in names or any(map(self._is_entry_moved, self._aliases.folders)):
            # A folder stands for its index, or for what its package.json names.
            names |= {".", "..", *(base(up) for up in above(move.old) if is_under(up, move.top))}
        words = "|".join(map(re.escape, sorted(names - {""})))
        return rf"""["'`(/]_*(?:{words})(?:\.[\w.]+)?["'`)/?#]"""

    def _is_entry_moved(self, folder: str) -> bool:
        move = self._move
        entries = (_file_at(each, move.before, False) for each in self._aliases.entries(folder))
        return move.moved(folder) == folder and any(e and move.moved(e) != e for e in entries)

    def breaks(self, file: str) -> Iterator[Break]:
        folders = parent(file), parent(self._move.moved(file))
        source = self._move.text(file)
        for start, text, is_url in specifiers(file, source):
            if found := self._mend(*folders, Specifier(0, text, is_url)):
                yield found._replace(start=start, end=(end := start + len(text)))
                # Sass names a module after its file.
                old, new = (
                    base(way).lstrip("_").split(".")[0] for way in (text, found.text or text)
                )
                if old != new and _SASS_USE.match(source, start - len("@use '")):
                    yield Break(end + 1, end + 1, f" as {old}")

    def _resolved(
        self, folder: str, specifier: Specifier, *, after: bool
    ) -> tuple[str, str, Alias | None] | None:
        """The file that it means, the path that it spells, and the alias that leads there."""
        _, text, is_url = specifier
        files = self._move.after if after else self._move.before
        if is_url and text.startswith("/"):
            # From the top of the site, which is beside the page.
            aliases = [Alias("/*", f"{folder}/*", "", "customary")]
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
        if file.endswith(_IMPLIED) and not move.moved(file).endswith((*_IMPLIED, *SUFFIXES)):
            # As `cart.ts.bak`, which is put aside.
            return Break(0, 0, None)
        if alias and alias.name != "*" and alias in self._after(new_folder):
            is_exact = "*" not in alias.target and move.moved(file) != file
            if is_exact or move.moved(alias.target) != alias.target:
                stated = None if alias.kind == "customary" else (alias.config, alias.name)
                return Break(0, 0, None, stated)
        old, new = _spellings(file), _spellings(move.moved(file))
        style = old.index(path) if path in old else len(old) - 1
        paths = [*new[style:], *reversed(new[:style])]
        is_bare = not alias and not _RELATIVE.match(text)
        relative = [_way(new_folder, each, is_bare=is_bare) for each in paths]
        # A way into another package by `..` is seldom allowed, unless the project had one.
        is_across = self._is_across(new_folder, move.moved(file), after=True)
        is_across &= bool(alias) or not self._is_across(folder, file, after=False)
        aliases = [alias] if alias else []
        for other in self._after(new_folder):
            is_alike = (
                alias and alias.kind == other.kind == "stated" and alias.config == other.config
            )
            if is_alike or (is_across and other.kind != "customary" and other.name != "*"):
                aliases.append(other)
        choices = [name for each in aliases for p in paths if (name := each.specifier_for(p))]
        if not (alias and alias.kind == "package" and is_across):
            choices += relative
        mending = next(filter(leads_there, choices), None)
        return Break(0, 0, None if _UNQUOTABLE.search(mending or "") else mending)

    def _unresolved(self, folder: str, new_folder: str, specifier: Specifier) -> Break | None:
        """Such as the way to a package's folder, a generated file, or `./pages/${name}.js`."""
        move, text = self._move, specifier.text
        if _BESIDE_ROUTE.match(text):
            return None
        if not _RELATIVE.match(text):
            return Break(0, 0, None) if self._may_be_alias(text) else None
        fixed, mark, rest = text.partition("${")
        is_cut = mark or fixed.endswith("/")
        fixed, slash, start = fixed.rpartition("/") if is_cut else (fixed, "", "")
        path = joined(folder, fixed)
        if self._is_entry_moved(path):
            return Break(0, 0, None, (f"{path}/package.json", "main"))
        if joined(new_folder, fixed) == move.moved(path):
            return None
        if specifier.is_url and move.moved(path) == path and path not in above(folder + "/"):
            # It may be an address on the site, and no path on the disk.
            return Break(0, 0, None)
        return Break(0, 0, _way(new_folder, move.moved(path)) + slash + start + mark + rest)

    def _may_be_alias(self, text: str) -> bool:
        """As `@ui/Button`, if only a bundler's code says what `@ui` is."""
        head, _, rest = text.partition("/")
        is_like = head.startswith(("@", "~", "#", "$")) or f"/{head}/" in self._move.old + "/"
        if not (head and rest and is_like) or self._aliases.is_dependency(head):
            return False
        paths = (path for file in self._move.moving for path in _spellings(file))
        return any(path.endswith(f"/{rest}") for path in paths)

    def _is_across(self, folder: str, file: str, *, after: bool) -> bool:
        """Whether the file belongs to a package that the folder is not in."""
        files = self._move.after if after else self._move.before
        home = next((up for up in above(file) if f"{up}/package.json" in files), "")
        return not is_under(folder, home)


def _way(folder: str, path: str, *, is_bare: bool = False) -> str:
    way = way_to(path, folder)
    return way if is_bare or _RELATIVE.match(way) else f"./{way}"
