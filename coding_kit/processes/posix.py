"""Process trees on Linux and macOS, each under a supervisor process."""

import errno
import marshal
import os
import selectors
import signal
import socket
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from coding_kit.processes import supervisor
from coding_kit.processes.bounds import Meter
from coding_kit.processes.launchers import FOR_PYTHON, PYTHON, place_and_variables

assert sys.platform != "win32"


class _Supervisor:
    def __init__(self, env: Mapping[str, str]) -> None:
        self.channel, theirs = socket.socketpair()
        with theirs:
            # In a session of its own it outlasts a kill of the server's group, and has no terminal.
            self.process = subprocess.Popen(
                [PYTHON, "-I", "-S", supervisor.__file__],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                cwd="/",
                env={name: env[name] for name in FOR_PYTHON if name in env},
                start_new_session=True,
            )

    def answer(self) -> int | None:
        with suppress(EOFError, ConnectionError):
            data = supervisor.receive(self.channel, supervisor.NUMBER.size)
            return int(supervisor.NUMBER.unpack(data)[0])
        return None

    def close(self) -> None:
        self.channel.close()
        self.process.wait()


class Spawner:
    """Starts process trees. It reuses supervisors: a new one costs as much as `git status`."""

    def __init__(self) -> None:
        self._idle: deque[_Supervisor] = deque()

    def start(
        self, argv: Sequence[str], cwd: Path, env: Mapping[str, str], descriptors: Mapping[int, int]
    ) -> "ProcessTree":
        """Run the program at the absolute path `argv[0]`.

        `descriptors` are ours, by the numbers that it gets them as. Without 0 it has no input.
        """
        if any("\0" in text for text in (*argv, *env.values())):
            raise OSError(errno.EINVAL, "an argument holds a NUL character")
        cwd, env = place_and_variables(argv, cwd, env)
        words = [os.fsencode(argument) for argument in argv]
        variables = {os.fsencode(name): os.fsencode(value) for name, value in env.items()}
        chosen = self._take() or _Supervisor(env)
        try:
            with open(os.devnull, "rb") as nothing:
                given = {0: nothing.fileno(), **descriptors}
                request = marshal.dumps((words, os.fsencode(cwd), variables, [*given]))
                size = supervisor.NUMBER.pack(len(request))
                socket.send_fds(chosen.channel, [size], [*given.values()])
                chosen.channel.sendall(request)
                # On macOS a descriptor must stay open until it has been received.
                pid = chosen.answer() or -errno.ECHILD
            if pid < 0:
                raise OSError(-pid, os.strerror(-pid))
        except BaseException:
            chosen.close()
            raise
        return ProcessTree(self._idle, chosen, pid)

    def close(self) -> None:
        while idle := self._take():
            idle.close()

    def _take(self) -> _Supervisor | None:
        with suppress(IndexError):
            while (idle := self._idle.pop()).process.poll() is not None:
                idle.close()
            return idle
        return None


class ProcessTree:
    """One thread waits for it until it has ended; any thread may end it."""

    def __init__(self, idle: deque[_Supervisor], its_supervisor: _Supervisor, pid: int) -> None:
        self._idle, self._supervisor, self._pid = idle, its_supervisor, pid
        # The process at its top.
        self.top = its_supervisor.process.pid
        self._lock = threading.Lock()
        self._holds_supervisor = True
        self._reusable = True

    def end(self) -> None:
        with self._lock, suppress(OSError):
            if self._holds_supervisor:
                self._reusable = False
                self._supervisor.channel.shutdown(socket.SHUT_WR)

    def kill(self) -> None:
        """End its process group, and so a whole sandbox, with no time to clean up."""
        with self._lock, suppress(OSError):
            if self._holds_supervisor:
                os.killpg(self._pid, signal.SIGKILL)

    def meter(self) -> Meter:
        if sys.platform == "linux":
            from coding_kit.processes.meter_linux import Meter
        else:
            from coding_kit.processes.meter_macos import Meter
        return Meter(self.top)

    def wait(self, seconds: float) -> int | None:
        """The exit code, negated for a signal, once no process of the tree is left."""
        with selectors.DefaultSelector() as selector:
            selector.register(self._supervisor.channel, selectors.EVENT_READ)
            if not selector.select(seconds):
                return None
        code = self._supervisor.answer()
        if code is None:
            # Something killed the supervisor; the process group is all that can still be reached.
            self.kill()
        with self._lock:
            self._holds_supervisor = False
        if self._reusable and code is not None:
            self._idle.append(self._supervisor)
        else:
            self._supervisor.close()
        return -signal.SIGKILL if code is None else code
