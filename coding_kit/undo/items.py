"""A file or folder through all its moves, with the chosen steps on it.

Each has a place, where it is now, and a home, where it would be without the chosen changes.
So each path has a pair: the item that is at home there, and the one that stands there now.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from coding_kit.journal.changes import Change, State, differ, folders_above, is_under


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


@dataclass(eq=False, slots=True)
class Pair:
    """One path. Inside a folder that has moved as a whole, it goes by the folder's new name."""

    name: str
    earlier: Item | None
    item: Item | None
    above: "Pair | None" = None
    # It is one file, which came to a free name and left a free one.
    is_move: bool = False
    # For a move: where the name that it left is shown.
    left: str = ""

    @property
    def is_scattered(self) -> bool:
        """Whether what stands here came from elsewhere, and is not shown as a move."""
        return bool(self.item and self.item.had and self.item is not self.earlier)

    @property
    def folders(self) -> set[str]:
        """Those above the path, and above the one that it was moved from."""
        return {*folders_above(self.name), *folders_above(self.left)}

    @property
    def items(self) -> list[Item]:
        return [each for each in dict.fromkeys((self.earlier, self.item)) if each]

    @property
    def changes(self) -> list[Change]:
        return [*self.moves, *(edit.change for each in self.items for edit in each.edits)]

    @property
    def moves(self) -> list[Change]:
        """Its own, and those of the folders above it that did not move as a whole."""
        found = [change for each in self.items for change in each.moves]
        if self.above and self.above.earlier is not self.above.item:
            found += self.above.moves
        return found


def paired(top: Item, items: Sequence[Item]) -> dict[str, Pair]:
    """By name, a folder before what is in it."""
    # What is in a folder that moved, but not as a whole, has moved by itself.
    scattered: set[Item] = set()
    while True:
        pairs = list(_walk(top, items, scattered))
        found = {p.item for p in pairs if p.item and p.item.children and p.is_scattered}
        if found == scattered:
            return {pair.name: pair for pair in pairs}
        scattered = found


def _walk(top: Item, items: Sequence[Item], scattered: Collection[Item]) -> Iterator[Pair]:
    homes: dict[Item, dict[str, list[Item]]] = {}
    for item in items:
        homes.setdefault(item.home[0], {}).setdefault(item.home[1], []).append(item)
    # Each of these is shown at its new name, if that was free, and else after all others.
    moved_ones = (each for each in items if each.is_away or each.home[0] in scattered)
    away = {item for item in moved_ones if item.had and _left_free(top, item)}
    late: list[tuple[Pair, str, Item]] = []
    moved: dict[Item, Pair] = {}

    def visit(above: Pair, base: str, olds: list[Item], item: Item | None) -> Iterator[Pair]:
        real = [each for each in olds if each.had]
        earlier = next((e for e in real if e is not item and e.changes), real[0] if real else None)
        pair = Pair(joined(above.name, base), earlier, item, above)
        if item and item in away and not earlier:
            moved[item] = pair
            pair.earlier, pair.is_move, olds = item, True, [*olds, item]
        if pair.earlier or item:
            yield pair
        if (item and item.children) or any(each in homes for each in olds):
            yield from visit_all(pair, olds)

    def visit_all(above: Pair, folders: Sequence[Item]) -> Iterator[Pair]:
        slots: dict[str, list[Item]] = {}
        for folder in folders:
            for base, olds in homes.get(folder, {}).items():
                slots.setdefault(base, []).extend(each for each in olds if each not in away)
                late.extend((above, base, each) for each in olds if each in away)
        children = above.item.children if above.item else {}
        for base in slots.keys() | children.keys():
            olds, item = slots.get(base, []), children.get(base)
            # A deleted file is shown at its home, and a new one that has gone where it was.
            if item and not item.exists and (item.had or any(each.had for each in olds)):
                item = None
            yield from visit(above, base, olds, item)

    yield from visit_all(Pair("", top, top), [top])
    for above, base, item in late:
        if item in moved:
            moved[item].left = joined(above.name, base)
        else:
            yield from visit(above, base, [item], None)


def _left_free(top: Item, item: Item) -> bool:
    found: Item | None = top
    for base in item.home_name.split("/"):
        found = found.children.get(base) if found else None
    others = {found, item.home[0].children.get(item.home[1])} - {item}
    is_taken = any(e and e.exists and (e.changes or e.home_name != e.name) for e in others)
    return item.exists and found is not item and not is_taken


def all_below(pairs: Mapping[str, Pair], top: str) -> list[Pair]:
    """With the deleted folders that held nothing else."""
    found = {p for p in pairs.values() if is_under(p.name, top) or is_under(p.left, top)}
    for folder in (pairs.get(name) for name in folders_above(top)):
        inside = (pair for pair in pairs.values() if pair.above is folder and pair.earlier)
        if folder and not folder.item and found.issuperset(inside):
            found.add(folder)
    return sorted(found, key=lambda pair: pair.name)
