"""Work out the steps that take each file home, on a model of the tree, before any is touched."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from coding_kit import grants
from coding_kit.base.messages import Message
from coding_kit.journal import databases
from coding_kit.journal.changes import Change, State, Step, differ, is_unkept, same_content
from coding_kit.undo.comparing import Comparison
from coding_kit.undo.disk_tree import Node
from coding_kit.undo.items import Item, joined
from coding_kit.undo.reverting import Conflict
from coding_kit.workspace.own_settings import OwnSettings

_READ, _WRITE = 0o500, 0o700


class Plan:
    """A file that has a conflict is left as it is, and its row says why."""

    def __init__(
        self, comparison: Comparison, changes: Sequence[Change], *, by_owner: bool
    ) -> None:
        """The first change is named in a conflict of a file that only went with its folder."""
        self._comparison, self._tree, self._changes = comparison, comparison.tree, changes
        self._project, self._by_owner = self._tree.project, by_owner
        self.steps: list[Step] = []
        # The same without those that only make way for others.
        self.effects: list[Step] = []
        self.conflicts: list[Conflict] = []
        self.occupied_folders: list[str] = []
        self.forbidden: list[str] = []
        self.already_back: list[str] = []
        # Build output that has a conflict, which stops nothing else.
        self.rebuilt: list[str] = []
        # The databases that would be replaced or removed.
        self._databases: dict[Path, Item] = {}
        # Those that leave their place, and may be put aside until they do.
        self._leaving: set[Node] = set()
        # Those of them that are folders, and would be removed if they were empty.
        self._spare: set[Node] = set()
        # Those that are aside now, under a name that ends so, and for whom they made way.
        self._aside: dict[Node, Item] = {}
        self._suffix = f".{os.urandom(3).hex()}.aside"
        # The folders that are writable for now, each with the state that it ends in.
        self._opened: dict[Node, State] = {}
        known = comparison.net.items
        items = [e for e in known if e.changes or e.had != e.exists or (e.had and e.is_away)]
        self._edited = {each.name: each for each in items if each.edits and each.holds_its_place}
        with self._tree.places:
            self._plan([item for item in items if self._attempt(item, self._has_work)])

    def block_open_database(self) -> None:
        """Add a conflict for a database that a program has open. It takes a look at them all."""
        if busy := databases.in_use(self._databases):
            item, name = self._databases[busy], self._project.relative(busy)
            self._block(item, self._conflict(item, name, Message("conflict.database_open")))

    def shown(self, name: str) -> str:
        """Without the passing name of what is put aside."""
        return name.replace(self._suffix, "")

    def _plan(self, items: Sequence[Item]) -> None:
        """Edit and remove in place, then fill each home from the top down, then clear up."""
        outcome = self._comparison.outcome
        folders: list[tuple[Item, Node]] = []
        homing: list[tuple[Item, Node | None]] = []
        for item in items:
            if not item.stretches and item.had and not item.source:
                node = self._tree.find(item.name)
            elif (node := outcome(item).node) and outcome(item).wanted is None:
                if node.kind == "folder":
                    folders.append((item, node))
                else:
                    self._set(node, None)
                continue
            elif node and differ(node.state, outcome(item).wanted):
                self._set(node, outcome(item).wanted)
            if node is None or item.is_away:
                homing.append((item, node))
        self._leaving = {node for _, node in (*folders, *homing) if node}
        folders = self._remove_if_empty(folders)
        for item, node in sorted(homing, key=lambda each: self._turn(*each)):
            self._attempt(item, partial(self._take_home, node=node))
        staying = [node for _, node in self._remove_if_empty(folders) if node in self._leaving]
        self.occupied_folders += [self.shown(node.name) for node in staying]
        for node, item in self._aside.items():
            self._block(item, self._conflict(item, node.name, Message("conflict.occupied")))
        for node, state in sorted(self._opened.items(), key=lambda each: -len(each[0].name)):
            self.steps.append(Step(node.name, node.state, state))

    def _turn(self, item: Item, node: Node | None) -> tuple[int, int, bool, str]:
        name = item.home_name
        kind = node.kind if node else getattr(self._comparison.outcome(item).wanted, "kind", "")
        rank = (0, name.count("/")) if kind == "folder" else (1 if node else 2, 0)
        return *rank, self._tree.find(name) is not None, name

    def _attempt(self, item: Item, action: Callable[[Item], bool | None]) -> bool:
        try:
            return bool(action(item))
        except Conflict as conflict:
            if self._comparison.net.output_folder(item.name):
                self.rebuilt.append(item.name)
            else:
                self._block(item, conflict)
            return False

    def _conflict(self, item: Item, name: str, problem: Message) -> Conflict:
        return Conflict((item.changes or self._changes[:1])[-1], self.shown(name), problem)

    def _block(self, item: Item, conflict: Conflict) -> None:
        is_withheld = not self._by_owner and self._project.withheld().covers(conflict.name)
        if is_withheld or self._project.rules.is_hidden(conflict.name):
            conflict.overlap = ""
        self.conflicts.append(conflict)
        for row in self._comparison.rows_of(item):
            row.conflict = row.conflict or conflict

    # ── What may be done ──

    def _has_work(self, item: Item) -> bool:
        """Raises Conflict."""
        name, home, is_edited = item.name, item.home_name, bool(item.stretches)
        has_content = bool(is_edited or item.source or item.had != item.exists)
        if not has_content and not item.is_away:
            return False
        for each in (name, home) if item.is_away else (name,):
            self._require_open(item, each)
        if not is_edited and item.had and not item.source:
            return self._may_move(item, self._tree.find(name) if item.holds_its_place else None)
        first = item.edits[0].before if item.edits else None
        names = {name, home, item.source.name if item.source else name}
        is_link = bool(first and first.kind == "link")
        if any(self._is_forbidden(each, as_link=is_link) for each in names) and not (
            names == {name} and self._is_own_dotenv_write(item)
        ):
            self.forbidden.append(name)
            return False
        found = self._comparison.outcome(item)
        # One that has gone, and would only have been removed, is in nobody's way. It has no row.
        if found.conflict and (found.node or found.now or found.wanted):
            raise found.conflict
        now, wanted = found.now, found.wanted
        if not differ(now, wanted):
            if item.edits and same_content(now, first) and differ(first, item.edits[-1].after):
                self.already_back.append(name)
            return bool(wanted) and item.is_away and self._may_move(item, found.node)
        if is_unkept(now):
            raise self._conflict(item, name, Message("conflict.too_big"))
        if wanted and not same_content(now, wanted) and not self._tree.reverter.holds(wanted):
            raise self._conflict(item, name, Message("conflict.content_gone"))
        self._check_database(item, name)
        return not (found.node and wanted and item.is_away) or self._may_move(item, found.node)

    def _may_move(self, item: Item, node: Node | None) -> bool:
        name, home = item.name, item.home_name
        if node is None:
            if not item.is_away or self._tree.find(home):
                return False
            raise self._conflict(item, name, Message("conflict.moved"))
        for below, inner in node.walk() if item.is_away else ():
            may_not_come = self._is_forbidden(home + below, as_link=inner.kind == "link")
            if may_not_come or self._is_forbidden(name + below):
                raise self._conflict(item, name + below, Message("conflict.forbidden_move"))
        return item.is_away

    def _check_database(self, item: Item, name: str) -> None:
        """Each of a database's files must be one that this undo leaves as it was back then."""
        main = databases.main_file(name)
        folder = self._tree.find(main.rpartition("/")[0])
        beside: Mapping[str, Node] = folder.children if folder else {}
        members = [main, *(main + end for end in databases.LOGS)]
        found = {each: beside.get(each.rpartition("/")[2]) for each in members}
        files = [node for node in found.values() if node and node.kind == "file"]
        if not any(node.state and node.is_database for node in files):
            return
        self._databases[files[0].path] = item
        for member, node in found.items():
            now = node.state if node in files and node else None
            if edited := self._edited.get(member):
                is_known = not self._comparison.outcome(edited).is_merged and any(
                    same_content(now, state) or is_unkept(state)
                    for state in (edited.edits[0].before, edited.edits[-1].after)
                )
            else:
                is_known = now is None or now.is_empty or (member == name and not item.edits)
            if not is_known:
                raise self._conflict(item, main, Message("conflict.database_written"))

    def _require_open(self, item: Item, name: str) -> None:
        found = self._project.split(name)
        if not (found and found[0].is_writable):
            wanted = grants.folder_grant(self._project, self._project.path(name), write=True)
            line = wanted.command if wanted else "allow folder"
            raise self._conflict(item, name, Message("conflict.closed_folder", line=line))

    def _is_forbidden(self, name: str, *, as_link: bool = False) -> bool:
        rules = self._project.rules
        if self._by_owner:
            return rules.own.match(name) or ".git" in name.lower().split("/")
        is_guarded = not rules.tools_may_write(name) or rules.is_hidden(name)
        return (is_guarded and not rules.is_installed(name)) or (
            as_link and rules.leads_to_protected(name)
        )

    def _is_own_dotenv_write(self, item: Item) -> bool:
        """Whether it brings a deleted one back, or takes back only what write_file last added."""
        rules, found = self._project.rules, self._project.split(item.name)
        if not (found and rules.is_dotenv(item.name) and rules.tools_may_write(item.name)):
            return False
        own = OwnSettings(*found)
        states = [*(edit.after for edit in item.edits), self._comparison.outcome(item).now]
        return all(state is None or state.digest in own for state in states)

    # ── Steps ──

    def _take_home(self, item: Item, node: Node | None) -> None:
        above, _, base = item.home_name.rpartition("/")
        folder = self._folder(item, above)
        wanted = None if node else self._comparison.outcome(item).wanted
        occupant = folder.children.get(base)
        if node:
            self._leaving.discard(node)
        is_reused = wanted and wanted.kind == "folder" and occupant in self._spare
        if occupant and (occupant is node or is_reused):
            self._leaving.discard(occupant)
            return
        if occupant and occupant not in self._leaving:
            problem = Message("conflict.occupied" if occupant.children else "conflict.created")
            raise self._conflict(item, item.home_name, problem)
        if node and (folder.name + "/").startswith(node.name + "/"):
            raise self._conflict(item, node.name, Message("conflict.moved"))
        if occupant:
            self._aside[occupant] = item
            self._move(occupant, folder, base + self._suffix)
        if node:
            self._aside.pop(node, None)
            self.effects.append(Step(self.shown(node.name), moved_to=joined(folder.name, base)))
            self._move(node, folder, base)
        elif wanted:
            self._create(folder, base, wanted, item.deletion)

    def _folder(self, item: Item, name: str) -> Node:
        """Folders on the way that have gone are made again."""
        if (node := self._tree.find(name)) is None:
            above, _, base = name.rpartition("/")
            node = self._create(self._folder(item, above), base, State("folder"))
        if node.kind != "folder":
            raise self._conflict(item, name, Message("conflict.not_a_folder"))
        return node

    def _remove_if_empty(self, folders: Sequence[tuple[Item, Node]]) -> list[tuple[Item, Node]]:
        """Gives those that stay."""
        staying = []
        for item, node in sorted(folders, key=lambda each: -each[1].name.count("/")):
            if node.children or node not in self._leaving:
                staying.append((item, node))
            else:
                self._set(node, None)
                self._aside.pop(node, None)
        self._spare = {node for _, node in staying}
        return staying

    def _create(
        self, folder: Node, base: str, state: State, restores: tuple[int, str] | None = None
    ) -> Node:
        self._open(folder)
        node = folder.add(base, state)
        self._record(node, Step(node.name, None, state, restores=restores))
        return node

    def _set(self, node: Node, state: State | None) -> None:
        self._open(node.folder, _READ if state and node.kind == "folder" else _WRITE)
        self._record(node, Step(node.name, node.state, state))
        if state is None:
            node.remove()

    def _record(self, node: Node, step: Step) -> None:
        """A folder that is to be read-only is closed once all else is done."""
        self.effects.append(Step(self.shown(step.name), step.before, step.after))
        self._opened.pop(node, None)
        if (after := step.after) and (opened := _with_bits(after, _WRITE)) is not after:
            self._opened[node], step = after, replace(step, after=opened)
        node.state = step.after
        if differ(step.before, step.after):
            self.steps.append(step)

    def _move(self, node: Node, folder: Node, base: str) -> None:
        for each in (node.folder, folder, node if node.kind == "folder" else None):
            self._open(each)
        name = node.name
        node.move(folder, base)
        self.steps.append(Step(name, moved_to=node.name))

    def _open(self, folder: Node | None, bits: int = _WRITE) -> None:
        if folder and folder.folder:
            self._open(folder.folder, _READ)
            if (state := folder.state) and _with_bits(state, bits) is not state:
                self._opened[folder], folder.state = state, _with_bits(state, _WRITE)
                self.steps.append(Step(folder.name, state, folder.state))


def _with_bits(state: State, bits: int) -> State:
    if state.kind == "folder" and state.mode is not None and state.mode & bits != bits:
        return replace(state, mode=state.mode | bits)
    return state
