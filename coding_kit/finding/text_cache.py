"""The bounded store of searchable text."""

import threading
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import lz4.block

from coding_kit.workspace.stamps import Stamp

CACHE_BYTES = 160_000_000
# Past this, all text is compressed to a third. Undoing that takes as long as searching it.
_PLAIN_BYTES = 45_000_000
# What Python spends to remember one file, beside its text.
ENTRY_BYTES = 500


class _Compressed(bytes):
    __slots__ = ()


@dataclass(eq=False, slots=True)
class Block:
    """The texts of many files end to end, so that one call to RE2 passes over them all."""

    stored: bytes
    names: list[str]
    # Where each text ends.
    ends: list[int]
    binary: list[str]
    # Those with bytes that do not decode.
    undecoded: list[str]
    # The codec that the project named for each, where that was not UTF-8.
    codecs: dict[str, str]

    @property
    def weight(self) -> int:
        return len(self.stored) + ENTRY_BYTES * len(self.names)

    def text(self) -> bytes:
        stored = self.stored
        return lz4.block.decompress(stored) if isinstance(stored, _Compressed) else stored

    def compress(self) -> None:
        """Safe while other threads read its text."""
        if not isinstance(self.stored, _Compressed):
            self.stored = _Compressed(lz4.block.compress(self.stored))


Entry = tuple[Stamp, Block]


class Text(NamedTuple):
    name: str
    data: bytes
    # None if the file changed too recently for its stamp to be trusted.
    stamp: Stamp | None
    binary: bool
    undecoded: bool
    codec: str


def pack(texts: list[Text]) -> Block:
    pieces = [text.data for text in texts]
    return Block(
        b"".join(pieces),
        [text.name for text in texts],
        [*accumulate(map(len, pieces))],
        [text.name for text in texts if text.binary],
        [text.name for text in texts if text.undecoded],
        {text.name: text.codec for text in texts if text.codec},
    )


class TextCache:
    """Keeps what came first and streams the rest.

    Searches read files in the same order each time, so evicting the oldest text would evict each
    one just before it is needed.
    """

    def __init__(self) -> None:
        # Read without the lock. An entry says only that its block holds the file as of that stamp.
        self.entries: dict[str, Entry] = {}
        self.weight, self._compresses = 0, False
        self._lock = threading.Lock()

    def lookup(self, names: list[str]) -> dict[str, Entry]:
        entries = self.entries
        return {name: entry for name in names if (entry := entries.get(name))}

    @property
    def is_full(self) -> bool:
        return self.weight > CACHE_BYTES * 0.99

    def keep(self, block: Block, texts: list[Text]) -> None:
        if self.is_full:
            return
        entries = {text.name: (text.stamp, block) for text in texts if text.stamp}
        with self._lock:
            if self.weight > _PLAIN_BYTES and not self._compresses:
                self._compresses, held = True, {each for _, each in self.entries.values()}
                for each in held:
                    each.compress()
                self.weight = sum(each.weight for each in held)
            if self._compresses:
                block.compress()
            if entries and self.weight + block.weight <= CACHE_BYTES:
                self.weight += block.weight
                self.entries.update(entries)

    def forget(self, outdated: Collection[str]) -> None:
        """Forget these files, and any block that is now mostly text of forgotten ones."""
        with self._lock:
            entries = self.entries
            for name in outdated:
                entries.pop(name, None)
            self.weight = 0
            for block, files in Counter(block for _, block in entries.values()).items():
                if files == len(block.names) or self._mostly_current(block):
                    self.weight += block.weight
                    continue
                for name in block.names:
                    if name in entries and entries[name][1] is block:
                        del entries[name]

    def _mostly_current(self, block: Block) -> bool:
        current = sum(
            end - start + ENTRY_BYTES
            for name, start, end in zip(block.names, [0, *block.ends], block.ends, strict=False)
            if name in self.entries and self.entries[name][1] is block
        )
        return 2 * current >= block.ends[-1] + ENTRY_BYTES * len(block.names)
