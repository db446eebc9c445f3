"""A project's notes for agents, from the repository's top down, with the files that they import.

A model can write the notes in the project, so those import only what a tool can read. The notes
above it are the owner's, and reach as far as the repository's top.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from coding_kit.base import text
from coding_kit.base.replies import clip, join_limited, take_within
from coding_kit.workspace import other_folders
from coding_kit.workspace.disk import parents_in_repository
from coding_kit.workspace.guarded_text import read_start, read_start_above
from coding_kit.workspace.project import Project

NAMES = ("AGENTS.md", "GEMINI.md", "CLAUDE.md")
ABOVE_CHARS = 15_000

# As Claude Code and Gemini CLI read it: a word that starts with `@`, outside code.
_CODE_OR_IMPORT = re.compile(
    r"(?ms:^[ \t]*(?P<fence>```|~~~).*?(?:^[ \t]*(?P=fence)|\Z))|`[^`\n]*`"
    r"|(?<!\S)@(?P<path>[\w.][^\s`\0]{0,300})"
)
_MOST_TRIED = 100
# With less room than this each, the last files are only named.
_LEAST_SHARE = 400


class Note(NamedTuple):
    name: str
    text: str
    # Whether it lies outside the project, where no tool reads it.
    is_above: bool


def folders_above(project: Project) -> Sequence[Path]:
    """From the repository's top down. A repository of dotfiles is no part of the project."""
    above = parents_in_repository(project.root)[::-1]
    return () if above and other_folders.holds(above[0], project.settings.home) else above


def in_folders(project: Project, folders: Iterable[Path], *, one_each: bool = False) -> list[Note]:
    """With `one_each`, only the first of NAMES that a folder has."""
    found: list[Path] = []
    for folder in folders:
        present = [folder / name for name in NAMES if os.path.isfile(folder / name)]
        found += present[:1] if one_each else present
    return with_imports(project, found)


def with_imports(project: Project, files: Sequence[Path]) -> list[Note]:
    """Each distinct text that the guard lets through, followed by what it imports."""
    above, notes, tried = folders_above(project), dict[str, Note](), set(files)
    writable = [each.root for each in project.folders]
    writable += (Path(os.path.realpath(path)) for path in project.settings.grants.write)

    def is_owners(path: Path) -> bool:
        """Whether no model can have written it, nor a link on the way to it."""
        if not os.path.isfile(path) or other_folders.has_link_in(path, writable):
            return False
        real = Path(os.path.realpath(path))
        return not any(other_folders.holds(folder, real) for folder in writable)

    def add(path: Path, may_be_above: bool) -> None:
        is_above = may_be_above and is_owners(path)
        if is_above:
            content = read_start_above(project, above[0], path)
        else:
            content = read_start(project.main, project.relative(path))
        content = text.with_lf(content).rstrip()
        if not content or content in notes:
            return
        notes[content] = Note(project.name(path), content, is_above)
        folder = Path(os.path.realpath(path)).parent
        for target in _imports(content):
            imported = Path(os.path.normpath(folder / target))
            is_new = imported not in tried and len(tried) < _MOST_TRIED
            if is_new and os.path.isfile(imported):
                tried.add(imported)
                add(imported, is_above)

    for file in files:
        add(file, bool(above))
    return [*notes.values()]


def _imports(content: str) -> Iterator[str]:
    words = (found["path"] for found in _CODE_OR_IMPORT.finditer(content) if found["path"])
    return (word.rstrip(".,;:!?)。，") for word in islice(words, _MOST_TRIED))


def shown(
    project: Project, room: int, *, one_each: bool = False, mask: Callable[[str], str] = str
) -> str:
    """The nearest come last. Those above have a room of their own, as no call fetches a rest."""
    notes = in_folders(project, [*folders_above(project), project.root], one_each=one_each)
    notes = [note._replace(text=mask(note.text)) for note in notes]
    above = _sections([note for note in notes if note.is_above], ABOVE_CHARS)
    return "\n".join(above + _sections([note for note in notes if not note.is_above], room))


def _sections(notes: Sequence[Note], room: int) -> list[str]:
    """Each has an equal share of the room that shorter ones leave."""
    fitting, rest = max(1, room // _LEAST_SHARE - 1), []
    if sum(len(_section(note, room)) + 1 for note in notes) > room and len(notes) > fitting:
        names = join_limited([note.name for note in notes[fitting:]])
        notes, rest = notes[:fitting], [f"[No room for {clip(names, _LEAST_SHARE // 2)}]"]
        room -= len(rest[0]) + 1
    sections: dict[Note, str] = {}
    for note in sorted(notes, key=lambda note: len(note.text)):
        sections[note] = _section(note, room // (len(notes) - len(sections)) - 1)
        room -= len(sections[note]) + 1
    return [*(sections[note] for note in notes), *rest]


def _section(note: Note, room: int) -> str:
    name = clip(note.name, 120)
    heading = f"{name}, the {'repository' if note.is_above else 'project'}'s own text:"
    if len(heading) + 1 + len(note.text) <= room:
        return f"{heading}\n{note.text}"
    room = max(1, room - len(heading) - len(name) - 70)
    rows = take_within(note.text.split("\n"), room)
    rest = f"[Cut. read_file with path={name} start_line={len(rows) + 1} has the rest.]"
    if note.is_above:
        rest = "[Cut. The file is outside the workspace, so no tool reads the rest.]"
    return "\n".join([heading, *(rows or [clip(note.text, room)]), rest])
