"""Load a control panel's HTTP server on loopback, check every reply, and watch its memory.

Each client is the SDK's own, works on its own file, and sends the access key. The page's state is
polled meanwhile, as an open tab would. It exits with 1 on any error, or if memory keeps growing.
"""

import argparse
import asyncio
import json
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import TextContent

PROJECT = Path(__file__).resolve().parent.parent
MODULES = 200
ROUNDS = 10
# The first rounds fill caches and start threads.
WARM_ROUNDS = 3
ALLOWED_GROWTH_MB = 8
MIX = {
    "read_file": 35,
    "search_code": 18,
    "list_files": 10,
    "patch_file": 18,
    "write_file": 8,
    "undo_patch": 5,
    "workspace_info": 4,
    "run_command": 2,
}


class Worker:
    """One client, which knows what its file must hold at every moment."""

    def __init__(self, number: int, client: Client, workspace_id: str) -> None:
        self.client, self.workspace_id = client, workspace_id
        self.random = random.Random(number)
        self.path, self.value = f"work/client_{number}.py", 0
        self.undoable: list[tuple[str, int]] = []

    def next_tool(self) -> str:
        (tool,) = self.random.choices(list(MIX), list(MIX.values()))
        return "patch_file" if tool == "undo_patch" and not self.undoable else tool

    async def use(self, tool: str) -> None:
        module, line = self.random.randrange(MODULES), f"value = {self.value}"
        if tool == "read_file":
            await self.call(tool, f"1|{line}", path=self.path)
        elif tool == "search_code":
            await self.call(tool, f"module_{module}.py", query=f"def function_{module}_3(")
        elif tool == "list_files":
            await self.call(tool, f"module_{module}.py", path="source")
        elif tool == "workspace_info":
            await self.call(tool, self.workspace_id)
        elif tool == "run_command":
            await self.call(tool, "checked", command="python3 check.py")
        elif tool == "undo_patch":
            change, self.value = self.undoable.pop()
            await self.call(tool, change, change=change)
        else:
            new = f"value = {self.value + 1}"
            edit = {"search": line, "replace": new} if tool == "patch_file" else {"content": new}
            reply = await self.call(tool, "change c", path=self.path, **edit)
            self.undoable.append((re.findall(r"change (c\d+)", reply)[0], self.value))
            self.value += 1

    async def call(self, tool: str, expected: str, **arguments: Any) -> str:
        if tool in ("patch_file", "write_file", "undo_patch", "run_command"):
            arguments["workspace_id"] = self.workspace_id
        result = await self.client.call_tool(tool, arguments)
        text = "".join(block.text for block in result.content if isinstance(block, TextContent))
        if result.is_error or expected not in text:
            raise ValueError(f"expected {expected!r}, got {text[:300]!r}")
        return text


def make_project(root: Path, clients: int) -> None:
    for folder in ("source", "work"):
        (root / folder).mkdir(parents=True)
    for number in range(MODULES):
        body = "".join(f"def function_{number}_{n}(x):\n    return x + {n}\n\n" for n in range(20))
        (root / f"source/module_{number}.py").write_text(body, encoding="utf-8")
    for number in range(clients):
        (root / f"work/client_{number}.py").write_text("value = 0", encoding="utf-8")
    (root / "check.py").write_text("print('checked')\n", encoding="utf-8")


def resident_mb(pid: int) -> float:
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(pid)])) * 1024 / 1e6


async def load(running: dict[str, Any], pid: int, root: Path, flags: argparse.Namespace) -> bool:
    clients, calls = flags.clients, flags.calls
    errors: list[str] = []
    seconds: list[float] = []
    memory: list[float] = []
    made: Counter[str] = Counter()
    # The server refuses more than 8 commands at once, by design.
    commands = asyncio.Semaphore(8)

    async def work(worker: Worker, share: int) -> None:
        for _ in range(share):
            tool = worker.next_tool()
            async with commands if tool == "run_command" else AsyncExitStack():
                began = time.perf_counter()
                try:
                    await worker.use(tool)
                except Exception as error:
                    errors.append(f"{tool}: {error!r}")
                seconds.append(time.perf_counter() - began)
                made[tool] += 1

    async def watch_page() -> None:
        while True:
            if trouble := (await page.get("state")).raise_for_status().json()["trouble"]:
                errors.append(f"the page: {trouble}")
            await asyncio.sleep(0.7)

    async with AsyncExitStack() as stack:

        async def http_client(**options: Any) -> httpx2.AsyncClient:
            client = httpx2.AsyncClient(trust_env=False, verify=tls, timeout=120, **options)
            return await stack.enter_async_context(client)

        tls = httpx2.create_ssl_context()
        page = await http_client(
            base_url=f"http://127.0.0.1:{running['port']}/api/",
            headers={"Authorization": f"Bearer {running['token']}"},
        )
        seen = {"seen": (await page.get("state")).json()["workspace"]["path"]}
        (await page.post("permission", json={"permission": "run", **seen})).raise_for_status()
        (await page.post("pause", json={"paused": False, **seen})).raise_for_status()
        state = (await page.get("state")).json()
        url = f"http://{state['connection']['address']}/{state['connection']['key']}/mcp"
        workers = []
        for number in range(clients):
            transport = streamable_http_client(url, http_client=await http_client())
            client = Client(transport, mode="legacy" if number % 2 else "auto")
            await stack.enter_async_context(client)
            workers.append(Worker(number, client, state["workspace"]["id"]))
        watcher, began = asyncio.create_task(watch_page()), time.perf_counter()
        slots = ROUNDS * clients
        for first in range(0, slots, clients):
            shares = [len(range(slot, calls, slots)) for slot in range(first, first + clients)]
            await asyncio.gather(*map(work, workers, shares))
            memory.append(resident_mb(pid))
        elapsed = time.perf_counter() - began
        if not watcher.cancel():
            errors.append(f"the page: {watcher.exception()!r}")

    for worker in workers:
        if (root / worker.path).read_text(encoding="utf-8").strip() != f"value = {worker.value}":
            errors.append(f"{worker.path} does not hold its last change")
    growth = memory[-1] - memory[WARM_ROUNDS - 1]
    percentile = statistics.quantiles(seconds, n=100)
    print(f"{clients} clients, {made.total()} calls, {len(errors)} errors in {elapsed:.0f} s")
    print(", ".join(f"{count} {tool}" for tool, count in made.most_common()))
    print(f"A call: median {percentile[49]:.2f} s, 99th percentile {percentile[98]:.2f} s")
    print("Server memory after each tenth, MB:", *(f"{each:.0f}" for each in memory))
    print(f"Growth after warm-up: {growth:.1f} MB (allowed: {ALLOWED_GROWTH_MB})")
    for error in errors[:10]:
        print(error)
    return not errors and (flags.ignore_memory or growth <= ALLOWED_GROWTH_MB)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", type=int, default=50)
    parser.add_argument("--calls", type=int, default=5_000)
    parser.add_argument(
        "--ignore-memory", action="store_true", help="for a run too short to warm up"
    )
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        root, record = folder / "project", folder / "state/panel-running.json"
        make_project(root, flags.clients)
        (folder / "config.toml").touch()
        environ = {name: value for name, value in os.environ.items() if not name.startswith("MCP_")}
        environ |= {"MCP_STATE_DIR": str(record.parent), "MCP_CONFIG": str(folder / "config.toml")}
        environ["MCP_ASK"] = "off"
        # A public name turns on the key check. Nothing is ever sent to it.
        options = ["--port", "0", "--panel-port", "0", "--no-browser", "--public-host", "load.test"]
        with open(folder / "log", "wb") as log:
            server = subprocess.Popen(
                [sys.executable, "-m", "coding_apps.cli", "panel", root, *options],
                cwd=PROJECT,
                env=environ,
                stderr=log,
            )
        try:
            while not record.exists():
                if server.poll() is not None:
                    sys.exit((folder / "log").read_text(encoding="utf-8"))
                time.sleep(0.05)
            running = json.loads(record.read_bytes())
            passed = asyncio.run(load(running, server.pid, root, flags))
        finally:
            server.terminate()
            server.wait()
        if "Traceback" in (said := (folder / "log").read_text(encoding="utf-8")):
            sys.exit(said[:10_000])
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
