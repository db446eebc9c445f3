"""The copy of a folder in which an agent is asked, since neither agent's plan mode is binding."""

import errno
import os
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path

from coding_apps.delegate.execution import listed
from coding_kit.base import limits
from coding_kit.base.stores import private_folder
from coding_kit.server.parts import Parts
from coding_kit.workspace.rules import Patterns

_DIFF = ".uncommitted.diff"
# A history holds the hidden files that were ever committed. An agent's settings would start hooks
# and servers that work on the original.
_NEVER_COPIED = Patterns(
    ".git .hg .svn .jj .gemini .agents/mcp_config.json .agents/hooks.json".split()
)


class FolderCopy:
    """Holds the files as they are now, but none that is hidden, withheld or ignored."""

    def __init__(self, parts: Parts, origin: Path, holder: Path) -> None:
        self._parts, self._ws, self._origin = parts, parts.workspace, origin
        self._withheld = self._ws.withheld()
        self.path = private_folder(holder / origin.name).resolve()
        # What is left out on purpose, and what should be there but could not be copied.
        self._left_out: list[str] = []
        self._missing: list[str] = []
        self._has_diff = False
        self._fill()
        self._stamps = self._read_stamps()

    @property
    def preface(self) -> str:
        lines = [
            f"Answer the request below in your reply. Change no files. Read only in {self.path}, "
            "a fresh copy of the project without its history and secrets. A path in any other "
            "copy, here or earlier in this conversation, means the same file in this one."
        ]
        if self._has_diff:
            lines.append(f"{_DIFF} there shows how the tracked files differ from the last commit.")
        if absent := self._missing + self._left_out:
            lines.append(f"The project has these too: {listed(absent)}.")
        return " ".join(lines) + "\n\n"

    def notes(self) -> list[str]:
        """For the reply, once the agent has ended."""
        before, after, notes = self._stamps, self._read_stamps(), []
        if self._missing:
            notes.append(
                "The agent's copy lacked what is too large, unreadable or a link to outside it: "
                + listed(self._missing)
            )
        if changed := sorted({name for name, _ in before.items() ^ after.items()}):
            notes.append(f"The agent changed only its copy, which is discarded: {listed(changed)}")
        return notes

    def with_original_paths(self, text: str) -> str:
        for spell in (Path.as_uri, str, Path.as_posix):
            text = text.replace(spell(self.path), spell(self._origin))
        return text

    def _fill(self) -> None:
        room = min(limits.TREE_BYTES, shutil.disk_usage(self.path).free // 2)
        ignored = {name.removesuffix("/") for name in self._parts.finder.survey().ignored}
        # If there is no room for all, the largest stay out.
        for path, status in sorted(self._walk(self._origin, ignored), key=lambda e: e[1].st_size):
            room -= status.st_size
            try:
                if room < 0:
                    self._missing.append(self._name(path))
                else:
                    self._copy(path, status)
            except OSError as error:
                if error.errno == errno.ENOSPC:
                    raise
                self._missing.append(self._name(path))
        self._write_diff()

    def _walk(self, folder: Path, ignored: set[str]) -> Iterator[tuple[Path, os.stat_result]]:
        try:
            entries = [(Path(e.path), e.stat(follow_symlinks=False)) for e in os.scandir(folder)]
        except OSError:
            self._missing.append(self._name(folder))
            return
        for path, status in entries:
            name = self._ws.relative(path)
            # A junction on Windows passes for a folder.
            is_folder = stat.S_ISDIR(status.st_mode) and path.resolve() == path
            if name in ignored or _NEVER_COPIED.match(name):
                if not self._is_secret(name):
                    self._left_out.append(self._name(path))
            elif is_folder:
                # The owner may show one file of a hidden folder.
                yield from self._walk(path, ignored)
            elif not self._is_secret(name):
                yield path, status

    def _copy(self, path: Path, status: os.stat_result) -> None:
        target = self.path / self._name(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        if stat.S_ISREG(status.st_mode):
            with self._ws.disk.open(path) as source, target.open("xb") as file:
                shutil.copyfileobj(source, file)
            target.chmod(status.st_mode & 0o777 | 0o600)
        elif (real := Path(os.path.realpath(path))) == path:
            # A pipe or a socket.
            self._left_out.append(self._name(path))
        elif real.is_relative_to(self._origin):
            # As it was spelled, it could lead back to the original.
            target.symlink_to(os.path.relpath(real, path.parent), real.is_dir())
        else:
            self._missing.append(self._name(path))

    def _write_diff(self) -> None:
        def diff(*arguments: str) -> bytes:
            options = ("HEAD", "--relative", "--no-renames", "--no-color")
            return (
                self._parts.git.output("-C", str(self._origin), "diff", *options, *arguments) or b""
            )

        names = os.fsdecode(diff("--name-only", "-z")).split("\0")[:-1]
        secret = [name for name in names if self._is_secret(self._ws.relative(self._origin / name))]
        text = names and diff("--", ".", *(f":(exclude,literal){name}" for name in secret))
        if text and not os.path.lexists(self.path / _DIFF):
            (self.path / _DIFF).write_bytes(text)
            self._has_diff = True

    def _is_secret(self, name: str) -> bool:
        return self._ws.rules.is_hidden(name) or self._withheld.covers(name)

    def _name(self, path: Path) -> str:
        return path.relative_to(self._origin).as_posix()

    def _read_stamps(self) -> dict[str, tuple[int, int]]:
        paths = (Path(folder, name) for folder, _, names in os.walk(self.path) for name in names)
        statuses = {path.relative_to(self.path).as_posix(): path.lstat() for path in paths}
        return {name: (status.st_size, status.st_mtime_ns) for name, status in statuses.items()}
