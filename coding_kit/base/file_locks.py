"""One writer at a time for a small file that is read, changed and replaced."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from coding_kit.base.errors import Refusal, refusing
from coding_kit.base.messages import Message
from coding_kit.base.stores import private_folder

_SECONDS = 30


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    from filelock import FileLock, Timeout

    with refusing(Message("store.write", path=str(path))):
        try:
            with FileLock(private_folder(path.parent) / f".{path.name}.lock", _SECONDS):
                yield
        except Timeout:
            raise Refusal.of("store.busy", path=str(path)) from None
