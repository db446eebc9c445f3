"""The smallest MCP clients, over stdio and HTTP, so that the time measured is the server's."""

import http.client
import json
import re
import socket
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import psutil

_PROTOCOL = "2025-06-18"


class Failure(Exception):
    """A step went wrong, so its time would mean nothing."""


def expect(condition: object, problem: str) -> None:
    if not condition:
        raise Failure(problem)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def connect(port: int) -> http.client.HTTPConnection:
    """Waits for a server that is starting."""
    connection, deadline = http.client.HTTPConnection("127.0.0.1", port), time.monotonic() + 60
    while time.monotonic() < deadline:
        with suppress(ConnectionRefusedError):
            connection.connect()
            return connection
        time.sleep(0.05)
    raise Failure(f"nothing listens on port {port}")


def post(port: int, path: str, token: str, body: object, **headers: str) -> bytes:
    """On a new connection, since a server closes one that has been idle."""
    connection = connect(port)
    headers |= {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    connection.request("POST", path, json.dumps(body).encode(), headers)
    response = connection.getresponse()
    data = response.read()
    connection.close()
    expect(response.status < 300, f"{path} answered {response.status}: {data[:200]!r}")
    return data


class Process:
    """One that ends with its input, and what it and its descendants have used."""

    def __init__(self, argv: Sequence[str], environ: Mapping[str, str]) -> None:
        self._process = subprocess.Popen(
            argv,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=environ,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self._process.communicate(timeout=10)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    def line(self) -> bytes:
        assert self._process.stdout
        line: bytes = self._process.stdout.readline()
        expect(line, f"{self._process.args!r} has exited")
        return line

    def cpu_ms(self) -> float:
        """So far, in the system's ticks of 10 ms."""
        top, seconds = psutil.Process(self._process.pid), 0.0
        for each in (top, *top.children(recursive=True)):
            with suppress(psutil.Error):
                seconds += sum(each.cpu_times()[:4])
        return seconds * 1000

    def resident_mb(self) -> float:
        """On Linux, its peak so far plus its children's; elsewhere its present size."""
        pid = self._process.pid
        if not Path(f"/proc/{pid}").exists():
            return float(psutil.Process(pid).memory_info().rss / 1e6)
        kib = 0
        for status in Path("/proc").glob("[0-9]*/status"):
            with suppress(OSError):
                text = status.read_text(encoding="utf-8", errors="replace")
                if re.search(rf"(?m)^P?Pid:\s*{pid}$", text):
                    kib += sum(map(int, re.findall(r"VmHWM:\s*(\d+)", text)))
        return kib * 1024 / 1e6


class Server(Process):
    """A process that has answered `initialize` and `tools/list` over stdio."""

    def __init__(self, argv: Sequence[str], environ: Mapping[str, str]) -> None:
        super().__init__(argv, environ)
        self._id = 0
        # Of the last response, as it crossed the pipe.
        self.wire_bytes = 0
        client = {"name": "benchmarks", "version": "1"}
        self._request(
            "initialize", {"protocolVersion": _PROTOCOL, "capabilities": {}, "clientInfo": client}
        )
        self._send({"jsonrpc": "2.0", "method": "notifications/initialized"})
        self._request("tools/list", {})

    def _send(self, message: dict[str, Any]) -> None:
        assert self._process.stdin
        self._process.stdin.write(json.dumps(message).encode() + b"\n")
        self._process.stdin.flush()

    def _receive(self) -> bytes:
        return self.line()

    def _request(self, method: str, params: dict[str, Any]) -> Any:
        self._id += 1
        self._send({"jsonrpc": "2.0", "id": self._id, "method": method, "params": params})
        while True:
            message = json.loads(data := self._receive())
            if message.get("id") == self._id and "method" not in message:
                expect("result" in message, f"{method} failed: {message}")
                self.wire_bytes = len(data)
                return message["result"]

    def call(self, tool: str, /, **arguments: Any) -> str:
        result = self._request("tools/call", {"name": tool, "arguments": arguments})
        text: str = result["content"][0]["text"]
        expect(not result.get("isError"), f"{tool} failed: {text}")
        return text


class HttpServer(Server):
    """Ours, over HTTP."""

    def __init__(self, argv: Sequence[str], environ: Mapping[str, str]) -> None:
        self._port, self._key = free_port(), "a-key-for-the-benchmark"
        argv = [*argv, "--http", "--port", str(self._port)]
        super().__init__(argv, {**environ, "MCP_ACCESS_KEY": self._key})

    def __exit__(self, *_: object) -> None:
        self._process.terminate()
        super().__exit__()

    def _send(self, message: dict[str, Any]) -> None:
        headers = {"Accept": "application/json, text/event-stream"}
        headers["MCP-Protocol-Version"] = _PROTOCOL
        self._answer = post(self._port, "/mcp", self._key, message, **headers)

    def _receive(self) -> bytes:
        return self._answer
