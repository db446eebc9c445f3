"""A large download through the proxy, against the same command with the whole network."""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from benchmarks.client import Server, expect
from benchmarks.inputs import Inputs
from benchmarks.measures import Row, compared, in_turn

MEGABYTES = 250
# By the proxy if there is one, which a client would skip for loopback.
GET = """
import hashlib, http.client, os, sys
port, proxy = int(sys.argv[1]), os.environ.get("HTTPS_PROXY")
connection = http.client.HTTPConnection(proxy.partition("//")[2] if proxy else f"127.0.0.1:{port}")
if proxy:
    connection.set_tunnel("127.0.0.1", port)
connection.request("GET", f"/{sys.argv[2]}")
answer, digest, size = connection.getresponse(), hashlib.sha256(), 0
while part := answer.read(1 << 20):
    digest.update(part)
    size += len(part)
print(size, "proxied" if proxy else "direct")
"""


def _serve(listener: socket.socket) -> None:
    """The path is the rate, in megabytes a second."""
    with suppress(OSError):
        while True:
            with listener.accept()[0] as client:
                rate, began = int(client.recv(4096).split()[1][1:]), time.monotonic()
                client.sendall(b"HTTP/1.0 200 OK\r\n\r\n")
                for sent in range(MEGABYTES):
                    time.sleep(max(0, began + sent / rate - time.monotonic()))
                    client.sendall(bytes(10**6))


def download(inputs: Inputs) -> Iterator[Row]:
    (folder := inputs.scratch / "download").mkdir()
    (folder / "get.py").write_text(GET, encoding="utf-8")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=_serve, args=(listener,), daemon=True).start()
        port, config = listener.getsockname()[1], inputs.scratch / "download.toml"
        config.write_text(f"[grants]\nports = [{port}]\n", encoding="utf-8")

        def get(server: Server, rate: int, way: str) -> None:
            reply = server.call("run_command", command=f"python3 get.py {port} {rate}")
            expect(f"{MEGABYTES * 10**6} {way}" in reply, reply)

        with (
            inputs.ours(folder, MCP_CONFIG=str(config)) as proxied,
            inputs.ours(folder, "--network") as direct,
        ):
            for name, rate, target in (("1 Gbit/s", 125, 1.2), ("loopback's speed", 10**6, None)):
                sides = partial(get, proxied, rate, "proxied"), partial(get, direct, rate, "direct")
                measure = f"Download of {MEGABYTES} MB at {name}, against --network"
                yield compared(measure, proxied, in_turn(5, *sides), target)
