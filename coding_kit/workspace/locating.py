"""From a path as a model spells it to the real path that it means."""

import os
import re
import stat
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from coding_kit.base import limits
from coding_kit.base.errors import Refusal, refusing
from coding_kit.base.messages import Message, listed, sentences
from coding_kit.base.replies import clip, printable
from coding_kit.workspace import windows_paths
from coding_kit.workspace.disk import Disk
from coding_kit.workspace.project import Folder, Project
from coding_kit.workspace.rules import fold

LITERAL_PATHS = Message("path.literal")

_FOLDER_SPELLING = re.compile(r"[\\/]\.{0,2}\Z")
_WINDOWS = os.name == "nt"
_MOST_CHARS = 4096
_FOREIGN = re.compile(r"[A-Za-z]:[\\/]|\\\\")
# macOS puts U+202F in screenshot names and curly quotes in typed ones; models type the plain forms.
_LOOK_ALIKES = str.maketrans(
    dict.fromkeys("\u00a0\u2007\u2009\u200a\u202f\u3000", " ")
    | dict.fromkeys("\u2018\u2019", "'")
    | dict.fromkeys("\u201c\u201d", '"')
)


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def _as_typed(name: str) -> str:
    return _composed(printable(name)).translate(_LOOK_ALIKES)


class Outside(Refusal):
    """`path` is what was spelled, if that itself leads out, and not only by a link."""

    path: Path | None = None


def locate(given: str, project: Project, *, follow_link: bool) -> tuple[str, Path]:
    """The workspace-relative name as asked for, and the real path. Refuses what lies outside."""
    text = _plain_path(given, project)
    path = _with_equivalents(project, project.root / text)
    if not _WINDOWS and "\\" in text and not _backslashes_are_literal(path):
        path = _with_equivalents(project, project.root / text.replace("\\", "/"))

    keep_last = not follow_link and path.name not in ("", "..")
    real = _real(path.parent) / path.name if keep_last else _real(path)
    target, plain = _inside(project, real), Path(os.path.normpath(path))
    if target is None:
        raise _outside(given, project, None if _inside(project, plain) else plain)
    folder = project.holding(target) or project.main
    if len(target.parts) - len(folder.root.parts) > limits.PATH_DEPTH:
        raise _too_deep(given)
    asked = _inside(project, plain) or target
    if asked is target and plain.is_relative_to(project.settings.workspace):
        asked = project.root / plain.relative_to(project.settings.workspace)
    return project.relative(asked), _as_listed(folder, target)


def _too_deep(given: str) -> Refusal:
    return Refusal.of("path.too_deep", name=clip(printable(given), 80), n=limits.PATH_DEPTH)


def _outside(given: str, project: Project, path: Path | None = None) -> Outside:
    shown = project.relative(Path(given)) if project.disk.is_under_root(Path(given)) else given
    refusal = Outside.of(
        "path.outside_all" if project.others else "path.outside",
        name=clip(printable(shown), 200),
        leads=listed([*map(printable, project.others)]),
    )
    refusal.path = path
    return refusal


def _plain_path(given: str, project: Project) -> str:
    text = given
    if text[:7].lower() == "file://":
        if not (start := re.match(r"file://(localhost)?(?=/)", text, re.IGNORECASE)):
            raise _outside(given, project)
        # `#` and `?` stay in the name: cut off there, C#/a.cs would be written as the file C.
        text = unquote(text[start.end() :], errors="surrogateescape")
        if _WINDOWS and _FOREIGN.match(text, 1):
            text = text[1:]
    if "\0" in text or len(text) > _MOST_CHARS:
        raise Refusal.of("path.malformed", n=_MOST_CHARS)
    if text.count("/") > 2 * limits.PATH_DEPTH:
        raise _too_deep(given)
    if re.match(r"~([\\/]|$)", text) and not os.path.lexists(project.root / "~"):
        raise _outside(given, project)
    if _WINDOWS:
        drives = (
            project.settings.workspace.drive,
            *(folder.root.drive for folder in project.folders),
        )
        if problem := windows_paths.problem(text, drives):
            said = Message(f"windows_path.{problem}", name=clip(printable(given), 200))
            raise Refusal(sentences(said, LITERAL_PATHS if "*" in text else None))
    elif _FOREIGN.match(text):
        raise _outside(given, project)
    return text


def _backslashes_are_literal(path: Path) -> bool:
    return os.path.lexists(path) or ("\\" not in path.name and os.path.isdir(path.parent))


def _real(path: Path) -> Path:
    real = os.path.realpath(path)
    # At a loop realpath gives up, and `loop/../link` would come back with the link unresolved.
    return Path(os.path.realpath(real) if ".." in path.parts else real)


def _inside(project: Project, path: Path) -> Path | None:
    """`path` with its folder's root spelled as we spell it, or None if it is in no folder."""
    for root in (folder.root for folder in project.folders):
        depth = len(root.parts)
        if path.parts[:depth] == root.parts:
            return path
        head = Path(*path.parts[:depth])
        if fold(str(head)) == fold(str(root)) and os.path.isdir(head) and head.samefile(root):
            return root.joinpath(*path.parts[depth:])
    return None


def _entries(disk: Disk, path: Path) -> list[str]:
    try:
        with disk.folder(path) as descriptor:
            return os.listdir(path if descriptor is None else descriptor)
    except OSError:
        return []


def _as_listed(folder: Folder, path: Path) -> Path:
    """Spell each name as its folder does, so that a file has one name on a case-folding disk."""
    found = str(folder.root)
    for part in path.parts[len(folder.root.parts) :]:
        other = os.path.join(found, part.swapcase())
        if (part.swapcase() != part or not part.isascii()) and os.path.lexists(other):
            entries = _entries(folder.disk, Path(found))
            if part not in entries and os.path.lexists(os.path.join(found, part)):
                part = next((entry for entry in entries if fold(entry) == fold(part)), part)
        found = os.path.join(found, part)
    return Path(found)


def _with_equivalents(project: Project, path: Path) -> Path:
    """Swap each missing name for the one entry that a person could not tell from it."""
    if os.path.lexists(path):
        return path
    found = Path(path.anchor)
    for number, part in enumerate(path.parts[1:], 2):
        if not os.path.lexists(found / part):
            twin = _equivalent(project, found, part)
            if twin is None:
                return found.joinpath(part, *path.parts[number:])
            part = twin
        found /= part
    return found


def _equivalent(project: Project, folder: Path, name: str) -> str | None:
    real = _inside(project, _real(folder))
    if real is None or project.rules.is_hidden(project.relative(real)):
        return None
    entries = _entries(project.disk, real)
    if name.isascii():
        entries = [entry for entry in entries if not (entry.isascii() and entry.isprintable())]
    for spell in (_composed, _as_typed):
        wanted = spell(name)
        twins = sorted(entry for entry in entries if spell(entry) == wanted)
        if len(twins) > 1:
            choices = listed([ascii(twin) for twin in twins])
            raise Refusal.of("path.ambiguous", name=printable(name), names=choices)
        if twins:
            return twins[0]
    return None


def respelled(source: Path, destination: Path, given: str) -> Path:
    """A rename of case or look-alikes alone must not find its source as the destination."""
    name = Path(given).name
    alike = fold(_as_typed(name)) == fold(_as_typed(source.name))
    if destination == source and alike and "\\" not in name:
        return source.with_name(name)
    return destination


def mode_of(project: Project, path: Path) -> int:
    """The entry's type and permissions; 0 if there is none."""
    with refusing(Message("path.reach", name=project.name(path))):
        status = project.disk.lstat(path)
    return status.st_mode if status else 0


def is_folder(project: Project, path: Path) -> bool:
    return stat.S_ISDIR(mode_of(project, path))


def refuse_special_file(project: Project, path: Path, *, link_allowed: bool) -> None:
    mode = mode_of(project, path)
    if stat.S_ISLNK(mode) and not link_allowed:
        raise Refusal.of("path.link_loop", name=project.name(path))
    if stat.S_IFMT(mode) not in (0, stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK):
        raise Refusal.of("path.special", name=project.name(path))


def full_destination(project: Project, source: Path, given: str) -> str:
    """A file that is sent to a folder, or to `new/`, keeps its name there."""
    if is_folder(project, source) or not given.strip():
        return given
    with suppress(Refusal):
        if _FOLDER_SPELLING.search(given) or is_folder(
            project, locate(given, project, follow_link=False)[1]
        ):
            return f"{given}/{source.name}"
    return given


def refuse_folder_spelling(given: str) -> None:
    """`docs/` must not quietly become a file called docs."""
    if _FOLDER_SPELLING.search(given):
        raise Refusal.of("path.folder_spelling", name=clip(printable(given), 200))


def refuse_garbled_name(project: Project, path: Path) -> None:
    """A stray line break, or `src\\new.py` escaped once too few, must not make a second file."""
    for entry in (path, *path.parents):
        if re.search("[\x00-\x1f]", entry.name) and not os.path.lexists(entry):
            raise Refusal.of("path.garbled", name=clip(project.name(path), 200))


def entries_from(project: Project, top: Path) -> Iterator[tuple[Path, bool]]:
    """`top` as `.` and all below it, relative to it, each with whether it is a link."""
    mode = mode_of(project, top)
    yield Path(), stat.S_ISLNK(mode)
    pending = [Path()] if stat.S_ISDIR(mode) else []
    while pending:
        inner = pending.pop()
        with (
            refusing(Message("path.look_inside", name=project.name(top / inner))),
            project.disk.folder(top / inner) as descriptor,
            os.scandir(top / inner if descriptor is None else descriptor) as entries,
        ):
            for entry in entries:
                yield inner / entry.name, entry.is_symlink()
                if entry.is_dir(follow_symlinks=False):
                    pending.append(inner / entry.name)


def may_name_a_path(folder: Path, argument: str) -> bool:
    """Whether a command's argument leads to something that exists, or out of its folder."""
    if not argument or argument == os.devnull:
        return False
    parts = re.split(r"[\\/]", argument)
    if argument.startswith("/") or parts[0] == "~" or ".." in parts or _FOREIGN.match(argument):
        return True
    if argument.lower().startswith("file://") or (_WINDOWS and argument.startswith("\\")):
        return True
    return bool(parts[0]) and os.path.lexists(folder / parts[0])


def path_of_argument(folder: Path, argument: str) -> Path:
    return folder / (windows_paths.without_patterns(argument) if _WINDOWS else argument)
