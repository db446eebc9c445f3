"""Keep one tunnel open, whoever provides it, and know its true state."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Literal

from coding_kit.base.errors import Refusal
from coding_kit.base.messages import Message
from coding_kit.base.replies import clip, valid_unicode
from coding_kit.base.settings import parse_public_host

State = Literal["stopped", "connecting", "connected", "reconnecting", "failed"]
# Runs until the connection is lost for good. A Refusal means that trying again would not help.
Connect = Callable[["Tunnel"], Awaitable[None]]
# Runs when a tunnel first opens, before its name is served. A Refusal closes the tunnel.
Opening = Callable[[], Awaitable[None]]

FIRST_RETRY_SECONDS = 1.0
LONGEST_RETRY_SECONDS = 60.0
KEPT_ERRORS = 5

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Problem:
    time: float
    text: Message


class Tunnel:
    """`named` is told the public name each time it changes, and "" when there is none."""

    def __init__(self, named: Callable[[str], None]) -> None:
        self._named = named
        self._opening: Opening | None = None
        self._task: asyncio.Task[None] | None = None
        self.state: State = "stopped"
        self.host = ""
        self.problems: deque[Problem] = deque(maxlen=KEPT_ERRORS)

    @property
    def running(self) -> bool:
        return self.state not in ("stopped", "failed")

    def start(self, connect: Connect, opening: Opening) -> None:
        self.state, self._opening = "connecting", opening
        self.problems.clear()
        self._task = asyncio.create_task(self._keep_open(connect))

    async def stop(self) -> None:
        if task := self._task:
            self._task = None
            task.cancel()
            await asyncio.wait([task])
        self.state = "stopped"

    async def up(self, url: str) -> None:
        host = parse_public_host(url)
        if self._opening:
            await self._opening()
            self._opening = None
        self._name(host)
        self.state = "connected"

    def down(self) -> None:
        if self.state == "connected":
            self.state = "reconnecting"

    def fail(self, problem: Message) -> None:
        self.note(problem)
        self.state = "failed"

    def note(self, problem: Message) -> None:
        text = problem.with_texts(lambda said: clip(valid_unicode(" ".join(said.split())), 500))
        if self.problems and self.problems[0].text == text:
            self.problems.popleft()
        self.problems.appendleft(Problem(time.time(), text))

    def _name(self, host: str) -> None:
        if host != self.host:
            self.host = host
            self._named(host)

    async def _keep_open(self, connect: Connect) -> None:
        delay = FIRST_RETRY_SECONDS
        while True:
            began = time.monotonic()
            try:
                await connect(self)
            except Refusal as error:
                self.fail(error.message)
                return
            except Exception as error:
                _log.exception("The tunnel failed")
                self.note(Message("tunnel.internal", error=type(error).__name__))
            finally:
                self._name("")
            self.down()
            if time.monotonic() - began > 2 * LONGEST_RETRY_SECONDS:
                delay = FIRST_RETRY_SECONDS
            await asyncio.sleep(delay)
            delay = min(2 * delay, LONGEST_RETRY_SECONDS)
