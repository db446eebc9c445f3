"""Git's settings for one folder, from every level of the owner's config."""

import os
import re
import shlex
import time
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from coding_kit.base.settings import Settings
from coding_kit.git.asking import Git
from coding_kit.git.repository import Repository
from coding_kit.workspace.stamps import Stamp, stamp

# Where git changes nothing, a change in an included config file shows after this long.
_CACHE_SECONDS = 60
_RUN_BY_A_SHELL = re.compile(r"filter\..*\.(clean|smudge|process)|merge\..*\.driver")
_HOME = re.compile(r"(?<!\S)(~|\$HOME|\$\{HOME\})(?=/)")


@dataclass(frozen=True)
class GitConfig:
    # The system's and the user's.
    personal: dict[str, str] = field(default_factory=dict)
    # The repository's. A command may have written these.
    local: dict[str, str] = field(default_factory=dict)
    # Those of the repository's that come from an included file, which a command may not see.
    included: dict[str, str] = field(default_factory=dict)


def xdg_folder(settings: Settings) -> Path:
    return Path(settings.environ.get("XDG_CONFIG_HOME") or settings.home / ".config", "git")


def read(git: Git, repository: Repository | None, *, fresh: bool) -> GitConfig:
    """Without a repository, and unless `fresh`, git is not started."""
    if fresh:
        return _read(git, repository.top if repository else git.folder.root)
    if not repository:
        return GitConfig()
    settings = git.folder.settings
    files = [settings.home / ".gitconfig", xdg_folder(settings) / "config"]
    stamps = map(_stamp, (*files, repository.common / "config"))
    return _cached(repository, time.monotonic() // _CACHE_SECONDS, *stamps)


@lru_cache(maxsize=8)
def _cached(repository: Repository, *_validity: object) -> GitConfig:
    return _read(repository.git, repository.top)


def _read(git: Git, folder: Path) -> GitConfig:
    asked = ("config", "--list", "-z", "--show-scope", "--show-origin")
    output = git.output("-C", str(folder), *asked, needs_repository=False)
    words, config = os.fsdecode(output or b"").split("\0"), GitConfig()
    own_files: dict[str, str] = {}
    for scope, origin, setting in zip(words[::3], words[1::3], words[2::3], strict=False):
        key, has_value, value = setting.partition("\n")
        value = value if has_value else "true"
        if _RUN_BY_A_SHELL.fullmatch(key):
            # Git's HOME in the sandbox is another folder.
            value = _HOME.sub(lambda _: shlex.quote(git.folder.settings.home.as_posix()), value)
        if scope in ("system", "global"):
            config.personal[key] = value
        elif scope != "command":
            config.local[key] = value
            config.included.pop(key, None)
            if origin != own_files.setdefault(scope, origin):
                config.included[key] = value
    return config


def _stamp(path: Path) -> Stamp | None:
    try:
        return stamp(os.stat(path))
    except OSError:
        return None
