"""Git's settings for one folder, and the text of the files that stand in for the owner's."""

import os
import re
import shlex
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path, PurePath

from coding_kit.base.settings import Settings
from coding_kit.base.tables import GitTables
from coding_kit.git.asking import Git
from coding_kit.git.repository import Repository, validity

# Where git changes nothing, a change in an included config file shows after this long.
_CACHE_SECONDS = 60
_RUN_BY_A_SHELL = re.compile(r"filter\..*\.(clean|smudge|process)|merge\..*\.driver")
_HOME = re.compile(r"(?<!\S)(~|\$HOME|\$\{HOME\})(?=/)")
_SECTION = re.compile(rb'\s*\[\s*([\w-]+)(?:[^\]"]|"(?:\\.|[^"\\])*")*\]?')
_KEY = re.compile(rb"\s*([\w-]+)\s*=")
_IN_URL = re.compile(rb"(?<=://)[^/\s]*@")
_QUERY = re.compile(rb'(://[^\s"?]*)\?[^\s"]*')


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
    stamps = map(validity, (*files, repository.common / "config"))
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


def without_secrets(config: bytes, tables: GitTables) -> bytes:
    """A repository's config with what git needs offline: no comment, login or unknown section."""
    kept, known = [], False
    for line in re.sub(rb"\\\r?\n", b"", config.removeprefix(b"\xef\xbb\xbf")).splitlines(True):
        if section := _SECTION.match(line):
            known = section[1].lower().decode() in tables.shown_sections
        setting = line[section.end() :] if section else line
        if not known:
            continue
        key = _KEY.match(setting)
        is_secret = key and any(word in key[1].lower().decode() for word in tables.secret_key_words)
        if is_secret or setting.lstrip().startswith((b"#", b";")):
            line = section[0] + b"\n" if section else b""
        kept.append(_QUERY.sub(rb"\1", _IN_URL.sub(b"", line)))
    return b"".join(kept)


def is_passed(key: str, tables: GitTables) -> bool:
    """Whether commands are given this setting of the owner's."""
    is_secret = any(word in key.rpartition(".")[2] for word in tables.secret_key_words)
    return not is_secret and any(fnmatchcase(key, each) for each in tables.personal_settings)


def config_text(settings: Mapping[str, str]) -> str:
    lines = []
    for key, value in settings.items():
        section, _, rest = key.partition(".")
        subsection, _, name = rest.rpartition(".")
        header = f"{section} {_quoted(subsection)}" if subsection else section
        lines.append(f"[{header}]\n\t{name} = {_quoted(value)}\n")
    return "".join(lines)


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def _literal(name: str) -> str:
    return "/" + re.sub(r"[\r\n]", "?", re.sub(r"([\\*?\[ ])", r"\\\1", name))


def all_but(subfolder: PurePath) -> str:
    """Patterns that exclude everything outside a subfolder of the repository."""
    lines, above = [], ""
    for part in subfolder.parts:
        lines.append(f"{above}/*\n!{above}{_literal(part)}/\n")
        above += _literal(part)
    return "".join(lines)


def exactly(names: Iterable[str]) -> str:
    return "".join(_literal(name) + "\n" for name in names)


def never_shown(names: Iterable[str]) -> str:
    """Attributes by which a diff says only that these files differ."""
    return "".join(_literal(name).replace("\\ ", "[[:space:]]") + " -diff\n" for name in names)
