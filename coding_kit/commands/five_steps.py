"""One command, from its scan to its record. `FiveSteps.carry_out` shows the whole of it."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from coding_kit.base import limits
from coding_kit.base.errors import Refusal, cause
from coding_kit.base.replies import clip, printable
from coding_kit.commands import too_big
from coding_kit.commands.recorder import Recorder
from coding_kit.commands.recording import Recording
from coding_kit.git import Witness, readable
from coding_kit.journal import room
from coding_kit.journal.git_changes import GitChange
from coding_kit.journal.notices import Notice
from coding_kit.journal.task_rows import TaskStart
from coding_kit.processes.bounds import Bounds
from coding_kit.processes.jobs import Job
from coding_kit.sandbox.protected_changes import Verdict
from coding_kit.sandbox.proxy_variables import without_echoes
from coding_kit.sandbox.sandbox import Launch, Sandbox
from coding_kit.sandbox.scan import Request, Scan
from coding_kit.workspace.project import Project

_TAIL_CHARS = 4_000

# Enters a command in the activity log, with when it started and the hosts that it reached.
Log = Callable[[str, float, Sequence[str]], None]


@dataclass(frozen=True)
class Kept:
    """How things stood before the command. Empty for git that only inspects."""

    # Its entry in the journal, until it is recorded.
    recording: Recording | None = None
    # The names that no copy was kept of, each with why; and their paths.
    left_out: Mapping[str, str] = field(default_factory=dict)
    too_big: Sequence[Path] = ()


@dataclass(frozen=True)
class Ended:
    # None if it was stopped.
    exit_code: int | None
    # The end of it.
    output: str
    # Whether the sandbox got as far as running it.
    started: bool
    # Of giving up its resources.
    error: Refusal | OSError | None = None
    # None if it could not change a repository.
    witness: Witness | None = None


class FiveSteps:
    def __init__(self, project: Project, sandbox: Sandbox, recorder: Recorder, log: Log) -> None:
        self._log = log
        self._project, self._sandbox, self._recorder = project, sandbox, recorder
        # By job, of the commands that run now.
        self.running: dict[str, Scan] = {}
        self._told_at_risk: Mapping[str, str] = {}

    def carry_out(
        self, job: Job, title: str, request: Request, seconds: float, task: TaskStart | None
    ) -> None:
        """In the job's own thread. What has been kept is recorded, even if nothing starts."""
        scan = self._sandbox.scan(request)  # 1. Scan
        kept = self._snapshot(job, title, scan, seconds, task)  # 2. Snapshot
        launch, ended, began = None, None, time.time()
        try:
            # Its scratch and temp folders, ports, relay, descriptors and lock on git's index.
            with ExitStack() as resources:
                scan = self._with_packages(scan)
                launch = self._sandbox.confine(scan, resources, kept.too_big)  # 3. Policy
                ended = self._run(job, launch, seconds)  # 4. Run
        except (Refusal, OSError) as error:
            if not ended:
                raise
            ended = replace(ended, error=error)
        finally:
            job.closing_notes += self._record(job, kept, launch, ended)  # 5. Record
            if launch and (reached := launch.network.reached):
                self._log(title, began, reached)

    def _snapshot(
        self, job: Job, title: str, scan: Scan, seconds: float, task: TaskStart | None
    ) -> Kept:
        """Keep a copy of all that the command can write."""
        request, folders = scan.request, [each.folder for each in scan.folders]
        if request.inspects_git:
            return Kept()
        masked = [each.folder.lead + name for each in scan.folders for name in each.masked]
        others = [folder.lead for folder in folders if folder.lead and folder.is_writable]
        line = printable(clip(title, 200))
        recording = Recording(job.id, line, job.in_background, seconds, masked, others=others)
        recording.task = task
        left_out = self._recorder.begin(recording)
        return Kept(recording, left_out, [*map(self._project.path, left_out)])

    def _with_packages(self, scan: Scan) -> Scan:
        """Git is to leave out what the snapshot has found to be packages and caches."""
        if not scan.here.git.writes:
            return scan
        here = replace(scan.here, git=scan.here.git.with_packages(self._recorder.packages()))
        return replace(scan, folders=[here, *scan.folders[1:]])

    def _run(self, job: Job, launch: Launch, seconds: float) -> Ended:
        job.notes += launch.policy.notes
        scan, witness = launch.scan, None
        if scan.here.git.writes or not (scan.request.git or scan.choice.locks_files):
            witness = Witness.begin(scan.here.git.used, scan.request.git)
        shows_files = scan.request.inspects_git and scan.here.git.used
        job.rewrite = partial(without_echoes, launch.policy.env)
        if shows_files:
            job.rewrite = partial(readable, scan.here.git, job.notes.append)
        job.while_running = lambda: [*launch.open_ports(), *launch.network.notes()]
        self.running[job.id] = launch.scan
        # A dev server's calls home would ask all day, and git that only looks can store nothing.
        if (ask := job.ask) and seconds < limits.JOB_SECONDS and not scan.request.inspects_git:
            launch.network.ask = ask
            # A test that finds no network often goes on without it.
            launch.network.waits = not scan.request.ends_in_verdict
        try:
            if job.in_background:
                launch.open_ports()
            cwd, env = launch.scan.request.cwd, launch.policy.env
            bounds = Bounds.of(self._project.settings)
            job.run(
                launch.argv, cwd, env, seconds, bounds, {fd: fd for fd in launch.prefix.pass_fds}
            )
        finally:
            self.running.pop(job.id, None)
            room.give_up_if_full(self._project.state_dir)
        exit_code = None if job.stop_reason else job.exit_code
        output = job.latest_output(_TAIL_CHARS)
        if exit_code:
            launch.network.ask_for_refused()
        return Ended(exit_code, output, launch.prefix.started(), witness=witness)

    def _record(
        self, job: Job, kept: Kept, launch: Launch | None, ended: Ended | None
    ) -> list[str]:
        """Take back what it may not write, and enter the rest in the journal. Gives the notes."""
        notes, verdict, witness = list[str](), Verdict(), ended and ended.witness
        git, told = None, list[Notice]()
        try:
            if launch and ended:
                notes += self._sandbox_notes(launch, ended, kept)
            if launch and launch.watch:
                commits = witness.commits if witness else ()
                verdict = launch.watch.end(is_job=job.in_background, commits=commits)
            if ended and witness:
                git, told, said = witness.end(ended.exit_code, self._recorder.keep_contents)
                notes += said
        finally:
            verdict = replace(verdict, notices=[*verdict.notices, *told])
            changes = self._enter(job, kept, verdict, git)
        notes += verdict.notes
        if launch and ended and kept.recording:
            notes.append(self._too_big_note(job, kept.left_out, launch.scan, ended.output))
        return changes + [note for note in notes if note]

    def _enter(self, job: Job, kept: Kept, verdict: Verdict, git: GitChange | None) -> list[str]:
        if not kept.recording:
            return [notice.text for notice in verdict.notices]
        # One that was ended for taking too much has not been idle.
        idle = bool(job.stop_reason) and not job.excess
        as_job = job.in_background
        return self._recorder.end(kept.recording, verdict, as_job=as_job, idle=idle, git=git)

    def _sandbox_notes(self, launch: Launch, ended: Ended, kept: Kept) -> Iterator[str]:
        try:
            if ended.error:
                raise ended.error
            yield from launch.network.notes(failed=bool(ended.exit_code))
            yield from launch.registries.notes
            yield from launch.git.finish(ended.exit_code, ended.output) if launch.git else ()
            if ended.exit_code and launch.scan.level != "none":
                yield from self._sandbox.likely_causes(launch, ended.output, kept.too_big)
            if ended.exit_code == 1 and not ended.started:
                yield "The sandbox could not start the command, so nothing ran."
        except Refusal as error:
            yield str(error)
        except OSError as error:
            yield f"The sandbox could not check what the command did: {cause(error)}."

    def _too_big_note(self, job: Job, names: Mapping[str, str], scan: Scan, output: str) -> str:
        if scan.choice.locks_files:
            return too_big.likely_cause(self._project, names, output, failed=bool(job.exit_code))
        is_news, self._told_at_risk = names != self._told_at_risk, names
        return too_big.risk_warning(names) if names and is_news else ""
