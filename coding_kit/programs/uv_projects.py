"""A uv project that was never synced. `uv run` would sync it, but has no network."""

import os
import re
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from coding_kit.programs import virtualenvs
from coding_kit.programs.toolchains import folders_up
from coding_kit.workspace.disk import read_small
from coding_kit.workspace.project import Folder

_TASK_FILES = {
    "make": ("Makefile", "makefile", "GNUmakefile"),
    "just": ("justfile", "Justfile"),
    "task": ("Taskfile.yml", "Taskfile.yaml"),
}
_RUNS_UV = re.compile(rb"(?i)\buv[)} ]+run\b")
# With one of these, `uv run` leaves this project's packages as they are.
_NO_SYNC = re.compile(r"--(no-sync|no-project|offline|script|isolated|active|directory|project)\b")
_CHOOSING = re.compile(
    r"--(?:(?:(?:only-|no-)?group|extra|package|python)[ =][\w.-]+|all-\w+|no-dev|frozen|locked)"
)


class Sync(NamedTuple):
    command: str
    # Whether the command that asked would surely lack packages without it.
    is_needed: bool


def sync_before(argv: Sequence[str], launched: int, folder: Folder, cwd: Path) -> Sync | None:
    """`launched` is how many of the last arguments belong to a program that the first starts."""
    own, is_uv = " ".join(argv[: len(argv) - launched]), argv[0] == "uv" and launched > 0
    task_files = (read_small(cwd / name) for name in _TASK_FILES.get(argv[0], ()))
    if _NO_SYNC.search(own) if is_uv else not any(map(_RUNS_UV.search, task_files)):
        return None
    inside = folders_up(folder, cwd)
    virtualenv = virtualenvs.nearest(inside, folder.settings)
    if virtualenv and any(virtualenv.glob("[Ll]ib/**/*.dist-info")):
        return None
    manifest = next(filter(os.path.isfile, (up / "pyproject.toml" for up in inside)), None)
    try:
        settings = tomllib.loads(read_small(manifest).decode()) if manifest else {}
        # Without its groups, `uv run pytest` would find the system's pytest and packages.
        has_packages = bool(
            settings.get("project", {}).get("dependencies") or settings.get("dependency-groups")
        )
    except (ValueError, AttributeError):
        return None
    if not (has_packages or "build-system" in settings):
        return None
    chosen = _CHOOSING.findall(own) if is_uv else []
    return Sync(" ".join(["uv sync", *chosen]), is_uv and has_packages)
