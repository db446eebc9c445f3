"""The owner's Chrome, Chromium or Edge as a confined process, and the DevTools protocol to it."""

import itertools
import json
import os
import socket
import sys
import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO

from coding_kit.base import limits, own_ports
from coding_kit.base.errors import Refusal, refusing
from coding_kit.base.messages import Message
from coding_kit.base.tables import BrowserTables
from coding_kit.pages.socks import Socks
from coding_kit.processes.bounds import Bounds
from coding_kit.processes.piped import PipedProcess
from coding_kit.programs.toolchains import Programs
from coding_kit.sandbox import network
from coding_kit.sandbox.loopbacks import CommandLoopback
from coding_kit.sandbox.policy import Prefix
from coding_kit.sandbox.proxy import Dial
from coding_kit.sandbox.sandbox import Sandbox
from coding_kit.workspace.project import Project

Json = dict[str, Any]

_FLAGS = """
    --headless --remote-debugging-pipe --no-startup-window --no-first-run --disable-gpu
    --no-default-browser-check --hide-scrollbars --mute-audio --enable-unsafe-swiftshader
    --disable-background-timer-throttling --disable-renderer-backgrounding
    --disable-backgrounding-occluded-windows --disable-hang-monitor
""".split()
# Its toolbar is a page too, which would double the time to start. The rest slow each navigation.
_FEATURES_OFF = """
    InitialWebUI WebUIReloadButton WebUIOmniboxPopup WebUIOmniboxAimPopup WebUIOmniboxFullPopup
    PreloadTopChromeWebUI RenderDocument PaintHolding BackForwardCache HttpsUpgrades
""".split()
_ANSWER_SECONDS = 25
_MESSAGE_BYTES = 100 * limits.MB
_LOOK_SECONDS = 0.5
_IS_ROOT = sys.platform != "win32" and os.geteuid() == 0


class Ended(Refusal):
    """The browser is gone."""


class Declined(Exception):
    """The browser answered with an error, as it does for a document that has been left."""


def find(programs: Programs, tables: BrowserTables) -> Path:
    if program := programs.system_program(*tables.programs, also_in=tables.folders):
        return program
    raise Refusal.of("page.no_browser")


def start(
    project: Project, programs: Programs, sandbox: Sandbox, tables: BrowserTables, dial: Dial
) -> "Browser":
    """In our sandbox. Its own cannot start inside ours, and stands in where ours fails."""
    if refusal := sandbox.refusal():
        raise Refusal(refusal)
    program = find(programs, tables)

    def started(is_confined: bool) -> Browser:
        with refusing(Message("page.start", browser=program.name)), ExitStack() as resources:
            browser = Browser(program, resources)
            browser.launch(project, programs, sandbox, tables, dial, is_confined)
            return browser

    if sandbox.level not in ("full", "seatbelt", "reduced"):
        return started(False)
    try:
        return started(True)
    except Ended:
        # As root, its own does not start at all.
        if _IS_ROOT or project.settings.sandbox_mode != "auto":
            raise
        return started(False)


class Browser(PipedProcess):
    def __init__(self, program: Path, resources: ExitStack) -> None:
        super().__init__(resources)
        self.program = program
        # Each takes a session's events, on the reading thread.
        self.listeners: dict[str, Callable[[str, Json], None]] = {}
        self._ids = itertools.count(1)
        self._answers: dict[int, Json | None] = {}
        self._unread: deque[bytes] = deque()
        self._partial = bytearray()

    def launch(
        self,
        project: Project,
        programs: Programs,
        sandbox: Sandbox,
        tables: BrowserTables,
        dial: Dial,
        is_confined: bool,
    ) -> None:
        self.is_confined = is_confined
        on_host = self._resources.enter_context(network.listener())
        self.profile, env, prefix = sandbox.confine_alone(
            self.program, is_confined, self._resources, [on_host.getsockname()[1]]
        )
        argv = [*prefix.argv, str(self.program), *_FLAGS, *tables.flags]
        argv.append(f"--disable-features={','.join([*_FEATURES_OFF, *tables.features_off])}")
        # A snap may not write in the home folder's hidden parts, and has a /tmp of its own.
        is_snap = self.program.resolve().name == "snap"
        profile = f"/tmp/{self.profile.parent.name}" if is_snap else self.profile
        argv.append(f"--user-data-dir={profile}")
        if is_confined or _IS_ROOT:
            argv.append("--no-sandbox")
        if sys.platform == "win32":
            import msvcrt

            handles = map(msvcrt.get_osfhandle, (self.its_input, self.its_output))
            argv.append("--remote-debugging-io-pipes={},{}".format(*handles))
        env = programs.environment(map(Path, os.defpath.split(os.pathsep))) | env
        descriptors = {each: each for each in prefix.pass_fds}
        self._bounds = Bounds.of(project.settings)
        self.start(argv, self.profile, env, descriptors | {3: self.its_input, 4: self.its_output})
        self._meter, self._next_look = self.tree.meter(), time.monotonic() + _LOOK_SECONDS
        self.read(self._next_message, self._receive)
        try:
            self.version: str = self.call("Browser.getVersion")["product"]
            self._proxy_port = self._open_proxy(project, prefix, on_host, dial)
        except BaseException:
            self.close()
            raise

    def _open_proxy(
        self, project: Project, prefix: Prefix, listener: socket.socket, dial: Dial
    ) -> int:
        """`listener` is on the host, and gives way to one on a loopback of the browser's own."""
        if namespace := prefix.namespace():
            listener.close()
            loopback = CommandLoopback(*namespace)
            self._resources.callback(loopback.close)
            [listener] = loopback.listen(0)
        port: int = listener.getsockname()[1]
        self._resources.callback(Socks(listener, dial).close)
        if not namespace:
            own_ports.announce(project.settings.state_dir, port)
        return port

    def new_context(self) -> str:
        """A set of cookies in memory, whose pages connect only through our proxy."""
        address = f"socks5://127.0.0.1:{self._proxy_port}"
        proxy = {"proxyServer": address, "proxyBypassList": "<-loopback>"}
        context: str = self.call("Target.createBrowserContext", **proxy)["browserContextId"]
        self.call("Browser.setDownloadBehavior", behavior="deny", browserContextId=context)
        return context

    def tell(self, method: str, session: str = "", /, **parameters: object) -> None:
        """Send a command whose answer is not needed."""
        self._send(next(self._ids), method, session, parameters)

    def ask(
        self,
        method: str,
        session: str,
        parameters: Json,
        deadline: float,
        unless: Callable[[], object] = bool,
    ) -> Json | None:
        """The result, or None if the time has passed or `unless` has come true first."""
        id = next(self._ids)
        self._answers[id] = None
        self._send(id, method, session, parameters)
        self.watch(lambda: self._answers[id] or unless(), deadline)
        if (answer := self._answers.pop(id)) and "error" in answer:
            raise Declined(answer["error"].get("message"))
        return answer and answer["result"]

    def call(self, method: str, session: str = "", /, **parameters: object) -> Json:
        """A command that no page can hold up."""
        result = self.ask(method, session, parameters, time.monotonic() + _ANSWER_SECONDS)
        if result is None:
            self.close()
            raise Ended.of("page.browser_stuck", browser=self.program.name)
        return result

    def watch(self, condition: Callable[[], object], deadline: float) -> bool:
        """Like `wait`, but a browser that takes too much is ended as a command is."""
        while not self.wait(condition, min(deadline, self._next_look)):
            if self.has_ended:
                self.close()
                raise Ended.of(
                    "page.browser_ended", browser=self.program.name, said=self.last_words or "-"
                )
            if time.monotonic() >= self._next_look:
                if excess := self._bounds.look(self._meter):
                    self.tree.kill()
                    self.close()
                    raise Ended.of("page.browser_excess", cause=excess.cause)
                self._next_look = time.monotonic() + _LOOK_SECONDS
            if time.monotonic() >= deadline:
                return False
        return True

    def _send(self, id: int, method: str, session: str, parameters: Json) -> None:
        message = {"id": id, "method": method, "params": parameters}
        self.send(
            json.dumps(message | {"sessionId": session} if session else message).encode() + b"\0"
        )

    def _next_message(self, pipe: BinaryIO) -> bytes:
        while not self._unread:
            if not (data := os.read(pipe.fileno(), 1 << 20)) or len(self._partial) > _MESSAGE_BYTES:
                return b""
            self._partial += data
            if b"\0" in data:
                *whole, self._partial = self._partial.split(b"\0")
                self._unread.extend(map(bytes, whole))
        return self._unread.popleft()

    def _receive(self, data: bytes) -> None:
        message = json.loads(data.decode(errors="replace"))
        if message.get("id") in self._answers:
            self._answers[message["id"]] = message
        elif "method" in message and (listener := self.listeners.get(message.get("sessionId", ""))):
            listener(message["method"], message.get("params", {}))
