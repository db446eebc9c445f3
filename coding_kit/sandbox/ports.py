"""Which ports cross the edge of a command that has a loopback of its own.

Out go the ports that a job listens on: to the host's loopback, and into the server's other
commands. In come those, the ports that the owner granted, and an install's registries. Each keeps
its number. One more port leads to the command's proxy.
"""

import os
import socket
import threading
import time
from collections.abc import Callable, Collection
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial

from coding_kit.base import own_ports
from coding_kit.base.errors import cause
from coding_kit.base.hosts import PROXY_PORTS
from coding_kit.base.settings import between_calls
from coding_kit.sandbox.loopbacks import CommandLoopback, Loopback
from coding_kit.sandbox.network import Network
from coding_kit.sandbox.policy import Prefix
from coding_kit.sandbox.relay import Listening, Relay
from coding_kit.workspace.project import Project

MOST_PER_JOB = 20
_LOOK_SECONDS = 0.5
# While a server reloads, its port stays open on the host.
_RELOAD_SECONDS = 10.0
_START_POLL_SECONDS = 0.001
_HOST = Loopback()


@dataclass
class _Served:
    relay: Relay
    # When it was last seen to listen.
    seen: float
    # Why the owner's browser cannot use the port's own number, if so.
    note: str


class Ports:
    """One server's. A change to any command's ports happens under the one lock."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self.commands: list[CommandPorts] = []
        self.lock = threading.RLock()

    def reachable(self, own: Collection[int] = ()) -> dict[int, Loopback]:
        """Each port that commands can reach, or one command as its `own`, and where it leads."""
        settings = between_calls(self._project.settings)
        # Only at the level `full`: Landlock would open such a port on every host.
        granted = {*settings.grants.ports, *own}
        if granted:
            # While nothing listens there, a command may as well use the number itself.
            granted = granted & _HOST.listening() - own_ports.in_use(settings.state_dir)
        return dict.fromkeys(granted, _HOST) | self.offered()

    def offered(self) -> dict[int, Loopback]:
        """Those that jobs listen on."""
        with self.lock:
            return {port: at for each in self.commands[::-1] for port, at in each.offered.items()}

    def connect(self, port: int, own: Collection[int]) -> socket.socket:
        """Decided anew for each connection: a grant may be gone, or a panel on that port."""
        with self.lock:
            target = self.reachable(own).get(port)
        if target is None:
            raise ConnectionRefusedError
        return target.connect(port)


class CommandPorts:
    """Of a new command. If it can reach any, it waits at `start_after` until they are let in."""

    def __init__(self, ports: Ports, network: Network | None, resources: ExitStack) -> None:
        self._network, self._own = network, network.local_ports if network else frozenset()
        self._ports, self._prefix, self._is_job = ports, Prefix(), False
        # The ports that other commands can reach now.
        self.offered: dict[int, Loopback] = {}
        self._served: dict[int, _Served] = {}
        self._incoming: dict[int, Listening] = {}
        self._loopback: CommandLoopback | None = None
        self._left_out = 0
        with ports.lock:
            for other in ports.commands:
                other._look()
            self.reachable = frozenset(ports.reachable(self._own))
        self.proxy_port = min({*PROXY_PORTS} - self.reachable)
        self.reachable |= {self.proxy_port} if network else set()
        self.start_after: int | None = None
        self._held = resources.enter_context(ExitStack())
        if self.reachable:
            self.start_after, release = os.pipe()
            resources.callback(os.close, self.start_after)
            self._held.callback(os.close, release)

    def carry(self, prefix: Prefix, resources: ExitStack) -> Callable[[], list[str]]:
        """Until `resources` is closed. Gives what makes it a job, whose ports others can reach."""
        self._prefix, ended = prefix, threading.Event()
        watcher = threading.Thread(target=self._watch, args=(ended,), daemon=True)
        with self._ports.lock:
            self._ports.commands.append(self)
        watcher.start()
        resources.callback(self._end)
        resources.callback(watcher.join)
        resources.callback(ended.set)
        return self._open

    def _watch(self, ended: threading.Event) -> None:
        if self.reachable:
            with self._held:
                while not self._prefix.namespace() and not ended.wait(_START_POLL_SECONDS):
                    pass
                self._update()
        while not ended.wait(_LOOK_SECONDS):
            self._update()

    def _update(self) -> None:
        with self._ports.lock:
            self._look()
            self._let_in()

    def _open(self) -> list[str]:
        with self._ports.lock:
            self._is_job = self in self._ports.commands
            self._look()
            notes = [served.note for served in self._served.values() if served.note]
            if self._left_out:
                notes.append(f"Only {MOST_PER_JOB} ports of a job can be reached from outside it")
            return notes

    def _end(self) -> None:
        """At once, so that the next job finds the port free."""
        with self._ports.lock:
            self._ports.commands.remove(self)
            while self._served:
                self._served.popitem()[1].relay.close()
            while self._incoming:
                self._incoming.popitem()[1].close()
            if self._loopback:
                self._loopback.close()
            for other in self._ports.commands if self._is_job else ():
                other._let_in()

    def _look(self) -> None:
        """Open on the host what a job has begun to listen on, and close what it has given up."""
        loopback = self._found_loopback() if self._is_job else None
        if loopback is None:
            return
        now, listening = time.monotonic(), loopback.listening() - self._incoming.keys()
        for port, served in list(self._served.items()):
            if port in listening:
                served.seen = now
            elif now - served.seen > _RELOAD_SECONDS:
                self._served.pop(port).relay.close()
        new = sorted(listening - self._served.keys())
        for port in new[: MOST_PER_JOB - len(self._served)]:
            self._served[port] = _serve_on_host(loopback, port)
        self.offered = dict.fromkeys(listening & self._served.keys(), loopback)
        self._left_out = len(listening - self._served.keys())

    def _let_in(self) -> None:
        wanted = self._ports.reachable(self._own).keys() - self._served.keys()
        wanted |= {self.proxy_port} if self._network else set()
        for port in self._incoming.keys() - wanted:
            self._incoming.pop(port).close()
        for port in wanted - self._incoming.keys():
            # The command may be using that number itself.
            with suppress(OSError):
                if loopback := self._found_loopback():
                    self._incoming[port] = self._serve(port, loopback)

    def _serve(self, port: int, loopback: Loopback) -> Listening:
        if self._network and port == self.proxy_port:
            return self._network.proxy(loopback.listen(port), loopback)
        return Relay(loopback.listen(port), partial(self._ports.connect, port, self._own))

    def _found_loopback(self) -> CommandLoopback | None:
        """None before the sandbox has started, and once it has ended."""
        if self._loopback is None and (namespace := self._prefix.namespace()):
            with suppress(OSError):
                self._loopback = CommandLoopback(*namespace)
        return self._loopback


def _serve_on_host(loopback: CommandLoopback, port: int) -> _Served:
    note, listeners = "", []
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
    except OSError as error:
        note = f"The owner's browser cannot reach port {port}: {cause(error)}"
    return _Served(Relay(listeners, partial(loopback.connect, port)), time.monotonic(), note)
