"""From what an editor says of the owner's saves and file operations, to the owner's edits."""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

from coding_kit.base import limits
from coding_kit.journal import entries
from coding_kit.journal.changes import State, Step, digest_of, is_unkept
from coding_kit.journal.owner_edits import UNKNOWN, Listener, OwnerEdits, drop_content

# Of a folder that is pasted in.
_MOST_ENTRIES = 10_000

_Content = tuple[State | None, bytes]


class EditorReports:
    """For one editor. Paths are absolute."""

    def __init__(self, state_dir: Path) -> None:
        self._edits = OwnerEdits(state_dir)
        # By path: the announcement, and what stood there.
        self._announced: dict[str, Path] = {}
        self._earlier: dict[str, _Content] = {}
        # By listener and file, the report of the last save, and the digest that it wrote.
        self._saves: dict[tuple[Path, str], tuple[Path, str]] = {}

    def close(self) -> None:
        self._withdraw([*self._announced])

    def will_change(self, paths: Sequence[str]) -> None:
        self._withdraw(paths)
        real = {spell(path) for path in paths for spell in (os.path.realpath, _own_path)}
        self._announced |= dict.fromkeys(paths, self._edits.announce(sorted(real)))
        if self._edits.listeners(*real):
            self._earlier |= {path: _read(path) for path in paths}

    def saved(self, path: str, before: bytes | None, after: bytes) -> None:
        """Both contents come from the editor, so no other writer can pass as the owner."""
        real, mode = os.path.realpath(path), None
        with suppress(OSError):
            mode = stat.S_IMODE(os.stat(real).st_mode)
        was, now = digest_of(before or b""), digest_of(after)
        step = Step(real, None if before is None else State("file", was), State("file", now, mode))
        with self._reporting([path], real) as listeners:
            for listener in listeners:
                contents = {was: before or b"", now: after}
                # Of a run of saves, as auto-save makes them, only the two ends are ever needed.
                last, wrote = self._saves.get((listener.folder, real), (None, ""))
                if last and wrote == was and drop_content(last, was):
                    contents = {now: after}
                self._saves[listener.folder, real] = listener.report([step], contents, True), now

    def created(self, path: str) -> None:
        """A new file or folder, or a copy, which may have replaced one."""
        with self._reporting([path], own := _own_path(path)) as listeners:
            for listener in listeners:
                _report_new(listener, own, self._earlier.get(path, (None, b"")))

    def deleted(self, path: str) -> None:
        with self._reporting([path], own := _own_path(path)) as listeners:
            for listener in listeners:
                _report_gone(listener, own, self._earlier.get(path, (UNKNOWN, b"")))

    def moved(self, path: str, to: str) -> None:
        old, new = _own_path(path), _own_path(to)
        replaced = self._earlier.get(to, (UNKNOWN, b""))
        with self._reporting([path, to], old, new) as listeners:
            for listener in listeners:
                if not listener.covers(old):
                    _report_new(listener, new, replaced)
                    continue
                # Where the disk folds case, the new name seemed to be taken.
                if listener.covers(new) and old.casefold() != new.casefold():
                    _report_gone(listener, new, replaced)
                listener.report([Step(old, moved_to=new)], {}, True)

    @contextmanager
    def _reporting(self, announced: Sequence[str], *real: str) -> Iterator[list[Listener]]:
        try:
            yield self._edits.listeners(*real)
        finally:
            self._withdraw(announced)

    def _withdraw(self, paths: Sequence[str]) -> None:
        done = {self._announced.pop(path) for path in paths if path in self._announced}
        for announcement in done - {*self._announced.values()}:
            with suppress(OSError):
                announcement.unlink()
        for path in paths:
            self._earlier.pop(path, None)
        self._edits.prune()


def _report_gone(listener: Listener, path: str, earlier: _Content) -> None:
    state, data = earlier
    listener.report([Step(path, state)], {digest_of(data): data}, True)


def _report_new(listener: Listener, top: str, replaced: _Content) -> None:
    # An editor also "creates" a file that it leaves as it is.
    if (was := replaced[0]) and (was.kind == "folder" or was != _read(top)[0]):
        _report_gone(listener, top, replaced)
    found = ((each, _read(each)[0]) for each in islice(_all_in(top), _MOST_ENTRIES))
    steps = [Step(each, None, state) for each, state in found if state]
    listener.report(steps, {digest_of(b""): b""}, False)


def _own_path(path: str) -> str:
    """Real, but for its last name: an explorer deletes and renames a link itself."""
    folder, base = os.path.split(path)
    return os.path.join(os.path.realpath(folder), base)


def _all_in(top: str) -> Iterator[str]:
    yield top
    for folder, folders, files in () if os.path.islink(top) else os.walk(top):
        yield from (os.path.join(folder, name) for name in (*folders, *files))


def _read(path: str) -> _Content:
    try:
        entry = entries.read_at((None, path), limits.EDIT_FILE_BYTES)
    except OSError as error:
        return None if entries.is_gone(error) else UNKNOWN, b""
    state = State(entry.state.kind, entry.state.digest, entry.state.mode)
    return (UNKNOWN, b"") if is_unkept(state) else (state, entry.data)
