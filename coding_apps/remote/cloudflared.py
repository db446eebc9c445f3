"""A Cloudflare quick tunnel, through the `cloudflared` that the owner installed."""

import asyncio
import os
import re
import threading
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from pathlib import Path

from coding_apps.remote.tunnel import Connect, Tunnel
from coding_kit.base.errors import Refusal, refusing
from coding_kit.base.messages import Message, sentences, verbatim
from coding_kit.base.settings import Settings
from coding_kit.base.stores import write_private
from coding_kit.processes.trees import Spawner
from coding_kit.programs.toolchains import Programs

# Cloudflare forgets a quick tunnel that stays away, and cloudflared then retries it for ever.
OFFLINE_SECONDS = 120.0
# For a quick tunnel, most releases of cloudflared never leave QUIC; the rest do after minutes.
TRIES_PER_PROTOCOL = 3

_LOG_LINE = re.compile(r"\S+ (DBG|INF|WRN|ERR|FTL) +(.*)")
_ADDRESS = re.compile(r"\|\s+(https://\S+)\s+\|")
_CONNECTION = re.compile(r"\bconnIndex=(\d+)")
_REGISTERED = re.compile(r"Registered tunnel connection|Connection \S+ registered")
_LOST = re.compile(r"Unregistered tunnel connection|Connection terminated|Retrying connection")
_FAILED_DIAL = re.compile(r"Failed to (dial a|create new) quic|Unable to establish connection with")
# A quick tunnel needs no certificate, though cloudflared calls the lack of one an error.
_HARMLESS = re.compile(r"Cannot determine default origin certificate path")
# A failed request is logged with its URL, which can hold the access key or an OAuth code.
_REQUEST_URL = re.compile(r" dest=\S+")


def find_cloudflared(programs: Programs) -> Path | None:
    return programs.system_program("cloudflared")


def cloudflared_tunnel(target: str, settings: Settings, programs: Programs) -> Connect:
    if (program := find_cloudflared(programs)) is None:
        raise Refusal.of("tunnel.no_cloudflared")
    # The owner's own config.yml or TUNNEL_ variables would send the traffic somewhere else.
    config = settings.state_dir / "cloudflared.yml"
    write_private(config, b"no-autoupdate: true\n")
    env = {
        name: value
        for name, value in settings.environ.items()
        if not name.upper().startswith(("TUNNEL_", "MCP_"))
    }
    argv = [str(program), "tunnel", "--config", str(config), "--no-autoupdate"]
    protocol = "quic"

    async def connect(tunnel: Tunnel) -> None:
        nonlocal protocol
        loop, log = asyncio.get_running_loop(), _Log(tunnel)
        try:
            async with asyncio.timeout(OFFLINE_SECONDS) as offline:

                async def read(line: str) -> None:
                    await log.read(line)
                    if log.is_blocked:
                        raise TimeoutError
                    if tunnel.state == "connected":
                        offline.reschedule(None)
                    elif offline.when() is None:
                        offline.reschedule(loop.time() + OFFLINE_SECONDS)

                code = await _run(
                    [*argv, "--protocol", protocol, "--url", target], config.parent, env, read
                )
            said = verbatim(log.last_plain_line) if log.last_plain_line else None
            tunnel.note(sentences(Message("tunnel.exited", code=code), said))
        except TimeoutError:
            if log.is_blocked:
                protocol = "http2" if protocol == "quic" else "quic"
                tunnel.note(Message("tunnel.other_protocol", protocol=protocol))
            else:
                tunnel.note(Message("tunnel.offline"))

    return connect


class _Log:
    """Turns cloudflared's log into the tunnel's state."""

    def __init__(self, tunnel: Tunnel) -> None:
        self._tunnel = tunnel
        self._url = ""
        self._connections: set[str] = set()
        # The reason for a failed start comes without a time or a level.
        self.last_plain_line = ""
        self._has_connected = False
        self._failed_dials = 0

    @property
    def is_blocked(self) -> bool:
        """Never after a connection: a new start would cost the owner the address."""
        return self._failed_dials >= TRIES_PER_PROTOCOL and not self._has_connected

    async def read(self, line: str) -> None:
        line = _REQUEST_URL.sub("", line.strip())
        if not (found := _LOG_LINE.fullmatch(line)):
            self.last_plain_line = line or self.last_plain_line
            return
        level, message = found.groups()
        connection = index[1] if (index := _CONNECTION.search(message)) else ""
        if not self._url and (address := _ADDRESS.fullmatch(message)):
            self._url = address[1]
        elif _REGISTERED.match(message):
            self._connections.add(connection)
            self._has_connected = True
        elif _FAILED_DIAL.match(message):
            self._failed_dials += 1
        elif _LOST.match(message):
            self._connections.discard(connection)
        is_error = level in ("ERR", "FTL") or (level == "WRN" and connection)
        if is_error and not _HARMLESS.match(message):
            self._tunnel.note(verbatim(message))
        if self._url and self._connections:
            await self._tunnel.up(self._url)
        else:
            self._tunnel.down()


async def _run(
    argv: list[str], cwd: Path, env: Mapping[str, str], read: Callable[[str], Awaitable[None]]
) -> int:
    """Run to the end or until cancelled. The process also ends if the panel is killed."""
    loop, spawner = asyncio.get_running_loop(), Spawner()
    lines: asyncio.Queue[str | None] = asyncio.Queue()
    reader, writer = os.pipe()

    def pump() -> None:
        with suppress(RuntimeError), open(reader, encoding="utf-8", errors="replace") as pipe:
            for line in pipe:
                loop.call_soon_threadsafe(lines.put_nowait, line)
            loop.call_soon_threadsafe(lines.put_nowait, None)

    def wait() -> int:
        while (code := tree.wait(60)) is None:
            pass
        spawner.close()
        return code

    threading.Thread(target=pump, daemon=True).start()
    try:
        with refusing(Message("tunnel.start")):
            tree = spawner.start(argv, cwd, env, {1: writer, 2: writer})
    finally:
        os.close(writer)
    try:
        while (line := await lines.get()) is not None:
            await read(line)
    finally:
        tree.end()
        code = await asyncio.to_thread(wait)
    return code
