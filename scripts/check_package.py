"""Unpack a package elsewhere, and mend a bug through it with a real MCP client.

Usage: check_package.py FILE.mcpb, anywhere; FILE.zip or --clone, on Windows or through
`scripts/check_windows --package`. --clone installs a copy of the checkout, and needs the network.
A folder stands for the ZIP that was unpacked in it. A last --stdio tries only the ZIP's start_mcp.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil
from mcp import StdioServerParameters

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
from tests.apps.chat.stand_in import StandIn
from tests.harness import (
    PROJECT,
    Agent,
    client_of,
    free_port,
    is_listening,
    isolated_environ,
    until,
    write_tree,
)

BUGGY = "def total(prices):\r\n    return sum(prices[1:])  # 合计\r\n".encode()
TEST = """\
import unittest
from cart import total

class Total(unittest.TestCase):
    def test_all_prices_count(self):
        self.assertEqual(total([1, 2]), 3, "少了一件")
"""


def mend_and_undo(agent: Agent, root: Path) -> None:
    def step(expected: str, tool: str, **arguments: object) -> None:
        reply = agent.ok(tool, **arguments)
        assert expected in reply, f"{tool} should have said {expected!r}:\n{reply}"
        print(f"  {tool}: {reply.splitlines()[0]}", flush=True)

    step("少了一件", "run_command", command="python -B -m unittest")
    step("prices[1:]", "search_code", query="total", definitions=True)
    step("1-3 export function", "read_file", path="cart.ts", outline=True)
    step("change c", "patch_file", path="cart.py", search="prices[1:]", replace="prices")
    step("exit code 0", "run_command", command="python -B -m unittest")
    step("cart.py", "undo_patch")
    assert (root / "cart.py").read_bytes() == BUGGY


def over_stdio(command: list[str], root: Path, environ: dict[str, str]) -> None:
    print(Path(command[0]).name, flush=True)
    with client_of(
        StdioServerParameters(command=command[0], args=command[1:], env=environ)
    ) as agent:
        mend_and_undo(agent, root)


def check_mcpb(folder: Path, root: Path, environ: dict[str, str]) -> None:
    """Start it as the manifest tells a host to."""
    config = json.loads((folder / "manifest.json").read_bytes())["server"]["mcp_config"]
    arguments = [
        word.replace("${__dirname}", str(folder)).replace("${user_config.project}", str(root))
        for word in config["args"]
    ]
    over_stdio([config["command"], *arguments], root, environ)


@contextmanager
def listening(command: list[str], port: int, environ: dict[str, str]) -> Iterator[None]:
    print(Path(command[0]).name, flush=True)
    process = psutil.Popen(command, env=environ, stdin=subprocess.DEVNULL)
    try:
        until(lambda: process.poll() is not None or is_listening(port), 600)
        assert process.poll() is None, "the launcher exited"
        yield
    finally:
        started = [*process.children(recursive=True), process] if process.poll() is None else []
        for one in started:
            subprocess.run(["taskkill", "/f", "/pid", str(one.pid)], capture_output=True)
        psutil.wait_procs(started, 30)


def check_launchers(folder: Path, root: Path, environ: dict[str, str]) -> None:
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}}
    hello["clientInfo"] = {"name": "check", "version": "1"}
    request = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}
    launcher = [str(folder / "start_mcp.cmd"), root.name]
    with subprocess.Popen(
        launcher, cwd=root.parent, env=environ, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as first:
        first.stdin.write(json.dumps(request).encode() + b"\n")
        first.stdin.flush()
        output = first.stdout.readline() + first.communicate()[0]
    assert json.loads(output)["id"] == 1, "stdout holds the answer and nothing else"
    assert first.returncode == 0

    over_stdio([launcher[0], str(root)], root, environ)

    port = free_port()
    served = [str(root), "--port", str(port)]
    with (
        listening([str(folder / "run_server.cmd"), *served], port, environ),
        client_of(f"http://127.0.0.1:{port}/mcp") as agent,
    ):
        mend_and_undo(agent, root)

    port = free_port()
    panel = [str(folder / "panel.cmd"), str(root), "--no-browser"]
    with listening([*panel, "--port", "0", "--panel-port", str(port)], port, environ):
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/", timeout=60) as page:
            assert b"<html" in page.read()
        second = subprocess.run(panel, env=environ, input=b"", capture_output=True, check=True)
        assert f"already running, on {root}" in second.stderr.decode(), second.stderr


def check_setup_and_doctor(program: Path, root: Path, environ: dict[str, str]) -> None:
    def run(*arguments: str | Path) -> str:
        return subprocess.check_output([program, *arguments], env=environ, input=b"").decode()

    assert f'"{program}" "{root}"' in run("setup", "gemini-desktop", root)
    entry = json.loads(run("setup", "cursor", root))["mcpServers"]["coding-agent"]
    assert entry["command"] == str(program), entry
    report = run("doctor", root, "--port", "0")
    print(report)
    assert "workspace_info answered" in report
    assert "container (mxc)" in report or "mxc is unavailable" in report


def check_chat(folder: Path, root: Path, environ: dict[str, str]) -> None:
    """It installs its extra while its own program runs, twice: once as the server."""
    program, launcher = folder / ".venv/Scripts/mcp-coding-agent.exe", folder / "start_mcp.cmd"
    server = StdioServerParameters(command=str(launcher), args=[str(root)], env=environ)
    with StandIn() as model, client_of(server) as agent:
        model.will("One.", "Two.")
        for start, text, installs in ((program, "One.", True), (launcher, "Two.", False)):
            command = [start, "chat", root, *model.flags("chat_completions"), "--json"]
            done = subprocess.run(command, env=environ, input=b"Piped", capture_output=True)
            print(start.name, "chat", done.stderr.decode(), flush=True)
            assert json.loads(done.stdout)["text"] == text and model.last.texts("user") == ["Piped"]
            assert (b"installing" in done.stderr) == installs
        agent.ok("read_file", path="cart.py", outline=True)


def check_mxc(folder: Path, root: Path, environ: dict[str, str]) -> None:
    """The ZIP's own Python finds the pinned program, which has its licence beside it."""
    code = (
        "import sys, types, pathlib; from coding_kit.sandbox.mxc import find_program;"
        "found = find_program(types.SimpleNamespace(state_dir=pathlib.Path(sys.argv[1])));"
        "assert b'MIT License' in found.with_name('LICENSE.md').read_bytes()"
    )
    command = [folder / "python/python.exe", "-I", "-c", code, root]
    subprocess.run(command, env=environ, input=b"", check=True)


def check(package: str, work: Path, only_stdio: bool) -> None:
    root, folder = work / "我的 项目", work / "我的 工具"
    script = "export function total(): number {\n  return 1;\n}\n"
    write_tree(root, {"cart.py": BUGGY, "test_cart.py": TEST, "cart.ts": script})
    # The package must do without this checkout, and the ZIP without this Python.
    own = isolated_environ(work)
    environ = {**os.environ, **{name: own[name] for name in own if name.startswith("MCP_")}}
    if package == "--clone":
        shutil.copytree(PROJECT, folder, ignore=shutil.ignore_patterns(".*", "tests", "dist"))
        check_launchers(folder, root, environ | {"PATH": own["PATH"]})
        check_setup_and_doctor(folder / ".venv/Scripts/mcp-coding-agent.exe", root, environ)
        check_chat(folder, root, environ | {"PATH": own["PATH"]})
        return
    if os.path.isdir(package):
        folder = Path(package)
    else:
        shutil.unpack_archive(package, folder, "zip")
    if package.endswith(".mcpb"):
        check_mcpb(folder, root, environ)
        return
    (folder,) = folder.iterdir()
    check_mxc(folder, root, environ)
    if only_stdio:
        over_stdio([str(folder / "start_mcp.cmd"), str(root)], root, environ)
    else:
        check_launchers(folder, root, environ)
        check_setup_and_doctor(folder / "mcp-coding-agent.exe", root, environ)


if __name__ == "__main__":
    sys.stdout.reconfigure(encoding="utf-8")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        check(sys.argv[1], Path(name).resolve(), "--stdio" in sys.argv)
    print("The package works.")
