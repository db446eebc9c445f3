"""For each path: the file that stood there without the chosen changes, and the one that does now.

The journal's steps serve only to tell which file is which. Each has a place and a home: a chosen
step changes the place alone, and any other step, or a keep, takes the home along. No disk is read.
"""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from coding_kit.journal.changes import (
    Change,
    Keep,
    State,
    Step,
    differ,
    folders_above,
    is_under,
    same_content,
)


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
    """A file or folder, through all its moves. Place and home are each a folder and a name."""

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


def joined(folder: str, base: str) -> str:
    return f"{folder}/{base}" if folder else base


class NetChanges:
    """`history` is oldest first, and has no gaps: a move that is not chosen still renames.

    With `keeps` it is the owner's review, in which their own undo of what they kept is no change.
    """

    def __init__(
        self,
        history: Sequence[Change],
        is_chosen: Callable[[Change], bool],
        keeps: Sequence[Keep] | None = None,
    ) -> None:
        # By change and name: where a file that holds a job's work was deleted, and not restored.
        self._deleted_saves: dict[tuple[int, str], Stretch] = {}
        # The same, once jobs are spared.
        self.saves_in_danger: list[Stretch] = []
        notices = (notice for change in history for notice in change.notices)
        # The folders of build output.
        self.outputs = {n.rstrip("/") for e in notices if e.kind == "output" for n in e.names}
        self._top = Item(None, "", had=True)
        self.items: list[Item] = []
        self._chosen = {change.number: change for change in history if is_chosen(change)}
        self._is_review = keeps is not None
        # The chosen changes of which some step has been kept.
        self._spared: set[int] = set()
        self._pairs: dict[str, Pair] | None = None
        self._pair_at_home: dict[Item, Pair] = {}
        self._has_moves = False
        self._deleted: dict[tuple[int, str], Item] = {}
        events: list[tuple[tuple[float, float], Keep | Change, Step | None]]
        events = [(at, each, step) for each in history for at, step in each.timeline()]
        events += [((each.number, 1), each, None) for each in history if each.is_undo]
        events += [((keep.at, 2), keep, None) for keep in keeps or ()]
        touched: list[Item] = []
        for _, event, step in sorted(events, key=lambda each: each[0]):
            if isinstance(event, Keep):
                self._replay(event)
            elif step is None:
                self._close_undo(event, touched)
                touched = []
            else:
                item = self._move(event, step) if step.moved_to else self._edit(event, step)
                self._pairs = None
                if event.is_undo:
                    touched.append(item)

    def taken(self, also: Iterable[Change] = ()) -> tuple[list[Change], list[Change]]:
        """Newest first: the changes that are wholly in the difference, and those partly in it."""
        numbers = {change.number for item in self.items for change in item.changes}
        numbers.update(change.number for change in also)
        for number in sorted(self._chosen, reverse=True):
            if number in numbers:
                numbers.update(self._chosen.keys() & self._chosen[number].undoes)
        changes = [self._chosen[number] for number in sorted(numbers, reverse=True)]
        staying = self._spared | {change.number for item in self.items for change in item.settled}
        whole = [change for change in changes if change.number not in staying]
        return whole, [change for change in changes if change.number in staying]

    def output_folder(self, name: str) -> str:
        """The folder of build output that it is, or is in."""
        names = (name, *folders_above(name)) if self.outputs else ()
        return next((each for each in reversed(names) if each in self.outputs), "")

    # ── Which file is which ──

    def meet(self, name: str) -> Item:
        """What stands at the name. If no step told of it, it has always been in its folder."""
        if not name:
            return self._top
        above, _, base = name.rpartition("/")
        folder = self.meet(above)
        item = folder.children.get(base)
        if item is None or not (item.exists or (item.had and not item.is_away)):
            item, self._pairs = self._new(folder, base, had=True), None
        item.exists = True
        return item

    def _new(self, folder: Item, base: str, *, had: bool) -> Item:
        self.items.append(item := Item(folder, base, had=had))
        _put(item, folder, base)
        return item

    def _created(self, step: Step) -> Item:
        """An undo brings a deleted file back, and a file that is written anew is the same one."""
        above, _, base = step.name.rpartition("/")
        folder = self.meet(above)
        last = folder.children.get(base)
        item = self._deleted.get(step.restores) if step.restores else None
        if item and not item.exists and not _is_inside(folder, item):
            if item.place[0].children.get(item.place[1]) is item:
                del item.place[0].children[item.place[1]]
            _put(item, folder, base)
            self._has_moves |= item.is_away
            return item
        if last and (last.changes or not last.exists) and not step.restores:
            is_alike = not last.has_moved and last.is_folder == step.on_folder
            if is_alike or same_content(last.state, step.after):
                return last
        return self._new(folder, base, had=False)

    def _edit(self, change: Change, step: Step) -> Item:
        item = self.meet(step.name) if step.before else self._created(step)
        item.exists, item.state = step.after is not None, step.before or step.after
        item.is_folder = step.on_folder
        if not item.exists:
            item.deletion = (change.number, step.name)
            self._deleted[item.deletion] = item
        edit = Stretch(change, step.before, step.after, step.name, item.place)
        for copy in item.copies:
            if copy.had:
                copy.edits.append(edit)
        if step.restores:
            self._deleted_saves.pop(step.restores, None)
        if self._counts(change, item.changes if change.by_owner else ()):
            item.edits.append(edit)
            item.names.add(step.name)
            if not item.exists and _job_edit(item) not in (None, edit) and not change.is_undo:
                self._deleted_saves[item.deletion] = edit
        elif not item.edits and not item.moves:
            item.had = item.exists
        if step.restores and not (item.moves and item.had) and change.number not in self._chosen:
            _settle_down(item)
        return item

    def _move(self, change: Change, step: Step) -> Item:
        above, _, base = step.name.rpartition("/")
        folder = self.meet(above)
        item = folder.children.get(base)
        if item is None or not item.exists:
            item = self._new(folder, base, had=True)
        del folder.children[base]
        above, _, base = step.moved_to.rpartition("/")
        _put(item, self.meet(above), base)
        item.has_moved = self._has_moves = True
        if self._counts(change, item.moves):
            item.moves.append(change)
            item.names.update(step.names)
        if not item.moves or not item.had:
            _settle_down(item)
        return item

    def _counts(self, change: Change, pending: Iterable[Change]) -> bool:
        if change.number not in self._chosen:
            return False
        if self._takes_back_kept(change) and not any(map(change.takes_back, pending)):
            self._spared.add(change.number)
            return False
        return True

    def _takes_back_kept(self, change: Change) -> bool:
        is_owners = self._is_review and change.by_owner and not change.undone
        return is_owners and not self._is_all_pending(change)

    def _is_all_pending(self, undo: Change) -> bool:
        numbers = (*undo.undoes, *undo.partly_undoes)
        return all(each in self._chosen and each not in self._spared for each in numbers)

    def _close_undo(self, undo: Change, touched: Iterable[Item]) -> None:
        """A file of which all was taken back is done with, whatever anyone does to it next."""
        is_owners = self._takes_back_kept(undo)
        if undo.undone or not (is_owners or self._is_all_pending(undo)):
            return
        if is_owners:
            self._spared.add(undo.number)
        for item in touched:
            is_back = item.had == item.exists and not item.is_away
            is_back = is_back and (item.name == item.home_name or not item.stretches)
            rest = (each for each in item.changes if each is not undo and not undo.takes_back(each))
            if (is_back or is_owners) and not any(rest):
                item.edits, item.moves, item.had = [], [], item.exists
                _settle_down(item)

    # ── Jobs ──

    def spare_jobs(self, but: Collection[tuple[int, str]]) -> None:
        """Let each file go back no further than to what a job left, which the owner may have saved.

        `but` holds the steps that are taken back even so, each as a change's number and a name.
        """
        self._pairs = None
        for item in self.items:
            count = _staying_edits(item.edits, but)
            item.settled = [edit.change for edit in item.edits[:count]]
            if not count or item.source:
                continue
            last, was_new = item.edits[count - 1], not item.had
            item.edits, item.had = item.edits[count:], last.after is not None
            if not item.had:
                if not item.exists:
                    item.settled, item.moves = [*item.settled, *item.moves], []
                _settle_down(item)
            elif was_new and last.place and not _is_at_home_in(last.place[0], item):
                item.home = last.place
                self._has_moves |= item.is_away
        saves = self._deleted_saves.items()
        self.saves_in_danger = [edit for key, edit in saves if key not in but]

    def _forget_deleted_saves(self, keep: Keep) -> None:
        """Their rows have the names under which the job left them."""
        for item in self.items if self._deleted_saves else ():
            edit = None if item.had or item.exists else _job_edit(item)
            if edit and edit.place and item.edits[-1].change.number <= keep.up_to:
                folder, base = edit.place
                if any(
                    joined(each, base) in keep.names for each in (folder.name, folder.home_name)
                ):
                    self._spared.update(change.number for change in item.changes)
                    item.edits, item.moves = [], []

    # ── Paths ──

    def pairs(self) -> dict[str, Pair]:
        """By name, a folder before what is in it."""
        if self._pairs is None:
            # What is in a folder that moved, but not as a whole, has moved by itself.
            scattered: set[Item] = set()
            while True:
                pairs = list(self._walk(scattered))
                found = {p.item for p in pairs if p.item and p.item.children and p.is_scattered}
                if found == scattered:
                    break
                scattered = found
            self._pairs = {pair.name: pair for pair in pairs}
            self._pair_at_home = {
                each.earlier: each for each in self._pairs.values() if each.earlier
            }
        return self._pairs

    def _walk(self, scattered: Collection[Item]) -> Iterator[Pair]:
        homes: dict[Item, dict[str, list[Item]]] = {}
        for item in self.items:
            homes.setdefault(item.home[0], {}).setdefault(item.home[1], []).append(item)
        # Each of these is shown at its new name, if that was free, and else after all others.
        moved_ones = (each for each in self.items if each.is_away or each.home[0] in scattered)
        away = {item for item in moved_ones if item.had and self._left_free(item)}
        late: list[tuple[Pair, str, Item]] = []
        moved: dict[Item, Pair] = {}

        def visit(above: Pair, base: str, olds: list[Item], item: Item | None) -> Iterator[Pair]:
            real = [each for each in olds if each.had]
            earlier = next(
                (e for e in real if e is not item and e.changes), real[0] if real else None
            )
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

        yield from visit_all(Pair("", self._top, self._top), [self._top])
        for above, base, item in late:
            if item in moved:
                moved[item].left = joined(above.name, base)
            else:
                yield from visit(above, base, [item], None)

    def _left_free(self, item: Item) -> bool:
        found: Item | None = self._top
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

    # ── Keeping ──

    def _replay(self, keep: Keep) -> None:
        if keep.ends_undo and (keep.at not in self._chosen or self._chosen[keep.at].undone):
            return
        spared = set(self._spared)
        for name in keep.met:
            self.meet(name)
        pairs = self.pairs()
        kept = [pairs[name] for name in keep.names if name in pairs]
        self.keep(_all_below(pairs, keep.below) if keep.below else kept, keep.up_to)
        self._forget_deleted_saves(keep)
        if keep.ends_undo:
            self._spared = spared | {keep.at}

    def keep(self, pairs: Collection[Pair], up_to: float = math.inf) -> None:
        """What stands at these paths counts as having always been there."""
        for pair in pairs:
            numbers = [change.number for change in pair.changes]
            self._spared.update(number for number in numbers if number <= up_to)
            if max(numbers, default=0) <= up_to:
                self._keep_whole(pair)
            elif len(pair.items) == 1:
                self._keep_part(pair, pair.items[0], up_to)
        if self._has_moves:
            self._pairs = None

    def _keep_part(self, pair: Pair, item: Item, up_to: float) -> None:
        item.edits = [edit for edit in item.edits if edit.change.number > up_to]
        is_new = pair.item and not item.had and item.edits and item.edits[0].before
        if is_new or (pair.is_move and all(move.number <= up_to for move in item.moves)):
            self._keep_folders_above(pair)
            item.moves, item.had = [], True
            _settle_down(item)

    def _keep_folders_above(self, pair: Pair) -> None:
        above = pair.above
        if above and above.item and above.earlier is not above.item:
            # That a file had the folder's name is another row.
            was_file = above.earlier and not above.earlier.is_folder
            self._spared.update(change.number for change in above.changes)
            self._keep_whole(above, drops_earlier=not was_file)

    def _keep_whole(self, pair: Pair, *, drops_earlier: bool = True) -> None:
        earlier, item = pair.earlier, pair.item
        if item and item.exists:
            self._keep_folders_above(pair)
        if item and item is not earlier and item.had and item in self._pair_at_home:
            self._leave_copy(item)
        if earlier and earlier is not item and drops_earlier:
            self._pair_at_home.pop(earlier, None)
            if item and item.is_folder:
                self._hand_over(earlier, item)
            earlier.had = False
            if earlier.exists:
                # It counts as new where it is, by the moves that took it there.
                earlier.moves = pair.moves
                _settle_down(earlier)
            else:
                earlier.edits, earlier.moves, earlier.source = [], [], None
        if item:
            item.edits, item.moves, item.had = [], [], item.exists
            _settle_down(item)
        if drops_earlier:
            pair.earlier = item

    def _leave_copy(self, item: Item) -> None:
        self.items.append(copy := Item(*item.home, had=True))
        copy.exists, copy.source, copy.is_folder = False, item, item.is_folder
        copy.edits, copy.moves = list(item.edits), list(item.moves)
        item.copies.append(copy)
        if item.is_folder:
            self._hand_over(item, copy)
        self._pair_at_home[copy] = pair = self._pair_at_home.pop(item)
        pair.earlier = copy

    def _hand_over(self, old: Item, new: Item) -> None:
        for each in self.items:
            if each.home[0] is old and (each.had or each.place[0] is not old):
                each.home, each.moves = (new, each.home[1]), [*old.moves, *each.moves]


def _job_edit(item: Item) -> Stretch | None:
    return next((edit for edit in reversed(item.edits) if edit.change.may_be_the_owners), None)


def _staying_edits(edits: Sequence[Stretch], but: Collection[tuple[int, str]]) -> int:
    """All up to a job's last. An undo of one of those stays too, or that would come back."""
    count = 0
    for at, edit in enumerate(edits):
        undo = edit.change
        if edit.change.may_be_the_owners and (edit.change.number, edit.name) not in but:
            count = at + 1
        elif count and undo.is_undo and any(undo.takes_back(e.change) for e in edits[:count]):
            later = (each for each in edits[count:at] if undo.takes_back(each.change))
            if all(differ(each.before, edit.after) for each in later):
                count = at + 1
    return count


def _is_at_home_in(inner: Item, item: Item) -> bool:
    while inner is not item and inner.home[0] is not inner:
        inner = inner.home[0]
    return inner is item


def _all_below(pairs: Mapping[str, Pair], top: str) -> list[Pair]:
    """With the deleted folders that held nothing else."""
    found = {p for p in pairs.values() if is_under(p.name, top) or is_under(p.left, top)}
    for folder in (pairs.get(name) for name in folders_above(top)):
        inside = (pair for pair in pairs.values() if pair.above is folder and pair.earlier)
        if folder and not folder.item and found.issuperset(inside):
            found.add(folder)
    return sorted(found, key=lambda pair: pair.name)


def _put(item: Item, folder: Item, base: str) -> None:
    if other := folder.children.get(base):
        # If no step deleted it, someone else has.
        other.had, other.exists = other.had and bool(other.changes), False
    folder.children[base], folder.is_folder, item.place = item, True, (folder, base)


def _is_inside(inner: Item, item: Item) -> bool:
    while inner is not item and inner.place[0] is not inner:
        inner = inner.place[0]
    return inner is item


def _settle_down(item: Item) -> None:
    """Its place becomes its home. So do those above it, if it would be at home inside itself."""
    if not item.is_away:
        return
    folder = item.place[0]
    while folder is not item and folder.home[0] is not folder:
        folder = folder.home[0]
    item.home = item.place
    while folder.place[0] is not folder:
        folder = folder.place[0]
        folder.home = folder.place
