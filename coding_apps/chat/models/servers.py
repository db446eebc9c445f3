"""What a server that copies OpenAI's API tells of its models, beyond that API."""

import re
from dataclasses import dataclass
from typing import Any

import httpx2

from coding_apps.chat.events import Emit, Notice
from coding_apps.chat.models.failures import Failure, from_body, no_tools
from coding_apps.chat.options import Profile
from coding_kit.journal.change_text import listed_names

# As vLLM, OpenRouter, Groq and Mistral name it in their lists.
_WINDOW_KEYS = ("max_model_len", "context_length", "context_window", "max_context_length")
_NOT_FOR_CHAT = re.compile("embed|rerank|whisper", re.IGNORECASE)


@dataclass
class Link:
    """Requests to a server's own endpoints, which lie beside its `/v1`."""

    http: httpx2.AsyncClient
    base: httpx2.URL
    headers: dict[str, str]

    def url(self, path: str) -> httpx2.URL:
        """A path with no slash before it is one of OpenAI's API."""
        base = self.base.path.rstrip("/")
        whole = base.removesuffix("/v1") + path if path.startswith("/") else f"{base}/{path}"
        return self.base.copy_with(path=whole)

    async def send(self, path: str, body: object = None, **options: Any) -> httpx2.Response:
        method = "GET" if body is None else "POST"
        return await self.http.request(
            method, self.url(path), json=body, headers=self.headers, **options
        )

    async def ask(self, path: str, body: object = None, **options: Any) -> dict[str, Any]:
        response = await self.send(path, body, **options)
        if response.is_error:
            raise failure_of(response)
        return object_in(response)


def object_in(response: httpx2.Response) -> dict[str, Any]:
    try:
        found = response.json()
    except ValueError:
        return {}
    return found if isinstance(found, dict) else {}


def failure_of(response: httpx2.Response) -> Failure:
    return from_body(response.status_code, object_in(response) or response.text, response.headers)


class Server:
    """One of no known make, with its list of models."""

    name = "The server"
    to_widen = ""
    to_get_a_model = "--model or `model` names one."

    def __init__(self, link: Link, listed: list[dict[str, Any]], asked: Profile, emit: Emit):
        self.link, self.listed, self.asked, self.emit = link, listed, asked, emit

    async def models(self) -> list[str]:
        """Those that can be chosen unasked, the likeliest first."""
        names = [one["id"] for one in self.listed if not _NOT_FOR_CHAT.search(one["id"])]
        if len(names) > 1 and not self.asked.is_local:
            raise Failure("final", f"--model or `model` must name one of {listed_names(names, 8)}.")
        return names

    async def window(self, model: str) -> int:
        """Of the model as it is loaded, or 0. Raises Failure if that cannot call tools."""
        entry = next((one for one in self.listed if one["id"] == model), {})
        return next((entry[key] for key in _WINDOW_KEYS if isinstance(entry.get(key), int)), 0)


class LlamaCpp(Server):
    name = "llama.cpp"
    to_widen = "llama-server's -c sets the window."
    to_get_a_model = "llama-server's -m or -hf names one."

    async def models(self) -> list[str]:
        # Only its router has several, and tells their status.
        loaded = [one for one in self.listed if one.get("status", {}).get("value") == "loaded"]
        names = dict.fromkeys(one["id"] for one in (*loaded, *self.listed))
        return sorted(names, key=lambda name: bool(_NOT_FOR_CHAT.search(name)))

    async def window(self, model: str) -> int:
        props = await self.link.ask("/props", params={"model": model})
        if props.get("chat_template_caps", {}).get("supports_tools") is False:
            raise no_tools(
                f"llama.cpp's chat template for {model} leaves the tools out.",
                "Start llama-server with a model that has tools, or with a --chat-template-file "
                "that lists them.",
            )
        return int(props.get("default_generation_settings", {}).get("n_ctx", 0))


class LmStudio(Server):
    """It describes the tools itself to a model whose template has none."""

    name = "LM Studio"
    to_widen = "In LM Studio, load the model with a larger Context Length."
    to_get_a_model = "`lms get` downloads one."

    async def _entries(self) -> list[dict[str, Any]]:
        found = await self.link.ask("/api/v1/models")
        return [one for one in found["models"] if one["type"] == "llm"]

    async def models(self) -> list[str]:
        entries = await self._entries()
        entries.sort(key=lambda one: not one.get("capabilities", {}).get("trained_for_tool_use"))
        loaded = [instance["id"] for one in entries for instance in one["loaded_instances"]]
        return loaded + [one["key"] for one in entries if not one["loaded_instances"]]

    async def window(self, model: str) -> int:
        if (tokens := await self._loaded_window(model)) is None:
            self.emit(Notice(f"LM Studio is loading {model}."))
            # Loaded by a request, it has the owner's settings, and is unloaded when it idles.
            hello = [{"role": "user", "content": "Hi"}]
            await self.link.send(
                "chat/completions", {"model": model, "messages": hello, "max_tokens": 1}
            )
            tokens = await self._loaded_window(model)
        if tokens is None:
            await self.link.ask("/api/v1/models/load", {"model": model})
            tokens = await self._loaded_window(model)
        return tokens or 0

    async def _loaded_window(self, model: str) -> int | None:
        """None if it is not loaded, and 0 if the name is not listed."""
        entries = await self._entries()
        own = [one for one in entries if model in (one["key"], *one.get("variants", ()))]
        named = [each for one in entries for each in one["loaded_instances"] if each["id"] == model]
        loaded = named or [each for one in own for each in one["loaded_instances"]]
        if loaded:
            return int(loaded[0]["config"]["context_length"])
        return None if own else 0
