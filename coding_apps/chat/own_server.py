"""The model's server, in this process, so that its jobs, changes and sandbox are typed values.

Every call passes the same gate as any client's. Commands get their variables from the settings,
which hold none of the chat's keys.
"""

import asyncio
import base64
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import mcp_coding_agent
from coding_apps.chat.conversation import Image, names_job
from coding_kit.base import limits
from coding_kit.base.errors import Refusal
from coding_kit.base.settings import Settings
from coding_kit.journal.changes import Change
from coding_kit.overview.overview import describe_briefly
from coding_kit.processes.jobs import Job
from coding_kit.server.call import Call
from coding_kit.server.gate import Reply
from coding_kit.server.parts import Parts

# At the level `reduced`, a command can still rewrite .git and read hidden files.
CONFINING = ("full", "seatbelt", "container")

_WATCH_SECONDS = 0.25
_WATCHED_CHARS = 4_000


class OwnServer:
    def __init__(self, settings: Settings) -> None:
        self.gate = mcp_coding_agent.open_gate(settings)
        # Those that the turn under way started or waited for.
        self._jobs_of_turn: list[Job] = []
        self._has_run_commands = False

    @property
    def parts(self) -> Parts:
        return self.gate.parts

    async def close(self) -> None:
        await self.gate.close()

    async def call(
        self, name: str, arguments: Mapping[str, Any], room: int = limits.PAGE_CHARS
    ) -> Reply:
        return await self.gate.call(name, arguments, Call(room=room))

    async def overview(self) -> tuple[str, str]:
        """In full and in short, without the project's notes, which have a section of their own."""
        gate = self.gate

        def describe(parts: Parts) -> tuple[str, str]:
            toolchains = [*mcp_coding_agent.TOOLCHAINS.values()] if gate.may_run else []
            return (
                mcp_coding_agent.describe_workspace(parts, gate, with_notes=False),
                describe_briefly(parts.workspace, parts.finder, gate.describe_access(), toolchains),
            )

        try:
            return await self.gate.query("workspace_info", "", describe)
        except Refusal:
            return "", ""

    async def sandbox_level(self) -> str:
        """What the next command would run at."""
        try:
            await self.gate.follow_policy()
            if "run_command" not in self.gate.tools:
                return "unknown"
            return await asyncio.to_thread(lambda: self.parts.sandbox.level)
        except Refusal:
            return "unknown"

    def take_changes(self) -> list[tuple[int, float]]:
        """The number and time of each change made here since the last time."""
        made = self.parts.journal.made_here
        return [made.popleft() for _ in range(len(made))]

    async def changes(self, ids: Sequence[str]) -> list[Change]:
        return [await asyncio.to_thread(self.parts.journal.find, id) for id in ids]

    # ── Jobs ──

    @property
    def jobs(self) -> list[Job]:
        return self.parts.commands.jobs if self._has_run_commands else []

    @property
    def running(self) -> list[Job]:
        return [job for job in self.jobs if not job.finished]

    async def call_watching(
        self,
        name: str,
        arguments: Mapping[str, Any],
        show: Callable[[str], None],
        context: Call | None = None,
    ) -> tuple[Reply, Job | None]:
        """Also gives the call's last job. `show` gets the end of its output as that changes."""
        self._has_run_commands = True
        earlier = self.jobs

        def own_jobs() -> list[Job]:
            return [j for j in self.jobs if j not in earlier or names_job(arguments, j.id)]

        async def watch() -> None:
            shown = ""
            while True:
                await asyncio.sleep(_WATCH_SECONDS)
                latest = "".join(_last_lines(job) for job in own_jobs()[-1:])
                if latest != shown:
                    show(shown := latest)

        watching = asyncio.create_task(watch())
        try:
            reply = await self.gate.call(name, arguments, context or Call())
        finally:
            watching.cancel()
            self._jobs_of_turn += own_jobs()
        return reply, next(reversed(own_jobs()), None)

    def begin_turn(self) -> None:
        self._jobs_of_turn = []

    async def stop(self, *, whole_chat: bool) -> list[Job]:
        """End the turn's jobs, or all, and wait until what they changed is recorded."""
        jobs = [job for job in self.running if whole_chat or job in self._jobs_of_turn]
        for job in jobs:
            job.stop("stopped by the owner")
        await asyncio.gather(*(job.wait(limits.FOREGROUND_SECONDS) for job in jobs))
        return jobs


def images_of(reply: Reply) -> list[Image]:
    image = reply.image
    return [Image(image.media_type, base64.b64encode(image.data).decode())] if image else []


def _last_lines(job: Job) -> str:
    text = job.log.peek(_WATCHED_CHARS)
    # The cut may have split a key, whose rest would not be recognised.
    return text.partition("\n")[2] if len(text) == _WATCHED_CHARS else text
