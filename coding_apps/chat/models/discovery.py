"""From an address alone: where its API lies, and which server answers there."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import httpx2

from coding_apps.chat.events import Emit
from coding_apps.chat.models.ollama import Ollama
from coding_apps.chat.models.route import QUICK_SECONDS
from coding_apps.chat.models.servers import (
    Link,
    LlamaCpp,
    LmStudio,
    Server,
    failure_of,
    object_in,
)
from coding_apps.chat.options import Profile


async def discover(link: Link, asked: Profile, emit: Emit) -> Server:
    link, listed = await _find_list(link, needed=not asked.model)
    return (await _make(link, listed))(link, listed, asked, emit)


async def _find_list(given: Link, *, needed: bool) -> tuple[Link, list[dict[str, Any]]]:
    """A gateway may list nothing, or not for this key, and still answer a request."""
    links, path = [given], given.base.path.rstrip("/")
    if not path.endswith("/v1"):
        links.append(replace(given, base=given.base.copy_with(path=f"{path}/v1")))
    locked = None
    for link in links:
        with suppress(httpx2.ReadTimeout):
            response = await link.send("models", timeout=QUICK_SECONDS)
            if response.is_success and "data" in (found := object_in(response)):
                entries = found["data"] if isinstance(found["data"], list) else []
                return link, [one for one in entries if isinstance(one, dict) and "id" in one]
            failure = failure_of(response)
            if failure.kind == "loading" or (needed and failure.kind == "key"):
                raise failure
            if failure.kind == "key":
                locked = locked or link
    return locked or given, []


async def _make(link: Link, listed: list[dict[str, Any]]) -> type[Server]:
    if any(one.get("owned_by") == "llamacpp" for one in listed):
        return LlamaCpp
    # LM Studio answers every path with the status 200, so only a body tells.
    with suppress(httpx2.HTTPError):
        if (await link.send("/", timeout=QUICK_SECONDS)).text == "Ollama is running":
            return Ollama
    with suppress(httpx2.HTTPError):
        models = object_in(await link.send("/api/v1/models", timeout=QUICK_SECONDS)).get("models")
        if isinstance(models, list) and all("loaded_instances" in one for one in models):
            return LmStudio
    return Server
