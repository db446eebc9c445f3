"""The proxy, and what it dials. Every listener here is the test's own."""

import http.client
import socket
import ssl
from contextlib import ExitStack, closing
from functools import partial
from http.server import BaseHTTPRequestHandler

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coding_kit.base import hosts, own_ports
from coding_kit.base.errors import Refusal
from coding_kit.base.grant import Grant
from coding_kit.sandbox import dialling, owners_proxy
from coding_kit.sandbox.proxy import Proxy
from tests import harness
from tests.kit.programs.registries import write_certificate
from tests.kit.sandbox import outside


@pytest.fixture(autouse=True)
def asked(monkeypatch):
    # On macOS and Windows, the machine's own proxy would count.
    monkeypatch.setattr("urllib.request.getproxies", dict)
    return outside.resolve_on_loopback(monkeypatch)


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def site(stack):
    return stack.enter_context(outside.site())


@pytest.fixture
def proxy(stack, root, environ):
    """Gives the port of one that opens these hosts."""

    def start(*granted, ports=(), **variables):
        harness.write_config(environ, f"[grants]\nhosts = {[*granted]}\nports = {[*ports]}")
        settings = harness.settings_for([str(root)], environ | variables)
        port = (listener := socket.create_server(("127.0.0.1", 0))).getsockname()[1]
        stack.callback(Proxy([listener], partial(dialling.dial_granted, settings)).close)
        return port

    return start


def ask(port, address, body=None):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=20)) as connection:
        connection.request("POST" if body else "GET", address, body)
        answer = connection.getresponse()
        return answer.status, answer.read()


def through_tunnel(port, name, target_port, context=None):
    kind = http.client.HTTPConnection
    kind = partial(http.client.HTTPSConnection, context=context) if context else kind
    with closing(kind("127.0.0.1", port, timeout=20)) as connection:
        connection.set_tunnel(name, target_port)
        connection.request("GET", "/")
        return connection.getresponse().read()


@pytest.mark.parametrize(
    ("text", "stored"),
    [
        ("API.Example.test.", "api.example.test"),
        ("https://api.example.test/v1?a=b", "api.example.test"),
        ("*.example.test:08443", "*.example.test:8443"),
        ("bücher.test", "xn--bcher-kva.test"),
        ("[2001:DB8:0::1]:80", "[2001:db8::1]:80"),
        *((bad, "") for bad in "* *.test a.*.test a:0 a:65536 10.0.0.0/8 127.1 0x7f000001".split()),
        *((bad, "") for bad in ("", "a b", "me@a.test", "-a.test", "a..test", "*.10.0.0.1")),
    ],
)
def test_a_host_has_one_spelling(text, stored):
    assert hosts.spelled(text) == stored


@given(st.text("ab.*:[]01/-é%", max_size=14))
def test_a_stored_host_reads_back_and_covers_itself(text):
    if stored := hosts.spelled(text):
        assert hosts.spelled(stored) == stored == hosts.joined(*hosts.split(stored))
        assert hosts.covers(stored, *hosts.split(stored))


def test_a_grant_covers_its_name_or_subdomains_on_its_ports():
    names = ("a.test", "x.a.test", "y.x.a.test", "xa.test", "a.test.b.test")
    every = [(name, port) for name in names for port in (80, 443, 8080)]

    def opened(host):
        return {each for each in every if hosts.covers(host, *each)}

    assert opened("a.test") == {("a.test", 80), ("a.test", 443)}
    assert opened("*.a.test:8080") == {("x.a.test", 8080), ("y.x.a.test", 8080)}


def judged(address, port=5432, **more):
    places = {hosts.place_of(each, {"192.168.1.5"}) for each in ("203.0.113.9", address)}
    try:
        dialling.judge("a.test", port, places, [6379, 8765], [8765], **more)
    except Refusal as refusal:
        return refusal.reason.kind, refusal.wanted
    return None


def test_each_address_behind_a_name_is_judged():
    for local in "127.0.0.1 127.9.9.9 ::1 ::ffff:127.0.0.1 0.0.0.0 :: 192.168.1.5".split():
        assert judged(local) == ("network.local", Grant("port", "5432"))
        assert judged(local, 6379) is judged(local, is_named=True) is None
        assert judged(local, 8765, is_named=True) == ("grant.servers_port", None)
    for link in ("169.254.7.7", "fe80::1%eth0", "::ffff:169.254.7.7"):
        assert judged(link) == judged(link, 6379) == ("network.link_local", None)
        assert judged(link, is_named=True) is None
    # A company's mirror.
    assert judged("10.1.2.3") is judged("192.168.1.6") is judged("fd00::9") is None


def test_only_a_granted_host_is_looked_up_or_reached(proxy, site, asked):
    port = proxy(f"a.test:{site.port}", f"unknown.test:{site.port}")
    assert ask(port, f"http://a.test:{site.port}/x?y=1", b"sent") == (200, b"sent")
    assert through_tunnel(port, "A.test", site.port) == b"hello"
    assert ask(port, f"http://unknown.test:{site.port}/")[0] == 502
    for closed in (f"b.test:{site.port}", "a.test", f"a.test:{site.port}@b.test:{site.port}"):
        assert ask(port, f"http://{closed}/")[0] == 403
    with pytest.raises(OSError, match="403"):
        through_tunnel(port, "b.test", site.port)
    assert [line for line, _ in site.requests] == ["POST /x?y=1 HTTP/1.1", "GET / HTTP/1.1"]
    assert "b.test" not in asked


def test_a_granted_name_that_leads_to_loopback_needs_its_port(proxy, site, root, environ):
    host = f"inside.test:{site.port}"
    assert ask(proxy(host), f"http://{host}/")[0] == 403 and not site.requests
    port = proxy(host, ports=[site.port])
    assert ask(port, f"http://{host}/")[0] == 200
    own_ports.announce(harness.settings_for([str(root)], environ).state_dir, site.port)
    assert ask(port, f"http://{host}/")[0] == 403


@pytest.mark.parametrize("behind_another", [False, True])
def test_a_connection_carries_one_request_to_the_host_that_was_judged(proxy, site, behind_another):
    variables = {"http_proxy": f"127.0.0.1:{site.port}"} if behind_another else {}
    host = f"a.test:{site.port}"
    with socket.create_connection(("127.0.0.1", proxy(host, **variables)), 20) as client:
        second = b"GET http://b.test/ HTTP/1.1\r\nHost: b.test\r\n\r\n"
        client.sendall(f"GET http://{host}/ HTTP/1.1\r\nHost: b.test\r\n\r\n".encode() + second)
        answer = http.client.HTTPResponse(client)
        answer.begin()
        assert answer.will_close and answer.read() == b"hello"
        client.sendall(second)
        client.shutdown(socket.SHUT_WR)
        assert client.recv(99) == b""
    assert [headers["host"] for _, headers in site.requests] == [host]


def test_a_websocket_passes(proxy, site):
    host = f"a.test:{site.port}"
    with socket.create_connection(("127.0.0.1", proxy(host)), 20) as client:
        head = f"GET http://{host}/ HTTP/1.1\r\nHost: {host}\r\nUpgrade: websocket\r\n\r\n"
        client.sendall(head.encode())
        with client.makefile("rb") as lines:
            assert b" 101 " in lines.readline()
            while lines.readline().strip():
                pass
            client.sendall(b"ping\n")
            assert lines.readline() == b"PING\n"


@pytest.mark.parametrize(
    "line", ["GET /", "CONNECT a.test", "GET ftp://a.test/", "GET http://a.test:x/", "\x16\3\1"]
)
def test_what_is_no_request_for_a_proxy_is_turned_away(proxy, line):
    with socket.create_connection(("127.0.0.1", proxy("a.test")), 20) as client:
        client.sendall(f"{line} HTTP/1.1\r\nHost: a.test\r\n\r\n".encode())
        assert client.recv(99).startswith(b"HTTP/1.1 400 ")


def test_closing_ends_its_tunnels_and_frees_its_port(site):
    port = (listener := socket.create_server(("127.0.0.1", 0))).getsockname()[1]
    running = Proxy([listener], lambda *_: socket.create_connection(site.server_address))
    with socket.create_connection(("127.0.0.1", port), 20) as client:
        client.sendall(b"CONNECT a.test:443 HTTP/1.1\r\nHost: a.test\r\n\r\n")
        assert b" 200 " in client.recv(99)
        running.close()
        assert client.recv(99) == b""
    assert not harness.is_listening(port)


def test_tls_is_passed_on_unread_or_started_for_a_plain_request(
    proxy, stack, tmp_path, monkeypatch
):
    certificate = write_certificate(tmp_path / "ca.pem", "a.test")
    secure = stack.enter_context(outside.site(certificate=certificate))
    port, address = proxy(f"a.test:{secure.port}"), f"https://a.test:{secure.port}/"
    context = ssl.create_default_context(cafile=certificate)
    assert through_tunnel(port, "a.test", secure.port, context) == b"hello"
    assert ask(port, address)[0] == 502
    monkeypatch.setenv("NODE_EXTRA_CA_CERTS", str(certificate))
    assert ask(port, address, b"x" * 900_000) == (200, b"x" * 900_000)


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_the_owners_proxy_gets_its_login(proxy, site, stack, tmp_path, monkeypatch, scheme):
    certificate = write_certificate(tmp_path / "ca.pem")
    monkeypatch.setenv("NODE_EXTRA_CA_CERTS", str(certificate))
    owners = stack.enter_context(outside.site(certificate=scheme == "https" and certificate))
    variables = {
        "HTTPS_PROXY": f"{scheme}://me:p%40ss@localhost:{owners.port}",
        "no_proxy": "b.test",
    }
    port = proxy(*(f"{name}.test:{site.port}" for name in ("unknown", "b", "inside")), **variables)
    assert through_tunnel(port, "unknown.test", site.port) == b"hello"
    assert ask(port, f"http://unknown.test:{site.port}/a")[0] == 200
    assert ask(port, f"http://b.test:{site.port}/b")[0] == 200
    assert ask(port, f"http://inside.test:{site.port}/")[0] == 403
    assert [(line.split()[1], each["proxy-authorization"]) for line, each in owners.requests] == [
        (f"unknown.test:{site.port}", "Basic bWU6cEBzcw=="),
        (f"http://unknown.test:{site.port}/a", "Basic bWU6cEBzcw=="),
    ]
    assert [each["proxy-authorization"] for _, each in site.requests] == [None, None]


class _Quoting(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_error(200 if self.command == "TRACE" else 503, explain=str(self.headers))

    do_CONNECT = do_TRACE = do_GET


@pytest.mark.parametrize(
    ("line", "status"),
    [("GET http://a.test/", 503), ("CONNECT a.test:443", 503), ("TRACE http://a.test/", 400)],
)
def test_a_proxy_that_quotes_the_request_does_not_show_its_login(proxy, stack, line, status):
    owners = stack.enter_context(outside.site(_Quoting))
    port = proxy("a.test", ALL_PROXY=f"http://me:pass@127.0.0.1:{owners.port}")
    with socket.create_connection(("127.0.0.1", port), 20) as client, client.makefile("rb") as said:
        client.sendall(f"{line} HTTP/1.1\r\nHost: a.test\r\n\r\n".encode())
        answer = said.read()
    assert int(answer.split()[1]) == status and b"bWU6cGFzcw" not in answer


def test_the_owners_proxy_may_speak_socks(proxy, site, stack):
    owners = stack.enter_context(outside.site(outside.Socks))
    port = proxy(f"a.test:{site.port}", ALL_PROXY=f"socks5://me:pass@127.0.0.1:{owners.port}")
    assert through_tunnel(port, "a.test", site.port) == b"hello"
    assert owners.requests == [(b"me", b"pass", b"a.test")]


def test_the_owners_exceptions_to_a_proxy_hold():
    environ = {"https_proxy": "p:1", "NO_PROXY": ".corp.test, b.test:8443,10.0.0.0/8"}
    direct = [("x.corp.test", 443), ("b.test", 8443), ("10.1.1.1", 443), ("a.test", 80)]
    for host in (*direct, ("xcorp.test", 443), ("b.test", 443)):
        assert owners_proxy.chosen(environ, *host) == ("" if host in direct else "p:1")
    mavens = hosts.Through("m:1", "*.a.test|192.168.*")
    chosen = [
        owners_proxy.chosen(environ, n, 443, mavens) for n in ("x.a.test", "192.168.1.1", "c.test")
    ]
    assert chosen == ["", "", "m:1"]
