"""What the page can do to the server: folder, permission, pause and tunnel."""

import asyncio
import dataclasses
import time
from pathlib import Path
from typing import Any

import mcp_coding_agent
from coding_apps.panel.preferences import Preferences
from coding_apps.remote.cloudflared import cloudflared_tunnel
from coding_apps.remote.grants import Grants
from coding_apps.remote.ngrok_tunnel import ngrok_tunnel
from coding_apps.remote.oauth import OAuth
from coding_apps.remote.token_store import TokenStore
from coding_apps.remote.tunnel import Tunnel
from coding_kit.base import own_ports
from coding_kit.base.errors import Refusal
from coding_kit.base.settings import Settings, refreshed
from coding_kit.server.parts import Parts
from coding_kit.server.toolbox import PERMISSIONS, Permission
from coding_kit.workspace.project import Project

_LOOPBACK_OF = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}


class Control:
    """Lives on the event loop. Callers of its coroutines take turns, by `change_lock`.

    There are two pauses. The owner's is a file that every server on the folder obeys, and it
    outlives the panel. The automatic one, `gate.suspend`, binds only this server and ends with it.
    """

    def __init__(self, settings: Settings, port: int, panel_port: int) -> None:
        self.port = port
        # One that `open_panel` started stands beside a client's own server, and serves nothing.
        self.is_beside = not settings.http
        for own in (port, panel_port):
            own_ports.announce(settings.state_dir, own)
        self.preferences = Preferences.load(settings.state_dir)
        self.gate = mcp_coding_agent.open_gate(settings)
        self.http_guard = mcp_coding_agent.http_app(self.gate)
        self.oauth = OAuth(self.http_guard, Grants(settings.state_dir, self.http_guard.key))
        self.http_guard.set_authorizer(self.oauth)
        self.tunnel = Tunnel(self._set_tunnel_host)
        self.ngrok_token = TokenStore(settings.state_dir)
        # Taken by the changes that wait midway. Pause, Stop and Quit never queue behind them.
        self.change_lock = asyncio.Lock()
        self.suspended_for = ""
        # The folder of the last run, if it was gone at the start and none is chosen yet.
        self.gone_folder = ""
        # A request or a call from before these proves nothing about the present set-up.
        self.served_before = 0
        self.calls_since = time.time()
        self.gate.set_permission(self.preferences.permission)
        self.gate.renew_workspace_id()
        if settings.exposed and self.preferences.start_safe:
            self.gate.set_permission("read")
            self._suspend("exposed")

    @property
    def parts(self) -> Parts:
        return self.gate.parts

    @property
    def workspace(self) -> Project:
        return self.parts.workspace

    @property
    def settings(self) -> Settings:
        return self.workspace.settings

    @property
    def address(self) -> str:
        """Where this machine reaches the MCP server."""
        host = _LOOPBACK_OF.get(self.settings.host, self.settings.host)
        return f"[{host}]:{self.port}" if ":" in host else f"{host}:{self.port}"

    def prefer(self, **changes: Any) -> None:
        # Another panel may have saved some since.
        preferences = dataclasses.replace(Preferences.load(self.settings.state_dir), **changes)
        preferences.save(self.settings.state_dir)
        self.preferences = preferences

    @property
    def paused(self) -> bool:
        return self.gate.suspended or self.parts.activity.paused

    def hold_for_gone_folder(self, folder: str) -> None:
        """It stays the saved folder until the owner decides, since its disk may come back."""
        self.gone_folder = folder
        self._suspend("gone")

    def remember_folder(self, folder: Path) -> None:
        self.prefer(folder=str(folder))
        self.gone_folder = ""

    def set_paused(self, paused: bool) -> None:
        self.parts.activity.set_paused(paused)
        if not paused:
            if self.gone_folder:
                self.remember_folder(self.workspace.root)
            self.gate.resume()
            self.suspended_for = ""

    async def set_folder(self, folder: Path) -> None:
        self._require_serving()
        settings = refreshed(
            dataclasses.replace(self.settings, workspace=folder, workspace_is_default=False)
        )
        parts = self._open_parts(_for_exposure(settings) if self.http_guard.locked else settings)
        if parts.workspace.root != self.workspace.root:
            self.remember_folder(parts.workspace.root)
            self._suspend("folder")
            self.calls_since = time.time()
            await self.gate.replace_parts(parts)

    async def set_permission(self, permission: Permission) -> None:
        self._require_serving()
        if PERMISSIONS.index(permission) > PERMISSIONS.index(self.gate.highest_permission):
            raise Refusal.of("panel.ceiling")
        self.prefer(permission=permission)
        if permission != self.gate.permission:
            self._suspend("permission")
            await self._change_permission(permission)

    def jobs_that_a_tunnel_ends(self) -> list[str]:
        ends_them = self.preferences.start_safe or _for_exposure(self.settings) is not self.settings
        return self.parts.commands.running() if ends_them else []

    async def start_tunnel(self, *, end_jobs: bool = False) -> None:
        """Nothing changes until it opens. With `end_jobs`, the owner has agreed to lose them."""
        self._require_serving()
        if self.tunnel.running:
            return
        target = f"http://{self.address}"
        if self.preferences.provider == "ngrok":
            token = await asyncio.to_thread(self.ngrok_token.load)
            connect = ngrok_tunnel(target, token, self.preferences.domain)
        else:
            connect = cloudflared_tunnel(target, self.settings, self.parts.programs)
        self._refuse_to_end_jobs(end_jobs)
        self.tunnel.start(connect, lambda: self._expose(end_jobs))

    def _refuse_to_end_jobs(self, agreed: bool) -> None:
        if not agreed and self.jobs_that_a_tunnel_ends():
            raise Refusal.of("tunnel.ends_jobs")

    async def _expose(self, end_jobs: bool) -> None:
        """Until this is done, the guard turns away all that comes through the tunnel."""
        async with self.change_lock:
            self._refuse_to_end_jobs(end_jobs)
            # Opened first, so that a failure leaves everything as it was.
            settings = _for_exposure(self.settings)
            stricter = None if settings is self.settings else self._open_parts(settings)
            self.http_guard.lock()
            if self.preferences.start_safe:
                self._suspend("exposed")
            if stricter:
                await self.gate.replace_parts(stricter)
            if self.preferences.start_safe:
                await self._change_permission("read")

    def rotate_key(self) -> None:
        self.http_guard.key.rotate()
        self._forget_earlier_calls()

    async def close(self) -> None:
        self.gate.suspend()
        await asyncio.gather(self.tunnel.stop(), self.gate.close())

    def _require_serving(self) -> None:
        if self.is_beside:
            raise Refusal.of("show_panel.serves_nothing")

    def _suspend(self, reason: str) -> None:
        self.suspended_for = reason
        self.gate.suspend()
        self.gate.renew_workspace_id()

    async def _change_permission(self, permission: Permission) -> None:
        could_run = self.gate.permission == "run"
        self.gate.set_permission(permission)
        if could_run and permission != "run":
            await self.gate.replace_parts(self._open_parts(self.settings))

    def _open_parts(self, settings: Settings) -> Parts:
        return mcp_coding_agent.open_parts(mcp_coding_agent.open_workspace(settings))

    def _set_tunnel_host(self, host: str) -> None:
        self.http_guard.set_tunnel_host(host)
        self._forget_earlier_calls()

    def _forget_earlier_calls(self) -> None:
        self.served_before, self.calls_since = self.http_guard.traffic.served, time.time()


def _for_exposure(settings: Settings) -> Settings:
    """The sandbox becomes required, unless the owner chose a mode. Else this is the same object."""
    if settings.sandbox_mode == "auto" and not settings.sandbox:
        return dataclasses.replace(settings, sandbox="require")
    return settings
