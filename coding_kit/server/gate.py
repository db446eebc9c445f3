"""The one point that every call passes: pause, permission, arguments, errors and the record."""

import asyncio
import dataclasses
import logging
import secrets
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, TypeVar

from coding_kit import grants
from coding_kit.base import limits
from coding_kit.base.errors import Refusal, cause, explained, refusing
from coding_kit.base.messages import Message
from coding_kit.base.replies import Image, WithImage, clip, head_and_tail, valid_unicode
from coding_kit.base.settings import Settings, refreshed
from coding_kit.journal.holding import Held
from coding_kit.server import ahead
from coding_kit.server.call import Call
from coding_kit.server.parts import Parts
from coding_kit.server.toolbox import PERMISSIONS, Permission, Tool
from coding_kit.workspace.agent_notes import AgentNotes

T = TypeVar("T")
Tools = Mapping[str, Tool]

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Reply:
    text: str
    is_error: bool = False
    image: Image | None = None
    # For an app in this process. Unlike the text, it is not masked.
    refusal: Refusal | None = None
    # What the end of the text tells, and no later reply would.
    notes: Sequence[str] = ()


class Service(Protocol):
    """What the MCP server needs of whatever stands behind it."""

    tools: Tools

    async def call(self, name: str, arguments: Mapping[str, Any], call: Call) -> Reply: ...


def find_tool(tools: Tools, name: str) -> Tool:
    if name not in tools:
        raise Refusal.of("call.no_tool", name=clip(name, 60), tools=[*tools])
    return tools[name]


async def answer(work: Awaitable[str | WithImage], mask: Callable[[str], str] = str) -> Reply:
    """Turn a tool's outcome into a reply: valid Unicode, within budget, never a traceback."""
    outcome: str | WithImage | Refusal
    try:
        outcome = await work
    except Refusal as error:
        outcome = error
    except OSError as error:
        outcome = Refusal.of("call.failed", cause=cause(error))
    except Exception as error:
        _log.exception("A tool failed")
        outcome = Refusal.of("call.internal_error", type=type(error).__name__)
    refusal = outcome if isinstance(outcome, Refusal) else None
    image = outcome.image if isinstance(outcome, WithImage) else None
    text = outcome.text if isinstance(outcome, WithImage) else str(outcome)
    shown = valid_unicode(head_and_tail(mask(text), limits.REPLY_CHARS))
    return Reply(shown, refusal is not None, image, refusal)


class Gate:
    """Lives on the event loop, where the control panel changes it through its methods."""

    def __init__(self, tools: Tools, parts: Parts, offered: Callable[[Settings], Tools]) -> None:
        """`offered` gives the tools anew when the owner's policy has changed."""
        self.tools, self.parts = tools, parts
        self._offered, self._offered_for = offered, parts.workspace.settings
        self.agent_notes = AgentNotes()
        self.permission: Permission = "run"
        self.workspace_id: str | None = None
        self.suspended = False
        # Stands for the client of a call that names none.
        self.client = ""

    @property
    def highest_permission(self) -> Permission:
        """The most that any offered tool needs."""
        needed = [tool.needs for tool in self.tools.values()]
        return max(needed, key=PERMISSIONS.index, default="read")

    def suspend(self) -> None:
        """Refuse every call. Unlike the owner's pause, this binds no other server or later run."""
        self.suspended = True

    def resume(self) -> None:
        self.suspended = False

    def set_permission(self, permission: Permission) -> None:
        self.permission = min(permission, self.highest_permission, key=PERMISSIONS.index)

    def renew_workspace_id(self) -> None:
        """From now on, a tool that changes something needs the new id."""
        self.workspace_id = "w" + secrets.token_hex(4)

    async def replace_parts(self, parts: Parts) -> None:
        """Serve these parts, and close the old ones, which ends their jobs."""
        old, self.parts = self.parts, parts
        if old.workspace.root == parts.workspace.root:
            # Otherwise a write over a file that changed since it was read would go unnoticed.
            parts.seen.copy_from(old.seen)
        await old.close()

    def _permits(self, tool: Tool) -> bool:
        return PERMISSIONS.index(tool.needs) <= PERMISSIONS.index(self.permission)

    @property
    def may_run(self) -> bool:
        return self.permission == "run" and "run_command" in self.tools

    def describe_access(self) -> str:
        usable = {tool.needs for tool in self.tools.values() if self._permits(tool)}
        lines = ["Permissions: " + ", ".join(need for need in PERMISSIONS if need in usable)]
        if self.workspace_id:
            lines.append(f"workspace_id: {self.workspace_id} (tools that change something need it)")
        return "\n".join(lines)

    async def call(self, name: str, arguments: Mapping[str, Any], call: Call) -> Reply:
        parts = await self._follow_folder()
        if name in self.tools:
            arguments = self.tools[name].in_own_names(arguments)
        record, outcome, reason = _recording(parts, name, arguments), "cancelled", None
        try:
            with parts.idle.call():
                reply = await answer(self._run(parts, name, arguments, call), parts.secrets.masked)
            refusal = reply.refusal
            if isinstance(refusal, Held):
                return reply
            outcome, reason = ("refused", refusal.message) if refusal else ("ok", None)
            if refusal and (wanted := refusal.wanted):
                await asyncio.to_thread(grants.add_request, parts.workspace, wanted, refusal.reason)
            notes = [*map(valid_unicode, map(parts.secrets.masked, parts.take_notes()))]
            return dataclasses.replace(reply, text=reply.text + _in_brackets(notes), notes=notes)
        finally:
            record(outcome, reason=reason)

    async def _follow_folder(self) -> Parts:
        """Serve the folder that is at the workspace's path now, with a history of its own."""
        # The call itself reports a folder that has gone.
        with suppress(OSError):
            if self.parts.workspace.disk.was_replaced() and not self.parts.activity.paused:
                await self.replace_parts(self.parts.reopened())
        return self.parts

    async def follow_policy(self) -> None:
        """Apply what the config file says now. Running commands keep what they started with."""
        project = self.parts.workspace
        try:
            settings = refreshed(project.settings)
            if settings is not self._offered_for:
                self.tools = self._offered(settings)
                self._offered_for = settings
        except Refusal as error:
            raise Refusal.of("call.bad_config", problem=error.reason) from None
        if settings is not project.settings:
            project.apply(settings)
        else:
            project.follow_others()

    async def query(self, name: str, path: str, read: Callable[[Parts], T]) -> T:
        """A value for an app in this process, checked and recorded as a call of the tool `name`."""
        parts = await self._follow_folder()
        record, outcome = _recording(parts, name, {"path": path}), "cancelled"

        def run() -> T:
            parts.prepare()
            with refusing(Message("store.read", path=clip(path, 300))):
                return read(parts)

        try:
            await self._permitted_tool(parts, name)
            value = await asyncio.to_thread(run)
            outcome = "ok"
            return value
        except Refusal:
            outcome = "refused"
            raise
        finally:
            record(outcome)

    async def _permitted_tool(self, parts: Parts, name: str) -> Tool:
        if self.suspended or parts.activity.paused:
            raise Refusal.of("call.paused")
        await self.follow_policy()
        tool = find_tool(self.tools, name)
        if not self._permits(tool):
            chosen = Message(f"permission.{self.permission}")
            raise Refusal.of("call.not_permitted", tool=name, permission=chosen)
        return tool

    async def _run(
        self, parts: Parts, name: str, arguments: Mapping[str, Any], call: Call
    ) -> str | WithImage:
        tool = await self._permitted_tool(parts, name)
        if tool.read_only:
            # It needs no id, but an old one shows that the call is meant for another folder.
            arguments = dict(arguments)
            if (given := arguments.pop("workspace_id", None)) and name != "workspace_info":
                self._check_workspace_id(given)
        values, note = tool.bind(arguments)
        if not tool.read_only:
            self._check_workspace_id(values.pop("workspace_id", None))
        task = parts.tasks.of_call(call.client or self.client)
        call = dataclasses.replace(call, may_run=call.may_run and self.may_run, task=task)
        values |= {key: self if key == "gate" else call for key in tool.supplied}

        def begin() -> Any:
            parts.prepare()
            parts.idle.want(
                partial(ahead.work, parts, lambda: not self.suspended, lambda: self.may_run)
            )
            return None if tool.is_async else tool.function(parts, **values)

        # What a reading tool ignored may be why it refuses.
        with explained("argument.and_note", note=note) if note else nullcontext():
            text: str | WithImage = await asyncio.to_thread(begin)
        if tool.is_async:
            # A job started on a workspace that has just been closed would never be ended.
            if parts is not self.parts:
                raise Refusal.of("call.overtaken")
            text = await tool.function(parts, **values)
            # A command may have written a secret, and printed it.
            await asyncio.to_thread(parts.secrets.learn)
        ending = _in_brackets([note, self.agent_notes.about(parts.workspace, name, values)])
        if isinstance(text, WithImage):
            return WithImage(text.text + ending, text.image)
        return text + ending

    def _check_workspace_id(self, given: str | None) -> None:
        if self.workspace_id and given != self.workspace_id:
            raise Refusal.of("call.old_id" if given else "call.no_id")

    async def close(self) -> None:
        await self.parts.close()


def _in_brackets(notes: Iterable[Message | str | None]) -> str:
    return "".join(f"\n[{note}]" for note in notes if note)


def _recording(parts: Parts, name: str, arguments: Mapping[str, Any]) -> Callable[..., None]:
    """Starts the call's clock. What it gives takes the outcome, and a refusal's reason."""
    transport = "http" if parts.workspace.settings.http else "stdio"
    record = partial(parts.activity.record, name, arguments, mask=parts.secrets.masked)
    return partial(record, started=time.time(), transport=transport)
