"""Gemini's API, through google-genai."""

import base64
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing, suppress
from typing import Any, ClassVar, cast

import httpx2
from google import genai
from google.genai import errors, types

from coding_apps.chat.conversation import Image, Message
from coding_apps.chat.events import Emit
from coding_apps.chat.models.base import Answer, Model, Request
from coding_apps.chat.models.failures import Failure, blocked, broken_stream, from_status
from coding_apps.chat.models.route import QUICK_SECONDS, silence_seconds
from coding_apps.chat.options import GEMINI_VERSION, Profile

# Gemini refuses an unsigned call unless it bears this word. The SDK encodes signatures as base64.
_UNSIGNED = base64.urlsafe_b64decode("skip_thought_signature_validator")
_WORTH_ANOTHER_TRY = (
    "MALFORMED_FUNCTION_CALL",
    "MALFORMED_RESPONSE",
    "UNEXPECTED_TOOL_CALL",
    "OTHER",
)


class Api(Model):
    OPTIONAL: ClassVar = {"thinking": {"thinking_config": {"include_thoughts": True}}}
    # Gemini 3 takes an image inside a function's response, and earlier models only beside it.
    _nests_images = True
    _input_limit: int | None = None

    def __init__(self, profile: Profile, key: str, proxy: str, emit: Emit) -> None:
        super().__init__(profile, proxy, emit)
        # The SDK's default, v1, has none of the `-latest` aliases.
        http = types.HttpOptions(
            base_url=profile.url,
            api_version=GEMINI_VERSION,
            timeout=silence_seconds(profile) * 1000,
            httpx_async_client=self.http,
            # Never used. The SDK's own would fail on a proxy's variable that it cannot read.
            httpx_client=httpx2.Client(transport=httpx2.BaseTransport()),
        )
        self._client = genai.Client(vertexai=False, api_key=key, http_options=http)

    async def told_window(self) -> int:
        if self._input_limit is None:
            quick = types.GetModelConfig(
                http_options=types.HttpOptions(timeout=QUICK_SECONDS * 1000)
            )
            limit = None
            # A gateway may not tell. Any other fault shows in the request that follows.
            with suppress(errors.APIError, httpx2.HTTPError, ValueError):
                model = await self._client.aio.models.get(model=self.profile.model, config=quick)
                limit = model.input_token_limit
            self._input_limit = limit or 0
        return self._input_limit

    def _adapt_to_refusal(self, refusal: str, messages: Sequence[Message]) -> bool:
        if self._nests_images and "multimodal function response" in refusal:
            self._nests_images = False
            return True
        return super()._adapt_to_refusal(refusal, messages)

    async def stream(self, request: Request, answer: Answer) -> None:
        declarations = [
            types.FunctionDeclaration(
                name=tool.name, description=tool.description, parameters_json_schema=tool.schema
            )
            for tool in request.tools
        ]
        config = types.GenerateContentConfig(
            system_instruction=request.system,
            tools=[types.Tool(function_declarations=declarations)] if request.tools else None,
            automatic_function_calling=types.AutomaticFunctionCallingConfig(disable=True),
            **request.extras,
        )
        contents: list[Any] = [
            content
            for message in request.messages
            for content in _contents(message, self._nests_images)
        ]
        chunks = await self._client.aio.models.generate_content_stream(
            model=self.profile.model, contents=contents, config=config
        )
        answer.message.native, finish = [], ""
        async with aclosing(cast(AsyncGenerator[types.GenerateContentResponse], chunks)) as stream:
            async for chunk in stream:
                finish = _take(chunk, answer) or finish
        if not finish:
            raise broken_stream()
        if finish in _WORTH_ANOTHER_TRY:
            raise Failure("passing", f"The model's answer was unusable ({finish}).")
        if finish == "MISSING_THOUGHT_SIGNATURE":
            raise Failure("rejected", "The API refused the request: a signature is missing.")
        answer.cut = finish in ("MAX_TOKENS", "CONTINUATION")
        if finish != "STOP" and not answer.cut:
            raise blocked(finish)

    def failure(self, error: Exception) -> Failure | None:
        if not isinstance(error, errors.APIError):
            return None
        headers = getattr(error.response, "headers", None) or {}
        return from_status(error.code or 500, str(error.message or error), error.details, headers)


def _take(chunk: types.GenerateContentResponse, answer: Answer) -> str:
    """Add a chunk to the answer, and give its finish reason if it has one."""
    if chunk.prompt_feedback and chunk.prompt_feedback.block_reason:
        raise blocked(chunk.prompt_feedback.block_reason.name)
    if usage := chunk.usage_metadata:
        answer.usage.input_tokens = usage.prompt_token_count or 0
        answer.usage.cached_tokens = usage.cached_content_token_count or 0
        answer.usage.output_tokens = usage.candidates_token_count or 0
        answer.usage.output_tokens += usage.thoughts_token_count or 0
    if not chunk.candidates:
        return ""
    candidate, parts = chunk.candidates[0], answer.message.native
    for part in (candidate.content and candidate.content.parts) or []:
        (answer.think if part.thought else answer.say)(part.text or "")
        if call := part.function_call:
            answer.call(call.id, call.name, call.args or {})
        kept = part.model_dump(mode="json", exclude_none=True)
        # Parts go back as they came, except that unsigned pieces of text are joined.
        if kept.keys() == {"text"} and parts and parts[-1].keys() == {"text"}:
            parts[-1]["text"] += part.text
        elif part.text or kept.keys() - {"text", "thought"}:
            parts.append(kept)
    return candidate.finish_reason.name if candidate.finish_reason else ""


def _contents(message: Message, nests_images: bool) -> Iterator[types.Content]:
    if message.native:
        parts = [types.Part.model_validate(part) for part in message.native]
    else:
        parts = [types.Part(text=message.content)] if message.content.strip() else []
        parts += [types.Part.from_bytes(**_blob(image)) for image in message.images]
        for number, call in enumerate(message.calls):
            made = types.FunctionCall(name=call.name, args=call.arguments)
            signature = None if number else _UNSIGNED
            parts.append(types.Part(function_call=made, thought_signature=signature))
    yield types.Content(role="user" if message.role == "user" else "model", parts=parts)
    asked = [part.function_call for part in parts if part.function_call]
    responses = [
        types.FunctionResponse(
            id=made.id,
            name=made.name,
            response={"error" if call.is_error else "output": call.result},
            parts=[types.FunctionResponsePart.from_bytes(**_blob(image)) for image in call.images]
            if nests_images and call.images
            else None,
        )
        for made, call in zip(asked, message.calls, strict=True)
    ]
    if responses:
        parts = [types.Part(function_response=response) for response in responses]
        if not nests_images:
            parts += [types.Part.from_bytes(**_blob(image)) for image in message.all_images]
        yield types.Content(role="user", parts=parts)


def _blob(image: Image) -> dict[str, Any]:
    return {"data": base64.b64decode(image.base64), "mime_type": image.mime_type}
