"""The delegate's tools, and what stands behind them."""

import asyncio
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from coding_apps.delegate.agents import Mode, is_conversation_id
from coding_apps.delegate.execution import Execution
from coding_apps.delegate.options import Options, find_agent, require_execute
from coding_apps.delegate.sessions import Busy, Session, Sessions
from coding_apps.delegate.turns import Turn
from coding_apps.delegate.worktree import remove
from coding_kit.base import limits
from coding_kit.base.errors import Refusal
from coding_kit.base.replies import count, join_limited, printable, size, take_within
from coding_kit.base.settings import refreshed
from coding_kit.processes.jobs import Job, Jobs
from coding_kit.server.call import Call
from coding_kit.server.gate import Reply, answer, find_tool
from coding_kit.server.parts import Parts
from coding_kit.server.toolbox import Tool, Toolbox, between
from mcp_coding_agent import resolve_safe_path

PROMPT_BYTES = limits.MB
FIRST_WAIT_SECONDS = limits.FOREGROUND_SECONDS

INSTRUCTIONS = (
    "Tools that drive a second coding agent, which is not confined and uses the network. agy_ask "
    "gets its opinion. agy_execute has it carry out a plan in a git worktree, on a branch to "
    "review and merge. A reply that starts `running as job` goes on with wait_command."
)
TOOLS = Toolbox()


class Delegate:
    def __init__(self, parts: Parts, options: Options) -> None:
        self.parts, project = parts, parts.workspace
        self.tools: Mapping[str, Tool] = TOOLS
        self.project, self.options = project, options
        self.sessions = Sessions(project.settings.state_dir, project.root)
        self.jobs = Jobs(project.state_dir)
        # The job of each session that this server is running.
        self.running: dict[str, Job] = {}

    async def call(self, name: str, arguments: Mapping[str, Any], call: Call) -> Reply:
        started, outcome = time.time(), "cancelled"
        mask = self.parts.secrets.masked
        try:
            await asyncio.to_thread(self.parts.secrets.learn)
            reply = await answer(self._call(name, arguments, call), mask)
            outcome = "refused" if reply.is_error else "ok"
            return reply
        finally:
            self.parts.activity.record(name, arguments, outcome, started, "stdio", mask=mask)

    async def close(self) -> None:
        """End every agent, and commit its work so far."""
        await self.jobs.close()
        await self.parts.close()

    async def converse(
        self,
        mode: Mode,
        prompt: str,
        session_id: str,
        conversation_id: str,
        workspace: str,
        call: Call,
    ) -> str:
        word = "prompt" if mode == "ask" else "plan"
        if not prompt.strip() or "\0" in prompt or len(prompt.encode()) > PROMPT_BYTES:
            raise Refusal(f"{word} must be text of up to {size(PROMPT_BYTES)}, not empty, no NUL.")
        # The owner may have hidden more since the start.
        if (settings := refreshed(self.project.settings)) is not self.project.settings:
            self.project.apply(settings)
        if mode == "execute":
            require_execute(settings)

        def work(job: Job) -> None:
            program = find_agent(self.project.settings, self.parts.programs, self.options.agent)
            chosen = self._choose(mode, session_id, conversation_id.strip(), workspace)
            with self.locked(chosen) as session:
                if session.status == "closed":
                    raise Refusal(
                        f"Session {session.id} is closed. A call without session_id starts another."
                    )
                self.running[session.id] = job
                try:
                    Turn(self.parts, self.options, self.sessions, session, job).run(program, prompt)
                finally:
                    del self.running[session.id]

        job = self.jobs.start(f"agy_{mode}", work)
        try:
            await job.wait(FIRST_WAIT_SECONDS, call.progress)
        except asyncio.CancelledError:
            job.stop("cancelled")
            raise
        return job.report()

    @contextmanager
    def locked(self, session: Session) -> Iterator[Session]:
        try:
            with self.sessions.locked(session) as locked:
                yield locked
        except Busy:
            job = self.running.get(session.id)
            where = f"as job {job.id}; wait_command waits for it" if job else "in another call"
            raise Refusal(f"Session {session.id} is in a turn, running {where}.") from None

    async def _call(self, name: str, arguments: Mapping[str, Any], call: Call) -> str:
        if self.parts.activity.paused:
            raise Refusal("The owner has paused access to this folder in the control panel.")
        tool = find_tool(self.tools, name)
        values, note = tool.bind(arguments)
        values |= dict.fromkeys(tool.supplied, call)
        text: str = await (
            tool.function(self, **values)
            if tool.is_async
            else asyncio.to_thread(tool.function, self, **values)
        )
        return f"{text}\n[{note}]" if note else text

    def _own_folder(self, path: str) -> Path:
        """`allow folder` opens nothing to an agent, whose changes no journal keeps."""
        try:
            folder = resolve_safe_path(path, self.project)
        except Refusal as refusal:
            if refusal.wanted and refusal.wanted.kind == "folder":
                raise Refusal(refusal.reason) from None
            raise
        if not folder.is_relative_to(self.project.root):
            raise Refusal(
                f"{self.project.name(folder)} is outside the project that agents work in."
            )
        return self.parts.finder.require(folder, "folder")

    def _choose(self, mode: Mode, session_id: str, conversation: str, workspace: str) -> Session:
        project, agent = self.project, self.options.agent.name
        folder = self._own_folder(workspace or ".")
        if conversation and any(conversation == each.id for each in self.sessions.listed()):
            raise Refusal(f"{conversation} is a session of this server, which session_id takes.")
        if conversation and not is_conversation_id(conversation):
            raise Refusal(f"conversation_id must be a whole id from {agent}, such as a UUID.")
        if session_id:
            session = self.sessions.find(session_id)
            if conversation and conversation.lower() != session.conversation.lower():
                raise Refusal("session_id and conversation_id name different conversations.")
        else:
            session = self.sessions.start(agent, mode, folder, conversation)
        name = f"Session {session.id}"
        if session.mode != mode:
            raise Refusal(
                f"{name} began with agy_{session.mode}, and only that continues its conversation. "
                f"agy_{mode} without an id starts a new one."
            )
        if session.agent != agent:
            raise Refusal(f"{name} is with {session.agent}, and this server drives {agent}.")
        if workspace and folder != session.workspace:
            raise Refusal(f"{name} works in {project.name(session.workspace)}, and cannot move.")
        return session


SessionId = Annotated[str, "Continues a session started here"]
ConversationId = Annotated[str, "Adopts a conversation from the agent's own CLI"]
Folder = Annotated[str, "A folder inside the server's workspace; by default all of it"]
JobId = Annotated[str, "A job id such as j1"]


# Not marked read-only: the agent is not confined, and could reach out of its copy.
@TOOLS.add("run", open_world=True)
async def agy_ask(
    delegate: Delegate,
    call: Call,
    prompt: Annotated[str, "The question; the agent can read the workspace"],
    session_id: SessionId = "",
    conversation_id: ConversationId = "",
    workspace: Folder = "",
) -> str:
    """Ask a second agent for an opinion, in its plan mode. It gets a copy of the files as they are
    now, without hidden and ignored ones."""
    return await delegate.converse("ask", prompt, session_id, conversation_id, workspace, call)


@TOOLS.add("run", destructive=True, open_world=True)
async def agy_execute(
    delegate: Delegate,
    call: Call,
    plan: Annotated[str, "What to do, with relative paths; the first line titles the commit"],
    session_id: SessionId = "",
    conversation_id: ConversationId = "",
    workspace: Folder = "",
) -> str:
    """Have a second agent carry out a plan, unconfined, in a git worktree of the latest commit. Its
    work is scanned for secrets and committed to a branch of its own."""
    return await delegate.converse("execute", plan, session_id, conversation_id, workspace, call)


@TOOLS.add("read")
def agy_list_sessions(delegate: Delegate) -> str:
    """List the sessions, each with its status, workspace and worktree."""
    sessions = delegate.sessions.listed()
    rows = take_within(
        (_row(delegate, each) for each in sessions), limits.COMMAND_REPLY_CHARS - 100
    )
    if len(rows) < len(sessions):
        rows.append(f"[{count(len(sessions) - len(rows), 'older session')} left out]")
    return "\n".join(rows) or "No sessions yet."


def _row(delegate: Delegate, session: Session) -> str:
    job, worktree = delegate.running.get(session.id), delegate.sessions.worktree(session)
    fields = [
        f"running as job {job.id}" if job else session.status,
        f"workspace {delegate.project.name(session.workspace)}",
    ]
    if session.conversation:
        fields.append(f"{session.agent} conversation {session.conversation}")
    if session.tip:
        fields.append(f"branch {session.branch}")
        fields.append(f"worktree {printable(str(worktree)) if worktree.exists() else 'removed'}")
    return f"{session.id} {session.mode}: {', '.join(fields)}"


@TOOLS.add("edit", destructive=True)
def agy_close_session(
    delegate: Delegate,
    session_id: str,
    remove_worktree: Annotated[bool, "Also delete the worktree and its uncommitted work"] = False,
) -> str:
    """End a session. Its branch always stays, and its worktree unless asked."""
    sessions = delegate.sessions
    with delegate.locked(sessions.find(session_id)) as session:
        lines = [f"Closed session {session.id}."]
        if session.tip:
            lines.append(f"The branch {session.branch} was not touched.")
        if os.path.lexists(worktree := sessions.worktree(session)):
            lines.append(_leave(delegate, session, worktree, remove_worktree))
        remove(sessions.folder(session))
        session.status = "closed"
        sessions.save(session)
    return " ".join(lines)


def _leave(delegate: Delegate, session: Session, worktree: Path, removing: bool) -> str:
    execution = None
    try:
        execution = Execution(delegate.project, delegate.parts.programs, delegate.sessions, session)
        names = [printable(name) for name in execution.review()]
        lost = f"uncommitted work in {join_limited(names, 50)}" if names else "no uncommitted work"
    except Refusal:
        lost = "whatever it holds, which git cannot compare with the branch"
    notes = "".join(f"\n[{note}]" for note in execution.notes) if execution else ""
    if not removing:
        place = printable(str(worktree))
        return f"The worktree stays at {place}; removing it discards {lost}.{notes}"
    if execution:
        execution.remove_worktree()
    remove(worktree)
    return f"The worktree was removed, which discarded {lost}.{notes}"


@TOOLS.add("run", read_only=True)
async def wait_command(
    delegate: Delegate,
    call: Call,
    job: JobId,
    seconds: Annotated[int, between(0, limits.FOREGROUND_SECONDS)] = limits.WAIT_SECONDS,
    offset: Annotated[int | None, "Where to read in an answer that was cut", between(0)] = None,
) -> str:
    """Wait for a turn that is running as a job and show its result, or page through an answer."""
    found = delegate.jobs.find(job)
    await found.wait(seconds, call.progress)
    return found.report(offset)


@TOOLS.add("run", destructive=True)
async def stop_command(delegate: Delegate, job: JobId) -> str:
    """End a turn and every process that it started. The work so far is kept."""
    found = delegate.jobs.find(job)
    found.stop()
    await found.wait(limits.FOREGROUND_SECONDS)
    return found.report()
