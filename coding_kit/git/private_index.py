"""A copy of git's index, in which the files that git must pass over are marked skip-worktree.

Those are the hidden files with uncommitted changes and, in a subfolder of the repository, the rest
of the work tree, which git would take for deleted. The user's own index never holds the marks.
"""

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from coding_kit.base.errors import Refusal
from coding_kit.base.stores import replace_file
from coding_kit.git.repository import Repository
from coding_kit.workspace.stamps import stamp


@dataclass
class PrivateIndex:
    repository: Repository
    scratch: Path
    # Whether all that is outside the workspace is marked.
    hides_outside: bool
    # What else is marked, by names that start at the repository's top.
    skipped: Sequence[str] = ()
    # "MODE OBJECT" in the copy and in the real index. Mode 000000 is no entry.
    swapped: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    _marked: bytes = b""

    @property
    def path(self) -> Path:
        return self.scratch / "index" / "index"

    def write(self) -> None:
        self.path.parent.mkdir(exist_ok=True)
        # Git compares the index's time with its entries' to catch a change in the same instant.
        shutil.copy2(self.repository.index, self.path)
        absent = {name for name, (entry, _) in self.swapped.items() if entry.startswith("0")}
        names = [os.fsencode(name) for name in self.skipped if name not in absent]
        names += [entry[2:] for entry in self._outside() if entry.startswith(b"H")]
        self._marked = b"".join(name + b"\0" for name in names)
        if not (self._swap(0) and self._update(self._marked, "--skip-worktree", "--stdin")):
            raise Refusal.of("git_run.index_unreadable")

    @contextmanager
    def written_back(self) -> Iterator[None]:
        """Hold git's lock on the real index, and at the end put the unmarked copy in its place."""
        lock = self.repository.git_dir / "index.lock"
        try:
            lock.touch(exist_ok=False)
        except FileExistsError:
            raise Refusal.of("git_run.index_locked") from None
        installed = False
        try:
            self.write()
            if any(entry.startswith(b"M") for entry in self._outside()):
                raise Refusal.of("git_run.conflict_outside")
            before = stamp(os.lstat(self.path))
            yield
            if stamp(os.lstat(self.path)) != before:
                # A git that was stopped leaves its lock on the copy.
                Path(f"{self.path}.lock").unlink(missing_ok=True)
                unmark = (self._marked, "--no-skip-worktree", "--stdin")
                if self.path.is_symlink() or not (self._update(*unmark) and self._swap(1)):
                    raise Refusal.of("git_run.index_not_updated")
                shutil.copy2(self.path, lock)
                replace_file(lock, self.repository.index)
                installed = True
        finally:
            if not installed:
                lock.unlink(missing_ok=True)

    def _outside(self) -> list[bytes]:
        if not self.hides_outside:
            return []
        outside = ("--full-name", "--", ":/", ":(exclude).")
        listing = self.repository.git.output("ls-files", "-z", "-t", *outside, index=self.path)
        if listing is None:
            raise Refusal.of("git_run.index_above_unreadable")
        return listing.split(b"\0")

    def _swap(self, side: int) -> bool:
        rows = "".join(f"{entries[side]}\t{name}\0" for name, entries in self.swapped.items())
        return self._update(os.fsencode(rows), "--index-info")

    def _update(self, rows: bytes, *options: str) -> bool:
        words = ("update-index", "--no-split-index", "-z", *options)
        return not rows or self.repository.output(*words, index=self.path, stdin=rows) is not None
