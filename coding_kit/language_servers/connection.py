"""A language server's process, and the JSON messages that pass over its pipes."""

import json
import os
import queue
import re
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from typing import Any, BinaryIO

from coding_kit.base.messages import Message
from coding_kit.base.replies import clip
from coding_kit.processes.trees import Spawner
from coding_kit.sandbox.sandbox import Launch

Json = dict[str, Any]

_MESSAGE_BYTES = 200_000_000
_END_SECONDS = 10


class Unavailable(Exception):
    """No answer can be had from a language server. It is raised with the Message that says why."""

    def __str__(self) -> str:
        """For a note in brackets, which has no full stop."""
        return super().__str__().removesuffix(".")


class Ended(Unavailable):
    pass


class Slow(Unavailable):
    pass


class Declined(Unavailable):
    """The server answered with an error."""


class Connection:
    """One thread writes and one reads, so that a stuck server never holds a call past its time."""

    def __init__(
        self, name: str, launch: Launch, env: dict[str, str], resources: ExitStack
    ) -> None:
        """Once it has started, it takes over `resources`."""
        self.name = name
        self.has_ended = False
        self._changed = threading.Condition()
        self._outgoing: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        spawner = resources.enter_context(closing(Spawner()))
        self._errors = resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._last_words = ""
        self._closing = threading.Lock()
        (their_input, self._input), (self._output, their_output) = os.pipe(), os.pipe()
        descriptors = {0: their_input, 1: their_output, 2: self._errors.fileno()}
        descriptors |= {each: each for each in launch.prefix.pass_fds}
        try:
            self._tree = spawner.start(launch.argv, launch.scan.request.cwd, env, descriptors)
        except BaseException:
            os.close(self._input)
            os.close(self._output)
            raise
        finally:
            os.close(their_input)
            os.close(their_output)
        self._resources = resources.pop_all()
        threading.Thread(target=self._write, daemon=True).start()

    def listen(self, receive: Callable[[Json], None]) -> None:
        """Hand every message to `receive`, on the reading thread."""
        threading.Thread(target=self._read, args=(receive,), daemon=True).start()

    def send(self, data: bytes) -> None:
        self._outgoing.put(data)

    def wait_for(self, condition: Callable[[], object], deadline: float) -> None:
        """Wait until the messages that were received make the condition true."""
        with self._changed:
            self._changed.wait_for(
                lambda: condition() or self.has_ended, deadline - time.monotonic()
            )
            if condition():
                return
        if not self.has_ended:
            raise Slow(Message("language_server.slow", server=self.name))
        self.close()
        if said := self._last_words:
            raise Ended(Message("language_server.last_words", server=self.name, said=said))
        raise Ended(Message("language_server.ended", server=self.name))

    def close(self) -> None:
        """End the process and all that it started. It only reads, so nothing can be lost."""
        with self._closing:
            if self._errors.closed:
                return
            self._tree.end()
            self._outgoing.put(b"")
            self._tree.wait(_END_SECONDS)
            with self._resources, self._errors as errors:
                errors.seek(max(0, errors.seek(0, os.SEEK_END) - 2_000))
                self._last_words = _telling_line(errors.read().decode("utf-8", "replace"))

    def _write(self) -> None:
        with suppress(OSError), open(self._input, "wb") as pipe:
            while data := self._outgoing.get():
                pipe.write(data)
                pipe.flush()

    def _read(self, receive: Callable[[Json], None]) -> None:
        try:
            # What cannot be understood ends the connection, and the next call starts another.
            with (
                suppress(OSError, ValueError, LookupError, TypeError),
                open(self._output, "rb") as pipe,
            ):
                while body := _next_body(pipe):
                    message = json.loads(body)
                    with self._changed:
                        receive(message)
                        self._changed.notify_all()
        finally:
            with self._changed:
                self.has_ended = True
                self._changed.notify_all()


def _next_body(pipe: BinaryIO) -> bytes:
    length = 0
    while line := pipe.readline(1_000):
        if line.lower().startswith(b"content-length:"):
            length = int(line.partition(b":")[2])
        elif length and not line.strip():
            return pipe.read(length) if 0 < length <= _MESSAGE_BYTES else b""
    return b""


def _telling_line(output: str) -> str:
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    errors = [line for line in lines if re.search(r"(?i)(error|exception).*[^:]$", line)]
    return clip((errors[:1] or lines[-1:] or [""])[0], 200).rstrip(".")
