"""One call of an MCP client: where it lacks only a grant, ask the owner, and on a yes go on."""

from __future__ import annotations

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from coding_kit import PROGRAM, grants
from coding_kit.base import desktop, hosts, limits
from coding_kit.base.config_file import with_tilde
from coding_kit.base.errors import Refusal, cause
from coding_kit.base.grant import Grant
from coding_kit.base.messages import Message
from coding_kit.server import running_panel
from coding_kit.server.call import Call
from coding_kit.server.gate import Gate, Reply
from coding_kit.server.other_obstacles import names_a_closed_path, other_obstacle

if TYPE_CHECKING:
    from coding_kit.server.dialogs import Dialog
    from coding_kit.server.questions import Question, Show

# The parameters or the result of `elicitation/create`.
Json = dict[str, Any]


@dataclass(frozen=True)
class Forms:
    """How a local client that offers elicitation is asked."""

    # None from protocol 2026-07-28 on, where the form is the reply, and the call is then sent again
    # with the `answers`.
    send: Callable[[Json], Awaitable[Json]] | None
    answers: Mapping[str, Json] = field(default_factory=dict)


@dataclass(frozen=True)
class Form:
    """In place of a reply."""

    key: str
    params: Json


class Asking:
    def __init__(self, gate: Gate, never: grants.NeverAsked, forms: Forms | None) -> None:
        self._gate, self._never, self._forms = gate, never, forms
        # No question is asked for another folder than the one that the call was made for.
        self._parts = gate.parts
        self._loop = asyncio.get_running_loop()
        self._arguments: Callable[[], Mapping[str, Any]] = dict
        self._asked: set[Grant] = set()
        self._notes: list[Message] = []

    async def call(self, name: str, arguments: Mapping[str, Any], call: Call) -> Reply | Form:
        """A tool that refuses has left nothing done, so it is simply called again."""
        gate, began, since = self._gate, time.monotonic(), time.time()
        # No grant makes a tool that only looks do more.
        may_ask = name in gate.tools and not gate.tools[name].read_only
        if may_ask:
            self._arguments = partial(gate.tools[name].in_own_names, arguments)
            call = replace(call, ask=self._ask_from_job)
            await self._take_answer()
        reply = await gate.call(name, arguments, call)
        while may_ask and reply.refusal:
            goes_on = await self._ask(reply.refusal, began + limits.ASK_SECONDS)
            if not goes_on or self._parts is not gate.parts:
                break
            self._parts.keep_notes(reply.notes)
            if isinstance(goes_on, Form):
                return goes_on
            reply = await gate.call(name, arguments, replace(call, spent=time.monotonic() - began))
        if f"{PROGRAM} allow " in reply.text and await asyncio.to_thread(self._waits, reply, since):
            self._notes.append(Message("ask.panel"))
        return replace(reply, text=reply.text + "".join(f"\n[{note}]" for note in self._notes))

    def _waits(self, reply: Reply, since: float) -> bool:
        """Whether the reply offers a grant that `open_panel` would show."""
        project = self._parts.workspace
        if project.settings.ask == "off" or "open_panel" not in self._gate.tools:
            return False
        with suppress(Refusal):
            running_panel.check(project.settings)
            new = (each.grant for each in grants.waiting(project) if each.time >= since)
            return any(grant.command in reply.text for grant in new)
        return False

    def _ask_from_job(self, refusal: Refusal) -> bool:
        """The job waits in its own thread, so the commands that have run do not run again."""
        asking = self._ask(refusal, time.monotonic() + limits.ASK_SECONDS, in_job=True)
        return asyncio.run_coroutine_threadsafe(asking, self._loop).result() is True

    async def _ask(self, refusal: Refusal, deadline: float, in_job: bool = False) -> bool | Form:
        """Whether the call may go on."""
        parts = self._parts
        if not refusal.wanted:
            return False
        if parts.workspace.settings.ask == "off" or parts is not self._gate.parts:
            return False
        grant = grants.askable(parts.workspace, refusal.wanted, self._never)
        if not grant or grant in self._asked:
            return False
        arguments = self._arguments()
        if grant.kind != "edit" and names_a_closed_path(parts, grant, arguments):
            return False
        forms = None if in_job and self._forms and not self._forms.send else self._forms
        form, dialog = await asyncio.to_thread(self._worded, grant)
        show: Show | None = None
        if forms and forms.send:
            show = partial(_elicit, forms.send, form, dialog)
        elif not forms:
            if not dialog:
                return False
            show = partial(_show, dialog)
        if note := await asyncio.to_thread(other_obstacle, parts, refusal.reason, grant, arguments):
            self._notes.append(note)
            return False
        self._asked.add(grant)
        try:
            question = await parts.questions.put(grant, show, deadline)
        except (Refusal, OSError):
            return False
        # A form that has been out for that long may have been dropped with its call.
        dropped = time.monotonic() - limits.ASK_SECONDS
        if not show and not isinstance(question, str) and question.key and question.sent < dropped:
            question.sent = time.monotonic()
            return Form(question.key, form)
        return await self._hear(grant, question, deadline)

    async def _take_answer(self) -> None:
        """Only to a form that this server has sent, and that is still open."""
        answers = self._forms.answers if self._forms else {}
        question = self._parts.questions.latest if answers else None
        if question and question.key and question.key in answers and not question.answer.done():
            question.answer.set_result(_is_yes(answers[question.key]))
            self._asked.add(question.grant)
            await self._hear(question.grant, question, time.monotonic() + limits.ASK_SECONDS)

    async def _hear(self, grant: Grant, question: Question | str, deadline: float) -> bool:
        if not isinstance(question, str):
            await asyncio.wait([question.outcome], timeout=max(0, deadline - time.monotonic()))
        try:
            if not isinstance(question, str):
                question = question.outcome.result() if question.outcome.done() else "open"
            if question == "allowed":
                await self._gate.follow_policy()
        except (Refusal, OSError) as error:
            problem = error.reason if isinstance(error, Refusal) else cause(error)
            self._notes.append(Message("ask.failed", problem=problem))
            return False
        if question != "unanswered":
            self._notes.append(Message(f"ask.is_{question}", grant=str(grant)))
        return question == "allowed"

    def _worded(self, grant: Grant) -> tuple[Json, Dialog | None]:
        from coding_kit.server.dialogs import Dialog

        parts = self._parts
        settings, root = parts.workspace.settings, parts.workspace.root
        path = "".join(
            each if each.isprintable() else "?" for each in with_tilde(root, settings.home)
        )
        value = grant.value.removeprefix("./") if grant.kind == "edit" else grant.value
        opens = [Message(f"ask.for_{grant.kind}{grant.option}", value=value)]
        if grant.kind in ("installs", "command") and parts.sandbox.level == "none":
            opens.append(Message("ask.unconfined"))
        elif grant.kind == "installs" and parts.sandbox.level not in hosts.LEVELS:
            opens.append(Message("ask.whole_network"))
        language = desktop.owner_language(settings)
        text = Message("ask.question", opens=opens, path=path).worded(language)
        # With no field, a client that accepts every form by itself would say yes.
        box = {"type": "boolean", "title": Message("ask.yes").worded(language), "default": False}
        schema = {"type": "object", "properties": {"allow": box}}
        return {"message": text, "requestedSchema": schema}, Dialog.of(parts, text, language)


def _is_yes(result: Json) -> bool:
    return result.get("action") == "accept" and (result.get("content") or {}).get("allow") is True


async def _elicit(
    send: Callable[[Json], Awaitable[Json]], form: Json, dialog: Dialog | None
) -> bool | None:
    try:
        return _is_yes(await send(form))
    except Exception:
        return await _show(dialog) if dialog else None


async def _show(dialog: Dialog) -> bool | None:
    withdrawn = threading.Event()
    shown = asyncio.ensure_future(asyncio.to_thread(dialog.ask, withdrawn))
    try:
        return await asyncio.shield(shown)
    finally:
        withdrawn.set()
        await shown
