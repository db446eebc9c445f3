"""A notebook as its cells, with short outputs."""

import re
from collections.abc import Iterator
from typing import Any

from coding_kit.base import text
from coding_kit.base.replies import clip, count
from coding_kit.structure.notebooks import Notebook

_OUTPUT_LINES = 8
_OUTPUT_LINE_CHARS = 160
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


def output_rows(notebook: Notebook) -> dict[int, list[str]]:
    """By the number of a cell's last line, the rows that follow it."""
    ends = [*notebook.labels, text.count_lines(notebook.text) + 1][1:]
    return {
        end - 1: _shortened([line for output in cell.outputs for line in _lines(output)])
        for end, cell in zip(ends, notebook.cells, strict=True)
    }


def _shortened(lines: list[str]) -> list[str]:
    half = _OUTPUT_LINES // 2
    if len(lines) > _OUTPUT_LINES + 1:
        left_out = f"[{count(len(lines) - _OUTPUT_LINES, 'more line')}]"
        lines = [*lines[:half], left_out, *lines[-half:]]
    return [f"out: {clip(line.rstrip(), _OUTPUT_LINE_CHARS)}" for line in lines]


def _lines(output: Any) -> Iterator[str]:
    if not isinstance(output, dict):
        return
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
