"""What stands at the never-written paths, git's hooks and its config, where commands can write."""

import io
import os
import stat
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from coding_kit.base import limits
from coding_kit.git.repository import Repository
from coding_kit.sandbox.folder_guard import Guarded
from coding_kit.sandbox.guarded_files import GuardedFiles
from coding_kit.sandbox.policy import Policy, within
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
    content: bytes | None = None

    @property
    def version(self) -> Version | None:
        return None if self.content is None else Version.of(self.mode, io.BytesIO(self.content))


class ProtectedPaths:
    """For one command."""

    def __init__(
        self,
        ws: Project,
        folders: Sequence[Guarded],
        policy: Policy,
        control_files: Sequence[str],
        *,
        locks_files: bool,
    ) -> None:
        self._ws, self._folders, self._control_files = ws, folders, control_files
        # What is read-only needs no watching: only the owner can change it.
        self.sealed = list(policy.locked) if locks_files else []
        self._controls = [path for each in folders for path in each.git_setup.controls]
        # A git folder is opened inside what is locked, and then its controls are locked again.
        is_opened = folders[0].git_setup.writes
        self._sealed_controls = {*self.sealed} & {*self._controls} if is_opened else self.sealed
        # While there is no config file, there is nothing to mount on.
        config = os.path.realpath(ws.settings.config_path)
        self._config = [config] if policy.can_write(os.path.dirname(config)) else []

    def look(self, *, anew: bool) -> dict[str, Standing]:
        """By name, without contents."""
        found = {}
        with Opened() as opened:
            for path in self._paths(opened, anew):
                with suppress(OSError):
                    status = os.lstat(path)
                    is_folder = stat.S_ISDIR(status.st_mode)
                    found[self._ws.relative(Path(path))] = (
                        Standing(stat.S_IFDIR, None, b"")
                        if is_folder
                        else Standing(status.st_mode, stamp(status))
                    )
        return found

    def _paths(self, opened: Opened, anew: bool) -> Iterator[str]:
        controls = list(self._controls)
        for folder in self._folders:
            for name in _all_of(folder, opened, anew).protected:
                path = folder.ws.root / name
                if within(str(path), *self.sealed):
                    continue
                yield str(path)
                is_new = path.name == ".git" and str(path / "hooks") not in controls
                if is_new and not path.is_symlink():
                    controls += Repository(path.parent, path, path).controls(self._control_files)
        for control in controls:
            if not within(control, *self._sealed_controls):
                for above in reversed(Path(control, "_").parents):
                    if self._ws.holding(above):
                        opened.open(self._ws.disk, above)
                yield control
                for up, folders, files in () if os.path.islink(control) else os.walk(control):
                    # Git runs no sample.
                    names = (name for name in (*folders, *files) if not name.endswith(".sample"))
                    yield from (os.path.join(up, name) for name in names)
        yield from self._config


def _all_of(folder: Guarded, opened: Opened, anew: bool) -> GuardedFiles:
    """The scan takes a folder that it cannot read for a hidden one."""
    ws, files = folder.ws, folder.guard.scan.look() if anew else folder.files
    while [n for n in files.hidden if n.endswith("/") and opened.open(ws.disk, ws.root / n)]:
        files = folder.guard.scan.look()
    return files


def with_contents(
    ws: Project, found: Mapping[str, Standing], known: Mapping[str, Standing]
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
            mode, content = versions.content_at(ws, name)
            with content:
                result[name] = Standing(mode, found[name].stamp, content.read(length + 1))
    return result
