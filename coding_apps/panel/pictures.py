"""Images before and after a change. An `img` cannot send the token, so each gets a one-use URL."""

import asyncio
import secrets
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from coding_kit.journal.changes import State, Step, same_content
from coding_kit.journal.journal import Journal

_MEDIA_TYPES = {name: f"image/{name}" for name in ("avif", "bmp", "gif", "jpeg", "png", "webp")}
_MEDIA_TYPES |= {"ico": "image/x-icon", "jpg": "image/jpeg", "svg": "image/svg+xml"}
_MOST_UNUSED = 200


@dataclass(frozen=True)
class PicturePair:
    """The URLs of a file's two sides. One that cannot be shown has none."""

    name: str
    before: str
    after: str


class Pictures:
    def __init__(self) -> None:
        self._offered: dict[str, tuple[Callable[[], bytes | None], str]] = {}
        self.route = Route("/picture/{ticket}", self._send)

    def of(
        self, journal: Journal, step: Step, new: Mapping[str, bytes], other_names: Collection[str]
    ) -> Iterator[PicturePair]:
        """One pair if the step is on an image. The arguments are those of a diff."""
        media_type = _MEDIA_TYPES.get(step.name.rpartition(".")[2].lower())
        if not media_type or same_content(step.before, step.after):
            return

        def offer(state: State | None) -> str:
            if not state or state.kind != "file":
                return ""
            read = partial(journal.shown_content, {step.name, *other_names}, new, state.digest)
            if not read():
                return ""
            for oldest in list(self._offered)[:-_MOST_UNUSED]:
                self._offered.pop(oldest, None)
            self._offered[ticket := secrets.token_urlsafe(24)] = read, media_type
            return f"/picture/{ticket}"

        if any(urls := (offer(step.before), offer(step.after))):
            yield PicturePair(step.name, *urls)

    async def _send(self, request: Request) -> Response:
        read, media_type = self._offered.pop(request.path_params["ticket"], (lambda: None, ""))
        if not (data := await asyncio.to_thread(read)):
            return Response(status_code=404)
        # An SVG runs nothing in an `img`, and a browser does not open an attachment as a page.
        return Response(data, media_type=media_type, headers={"Content-Disposition": "attachment"})
