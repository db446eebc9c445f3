"""The two listeners of a panel: the MCP server, and the page that steers it."""

import asyncio
from collections.abc import Callable

from coding_apps.panel.control import Control
from coding_apps.panel.guard import Guard, OwnerToken
from coding_apps.panel.routes import Routes
from coding_kit.base.errors import Refusal
from coding_kit.base.settings import Settings
from coding_kit.server import http_server


class PanelServer:
    def __init__(self, settings: Settings, panel_port: int, quit_: Callable[[], None]) -> None:
        self._mcp_socket = http_server.listen(settings.host, settings.port)
        self._page_socket = http_server.listen("127.0.0.1", panel_port, "--panel-port")
        self.port: int = self._page_socket.getsockname()[1]
        self.control = Control(settings, self._mcp_socket.getsockname()[1], self.port)
        self.owner = OwnerToken()
        self._routes = Routes(self.control, self.owner, quit_)

    @property
    def mcp_url(self) -> str:
        return self.control.http_guard.url(self.control.port, with_key=False)

    async def serve(self) -> None:
        page = Guard(self._routes.app, self.owner, self.port)
        await asyncio.gather(http_server.serve(page, self._page_socket), self._serve_mcp())

    async def close(self) -> None:
        await asyncio.gather(self.control.close(), self._routes.folder_dialog.close())

    async def _serve_mcp(self) -> None:
        if self.control.preferences.connect_at_start:
            try:
                async with self.control.change_lock:
                    await self.control.start_tunnel()
            except Refusal as error:
                self.control.tunnel.fail(error.message)
        await http_server.serve(self.control.http_guard, self._mcp_socket)
