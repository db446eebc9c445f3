"""Slash commands. Each gives the text to show, or raises Refusal."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from coding_apps.chat import history_commands, rewinding
from coding_apps.chat.chat_protocol import Chat
from coding_apps.chat.conversation import todo_lines
from coding_apps.chat.display import mission_line
from coding_apps.chat.events import Result, Todos, ToolOutput
from coding_apps.chat.options import APPROVAL_MODES
from coding_kit.base import limits
from coding_kit.base.errors import Refusal
from coding_kit.base.replies import clip, count, head_and_tail
from coding_kit.journal.change_text import listed_names
from coding_kit.journal.tasks import folded
from coding_kit.overview.last_work import task_heading
from coding_kit.server.parts import Parts
from coding_kit.undo import UndoRequest

Handler = Callable[[Chat, str, Result], Awaitable[str]]

_LISTED_TASKS = 10
_MODES = {
    "review": "every edit and command is shown first, and waits for a yes",
    "auto": "edits and sandboxed commands run unasked",
    "yolo": "nothing is asked",
}


class Command(NamedTuple):
    arguments: str
    summary: str
    handler: Handler


COMMANDS: dict[str, Command] = {}


def _command(name: str, arguments: str, summary: str) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        COMMANDS[name] = Command(arguments, summary, handler)
        return handler

    return register


def is_command(prompt: str) -> bool:
    """`/usr/bin/x fails` is a prompt."""
    return bool(re.match(r"/[a-z]+(\s|$)", prompt))


async def run(session: Chat, prompt: str, result: Result) -> str:
    name, argument = (*prompt.split(None, 1), "")[:2]
    if name not in COMMANDS:
        raise Refusal(f"There is no command {clip(name, 40)}. /help lists them.")
    if argument and not COMMANDS[name].arguments:
        raise Refusal(f"{name} takes no argument.")
    return await COMMANDS[name].handler(session, argument, result)


def _table(rows: dict[str, str]) -> str:
    width = max(map(len, rows))
    return "\n".join(f"{name:{width}}  {text}" for name, text in rows.items())


@_command("/help", "", "list the commands")
async def _help(session: Chat, argument: str, result: Result) -> str:
    rows = {f"{name} {command.arguments}": command.summary for name, command in COMMANDS.items()}
    return _table(rows | {"@path @glob": "attach files", "@skill:ID": "attach a skill"})


_command("/clear", "", "start a new conversation")(history_commands.clear)
_command("/sessions", "[delete N]", "list the conversations, or erase one")(
    history_commands.sessions
)
_command("/resume", "[N]", "open another conversation")(history_commands.resume)
_command("/rewind", "[N] [WHAT]", "go back to before a prompt: files, conversation or both")(
    history_commands.rewind
)


@_command("/tasks", "", "list the latest tasks of every client")
async def _tasks(session: Chat, argument: str, result: Result) -> str:
    tasks = await asyncio.to_thread(session.server.parts.tasks.recent, _LISTED_TASKS)
    rows = [f"{task_heading(task)}: {listed_names(folded(task.names), 5)}" for task in tasks]
    hint = "/diff ID shows one, and /undo ID takes it back."
    return "\n".join([*rows, hint]) if rows else "No task has changed anything yet."


@_command("/diff", "[ID]", "show the net change of this conversation, a task or a change")
async def _diff(session: Chat, argument: str, result: Result) -> str:
    if not argument:
        return await history_commands.diff(session, argument, result)
    return await asyncio.to_thread(rewinding.diff_of, session.server.parts, argument)


@_command("/status", "", "show the folder, model, mode, sandbox and jobs")
async def _status(session: Chat, argument: str, result: Result) -> str:
    status = await session.status()
    session.emit(status)
    return _table(
        {
            "Folder": status.workspace,
            "Model": f"{status.model} ({status.provider})",
            "Mode": "read-only" if status.read_only else status.approval_mode,
            "Sandbox": status.sandbox,
            "Conversation": str(status.session or "not saved"),
            "Mission": status.mission or "none",
            "Jobs": "; ".join(status.jobs) or "none",
        }
    )


@_command("/mission", "[drop]", "show what the mission still lacks, or end it")
async def _mission(session: Chat, argument: str, result: Result) -> str:
    if argument not in ("", "drop"):
        raise Refusal("/mission takes nothing, or drop.")
    if argument and session.missions.is_active:
        await session.missions.drop()
        session.tell_model("[The user ended the mission unfinished.]")
        return "The mission is dropped. What it wrote stays."
    if not (progress := await session.missions.report("running")):
        return "No mission is under way. @skill:ID begins one, and /skills lists them."
    return "\n".join([mission_line(progress), *(f"- {row}" for row in progress.missing)])


@_command("/model", "[NAME]", "show the model, or switch to a profile or model")
async def _model(session: Chat, argument: str, result: Result) -> str:
    if argument:
        await session.switch_to(session.options.named(argument, session.loop.model.asked))
    shown = f"Model: {session.profile.model or 'that of the server'} ({session.profile.api})"
    others = [] if argument else session.other_models()
    return f"{shown}\nAlso here: {', '.join(others)}" if others else shown


@_command("/mode", "[MODE]", "show or set approvals: " + ", ".join(APPROVAL_MODES))
async def _mode(session: Chat, argument: str, result: Result) -> str:
    if argument not in ("", *APPROVAL_MODES):
        raise Refusal(f"The modes are {', '.join(APPROVAL_MODES)}.")
    mode = session.approvals.mode = argument or session.approvals.mode
    return f"Mode: {mode}: {_MODES[mode]}. Sandbox: {await session.server.sandbox_level()}."


@_command("/stats", "", "show tokens, calls and how full the context is")
async def _stats(session: Chat, argument: str, result: Result) -> str:
    await session.loop.fit_if_possible()
    usage, used = session.usage, session.loop.tokens
    window = min(session.loop.window, session.profile.context_tokens)
    return _table(
        {
            "Model": session.profile.model,
            "Requests": f"{usage.requests:,}",
            "Tokens in": f"{usage.input_tokens:,} ({usage.cached_tokens:,} cached)",
            "Tokens out": f"{usage.output_tokens:,}",
            "Tool calls": f"{usage.tool_calls:,} ({usage.declined_calls:,} declined)",
            "Context": f"about {used:,} of {window:,} tokens ({used / window:.0%}), "
            + count(len(session.store.messages), "message"),
        }
    )


@_command("/compact", "", "replace the conversation by a summary")
async def _compact(session: Chat, argument: str, result: Result) -> str:
    done = await session.loop.compact_all(result.usage)
    return "" if done else "There is nothing to compact."


@_command("/undo", "[ID]", "take back the latest change, or a named change or task")
async def _undo(session: Chat, argument: str, result: Result) -> str:
    def take_back(parts: Parts) -> str:
        request = parts.history.naming(argument, UndoRequest(by_owner=True, own_only=True))
        return str(parts.history.take_back(request))

    reply = await session.server.gate.query("undo_patch", argument, take_back)
    session.tell_model(f"[The user took a change back.]\n{reply}")
    return reply


@_command("/tools", "", "list the model's tools")
async def _tools(session: Chat, argument: str, result: Result) -> str:
    await session.loop.fit_if_possible()
    specs = session.tools.specs
    return _table(
        {spec.name: clip(re.split(r"\.\s|\n", spec.description)[0], 50) for spec in specs}
    )


@_command("/shell", "COMMAND", "run an allowed command; the model sees its output")
async def _shell(session: Chat, argument: str, result: Result) -> str:
    if not argument:
        raise Refusal("/shell needs a command, such as /shell git status.")
    arguments = {"command": argument, "timeout_seconds": limits.MAX_TIMEOUT_SECONDS}

    def show(text: str) -> None:
        session.emit(ToolOutput("", text))

    reply, job = await session.server.call_watching("run_command", arguments, show)
    if reply.is_error:
        raise Refusal(reply.text)
    output = reply.text
    while job and not job.finished:
        reply, _ = await session.server.call_watching("wait_command", {"job": job.id}, show)
        if reply.is_error:
            raise Refusal(reply.text)
        output = head_and_tail(f"{output}\n{reply.text}", limits.COMMAND_REPLY_CHARS)
    await session.loop.fit_if_possible()
    session.tell_model(f"[The user ran: {argument}]\n{output}")
    return output


@_command("/stop", "", "end the commands that are still running")
async def _stop(session: Chat, argument: str, result: Result) -> str:
    return "" if await session.stop_jobs(whole_chat=True) else "No command is running."


@_command("/skills", "", "look for skills again, and list them")
async def _skills(session: Chat, argument: str, result: Result) -> str:
    await session.skills.refresh()
    rows = {id: clip(skill.description, 200) for id, skill in session.skills.items()}
    return _table(rows)


@_command("/memory", "[TEXT]", "list the memories, or add one")
async def _memory(session: Chat, argument: str, result: Result) -> str:
    if argument:
        return session.store.memories.add(argument)
    rows = {str(number): text for number, text in session.store.memories.all().items()}
    return _table(rows) if rows else "There are no memories. /memory TEXT adds one."


@_command("/forget", "NUMBER|all", "remove memories")
async def _forget(session: Chat, argument: str, result: Result) -> str:
    known = {str(number) for number in session.store.memories.all()}
    chosen = known if argument == "all" else set(argument.split())
    if not argument or chosen - known:
        raise Refusal("/forget takes numbers that /memory lists, or all.")
    session.store.memories.forget([int(number) for number in chosen])
    return f"Forgot {count(len(chosen), 'memory', 'memories')}."


@_command("/todo", "[clear]", "show the to-do list, or empty it")
async def _todo(session: Chat, argument: str, result: Result) -> str:
    if argument not in ("", "clear"):
        raise Refusal("/todo takes nothing, or clear.")
    if argument:
        session.store.set_todos([])
        session.emit(Todos([]))
    return todo_lines(session.store.todos) or "The to-do list is empty."
