"""What one running command has changed so far, and the words for it."""

import json
import os
import time
from collections.abc import Container, Sequence
from dataclasses import dataclass, field, replace

from coding_kit.base import limits
from coding_kit.base.messages import Message, for_json
from coding_kit.journal.changes import Change, State, Step, differ, digests_of, is_under, step_from
from coding_kit.journal.notices import BUILT, Notice, short_list
from coding_kit.journal.task_rows import TaskStart
from coding_kit.workspace.other_folders import is_outside


@dataclass(eq=False)
class Recording:
    job: str
    command: str
    background: bool = False
    # How long it may run.
    seconds: float = 0
    # The hidden files and folders that the sandbox keeps it from.
    masked: Sequence[str] = ()
    key: str = field(default_factory=lambda: os.urandom(8).hex())
    started: float = field(default_factory=time.time)
    # A name has several steps only if something else changed it in between.
    steps: dict[str, list[Step]] = field(default_factory=dict)
    notices: list[Notice] = field(default_factory=list)
    # The leads of the other folders that it can write. It keeps them if their grants are withdrawn.
    others: Sequence[str] = ()
    # The files that something else was still writing as it began. Their changes are not its own.
    growing: Sequence[str] = ()
    # The names whose steps make a change of their own, which is undone only by its id: what may be
    # the owner's.
    apart: list[str] = field(default_factory=list)
    task: TaskStart | None = None

    @property
    def summary(self) -> Message:
        return Message("change.run", command=self.command)

    @property
    def is_job(self) -> bool:
        """While it runs: whether it was started as a job, or has outlasted its call by now."""
        is_late = time.time() - self.started > limits.FOREGROUND_SECONDS
        return self.background or self.seconds > limits.MAX_TIMEOUT_SECONDS or is_late

    def reaches(self, name: str) -> bool:
        return not is_outside(name) or name.startswith(tuple(self.others))

    def add(self, step: Step, newest_change: int) -> None:
        step = replace(step, noticed=(newest_change, time.time()))
        earlier = self.steps.setdefault(step.name, [])
        if earlier and not differ(earlier[-1].after, step.before):
            step = replace(step, before=earlier.pop().before)
        if differ(step.before, step.after):
            earlier.append(step)

    def changes(self) -> list[list[Step]]:
        """At least one, oldest first, each with one step a name; the last has every name."""
        most = max(map(len, self.steps.values()), default=0)
        return [
            [steps[-back] for steps in self.steps.values() if len(steps) >= back]
            for back in range(max(most, 1), 0, -1)
        ]

    def output_notices(self, steps: Sequence[Step]) -> list[Notice]:
        """One, if these steps reach into build output. What a job did there may be the owner's."""
        notices = [each for each in self.notices if each.kind == "output"]
        tops = {top for each in notices for top in each.names}
        tops = {top for top in tops if any(is_under(step.name, top[:-1]) for step in steps)}
        value = BUILT if all(each.value == BUILT for each in notices) else ""
        return [Notice("output", sorted(tops), value=value)] if tops and not self.background else []

    def digests(self) -> set[str]:
        return digests_of(step for steps in self.steps.values() for step in steps)

    def dump(self) -> str:
        return json.dumps(self, default=for_json)

    @classmethod
    def load(cls, text: str) -> "Recording":
        fields = json.loads(text)
        fields["steps"] = {name: [*map(step_from, each)] for name, each in fields["steps"].items()}
        fields["notices"] = [Notice.load(notice) for notice in fields["notices"]]
        fields["task"] = fields.get("task") and TaskStart(*fields["task"])
        return cls(**fields)


def reply_notes(changes: Sequence[Change]) -> list[str]:
    undoable = [change for change in changes if change.can_be_undone]
    notes = [f"change {each.id}: {_effects(each.steps) or _in_git(each)}" for each in undoable]
    if by_name := [change.id for change in undoable if change.only_by_name]:
        notes.append(f"Undone only by its id: {', '.join(by_name)}")
    # Git has said what it did.
    notices = (each for change in changes for each in change.notices)
    return notes + [each.text for each in notices if each.kind not in ("git", "output")]


def _in_git(change: Change) -> str:
    if change.commits:
        return f"committed {short_list([commit.id for commit in change.commits])}"
    return "; ".join(str(each.detail) for each in change.notices if each.kind == "git")


def _effects(steps: Sequence[Step]) -> str:
    """`changed a.py; created b.py, empty/`. What came or went is named, not its folders."""
    parents, renames = {step.name.rpartition("/")[0] for step in steps}, _renames(steps)
    moved = {*renames, *renames.values()}
    groups: dict[str, list[str]] = {"changed": [], "created": [], "deleted": []}
    for step in steps:
        verb = "deleted" if step.after is None else "created" if step.before is None else "changed"
        goes_with_its_files = step.on_folder and verb != "changed" and step.name in parents
        if differ(step.before, step.after) and not goes_with_its_files and step.name not in moved:
            state = step.after or step.before
            groups[verb].append(step.name + ("/" if state and state.kind == "folder" else ""))
    removed = {step.name for step in steps if step.on_folder and step.after is None}
    groups["moved"] = list({_move_text(old, new, removed) for old, new in renames.items()})
    return "; ".join(f"{verb} {short_list(names)}" for verb, names in groups.items() if names)


def _renames(steps: Sequence[Step]) -> dict[str, str]:
    """Old and new names, so that what has really gone is not lost among what has only moved."""
    created: dict[State, list[str]] = {}
    for step in reversed(steps):
        if step.after and not step.before and not step.on_folder and not step.after.is_empty:
            created.setdefault(step.after, []).append(step.name)
    return {
        step.name: created[step.before].pop()
        for step in steps
        if step.before and not step.after and created.get(step.before)
    }


def _move_text(old: str, new: str, removed_folders: Container[str]) -> str:
    """Of the highest folder that has gone and whose layout the file has kept, else of the file."""
    slash = ""
    while True:
        old_parent, _, old_base = old.rpartition("/")
        new_parent, _, new_base = new.rpartition("/")
        if old_base != new_base or old_parent not in removed_folders or not new_parent:
            return f"{old}{slash} to {new}{slash}"
        old, new, slash = old_parent, new_parent, "/"
