"""What OpenAI's two API families share: the client, its errors, and the server that answers."""

import os
import re
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import httpx2
import openai

from coding_apps.chat.events import Emit, Notice, Retry
from coding_apps.chat.models.base import Answer, Model, Request
from coding_apps.chat.models.cuts import Counts
from coding_apps.chat.models.discovery import discover
from coding_apps.chat.models.failures import Failure, from_body, from_status, no_tools, too_long
from coding_apps.chat.models.ollama import Ollama
from coding_apps.chat.models.servers import Link, Server
from coding_apps.chat.models.written_calls import written_calls
from coding_apps.chat.options import Profile
from coding_kit.journal.change_text import listed_names

_STATUS_OF_CODE = {"rate_limit_exceeded": 429, "insufficient_quota": 429}
# Codes that say what is wrong with the request, which asking again would not mend.
_REFUSED = re.compile("invalid|image|policy|mismatch")
# A server that reads fewer tokens of a longer request has most likely dropped the tools.
_LEAST_WINDOW = 2_000


class OpenAIModel(Model):
    def __init__(self, profile: Profile, key: str, proxy: str, emit: Emit) -> None:
        super().__init__(profile, proxy, emit)
        headers = {"Authorization": f"Bearer {key}"}
        self.client = openai.AsyncOpenAI(
            api_key=key,
            base_url=profile.url,
            max_retries=0,
            timeout=self.http.timeout,
            http_client=self.http,
            default_headers=None if profile.api_key_env else headers,
        )
        if not profile.api_key_env:
            # The SDK has taken them from the environment.
            self.client.organization = self.client.project = None
        self._link = Link(self.http, httpx2.URL(profile.url), headers)
        self._server: Server | None = None
        self._has_named_choice = False
        # None until its first call shows which way it makes them.
        self._writes_calls = None if profile.is_local else False
        # None where counts say nothing of cuts. A remote Responses API cuts only if asked to, and
        # counts reasoning that nobody sees.
        may_cut = not profile.is_vendors and (profile.is_local or profile.api != "responses")
        self._counts = Counts(is_local=profile.is_local) if may_cut else None

    @abstractmethod
    async def stream_by_sdk(self, request: Request, answer: Answer) -> None: ...

    async def find(self) -> None:
        if self._server or self.asked.is_vendors:
            return
        server = await discover(self._link, self.asked, self.emit)
        if not self.asked.model:
            if not (names := await server.models()):
                said = f"{server.name} at {self.address} lists no model. {server.to_get_a_model}"
                raise Failure("final", said)
            self.profile, self.others = replace(self.profile, model=names[0]), names[1:]
        self._server, self.to_widen = server, server.to_widen
        self.client.base_url = server.link.base

    async def told_window(self) -> int:
        await self.find()
        if self.others and not self._has_named_choice:
            self._has_named_choice, others = True, listed_names(self.others, 8)
            self.emit(
                Notice(f"Using {self.profile.model}. --model or /model picks another: {others}.")
            )
        return await self._server.window(self.profile.model) if self._server else 0

    async def stream(self, request: Request, answer: Answer) -> None:
        await self._stream(request, answer)
        count = answer.usage.input_tokens
        if not count and self._counts and self.asked.is_local and not self.knows_window:
            self._counts = None
            self.emit(
                Notice(
                    f"{self.address} tells neither its window nor what it has read, so it could "
                    "cut a request unseen. `context_tokens` in a profile names the window."
                )
            )
        if self._counts and self._counts.is_short(request, count):
            await self._check_count(self._counts, request, answer)
        self._take_written_calls(request, answer)

    def _take_written_calls(self, request: Request, answer: Answer) -> None:
        """Qwen2.5-Coder, for one, leaves out the tags by which its server would know a call."""
        message = answer.message
        if message.calls and self._writes_calls is None:
            self._writes_calls = False
        if message.calls or self._writes_calls is False:
            return
        for name, arguments in written_calls(message.text, [tool.name for tool in request.tools]):
            answer.call(None, name, arguments)
            message.text, message.native, self._writes_calls = "", None, True

    async def _stream(self, request: Request, answer: Answer) -> None:
        if isinstance(self._server, Ollama):
            await self._server.stream(self.profile.model, request, answer)
        else:
            await self.stream_by_sdk(request, answer)

    async def _check_count(self, counts: Counts, request: Request, answer: Answer) -> None:
        """Some servers count only what missed their cache, so ask again in a way that all does."""
        first = answer.usage.input_tokens
        answer.emit(Retry(f"{self.address} counted only {first:,} tokens of the request.", 0))
        answer.start_again()
        # Numbers, which no tokenizer joins across a space.
        mark = " ".join(map(str, os.urandom(4)))
        await self._stream(replace(request, system=f"{mark}\n{request.system}"), answer)
        count = answer.usage.input_tokens
        if not counts.is_short(request, count):
            if count > first + 2 * len(mark):
                self._counts = None
            return
        said = f"{self.address} read only {count:,} tokens of the request."
        answer.emit(Retry(said, 0))
        if (window := max(count, counts.highest)) < _LEAST_WINDOW:
            raise no_tools(
                f"{said} It leaves the tools out, or its window is tiny.",
                "Give it a model whose template has tools, and a window of 8,000 tokens or more.",
            )
        raise too_long(said, window)

    def failure(self, error: Exception) -> Failure | None:
        if isinstance(error, openai.APIStatusError):
            return from_body(error.status_code, error.body or error.message, error.response.headers)
        if isinstance(error, openai.APIError) and isinstance(error.body, dict):
            return streamed_failure(error.body)
        return None


def streamed_failure(error: Mapping[str, Any]) -> Failure:
    """An error that came inside a stream, after the status 200."""
    code = error.get("code")
    usual = 400 if _REFUSED.search(str(code)) else 500
    status = code if isinstance(code, int) else _STATUS_OF_CODE.get(str(code), usual)
    return from_status(status, str(error.get("message") or code), error, {})
