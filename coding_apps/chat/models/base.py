"""What the three APIs have in common: one streamed answer, asked for again where that can help."""

import asyncio
import importlib
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from coding_apps.chat.conversation import Call, Message, as_sent, new_call_id, with_images_that_fit
from coding_apps.chat.events import Emit, Notice, Reasoning, Retry, Text, Usage
from coding_apps.chat.models.failures import Failure
from coding_apps.chat.options import Profile

# How long a stream may stay silent. A reasoning model can think for minutes before its first word.
SILENCE_SECONDS = 600
FIRST_BACKOFF_SECONDS = 1.0
RETRIES = {"rate": 6, "passing": 4, "empty": 2}

_NO_IMAGES = re.compile(r"image|vision\b|multi-?modal", re.IGNORECASE)
_NUDGE = Message("user", context="Your last answer was empty. Go on, or say that you are done.")


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str
    schema: dict[str, Any]


@dataclass(frozen=True)
class Request:
    system: str
    messages: Sequence[Message]
    tools: Sequence[ToolSpec]
    # Further arguments for the SDK.
    extras: dict[str, Any]


@dataclass
class Answer:
    """One attempt's answer, which reports its text as it grows."""

    emit: Emit
    message: Message
    usage: Usage = field(default_factory=lambda: Usage(requests=1))
    # The model reached its limit of output.
    cut: bool = False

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

    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        self.origin = f"{profile.api} {profile.model} {profile.base_url.rpartition('@')[2]}"
        self._optional = dict(self.OPTIONAL)
        self._takes_images = True

    @abstractmethod
    async def stream(self, request: Request, answer: Answer) -> None:
        """Make one request, and fill in the answer."""

    @abstractmethod
    def failure(self, error: Exception) -> Failure | None:
        """What an error of this SDK means, if it is one that the API sent."""

    @abstractmethod
    async def close(self) -> None: ...

    async def window(self) -> int:
        """How many tokens a request and its answer may hold, which can change between requests.

        Raises Failure if the model cannot be used.
        """
        return self.profile.context_tokens

    async def answer(
        self, system: str, messages: Sequence[Message], tools: Sequence[ToolSpec], emit: Emit
    ) -> Answer:
        """A whole answer with some text or call in it, or a Failure."""
        tries = dict.fromkeys(RETRIES, 0)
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
                if tries.get(failure.kind, 0) >= RETRIES.get(failure.kind, 0):
                    raise
                backoff = FIRST_BACKOFF_SECONDS * 2 ** tries[failure.kind]
                wait = backoff if failure.wait is None else failure.wait
                tries[failure.kind] += 1
                emit(Retry(str(failure), round(wait, 3)))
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

    async def _attempt(self, request: Request, emit: Emit) -> Answer:
        answer = Answer(emit, Message("assistant", origin=self.origin))
        try:
            await self.stream(request, answer)
        except (Failure, BrokenPipeError):
            raise
        except Exception as error:
            # The SDKs let through the errors of whichever HTTP library they found, and of JSON.
            said = str(error.__cause__ or "") or str(error) or type(error).__name__
            raise self.failure(error) or Failure(
                "passing", f"No whole answer came from {self._address}: {said}"
            ) from error
        if not answer.message.text.strip() and not answer.message.calls:
            if answer.cut:
                raise Failure("final", "The model reached its output limit before it answered.")
            raise Failure("empty", "The model gave an empty answer.")
        return answer

    @property
    def _address(self) -> str:
        found = re.match(r"https?://(?:[^/]*@)?([^/?#]*)", self.profile.base_url)
        return found[1] if found else f"the {self.profile.provider} API"


def open_model(profile: Profile, key: str) -> Model:
    """Importing an SDK takes a second, so this is called in a thread."""
    module = importlib.import_module(f"coding_apps.chat.models.{profile.api}")
    model: Model = module.Api(profile, key)
    return model
