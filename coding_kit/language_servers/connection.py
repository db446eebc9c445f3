"""A language server's process, and the JSON messages that pass over its pipes."""

import json
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, BinaryIO

from coding_kit.base.messages import Message
from coding_kit.processes.piped import PipedProcess
from coding_kit.sandbox.sandbox import Launch

Json = dict[str, Any]

_MESSAGE_BYTES = 200_000_000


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


class Connection(PipedProcess):
    def __init__(
        self, name: str, launch: Launch, env: dict[str, str], resources: ExitStack
    ) -> None:
        super().__init__(resources)
        self.name = name
        descriptors = {0: self.its_input, 1: self.its_output}
        descriptors |= {each: each for each in launch.prefix.pass_fds}
        self.start(launch.argv, launch.scan.request.cwd, env, descriptors)

    def listen(self, receive: Callable[[Json], None]) -> None:
        """Hand every message to `receive`, on the reading thread."""
        self.read(_next_body, lambda body: receive(json.loads(body)))

    def wait_for(self, condition: Callable[[], object], deadline: float) -> None:
        """Wait until the messages that were received make the condition true."""
        if self.wait(condition, deadline):
            return
        if not self.has_ended:
            raise Slow(Message("language_server.slow", server=self.name))
        self.close()
        if said := self.last_words:
            raise Ended(Message("language_server.last_words", server=self.name, said=said))
        raise Ended(Message("language_server.ended", server=self.name))


def _next_body(pipe: BinaryIO) -> bytes:
    length = 0
    while line := pipe.readline(1_000):
        if line.lower().startswith(b"content-length:"):
            length = int(line.partition(b":")[2])
        elif length and not line.strip():
            return pipe.read(length) if 0 < length <= _MESSAGE_BYTES else b""
    return b""
