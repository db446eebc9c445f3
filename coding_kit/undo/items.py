"""A file or folder through all its moves, with the chosen steps on it.

Each has a place, where it is now, and a home, where it would be without the chosen changes.
"""

from dataclasses import dataclass

from coding_kit.journal.changes import Change, State, differ


@dataclass(frozen=True, slots=True)
class Stretch:
    """Steps on one file that follow each other, with nobody else's edit in between."""

    # The newest of them.
    change: Change
    before: State | None
    after: State | None
    # For a single step, the name in it, and the folder and name that this stood for.
    name: str = ""
    place: "tuple[Item, str] | None" = None


class Item:
    """Place and home are each a folder and a name."""

    def __init__(self, folder: "Item | None", base: str, *, had: bool) -> None:
        self.place = self.home = (folder or self, base)
        self.exists = True
        # Whether it is there without the chosen changes.
        self.had = had
        # Its chosen steps, and the names that it had in them.
        self.edits: list[Stretch] = []
        self.moves: list[Change] = []
        self.names: set[str] = set()
        # The changes whose steps on it stay, since it goes back no further than to a job's.
        self.settled: list[Change] = []
        # A deleted entry stays here until another takes its name.
        self.children: dict[str, Item] = {}
        # One from its latest step, and the change and name in which it was last deleted.
        self.state: State | None = None
        self.deletion = (0, "")
        self.has_moved = self.is_folder = False
        # A file that is kept at its new name alone is the source of a copy that stays at home.
        self.source: Item | None = None
        self.copies: list[Item] = []

    @property
    def is_away(self) -> bool:
        return self.place != self.home

    @property
    def changes(self) -> list[Change]:
        return [*self.moves, *(edit.change for edit in self.edits)]

    @property
    def stretches(self) -> list[Stretch]:
        """What its edits add up to. One that was undone cancels out."""
        found: list[Stretch] = []
        for edit in self.edits:
            if found and not differ(found[-1].after, edit.before):
                edit = Stretch(edit.change, found.pop().before, edit.after)
            if differ(edit.before, edit.after):
                found.append(edit)
        return found

    @property
    def name(self) -> str:
        folder, base = self.place
        return "" if folder is self else joined(folder.name, base)

    @property
    def home_name(self) -> str:
        folder, base = self.home
        return "" if folder is self else joined(folder.home_name, base)

    @property
    def holds_its_place(self) -> bool:
        """Whether the disk, asked for its name, answers about this one."""
        folder, base = self.place
        return folder is self or (folder.children.get(base) is self and folder.holds_its_place)

    def put(self, folder: "Item", base: str) -> None:
        if other := folder.children.get(base):
            # If no step deleted it, someone else has.
            other.had, other.exists = other.had and bool(other.changes), False
        folder.children[base], folder.is_folder, self.place = self, True, (folder, base)

    def holds(self, inner: "Item", *, at_home: bool = False) -> bool:
        while inner is not self:
            folder, _ = inner.home if at_home else inner.place
            if folder is inner:
                return False
            inner = folder
        return True

    def settle_down(self) -> None:
        """Its place becomes its home. So do those above it, if it would be at home in itself."""
        if self.is_away:
            is_circle, self.home = self.holds(self.place[0], at_home=True), self.place
            folder = self
            while is_circle and folder.place[0] is not folder:
                folder = folder.place[0]
                folder.home = folder.place

    def accept(self) -> None:
        """It counts as having always been as it is now."""
        self.edits, self.moves, self.had = [], [], self.exists
        self.settle_down()


def joined(folder: str, base: str) -> str:
    return f"{folder}/{base}" if folder else base
