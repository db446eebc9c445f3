"""Which hidden files a command is kept from reading: those that git does not track."""

import os
from collections import Counter
from pathlib import Path

from coding_kit.base.errors import Refusal
from coding_kit.base.grant import Grant
from coding_kit.base.replies import printable
from coding_kit.finding.folder_finder import FolderFinder
from coding_kit.git import Git, Untracked
from coding_kit.journal.changes import folders_above
from coding_kit.sandbox.guarded_files import GuardedFiles
from coding_kit.workspace.rules import Patterns

# Each mask adds a millisecond to every command.
CROWD = 50
# Bubblewrap takes 9,000 arguments, and a mask up to five.
_MOST_MASKS = 1_500


class Masks:
    def __init__(self, git: Git, finder: FolderFinder) -> None:
        self._folder, self._finder, self._untracked = git.folder, finder, Untracked(git)
        self._granted = Patterns(git.folder.settings.grants.show)

    def among(self, found: GuardedFiles, *, for_git: bool) -> list[str]:
        """The names to mask. Git is shown no secret by a grant, since its output shows files."""
        if not found.hidden:
            return []
        files = [name for name in found.hidden if not name.endswith("/")]
        untracked = self._untracked.among(files, self._crowded(files))
        # Too many for masks, but git's ignore rules still cover them.
        for_git = for_git and len(untracked) <= _MOST_MASKS
        masked = {name for name in untracked if for_git or not self._granted.match(name)}
        shown = [*found.shown, *(name for name in files if name not in masked)]
        # One mount serves for a whole hidden folder, unless something in it is to be shown.
        folders = [
            folder[:-1]
            for folder in found.hidden
            if folder.endswith("/")
            and (for_git or not self._granted.match(folder))
            and not any(name.startswith(folder) for name in shown)
        ]
        return self._within_limit({*folders, *filter(None, map(self._real, masked))})

    def _within_limit(self, names: set[str]) -> list[str]:
        """Where masks are too many, a folder that holds nothing else is masked as a whole."""
        if len(names) <= _MOST_MASKS:
            return sorted(names)
        folders = {folder for name in names for folder in folders_above(name)}
        for folder in sorted(folders, key=len, reverse=True):
            inside = {f"{folder}/{name}" for name in os.listdir(self._folder.root / folder)}
            if inside <= names:
                names -= inside
                names.add(folder)
        if len(names) <= _MOST_MASKS:
            return sorted(names)
        pattern, lead = _commonest_pattern(names), self._folder.lead
        pattern = lead + ("**/" if lead and "/" not in pattern else "") + pattern
        wanted, shown = Grant("show", pattern), printable(pattern)
        raise Refusal.of(
            "sandbox.too_many_masks", n=len(names), most=_MOST_MASKS, pattern=shown, wanted=wanted
        )

    def _real(self, name: str) -> str:
        """A link cannot be mounted on. Its target takes the mask, if that is an untracked file."""
        path = self._folder.root / name
        if not path.is_symlink():
            return name
        target = Path(os.path.realpath(path))
        is_ours = target.is_relative_to(self._folder.root) and target.is_file()
        return self._folder.relative(target) if is_ours and self._untracked.includes(target) else ""

    def _crowded(self, names: list[str]) -> tuple[str, ...]:
        """The ignored folders with so many hidden files that these must be some package's."""
        if len(names) <= CROWD:
            return ()
        ignored = (name for name in self._finder.survey().ignored if name.endswith("/"))
        return tuple(top for top in ignored if sum(name.startswith(top) for name in names) > CROWD)


def _commonest_pattern(names: set[str]) -> str:
    """For the deepest folder that holds enough of the names, such as `tests/certs/**/*.pem`."""
    counts = Counter(folder for name in names for folder in folders_above(name))
    enough = [folder + "/" for folder, count in counts.items() if len(names) - count <= _MOST_MASKS]
    lead = max(enough, key=len, default="")
    paths = (Path(name) for name in names if name.startswith(lead))
    kinds = Counter(f"*{path.suffix}" if path.suffix else path.name for path in paths)
    return (lead and lead + "**/") + kinds.most_common(1)[0][0]
