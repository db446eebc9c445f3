"""A model's git command: what it is kept from, what stops it beforehand, and what follows it."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

from coding_kit.base.access import Access
from coding_kit.base.errors import Refusal
from coding_kit.base.masking import Masker
from coding_kit.git import filters, hidden_files, history, leaks
from coding_kit.git.arguments import GitCommand
from coding_kit.git.forecast import Forecast, is_true
from coding_kit.git.obstacles import Obstacles
from coding_kit.git.private_index import PrivateIndex
from coding_kit.git.repository import Repository
from coding_kit.git.view import ACROSS_MOUNTS, GitView, is_plain, setting
from coding_kit.journal.notices import short_list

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


@dataclass(frozen=True)
class GitRun:
    # The last piece of its policy, and its own arguments as it is to get them.
    access: Access
    arguments: Sequence[str]
    repository: Repository | None = None
    # The branch that a new one is to follow, and the commits that the command could lose.
    upstream: str = ""
    tips: Mapping[str, str] = field(default_factory=dict)

    @staticmethod
    def plan(
        view: GitView,
        arguments: Sequence[str],
        so_far: Access,
        too_big: Sequence[Path],
        masker: Masker,
        scratch: Path,
        resources: ExitStack,
    ) -> "GitRun":
        """Once the rest of the policy is known. Raises Refusal."""
        command, repository, access = view.command, view.used, view.options(scratch)
        assert command
        access += Access(read=[str(scratch)])
        if command.name == "init":
            _check_init(view, command)
        elif not repository and (nested := view.nested_names()):
            note = f"`directory` is in no repository. These are: {short_list(nested)}"
            access += Access(notes=[note])
        if not repository:
            return GitRun(access, arguments)
        forecast = Forecast(repository, view.cwd, view.config, scratch / "excludes")
        access += Access(notes=[*_hooks_and_signing(view, command, repository)])
        if view.is_confined:
            # The keys and their agent are out of reach.
            access += setting("commit.gpgSign=false", "tag.gpgSign=false")
        if repository.is_above:
            access += ACROSS_MOUNTS
        if command.name not in _HISTORY_ONLY:
            confining = so_far if view.is_confined else None
            obstacles = Obstacles(repository, hidden_files.find(repository), confining, too_big)
            obstacles.refuse_hidden_conflict(command)
            if command.name in ("add", "commit"):
                leaks.refuse_secrets(command, forecast, masker)
            access += _guard_files(view, command, forecast, obstacles, resources)
        if command.name == "add" and view.hidden and (names := _new_secrets(command, forecast)):
            access += _left_out(repository, "the new file", names)
            # A `!` line in a .gitignore outranks our excludes, but not these pathspecs.
            excluded = (f":(top,literal,exclude){name}" for name in names)
            arguments = [*arguments, *([] if command.plain else [":/"]), *excluded]
        if upstream := forecast.upstream(command):
            # The config is read-only to git, so `finish` makes that entry.
            access += setting("branch.autoSetupMerge=false")
            arguments = ["--no-track" if word in ("-t", "--track") else word for word in arguments]
        may_lose = command.writes and (command.unlisted or command.name not in _LOSING_NOTHING)
        tips = history.tips(repository) if may_lose else {}
        return GitRun(access, arguments, repository, upstream, tips)

    def finish(self, exit_code: int | None) -> Iterator[str]:
        """Gives notes for the reply."""
        if not (repository := self.repository):
            return
        if self.upstream and exit_code == 0 and is_plain(repository.common / "config"):
            said = repository.output("branch", f"--set-upstream-to={self.upstream}") or b""
            yield from said.decode(errors="replace").splitlines()
        if self.tips and (names := history.keep_lost(repository, self.tips)):
            yield f"What no branch or stash holds any more is kept as {short_list(names)}"


def _check_init(view: GitView, command: GitCommand) -> None:
    folder, path = view.git.folder, Path(os.path.realpath(view.cwd.joinpath(*command.plain[:1])))
    if os.path.lexists(path / ".git"):
        raise Refusal.of("git_run.init_again", name=folder.name(path))
    if folder.rules.is_protected(folder.relative(path)):
        raise Refusal.of("git_run.init_never_written", name=folder.name(path))


def _hooks_and_signing(view: GitView, command: GitCommand, repository: Repository) -> Iterator[str]:
    name, config = command.name, view.config
    signs_tags = view.is_confined and is_true(config.get("tag.gpgsign", ""))
    if name == "tag" and command.writes and signs_tags:
        yield "tags made here are not signed"
    if name not in _COMMITTING or command.has("--abort", "--quit"):
        return
    signs = view.is_confined and is_true(config.get("commit.gpgsign", ""))
    hooks = (repository.common / "hooks").glob("*")
    has_hooks = "core.hookspath" in config or any(hook.suffix != ".sample" for hook in hooks)
    if signs or has_hooks or any(key.startswith("hook.") for key in config):
        unsigned = " and are not signed" if signs else ""
        yield f"commits made here skip the repository's hooks{unsigned}"


def _new_secrets(command: GitCommand, forecast: Forecast) -> list[str]:
    if not (command.plain or command.has("-A", "--all")):
        return []
    names = (each.name for each in forecast.untracked(command.plain))
    return [*filter(forecast.repository.is_hidden, names)]


def _guard_files(
    view: GitView, command: GitCommand, forecast: Forecast, obstacles: Obstacles, stack: ExitStack
) -> Access:
    repository, secrets, access = forecast.repository, obstacles.secrets, Access()
    if command.name in _TAKING_CHANGES or command.paths:
        access += _left_out(repository, "the uncommitted change to", secrets.changed)
        access += _left_out(repository, "the merge conflict in", secrets.conflicted)

    skipped, swapped = secrets.to_skip, dict(secrets.staged)
    if not command.writes:
        skipped += secrets.conflicted
        swapped |= {name: (ours, ours) for name, ours in secrets.conflicted.items()}
    if command.name == "merge":
        # A merge that is rejected resets every changed file, and then writes it again.
        skipped += obstacles.read_only_among(forecast.unstaged())
    in_subfolder = view.is_confined and repository.is_above
    if (skipped or in_subfolder) and repository.index.is_file():
        copy = PrivateIndex(repository, forecast.excludes.parent, in_subfolder, skipped, swapped)
        if command.writes:
            stack.enter_context(copy.written_back())
            access += Access(write=[str(copy.path.parent)])
        else:
            copy.write()
        access += Access(env={"GIT_INDEX_FILE": str(copy.path)})
        forecast = replace(forecast, index=copy.path)

    writes = forecast.writes(command) if command.writes else []
    if command.writes:
        access += obstacles.check(command, writes, forecast.enters_index(command))
    if forecast.index and is_true(view.config.get("core.sparsecheckout", "")):
        # It would take the marks for its own, and clear them.
        access += setting("core.sparseCheckout=false")
        if writes:
            raise Refusal.of("git_run.sparse")
    if obstacles.access is None:
        return access
    moves_submodule = any(write.is_submodule for write in writes)
    if moves_submodule and is_true(view.config.get("submodule.recurse", "")):
        raise Refusal.of("git_run.submodule")
    return access + filters.settings(view, forecast, obstacles.access, writes)


def _left_out(repository: Repository, what: str, names: Collection[str]) -> Access:
    shown = [repository.git.folder.lead + repository.name_in_folder(name) for name in names]
    return Access(notes=[f"Left out, as hidden: {what} {short_list(shown)}"] if names else [])
