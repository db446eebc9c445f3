"""A command's output as clean UTF-8, in flat memory and bounded disk space.

The start and the end stay in memory, so a reply never depends on the disk. The file has no name,
so it goes with the server however that ends. It holds the first half of its limit, then a ring.
"""

import copy
import tempfile
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

from coding_kit.base import limits
from coding_kit.base.errors import Refusal
from coding_kit.base.stores import private_folder
from coding_kit.processes.terminal_output import Cleaner

_CHAR_BYTES = 4
_MEMORY_BYTES = _CHAR_BYTES * limits.COMMAND_REPLY_CHARS
_CONTINUATION = bytes(range(0x80, 0xC0))


class Log:
    """Offsets count bytes of output, and stay valid when its middle is dropped."""

    def __init__(self, folder: Path, most_bytes: int = limits.JOB_OUTPUT_BYTES) -> None:
        self._folder, self._half = folder, most_bytes // 2
        self._cleaner = Cleaner()
        self._lock = threading.RLock()
        self._size = 0
        self._first = self._last = b""
        self._file: IO[bytes] | None = None
        self._file_failed = False

    @property
    def disk_bytes(self) -> int:
        return min(self._size, 2 * self._half) if self._file else 0

    def write(self, data: bytes, *, final: bool = False) -> None:
        with self._lock:
            self._append(self._cleaner.feed(data, final=final).encode())

    def end(self) -> int:
        """The offset after all output so far, an unfinished line included."""
        with self._lock:
            self._append(self._cleaner.flush().encode())
            return self._size

    def after(self, start: int, chars: int, stop: int) -> tuple[int, str]:
        """Up to `chars` characters and their offset, which is past `start` if that was dropped."""
        with self._lock:
            gap_start, gap_stop = self._gap()
            if gap_start - _CHAR_BYTES < start < gap_stop:
                start = gap_stop
            elif start < gap_start < gap_stop:
                stop = min(stop, gap_start)
            data = self._read(start, min(stop, start + chars * _CHAR_BYTES))
        whole = data.lstrip(_CONTINUATION)
        return start + len(data) - len(whole), whole.decode("utf-8", "ignore")[:chars]

    def before(self, stop: int, chars: int) -> str:
        """Up to `chars` characters that end at `stop`; none if that part was dropped."""
        with self._lock:
            gap_start, gap_stop = self._gap()
            start = max(stop - chars * _CHAR_BYTES, gap_stop if gap_start < stop else 0)
            return self._read(start, stop).decode("utf-8", "ignore")[-chars:]

    def find(self, text: str, start: int) -> tuple[bool, int]:
        """Whether the output from `start` on holds the text, and where a later look can start."""
        wanted, stop = text.encode(errors="replace"), self._size
        with self._lock:
            if text in copy.copy(self._cleaner).flush():
                return True, start
        while True:
            begin, piece = self.after(start, _MEMORY_BYTES + len(text), stop)
            data = piece.encode()
            if wanted in data:
                return True, start
            end = begin + len(data)
            if end >= stop or not data:
                return False, max(start, end - len(wanted))
            # A piece also ends where the dropped middle begins.
            start = end - len(wanted) if len(data) > len(wanted) else end

    def peek(self, chars: int) -> str:
        """The latest output, for an onlooker. Unlike `end`, it lets the last line be redrawn."""
        with self._lock:
            ended = self._last[-chars * _CHAR_BYTES :].decode("utf-8", "ignore")
            return (ended + copy.copy(self._cleaner).flush())[-chars:]

    def close(self) -> None:
        with self._lock:
            file, self._file, self._file_failed = self._file, None, True
        if file:
            with suppress(OSError):
                file.close()

    def _gap(self) -> tuple[int, int]:
        """The range that is not kept; (0, 0) if all is."""
        kept = self._half if self._file else _MEMORY_BYTES
        return (kept, self._size - kept) if self._size > 2 * kept else (0, 0)

    def _append(self, data: bytes) -> None:
        if self._size + len(data) > 2 * _MEMORY_BYTES and not self._file_failed:
            try:
                self._store(data)
            except (OSError, Refusal):
                self.close()
        self._first += data[: _MEMORY_BYTES - len(self._first)]
        self._last = (self._last + data[-_MEMORY_BYTES:])[-_MEMORY_BYTES:]
        self._size += len(data)

    def _store(self, data: bytes) -> None:
        start = self._size
        if self._file is None:
            start, data = 0, self._read(0, self._size) + data
            self._file = tempfile.TemporaryFile(dir=private_folder(self._folder))  # noqa: SIM115
        for position, piece in self._places(start, start + len(data)):
            self._file.seek(position)
            self._file.write(data[piece])
        self._file.flush()

    def _places(self, start: int, stop: int) -> Iterator[tuple[int, slice]]:
        """Where in the file each part of a range lies."""
        offset = start
        while offset < stop:
            position = offset if offset < self._half else self._half + offset % self._half
            length = min(stop - offset, 2 * self._half - position)
            yield position, slice(offset - start, offset - start + length)
            offset += length

    def _read(self, start: int, stop: int) -> bytes:
        if start >= stop:
            return b""
        if self._file is None:
            last_start, joint = self._size - len(self._last), max(start, len(self._first))
            rest = self._last[joint - last_start : stop - last_start] if joint < stop else b""
            return self._first[start:stop] + rest
        data = b""
        for position, piece in self._places(start, stop):
            self._file.seek(position)
            data += self._file.read(piece.stop - piece.start)
        return data
