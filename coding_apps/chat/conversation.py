"""Messages in a form that belongs to no API.

A call holds its own result, which is never missing. So the history is valid at every instant, and
no interrupt, crash or compaction can part the two.
"""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

NOT_RUN = "Not run: the turn ended before this call."
CUT_SHORT = "The turn ended while this call ran. It may or may not have taken effect."

# Code runs nearer to three characters a token than prose's four. Chinese has three bytes to one.
CHARS_PER_TOKEN = 3
IMAGE_TOKENS = 1_500
# What a chat template puts around a message, a call or a result.
_FRAME_TOKENS = 8
# Of base64. Gemini takes 20 MB in one request.
_IMAGE_CHARS_SENT = 15_000_000


def tokens_in(text: str) -> int:
    """An estimate, for what no API has counted yet."""
    return len(text if text.isascii() else text.encode(errors="replace")) // CHARS_PER_TOKEN


def names_job(arguments: Mapping[str, Any], id: str) -> bool:
    named = str(arguments.get("job", "")).strip().lower()
    return id in (named, f"j{named}")


def new_call_id() -> str:
    # Nine letters and digits, the only form that every compatible server accepts.
    return "c" + os.urandom(4).hex()


@dataclass(frozen=True)
class Image:
    mime_type: str
    base64: str

    @property
    def url(self) -> str:
        return f"data:{self.mime_type};base64,{self.base64}"


@dataclass
class Call:
    id: str
    name: str
    arguments: dict[str, Any]
    result: str = NOT_RUN
    is_error: bool = True
    # The arguments were not a JSON object, so the call is answered without being run.
    malformed: bool = False
    images: list[Image] = field(default_factory=list)
    # The file whose lines the result shows, by its own name.
    path_read: str = ""


@dataclass
class Message:
    role: Literal["user", "assistant"]
    # What the screen shows. A user message may have none, and only `context`.
    text: str = ""
    # What only the model is sent: attached files, a summary, news of /shell and /undo.
    context: str = ""
    reasoning: str = ""
    calls: list[Call] = field(default_factory=list)
    # The answer as its API gave it, signatures included. Only the model at `origin` gets it back.
    origin: str = ""
    native: Any = None
    images: list[Image] = field(default_factory=list)

    @property
    def content(self) -> str:
        return "\n\n".join(filter(None, (self.context, self.text)))

    @property
    def tokens(self) -> int:
        texts = [self.content, self.reasoning]
        for call in self.calls:
            texts += [call.name, json.dumps(call.arguments, ensure_ascii=False), call.result]
        frames = _FRAME_TOKENS * (1 + 2 * len(self.calls))
        return sum(map(tokens_in, texts)) + frames + len(self.all_images) * IMAGE_TOKENS

    @property
    def all_images(self) -> list[Image]:
        return [*self.images, *(image for call in self.calls for image in call.images)]


@dataclass(frozen=True, kw_only=True)
class Todo:
    text: str
    status: Literal["pending", "in_progress", "done"] = "pending"


def todo_lines(todos: Sequence[Todo]) -> str:
    marks = {"pending": "[ ]", "in_progress": "[>]", "done": "[x]"}
    return "\n".join(f"{marks[todo.status]} {todo.text}" for todo in todos)


def as_sent(messages: Sequence[Message], origin: str) -> list[Message]:
    """The history in the shape that the strictest API takes.

    The user speaks neither twice running nor straight after a result, and another model's answers
    lose their signatures and get call ids that cannot clash.
    """
    sent: list[Message] = []
    for message in messages:
        if message.role == "assistant":
            if message.origin != origin:
                calls = [
                    replace(call, id=f"h{len(sent):05}{number:03}")
                    for number, call in enumerate(message.calls)
                ]
                message = replace(message, calls=calls, native=None)
        elif sent and sent[-1].role == "user":
            before = sent.pop()
            joined = f"{before.content}\n\n{message.content}"
            message = Message("user", joined, images=before.images + message.images)
        elif sent and sent[-1].calls:
            sent.append(Message("assistant", "(The turn ended here.)"))
        sent.append(message)
    return sent


def with_images_that_fit(messages: Sequence[Message], *, takes_images: bool) -> list[Message]:
    """The latest images stay, and a note stands in for the others."""
    why = "a request holds only the latest" if takes_images else "this model takes none"
    note = f"\n[The image is left out: {why}.]"
    room, kept = _IMAGE_CHARS_SENT if takes_images else 0, []
    for message in reversed(messages):
        room -= sum(len(image.base64) for image in message.all_images)
        if room < 0 and message.all_images:
            calls = [
                replace(call, result=call.result + note, images=[]) if call.images else call
                for call in message.calls
            ]
            context = message.context + note if message.images else message.context
            message = replace(message, context=context, calls=calls, images=[])
        kept.append(message)
    return kept[::-1]
