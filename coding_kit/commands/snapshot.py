"""What stands in the workspace, with each content in the journal, and how that has changed."""

import errno
import json
import math
import os
import stat
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from coding_kit.base import limits
from coding_kit.base.tables import RebuildableTables
from coding_kit.commands.build_output import Author, BuildOutput
from coding_kit.commands.differences import Differences, compare, is_in_any
from coding_kit.commands.inventory import Inventory, InventoryTaker, Why
from coding_kit.commands.snapshot_contents import ContentKeeper, Unkept, over_budget
from coding_kit.finding.changed_files import changed
from coding_kit.finding.finder import Finder
from coding_kit.journal.changes import State, Step, differ, is_under, is_unkept, renamed
from coding_kit.journal.journal import Journal
from coding_kit.journal.notices import Notice
from coding_kit.workspace import stamps
from coding_kit.workspace.cursor import Cursor, open_cursor
from coding_kit.workspace.opening import Opened, lacking
from coding_kit.workspace.other_folders import is_outside
from coding_kit.workspace.platform_cloud import is_placeholder
from coding_kit.workspace.project import Folder, Project
from coding_kit.workspace.stamps import Stamp, Status, folder_stamp, settled_stamp, stamp

# Copying this much takes about as long as waiting for a tick of the clock.
_WORTH_WAITING_BYTES = 50 * limits.MB
# While a job runs, a large file that was written this lately is taken to be unfinished.
_PAUSE_NS = 3_000_000_000
# In place of a reason, in the stored entry of a name that `BuildOutput` calls cleared.
_CLEARED = "cleared"
# The status of each name whose stamp has changed, and the names that have gone.
_Looked = tuple[dict[str, Status], set[str]]
_WRITABLE = (Why.MASKED, Why.SPECIAL, Why.MADE, Why.LARGE_OUTPUT)


def _is_large(status: Status) -> bool:
    return _WORTH_WAITING_BYTES < status.st_size <= limits.SNAPSHOT_FILE_BYTES


def _is_growing(first: Status, second: Status, now: int, pause: int) -> bool:
    """Whether a large file changed between two looks, or within the last `pause`."""
    is_written = stamp(first) != stamp(second) or abs(now - second.st_mtime_ns) < pause
    return is_written and _is_large(second)


class Snapshot:
    """This server's copy of the one in the journal. For one thread at a time."""

    def __init__(
        self, project: Project, journal: Journal, finder: Finder, tables: RebuildableTables
    ) -> None:
        self._project, self._journal, self._finder = project, journal, finder
        self._taker = InventoryTaker(project, tables, self._kept_files)
        self.states: dict[str, State] = {}
        # For the entries that need no new look while their stamp stays the same.
        self._stamps: dict[str, Stamp] = {}
        self._sizes: dict[str, int] = {}
        self._unkept: dict[str, str] = {}
        self._unwatched: dict[str, str] = {}
        self._cleared: set[str] = set()
        # As of the last look: the files that were left for a later one, and those it could not see.
        self.growing: list[str] = []
        self._unseen: set[str] = set()
        # Of the look that is under way.
        self._is_early = self._trusts_watch = self._met_placeholder = False
        self._unsaved: set[str] = set()
        self._version: str | None = None
        # The newest change of the journal that it has followed.
        self.mark = 0
        # The owner's edits from this time on are yet to be followed.
        self.time = 0.0
        self.inventory = Inventory()
        # The inventory's names. In sorted order, `lstat` takes a fifth less time.
        self._names: list[str] = []
        # What else makes the inventory stale when it changes.
        self._signs: dict[str, Stamp | None] = {".": None}
        self._others: Sequence[Folder] = ()
        # Their names, such as `../api`. None while `states` may hold what is in none of them.
        self._tops: set[str] | None = None

    @property
    def not_kept(self) -> dict[str, str]:
        """The files and folders that a command must not write, each with the reason."""
        files = {name: why for name, why in self._unkept.items() if why not in _WRITABLE}
        files |= dict.fromkeys(self.growing, Why.GROWING)
        return files | {name: why for name, why in self._unwatched.items() if why == Why.TOO_MANY}

    def estimate_too_big(self) -> dict[str, str]:
        """The same without a snapshot, and without reading any file."""
        others = [other for other in self._project.others.values() if other.is_writable]
        with open_cursor(self._project.disk) as cursor:
            inventory = self._taker.take(cursor, self._finder.survey(others))
            names, tops = inventory.names, inventory.outputs
            statuses = cursor.statuses(n for n in names if not (tops and is_in_any(n, tops)))
        crowded = {name: why for name, why in inventory.unwatched.items() if why == Why.TOO_MANY}
        return over_budget(statuses, 0, inventory.ignored, math.inf) | crowded

    # ── Storage, under the journal's lock ──

    def load(self) -> None:
        """Take in what other servers saved."""
        store = self._journal.snapshots
        info = store.info()
        if info.version != self._version:
            self.states, self._stamps, self._sizes, self._unkept = {}, {}, {}, {}
            self._cleared = set()
            held = self._journal.held_digests()
            for name, entry in store.entries():
                kind, digest, mode, owner, reason, size, known = json.loads(entry)
                known = known and tuple(known)
                if reason == _CLEARED:
                    self._cleared.add(name)
                elif reason:
                    self._set(name, Unkept(kind, digest, mode, reason=reason), 0, known)
                elif not digest or digest in held:
                    self._set(name, State(kind, digest, mode, owner), size, known)
            self._unwatched, self._signs = json.loads(info.unwatched), {".": None}
            self._unsaved, self._tops = set(), None
        # Until `save`, this copy is ahead of the journal's.
        self._version, self.mark, self.time = None, info.mark, info.time or time.time()

    def save(self) -> None:
        """In the caller's transaction. If that fails, `load` finds another version there."""
        rows: dict[str, tuple[str, str] | None] = dict.fromkeys(self._unsaved)
        for name in self._unsaved & self._cleared:
            rows[name] = "", json.dumps(("file", "", None, (), _CLEARED, 0, None))
        for name in self._unsaved.intersection(self.states):
            state, reason = self.states[name], self._unkept.get(name, "")
            details = (reason, self._sizes.get(name, 0), self._stamps.get(name))
            entry = json.dumps((state.kind, state.digest, state.mode, state.owner, *details))
            rows[name] = "" if reason else state.digest, entry
        size, unwatched = sum(self._sizes.values()), json.dumps(self._unwatched)
        self._version = self._journal.snapshots.save(rows, size, unwatched, self.time)
        self._unsaved = set()

    def _set(self, name: str, state: State, size: int, known: Stamp | None) -> None:
        self._forget(name)
        self.states[name] = state
        if isinstance(state, Unkept):
            self._unkept[name] = state.reason
        elif state.digest:
            self._sizes[name] = size
        # With no stamp it is judged anew each time, since the budget and the masks change.
        if known and self._unkept.get(name, Why.MADE) == Why.MADE:
            self._stamps[name] = known

    def _forget(self, name: str) -> None:
        for known in (self.states, self._stamps, self._sizes, self._unkept):
            known.pop(name, None)
        self._unsaved.add(name)

    def _kept_files(self, folder: str) -> Iterator[str]:
        lead = folder + "/"
        return (n for n in (self._sizes if folder in self.states else ()) if n.startswith(lead))

    # ── Looking at the disk ──

    def watch(self, others: Sequence[Folder]) -> None:
        """Cover these other folders from now on. Their coming or going changes no file."""
        self._others, tops = others, {other.lead[:-1] for other in others}
        if tops != self._tops:
            self._tops, self._signs = tops, {".": None}
            self._forget_other_folders()
        for top in tops - self.states.keys():
            self._unwatched.setdefault(top, Why.CACHE)

    def _is_in_no_folder(self, name: str) -> bool:
        return is_outside(name) and not is_in_any(name, self._tops or ())

    def _forget_other_folders(self) -> None:
        for name in list(filter(self._is_in_no_folder, self.states)):
            self._forget(name)
        for name in list(filter(self._is_in_no_folder, self._unwatched)):
            del self._unwatched[name]

    def _is_unwatched(self, name: str) -> bool:
        # A kept file stays kept when the build output around it grows too big.
        is_left_out = name not in self.states and is_in_any(name, self._unwatched)
        return is_left_out or self._is_in_no_folder(name)

    def refresh(
        self,
        masked: Collection[str],
        *,
        author: Author = "owner",
        job_goes_on: bool = False,
        growing: Collection[str] = (),
        go_on: Callable[[], object] | None = None,
    ) -> Differences:
        """One `lstat` a name. The tree is listed again only if those show that names may differ.

        The files in `growing`, and others that are still being written, are left for a later look.
        `go_on` is for an early look, which no command waits for.
        """
        # A watch misses a write through a memory map that is still open. An ended command has none.
        self._is_early, self._trusts_watch = go_on is not None, author == "command"
        disk = self._project.disk.joined({other.lead: other.disk for other in self._others})
        former, unseen = self.inventory.outputs, self._unseen
        with open_cursor(disk) as cursor, Opened() as opened:
            stale, gone = self._look_inside(cursor, opened, began := time.time_ns())
            first = stale
            # A file that has just been written gets no stamp, and would be copied again next time.
            if any(_is_large(each) and not settled_stamp(each, began) for each in stale.values()):
                time.sleep(stamps.FINE_TICK_NS / 1e9)
                self._signs = {".": None}
                stale, gone = self._look_inside(cursor, opened, began := time.time_ns())
            output = BuildOutput(self.inventory.outputs, former, self.states, self._cleared, author)
            left_out = output.left_out(stale, gone, self._sizes, self._unwatched)
            wanted = {name: status for name, status in stale.items() if name not in left_out}
            used = sum(self._sizes.values()) - sum(self._sizes.get(n, 0) for n in (*stale, *gone))
            keeper = ContentKeeper(
                self._project, self._journal, cursor, self.inventory, began, go_on or bool
            )
            pause = _PAUSE_NS if job_goes_on else 0
            self.growing = [
                name
                for name, status in wanted.items()
                if name in growing or _is_growing(first.get(name, status), status, began, pause)
                if not (output.top_of(name) or keeper.is_of_database(name, status))
            ]
            for name in self.growing:
                del wanted[name]
            fresh = keeper.keep(wanted, used, lambda name: is_in_any(name, masked))
        stale |= wanted
        for name, state in fresh.items():
            if isinstance(state, Unkept) and state.reason not in _WRITABLE and output.top_of(name):
                fresh[name] = replace(state, reason=Why.LARGE_OUTPUT)
        fresh |= left_out
        for path, mode in opened.modes.items():
            if state := fresh.get(disk.name_of(path)):
                fresh[disk.name_of(path)] = replace(state, mode=mode)
        now: dict[str, State | None] = {**fresh, **dict.fromkeys(gone)}
        output.tell_moved_from_made(now)
        found = compare(self.states, self._unwatched, now, stale, self.inventory)
        # Like the workspace itself, they are no part of a change.
        found.steps = [step for step in found.steps if step.name not in (self._tops or ())]
        output.sort_out(found, now)
        if lost_from_sight := self._unseen.intersection(self.states) - unseen:
            found.notices.append(Notice("unseen", sorted(lost_from_sight)))
        self._take_in(now, stale, began)
        return found

    def _take_in(
        self, now: Mapping[str, State | None], statuses: Mapping[str, Status], began: int
    ) -> None:
        for name, state in now.items():
            if state is None:
                self._forget(name)
                continue
            settled = folder_stamp if state.kind == "folder" else settled_stamp
            self._set(name, state, statuses[name].st_size, settled(statuses[name], began))
        for name in self.states.keys() - self.inventory.names:
            self._forget(name)
        self._unwatched = dict(self.inventory.unwatched)

    def _look_inside(self, cursor: Cursor, opened: Opened, began: int) -> _Looked:
        """`_look`, with all opened that has been closed to its own owner."""
        while True:
            stale, gone = self._look(cursor, began)
            closed = [name for name, status in stale.items() if lacking(status)]
            closed += [n for n, why in self.inventory.unwatched.items() if why == Why.UNREADABLE]
            if self._is_early and (closed or self._met_placeholder):
                raise OSError(errno.EAGAIN, "only a command is worth a download or a chmod")
            if not [name for name in closed if opened.open(cursor.disk, cursor.disk.path_of(name))]:
                return stale, gone
            self._signs = {".": None}

    def _look(self, cursor: Cursor, began: int) -> _Looked:
        self._unseen, self._met_placeholder = set(), False
        stale, gone = self._check(cursor, self._names)
        if gone or self._taker.wants_recount or self._inventory_is_stale(cursor, stale):
            checked = self.inventory.names
            self._take_inventory(cursor, began)
            # What has just come to count as rebuildable is compared one last time.
            unchecked = (self.inventory.names | self.states.keys()) - checked
            # What a command made is kept from the moment that git tracks or stops ignoring it.
            lead = tuple(top + "/" for top in self.inventory.outputs)
            for name, why in self._unkept.items():
                if why == Why.MADE and not name.startswith(lead):
                    self._stamps.pop(name, None)
                    unchecked.add(name)
            more, gone_too = self._check(cursor, sorted(unchecked))
            stale, gone = stale | more, gone | gone_too
        # Through a link, or on a disk that folds case, `lstat` finds names that are not there.
        unlisted = (self.states.keys() | stale.keys()) - self.inventory.names
        gone |= {name for name in unlisted if not is_in_any(name, self.inventory.unwatched)}
        return {name: status for name, status in stale.items() if name not in gone}, gone

    def _check(self, cursor: Cursor, names: list[str]) -> _Looked:
        stale, gone = {}, set()
        known, unwatched = [*map(self._stamps.get, names)], self._project.main.tree.unwatched
        unsure = unwatched(names, known) if self._trusts_watch else (names, known)
        for name in changed(cursor.root, unsure) if any(known) else names:
            try:
                stale[name] = stamps.brief(status := cursor.lstat(name))
                self._met_placeholder |= is_placeholder(status)
            except (FileNotFoundError, NotADirectoryError):
                gone.add(name)
            except OSError:
                self._unseen.add(name)
        return stale, gone

    def _inventory_is_stale(self, cursor: Cursor, stale: Mapping[str, Status]) -> bool:
        try:
            if any(stamp(cursor.lstat(name)) != known for name, known in self._signs.items()):
                return True
        except OSError:
            return True
        return any(
            stat.S_ISDIR(status.st_mode) or name.endswith(".gitignore")
            for name, status in stale.items()
        )

    def _take_inventory(self, cursor: Cursor, began: int) -> None:
        self._signs = {".": None}
        # Git's index has a say in what is ignored.
        repositories = (each.lead + ".git" for each in (self._project.main, *self._others))
        signs = [".", *(name for name in repositories if os.path.lexists(self._project.path(name)))]
        inventory = self._taker.take(cursor, self._finder.survey(self._others))
        # A folder can become readable, lose its marker, or get a file that cannot be rebuilt.
        may_change = (Why.UNREADABLE, Why.REBUILDABLE)
        signs += [name for name, why in inventory.unwatched.items() if why in may_change]
        seen = {name: folder_stamp(each, began) for name, each in cursor.statuses(signs).items()}
        if inventory.names != self.inventory.names:
            self._names = sorted(inventory.names)
        self.inventory, self._signs = inventory, dict.fromkeys(signs) | seen

    # ── Following the tools and the owner ──

    def follow(self, step: Step) -> Step | None:
        """Take in a tool's step, and give what had happened to its name before the tool came."""
        self._signs = {".": None}
        if step.moved_to:
            self._follow_move(step.name, step.moved_to)
            return None
        if self._is_unwatched(step.name):
            if step.after is None:
                self._unwatched.pop(step.name, None)
            return None
        known = self.states.get(step.name)
        if step.after:
            self._set(step.name, step.after, 0, None)
        else:
            self._forget(step.name)
            if is_in_any(step.name, self.inventory.outputs):
                self._cleared.add(step.name)
        if is_unkept(known) or not differ(known, step.before):
            return None
        return Step(step.name, known, step.before)

    def is_masked(self, name: str) -> bool:
        return self._unkept.get(name) == Why.MASKED

    def forget_inside(self, folder: str) -> None:
        for name in [name for name in self.states if name.startswith(folder + "/")]:
            self._forget(name)
        for name in [name for name in self._unwatched if name.startswith(folder + "/")]:
            del self._unwatched[name]

    def _follow_move(self, old: str, new: str) -> None:
        if old not in self._unwatched and self._is_unwatched(old):
            self._unwatched[new] = Why.CACHE
        for name in [name for name in self._unwatched if is_under(name, old)]:
            self._unwatched[renamed(name, old, new)] = self._unwatched.pop(name)
        for name in [name for name in self.states if is_under(name, old)]:
            self._set(renamed(name, old, new), self.states[name], self._sizes.get(name, 0), None)
            self._forget(name)
        if self._is_in_no_folder(new):
            self._forget_other_folders()
