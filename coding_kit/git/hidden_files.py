"""The hidden files that git tracks, and which of them hold something that is in no commit."""

import os
from dataclasses import dataclass, field
from functools import lru_cache

from coding_kit.base.errors import Refusal
from coding_kit.git.repository import Repository, validity

# More than this would not fit on a Windows command line.
_MOST_PATHSPECS = 100
_PICKING = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REBASE_HEAD", "REVERT_HEAD")


@dataclass(frozen=True)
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
        is_committed = self.tracked.get(name) == "H" and name not in self.changed
        return is_committed or name in self.conflicted


def find(repository: Repository) -> Secrets:
    index = validity(repository.index, os.lstat)
    tracked = _tracked(repository, index)
    if not tracked:
        return Secrets()
    files = [repository.git_dir / "HEAD", repository.git_dir / "logs/HEAD"]
    files += [repository.top / name for name in tracked]
    return _changes(repository, index, *(validity(path, os.lstat) for path in files))


@lru_cache(maxsize=8)
def _tracked(repository: Repository, _index: object) -> dict[str, str]:
    rows = filter(None, repository.text("ls-files", "-v", "-z").split("\0"))
    folder, top = repository.git.folder, repository.top
    # As `repository.is_hidden`, without a path object for each of many thousand names.
    cut = folder.root.relative_to(top).as_posix() + "/" if repository.is_above else ""
    lead = folder.relative(top) + "/" if folder.root in top.parents else ""
    is_hidden = folder.rules.is_hidden
    return {row[2:]: row[0] for row in rows if is_hidden(lead + row[2:].removeprefix(cut))}


@lru_cache(maxsize=8)
def _changes(repository: Repository, index: object, *_validity: object) -> Secrets:
    found = Secrets(_tracked(repository, index))
    names = found.tracked if len(found.tracked) <= _MOST_PATHSPECS else ()
    options = ("--porcelain=v2", "-z", "--untracked-files=no", "--no-renames", "--")
    status = repository.output("status", *options, *map(_literal, names))
    if status is None:
        raise Refusal.of("git_run.status_fails")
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
        if is_staged and not _is_from_history(repository, name, new_object):
            found.staged[name] = (f"{old_mode} {old_object}", f"{mode} {new_object}")
        if name in found.staged or state[1] not in ".D":
            found.changed.append(name)
    return found


def _is_from_history(repository: Repository, name: str, staged: str) -> bool:
    """Whether a merge or the like has staged it. To leave that out would spoil the merge."""
    only = ("--", _literal(name))
    for head in _PICKING:
        if (repository.git_dir / head).exists():
            sides = [f"HEAD...{head}"] if head == "MERGE_HEAD" else [head + "^", head]
            if repository.output("diff", "--name-only", *sides, *only):
                return True
    places = ("--branches", "--tags", "--remotes", "HEAD")
    search = ("-1", "--format=%H", f"--find-object={staged}")
    return bool(repository.output("log", *search, *places, *only))


def _literal(name: str) -> str:
    return f":(literal){name}"
