"""The two listeners of a panel: the MCP server, and the page that steers it."""

import asyncio
from collections.abc import Callable
from functools import partial

from coding_apps.panel.browser import open_in_browser, write_link_page
from coding_apps.panel.control import Control
from coding_apps.panel.guard import Guard, OwnerToken
from coding_apps.panel.instance import Invitation
from coding_apps.panel.routes import Routes
from coding_apps.panel.tabs import Tabs
from coding_kit.base.errors import Refusal
from coding_kit.base.settings import Settings
from coding_kit.server import http_server

# Long enough to learn that there is no browser, and short enough for `open_panel` to wait.
_BROWSER_SECONDS = 2


class PanelServer:
    def __init__(self, settings: Settings, panel_port: int, quit_: Callable[[], None]) -> None:
        """Without `settings.http` it has the page alone, and quits once no tab shows that."""
        self._mcp_socket = (
            http_server.listen(settings.host, settings.port) if settings.http else None
        )
        self._page_socket = http_server.listen("127.0.0.1", panel_port, "--panel-port")
        self.port: int = self._page_socket.getsockname()[1]
        mcp_port = (self._mcp_socket or self._page_socket).getsockname()[1]
        self.control = Control(settings, mcp_port, self.port)
        self.owner, self._quit = OwnerToken(), quit_
        self._routes = Routes(self.control, self.owner, quit_)
        open_review = partial(self.open_page, "&page=review", _BROWSER_SECONDS)
        self._tabs = Tabs(self._routes.app, self.control, open_review)

    def invitation(self) -> Invitation:
        tickets = [self.owner.ticket(), self.owner.ticket()]
        return Invitation.of(self.port, str(self.control.workspace.root), tickets)

    def open_page(self, where: str = "", seconds: float = 0) -> bool:
        settings = self.control.settings
        link_page = write_link_page(settings.state_dir, self.invitation().links[0] + where)
        return open_in_browser(link_page, settings, seconds=seconds)

    @property
    def mcp_url(self) -> str:
        return self.control.http_guard.url(self.control.port, with_key=False)

    async def serve(self) -> None:
        page = Guard(self._tabs, self.owner, self.port)
        await asyncio.gather(http_server.serve(page, self._page_socket), self._serve_mcp())

    async def close(self) -> None:
        await asyncio.gather(self.control.close(), self._routes.folder_dialog.close())

    async def _serve_mcp(self) -> None:
        if not self._mcp_socket:
            while not self._tabs.is_deserted:
                await asyncio.sleep(1)
            self._quit()
            return
        if self.control.preferences.connect_at_start:
            try:
                async with self.control.change_lock:
                    await self.control.start_tunnel()
            except Refusal as error:
                self.control.tunnel.fail(error.message)
        await http_server.serve(self.control.http_guard, self._mcp_socket)
