"""What a change is: ordered steps, each from one state of a name to another."""

import hashlib
import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from coding_kit.base.messages import Message
from coding_kit.journal.git_changes import Commit, GitChange
from coding_kit.journal.notices import Notice
from coding_kit.journal.task_rows import TaskStart
from coding_kit.workspace.stamps import Status

EntryKind = Literal["file", "link", "folder"]

_UNKEPT = "unkept:"


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


# A snapshot has a state for each name, so they share this.
_NO_ATTRIBUTES: Mapping[str, str] = {}


@dataclass(frozen=True)
class State:
    """What stands at a name. A link's content is its target, as `os.fsencode` gives it."""

    kind: EntryKind
    digest: str = ""
    # Permission bits. None leaves them to the umask.
    mode: int | None = None
    # User and group id, and extended attributes in hex. Restored where the OS allows.
    owner: Sequence[int] = field(default=(), compare=False)
    attributes: Mapping[str, str] = field(default_factory=lambda: _NO_ATTRIBUTES, compare=False)

    @property
    def is_empty(self) -> bool:
        return self.digest == digest_of(b"")

    def holding(self, digest: str) -> "State":
        return replace(self, digest=digest)


def unkept_digest(status: Status) -> str:
    """Stands for a content that is not stored, and only tells whether the file has changed."""
    return f"{_UNKEPT}{status.st_size}:{status.st_mtime_ns}:{status.st_ino}"


def is_unkept(state: State | None) -> bool:
    return state is not None and state.digest.startswith(_UNKEPT)


def differ(one: State | None, other: State | None) -> bool:
    if one and other and None not in (one.mode, other.mode) and one.mode != other.mode:
        return True
    return not same_content(one, other)


def same_content(one: State | None, other: State | None) -> bool:
    if one is None or other is None:
        return one is other
    return (one.kind, one.digest) == (other.kind, other.digest)


def is_folder(state: State | None) -> bool:
    return state is not None and state.kind == "folder"


@dataclass(frozen=True)
class Step:
    """`name` goes from `before` to `after`, where None is absence.

    With `moved_to`, the name and all below it are renamed instead, and both states are None.
    """

    name: str
    before: State | None = None
    after: State | None = None
    moved_to: str = ""
    # A command's steps are entered when it ends, which may be after later work on the same file.
    # So each has the number of the newest change, and the time, at which it was noticed.
    noticed: Sequence[float] = field(default=(), compare=False)
    # Where an undo creates a file: the change that deleted it, and its name then. 0 for a copy.
    restores: tuple[int, str] | None = field(default=None, compare=False)

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name, self.moved_to) if self.moved_to else (self.name,)

    @property
    def on_folder(self) -> bool:
        return is_folder(self.before) or is_folder(self.after)

    def inverse(self) -> "Step":
        if self.moved_to:
            return Step(self.moved_to, moved_to=self.name)
        return Step(self.name, self.after, self.before)


@dataclass(frozen=True)
class NewChange:
    summary: Message
    steps: Sequence[Step]
    only_by_name: bool = False
    # For an undo, the numbers of the changes that it took back.
    undoes: Sequence[int] = ()
    # And of those that stay in force, since it took back only some of their files.
    partly_undoes: Sequence[int] = ()
    notices: Sequence[Notice] = ()
    # It is an undo that the owner asked for by id, and so perhaps of what they had kept.
    by_owner: bool = False
    # One for each repository. A command has one at most.
    git: Sequence[GitChange] = ()
    # None for the owner's own.
    during: TaskStart | None = None

    @property
    def can_be_undone(self) -> bool:
        return bool(self.steps or self.git)

    @property
    def commits(self) -> list[Commit]:
        """Those that it made, oldest first."""
        return [commit for each in self.git for commit in each.commits]


@dataclass(frozen=True, kw_only=True)
class Change(NewChange):
    """One that is in the journal."""

    number: int
    time: float
    undone: bool = False
    # Tells the changes of one server from those of another.
    server: str = ""
    # The number of its task, or 0.
    task: int = 0

    def takes_back(self, other: "Change") -> bool:
        return other.number in self.undoes or other.number in self.partly_undoes

    @property
    def may_be_the_owners(self) -> bool:
        """Whether it is in force, and was made while a job ran."""
        return self.only_by_name and not self.undone and bool(self.steps)

    @property
    def is_undo(self) -> bool:
        return bool(self.undoes or self.partly_undoes)

    @property
    def command(self) -> str:
        """The command line that made it; empty for a tool's change."""
        return self.summary.fields["command"] if self.summary.kind == "change.run" else ""

    def timeline(self) -> list[tuple[tuple[float, float], Step]]:
        """Each step, with a key that sorts the steps of all changes as they happened.

        A folder is made before, and removed after, whatever was noticed in it.
        """
        times: dict[str, list[tuple[float, float]]] = {
            step.name: [] for step in self.steps if step.on_folder
        }
        found = [
            ((step.noticed[0] + 0.5, step.noticed[1]) if step.noticed else (self.number, 0), step)
            for step in self.steps
        ]
        for at, step in found if times else ():
            for name in times.keys() & {step.name, *folders_above(step.name)}:
                times[name].append(at)
        made = {step.name for step in self.steps if is_folder(step.after)}
        ends = {name: min(each) if name in made else max(each) for name, each in times.items()}
        return [(ends.get(step.name, at), step) for at, step in found]

    @property
    def id(self) -> str:
        return f"c{self.number}"

    @property
    def names(self) -> list[str]:
        """The files that it touched, or the folders if it touched nothing else."""
        real = [step for step in self.steps if step.moved_to or differ(step.before, step.after)]
        steps = [step for step in real if not step.on_folder] or real
        return list(dict.fromkeys(name for step in steps for name in step.names))


@dataclass(frozen=True)
class Keep:
    """The owner accepted some rows of the review, when `at` was the newest change."""

    at: int
    # The newest change that they had seen.
    up_to: int
    names: Sequence[str] = ()
    # What the review had found in moved folders, and no step tells of.
    met: Sequence[str] = ()
    # It only settles what the undo `at` restored, and holds for as long as that does.
    ends_undo: bool = False
    # In place of `names`: a path with all below it.
    below: str = ""


def digests_of(steps: Iterable[Step]) -> set[str]:
    return {state.digest for step in steps for state in (step.before, step.after) if state} - {""}


def in_workable_order(steps: Iterable[Step]) -> list[Step]:
    """Order steps on distinct names: folders are emptied before they go, and made before use."""
    halves: list[Step] = []
    for step in steps:
        is_swap = step.before and step.after and is_folder(step.before) != is_folder(step.after)
        halves += [replace(step, after=None), replace(step, before=None)] if is_swap else [step]

    def rank(step: Step) -> tuple[int, int, str]:
        depth = step.name.count("/")
        if step.after is None:
            return (1, -depth, step.name) if step.on_folder else (0, 0, step.name)
        return (2, depth, step.name) if step.on_folder else (3, 0, step.name)

    return sorted(halves, key=rank)


def dump_steps(steps: Sequence[Step]) -> str:
    # JSON's escapes carry the lone surrogates of a name that is not UTF-8, which SQLite refuses.
    return json.dumps(steps, default=vars, separators=(",", ":"))


def load_steps(text: str) -> list[Step]:
    return [step_from(fields) for fields in json.loads(text)]


def step_from(fields: Mapping[str, Any]) -> Step:
    before = State(**fields["before"]) if fields["before"] else None
    after = State(**fields["after"]) if fields["after"] else None
    restores = tuple(fields["restores"]) if fields.get("restores") else None
    noticed = fields.get("noticed", ())
    return Step(fields["name"], before, after, fields["moved_to"], noticed, restores)


def is_under(name: str, top: str) -> bool:
    """Whether `name` is `top` or lies below it."""
    return top in (name, ".") or name.startswith(top + "/")


def is_in(name: str, tops: Collection[str]) -> bool:
    return name in tops or "." in tops or any(folder in tops for folder in folders_above(name))


def with_folders(names: Collection[str]) -> set[str]:
    return {*names, *(folder for name in names for folder in folders_above(name))}


def renamed(name: str, old: str, new: str) -> str:
    """A name that is under `old`, once that is called `new`."""
    return new + name[len(old) :]


def folders_above(name: str) -> Iterator[str]:
    while name := name.rpartition("/")[0]:
        yield name
