"""The views with no screen: one prompt and its answer, or JSON Lines in both directions."""

import argparse
import asyncio
import json
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from pydantic import TypeAdapter, ValidationError

from coding_apps.chat import display
from coding_apps.chat.events import (
    Approval,
    Decision,
    Event,
    Invalid,
    MissionProgress,
    Notice,
    Result,
    Retry,
    ToolCall,
    ToolResult,
)
from coding_apps.chat.keys import Keys
from coding_apps.chat.mentions import Attachment
from coding_apps.chat.options import Options
from coding_apps.chat.session import Session
from coding_apps.chat.store import Store
from coding_apps.chat.tracing import traced
from coding_kit.base.replies import count
from coding_kit.base.settings import PROGRAM

_EXIT_CODES = {
    "ok": 0,
    "error": 1,
    "max_iterations": 2,
    "quota": 3,
    "incomplete": 4,
    "no_progress": 5,
    "interrupted": 130,
}
_INPUTS = (
    'Each line is {"type": "prompt", "text": TEXT}, {"type": "interrupt"}, {"type": "status"} or '
    '{"type": "approval", "id": ID, "approved": true or false}.'
)
_ATTACHMENTS = (
    "attachments is a list of objects, each with a path or a text, and perhaps start_line and "
    "end_line, which count from 1."
)


def write_json(event: Event) -> None:
    print(json.dumps(event.as_json()), flush=True)


def _print_status(text: str) -> None:
    print(display.plain(text), file=sys.stderr, flush=True)


def _progress(event: Event) -> None:
    if isinstance(event, ToolCall):
        _print_status(f"· {event.name} {event.subject}")
    elif isinstance(event, ToolResult) and event.is_error:
        _print_status(
            "  declined" if event.declined else "  " + event.text.partition("\n")[0][:200]
        )
    elif isinstance(event, Retry):
        _print_status(display.retry_line(event))
    elif isinstance(event, Notice):
        _print_status(event.text)
    elif isinstance(event, MissionProgress) and event.state != "incomplete":
        _print_status(display.mission_line(event))


def _until_signalled(work: Coroutine[Any, Any, Result]) -> Result:
    """A signal cancels the work, which then closes its servers as on any other exit."""

    async def supervise() -> Result:
        loop, task = asyncio.get_running_loop(), asyncio.create_task(work)
        for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"):
            if (number := getattr(signal, name, None)) and signal.getsignal(
                number
            ) != signal.SIG_IGN:
                signal.signal(number, lambda *_: loop.call_soon_threadsafe(task.cancel))
        await asyncio.wait([task])
        return Result("interrupted", error="Interrupted.") if task.cancelled() else task.result()

    return asyncio.run(supervise())


def one_prompt(
    options: Options, keys: Keys, store: Store, prompt: str, piped: str, *, as_json: bool
) -> int:
    async def work() -> Result:
        async with Session(options, keys, store, _progress, None) as session:
            return await session.submit(prompt, piped)

    result = _until_signalled(work())
    if as_json:
        write_json(result)
    elif result.status != "ok":
        _print_status(f"{PROGRAM}: {display.error_line(result, '--model or --profile')}")
    elif result.text:
        print(display.plain(result.text))
    if declined := result.usage.declined_calls:
        _print_status(
            f"{count(declined, 'call')} needed approval and did not run. See --approval-mode."
        )
    return _EXIT_CODES[result.status]


@dataclass
class _Prompt:
    text: str
    attachments: Sequence[Attachment] = ()
    asks_for_grants: bool = False
    is_interrupted: bool = False


class _Driver:
    """Takes an editor's lines. Prompts wait their turn; approvals and interrupts act at once."""

    def __init__(
        self, options: Options, keys: Keys, store: Store, *, trace: bool, exit_with_stdin: bool
    ) -> None:
        self._keys, self._traces, self._exits_with_stdin = keys, trace, exit_with_stdin
        self._prompts: deque[_Prompt] = deque()
        self._arrived = asyncio.Event()
        self._answering: set[asyncio.Task[None]] = set()
        self._session = Session(options, keys, store, self._write, self._ask)
        self._waiting: dict[str, asyncio.Future[Decision | None]] = {}
        self._ended = False

    def add(self, prompt: _Prompt) -> None:
        self._prompts.append(prompt)
        self._arrived.set()

    def _write(self, event: Event) -> None:
        try:
            self._trace("<", event.as_json())
            write_json(event)
        except OSError:
            # The editor has gone, and the turn must still stop its commands and be saved.
            if not self._exits_with_stdin:
                raise

    def _trace(self, direction: str, message: object) -> None:
        if self._traces:
            print(direction, traced(message, self._keys), file=sys.stderr, flush=True)

    async def run(self) -> Result:
        loop, result = asyncio.get_running_loop(), Result()
        started, work = threading.Event(), asyncio.current_task()
        assert work

        def hand_over(line: bytes | None) -> None:
            action: Callable[[], object]
            if line is None and self._exits_with_stdin:
                action = work.cancel
            else:
                started.wait()
                action = partial(self._take, line)
            with suppress(RuntimeError):
                loop.call_soon_threadsafe(action)

        threading.Thread(target=_read_lines, args=[hand_over], daemon=True).start()
        async with self._session as session:
            started.set()
            while self._prompts or not self._ended:
                if self._prompts:
                    result = await self._submit(session, self._prompts.popleft())
                else:
                    self._arrived.clear()
                    await self._arrived.wait()
            await asyncio.gather(*self._answering)
        return result

    async def _submit(self, session: Session, prompt: _Prompt) -> Result:
        if prompt.is_interrupted:
            result = Result("interrupted", error="Interrupted.", model=session.profile.model)
            self._write(result)
            return result
        session.approvals.asks_for_grants = prompt.asks_for_grants
        return await session.submit(prompt.text, attachments=prompt.attachments)

    def _interrupt(self) -> None:
        """One that comes right behind its prompt arrives before the turn has begun."""
        if self._session.is_busy:
            self._session.interrupt()
        elif self._prompts:
            self._prompts[0].is_interrupted = True

    async def _report_status(self) -> None:
        self._session.emit(await self._session.status())

    async def _ask(self, approval: Approval) -> Decision | None:
        if self._ended:
            return None
        self._waiting[approval.id] = asyncio.get_running_loop().create_future()
        try:
            self._write(approval)
            return await self._waiting[approval.id]
        finally:
            self._waiting.clear()

    def _answer(self, id: str, decision: Decision | None) -> None:
        if (waiting := self._waiting.get(id)) and not waiting.done():
            waiting.set_result(decision)
        elif decision:
            self._write(Invalid("No approval with that id is waiting."))

    def _take(self, line: bytes | None) -> None:
        if line is None:
            self._ended = True
            self._arrived.set()
            for id in self._waiting:
                self._answer(id, None)
            return
        try:
            given = json.loads(line)
        except (ValueError, RecursionError):
            given = None
        self._trace(">", given)
        match given:
            case {"type": "prompt", "text": str(text)} if text.strip():
                attachments = _attachments(given.get("attachments") or [])
                if attachments is None:
                    self._write(Invalid(_ATTACHMENTS))
                else:
                    self.add(_Prompt(text, attachments, given.get("ask_grants") is True))
            case {"type": "status"}:
                self._answering.add(task := asyncio.create_task(self._report_status()))
                task.add_done_callback(self._answering.discard)
            case {"type": "approval", "id": str(id), "approved": bool(approved)}:
                self._answer(id, Decision(approved, str(given.get("reason") or "")))
            case {"type": "interrupt"}:
                self._interrupt()
            case _:
                self._write(Invalid(_INPUTS))


def _attachments(given: object) -> list[Attachment] | None:
    try:
        attachments = TypeAdapter(list[Attachment]).validate_python(given)
    except ValidationError:
        return None
    is_valid = all(
        (one.path or one.text) and min(one.start_line, one.end_line) >= 0 for one in attachments
    )
    return attachments if is_valid else None


def _read_lines(take: Callable[[bytes | None], None]) -> None:
    """Hand over each line of stdin, then None. A buffered read would hold a lock at exit."""
    rest = b""
    with suppress(OSError):
        while block := os.read(0, 1 << 20):
            *lines, rest = (rest + block).split(b"\n")
            for line in filter(bytes.strip, lines):
                take(line)
    if rest.strip():
        take(rest)
    take(None)


def driven(options: Options, keys: Keys, store: Store, flags: argparse.Namespace) -> int:
    driver = _Driver(options, keys, store, trace=flags.trace, exit_with_stdin=flags.exit_with_stdin)
    if flags.prompt:
        driver.add(_Prompt(flags.prompt))
    return _EXIT_CODES[_until_signalled(driver.run()).status]
