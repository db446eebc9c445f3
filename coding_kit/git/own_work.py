"""Which changes to never-written paths are git's own work, and which settings are harmless."""

import os
import re
import stat
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from coding_kit.git.arguments import GitCommand
from coding_kit.git.asking import Git


def _section(header: bytes, settings: bytes) -> bytes:
    return rb"^\[%s\]\r?\n(?:\t(?:%s)\r?\n)*" % (header, settings)


# The settings, as git itself writes them, that make it run no program and read no other file.
# With no backslash or quote, a line cannot go on into the next.
_TEXT = rb'[^\\"\r\n]+'
# The owner's git and editor write these all day. A remote is named, and not given as an address.
_BRANCH = _section(
    rb'branch "%s"' % _TEXT,
    rb"remote = [\w.-]+|rebase = true|(?:merge|vscode-merge-base|github-pr-[\w-]+) = " + _TEXT,
)
_CORE = rb"repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode"
_FRESH = (
    _BRANCH,
    _section(rb"core", rb"(?:%s|symlinks|autocrlf) = \w+" % _CORE),
    _section(rb"extensions", rb"(?:objectformat|refstorage) = \w+"),
    _section(rb"user", rb"(?:name|email) = " + _TEXT),
    _section(rb'remote "%s"' % _TEXT, rb"(?:url|fetch|tagOpt) = (?![^\n]*::)" + _TEXT),
)


@dataclass(frozen=True)
class OwnWork:
    """Of one command, which has ended."""

    git: Git
    command: GitCommand | None
    # Those at which the branches stood as it began. Without a command, there must be some.
    commits: Collection[str]

    def wrote(self, path: Path, mode: int | None) -> bool:
        """Whether a checkout or the like left a path so. `mode` is None if it has gone."""
        if self.command and (self.command.subcommand == "stash" or mode is None):
            return True
        folder = next(up for up in path.parents if os.path.isdir(up))
        inner = path.relative_to(folder).as_posix()

        def git(*words: str) -> bytes | None:
            return self.git.output("-C", str(folder), *words)

        if self.command:
            return bool(git("ls-files", "--", f":(literal){inner}"))
        # A script's checkout, or the owner's. It may also have made a commit for the purpose.
        commits, listed = self.commits, (git("ls-tree", "HEAD", "--", inner) or b"").split()
        if mode is None:
            is_same = not listed and bool(git("log", "-1", *commits, "--", f":(literal){inner}"))
        elif not listed or not _is_same_mode(mode, int(listed[0], 8)):
            is_same = False
        elif stat.S_ISLNK(mode):
            is_same = git("cat-file", "blob", listed[2].decode()) == os.fsencode(os.readlink(path))
        else:
            is_same = stat.S_ISDIR(mode) or git("hash-object", "--", inner) == listed[2] + b"\n"
        return is_same and git("rev-list", "-1", "HEAD", "--not", *commits, "--") == b""

    @staticmethod
    def differ_only_in_branches(config: bytes, other: bytes) -> bool:
        return re.sub(_BRANCH, b"", config, flags=re.M) == re.sub(_BRANCH, b"", other, flags=re.M)

    @staticmethod
    def in_new_config(config: bytes) -> bytes:
        """Only what `git init` and `git clone` write, and who commits."""
        return b"".join(re.findall(b"|".join(_FRESH), config, flags=re.MULTILINE))


def _is_same_mode(found: int, recorded: int) -> bool:
    """As far as git records it. Windows has no bit for running a file."""
    runs = stat.S_IXUSR if stat.S_ISREG(recorded) and os.name != "nt" else 0
    return stat.S_IFMT(found) == stat.S_IFMT(recorded) and found & runs == recorded & runs
