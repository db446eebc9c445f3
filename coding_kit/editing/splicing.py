"""New text as bytes, where encoding it whole would change bytes that the edit did not touch.

That is so with stray bytes, with characters that a code page spells in two ways, and with escape
sequences that another program chose.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate

from rapidfuzz.distance import Postfix, Prefix

from coding_kit.base.diffs import Difference, differing
from coding_kit.base.text import LINE, Encoding


def spliced(
    body: bytes, encoding: Encoding, old: str, new: str, encode: Callable[[str], bytes]
) -> bytes | None:
    """`body`, which reads as `old`, with only what differs encoded. None if it would misread."""
    lines = list(_differences(LINE.findall(old), LINE.findall(new)))
    characters = (
        (range(gone.start + a.start, gone.start + a.stop), come[b.start : b.stop])
        for gone, come in lines
        for a, b in _differences(old[gone.start : gone.stop], new[come.start : come.stop])
    )
    # Between two escape sequences nothing can be encoded alone, but a whole line can.
    for differences in (characters, lines):
        offsets, pieces, kept_from = _Offsets(body, encoding), [], 0
        for gone, come in differences:
            pieces += [
                body[kept_from : offsets.of(gone.start)],
                encode(new[come.start : come.stop]),
            ]
            kept_from = offsets.of(gone.stop)
        result = b"".join([*pieces, body[kept_from:]])
        if encoding.decode(result) == new:
            return result
    return None


def _differences(old: Sequence[str], new: Sequence[str]) -> Iterator[Difference]:
    """Of two texts that come in pieces, counted in characters."""
    head = Prefix.similarity(old, new)
    tail = min(Postfix.similarity(old, new), len(old) - head, len(new) - head)
    start = len("".join(old[:head]))
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    old_at, new_at = ([*accumulate(map(len, side), initial=start)] for side in (old, new))
    for gone, come in differing(old, new):
        yield (
            range(old_at[gone.start], old_at[gone.stop]),
            range(new_at[come.start], new_at[come.stop]),
        )


class _Offsets:
    """Where in the bytes a character starts. They are asked for in order."""

    def __init__(self, body: bytes, encoding: Encoding) -> None:
        self._body, self._decoder = body, encoding.decoder()
        self._bytes = self._characters = 0

    def of(self, character: int) -> int:
        # A character takes at least one byte, so this never reads far past it.
        while self._characters < character and self._bytes < len(self._body):
            # Each byte that the decoder holds back may yet be a stray, and so a character.
            left = character - self._characters - len(self._decoder.getstate()[0])
            end = min(self._bytes + max(1, left), len(self._body))
            block = self._body[self._bytes : end]
            self._characters += len(self._decoder.decode(block, end == len(self._body)))
            self._bytes = end
        # A byte turns out to be stray only with those that follow it.
        ahead = self._characters - character
        return self._bytes - len(self._decoder.getstate()[0]) - ahead
