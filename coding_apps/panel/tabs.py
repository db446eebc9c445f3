"""For `open_panel`: open the page in a new tab, but never tab after tab."""

import asyncio
import math
import time
from collections.abc import Callable
from typing import Any

from starlette.applications import Starlette
from starlette.types import ASGIApp, Receive, Scope, Send

from coding_apps.panel import web
from coding_apps.panel.control import Control
from coding_kit.base.errors import Refusal

LEAST_SECONDS = 30
# Even a tab in the background asks for the state once a minute.
SILENT_SECONDS = 10 * 60


class Tabs:
    """Stands before the page's routes. A second tab needs the owner to have used or closed one."""

    def __init__(self, app: ASGIApp, control: Control, open_tab: Callable[[], bool]) -> None:
        self._app, self._control, self._open_tab = app, control, open_tab
        self._opened, self._heard, self._is_used = -math.inf, time.monotonic(), True
        self._routes = {"/api/show": self._show, "/api/used": self._used}
        self._own = Starlette(
            routes=[web.action(*route) for route in self._routes.items()],
            exception_handlers={Refusal: web.refused},
        )

    @property
    def is_deserted(self) -> bool:
        return time.monotonic() > max(self._opened, self._heard) + SILENT_SECONDS

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("path") == "/api/state":
            self._heard = time.monotonic()
        await (self._own if scope.get("path") in self._routes else self._app)(scope, receive, send)

    async def _used(self, body: web.Body) -> None:
        self._is_used = True

    async def _show(self, body: web.Body) -> Any:
        if body.take("folder", str) != str(self._control.workspace.root):
            return {}
        now, before = time.monotonic(), (self._opened, self._is_used)
        if now < self._opened + LEAST_SECONDS or not (self._is_used or self.is_deserted):
            return {"outcome": "is_open"}
        self._opened, self._is_used = now, False
        if await asyncio.to_thread(self._open_tab):
            return {"outcome": "opened"}
        self._opened, self._is_used = before
        return {"outcome": "no_browser"}
