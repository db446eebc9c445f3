"""Git on the user's repository, such that no hook, filter, monitor or signing program runs."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from coding_kit import git
from coding_kit.base.errors import Refusal
from coding_kit.base.replies import clip
from coding_kit.processes.capture import capture
from coding_kit.programs.toolchains import Programs

_SECONDS = 600
_SETTINGS = (
    # An index of ours must be whole in one file, and believe only what is on disk.
    "core.sparseCheckout=false",
    "core.splitIndex=false",
    "core.untrackedCache=false",
    "core.ignoreStat=false",
    "core.safecrlf=false",
    "submodule.recurse=false",
    "i18n.commitEncoding=UTF-8",
    # Git would otherwise make up an address from the machine's name.
    "user.useConfigOnly=true",
)


def split(output: bytes) -> list[str]:
    """The fields of `-z` output."""
    return os.fsdecode(output).split("\0")[:-1]


def joined(names: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(name) + b"\0" for name in names)


class Repository:
    """The repository that holds `folder`. No call looks for a repository from a worktree."""

    def __init__(self, programs: Programs, folder: Path) -> None:
        # On a Mac without developer tools, merely starting git opens an install dialog.
        if not any(os.path.lexists(place / ".git") for place in (folder, *folder.parents)):
            raise Refusal(
                "The workspace is in no git repository, and agy_execute works in a git worktree. "
                "`git init` and a first commit make one. agy_ask works without."
            )
        if (program := programs.system_program("git")) is None:
            raise Refusal("git was not found. The owner can install it.")
        self._program, self._overrides = program, list[str]()
        self._env = programs.environment([program.parent]) | git.OFFLINE
        self.top = folder
        self.top, own, common = [
            (folder / self.text("rev-parse", option)).resolve()
            for option in ("--show-toplevel", "--absolute-git-dir", "--git-common-dir")
        ]
        self.common = common
        self._env |= {"GIT_DIR": str(own), "GIT_WORK_TREE": str(self.top)}
        self.reread_config()

    def reread_config(self) -> None:
        """An agent's `git config` in a worktree writes to the config that all worktrees share."""
        names = self.run("config", "--list", "--name-only", "-z")
        if (overrides := git.overrides(names)) is None:
            raise Refusal("Git's config has a name with `=` in it, which cannot be switched off.")
        self._overrides = overrides + [word for setting in _SETTINGS for word in ("-c", setting)]
        self.filters = {
            name[len("filter.") :].rpartition(".")[0]
            for name in split(names)
            if name.startswith("filter.")
        }

    def run(
        self,
        *arguments: str,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        stdin: bytes = b"",
    ) -> bytes:
        result = capture(
            [str(self._program), *self._overrides, *arguments],
            cwd=cwd or self.top,
            env={**self._env, **(env or {})},
            seconds=_SECONDS,
            stdin=stdin,
        )
        if result is None:
            raise Refusal(f"git {arguments[0]} did not start, or did not end in {_SECONDS} s.")
        if result.returncode:
            said = " ".join(result.stderr.decode(errors="replace").split())
            raise Refusal(f"git {arguments[0]} failed: {clip(said, 500)}")
        return result.stdout

    def text(self, *arguments: str) -> str:
        return os.fsdecode(self.run(*arguments)).removesuffix("\n")

    def text_or_none(self, *arguments: str) -> str | None:
        """For a question that git answers by failing."""
        try:
            return self.text(*arguments)
        except Refusal:
            return None

    def resolve(self, revision: str) -> str | None:
        return self.text_or_none("rev-parse", "--quiet", "--verify", revision)

    def uncommitted(self, folder: Path) -> list[str]:
        """What a checkout of HEAD lacks of the user's work in `folder`, ignored files aside."""
        options = ("--porcelain", "-z", "--no-renames", "--untracked-files=normal")
        output = self.run("status", *options, "--ignore-submodules=dirty", ".", cwd=folder)
        return [row[3:] for row in split(output)]

    def commit(self, tree: str, parent: str, message: str, fallback_name: str) -> str:
        identity = {}
        for role in ("AUTHOR", "COMMITTER"):
            if self.text_or_none("var", f"GIT_{role}_IDENT") is None:
                identity[f"GIT_{role}_NAME"] = fallback_name
                identity[f"GIT_{role}_EMAIL"] = "delegate@mcp-coding-agent.invalid"
        arguments = ("commit-tree", "--no-gpg-sign", "-p", parent, tree)
        return self.run(*arguments, env=identity, stdin=message.encode()).decode().strip()

    def line_counts(self, old: str, new: str) -> list[tuple[str, str, str]]:
        """Lines added, lines removed and name of each changed file; dashes for a binary one."""
        rows = split(self.run("diff-tree", "-r", "-z", "--numstat", old, new))
        return [(plus, minus, name) for plus, minus, name in (row.split("\t", 2) for row in rows)]
