"""Refuse a path that does not exist, with the names that were probably meant."""

import stat
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from coding_kit.base.errors import Refusal
from coding_kit.base.messages import Field, Message
from coding_kit.base.replies import clip, printable
from coding_kit.journal.changes import folders_above
from coding_kit.workspace.locating import LITERAL_PATHS, mode_of
from coding_kit.workspace.project import Project

PathKind = Literal["file", "folder"]


def require(
    ws: Project, path: Path, kind: PathKind | None, file_names: Callable[[], list[str]]
) -> Path:
    """The path, if it exists and is of that kind."""
    mode = mode_of(ws, path)
    if not mode:
        hint = _hint(ws.relative(path), kind, file_names)
        raise Refusal.of("search.not_found", name=clip(ws.name(path), 300), hint=hint)
    if kind == "file" and stat.S_ISDIR(mode):
        raise Refusal.of("search.not_a_file", name=ws.name(path))
    if kind == "folder" and not stat.S_ISDIR(mode):
        raise Refusal.of("search.not_a_folder", name=ws.name(path))
    return path


def _hint(missing: str, kind: PathKind | None, file_names: Callable[[], list[str]]) -> Field:
    if "*" in missing:
        return LITERAL_PATHS
    closest = _closest(missing, kind, file_names())
    return Message("search.closest", names=closest) if closest else Message("search.by_name")


def _closest(missing: str, kind: PathKind | None, files: list[str]) -> list[str]:
    from rapidfuzz import fuzz, process

    names = [] if kind == "folder" else list(files)
    if kind != "file":
        above = {folder for name in files for folder in folders_above(name)}
        names += [folder for folder in above if not f"/{folder}".endswith("/..")]
    names = [printable(name) for name in names]
    wanted = printable(missing)[-200:].lower()
    base = wanted.rpartition("/")[2]
    # The right name in the wrong folder is as common a slip as a typo.
    bases = [name.rpartition("/")[2].lower() for name in names]
    near = process.extract(base, bases, scorer=fuzz.ratio, score_cutoff=70, limit=None)
    ranked = sorted(
        (-score - fuzz.ratio(wanted, names[at].lower()), names[at]) for _, score, at in near
    )
    return [name for _, name in ranked[:3]]
