"""Real MCP clients of real servers, callable from plain synchronous tests."""

import atexit
import functools
import http.client
import importlib.resources
import io
import itertools
import os
import random
import shlex
import shutil
import socket
import subprocess
import sys
import sysconfig
import tempfile
import time
import zipfile
from contextlib import ExitStack, asynccontextmanager, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

import mcp_coding_agent
from coding_kit.base import limits
from coding_kit.base.messages import Message
from coding_kit.base.settings import load_settings
from tests.wine import UNDER_WINE

PROJECT = Path(__file__).resolve().parent.parent
SERVER = [sys.executable, str(PROJECT / "mcp_coding_agent.py")]
CLI = [sys.executable, "-m", "coding_apps.cli"]
# Where a virtualenv has its programs.
SCRIPTS = "Scripts" if sys.platform == "win32" else "bin"

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs a POSIX system")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
# CI runs these under Wine: name each in the core of scripts/check_windows.
windows_only = pytest.mark.skipif(sys.platform != "win32", reason="needs Windows")


def seeds(count):
    """For a test that takes seconds with each. CI runs the first half."""
    later = [pytest.param(seed, marks=pytest.mark.slow) for seed in range(count // 2, count)]
    return [*range(count // 2), *later]


def need(program):
    """The path of an outside program; without it the test skips."""
    return shutil.which(program) or pytest.skip(f"{program} is not installed")


def isolated_environ(folder):
    home = folder / "home"
    home.mkdir(exist_ok=True)
    (home / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.invalid\n")
    (folder / "config.toml").touch()
    kept = ("SYSTEMROOT", "COMSPEC", "PATHEXT", "TEMP", "TMP", "TMPDIR")
    own = dict.fromkeys([str(Path(sys.executable).parent), sysconfig.get_path("scripts")])
    return {
        **{name: os.environ[name] for name in kept if name in os.environ},
        "PATH": os.pathsep.join([*own, os.environ["PATH"]]),
        "PYTHONPATH": str(PROJECT),
        "LANG": "C.UTF-8",
        "HOME": str(home),
        "USERPROFILE": str(home),
        "MCP_CONFIG": str(folder / "config.toml"),
        "MCP_STATE_DIR": str(folder / "state"),
        "MCP_ASK": "off",
    }


def write_config(environ, text):
    Path(environ["MCP_CONFIG"]).write_text(text, encoding="utf-8")


def write_tree(root, files):
    """Create files from `{relative path: bytes or text}`, byte for byte."""
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())


def stand_in(path, source):
    """Make Python source a program, and give its file: the path, on Windows with `.exe`.

    It has the standard library alone, and its streams are UTF-8.
    """
    options = "-I -S -Xutf8"
    if sys.platform == "win32":
        # A batch file would have its arguments read again by a shell. This is how pip makes one.
        archive = io.BytesIO()
        with zipfile.ZipFile(archive, "w") as files:
            files.writestr("__main__.py", source)
        starter = importlib.resources.files("distlib").joinpath("t64.exe").read_bytes()
        path = path.with_name(f"{path.name}.exe")
        content = starter + f'#!"{sys.executable}" {options}\n'.encode() + archive.getvalue()
    else:
        # The first line cannot name a path with a space. To Python, the second is a string.
        start = f'{shlex.quote(sys.executable)} {options} "$0" "$@"'
        content = f"#!/bin/sh\n'''exec' {start} #'''\n{source}"
    write_tree(path.parent, {path.name: content})
    path.chmod(0o755)
    return path


def put_on_path(environ, folder):
    environ["PATH"] = f"{folder}{os.pathsep}{environ['PATH']}"


def git(root, environ, *arguments):
    if UNDER_WINE and {"clone", "push", "submodule"} & {*arguments}:
        pytest.skip("the git under Wine has no sh, through which it reaches another repository")
    command = [need("git"), *arguments]
    return subprocess.run(
        command, cwd=root, env=environ, check=True, capture_output=True, text=True
    ).stdout


def settings_for(arguments, environ):
    return load_settings(mcp_coding_agent.server_parser().parse_args(arguments), environ)


def open_workspace(root, environ, *flags):
    """The kit's view of a folder, for tests below the protocol."""
    return mcp_coding_agent.open_workspace(settings_for([str(root), *flags], environ))


def open_parts(root, environ, *flags):
    return mcp_coding_agent.open_parts(open_workspace(root, environ, *flags))


def until(condition, seconds=30):
    """Poll until the condition gives something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return result


def is_alive(pid):
    return psutil.pid_exists(pid)


# Below the ports that the system hands out, and other ones in each process of a parallel run.
_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_PORTS = itertools.cycle(random.sample(range(12_000 + _WORKER % 16, 32_000, 16), 1000))


def free_port():
    """One that stays free until the test uses it."""
    for port in itertools.islice(_PORTS, 100):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise OSError("no free port")


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def status_after_sending(url, headers=(), length=limits.REQUEST_BYTES + 1):
    """Of a POST from a client that, like a proxy, writes the whole body first and asks to close."""
    parts = urlsplit(url)
    with closing(http.client.HTTPConnection(parts.netloc, timeout=60)) as connection:
        headers = {"Connection": "close", **dict(headers)}
        connection.request("POST", parts.path, b" " * length, headers)
        return connection.getresponse().status


@contextmanager
def http_server(arguments, environ, command=(*SERVER, "--http"), port=None, **popen):
    """Run the HTTP server as a process, and give its base URL."""
    port = port or free_port()
    process = subprocess.Popen(
        [*command, *arguments, "--port", str(port)], env=environ, stdin=subprocess.DEVNULL, **popen
    )
    try:
        until(lambda: process.poll() is not None or is_listening(port), 120)
        assert process.poll() is None, "the server exited"
        yield f"http://127.0.0.1:{port}"
    finally:
        process.terminate()
        process.wait(30)


@dataclass
class Reply:
    text: str
    is_error: bool
    image: object = None


class Refused(str):
    """A refusal's text. From a server in memory it also has its messages, inner ones included."""

    def __new__(cls, text, refusal):
        self = super().__new__(cls, text)
        if refusal:
            self.kinds = {each.kind: each.fields for each in _messages_in(refusal.message)}
        return self


def _messages_in(value):
    if isinstance(value, Message):
        yield value
        value = [*value.fields.values()]
    for each in value if isinstance(value, list | tuple) else ():
        yield from _messages_in(each)


class Agent:
    """`ok` and `refused` assert the outcome and give the reply's text."""

    def __init__(self, portal, client):
        self.portal, self.client = portal, client
        # By their replies' text.
        self.refusals = {}

    def start(self, tool, /, **arguments):
        """Begin a call, and give a future of its Reply."""
        return self.portal.start_task_soon(self._call, tool, arguments)

    def call(self, tool, /, **arguments):
        return self.start(tool, **arguments).result()

    def ok(self, tool, /, **arguments):
        reply = self.call(tool, **arguments)
        assert not reply.is_error, reply.text
        return reply.text

    def refused(self, tool, /, **arguments):
        reply = self.call(tool, **arguments)
        assert reply.is_error, reply.text
        assert "internal error" not in reply.text, reply.text
        return Refused(reply.text, self.refusals.get(reply.text))

    def refused_as(self, kind, tool, /, **arguments):
        """Asserts a kind of message in the refusal, and gives that message's fields."""
        reply = self.refused(tool, **arguments)
        assert kind in reply.kinds, reply
        return reply.kinds[kind]

    def tools(self):
        return self.portal.call(self.client.list_tools).tools

    async def _call(self, tool, arguments):
        result = await self.client.call_tool(tool, arguments)
        assert result.structured_content is None
        block, *images = result.content
        assert [each.type for each in images] in ([], ["image"])
        return Reply(block.text, bool(result.is_error), *images)


@contextmanager
def _agent(connection):
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(connection) as client:
        yield Agent(portal, client)


def client_of(target, mode="legacy"):
    """An Agent on a URL or on StdioServerParameters. `legacy` is the protocol Gemini speaks."""
    return _agent(Client(target, mode=mode))


@asynccontextmanager
async def _in_memory(arguments, environ, mode, refusals):
    gate = mcp_coding_agent.open_gate(settings_for(arguments, environ))
    answer = gate.call

    async def call(*given):
        reply = await answer(*given)
        refusals[reply.text] = reply.refusal
        return reply

    gate.call = call
    try:
        async with Client(mcp_coding_agent.mcp_server(gate), mode=mode) as client:
            yield client
    finally:
        await gate.close()


@functools.cache
def launcher():
    """The command of the real start_mcp.sh, in a checkout whose install is this Python."""
    if os.name != "posix":
        return SERVER
    folder = Path(tempfile.mkdtemp(prefix="launcher-")).resolve()
    atexit.register(shutil.rmtree, folder)
    shutil.copy(PROJECT / "start_mcp.sh", folder)
    for name in ("scripts", "pyproject.toml", "mcp_coding_agent.py"):
        (folder / name).symlink_to(PROJECT / name)
    installed = {
        ".venv/bin/python": f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n',
        ".venv/installed-server": f"{folder}\n{(PROJECT / 'pyproject.toml').read_text()}",
    }
    write_tree(folder, installed)
    (folder / ".venv/bin/python").chmod(0o755)
    return [str(folder / "start_mcp.sh")]


@contextmanager
def session(over, arguments, environ, mode="legacy"):
    """A new server and its client: `memory` (no start-up cost), `stdio`, `launcher` or `http`."""
    refusals = {}
    with ExitStack() as stack:
        if over == "memory":
            agent = _agent(_in_memory(arguments, environ, mode, refusals))
        elif over in ("stdio", "launcher"):
            program, *leading = launcher() if over == "launcher" else SERVER
            command = StdioServerParameters(
                command=program, args=[*leading, *arguments], env=environ
            )
            agent = client_of(command, mode)
        else:
            agent = client_of(stack.enter_context(http_server(arguments, environ)) + "/mcp", mode)
        client = stack.enter_context(agent)
        client.refusals = refusals
        yield client
