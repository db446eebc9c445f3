"""Run a function of the kit in a child process, where a hang or a crash costs one answer."""

import atexit
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from coding_kit.structure.child_loop import receive, send

_START = (
    "import sys; sys.path = sys.argv[1:]; import coding_kit.structure.child_loop as c; c.serve()"
)


class Child:
    """It starts on first use, serves one caller at a time, and ends when its input closes."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self.process: subprocess.Popen[bytes] | None = None
        atexit.register(self.stop)

    def run(
        self, module: str, function: str, arguments: Sequence[object], seconds: float
    ) -> list[Any] | None:
        """The rows or the None that the function gives. None too if it crashed or timed out."""
        with self._lock:
            try:
                if self.process is None or self.process.poll() is not None:
                    self.stop()
                    self.process = _start()
                assert self.process.stdin and self.process.stdout
                send(self.process.stdin, (module, function, arguments, seconds))
                rows: list[Any] | None = receive(self.process.stdout)
            except BaseException as error:
                self.stop()
                if isinstance(error, OSError | EOFError):
                    return None
                raise
            return rows

    def stop(self) -> None:
        with self._lock:
            process, self.process = self.process, None
        if process is not None:
            process.kill()
            with suppress(OSError, ValueError):
                process.communicate()


def _start() -> "subprocess.Popen[bytes]":
    # Nothing is imported from the working folder, which may be the model's workspace.
    paths = sys.path if sys.flags.safe_path else sys.path[1:]
    home = str(Path(__file__).parents[2])
    return subprocess.Popen(
        [sys.executable, "-I", "-S", "-W", "ignore", "-c", _START, *filter(None, paths), home],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )
