"""Every tool and command of the owner's, on projects of each size: `--every-call`.

A round makes a small package in the project, works on it, and removes it again. So the job is the
same everywhere, and what grows with the project shows. Only `open_panel` is left out, as it
opens a browser.
"""

import json
import re
import shutil
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import psutil

from benchmarks.client import Failure, Process, Server, expect, free_port, post
from benchmarks.inputs import Inputs
from benchmarks.measures import timed

ROUNDS = 5
_CART = "".join(f"def total_{n}(items):\n    return sum(items) + {n}\n\n\n" for n in range(200))
_WORDS = ("render", "timeout", "export", "warning", "decode")


class Column:
    """One project's samples by row: milliseconds of wall time, and of CPU time."""

    def __init__(self) -> None:
        self._samples: dict[str, list[tuple[float, float]]] = defaultdict(list)
        self._failed: set[str] = set()
        self.memory: dict[str, float] = {}

    def measure(self, row: str, action: Callable[[], object], cpu_ms: Callable[[], float]) -> None:
        before = cpu_ms()
        try:
            self._samples[row].append((timed(action), cpu_ms() - before))
        except Failure as failure:
            self._failed.add(row)
            print(f"{row}: {str(failure)[:200]}", file=sys.stderr)

    @property
    def rows(self) -> list[str]:
        return [*self._samples, *self.memory]

    def cell(self, row: str) -> str:
        if row in self.memory:
            return f"{self.memory[row]:,.0f} MB"
        if row in self._failed or row not in self._samples:
            return "failed"
        wall, cpu = zip(*self._samples[row], strict=True)
        return f"{wall[0]:,.0f} / {statistics.median(wall):,.0f} / {statistics.median(cpu):,.0f}"


def _calls(number: int) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Each row's name, its tool and the arguments."""
    top, name = f"round_{number}", f"total_{number}"
    cart, use, page = f"{top}/cart.py", f"{top}/use.py", f"{top}/page.html"
    yield "", "workspace_info", {}
    yield "", "list_files", {}
    yield "by glob", "list_files", {"glob": "*.md"}
    yield "", "search_code", {"query": _WORDS[number]}
    yield "a definition", "search_code", {"query": _WORDS[number], "definitions": True}
    yield "", "create_directory", {"path": top}
    yield "", "write_file", {"path": cart, "content": _CART}
    yield "", "write_file", {"path": use, "content": f"from {top}.cart import {name}\n{name}([])\n"}
    yield "", "write_file", {"path": page, "content": "<title>Shop</title><h1>Order</h1>"}
    yield "", "read_file", {"path": cart}
    yield "an outline", "read_file", {"path": cart, "outline": True}
    yield "", "patch_file", {"path": cart, "search": "+ 199", "replace": "- 199"}
    yield "", "undo_patch", {}
    yield "references", "search_code", {"query": name, "references": True}
    yield "", "rename_symbol", {"path": cart, "symbol": name, "new_name": "amount"}
    yield "", "copy_file", {"source": use, "destination": f"{top}/copy.py"}
    yield "", "delete_file", {"path": f"{top}/copy.py"}
    yield "", "run_command", {"command": f"python3 {cart}"}
    yield "", "inspect_git", {"command": "git status"}
    yield "a job", "run_command", {"command": "python3 sleeper.py", "until": "asleep"}
    yield "", "wait_command", {"job": "", "seconds": 0}
    yield "", "stop_command", {"job": ""}
    yield "", "view_page", {"url": page}
    yield "", "move_or_rename_file", {"source": cart, "destination": f"{top}/basket.py"}
    yield "", "delete_directory", {"path": top}


def _tools(inputs: Inputs, column: Column, server: Server, over: str) -> None:
    server.call("workspace_info")
    inputs.think(server)
    replies = [""]

    def call(tool: str, arguments: dict[str, Any]) -> None:
        replies.append(server.call(tool, **arguments))

    for number in range(ROUNDS):
        for kind, tool, arguments in _calls(number):
            if "job" in arguments:
                arguments["job"] = re.findall(r"\bj\d+\b", "j0 " + " ".join(replies))[-1]
            row = ", ".join(filter(None, [f"`{tool}`", kind, over]))
            column.measure(row, partial(call, tool, arguments), server.cpu_ms)
    column.memory[f"Peak memory, {over}"] = server.resident_mb()


def _owner(inputs: Inputs, column: Column, folder: Path) -> None:
    """On ten new files."""

    def own_cpu_ms() -> float:
        return float(sum(psutil.Process().cpu_times()[2:4]) * 1000)

    def run(*words: str) -> None:
        argv, environ = [*inputs.owners_command, *words], inputs.environ
        done = subprocess.run(argv, cwd=folder, env=environ, input=b"", capture_output=True)
        expect(not done.returncode, done.stderr.decode())

    # The first release has no such commands.
    with suppress(Failure):
        run("keep")
    for _ in range(ROUNDS):
        with inputs.ours(folder) as server:
            for number in range(10):
                (folder / f"new_{number}.py").unlink(missing_ok=True)
                server.call("write_file", path=f"new_{number}.py", content=_CART)
        with suppress(Failure):
            _panel(inputs, column, folder)
        for words in ("status", "diff --all", "undo --all"):
            column.measure(f"`{words}`", partial(run, *words.split()), own_cpu_ms)
        # No request is sent before the first prompt.
        model = "--provider openai --model none --base-url http://127.0.0.1:9/v1"
        chat = partial(run, "chat", "--events", "--no-resume", *model.split())
        column.measure("`chat`, to start and end", chat, own_cpu_ms)


def _panel(inputs: Inputs, column: Column, folder: Path) -> None:
    port = free_port()
    flags = f"--json --no-browser --exit-with-stdin --port {free_port()} --panel-port {port}"
    argv = [*inputs.owners_command, "panel", str(folder), *flags.split()]
    with Process(argv, inputs.environ) as panel:
        ticket = re.split("[#=]", json.loads(panel.line())["link"])[-1]
        token = json.loads(post(port, "/api/enter", "", {"ticket": ticket}))["token"]

        def review() -> None:
            files = post(port, "/api/review", token, {"seen": str(folder)})
            expect(b"new_9.py" in files, f"not in the review: {files[:200]!r}")

        column.measure("The panel's first review", review, panel.cpu_ms)


def column_of(inputs: Inputs, folder: Path) -> Column:
    column, sleeper = Column(), folder / "sleeper.py"
    sleeper.write_text("import time\nprint('asleep', flush=True)\ntime.sleep(60)\n", "utf-8")
    for over in ("stdio", "HTTP"):
        with inputs.ours(folder, over_http=over == "HTTP") as server:
            _tools(inputs, column, server, over)
        for left in folder.glob("round_?"):
            shutil.rmtree(left)
    _owner(inputs, column, folder)
    sleeper.unlink()
    return column


def table(inputs: Inputs) -> Iterator[str]:
    """In Markdown. A cell has the first try's wall time, the median, and the median CPU time."""
    began, folders = time.monotonic(), inputs.projects()
    columns = [column_of(inputs, folder) for folder in folders.values()]
    yield f"| First / median / CPU, ms | {' | '.join(folders)} |\n|---|{'--:|' * len(folders)}"
    for row in dict.fromkeys(row for column in columns for row in column.rows):
        yield f"| {row} | {' | '.join(column.cell(row) for column in columns)} |"
    yield f"\nThis took {time.monotonic() - began:.0f} s."
