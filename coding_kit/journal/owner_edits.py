"""What the owner has done in their editor, for the commands that ran meanwhile.

An editor announces an edit, makes it, and then reports it. So whoever has seen an edit on disk
finds its report, or its announcement to wait for. Both are files in the state folder, which no
tool and no confined command can write. A report goes only to the projects whose running commands
reach the file, and holds no content that their journals would not.
"""

import base64
import json
import os
import time
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from coding_kit.base.errors import Refusal
from coding_kit.base.stores import read_record, write_record
from coding_kit.journal.changes import State, Step, digests_of, dump_steps, is_under, load_steps
from coding_kit.journal.formats import MALFORMED
from coding_kit.workspace.project import Project

# As a step's `before`: the editor cannot tell what stood there.
UNKNOWN = State("file", "unkept:")
# An editor gives no sign of a save that failed, so an announcement lasts only this long.
ANNOUNCED_SECONDS = 10.0

_FORMAT = 1
_FOLDER = "owner-edits"
_ANNOUNCED, _REPORTED = ".will", ".did"
_POLL_SECONDS = 0.005
# A job outlasts its limit while the machine sleeps, and a dead server's waits to be recorded.
_MARK_SECONDS = 7 * 24 * 3600


@dataclass(frozen=True)
class OwnerEdit:
    time: float
    step: Step
    # False if `after` was read from the disk, where a command may have been quicker.
    is_sure: bool
    # By digest, compressed.
    packed: Mapping[str, str] = field(repr=False)

    @property
    def is_in_doubt(self) -> bool:
        after = self.step.after
        return bool(after and after.digest and not (self.is_sure or after.is_empty))

    def content(self, digest: str) -> bytes:
        return zlib.decompress(base64.b64decode(self.packed[digest]))


def reach_of(project: Project, masked: Sequence[str]) -> str:
    """For a running command's mark: where it wants to hear of the owner's edits."""
    folders = [str(each.root) for each in project.folders]
    hidden = [str(project.path(name)) for name in masked]
    return json.dumps({"format": _FORMAT, "folders": folders, "masked": hidden})


@dataclass(frozen=True)
class Listener:
    """A project with commands that run, or are yet to be recorded. A later one sees the disk."""

    folder: Path
    # Of each command, its folders and what it is kept from.
    reaches: Sequence[tuple[Sequence[str], Sequence[str]]]

    def covers(self, path: str) -> bool:
        return any(_lies_in(path, folders) for folders, _ in self.reaches)

    def keeps(self, path: str) -> bool:
        return any(_lies_in(path, tops) and not _lies_in(path, but) for tops, but in self.reaches)

    def report(self, steps: Sequence[Step], contents: Mapping[str, bytes], is_sure: bool) -> Path:
        kept = digests_of(step for step in steps if self.keeps(step.name)) & contents.keys()
        packed = {n: base64.b64encode(zlib.compress(contents[n])).decode() for n in kept}
        record = {"steps": dump_steps(steps), "sure": is_sure, "contents": packed}
        return _write(self.folder, _REPORTED, record)


def drop_content(report: Path, digest: str) -> bool:
    """Whether that report is still there and had it."""
    with suppress(Refusal, *MALFORMED):
        record = read_record(report, _FORMAT) or {}
        del record["contents"][digest]
        write_record(report, _FORMAT, record)
        return True
    return False


def prune_reports(project_state: Path) -> None:
    """Copies of the owner's files stay no longer than a command can need them."""
    if reports := _files(project_state / _FOLDER, _REPORTED):
        _remove_before(reports, min([time.time(), *_marks(project_state).values()]))


class OwnerEdits:
    """`state_dir` is the whole state folder. Stored steps have real, absolute paths as names."""

    def __init__(self, state_dir: Path) -> None:
        self._state_dir, self._folder = state_dir, state_dir / _FOLDER

    # ── For an editor ──

    def announce(self, paths: Sequence[str]) -> Path:
        """To all projects, as a command may start. Gives the file to remove once it is reported."""
        return _write(self._folder, _ANNOUNCED, {"paths": paths})

    def listeners(self, *paths: str) -> list[Listener]:
        found = []
        for share in self._state_dir.glob("workspaces/*"):
            reaches = []
            for mark in _marks(share):
                # One that is still empty is of a command that has not looked at the disk yet.
                with suppress(Refusal, *MALFORMED):
                    record = read_record(mark, _FORMAT) or {}
                    reaches.append((record["folders"], record["masked"]))
            found.append(Listener(share / _FOLDER, reaches))
        return [each for each in found if any(map(each.covers, paths))]

    def prune(self) -> None:
        _remove_before(_files(self._folder, _ANNOUNCED), time.time() - ANNOUNCED_SECONDS)
        for share in self._state_dir.glob("workspaces/*"):
            prune_reports(share)

    # ── For a server ──

    def since(self, project: Project, start: float) -> tuple[list[OwnerEdit], float]:
        """The project's, oldest first and under its names; and where the next reading starts.

        It waits for those that are under way. Never fails.
        """
        give_up = time.monotonic() + ANNOUNCED_SECONDS
        while True:
            now = time.time()
            if not self._is_under_way(project, now) or time.monotonic() > give_up:
                break
            time.sleep(_POLL_SECONDS)
        edits, end = list[OwnerEdit](), now
        for at, path in _files(project.state_dir / _FOLDER, _REPORTED):
            # One that lies further ahead is from before the clock was set back.
            if start <= at < now + ANNOUNCED_SECONDS and (found := _read(project, at, path)):
                edits, end = [*edits, *found], max(end, at + 1e-6)
        return edits, end

    def _is_under_way(self, project: Project, now: float) -> bool:
        for at, path in _files(self._folder, _ANNOUNCED):
            with suppress(Refusal, *MALFORMED):
                record = abs(now - at) < ANNOUNCED_SECONDS and read_record(path, _FORMAT)
                if record and any(_name_in(project, each) for each in record["paths"]):
                    return True
        return False


def made_alone(
    edits: Sequence[OwnerEdit], name: str, before: str | None, after: str | None
) -> bool | None:
    """Whether the edits lead a file from one digest to the other. None if none is about it."""
    about = [each for each in edits if any(is_under(name, top) for top in each.step.names)]
    # A new folder says nothing of what comes to be in it.
    about = [each for each in about if each.step.name == name or not each.step.after]
    for edit in about:
        step = edit.step
        if step.moved_to and is_under(name, step.moved_to):
            return False
        if step.after and ((step.before and step.before.digest) != before or edit.is_in_doubt):
            return False
        before = step.after.digest if step.after else None
    return before == after if about else None


def _write(folder: Path, suffix: str, record: Mapping[str, object]) -> Path:
    """Its time is past when it appears, and is no other record's."""
    at = time.time()
    while time.time() == at:
        time.sleep(0.001)
    path = folder / f"{at!r}-{os.urandom(4).hex()}{suffix}"
    write_record(path, _FORMAT, record)
    return path


def _files(folder: Path, suffix: str) -> list[tuple[float, Path]]:
    found = []
    with suppress(OSError):
        for name in os.listdir(folder):
            with suppress(ValueError):
                if name.endswith(suffix):
                    found.append((float(name.partition("-")[0]), folder / name))
    return sorted(found)


def _remove_before(files: Sequence[tuple[float, Path]], oldest: float) -> None:
    for at, path in files:
        if at < oldest:
            with suppress(OSError):
                path.unlink()


def _marks(project_state: Path) -> dict[Path, float]:
    """Each with the time at which its command began."""
    found = {}
    for mark in project_state.glob("running/*.mark"):
        with suppress(OSError):
            if (began := mark.stat().st_mtime) > time.time() - _MARK_SECONDS:
                found[mark] = began
    return found


def _lies_in(path: str, tops: Sequence[str]) -> bool:
    return any(map(Path(path).is_relative_to, tops))


def _read(project: Project, at: float, path: Path) -> list[OwnerEdit]:
    with suppress(Refusal, *MALFORMED):
        record = read_record(path, _FORMAT) or {}
        steps = (own for each in load_steps(record["steps"]) for own in _seen_from(project, each))
        return [OwnerEdit(at, step, record["sure"], record["contents"]) for step in steps]
    return []


def _seen_from(project: Project, step: Step) -> Iterator[Step]:
    """To move something out of the project is to delete it."""
    name, new = (_name_in(project, path) for path in (step.name, step.moved_to))
    if name and step.moved_to and not new:
        yield Step(name, UNKNOWN)
    elif name:
        yield replace(step, name=name, moved_to=new)


def _name_in(project: Project, path: str) -> str:
    folder = path and project.holding(Path(path))
    return project.relative(Path(path)) if folder and folder.root != Path(path) else ""
