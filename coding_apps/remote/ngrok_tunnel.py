"""A tunnel through ngrok's SDK, which is imported only when one starts."""

import asyncio
import importlib.util
import re
from contextlib import suppress
from typing import Any

from coding_apps.installation import install_line
from coding_apps.remote.tunnel import Connect, Tunnel
from coding_kit.base.errors import Refusal
from coding_kit.base.messages import Message, verbatim
from coding_kit.base.secrets import without

CONNECT_SECONDS = 30.0
# Heartbeats come every 10 s. After this long without one, the SDK's own reconnecting has failed.
SILENCE_SECONDS = 45.0
_CLOSE_SECONDS = 3.0
# Too many sessions, and the domain is in use: both pass once ngrok notices that an old one is gone.
_PASSING = ("ERR_NGROK_108", "ERR_NGROK_334")


def is_installed() -> bool:
    return importlib.util.find_spec("ngrok") is not None


def ngrok_tunnel(target: str, token: str, domain: str) -> Connect:
    if not is_installed():
        raise Refusal.of("tunnel.no_ngrok", line=install_line("tunnel"))
    if not token:
        raise Refusal.of("tunnel.no_token")

    async def connect(tunnel: Tunnel) -> None:
        try:
            await _hold_session(tunnel, target, token, domain)
        except TimeoutError:
            tunnel.note(Message("tunnel.silent"))
        except ValueError as error:
            # The SDK's errors are (what failed, why, code), and ngrok repeats a rejected token.
            text = without(": ".join(map(str, error.args)), [token])
            code = re.search(r"ERR_NGROK_\d+", text)
            if code and code[0] not in _PASSING:
                raise Refusal(verbatim(text)) from None
            tunnel.note(verbatim(text))

    return connect


async def _hold_session(tunnel: Tunnel, target: str, token: str, domain: str) -> None:
    ngrok: Any = await asyncio.to_thread(importlib.import_module, "ngrok")
    loop = asyncio.get_running_loop()
    # None for a heartbeat, else why the connection dropped. The SDK calls from its own threads.
    events: asyncio.Queue[str | None] = asyncio.Queue()
    ended = False

    def disconnected(address: str, error: str) -> None:
        if ended:
            # Only an exception stops the SDK from dialling again.
            raise ConnectionAbortedError
        loop.call_soon_threadsafe(events.put_nowait, error)

    def heartbeat(latency: int | None = None) -> None:
        if not ended:
            loop.call_soon_threadsafe(events.put_nowait, None)

    builder = ngrok.SessionBuilder().authtoken(token)
    builder = builder.handle_disconnection(disconnected).handle_heartbeat(heartbeat)
    session = None
    try:
        async with asyncio.timeout(CONNECT_SECONDS):
            session = await builder.connect()
            endpoint = session.http_endpoint()
            if domain:
                endpoint = endpoint.domain(domain)
            listener = await endpoint.listen_and_forward(target)
        await tunnel.up(listener.url())
        async with asyncio.timeout(SILENCE_SECONDS) as silence:
            while True:
                if (error := await events.get()) is None:
                    silence.reschedule(loop.time() + SILENCE_SECONDS)
                    await tunnel.up(listener.url())
                else:
                    tunnel.down()
                    tunnel.note(verbatim(without(error, [token])))
    finally:
        ended = True
        if session is not None:
            with suppress(ValueError, TimeoutError):
                await asyncio.wait_for(session.close(), _CLOSE_SECONDS)
