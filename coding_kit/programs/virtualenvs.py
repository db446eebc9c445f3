"""Finding a project's virtualenv: in the project, or where Poetry or Pipenv keep it."""

import base64
import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from coding_kit.base.settings import Settings
from coding_kit.workspace.disk import read_small

NAMES = (".venv", "venv", "env", ".virtualenv")
_POETRY_CACHES = (".cache/pypoetry", "Library/Caches/pypoetry", "AppData/Local/pypoetry/Cache")
_PIPENV_HOMES = (".local/share/virtualenvs", ".virtualenvs")


def is_virtualenv(folder: Path) -> bool:
    return os.path.isfile(folder / "pyvenv.cfg")


def nearest(folders: Sequence[Path], settings: Settings) -> Path | None:
    """That of the first folder which has one."""
    for folder in folders:
        found = [folder / name for name in NAMES]
        if os.path.isfile(folder / "poetry.lock"):
            found += _poetrys(folder, settings)
        if os.path.isfile(folder / "Pipfile"):
            found += _pipenvs(folder, settings)
        if virtualenv := next(filter(is_virtualenv, found), None):
            return virtualenv
    return None


def _poetrys(project: Path, settings: Settings) -> Iterator[Path]:
    """Poetry names one NAME-HASH-py3.12, with a hash of the project's path."""
    digest = hashlib.sha256(os.fsencode(os.path.normcase(os.path.realpath(project)))).digest()
    mark = base64.urlsafe_b64encode(digest).decode()[:8]
    caches = [settings.home / cache for cache in _POETRY_CACHES]
    if moved := settings.environ.get("XDG_CACHE_HOME"):
        caches.insert(0, Path(moved, "pypoetry"))
    for cache in caches:
        folder = cache / "virtualenvs"
        # `poetry env use` writes down its choice among several.
        choices = read_small(folder / "envs.toml").decode(errors="replace")
        chosen = re.search(rf'-{mark}"?\]\s+minor = "([0-9.]+)"', choices)
        yield from sorted(folder.glob(f"*-{mark}-py{chosen[1] if chosen else '*'}"), reverse=True)


def _pipenvs(project: Path, settings: Settings) -> Iterator[Path]:
    for home in _PIPENV_HOMES:
        for note in sorted((settings.home / home).glob("*/.project")):
            if os.fsdecode(read_small(note)).strip() == str(project):
                yield note.parent
