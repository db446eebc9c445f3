"""The host's loopback and each command's own, on Linux: what listens there, and sockets on it."""

import atexit
import errno
import os
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress
from pathlib import Path

from coding_kit.sandbox.landlock import PYTHON

_SOCKET_MAKER = Path(__file__).with_name("socket_maker.py").read_text(encoding="utf-8")
_ADDRESSES = {socket.AF_INET: "127.0.0.1", socket.AF_INET6: "::1"}
# As /proc spells 0.0.0.0, 127.0.0.1, ::, ::1 and ::ffff:127.0.0.1.
_REACHED = ("0" * 8, "0100007F", "0" * 32, "0" * 24 + "01000000", "0" * 16 + "FFFF00000100007F")
_LISTENING = "0A"
_SECONDS = 30


class Loopback:
    """The host's."""

    _bound_to = _ADDRESSES

    def listening(self) -> set[int]:
        """Read from the kernel's table, so no server notices."""
        ports = set()
        for table in ("net/tcp", "net/tcp6"):
            with suppress(OSError), open(table, encoding="ascii", opener=self._open) as rows:
                rows.readline()
                for row in rows:
                    _, local, _, state = row.split()[:4]
                    # Listeners come first, and a busy machine has thousands of other rows.
                    if state != _LISTENING:
                        break
                    address, port = local.split(":")
                    if address in _REACHED:
                        ports.add(int(port, 16))
        return ports

    def connect(self, port: int) -> socket.socket:
        """By either family, since `localhost` is the one to some servers and the other to most."""
        for family, address in _ADDRESSES.items():
            with suppress(OSError), ExitStack() as failed:
                made = failed.enter_context(self._socket(family))
                made.settimeout(_SECONDS)
                made.connect((address, port))
                made.settimeout(None)
                failed.pop_all()
                return made
        raise ConnectionRefusedError

    def listen(self, port: int) -> list[socket.socket]:
        """On both families or neither, or `localhost` could lead to two different programs.

        Port 0 gives one listener, on a free port of 127.0.0.1.
        """
        listeners: list[socket.socket] = []
        with ExitStack() as failed:
            for family in _ADDRESSES if port else [socket.AF_INET]:
                try:
                    listeners.append(failed.enter_context(self._listener(family, port)))
                except OSError as error:
                    # IPv6 may be switched off.
                    if not listeners or error.errno == errno.EADDRINUSE:
                        raise
            failed.pop_all()
        return listeners

    def _listener(self, family: socket.AddressFamily, port: int) -> socket.socket:
        with ExitStack() as failed:
            made = failed.enter_context(self._socket(family))
            made.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            if family == socket.AF_INET6:
                made.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
            made.bind((self._bound_to[family], port))
            made.listen(socket.SOMAXCONN)
            failed.pop_all()
        return made

    def _socket(self, family: socket.AddressFamily) -> socket.socket:
        return socket.socket(family)

    def _open(self, name: str, flags: int) -> int:
        return os.open(f"/proc/self/{name}", flags)


class _Makers:
    """One process for the whole server, which ends with it."""

    def __init__(self) -> None:
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self._lock = threading.Lock()
        atexit.register(self._stop)

    def new(self, namespace: int) -> socket.socket:
        """The channel to a maker in that namespace, which ends when this is closed."""
        if sys.platform != "linux":
            raise NotImplementedError
        with self._lock:
            if not self._running or self._running[0].poll() is not None:
                self._stop()
                self._running = self._start()
            ours, theirs = socket.socketpair()
            with theirs:
                socket.send_fds(self._running[1], [b"n"], [namespace, theirs.fileno()])
        return ours

    def _start(self) -> tuple["subprocess.Popen[bytes]", socket.socket]:
        ours, theirs = socket.socketpair()
        with theirs:
            process = subprocess.Popen(
                [PYTHON, "-I", "-S", "-c", _SOCKET_MAKER],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env={name: os.environ[name] for name in os.environ.keys() & {"LD_LIBRARY_PATH"}},
                start_new_session=True,
            )
        return process, ours

    def _stop(self) -> None:
        if self._running:
            self._running[1].close()
            self._running[0].kill()
            self._running[0].wait()


_MAKERS = _Makers()


class CommandLoopback(Loopback):
    """Of the network namespace that a process is in. Any thread may use it."""

    # Any, as the namespace has no other interface, and its loopback may not be up yet.
    _bound_to = dict.fromkeys(_ADDRESSES, "")

    def __init__(self, pid: int, inode: int) -> None:
        self._maker: socket.socket | None = None
        self._is_closed = False
        self._lock = threading.Lock()
        with ExitStack() as stack:
            self._process = os.open(f"/proc/{pid}", os.O_RDONLY)
            stack.callback(os.close, self._process)
            self._namespace = os.open("ns/net", os.O_RDONLY, dir_fd=self._process)
            stack.callback(os.close, self._namespace)
            # If a process of the host has the id by now, its ports must not pass for a job's.
            if os.fstat(self._namespace).st_ino != inode:
                raise ProcessLookupError
            self._cleanup = stack.pop_all()

    def enter(self) -> None:
        """Raises OSError if this system does not let sockets be made there."""
        self._socket(socket.AF_INET).close()

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._cleanup.close()

    def _socket(self, family: socket.AddressFamily) -> socket.socket:
        if sys.platform != "linux":
            raise NotImplementedError
        with self._lock:
            if self._is_closed:
                raise ProcessLookupError
            self._maker = self._maker or self._cleanup.enter_context(_MAKERS.new(self._namespace))
            self._maker.sendall(bytes([family]))
            _, descriptors, _, _ = socket.recv_fds(self._maker, 1, 1)
        if not descriptors:
            raise OSError(errno.EAFNOSUPPORT, "the sandbox's network cannot be entered")
        os.set_inheritable(descriptors[0], False)
        return socket.socket(fileno=descriptors[0])

    def _open(self, name: str, flags: int) -> int:
        return os.open(name, flags, dir_fd=self._process)
