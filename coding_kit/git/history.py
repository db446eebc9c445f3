"""What a command does to branches, tags and stashes: told to the owner, and kept if lost."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from coding_kit.base.messages import Message
from coding_kit.base.replies import clip, printable
from coding_kit.git.asking import Git
from coding_kit.git.repository import Repository
from coding_kit.journal.notices import Notice

_MOST_COMMITS = 10


@dataclass(frozen=True)
class Refs:
    git: Git
    cwd: Path
    head: str
    # By full name.
    commits: Mapping[str, str]

    @staticmethod
    def read(git: Git, cwd: Path) -> "Refs":
        layout = "--format=%(HEAD)%(objectname:short) %(refname)"
        places = ("refs/heads", "refs/tags", "refs/stash")
        listing = os.fsdecode(git.output("-C", str(cwd), "for-each-ref", layout, *places) or b"")
        rows = [(row[0], *row[1:].split(" ", 1)) for row in listing.split("\n") if row]
        head = next((name for mark, _, name in rows if mark == "*"), "")
        return Refs(git, cwd, head, {name: commit for _, commit, name in rows})

    def notices(self) -> Iterator[Notice]:
        """Of what has happened since they were read."""
        for line in self._moves(Refs.read(self.git, self.cwd)):
            if lead := self.git.folder.lead:
                line = Message("refs.elsewhere", folder=lead[:-1], what=line)
            yield Notice("git", (), line.with_texts(lambda text: clip(printable(text), 160)))

    def _moves(self, after: "Refs") -> Iterator[Message]:
        for ref in sorted(self.commits.keys() | after.commits.keys()):
            name, old, new = _short(ref), self.commits.get(ref), after.commits.get(ref)
            if old == new:
                continue
            if ref == "refs/stash":
                yield Message("refs.stash" if new else "refs.stash_gone", commit=new or old)
            elif new is None:
                yield Message("refs.deleted", name=name, commit=old)
            elif commits := self._new_commits(new):
                yield from (Message("refs.commit", name=name, commit=each) for each in commits)
            elif old is None:
                yield Message("refs.created", name=name, commit=new)
            else:
                yield Message("refs.moved", name=name, old=old, new=new)
        if self.head and not after.head:
            yield Message("refs.detached", old=_short(self.head))
        elif self.head and after.head != self.head:
            yield Message("refs.switched", old=_short(self.head), new=_short(after.head))

    def _new_commits(self, tip: str) -> list[str]:
        known = "".join(f"^{commit}\n" for commit in self.commits.values()).encode()
        options = ("--format=%h %s", "--reverse", f"-{_MOST_COMMITS}", "--stdin", tip, "--")
        output = self.git.output("-C", str(self.cwd), "log", *options, stdin=known)
        return (output or b"").decode(errors="replace").splitlines()


def _short(name: str) -> str:
    return name.removeprefix("refs/heads/").removeprefix("refs/")


def tips(repository: Repository) -> dict[str, str]:
    """Each commit that HEAD, a branch, a tag or a stash stands at, with a word for it."""
    rows = [row.split(" ", 1) for row in repository.text("show-ref", "--head").split("\n") if row]
    found = {commit: name.split("/", 2)[-1].replace("/", "-") for commit, name in rows}
    if any(name == "refs/stash" for _, name in rows):
        stashes = repository.text("rev-list", "--walk-reflogs", "refs/stash", "--")
        found |= dict.fromkeys(stashes.split(), "stash")
    return found


def keep_lost(repository: Repository, before: Mapping[str, str]) -> list[str]:
    """Give each of those tips that nothing leads to any more a ref of its own, and name these."""
    after, kept = tips(repository), []
    # This git is not confined, and a command may have put a link on its way.
    folders = [repository.common / "refs/kept", repository.common / "logs/refs/kept"]
    if any(os.path.realpath(folder) != str(folder) for folder in folders):
        return []
    others = "".join(f"^{commit}\n" for commit in after).encode()
    for commit in sorted(before.keys() - after.keys()):
        if repository.output("rev-list", "-1", "--stdin", commit, "--", stdin=others) != b"":
            name = f"kept/{before[commit]}-{commit[:7]}"
            if repository.output("update-ref", "--no-deref", f"refs/{name}", commit) is not None:
                kept.append(name)
    return kept
