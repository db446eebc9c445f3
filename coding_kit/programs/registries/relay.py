"""A server on loopback that fetches from the owner's registries, and adds their logins itself.

So no process of a command ever holds a login, whatever it runs. The relay only downloads, only from
the routes of running commands, and only for who knows its key. Address and key last, since Cargo
files what it downloads under them.
"""

import os
import re
import secrets
import socketserver
import ssl
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urljoin, urlsplit

from coding_kit import PROGRAM
from coding_kit.base.lingering import linger
from coding_kit.base.stores import read_record, write_record
from coding_kit.programs.registries import routes
from coding_kit.programs.registries.routes import Connection, Route, origin, relayed

if TYPE_CHECKING:
    import httpx2

_FORMAT = 1
_SECONDS = 120
_LONGEST_QUESTION = 20_000_000
# The only POST that changes nothing.
_AUDIT = re.compile(r"/-/npm/v1/security/(advisories/bulk|audits(/quick)?)$")
_ASKED = """
    accept user-agent if-none-match if-modified-since range content-type content-encoding
""".split()
_ANSWERED = "content-type content-range accept-ranges etag last-modified cache-control".split()
_PYTHON_INDEX = "application/vnd.pypi.simple.v1+json"
_CERTIFICATE_VARIABLES = "SSL_CERT_FILE SSL_CERT_DIR REQUESTS_CA_BUNDLE NODE_EXTRA_CA_CERTS".split()


@dataclass(eq=False)
class Use:
    """One command's use of the relay."""

    routes: list[Route] = field(default_factory=list)
    # The port of the command's proxy, which judges the relay's connections like its own.
    proxy_port: int = 0
    clients: "dict[Connection, httpx2.Client]" = field(default_factory=dict)
    # By host.
    failures: dict[str, str] = field(default_factory=dict)


def trust(environ: Mapping[str, str], certificates: Iterable[str] = ()) -> ssl.SSLContext:
    """The system's certificates, and the owner's."""
    import truststore

    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    given = (environ.get(name, "") for name in _CERTIFICATE_VARIABLES)
    for each in filter(None, (*certificates, *given)):
        kind = "cadata" if "-----" in each else "capath" if os.path.isdir(each) else "cafile"
        with suppress(OSError):
            context.load_verify_locations(**{kind: each})
    return context


class Relay:
    def __init__(self, state_dir: Path, environ: Mapping[str, str]) -> None:
        self._record, self._environ = state_dir / "relay.json", environ
        self._lock = threading.Lock()
        self._uses: list[Use] = []
        self._server: _Server | None = None
        self._served: set[str] = set()
        self.address = ""

    def last_address(self, route: str) -> str:
        """Where the relay was when it last served this registry, if it ever did."""
        return str((read_record(self._record, _FORMAT) or {}).get("served", {}).get(route, ""))

    @contextmanager
    def open(self, use: Use) -> Iterator[None]:
        with self._lock:
            server = self._server = self._server or self._start()
            self._uses.append(use)
        try:
            yield
        finally:
            with self._lock:
                self._uses.remove(use)
                for client in use.clients.values():
                    client.close()
                if not self._uses:
                    server.shutdown()
                    server.server_close()
                    self._server = None

    def _start(self) -> "_Server":
        record = read_record(self._record, _FORMAT) or {}
        try:
            server = _Server(record.get("port", 0), self)
        except OSError:
            server = _Server(0, self)
        key, port = record.get("key") or secrets.token_hex(16), server.server_address[1]
        if not record:
            write_record(self._record, _FORMAT, {"key": key, "port": port, "served": {}})
        self.address, self._served = f"http://127.0.0.1:{port}/relay-{key}", set()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return server

    def route_for(self, address: str) -> Route | None:
        return routes.route_for(address, [each for use in list(self._uses) for each in use.routes])

    def note_served(self, route: Route) -> None:
        with self._lock:
            if route.address not in self._served and (record := read_record(self._record, _FORMAT)):
                self._served.add(route.address)
                if record["served"].get(route.address) != self.address:
                    record["served"][route.address] = self.address
                    write_record(self._record, _FORMAT, record)

    def note_failure(self, route: Route, what: str) -> None:
        for use in list(self._uses):
            if route in use.routes:
                use.failures[urlsplit(route.address).netloc] = what

    def client(self, route: Route) -> "httpx2.Client":
        import httpx2

        connection = route.connection
        with self._lock:
            use = [each for each in self._uses if route in each.routes][-1]
            if connection not in use.clients:
                verify = connection.verifies and trust(self._environ, connection.certificates)
                proxy = f"http://127.0.0.1:{use.proxy_port}"
                transport = httpx2.HTTPTransport(verify=verify, proxy=proxy, retries=2)
                use.clients[connection] = httpx2.Client(transport=transport, trust_env=False)
            return use.clients[connection]


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    # On Windows, the option would let two servers share a port.
    allow_reuse_address = os.name == "posix"
    request_queue_size = 256

    def __init__(self, port: int, relay: Relay) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.relay = relay

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A download that breaks off ends its connection, which the package manager reports."""


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    protocol_version = "HTTP/1.1"
    timeout = _SECONDS
    disable_nagle_algorithm = True

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def finish(self) -> None:
        super().finish()
        linger(self.connection)

    def do_GET(self) -> None:
        import httpx2

        relay = self.server.relay
        asked = (origin(relay.address) + self.path).encode("latin-1")
        if not secrets.compare_digest(asked[: len(relay.address)], relay.address.encode()):
            return self._answer(403, {"connection": "close"})
        address = routes.real(asked).decode("latin-1")
        length = int(self.headers.get("content-length", 0))
        is_audit = _AUDIT.search(urlsplit(address).path) and 0 <= length <= _LONGEST_QUESTION
        if self.command == "POST" and not is_audit:
            return self._answer(405, {"connection": "close"})
        body = self.rfile.read(length) if is_audit else None
        route = relay.route_for(address)
        if route is None:
            return self._answer(307, {"location": address})
        headers = {name: self.headers[name] for name in _ASKED if name in self.headers}
        headers |= route.headers
        try:
            request = httpx2.Request(self.command, address, headers=headers, content=body)
            request.extensions["timeout"] = httpx2.Timeout(_SECONDS).as_dict()
            response = relay.client(route).send(request, stream=True)
        except (httpx2.HTTPError, ValueError, ImportError) as error:
            is_untrusted = "certificate" in str(error).lower()
            what = "has a certificate that is not trusted" if is_untrusted else "did not answer"
            return self._fail(route, 502, what)
        with closing(response):
            return self._pass_on(route, address, response)

    do_HEAD = do_POST = do_GET

    def _pass_on(self, route: Route, address: str, response: "httpx2.Response") -> None:
        relay, status = self.server.relay, response.status_code
        if response.headers.get("proxy-status") == PROGRAM:
            return self._fail(route, 502, "did not answer")
        if status in (401, 403) and route.headers:
            return self._fail(route, status, "did not accept the owner's login")
        if status == 401:
            return self._fail(route, status, "wants a login that the owner's settings do not hold")
        if status >= 500 and self.command != "POST":
            return self._fail(route, status, f"answered with error {status}")
        if status < 400:
            relay.note_served(route)
        headers = {name: response.headers[name] for name in _ANSWERED if name in response.headers}
        if "location" in response.headers:
            target = urljoin(address, response.headers["location"])
            is_ours = relay.route_for(target)
            headers["location"] = relayed(target, relay.address) if is_ours else target
        path = urlsplit(address).path
        is_text = re.search("json|html", headers.get("content-type", "")) or path.endswith(".json")
        if self.command == "GET" and is_text and route.pages and re.search(route.pages, path):
            return self._answer(status, headers, _page(response.read(), address, relay.address))
        if "content-length" in response.headers and "content-encoding" not in response.headers:
            headers["content-length"] = response.headers["content-length"]
        else:
            headers["transfer-encoding"] = "chunked"
        self._begin(status, headers)
        if self.command != "HEAD" and status not in (204, 304):
            is_chunked = "transfer-encoding" in headers
            for part in response.iter_bytes():
                self.wfile.write(b"%x\r\n%s\r\n" % (len(part), part) if is_chunked else part)
            self.wfile.write(b"0\r\n\r\n" if is_chunked else b"")
        return None

    def _fail(self, route: Route, status: int, what: str) -> None:
        self.server.relay.note_failure(route, what)
        # After an error pip takes the package from its next index. At a broken page it stops.
        is_private = route.headers or status == 401
        if is_private and _PYTHON_INDEX in self.headers.get("accept", ""):
            return self._answer(200, {"content-type": _PYTHON_INDEX}, what.encode())
        return self._answer(status, {})

    def _answer(self, status: int, headers: Mapping[str, str], body: bytes = b"") -> None:
        self._begin(status, {**headers, "content-length": str(len(body))})
        if self.command != "HEAD":
            self.wfile.write(body)

    def _begin(self, status: int, headers: Mapping[str, str]) -> None:
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()


def _page(text: bytes, address: str, relay: str) -> bytes:
    """A page of an index, with its links to the same host leading to the relay."""
    host = origin(address)
    ours = relayed(host, relay).encode() + b"/"
    for spelling in (f"{host}/", f"{host}/".replace("/", "\\/")):
        text = text.replace(spelling.encode(), ours)
    text = re.sub(rb"""(href=["']|"url": ?")/(?!/)""", lambda found: found[1] + ours, text)
    # Cargo would ask for a token before it sent any request.
    return re.sub(rb'("auth-required"\s*:\s*)true', rb"\1false", text)
