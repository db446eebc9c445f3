"""What a change did to a repository: its branches, HEAD, stashes and index."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple


class Commit(NamedTuple):
    # As git abbreviates it.
    id: str
    subject: str


@dataclass(frozen=True)
class GitChange:
    """`git/state.py` explains the keys and values. An empty value is absence."""

    # The project's folder from which git finds the repository.
    directory: str
    # What differs, and always where HEAD stands and what is in progress.
    before: Mapping[str, str]
    after: Mapping[str, str]
    # The index's entries that differ, before and after, by names from the repository's top.
    index: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # Those that it made, oldest first.
    commits: Sequence[Commit] = ()
    # The commits that it brought to a branch, and that no remote had then.
    unpushed: Sequence[str] = ()
    # What only the index held, which `git gc` may drop now: each blob's digest in the journal.
    blobs: Mapping[str, str] = field(default_factory=dict)
    # For an undo, the numbers of the changes whose work on this repository it took back.
    undoes: Sequence[int] = ()


def dump_git(changes: Sequence[GitChange]) -> str:
    return json.dumps(changes, default=vars, separators=(",", ":"))


def load_git(text: str) -> list[GitChange]:
    return [
        GitChange(**fields | {"commits": [Commit(*each) for each in fields["commits"]]})
        for fields in json.loads(text)
    ]
