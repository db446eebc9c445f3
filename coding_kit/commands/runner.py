"""run_command, wait_command and stop_command, from an approved argument list to the reply."""

import asyncio
import math
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path

from coding_kit import grants
from coding_kit.base import limits
from coding_kit.base.errors import Refusal
from coding_kit.base.replies import Progress, clip, join_limited, printable
from coding_kit.commands import too_big
from coding_kit.commands.recorder import Recorder
from coding_kit.commands.recording import Recording
from coding_kit.git import Git
from coding_kit.git import history as git_history
from coding_kit.journal import room
from coding_kit.processes.bounds import Bounds
from coding_kit.processes.jobs import Job, Jobs
from coding_kit.programs.toolchains import Program, Programs
from coding_kit.sandbox.protected_changes import Verdict
from coding_kit.sandbox.sandbox import KeepFiles, Launch, Sandbox
from coding_kit.whitelist import respelling
from coding_kit.whitelist.plan import Command, Step
from coding_kit.workspace.project import Project

# A background job's reply waits this long at most for a refusal, such as a missing program.
_START_SECONDS = 5
_WAITER = "wait_command"
_TAIL_CHARS = 4_000
# In a program's or a task's name: it tests or builds, so its end says all if it passes.
_ENDS_IN_VERDICT = re.compile(
    r"test|spec|build|compile|assemble|verify|^(t|jest|mocha|pest|phpunit|tox|nox|make|cmake|ninja|"
    r"check|package|ci)$",
    re.IGNORECASE,
)
# Likewise: it may clear a build's output, or copy files into it.
_BUILDS = re.compile(f"{_ENDS_IN_VERDICT.pattern}|clean|^(dev|generate|export)", re.IGNORECASE)
_ASKS_FOR_OUTPUT = {"--help", "-h", "help", "--collect-only", "--co", "--list", "-list", "-s"}


class Commands:
    def __init__(
        self, ws: Project, programs: Programs, git: Git, sandbox: Sandbox, recorder: Recorder
    ) -> None:
        self._ws, self._programs, self._sandbox = ws, programs, sandbox
        self._jobs = Jobs(ws.state_dir)
        self._git, self._recorder = git, recorder
        # Of the running jobs that have not been called outdated yet.
        self._launches: dict[str, Launch] = {}
        self._told_at_risk: dict[str, str] = {}

    @property
    def _waiter(self) -> str:
        """Without this tool, as under `--tools core`, a job's result could never be fetched."""
        return _WAITER if _WAITER in (self._ws.settings.tools or [_WAITER]) else ""

    async def run(
        self,
        steps: Sequence[Step],
        *,
        timeout: float,
        progress: Progress,
        background: bool = False,
        tail: int = 0,
        until: str = "",
    ) -> str:
        is_job = background or bool(until)
        if is_job and not self._waiter:
            raise Refusal(
                f"{'background' if background else 'until'} needs wait_command, which the owner's "
                "--tools setting leaves out. "
                f"timeout_seconds goes up to {limits.MAX_TIMEOUT_SECONDS}."
            )

        def work(job: Job) -> None:
            job.in_background |= background
            job.tail = tail
            self._work(job, steps, limits.JOB_SECONDS if is_job else timeout)

        job = self._jobs.start(" && ".join(step.title for step in steps), work)
        try:
            if background and not until:
                await job.wait_for_start(_START_SECONDS)
                return job.announce()
            seconds = limits.FOREGROUND_SECONDS if self._waiter else math.inf
            in_time = await job.wait(seconds, progress, until)
        except asyncio.CancelledError:
            job.stop("cancelled")
            raise
        if in_time or job.finished:
            return job.report(waiter=self._waiter)
        if until:
            return job.report(remark=_not_yet(until))
        return job.report(
            remark=f"Its timeout of {timeout:g} s still applies; wait_command gives the rest"
        )

    async def wait(
        self, job: str, *, seconds: float, offset: int | None, progress: Progress, until: str = ""
    ) -> str:
        found = self._jobs.find(job)
        if found.can_answer(offset) or await found.wait(seconds, progress, until, offset or 0):
            return found.report(offset)
        return found.report(offset, remark=_not_yet(until) if until else "")

    async def stop(self, job: str) -> str:
        found = self._jobs.find(job)
        found.stop()
        await found.wait(limits.FOREGROUND_SECONDS)
        return found.report()

    def running(self) -> list[str]:
        """The command lines that `close` would end."""
        return [job.title for job in self._jobs.running()]

    @property
    def jobs(self) -> list[Job]:
        return self._jobs.all()

    async def close(self) -> None:
        """End every command, and record what each changed."""
        await self._jobs.close()

    def restart_notes(self) -> list[str]:
        """Once for each job that runs without something which a new command would get."""
        notes = []
        for id, launch in self._launches.copy().items():
            if cause := launch.why_outdated():
                self._launches.pop(id, None)
                notes.append(f"Job {id} started before {cause}, and needs a restart to get it")
        return notes

    def describe_sandbox(self) -> str:
        """Its level, and what no undo would bring back at that level."""
        described = self._sandbox.describe()
        if self._sandbox.locks_files or self._sandbox.refusal():
            return described
        at_risk = too_big.paths_to_lock(self._ws, self._recorder.estimate_too_big())
        return f"{described}. {too_big.risk_warning(at_risk)}" if at_risk else described

    def _work(self, job: Job, steps: Sequence[Step], seconds: float) -> None:
        begun = 0
        try:
            for step in steps:
                command = step.approve()
                program = self._programs.find(command.argv[0], command.cwd)
                argv = [str(program.path), *self._adjusted(job, command, program)]
                if not job.begin_command(step.title, _ends_in_verdict(command)):
                    break
                self._run_one(job, step.title, command, program, argv, seconds)
                begun += 1
                if job.exit_code or job.stop_reason:
                    break
        except Refusal as refusal:
            if not begun:
                raise
            # What has run is still reported.
            self._refuse_later(job, steps[begun].title, refusal)
        if left := [f"`{clip(step.title, 60)}`" for step in steps[begun:]]:
            job.closing_notes.append(f"Not run: {join_limited(left)}")

    def _refuse_later(self, job: Job, title: str, refusal: Refusal) -> None:
        job.refused_command = f"`{clip(title, 60)}` was refused: {refusal}"
        if refusal.wanted:
            grants.add_request(self._ws, refusal.wanted, refusal.reason)

    def _run_one(
        self,
        job: Job,
        title: str,
        command: Command,
        program: Program,
        argv: list[str],
        seconds: float,
    ) -> None:
        if refusal := self._sandbox.refusal():
            raise Refusal(refusal)
        network = self._has_network(command)
        env = self._programs.environment(program.folders, program.virtualenv, network)
        if command.launches or (not network and self._sandbox.level != "none"):
            env = {**self._programs.offline_variables, **env}

        def prepare(keep_files: KeepFiles = lambda *_: ()) -> Launch:
            launch = self._sandbox.prepare(
                argv,
                command.cwd,
                env,
                command.git,
                keep_files,
                network=network,
                installs=command.installs,
                builds=any(_BUILDS.search(Path(name).name) for name in command.task),
                task=command.task[0],
            )
            # Only now: the sandbox opens the folders that variables such as JAVA_HOME name.
            launch.env.update(command.variables)
            return launch

        if command.git and not command.git.writes:
            verdict = self._run(job, prepare(), command.cwd, seconds)
            job.closing_notes += [notice.text for notice in verdict.notices]
        else:
            self._run_recorded(job, title, command, prepare, seconds)
        job.closing_notes += self._hints(job, command)

    def _has_network(self, command: Command) -> bool:
        settings = self._ws.settings
        is_granted = settings.grants.installs and command.installs and not command.launches
        return settings.network or is_granted

    def _run(
        self, job: Job, launch: Launch, cwd: Path, seconds: float, commits: Collection[str] = ()
    ) -> Verdict:
        """Gives what became of the never-written paths that changed meanwhile."""
        try:
            job.notes += launch.notes
            job.while_running, self._launches[job.id] = launch.open_ports, launch
            if job.in_background:
                launch.open_ports()
            bounds = Bounds.of(self._ws.settings)
            job.run(launch.argv, cwd, launch.env, seconds, bounds, pass_fds=launch.pass_fds)
        finally:
            self._launches.pop(job.id, None)
            room.give_up_if_full(self._ws.state_dir)
            outcome = launch.finish(None if job.stop_reason else job.exit_code, _tail(job))
            watch = launch.watch
            verdict = watch.end(is_job=job.in_background, commits=commits) if watch else Verdict()
            job.closing_notes += outcome.notes + verdict.notes
        return verdict

    def _run_recorded(
        self,
        job: Job,
        title: str,
        command: Command,
        prepare: Callable[[KeepFiles], Launch],
        seconds: float,
    ) -> None:
        begun: list[Recording] = []
        locked: dict[str, str] = {}
        verdict = Verdict()
        line, first_note = printable(clip(title, 200)), len(job.closing_notes)

        def keep_files(masked: Sequence[str], others: Sequence[str]) -> list[str]:
            recording = Recording(job.id, line, job.in_background, seconds, masked, others=others)
            not_kept = self._recorder.begin(recording)
            begun.append(recording)
            locked.update(too_big.paths_to_lock(self._ws, not_kept))
            return list(locked)

        lead = (self._ws.holding(command.cwd) or self._ws).lead
        may_commit = command.git or not self._sandbox.locks_files
        refs = git_history.read_refs(self._git, command.cwd) if may_commit else None
        try:
            commits = {*refs.commits.values()} if refs else ()
            verdict = self._run(job, prepare(keep_files), command.cwd, seconds, commits)
            if refs:
                verdict.notices += git_history.ref_notices(self._git, command.cwd, refs, lead)
        finally:
            for recording in begun:
                job.closing_notes[first_note:first_note] = self._recorder.end(
                    recording,
                    verdict.notices,
                    only_by_name=job.in_background,
                    # One that was ended for taking too much has not been idle.
                    stopped=bool(job.stop_reason) and not job.excess,
                    sealed=verdict.sealed,
                    in_doubt=verdict.in_doubt,
                )
        if note := self._too_big_note(job, locked):
            job.closing_notes.append(note)

    def _too_big_note(self, job: Job, names: dict[str, str]) -> str:
        if self._sandbox.locks_files:
            return too_big.likely_cause(self._ws, names, _tail(job), failed=bool(job.exit_code))
        is_news, self._told_at_risk = names != self._told_at_risk, names
        return too_big.risk_warning(names) if names and is_news else ""

    def _hints(self, job: Job, command: Command) -> Iterator[str]:
        if job.timed_out_after is not None and job.timed_out_after <= limits.MAX_TIMEOUT_SECONDS:
            longer = f"; a background job has {limits.JOB_SECONDS // 60} minutes"
            yield f"timeout_seconds goes up to {limits.MAX_TIMEOUT_SECONDS}" + (
                longer if self._waiter else ""
            )
        if job.exit_code and (names := self._programs.withheld_variables()):
            yield f"Keys never reach a command, even if granted: {join_limited(names)}"
        # Git reads wildcards itself.
        failed = job.exit_code and not job.stop_reason and not command.git
        if failed and (note := respelling.with_wildcards_expanded(command.argv, command.cwd)):
            yield note

    def _adjusted(self, job: Job, command: Command, program: Program) -> list[str]:
        """The arguments to run with, once the program is known."""
        name, *arguments = command.argv
        if program.note:
            job.closing_notes.append(program.note)
        is_pip_install = command.task[0] == "pip" and command.installs and not command.launches
        if is_pip_install and not program.in_virtualenv:
            who = (
                "The owner can make one with" if self._sandbox.level == "none" else "One is made by"
            )
            raise Refusal(
                "pip installs only into the project's own virtualenv, and this folder has none "
                f"that works. {who} `python3 -m venv .venv`."
            )
        # SwiftPM starts a Seatbelt sandbox of its own, which cannot be done from inside one.
        builds = name == "swift" and arguments[:1] in (["build"], ["test"], ["run"], ["package"])
        if builds and self._sandbox.level == "seatbelt":
            arguments.insert(1, "--disable-sandbox")
        # These two would first run `pub get`, which fails without the network.
        if (
            name == "flutter"
            and arguments[:1] in (["analyze"], ["test"])
            and not self._ws.settings.network
            and not {"--pub", "--no-pub"}.intersection(arguments)
        ):
            arguments.insert(1, "--no-pub")
            job.closing_notes.append("--no-pub was added, because the network is off")
        return arguments


def _tail(job: Job) -> str:
    """The end of the latest command's output."""
    stop = job.log.end()
    return job.log.before(stop, min(_TAIL_CHARS, stop - job.section_start) or 1)


def _not_yet(text: str) -> str:
    return f"`{printable(clip(text, 60))}` has not appeared yet"


def _ends_in_verdict(command: Command) -> bool:
    if command.git or not _ASKS_FOR_OUTPUT.isdisjoint(command.argv):
        return False
    program, *goals = command.task
    # `make docs` is known by its target, and a bare `make` by itself.
    names = goals if goals and program == "make" else command.task
    return command.installs or any(_ENDS_IN_VERDICT.search(Path(name).name) for name in names)
