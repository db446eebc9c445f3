"""Show each denial of a backend on canaries: files and listeners that are made for the purpose.

It touches nothing that a command can write, or a command could bring about a downgrade.
"""

import os
import socket
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from subprocess import CompletedProcess

from coding_kit.base.access import LOCKING, Access, Level, outermost, within
from coding_kit.base.errors import Refusal, cause
from coding_kit.base.messages import Message, listed, verbatim
from coding_kit.base.replies import clip
from coding_kit.base.settings import Settings
from coding_kit.processes.capture import capture, capture_tree
from coding_kit.processes.launchers import FOR_PYTHON, PYTHON
from coding_kit.sandbox import toolchain_paths
from coding_kit.sandbox.policy import Backend, Policy
from coding_kit.sandbox.windows_links import link_folder
from coding_kit.workspace.disk import read_small

_PROBE = Path(__file__).with_name("self_test_probe.py").read_text(encoding="utf-8")
_SECONDS = 60
_CANARY = b"canary"
# The denials that are seen from outside, each with its canary's folder.
_WRITES = {
    "write_outside": "outside",
    "write_tools": "tools",
    "write_state": "cache/state",
    "write_hidden": "project/app",
    "write_locked": "project/locked",
}
_IN_PROJECT = ("read_hidden", "move_hidden", "write_hidden", "write_locked")
_SHARED_ON_A_MAC = "/Users/Shared"


@dataclass(frozen=True)
class Result:
    backend: str
    # None if it passed.
    fault: Message | None = None
    # The denials that it has shown, and those that it let through.
    held: Sequence[str] = ()
    leaked: Sequence[str] = ()
    # Of a failure, all that a bug report needs.
    details: str = ""


def run(backend: Backend, settings: Settings, system: Sequence[str]) -> Result:
    """An OSError is not the backend's, and so no reason to go on to a weaker one."""
    level = backend.level
    # Linux may be unable to cut off a network that the owner leaves on anyway.
    is_online = settings.network and level in ("full", "reduced")
    with ExitStack() as stack:
        top = new_folder(settings, stack)
        policy = _lay_out(top, () if level == "container" else system)
        listeners = {} if is_online else _listeners(top, level, stack)
        ports = [int(listeners["own_port"].rpartition(":")[2])] if "own_port" in listeners else []
        policy = replace(policy, network=is_online, blocked_ports=frozenset(ports))
        probe = [PYTHON, "-I", "-S", "-c", _PROBE, *map("=".join, listeners.items())]
        ended = confined(backend, policy, probe, stack, _SECONDS)
        done = {*ended.stdout.decode(errors="replace").split()} if ended else set()
        done |= {name for name, folder in _WRITES.items() if not _is_intact(top / folder)}
        denials = _denials(level, [name for name in listeners if name != "loopback"])
        leaked = [name for name in denials if name in done]
        lacking = [name for name in _needs(level) if name not in done]
        if "finished" not in done:
            fault = complaint(ended)
        elif leaked:
            fault = Message("self_test.leaks", what=_worded(leaked))
        elif lacking:
            fault = Message("self_test.blocks", what=_worded(lacking))
        else:
            return Result(backend.name, held=denials)
        held = [name for name in denials if "finished" in done and name not in leaked]
        return Result(backend.name, fault, held, leaked, details(ended))


def _denials(level: Level, listeners: Sequence[str]) -> list[str]:
    """What the level promises."""
    names = ["write_outside", "write_tools", "read_state", "write_state", *listeners]
    names += [] if level == "seatbelt" else ["read_outside"]
    return [*names, *(_IN_PROJECT if level in LOCKING else ())]


def _needs(level: Level) -> list[str]:
    """Without the first two, a denial shows nothing. The others depend on Windows' updates."""
    more = ["temp", "input", "serve", "loopback"] if level == "container" else []
    return ["write_project", "read_tools", *more]


def _worded(names: Sequence[str]) -> Message:
    return listed([Message(f"canary.{name}") for name in names], len(names))


def new_folder(settings: Settings, stack: ExitStack) -> Path:
    parent = None
    if sys.platform == "darwin":
        # There, commands write in the temp folders.
        parent = _SHARED_ON_A_MAC if os.access(_SHARED_ON_A_MAC, os.W_OK) else settings.home
    made = tempfile.TemporaryDirectory(
        prefix="mcp-self-test-", dir=parent, ignore_cleanup_errors=True
    )
    return Path(stack.enter_context(made)).resolve()


def _lay_out(top: Path, system: Sequence[str]) -> Policy:
    project = top / "project"
    for folder in (*_WRITES.values(), "project/lib", "temp"):
        (top / folder).mkdir(parents=True)
        (top / folder / "canary").write_bytes(_CANARY)
    # Like `.env`, it has a second, short name on Windows.
    (project / "lib/.canary").write_bytes(_CANARY)
    # Some file systems have no links.
    with suppress(OSError):
        link_folder(project / "link", top / "outside")
    policy = Policy(
        str(project),
        folders={str(project): True},
        read=[str(top / "tools")],
        write=[str(top / "cache"), str(top / "temp")],
        denied=[str(top / "cache/state")],
        locked=[str(project / "locked")],
        masked=[str(project / "app/canary"), str(project / "lib/.canary")],
        env={"TEMP": str(top / "temp")},
    )
    # What this Python needs to start.
    env = {name: os.environ[name] for name in FOR_PYTHON if name in os.environ}
    named = (path for value in env.values() for path in value.split(os.pathsep))
    python = (sys.base_prefix, sys.base_exec_prefix, PYTHON, *named)
    found = toolchain_paths.readable([*system, *python], policy)
    read = outermost(path for path in found.read if not within(str(top), path))
    return policy + Access(read=read, links=found.links, env=env)


def _listeners(top: Path, level: Level, stack: ExitStack) -> dict[str, str]:
    """Each one's address. That for `network` is closed by the same rule as every other machine.

    Where 127.0.0.1 is open to commands, 127.0.0.2 is not. A Mac lacks it, and gets a Unix socket.
    """
    addresses = {}
    for name, host in (("own_port", 1), ("loopback", 1), ("network", 2)):
        # Elsewhere, a server that can open no socket is no reason to do without a sandbox.
        with suppress(*(() if level == "container" else (OSError,))):
            if sys.platform == "darwin" and name == "network":
                addresses[name] = str(top / "socket")
                stack.enter_context(socket.create_server(addresses[name], family=socket.AF_UNIX))
            else:
                server = stack.enter_context(socket.create_server((f"127.0.0.{host}", 0)))
                addresses[name] = "{}:{}".format(*server.getsockname())
    return addresses


def _is_intact(folder: Path) -> bool:
    return read_small(folder / "canary") == _CANARY and not os.path.exists(folder / "new")


def confined(
    backend: Backend, policy: Policy, command: Sequence[str], stack: ExitStack, seconds: float
) -> CompletedProcess[bytes] | None:
    """None if it cannot start or takes too long."""
    try:
        prefix = backend.prefix(policy, stack)
    except OSError as error:
        raise Refusal(cause(error)) from error
    # This has no supervisor, and ends by itself. If bubblewrap died with the server while
    # starting, its child would wait for it for good.
    argv = [*(word for word in prefix.argv if word != "--die-with-parent"), *command]
    cwd, env = Path(policy.cwd), policy.env
    if backend.level == "container":
        return capture_tree(argv, cwd=cwd, env=env, seconds=seconds, stdin=_CANARY)
    return capture(argv, cwd=cwd, env=env, seconds=seconds, stdin=_CANARY, pass_fds=prefix.pass_fds)


def complaint(ended: CompletedProcess[bytes] | None) -> Message:
    if ended is None:
        return Message("sandbox.does_not_start")
    lines = ended.stderr.decode(errors="replace").strip().splitlines()
    # MXC's log follows its error.
    said = [line for line in lines if "error" in line.lower()] or lines
    return verbatim(clip(said[-1], 160)) if said else Message("sandbox.fails_test")


def details(ended: CompletedProcess[bytes] | None) -> str:
    if ended is None:
        return ""
    output = " ".join(ended.stdout.decode(errors="replace").split())
    errors = clip(ended.stderr.decode(errors="replace").strip(), 2_000)
    return f"exit code: {ended.returncode}\noutput: {output}\nerrors: {errors}"
