"""From what an editor says of the owner's saves and file operations, to the owner's edits."""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from coding_kit.base import limits
from coding_kit.journal import entries
from coding_kit.journal.changes import State, Step, digest_of, is_unkept
from coding_kit.journal.owner_edits import UNKNOWN, OwnerEdits

# Of a folder that is pasted in.
_MOST_ENTRIES = 10_000


class EditorReports:
    """For one editor. Paths are absolute."""

    def __init__(self, state_dir: Path) -> None:
        self._edits = OwnerEdits(state_dir)
        # By path: the announcement, and what stood there.
        self._announced: dict[str, Path] = {}
        self._earlier: dict[str, tuple[State | None, bytes]] = {}

    def close(self) -> None:
        self._withdraw([*self._announced])

    def will_change(self, paths: Sequence[str]) -> None:
        self._withdraw(paths)
        real = {spell(path) for path in paths for spell in (os.path.realpath, _own_path)}
        self._announced |= dict.fromkeys(paths, self._edits.announce(sorted(real)))
        if self._edits.are_wanted():
            self._earlier |= {path: _read(path) for path in paths}

    def saved(self, path: str, before: bytes | None, after: bytes) -> None:
        """Both contents come from the editor, so no other writer can pass as the owner."""
        real, mode = os.path.realpath(path), None
        with suppress(OSError):
            mode = stat.S_IMODE(os.stat(real).st_mode)
        old = None if before is None else State("file", digest_of(before))
        step = Step(real, old, State("file", digest_of(after), mode))
        self._report([path], [step], [after, before or b""])

    def created(self, path: str) -> None:
        """A new file or folder, or a copy."""
        inside = _all_in(_own_path(path)) if self._edits.are_wanted() else ()
        found = ((each, _read(each)[0]) for each in islice(inside, _MOST_ENTRIES))
        steps = [Step(each, None, state) for each, state in found if state]
        self._report([path], steps, [b""], is_sure=False)

    def deleted(self, path: str) -> None:
        state, data = self._earlier.get(path, (UNKNOWN, b""))
        self._report([path], [Step(_own_path(path), state)], [data])

    def moved(self, path: str, to: str) -> None:
        old, new = _own_path(path), _own_path(to)
        state, data = self._earlier.get(to, (UNKNOWN, b""))
        # Where the disk folds case, the new name seemed to be taken.
        replaced = [] if old.casefold() == new.casefold() else [Step(new, state)]
        self._report([path, to], [*replaced, Step(old, moved_to=new)], [data])

    def _report(
        self, paths: list[str], steps: list[Step], contents: list[bytes], *, is_sure: bool = True
    ) -> None:
        try:
            if steps and self._edits.are_wanted():
                self._edits.report(steps, {digest_of(data): data for data in contents}, is_sure)
        finally:
            self._withdraw(paths)

    def _withdraw(self, paths: Sequence[str]) -> None:
        done = {self._announced.pop(path) for path in paths if path in self._announced}
        for announcement in done - {*self._announced.values()}:
            with suppress(OSError):
                announcement.unlink()
        for path in paths:
            self._earlier.pop(path, None)
        self._edits.prune()


def _own_path(path: str) -> str:
    """Real, but for its last name: an explorer deletes and renames a link itself."""
    folder, base = os.path.split(path)
    return os.path.join(os.path.realpath(folder), base)


def _all_in(top: str) -> Iterator[str]:
    yield top
    for folder, folders, files in () if os.path.islink(top) else os.walk(top):
        yield from (os.path.join(folder, name) for name in (*folders, *files))


def _read(path: str) -> tuple[State | None, bytes]:
    try:
        entry = entries.read_at((None, path), limits.EDIT_FILE_BYTES)
    except OSError as error:
        return None if entries.is_gone(error) else UNKNOWN, b""
    state = State(entry.state.kind, entry.state.digest, entry.state.mode)
    return (UNKNOWN, b"") if is_unkept(state) else (state, entry.data)
