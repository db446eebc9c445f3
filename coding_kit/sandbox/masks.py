"""Which hidden files a command is kept from reading: the untracked, but for some copies."""

import os
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path

from coding_kit.base.access import outermost
from coding_kit.base.errors import Refusal
from coding_kit.base.grant import Grant
from coding_kit.base.replies import printable
from coding_kit.finding.folder_finder import FolderFinder
from coding_kit.git import Git, Untracked
from coding_kit.journal.changes import folders_above
from coding_kit.sandbox.guarded_files import GuardedFiles
from coding_kit.workspace.disk import BINARY, NOFOLLOW, read_small
from coding_kit.workspace.dotenv_files import DotenvFile
from coding_kit.workspace.project import Folder
from coding_kit.workspace.rules import Patterns
from coding_kit.workspace.stamps import stamp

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
        # An ignored folder with so many hidden files must be some package's.
        ignored = self._ignored_folders() if len(files) > CROWD else ()
        crowded = (top for top in ignored if sum(name.startswith(top) for name in files) > CROWD)
        untracked = self._untracked.among(files, tuple(crowded))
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

    def closed(self, found: GuardedFiles, more: Sequence[str]) -> list[str]:
        """For a utility or inline code: all that is hidden, whatever was granted, and `more`."""
        hidden = (
            n for n in found.hidden if not any(s.startswith(n) for s in found.shown if n[-1] == "/")
        )
        real = (n[:-1] if n[-1] == "/" else self._real(n) for n in (*hidden, *more))
        names = self._fewer({*outermost(filter(None, real))})
        if len(names) > _MOST_MASKS:
            pattern = printable(self._folder.lead + _commonest_pattern(names))
            raise Refusal.of(
                "sandbox.too_many_closed", n=len(names), most=_MOST_MASKS, pattern=pattern
            )
        return sorted(names)

    def _fewer(self, names: set[str]) -> set[str]:
        """Where masks are too many, a folder that holds nothing else is masked as a whole."""
        if len(names) > _MOST_MASKS:
            folders = {folder for name in names for folder in folders_above(name)}
            for folder in sorted(folders, key=len, reverse=True):
                inside = {f"{folder}/{name}" for name in os.listdir(self._folder.root / folder)}
                if inside <= names:
                    names -= inside
                    names.add(folder)
        return names

    def _within_limit(self, names: set[str]) -> list[str]:
        if len(names := self._fewer(names)) <= _MOST_MASKS:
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

    def _ignored_folders(self) -> tuple[str, ...]:
        return tuple(name for name in self._finder.survey().ignored if name.endswith("/"))

    def copies(
        self, hidden: Sequence[str], masked: Collection[str], output_folders: Collection[str]
    ) -> tuple[list[str], dict[str, bytes]]:
        """Those that need no mask; and the others, each with what it holds while a build runs.

        A copy, such as `.next/standalone/.env`, lies in an ignored output folder and has the name
        of a hidden file elsewhere. A mask would keep the next build from clearing that folder.
        """
        folder, rules, harmless, secret = self._folder, self._folder.rules, [], {}

        def shown(name: str) -> bytes:
            if name not in masked:
                return read_small(folder.root / name)
            return DotenvFile(folder, name).plain_bytes if rules.is_dotenv(name) else b""

        inside = [n for n in masked if any(up in output_folders for up in n.split("/")[:-1])]
        ignored = self._ignored_folders() if inside else ()
        for name in inside:
            base, path = os.path.basename(name), folder.root / name
            originals = [n for n in hidden if os.path.basename(n) == base and n not in inside]
            if not originals or not name.startswith(ignored) or rules.owner_hidden.match(name):
                continue
            content, status = read_small(path), folder.disk.lstat(path)
            if status is None or status.st_size != len(content) or status.st_nlink > 1:
                continue
            file = DotenvFile(folder, name) if rules.is_dotenv(name) else None
            is_plain = file and file.content and not file.has_secrets
            if is_plain or content in (b"", *map(shown, originals)):
                harmless.append(name)
            else:
                secret[name] = shown(name)
        return harmless, secret


def _commonest_pattern(names: set[str]) -> str:
    """For the deepest folder that holds enough of the names, such as `tests/certs/**/*.pem`."""
    counts = Counter(folder for name in names for folder in folders_above(name))
    enough = [folder + "/" for folder, count in counts.items() if len(names) - count <= _MOST_MASKS]
    lead = max(enough, key=len, default="")
    paths = (Path(name) for name in names if name.startswith(lead))
    kinds = Counter(f"*{path.suffix}" if path.suffix else path.name for path in paths)
    return (lead and lead + "**/") + kinds.most_common(1)[0][0]


@contextmanager
def holding_only(folder: Folder, name: str, shown: bytes) -> Iterator[None]:
    """Afterwards it has its own content again, unless the command has replaced or removed it."""
    path = folder.root / name

    # It is not held open, since Windows would then let no build remove it.
    def opened() -> FileIO:
        with folder.disk.parent(path) as (parent, base):
            return FileIO(os.open(base, os.O_RDWR | NOFOLLOW | BINARY, dir_fd=parent), "r+")

    def fill(file: FileIO, content: bytes) -> None:
        file.seek(0)
        file.write(content)
        file.truncate()
        # So that any write shows, also one within the same tick of the clock.
        place = file.fileno() if os.utime in os.supports_fd else path
        os.utime(place, ns=(before.st_atime_ns, before.st_mtime_ns))

    with opened() as file:
        content, before = file.readall(), os.fstat(file.fileno())
        try:
            fill(file, shown)
        except OSError:
            fill(file, content)
            raise
    left = folder.disk.lstat(path)
    try:
        yield
    finally:
        with suppress(OSError):
            if left and (now := folder.disk.lstat(path)) and stamp(now) == stamp(left):
                with opened() as file:
                    if os.path.samestat(os.fstat(file.fileno()), left):
                        fill(file, content)
