"""What the three APIs have in common: one streamed answer, asked for again where that can help."""

import asyncio
import importlib
import json
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import httpx2

from coding_apps.chat.conversation import (
    Call,
    Message,
    as_sent,
    new_call_id,
    tokens_in,
    with_images_that_fit,
)
from coding_apps.chat.events import Emit, Notice, Reasoning, Retry, Text, Usage
from coding_apps.chat.models import route
from coding_apps.chat.models.failures import Failure, too_long
from coding_apps.chat.options import Profile

FIRST_BACKOFF_SECONDS = 1.0
# A server that is loading is asked at even intervals.
RETRIES = {"rate": 6, "passing": 4, "empty": 2, "loading": 900}
# A smaller window holds only a few files.
_ROOMY_TOKENS = 16_000

_NO_IMAGES = re.compile(r"image|vision\b|multi-?modal", re.IGNORECASE)
_NO_KEY = "None was sent. `api_key_env` in a profile names the variable that holds one."
_NUDGE = Message("user", context="Your last answer was empty. Go on, or say that you are done.")


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str
    schema: dict[str, Any]

    def as_function(self) -> dict[str, Any]:
        function = {"name": self.name, "description": self.description, "parameters": self.schema}
        return {"type": "function", "function": function}


def tokens_of(specs: Iterable[ToolSpec]) -> int:
    return sum(tokens_in(json.dumps(vars(spec), ensure_ascii=False)) for spec in specs)


@dataclass(frozen=True)
class Request:
    system: str
    messages: Sequence[Message]
    tools: Sequence[ToolSpec]
    # Further arguments for the SDK.
    extras: dict[str, Any]

    @property
    def tokens(self) -> int:
        """An estimate."""
        fixed = tokens_in(self.system) + tokens_of(self.tools)
        return fixed + sum(message.tokens for message in self.messages)


@dataclass
class Answer:
    """One attempt's answer, which reports its text as it grows."""

    emit: Emit
    message: Message
    usage: Usage = field(default_factory=lambda: Usage(requests=1))
    # The model reached its limit of output.
    cut: bool = False

    def start_again(self) -> None:
        self.message = Message("assistant", origin=self.message.origin)
        self.usage = Usage(requests=self.usage.requests + 1)

    def say(self, text: str) -> None:
        if text:
            self.message.text += text
            self.emit(Text(text))

    def think(self, text: str) -> None:
        if text:
            self.message.reasoning += text
            self.emit(Reasoning(text))

    def call(self, id: str | None, name: str | None, arguments: object) -> Call:
        if isinstance(arguments, str):
            try:
                arguments = json.loads(arguments.strip() or "{}", strict=False, parse_constant=str)
            except (ValueError, RecursionError):
                arguments = None
        if not id or any(call.id == id for call in self.message.calls):
            id = new_call_id()
        # An API refuses a history that holds a name of any other form, even one its model made up.
        name = re.sub(r"[^A-Za-z0-9_-]", "_", name or "unnamed")[:64]
        if isinstance(arguments, dict):
            self.message.calls.append(Call(id, name, arguments))
        else:
            self.message.calls.append(Call(id, name, {}, malformed=True))
        return self.message.calls[-1]


class Model(ABC):
    # Parts of a request that some models refuse: a word of that refusal → the arguments.
    OPTIONAL: ClassVar[dict[str, dict[str, Any]]]

    def __init__(self, profile: Profile, proxy: str, emit: Emit) -> None:
        # As the owner gave it, and with the model and window that the server has told since.
        self.asked = self.profile = profile
        self.emit = emit
        self.http = route.http_client(profile, proxy)
        self.address = httpx2.URL(profile.url).netloc.decode()
        # The server's other models, and how its owner gives this one a larger window.
        self.others: list[str] = []
        self.to_widen = ""
        self._through = " through the proxy" if proxy else ""
        # The window by the server's word, and by what it has refused since. 0 is unknown.
        self._told = self._limit = 0
        self._optional = dict(self.OPTIONAL)
        self._takes_images = True

    @property
    def origin(self) -> str:
        profile = self.profile
        return f"{profile.api} {profile.model} {profile.base_url.rpartition('@')[2]}"

    @property
    def knows_window(self) -> bool:
        return bool(self._told or self._limit or self.asked.is_window_set)

    async def find(self) -> None:  # noqa: B027
        """Learn which server this is, and its model if none was named. Loads nothing."""

    @abstractmethod
    async def told_window(self) -> int:
        """What the server says of the model, or 0."""

    @abstractmethod
    async def stream(self, request: Request, answer: Answer) -> None:
        """Make one request, and fill in the answer."""

    @abstractmethod
    def failure(self, error: Exception) -> Failure | None:
        """What an error of this SDK means, if it is one that the API sent."""

    async def close(self) -> None:
        await self.http.aclose()

    async def window(self) -> int:
        """How many tokens a request and its answer may hold, which can change between requests.

        Raises Failure if the model cannot be used.
        """
        tries = Counter[str]()
        while True:
            try:
                with self.as_failures():
                    told = await self.told_window()
                break
            except Failure as failure:
                # Nothing is under way yet, so a server that is down is soon given up.
                if tries["passing"] == 2:
                    raise
                await self._wait_out(failure, tries, self.emit)
        if told != self._told:
            self._told, self._limit = told, 0
            self._settle_window()
            if self.to_widen and (tokens := self.profile.context_tokens) < _ROOMY_TOKENS:
                small = f"{self.profile.model} has a window of only {tokens:,} tokens."
                self.emit(Notice(f"{small} {self.to_widen}"))
        return self.profile.context_tokens

    def _settle_window(self) -> None:
        own = self.asked.context_tokens if self.asked.is_window_set or not self._told else 0
        least = min(filter(None, (own, self._told, self._limit)))
        self.profile = replace(self.profile, context_tokens=least)

    async def answer(
        self, system: str, messages: Sequence[Message], tools: Sequence[ToolSpec], emit: Emit
    ) -> Answer:
        """A whole answer with some text or call in it, or a Failure."""
        tries = Counter[str]()
        while True:
            asked = [*messages, _NUDGE] if tries["empty"] else messages
            asked = with_images_that_fit(asked, takes_images=self._takes_images)
            extras = {key: value for part in self._optional.values() for key, value in part.items()}
            request = Request(system, as_sent(asked, self.origin), tools, extras)
            try:
                return await self._attempt(request, emit)
            except Failure as failure:
                if failure.kind == "rejected" and self._adapt_to_refusal(
                    str(failure).lower(), messages
                ):
                    continue
                is_about_images = failure.kind in ("rejected", "passing") and _NO_IMAGES.search(
                    str(failure)
                )
                if is_about_images and any(message.all_images for message in asked):
                    self._takes_images = False
                    emit(Notice(f"Images are left out from now on. {failure}"))
                    continue
                if failure.limit:
                    self._limit = failure.limit
                    self._settle_window()
                # No wait lets a request through that alone is over the quota of a minute. Our
                # estimate can be low, so one that is refused again is judged more strictly.
                if failure.limit and failure.kind == "rate":
                    share = 1 if tries["rate"] < 2 else 0.3
                    if request.tokens > failure.limit * share:
                        quota = f"its quota is {failure.limit:,} tokens a minute."
                        raise too_long(quota, failure.limit) from failure
                await self._wait_out(failure, tries, emit)

    async def _wait_out(self, failure: Failure, tries: Counter[str], emit: Emit) -> None:
        """Raises the failure, if asking again cannot help."""
        if tries[failure.kind] >= RETRIES.get(failure.kind, 0):
            raise failure
        if failure.kind == "loading":
            wait = FIRST_BACKOFF_SECONDS
            if not tries["loading"]:
                emit(Notice(str(failure)))
        else:
            backoff = FIRST_BACKOFF_SECONDS * 2 ** tries[failure.kind]
            wait = backoff if failure.wait is None else failure.wait
            emit(Retry(str(failure), round(wait, 3)))
        tries[failure.kind] += 1
        await asyncio.sleep(wait)

    def _adapt_to_refusal(self, refusal: str, messages: Sequence[Message]) -> bool:
        """Leave out from now on what a refusal names, if the request can do without it."""
        signed = [message for message in messages if message.origin == self.origin]
        # Signatures go stale when an alias moves on to a new model, or the key changes account.
        if signed and re.search("signature|encrypted|item.*(reasoning|not found)", refusal):
            for message in signed:
                message.origin = ""
            return True
        named = [word for word in self._optional if word in refusal]
        if named:
            del self._optional[named[0]]
        return bool(named)

    @contextmanager
    def as_failures(self) -> Iterator[None]:
        try:
            yield
        except BrokenPipeError:
            raise
        except Exception as error:
            failure = error if isinstance(error, Failure) else self.failure(error)
            if failure and failure.kind == "key":
                variable = self.profile.api_key_env
                whence = f"It came from {variable}." if variable else _NO_KEY
                failure = Failure("key", f"{str(failure).rstrip('.')}. {whence}")
            if failure is error:
                raise
            raise failure or self._unanswered(error) from error

    def _unanswered(self, error: Exception) -> Failure:
        # The SDKs let through the errors of the HTTP library, and of JSON.
        said = str(error.__cause__ or "") or str(error) or type(error).__name__
        unreached = (httpx2.ConnectError, httpx2.ConnectTimeout)
        if self.profile.is_local and any(
            isinstance(e, unreached) for e in (error, error.__cause__)
        ):
            return Failure(
                "passing", f"No connection to {self.address}. Is its server running? ({said})"
            )
        return Failure(
            "passing", f"No whole answer came from {self.address}{self._through}: {said}"
        )

    async def _attempt(self, request: Request, emit: Emit) -> Answer:
        answer = Answer(emit, Message("assistant", origin=self.origin))
        with self.as_failures():
            await self.stream(request, answer)
        # At the end of its window a local server stops, or forgets part of the request and goes on.
        read, written = answer.usage.input_tokens, answer.usage.output_tokens
        is_at_end = self.profile.is_local and self._told and read + written >= self._told - 1
        # A long answer that only stops there is kept: a shorter request would add little to it.
        if is_at_end and not (answer.cut and answer.message.text and written >= read):
            said = f"The answer ran into the end of the window of {self._told:,} tokens."
            emit(Retry(said, 0))
            raise too_long(said)
        if not answer.message.text.strip() and not answer.message.calls:
            if answer.cut:
                raise Failure("final", "The model reached its output limit before it answered.")
            raise Failure("empty", "The model gave an empty answer.")
        return answer


def open_model(profile: Profile, key: str, environ: Mapping[str, str], emit: Emit) -> Model:
    """Importing an SDK takes a second, so this is called in a thread."""
    module = importlib.import_module(f"coding_apps.chat.models.{profile.api}")
    model: Model = module.Api(profile, key, route.proxy_for(profile.url, environ), emit)
    return model
