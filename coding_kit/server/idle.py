"""Work that makes the next calls quick, done while the model thinks."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from coding_kit.base.errors import Refusal

# Calls that come together are not held up, and a file's stamp has settled by then.
AFTER_SECONDS = 0.2

_log = logging.getLogger(__name__)

# Between two of its steps it holds no lock that a call needs.
Work = Callable[[], Iterator[None]]


class Idle:
    """One round of work follows the calls that ask for it, and gives way to any call."""

    def __init__(self) -> None:
        self._state = threading.Condition()
        self._running_calls = self._ended_calls = 0
        self._wanted: Work | None = None
        self._thread: threading.Thread | None = None
        self.is_closed = False

    @contextmanager
    def call(self) -> Iterator[None]:
        with self._state:
            self._running_calls += 1
        try:
            yield
        finally:
            with self._state:
                self._running_calls -= 1
                self._ended_calls += 1

    def want(self, work: Work) -> None:
        with self._state:
            self._wanted = work
            self._start()

    def close(self) -> None:
        """Waits for the step that is under way."""
        with self._state:
            self.is_closed, thread = True, self._thread
            self._state.notify_all()
        if thread:
            thread.join()

    def _start(self) -> None:
        # A new thread for each round, since one whose priority was lowered cannot raise it.
        if self._wanted and not (self._thread or self.is_closed):
            self._thread = threading.Thread(target=self._round, name="idle", daemon=True)
            self._thread.start()

    def _round(self) -> None:
        try:
            seen = self._await_quiet(None)
            with self._state:
                work, self._wanted = self._wanted, None
            for _ in work() if work and not self.is_closed else ():
                seen = self._await_quiet(seen)
                if self.is_closed:
                    break
        except (Refusal, OSError):
            # The call that needs this work will meet the same trouble, and report it.
            pass
        except Exception:
            _log.exception("Work between calls failed")
        finally:
            with self._state:
                self._thread = None
                self._start()

    def _await_quiet(self, seen: int | None) -> int | None:
        """At once, if no call has come since `seen` calls had ended."""
        with self._state:
            while (self._running_calls or seen != self._ended_calls) and not self.is_closed:
                seen = None if self._running_calls else self._ended_calls
                self._state.wait(AFTER_SECONDS)
            return seen
