"""One open chat: its servers, its model and its store, and a prompt's way through them."""

import asyncio
import importlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Self

from coding_apps.chat import slash
from coding_apps.chat.approvals import Approvals
from coding_apps.chat.conversation import Message, tokens_in
from coding_apps.chat.events import Ask, Emit, Event, Notice, Ready, Result, StatusReport, Usage
from coding_apps.chat.instructions import Instructions
from coding_apps.chat.keys import Keys
from coding_apps.chat.ledger import Ledger
from coding_apps.chat.loop import Loop
from coding_apps.chat.mentions import Attachment, Attachments, skills_in
from coding_apps.chat.missions.tracker import Missions
from coding_apps.chat.models.base import Model, open_model
from coding_apps.chat.models.failures import Failure
from coding_apps.chat.options import GEMINI_MODEL, Options, Profile
from coding_apps.chat.own_server import CONFINING, OwnServer
from coding_apps.chat.project import ChatProject
from coding_apps.chat.skills import Skills
from coding_apps.chat.store import Store
from coding_apps.chat.tools import Tools
from coding_kit import VERSION
from coding_kit.base.errors import Refusal
from coding_kit.base.replies import clip

if TYPE_CHECKING:
    from coding_apps.chat.connections import Connection

_CLIENT = "chat"
_NAMING_SECONDS = 2
_RESUMED = "[The chat was closed and resumed. Files may have changed since they were last read.]"
# Gemini counts each model's quota apart.
_GEMINI_MODELS = (GEMINI_MODEL, "gemini-flash-lite-latest")


class Session:
    """Used with `async with`, which starts the servers and closes them."""

    loop: Loop

    def __init__(
        self, options: Options, keys: Keys, store: Store, emit: Emit, ask: Ask | None
    ) -> None:
        self.options, self.keys, self.store, self._view = options, keys, store, emit
        settings = replace(options.settings, environ=keys.server_environ())
        self.server = OwnServer(settings)
        self.server.gate.client = _CLIENT
        self._others: dict[str, Connection] = {}
        self.project = ChatProject(self.server.gate)
        self.skills = Skills(self.project, settings)
        self.approvals = Approvals(options.approval_mode, keys, self.emit, ask)
        self.missions = Missions(self.server, store, self.approvals, self.emit)
        self.tools = Tools(
            self.server, self.skills, self.missions, self.approvals, store, keys, self.emit
        )
        self.usage = Usage()
        self._overviews, self._notes = ("", ""), ""
        self._resumed = bool(store.messages)
        self._model: Model | None = None
        self._turn: asyncio.Task[None] | None = None

    def emit(self, event: Event) -> None:
        """Pass an event to the view, with no key in its text."""
        texts = {name: value for name, value in vars(event).items() if isinstance(value, str)}
        self._view(replace(event, **self.keys.clean_all(texts)))

    async def __aenter__(self) -> Self:
        try:
            await self._start()
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        others = [other.close() for other in self._others.values()]
        await asyncio.gather(self.server.close(), *others)
        # Those of the jobs that have just been ended.
        self.tools.record_changes()
        if self._model:
            await self._model.close()

    async def _start(self) -> None:
        profile = self.options.profile

        async def start_model() -> Model:
            model = self._model = await self._open(profile)
            if not profile.model:
                # Only to name it now. The first prompt asks again, and says what is wrong.
                with suppress(Failure), model.as_failures():
                    await asyncio.wait_for(model.find(), _NAMING_SECONDS)
            return model

        model, problems, _, level = await asyncio.gather(
            start_model(), self._start_others(), self.read_project(), self.server.sandbox_level()
        )
        self.loop = Loop(model, self.tools, self.store, self.emit, self.options.max_iterations)
        self._update_system_prompt()
        self.emit(
            Ready(
                workspace=str(self.options.settings.workspace),
                provider=profile.provider,
                model=model.profile.model,
                approval_mode=self.approvals.mode,
                sandboxed=level in CONFINING,
                tools=[spec.name for spec in self.tools.specs],
                messages=len(self.store.messages),
                version=VERSION,
                session=self.number,
            )
        )
        for problem in problems:
            self.emit(Notice(problem))
        if self.store.latest_was_in_use:
            self.emit(Notice("Another chat is open here, so this one has its own conversation."))
        await self.missions.report("running")

    async def _open(self, profile: Profile) -> Model:
        key, environ = self.keys.key_for(profile), self.options.settings.environ
        return await asyncio.to_thread(open_model, profile, key, environ, self.emit)

    async def _start_others(self) -> list[str]:
        """Gives why each that did not start did not."""
        servers = {name: one for name, one in self.options.servers.items() if one.enabled}
        if not servers:
            return []
        module = await asyncio.to_thread(importlib.import_module, "coding_apps.chat.connections")
        for name, server in servers.items():
            self._others[name] = module.other_server(name, server, self.options.settings, self.keys)
        starts = (connection.start() for connection in self._others.values())
        started = await asyncio.gather(*starts, return_exceptions=True)
        for name, connection in self._others.items():
            self.tools.add_server(name, connection)
        return [str(outcome) for outcome in started if isinstance(outcome, BaseException)]

    async def read_project(self) -> None:
        """Read what the system prompt tells of the project."""
        self._overviews, self._notes, _ = await asyncio.gather(
            self.server.overview(), self.project.notes(), self.skills.refresh()
        )

    async def conversation_changed(self, *, is_stale: bool) -> None:
        """`is_stale` if files may have changed since the model read them there."""
        self._resumed = is_stale
        self.loop.forget_count()
        await self.read_project()
        self._update_system_prompt()
        await self.missions.report("running")

    def _update_system_prompt(self) -> None:
        memories, read_only = self.store.memories.all().values(), self.options.settings.read_only
        self.loop.instructions = Instructions(
            *self._overviews, self._notes, self.skills.catalogue(), [*memories], read_only
        )

    @property
    def profile(self) -> Profile:
        return self.loop.model.profile

    @property
    def number(self) -> int | None:
        return self.store.number if self.store.is_saved else None

    async def status(self) -> StatusReport:
        level = await self.server.sandbox_level()
        settings, ledger = self.server.parts.workspace.settings, self.store.ledger
        return StatusReport(
            version=VERSION,
            workspace=str(settings.workspace),
            provider=self.profile.provider,
            model=self.profile.model,
            approval_mode=self.approvals.mode,
            read_only=settings.read_only,
            sandbox=level,
            session=self.number,
            busy=self.is_busy and asyncio.current_task() is not self._turn,
            mission=ledger.skill if ledger else "",
            jobs=[job.title for job in self.server.running],
        )

    def other_models(self) -> list[str]:
        """What /model could switch to at once."""
        model = self.loop.model
        own = _GEMINI_MODELS if self.profile.provider == "gemini" else model.others
        return [
            name
            for name in dict.fromkeys((*self.options.profiles, *own))
            if (profile := self.options.named(name, model.asked)) != model.asked
            and not self.keys.is_missing(profile)
        ]

    async def switch_to(self, profile: Profile) -> None:
        old = self.loop.model
        new = await self._open(profile)
        self._model = self.loop.model = new
        await old.close()

    def tell_model(self, news: str) -> None:
        """Record something the user did, for the model to read with the next prompt."""
        shown = self.tools.pages.fit(news, self.loop.room_for_results)
        self.store.append(Message("user", context=shown))

    async def completions(self, typed: str) -> dict[str, str]:
        """The mentions that fit what is typed after an `@`, each with any description."""
        skills = {
            f"@skill:{id}": skill.description
            for id, skill in self.skills.items()
            if f"skill:{id}".startswith(typed)
        }
        # Tab must not swap a glob for one of its matches.
        is_glob = any(mark in typed for mark in "*?{")
        names = [] if is_glob else await self.project.matching(f"**/*{typed}*,**/*{typed}*/**")
        return skills | {f'@"{name}"' if " " in name else f"@{name}": "" for name in names}

    @property
    def is_busy(self) -> bool:
        return self._turn is not None

    def interrupt(self) -> None:
        if self._turn:
            self._turn.cancel()

    async def submit(
        self, prompt: str, piped: str = "", attachments: Sequence[Attachment] = ()
    ) -> Result:
        """Run a prompt or a slash command to its end. `piped` is data: no `@` in it is read."""
        result, prompt = Result(), prompt.strip()
        self.server.begin_turn()
        self._turn = turn = asyncio.create_task(self._respond(prompt, piped, attachments, result))
        try:
            await asyncio.wait([turn])
        finally:
            turn.cancel()
            await asyncio.wait([turn])
        if turn.cancelled():
            result.status, result.error = "interrupted", "Interrupted."
        elif error := turn.exception():
            self._report(error, result)
        try:
            await self._end_turn(result, was_command=slash.is_command(prompt))
        except Refusal as error:
            self._report(error, result)
        self._turn = None
        result.model = self.profile.model
        result.text, result.error = self.keys.clean(result.text), self.keys.clean(result.error)
        self.usage.add(result.usage)
        self.emit(result)
        return result

    async def _end_turn(self, result: Result, *, was_command: bool) -> None:
        if result.status == "interrupted":
            await self.stop_jobs(whole_chat=False)
        self.tools.record_changes()
        if not was_command:
            await self.missions.conclude(result)

    async def stop_jobs(self, *, whole_chat: bool) -> bool:
        jobs = await self.server.stop(whole_chat=whole_chat)
        # The model knows nothing of a command that was cancelled before it became a job.
        for job in (job for job in jobs if job.in_background):
            self.emit(Notice(f"Stopped {job.title}"))
            self.tell_model(f"[The user stopped job {job.id}: {job.title}]")
        return bool(jobs)

    def _report(self, error: BaseException, result: Result) -> None:
        result.status, result.error = "error", str(error)
        result.cause = error.kind if isinstance(error, Failure) else ""
        if isinstance(error, Failure) and error.kind in ("quota", "rate"):
            result.status, result.other_models = "quota", self.other_models()
        elif not isinstance(error, Refusal):
            result.error = f"The chat met an internal error ({type(error).__name__}: {error})."

    async def _respond(
        self, prompt: str, piped: str, given: Sequence[Attachment], result: Result
    ) -> None:
        # What a job changed while the chat was idle belongs to the prompt before.
        self.tools.record_changes()
        if slash.is_command(prompt):
            result.text = await slash.run(self, prompt, result)
            return
        self.server.parts.tasks.end(_CLIENT)
        ledger_before = self.store.ledger
        skills = await self._load_skills(skills_in(prompt), ledger_before)
        self._update_system_prompt()
        room, pages = await self.loop.room_beside(prompt), self.tools.pages
        skills = [pages.fit(skill, room // len(skills)) for skill in skills]
        room -= sum(map(tokens_in, skills))
        piped = pages.fit(piped, room)
        attachments = Attachments(self.server, self.project, pages, room - tokens_in(piped))
        attached, notes = await attachments.gather(prompt, given)
        for note in notes:
            self.emit(Notice(note))
        parts = (
            _RESUMED if self._resumed and self.store.messages else "",
            *skills,
            attached,
            f"<stdin>\n{piped}\n</stdin>" if piped and prompt else piped,
        )
        prompt, context = self.keys.clean_all([prompt, "\n\n".join(filter(None, parts))])
        self.store.add_checkpoint(prompt or clip(self.keys.clean(piped), 1_000), ledger_before)
        self.store.append(Message("user", prompt, context, images=attachments.images))
        self._resumed = False
        await self.loop.run(result)

    async def _load_skills(self, ids: Sequence[str], ledger_before: Ledger | None) -> list[str]:
        """One that cannot be loaded stops the prompt: a misspelt audit must not run unconfined."""
        if ids:
            await self.skills.refresh()
        try:
            return [await self.tools.skill_text(id) for id in ids]
        except Refusal:
            if self.store.ledger is not ledger_before:
                await self.missions.drop()
            raise
