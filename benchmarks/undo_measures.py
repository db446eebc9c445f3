"""What it costs to keep a project's files for undo, and to take a large change back."""

import random
import shutil
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.client import Server, expect
from benchmarks.inputs import Inputs, flush_disks, program
from benchmarks.measures import TESTS, Row, commands, forget_state, medians, timed

REWRITE = """
import pathlib, sys
for path in pathlib.Path("src").rglob("*.py"):
    path.write_bytes(f"# {path} {sys.argv[1]}\\n".encode() * 200)
"""
TOUCH_UP = """
import pathlib
for path in [p for p in sorted(pathlib.Path().glob("[dt]*/**/*.py")) if p.stat().st_size][:900]:
    lines = path.read_bytes().splitlines(True)
    lines[::20] = [b"# changed\\n"] * len(lines[::20])
    path.write_bytes(b"".join(lines))
"""


def _run(server: Server, command: str) -> str:
    reply = server.call("run_command", command=command, timeout_seconds=180)
    expect(reply.startswith("exit code 0"), reply)
    return reply


def _disk_mb(folder: Path) -> float:
    statuses = (path.lstat() for path in folder.rglob("*"))
    # Windows counts no blocks.
    blocks: float = sum(getattr(each, "st_blocks", each.st_size / 512) for each in statuses)
    return blocks * 512 / 1e6


def _first_command(inputs: Inputs, measure: str, seconds: float, target: float | None) -> Row:
    """It waits for a copy of every file, unless the server has had the time for that."""
    bare, times = partial(inputs.run, inputs.django, inputs.python, *TESTS), []
    bare()
    for _ in range(3):
        forget_state(inputs)
        flush_disks()
        with inputs.ours(inputs.django) as server:
            if seconds:
                server.call("workspace_info")
                time.sleep(seconds)
            ours = timed(partial(_run, server, " ".join(["python3", *TESTS])))
            times.append((ours, timed(bare)))
    return Row(measure, *medians(times), "ms", target)


def _add_packages_and_data(folder: Path) -> None:
    """50,000 files of packages, and 1 GB in a database, a model and 2,000 uploads."""
    (folder / "package.json").touch()
    for package in range(2_500):
        (inner := folder / f"node_modules/package{package}/lib").mkdir(parents=True)
        for number in range(20):
            (inner / f"module{number}.js").write_bytes(b"exports.id = %d;\n" % package * 50)
    (folder / "data/uploads").mkdir(parents=True)
    sizes = {f"uploads/{n}.jpg": 200_000 for n in range(2_000)}
    dice = random.Random(1)
    for name, size in (sizes | {"app.db": 200_000_000, "model.bin": 400_000_000}).items():
        with (folder / "data" / name).open("wb") as file:
            file.writelines(dice.randbytes(200_000) for _ in range(size // 200_000))


def ignored(inputs: Inputs) -> Iterator[Row]:
    folder, state = inputs.django, Path(inputs.environ["MCP_STATE_DIR"])
    yield _first_command(inputs, "The first test run, at once", 0, None)
    yield Row("Disk used for its copy", _disk_mb(state), None, "MB", None)
    yield _first_command(inputs, "The first, 10 s after workspace_info", 10, 1.5)
    rules = (folder / ".gitignore").read_bytes()
    (folder / ".gitignore").write_bytes(rules + b"node_modules/\n/data/\n")
    _add_packages_and_data(folder)
    yield _first_command(inputs, "The same, with node_modules and 1 GB of data", 10, 1.5)
    expect(_disk_mb(state) > 1_000, "the data was not kept")
    flush_disks()
    for row in commands(inputs):
        if row.target:
            yield row._replace(measure=f"{row.measure}, with those")
    for name in ("node_modules", "data"):
        shutil.rmtree(folder / name)
    inputs.run(folder, program("git"), "checkout", ".gitignore")


def undo(inputs: Inputs) -> Iterator[Row]:
    """Recording is what a call takes beyond the bare command: keeping, comparing and entering."""
    times = []
    for trial in range(3):
        folder = inputs.scratch / f"rewritten{trial}"
        files = [folder / f"src/package{n // 50}/module{n}.py" for n in range(5_000)]
        for file in files:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(b"#\n")
        (folder / "rewrite.py").write_text(REWRITE, "utf-8")
        bare = timed(partial(inputs.run, folder, program("python3"), "rewrite.py", "old"))
        flush_disks()
        time.sleep(1)
        with inputs.ours(folder) as server:
            # It starts the sandbox, and keeps no file.
            server.call("run_command", command="git status")
            recording = timed(partial(_run, server, "python3 rewrite.py new")) - bare
            undoing = timed(partial(server.call, "undo_patch"))
        expect(all(file.read_bytes().endswith(b"old\n") for file in files), "a file is not back")
        times.append((undoing, recording))
    yield Row("Undo of 5,000 files, against recording them", *medians(times), "ms", 2)


def status(inputs: Inputs) -> Iterator[Row]:
    """A command has changed every twentieth line of 900 of Django's files."""
    folder, times = inputs.django, []
    (folder / "touch_up.py").write_text(TOUCH_UP, "utf-8")

    def owner(*words: str) -> bytes:
        return inputs.run(folder, *inputs.owners_command, *words)

    forget_state(inputs)
    for _ in range(3):
        with inputs.ours(folder) as server:
            _run(server, "python3 touch_up.py")
        flush_disks()
        expect(owner("status").count(b"\nchanged ") == 900, "status does not list 900 files")
        times.append((timed(partial(owner, "status")), timed(partial(owner, "undo", "--all"))))
    (folder / "touch_up.py").unlink()
    expect(not inputs.run(folder, program("git"), "diff", "--stat"), "a file is not back")
    yield Row("status on 900 changed files, against undoing them", *medians(times), "ms", 0.5)


UNDO_MEASURES = {measure.__name__: measure for measure in (ignored, undo, status)}
