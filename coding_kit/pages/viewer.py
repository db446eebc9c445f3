"""One call of `view_page`, and the browser's life between calls."""

import asyncio
import functools
import os
import socket
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path

from coding_kit.base import hosts, limits
from coding_kit.base.errors import Refusal, cause
from coding_kit.base.replies import Image, WithImage
from coding_kit.base.tables import BrowserTables
from coding_kit.finding.finder import Finder
from coding_kit.pages import addresses, browser, report, steps
from coding_kit.pages.browser import Browser, Declined
from coding_kit.pages.events import Events
from coding_kit.pages.files import Files, Guard
from coding_kit.pages.reach import Reach
from coding_kit.pages.report import Report, Visit
from coding_kit.pages.tab import CutOff, Missed, Tab
from coding_kit.processes.jobs import Job
from coding_kit.programs.toolchains import Programs
from coding_kit.sandbox.sandbox import Sandbox
from coding_kit.workspace.project import Project


class Viewer:
    """Calls take turns, so whatever the browser dials belongs to the one that runs."""

    def __init__(
        self,
        project: Project,
        programs: Programs,
        sandbox: Sandbox,
        finder: Finder,
        tables: BrowserTables,
        jobs: Callable[[], list[Job]],
    ) -> None:
        self._project, self._sandbox, self._finder, self._jobs = project, sandbox, finder, jobs
        self.start = functools.partial(
            browser.start, project, programs, sandbox, tables, self._dial
        )
        self._turn = threading.Lock()
        self._browser: Browser | None = None
        # The browser's name for one set of cookies, and the jobs that they last for.
        self._context, self._served_by = "", set[Job]()
        self._tab: Tab | None = None
        self._reach: Reach | None = None
        self._origin = "http://localhost"
        self._idle_timer: threading.Timer | None = None
        self._is_closed = False

    async def view(
        self, url: str, typed: Sequence[str], width: int, screenshot: bool, guard: Guard
    ) -> str | WithImage:
        events = Events()
        try:
            return await asyncio.to_thread(self._view, url, typed, width, screenshot, guard, events)
        except asyncio.CancelledError:
            # Or the thread would go on clicking.
            events.cut_off = "cancel"
            raise

    def _view(
        self,
        url: str,
        typed: Sequence[str],
        width: int,
        screenshot: bool,
        guard: Guard,
        events: Events,
    ) -> str | WithImage:
        deadline = time.monotonic() + limits.VIEW_SECONDS
        if len(typed) > limits.VIEW_STEPS:
            raise Refusal.of("page.too_many_steps", n=len(typed), most=limits.VIEW_STEPS)
        parsed = [steps.parse(each) for each in typed if each.strip()]
        running = [job for job in self._jobs() if not job.finished]
        reach = Reach(self._project, self._sandbox, running)
        url = self._address(addresses.parse(url), reach, guard, bool(running))
        if not self._turn.acquire(
            timeout=max(0, deadline - time.monotonic() - limits.HANG_SECONDS)
        ):
            raise Refusal.of("page.busy")
        try:
            with closing(reach):
                self._reach, tab = reach, self._ready_tab(running)
                tab.begin(events, deadline)
                return self._visit(tab, Visit(url, width, events), parsed, screenshot, reach, guard)
        finally:
            self._reach = None
            # The reply need not wait for that.
            threading.Thread(target=self._end_turn, daemon=True).start()

    def _end_turn(self) -> None:
        try:
            self._rest()
        finally:
            self._turn.release()

    def close(self) -> None:
        self._is_closed = True
        self._rest()

    def _address(
        self, meant: str | addresses.File, reach: Reach, guard: Guard, has_jobs: bool
    ) -> str:
        if isinstance(meant, str):
            host, port = addresses.endpoint(meant)
            if addresses.is_loopback(host):
                reach.await_port(port)
                self._origin = addresses.origin(meant)
            return meant
        # As in `/login`.
        if has_jobs and meant.path.startswith("/") and not self._is_html_file(meant.path):
            last = addresses.endpoint(self._origin)[1]
            port = reach.await_port(None, or_else=last)
            # Cookies go by the host's spelling.
            self._origin = self._origin if port == last else f"http://localhost:{port}"
            return self._origin + meant.path + meant.rest
        reach.files = Files(self._project, guard, meant)
        return reach.files.url

    def _is_html_file(self, path: str) -> bool:
        is_html = path.lower().endswith((".html", ".htm")) and "\0" not in path
        return is_html and bool(self._project.holding(Path(os.path.realpath(path))))

    def _visit(
        self,
        tab: Tab,
        visit: Visit,
        parsed: Sequence[steps.Step],
        screenshot: bool,
        reach: Reach,
        guard: Guard,
    ) -> str | WithImage:
        missed, image = None, None
        with suppress(CutOff):
            tab.load(visit.url, visit.width)
            _refuse_closed(visit, reach)
            try:
                for visit.events.step, step in enumerate(parsed, 1):
                    tab.take(step)
            except Missed as error:
                missed = error
            image = _read(tab, visit, screenshot and not missed)
        names = functools.cache(self._finder.file_names)
        written = Report(self._project, visit, reach, names, guard)
        text = written.text()
        if missed:
            number = visit.events.step
            quote = "\n".join([*written.quoted(missed.there), "The page now:", text])
            step_text = self._project.masked(str(parsed[number - 1]))
            raise Refusal.of(f"page.step_{missed.problem}", n=number, step=step_text, quote=quote)
        if image and self._project.masked(visit.drawn) != visit.drawn:
            return (
                f"{text}\n[No screenshot, since the page shows a secret, which no image can mask]"
            )
        return WithImage(text, image) if image else text

    def _ready_tab(self, running: list[Job]) -> Tab:
        if self._is_closed:
            raise Refusal.of("running.closing")
        if not self._browser or self._browser.has_ended:
            self._stop()
            self._browser = self.start()
        # Or it would pass for what a killed server left behind.
        with suppress(OSError):
            os.utime(self._browser.profile.parent)
        if self._served_by and self._served_by.isdisjoint(running):
            self._close_tab()
            self._browser.call("Target.disposeBrowserContext", browserContextId=self._context)
            self._context, self._served_by = "", set()
        self._served_by.update(running)
        self._context = self._context or self._browser.new_context()
        self._tab = self._tab or Tab(self._browser, self._context)
        return self._tab

    def _dial(self, host: str, port: int) -> socket.socket:
        if not (reach := self._reach):
            raise ConnectionRefusedError
        return reach.dial(host, port)

    def _rest(self) -> None:
        if self._idle_timer:
            self._idle_timer.cancel()
        if self._is_closed:
            return self._stop()
        with suppress(Refusal, Declined):
            if self._tab and not self._tab.leave():
                self._close_tab()
        self._idle_timer = threading.Timer(limits.BROWSER_IDLE_SECONDS, self._stop_if_idle)
        self._idle_timer.daemon = True
        self._idle_timer.start()
        return None

    def _stop_if_idle(self) -> None:
        """While a job lasts, so do its cookies."""
        if self._turn.acquire(blocking=False):
            try:
                self._stop() if all(job.finished for job in self._served_by) else self._rest()
            finally:
                self._turn.release()

    def _close_tab(self) -> None:
        tab, self._tab = self._tab, None
        if tab:
            tab.close()

    def _stop(self) -> None:
        ended, self._browser, self._tab = self._browser, None, None
        self._context, self._served_by = "", set()
        if ended:
            ended.close()


def _refuse_closed(visit: Visit, reach: Reach) -> None:
    """If the page itself did not come, there is nothing to report."""
    endpoint = addresses.endpoint(visit.url)
    if refusal := reach.refused.get(endpoint):
        raise refusal
    if (page := visit.events.page) and page.error and addresses.endpoint(page.url) == endpoint:
        error = reach.unreachable.get(endpoint)
        raise Refusal.of(
            "page.no_answer",
            host=hosts.joined(*endpoint),
            why=cause(error) if error else page.error,
        )


def _read(tab: Tab, visit: Visit, screenshot: bool) -> Image | None:
    outline = tab.outline()
    # The browser's own page for one that did not come.
    visit.outline = None if outline["url"].startswith("chrome-error:") else outline
    events = visit.events
    events.end()
    answered = [each for each in events.failed if each.status and each.type in ("XHR", "Fetch")]
    visit.bodies = {each.id: tab.body(each.id) for each in answered[: report.MOST_ROWS]}
    if stacks := [each.frames for each in report.shown_problems(events)]:
        visit.places = tab.places(stacks)
    if not screenshot:
        return None
    before, image = tab.drawn_text(), tab.screenshot()
    visit.drawn = "\n".join([before, tab.drawn_text()])
    return image
