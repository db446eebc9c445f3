"""Listeners on loopback that stand in for hosts outside, and for the owner's proxies."""

import socket
import socketserver
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from coding_kit.sandbox.relay import join

# Reserved for documentation. Here a connection to it arrives at loopback.
ADDRESS = "198.51.100.7"


def resolve_on_loopback(monkeypatch):
    """Here, names in .test lie outside, but for `inside.test`. Gives those asked for."""
    real, asked = socket.getaddrinfo, []

    def resolve(name, port, *more, **options):
        asked.append(name)
        if name in (ADDRESS, "inside.test", "localhost", "127.0.0.1", "::1"):
            return real("::1" if name == "::1" else "127.0.0.1", port, *more, **options)
        if name.endswith(".test") and not name.startswith("unknown."):
            return real(ADDRESS, port, *more, **options)
        raise socket.gaierror(socket.EAI_NONAME, "unknown")

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    return asked


class _Site(BaseHTTPRequestHandler):
    """It keeps every connection alive, whatever it is asked."""

    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def do_GET(self):
        self.server.requests.append((self.requestline, self.headers))
        if self.headers["upgrade"]:
            self.wfile.write(b"HTTP/1.1 101 Switching\r\nUpgrade: websocket\r\n\r\n")
            self.wfile.write(self.rfile.readline().upper())
            return
        body = self.rfile.read(int(self.headers.get("content-length", 0))) or b"hello"
        self.send_response(200)
        self.send_header("content-length", str(len(body)))
        self.send_header("connection", "keep-alive")
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def do_CONNECT(self):
        """As a proxy, for which every host is on loopback."""
        self.server.requests.append((self.requestline, self.headers))
        with socket.create_connection(("127.0.0.1", int(self.path.rpartition(":")[2]))) as target:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            join(self.connection, target)
        self.close_connection = True


class Socks(socketserver.StreamRequestHandler):
    def handle(self):
        def counted():
            return self.rfile.read(self.rfile.read(1)[0])

        self.rfile.read(1)
        counted()
        self.wfile.write(b"\5\2")
        self.rfile.read(1)
        login = counted(), counted()
        self.wfile.write(b"\1\0")
        self.rfile.read(4)
        name, port = counted(), int.from_bytes(self.rfile.read(2))
        self.server.requests.append((*login, name))
        with socket.create_connection(("127.0.0.1", port)) as target:
            self.wfile.write(b"\5\0\0\1" + bytes(6))
            join(self.connection, target)


@contextmanager
def site(handler=_Site, certificate=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.requests, server.port = [], server.server_port
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate.with_suffix(".both"))
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
