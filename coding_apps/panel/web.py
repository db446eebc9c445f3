"""JSON requests and answers, and the page's own files."""

import json
from collections.abc import Awaitable, Callable, Collection
from typing import Any, TypeVar

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from coding_apps.panel.page_words import PAGE
from coding_kit.base.errors import Refusal
from coding_kit.base.messages import LANGUAGES, Message

T = TypeVar("T")

BODY_BYTES = 1_000_000
# Not the mimetypes module, which on Windows believes whatever the registry says.
_MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".json": "application/json",
    ".svg": "image/svg+xml",
}


class Body(dict[str, Any]):
    def take(self, name: str, kind: type[T], default: T | None = None) -> T:
        if not isinstance(value := self.get(name, default), kind):
            raise Refusal.of("panel.wrong_type", name=name, type=kind.__name__)
        return value

    def choice(self, name: str, choices: Collection[str]) -> str:
        if (value := self.take(name, str)) not in choices:
            raise Refusal.of("panel.no_choice", name=name, choices=[*choices])
        return value

    def number(self, name: str, default: int | None = None) -> int:
        if not 0 <= (value := self.take(name, int, default)) < 2**63:
            raise Refusal.of("panel.out_of_range", name=name)
        return value

    def texts(self, name: str) -> list[str]:
        values = self.take(name, list, [])
        if not all(isinstance(value, str) for value in values):
            raise Refusal.of("panel.no_texts", name=name)
        return values

    def numbers(self, name: str) -> list[int]:
        values = self.take(name, list, [])
        if not all(isinstance(value, int) for value in values):
            raise Refusal.of("panel.no_numbers", name=name)
        return values


Handler = Callable[[Body], Awaitable[Any]]


def page_routes() -> list[Route]:
    files = {f"/{path.name}": path for path in PAGE.iterdir() if path.suffix in _MEDIA_TYPES}
    return [
        Route(
            url, Response(path.read_bytes(), media_type=_MEDIA_TYPES[path.suffix]), methods=["GET"]
        )
        for url, path in (files | {"/": PAGE / "index.html"}).items()
    ]


def action(url: str, handler: Handler) -> Route:
    async def endpoint(request: Request) -> Response:
        data = b""
        async for chunk in request.stream():
            if len(data := data + chunk) > BODY_BYTES:
                return answer(request, {"error": Message("panel.too_large")}, 413)
        try:
            body = json.loads(data)
        except (ValueError, RecursionError):
            body = None
        if not isinstance(body, dict):
            raise Refusal.of("panel.no_object")
        value = await handler(Body(body))
        return value if isinstance(value, Response) else answer(request, value or {})

    return Route(url, endpoint, methods=["POST"])


def answer(request: Request, value: Any, status: int = 200) -> Response:
    language = request.headers.get("panel-language", "")
    language = language if language in LANGUAGES else "en"
    # ASCII escapes carry a folder's name there and back even if it is not valid Unicode.
    text = json.dumps(value, default=lambda message: message.worded(language))
    return Response(text, status, media_type="application/json")


async def refused(request: Request, error: Exception) -> Response:
    assert isinstance(error, Refusal)
    return answer(request, {"error": error.message}, 400)
