"""What stands at the never-written paths, git's hooks and its config, where commands can write."""

import io
import os
import stat
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from coding_kit.base import limits
from coding_kit.base.access import within
from coding_kit.sandbox.guarded_files import GuardedFiles
from coding_kit.sandbox.policy import Policy
from coding_kit.sandbox.scan import Guarded, Scan
from coding_kit.workspace import versions
from coding_kit.workspace.opening import Opened
from coding_kit.workspace.project import Project
from coding_kit.workspace.stamps import Stamp, stamp
from coding_kit.workspace.versions import Version


@dataclass(frozen=True)
class Standing:
    mode: int
    # None for a folder.
    stamp: Stamp | None
    # None if it was not read.
    content: bytes | None = field(default=None, compare=False)

    @property
    def version(self) -> Version | None:
        return None if self.content is None else Version.of(self.mode, io.BytesIO(self.content))


class ProtectedPaths:
    """For one command."""

    def __init__(self, scan: Scan, policy: Policy) -> None:
        self._project, self._folders = scan.here.folder.project, scan.reached
        # What is read-only needs no watching: only the owner can change it.
        self.sealed = policy.locked if scan.choice.locks_files else ()
        self._controls = [path for each in self._folders for path in each.git.controls]
        # A git folder is opened inside what is locked, and then its controls are locked again.
        is_opened = scan.here.git.writes
        self._sealed_controls = {*self.sealed} & {*self._controls} if is_opened else self.sealed
        # While there is no config file, there is nothing to mount on.
        config = os.path.realpath(scan.settings.config_path)
        self._config = [config] if policy.can_write(os.path.dirname(config)) else []

    def look(self, *, anew: bool) -> dict[str, Standing]:
        """By name, without contents."""
        found = {}
        with Opened() as opened:
            for path in self._paths(opened, anew):
                with suppress(OSError):
                    status = os.lstat(path)
                    is_folder = stat.S_ISDIR(status.st_mode)
                    found[self._project.relative(Path(path))] = (
                        Standing(stat.S_IFDIR, None, b"")
                        if is_folder
                        else Standing(status.st_mode, stamp(status))
                    )
        return found

    def _paths(self, opened: Opened, anew: bool) -> Iterator[str]:
        controls = list(self._controls)
        for each in self._folders:
            for name in _all_of(each, opened, anew).protected:
                path = each.folder.root / name
                if within(str(path), *self.sealed):
                    continue
                yield str(path)
                is_new = path.name == ".git" and str(path / "hooks") not in controls
                if is_new and not path.is_symlink():
                    controls += each.git.controls_in(path)
        for control in controls:
            if not within(control, *self._sealed_controls):
                for above in reversed(Path(control, "_").parents):
                    if self._project.holding(above):
                        opened.open(self._project.disk, above)
                yield control
                for up, folders, files in () if os.path.islink(control) else os.walk(control):
                    # Git runs no sample.
                    names = (name for name in (*folders, *files) if not name.endswith(".sample"))
                    yield from (os.path.join(up, name) for name in names)
        yield from self._config


def _all_of(guarded: Guarded, opened: Opened, anew: bool) -> GuardedFiles:
    """The scan takes a folder that it cannot read for a hidden one."""
    disk, root, look = guarded.folder.disk, guarded.folder.root, guarded.guard.files.look
    files = look() if anew else guarded.files
    while [name for name in files.hidden if name.endswith("/") and opened.open(disk, root / name)]:
        files = look()
    return files


def with_contents(
    project: Project, found: Mapping[str, Standing], known: Mapping[str, Standing]
) -> dict[str, Standing]:
    """The smallest are read first, while there is room. `known` spares reading one again."""
    result, room = dict(found), limits.EDIT_FILE_BYTES
    for length, name in sorted((each.stamp[0], name) for name, each in found.items() if each.stamp):
        if (room := room - length) < 0:
            break
        if name in known and known[name].stamp == found[name].stamp and known[name].content:
            result[name] = known[name]
            continue
        with suppress(OSError):
            mode, content = versions.content_at(project, name)
            with content:
                result[name] = Standing(mode, found[name].stamp, content.read(length + 1))
    return result
