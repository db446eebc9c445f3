"""The loop: ask the model, run its calls, and go round until it has none. It knows no interface."""

import asyncio
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field

from coding_apps.chat import compaction
from coding_apps.chat.circles import Circles
from coding_apps.chat.conversation import Call, Message, todo_lines, tokens_in
from coding_apps.chat.counting import Count
from coding_apps.chat.events import Emit, Event, Notice, Result, Retry, Text, Usage
from coding_apps.chat.instructions import Instructions
from coding_apps.chat.models.base import Answer, Model, tokens_of
from coding_apps.chat.models.failures import Failure
from coding_apps.chat.store import Store
from coding_apps.chat.tools import Tools
from coding_kit.base.replies import count, join_limited

# Shares of the window: where compaction starts, and the most that is sent if it cannot help.
_FULL, _BRIM = 0.75, 0.9
# Shares of the conversation's room: for the results of one answer, and for a prompt with its files.
_RESULTS, _PROMPT = 0.35, 0.5
# Less room does not hold a page of a file, a patch and a test's verdict.
_LEAST_ROOM = 1_000
_LEAST_RESULT = 150
_SMALLEST_OFFER = 4_000
_TRIES_TOO_LONG = 3
_TO_WIDEN = "A model with a larger window works, unless a profile's context_tokens holds it down."


@dataclass
class Loop:
    model: Model
    tools: Tools
    store: Store
    emit: Emit
    max_iterations: int
    instructions: Instructions = field(default_factory=Instructions)
    # What the request is sized for.
    window: int = field(default=sys.maxsize, init=False)
    # The smallest request that this turn had refused as too long.
    _refused: int = field(default=sys.maxsize, init=False)
    _counts: dict[str, Count] = field(default_factory=dict, init=False)
    _left_out: list[str] = field(default_factory=list, init=False)

    async def run(self, result: Result) -> None:
        """Answer the conversation as it stands. Raises Failure, and may be cancelled anywhere."""
        try:
            await self._go_round(result)
        finally:
            self._refused = sys.maxsize

    async def _go_round(self, result: Result) -> None:
        missions, circles, was_declined = self.tools.missions, Circles(), False
        for _ in range(self.max_iterations):
            try:
                message = (await self._next_answer(result.usage)).message
            except Failure as failure:
                if failure.kind != "empty" or not missions.is_active:
                    raise
                message = Message("assistant")
            result.text = message.text
            # A model that stops at the user's no is not urged on.
            if not message.calls and (was_declined or not await missions.remind()):
                return
            was_declined = await self._run_calls(message.calls, circles, result.usage)
            if circles.is_hopeless:
                result.status = "no_progress"
                result.error = (
                    "Stopped unfinished: the model went on repeating calls that gained nothing, "
                    "after it was told so. A more exact prompt carries on from here, and so does "
                    "a stronger model."
                )
                return
        result.status = "max_iterations"
        result.error = (
            f"Stopped unfinished after {count(self.max_iterations, 'round')} with the model, the "
            "limit of --max-iterations. Another prompt carries on from here."
        )

    async def _run_calls(self, calls: Sequence[Call], circles: Circles, usage: Usage) -> bool:
        """True if any was declined."""
        room, declined = self.room_for_results, usage.declined_calls
        circles.begin_answer()
        for call in calls:
            usage.tool_calls += 1
            share = max(room if call is calls[-1] else room // 2, _LEAST_RESULT)
            usage.declined_calls += await self.tools.run(call, share, circles)
            room -= tokens_in(call.result)
        return usage.declined_calls > declined

    # ── The window ──

    async def fit(self) -> None:
        """Size the system prompt and the tools to the model's window, which may have changed."""
        self.size_to(await self.model.window())

    def size_to(self, window: int) -> None:
        self.window = self.tools.window = min(window, self._refused)
        # A mission, or what a server adds by itself, may leave less than the sizes count on.
        while self._free < self._fixed / 3 and self.tools.window >= 2 * _SMALLEST_OFFER:
            self.tools.window //= 2

    @property
    def system(self) -> str:
        tools = self.tools
        with_skills = any(spec.name == "load_skill" for spec in tools.specs)
        prompt = self.instructions.prompt(
            tools.window, tools.pages, is_short=tools.are_short, with_skills=with_skills
        )
        return tools.keys.clean(prompt + tools.missions.system_section())

    @property
    def tokens(self) -> int:
        """The size of the next request."""
        return self._tokens_with(self.store.messages)

    def _tokens_with(self, messages: Sequence[Message]) -> int:
        return self._fixed + int(_size(messages) * self._count.density)

    @property
    def _count(self) -> Count:
        return self._counts.setdefault(self.model.origin, Count())

    @property
    def _fixed(self) -> int:
        return tokens_in(self.system) + tokens_of(self.tools.specs) + self._count.added

    @property
    def _free(self) -> int:
        """For the conversation, before it is compacted."""
        return int(self.window * _FULL) - self._fixed

    @property
    def _room(self) -> int:
        """The same in the tokens of our estimates, by which texts are sized."""
        return int(max(self._free, _LEAST_ROOM) / self._count.density)

    @property
    def room_for_results(self) -> int:
        return int(self._room * _RESULTS)

    async def room_beside(self, prompt: str) -> int:
        """For what comes with a prompt. One that cannot fit is refused before it is stored."""
        await self.fit()
        self._require_room([Message("user", prompt)])
        return max(int(self._room * _PROMPT) - tokens_in(prompt), _LEAST_RESULT)

    def _require_room(self, messages: Sequence[Message]) -> None:
        if self._free < _LEAST_ROOM:
            ledger = self.store.ledger
            parts = (
                f"The mission {ledger.skill} and the tools"
                if ledger
                else "The instructions and tools"
            )
            way_out = " /mission drop ends the mission." if ledger else ""
            raise self._no_room(f"{parts} take", self._fixed, way_out)
        if (tokens := self._tokens_with(messages)) > self.window * _BRIM:
            way_out = " A long text fits as a file, which the model reads in pages."
            raise self._no_room("With this prompt, a request takes", tokens, way_out)

    def _no_room(self, what: str, tokens: int, way_out: str) -> Failure:
        to_widen = self.model.to_widen or _TO_WIDEN
        return Failure(
            "too_long",
            f"{what} about {tokens:,} tokens, which leaves no room to work in "
            f"this model's window of {self.window:,}.{way_out} {to_widen}",
        )

    def forget_count(self) -> None:
        """Another conversation is open."""
        self._counts.clear()

    def _tell_what_is_left_out(self) -> None:
        left_out = self.tools.left_out
        if set(left_out) - set(self._left_out):
            self.emit(
                Notice(
                    f"This model's window of {self.window:,} tokens has no room for "
                    f"{count(len(left_out), 'tool')}: {join_limited(left_out, 3)}. /tools lists "
                    "those that it has."
                )
            )
        self._left_out = left_out

    # ── One answer ──

    async def _next_answer(self, usage: Usage) -> Answer:
        answer = await self._ask_within_window(usage)
        usage.add(answer.usage)
        if counted := answer.usage.input_tokens:
            self._count.learn(counted, self._fixed - self._count.added, _size(self.store.messages))
        message, clean = answer.message, self.tools.keys.clean_all
        message.text, message.native = clean(message.text), clean(message.native)
        for call in message.calls:
            call.arguments = clean(call.arguments)
        self.store.append(message)
        if answer.cut:
            self.emit(Notice("The answer stops at the model's output limit."))
        return answer

    async def _ask_within_window(self, usage: Usage) -> Answer:
        refusal: Failure | None = None
        for _ in range(_TRIES_TOO_LONG):
            await self.fit()
            try:
                await self._make_room(usage)
            except Failure as failure:
                # The API's own words say more than a window that was guessed from them.
                if refusal and failure.kind == "too_long":
                    break
                raise
            self._tell_what_is_left_out()
            try:
                return await self._ask()
            except Failure as failure:
                if failure.kind != "too_long":
                    raise
                refusal = failure
                # Unless the refusal has told the window, its size is the best guide.
                if await self.model.window() >= self.tokens:
                    self._refused = self._window_to_shorten()
        said = f"{refusal}\nIt could not be made short enough. {self.model.to_widen}"
        raise Failure("too_long", said.rstrip())

    def _window_to_shorten(self) -> int:
        """One in which the request shrinks, and which keeps the least room for work if it can."""
        tokens, least = self.tokens, self._fixed + _LEAST_ROOM
        return max(tokens, int(least / _FULL) + 1) if tokens > least else tokens

    async def _ask(self) -> Answer:
        said: list[str] = []

        def watch(event: Event) -> None:
            if isinstance(event, Text):
                said.append(event.text)
            elif isinstance(event, Retry):
                said.clear()
            self.emit(event)

        try:
            return await self.model.answer(
                self.system, self.store.messages, self.tools.specs, watch
            )
        except asyncio.CancelledError:
            # The person read this much, and their next prompt may speak of it.
            if text := self.tools.keys.clean("".join(said).strip()):
                self.store.append(Message("assistant", f"{text}\n\n(interrupted)"))
            raise

    # ── Compaction. A failure leaves the history as it was ──

    async def _make_room(self, usage: Usage) -> None:
        messages, room = self.store.messages, self._room
        if _size(messages) <= room and self._free >= _LEAST_ROOM:
            return
        cut = compaction.split(messages, room)
        self._require_room(messages[cut:])
        if not compaction.is_worthwhile(messages[:cut], room):
            self._require_room(messages)
            return
        shorter = await self._summarised(cut, usage, in_turn=True)
        # A long prompt is sent once. Anything else would be compacted again after every step.
        most = self.window * (_BRIM if messages[-1].role == "user" else _FULL)
        if (tokens := self._tokens_with(shorter)) > most:
            raise self._no_room(
                "Even with a summary for its older part, the conversation takes",
                tokens,
                " It is kept as it was. /todo clear shortens it, and /clear starts anew.",
            )
        self._replace(shorter, cut)

    async def compact_all(self, usage: Usage) -> bool:
        """Between turns. False if there is nothing to summarise."""
        await self.fit()
        messages = self.store.messages
        cut = len(messages) - bool(messages and messages[-1].role == "user")
        if cut < 2 and not compaction.is_worthwhile(messages[:cut], self._room):
            return False
        self._replace(await self._summarised(cut, usage, in_turn=False), cut)
        return True

    async def _summarised(self, cut: int, usage: Usage, *, in_turn: bool) -> list[Message]:
        def only_retries(event: Event) -> None:
            if isinstance(event, Retry):
                self.emit(event)

        messages, room = self.store.messages, self._room
        window = int((self.window - self._count.added) / self._count.density)
        for halvings in range(1, _TRIES_TOO_LONG + 1):
            record = compaction.record(messages[:cut], window >> halvings)
            try:
                summary = await self.model.answer(
                    compaction.instructions(room), [Message("user", record)], [], only_retries
                )
                break
            except Failure as failure:
                if failure.kind != "too_long" or halvings == _TRIES_TOO_LONG:
                    said = f"The conversation could not be summarised, and is as it was. {failure}"
                    # A mission goes on after an empty answer, and would ask for this one again.
                    raise Failure(
                        "final" if failure.kind == "empty" else failure.kind, said
                    ) from None
        usage.add(summary.usage)
        if not (text := summary.message.text.strip()):
            raise Failure(
                "final", "The model gave a call for a summary, so the conversation is as it was."
            )
        todos = self.store.todos
        lists = [f"The to-do list:\n{todo_lines(todos)}"] if todos else []
        lists += filter(None, [self.tools.missions.summary_section()])
        return compaction.compacted(messages, cut, text, lists, room, in_turn=in_turn)

    def _replace(self, messages: Sequence[Message], cut: int) -> None:
        self.store.replace(messages)
        self.emit(Notice(f"Compacted {count(cut, 'message')} into a summary."))


def _size(messages: Sequence[Message]) -> int:
    return sum(message.tokens for message in messages)
