"""What a project's lists for AI tools cover. They have the form of `.gitignore`."""

import os
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from coding_kit.base import text
from coding_kit.base.errors import Refusal
from coding_kit.base.replies import printable
from coding_kit.workspace.disk import parent_of, parents_in_repository, read_small
from coding_kit.workspace.other_folders import is_outside, split

if TYPE_CHECKING:
    from coding_kit.workspace.ignoring import Rules


@dataclass
class Exclusions:
    """The lists of one name, below a root. It serves one call, as it reads each only once."""

    root: Path
    list_name: str
    # If known, the only ones that may have a list.
    listed_folders: Collection[str] | None = None
    empty_covers_all: bool = False
    # By lead, the lists of the project's other folders.
    others: "dict[str, Exclusions]" = field(default_factory=dict)
    # For each folder, the rules for what is in it, and whether it is covered itself.
    _folders: "dict[str, tuple[Rules | None, bool]]" = field(default_factory=dict)

    def covers(self, name: str) -> bool:
        """A folder's name ends in a slash, and the root's is empty."""
        if self.others and (found := split(name, self.others)):
            return found[0].covers(found[1])
        if name[-1:] in ("", "/"):
            return self._folder(name)[1]
        rules, is_covered = self._folder(parent_of(name))
        # The list itself explains what is missing.
        if rules is None or name.rpartition("/")[2] == self.list_name:
            return is_covered
        return is_covered or rules.covers(name)

    def refuse(self, name: str, holder: str = "") -> None:
        """Raise Refusal if it is covered. If it was only met in a folder, that alone is named."""
        is_folder = os.path.isdir(os.path.join(self.root, name))
        if self.covers("" if name == "." else name + "/" * is_folder):
            if holder:
                raise Refusal.of("search.holds_withheld", name=holder, list=self.list_name)
            raise Refusal.of("search.withheld", name=printable(name), list=self.list_name)

    @cached_property
    def is_empty(self) -> bool:
        """Whether it is known to cover nothing in the listing that `listed_folders` came from."""
        folders = self.listed_folders
        if folders is None or any(map(is_outside, folders)):
            return False
        return all(self._folder(folder) == (None, False) for folder in ("", *folders))

    def _folder(self, folder: str) -> "tuple[Rules | None, bool]":
        if folder not in self._folders:
            if folder:
                rules, is_covered = self._folder(parent_of(folder))
                is_covered = is_covered or bool(rules and rules.covers(folder))
            else:
                rules, is_covered = self._above()
            if self.listed_folders is None or folder in self.listed_folders:
                rules = self._with_list(rules, os.path.join(self.root, folder), "", len(folder))
            self._folders[folder] = rules, is_covered
        return self._folders[folder]

    def _above(self) -> "tuple[Rules | None, bool]":
        rules, is_covered = None, False
        for folder in reversed(parents_in_repository(self.root)):
            parts = self.root.relative_to(folder).parts
            rules = self._with_list(rules, str(folder), "/".join(parts) + "/", 0)
            own = self._with_list(None, str(folder), "", 0)
            on_the_way = ("/".join(parts[: depth + 1]) + "/" for depth in range(len(parts)))
            is_covered = is_covered or bool(own and any(map(own.covers, on_the_way)))
        return rules, is_covered

    def _with_list(self, above: "Rules | None", folder: str, lead: str, cut: int) -> "Rules | None":
        path = os.path.join(folder, self.list_name)
        if not self.list_name or not os.path.isfile(path):
            return above
        # It imports RE2, which only a project with such a list pays for.
        from coding_kit.workspace.ignoring import with_file

        patterns = (text.decode(read_small(os.path.realpath(path))) or ("",))[0]
        if self.empty_covers_all and not patterns.strip():
            patterns = "*"
        return with_file(above, text.with_lf(patterns).encode(), lead, cut)
