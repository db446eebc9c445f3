"""Which of a folder's servers still run. The system frees a dead one's lock."""

import os
from contextlib import suppress
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout

from coding_kit.base.stores import private_folder

_lock = partial(FileLock, mode=0o600, thread_local=False)


class Servers:
    """Used under the journal's lock, so nobody finds a lock file before it is taken."""

    def __init__(self, state_dir: Path) -> None:
        self._folder, self._key = state_dir / "servers", os.urandom(8).hex()
        self._own = _lock(self._folder / self._key)

    def own_key(self) -> str:
        """From now until `leave`, other servers find this one running."""
        if not os.path.exists(self._own.lock_file):
            self.leave()
        if not self._own.is_locked:
            self.running_others()
            with suppress(OSError):
                private_folder(self._folder)
                self._own.acquire()
        return self._key

    def running_others(self) -> list[str]:
        running = []
        for path in self._folder.glob("*"):
            try:
                with _lock(path).acquire(blocking=False):
                    pass
                path.unlink()
            except Timeout:
                running.append(path.name)
            except OSError:
                continue
        return [key for key in running if key != self._key]

    def leave(self) -> None:
        self._own.release(force=True)
