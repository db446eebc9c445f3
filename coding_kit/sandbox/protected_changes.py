"""Take back what a command did to never-written paths, and put it to the owner."""

import io
import os
import re
import stat
import threading
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from weakref import WeakSet

from coding_kit import grants
from coding_kit.base import limits
from coding_kit.base.errors import Refusal, cause
from coding_kit.base.grant import Grant
from coding_kit.base.replies import printable
from coding_kit.base.tables import SandboxTables
from coding_kit.finding.finder import Finder
from coding_kit.git import Git, GitUse
from coding_kit.git import inert_config as inert_git_config
from coding_kit.grants import SetAside, TakenBack
from coding_kit.journal.changes import folders_above
from coding_kit.journal.notices import Notice, NoticeKind, short_list, why_unkept
from coding_kit.sandbox.folder_guard import Guarded
from coding_kit.sandbox.policy import Policy
from coding_kit.sandbox.protected_paths import ProtectedPaths, Standing, with_contents
from coding_kit.workspace import versions
from coding_kit.workspace.project import Project
from coding_kit.workspace.rules import GIT_FOLDER, Patterns
from coding_kit.workspace.versions import Version, topmost

# One command must not push all else off the waiting list.
_MOST_REQUESTS = 3


@dataclass
class Verdict:
    # For the reply and the owner's review; and for the reply alone.
    notices: list[Notice] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # The names that the command could not write, and those that the owner may have changed.
    sealed: Collection[str] = ()
    in_doubt: Collection[str] = ()


class Watcher:
    """One for each server."""

    def __init__(self, ws: Project, git: Git, finder: Finder, tables: SandboxTables) -> None:
        self.ws, self.git, self.finder, self.tables = ws, git, finder, tables
        self.lock = threading.Lock()
        self.watches: WeakSet[Watch] = WeakSet()
        self._known: Mapping[str, Standing] = {}

    def begin(
        self, folders: Sequence[Guarded], policy: Policy, git: GitUse, *, locks_files: bool
    ) -> "Watch":
        names = self.tables.git.control_files
        paths = ProtectedPaths(self.ws, folders, policy, names, locks_files=locks_files)
        with self.lock:
            self._known = with_contents(self.ws, paths.look(anew=False), self._known)
            self.watches.add(watch := Watch(self, paths, git, dict(self._known)))
        return watch


class Watch:
    """One command's."""

    def __init__(
        self, watcher: Watcher, paths: ProtectedPaths, git: GitUse, before: dict[str, Standing]
    ) -> None:
        self._watcher, self._ws, self._paths = watcher, watcher.ws, paths
        self._git_use, self._before = git, before
        self._after: dict[str, Standing] = {}
        self._began = time.time()
        self._top_modes = {each.root: _mode_of(each.root) for each in self._ws.folders}

    def end(self, *, is_job: bool, commits: Collection[str] = ()) -> Verdict:
        """`commits` are those at which the branches stood as the command began. Never fails."""
        ws = self._ws
        sealed = (ws.relative(Path(path)) for path in self._paths.sealed)
        verdict = Verdict(sealed={name for name in sealed if ws.rules.is_protected(name)})
        stirred = []
        if not is_job:
            verdict.notes += self._reopen_tops()
        with self._watcher.lock:
            self._watcher.watches.discard(self)
            try:
                self._after = self._paths.look(anew=True)
                stirred = [
                    name
                    for name in sorted(self._before.keys() | self._after.keys())
                    if _sign(self._before.get(name)) != _sign(self._after.get(name))
                ]
                if stirred:
                    self._judge(stirred, verdict, is_job, commits)
                if stirred and not is_job:
                    self._tell_the_others(stirred)
            except (Refusal, OSError) as error:
                reason = cause(error) if isinstance(error, OSError) else str(error)
                verdict.notices += [self._notice("protected", stirred)] if stirred else []
                verdict.notes.append(f"The never-written paths could not be checked: {reason}")
        return verdict

    def _reopen_tops(self) -> list[str]:
        """A project's own folder is no part of a change, so no undo could open it again."""
        notes = []
        for top, was in self._top_modes.items():
            now = _mode_of(top)
            if lost := was & ~now & stat.S_IRWXU:
                with suppress(OSError):
                    os.chmod(top, now | lost)
                    name = printable(self._ws.relative(top))
                    notes.append(
                        f"Taken back, as it shut out the tools and undo: the mode of {name}/"
                    )
        return notes

    def _judge(
        self, stirred: list[str], verdict: Verdict, is_job: bool, commits: Collection[str]
    ) -> None:
        changed: dict[str, None] = {}
        for name in stirred:
            # Git has checked out nothing in a new folder that is not its own.
            parent = name.rpartition("/")[0]
            is_foreign = parent in changed and parent not in self._before
            if not self._is_harmless(name) and (
                is_foreign or not self._is_gits_work(name, commits)
            ):
                changed[name] = None
        if repositories := [name for name in changed if self._is_lost_repository(name)]:
            verdict.notices.append(
                Notice("lost", [name + "/" for name in repositories], why_unkept("git_history"))
            )
            changed = {n: None for n in changed if n not in repositories or n in self._after}
        in_doubt = [name for name in changed if is_job or self._may_be_the_owners(name)]
        own = sorted({*changed} - {*in_doubt})
        # The owner has allowed such a subcommand, whose very work this may be.
        is_granted = bool(self._git_use and self._git_use.unlisted)
        entries, stuck = ([], own) if is_granted else self._take_back(own)
        if entries:
            notice = self._notice("taken_back", [each.name for each in entries])
            grant = next((each.grant for each in entries if each.grant), None)
            verdict.notices.append(replace(notice, value=grant.value if grant else ""))
            if grant:
                grants.add_request(self._ws, grant, notice.message)
                verdict.notes.append(f"{grant.offer}. That puts it back, with no new run")
        if stuck:
            verdict.notices.append(self._notice("protected", stuck))
        if in_doubt:
            verdict.notices.append(notice := self._notice("left_in_place", in_doubt))
            verdict.in_doubt = in_doubt
            put_to_owner(self._ws, in_doubt, notice)

    def _tell_the_others(self, names: Collection[str]) -> None:
        """What one command has answered for is no news to those that run beside it."""
        if self._watcher.watches:
            now = self._paths.look(anew=True)
            now = with_contents(self._ws, {name: now[name] for name in names if name in now}, {})
            for other in self._watcher.watches:
                other._before = {n: was for n, was in other._before.items() if n not in names} | now

    def _notice(self, kind: NoticeKind, names: Collection[str]) -> Notice:
        def verb(name: str) -> str:
            was, stays = name in self._before, name in self._after
            return "changed" if was and stays else "created" if stays else "deleted"

        tops = topmost(names)
        return Notice(kind, tops, verbs={name: verb(name) for name in tops})

    def _is_harmless(self, name: str) -> bool:
        ws, before, after = self._ws, self._before.get(name), self._after.get(name)
        if ws.rules.is_protected(name) and ws.rules.tools_may_write(name):
            return True
        if self._is_in_a_package(name):
            return True
        if not after:
            return self._went_with_its_folder(name)
        if not before and after.stamp in self._moved_stamps:
            return True
        if not after.stamp:
            # A new repository is judged by its hooks and settings.
            return not before and GIT_FOLDER.match(name) and ".git" in name.split("/")
        try:
            now = versions.version_at(ws, name)
            if (name, now) in self._allowed or (before and before.version == now):
                return True
            return self._is_git_config(name) and self._has_only_inert_news(name)
        except OSError:
            return False

    def _went_with_its_folder(self, name: str) -> bool:
        """As when a project that was scaffolded is removed again."""
        folder = name.rpartition("/")[0]
        rules = self._ws.rules
        while folder and (rules.is_protected(folder) or rules.leads_to_protected(folder)):
            folder = folder.rpartition("/")[0]
        is_inside = self._ws.holding(self._ws.path(name)) and rules.is_protected(name)
        if is_inside and not os.path.lexists(self._ws.path(folder)):
            return True
        # A repository's objects were not kept, so its hooks and settings alone would be no use.
        above = (up for up in folders_above(name) if up.rpartition("/")[2] == ".git")
        return any(not os.path.lexists(self._ws.path(up)) for up in above)

    @cached_property
    def _moved_stamps(self) -> set[object]:
        """A file keeps its whole stamp only if it was a folder above it that was renamed."""
        gone = (was for name, was in self._before.items() if name not in self._after)
        return {was.stamp for was in gone if was.stamp}

    @cached_property
    def _allowed(self) -> set[tuple[str, Version]]:
        """What the owner put back while this ran. An earlier yes is spent."""
        back = (each for each in SetAside(self._ws).stored() if each.is_back)
        return {(each.name, each.after) for each in back if each.time >= self._began}

    @cached_property
    def _in_package(self) -> re.Pattern[str]:
        ignored = self._watcher.finder.survey(self._ws.others.values()).ignored
        tops = [
            re.escape(top)
            for top in ignored
            if top.endswith("/") and top.split("/")[-2] in self._watcher.tables.package_folders
        ]
        return re.compile(f"(?:{'|'.join(tops) or '(?!)'})[^./][^/]*/")

    def _is_in_a_package(self, name: str) -> bool:
        """Such as `vendor/acme/.envrc`. Nobody opens that folder as a project."""
        return bool(self._in_package.match(name))

    def _is_lost_repository(self, name: str) -> bool:
        before, after = self._before.get(name), self._after.get(name)
        is_gone = before and not before.stamp and (not after or after.stamp)
        return bool(is_gone) and name.rpartition("/")[2] == ".git"

    def _is_git_config(self, name: str) -> bool:
        after = self._after.get(name)
        is_file = after and after.stamp and stat.S_ISREG(after.mode) and after.stamp[0] < limits.MB
        return bool(is_file) and name.endswith("/config") and ".git" in name.split("/")

    def _has_only_inert_news(self, name: str) -> bool:
        before, now = self._before.get(name), self._content_now(name)
        if not before:
            return inert_git_config.of_new_repository(now) == now
        old = before.content and inert_git_config.without_branches(before.content)
        return old == inert_git_config.without_branches(now)

    def _content_now(self, name: str) -> bytes:
        with versions.content_at(self._ws, name)[1] as content:
            return content.read()

    def _is_gits_work(self, name: str, commits: Collection[str]) -> bool:
        use, path = self._git_use, self._ws.path(name)
        if GIT_FOLDER.match(name):
            return bool(use and use.name == "init")
        if use and (use.subcommand == "stash" or name not in self._after):
            return True
        folder = next(up for up in path.parents if os.path.isdir(up))
        inner = path.relative_to(folder).as_posix()

        def git(*words: str) -> bytes | None:
            return self._watcher.git.output("-C", str(folder), *words)

        if use:
            return bool(git("ls-files", "--", f":(literal){inner}"))
        # A script's checkout, or the owner's. It may also have made a commit for the purpose.
        if not commits or self._may_be_the_owners(name):
            return False
        listed = (git("ls-tree", "HEAD", "--", inner) or b"").split()
        if not (after := self._after.get(name)):
            is_same = not listed and bool(git("log", "-1", *commits, "--", f":(literal){inner}"))
        elif not listed or not _has_mode(after, int(listed[0], 8)):
            is_same = False
        elif stat.S_ISLNK(after.mode):
            is_same = git("cat-file", "blob", listed[2].decode()) == self._content_now(name)
        else:
            is_same = not after.stamp or git("hash-object", "--", inner) == listed[2] + b"\n"
        return is_same and git("rev-list", "-1", "HEAD", "--not", *commits, "--") == b""

    def _may_be_the_owners(self, name: str) -> bool:
        # The owner's grants are written there.
        is_config = self._ws.rules.own.match(name) and name in self._before
        return is_config or any(patterns.match(name) for patterns in self._written_by_others)

    @cached_property
    def _written_by_others(self) -> list[Patterns]:
        touched = {*self._before, *self._after}
        table = [
            (Patterns([key]), by) for key, by in self._watcher.tables.written_by_others.items()
        ]
        return [
            patterns
            for patterns, program in table
            if any(map(patterns.match, touched)) and (not program or _owner_runs(program))
        ]

    # ── Taking back ──

    def _take_back(self, names: Sequence[str]) -> tuple[list[TakenBack], list[str]]:
        """What was set aside, and the names that stay as the command left them."""
        ws, wanted, entries, stuck = self._ws, dict[str, Standing | None](), [], []
        for name in names:
            try:
                before = wanted[name] = self._earlier(name)
                version = before.version if before else Version()
                if version is None:
                    raise OSError
                entries.append(TakenBack(name, version, SetAside(ws).keep_copy(name)))
            except (OSError, Refusal):
                stuck.append(name)
        # A folder stays with whatever stays in it.
        going = {each.name for each in entries}
        holders = {up for name in self._after.keys() - going for up in folders_above(name)}
        entries = [each for each in entries if each.name not in holders or each.before.mode]
        if not entries:
            return [], stuck
        offered = [each.name for each in entries if not ws.rules.own.match(each.name)]
        grant = _grant_for(topmost(offered))
        entries = [e if ws.rules.own.match(e.name) else replace(e, grant=grant) for e in entries]
        SetAside(ws).add(entries, [request.grant for request in grants.stored_requests(ws)])
        failed = set()
        for entry in reversed(entries):
            try:
                if stat.S_IFMT(entry.before.mode) != stat.S_IFMT(entry.after.mode):
                    versions.remove(ws, entry.name)
            except OSError:
                failed.add(entry.name)
        for entry in entries:
            try:
                if (before := wanted[entry.name]) and entry.name not in failed:
                    versions.write(ws, entry.name, before.mode, io.BytesIO(before.content or b""))
            except OSError:
                failed.add(entry.name)
        return [each for each in entries if each.name not in failed], [*stuck, *failed]

    def _earlier(self, name: str) -> Standing | None:
        if name not in self._before and self._is_git_config(name):
            plain = inert_git_config.of_new_repository(self._content_now(name))
            return Standing(self._after[name].mode, None, plain)
        before = self._before.get(name)
        # An empty folder would only hide that the repository has gone.
        return (
            replace(before, content=None) if before and self._is_lost_repository(name) else before
        )


def put_to_owner(ws: Project, names: Collection[str], notice: Notice) -> None:
    """For what stays although nobody has allowed it. Git's own files have no grant."""
    wanted = filter(None, (grants.for_name(ws, "edit", name) for name in topmost(names)))
    for grant in list(wanted)[:_MOST_REQUESTS]:
        grants.add_request(ws, grant, notice.message)


def _grant_for(names: Sequence[str]) -> Grant | None:
    """One yes for all that a command did."""
    # Its value is only a label, which every shell must take as text.
    return Grant("restore", re.sub(r"[^\w./, +-]", "_", str(short_list(names)))) if names else None


def _mode_of(folder: Path) -> int:
    with suppress(OSError):
        return stat.S_IMODE(os.stat(folder).st_mode)
    return 0


def _has_mode(standing: Standing, mode: int) -> bool:
    """As far as git records it. Windows has no bit for running a file."""
    runs = stat.S_IXUSR if stat.S_ISREG(mode) and os.name != "nt" else 0
    return stat.S_IFMT(standing.mode) == stat.S_IFMT(mode) and standing.mode & runs == mode & runs


def _sign(standing: Standing | None) -> object:
    return standing and (standing.mode, standing.stamp)


def _owner_runs(program: str) -> bool:
    """Whether a process of that name runs, and is none of this server's commands."""
    import psutil

    for process in psutil.process_iter(["name"]):
        with suppress(psutil.Error, OSError):
            is_named = (process.info["name"] or "").lower().startswith(program)
            if is_named and all(parent.pid != os.getpid() for parent in process.parents()):
                return True
    return False
