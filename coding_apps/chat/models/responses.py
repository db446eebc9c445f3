"""OpenAI's Responses API, with nothing stored on its side: reasoning comes back encrypted."""

import json
from collections.abc import Iterator
from typing import Any, ClassVar

from coding_apps.chat.conversation import Call, Image, Message
from coding_apps.chat.models.base import Answer, Request
from coding_apps.chat.models.failures import blocked, broken_stream
from coding_apps.chat.models.openai_client import OpenAIModel, streamed_failure

_TEXT = ("response.output_text.delta", "response.refusal.delta")
_REASONING = ("response.reasoning_summary_text.delta", "response.reasoning_text.delta")
_ENDS = ("response.completed", "response.incomplete", "response.failed")


class Api(OpenAIModel):
    OPTIONAL: ClassVar = {
        "encrypted": {"include": ["reasoning.encrypted_content"]},
        "reasoning": {"reasoning": {"summary": "auto"}},
    }

    async def stream_by_sdk(self, request: Request, answer: Answer) -> None:
        sent: list[Any] = [item for message in request.messages for item in _items(message)]
        if request.tools:
            # Strict schemas would make every optional argument required.
            request.extras["tools"] = [
                {"type": "function", "strict": False}
                | {"name": tool.name, "description": tool.description, "parameters": tool.schema}
                for tool in request.tools
            ]
        done, response = [], None
        async with await self.client.responses.create(
            model=self.profile.model,
            instructions=request.system,
            input=sent,
            store=False,
            stream=True,
            **request.extras,
        ) as events:
            async for parsed in events:
                event = parsed.to_dict(warnings=False)
                kind = event.get("type")
                if kind in _TEXT:
                    answer.say(event["delta"])
                elif kind in _REASONING:
                    answer.think(event["delta"])
                elif kind == "response.reasoning_summary_part.added" and answer.message.reasoning:
                    answer.think("\n\n")
                elif kind == "response.output_item.done":
                    done.append(event["item"])
                elif kind == "error":
                    raise streamed_failure(event)
                elif kind in _ENDS:
                    response = event["response"]
        if response is None:
            raise broken_stream()
        _finish(response, done or response.get("output") or [], answer)


def _finish(response: dict[str, Any], items: list[dict[str, Any]], answer: Answer) -> None:
    if response.get("error"):
        raise streamed_failure(response["error"])
    reason = (response.get("incomplete_details") or {}).get("reason")
    if reason == "content_filter":
        raise blocked(reason)
    answer.cut = bool(reason)
    usage = response.get("usage") or {}
    answer.usage.input_tokens = usage.get("input_tokens") or 0
    answer.usage.cached_tokens = (usage.get("input_tokens_details") or {}).get("cached_tokens") or 0
    answer.usage.output_tokens = usage.get("output_tokens") or 0

    kept, streamed = [], bool(answer.message.text)
    for item in items:
        if item["type"] == "function_call":
            call = answer.call(item.get("call_id"), item.get("name"), item.get("arguments", ""))
            item |= _call_item(call)
        elif item["type"] == "message" and not streamed:
            answer.say("".join(part.get("text", "") for part in item.get("content") or []))
        kept.append({key: value for key, value in item.items() if value is not None})
    # Reasoning is refused without the item that followed it. Sent as a bare id it would be looked
    # up in a store that we turned off, and then the other items' ids point at nothing too.
    while kept and kept[-1]["type"] == "reasoning":
        kept.pop()
    if all(
        item.get("encrypted_content") or item.get("content")
        for item in kept
        if item["type"] == "reasoning"
    ):
        answer.message.native = kept


def _call_item(call: Call) -> dict[str, Any]:
    arguments = json.dumps(call.arguments, ensure_ascii=False)
    return {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": arguments}


def _items(message: Message) -> Iterator[dict[str, Any]]:
    if message.native:
        yield from message.native
    else:
        if message.content.strip():
            yield {"role": message.role, "content": _content(message.content, message.images)}
        yield from map(_call_item, message.calls)
    for call in message.calls:
        output = _content(call.result, call.images)
        yield {"type": "function_call_output", "call_id": call.id, "output": output}


def _content(text: str, images: list[Image]) -> str | list[dict[str, str]]:
    parts = [{"type": "input_image", "image_url": one.url, "detail": "auto"} for one in images]
    return [{"type": "input_text", "text": text}, *parts] if parts else text
