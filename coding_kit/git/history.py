"""The commits and branch moves of a git command, for the owner's review."""

import os
from dataclasses import dataclass
from pathlib import Path

from coding_kit.base.messages import Message
from coding_kit.base.replies import clip, printable
from coding_kit.git.asking import Git
from coding_kit.journal.notices import Notice

_MOST_COMMITS = 10


@dataclass(frozen=True)
class Refs:
    head: str
    # By full name.
    commits: dict[str, str]


def read_refs(git: Git, cwd: Path) -> Refs:
    layout = "--format=%(HEAD)%(objectname:short) %(refname)"
    places = ("refs/heads", "refs/tags", "refs/stash")
    rows = os.fsdecode(git.output("-C", str(cwd), "for-each-ref", layout, *places) or b"")
    head, commits = "", {}
    for row in filter(None, rows.split("\n")):
        commit, _, name = row[1:].partition(" ")
        commits[name] = commit
        if row.startswith("*"):
            head = name
    return Refs(head, commits)


def ref_notices(git: Git, cwd: Path, before: Refs, lead: str = "") -> list[Notice]:
    """`lead` is that of the other folder which holds `cwd`."""
    after, lines = read_refs(git, cwd), []
    for name in sorted(before.commits.keys() | after.commits.keys()):
        old, new = before.commits.get(name), after.commits.get(name)
        if old == new:
            continue
        if name == "refs/stash":
            kept, gone = Message("refs.stash", commit=new), Message("refs.stash_gone", commit=old)
            lines.append(kept if new else gone)
        elif new is None:
            lines.append(Message("refs.deleted", name=_short(name), commit=old))
        elif commits := _new_commits(git, cwd, new, before):
            lines += [Message("refs.commit", name=_short(name), commit=each) for each in commits]
        elif old is None:
            lines.append(Message("refs.created", name=_short(name), commit=new))
        else:
            lines.append(Message("refs.moved", name=_short(name), old=old, new=new))
    if before.head and not after.head:
        lines.append(Message("refs.detached", old=_short(before.head)))
    elif before.head and after.head != before.head:
        lines.append(Message("refs.switched", old=_short(before.head), new=_short(after.head)))
    if lead:
        lines = [Message("refs.elsewhere", folder=lead[:-1], what=line) for line in lines]
    spelled = (line.with_texts(lambda text: clip(printable(text), 160)) for line in lines)
    return [Notice("git", (), line) for line in spelled]


def _new_commits(git: Git, cwd: Path, tip: str, before: Refs) -> list[str]:
    known = "".join(f"^{commit}\n" for commit in before.commits.values()).encode()
    options = ("--format=%h %s", "--reverse", f"-{_MOST_COMMITS}", "--stdin", tip, "--")
    output = git.output("-C", str(cwd), "log", *options, stdin=known)
    return (output or b"").decode(errors="replace").splitlines()


def _short(name: str) -> str:
    return name.removeprefix("refs/heads/").removeprefix("refs/")
