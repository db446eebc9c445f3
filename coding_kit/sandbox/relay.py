"""Carry TCP connections from listening sockets to wherever a function connects."""

import selectors
import socket
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

# For the whole server. Each takes two descriptors, of which a process often has only 1,024.
MOST_CONNECTIONS = 200
_slots = threading.BoundedSemaphore(MOST_CONNECTIONS)
CHUNK = 1 << 18


class Listening:
    """Serves each connection in a thread. It owns the listeners."""

    def __init__(self, listeners: list[socket.socket]) -> None:
        self._open = set[socket.socket]()
        self._is_closed = False
        self._lock = threading.Lock()
        # Only Linux wakes a thread that accepts when its listener is shut down.
        self._alarm, woken = socket.socketpair()
        self._acceptor = started(self._accept, woken, *listeners)

    def close(self) -> None:
        """Free the port, and end every connection."""
        with self._lock:
            self._is_closed = True
            # This wakes the threads, each of which closes its own sockets.
            shut_down((self._alarm, *self._open))
        self._alarm.close()
        self._acceptor.join()

    def serve(self, client: socket.socket) -> None:
        raise NotImplementedError

    @contextmanager
    def holding(self, end: socket.socket) -> Iterator[socket.socket]:
        """Until the block ends, or `close` is called."""
        try:
            with self._lock:
                if self._is_closed:
                    raise ConnectionAbortedError
                self._open.add(end)
            end.setblocking(True)
            # One of a pair has no such option.
            with suppress(OSError):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            yield end
        finally:
            with self._lock:
                self._open.discard(end)
                end.close()

    def _accept(self, woken: socket.socket, *listeners: socket.socket) -> None:
        with selectors.DefaultSelector() as selector:
            for one in (woken, *listeners):
                one.setblocking(False)
                selector.register(one, selectors.EVENT_READ, one)
            while (ready := selector.select()) and not self._is_closed:
                try:
                    client, _ = ready[0][0].data.accept()
                except OSError:
                    # Out of descriptors, perhaps.
                    time.sleep(0.1)
                    continue
                if _slots.acquire(blocking=False):
                    started(self._take, client)
                else:
                    client.close()
        for one in (woken, *listeners):
            one.close()

    def _take(self, client: socket.socket) -> None:
        try:
            with suppress(OSError), self.holding(client):
                self.serve(client)
        finally:
            _slots.release()


class Relay(Listening):
    def __init__(
        self, listeners: list[socket.socket], connect: Callable[[], socket.socket]
    ) -> None:
        """`connect` raises OSError to turn a connection away."""
        self._connect = connect
        super().__init__(listeners)

    def serve(self, client: socket.socket) -> None:
        with self.holding(self._connect()) as target:
            join(client, target)


def join(client: socket.socket, target: socket.socket) -> None:
    """Until both have no more to say."""
    answers = started(copy, target, client)
    copy(client, target)
    answers.join()


def copy(source: socket.socket, target: socket.socket) -> None:
    try:
        while data := source.recv(CHUNK):
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)
    except OSError:
        shut_down((source, target))


def shut_down(sockets: Iterable[socket.socket]) -> None:
    for one in sockets:
        with suppress(OSError):
            one.shutdown(socket.SHUT_RDWR)


def started(work: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, name="relay", daemon=True)
    thread.start()
    return thread
