"""A helper program that stays up, and the messages that pass over a pair of pipes."""

import os
import queue
import re
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import BinaryIO

from coding_kit.base.replies import clip
from coding_kit.processes.trees import Spawner

_END_SECONDS = 10


class PipedProcess:
    """One thread writes and one reads, so that a stuck program never holds a call past its time."""

    def __init__(self, resources: ExitStack) -> None:
        """Once it has started, it takes over `resources`."""
        self.has_ended = False
        # After `close`: the line of its error output that tells most.
        self.last_words = ""
        self._resources = resources
        self._changed = threading.Condition()
        self._outgoing: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._closing = threading.Lock()
        (self.its_input, self._input), (self._output, self.its_output) = os.pipe(), os.pipe()
        # Until it starts. From then on the threads close ours.
        self._its_ends, self._our_ends = (resources.enter_context(ExitStack()) for _ in range(2))
        for its, ours in ((self.its_input, self._input), (self.its_output, self._output)):
            self._its_ends.callback(os.close, its)
            self._our_ends.callback(os.close, ours)

    def start(
        self, argv: Sequence[str], cwd: Path, env: Mapping[str, str], descriptors: Mapping[int, int]
    ) -> None:
        """`descriptors` holds `its_input` and `its_output`, by the numbers that it expects."""
        spawner = self._resources.enter_context(closing(Spawner()))
        self._errors = self._resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        with self._its_ends:
            others = dict.fromkeys((1, 2), self._errors.fileno())
            self.tree = spawner.start(argv, cwd, env, {**others, **descriptors})
        self._our_ends.pop_all()
        self._resources = self._resources.pop_all()
        threading.Thread(target=self._write, daemon=True).start()

    def read(self, take: Callable[[BinaryIO], bytes], receive: Callable[[bytes], None]) -> None:
        """On the reading thread, `receive` gets each message that `take` cuts from its output."""
        threading.Thread(target=self._read, args=(take, receive), daemon=True).start()

    def send(self, data: bytes) -> None:
        self._outgoing.put(data)

    def wait(self, condition: Callable[[], object], deadline: float) -> bool:
        """Whether the messages that were received made the condition true in time."""
        with self._changed:
            self._changed.wait_for(
                lambda: condition() or self.has_ended, deadline - time.monotonic()
            )
            return bool(condition())

    def close(self) -> None:
        """End the process and all that it started. It writes nothing that could be lost."""
        with self._closing:
            if self._errors.closed:
                return
            self.tree.end()
            self._outgoing.put(b"")
            self.tree.wait(_END_SECONDS)
            with self._resources, self._errors as errors:
                errors.seek(max(0, errors.seek(0, os.SEEK_END) - 2_000))
                self.last_words = _telling_line(errors.read().decode("utf-8", "replace"))

    def _write(self) -> None:
        with suppress(OSError), open(self._input, "wb") as pipe:
            while data := self._outgoing.get():
                pipe.write(data)
                pipe.flush()

    def _read(self, take: Callable[[BinaryIO], bytes], receive: Callable[[bytes], None]) -> None:
        try:
            # What cannot be understood ends the connection, and the next call starts another.
            with (
                suppress(OSError, ValueError, LookupError, TypeError),
                open(self._output, "rb") as pipe,
            ):
                while message := take(pipe):
                    with self._changed:
                        receive(message)
                        self._changed.notify_all()
        finally:
            with self._changed:
                self.has_ended = True
                self._changed.notify_all()


def _telling_line(output: str) -> str:
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    errors = [line for line in lines if re.search(r"(?i)(error|exception).*[^:]$", line)]
    return clip((errors[:1] or lines[-1:] or [""])[0], 200).rstrip(".")
