"""OpenAI's Chat Completions, and the many servers that copy it with small differences."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from coding_apps.chat.conversation import Image, Message
from coding_apps.chat.models.base import Answer, Request
from coding_apps.chat.models.failures import blocked, broken_stream
from coding_apps.chat.models.openai_client import OpenAIModel

_OPEN, _CLOSE = "<think>", "</think>"
_NEEDS_REASONING = re.compile("reasoning_content.*(missing|passed back)|missing.*reasoning_content")


class Api(OpenAIModel):
    OPTIONAL: ClassVar = {"stream_options": {"stream_options": {"include_usage": True}}}
    _needs_reasoning = False

    def _adapt_to_refusal(self, refusal: str, messages: Sequence[Message]) -> bool:
        # Some thinking models want it in every answer, even another model's or an interrupted one.
        if not self._needs_reasoning and _NEEDS_REASONING.search(refusal):
            self._needs_reasoning = True
            return True
        return super()._adapt_to_refusal(refusal, messages)

    async def stream_by_sdk(self, request: Request, answer: Answer) -> None:
        sent: list[Any] = [{"role": "system", "content": request.system}]
        sent += [item for message in request.messages for item in _items(message)]
        for item in sent:
            if self._needs_reasoning and item["role"] == "assistant":
                # An empty string counts as missing.
                item.setdefault("reasoning_content", " ")
        if request.tools:
            request.extras["tools"] = [tool.as_function() for tool in request.tools]
        pieces, finish = _Pieces(answer), ""
        async with await self.client.chat.completions.create(
            model=self.profile.model, messages=sent, stream=True, **request.extras
        ) as chunks:
            async for parsed in chunks:
                chunk = parsed.to_dict(warnings=False)
                if usage := chunk.get("usage"):
                    details = usage.get("prompt_tokens_details") or {}
                    answer.usage.input_tokens = usage.get("prompt_tokens") or 0
                    answer.usage.cached_tokens = details.get("cached_tokens") or 0
                    answer.usage.output_tokens = usage.get("completion_tokens") or 0
                for choice in chunk.get("choices") or []:
                    pieces.add(choice.get("delta") or {})
                    finish = choice.get("finish_reason") or finish
        if finish in ("", "error"):
            raise broken_stream()
        if finish == "content_filter":
            raise blocked(finish)
        answer.cut = finish == "length"
        pieces.finish()


class _Pieces:
    """Puts an answer together from its deltas."""

    def __init__(self, answer: Answer) -> None:
        self._answer = answer
        self._calls: list[dict[str, Any]] = []
        # Reasoning, under the field it came in, which is the field that its server wants back.
        self._reasoning: dict[str, Any] = {}
        self._held = ""
        self._in_tags: bool | None = None

    def add(self, delta: dict[str, Any]) -> None:
        for name in ("reasoning_content", "reasoning"):
            if isinstance(text := delta.get(name), str) and text:
                self._reasoning[name] = self._reasoning.get(name, "") + text
                self._answer.think(text)
                break
        for detail in delta.get("reasoning_details") or []:
            self._add_detail(detail)
        content: Any = delta.get("content") or delta.get("refusal") or ""
        # Mistral's reasoning models send a list of parts.
        for part in content if isinstance(content, list) else [{"text": content}]:
            for thought in part.get("thinking") or []:
                self._answer.think(thought.get("text") or "")
            self._add_text(part.get("text") or "")
        for piece in delta.get("tool_calls") or []:
            self._add_call(piece)

    def _add_detail(self, detail: dict[str, Any]) -> None:
        details = self._reasoning.setdefault("reasoning_details", [])
        last = details[-1] if details else {}
        if "data" in detail or any(last.get(key) != detail.get(key) for key in ("type", "index")):
            details.append(last := {})
        for key, value in detail.items():
            if value is not None:
                last[key] = last.get(key, "") + value if key in ("text", "summary") else value

    def _add_text(self, text: str) -> None:
        """Some servers leave reasoning in the text, between tags that may arrive in pieces."""
        self._held += text
        if self._in_tags is None:
            start = self._held.lstrip()
            if start.startswith(_OPEN):
                self._in_tags, self._held = True, start.removeprefix(_OPEN)
            elif _OPEN.startswith(start):
                return
            else:
                self._in_tags = False
        if self._in_tags:
            thought, closed, rest = self._held.partition(_CLOSE)
            if not closed:
                self._answer.think(thought[: -len(_CLOSE)])
                self._held = thought[-len(_CLOSE) :]
                return
            self._answer.think(thought)
            self._in_tags, self._held = False, rest
        self._answer.say(self._held if self._answer.message.text else self._held.lstrip("\n"))
        self._held = ""

    def _add_call(self, piece: dict[str, Any]) -> None:
        # Some servers leave out the index, or give every call index 0 and tell them apart by id.
        index, id, function = piece.get("index"), piece.get("id"), piece.get("function") or {}
        call = next((call for call in reversed(self._calls) if call["index"] == index), None)
        if call is None or (function.get("name") and call["name"] and id != call["id"]):
            self._calls.append(call := {"index": index, "id": id, "name": "", "arguments": ""})
        call["name"] = call["name"] or function.get("name")
        arguments = function.get("arguments") or ""
        call["arguments"] += arguments if isinstance(arguments, str) else json.dumps(arguments)
        if piece.get("extra_content"):
            # Where Gemini's compatible endpoint puts a thought signature.
            call["extra"] = {"extra_content": piece["extra_content"]}

    def finish(self) -> None:
        (self._answer.think if self._in_tags else self._answer.say)(self._held)
        extras = {
            self._answer.call(call["id"], call["name"], call["arguments"]).id: call.get("extra", {})
            for call in self._calls
        }
        self._answer.message.native = {"reasoning": self._reasoning, "calls": extras}


def _items(message: Message) -> Iterator[dict[str, Any]]:
    native = message.native or {"reasoning": {}, "calls": {}}
    item = {"role": message.role, "content": message.content, **native["reasoning"]}
    if message.calls:
        item["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {
                    "name": call.name,
                    "arguments": json.dumps(call.arguments, ensure_ascii=False),
                },
                **native["calls"].get(call.id, {}),
            }
            for call in message.calls
        ]
        item["content"] = message.content or None
    if message.images:
        item["content"] = _with_images(message.content, message.images)
    yield item
    for call in message.calls:
        yield {"role": "tool", "tool_call_id": call.id, "content": call.result}
    # A tool's message takes only text, and some servers refuse a user straight after one.
    if images := [image for call in message.calls for image in call.images]:
        yield {"role": "assistant", "content": "(Waiting for the images.)"}
        yield {"role": "user", "content": _with_images("[The images of those results.]", images)}


def _with_images(text: str, images: Sequence[Image]) -> list[dict[str, Any]]:
    parts = [{"type": "image_url", "image_url": {"url": image.url}} for image in images]
    return [{"type": "text", "text": text}, *parts]
