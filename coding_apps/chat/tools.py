"""Every tool that the model is offered, and the one path from a call to its result."""

import hashlib
import json
import re
import sys
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import TYPE_CHECKING, Annotated, Any

from coding_apps.chat import circles, display, previews, short_tools, skills
from coding_apps.chat.approvals import Approvals, Declined
from coding_apps.chat.circles import Circles
from coding_apps.chat.conversation import (
    CHARS_PER_TOKEN,
    CUT_SHORT,
    IMAGE_TOKENS,
    NOT_RUN,
    Call,
    Todo,
    todo_lines,
)
from coding_apps.chat.events import Approval, Emit, Notice, Todos, ToolCall, ToolResult
from coding_apps.chat.keys import WITHHELD, Keys
from coding_apps.chat.missions.tracker import Missions
from coding_apps.chat.models.base import ToolSpec, tokens_of
from coding_apps.chat.own_server import OwnServer, images_of
from coding_apps.chat.pages import Pages, page_chars
from coding_apps.chat.project import name_of
from coding_apps.chat.server_calls import ServerCall
from coding_apps.chat.skills import Skills
from coding_apps.chat.store import Store
from coding_kit.base import limits
from coding_kit.base.errors import Refusal
from coding_kit.server.gate import Reply, answer
from coding_kit.server.toolbox import Tool, Toolbox
from coding_kit.skills import built_in

# It imports the protocol's SDK, which only a chat with other servers should wait for.
if TYPE_CHECKING:
    from coding_apps.chat.connections import Connection

# All that a read-only mission is offered, besides our server's tools that need only `read`.
_FOR_REPORTS = (
    "write_file",
    "patch_file",
    "update_todos",
    "load_skill",
    "finish_step",
    "read_more",
)
_NAME_CHARS = 64
# Shares of the window: the most that the chat's own tools take in full, that they are filled up to
# in short, and that other servers' may add.
_IN_FULL, _IN_SHORT, _OTHERS = 0.35, 0.17, 0.25
_NO_ROOM_FOR_IMAGE = "[The image is left out: this model's window has no room for it.]"

_OWN = Toolbox()


@dataclass(frozen=True)
class _Route:
    spec: ToolSpec
    read_only: bool
    # For a tool of another server: that server, and the tool's name there.
    connection: "Connection | None" = None
    name_there: str = ""


@dataclass
class Tools:
    server: OwnServer
    skills: Skills
    missions: Missions
    approvals: Approvals
    store: Store
    keys: Keys
    emit: Emit

    def __post_init__(self) -> None:
        self._others: dict[str, _Route] = {}
        self.pages = Pages(self.keys.clean)
        # The tokens that the offer is sized for, and that the result under way may take.
        self.window = self._room = sys.maxsize

    def add_server(self, name: str, connection: "Connection") -> None:
        for tool in connection.tools:
            schema: dict[str, Any] = {"type": "object", "properties": {}, **tool.input_schema}
            schema.pop("$schema", None)
            description = self.keys.clean(tool.description or "")
            spec = ToolSpec(_qualified(name, tool.name), description, schema)
            reads_only = bool(tool.annotations and tool.annotations.read_only_hint)
            self._others[spec.name] = _Route(spec, reads_only, connection, tool.name)

    @property
    def _routes(self) -> dict[str, _Route]:
        """What can be called, as things stand now."""
        served = self.server.gate.tools
        routes = {name: _own_route(tool) for name, tool in {**served, **_OWN}.items()}
        if not self.missions.is_active:
            del routes["finish_step"]
        if not self.pages.has_more:
            del routes["read_more"]
        if self.missions.is_read_only:
            reading = [name for name, tool in served.items() if tool.needs == "read"]
            return {name: routes[name] for name in (*reading, *_FOR_REPORTS) if name in routes}
        read_only = self.server.parts.workspace.settings.read_only
        return routes | {n: r for n, r in self._others.items() if r.read_only or not read_only}

    @property
    def are_short(self) -> bool:
        own = (route.spec for route in self._routes.values() if not route.connection)
        return tokens_of(own) > self.window * _IN_FULL

    @property
    def specs(self) -> list[ToolSpec]:
        """What is offered. A tool that the window has no room for still answers to its name."""
        routes = self._routes
        own = {name: route.spec for name, route in routes.items() if not route.connection}
        offered = [*own.values()]
        if self.are_short:
            offered, further = short_tools.shortened(own)
            offered += _leading(further, self.window * _IN_SHORT - tokens_of(offered))
        others = [route.spec for route in routes.values() if route.connection]
        return offered + _leading(others, self.window * _OTHERS)

    @property
    def left_out(self) -> list[str]:
        offered = {spec.name for spec in self.specs}
        return [name for name in self._routes if name not in offered]

    async def run(self, call: Call, room: int, turn: Circles) -> bool:
        """Give a call of the last message its result, in `room` tokens. True if it was declined."""
        self._room = room
        outcome = ToolResult(call.id, call.name, "", True)
        tool = self.server.gate.tools.get(call.name)
        arguments = dict(tool.in_own_names(call.arguments) if tool else call.arguments)
        self.emit(ToolCall(call.id, call.name, call.arguments, display.call_subject(arguments)))
        try:
            if turn.skips(replace(call, arguments=arguments), self.server.jobs):
                call.result = circles.SKIPPED
                return False
            try:
                route = self._route(call)
                self._set_result(call, CUT_SHORT)
                reply = await self._dispatch(call, route, outcome)
            except Refusal as error:
                reply = Reply(str(error), is_error=True)
                outcome.declined = isinstance(error, Declined)
            call.result, call.is_error = self.keys.clean(reply.text), reply.is_error
            call.images = images_of(reply)
            outcome.changes = self.record_changes()
            if outcome.changes:
                call.result += self.keys.clean(await self.missions.after_change())
            changes = await self.server.changes(outcome.changes)
            is_circle = turn.add(replace(call, arguments=arguments), changes, self.server.jobs)
            call.result = self.pages.fit(call.result, room)
            if call.images and 1.5 * room < IMAGE_TOKENS:
                call.result, call.images = f"{call.result}\n{_NO_ROOM_FOR_IMAGE}", []
            if is_circle:
                call.result += f"\n{circles.WARNING}"
                if outcome.exit_code == 0:
                    call.result += f"\n{circles.ON_PURPOSE}"
                self.emit(Notice("The model repeats itself, and was told so."))
        finally:
            outcome.text, outcome.is_error = call.result, call.is_error
            self.emit(outcome)
            self.store.save_last()
        return outcome.declined

    def record_changes(self) -> list[str]:
        """Enter the latest changes under the present prompt, and give their ids."""
        changes = self.server.take_changes()
        self.store.add_changes(changes)
        return [f"c{number}" for number, _ in changes]

    def _set_result(self, call: Call, result: str) -> None:
        """What the model is told if the turn, or the process, ends now."""
        call.result = result
        self.store.save_last()

    def _route(self, call: Call) -> _Route:
        routes = self._routes
        if call.name not in routes:
            where = "in this mission" if self.missions.is_read_only else "here"
            offered = ", ".join(spec.name for spec in self.specs)
            raise Refusal(f"There is no tool {call.name} {where}. Tools: {offered}.")
        if call.malformed:
            raise Refusal("Not run: the arguments were cut off, or were not one JSON object.")
        if not routes[call.name].read_only and WITHHELD in json.dumps(call.arguments):
            raise Refusal(
                f"Not run: {WITHHELD} stands for a key, and would replace it if written. "
                "A patch that leaves that text out works."
            )
        return routes[call.name]

    async def _dispatch(self, call: Call, route: _Route, outcome: ToolResult) -> Reply:
        async def approve(question: Approval) -> None:
            if self.approvals.mode != "yolo":
                self._set_result(call, NOT_RUN)
                await self.approvals.require(question)
                self._set_result(call, CUT_SHORT)

        if route.connection:
            shown = previews.of_arguments(call.arguments)
            warning = "Another server runs this, outside the sandbox and with no undo."
            await approve(Approval(call.id, call.name, "text", shown, warning))
            return await route.connection.call(route.name_there, call.arguments)
        if tool := _OWN.get(call.name):
            arguments = tool.bind(call.arguments)[0]
            if call.name == "remember":
                memory = self.store.memories.as_kept(arguments["text"])
                await approve(Approval(call.id, call.name, "text", memory))
            return await answer(tool.function(self, **arguments))
        page = page_chars(self._room)
        served = ServerCall(
            call, self.server, self.approvals, self.missions, self.emit, approve, page
        )
        reply = await served.run()
        outcome.exit_code = served.exit_code
        if call.name == "read_file" and not reply.is_error:
            checked = self.server.gate.tools[call.name].bind(call.arguments)[0]
            if not checked.get("paths"):
                call.path_read = name_of(self.server.parts, checked["path"])
        return reply

    async def skill_text(self, id: str) -> str:
        """A skill's instructions. If it declares a mission, that begins."""
        skill = self.skills.find(id)
        mission = await self.skills.mission_of(skill)
        if id in built_in.IDS and skill != built_in.load(id):
            self.emit(Notice(f"{skill.folder.as_posix()} is used in place of the built-in skill."))
        return await self.missions.begin(skill, mission) if mission else skills.as_text(skill)


def _leading(specs: list[ToolSpec], tokens: float) -> list[ToolSpec]:
    totals = accumulate(tokens_of([spec]) for spec in specs)
    return [spec for spec, total in zip(specs, totals, strict=True) if total <= tokens]


def _own_route(tool: Tool) -> _Route:
    schema = tool.listing["inputSchema"]
    # Only the control panel asks for it.
    properties = {k: v for k, v in schema["properties"].items() if k != "workspace_id"}
    spec = ToolSpec(tool.name, tool.description, {**schema, "properties": properties})
    return _Route(spec, tool.read_only)


def _qualified(server: str, tool: str) -> str:
    """`mcp__SERVER__TOOL`. A name that no API would take is mended, and kept unique by a hash."""
    name = f"mcp__{server}__{tool}"
    mended = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if mended == name and len(name) <= _NAME_CHARS:
        return name
    return f"{mended[: _NAME_CHARS - 7]}_{hashlib.sha256(name.encode()).hexdigest()[:6]}"


@_OWN.add("read")
async def update_todos(
    tools: Tools, items: Annotated[list[Todo], "The whole list, which replaces the last"]
) -> str:
    """Keep the to-do list that the user sees, for work of several steps."""
    tools.store.set_todos(items)
    tools.emit(Todos(items))
    return todo_lines(items) or "The list is empty."


@_OWN.add("read")
async def remember(tools: Tools, text: Annotated[str, "One short sentence"]) -> str:
    """Keep a lasting fact about this project or the user's wishes for later conversations, if the
    user approves."""
    return tools.store.memories.add(text)


@_OWN.add("read")
async def load_skill(
    tools: Tools, id: str, file: Annotated[str, "Another file in the skill's folder"] = ""
) -> str:
    """Read the instructions of a skill."""
    if file:
        return await tools.skills.read_file(tools.skills.find(id), file)
    return await tools.skill_text(id)


@_OWN.add("read")
async def read_more(tools: Tools, id: str) -> str:
    """Show the next part of a text that was too long to be given whole."""
    return tools.pages.more(id, min(tools._room, limits.PAGE_CHARS // CHARS_PER_TOKEN))


@_OWN.add("read")
async def finish_step(
    tools: Tools,
    step: Annotated[int, "Its number"],
    note: Annotated[str, "What it found, with path:line. This is kept when the rest is summarised"],
) -> str:
    """Mark a step of the mission as done."""
    return await tools.missions.finish_step(step, note)
