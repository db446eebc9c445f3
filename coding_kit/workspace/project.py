"""A `Folder` is one root with its rules. A `Project` is the workspace and its allowed folders.

A folder's names start at its root. The project takes the names of them all, as in `../api/x.py`.
"""

import copy
import os
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from coding_kit.base.errors import Refusal, refusing
from coding_kit.base.messages import Message
from coding_kit.base.replies import printable
from coding_kit.base.settings import Settings, for_other_folder
from coding_kit.base.tables import SecretTables
from coding_kit.workspace import identity, other_folders
from coding_kit.workspace.disk import Disk
from coding_kit.workspace.exclusions import Exclusions
from coding_kit.workspace.rules import PathRules, ProjectRules
from coding_kit.workspace.tree import Tree


class Folder:
    """`settings`, `rules` and `tree` are replaced with the owner's policy, so nobody keeps them."""

    def __init__(
        self, project: "Project", disk: Disk, settings: Settings, is_writable: bool = True
    ) -> None:
        self.project, self.root, self.disk = project, disk.root, disk
        self.path, self.relative, self.name = disk.path_of, disk.name_of, project.name
        # What goes before its names to make them the project's, such as `../api/`.
        self.lead, self.is_writable = "", is_writable
        self.state_dir: Path = project.state_dir
        if self.root != project.root:
            self.lead = other_folders.lead_of(self.root, project.root)
            # Not its own project's share, whose private home that project's commands run from.
            self.state_dir /= f"folders/{identity.short_hash(str(self.root))}"
            settings = for_other_folder(settings, self.root, self.lead)
        self.apply(settings)

    def apply(self, settings: Settings) -> None:
        project = self.project
        self.rules = PathRules(
            self.root, project.secrets, project.protected, settings, project.installed
        )
        self.settings, self.tree = settings, Tree()

    def withheld(self, listed_folders: Collection[str] | None = None) -> Exclusions:
        """What it keeps from the tools, as of now. An empty list keeps its folder."""
        name = self.project.withholding_list
        return Exclusions(self.root, name, listed_folders, empty_covers_all=True)


class Project:
    def __init__(
        self,
        settings: Settings,
        *,
        secrets: SecretTables,
        protected: Iterable[str],
        installed: Iterable[str] = (),
        withholding_list: str = "",
    ) -> None:
        self.secrets, self.protected, self.installed = secrets, tuple(protected), tuple(installed)
        self.withholding_list = withholding_list
        # Masks the secrets in a text, once a server has begun to learn them.
        self.masked: Callable[[str], str] = str
        self.root = _checked_root(settings)
        with refusing(Message("start.open", path=str(settings.workspace))):
            disk = Disk(self.root, exists=os.path.isdir(self.root))
        # Its share of the state folder. Whoever writes there creates it.
        self.state_dir = identity.state_folder_of(self.root, settings.state_dir)
        # The workspace's own folder.
        self.main = Folder(self, disk, settings)
        self._open_others()

    @property
    def settings(self) -> Settings:
        return self.main.settings

    @property
    def folders(self) -> list[Folder]:
        return [self.main, *self.others.values()]

    def apply(self, settings: Settings) -> None:
        """Go by these settings from now on. They name the same folder."""
        self.main.apply(settings)
        self._open_others()

    def _open_others(self) -> None:
        """Each is made anew when the policy changes or its folder is replaced."""
        self.granted, others = other_folders.granted(self.settings, self.root), {}
        for root, is_writable in self.granted.usable.items():
            with suppress(OSError):
                other = Folder(self, Disk(root), self.settings, is_writable)
                others[other.lead] = other
        self.rules = ProjectRules(self.main.rules, {lead: others[lead].rules for lead in others})
        self.disk = self.main.disk.joined({lead: other.disk for lead, other in others.items()})
        self.path, self.relative = self.disk.path_of, self.disk.name_of
        # By lead.
        self.others: Mapping[str, Folder] = others

    def open_other(self, root: Path, settings: Settings) -> Folder:
        return Folder(self, Disk(root), settings, is_writable=False)

    def follow_others(self) -> None:
        """An allowed folder may have gone, come back or been replaced."""
        if not (self.settings.grants.folders or self.settings.grants.read_only_folders):
            return
        with suppress(OSError):
            is_same = self.granted == other_folders.granted(self.settings, self.root)
            if is_same and not any(other.disk.was_replaced() for other in self.others.values()):
                return
        self.apply(self.settings)

    def reopened(self) -> "Project":
        """The same settings and rules, for the folder that stands at `root` now."""
        fresh = copy.copy(self)
        fresh.state_dir = identity.state_folder_of(self.root, self.settings.state_dir)
        fresh.main = Folder(fresh, Disk(self.root), self.settings)
        fresh._open_others()
        return fresh

    def withheld(self, listed_folders: Collection[str] | None = None) -> Exclusions:
        lists = self.main.withheld(listed_folders)
        lists.others = {lead: other.withheld() for lead, other in self.others.items()}
        return lists

    def name(self, path: Path) -> str:
        """The path as replies spell it."""
        return printable(self.relative(path))

    def holding(self, path: Path) -> Folder | None:
        """The one of `folders` that a real path lies in."""
        return next((each for each in self.folders if each.disk.is_under_root(path)), None)

    def split(self, name: str) -> tuple[Folder, str] | None:
        """A name's folder, and the name within that. None if that folder is not allowed now."""
        if not other_folders.is_outside(name):
            return self.main, name
        found = other_folders.split(name, self.others)
        return found and (found[0], found[1] or ".")


def _checked_root(settings: Settings) -> Path:
    root = Path(os.path.realpath(settings.workspace))
    # The guard can judge paths in the default folder before serving has created it.
    if settings.workspace_is_default and not os.path.lexists(root):
        return root
    if not os.path.isdir(root):
        kind = "not_a_folder" if os.path.exists(root) else "missing"
        raise Refusal.of(f"workspace.{kind}", path=str(settings.workspace))
    if root.parent == root or (os.path.isdir(settings.home) and root.samefile(settings.home)):
        raise Refusal.of("workspace.too_wide", path=str(settings.workspace))
    state = settings.state_dir.resolve()
    if root == state or root.is_relative_to(state / "workspaces"):
        raise Refusal.of("workspace.is_state", path=str(settings.workspace))
    return root
