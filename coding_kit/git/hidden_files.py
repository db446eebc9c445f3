"""The hidden files that git tracks, and which of them hold something that is in no commit."""

import os
import time
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from coding_kit.base.errors import Refusal
from coding_kit.git.asking import Git
from coding_kit.git.repository import Repository
from coding_kit.workspace.project import Folder
from coding_kit.workspace.stamps import settled_stamp

# More than this would not fit on a Windows command line.
_MOST_PATHSPECS = 100
_PICKING = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REBASE_HEAD", "REVERT_HEAD")


@dataclass
class Secrets:
    """Names start at the repository's top."""

    # Each with its tag from `ls-files -v`.
    tracked: dict[str, str] = field(default_factory=dict)
    changed: list[str] = field(default_factory=list)
    # Of the changes that the owner has staged: "MODE OBJECT" in HEAD, and in the index.
    staged: dict[str, tuple[str, str]] = field(default_factory=dict)
    # Each with the entry of our side.
    conflicted: dict[str, str] = field(default_factory=dict)

    @property
    def to_skip(self) -> list[str]:
        """Git looks past a file that is assumed unchanged, but still overwrites it."""
        assumed = [name for name, tag in self.tracked.items() if tag == "h"]
        changed = [name for name in self.changed if self.tracked[name] == "H"]
        return [*dict.fromkeys((*assumed, *changed, *self.staged))]

    def is_safe_to_replace(self, name: str) -> bool:
        return name in self.conflicted or (
            self.tracked.get(name) == "H" and name not in self.changed
        )


def workspace_name(ws: Folder, repository: Repository, name: str) -> str:
    """What the path rules know a name by. One outside the workspace stays as it is."""
    if repository.top == ws.root:
        return name
    path = repository.top / name
    return ws.relative(path) if path.is_relative_to(ws.root) else name


def find(ws: Folder, git: Git, repository: Repository) -> Secrets:
    began = time.time_ns()

    def validity(path: Path) -> object:
        try:
            return settled_stamp(os.lstat(path), began) or began
        except OSError:
            return None

    index = validity(repository.index)
    tracked = _tracked(ws, git, repository, index)
    if not tracked:
        return Secrets()
    files = [repository.folder / "HEAD", repository.folder / "logs/HEAD"]
    files += [repository.top / name for name in tracked]
    return _changes(ws, git, repository, index, *map(validity, files))


@lru_cache(maxsize=8)
def _tracked(ws: Folder, git: Git, repository: Repository, _index: object) -> dict[str, str]:
    listing = git.output("-C", str(repository.top), "ls-files", "-v", "-z")
    rows = filter(None, os.fsdecode(listing or b"").split("\0"))
    if repository.top == ws.root:
        return {row[2:]: row[0] for row in rows if ws.rules.is_hidden(row[2:])}
    # As `workspace_name`, without a path object for each of many thousand names.
    above = repository.top in ws.root.parents
    inner, outer = (ws.root, repository.top) if above else (repository.top, ws.root)
    lead = inner.relative_to(outer).as_posix() + "/"
    return {
        row[2:]: row[0]
        for row in rows
        if ws.rules.is_hidden(row[2:].removeprefix(lead) if above else lead + row[2:])
    }


@lru_cache(maxsize=8)
def _changes(
    ws: Folder, git: Git, repository: Repository, index: object, *_validity: object
) -> Secrets:
    found = Secrets(_tracked(ws, git, repository, index))
    names = found.tracked if len(found.tracked) <= _MOST_PATHSPECS else ()
    options = ("--porcelain=v2", "-z", "--untracked-files=no", "--no-renames", "--")
    status = git.output("-C", str(repository.top), "status", *options, *map(_literal, names))
    if status is None:
        raise Refusal(
            "git cannot tell whether the hidden files that it tracks have changed, so it could "
            "give a secret away. `git status` in a terminal shows the owner why."
        )
    for row in os.fsdecode(status).split("\0"):
        if row.startswith("u "):
            _, _, _, _, our_mode, _, _, _, our_object, _, name = row.split(" ", 10)
            if name in found.tracked:
                found.conflicted[name] = f"{our_mode} {our_object}"
        if not row.startswith("1 "):
            continue
        _, state, _, old_mode, mode, _, old_object, new_object, name = row.split(" ", 8)
        if name not in found.tracked:
            continue
        is_staged = state[0] != "." and old_object != new_object
        if is_staged and not _is_from_history(git, repository, name, new_object):
            found.staged[name] = (f"{old_mode} {old_object}", f"{mode} {new_object}")
        if name in found.staged or state[1] not in ".D":
            found.changed.append(name)
    return found


def _is_from_history(git: Git, repository: Repository, name: str, staged: str) -> bool:
    """Whether a merge or the like has staged it. To leave that out would spoil the merge."""
    top, only = ("-C", str(repository.top)), ("--", _literal(name))
    for head in _PICKING:
        if (repository.folder / head).exists():
            sides = [f"HEAD...{head}"] if head == "MERGE_HEAD" else [head + "^", head]
            if git.output(*top, "diff", "--name-only", *sides, *only):
                return True
    places = ("--branches", "--tags", "--remotes", "HEAD")
    search = ("-1", "--format=%H", f"--find-object={staged}")
    return bool(git.output(*top, "log", *search, *places, *only))


def _literal(name: str) -> str:
    return f":(literal){name}"
