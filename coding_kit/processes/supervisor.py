"""The parent of every command on POSIX: a script that runs one at a time and leaves no survivor.

Its standard input is a socket to the server. End of input, whether the server asked for a stop or
was killed, ends the command's whole tree. It runs under `python -I -S`, so it imports only the
standard library.
"""

import marshal
import os
import select
import signal
import socket
import struct
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

assert sys.platform != "win32"

# A request is its length, then marshalled (argv, cwd, env, descriptor numbers), with descriptors.
# It gets two answers: the pid or a negated errno, then the exit code, negated for a signal.
NUMBER = struct.Struct("q")
MOST_DESCRIPTORS = 250
# Where orphans are not adopted, this variable holds the supervisor's pid, a dash and a random word.
MARK = "MCP_COMMAND_TREE"

# Time for git to remove its lock file, or a formatter to finish a write.
_GRACE_SECONDS = 1.0
# A process in uninterruptible sleep, or one that became another user's, cannot be ended.
_GIVE_UP_SECONDS = 5.0
_PR_SET_CHILD_SUBREAPER = 36


def receive(channel: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (piece := channel.recv(size - len(data))):
            raise EOFError
        data += piece
    return data


def adopt_orphans() -> bool:
    """Have Linux make this process the parent of any descendant that loses its own."""
    if sys.platform != "linux":
        return False
    try:
        import ctypes
    except ImportError:
        return False
    arguments = map(ctypes.c_ulong, (1, 0, 0, 0))
    return bool(ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *arguments) == 0)


def _below(parents: dict[int, int], roots: set[int]) -> set[int]:
    found = set(roots)
    while more := {pid for pid, parent in parents.items() if parent in found} - found:
        found |= more
    return found


def _descendants() -> dict[int, bytes]:
    """Each descendant's name, from /proc."""
    parents, names = {}, {}
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with suppress(OSError, IndexError), open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
            name, _, rest = file.read(512).partition(b"(")[2].rpartition(b")")
            parents[pid], names[pid] = int(rest.split()[1]), name
    return {pid: names[pid] for pid in _below(parents, {os.getpid()}) - {os.getpid()}}


def _marked(group: int, mark: bytes) -> dict[int, bytes]:
    """Where orphans are not adopted: the group, all that inherited the mark, and their children."""
    import subprocess

    with_environment = "-axwwE" if sys.platform == "darwin" else "axwwe"
    command = ["/bin/ps", with_environment, "-o", "pid=,ppid=,pgid=,stat=,command="]
    parents, roots = {}, set()
    with suppress(OSError, subprocess.SubprocessError):
        for row in subprocess.run(command, capture_output=True, timeout=5).stdout.split(b"\n"):
            with suppress(ValueError):
                pid, parent, its_group, state, rest = row.split(None, 4)
                if not state.startswith(b"Z"):
                    parents[int(pid)] = int(parent)
                    if int(its_group) == group or mark in rest:
                        roots.add(int(pid))
    return dict.fromkeys(_below(parents, roots), b"")


class Supervisor:
    def __init__(self, channel: socket.socket, adopts: bool) -> None:
        self._channel, self._adopts = channel, adopts
        self._root, self._mark = 0, b""
        self._code: int | None = None
        self._signals, writer = os.pipe()
        os.set_blocking(writer, False)
        signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda *_: channel.shutdown(socket.SHUT_RD))

    def serve(self) -> None:
        while True:
            first, descriptors, _, _ = socket.recv_fds(self._channel, 1, MOST_DESCRIPTORS)
            (size,) = NUMBER.unpack(first + receive(self._channel, NUMBER.size - len(first)))
            request = marshal.loads(receive(self._channel, size))
            try:
                self._spawn(descriptors, *request)
            except OSError as error:
                self._channel.sendall(NUMBER.pack(-(error.errno or 1)))
                continue
            try:
                self._channel.sendall(NUMBER.pack(self._root))
                while self._code is None and not self._pause(None, self._channel):
                    self._reap()
            finally:
                emptied = self._end_tree()
            code = -signal.SIGKILL if self._code is None else self._code
            self._channel.sendall(NUMBER.pack(code))
            if not emptied:
                return

    def _spawn(
        self,
        descriptors: Sequence[int],
        argv: list[bytes],
        cwd: bytes,
        env: dict[bytes, bytes],
        numbers: list[int],
    ) -> None:
        import fcntl

        self._code, self._mark = None, f"{os.getpid()}-{os.urandom(8).hex()}".encode()
        # Above every target number, so that no dup2 overwrites the source of a later one.
        floor, sources = max(*numbers, *descriptors) + 1, []
        try:
            for descriptor in descriptors:
                sources.append(fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, floor))
                os.set_inheritable(descriptor, False)
            os.chdir(cwd)
            pairs = zip(sources, numbers, strict=True)
            self._root = os.posix_spawn(
                argv[0],
                argv,
                env if self._adopts else {**env, MARK.encode(): self._mark},
                file_actions=[(os.POSIX_SPAWN_DUP2, *pair) for pair in pairs],
                setpgroup=0,
                setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),
            )
        finally:
            os.chdir("/")
            for descriptor in (*descriptors, *sources):
                os.close(descriptor)

    def _pause(self, seconds: float | None, *channels: socket.socket) -> bool:
        """Sleep until a signal comes or a channel ends, and say whether one ended."""
        watched = [self._signals, *(channel.fileno() for channel in channels)]
        ready = select.select(watched, [], [], seconds)[0]
        if self._signals in ready:
            os.read(self._signals, 4096)
        return self._channel.fileno() in ready

    def _reap(self) -> bool:
        """Collect the children that have exited, and say whether any is left."""
        try:
            while (exited := os.waitpid(-1, os.WNOHANG))[0]:
                if exited[0] == self._root:
                    self._code = os.waitstatus_to_exitcode(exited[1])
        except ChildProcessError:
            return False
        return True

    def _survivors(self) -> dict[int, bytes]:
        has_children = self._reap()
        if self._adopts and not has_children:
            return {}
        found = _descendants() if self._adopts else _marked(self._root, self._mark)
        return found if self._code is not None else {self._root: b"", **found}

    def _end_tree(self) -> bool:
        if self._code is not None and self._reap():
            # bubblewrap's own first process follows the command within a moment.
            self._pause(0.01)
        began = time.monotonic()
        asked: set[int] = set()
        while (survivors := self._survivors()) or self._reap():
            waited = time.monotonic() - began
            if waited > _GIVE_UP_SECONDS:
                return False
            if waited > _GRACE_SECONDS:
                _send(os.killpg, self._root, signal.SIGKILL)
            for pid, name in survivors.items():
                if waited > _GRACE_SECONDS:
                    _send(os.kill, pid, signal.SIGKILL)
                # When bubblewrap ends, all inside it is killed with no time to clean up.
                elif pid not in asked and name != b"bwrap":
                    _send(os.kill, pid, signal.SIGTERM)
                    asked.add(pid)
            self._pause(0.05)
        return True


def _send(kill: Callable[[int, int], None], target: int, number: int) -> None:
    with suppress(OSError):
        kill(target, number)


if __name__ == "__main__":
    with suppress(EOFError, ConnectionError):
        Supervisor(socket.socket(fileno=0), adopt_orphans()).serve()
