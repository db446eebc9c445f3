"""The owner, who answers a client's forms or the dialog on a desktop of our own."""

import asyncio
import queue
import time
from contextlib import asynccontextmanager, contextmanager

import psutil
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from mcp.types import ElicitResult, ErrorData

import mcp_coding_agent
from coding_kit import PROGRAM, grants
from coding_kit.base.messages import Message
from coding_kit.server import dialogs
from tests import harness

YES = ElicitResult(action="accept", content={"allow": True})
NO = ElicitResult(action="decline")
FAILURE = ErrorData(code=-32603, message="no form")


class Forms:
    """A client's elicitation callback. A form waits until the test gives an answer."""

    def __init__(self):
        self.shown, self.open, self._answers = [], 0, queue.SimpleQueue()

    def answer(self, *answers):
        for each in answers:
            self._answers.put(each)

    async def __call__(self, context, params):
        self.shown.append(params)
        self.open += 1
        try:
            while self._answers.empty():
                await asyncio.sleep(0.02)
            return self._answers.get()
        finally:
            self.open -= 1


@asynccontextmanager
async def _in_memory(arguments, environ, **options):
    gate = mcp_coding_agent.open_gate(harness.settings_for(arguments, environ))
    try:
        async with Client(mcp_coding_agent.mcp_server(gate, is_local=True), **options) as client:
            yield client
    finally:
        await gate.close()


@contextmanager
def client_with(forms, over, arguments, environ, mode="legacy"):
    """`over` is `memory`, `stdio` or a URL."""
    options = {"mode": mode, "elicitation_callback": forms}
    if over == "stdio":
        program, *leading = harness.launcher()
        over = StdioServerParameters(command=program, args=[*leading, *arguments], env=environ)
    client = (
        _in_memory(arguments, environ, **options) if over == "memory" else Client(over, **options)
    )
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(client) as entered:
        yield harness.Agent(portal, entered)


def granted(root, environ):
    return [str(each.grant) for each in grants.granted(harness.open_workspace(root, environ))]


def waiting(root, environ):
    return [str(each.grant) for each in grants.waiting(harness.open_workspace(root, environ))]


def notes(reply, grant=""):
    """Which of the notes on asking a reply has."""
    kinds = ("is_allowed", "is_declined", "is_open", "panel")
    return {kind for kind in kinds if f"[{Message(f'ask.{kind}', grant=grant)}]" in reply}


class Zenity:
    def __init__(self, screen):
        harness.need("zenity")
        self.screen = screen

    def processes(self):
        found = psutil.Process().children(recursive=True)
        return [each for each in found if _name(each) == "zenity"]

    def windows(self):
        return self.screen.windows(PROGRAM)

    def read(self):
        """Take the time that a person does. Gives the question."""
        self.window = self.screen.window(PROGRAM)
        self.screen.xdotool("windowfocus", "--sync", self.window)
        time.sleep(dialogs.TOO_SOON_SECONDS)
        (process,) = self.processes()
        (text,) = (word for word in process.cmdline() if word.startswith("--text="))
        return text.removeprefix("--text=")

    def allow(self):
        text = self.read()
        rows = self.screen.xdotool("getwindowgeometry", "--shell", self.window).split()
        size = {name: int(value) for name, value in (row.split("=") for row in rows)}
        place = size["WIDTH"] - 40, size["HEIGHT"] - 22
        self.screen.xdotool("mousemove", "--window", self.window, *place, "click", 1)
        return text


def _name(process):
    try:
        return process.name()
    except psutil.NoSuchProcess:
        return ""
