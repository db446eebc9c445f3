"""Unusual text against plain text of the same size: output to clean, and an edit to locate."""

import itertools
from collections.abc import Iterator
from functools import partial

from benchmarks.client import expect
from benchmarks.inputs import Inputs
from benchmarks.measures import Row, compared, in_turn

PRINTER = """
import sys
start, end = {"plain": ("", "\\n"), "CRLF": ("", "\\r\\n"), "progress": ("", "\\r"),
    "colour": ("\\x1b[32m\\u2713", "\\x1b[0m\\n")}[sys.argv[1]]
block = "".join(f"{start}test {n} of the suite ... ok{end}" for n in range(2000)).encode()
for _ in range(20_000_000 // len(block)):
    sys.stdout.buffer.write(block)
"""
_FUNCTION = (
    "def handler_{0}(request):\n    total = compute({0}, request.user)\n    return total\n\n"
)


def output(inputs: Inputs) -> Iterator[Row]:
    (folder := inputs.scratch / "output").mkdir()
    (folder / "printer.py").write_text(PRINTER, "utf-8")
    with inputs.ours(folder) as server:

        def run(kind: str) -> None:
            reply = server.call("run_command", command=f"python3 printer.py {kind}")
            expect("test 1999 of the suite ... ok" in reply and "\r" not in reply, reply[-200:])

        for kind, target in (("CRLF", 2), ("progress", 2), ("colour", None)):
            times = in_turn(7, partial(run, kind), partial(run, "plain"))
            yield compared(f"20 MB of output with {kind}, against plain", server, times, target)


def tolerant(inputs: Inputs) -> Iterator[Row]:
    (folder := inputs.scratch / "tolerant").mkdir()
    (folder / "big.py").write_text("".join(map(_FUNCTION.format, range(220_000))), "utf-8")
    numbers = itertools.count(100_000)
    with inputs.ours(folder) as server:

        def patch(indent: str) -> None:
            search = f"{indent}total = compute({next(numbers)}, request.user)\n{indent}return total"
            edit = {"search": search, "replace": f"{indent}total = 0\n{indent}return -total"}
            reply = server.call("patch_file", path="big.py", **edit)
            expect(("ignoring indentation" in reply) != bool(indent), reply)

        times = in_turn(5, partial(patch, ""), partial(patch, "    "))
        yield compared("Tolerant edit of a 20 MB file, against an exact one", server, times, 1.5)


LARGE_TEXT_MEASURES = {measure.__name__: measure for measure in (output, tolerant)}
