"""What a page may connect to during one call, and the record of what it was refused."""

import socket
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from coding_kit.base import own_ports
from coding_kit.base.errors import Refusal
from coding_kit.base.grant import Grant
from coding_kit.base.messages import Message
from coding_kit.pages import addresses
from coding_kit.pages.files import Files
from coding_kit.processes.jobs import Job
from coding_kit.sandbox.dialling import dial_for_page
from coding_kit.sandbox.loopbacks import Loopback
from coding_kit.sandbox.sandbox import Sandbox
from coding_kit.workspace.project import Project

Endpoint = tuple[str, int]
Connect = Callable[[], socket.socket]

# A job of this age may yet begin to listen.
_STARTING_SECONDS = 15
_POLL_SECONDS = 0.1
_MOST_RECORDED = 100


class Reach:
    def __init__(self, project: Project, sandbox: Sandbox, jobs: Sequence[Job]) -> None:
        self._project, self._sandbox, self._jobs = project, sandbox, jobs
        # Only a page that is itself a file gets them.
        self.files: Files | None = None
        self.refused: dict[Endpoint, Refusal] = {}
        self.unreachable: dict[Endpoint, OSError] = {}
        self._routes: dict[int, Connect] = {}
        self._dialled: list[socket.socket] = []
        self._is_closed = False

    def dial(self, host: str, port: int) -> socket.socket:
        try:
            if self.files and (host, port) == (addresses.FILES_HOST, 80):
                connection = self.files.connect()
            elif addresses.is_loopback(host):
                connection = self._route(port)()
            else:
                connection = dial_for_page(self._project.settings, self._sandbox.level, host, port)
        except Refusal as refusal:
            if len(self.refused) < _MOST_RECORDED:
                self.refused[host, port] = refusal
            raise
        except OSError as error:
            if len(self.unreachable) < _MOST_RECORDED:
                self.unreachable[host, port] = error
            raise
        self._dialled.append(connection)
        if self._is_closed:
            connection.close()
            raise ConnectionAbortedError
        return connection

    def close(self) -> None:
        """So that the next call is judged anew."""
        self._is_closed = True
        for connection in self._dialled:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def await_port(self, port: int | None, or_else: int = 0) -> int:
        """The port, once it is open. None is `or_else` if a job has it, or else their only one."""
        while True:
            served = self._of_jobs()
            if port is None and (or_else in served or len(served) == 1):
                return or_else if or_else in served else next(iter(served))
            if port in served or port in self._project.settings.grants.ports:
                self._routes |= served
                break
            starts = (job.created for job in self._jobs if not job.finished)
            if time.time() > max(starts, default=0) + _STARTING_SECONDS or (served and not port):
                break
            time.sleep(_POLL_SECONDS)
        if port is None:
            raise Refusal.of("page.which_port", ports=[*map(str, sorted(served))] or ["-"])
        self._route(port)
        return port

    def _route(self, port: int) -> Connect:
        if port not in self._routes:
            settings, served = self._project.settings, self._of_jobs()
            if port in served:
                self._routes |= served
            elif port in own_ports.in_use(settings.state_dir):
                raise Refusal.of("page.own_port", port=port)
            elif port in settings.grants.ports:
                self._routes[port] = partial(Loopback().connect, port)
            else:
                ports = [*map(str, sorted(served))]
                why = Message("page.no_job", port=port)
                if served:
                    why = Message("page.other_port", port=port, ports=ports)
                raise Refusal(why, wanted=Grant("port", str(port)))
        return self._routes[port]

    def _of_jobs(self) -> dict[int, Connect]:
        routes: dict[int, Connect] = {
            port: partial(loopback.connect, port)
            for port, loopback in self._sandbox.ports.offered().items()
        }
        for job in self._jobs if not routes else ():
            routes |= {port: partial(_connect, at, port) for port, at in job.listening().items()}
        return routes


def _connect(address: str, port: int) -> socket.socket:
    """Another program may have the same port on the other family's loopback."""
    return socket.create_connection(
        ({"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address, address), port)
    )
