"""Replay a history onto items, to tell which file is which. No disk is read.

A chosen step changes an item's place alone. Any other step, or a keep, takes its home along.
"""

import math
from collections.abc import Collection, Container, Iterable, Sequence

from coding_kit.journal.changes import Change, Keep, Step, differ, folders_above, same_content
from coding_kit.undo.items import Item, Pair, Stretch, all_below, joined, paired


class NetChanges:
    """`history` is oldest first, and has no gaps: a move that is not chosen still renames.

    With `keeps` it is the owner's review, in which their own undo of what they kept is no change.
    The steps of the chosen changes in `staying` count as someone else's.
    """

    def __init__(
        self,
        history: Sequence[Change],
        chosen: Container[int],
        keeps: Sequence[Keep] | None = None,
        staying: Container[int] = (),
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
        self._chosen = {change.number: change for change in history if change.number in chosen}
        self._is_review, self._staying = keeps is not None, staying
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
        folder, base = self._place(name)
        item = folder.children.get(base)
        if item is None or not (item.exists or (item.had and not item.is_away)):
            item, self._pairs = self._new(folder, base, had=True), None
        item.exists = True
        return item

    def _place(self, name: str) -> tuple[Item, str]:
        above, _, base = name.rpartition("/")
        return self.meet(above) if above else self._top, base

    def _new(self, folder: Item, base: str, *, had: bool) -> Item:
        self.items.append(item := Item(folder, base, had=had))
        item.put(folder, base)
        return item

    def _created(self, step: Step) -> Item:
        """An undo brings a deleted file back, and a file that is written anew is the same one."""
        folder, base = self._place(step.name)
        last = folder.children.get(base)
        item = self._deleted.get(step.restores) if step.restores else None
        if item and not item.exists and not item.holds(folder):
            if item.place[0].children.get(item.place[1]) is item:
                del item.place[0].children[item.place[1]]
            item.put(folder, base)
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
            item.settle_down()
        return item

    def _move(self, change: Change, step: Step) -> Item:
        folder, base = self._place(step.name)
        item = folder.children.get(base)
        if item is None or not item.exists:
            item = self._new(folder, base, had=True)
        del folder.children[base]
        item.put(*self._place(step.moved_to))
        item.has_moved = self._has_moves = True
        if self._counts(change, item.moves):
            item.moves.append(change)
            item.names.update(step.names)
        if not item.moves or not item.had:
            item.settle_down()
        return item

    def _counts(self, change: Change, pending: Iterable[Change]) -> bool:
        if change.number not in self._chosen or change.number in self._staying:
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
                item.accept()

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
                item.settle_down()
            elif was_new and last.place and not item.holds(last.place[0], at_home=True):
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
                if {joined(folder.name, base), joined(folder.home_name, base)} & {*keep.names}:
                    self._spared.update(change.number for change in item.changes)
                    item.edits, item.moves = [], []

    # ── Keeping ──

    def pairs(self) -> dict[str, Pair]:
        if self._pairs is None:
            self._pairs = pairs = paired(self._top, self.items)
            self._pair_at_home = {pair.earlier: pair for pair in pairs.values() if pair.earlier}
        return self._pairs

    def _replay(self, keep: Keep) -> None:
        if keep.ends_undo and (keep.at not in self._chosen or self._chosen[keep.at].undone):
            return
        spared = set(self._spared)
        for name in keep.met:
            self.meet(name)
        pairs = self.pairs()
        kept = [pairs[name] for name in keep.names if name in pairs]
        self.keep(all_below(pairs, keep.below) if keep.below else kept, keep.up_to)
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
            item.settle_down()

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
                earlier.settle_down()
            else:
                earlier.edits, earlier.moves, earlier.source = [], [], None
        if item:
            item.accept()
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
        change = edit.change
        if change.may_be_the_owners and (change.number, edit.name) not in but:
            count = at + 1
        elif change.is_undo and any(change.takes_back(each.change) for each in edits[:count]):
            later = (each for each in edits[count:at] if change.takes_back(each.change))
            if all(differ(each.before, edit.after) for each in later):
                count = at + 1
    return count
