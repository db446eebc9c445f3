"""New text as bytes, where encoding it whole would change bytes that the edit did not touch.

That is so with stray bytes, with characters that a code page spells in two ways, and with escape
sequences that another program chose.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate

from rapidfuzz.distance import Postfix, Prefix

from coding_kit.base.diffs import Difference, differing
from coding_kit.base.text import LINE, Encoding


def spliced(
    body: bytes, encoding: Encoding, old: str, new: str, encode: Callable[[str], bytes]
) -> bytes | None:
    """`body`, which reads as `old`, with only what differs encoded. None if it would misread."""
    lines = list(_differences(LINE.findall(old), LINE.findall(new)))
    characters = [
        (range(gone.start + a.start, gone.start + a.stop), come[b.start : b.stop])
        for gone, come in lines
        for a, b in _differences(old[gone.start : gone.stop], new[come.start : come.stop])
    ]
    # Between two escape sequences nothing can be encoded alone, but a whole line can.
    for differences in [lines] if encoding.codec.startswith("iso2022") else [characters, lines]:
        edges = (edge for gone, _ in differences for edge in (gone.start, gone.stop))
        offsets, pieces, kept_from = _offsets(body, encoding, edges), [], 0
        for _, come in differences:
            pieces += [body[kept_from : next(offsets)], encode(new[come.start : come.stop])]
            kept_from = next(offsets)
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


def _offsets(body: bytes, encoding: Encoding, characters: Iterable[int]) -> Iterator[int]:
    """Where in the bytes each of these characters starts. They come in order."""
    decoder, read, decoded = encoding.decoder(), 0, 0
    for character in characters:
        # A character takes at least one byte, so this never reads far past it.
        while decoded < character and read < len(body):
            # Each byte that the decoder holds back may yet be a stray, and so a character.
            left = character - decoded - len(decoder.getstate()[0])
            end = min(read + max(1, left), len(body))
            decoded += len(decoder.decode(body[read:end], end == len(body)))
            read = end
        # A byte turns out to be stray only with those that follow it.
        yield read - len(decoder.getstate()[0]) - (decoded - character)
