"""Ollama, by its own API. Its copy of OpenAI's takes no window, and cuts a request in silence."""

import json
import re
from collections.abc import Iterator
from typing import Any

from coding_apps.chat.conversation import Message
from coding_apps.chat.events import Notice
from coding_apps.chat.models.base import Answer, Request
from coding_apps.chat.models.failures import Failure, broken_stream, from_body, no_tools
from coding_apps.chat.models.servers import Server, failure_of
from coding_kit.journal.change_text import listed_names

# What Ollama gives a model under 24 GB of video memory, and what is asked for in its place.
_SMALL_DEFAULT = 4_096
_WANTED = 16_384


class Ollama(Server):
    name = "Ollama"
    to_widen = "OLLAMA_CONTEXT_LENGTH or `context_tokens` sets the window, up to the model's own."
    to_get_a_model = "`ollama pull` downloads one; it must have tools."
    _window = 0

    async def models(self) -> list[str]:
        loaded = await self._loaded()
        # A cloud model would take the project off this machine.
        tags = (await self.link.ask("/api/tags"))["models"]
        names = [one["name"] for one in tags if not one.get("remote_host")]
        able = [name for name in names if _has_tools(await self._show(name))]
        return sorted(able or names, key=lambda name: name not in loaded)

    async def _loaded(self) -> dict[str, int]:
        running = (await self.link.ask("/api/ps"))["models"]
        return {one["name"]: one.get("context_length", 0) for one in running}

    async def _show(self, model: str) -> dict[str, Any]:
        response = await self.link.send("/api/show", {"model": model})
        return dict(response.json()) if response.is_success else {"capabilities": []}

    async def window(self, model: str) -> int:
        """Every request names it, so it holds also when another client has reloaded the model."""
        self._window = self._window or await self._load(model)
        return self._window

    async def _load(self, model: str) -> int:
        response = await self.link.send("/api/show", {"model": model})
        if response.status_code == 404:
            here = listed_names(await self.models(), 8) or "none"
            raise Failure(
                "final", f"Ollama has no {model}. `ollama pull {model}` gets it. Here: {here}."
            )
        if response.is_error:
            raise failure_of(response)
        if not _has_tools(shown := response.json()):
            raise no_tools(
                f"Ollama's {model} has no tools.",
                "--model names another; `ollama show` lists tools among a model's capabilities.",
            )
        facts = shown.get("model_info") or {}
        most = int(facts.get(f"{facts.get('general.architecture')}.context_length", 0))
        if shown.get("remote_host"):
            return most
        if self.asked.is_window_set:
            return min(self.asked.context_tokens, most or self.asked.context_tokens)
        self.emit(Notice(f"Ollama is loading {model}."))
        own = await self._load_with(model, 0)
        is_owners = re.search(r"^num_ctx\s", shown.get("parameters", ""), re.MULTILINE)
        wanted = min(_WANTED, most or _WANTED)
        if own > _SMALL_DEFAULT or own >= wanted or (own and is_owners):
            return own
        try:
            return await self._load_with(model, wanted) or wanted
        except Failure:
            # The larger window does not fit in memory.
            return own or _SMALL_DEFAULT

    async def _load_with(self, model: str, window: int) -> int:
        """Gives the window that it then has."""
        await self.link.ask("/api/chat", _body(model, window) | {"stream": False})
        loaded = {name.lower(): tokens for name, tokens in (await self._loaded()).items()}
        return loaded.get(model.lower()) or loaded.get(f"{model.lower()}:latest", 0)

    async def stream(self, model: str, request: Request, answer: Answer) -> None:
        messages = [{"role": "system", "content": request.system}]
        messages += [item for message in request.messages for item in _items(message)]
        tools = [tool.as_function() for tool in request.tools]
        body = _body(model, self._window) | {"messages": messages, "tools": tools, "stream": True}
        link, last = self.link, {}
        async with link.http.stream(
            "POST", link.url("/api/chat"), json=body, headers=link.headers
        ) as response:
            if response.is_error:
                await response.aread()
                raise failure_of(response)
            # `aiter_lines` would also split at a U+0085 in the text.
            pending = ""
            async for text in response.aiter_text():
                *lines, pending = (pending + text).split("\n")
                for line in filter(str.strip, lines):
                    _take(last := json.loads(line), answer)
        if not last.get("done"):
            raise broken_stream()
        answer.cut = last.get("done_reason") == "length"
        answer.usage.input_tokens = last.get("prompt_eval_count", 0)
        answer.usage.output_tokens = last.get("eval_count", 0)
        if answer.message.reasoning:
            answer.message.native = {
                "reasoning": {"reasoning": answer.message.reasoning},
                "calls": {},
            }


def _has_tools(shown: dict[str, Any]) -> bool:
    return "tools" in shown.get("capabilities", ["tools"])


def _body(model: str, window: int) -> dict[str, Any]:
    options = {"num_ctx": window} if window else {}
    return {"model": model, "truncate": False, "shift": False, "options": options}


def _take(chunk: dict[str, Any], answer: Answer) -> None:
    if "error" in chunk:
        raise from_body(chunk.get("status", 500), chunk, {})
    message = chunk.get("message", {})
    answer.think(message.get("thinking", ""))
    answer.say(message.get("content", ""))
    for call in message.get("tool_calls") or []:
        function = call["function"]
        answer.call(call.get("id"), function.get("name"), function.get("arguments") or {})


def _items(message: Message) -> Iterator[dict[str, Any]]:
    yield {
        "role": message.role,
        "content": message.content,
        "thinking": message.reasoning if message.native else "",
        "images": [image.base64 for image in message.images],
        "tool_calls": [
            {"id": call.id, "function": {"name": call.name, "arguments": call.arguments}}
            for call in message.calls
        ],
    }
    for call in message.calls:
        yield {
            "role": "tool",
            "content": call.result,
            "tool_name": call.name,
            "tool_call_id": call.id,
            "images": [image.base64 for image in call.images],
        }
