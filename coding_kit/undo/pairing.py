"""For each path, the item that is at home there and the one that stands there now."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from coding_kit.journal.changes import Change
from coding_kit.undo.items import Item, joined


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
    others = (found, item.home[0].children.get(item.home[1]))
    return (
        item.exists
        and found is not item
        and not any(
            each
            and each is not item
            and each.exists
            and (each.changes or each.home_name != each.name)
            for each in others
        )
    )
