"""Kill a server at random moments of batches, commands and undos, and check what the next finds.

    python scripts/stress_kills.py [--kills 10000] [--seed 1] [--sandbox auto] [--workers 1]

For Linux, with `make`. Each server is forked from a process that has imported everything, and is
called below the transport. Every other kill waits for the call's first write to the project. One
time in five, the server that recovers is killed too. Commands run in the best sandbox at hand.
Everything happens in a temp folder. The exit code is 1 if anything was torn or lost.
"""

import argparse
import asyncio
import gc
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import mcp_coding_agent
from coding_kit.base.config_file import SANDBOX_CHOICES
from coding_kit.base.settings import load_settings
from coding_kit.processes.supervisor import adopt_orphans
from coding_kit.server.call import Call
from scripts.stress_edits import Fault, call, require, scratch

Tree = dict[str, tuple[int, bytes]]

KILLS_A_PROJECT = 50
SOURCES = [f"src{number % 2}/file{number}.txt" for number in range(6)]
# It overwrites in place, appends, renames, creates, deletes and changes a mode.
MAKEFILE = """
build-%:
\t@echo $* > data/rows.csv; echo $* >> data/large.bin; mv data/export-* data/export-$*; \\
\trm -f out-*.log; echo $* > out-$*.log; chmod 7$$(($* % 2 * 5))0 tool.sh
"""
FILES = {
    "Makefile": MAKEFILE.encode(),
    ".gitignore": b"data/\n*.log\n",
    "tool.sh": b"true\n",
    "notes-0/a/note.txt": b"moved about\n",
    "data/rows.csv": b"the only copy\n",
    "data/export-0": b"the only export\n",
    "data/large.bin": random.Random(0).randbytes(140_000),
}


class Answer(NamedTuple):
    text: str
    is_error: bool
    newest_change: str


class Version(NamedTuple):
    files: Tree
    # The change that led to it.
    change: str


def tree(root: Path) -> Tree:
    paths = (Path(folder, name) for folder, _, names in os.walk(root) for name in names)
    return {str(path.relative_to(root)): (path.stat().st_mode, path.read_bytes()) for path in paths}


def source(name: str, generation: int) -> bytes:
    return f"first {generation};\n{name * 100}\nlast {generation};\n".encode()


async def serve(flags: argparse.Namespace, environ: dict[str, str], calls: Connection) -> None:
    # What a killed server leaves in the temp folder goes with the project.
    tempfile.tempdir = os.path.dirname(flags.workspace)
    gate = mcp_coding_agent.open_gate(load_settings(flags, environ))
    while True:
        reply = await gate.call(*calls.recv(), Call())
        newest = "".join(change.id for change in gate.parts.journal.recent(1))
        calls.send(Answer(reply.text, reply.is_error, newest))


class Trial:
    """One project, its server of the moment, and each version that undo must be able to reach."""

    def __init__(self, folder: Path, seed: int, sandbox: str) -> None:
        self.root, self.environ = scratch(folder)
        self.flags = argparse.Namespace(workspace=str(self.root), sandbox=sandbox)
        for name, data in (FILES | {name: source(name, 0) for name in SOURCES}).items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_bytes(data)
        self.versions = [Version(tree(self.root), "")]
        self.dice, self.counts = random.Random(seed), Counter[str]()
        self.kills_left = 0
        self.start()

    def start(self) -> None:
        self.calls, theirs = multiprocessing.Pipe()
        self.server = multiprocessing.get_context("fork").Process(
            target=lambda: asyncio.run(serve(self.flags, self.environ, theirs))
        )
        self.server.start()
        theirs.close()

    def kill(self) -> None:
        """Returns once the server's command, if it had one, has been ended too."""
        self.server.kill()
        self.server.join()
        require(self.server.exitcode == -signal.SIGKILL, "the server failed before it was killed")
        with suppress(ChildProcessError):
            while True:
                os.wait()

    def call(self, tool: str, **arguments: Any) -> Answer:
        self.calls.send((tool, arguments))
        answer: Answer = self.calls.recv()
        require(not answer.is_error, f"{tool} replied: {answer.text}")
        return answer

    def times_of_change(self) -> list[int]:
        names = (".", "src0", "src1", "data", "data/rows.csv")
        return [os.stat(self.root / name).st_mtime_ns for name in names]

    def kill_during(self, kind: str, tool: str, **arguments: Any) -> bool:
        """Gives whether the call had been answered by then."""
        # Most recoveries write nothing.
        is_late = kind != "recoveries" and self.counts[kind] % 2 == 0
        untouched = self.times_of_change()
        self.calls.send((tool, arguments))
        while is_late and self.times_of_change() == untouched and not self.calls.poll(0.001):
            pass
        has_answered = self.calls.poll(self.dice.uniform(0, PATIENCE[kind, is_late]))
        self.kill()
        with suppress(EOFError, OSError):
            answer = self.calls.recv()
            require(not answer.is_error, f"{tool} replied: {answer.text}")
            has_answered = True
        # Whatever the machine's speed, about one kill in five comes just after the answer.
        PATIENCE[kind, is_late] *= 0.68 if has_answered else 1.1
        self.counts[kind] += 1
        self.counts["after the answer"] += has_answered
        self.kills_left -= 1
        self.start()
        return has_answered

    def recover(self) -> Version:
        read = {"path": "tool.sh"}
        if self.kills_left and self.dice.random() < 0.2:
            self.kill_during("recoveries", "read_file", **read)
        newest = self.call("read_file", **read).newest_change
        return Version(tree(self.root), newest)

    def all_or_nothing(self, kind: str, wanted: Tree, tool: str, **arguments: Any) -> Version:
        before = self.versions[-1].files
        has_answered = self.kill_during(kind, tool, **arguments)
        left = tree(self.root)
        known = {data for version in self.versions for _, data in version.files.values()}
        known |= {data for _, data in wanted.values()}
        torn = [name for name in left if ".mcp-" not in name and left[name][1] not in known]
        require(not torn, f"{kind}: torn: {torn}")
        self.counts["repaired"] += left not in (before, wanted)
        now = self.recover()
        require(now.files in (before, wanted), f"{kind}: half applied")
        require(now.files == wanted or not has_answered, f"{kind}: an answered call was lost")
        return now

    def batch(self) -> None:
        before = self.versions[-1].files
        old = int(before[SOURCES[0]][1].removeprefix(b"first ").partition(b";")[0])
        edits = [
            {"path": name, "search": f"{end} {old};", "replace": f"{end} {old + 1};"}
            for name in SOURCES
            for end in ("first", "last")
        ]
        wanted = before | {name: (before[name][0], source(name, old + 1)) for name in SOURCES}
        if (
            now := self.all_or_nothing("batches", wanted, "patch_file", edits=edits)
        ).files == wanted:
            self.versions.append(now)

    def command(self) -> None:
        self.kill_during("commands", "run_command", command=f"make build-{self.kills_left}")
        now = self.recover()
        if now.files == self.versions[-1].files:
            return
        self.counts["commands undone"] += 1
        undo = self.call("undo_patch", change=now.change).newest_change
        require(tree(self.root) == self.versions[-1].files, "a killed command's work is lost")
        if self.dice.random() < 0.5:
            self.call("undo_patch", change=undo)
            self.versions.append(now)
            self.of_jobs.add(now.change)

    def move(self) -> None:
        old = next(self.root.glob("notes-*")).name
        moved = self.call("move_or_rename_file", source=old, destination=f"{old}x")
        self.versions.append(Version(tree(self.root), moved.newest_change))

    def undo(self) -> None:
        """Of the latest change, or of several as one."""
        if len(self.versions) == 1:
            return
        first = self.dice.choice([-1, self.dice.randrange(1, len(self.versions))])
        # A killed command's change counts as a job's, whose files and_later leaves.
        if has_job := any(each.change in self.of_jobs for each in self.versions[first:]):
            first = -1
        wanted, change = self.versions[first - 1].files, self.versions[first].change
        now = self.all_or_nothing(
            "undos", wanted, "undo_patch", change=change, and_later=not has_job
        )
        if now.files == wanted:
            del self.versions[first:]

    def run(self, kills: int) -> None:
        self.kills_left = kills
        self.of_jobs: set[str] = set()
        self.call("read_file", path="tool.sh")
        actions = [self.batch, self.command, self.undo, self.move]
        while self.kills_left:
            self.dice.choices(actions, weights=[4, 3, 4, 1])[0]()
        for earlier, version in reversed(list(zip(self.versions, self.versions[1:], strict=False))):
            self.call("undo_patch", change=version.change)
            require(tree(self.root) == earlier.files, f"{version.change} was not undone")


KINDS = ("batches", "commands", "undos", "recoveries")
# The longest wait before a kill in seconds: from the call, or if it is late, from the first write.
PATIENCE = {(kind, is_late): 0.01 for kind in KINDS for is_late in (False, True)}


def run_trial(sandbox: str, seed: int, kills: int) -> Counter[str]:
    require(adopt_orphans(), "this script needs Linux")
    with tempfile.TemporaryDirectory() as folder:
        trial = Trial(Path(folder), seed, sandbox)
        try:
            trial.run(kills)
        except Fault as fault:
            raise Fault(f"seed {seed}: {fault}") from None
        finally:
            trial.kill()
    return trial.counts


async def warm_up(folder: Path, sandbox: str) -> str:
    """Gives the sandbox's level. First calls build much that each forked server finds ready."""
    root, environ = scratch(folder)
    (root / "Makefile").write_bytes(b"build:\n\ttouch old\n")
    flags = argparse.Namespace(workspace=str(root), sandbox=sandbox)
    gate = mcp_coding_agent.open_gate(load_settings(flags, environ))
    await call(gate, "run_command", command="make build")
    await call(gate, "read_file", path="Makefile")
    await call(gate, "patch_file", path="Makefile", search="old", replace="new")
    await call(gate, "move_or_rename_file", source="old", destination="new")
    await call(gate, "undo_patch")
    await gate.close()
    return gate.parts.sandbox.level


def main() -> int:
    parser = argparse.ArgumentParser(description=(__doc__ or "").partition("\n")[0])
    parser.add_argument("--kills", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--sandbox", default="auto", choices=SANDBOX_CHOICES)
    parser.add_argument("--workers", type=int, default=1)
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        level = asyncio.run(warm_up(Path(folder), flags.sandbox))
    gc.freeze()
    starts = range(0, flags.kills, KILLS_A_PROJECT)
    sizes = [min(KILLS_A_PROJECT, flags.kills - first) for first in starts]
    seeds = [flags.seed * 10**6 + first for first in starts]
    counts, began = Counter[str](), time.monotonic()
    with ProcessPoolExecutor(flags.workers, multiprocessing.get_context("fork")) as pool:
        try:
            for found in pool.map(partial(run_trial, flags.sandbox), seeds, sizes):
                counts += found
                done = sum(counts[kind] for kind in KINDS)
                print(f"{done} kills in {time.monotonic() - began:.0f} s", file=sys.stderr)
        except Fault as fault:
            print(f"FAILED: {fault}", file=sys.stderr)
            pool.shutdown(cancel_futures=True)
            return 1
    kinds = ", ".join(f"{counts[kind]} in {kind}" for kind in KINDS)
    print(
        f"{flags.kills} kills at sandbox level {level} "
        f"({kinds}; {counts['after the answer']} just after the answer): "
        f"0 torn, 0 lost. The next call repaired {counts['repaired']} half-written changes, and "
        f"{counts['commands undone']} killed commands had changed files and were undone."
    )
    return 0


if __name__ == "__main__":
    sys.exit(main())
