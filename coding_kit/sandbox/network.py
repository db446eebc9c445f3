"""One command's way outside: what its proxy opens, and the record of what it reached."""

import random
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import partial

from coding_kit import grants
from coding_kit.base import hosts, own_ports
from coding_kit.base.errors import Refusal, cause, os_error
from coding_kit.base.messages import Message, listed
from coding_kit.base.settings import Settings, between_calls
from coding_kit.sandbox import dialling
from coding_kit.sandbox.loopbacks import Loopback
from coding_kit.sandbox.proxy import Proxy
from coding_kit.workspace.project import Project

_MOST_RECORDED = 200
_MOST_NAMED = _MOST_QUESTIONS = 3


def listener() -> socket.socket:
    """For a proxy on the host's loopback, where no other command is to reach it."""
    ports = random.sample(hosts.PROXY_PORTS, len(hosts.PROXY_PORTS))
    # Windows reserves whole ranges for itself.
    for port in ports if sys.platform == "darwin" else [*ports, 0]:
        with suppress(OSError):
            return socket.create_server(("127.0.0.1", port), backlog=socket.SOMAXCONN)
    raise os_error(Message("network.no_port"))


class Network:
    """Each connection is judged by the grants as they are then, so a job needs no restart."""

    def __init__(self, project: Project, *, is_online: bool, is_open: bool) -> None:
        """With `is_online`, every outside host is open to it, as to an install.

        With `is_open` it has the machine's whole network, and only the login relay dials here.
        """
        self._project, self._is_online, self._is_open = project, is_online, is_open
        # The registries that the owner's settings name, and the login relay.
        self.named = set[tuple[str, int]]()
        self.through = hosts.UNNAMED
        # Why no host is open to it.
        self.obstacle: Refusal | None = None
        # Asks the owner to lift a refusal, and gives whether it was lifted.
        self.ask: Callable[[Refusal], bool] = lambda _: False
        # Whether a connection waits for the answer. If not, the owner is asked after a failure.
        self.waits = False
        self._reached: dict[str, None] = {}
        self._refused: dict[str, Refusal] = {}
        self._failed: dict[str, Message] = {}
        self._told: dict[str, str] = {}
        self._asking, self._questions_left = threading.Lock(), _MOST_QUESTIONS

    @property
    def has_record(self) -> bool:
        """Whether a connection was seen to fail."""
        return bool(self._refused or self._failed)

    @property
    def reached(self) -> list[str]:
        return [*self._reached.copy()]

    @property
    def local_ports(self) -> frozenset[int]:
        """Of `named`, those on loopback, for which programs skip a proxy."""
        ports = {port for name, port in self.named if hosts.place_of(name) == "machine"}
        return frozenset(ports and ports - own_ports.in_use(self._project.settings.state_dir))

    def proxy(self, listeners: list[socket.socket], own: Loopback) -> Proxy:
        """In a command that has a loopback of its `own`."""
        return Proxy(listeners, partial(self._dial_or_own, own))

    def serve_on_host(self, resources: ExitStack) -> int:
        port: int = (made := listener()).getsockname()[1]
        resources.callback(Proxy([made], self._dial).close)
        return port

    def ask_for_refused(self) -> None:
        """The command has run, and may have done things, so a yes does not start it again."""
        # After a connection that gave up on its answer, this waits for that.
        with self._asking:
            wanting = [each for each in self._refused.copy().items() if _wants_host(each[1])]
            for host, refusal in [] if self.waits else wanting[:_MOST_QUESTIONS]:
                if not self.ask(refusal):
                    break
                self._refused[host] = Refusal.of("network.now_open", host=host)

    @property
    def _settings(self) -> Settings:
        return between_calls(self._project.settings)

    def _dial_or_own(self, own: Loopback, name: str, port: int) -> socket.socket:
        """Programs skip a proxy only for some spellings of loopback, and each for others."""
        if hosts.place_of(name) == "machine" and port not in self._settings.grants.ports:
            with suppress(OSError):
                return own.connect(port)
        return self._dial(name, port)

    def _dial(self, name: str, port: int) -> socket.socket:
        try:
            return self._recorded(name, port)
        except Refusal as refusal:
            if not (self.waits and _wants_host(refusal)):
                raise
            with self._asking:
                if grants.lacked_for(self._settings, name, port):
                    # After a no, this command asks no more.
                    left, self._questions_left = self._questions_left, 0
                    if not (left and self.ask(refusal)):
                        raise
                    self._questions_left = left - 1
                self._refused.pop(hosts.granting(name, port), None)
        return self._recorded(name, port)

    def _recorded(self, name: str, port: int) -> socket.socket:
        host, settings = hosts.granting(name, port), self._settings
        has_room = len(self._refused) + len(self._failed) < _MOST_RECORDED
        try:
            if self.obstacle:
                raise self.obstacle
            if self._is_open or (self._is_online and settings.grants.installs):
                is_named = self._is_open or (name, port) in self.named
                made = dialling.dial(settings, name, port, self.through, is_named=is_named)
            else:
                made = dialling.dial_granted(settings, name, port, self.through)
        except Refusal as refusal:
            self._refused |= {host: refusal} if has_room else {}
            raise
        except OSError as error:
            self._refused.pop(host, None)
            self._failed |= {host: cause(error)} if has_room else {}
            raise
        self._refused.pop(host, None)
        self._failed.pop(host, None)
        self._reached[host] = None
        return made

    def notes(self, *, failed: bool = False) -> Iterator[str]:
        """The hosts that were refused, each with its grant, which then waits."""
        refused = self._refused.copy()
        for refusal in [*dict.fromkeys(refused.values())][:_MOST_NAMED]:
            if (said := str(refusal)) not in self._told:
                self._told[said] = grants.offer(self._project, refusal.reason, refusal.wanted)
            yield self._told[said]
        if more := [*refused][_MOST_NAMED:]:
            yield str(Message("network.also_closed", hosts=listed(more)))
        for host, why in [*self._failed.copy().items()][:_MOST_NAMED] if failed else ():
            yield str(Message("network.failed", host=host, cause=why))


def _wants_host(refusal: Refusal) -> bool:
    return bool(refusal.wanted and refusal.wanted.kind == "host")
