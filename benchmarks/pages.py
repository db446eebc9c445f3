"""The rows for `view_page`, against playwright-mcp on the same browser and the same server."""

import functools
import re
import threading
import time
from collections.abc import Iterator
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from benchmarks.client import Server, expect
from benchmarks.inputs import Inputs, program
from benchmarks.measures import Row, medians, timed

_ROUNDS = 10
_MODULES = 300
# The page tells how long it took to load.
_PAGE = """<!doctype html><title>Shop</title><h1>Order</h1>
<form onsubmit="out.textContent = 'Saved ' + email.value; return false">
<label>Email <input id=email></label><button>Save</button></form><p id=out></p><p id=took></p>
<script>onload = () => { took.textContent = `Loaded in ${Math.round(performance.now())} ms` }
console.error("no stock"); fetch("/missing")</script>"""


class _Files(SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def end_headers(self) -> None:
        self.send_header("Cache-Control", "no-cache")
        super().end_headers()

    def log_message(self, format: str, *args: object) -> None:
        """The table is the only output."""


class _Site(ThreadingHTTPServer):
    request_queue_size = 128


def _ours(server: Server, url: str, fills: bool) -> str:
    steps = ["type Email = a@example.test", "click Save"] if fills else []
    return server.call("view_page", url=url, steps=steps)


def _theirs(server: Server, url: str, fills: bool) -> str:
    replies = [server.call("browser_navigate", url=url)]
    if fills:
        replies.append(server.call("browser_type", target="#email", text="a@example.test"))
        replies.append(server.call("browser_click", target="button"))
    replies.append(server.call("browser_snapshot"))
    replies.append(server.call("browser_console_messages", level="error"))
    replies.append(server.call("browser_network_requests", static=False))
    return "\n".join(replies)


def _pair(ours: Server, theirs: Server, url: str, fills: bool) -> list[tuple[float, float, int]]:
    """For each side: the milliseconds, those beyond the page's loading, and the characters."""
    results = []
    for view, server in ((_ours, ours), (_theirs, theirs)):
        replies: list[str] = []
        # So that neither pays for what the other does after its reply.
        time.sleep(0.3)
        spent = timed(lambda: replies.append(view(server, url, fills)))  # noqa: B023
        wanted = ["no stock", "/missing", "Loaded in", *(["Saved a@"] if fills else [])]
        expect(all(each in replies[0] for each in wanted), f"not the whole page: {replies[0]}")
        loading = int(re.findall(r"Loaded in (\d+) ms", replies[0])[-1])
        results.append((spent, spent - loading, len(replies[0])))
    return results


def pages(inputs: Inputs) -> Iterator[Row]:
    (folder := inputs.scratch / "site").mkdir()
    (folder / "small.html").write_text(_PAGE, "utf-8")
    imports = "".join(f'import "./m{n}.js";' for n in range(_MODULES))
    (folder / "large.html").write_text(f"{_PAGE}<script type=module>{imports}</script>", "utf-8")
    for n in range(_MODULES):
        (folder / f"m{n}.js").write_text(f"export const n = {n};", "utf-8")
    (folder / "m0.js").write_text('console.error("in a module")', "utf-8")
    site = _Site(("127.0.0.1", 0), functools.partial(_Files, directory=str(folder)))
    threading.Thread(target=site.serve_forever, daemon=True).start()
    inputs.allow(folder, "port", str(site.server_port))
    base = f"http://127.0.0.1:{site.server_port}"
    with site, inputs.ours(folder) as ours, inputs.playwright(program("chromium")) as theirs:
        first = _pair(ours, theirs, f"{base}/small.html", False)
        yield Row(
            "First view of a page, with the browser's start", first[0][0], first[1][0], "ms", None
        )
        for name, page, fills in (
            ("View a small page", "small", False),
            ("Fill and send its form", "small", True),
            (f"View a page of {_MODULES} modules", "large", False),
        ):
            rounds = [_pair(ours, theirs, f"{base}/{page}.html", fills) for _ in range(_ROUNDS)]
            whole, beyond, size = (medians([(a[at], b[at]) for a, b in rounds]) for at in range(3))
            yield Row(name, *whole, "ms", None)
            yield Row("The same, beyond the page's loading", *beyond, "ms", 0.5)
            if fills:
                yield Row("Its replies", *size, "characters", None)
        site.shutdown()
