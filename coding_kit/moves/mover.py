"""`move_or_rename_file`: find what a move breaks, mend it if asked, and word the reply."""

import os
import re
from bisect import bisect
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import filterfalse, islice
from pathlib import Path

from coding_kit.base.errors import Refusal
from coding_kit.base.replies import clip, count, join_limited, printable
from coding_kit.base.text import line_starts
from coding_kit.editing.drafts import Draft
from coding_kit.editing.editor import Editor
from coding_kit.finding.finder import Finder
from coding_kit.finding.listing import named, notes_on
from coding_kit.finding.matching import QUERY_CHARS, Matcher
from coding_kit.finding.ranking import kind_of_file
from coding_kit.language_servers import hit_rows
from coding_kit.language_servers.sources import Hits, Sources
from coding_kit.moves import other_languages, python_modules, python_names, script_source
from coding_kit.moves.mentions import OWN_WAYS, Mentions, outside_prose
from coding_kit.moves.move import Break, Move, base, mended, parent
from coding_kit.moves.python_imports import PythonFile
from coding_kit.moves.python_modules import Modules
from coding_kit.moves.script_imports import Scripts
from coding_kit.workspace import locating

_STUBS = {"py": ".pyi", "js": ".d.ts", "mjs": ".d.mts", "cjs": ".d.cts"}
_PYTHON_PROGRAM = re.compile(r"#!.*python")
_MOST_IGNORED = 5_000
_FILES_SHOWN = 60
# Past this, prose would crowd out the lines that break something.
_FEW_MENTIONS = 15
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
        self._survey = self.finder.survey(project.others.values())
        # A folder that was always closed to us is no news.
        self._survey.unreadable.clear()
        self._move = move = self._planned_move()
        is_python = any(file.endswith(python_modules.SUFFIXES) for file in move.moving)
        modules = Modules(move) if is_python else None
        self._breaks = {file: breaks for file, breaks in self._found_breaks(modules) if breaks}
        drafts = self._drafts(modules) if self.update_imports else []
        self._report_other_languages()
        if self.update_imports:
            self._report_mentions(modules, self._report_mended())
        else:
            self._report_broken()
        if modules and modules.is_name_taken():
            name = printable(base(modules.moved(modules.old)))
            self._rows.append(f"{name} is already the name of something else: one hides the other.")
        self._survey.unreadable[:] = filterfalse(self._sources.is_hidden, self._survey.unreadable)
        self._notes += [*self._left_behind(), *notes_on(self._survey)]
        return drafts

    def _planned_move(self) -> Move:
        """Ignored files that move can be imported, but are packages or output, and no importers."""
        project, names = self.editor.project, self._survey.files
        old, new = project.relative(self.source), project.relative(self.destination)
        own = moving = [old]
        if locating.is_folder(project, self.source):
            inner = islice(locating.entries_from(project, self.source), 1, _MOST_IGNORED)
            moving = [f"{old}/{name.as_posix()}" for name, _ in inner]
            moving = [*set(moving).difference(map(parent, moving))]
            own = [name for name in names if name.startswith(old + "/")]
        elif self.source.is_symlink():
            own = []
        move = Move(self._sources, old, new, [*names, *moving])
        self._own = list(map(move.path, own))
        return move

    # ── Finding ──

    def _found_breaks(self, modules: Modules | None) -> Iterator[tuple[str, list[Break]]]:
        if modules:
            pattern = modules.import_pattern()
            bare = self._search(pattern, [n for n in self._survey.files if "." not in base(n)])
            programs = [file for file in bare if _PYTHON_PROGRAM.match(self._move.text(file))]
            for file in self._candidates(pattern, python_modules.SUFFIXES) + programs:
                if modules.may_import(file):
                    # With `update_imports`, strings are listed line by line.
                    is_quoted = not self.update_imports and modules.is_quoted_in(file)
                    yield file, PythonFile(modules, file).breaks() + [Break(0, 0, None)] * is_quoted
        is_python = self._move.old.endswith(python_modules.SUFFIXES)
        if not is_python and self._named(script_source.SUFFIXES):
            scripts = Scripts(self._move)
            for file in self._candidates(scripts.import_pattern(), script_source.SUFFIXES):
                yield file, list(scripts.breaks(file))

    def _candidates(self, pattern: str, suffixes: tuple[str, ...]) -> list[str]:
        own = (file for file in self._own if file.endswith(suffixes))
        names = self._named(suffixes)
        files = sorted({*self._search(pattern, names), *own})
        # For a plain move it would be a quarter of the work.
        if hidden := self.update_imports and sum(map(self._sources.is_hidden, names)):
            self._notes.append(f"Not looked at: {count(hidden, 'hidden source file')}")
        if unread := [n for n in map(self._move.name, files) if self._sources.read(n) is None]:
            self._notes.append(f"Not looked through for imports: {named(unread)}")
        return files

    def _named(self, suffixes: tuple[str, ...]) -> list[str]:
        return [name for name in self._survey.files if name.endswith(suffixes)] if suffixes else []

    def _search(self, pattern: str, names: list[str]) -> list[str]:
        # No import can spell a name with a control character.
        if not names or not pattern.isprintable():
            return []
        matcher = Matcher(
            pattern if len(pattern) < QUERY_CHARS else ".", regex=True, case_sensitive=True
        )
        return sorted(map(self._move.path, self.finder.matching(matcher, names, self._survey)))

    # ── Mending ──

    def _drafts(self, modules: Modules | None) -> list[Draft]:
        """A file that may not be written holds up neither the move nor the other files."""
        move, path, drafts = self._move, self.editor.project.path, []
        texts = {file: mended(move.text(file), breaks) for file, breaks in self._breaks.items()}
        for file, new in (texts | self._renamed(modules, texts) if modules else texts).items():
            if new == (old := move.text(file)):
                continue
            try:
                drafts.append(self.editor.redrafted(self.guard(path(move.name(file))), old, new))
                self._mended[file] = new
            except Refusal as refusal:
                self._notes.append(f"Not mended: {clip(str(refusal), 300)}")
        for folder in modules.new_packages if modules else ():
            name = move.name(f"{folder}/__init__.py")
            # An ignored one may be there.
            with suppress(Refusal):
                drafts.append(self.editor.redrafted(self.guard(path(name)), None, ""))
                self._notes.append(f"Created {printable(name)}, which makes its folder a package")
        return drafts

    def _renamed(self, modules: Modules, texts: dict[str, str]) -> dict[str, str]:
        """The texts in which a Python module got an alias, each without it if that is safe."""
        move, old, new = self._move, base(modules.old), base(modules.moved(modules.old))
        alias = re.compile(rf"(?<![\w.]){re.escape(new)} as {re.escape(old)}\b")
        files = [f for f in texts if alias.search(texts[f]) and not alias.search(move.text(f))]
        if not files:
            return {}
        users = self._search(rf"{old}|import \*", self._named(python_modules.SUFFIXES))
        lent = python_names.lenders(map(move.text, users), old)
        found = {
            file: python_names.renamed(file, move.text(file), texts[file], old, new, lent)
            for file in files
            if all(each.text is not None for each in self._breaks[file])
        }
        if kept := [file for file in files if alias.search(found.get(file, texts[file]))]:
            self._notes.append(
                f'Imported "{new} as {old}" where a rename of its uses may be unsafe: '
                + self._listed(kept, 10)
            )
        return found

    # ── The reply ──

    def _name(self, file: str) -> str:
        return self._move.name(self._move.moved(file))

    def _text(self, file: str) -> str:
        return self._mended.get(file) or self._move.text(file)

    def _listed(self, files: Iterable[str], most: int = _FILES_SHOWN) -> str:
        return join_limited([printable(self._name(file)) for file in files], most)

    def _report_broken(self) -> None:
        sure = [f for f, breaks in self._breaks.items() if any(b.text for b in breaks)]
        if sure:
            self._rows += [
                f"This breaks imports in {count(len(sure), 'file')}: {self._listed(sure)}",
                "After undo_patch, the same move with update_imports=true mends them.",
            ]
        doubted = (f for f, breaks in self._breaks.items() if not all(b.alias for b in breaks))
        if others := sorted({*doubted}.difference(sure)):
            extent = count(len(others), "file")
            self._rows.append(f"It may break imports in {extent}: {self._listed(others)}")
        self._report_aliases()

    def _report_mended(self) -> Hits:
        """Gives the lines that it shows."""
        if self._mended:
            extent = count(len(self._mended), "file")
            self._rows.append(f"Mended imports in {extent}: {self._listed(self._mended, 10)}")
        elif not self._breaks:
            self._rows.append("No import of Python, JavaScript or TypeScript needed a change.")
        self._report_aliases()
        left = {file: list(self._unmended(file)) for file in self._breaks}
        return self._report_lines("Imports that may be broken, and could not be mended", left, {})

    def _unmended(self, file: str) -> Iterator[int]:
        """Where each such import stands in the text that the file will have."""
        made = self._breaks[file] if file in self._mended else []
        for each in self._breaks[file]:
            if not each.alias and (each.text is None or not made):
                earlier = (other for other in made if other.end <= each.start)
                yield len(mended(self._move.text(file)[: each.start], earlier))

    def _left_behind(self) -> Iterator[str]:
        stem, _, suffix = self._move.old.rpartition(".")
        stub = stem + _STUBS.get(suffix, "/")
        if stub in self._move.before and not self._sources.is_hidden(self._move.name(stub)):
            yield f"Its types stay behind, in {self._listed([stub])}"
        for link in filterfalse(self._sources.is_hidden, self._survey.others):
            path = self.editor.project.path(link)
            is_inside = path.is_relative_to(self.source)
            if not is_inside and Path(os.path.realpath(path)).is_relative_to(self.source):
                yield f"The link {printable(link)} still leads to the old place"

    def _report_other_languages(self) -> None:
        suffixes, pattern = other_languages.importing(self._move)
        if files := sorted({*self._search(pattern, self._named(suffixes))}.difference(self._own)):
            self._rows.append(
                f"{count(len(files), 'file')} may import it, where imports are not resolved or "
                f"mended: {self._listed(files)}"
            )

    def _report_aliases(self) -> None:
        users: dict[tuple[str, str], dict[str, None]] = {}
        for file, breaks in self._breaks.items():
            for alias in filter(None, (each.alias for each in breaks)):
                users.setdefault(alias, {})[file] = None
        for (config, name), files in users.items():
            self._rows.append(
                f'"{clip(printable(name), 80)}" in {self._listed([config])} names the old place, '
                f"which breaks {count(len(files), 'file')}: {self._listed(files, 10)}"
            )

    def _report_mentions(self, modules: Modules | None, shown: Hits) -> None:
        move, mentions = self._move, Mentions(self._move, modules)
        files = self._search(mentions.line_pattern(), self._survey.files)
        files += self._search(OWN_WAYS, list(map(move.name, self._own)))
        found = {file: mentions.offsets(file, self._text(file)) for file in sorted(set(files))}
        live = found
        if sum(map(len, found.values())) > _FEW_MENTIONS:
            live = {file: outside_prose(file, self._text(file), found[file]) for file in found}
        self._report_lines("Text that may still mean the old place, left as it is", live, shown)
        if prose := [file for file in found if found[file] != live[file]]:
            extent = count(len(prose), "file")
            self._rows.append(f"Docs or comments name it in {extent}: {self._listed(prose, 20)}")

    def _report_lines(self, lead: str, offsets: dict[str, list[int]], shown: Hits) -> Hits:
        hits: Hits = {}
        # The texts by the names that they have after the move.
        sources = Sources(self.editor.project)
        for file in sorted(filter(offsets.get, offsets), key=lambda f: (kind_of_file(f), f)):
            text, name = self._text(file), self._name(file)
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
