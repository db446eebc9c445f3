"""Take back what a command did to never-written paths, and put it to the owner."""

import io
import os
import re
import stat
import threading
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from weakref import WeakSet

from coding_kit import grants
from coding_kit.base import limits
from coding_kit.base.errors import Refusal, cause
from coding_kit.base.grant import Grant
from coding_kit.base.tables import SandboxTables
from coding_kit.finding.finder import Finder
from coding_kit.git import GitView, OwnWork
from coding_kit.grants import SetAside, TakenBack
from coding_kit.journal.changes import folders_above, is_under
from coding_kit.journal.notices import Notice, NoticeKind, short_list, why_unkept
from coding_kit.journal.owner_edits import OwnerEdits, made_alone
from coding_kit.sandbox.policy import Policy
from coding_kit.sandbox.protected_paths import ProtectedPaths, Standing, with_contents
from coding_kit.sandbox.scan import Scan
from coding_kit.workspace import versions
from coding_kit.workspace.project import Project
from coding_kit.workspace.rules import GIT_FOLDER, Patterns
from coding_kit.workspace.versions import Version, topmost

# One command must not push all else off the waiting list.
_MOST_REQUESTS = 3


@dataclass(frozen=True)
class Verdict:
    # For the reply and the owner's review; and for the reply alone.
    notices: Sequence[Notice] = ()
    notes: Sequence[str] = ()
    # Names that the command could not write, so a change is the owner's; and where one may be.
    sealed: Collection[str] = ()
    in_doubt: Collection[str] = ()


class Watcher:
    """One for each server."""

    def __init__(self, project: Project, finder: Finder, tables: SandboxTables) -> None:
        self.project, self.finder, self.tables = project, finder, tables
        self.written_by_others = [(Patterns([k]), by) for k, by in tables.written_by_others.items()]
        self.lock = threading.Lock()
        self.watches: WeakSet[Watch] = WeakSet()
        self._known: Mapping[str, Standing] = {}

    def begin(self, scan: Scan, policy: Policy) -> "Watch | None":
        git = scan.here.git
        if not policy.writable_folders or (git.is_harmless and not git.writes):
            return None
        paths = ProtectedPaths(scan, policy)
        with self.lock:
            self._known = with_contents(self.project, paths.look(anew=False), self._known)
            self.watches.add(watch := Watch(self, paths, git, dict(self._known)))
        return watch


class Watch:
    """One command's."""

    def __init__(
        self, watcher: Watcher, paths: ProtectedPaths, git: GitView, before: dict[str, Standing]
    ) -> None:
        self._watcher, self._project, self._paths = watcher, watcher.project, paths
        self._git, self._before = git, before
        self._after: dict[str, Standing] = {}
        self._began, self._owner_runs = time.time(), cache(_owner_runs)
        self._top_modes = {each.root: _mode_of(each.root) for each in self._project.folders}

    def end(self, *, is_job: bool, commits: Collection[str] = ()) -> Verdict:
        """`commits` are those at which the branches stood as the command began. Never fails."""
        names = (self._project.relative(Path(path)) for path in self._paths.sealed)
        sealed = {name for name in names if self._project.rules.is_protected(name)}
        notes = [] if is_job else [*self._reopen_tops()]
        notices, stirred, in_doubt = list[Notice](), list[str](), list[str]()
        with self._watcher.lock:
            self._watcher.watches.discard(self)
            try:
                self._after = self._paths.look(anew=True)
                either = sorted(self._before.keys() | self._after.keys())
                stirred = [n for n in either if self._before.get(n) != self._after.get(n)]
                in_editor = self._edited_by_owner(stirred)
                changed = [n for n in self._changed(stirred, commits) if not in_editor.get(n)]
                if lost := [*filter(self._is_lost_repository, changed)]:
                    folders = [name + "/" for name in lost]
                    notices.append(Notice("lost", folders, why_unkept("git_history")))
                changed = [name for name in changed if name in self._after or name not in lost]
                in_doubt = [
                    name
                    for name in changed
                    if is_job or name in in_editor or self._may_be_the_owners(name)
                ]
                answer = self._answer(sorted({*changed} - {*in_doubt}), in_doubt)
                notices += answer.notices
                notes += answer.notes
                if stirred and not is_job:
                    self._tell_the_others(stirred)
            except (Refusal, OSError) as error:
                reason = cause(error) if isinstance(error, OSError) else str(error)
                notices += [self._notice("protected", stirred)] if stirred else []
                notes.append(f"The never-written paths could not be checked: {reason}")
        return Verdict(notices, notes, sealed, in_doubt)

    def _reopen_tops(self) -> Iterator[str]:
        """A project's own folder is no part of a change, so no undo could open it again."""
        for top, was in self._top_modes.items():
            now = _mode_of(top)
            if lost := was & ~now & stat.S_IRWXU:
                with suppress(OSError):
                    os.chmod(top, now | lost)
                    name = self._project.name(top)
                    yield f"Taken back, as it shut out the tools and undo: the mode of {name}/"

    def _edited_by_owner(self, names: Sequence[str]) -> dict[str, bool]:
        """Those that the owner's editor has reported, each with whether nobody else had a part."""
        project = self._project
        store = OwnerEdits(project.settings.state_dir)
        edits = store.since(project, self._began)[0] if names else []
        found = dict[str, bool | None]()
        for name in names if edits else ():
            before, after = self._before.get(name), self._after.get(name)
            if any(each and each.stamp for each in (before, after)):
                was = before and (before.version or Version(digest="unread"))
                with suppress(OSError):
                    now = versions.version_at(project, name).digest if after else None
                    found[name] = made_alone(edits, name, was.digest if was else None, now)
            else:
                # A folder comes with what is saved in it, and goes with one above it.
                is_inside = any(is_under(n, name) for each in edits for n in each.step.names)
                found[name] = is_inside or made_alone(edits, name, None, "" if after else None)
        return {name: alone for name, alone in found.items() if alone is not None}

    def _changed(self, stirred: list[str], commits: Collection[str]) -> list[str]:
        """Those that are neither harmless nor git's own work."""
        changed: dict[str, None] = {}
        for name in stirred:
            # Git has checked out nothing in a new folder that is not its own.
            parent = name.rpartition("/")[0]
            is_foreign = parent in changed and parent not in self._before
            if not self._is_harmless(name) and (is_foreign or not self._is_gits(name, commits)):
                changed[name] = None
        return [*changed]

    def _answer(self, own: list[str], in_doubt: list[str]) -> Verdict:
        notices, notes = list[Notice](), list[str]()
        # The owner has allowed such a subcommand, whose very work this may be.
        is_granted = self._git.command and self._git.command.unlisted
        entries, stuck = ([], own) if is_granted or not own else self._take_back(own)
        if entries:
            notice = self._notice("taken_back", [each.name for each in entries])
            grant = next((each.grant for each in entries if each.grant), None)
            notices.append(replace(notice, value=grant.value if grant else ""))
            if grant:
                grants.add_request(self._project, grant, notice.message)
                notes.append(f"{grant.offer}. That puts it back, with no new run")
        if stuck:
            notices.append(self._notice("protected", stuck))
        if in_doubt:
            notices.append(notice := self._notice("left_in_place", in_doubt))
            put_to_owner(self._project, in_doubt, notice)
        return Verdict(notices, notes)

    def _tell_the_others(self, names: Collection[str]) -> None:
        """What one command has answered for is no news to those that run beside it."""
        if self._watcher.watches:
            now = {n: each for n, each in self._paths.look(anew=True).items() if n in names}
            now = with_contents(self._project, now, {})
            for other in self._watcher.watches:
                other._before = {n: was for n, was in other._before.items() if n not in names} | now

    def _notice(self, kind: NoticeKind, names: Collection[str]) -> Notice:
        def verb(name: str) -> str:
            was, stays = name in self._before, name in self._after
            return "changed" if was and stays else "created" if stays else "deleted"

        tops = topmost(names)
        return Notice(kind, tops, verbs={name: verb(name) for name in tops})

    def _is_harmless(self, name: str) -> bool:
        project, before, after = self._project, self._before.get(name), self._after.get(name)
        if project.rules.is_protected(name) and project.rules.tools_may_write(name):
            return True
        if self._in_package.match(name):
            return True
        if not after:
            return self._went_with_its_folder(name)
        if not before and after.stamp in self._moved_stamps:
            return True
        if not after.stamp:
            # A new repository is judged by its hooks and settings.
            return not before and GIT_FOLDER.match(name) and ".git" in name.split("/")
        try:
            now = versions.version_at(project, name)
            if (name, now) in self._allowed or (before and before.version == now):
                return True
            if not self._is_git_config(name):
                return False
            text = self._content_now(name)
            if not before:
                return OwnWork.in_new_config(text) == text
            was = before.content
            return was is not None and OwnWork.differ_only_in_branches(was, text)
        except OSError:
            return False

    def _went_with_its_folder(self, name: str) -> bool:
        """As when a project that was scaffolded is removed again."""
        folder = name.rpartition("/")[0]
        rules = self._project.rules
        while folder and (rules.is_protected(folder) or rules.leads_to_protected(folder)):
            folder = folder.rpartition("/")[0]
        is_inside = self._project.holding(self._project.path(name)) and rules.is_protected(name)
        if is_inside and not os.path.lexists(self._project.path(folder)):
            return True
        # A repository's objects were not kept, so its hooks and settings alone would be no use.
        above = (up for up in folders_above(name) if up.rpartition("/")[2] == ".git")
        return any(not os.path.lexists(self._project.path(up)) for up in above)

    @cached_property
    def _moved_stamps(self) -> set[object]:
        """A file keeps its whole stamp only if it was a folder above it that was renamed."""
        gone = (was for name, was in self._before.items() if name not in self._after)
        return {was.stamp for was in gone if was.stamp}

    @cached_property
    def _allowed(self) -> set[tuple[str, Version]]:
        """What the owner put back while this ran. An earlier yes is spent."""
        back = (each for each in SetAside(self._project).stored() if each.is_back)
        return {(each.name, each.after) for each in back if each.time >= self._began}

    @cached_property
    def _in_package(self) -> re.Pattern[str]:
        """Such as `vendor/acme/.envrc`. Nobody opens that folder as a project."""
        ignored = self._watcher.finder.survey(self._project.others.values()).ignored
        tops = [
            re.escape(top)
            for top in ignored
            if top.endswith("/") and top.split("/")[-2] in self._watcher.tables.package_folders
        ]
        return re.compile(f"(?:{'|'.join(tops) or '(?!)'})[^./][^/]*/")

    def _is_lost_repository(self, name: str) -> bool:
        before, after = self._before.get(name), self._after.get(name)
        is_gone = before and not before.stamp and (not after or after.stamp)
        return bool(is_gone) and name.rpartition("/")[2] == ".git"

    def _is_git_config(self, name: str) -> bool:
        after = self._after.get(name)
        is_file = after and after.stamp and stat.S_ISREG(after.mode) and after.stamp[0] < limits.MB
        return bool(is_file) and name.endswith("/config") and ".git" in name.split("/")

    def _content_now(self, name: str) -> bytes:
        with versions.content_at(self._project, name)[1] as content:
            return content.read()

    def _is_gits(self, name: str, commits: Collection[str]) -> bool:
        command, after = self._git.command, self._after.get(name)
        if GIT_FOLDER.match(name):
            return bool(command and command.name == "init")
        if not command and (not commits or self._may_be_the_owners(name)):
            return False
        work = OwnWork(self._git.git, command, commits)
        return work.wrote(self._project.path(name), after.mode if after else None)

    def _may_be_the_owners(self, name: str) -> bool:
        # The owner's grants are written there.
        is_config = self._project.rules.own.match(name) and name in self._before
        others = self._watcher.written_by_others
        programs = (program for patterns, program in others if patterns.match(name))
        return is_config or any(not program or self._owner_runs(program) for program in programs)

    # ── Taking back ──

    def _take_back(self, names: Sequence[str]) -> tuple[list[TakenBack], list[str]]:
        """What was set aside, and the names that stay as the command left them."""
        project, wanted, entries, stuck = self._project, dict[str, Standing | None](), [], []
        for name in names:
            try:
                before = wanted[name] = self._earlier(name)
                version = before.version if before else Version()
                if version is None:
                    raise OSError
                entries.append(TakenBack(name, version, SetAside(project).keep_copy(name)))
            except (OSError, Refusal):
                stuck.append(name)
        # A folder stays with whatever stays in it.
        going = {each.name for each in entries}
        holders = {up for name in self._after.keys() - going for up in folders_above(name)}
        entries = [each for each in entries if each.name not in holders or each.before.mode]
        if not entries:
            return [], stuck
        is_ours, waiting = project.rules.own.match, grants.stored_requests(project)
        # One yes for all. Its value is only a label, which every shell must take as text.
        tops = topmost([each.name for each in entries if not is_ours(each.name)])
        grant = (
            Grant("restore", re.sub(r"[^\w./, +-]", "_", str(short_list(tops)))) if tops else None
        )
        entries = [each if is_ours(each.name) else replace(each, grant=grant) for each in entries]
        SetAside(project).add(entries, [request.grant for request in waiting])
        failed = set()
        for entry in reversed(entries):
            try:
                if stat.S_IFMT(entry.before.mode) != stat.S_IFMT(entry.after.mode):
                    versions.remove(project, entry.name)
            except OSError:
                failed.add(entry.name)
        for entry in entries:
            try:
                if (before := wanted[entry.name]) and entry.name not in failed:
                    content = io.BytesIO(before.content or b"")
                    versions.write(project, entry.name, before.mode, content)
            except OSError:
                failed.add(entry.name)
        return [each for each in entries if each.name not in failed], [*stuck, *failed]

    def _earlier(self, name: str) -> Standing | None:
        if name not in self._before and self._is_git_config(name):
            plain = OwnWork.in_new_config(self._content_now(name))
            return Standing(self._after[name].mode, None, plain)
        before = self._before.get(name)
        # An empty folder would only hide that the repository has gone.
        is_lost = self._is_lost_repository(name)
        return replace(before, content=None) if before and is_lost else before


def put_to_owner(project: Project, names: Collection[str], notice: Notice) -> None:
    """For what stays although nobody has allowed it. Git's own files have no grant."""
    wanted = filter(None, (grants.for_name(project, "edit", name) for name in topmost(names)))
    for grant in list(wanted)[:_MOST_REQUESTS]:
        grants.add_request(project, grant, notice.message)


def _mode_of(folder: Path) -> int:
    with suppress(OSError):
        return stat.S_IMODE(os.stat(folder).st_mode)
    return 0


def _owner_runs(program: str) -> bool:
    """Whether a process of that name runs, and is none of this server's commands."""
    import psutil

    for process in psutil.process_iter(["name"]):
        with suppress(psutil.Error, OSError):
            is_named = (process.info["name"] or "").lower().startswith(program)
            if is_named and all(parent.pid != os.getpid() for parent in process.parents()):
                return True
    return False
