"""The loop of the process that `child` starts, and the messages between the two."""

import faulthandler
import marshal
import os
import signal
import sys
from typing import IO, Any

# Windows' timer counts waiting too, as for a virus scan of a grammar on its first load.
_WINDOWS_GRACE_SECONDS = 15


def send(stream: IO[bytes], message: Any) -> None:
    data = marshal.dumps(message)
    stream.write(len(data).to_bytes(4, "big") + data)
    stream.flush()


def receive(stream: IO[bytes]) -> Any:
    """Raises EOFError once the other side has gone."""
    return marshal.loads(stream.read(int.from_bytes(stream.read(4), "big")))


def _exit_after(seconds: float) -> None:
    """Set the timer, or with 0 clear it. It fires even while a parser holds the GIL."""
    if sys.platform != "win32":
        # Processor time, so that a busy machine does not make a small file seem tangled.
        signal.setitimer(signal.ITIMER_PROF, seconds)
    elif seconds:
        # This starts a thread, which takes as long as a small parse.
        faulthandler.dump_traceback_later(seconds + _WINDOWS_GRACE_SECONDS, exit=True)
    else:
        faulthandler.cancel_dump_traceback_later()


def serve() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        signal.signal(signal.SIGPROF, signal.SIG_DFL)
    while True:
        try:
            module, function, arguments, seconds = receive(sys.stdin.buffer)
        except EOFError:
            return
        job = getattr(__import__(module, fromlist=[function]), function)
        _exit_after(seconds)
        if (rows := job(*arguments)) is not None:
            # marshal takes no named tuple.
            rows = [tuple(row) if isinstance(row, tuple) else row for row in rows]
        _exit_after(0)
        send(answers, rows)
