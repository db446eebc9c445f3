"""A model's git command: what it is kept from, what stops it beforehand, and what follows it."""

import os
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from pathlib import Path

from coding_kit.base.errors import Refusal
from coding_kit.base.masking import Masker
from coding_kit.git import filters as git_filters
from coding_kit.git import hidden_files as git_secrets
from coding_kit.git import kept as git_kept
from coding_kit.git import leaks as git_leaks
from coding_kit.git.asking import Git
from coding_kit.git.command import GitCommand
from coding_kit.git.forecast import Forecast, Write, is_true
from coding_kit.git.obstacles import Obstacles
from coding_kit.git.private_index import PrivateIndex
from coding_kit.git.repository import Repository
from coding_kit.git.setup import GitSetup, is_plain
from coding_kit.journal.notices import short_list
from coding_kit.sandbox.policy import Level, Policy, within
from coding_kit.workspace.project import Folder

# These use neither this index nor this working tree.
_HISTORY_ONLY = (
    *"log show shortlog reflog ls-tree rev-parse rev-list merge-base branch tag".split(),
    *"clone worktree fetch remote config --version --help".split(),
    *("reflog show", "stash list", "stash show"),
)
_COMMITTING = ("commit", "merge", "rebase", "cherry-pick", "revert")
# These move no branch, or only forwards, unless they are given an option that no table lists.
_LOSING_NOTHING = ("add", "commit", "mv", "restore", "stash", "stash save", "stash apply")
# These would show or record a changed file, so their replies say what was left out.
_TAKING_CHANGES = ("status", "diff", "grep", "add", "commit", "stash", "stash save", "restore")


class GitRun:
    def __init__(
        self,
        ws: Folder,
        git: Git,
        setup: GitSetup,
        command: GitCommand,
        level: Level,
        masker: Masker,
    ) -> None:
        self._ws, self._git, self._setup = ws, git, setup
        self._command, self._level, self._masker = command, level, masker
        self._settings: list[str] = []
        self._tips: dict[str, str] = {}
        self._upstream = ""
        self.notes: list[str] = []

    def prepare(
        self,
        arguments: Sequence[str],
        policy: Policy,
        env: dict[str, str],
        hidden: list[str],
        too_big: Sequence[str],
        scratch: Path,
        stack: ExitStack,
    ) -> list[str]:
        """Once the policy is complete: the arguments to run git with, or a Refusal."""
        command, repository = self._command, self._setup.used
        options = self._setup.options(hidden, scratch)
        if command.name == "init":
            self._check_init(Path(policy.cwd))
        elif repository:
            self._note_hooks_and_signing(repository)
            if repository.top in self._ws.root.parents:
                # The workspace and the folders above it are on different mounts.
                env["GIT_DISCOVERY_ACROSS_FILESYSTEM"] = "1"
            if command.name not in _HISTORY_ONLY:
                self._guard_files(repository, policy, env, too_big, scratch, stack)
            if command.name == "add" and hidden:
                arguments = [*arguments, *self._passing_over(repository, policy, scratch)]
            if command.writes and (command.unlisted or command.name not in _LOSING_NOTHING):
                self._tips = git_kept.tips(self._git, repository)
        elif nested := self._setup.nested_names():
            self.notes.append(f"`directory` is in no repository. These are: {short_list(nested)}")
        if self._upstream:
            # The config is read-only to git, so `finish` makes that entry.
            self._settings.append("branch.autoSetupMerge=false")
            arguments = ["--no-track" if word in ("-t", "--track") else word for word in arguments]
        return [*options, *(word for each in self._settings for word in ("-c", each)), *arguments]

    def finish(self, exit_code: int | None) -> list[str]:
        """Gives notes for the reply."""
        repository, notes = self._setup.used, []
        if not repository:
            return []
        if self._upstream and exit_code == 0 and is_plain(repository.common / "config"):
            option = f"--set-upstream-to={self._upstream}"
            said = self._git.output("-C", str(repository.top), "branch", option) or b""
            notes += said.decode(errors="replace").splitlines()
        if self._tips and (kept := git_kept.keep_lost(self._git, repository, self._tips)):
            notes.append(f"What no branch or stash holds any more is kept as {short_list(kept)}")
        return notes

    def _passing_over(self, repository: Repository, policy: Policy, scratch: Path) -> list[str]:
        """A `!` line in a .gitignore outranks our excludes, but not these pathspecs."""
        command, ws, cwd = self._command, self._ws, Path(policy.cwd)
        forecast = Forecast(self._git, repository, cwd, self._setup.config, scratch / "excludes")
        names = [
            each.name
            for each in forecast.untracked(command.plain)
            if ws.rules.is_hidden(git_secrets.workspace_name(ws, repository, each.name))
        ]
        if not names or not (command.plain or command.has("-A", "--all")):
            return []
        self._note_left_out(repository, "the new file", names)
        return [*([] if command.plain else [":/"]), *(f":(top,literal,exclude){n}" for n in names)]

    def _check_init(self, cwd: Path) -> None:
        folder = Path(os.path.realpath(cwd.joinpath(*self._command.plain[:1])))
        name = self._ws.name(folder)
        if os.path.lexists(folder / ".git"):
            raise Refusal(f"{name} is a git repository already.")
        if self._ws.rules.is_protected(self._ws.relative(folder)):
            raise Refusal(f"{name} is never written, so no repository can be made there.")

    def _note_hooks_and_signing(self, repository: Repository) -> None:
        name, config, confined = self._command.name, self._setup.config, self._level != "none"
        if confined:
            # The keys and their agent are out of reach.
            self._settings += ["commit.gpgSign=false", "tag.gpgSign=false"]
        signs_tags = confined and is_true(config.get("tag.gpgsign", ""))
        if name == "tag" and self._command.writes and signs_tags:
            self.notes.append("tags made here are not signed")
        if name not in _COMMITTING or self._command.has("--abort", "--quit"):
            return
        signs = confined and is_true(config.get("commit.gpgsign", ""))
        hooks = (repository.common / "hooks").glob("*")
        has_hooks = "core.hookspath" in config or any(hook.suffix != ".sample" for hook in hooks)
        has_hooks |= any(key.startswith("hook.") for key in config)
        if signs or has_hooks:
            unsigned = " and are not signed" if signs else ""
            self.notes.append(f"commits made here skip the repository's hooks{unsigned}")

    def _guard_files(
        self,
        repository: Repository,
        policy: Policy,
        env: dict[str, str],
        too_big: Sequence[str],
        scratch: Path,
        stack: ExitStack,
    ) -> None:
        ws, command, config = self._ws, self._command, self._setup.config
        confined = self._level != "none"
        secrets = git_secrets.find(ws, self._git, repository)
        obstacles = Obstacles(ws, repository, secrets, policy if confined else None, too_big)
        obstacles.refuse_hidden_conflict(command)
        if command.name in _TAKING_CHANGES or command.paths:
            self._note_left_out(repository, "the uncommitted change to", secrets.changed)
            self._note_left_out(repository, "the merge conflict in", secrets.conflicted)

        def forecast(index: Path | None) -> Forecast:
            cwd = Path(policy.cwd)
            return Forecast(self._git, repository, cwd, config, scratch / "excludes", index)

        if command.name in ("add", "commit"):
            git_leaks.refuse_secrets(
                ws, self._git, repository, command, forecast(None), self._masker
            )
        skipped, swapped = secrets.to_skip, dict(secrets.staged)
        if not command.writes:
            skipped += secrets.conflicted
            swapped |= {name: (ours, ours) for name, ours in secrets.conflicted.items()}
        if command.name == "merge":
            # A merge that is rejected resets every changed file, and then writes it again.
            skipped += obstacles.read_only_among(forecast(None).unstaged())
        in_subfolder = confined and repository.top in ws.root.parents
        index = None
        if (skipped or in_subfolder) and repository.index.is_file():
            index = scratch / "index" / "index"
            copy = PrivateIndex(self._git, repository, index, in_subfolder, skipped, swapped)
            if command.writes:
                stack.enter_context(copy.written_back())
                policy.write.append(str(index.parent))
            else:
                copy.write()
            env["GIT_INDEX_FILE"] = str(index)

        writes: list[Write] = []
        if command.writes:
            writes = forecast(index).writes(command)
            obstacles.unlock_granted(writes)
            obstacles.refuse(command, writes, forecast(index).enters_index(command))
            self._upstream = forecast(index).upstream(command)
        self._check_settings(writes, is_marked=bool(index))
        if confined:
            self._check_filters(repository, policy, env["PATH"], forecast(index), writes)

    def _note_left_out(self, repository: Repository, what: str, names: Collection[str]) -> None:
        if names:
            ws = self._ws
            shown = [ws.lead + git_secrets.workspace_name(ws, repository, name) for name in names]
            self.notes.append(f"Left out, as hidden: {what} {short_list(shown)}")

    def _check_settings(self, writes: Sequence[Write], *, is_marked: bool) -> None:
        config, cause = self._setup.config, ""
        if is_marked and is_true(config.get("core.sparsecheckout", "")):
            # It would take the marks for its own, and clear them.
            self._settings.append("core.sparseCheckout=false")
            if writes:
                cause = "in a sparse checkout, git cannot pass over hidden or outside files"
        moves_submodule = any(write.is_submodule for write in writes)
        if (
            moves_submodule
            and self._level != "none"
            and is_true(config.get("submodule.recurse", ""))
        ):
            cause = "submodule.recurse is set, and git updates no submodule here"
        if cause:
            raise Refusal(f"Nothing was changed: {cause}. The owner can run the command.")

    def _check_filters(
        self,
        repository: Repository,
        policy: Policy,
        search_path: str,
        forecast: Forecast,
        writes: Sequence[Write],
    ) -> None:
        def can_read(path: str) -> bool:
            is_open = self._level == "seatbelt" and not within(path, *policy.denied)
            return is_open or policy.can_read(path)

        command, config = self._command, self._setup.config
        unreachable = git_filters.out_of_reach(config, search_path, can_read)
        if not command.writes:
            self._settings += git_filters.off_settings([*unreachable])
            return
        self._settings += git_filters.strict_settings(config)
        if unreachable:
            if command.name == "add":
                read = forecast.unstaged(command.plain) + forecast.untracked(command.plain)
            else:
                read = forecast.unstaged()
            names = [write.name for write in (*writes, *read)]
            git_filters.refuse_unreachable(self._git, repository, unreachable, names)
        git_filters.refuse_missing_lfs_objects(self._git, repository, config, writes)
