"""In a folder such as `build` or `vendor`, what a command made is not kept, and all else is."""

import posixpath
import stat
from collections.abc import Collection, Container, Mapping
from dataclasses import dataclass, field
from typing import Literal

from coding_kit.base import limits
from coding_kit.commands.differences import Differences, is_in_any
from coding_kit.commands.inventory import Why
from coding_kit.commands.snapshot_contents import Unkept, unkept
from coding_kit.journal.changes import (
    State,
    Step,
    folders_above,
    is_unkept,
    same_content,
    unkept_digest,
)
from coding_kit.journal.notices import BUILT, Notice
from coding_kit.workspace.stamps import Status

# Whose work the changes of one look are. A job's may be the owner's too.
Author = Literal["owner", "job", "command"]


@dataclass
class BuildOutput:
    """For one look at the workspace. `before` is the snapshot as the last look left it."""

    tops: set[str]
    former_tops: set[str]
    before: Mapping[str, State]
    # The names whose deletion is in the journal, which are kept up to date. Their return is
    # recorded too, or it would stand in the way of that deletion's undo.
    cleared: set[str]
    author: Author
    # New files with the length of a kept one, so that only their content can tell.
    _made_or_moved: dict[str, Unkept] = field(default_factory=dict)
    _moved_in: dict[str, State] = field(default_factory=dict)

    def top_of(self, name: str) -> str:
        """Also of a folder that has gone since the last look."""
        tops, former = self.tops, self.former_tops
        places = (name, *folders_above(name)) if tops or former else ()
        return next((place for place in places if place in tops or place in former), "")

    def left_out(
        self,
        stale: Mapping[str, Status],
        gone: Collection[str],
        sizes: Mapping[str, int],
        was_unwatched: Container[str],
    ) -> dict[str, Unkept]:
        """The changed files of which no copy is made."""
        lead = tuple(top + "/" for top in self.tops)
        files = sorted(
            (status.st_size, name)
            for name, status in stale.items()
            if not stat.S_ISDIR(status.st_mode) and name.startswith(lead)
        )
        leaving = {sizes.get(name) for name in (*gone, *stale)} - {0} if files else set()
        found: dict[str, Unkept] = {}
        room, by_command = None, self.author == "command"
        for length, name in files:
            old, status = self.before.get(name), stale[name]
            is_same = old is not None and old.digest == unkept_digest(status)
            if isinstance(old, Unkept) and old.reason in (Why.MADE, Why.LARGE_OUTPUT):
                is_made = old.reason == Why.MADE if is_same else by_command
            else:
                is_new = old is None and not is_in_any(name, was_unwatched)
                is_made = by_command and is_new and name not in self.cleared
            if is_made and (is_same or length not in leaving):
                found[name] = unkept(status, Why.MADE)
                continue
            if is_made:
                self._made_or_moved[name] = unkept(status, Why.MADE)
            if room is None:
                others = (n for n in sizes if n.startswith(lead) and n not in stale)
                room = limits.OUTPUT_BYTES - sum(map(sizes.__getitem__, others))
            room -= length
            if room < 0:
                found[name] = unkept(status, Why.LARGE_OUTPUT)
        return found

    def tell_moved_from_made(self, now: dict[str, State | None]) -> None:
        """A new file stays kept if it holds what a kept file has ceased to hold."""
        if not self.tops:
            return
        earlier = ((self.before.get(name), state) for name, state in now.items())
        left = {
            old.digest
            for old, state in earlier
            if old and old.digest and not (old.is_empty or is_unkept(old))
            if not same_content(old, state)
        }
        for name, state in now.items():
            is_new = name in self._made_or_moved or name not in self.before
            if state and is_new and state.digest in left and self.top_of(name):
                self._moved_in[name] = state
            elif state and name in self._made_or_moved:
                now[name] = self._made_or_moved[name]

    def sort_out(self, found: Differences, now: Mapping[str, State | None]) -> None:
        """Leave in `found` only what befell kept files, and name the folders that hold them."""
        inside = {step.name: step for step in found.steps if self.top_of(step.name)}
        found.steps = [step for step in found.steps if step.name not in inside]
        # What such a file replaced, if anything, was not kept.
        for name in self._moved_in.keys() & self._made_or_moved.keys():
            inside[name] = Step(name, None, self._moved_in[name])
        files = [s for s in inside.values() if not s.on_folder and self._is_recorded(s)]
        holders = {folder for step in files for folder in folders_above(step.name)}
        folders = [
            step
            for step in inside.values()
            if step.on_folder and (step.name in holders or (step.before and step.after))
        ]
        found.steps += files + folders
        for step in (*files, *folders):
            if step.after:
                self.cleared.discard(step.name)
            elif self.author != "owner":
                self.cleared.add(step.name)
        found.notices += [
            Notice("rebuildable", [top + "/"])
            for top in self.tops | self.former_tops
            if top in now and now[top] is None and top not in holders
        ]
        if self.author == "command" and (files or folders):
            tops = sorted({self.top_of(step.name) + "/" for step in (*files, *folders)})
            value = BUILT if self._is_build(files, now) else ""
            found.notices.append(Notice("output", tops, value=value))

    def _is_recorded(self, step: Step) -> bool:
        return step.before is not None or step.name in self.cleared or step.name in self._moved_in

    def _is_build(self, steps: Collection[Step], now: Mapping[str, State | None]) -> bool:
        """Whether each deleted file has a successor, as `app-1f.js` has in `app-2c.js`."""
        written = {
            _place_and_type(name)
            for name, state in now.items()
            if state and state.kind != "folder"
            if name not in self.before and name not in self._moved_in
        }
        return all(step.after or _place_and_type(step.name) in written for step in steps)


def _place_and_type(name: str) -> tuple[str, str]:
    return posixpath.dirname(name), posixpath.splitext(name)[1]
