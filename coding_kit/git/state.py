"""How a repository stands, as text by key. An empty value is absence.

refs/heads/main      the object of a branch, a tag or a bisect's mark
HEAD                 the full name of the current branch, or a commit
stash                a line for each, oldest first: its commit and message
operation            the refs and files of a merge, rebase, pick or bisect in progress, as JSON
branch.main.remote   each of a branch's settings, which git moves or deletes with it
"""

import json
import os
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from coding_kit.git import config
from coding_kit.git.repository import Repository
from coding_kit.workspace.disk import read_small

HEAD, STASH, OPERATION = "HEAD", "stash", "operation"
# Git may keep these in its table of refs, and the others are always files.
OPERATION_REFS = (
    *("CHERRY_PICK_HEAD", "REVERT_HEAD", "REBASE_HEAD", "MERGE_AUTOSTASH"),
    *("BISECT_HEAD", "BISECT_EXPECTED_REV"),
)
_OPERATION_FILES = re.compile(r"MERGE_(HEAD|MODE|MSG)|SQUASH_MSG|BISECT_[A-Z_]+")
OPERATION_FOLDERS = ("rebase-merge", "rebase-apply", "sequencer")
# In place of the tag that `ls-files -v` gives, for an entry of `git add -N`.
INTENDED = "N"
_OF_A_BRANCH = re.compile(r"branch\..+\..+")

Values = Mapping[str, str]


@dataclass(frozen=True)
class State:
    repository: Repository
    values: Values
    # The branches that other worktrees have checked out.
    elsewhere: Collection[str]
    # "TAG MODE OBJECT STAGE\tNAME" for each entry.
    rows: frozenset[bytes]

    @staticmethod
    def read(repository: Repository, *, with_index: bool = True) -> "State | None":
        """None if git cannot tell."""
        layout = "--format=%(HEAD)%(objectname) %(refname) %(if)%(worktreepath)%(then)+%(end)"
        places = ("refs/heads", "refs/tags", "refs/bisect", "refs/stash")
        listing = repository.output("for-each-ref", layout, *places)
        rows = _index_rows(repository) if with_index else frozenset()
        if listing is None or rows is None:
            return None
        values, elsewhere = dict[str, str](), set[str]()
        for row in filter(None, os.fsdecode(listing).split("\n")):
            value, name, is_checked_out = row[1:].split(" ")
            values[name] = value
            if row[0] == "*":
                values[HEAD] = name
            elif is_checked_out:
                elsewhere.add(name)
        if HEAD not in values:
            unborn = repository.text("symbolic-ref", "-q", HEAD)
            values[HEAD] = (unborn or repository.text("rev-parse", HEAD)).strip()
        if values.pop("refs/stash", ""):
            stashes = repository.text("log", "-g", "--format=%H %gs", "refs/stash", "--")
            values[STASH] = "\n".join(stashes.split("\n")[-2::-1])
        if with_index:
            settings = config.read(repository.git, repository, fresh=False).local
            values |= {key: settings[key] for key in settings if _OF_A_BRANCH.fullmatch(key)}
            values[OPERATION] = _operation(repository)
        return State(repository, values, elsewhere, rows)

    def index_differences(self, after: "State") -> dict[str, list[str]]:
        old, new = entries(self.rows - after.rows), entries(after.rows - self.rows)
        return {name: [old.get(name, ""), new.get(name, "")] for name in old.keys() | new.keys()}


def commit_of(values: Values) -> str:
    """HEAD's. Empty on a branch that has none yet."""
    return values.get(values[HEAD], "") if values[HEAD].startswith("refs/") else values[HEAD]


def moves_head(before: Values, after: Values) -> bool:
    """To another commit, or into or out of a merge or the like."""
    return commit_of(before) != commit_of(after) or before[OPERATION] != after[OPERATION]


def differing(before: Values, after: Values) -> list[str]:
    return sorted(key for key in {*before, *after} if before.get(key, "") != after.get(key, ""))


def lines(value: str) -> list[str]:
    return value.split("\n") if value else []


def tips(values: Values) -> dict[str, str]:
    """Each commit that HEAD, a branch, a tag or a stash stands at, with a word for it."""
    found = {commit_of(values): HEAD}
    for name, value in values.items():
        if name.startswith("refs/"):
            found[value] = name.split("/", 2)[2].replace("/", "-")
    found |= {line.split()[0]: STASH for line in lines(values.get(STASH, ""))}
    return {commit: word for commit, word in found.items() if commit}


def entries(rows: Collection[bytes]) -> dict[str, str]:
    """By name, with a line for each stage."""
    found: dict[str, str] = {}
    for entry, _, name in (os.fsdecode(row).partition("\t") for row in sorted(rows)):
        found[name] = f"{found[name]}\n{entry}" if name in found else entry
    return found


def blobs_in(entry: str) -> list[str]:
    rows = map(str.split, lines(entry))
    return [blob for tag, mode, blob, _ in rows if mode != "160000" and tag != INTENDED]


def _index_rows(repository: Repository) -> frozenset[bytes] | None:
    if (listing := repository.output("ls-files", "--stage", "-v", "-z")) is None:
        return None
    rows = listing.split(b"\0")[:-1]
    # The index's second format, which is the usual one, cannot hold such an entry.
    if rows and read_small(repository.index)[4:8] != b"\0\0\0\2":
        nothing = repository.text("hash-object", "-t", "tree", "--stdin").strip()
        options = ("--cached", "--ita-invisible-in-index", "--name-only", "-z", "--no-relative")
        if (listing := repository.output("diff", *options, nothing, "--")) is None:
            return None
        real, mark = {*listing.split(b"\0")}, INTENDED.encode()
        rows = [row if row.partition(b"\t")[2] in real else mark + row[1:] for row in rows]
    return frozenset(rows)


def _operation(repository: Repository) -> str:
    top = repository.git_dir
    found = {
        path.relative_to(top).as_posix(): read_small(path).decode("latin-1")
        for path in _operation_files(top)
    }
    if repository.has_reftable:
        asked = "\n".join(OPERATION_REFS).encode()
        answers = repository.text("cat-file", "--batch-check=%(objectname)", stdin=asked)
        pairs = zip(OPERATION_REFS, answers.split("\n"), strict=False)
        found |= {name: value + "\n" for name, value in pairs if value and " " not in value}
    return json.dumps(found, sort_keys=True) if found else ""


def _operation_files(top: Path) -> Iterator[Path]:
    for path in top.glob("*"):
        if path.name in OPERATION_FOLDERS and not path.is_symlink():
            yield from filter(os.path.isfile, path.glob("*"))
        elif path.name in OPERATION_REFS or _OPERATION_FILES.fullmatch(path.name):
            yield path
