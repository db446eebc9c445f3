"""A Jupyter notebook's cells as one text, and that text's way back into the notebook's JSON."""

import json
import re
from collections.abc import Iterator
from functools import cached_property, reduce
from itertools import accumulate
from typing import Any

from coding_kit.base import limits
from coding_kit.base.errors import Refusal
from coding_kit.base.messages import Message
from coding_kit.base.replies import clip, count
from coding_kit.base.text import BOM, LINE, count_lines

# The line that stands before each cell. Unicode keeps this character for a program's own use.
BREAK = "\ufdd0"

# By type, the keys that a cell must have, and those that it must not.
_RUN_KEYS = {"outputs", "execution_count"}
_CELL_KEYS = {
    "code": ({"metadata", *_RUN_KEYS}, {"attachments"}),
    "markdown": ({"metadata"}, _RUN_KEYS),
    "raw": ({"metadata"}, _RUN_KEYS),
}

_OUTPUT_LINES = 8
_OUTPUT_LINE_CHARS = 160
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_DECODER = json.JSONDecoder()
_NOT_BETWEEN = re.compile(r"[^ \t\r\n,:]")


def is_notebook(name: str) -> bool:
    return name[-6:].lower() == ".ipynb"


def most_bytes(name: str) -> int:
    """Of a file that is taken whole. A notebook may be larger, as most of it is outputs."""
    return limits.NOTEBOOK_BYTES if is_notebook(name) else limits.EDIT_FILE_BYTES


class Cell:
    def __init__(self, raw: str, at: int, fields: dict[str, Any]) -> None:
        self.kind, self.source = str(fields["cell_type"])[:20], "".join(fields["source"])
        self.keys, outputs = set(fields), fields.get("outputs")
        self._outputs = outputs if isinstance(outputs, list) else []
        # Where the JSON has the source.
        self.start, self.end = _members(raw, at)["source"]

    def output_rows(self) -> list[str]:
        lines = [line for each in self._outputs if isinstance(each, dict) for line in _lines(each)]
        half = _OUTPUT_LINES // 2
        if len(lines) > _OUTPUT_LINES + 1:
            left_out = f"[{count(len(lines) - _OUTPUT_LINES, 'more line')}]"
            lines = [*lines[:half], left_out, *lines[-half:]]
        return [f"out: {clip(line.rstrip(), _OUTPUT_LINE_CHARS)}" for line in lines]

    @property
    def faults(self) -> list[Message]:
        """What an edit of the JSON most often breaks, of all that Jupyter's schema asks."""
        needed, barred = _CELL_KEYS.get(self.kind, (set(), set()))
        return [
            *(Message("notebook.lacks", cell=self.kind, key=k) for k in sorted(needed - self.keys)),
            *(Message("notebook.has", cell=self.kind, key=k) for k in sorted(barred & self.keys)),
        ]


class Notebook:
    def __init__(self, raw: str) -> None:
        """Refuses, with a clause that says why, unless it is a notebook of format 4."""
        self._raw = raw
        try:
            cells = json.loads(raw)["cells"]
            spans = _spans(raw, _members(raw, raw.index("{"))["cells"][0])
            self.cells = [Cell(raw, at, cell) for cell, (at, _) in zip(cells, spans, strict=True)]
        except json.JSONDecodeError as error:
            raise Refusal.of("notebook.bad_json", line=error.lineno, said=error.msg) from None
        except (LookupError, TypeError, ValueError, AttributeError, RecursionError):
            raise Refusal.of("notebook.no_cells") from None
        if any(BREAK in cell.source for cell in self.cells):
            raise Refusal.of("notebook.holds_break")

    @cached_property
    def text(self) -> str:
        """Every cell's source, each after a line of BREAK. Replies number these lines."""
        return "".join(f"{BREAK}\n{cell.source}\n" for cell in self.cells)

    @cached_property
    def labels(self) -> dict[int, str]:
        """By the number of each line of BREAK, what the cell below it is called."""
        lengths = (count_lines(f"{BREAK}\n{cell.source}\n") for cell in self.cells)
        starts = zip(accumulate(lengths, initial=1), self.cells, strict=False)
        return {line: f"cell {n} ({cell.kind})" for n, (line, cell) in enumerate(starts, 1)}

    def output_rows(self) -> dict[int, list[str]]:
        """By the number of a cell's last line, its outputs in short."""
        ends = [*self.labels, count_lines(self.text) + 1][1:]
        return {end - 1: cell.output_rows() for end, cell in zip(ends, self.cells, strict=True)}

    def label_at(self, line: int) -> str:
        return self.labels[max(start for start in self.labels if start <= line)]

    def labelled(self, reply: str) -> str:
        """A reply that numbers lines of `text`, with a cell's name for each line of BREAK."""
        pattern = rf"(?m)^[-+ ]?(\d+)[-|]{BREAK}$"
        named = re.sub(pattern, lambda row: f"[{self.labels.get(int(row[1]), 'next cell')}]", reply)
        return named.replace(BREAK, "the next cell")

    def with_text(self, text: str) -> str:
        """The JSON with the sources that an edit of `text` has changed, and all else as it is."""
        pieces, at = [], 0
        for cell, part in zip(self.cells, text.split(BREAK)[1:], strict=True):
            source = part.removeprefix("\n").removesuffix("\n")
            if source != cell.source:
                pieces += [self._raw[at : cell.start], self._spelled(source, cell)]
                at = cell.end
        return "".join([*pieces, self._raw[at:]])

    def _spelled(self, source: str, cell: Cell) -> str:
        """In the form that the cell has: one string, or a list of lines with its indentation."""
        raw, old = self._raw, self._raw[cell.start : cell.end]
        escaped = raw.isascii() and re.search(r"\\u(?!00[0-7])", raw) is not None
        if old.startswith('"'):
            return json.dumps(source, ensure_ascii=escaped)
        spans = list(_spans(old, 0))
        lines = LINE.findall(source)
        if not spans or not lines:
            return json.dumps(lines, ensure_ascii=escaped)
        known = {json.loads(old[start:end]): old[start:end] for start, end in spans}
        opening, closing = old[: spans[0][0]], old[spans[-1][1] :]
        comma = old[spans[0][1] : spans[1][0]] if len(spans) > 1 else "," + opening[1:]
        items = (known.get(line) or json.dumps(line, ensure_ascii=escaped) for line in lines)
        return opening + comma.join(items) + closing


def parsed(name: str, raw: str) -> Notebook | None:
    """None for any other file, and for a damaged notebook."""
    try:
        return Notebook(raw) if is_notebook(name) else None
    except Refusal:
        return None


def new_faults(name: str, old: str, new: str) -> Message | None:
    """What Jupyter would hold against the new text, and not against the old."""
    try:
        cells, earlier = Notebook(new.removeprefix(BOM)).cells, parsed(name, old)
    except Refusal as error:
        return Message("notebook.unopenable", why=error.reason)
    known = {fault for cell in earlier.cells for fault in cell.faults} if earlier else set()
    faults = dict.fromkeys(fault for cell in cells for fault in cell.faults if fault not in known)
    if not faults:
        return None
    joined = reduce(lambda one, other: Message("notebook.both", one=one, other=other), faults)
    return Message("notebook.invalid", faults=joined)


def _lines(output: dict[str, Any]) -> Iterator[str]:
    data = output["data"] if isinstance(output.get("data"), dict) else {}
    pictures = [kind for kind in data if kind.startswith("image/")]
    if "ename" in output:
        said = f"{output['ename']}: {output.get('evalue', '')}"
    elif pictures or (data and "text/plain" not in data):
        said = f"[{(pictures or [*data])[0]}]"
    else:
        value = output.get("text", data.get("text/plain", ""))
        said = "".join(map(str, value)) if isinstance(value, list) else str(value)
    # Of a progress bar, only the last state stays on the screen.
    for line in _COLOUR.sub("", said).split("\n"):
        if shown := line.rstrip("\r").rpartition("\r")[2].rstrip():
            yield shown


def _spans(raw: str, opening: int) -> Iterator[tuple[int, int]]:
    """In valid JSON, the place of each key and value of the object or list that opens here."""
    end = opening + 1
    while (first := _NOT_BETWEEN.search(raw, end)) and first[0] not in "]}":
        end = _DECODER.raw_decode(raw, first.start())[1]
        yield first.start(), end


def _members(raw: str, opening: int) -> dict[str, tuple[int, int]]:
    spans = list(_spans(raw, opening))
    keys = (_DECODER.raw_decode(raw, start)[0] for start, _ in spans[::2])
    return dict(zip(keys, spans[1::2], strict=True))
