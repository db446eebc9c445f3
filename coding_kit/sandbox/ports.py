"""Which ports cross the edge of a command that has a loopback of its own.

Out go the ports that a job listens on: to the host's loopback, and into the server's other
commands. In come those, and the ports that the owner granted. Each keeps its number.
"""

import os
import socket
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial

from coding_kit.base import own_ports
from coding_kit.base.errors import cause
from coding_kit.sandbox.loopbacks import CommandLoopback, Loopback
from coding_kit.sandbox.policy import Prefix
from coding_kit.sandbox.relay import Relay
from coding_kit.workspace.project import Project

MOST_PER_JOB = 20
_LOOK_SECONDS = 0.5
# While a server reloads, its port stays open on the host.
_RELOAD_SECONDS = 10.0
_START_POLL_SECONDS = 0.002
_HOST = Loopback()


@dataclass
class _Served:
    relay: Relay | None
    # When it was last seen to listen.
    seen: float
    # Why the owner's browser cannot use the port's own number, if so.
    note: str


@dataclass(frozen=True)
class Start:
    """The ports that a new command can reach. If there are any, it waits until they are let in."""

    reachable: frozenset[int]
    # A pipe's one end, and what closes the other.
    start_after: int | None
    held: ExitStack


class Ports:
    """One server's. A change to any command's ports happens under the one lock."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._commands: list[_Command] = []
        self._lock = threading.RLock()

    def begin(self, resources: ExitStack) -> Start:
        with self._lock:
            for other in self._commands:
                other.look()
            reachable = frozenset(self._reachable())
        held, start_after = resources.enter_context(ExitStack()), None
        if reachable:
            start_after, release = os.pipe()
            resources.callback(os.close, start_after)
            held.callback(os.close, release)
        return Start(reachable, start_after, held)

    def carry(self, start: Start, prefix: Prefix, resources: ExitStack) -> Callable[[], list[str]]:
        """Until `resources` is closed. Gives what makes it a job, whose ports others can reach."""
        command, ended = _Command(prefix.namespace), threading.Event()
        watcher = threading.Thread(target=self._watch, args=(command, ended, start), daemon=True)
        with self._lock:
            self._commands.append(command)
        watcher.start()
        resources.callback(self._end, command)
        resources.callback(watcher.join)
        resources.callback(ended.set)
        return partial(self._open_ports, command)

    def _watch(self, command: "_Command", ended: threading.Event, start: Start) -> None:
        if start.reachable:
            with start.held:
                while not command.namespace() and not ended.wait(_START_POLL_SECONDS):
                    pass
                self._update(command)
        while not ended.wait(_LOOK_SECONDS):
            self._update(command)

    def _update(self, command: "_Command") -> None:
        with self._lock:
            command.look()
            command.let_in(self._reachable(), self._connect)

    def _open_ports(self, command: "_Command") -> list[str]:
        with self._lock:
            command.is_job = command in self._commands
            command.look()
            return command.notes()

    def _end(self, command: "_Command") -> None:
        """At once, so that the next job finds the port free."""
        with self._lock:
            self._commands.remove(command)
            command.close()
            for other in self._commands if command.is_job else ():
                other.let_in(self._reachable(), self._connect)

    def _reachable(self) -> dict[int, Loopback]:
        """Each port that commands can reach, and where it leads."""
        settings = self._project.settings
        granted = set(settings.grants.ports)
        if granted:
            # While nothing listens there, a command may as well use the number itself.
            granted = granted & _HOST.listening() - own_ports.in_use(settings.state_dir)
        reachable = dict.fromkeys(granted, _HOST)
        for command in reversed(self._commands):
            reachable |= command.offered
        return reachable

    def _connect(self, port: int) -> socket.socket:
        """Decided anew for each connection: a grant may be gone, or a panel on that port."""
        with self._lock:
            target = self._reachable().get(port)
        if target is None:
            raise ConnectionRefusedError
        return target.connect(port)


class _Command:
    def __init__(self, namespace: Callable[[], tuple[int, int] | None]) -> None:
        self.namespace = namespace
        self.is_job = False
        # The ports that other commands can reach now.
        self.offered: dict[int, Loopback] = {}
        self._served: dict[int, _Served] = {}
        self._let_in: dict[int, Relay] = {}
        self._loopback: CommandLoopback | None = None
        self._left_out = 0

    def look(self) -> None:
        """Open on the host what a job has begun to listen on, and close what it has given up."""
        loopback = self._found_loopback() if self.is_job else None
        if loopback is None:
            return
        now, listening = time.monotonic(), loopback.listening() - self._let_in.keys()
        for port, served in list(self._served.items()):
            if port in listening:
                served.seen = now
            elif now - served.seen > _RELOAD_SECONDS:
                self._withdraw(port)
        new = sorted(listening - self._served.keys())
        for port in new[: MOST_PER_JOB - len(self._served)]:
            self._served[port] = _serve_on_host(loopback, port)
        self.offered = dict.fromkeys(listening & self._served.keys(), loopback)
        self._left_out = len(listening - self._served.keys())

    def let_in(
        self, reachable: dict[int, Loopback], connect: Callable[[int], socket.socket]
    ) -> None:
        wanted = reachable.keys() - self._served.keys()
        for port in self._let_in.keys() - wanted:
            self._let_in.pop(port).close()
        for port in wanted - self._let_in.keys():
            # The command may be using that number itself.
            with suppress(OSError):
                if loopback := self._found_loopback():
                    self._let_in[port] = Relay(loopback.listen(port), partial(connect, port))

    def notes(self) -> list[str]:
        notes = [served.note for served in self._served.values() if served.note]
        if self._left_out:
            notes.append(f"Only {MOST_PER_JOB} ports of a job can be reached from outside it")
        return notes

    def close(self) -> None:
        for port in list(self._served):
            self._withdraw(port)
        while self._let_in:
            self._let_in.popitem()[1].close()
        if self._loopback:
            self._loopback.close()

    def _withdraw(self, port: int) -> None:
        if relay := self._served.pop(port).relay:
            relay.close()

    def _found_loopback(self) -> CommandLoopback | None:
        """None before the sandbox has started, and once it has ended."""
        if self._loopback is None and (namespace := self.namespace()):
            with suppress(OSError):
                self._loopback = CommandLoopback(*namespace)
        return self._loopback


def _serve_on_host(loopback: CommandLoopback, port: int) -> _Served:
    note, relay = "", None
    try:
        loopback.enter()
        try:
            listeners = _HOST.listen(port)
        except OSError:
            listeners = _HOST.listen(0)
            note = (
                f"Port {port} is taken on the owner's machine, so their browser finds this job at "
                f"http://127.0.0.1:{listeners[0].getsockname()[1]}. Commands use port {port}"
            )
        relay = Relay(listeners, partial(loopback.connect, port))
    except OSError as error:
        note = f"The owner's browser cannot reach port {port}: {cause(error)}"
    return _Served(relay, time.monotonic(), note)
