"""Commands as jobs. Each has its own thread, so no cancelled call cuts its clean-up short."""

import asyncio
import os
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path

from coding_kit.base import limits
from coding_kit.base.errors import Refusal, refusing
from coding_kit.base.messages import Message, listed
from coding_kit.base.replies import Progress, clip, head_and_tail, printable
from coding_kit.processes.bounds import Bounds, Excess
from coding_kit.processes.job_registry import posted
from coding_kit.processes.log import Log
from coding_kit.processes.paging import Section, View
from coding_kit.processes.trees import ProcessTree, Spawner

PROGRESS_SECONDS = 5.0
FINISHED_JOBS = 100
FINISHED_LOG_BYTES = 4 * limits.JOB_OUTPUT_BYTES
_POLL_SECONDS = 0.25
_LOOK_SECONDS = 0.1
# After a measurement that took long, the next waits ten times as long, but no more than this.
_MOST_PAUSE_SECONDS = 1.0
# Only a process that escaped the tree can hold the pipe open this long.
_DRAIN_SECONDS = 5.0
_NOTES_CHARS = 5_000
_LEAST_OUTPUT_CHARS = 600
_SIGNAL_BASE = 128
_SIGNAL_NAMES = {_SIGNAL_BASE + each: each.name for each in signal.Signals}


def _event() -> "Future[None]":
    future: Future[None] = Future()
    # A running future cannot be cancelled by a call that gives up on it.
    future.set_running_or_notify_cancel()
    return future


class Job:
    def __init__(self, id: str, title: str, folder: Path, spawner: Spawner) -> None:
        self.id, self.title = id, printable(clip(title, 200))
        self.log = Log(folder)
        self.exit_code: int | None = None
        self.timed_out_after: float | None = None
        # What it took too much of, if it was ended for that.
        self.excess: Excess | None = None
        # Shown in every reply; and in a reply that reaches the end of a finished job's output.
        self.notes: list[str] = []
        self.closing_notes: list[str] = []
        # Whether a reply has gone out while it ran.
        self.in_background = False
        # Called for each such reply. It gives notes.
        self.while_running: Callable[[], list[str]] = list
        # Asks the owner to lift the refusal of one of its commands.
        self.ask: Callable[[Refusal], bool] | None = None
        # What the next command's output goes through, on its way to the log.
        self.rewrite: Callable[[Iterable[bytes]], Iterable[bytes]] = iter
        self._folder, self._spawner = folder, spawner
        self.created = time.time()
        self._begun, self._done = _event(), _event()
        self._error: Exception | None = None
        self._lock = threading.Lock()
        self._tree: ProcessTree | None = None
        self.stop_reason = self._late_stop = ""
        # If not 0, a reply shows at most so many of each command's last lines.
        self.tail = 0
        # Why a command after the first did not run, once those before it had passed.
        self.refused_command = ""
        # If set, the latest command's error output comes last, once this has rewritten it and the
        # exit code. It is also told whether there was other output.
        self.sift: Callable[[str, int, bool], tuple[str, int]] | None = None
        self._sections: list[Section] = []
        self._cursor, self._paging = 0, False

    @property
    def finished(self) -> bool:
        return self._done.done()

    def listening(self) -> dict[int, str]:
        """The ports and addresses at which it listens, unless it has a loopback of their own."""
        import psutil

        processes, ports = [], dict[int, str]()
        with suppress(psutil.Error):
            if tree := self._tree:
                processes = [top := psutil.Process(tree.top), *top.children(recursive=True)]
        for process in processes:
            with suppress(psutil.Error):
                sockets = process.net_connections("tcp")
                ports |= {
                    each.laddr.port: each.laddr.ip
                    for each in sockets
                    if each.status == psutil.CONN_LISTEN
                }
        return ports

    def latest_output(self, most: int) -> str:
        """The end of the latest command's."""
        start, stop = self._sections[-1].start, self.log.end()
        return self.log.before(stop, min(most, stop - start) or 1)

    def begin_command(self, title: str, ends_in_verdict: bool) -> bool:
        """From the job's own thread: whether the job goes on to another command."""
        with self._lock:
            if self._late_stop:
                return False
            self.exit_code = None
        title = printable(clip(title, 200))
        self._sections.append(Section(title, self.log.end(), ends_in_verdict))
        return True

    def run(
        self,
        argv: Sequence[str],
        cwd: Path,
        env: Mapping[str, str],
        seconds: float,
        bounds: Bounds,
        descriptors: Mapping[int, int],
    ) -> int:
        """From the job's own thread: run a process tree to its end, and give the exit code.

        Its output goes to the log, unless `descriptors` has another place for 1 or 2.
        """
        if self.stop_reason:
            self.exit_code = _SIGNAL_BASE + signal.SIGTERM
            return self.exit_code
        if self.sift:
            start = self.log.end()
            with tempfile.TemporaryFile() as file:
                code = self._run(argv, cwd, env, seconds, bounds, {2: file.fileno(), **descriptors})
                file.seek(0)
                errors = os.fsdecode(file.read(limits.JOB_OUTPUT_BYTES))
            errors, sifted = self.sift(errors, code, self.log.end() > start)
            self.log.write(os.fsencode(errors), final=True)
            code = code if self.stop_reason or code > _SIGNAL_BASE else sifted
        else:
            code = self._run(argv, cwd, env, seconds, bounds, descriptors)
        self.exit_code = code
        if self._sections and not self.stop_reason:
            self._sections[-1].exit_code = code
        return code

    def _run(
        self,
        argv: Sequence[str],
        cwd: Path,
        env: Mapping[str, str],
        seconds: float,
        bounds: Bounds,
        descriptors: Mapping[int, int],
    ) -> int:
        reader, writer = os.pipe()
        pump = threading.Thread(target=self._pump, args=(reader,), daemon=True)
        pump.start()
        try:
            with refusing(Message("running.start", program=printable(Path(argv[0]).name))):
                tree = self._spawner.start(argv, cwd, env, {1: writer, 2: writer, **descriptors})
        finally:
            os.close(writer)
        with self._lock:
            self._tree = tree
        try:
            if self.stop_reason:
                tree.end()
            self._begin()
            code = self._wait_for(tree, seconds, bounds)
        finally:
            tree.end()
            with self._lock:
                self._tree = None
        pump.join(_DRAIN_SECONDS)
        return code if code >= 0 else _SIGNAL_BASE - code

    def stop(self, reason: str = "stopped") -> None:
        """Begin to end the tree, or keep it from starting."""
        with self._lock:
            if self.exit_code is None:
                self.stop_reason = self.stop_reason or reason
            else:
                self._late_stop = reason
            if self._tree:
                self._tree.end()

    async def wait_for_start(self, seconds: float) -> None:
        await _wait(self._begun, seconds)

    async def wait(
        self, seconds: float, progress: Progress | None = None, until: str = "", start: int = 0
    ) -> bool:
        """Whether the job finished in time, or the log from `start` on held the text `until`."""
        began = told = time.monotonic()
        while True:
            if until:
                is_there, start = await asyncio.to_thread(self.log.find, until, start)
                if is_there:
                    return True
            left = began + seconds - time.monotonic()
            if self.finished or left <= 0:
                return self.finished
            await _wait(self._done, min(left, _LOOK_SECONDS if until else PROGRESS_SECONDS))
            now = time.monotonic()
            if progress and not self.finished and told + PROGRESS_SECONDS <= now < began + seconds:
                told = now
                # A client that has gone is no reason to end the job.
                with suppress(Exception):
                    await progress(now - began, f"{self.title} is running")

    def can_answer(self, offset: int | None, room: int = limits.COMMAND_REPLY_CHARS) -> bool:
        """Whether a reader who pages has a whole page waiting, or an offset to be refused."""
        if offset is None and not self._paging:
            return False
        start = self._cursor if offset is None else offset
        return not 0 <= self.log.end() - start <= min(room, limits.COMMAND_REPLY_CHARS)

    def announce(self) -> str:
        """The reply to a background start, which names the job even if it has ended already."""
        if self._error:
            raise self._error
        notes = _bracketed(self.notes + self.while_running())
        return "\n".join(filter(None, (f"running as job {self.id}", notes)))

    def report(
        self,
        offset: int | None = None,
        waiter: str = "wait_command",
        remark: str = "",
        room: int = limits.COMMAND_REPLY_CHARS,
    ) -> str:
        """The state, then the output since the last report or from `offset`, then the notes.

        `waiter` is the tool that fetches more, if there is one.
        """
        finished, stop = self.finished, self.log.end()
        if finished and self._error:
            raise self._error
        if offset is not None and offset > stop:
            raise Refusal.of("running.past_the_end", offset=offset, job=self.id, end=stop)
        self.in_background = self.in_background or not finished
        status = self._status() if finished else f"running as job {self.id}"
        current = self.notes if finished else self.notes + self.while_running()
        notes = _bracketed([*current, remark] if remark else current)
        all_notes = _bracketed(self.notes + self.closing_notes) if finished else notes
        budget = min(room, limits.COMMAND_REPLY_CHARS) - len(status) - len(all_notes) - 2
        budget = max(budget, _LEAST_OUTPUT_CHARS)
        start = self._cursor if offset is None else offset
        view = View(self.log, f"{waiter} job={self.id}" if waiter else "", self.tail)
        if offset is not None or self._paging:
            output, self._cursor = view.page(start, stop, budget)
        else:
            sections = self._sections[:] or [Section(self.title, 0)]
            output, self._cursor = view.of(sections, start, stop, budget), stop
        self._paging = self._cursor < stop
        parts = (status, output.rstrip("\n"), notes if self._paging else all_notes)
        return "\n".join(filter(None, parts))

    def _status(self) -> str:
        if self.refused_command:
            return self.refused_command
        if self.excess:
            several = len(self._sections) > 1
            return f"{f'`{self._sections[-1].title}` was ' * several}ended: {self.excess.cause}"
        if self.timed_out_after is not None:
            return f"timed out after {self.timed_out_after:g} s"
        reason = self.stop_reason or _SIGNAL_NAMES.get(self.exit_code or 0)
        status = f"exit code {self.exit_code}" + (f" ({reason})" if reason else "")
        if self.exit_code and len(self._sections) > 1:
            return f"{status} from `{self._sections[-1].title}`"
        return status

    def _begin(self) -> None:
        if not self._begun.done():
            self._begun.set_result(None)

    def _work(self, work: Callable[["Job"], None]) -> None:
        try:
            work(self)
        except Exception as error:
            self._error = error
        finally:
            self._done.set_result(None)
            self._begin()

    def _pump(self, reader: int) -> None:
        with open(reader, "rb", buffering=0) as pipe:
            for data in self.rewrite(iter(lambda: pipe.read(1 << 16), b"")):
                self.log.write(data)
        self.log.write(b"", final=True)

    def _wait_for(self, tree: ProcessTree, seconds: float, bounds: Bounds) -> int:
        deadline = time.monotonic() + seconds
        if (code := tree.wait(_LOOK_SECONDS)) is not None:
            return code
        # In a thread of its own, so that no reply waits for a measurement.
        threading.Thread(target=self._keep_in_bounds, args=(tree, bounds), daemon=True).start()
        # A command that ends at once never touches the state folder.
        if (code := tree.wait(_POLL_SECONDS)) is not None:
            return code
        with posted(self._folder, self.id, self.title, self.created) as stop_file:
            while code is None:
                if os.path.exists(stop_file):
                    self.stop("stopped by the owner")
                elif time.monotonic() >= deadline and not self.stop_reason:
                    self.timed_out_after = seconds
                    self.stop()
                code = tree.wait(_POLL_SECONDS)
        return code

    def _keep_in_bounds(self, tree: ProcessTree, bounds: Bounds) -> None:
        meter = tree.meter()
        while self._tree is tree:
            began = time.thread_time()
            excess = bounds.look(meter)
            with self._lock:
                if excess and self._tree is tree:
                    if self.stop_reason:
                        # It has been asked to end, and is still over.
                        tree.kill()
                    else:
                        self.excess, self.stop_reason = excess, "ended"
                        self.closing_notes.append(excess.way_out)
                        tree.end()
            pause = min(10 * (time.thread_time() - began), _MOST_PAUSE_SECONDS)
            time.sleep(_LOOK_SECONDS if excess else max(_LOOK_SECONDS, pause))


class Jobs:
    """One server's jobs. `folder` takes their logs and the list that other processes read."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._spawner = Spawner()
        self._jobs: dict[str, Job] = {}
        self._lock = threading.Lock()
        self._count = 0
        self._closed = False

    def start(self, title: str, work: Callable[[Job], None]) -> Job:
        """Call `work` in a new thread. What it raises comes out of the job's `report`."""
        with self._lock:
            if self._closed:
                raise Refusal.of("running.closing")
            running = [job for job in self._jobs.values() if not job.finished]
            if len(running) >= limits.COMMANDS_AT_ONCE:
                titles = [f"{job.id} ({clip(job.title, 40)})" for job in running]
                raise Refusal.of("running.too_many", n=len(running), jobs=listed(titles))
            self._forget_oldest()
            self._count += 1
            job = Job(f"j{self._count}", title, self._folder, self._spawner)
            threading.Thread(target=job._work, args=(work,), name=job.id, daemon=True).start()
            self._jobs[job.id] = job
        return job

    def all(self) -> list[Job]:
        """Oldest first."""
        with self._lock:
            return list(self._jobs.values())

    def find(self, id: str) -> Job:
        name = id.strip().lower()
        with self._lock:
            if job := self._jobs.get(f"j{name}" if name.isdigit() else name):
                return job
            latest, asked = list(self._jobs)[-10:], printable(clip(id, 40))
        if latest:
            raise Refusal.of("running.no_such_job", job=asked, latest=latest)
        raise Refusal.of("running.no_job_yet", job=asked)

    async def close(self) -> None:
        """End every job, and wait until each has finished its work."""
        with self._lock:
            self._closed = True
            jobs = list(self._jobs.values())
        for job in jobs:
            job.stop("stopped because the server closed this folder")
        for job in jobs:
            await _wait(job._done, None)
            job.log.close()
        self._spawner.close()

    def _forget_oldest(self) -> None:
        finished = [job for job in self._jobs.values() if job.finished]
        # The result of a background job may not have been read yet.
        finished.sort(key=lambda job: job.in_background)
        for job in finished[:-FINISHED_JOBS]:
            self._jobs.pop(job.id).log.close()
        excess = sum(job.log.disk_bytes for job in finished) - FINISHED_LOG_BYTES
        for job in finished:
            if excess > 0 and job.log.disk_bytes:
                excess -= job.log.disk_bytes
                job.log.close()


async def _wait(event: "Future[None]", seconds: float | None) -> None:
    waiter = asyncio.wrap_future(event)
    try:
        await asyncio.wait([waiter], timeout=seconds)
    finally:
        waiter.cancel()


def _bracketed(notes: Sequence[str]) -> str:
    return head_and_tail("\n".join(f"[{note}]" for note in dict.fromkeys(notes)), _NOTES_CHARS)
