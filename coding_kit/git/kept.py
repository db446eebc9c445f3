"""Keep each commit and stash that a git command would leave with no way to reach it."""

import os

from coding_kit.git.asking import Git
from coding_kit.git.repository import Repository


def tips(git: Git, repository: Repository) -> dict[str, str]:
    """Each commit that HEAD, a branch, a tag or a stash stands at, with a word for it."""
    top = ("-C", str(repository.top))
    listing = git.output(*top, "show-ref", "--head") or b""
    rows = [row.split(" ", 1) for row in os.fsdecode(listing).split("\n") if row]
    found = {commit: name.split("/", 2)[-1].replace("/", "-") for commit, name in rows}
    if any(name == "refs/stash" for _, name in rows):
        stashes = git.output(*top, "rev-list", "--walk-reflogs", "refs/stash", "--") or b""
        found |= dict.fromkeys(stashes.decode().split(), "stash")
    return found


def keep_lost(git: Git, repository: Repository, before: dict[str, str]) -> list[str]:
    """Give each of those tips that nothing leads to any more a ref of its own, and name these."""
    after, top, kept = tips(git, repository), ("-C", str(repository.top)), []
    # This git is not confined, and a command may have put a link on its way.
    folders = [repository.common / "refs/kept", repository.common / "logs/refs/kept"]
    if any(os.path.realpath(folder) != str(folder) for folder in folders):
        return []
    others = "".join(f"^{commit}\n" for commit in after).encode()
    for commit in sorted(before.keys() - after.keys()):
        if git.output(*top, "rev-list", "-1", "--stdin", commit, "--", stdin=others) != b"":
            name = f"kept/{before[commit]}-{commit[:7]}"
            if git.output(*top, "update-ref", "--no-deref", f"refs/{name}", commit) is not None:
                kept.append(name)
    return kept
