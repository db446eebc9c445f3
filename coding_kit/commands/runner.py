"""run_command, wait_command and stop_command, from the approved commands to the reply."""

import asyncio
import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path

from coding_kit import grants
from coding_kit.base import limits
from coding_kit.base.errors import Refusal
from coding_kit.base.replies import Progress, clip, join_limited, printable
from coding_kit.commands import task_record, too_big
from coding_kit.commands.five_steps import FiveSteps, Log
from coding_kit.commands.recorder import Recorder
from coding_kit.journal.task_rows import TaskStart
from coding_kit.journal.tasks import Tasks
from coding_kit.processes.jobs import Job, Jobs
from coding_kit.programs.added_options import with_options
from coding_kit.programs.toolchains import Programs
from coding_kit.sandbox import lasting_tmp
from coding_kit.sandbox.closed_files import PassingOver
from coding_kit.sandbox.known_secrets import KnownSecrets
from coding_kit.sandbox.sandbox import Sandbox
from coding_kit.sandbox.scan import Request
from coding_kit.whitelist.plan import Command, Step
from coding_kit.workspace.project import Project

# A background job's reply waits this long at most for a refusal, such as a missing program.
_START_SECONDS = 5
_WAITER = "wait_command"
# In a program's or a task's name.
_TESTS = re.compile(
    r"(?<!la)test|(?<!in)spec|^(t|jest|mocha|pest|phpunit|tox|nox|check|ci)$", re.IGNORECASE
)
# Among its words: it tests too, but reports more than a verdict.
_ALSO_TESTS = {"--test", "coverage", "e2e"}
# Likewise: it tests or builds, so its end says all if it passes.
_ENDS_IN_VERDICT = re.compile(
    f"{_TESTS.pattern}|build|compile|assemble|verify|^(make|cmake|ninja|package)$", re.IGNORECASE
)
# Likewise: it may clear a build's output, or copy files into it.
_BUILDS = re.compile(f"{_ENDS_IN_VERDICT.pattern}|clean|^(dev|generate|export)", re.IGNORECASE)
_ASKS_FOR_OUTPUT = {"--help", "-h", "help", "--collect-only", "--co", "--list", "-list", "-s"}


class Commands:
    def __init__(
        self,
        project: Project,
        programs: Programs,
        sandbox: Sandbox,
        recorder: Recorder,
        tasks: Tasks,
        secrets: KnownSecrets,
        log: Log,
    ) -> None:
        self._tasks, self._secrets = tasks, secrets
        self._project, self._programs = project, programs
        self._sandbox, self._recorder = sandbox, recorder
        self._jobs = Jobs(project.state_dir)
        self._steps = FiveSteps(project, sandbox, recorder, log)

    @property
    def _waiter(self) -> str:
        """Without this tool, as under `--tools core`, a job's result could never be fetched."""
        return _WAITER if _WAITER in (self._project.settings.tools or [_WAITER]) else ""

    async def run(
        self,
        steps: Sequence[Step],
        *,
        timeout: float,
        progress: Progress,
        ask: Callable[[Refusal], bool] | None = None,
        spent: float = 0,
        background: bool = False,
        tail: int = 0,
        until: str = "",
        task: TaskStart | None = None,
        room: int = limits.COMMAND_REPLY_CHARS,
    ) -> str:
        is_job = background or bool(until)
        if is_job and not self._waiter:
            asked, most = "background" if background else "until", limits.MAX_TIMEOUT_SECONDS
            raise Refusal.of("running.no_waiter", argument=asked, most=most)
        if not self._waiter:
            timeout = min(timeout, limits.MAX_TIMEOUT_SECONDS)

        def work(job: Job) -> None:
            job.in_background |= background
            job.tail, job.ask = tail, ask
            self._work(job, steps, limits.JOB_SECONDS if is_job else timeout, task)

        job = self._jobs.start(" && ".join(step.title for step in steps), work)
        try:
            if background and not until:
                await job.wait_for_start(_START_SECONDS)
                return job.announce()
            left = max(limits.FOREGROUND_SECONDS - spent, min(spent, _START_SECONDS))
            seconds = left if self._waiter else math.inf
            in_time = await job.wait(seconds, progress, until)
        except asyncio.CancelledError:
            job.stop("cancelled")
            raise
        if in_time or job.finished:
            return job.report(waiter=self._waiter, room=room)
        rest = f"Its timeout of {timeout:g} s still applies; wait_command gives the rest"
        return job.report(remark=_not_yet(until) if until else rest, room=room)

    async def wait(
        self,
        job: str,
        *,
        seconds: float,
        offset: int | None,
        progress: Progress,
        until: str = "",
        room: int = limits.COMMAND_REPLY_CHARS,
    ) -> str:
        found = self._jobs.find(job)
        if found.can_answer(offset, room) or await found.wait(
            seconds, progress, until, offset or 0
        ):
            return found.report(offset, room=room)
        return found.report(offset, remark=_not_yet(until) if until else "", room=room)

    async def stop(self, job: str) -> str:
        found = self._jobs.find(job)
        found.stop()
        await found.wait(limits.FOREGROUND_SECONDS)
        return found.report()

    def running(self) -> list[str]:
        """The command lines that `close` would end."""
        return [job.title for job in self.jobs if not job.finished]

    @property
    def jobs(self) -> list[Job]:
        return self._jobs.all()

    async def close(self) -> None:
        """End every command, and record what each changed."""
        await self._jobs.close()

    def restart_notes(self) -> list[str]:
        """Once for each job that runs without something which a new command would get."""
        notes = []
        for id, scan in self._steps.running.copy().items():
            if cause := scan.why_outdated():
                self._steps.running.pop(id, None)
                notes.append(f"Job {id} started before {cause}, and needs a restart to get it")
        return notes

    def describe_sandbox(self) -> str:
        """Its level, and what no undo would bring back at that level."""
        described = self._sandbox.describe()
        if self._sandbox.choice.locks_files or self._sandbox.refusal():
            return described
        at_risk = self._recorder.estimate_too_big()
        return f"{described}. {too_big.risk_warning(at_risk)}" if at_risk else described

    def _work(
        self, job: Job, steps: Sequence[Step], seconds: float, task: TaskStart | None
    ) -> None:
        """In turn, until one fails or is refused."""
        left, prepared, has_run = [*steps], set[str](), False
        while left and not (has_run and (job.exit_code or job.stop_reason)):
            try:
                command = left[0].approve()
                if command.first and command.first.title not in prepared:
                    prepared.add(command.first.title)
                    left.insert(0, command.first)
                elif self._carry_out(job, left[0].title, command, seconds, task):
                    left, has_run = left[1:], True
                else:
                    break
            except Refusal as refusal:
                if job.ask and job.ask(refusal):
                    continue
                if not has_run:
                    raise
                # What has run is still reported.
                job.refused_command = f"{_quoted(left[0])} was refused: {refusal}"
                if refusal.wanted:
                    grants.add_request(self._project, refusal.wanted, refusal.reason)
                break
        if left:
            job.closing_notes.append(f"Not run: {join_limited([*map(_quoted, left)])}")

    def _carry_out(
        self, job: Job, title: str, command: Command, seconds: float, task: TaskStart | None
    ) -> bool:
        """One command, with its notes and its line in the task. False if the job was stopped."""
        project, request, notes = self._project, self._request(job, command), job.closing_notes
        if not job.begin_command(title, _ends_in_verdict(command)):
            return False
        exit_codes = self._programs.toolchains.walkers.get(request.task) if request.sight else None
        job.sift = passing = PassingOver(project, request.cwd, exit_codes) if exit_codes else None
        with lasting_tmp.in_use(project, notes) if request.shares_tmp else nullcontext():
            self._steps.carry_out(job, self._secrets.masked(title), request, seconds, task)
        notes += passing.notes() if passing else ()
        notes += self._hints(job, command)
        if task:
            ran = task_record.ran(job, title, command, project, self._secrets)
            self._tasks.add_command(task, ran)
        return True

    def _request(self, job: Job, command: Command) -> Request:
        program = self._programs.find(command.argv[0], command.cwd)
        settings, level = self._project.settings, self._sandbox.level
        job.closing_notes += filter(None, (program.note, *command.notes))
        argv, called = [str(program.path), *command.argv[1:]], " ".join(command.argv[:2])
        toolchains = self._programs.toolchains
        if level == "seatbelt":
            added = toolchains.added_in_seatbelt
            argv[1:] = with_options(command.argv, added, launches=command.launches)[1:]
        option = None if settings.network else toolchains.added_offline.get(called)
        if option and not {option, option.replace("--no-", "--")} & {*argv}:
            argv.insert(2, option)
            job.closing_notes.append(f"{option} was added, because the network is off")
        network = settings.network or (settings.grants.installs and command.installs)
        env = self._programs.environment(program.folders, program.virtualenv, network)
        if (command.launches and not command.installs) or (not network and level != "none"):
            env = {**toolchains.offline_settings, **env}
        names = [Path(name).name for name in command.task]
        tests = any(map(_TESTS.search, names)) or not _ALSO_TESTS.isdisjoint(command.argv)
        return Request(
            argv,
            command.cwd,
            env,
            command.variables,
            command.git,
            command.task[0],
            network=network,
            installs=command.installs,
            tests=tests and not command.installs,
            builds=any(map(_BUILDS.search, names)),
            ends_in_verdict=_ends_in_verdict(command),
            sight=command.sight,
            shares_tmp=level == "full" and not command.git,
        )

    def _hints(self, job: Job, command: Command) -> Iterator[str]:
        if job.timed_out_after is not None and job.timed_out_after <= limits.MAX_TIMEOUT_SECONDS:
            most = f"timeout_seconds goes up to {limits.MAX_TIMEOUT_SECONDS}"
            longer = f"; a background job has {limits.JOB_SECONDS // 60} minutes"
            yield most + longer if self._waiter else most
        if job.exit_code and (names := self._programs.withheld_variables()):
            yield f"Keys never reach a command, even if granted: {join_limited(names)}"
        if job.exit_code and command.lacks:
            yield grants.offer(self._project, command.lacks.reason, command.lacks.wanted)


def _quoted(step: Step) -> str:
    return f"`{clip(step.title, 60)}`"


def _not_yet(text: str) -> str:
    return f"`{printable(clip(text, 60))}` has not appeared yet"


def _ends_in_verdict(command: Command) -> bool:
    if command.git or not _ASKS_FOR_OUTPUT.isdisjoint(command.argv):
        return False
    program, *goals = command.task
    # `make docs` is known by its target, and a bare `make` by itself.
    names = goals if goals and program == "make" else command.task
    return command.installs or any(_ENDS_IN_VERDICT.search(Path(name).name) for name in names)
