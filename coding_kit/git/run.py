"""A model's git command: what it is kept from, what stops it beforehand, and what follows it."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from coding_kit.base.access import Access
from coding_kit.base.errors import Refusal
from coding_kit.base.grant import Grant
from coding_kit.base.masking import Masker
from coding_kit.base.replies import printable
from coding_kit.git import filters, hidden_files, leaks
from coding_kit.git.arguments import RESPELLED, GitCommand, is_granted
from coding_kit.git.config import exactly
from coding_kit.git.forecast import Forecast, Write, is_true
from coding_kit.git.history import remote_with
from coding_kit.git.obstacles import Obstacles
from coding_kit.git.private_index import PrivateIndex
from coding_kit.git.repository import Repository
from coding_kit.git.view import ACROSS_MOUNTS, GitView, is_plain, setting
from coding_kit.journal.changes import with_folders
from coding_kit.journal.notices import short_list

# These use neither this index nor this working tree.
_HISTORY_ONLY = (
    *"log show shortlog reflog ls-tree rev-parse rev-list merge-base branch tag".split(),
    *"clone worktree fetch remote config --version --help".split(),
    *("reflog show", "stash list", "stash show", "bisect log"),
)
_COMMITTING = ("commit", "merge", "rebase", "cherry-pick", "revert")
# These would show or record a changed file, so their replies say what was left out.
_TAKING_CHANGES = ("status", "diff", "grep", "add", "commit", "stash", "stash save", "restore")
_UNFETCHED = re.compile("promisor remote|lazy fetching disabled")


@dataclass(frozen=True)
class GitRun:
    # The last piece of its policy, and its own arguments as it is to get them.
    access: Access
    arguments: Sequence[str]
    repository: Repository | None = None
    # The branch that a new one is to follow.
    upstream: str = ""
    # Why a partial clone cannot download.
    unfetchable: Refusal | None = None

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
            # Before git 2.40, bisect is a script that otherwise runs only at the top.
            access += ACROSS_MOUNTS + Access(env={"SUBDIRECTORY_OK": "1"})
        if command.has("--amend"):
            _check_amend(command, repository)
        if command.name in RESPELLED:
            arguments = [*RESPELLED[command.name], *arguments[2:]]
        if names := _leave_out_packages(view, command, forecast):
            note = (
                f"Left out, as packages or caches: {short_list(names)}. `git add NAME` stages one"
            )
            access += Access(notes=[note])
        if command.name not in _HISTORY_ONLY:
            confining = so_far if view.is_confined else None
            obstacles = Obstacles(repository, hidden_files.find(repository), confining, too_big)
            obstacles.refuse_hidden_conflict(command)
            if command.name in ("add", "commit"):
                leaks.refuse_secrets(command, forecast, masker)
            access += _guard_files(view, command, forecast, obstacles, resources)
        if command.name == "add" and view.hidden and _takes_new(command):
            secrets, unignored = _new_secrets(view, command, forecast)
            access += _left_out(repository, "the new file", secrets)
            # A `!` line in a .gitignore outranks our excludes, but not these pathspecs.
            if excluded := [f":(top,literal,exclude){name}" for name in unignored]:
                arguments = [*arguments, *([] if command.plain else [":/"]), *excluded]
        if upstream := forecast.upstream(command):
            # The config is read-only to git, so `finish` makes that entry.
            access += setting("branch.autoSetupMerge=false")
            arguments = ["--no-track" if word in ("-t", "--track") else word for word in arguments]
        unfetchable = view.unfetchable() if view.is_confined else None
        return GitRun(access, arguments, repository, upstream, unfetchable)

    def finish(self, exit_code: int | None, output: str) -> Iterator[str]:
        """Gives notes for the reply."""
        if not (repository := self.repository):
            return
        # Where a grant would help, the proxy names it.
        is_untold = self.unfetchable and not self.unfetchable.wanted
        if exit_code and is_untold and _UNFETCHED.search(output):
            yield str(self.unfetchable)
        if self.upstream and exit_code == 0 and is_plain(repository.common / "config"):
            said = repository.output("branch", f"--set-upstream-to={self.upstream}") or b""
            yield from said.decode(errors="replace").splitlines()


def _check_init(view: GitView, command: GitCommand) -> None:
    folder, path = view.git.folder, Path(os.path.realpath(view.cwd.joinpath(*command.plain[:1])))
    if os.path.lexists(path / ".git"):
        raise Refusal.of("git_run.init_again", name=folder.name(path))
    if folder.rules.is_protected(folder.relative(path)):
        raise Refusal.of("git_run.init_never_written", name=folder.name(path))


def _check_amend(command: GitCommand, repository: Repository) -> None:
    granted = repository.git.folder.settings.commands.get("git", set())
    remote = "" if is_granted(command, "--amend", granted) else remote_with(repository, ["HEAD"])
    if remote:
        wanted = Grant("command", "git commit --amend")
        raise Refusal.of("git_run.amends_pushed", remote=printable(remote), wanted=wanted)


def _leave_out_packages(view: GitView, command: GitCommand, forecast: Forecast) -> list[str]:
    """Have git ignore the untracked packages and caches that it would take without their names."""
    paths = [] if command.name == "stash save" else command.plain
    if not (command.writes and _takes_new(command) and view.packages):
        return []
    top, named = forecast.repository.top, [Path(os.path.normpath(view.cwd / p)) for p in paths]
    asked = {up for path in named for up in (path, *path.parents)}
    inside = (path for path in view.packages if top in path.parents and path not in asked)
    names = {path.relative_to(top).as_posix() for path in inside}
    # Mostly all are ignored, which is quicker to ask than what is new in the whole tree.
    listed = os.fsencode("\0".join(names))
    names -= {*forecast.repository.text("check-ignore", "-z", "--stdin", stdin=listed).split("\0")}
    new = names and names & with_folders([each.name for each in forecast.untracked(paths)])
    with forecast.excludes.open("ab") as excludes:
        excludes.write(os.fsencode("\n" + exactly(new)))
    relative = view.git.folder.project.relative
    return [relative(top / name) + "/" * (top / name).is_dir() for name in new]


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


def _takes_new(command: GitCommand) -> bool:
    if command.name == "add":
        names_some = bool(command.plain) or command.has("-A", "--all")
        return names_some and not command.has("-u", "--update")
    return command.subcommand == "stash" and command.has("-u", "--include-untracked")


def _new_secrets(
    view: GitView, command: GitCommand, forecast: Forecast
) -> tuple[set[str], list[str]]:
    """All, and those that our excludes do not cover."""
    found, known = forecast.repository, {*view.hidden}
    unignored = [*filter(found.is_hidden, (e.name for e in forecast.untracked(command.plain)))]
    every = (each.name for each in forecast.untracked(command.plain, with_left_out=True))
    return {*unignored, *(n for n in every if found.name_in_folder(n) in known)}, unignored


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
    _refuse_unfetched(view, repository, writes)
    moves_submodule = any(write.is_submodule for write in writes)
    if moves_submodule and is_true(view.config.get("submodule.recurse", "")):
        raise Refusal.of("git_run.submodule")
    return access + filters.settings(view, forecast, obstacles.access, writes)


def _refuse_unfetched(view: GitView, repository: Repository, writes: Sequence[Write]) -> None:
    """Git deletes files before it downloads any. A sparse checkout may need none of them."""
    is_sparse = is_true(view.config.get("core.sparsecheckout", ""))
    if is_sparse or not (refusal := view.unfetchable()):
        return
    if repository.missing({each.blob for each in writes if each.blob and not each.is_submodule}):
        raise refusal


def _left_out(repository: Repository, what: str, names: Collection[str]) -> Access:
    shown = [repository.git.folder.lead + repository.name_in_folder(name) for name in names]
    return Access(notes=[f"Left out, as hidden: {what} {short_list(shown)}"] if names else [])
