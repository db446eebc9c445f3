"""Measure, and print the table in Markdown. Exits with 1 if a target is missed, 2 on a failure."""

import argparse
import os
import platform
import sys
import tempfile
from pathlib import Path

import psutil

from benchmarks import every_call, measures
from benchmarks.client import Failure
from benchmarks.downloads import download
from benchmarks.inputs import DJANGO, PROJECT, Inputs, program
from benchmarks.large_text import LARGE_TEXT_MEASURES
from benchmarks.measures import Row
from benchmarks.pages import pages
from benchmarks.references import references
from benchmarks.undo_measures import UNDO_MEASURES

MEASURES = (
    measures.MEASURES
    | UNDO_MEASURES
    | LARGE_TEXT_MEASURES
    | {"references": references, "pages": pages, "download": download}
)


def _amount(value: float, unit: str) -> str:
    return f"{value:,.{2 if 0 < value < 10 else 0}f} {unit}".rstrip()


def _print_row(row: Row) -> bool:
    """Whether the row meets its target."""
    cells, value = [row.measure, _amount(row.ours, row.unit), "", "", ""], row.ours
    if row.theirs is not None:
        value /= row.theirs
        cells[2:4] = _amount(row.theirs, row.unit), f"{value:.2f}×"
    met = row.target is None or value <= row.target
    if row.target is not None:
        cells[4] = _amount(row.target, row.unit) if row.theirs is None else f"{row.target:g}×"
        cells[4] += "" if met else ", **missed**"
    cells.insert(2, _amount(row.cpu_ms, "ms") if row.cpu_ms else "")
    print("|", " | ".join(cells), "|", flush=True)
    return met


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("groups", nargs="*", help=f"only these of: {', '.join(MEASURES)}")
    add("--django", type=_existing, help=f"Django {DJANGO}'s sdist, packed or not")
    add("--peer", type=_existing, help="the filesystem server's dist/index.js")
    add("--every-call", action="store_true", help="instead, time each call on each project")
    add("--typescript", type=_existing, help="for that: a large TypeScript project to copy")
    add("--checkout", type=_existing, default=PROJECT, help="for that: another release's code")
    flags = parser.parse_args()
    if unknown := set(flags.groups) - set(MEASURES):
        parser.error(f"no group {min(unknown)}; there are {', '.join(MEASURES)}")
    # Outside the checkout, whose ignore rules would apply to both sides.
    with tempfile.TemporaryDirectory(prefix="mcp-benchmark-") as scratch:
        given = flags.django, flags.peer, flags.typescript, flags.checkout
        inputs = Inputs(Path(scratch).resolve(), *given)
        try:
            ripgrep = inputs.run(inputs.scratch, program("rg"), "--version").decode().split("\n")[0]
            print(
                f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, "
                f"load {psutil.getloadavg()[0]:.1f}, Python {platform.python_version()}, "
                f"{ripgrep}\n"
            )
            if flags.every_call:
                print(*every_call.table(inputs), sep="\n")
                return 0
            print("| Measure | Ours | CPU | Theirs | Ratio | Target |\n|---|--:|--:|--:|--:|---|")
            groups = flags.groups or MEASURES
            met = [_print_row(row) for group in groups for row in MEASURES[group](inputs)]
        except Failure as failure:
            print(f"benchmarks: {failure}", file=sys.stderr)
            return 2
    return 0 if all(met) else 1


def _existing(given: str) -> Path:
    if not os.path.exists(given):
        raise argparse.ArgumentTypeError(f"{given} does not exist")
    return Path(given).resolve()


sys.exit(main())
