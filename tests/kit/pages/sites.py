"""Pages to look at: files of a project, a job's server, and listeners of the test's own."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests import harness

HEAD = '<!doctype html><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
# Serves the project's files, and a login that a cookie keeps.
SERVER = """
import http.server, sys, time
class Handler(http.server.SimpleHTTPRequestHandler):
    def answer(self, status, body, *headers):
        self.send_response(status)
        for header in (("Content-Type", "text/html"), *headers):
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body.encode())
    def do_GET(self):
        if self.path == "/me":
            self.answer(200, self.headers["Cookie"] or "nobody")
        elif self.path.startswith("/to/"):
            self.answer(302, "", ("Location", self.path[4:]))
        elif self.path == "/slow":
            time.sleep(0.5)
            self.answer(200, "slow answer")
        elif self.path.startswith("/never"):
            time.sleep(60)
        else:
            super().do_GET()
    def do_POST(self):
        form = self.rfile.read(int(self.headers["Content-Length"])).decode()
        if self.path == "/login":
            self.answer(303, "", ("Set-Cookie", form), ("Location", "/me"))
        else:
            self.answer(422, '{"email": "is taken"}')
time.sleep(float(sys.argv[2]))
server = http.server.ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler)
print("ready", flush=True)
server.serve_forever()
"""


class Site:
    def __init__(self, agent, root):
        harness.need("chromium")
        self.agent, self.root = agent, root

    def write(self, html="", **files):
        named = {name.replace("_", "."): content for name, content in files.items()}
        harness.write_tree(self.root, {"index.html": HEAD + html, **named})

    def view(self, html, *steps, **arguments):
        """The reply without its heading."""
        self.write(html)
        return self.ok("index.html", *steps, **arguments).partition("\n")[2]

    def ok(self, url, *steps, **arguments):
        return self.agent.ok("view_page", url=url, steps=[*steps], **arguments)

    def missed(self, kind, html, *steps):
        """What the refusal says is there."""
        self.write(html)
        refused = self.agent.refused("view_page", url="index.html", steps=[*steps])
        assert f"page.step_{kind}" in refused.kinds, refused
        return refused.partition("The page now:")[0].splitlines()[1:]

    def serve(self, port=None, delay=0):
        port = port or harness.free_port()
        harness.write_tree(self.root, {"server.py": SERVER})
        waiting = {"background": True} if delay else {"until": "ready"}
        self.agent.ok("run_command", command=f"python3 -m server {port} {delay}", **waiting)
        return port


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """One browser for a whole file of tests."""
    # Inside the session, a skip would arrive as a group of errors.
    harness.need("chromium")
    folder = tmp_path_factory.mktemp("site").resolve()
    (root := folder / "project").mkdir()
    with harness.session("memory", [str(root)], harness.isolated_environ(folder)) as agent:
        yield Site(agent, root)


@contextmanager
def listener():
    """Gives its port, and the paths that it was asked for."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(b"the owner's own")

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", harness.free_port()), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server.server_port, asked
        finally:
            server.shutdown()
