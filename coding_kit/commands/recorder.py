"""Keep the workspace's files before a command, and enter what it changed in the journal.

All commands on a folder, of any server, share one snapshot, which is compared whenever one starts
or ends. So each change on disk is recorded once, even when it cannot be known who made it. The
snapshot and the running commands are in the journal, so any server can finish a dead one's work.
"""

import io
import logging
import os
import stat
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

from coding_kit.base.errors import Refusal, cause, refusing
from coding_kit.base.messages import Message
from coding_kit.base.tables import RebuildableTables
from coding_kit.commands import running, too_big
from coding_kit.commands.differences import is_in_any, safe_to_undo
from coding_kit.commands.following import Following
from coding_kit.commands.recording import Recording, reply_notes
from coding_kit.commands.snapshot import Snapshot
from coding_kit.finding.finder import Finder
from coding_kit.grants import SetAside
from coding_kit.journal import room
from coding_kit.journal.changes import Change, NewChange, State, Step, in_workable_order
from coding_kit.journal.connection import WasDamaged
from coding_kit.journal.formats import reading_records
from coding_kit.journal.git_changes import GitChange
from coding_kit.journal.journal import Journal
from coding_kit.journal.notices import Notice, grouped, short_list
from coding_kit.journal.owner_edits import prune_reports, reach_of
from coding_kit.sandbox.protected_changes import Verdict, put_to_owner
from coding_kit.workspace.project import Folder, Project
from coding_kit.workspace.rules import GIT_FOLDER
from coding_kit.workspace.versions import Version, topmost

# The time that a command may take to start, and to be ended, beyond its own limit.
_SLACK_SECONDS = 120
# The journal's own words for these go on to say that nothing was changed.
_UNRECORDED = {
    "journal.busy": "Another change to this folder is still being written",
    "journal.no_room": "The disk has no room for the copy that undo needs",
}

_log = logging.getLogger(__name__)


class Recorder:
    def __init__(
        self, project: Project, journal: Journal, finder: Finder, tables: RebuildableTables
    ) -> None:
        self._project, self._journal = project, journal
        self._lock = threading.Lock()
        self._snapshot = Snapshot(project, journal, finder, tables)
        # One of its own, since `workspace_info` must not wait for a copy of the project.
        self._estimator = Snapshot(project, journal, finder, tables)
        self._estimating = threading.Lock()
        self._marks: dict[str, running.RunningMark] = {}
        self._told_large: set[str] = set()
        self.keep_contents = journal.keep_contents

    def begin(self, recording: Recording) -> dict[str, str]:
        """Keep all that can be kept, and name what to lock, with why. Refuses if nothing can be."""
        with suppress(WasDamaged):
            return self._begin(recording)
        return self._begin(recording)

    @property
    def has_looked(self) -> bool:
        return bool(self._snapshot.inventory.names)

    def keep_ahead(self, masked: Sequence[str], go_on: Callable[[], object]) -> None:
        """Do now what the first command would wait for. `go_on` raises to give up."""
        others = [lead for lead, other in self._project.others.items() if other.is_writable]
        with self._lock:
            if not self.has_looked:
                self._keep_unlocked(Recording("", "", False, 0, masked, others=others), go_on)
        # Conversations that change nothing must not fill the disk with copies.
        with self._journal.locked():
            self._journal.prune()

    def _begin(self, recording: Recording) -> dict[str, str]:
        with self._lock, refusing(Message("running.keep_copy")):
            with self._journal.locked():
                is_first = not self._journal.snapshots.info().version
            if is_first:
                self._keep_unlocked(recording)
            room.set_aside(self._project.state_dir)
            reach = reach_of(self._project, recording.masked)
            mark = running.RunningMark(self._project.state_dir, recording.key, reach)
            self._marks[recording.key] = mark
            try:
                self._finish_abandoned()
                with self._shared_state() as commands:
                    owner = _likeliest(commands)
                    self._settle(commands, owner, recording, is_job=not owner or owner.is_job)
                    recording.growing, recording.started = self._snapshot.growing, time.time()
                    for other in commands:
                        other.notices.append(Notice("alongside", [recording.job]))
                        recording.notices.append(Notice("alongside", [other.job]))
                    to_lock = too_big.paths_to_lock(self._project, self._snapshot.not_kept)
                    self._save([*commands, recording], [])
            except BaseException:
                running.remove_mark(self._project.state_dir, recording.key)
                self._marks.pop(recording.key).release()
                raise
            return to_lock

    def end(
        self,
        recording: Recording,
        verdict: Verdict,
        *,
        as_job: bool,
        idle: bool,
        git: GitChange | None = None,
    ) -> list[str]:
        """Record the command's change, and give the notes for its reply. Never fails."""

        def record() -> list[Change]:
            with self._shared_state() as commands:
                stored = next((each for each in commands if each.key == recording.key), None)
                if stored is None:
                    lost = Notice("warning", (), Message("journal.cleared"))
                    change = NewChange(recording.summary, [], True, notices=[lost])
                    return [self._journal.record(change)]
                others = [each for each in commands if each is not stored]
                # A server that is stopped has mostly been idle, unlike what runs beside it.
                owner = (_likeliest(others) if as_job and idle else None) or stored
                is_job = as_job if owner is stored else owner.is_job
                self._settle(commands, owner, stored, is_job=is_job)
                for name in [name for name in stored.steps if is_in_any(name, verdict.sealed)]:
                    del stored.steps[name]
                stored.apart += verdict.in_doubt
                stored.notices += verdict.notices
                stored.background = as_job
                return self._save(others, [stored], [git] if git else [])

        with self._lock:
            put_back = []
            with suppress(Refusal, OSError):
                put_back = self._put_back()
            try:
                try:
                    changes = record()
                except (Refusal, OSError):
                    room.give_up(self._project.state_dir)
                    changes = record()
                return reply_notes(changes) + put_back + self._large_output_note()
            except (Refusal, OSError) as error:
                why = cause(error) if isinstance(error, OSError) else error.reason
                reason = _UNRECORDED.get(why.kind, why)
                problem = f"What it changed is not recorded yet; each call tries again. {reason}"
                return [problem, *(notice.text for notice in verdict.notices)]
            finally:
                self._marks.pop(recording.key).release()

    def recover(self) -> list[str]:
        """Record the commands whose server died or could not write, and what was put back."""
        with self._lock:
            try:
                put_back = self._put_back()
                keys = running.abandoned_keys(self._project.state_dir)
                changes = self._finish_abandoned()
                for key in keys:
                    running.remove_mark(self._project.state_dir, key)
            except (Refusal, OSError) as error:
                _log.error("A command's changes are not recorded yet: %s", error)
                return []
        return put_back + [
            f"An earlier command ({each.summary}) is recorded now: {'. '.join(reply_notes([each]))}"
            for each in changes
        ]

    def packages(self) -> list[str]:
        """The untracked packages and caches, as of the last command's start or end."""
        with self._lock:
            return [*self._snapshot.inventory.packages]

    def estimate_too_big(self) -> dict[str, str]:
        with self._estimating:
            return too_big.paths_to_lock(self._project, self._estimator.estimate_too_big())

    def _large_output_note(self) -> list[str]:
        news = self._snapshot.inventory.large_outputs - self._told_large
        self._told_large |= news
        return [Notice("large_output", [name + "/" for name in news]).text] if news else []

    def _put_back(self) -> list[str]:
        """Record what the owner's yes has put back, so that review and undo cover it."""
        project, journal, set_aside = self._project, self._journal, SetAside(self._project)

        def state(name: str, version: Version) -> State | None:
            if not version.mode or stat.S_ISDIR(version.mode):
                return State("folder") if version.mode else None
            with io.FileIO(set_aside.copy_path(name, version)) as copy:
                digest = journal.keep_file(copy)
            if stat.S_ISLNK(version.mode):
                return State("link", digest)
            return State("file", digest, stat.S_IMODE(version.mode))

        if not set_aside.has_news():
            return []
        with journal.locked(), set_aside.taking_news() as entries:
            names = short_list(topmost([each.name for each in entries]))
            steps = [
                Step(each.name, state(each.name, each.before), state(each.name, each.after))
                for each in entries
                if project.split(each.name) and not GIT_FOLDER.match(each.name)
            ]
            if steps:
                summary = Message("change.write", names=names)
                journal.record(NewChange(summary, in_workable_order(steps)))
        return [f"The owner has put back {names}"] if entries else []

    @contextmanager
    def _shared_state(self) -> Iterator[list[Recording]]:
        """The running commands, oldest first, with the snapshot as the journal has it."""
        with self._journal.locked():
            with reading_records():
                self._snapshot.load()
                commands = [*map(Recording.load, self._journal.snapshots.commands().values())]
            yield commands

    def _keep_unlocked(
        self, recording: Recording, go_on: Callable[[], object] | None = None
    ) -> None:
        """While no command runs. It may read every file, so the tools need not wait for it."""
        with self._journal.locked():
            if self._journal.snapshots.commands():
                return
            version = self._journal.snapshots.info().version
            with reading_records():
                self._snapshot.load()
        self._snapshot.watch(self._other_folders([recording]))
        self._snapshot.refresh(recording.masked, go_on=go_on)
        with self._journal.locked():
            if self._journal.snapshots.info().version == version:
                self._save([], [])

    def _finish_abandoned(self) -> list[Change]:
        """The journal decides, not the marks: power loss can take one and leave the other."""
        with self._journal.locked():
            state_dir, keys = self._project.state_dir, self._journal.snapshots.commands()
            dead_keys = {key for key in keys if not running.is_running(state_dir, key)}
            if not dead_keys:
                return []
            with self._shared_state() as commands:
                dead = [each for each in commands if each.key in dead_keys]
                owner = _likeliest(commands) or dead[-1]
                self._settle(commands, owner, owner, is_job=owner in dead or owner.is_job)
                for recording in dead:
                    self._close_interrupted(recording)
                return self._save([each for each in commands if each not in dead], dead)

    def _close_interrupted(self, recording: Recording) -> None:
        """The server that watched it has died, and the owner may have been at work since."""
        recording.background = True
        # A file that was created after the command must have ended is someone else's.
        ended = recording.started + recording.seconds + _SLACK_SECONDS
        for name, steps in recording.steps.items():
            if steps and steps[-1].before is None:
                with suppress(OSError):
                    if os.lstat(self._project.path(name)).st_ctime > ended:
                        steps.pop()
        if changed := [name for name, steps in recording.steps.items() if steps]:
            recording.notices.append(Notice("interrupted"))
        if names := [name for name in changed if not self._project.rules.tools_may_write(name)]:
            recording.notices.append(notice := Notice("left_in_place", names))
            put_to_owner(self._project, names, notice)

    def _settle(
        self, commands: list[Recording], owner: Recording | None, current: Recording, is_job: bool
    ) -> None:
        """Bring the snapshot up to date for `current`. What nobody else did goes to `owner`."""
        everyone = [*commands, current]
        self._snapshot.watch(self._other_folders(everyone))
        following = Following(self._project, self._journal, self._snapshot, owner)
        if owner is None:
            following.look(lambda: self._snapshot.refresh(current.masked))
            return
        # A file is kept if any of the commands can write it.
        everywhere = {name for each in everyone for name in each.masked}
        for each in everyone:
            everywhere -= {name for name in everywhere - {*each.masked} if each.reaches(name)}
        # A job's own end is the last chance to keep what it wrote.
        is_beginning = current not in commands
        refresh = partial(
            self._snapshot.refresh,
            everywhere,
            author="job" if is_job else "command",
            job_goes_on=is_beginning and is_job,
            growing=current.growing if len(commands) > 1 else (),
        )
        following.look(refresh, commands)

    def _other_folders(self, commands: Sequence[Recording]) -> list[Folder]:
        project, found = self._project, []
        for lead in dict.fromkeys(lead for each in commands for lead in each.others):
            with suppress(OSError):
                other = project.others.get(lead)
                found.append(other or project.open_other(project.path(lead), project.settings))
        return found

    def _save(
        self,
        commands: Sequence[Recording],
        ended: Sequence[Recording],
        git: Sequence[GitChange] = (),
    ) -> list[Change]:
        """In one transaction: the changes of those that ended, the others, and the snapshot."""
        store, changes = self._journal.snapshots, list[Change]()
        with self._journal.writing():
            for recording in ended:
                for new in self._new_changes(recording, git):
                    changes.append(self._journal.add(replace(new, during=recording.task)))
                store.remove_command(recording.key)
            for recording in commands:
                store.save_command(recording.key, recording.dump(), recording.digests())
            self._snapshot.save()
        for recording in ended:
            running.remove_mark(self._project.state_dir, recording.key)
        if ended:
            self._journal.prune()
            prune_reports(self._project.state_dir)
        return changes

    def _new_changes(self, recording: Recording, git: Sequence[GitChange]) -> Iterator[NewChange]:
        *earlier, last = recording.changes()
        told = [each for each in recording.notices if each.kind != "output"]
        for steps in earlier:
            ordered, notices = in_workable_order(steps), recording.output_notices(steps)
            yield NewChange(recording.summary, ordered, recording.background, notices=notices)
        apart = set() if recording.background else {*recording.apart}
        if steps := [step for step in last if step.name in apart]:
            yield NewChange(recording.summary, in_workable_order(steps), True)
            last = [step for step in last if step.name not in apart]
        steps, notices = safe_to_undo(last, told, self._snapshot.states)
        notices = [each for each in grouped(notices) if steps or each.kind != "alongside"]
        if steps or notices or git:
            by_name = recording.background or not (steps or git)
            notices += recording.output_notices(steps)
            ordered = in_workable_order(steps)
            yield NewChange(recording.summary, ordered, by_name, notices=notices, git=git)


def _likeliest(commands: Sequence[Recording]) -> Recording | None:
    """Who changed a file, as far as can be told: the newest command that someone waits for."""
    return max(reversed(commands), key=lambda each: not each.is_job, default=None)
