"""Race two servers on one file, and edit a large file.

    python scripts/stress_edits.py [--patches 1000] [--megabytes 20]

Everything happens in a temp folder. The exit code is 1 if an edit was lost.
"""

import argparse
import asyncio
import os
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Mapping
from pathlib import Path
from typing import Any

PROJECT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(PROJECT))

import mcp_coding_agent  # noqa: E402
from coding_kit.base.settings import load_settings  # noqa: E402
from coding_kit.server.call import Call  # noqa: E402
from coding_kit.server.gate import Gate  # noqa: E402


class Fault(Exception):
    pass


def require(condition: object, problem: str) -> None:
    if not condition:
        raise Fault(problem)


def scratch(folder: Path) -> tuple[Path, dict[str, str]]:
    """An empty project, and the environment of a user who has nothing else."""
    (folder / "project").mkdir(parents=True)
    (folder / "config.toml").touch()
    return folder / "project", {
        **os.environ,
        "MCP_CONFIG": str(folder / "config.toml"),
        "MCP_STATE_DIR": str(folder / "state"),
    }


def start(root: Path, environ: Mapping[str, str]) -> Gate:
    """A server without its transport, which would add a second to each of the starts."""
    flags = argparse.Namespace(workspace=str(root))
    return mcp_coding_agent.open_gate(load_settings(flags, environ))


async def call(gate: Gate, tool: str, refused: bool = False, **arguments: Any) -> None:
    reply = await gate.call(tool, arguments, Call())
    require(reply.is_error == refused, f"{tool} replied: {reply.text}")


async def race_two_servers(folder: Path, patches: int) -> str:
    from mcp import Client, StdioServerParameters

    root, environ = scratch(folder)
    (root / "shared.txt").write_bytes(b"".join(b"slot %d open\n" % n for n in range(patches)))
    command = StdioServerParameters(
        command=sys.executable, args=[str(PROJECT / "mcp_coding_agent.py"), str(root)], env=environ
    )
    in_flight = asyncio.Semaphore(40)

    async def patch(client: Client, number: int) -> bool:
        edit = {"search": f"slot {number} open", "replace": f"slot {number} taken"}
        async with in_flight:
            result = await client.call_tool("patch_file", {"path": "shared.txt", **edit})
        return not result.is_error

    async with Client(command) as one, Client(command) as other:
        began = time.perf_counter()
        done = await asyncio.gather(*(patch((one, other)[n % 2], n) for n in range(patches)))
        seconds = time.perf_counter() - began
    require(all(done), f"{done.count(False)} patches were refused")
    wanted = b"".join(b"slot %d taken\n" % n for n in range(patches))
    require((root / "shared.txt").read_bytes() == wanted, "a patch was lost")
    return f"{patches} concurrent patches from two servers: all landed, in {seconds:.1f} s."


async def edit_large_file(folder: Path, megabytes: float) -> str:
    """CPU time and peak memory at a tenth of the size and at all of it."""
    root, environ = scratch(folder)
    gate, rows = start(root, environ), []

    def line(number: int) -> str:
        return f'value_{number:07} = compute({number:07}, "some words")'

    for size in (megabytes / 10, megabytes):
        lines = int(size * 1e6) // (len(line(0)) + 3)
        data = "".join(f"\t{line(number)}\r\n" for number in range(lines)).encode()
        places = range(0, lines - 1, lines // 200)[:200]
        cases = {
            "one edit": [line(lines - 1)],
            "a miss": [line(lines - 1).replace("compute", "commute")],
            "200 exact": [line(n) for n in places],
            "10 tolerant": [f"{line(n)}\n{line(n + 1)}" for n in places[::20]],
        }
        figures = []
        for label, searches in cases.items():
            edits = [{"search": search, "replace": search.upper()} for search in searches]
            arguments: dict[str, Any] = {"path": "f", "edits": edits, "refused": label == "a miss"}
            (root / "f").write_bytes(data)
            began = time.process_time()
            await call(gate, "patch_file", **arguments)
            seconds = time.process_time() - began
            # Tracing slows a run down, so memory gets a run of its own.
            (root / "f").write_bytes(data)
            tracemalloc.start()
            await call(gate, "patch_file", **arguments)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            require(peak < 8 * len(data) + 5e6, f"{label} took {peak:,} bytes of memory")
            figures.append(f"{label} {seconds:.2f} s, {peak / 1e6:.0f} MB")
        rows.append(f"{size:g} MB file: {'; '.join(figures)}")
    await gate.close()
    return "\n".join(rows)


def main() -> int:
    parser = argparse.ArgumentParser(description=(__doc__ or "").partition("\n")[0])
    parser.add_argument("--patches", type=int, default=1000)
    parser.add_argument("--megabytes", type=int, choices=range(1, 21), default=20, metavar="1-20")
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        try:
            print(asyncio.run(race_two_servers(Path(folder, "race"), flags.patches)))
            print(asyncio.run(edit_large_file(Path(folder, "large"), flags.megabytes)))
        except Fault as fault:
            print(f"FAILED: {fault}", file=sys.stderr)
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
