"""In a folder such as `build` or `vendor`, what a command made is not kept, and all else is."""

import os
import stat
from collections import Counter
from collections.abc import Collection, Container, Mapping
from typing import Literal

from coding_kit.base import limits
from coding_kit.commands.differences import Differences, is_in_any
from coding_kit.commands.snapshot_contents import LARGE_OUTPUT, MADE, Unkept, unkept
from coding_kit.journal.changes import State, Step, folders_above, unkept_digest
from coding_kit.journal.notices import Notice

# Whose work the changes of one look are. A job's may be the owner's too.
Author = Literal["owner", "job", "command"]


class BuildOutput:
    """For one look at the workspace. `before` is the snapshot as the last look left it."""

    def __init__(
        self, tops: Collection[str], before: Mapping[str, State], cleared: set[str], author: Author
    ) -> None:
        """`cleared` has the names whose deletion is in the journal, and is kept up to date.

        Their return is recorded too, or it would stand in the way of that deletion's undo.
        """
        self._tops, self._before, self._cleared = tops, before, cleared
        self._author = author

    def top_of(self, name: str) -> str:
        places = (name, *folders_above(name)) if self._tops else ()
        return next((place for place in places if place in self._tops), "")

    def left_out(
        self,
        stale: Mapping[str, os.stat_result],
        sizes: Mapping[str, int],
        was_unwatched: Container[str],
    ) -> dict[str, Unkept]:
        """The changed files of which no copy is made."""
        files = sorted(
            (status.st_size, name)
            for name, status in stale.items()
            if not stat.S_ISDIR(status.st_mode) and self.top_of(name)
        )
        found: dict[str, Unkept] = {}
        room, by_command = None, self._author == "command"
        for length, name in files:
            old, status = self._before.get(name), stale[name]
            if isinstance(old, Unkept) and old.reason in (MADE, LARGE_OUTPUT):
                is_same = old.digest == unkept_digest(status)
                is_made = old.reason == MADE if is_same else by_command
            else:
                is_new = old is None and not is_in_any(name, was_unwatched)
                is_made = by_command and is_new and name not in self._cleared
            if is_made:
                found[name] = unkept(status, MADE)
                continue
            if room is None:
                lead = tuple(top + "/" for top in self._tops)
                others = (n for n in sizes if n.startswith(lead) and n not in stale)
                room = limits.OUTPUT_BYTES - sum(map(sizes.__getitem__, others))
            room -= length
            if room < 0:
                found[name] = unkept(status, LARGE_OUTPUT)
        return found

    def sort_out(self, found: Differences, now: Mapping[str, State | None]) -> None:
        """Leave in `found` only what befell kept files, and name those that a build wrote anew."""
        inside = {step.name: step for step in found.steps if self.top_of(step.name)}
        files = [s for s in inside.values() if not s.on_folder and self._is_recorded(s)]
        holders = {folder for step in files for folder in folders_above(step.name)}
        folders = [
            step
            for step in inside.values()
            if step.on_folder and self._is_recorded(step)
            if step.name in holders or (step.before and step.after)
        ]
        found.steps = [step for step in found.steps if step.name not in inside] + files + folders
        for step in (*files, *folders):
            if step.after:
                self._cleared.discard(step.name)
            elif self._author != "owner":
                self._cleared.add(step.name)
        found.notices += [
            Notice("rebuildable", [top + "/"])
            for top in self._tops
            if top in now and now[top] is None and top not in holders
        ]
        if self._author == "command" and files:
            written = Counter(
                self.top_of(name)
                for name, state in now.items()
                if state and state.kind != "folder" and self._was_written(name, state, inside)
            )
            # One file by itself is rather an edit.
            rewritten = (step.name for step in files if step.before and step.after)
            found.rebuilt = [name for name in rewritten if written[self.top_of(name)] > 1]

    def _is_recorded(self, step: Step) -> bool:
        return step.before is not None or step.name in self._cleared

    def _was_written(self, name: str, state: State, with_steps: Container[str]) -> bool:
        return name in with_steps or (isinstance(state, Unkept) and state != self._before.get(name))
