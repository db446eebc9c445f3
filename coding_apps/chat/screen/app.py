"""The chat's screen: a transcript, the mission, the to-do list, a prompt and a status line."""

import asyncio
import signal
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import ClassVar, TypeVar

from textual import work
from textual.app import App, ComposeResult
from textual.binding import Binding
from textual.content import Content
from textual.widgets import Static

from coding_apps.chat import display, events, slash
from coding_apps.chat.conversation import Todo
from coding_apps.chat.keys import Keys
from coding_apps.chat.options import Options
from coding_apps.chat.screen.prompt import Prompt
from coding_apps.chat.screen.transcript import Transcript
from coding_apps.chat.screen.widgets import (
    ApprovalBox,
    Fold,
    Question,
    mission_list,
    text,
    todo_list,
)
from coding_apps.chat.session import Session
from coding_apps.chat.store import Store
from coding_kit.base.errors import Refusal
from coding_kit.base.replies import count

Q = TypeVar("Q", bound=Question)

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_SUGGESTIONS = 6
_FRAME_SECONDS = 0.03
_REWINDS = {
    "The files and the conversation": "both",
    "Only the files": "files",
    "Only the conversation": "conversation",
}
_KEYS = """

Enter sends · Ctrl+J adds a line · Tab completes · Up recalls
Esc interrupts · Ctrl+O folds or unfolds all calls
PgUp and PgDn scroll · Ctrl+Q or /quit leaves"""


class ChatApp(App[str]):
    """Exits with the reason, if the chat could not start."""

    CSS_PATH = "app.tcss"
    ENABLE_COMMAND_PALETTE = False
    AUTO_FOCUS = "Prompt"
    BINDINGS: ClassVar = [
        Binding("escape", "interrupt", priority=True),
        Binding("ctrl+c", "stop", priority=True),
        Binding("ctrl+o", "fold", priority=True),
        Binding("pageup", "page(-1)", priority=True),
        Binding("pagedown", "page(1)", priority=True),
    ]

    def __init__(self, options: Options, keys: Keys, store: Store) -> None:
        super().__init__()
        self._options, self._keys, self._store = options, keys, store
        self.session: Session | None = None
        self.transcript = Transcript()
        earlier = (m.text for m in store.messages if m.role == "user" and m.text)
        self.prompt = Prompt(earlier, self._completions)
        self._mission, self._todos, self._hints, self._status = (
            Static(id=name) for name in ("mission", "todos", "hints", "status")
        )
        self._prompts: asyncio.Queue[str] = asyncio.Queue()
        self._events: deque[events.Event] = deque()
        self._arrived, self._drawing = asyncio.Event(), asyncio.Lock()
        self._question: Question | None = None
        # Whether the text in the prompt was begun at the question, and so answers it.
        self._is_answering = False
        self._conversation: asyncio.Task[None] | None = None
        self.busy_since: float | None = time.monotonic()

    def compose(self) -> ComposeResult:
        yield from (self.transcript, self._mission, self._todos)
        yield from (self.prompt, self._hints, self._status)

    def on_mount(self) -> None:
        self._show_todos(self._store.todos)
        self._show_status()
        self._spinner = self.set_interval(0.1, self._show_status)
        # For jobs that end, and for scrolling, while the chat is idle.
        self.set_interval(0.5, self._show_status)
        self._conversation = asyncio.create_task(self._converse())
        self._draw_as_they_come()

    async def on_unmount(self) -> None:
        if self._conversation:
            self._conversation.cancel()
            await asyncio.wait([self._conversation])

    async def _converse(self) -> None:
        try:
            settings = self._options.settings
            await self.transcript.add_line(
                f"{settings.workspace}\n/help lists the commands.", "notice"
            )
            await self.transcript.replay(self._store.messages)
            if self._store.messages:
                said = "The conversation is resumed. /clear starts a new one."
                await self.transcript.add_line(said, "notice")
            self.transcript.anchor()
            opening = Session(self._options, self._keys, self._store, self._emit, self._ask)
            opening.approvals.asks_for_grants = True
            async with opening as session:
                self.session = session
                while True:
                    await self._draw()
                    self._set_busy(not self._prompts.empty())
                    await self._turn(session, await self._prompts.get())
        except Refusal as error:
            self.exit(str(error))
        except Exception as error:
            self.exit(f"The chat met an internal error ({type(error).__name__}: {error}).")

    async def _turn(self, session: Session, prompt: str) -> None:
        self._set_busy(True)
        if not (prompt := await self._with_choices(prompt)):
            return
        await self.transcript.add_line(self._keys.clean(prompt), "prompt")
        result = await session.submit(prompt)
        await self._draw()
        if slash.is_command(prompt) and result.text:
            more = _KEYS if prompt == "/help" else ""
            await self.transcript.add_line(
                result.text + more, "diff" if prompt.startswith("/diff") else "output"
            )
        if result.status != "ok":
            self._hand_back_waiting_prompts()
        if others := result.other_models:
            choices = {f"Carry on with {name}": name for name in others}
            if name := await self._pick("Switch model?", choices):
                self._prompts.put_nowait(f"/model {name}")
                self._prompts.put_nowait("Carry on.")

    async def _with_choices(self, prompt: str) -> str:
        """A bare /resume or /rewind gets its arguments from a list. Empty if none is picked."""
        if prompt == "/resume" and self._store.is_saved:
            others = [one for one in self._store.conversations() if not one.current]
            if choices := {display.session_line(one): f"/resume {one.number}" for one in others}:
                return await self._pick("Open which conversation?", choices)
        if prompt == "/rewind" and (latest_first := self._store.checkpoints()[::-1]):
            choices = {display.checkpoint_line(one): str(one.number) for one in latest_first}
            number = await self._pick("Go back to before which prompt?", choices)
            what = number and await self._pick("Rewind what?", _REWINDS)
            return what and f"/rewind {number} {what}"
        return prompt

    async def _pick(self, title: str, choices: dict[str, str]) -> str:
        async with self._asking(Question(title, [], [*choices, "Not now"])) as question:
            return [*choices.values(), ""][await question.answer]

    def _hand_back_waiting_prompts(self) -> None:
        """They were written for a turn that went well."""
        waiting = [self._prompts.get_nowait() for _ in range(self._prompts.qsize())]
        if waiting:
            self.prompt.text = "\n".join(filter(None, [*waiting, self.prompt.text]))

    def _emit(self, event: events.Event) -> None:
        # Pieces that come faster than they are drawn become one, so the screen never lags.
        last = self._events[-1] if self._events else None
        if isinstance(event, events.Text | events.Reasoning) and isinstance(last, type(event)):
            last.text += event.text
        else:
            self._events.append(event)
        self._arrived.set()

    @work
    async def _draw_as_they_come(self) -> None:
        while await self._arrived.wait():
            self._arrived.clear()
            await self._draw()
            await asyncio.sleep(_FRAME_SECONDS)

    async def _draw(self) -> None:
        async with self._drawing:
            while self._events:
                event = self._events.popleft()
                await self.transcript.draw(event)
                await self._draw_around_transcript(event)

    async def _draw_around_transcript(self, event: events.Event) -> None:
        if isinstance(event, events.Todos | events.Cleared):
            self._show_todos(self._store.todos)
        if isinstance(event, events.Cleared | events.Resumed):
            self._mission.display = False
        if isinstance(event, events.Resumed):
            await self.transcript.remove_children()
            await self.transcript.replay(self._store.messages)
            if not self.prompt.text:
                self.prompt.insert(event.prompt)
        if isinstance(event, events.MissionProgress):
            self._mission.update(mission_list(event))
            self._mission.display = event.state in ("running", "incomplete")
            if event.state == "complete":
                await self.transcript.add_line(display.mission_line(event), "notice")

    @asynccontextmanager
    async def _asking(self, question: Q) -> AsyncIterator[Q]:
        self._question, self._is_answering = question, False
        try:
            await self.transcript.mount(question)
            self.transcript.anchor()
            # The Enter that ends a half-written prompt must not answer.
            if not self.prompt.text:
                question.options.focus(scroll_visible=False)
            yield question
        finally:
            self._question = None
            self.prompt.focus()
            question.remove()

    async def _ask(self, approval: events.Approval) -> events.Decision:
        # An interrupt must not stop the drawing of an event half way.
        await asyncio.shield(self._draw())
        # In review, a call with no warning is one that auto would let through, except these.
        approvals = self.session and self.session.approvals
        in_review = bool(approvals and approvals.mode == "review")
        is_always_asked = approval.warning or approval.name in ("remember", "rewind")
        box = ApprovalBox(approval, offer_auto=in_review and not is_always_asked)
        async with self._asking(box):
            decision = await box.decision()
        if approvals and box.answer.result() == ApprovalBox.AUTO:
            approvals.mode = "auto"
        return decision

    def on_prompt_submitted(self, message: Prompt.Submitted) -> None:
        question, is_answer = self._question, self._is_answering
        if message.text in ("/quit", "/exit"):
            self.exit()
        elif isinstance(question, ApprovalBox) and is_answer and not slash.is_command(message.text):
            question.take_typed(message.text)
        else:
            self._prompts.put_nowait(message.text)
            self._set_busy(True)
            self.transcript.anchor()

    def on_question_typed(self, message: Question.Typed) -> None:
        # Otherwise the Enter that ends the sentence would pick an option.
        self.set_focus(self.prompt)
        self._is_answering = True
        self.prompt.insert(message.text)

    def on_text_area_changed(self) -> None:
        self._suggest(self.prompt.word)

    async def _completions(self, word: str) -> dict[str, str]:
        if word.startswith("/"):
            return {
                name: f"{command.arguments}  {command.summary}".strip()
                for name, command in sorted(slash.COMMANDS.items())
                if name.startswith(word)
            }
        return await self.session.completions(word[1:]) if len(word) > 1 and self.session else {}

    @work(exclusive=True, group="suggest")
    async def _suggest(self, word: str) -> None:
        if word.startswith("@"):
            # Each look-up walks the tree, so wait for a pause in the typing.
            await asyncio.sleep(0.08)
        rows = await self._completions(word)
        shown = list(rows.items())[: None if word.startswith("/") else _SUGGESTIONS]
        lines = [Content.assemble(text(f"{a:9}", "bold"), " ", text(b)) for a, b in shown]
        # An update lays out the whole transcript, which an ordinary key must not wait for.
        if lines:
            self._hints.update(Content("\n").join(lines))
        self._hints.display = bool(lines)

    def _set_busy(self, busy: bool) -> None:
        self.busy_since = (self.busy_since or time.monotonic()) if busy else None
        (self._spinner.resume if busy else self._spinner.pause)()
        self._show_status()

    def _show_todos(self, todos: list[Todo]) -> None:
        self._todos.update(todo_list(todos))
        self._todos.display = any(todo.status != "done" for todo in todos)

    def _show_status(self) -> None:
        session, options = self.session, self._options
        profile = session.profile if session else options.profile
        mode = session.approvals.mode if session else options.approval_mode
        facts = [profile.model, "read-only" if options.settings.read_only else mode]
        if session and session.loop.knows_window and self.busy_since is None:
            facts.append(f"{session.loop.tokens / session.loop.window:.0%} of context")
        if self._question:
            doing = "Your answer is needed" + (" · Tab goes to it" if self.prompt.has_focus else "")
        elif self.busy_since is not None:
            seconds = time.monotonic() - self.busy_since
            doing = f"Working {seconds:.0f} s · Esc interrupts" if session else "Starting"
            doing = f"{_SPINNER[int(seconds * 10) % len(_SPINNER)]} {doing}"
        else:
            doing = options.settings.workspace.name
        jobs = session.server.running if session and self.busy_since is None else []
        if jobs:
            doing += f" · {count(len(jobs), 'command')} running, Esc stops"
        if self.transcript.has_more_below:
            doing += " · more below, PgDn"
        if waiting := self._prompts.qsize():
            doing += f" · {waiting} waiting"
        status = Content.assemble(text(doing, "$text-accent"), text(" · " + " · ".join(facts)))
        self._status.update(status, layout=False)

    def action_interrupt(self) -> None:
        if self._question and not isinstance(self._question, ApprovalBox):
            self._question.choose(self._question.options.option_count - 1)
        elif self.session and self.session.is_busy:
            self.session.interrupt()
        elif self.session and self.session.server.running:
            self._prompts.put_nowait("/stop")

    def action_stop(self) -> None:
        """Ctrl+C does the first that applies: copy, interrupt, clear the prompt, leave."""
        if selected := self.screen.get_selected_text():
            self.copy_to_clipboard(selected)
            self.clear_selection()
        elif self.session and self.busy_since is not None:
            self.action_interrupt()
        elif self.prompt.text:
            self.prompt.clear()
        else:
            self.exit()

    def action_fold(self) -> None:
        folds = list(self.query(Fold))
        closing = not any(fold.collapsed for fold in folds)
        for fold in folds:
            fold.collapsed = closing

    def action_page(self, direction: int) -> None:
        step = direction * (self.transcript.size.height - 2)
        self.transcript.scroll_relative(y=step, animate=False)


def show(options: Options, keys: Keys, store: Store) -> int:
    async def run() -> int:
        app, loop = ChatApp(options, keys, store), asyncio.get_running_loop()
        for name in ("SIGTERM", "SIGHUP"):
            if number := getattr(signal, name, None):
                signal.signal(number, lambda *_: loop.call_soon_threadsafe(app.exit))
        if problem := await app.run_async():
            raise Refusal(keys.clean(problem))
        return app.return_code or 0

    return asyncio.run(run())
