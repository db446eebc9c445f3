"""A command's first step: what is hidden, never written or git's, in each of its folders."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from coding_kit.base import hosts
from coding_kit.base.access import Access, Level, Sight, outermost, within
from coding_kit.base.replies import printable
from coding_kit.base.settings import Settings
from coding_kit.base.tables import SandboxTables
from coding_kit.finding.folder_finder import FolderFinder
from coding_kit.git import Git, GitCommand, GitView
from coding_kit.sandbox.backend_choice import Choice
from coding_kit.sandbox.closed_files import tops_of, withheld_names
from coding_kit.sandbox.dotenv_views import DotenvViews
from coding_kit.sandbox.guarded_files import GuardedFiles, GuardedFileScan
from coding_kit.sandbox.masks import Masks, holding_only
from coding_kit.sandbox.private_home import Mirrored
from coding_kit.workspace.project import Folder


@dataclass(frozen=True)
class Request:
    """A program that is to be started."""

    # The first is absolute.
    argv: Sequence[str]
    cwd: Path
    # Only what a command may see of the server's variables; and those that it sets itself.
    env: Mapping[str, str]
    variables: Mapping[str, str] = field(default_factory=dict)
    git: GitCommand | None = None
    # The program or module that does the work.
    task: str = ""
    # Whether it may download from any host, even if the settings let no other.
    network: bool = False
    installs: bool = False
    tests: bool = False
    # Whether it may have to clear a build's output.
    builds: bool = False
    # Whether its end says all, if it passes.
    ends_in_verdict: bool = False
    # Whether it is offline, and writes nothing of the owner's, whatever was granted.
    only_reads: bool = False
    sight: Sight = ""
    # Whether its /tmp is the one that the project's commands share.
    shares_tmp: bool = False

    @property
    def inspects_git(self) -> bool:
        return bool(self.git and not self.git.writes)


@dataclass(frozen=True)
class Guarded:
    """One folder as a command finds it. Names start at that folder."""

    folder: Folder
    guard: "FolderGuard"
    files: GuardedFiles
    git: GitView
    masked: Sequence[str]
    dotenvs: DotenvViews | None = None
    # The copies of hidden files that hold no secret while it runs, each with what it then holds.
    emptied: Mapping[str, bytes] = field(default_factory=dict)
    # The paths that a utility or inline code cannot open.
    closed: Sequence[str] = ()

    def locks_and_masks(
        self, so_far: Access, too_big: Sequence[Path], resources: ExitStack
    ) -> Access:
        """Lock what is never written or too big to keep, and mask what is hidden."""
        root, masked = self.folder.root, [*self.masked]
        tops = outermost(str(root / name) for name in self.files.protected)
        targets = (os.path.realpath(top) if os.path.islink(top) else top for top in tops)
        inside = (path for path in targets if within(os.path.dirname(path), *so_far.folders))
        locked = [*filter(os.path.exists, inside)]
        locked += [str(path) for path in too_big if path.is_relative_to(root)]
        for name, shown in self.emptied.items():
            try:
                resources.enter_context(holding_only(self.folder, name, shown))
            except OSError:
                masked.append(name)
        return Access(locked=locked, masked=[str(root / name) for name in masked])


@dataclass(frozen=True)
class Scan:
    request: Request
    # As they were then.
    choice: Choice
    settings: Settings
    # The first is the one that it runs in.
    folders: Sequence[Guarded]

    @property
    def here(self) -> Guarded:
        return self.folders[0]

    @property
    def reached(self) -> Sequence[Guarded]:
        """Git works in one folder."""
        return self.folders[:1] if self.request.git else self.folders

    @property
    def level(self) -> Level:
        return self.choice.level

    @property
    def virtualenv(self) -> str:
        """Where the level must open it by name."""
        return "" if self.level == "seatbelt" else self.request.env.get("VIRTUAL_ENV", "")

    @cached_property
    def writable_places(self) -> list[str]:
        folder = self.here.folder
        outside = map(os.path.realpath, (folder.settings.state_dir, *folder.settings.grants.write))
        return [*outside, *(str(each.root) for each in folder.project.folders)]

    @cached_property
    def untrusted(self) -> list[str]:
        """Where a command or an install may have left a link."""
        return [*self.writable_places, *map(os.path.realpath, filter(None, [self.virtualenv]))]

    @property
    def is_online(self) -> bool:
        """Whether it may download from any host, through the proxy or not."""
        return (self.settings.network or self.request.network) and not self.request.only_reads

    @property
    def is_proxied(self) -> bool:
        """Whether it has a proxy of ours, as its only way outside."""
        request = self.request
        is_local = request.inspects_git and not self.here.git.is_partial
        is_local = is_local or request.only_reads or request.sight == "utility"
        return self.level in hosts.LEVELS and not (is_local or self.settings.network)

    def why_outdated(self) -> str:
        """What has happened since, that only a new start would bring the command, if anything."""
        now = self.here.folder.project.settings
        if now is not self.settings and _given(now) - _given(self.settings):
            return "the owner's latest grant"
        for each in self.reached:
            if each.dotenvs and (name := each.dotenvs.changed()):
                return f"a change to {printable(each.folder.lead + name)}"
        return ""


def _given(settings: Settings) -> set[tuple[str, object]]:
    """The grants that a command gets only as it starts."""
    grants = settings.grants
    lists: dict[str, Sequence[object]] = {
        "network": [True] if settings.network else [],
        "env": grants.env,
        "show": (*grants.show, *settings.show),
        "read": (*grants.read, *grants.read_only_folders),
        "write": (*grants.write, *grants.folders),
    }
    return {(kind, value) for kind, values in lists.items() for value in values}


class FolderGuard:
    """What is remembered between commands. It holds for one folder under one policy."""

    def __init__(
        self, files: GuardedFileScan, git: Git, finder: FolderFinder, tables: SandboxTables
    ) -> None:
        self.files, self._git, self._tables = files, git, tables
        self._masks = Masks(git, finder)
        self.mirrored: Mirrored = {}

    def look(self, request: Request, choice: Choice) -> Guarded:
        folder = self._git.folder
        is_here = request.cwd.is_relative_to(folder.root)
        cwd, git = (request.cwd, request.git) if is_here else (folder.root, None)

        def view_of(files: GuardedFiles) -> GitView:
            tables, level = self._tables.git, choice.level
            return GitView(self._git, tables, level, cwd, git, files.protected, files.hidden)

        # Checking every folder would add half the time of a `git status`.
        files = self.files.last if request.inspects_git else None
        if not files or not (view := view_of(files)).is_harmless:
            view = view_of(files := self.files.look())
        masked = self._masks.among(files, for_git=bool(git)) if choice.locks_files else []
        if request.git or not choice.locks_files:
            return Guarded(folder, self, files, view, masked)
        harmless, secret = self._masks.copies(files.hidden, masked, self._tables.output_folders)
        emptied = secret if request.builds and not request.sight else {}
        masked = [name for name in masked if name not in (*harmless, *emptied)]
        if request.sight:
            return self._for_sight(request, Guarded(folder, self, files, view, masked))
        dotenvs = DotenvViews(folder, files.hidden, masked, request.cwd, choice.level)
        return Guarded(folder, self, files, view, masked, dotenvs, emptied)

    def _for_sight(self, request: Request, guarded: Guarded) -> Guarded:
        folder, files, is_code = guarded.folder, guarded.files, request.sight == "code"
        packages = self._tables.unguarded_folders
        tops = [*tops_of(folder, files.packages)]
        withheld = withheld_names(folder, files.protected, packages, () if is_code else tops)
        if is_code:
            # Lists often name these, and no code would start without them.
            needed = {*packages, *self._tables.unguarded_if_marked} - {".git"}
            withheld = [name for name in withheld if Path(name).name not in needed]
        secret = [name for name in tops if name[-1] != "/" and folder.rules.is_hidden(name)]
        names = self._masks.closed(files, [*withheld, *secret])
        configs = filter(os.path.isfile, guarded.git.controls)
        closed = [path for path in configs if Path(path).name in ("config", "config.worktree")]
        closed = outermost([*map(os.path.realpath, closed), *(str(folder.root / n) for n in names)])
        if not is_code:
            return replace(guarded, closed=closed)
        hidden = [name for name in files.hidden if not within(name, *withheld)]
        dotenvs = DotenvViews(folder, hidden, names, request.cwd, None)
        return replace(guarded, closed=closed, dotenvs=dotenvs)
