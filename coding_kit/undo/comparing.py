"""One row for each path whose state without the chosen changes differs from its state now."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

from coding_kit.base.errors import cause
from coding_kit.base.messages import Message
from coding_kit.journal import databases
from coding_kit.journal.changes import Change, State, Step, differ, is_folder, is_in, is_unkept
from coding_kit.undo.disk_tree import DiskTree, Node
from coding_kit.undo.items import Item, Pair, Stretch, joined
from coding_kit.undo.net_changes import NetChanges
from coding_kit.undo.reverting import Conflict


@dataclass
class NetFile:
    """A file or folder under its present name."""

    name: str
    before: State | None = None
    after: State | None = None
    moved_from: str = ""
    # Why it cannot be undone now, if it cannot.
    conflict: Conflict | None = None
    # The changes that touched it, oldest first.
    changes: list[Change] = field(default_factory=list)
    kind: str = "file"
    # Where someone else's edits cannot be left out of `before` and `after`: the changes' own part.
    own_edits: Sequence[Stretch] = ()
    # Whether someone else's edits are on both sides.
    is_merged: bool = False
    pairs: Sequence[Pair] = ()
    # Where the files on its two sides came from, and went to.
    other_names: Collection[str] = ()
    # The folder of build output that it is in.
    output: str = ""
    # Someone else has deleted or renamed it since.
    is_gone: bool = False

    @property
    def names(self) -> set[str]:
        return {self.name, self.moved_from} - {""}

    @property
    def all_names(self) -> set[str]:
        """With those that it had in between."""
        return self.names.union(*(item.names for pair in self.pairs for item in pair.items))

    @property
    def verb(self) -> str:
        if self.before and not self.after and not self.is_gone:
            return "deleted"
        return "moved" if self.moved_from else "changed" if self.before else "created"

    @property
    def has_job(self) -> bool:
        return any(change.may_be_the_owners for change in self.changes)

    @property
    def during_job(self) -> bool:
        """Whether it is shown as perhaps the owner's own save."""
        return self.has_job and not self.output

    @property
    def step(self) -> Step:
        return Step(self.name, self.before, self.after)


@dataclass(slots=True)
class Outcome:
    """What a file holds now, and what it would without the chosen changes."""

    node: Node | None = None
    now: State | None = None
    wanted: State | None = None
    conflict: Conflict | None = None
    # As in a row.
    own_edits: Sequence[Stretch] = ()
    is_merged: bool = False


class Comparison:
    """With `changed_since`, it is of the past: a file is as its last step left it.

    Of one that was only moved the disk is asked, unless it is at or below one of those names.
    """

    def __init__(
        self, net: NetChanges, tree: DiskTree, changed_since: Collection[str] | None = None
    ) -> None:
        self.net, self.tree, self._on_disk = net, tree, changed_since is None
        self._changed_since = changed_since or ()
        self.outcome = cache(self._outcome)
        self._rows_by_item: dict[Item, list[NetFile]] = {}
        # The names that only the disk could tell.
        self.met: list[str] = []
        with tree.places:
            while names := self._untold_names():
                self.met += names
                for name in names:
                    net.meet(name)
            self.pairs = net.pairs()
            self.rows = self._rows()

    def _untold_names(self) -> list[str]:
        """A folder that cannot be shown as moved in one piece is shown by what is in it."""
        return [
            joined(pair.name, base)
            for pair in self.net.pairs().values()
            if pair.item and pair.is_scattered and not is_in(pair.name, self._changed_since)
            if (node := self.tree.find(pair.name))
            for base in node.children.keys() - pair.item.children
        ]

    def _outcome(self, item: Item) -> Outcome:
        found, holder = Outcome(), item.source or item
        name, stretches = holder.name, item.stretches
        try:
            self._look(holder, found)
            last = stretches[-1].after if stretches else None
            if found.node and last and last.digest and last.digest == found.node.unkept_digest:
                stretches = [*stretches[:-1], replace(stretches[-1], after=found.now)]
            if stretches and found.node and found.node.kind == "other":
                raise Conflict(stretches[-1].change, name, Message("conflict.not_regular"))
            if stretches and self._on_disk and is_unkept(found.now):
                raise Conflict(stretches[-1].change, name, Message("conflict.too_big"))
            found.wanted, found.is_merged = self.tree.reverter.reverted(name, found.now, stretches)
        except Conflict as conflict:
            found.conflict, found.wanted = conflict, stretches[0].before
            is_mixed = len(stretches) > 1 or differ(found.now, stretches[-1].after)
            found.own_edits = item.stretches if is_mixed else ()
        except OSError as error:
            if stretches:
                problem = Message("conflict.unreadable", cause=cause(error))
                found.conflict = Conflict(stretches[-1].change, name, problem)
                found.wanted, found.now = stretches[0].before, stretches[-1].after
        if item.source:
            return Outcome(wanted=found.wanted)
        if not item.had and not (stretches and stretches[0].before is None):
            found.wanted = None
        return found

    def _look(self, item: Item, found: Outcome) -> None:
        if item.edits and not (self._on_disk and self.tree.project.split(item.name)):
            found.now = item.edits[-1].after
        elif item.exists and self._changed_since and is_in(item.name, self._changed_since):
            found.now = State("folder") if item.is_folder else State("file", "unknown")
        elif item.holds_its_place:
            found.node = node = self.tree.find(item.name)
            found.now = node.state if node and node.kind != "other" else None

    # ── Rows ──

    def _rows(self) -> list[NetFile]:
        rows = [row for pair in self.pairs.values() if (row := self._row(pair))]
        filled = {folder for row in rows for folder in row.pairs[0].folders}
        shown = []
        for row in rows:
            stays_folder = is_folder(row.before) and is_folder(row.after)
            # A folder that came or went with its files is left out.
            if row.name in filled and not row.moved_from and not stays_folder:
                row.before = None if is_folder(row.before) else row.before
                row.after = None if is_folder(row.after) else row.after
                if not (state := row.before or row.after):
                    continue
                row.kind = state.kind
            shown.append(row)
        return sorted(_with_renames(shown), key=lambda row: row.name)

    def _row(self, pair: Pair) -> NetFile | None:
        earlier, item = pair.earlier, pair.item
        row = NetFile(pair.name, pairs=[pair], output=self.net.output_folder(pair.name))
        if pair.is_move and item:
            node = self.tree.find(pair.name)
            row.moved_from, row.kind = item.home_name, node.kind if node else "file"
            if self._on_disk and not node and self.tree.find(row.moved_from):
                return None
            row.is_gone = self._on_disk and not node
        if earlier is not item or (item and item.edits):
            old = self.outcome(earlier) if earlier else None
            new = self.outcome(item) if item else None
            if old:
                row.before = old.wanted
            elif new and item and not item.had:
                row.before = new.wanted
            if new:
                row.after = new.now
            elif old and earlier and not earlier.exists and not earlier.is_away:
                row.after = old.now
            for each in (old, new):
                if each and each.conflict:
                    row.conflict, row.own_edits = each.conflict, each.own_edits
            row.is_merged = bool(old and old.is_merged)
            if item and new and new.conflict and new is old and not new.now:
                row.is_gone = bool(item.stretches[-1].after)
        if row.output and row.conflict:
            # It has been built again. Undo passes over it, and after that it is done with.
            if all(change.undone for change in pair.changes):
                return None
            row.conflict, row.own_edits, row.is_gone = None, (), False
        if not differ(row.before, row.after) and not (row.conflict and row.before):
            if not row.moved_from:
                return None
            row.before = row.after = None
        if state := row.after or row.before:
            row.kind = state.kind
        row.changes = _in_order(pair.changes)
        if pair.moves:
            row.other_names = {n for e in pair.items for n in ((e.source or e).name, e.home_name)}
        return row

    def matching(self, paths: Collection[str], *, row_first: bool) -> list[NetFile]:
        """The rows at and below these paths. With `row_first`, a row's path means that row alone.

        A database's side files go with it. With no path, it is all rows.
        """
        if not paths:
            return self.rows
        exact = {row.name for row in self.rows}.intersection(paths) if row_first else set()
        mains, tops = set(map(databases.main_file, paths)), set(paths) - exact

        def is_meant(row: NetFile) -> bool:
            names = (row.names if row_first else row.all_names) if tops else ()
            return databases.main_file(row.name) in mains or any(is_in(n, tops) for n in names)

        return [*filter(is_meant, self.rows)]

    def rows_of(self, item: Item) -> list[NetFile]:
        """The rows that cannot be undone unless this file can."""
        if not self._rows_by_item:
            for row in self.rows:
                for each in (each for pair in row.pairs for each in pair.items):
                    self._rows_by_item.setdefault(each, []).append(row)
        names = {item.name, item.home_name}
        return self._rows_by_item.get(item) or [
            row for row in self.rows if any(is_in(n, names) for n in row.names)
        ]

    def paths_of(self, rows: Iterable[NetFile]) -> list[Pair]:
        """What keeping these rows keeps: their paths, and the folders that went with them alone."""
        pairs = {pair: None for row in rows for pair in row.pairs}
        others = [pair for row in self.rows for pair in row.pairs if pair not in pairs]
        needed = {name for pair in others for name in (pair.name, *pair.folders)}
        for name in {folder for pair in pairs for folder in pair.folders} - needed:
            if (pair := self.pairs.get(name)) and pair.earlier is not pair.item:
                pairs[pair] = None
        return sorted(pairs, key=lambda pair: pair.name)

    def last_copies(self) -> list[NetFile]:
        """The rows that hold a copy of a job's file, where that file itself does not come back."""
        undone = (p for row in self.rows if not row.conflict for p in row.pairs)
        back = {id(edit) for pair in undone for item in pair.items for edit in item.edits}
        lost = _deleted_contents(e for e in self.net.saves_in_danger if id(e) not in back)
        copies: set[Item] = set()
        while lost:
            items = (item for item in self.net.items if item not in copies)
            more = [i for i in items if any(e.after and e.after.digest in lost for e in i.edits)]
            copies.update(more)
            lost = _deleted_contents(edit for item in more for edit in item.edits)
        return [row for row in self.rows if row.after and row.pairs[0].item in copies]

    def narrow(self, rows: Sequence[NetFile], only: Collection[str]) -> None:
        """Count all other rows as kept, and what has no row and is outside `only`."""
        chosen = {pair for row in rows for pair in row.pairs}
        kept = self.paths_of(row for row in self.rows if row.pairs[0] not in chosen)
        mains = {databases.main_file(row.name) for row in rows}
        folders = {folder for pair in chosen for folder in pair.folders}
        if only:
            kept += [
                pair
                for pair in set(self.pairs.values()) - chosen - set(kept)
                if pair.name not in folders
                and databases.main_file(pair.name) not in mains
                and not is_in(pair.name, only)
            ]
        self.rows = list(rows)
        if kept:
            self.net.keep(sorted(kept, key=lambda pair: pair.name))
            self.outcome.cache_clear()


def _deleted_contents(edits: Iterable[Stretch]) -> set[str]:
    states = (edit.before for edit in edits if not edit.after)
    return {state.digest for state in states if state and state.digest and not state.is_empty}


def _in_order(changes: Iterable[Change]) -> list[Change]:
    return [change for _, change in sorted({each.number: each for each in changes}.items())]


def _with_renames(rows: Sequence[NetFile]) -> list[NetFile]:
    """A command's rename is a deletion and a creation of one content, and makes one row."""
    ends: dict[str, tuple[list[NetFile], list[NetFile]]] = {}
    for row in rows:
        item, *others = row.pairs[0].items
        is_plain = not (others or item.settled or row.moved_from or row.conflict)
        if is_plain and item.edits and not (row.before and row.after):
            step = item.edits[-1] if row.before else item.edits[0]
            state = step.before or step.after
            if state and state.digest and not state.is_empty and not (step.before and step.after):
                ends.setdefault(state.digest, ([], []))[row.before is None].append(row)
    merged = set()
    for deleted, created in ends.values():
        if len(deleted) == len(created) == 1:
            (old,), (new,) = deleted, created
            origin = old.pairs[0].items[0].home_name
            new.before, new.moved_from = old.before, origin
            new.other_names = {*new.other_names, *old.other_names, origin}
            new.pairs = [*new.pairs, *old.pairs]
            new.changes = _in_order([*old.changes, *new.changes])
            merged.add(old.name)
    return [row for row in rows if row.name not in merged]
