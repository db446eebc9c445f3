"""Read many files into batches, each the size of one block of the cache."""

import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from coding_kit.finding.file_text import BINARY, FileTexts
from coding_kit.finding.text_cache import ENTRY_BYTES, Text
from coding_kit.workspace.rules import PathRules
from coding_kit.workspace.stamps import settled_stamp

_BLOCK_BYTES = 512 * 1024


@dataclass
class Batches:
    """It notes what it had to leave out."""

    rules: PathRules
    texts: FileTexts
    deadline: float = math.inf
    hidden: int = 0
    # The sizes of the files that are too large to hold.
    large: dict[str, int] = field(default_factory=dict)
    errors: dict[str, OSError] = field(default_factory=dict)

    def of(self, names: Iterable[str]) -> Iterator[list[Text]]:
        batch: list[Text] = []
        texts, weight, began = self.texts, 0, time.time_ns()
        for name in names:
            if time.monotonic() >= self.deadline:
                break
            if self.rules.is_hidden(name):
                self.hidden += 1
                continue
            try:
                chunk, status = texts.whole(name)
            except OSError as error:
                self.errors[name] = error
                continue
            if chunk is None:
                self.large[name] = status.st_size
                continue
            stamp, codec = settled_stamp(status, began), texts.codec_named(name)
            batch.append(Text(name, chunk.data, stamp, chunk is BINARY, bool(chunk.note), codec))
            weight += len(chunk.data) + ENTRY_BYTES
            if weight >= _BLOCK_BYTES:
                yield batch
                batch, weight = [], 0
        if batch:
            yield batch
