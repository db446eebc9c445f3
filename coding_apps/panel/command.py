"""`mcp-coding-agent panel`: start the HTTP server with its control panel, or reopen that."""

import argparse
import asyncio
import dataclasses
import json
import os
import signal
import sys
import threading
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import mcp_coding_agent
from coding_apps.panel.browser import open_in_browser, write_link_page
from coding_apps.panel.instance import Instance, Invitation
from coding_apps.panel.preferences import Preferences
from coding_kit.base.config import check_table
from coding_kit.base.errors import Refusal
from coding_kit.base.replies import printable, valid_unicode
from coding_kit.base.settings import (
    PROGRAM,
    Parser,
    Settings,
    add_http_flags,
    add_policy_flags,
    add_workspace_argument,
    load_settings,
    parse_port,
)
from coding_kit.server import startup

PANEL_PORT = 3008
_BESIDE_PORTS = range(61_000, 65_000)


def parser() -> Parser:
    parser = Parser(
        f"{PROGRAM} panel",
        "Serve a project folder over HTTP, and open a control panel for it in the browser. "
        "Run again, it reopens the running panel.",
    )
    add_workspace_argument(parser)
    add = parser.add_argument
    add(
        "--panel-port", metavar="PORT", help=f"the page's port on 127.0.0.1 (default: {PANEL_PORT})"
    )
    add("--no-browser", action="store_true", help="do not open the browser")
    add("--tray", action="store_true", help="stay in the system's tray, with Open, Pause and Quit")
    add("--json", action="store_true", help="print a link that works once, for a program")
    add("--exit-with-stdin", action="store_true", help="quit when stdin ends")
    # Set by `open_panel`.
    add("--beside", action="store_const", const=True, help=argparse.SUPPRESS)
    add_http_flags(parser)
    add_policy_flags(parser)
    return parser


def main(arguments: Sequence[str], environ: Mapping[str, str]) -> int:
    # pythonw, which starts a program on Windows without a window, gives it neither stream.
    if sys.stderr is None:
        sys.stdout = sys.stderr = open(os.devnull, "w", encoding="utf-8")  # noqa: SIM115
    flags = parser().parse_args(arguments)
    if flags.beside:
        _stand_beside(dataclasses.replace(load_settings(flags, environ), http=False))
        return 0
    settings = load_settings(argparse.Namespace(), environ)
    instance = Instance(settings.state_dir)
    if invitation := instance.claim_or_join():
        _reopen(invitation, flags, dataclasses.replace(settings, workspace=Path(invitation.folder)))
    else:
        last = Preferences.load(settings.state_dir).folder
        settings = load_settings(flags, environ, Path(last) if os.path.isdir(last) else None)
        is_gone = settings.workspace_is_default and not os.path.isdir(last)
        _start(dataclasses.replace(settings, http=True), flags, instance, last if is_gone else "")
    return 0


def configured_port(settings: Settings) -> int:
    table = settings.app_tables["panel"]
    check_table(table, {"port": int}, settings.config_path, "panel.")
    return parse_port(table.get("port", PANEL_PORT))


def _start(settings: Settings, flags: argparse.Namespace, instance: Instance, gone: str) -> None:
    # Not under `startup.loading`, whose rare collections let memory creep up under load.
    from coding_apps.panel.server import PanelServer
    from coding_apps.panel.tray import Tray

    port = configured_port(settings)
    if flags.panel_port is not None:
        port = parse_port(flags.panel_port)
    server = PanelServer(settings, port, _quit)
    instance.publish(server.port, server.owner.token)

    tray = Tray(server.control, server.open_page, _quit)

    async def stay_in_tray() -> None:
        try:
            if flags.tray:
                await tray.run()
        except Refusal as error:
            _say(f"The panel runs without a tray icon. {error}")

    async def serve() -> None:
        if flags.exit_with_stdin:
            threading.Thread(
                target=_quit_at_end_of_stdin, args=[asyncio.get_running_loop()], daemon=True
            ).start()
        await asyncio.gather(server.serve(), stay_in_tray())

    async def close() -> None:
        instance.withdraw()
        await asyncio.gather(server.close(), tray.close())
        if server.control.parts.activity.paused:
            _say("Access to the folder stays paused for every server. Resume is in the panel.")

    folder = server.control.workspace.root
    _say(f"Serving {printable(str(folder))} at {server.mcp_url}")
    if gone:
        server.control.hold_for_gone_folder(gone)
        _say(
            f"Paused, because the last folder, {printable(gone)}, is gone. Choose one on the page."
        )
    else:
        server.control.remember_folder(folder)
    _show(server.invitation(), settings, flags)
    _say("Quit on the page, or Ctrl+C, stops it.")
    startup.run(serve(), close)


def _stand_beside(settings: Settings) -> None:
    """The page for one project. It leaves the owner's own panel its ports, folder and tunnel."""
    from coding_apps.panel.server import PanelServer

    share = mcp_coding_agent.open_workspace(settings).state_dir
    instance = Instance(share)
    if instance.claim_or_join():
        return
    try:
        # The same one each time, since a browser keeps the page's choices by port.
        server = PanelServer(
            settings, _BESIDE_PORTS[zlib.crc32(bytes(share)) % len(_BESIDE_PORTS)], _quit
        )
    except Refusal:
        server = PanelServer(settings, 0, _quit)
    instance.publish(server.port, server.owner.token)

    async def close() -> None:
        instance.withdraw()
        await server.close()

    startup.run(server.serve(), close)


def _quit() -> None:
    """The same way out as Ctrl+C."""
    signal.raise_signal(signal.SIGTERM)


def _quit_at_end_of_stdin(loop: asyncio.AbstractEventLoop) -> None:
    with suppress(OSError):
        while os.read(0, 4096):
            pass
    with suppress(RuntimeError):
        loop.call_soon_threadsafe(_quit)


def _reopen(running: Invitation, flags: argparse.Namespace, settings: Settings) -> None:
    _say(f"The panel is already running, on {printable(running.folder)}.")
    unused = vars(flags).keys() - {"workspace", "no_browser", "tray", "json", "exit_with_stdin"}
    if any(getattr(flags, name) is not None for name in unused):
        _say("It keeps the options that it started with. New ones apply after Quit.")
    if flags.workspace is not None:
        asked = os.path.realpath(load_settings(flags, settings.environ).workspace)
        if not os.path.isdir(asked):
            raise Refusal.of("workspace.not_a_folder", path=asked)
        if asked != running.folder:
            _say(f"The page offers to switch to {printable(asked)}.")
            links = [f"{link}&folder={quote(valid_unicode(asked))}" for link in running.links]
            running = dataclasses.replace(running, links=links)
    _show(running, settings, flags, wait=True)


def _show(
    panel: Invitation, settings: Settings, flags: argparse.Namespace, *, wait: bool = False
) -> None:
    """A link is shown only on a terminal or when asked for, so that no log ever holds one."""
    link_page = write_link_page(settings.state_dir, panel.links[0])
    if flags.json:
        print(json.dumps({"format": 1, "folder": panel.folder, "link": panel.links[1]}), flush=True)
    elif sys.stderr.isatty():
        _say(f"Control panel (the link works once): {panel.links[1]}")
    else:
        _say(f"Control panel on http://127.0.0.1:{panel.port}/; {link_page} opens it.")
    if not flags.no_browser:
        open_in_browser(link_page, settings, seconds=10 * wait)


def _say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)
