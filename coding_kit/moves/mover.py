"""`move_or_rename_file`: find what a move breaks, mend it if asked, and word the reply."""

import re
from bisect import bisect
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from coding_kit.base.errors import Refusal
from coding_kit.base.replies import clip, count, join_limited, printable
from coding_kit.base.text import line_starts
from coding_kit.editing.drafts import Draft
from coding_kit.editing.editor import Editor
from coding_kit.finding.finder import Finder
from coding_kit.finding.listing import named, notes_on
from coding_kit.finding.matching import Matcher
from coding_kit.finding.ranking import kind_of_file
from coding_kit.language_servers import hit_rows
from coding_kit.language_servers.sources import Hits, Sources
from coding_kit.moves import other_languages, python_modules, script_source
from coding_kit.moves.mentions import Mentions, stem_of
from coding_kit.moves.move import Break, Move, base, mended, parent
from coding_kit.moves.python_imports import PythonFile
from coding_kit.moves.python_modules import Modules
from coding_kit.moves.script_imports import Scripts
from coding_kit.workspace import locating

_MOST_IGNORED = 5_000
_FILES_SHOWN = 60
_LINES_SHOWN = 100
_LINES_CHARS = 6_000


@dataclass
class Mover:
    """It serves one call."""

    finder: Finder
    editor: Editor
    # Gives the real path of a file that may be written, or refuses.
    guard: Callable[[Path], Path]
    source: Path
    destination: Path
    update_imports: bool
    # By each file's path before the move.
    _breaks: dict[str, list[Break]] = field(default_factory=dict)
    _mended: dict[str, str] = field(default_factory=dict)
    _rows: list[str] = field(default_factory=list)
    _notes: list[str] = field(default_factory=list)

    def run(self) -> str:
        head = self.editor.move(self.source, self.destination, self._plan)
        notes = (f"[{note}]" for note in dict.fromkeys(self._notes))
        return "\n".join([head, *self._rows, *notes])

    def _plan(self) -> list[Draft]:
        """Under the journal's lock, so that moves which are sent together see each other."""
        project = self.editor.project
        self._sources = Sources(project)
        self._names = self.finder.survey(project.others.values()).files
        old, new = project.relative(self.source), project.relative(self.destination)
        # What moves may be ignored.
        own = [old]
        if locating.is_folder(project, self.source):
            inner = islice(locating.entries_from(project, self.source), 1, _MOST_IGNORED)
            own = [f"{old}/{name.as_posix()}" for name, _ in inner]
            own = [*set(own).difference(map(parent, own))]
        self._move = move = Move(self._sources, old, new, [*self._names, *own])
        # An ignored folder holds packages or output, whose own imports are not looked at.
        self._own = move.moving
        if move.is_folder:
            self._own = [move.path(name) for name in self._names if name.startswith(old + "/")]
        is_python = any(file.endswith(python_modules.SUFFIXES) for file in move.moving)
        modules = Modules(move) if is_python else None
        for file, breaks in self._found_breaks(modules):
            if breaks:
                self._breaks.setdefault(file, breaks)
        suffixes, pattern = other_languages.importing(move)
        unresolved = [f for f in self._search(pattern, suffixes) if f not in self._own]
        drafts = self._drafts(modules) if self.update_imports else []
        if self.update_imports:
            self._report_mended()
        else:
            self._report_broken()
        if unresolved:
            self._rows.append(
                f"{count(len(unresolved), 'file')} may import it, in a language whose imports are "
                f"not resolved or mended: {self._listed(unresolved)}"
            )
        if self.update_imports:
            self._report_mentions(modules)
        return drafts

    # ── Finding ──

    def _found_breaks(self, modules: Modules | None) -> Iterator[tuple[str, list[Break]]]:
        move, word = self._move, re.escape(stem_of(self._move).lstrip("_") or "_")
        folder = re.escape(base(parent(move.old)))
        if modules:
            is_init = base(move.old).startswith("__init__.")
            pattern = rf"{folder}|from \.+ import" if is_init else word
            for file in self._candidates(pattern, python_modules.SUFFIXES):
                yield file, PythonFile(modules, file).breaks()
        is_source = move.old.endswith(python_modules.SUFFIXES)
        if not is_source and any(name.endswith(script_source.SUFFIXES) for name in self._names):
            scripts = Scripts(move)
            names = [word, *map(re.escape, sorted(filter(None, scripts.alias_names())))]
            # A folder stands for its index, or for what its package.json names.
            names += [folder] if word == "index" else []
            pattern = rf"""["'`(/](?:{"|".join(names)})|["'][./]*\./?["']|/_{word}|_{word}\."""
            for file in self._candidates(pattern, script_source.SUFFIXES):
                yield file, list(scripts.breaks(file))

    def _candidates(self, pattern: str, suffixes: tuple[str, ...]) -> list[str]:
        own = (file for file in self._own if file.endswith(suffixes))
        files = sorted({*self._search(pattern, suffixes), *own})
        names = list(map(self._move.name, files))
        if unread := [name for name in names if self._sources.read(name) is None]:
            self._notes.append(f"Not looked through: {named(unread)}")
        return files

    def _search(self, pattern: str, suffixes: tuple[str, ...] | None = None) -> list[str]:
        if suffixes is not None and not any(name.endswith(suffixes) for name in self._names):
            return []
        glob = ",".join(f"*{suffix}" for suffix in suffixes or ())
        matcher = Matcher(pattern, regex=True, case_sensitive=True)
        found, listing = self.finder.hits(matcher, include_ignored=False, encoding="", glob=glob)
        self._notes += notes_on(listing)
        return sorted(map(self._move.path, found))

    # ── Mending ──

    def _drafts(self, modules: Modules | None) -> list[Draft]:
        """A file that may not be written holds up neither the move nor the other files."""
        move, path, drafts = self._move, self.editor.project.path, []
        for file, breaks in self._breaks.items():
            old = move.text(file)
            if (new := mended(old, breaks)) == old:
                continue
            try:
                drafts.append(self.editor.redrafted(self.guard(path(move.name(file))), old, new))
                self._mended[file] = new
            except Refusal as refusal:
                self._notes.append(f"Not mended: {clip(str(refusal), 300)}")
        for folder in modules.new_packages if modules else ():
            name = move.name(f"{folder}/__init__.py")
            drafts.append(self.editor.redrafted(self.guard(path(name)), None, ""))
            self._notes.append(f"Created {printable(name)}, which makes its folder a package")
        return drafts

    # ── The reply ──

    def _name(self, file: str) -> str:
        return self._move.name(self._move.moved(file))

    def _listed(self, files: Iterable[str]) -> str:
        return join_limited([printable(self._name(file)) for file in files], _FILES_SHOWN)

    def _report_broken(self) -> None:
        sure = [f for f, breaks in self._breaks.items() if any(_is_sure(b) for b in breaks)]
        if sure:
            self._rows += [
                f"This breaks imports in {count(len(sure), 'file')}: {self._listed(sure)}",
                "After undo_patch, the same move with update_imports=true mends them.",
            ]
        if others := [file for file in self._breaks if file not in sure]:
            extent = count(len(others), "file")
            self._rows.append(f"It may break imports in {extent}: {self._listed(others)}")
        self._report_aliases()

    def _report_mended(self) -> None:
        if self._mended:
            extent = count(len(self._mended), "file")
            self._rows.append(f"Mended imports in {extent}: {self._listed(self._mended)}")
        elif not self._breaks:
            self._rows.append("No import of Python, JavaScript or TypeScript needed a change.")
        self._report_aliases()
        left = {
            # Where each stands in the mended text.
            file: [
                len(mended(self._move.text(file)[: each.start], _before(each, breaks)))
                if file in self._mended
                else each.start
                for each in breaks
                if not each.alias and (each.text is None or file not in self._mended)
            ]
            for file, breaks in self._breaks.items()
        }
        self._left = self._report_lines("Imports that may be broken, and could not be mended", left, {})
        if hidden := sum(
            name.endswith((*python_modules.SUFFIXES, *script_source.SUFFIXES))
            and self._sources.is_hidden(name)
            for name in self._names
        ):
            self._notes.append(f"Not looked at: {count(hidden, 'hidden source file')}")

    def _report_aliases(self) -> None:
        users: dict[tuple[str, str], dict[str, None]] = {}
        for file, breaks in self._breaks.items():
            for alias in filter(None, (each.alias for each in breaks)):
                users.setdefault(alias, {})[file] = None
        for (config, name), files in users.items():
            self._rows.append(
                f'"{clip(printable(name), 80)}" in {self._listed([config])} still leads to the old '
                f"place. Until it is changed, imports fail in {count(len(files), 'file')}: "
                + self._listed(files)
            )

    def _report_mentions(self, modules: Modules | None) -> None:
        move = self._move
        mentions, word = Mentions(move, modules), stem_of(move)
        word = base(parent(move.old)) if word == "__init__" else word
        found = {
            file: list(mentions.offsets(file, self._mended.get(file) or move.text(file)))
            for file in {*self._search(re.escape(word)), *self._own}
        }
        self._report_lines(
            "Text that may still mean the old place, left as it is", found, self._left
        )

    def _report_lines(self, lead: str, offsets: dict[str, list[int]], shown: Hits) -> Hits:
        hits: Hits = {}
        # The texts by the names that they have after the move.
        sources = Sources(self.editor.project)
        for file in sorted(filter(offsets.get, offsets), key=lambda f: (kind_of_file(f), f)):
            text, name = self._mended.get(file) or self._move.text(file), self._name(file)
            sources.assume(name, text)
            starts = line_starts(text)
            lines = ((bisect(starts, at) - 1, at) for at in sorted(offsets[file], reverse=True))
            hits[name] = {line: at - starts[line] for line, at in lines}
        if hits := hit_rows.without(hits, shown):
            rows, number = hit_rows.page(sources, hits, slice(_LINES_SHOWN), _LINES_CHARS)
            self._rows += [f"{lead}, {hit_rows.extent(hits, 'line')}:", *rows]
            if rest := [name for name in hits for _ in hits[name]][number:]:
                self._rows.append(f"[{len(rest):,} more, in {named([*dict.fromkeys(rest)], 30)}]")
        return hits


def _is_sure(each: Break) -> bool:
    return each.text is not None


def _before(place: Break, breaks: list[Break]) -> list[Break]:
    return [each for each in breaks if each.end <= place.start]
