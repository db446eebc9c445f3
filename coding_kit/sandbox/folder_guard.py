"""Lock and mask what is guarded in one of the project's folders."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from coding_kit.base.tables import SandboxTables
from coding_kit.finding.folder_finder import FolderFinder
from coding_kit.git import Git, GitUse
from coding_kit.git.setup import GitSetup
from coding_kit.sandbox import copied_secrets
from coding_kit.sandbox.dotenv_views import DotenvViews
from coding_kit.sandbox.guarded_files import GuardedFiles, GuardedFileScan
from coding_kit.sandbox.masks import Masks
from coding_kit.sandbox.policy import Policy, outermost, within
from coding_kit.sandbox.private_home import Mirrored
from coding_kit.workspace.project import Folder


class FolderGuard:
    """What is remembered between commands. It holds for one folder under one policy."""

    def __init__(
        self, scan: GuardedFileScan, git: Git, finder: FolderFinder, tables: SandboxTables
    ) -> None:
        self.ws, self.scan, self.git, self._tables = scan.ws, scan, git, tables
        self._finder, self._masks = finder, Masks(scan.ws, git, finder)
        self.mirrored: Mirrored = {}

    def look(self, cwd: Path, git: GitUse, *, locks_files: bool, builds: bool) -> "Guarded":
        """`git` counts only in the folder that holds `cwd`."""
        is_here = cwd.is_relative_to(self.ws.root)
        files, setup = self._look(cwd, git) if is_here else self._look(self.ws.root, None)
        masked = self._masks.among(files, for_git=bool(git) and is_here) if locks_files else []
        if git:
            return Guarded(self, files, setup, masked)
        copies = copied_secrets.find(
            self.ws, self._finder, files.hidden, masked, self._tables.output_folders
        )
        emptied = copies.secret if builds else {}
        masked = [name for name in masked if name not in (*copies.harmless, *emptied)]
        dotenvs = DotenvViews(self.ws, files.hidden, masked) if locks_files else None
        return Guarded(self, files, setup, masked, dotenvs=dotenvs, emptied=emptied)

    def _look(self, cwd: Path, git: GitUse) -> tuple[GuardedFiles, GitSetup]:
        def git_setup(files: GuardedFiles) -> GitSetup:
            return GitSetup(self.ws, self.git, self._tables.git, cwd, git, files.protected)

        # Checking every folder would add half the time of a `git status`.
        if git and not git.writes and self.scan.last:
            setup = git_setup(self.scan.last)
            if setup.is_harmless:
                return self.scan.last, setup
        files = self.scan.look()
        return files, git_setup(files)


@dataclass
class Guarded:
    """One folder as a command finds it. Names start at that folder."""

    guard: FolderGuard
    files: GuardedFiles
    git_setup: GitSetup
    masked: Sequence[str]
    too_big: Sequence[str] = ()
    dotenvs: DotenvViews | None = None
    # The copies of hidden files that hold no secret while it runs, each with what it then holds.
    emptied: Mapping[str, bytes] = field(default_factory=dict)

    @property
    def ws(self) -> Folder:
        return self.guard.ws

    def lock(self, policy: Policy) -> None:
        """Lock what is never written or too big to keep, and mask what is hidden."""
        root = self.ws.root
        tops = outermost(str(root / name) for name in self.files.protected)
        targets = (os.path.realpath(top) if os.path.islink(top) else top for top in tops)
        policy.locked += [
            path
            for path in targets
            if within(os.path.dirname(path), *policy.folders) and os.path.exists(path)
        ]
        policy.masked += [str(root / name) for name in self.masked]
        too_big = [str(root / name) for name in self.too_big]
        policy.too_big += too_big
        policy.locked += too_big
