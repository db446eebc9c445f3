"""Which files a git command will write, worked out before it runs.

Git goes on past a file that it cannot replace, and leaves the working tree half switched. So the
forecast may name too much, but not too little. What git itself will reject is forecast as nothing.
"""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from coding_kit.git.arguments import GitCommand
from coding_kit.git.repository import Repository
from coding_kit.workspace.disk import read_small

_RAW = ("--raw", "-z", "--no-abbrev", "--no-renames", "--no-relative", "--no-color")
_ROW = re.compile(r":(\d+) (\d+) \w+ (\w+) \w+\0([^\0]+)\0")
_TO_DO = re.compile(rb"(?m)^[a-z]+ (?:-\w )?([0-9a-f]{7,})\b")
_SUBMODULE = "160000"
_NEW_BRANCH = ("-b", "-B", "-c", "-C", "--create")


@dataclass(frozen=True)
class Write:
    # From the repository's top.
    name: str
    # The object that the file will hold, where that is known.
    blob: str = ""
    is_submodule: bool = False


def is_true(setting: str) -> bool:
    return setting.lower() in ("true", "yes", "on", "1")


@dataclass(frozen=True)
class Forecast:
    repository: Repository
    cwd: Path
    config: Mapping[str, str]
    excludes: Path
    # The copy that git is given in place of the real index.
    index: Path | None = None

    def writes(self, command: GitCommand) -> list[Write]:
        if command.has("--continue", "--skip", "--abort"):
            return self._resumed(command)
        if command.has("--quit"):
            return []
        match command.name:
            case "switch" | "checkout":
                return self._checkout(command)
            case "restore":
                return self._restore(command)
            case "merge":
                return self._merge(command) + self._autostash(command)
            case "rebase":
                return self._rebase(command) + self._autostash(command)
            case "cherry-pick" | "revert":
                return self._pick(command)
            case "stash" | "stash save":
                return self._stash(command)
            case "stash pop" | "stash apply":
                return self._unstash(command)
            case "mv":
                return self._move(command.plain)
        return self._bisect(command) if command.subcommand == "bisect" else []

    def enters_index(self, command: GitCommand) -> list[Write]:
        """What `restore --staged` changes, though it writes no file."""
        if command.name != "restore" or not command.has("-S", "--staged"):
            return []
        source = self._resolve(command.value("-s", "--source") or "HEAD", "tree")
        return self._diff("--cached", "-R", source, paths=command.plain)

    def unstaged(self, paths: Sequence[str] = ()) -> list[Write]:
        return self._diff("-R", paths=paths)

    def uncommitted(self, paths: Sequence[str] = ()) -> list[Write]:
        return self.unstaged(paths) + self.staged(paths)

    def staged(self, paths: Sequence[str] = ()) -> list[Write]:
        return self._diff("--cached", "-R", paths=paths)

    def untracked(self, paths: Sequence[str] = (), *, with_left_out: bool = False) -> list[Write]:
        ours = [] if with_left_out else [f"--exclude-from={self.excludes}"]
        options = ("--others", "--exclude-standard", *ours)
        names = self._ask("ls-files", "-z", "--full-name", *options, "--", *(paths or [":/"]))
        # A name with a final slash is another repository, which git leaves alone.
        return [Write(name) for name in names.split("\0") if name and not name.endswith("/")]

    def upstream(self, command: GitCommand) -> str:
        """The branch that a branch made by this command would be set to follow; or ""."""
        if command.name not in ("switch", "checkout") or command.has("--no-track"):
            return ""
        if not command.words or command.paths:
            return ""
        word, mode = command.words[0], self.config.get("branch.autosetupmerge", "true")
        asked, name = command.has("-t", "--track"), command.value(*_NEW_BRANCH)
        if not asked and not name:
            start, name = ("" if self._resolve(word) else self._guess(word)), word
        else:
            full_name = word + "@{upstream}" if mode == "inherit" and not asked else word
            start = self._parse(full_name, "--symbolic-full-name")
        is_remote = start.startswith("refs/remotes/")
        if asked or mode in ("always", "inherit"):
            follows = is_remote or start.startswith("refs/heads/")
        else:
            follows = is_remote and (
                is_true(mode) or (mode, start.split("/", 3)[3:]) == ("simple", [name])
            )
        return start if follows else ""

    def _checkout(self, command: GitCommand) -> list[Write]:
        if not command.plain:
            return []
        first, *rest = command.words or [""]
        target = first and (self._resolve(first) or self._resolve(self._guess(first)))
        paths = [*(rest if target else command.words), *(command.paths or ())]
        if command.name == "switch" or not paths:
            return self._diff(self._head(), target)
        if not target:
            return self.unstaged(paths)
        # Unlike restore, it removes no file that the commit lacks.
        return [write for write in self._diff("-R", target, paths=paths) if write.blob]

    def _restore(self, command: GitCommand) -> list[Write]:
        staged, paths = command.has("-S", "--staged"), command.plain
        if not paths or (staged and not command.has("-W", "--worktree")):
            return []
        source = command.value("-s", "--source") or ("HEAD" if staged else "")
        return self._diff("-R", *([self._resolve(source, "tree")] if source else []), paths=paths)

    def _merge(self, command: GitCommand) -> list[Write]:
        found = []
        for other in filter(None, map(self._resolve, command.plain or ["@{upstream}"])):
            bases = self._ask("merge-base", "--all", "HEAD", other).split() or [self._empty_tree()]
            theirs = {write.name for base in bases for write in self._diff(base, other)}
            found += [each for each in self._diff(self._head(), other) if each.name in theirs]
            # Their change to a file that we have renamed lands under our name.
            renames = ("--name-status", "-z", "--no-relative", "--find-renames", "--diff-filter=R")
            rows = self._ask("diff", *renames, bases[0], "HEAD", "--").split("\0")
            pairs = zip(rows[1::3], rows[2::3], strict=True)
            found += [Write(new) for old, new in pairs if old in theirs]
        return found

    def _rebase(self, command: GitCommand) -> list[Write]:
        words = command.plain
        upstream = self._resolve(words[0] if words else "@{upstream}")
        branch = self._resolve(words[1] if words[1:] else "HEAD")
        onto = self._resolve(command.value("--onto")) if command.has("--onto") else upstream
        if not (upstream and branch and onto):
            return []
        picked = self._commits([f"{upstream}..{branch}"], "--no-merges")
        return self._diff("HEAD", branch) + self._diff("HEAD", onto) + picked

    def _pick(self, command: GitCommand) -> list[Write]:
        options = ["-R"] if command.name == "revert" else []
        is_range = any(".." in word or word.startswith("^") for word in command.words)
        if command.value("-m", "--mainline") == "1" and not is_range:
            options.append("--first-parent")
        return self._commits(command.words, *options)

    def _autostash(self, command: GitCommand) -> list[Write]:
        by_config = is_true(self.config.get(f"{command.name}.autostash", ""))
        stashes = command.has("--autostash") or (by_config and not command.has("--no-autostash"))
        return self.uncommitted() if stashes else []

    def _stash(self, command: GitCommand) -> list[Write]:
        paths = command.plain if command.name == "stash" else []
        if command.has("-S", "--staged"):
            return self.staged(paths)
        untracked = self.untracked(paths) if command.has("-u", "--include-untracked") else []
        return self.uncommitted(paths) + untracked

    def _unstash(self, command: GitCommand) -> list[Write]:
        word = command.plain[0] if command.plain else "0"
        stash = self._resolve(f"stash@{{{word}}}" if word.isdigit() else word)
        if not stash:
            return []
        found = self._diff(stash + "^", stash) + self._diff(stash + "^", stash + "^2")
        untracked = self._resolve(stash + "^3")
        return found + (self._commits([untracked]) if untracked else [])

    def _resumed(self, command: GitCommand) -> list[Write]:
        def state(*names: str) -> bytes:
            return b"".join(read_small(self.repository.git_dir / name) for name in names)

        if command.has("--abort") and command.name == "rebase":
            start = state("rebase-merge/orig-head", "rebase-apply/orig-head")
            return self._diff("-R", self._resolve(os.fsdecode(start.strip())))
        if command.has("--abort"):
            start = state("sequencer/head") if command.name != "merge" else b""
            return self._diff("--cached", "-R", self._resolve(os.fsdecode(start.strip()) or "HEAD"))
        to_do = _TO_DO.findall(state("rebase-merge/git-rebase-todo", "sequencer/todo"))
        backwards = ["-R"] if command.name == "revert" else []
        found = self._commits([*map(os.fsdecode, to_do)], *backwards)
        if command.has("--skip"):
            found += self.uncommitted() if command.name == "rebase" else self.staged()
        return found

    def _bisect(self, command: GitCommand) -> list[Write]:
        """Up to the commit that it will check out."""
        action, folder = command.name.partition(" ")[2], self.repository.git_dir
        named = [*filter(None, map(self._resolve, command.words))]
        start = self._resolve(os.fsdecode(read_small(folder / "BISECT_START").strip()))
        if action == "end":
            return self._diff("HEAD", named[0] if named else start)
        marks: dict[str, list[str]] = {"bad": [], "good": [], "skip": []}
        terms, paths = {"new": "bad", "old": "good"}, list(command.paths or ())
        found, is_linear = self._diff("HEAD", start), command.has("--first-parent")
        if action == "start":
            marks |= {"bad": named[:1], "good": named[1:]}
            paths += command.words[len(named) :]
        else:
            found, is_linear = [], (folder / "BISECT_FIRST_PARENT").exists()
            paths = shlex.split(os.fsdecode(read_small(folder / "BISECT_NAMES")))
            refs = self._ask("for-each-ref", "--format=%(objectname) %(refname)", "refs/bisect")
            said = [(commit, action) for commit in named or [self._resolve("HEAD")]]
            for commit, term in (*re.findall(r"(\w+) refs/bisect/([a-z]+)", refs), *said):
                marks.setdefault(terms.get(term, term), []).append(commit)
        if not (marks["bad"] and marks["good"]):
            return found
        bad, options = marks["bad"][-1], ["--first-parent"] if is_linear else []
        span = (*options, bad, "--not", *marks["good"], "--", *(p for p in paths if p != "--"))
        # Git first tries the commits at which the good ones have branched off.
        bases = {*self._ask("merge-base", "--all", bad, *marks["good"]).split()} - {*marks["good"]}
        if marks["skip"]:
            # It then picks at random, so this is all that differs between any two of them.
            found += _rows(self._ask("log", *_RAW, "--format=", "-m", "--full-diff", *span))
        targets = (*bases, *self._ask("rev-list", "--bisect", *span).split())
        return found + [write for target in targets for write in self._diff("HEAD", target)]

    def _move(self, words: Sequence[str]) -> list[Write]:
        """Git renames a folder with all that is in it, tracked or not."""
        if len(words) < 2:
            return []
        *sources, destination = (Path(os.path.normpath(self.cwd / word)) for word in words)
        paths = []
        for source in sources:
            target = destination / source.name if destination.is_dir() else destination
            inner = [] if source.is_symlink() else source.rglob("*")
            for path in (source, *inner):
                paths += [path, target / path.relative_to(source)]
        top = self.repository.top
        real = (Path(os.path.realpath(path.parent), path.name) for path in paths)
        return [Write(path.relative_to(top).as_posix()) for path in real if top in path.parents]

    def _ask(self, *arguments: str) -> str:
        output = self.repository.git.output("-C", str(self.cwd), *arguments, index=self.index)
        return os.fsdecode(output or b"")

    def _parse(self, word: str, *options: str) -> str:
        asked = ("rev-parse", "--quiet", "--verify", *options, "--end-of-options", word)
        return self._ask(*asked).strip()

    def _resolve(self, word: str, kind: str = "commit") -> str:
        if "..." in word:
            sides = [self._resolve(side or "HEAD") for side in word.split("...", 1)]
            return self._ask("merge-base", *sides).strip()
        return word and self._parse(f"{'@{-1}' if word == '-' else word}^{{{kind}}}")

    def _guess(self, word: str) -> str:
        """The remote's branch that git takes a name for, if no local branch has it."""
        refs = self._ask("for-each-ref", "--format=%(refname)", "refs/remotes").split()
        found = [ref for ref in refs if ref.split("/", 3)[3:] == [word]]
        preferred = f"refs/remotes/{self.config.get('checkout.defaultremote')}/{word}"
        return preferred if preferred in found else found[0] if len(found) == 1 else ""

    def _head(self) -> str:
        return self._resolve("HEAD") or self._empty_tree()

    def _empty_tree(self) -> str:
        return self._ask("hash-object", "-t", "tree", "--stdin").strip()

    def _diff(self, *arguments: str, paths: Sequence[str] = ()) -> list[Write]:
        if "" in arguments:
            return []
        return _rows(self._ask("diff", *_RAW, *arguments, "--", *paths))

    def _commits(self, words: Sequence[str], *more_options: str) -> list[Write]:
        if not words:
            return []
        options = ("--no-walk", "--root", "--format=", "-m", *more_options)
        revisions = ["@{-1}" if word == "-" else word for word in words]
        return _rows(self._ask("log", *_RAW, *options, "--end-of-options", *revisions, "--"))


def _rows(raw: str) -> list[Write]:
    return [
        Write(name, blob if blob.strip("0") else "", _SUBMODULE in (old_mode, mode))
        for old_mode, mode, blob, name in _ROW.findall(raw)
    ]
