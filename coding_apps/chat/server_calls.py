"""A model's call of our own server: its approval, a mission's limits, live output and grants."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace

from coding_apps.chat import previews
from coding_apps.chat.approvals import Approvals
from coding_apps.chat.conversation import Call
from coding_apps.chat.events import Approval, Emit, ToolOutput
from coding_apps.chat.missions.tracker import Missions
from coding_apps.chat.own_server import CONFINING, OwnServer
from coding_kit.base.errors import Refusal
from coding_kit.base.grant import Grant
from coding_kit.journal.changes import Step
from coding_kit.journal.holding import Held
from coding_kit.server.call import Call as Context
from coding_kit.server.gate import Reply, find_tool

_START_A_LANGUAGE_SERVER = ("references", "check")


@dataclass
class ServerCall:
    call: Call
    server: OwnServer
    approvals: Approvals
    missions: Missions
    emit: Emit
    # Returns on a yes, and raises on a no.
    approve: Callable[[Approval], Awaitable[None]]
    # The characters that a page of the reply may fill.
    room: int
    # Of a command that has ended.
    exit_code: int | None = None

    def __post_init__(self) -> None:
        self._tool = find_tool(self.server.gate.tools, self.call.name)
        self._approved: list[list[Step]] = []
        # About a command whose edits come first. It is asked with their diff.
        self._command_question: Approval | None = None

    async def run(self) -> Reply:
        if self.missions.is_read_only:
            self._refuse_language_server()
        if self._tool.needs == "run" and not self._tool.read_only:
            await self._approve_command()
        elif self.call.name == "rename_symbol":
            await self._approve_language_server()
        granted: set[Grant] = set()
        while True:
            began = time.time()
            reply = await self._attempt()
            if self.missions.is_read_only:
                return reply
            project = self.server.parts.workspace
            made, notes = await self.approvals.offer_grants(self.call.id, project, began)
            # A command that has run is never repeated unasked.
            if notes or not reply.is_error or granted.issuperset(made):
                notes += [f"The user has now allowed {grant}." for grant in made]
                text = "\n".join([reply.text, *(f"[{note}]" for note in notes)])
                return replace(reply, text=text)
            granted.update(made)

    async def _approve_command(self) -> None:
        call, mode = self.call, self.approvals.mode
        if mode == "yolo":
            return
        if call.name != "run_command":
            if mode == "review":
                shown = previews.of_arguments(call.arguments)
                await self.approve(Approval(call.id, call.name, "text", shown))
            return
        warning = await self._sandbox_warning()
        if warning or mode == "review":
            checked = self._tool.bind(call.arguments)[0]
            shown = previews.of_commands(checked)
            question = Approval(call.id, call.name, "command", shown, warning)
            if checked.get("edits"):
                self._command_question = question
            else:
                await self.approve(question)

    async def _sandbox_warning(self) -> str:
        level = await self.server.sandbox_level()
        return "" if level in CONFINING else f"Not fully sandboxed (level: {level})."

    async def _approve_language_server(self) -> None:
        """It starts before there is a diff to show."""
        call = self.call
        if warning := await self._sandbox_warning():
            warning += " Its language server may run the project's build scripts."
            shown = previews.of_arguments(call.arguments)
            await self.approve(Approval(call.id, call.name, "text", shown, warning))

    def _refuse_language_server(self) -> None:
        checked = self._tool.bind(self.call.arguments)[0]
        for name in _START_A_LANGUAGE_SERVER:
            if checked.get(name):
                raise Refusal(
                    f"{name} starts a language server, and this mission runs no program. The call "
                    "works without it."
                )

    async def _attempt(self) -> Reply:
        """The tool runs up to its write, so what would fail anyway costs nobody a question.

        If a file changes while the question waits, it is asked again, unless the diff is the same.
        """
        call = self.call
        # Otherwise `check` could run the project's code unconfined, and unasked.
        may_run = self.approvals.mode == "yolo" or call.name == "rename_symbol"
        may_run = may_run and not self.missions.is_read_only
        context = Context(approval=self._may_write, may_run=may_run, room=self.room)
        agreed = None
        while True:
            reply = await self._called(context)
            if not isinstance(held := reply.refusal, Held):
                return reply
            self.missions.refuse_other_files(held.steps)
            shown = await asyncio.to_thread(previews.of_change, call.name, held)
            paths = sorted({name for step in held.steps for name in step.names})
            question = Approval(call.id, call.name, "diff", shown, paths=paths)
            if command := self._command_question:
                both = f"{command.preview}\n\nAfter this change:\n{shown}"
                question = replace(command, preview=both, paths=paths)
            lines = previews.changed_lines(held)
            if not lines or lines != agreed:
                await self.approve(question)
            agreed = lines
            self._approved.append(list(held.steps))

    async def _called(self, context: Context) -> Reply:
        call = self.call
        if self._tool.needs != "run":
            return await self.server.gate.call(call.name, call.arguments, context)
        reply, job = await self.server.call_watching(
            call.name,
            self._tool.in_own_names(call.arguments),
            lambda text: self.emit(ToolOutput(call.id, text)),
            context,
        )
        self.exit_code = job.exit_code if job and job.finished else None
        return reply

    def _may_write(self, steps: Sequence[Step]) -> bool:
        asks = self.approvals.mode == "review" or self._command_question
        return (not asks or list(steps) in self._approved) and self.missions.may_write(steps)
