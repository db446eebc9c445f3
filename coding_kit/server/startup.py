"""A process's start and end: what it tells a person, how it fails, and how it stops."""

from __future__ import annotations

import argparse
import asyncio
import errno
import gc
import importlib
import io
import os
import signal
import sys
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from coding_kit.base import own_ports
from coding_kit.base.errors import Refusal
from coding_kit.base.platform_notes import platform_warnings
from coding_kit.base.settings import PROGRAM, Settings
from coding_kit.base.shell_lines import shell_line

if TYPE_CHECKING:
    from coding_kit.server.http_guard import HttpGuard

_WHERE = "In Gemini Desktop: Settings > Connected Apps > Add custom connected app"
# Importing these beside the SDK adds little to a start, and saves a tenth of the first search.
_FIRST_CALLS = ("server.activity", "journal.journal", "finding.finder")
# A walk makes tens of thousands of objects, none in a cycle.
_OBJECTS_PER_COLLECTION = 50_000


def exit_code(program: Callable[[], int]) -> int:
    """Run a command-line program, with a refusal as one line on stderr."""
    # On Windows a pipe gets a code page, which lacks most letters of most paths.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            encoding = stream.encoding if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    try:
        code = program()
        # Now, so that a closed pipe is met here and not as Python exits.
        if sys.stdout and not sys.stdout.closed:
            sys.stdout.flush()
        return code
    except Refusal as error:
        print(f"{PROGRAM}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except OSError as error:
        # On Windows, a write to a closed pipe is an invalid argument.
        is_pipe = os.name == "nt" and error.errno == errno.EINVAL and error.filename is None
        if not (is_pipe or isinstance(error, BrokenPipeError)):
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141


def command_name() -> str:
    """What a person types to run the command, which the launchers do not put on the PATH."""
    name = PROGRAM + (".exe" if sys.platform == "win32" else "")
    # The Windows ZIP has it beside its Python's folder.
    places = (Path(sys.executable).with_name(name), Path(sys.prefix).parent / name)
    return shell_line([next((str(path) for path in places if os.path.isfile(path)), PROGRAM)])


@contextmanager
def loading() -> Iterator[None]:
    """Build what lasts as long as the process, out of the garbage collector's sight.

    Collections over the SDK's objects slow its import, and later cost a search 80 ms each.
    """
    gc.disable()
    try:
        yield
        # The call that needs a broken package reports it, and the other tools still work.
        with suppress(ImportError):
            for name in _FIRST_CALLS:
                importlib.import_module(f"coding_kit.{name}")
    finally:
        gc.freeze()
        gc.set_threshold(_OBJECTS_PER_COLLECTION)
        gc.enable()


def run(serving: Coroutine[Any, Any, None], close: Callable[[], Awaitable[None]]) -> None:
    """Serve until that returns or a signal asks the process to stop; `close` runs either way."""

    async def supervise() -> None:
        loop, stop = asyncio.get_running_loop(), asyncio.Event()
        for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"):
            number = getattr(signal, name, None)
            # Only the main thread may set handlers, and nohup's choice to ignore one stands.
            if number is not None and signal.getsignal(number) != signal.SIG_IGN:
                with suppress(ValueError):
                    signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
        server, stopped = asyncio.create_task(serving), asyncio.create_task(stop.wait())
        await asyncio.wait([server, stopped], return_when=asyncio.FIRST_COMPLETED)
        await close()
        if not server.done():
            # The thread that reads stdin cannot be cancelled, and would hold up a normal exit.
            sys.stderr.flush()
            os._exit(0)
        server.result()

    asyncio.run(supervise())


def policy_arguments(flags: argparse.Namespace) -> list[str]:
    """The policy flags that were given, to pass on to a server that another program starts."""
    arguments = []
    for name in ("read_only", "network", "tools", "sandbox"):
        value, flag = getattr(flags, name), name.replace("_", "-")
        if isinstance(value, bool):
            arguments.append(f"--{flag}" if value else f"--no-{flag}")
        elif value:
            arguments += [f"--{flag}", value]
    return arguments


def desktop_fields(workspace: Path, command: str, name: str = "coding-agent") -> str:
    return (
        f"{_WHERE}\n\n"
        "  Setup method  Local MCP\n"
        f"  Server name   {name}\n"
        f"  Description   Reads, edits and tests the project {workspace.name}\n"
        f"  Command       {command}\n"
        "  Sandbox       Full access"
    )


def announce_stdio(settings: Settings, flags: argparse.Namespace) -> None:
    """For a person who ran the stdio launcher in a terminal: the fields to paste."""
    command = shell_line([flags.launcher, str(settings.workspace), *policy_arguments(flags)])
    print(
        f"Ready. {desktop_fields(settings.workspace, command)}\n\n"
        "Gemini starts the server itself, so nothing needs to stay running here.",
        *platform_warnings(settings),
        sep="\n\n",
        file=sys.stderr,
    )


def announce_http(settings: Settings, front: HttpGuard, port: int) -> None:
    """Tell every server's sandbox, and the owner. The key is shown only on a terminal."""
    own_ports.announce(settings.state_dir, port)
    on_terminal = sys.stderr.isatty()
    url = front.url(port, with_key=on_terminal)
    lines = [f"Serving {settings.workspace} at {url}"]
    if on_terminal:
        lines += ["", _WHERE, "", "  Setup method  Cloud MCP", f"  URL           {url}", ""]
        lines.append("Ctrl+C stops the server.")
    elif front.locked:
        lines.append(
            f"KEY is in {'MCP_ACCESS_KEY' if front.key.from_environment else front.key.path}"
        )
    print("\n".join(lines), file=sys.stderr, flush=True)
