"""One project's open question to the owner. It outlasts the call that raised it."""

import asyncio
import math
import secrets
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from coding_kit import grants
from coding_kit.base import limits
from coding_kit.base.errors import Refusal
from coding_kit.base.grant import Grant
from coding_kit.base.stores import private_folder
from coding_kit.workspace.project import Project

if TYPE_CHECKING:
    from filelock import BaseFileLock

Outcome = Literal["allowed", "declined", "unanswered"]
# Shows the question, and gives the answer or None. Cancelling it takes the question away.
Show = Callable[[], Coroutine[Any, Any, bool | None]]

_LOOK_SECONDS = 0.5


@dataclass
class Question:
    grant: Grant
    # Raises Refusal if a yes could not be stored.
    outcome: "asyncio.Task[Outcome]"
    # Without a `Show`, the question travels in a reply, and a later call answers it by this key.
    key: str
    answer: "asyncio.Future[bool | None]"
    sent: float = -math.inf


class Questions:
    """Lives on the event loop."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self.latest: Question | None = None
        self._is_closed = False

    async def put(self, grant: Grant, show: Show | None, deadline: float) -> Question | Outcome:
        """Waits until no server shows another question, which may settle this one."""
        while not self._is_closed:
            if settled := await asyncio.to_thread(self._settled, grant):
                return settled
            if self.latest and self.latest.grant == grant and not self.latest.outcome.done():
                return self.latest
            if turn := self._take_turn():
                if settled := self._settled(grant):
                    turn.release()
                    return settled
                answer = asyncio.ensure_future(show() if show else asyncio.Future[bool | None]())
                outcome = asyncio.create_task(self._see_through(grant, answer))
                outcome.add_done_callback(lambda _: turn.release())
                self.latest = Question(grant, outcome, "" if show else secrets.token_hex(8), answer)
                return self.latest
            if time.monotonic() + _LOOK_SECONDS > deadline:
                break
            await asyncio.sleep(_LOOK_SECONDS)
        return "unanswered"

    async def close(self) -> None:
        self._is_closed = True
        if self.latest:
            self.latest.answer.cancel()
            await asyncio.wait([self.latest.outcome])

    def _take_turn(self) -> "BaseFileLock | None":
        """The system drops the lock with the process, so a killed server blocks nothing."""
        from filelock import FileLock, Timeout

        folder = private_folder(self._project.settings.state_dir)
        lock = FileLock(folder / "question.lock", timeout=0, mode=0o600, thread_local=False)
        with suppress(Timeout):
            if not self._is_closed:
                lock.acquire()
                return lock
        return None

    def _settled(self, grant: Grant) -> Outcome | None:
        # The owner may be in the middle of editing the config file.
        with suppress(Refusal):
            if any(grants.covers(had.grant, grant) for had in grants.granted(self._project)):
                return "allowed"
        return "declined" if grants.is_declined(self._project, grant) else None

    async def _see_through(self, grant: Grant, answer: "asyncio.Future[bool | None]") -> Outcome:
        ends = time.monotonic() + limits.QUESTION_SECONDS
        try:
            while not answer.done() and time.monotonic() < ends:
                await asyncio.wait([answer], timeout=2 * _LOOK_SECONDS)
                # The panel and `allow` answer it too.
                if not answer.done() and (settled := await asyncio.to_thread(self._settled, grant)):
                    return settled
        finally:
            answer.cancel()
            await asyncio.wait([answer])
        if answer.cancelled() or answer.result() is None:
            return "unanswered"
        if answer.result():
            await asyncio.to_thread(grants.grant, self._project, grant)
            return "allowed"
        await asyncio.to_thread(grants.decline, self._project, grant)
        return "declined"
