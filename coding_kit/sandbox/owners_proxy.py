"""The proxy that the owner's variables or system name, and a connection through it."""

import base64
import ipaddress
import re
import socket
import sys
import urllib.request
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from fnmatch import fnmatchcase
from urllib.parse import unquote, urlsplit

from coding_kit.base.errors import cause, os_error
from coding_kit.base.hosts import UNNAMED, Through
from coding_kit.base.messages import Message
from coding_kit.sandbox.proxy import ToProxy
from coding_kit.sandbox.tls_bridge import bridged

_PORTS = {"http": 80, "https": 443}
_LONGEST_LINE = 1 << 16


def chosen(environ: Mapping[str, str], name: str, port: int, through: Through = UNNAMED) -> str:
    """Its address, or nothing if the host is reached directly."""
    # Small letters win, as they do for curl.
    given = {key.lower(): value for key, value in sorted(environ.items())}
    exceptions = re.findall(r"[^,|\s]+", f"{given.get('no_proxy', '')},{through.exceptions}")
    if any(_excepts(each, name, port) for each in exceptions):
        return ""
    schemes = {80: ("http", "all"), 443: ("https", "all")}.get(port, ("https", "http", "all"))
    named = [through.proxy, *(given.get(f"{scheme}_proxy", "") for scheme in schemes)]
    # A desktop app starts the server with none of the shell's variables.
    if not any(named) and sys.platform != "linux" and not urllib.request.proxy_bypass(name):
        named = [urllib.request.getproxies().get(scheme, "") for scheme in schemes]
    return next(filter(None, named), "")


def _excepts(entry: str, name: str, port: int) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(name) in ipaddress.ip_network(entry, strict=False)
    ending = "." + entry.lower().lstrip("*.")
    return fnmatchcase(name, entry) or any(
        f".{each}".endswith(ending) for each in (name, f"{name}:{port}")
    )


def connect(proxy: str, name: str, port: int, seconds: float) -> socket.socket:
    """The login in its address stays with the server."""
    try:
        parts = urlsplit(proxy if "://" in proxy else f"http://{proxy}")
        is_socks = parts.scheme in ("socks", "socks5", "socks5h")
        if not parts.hostname or not (is_socks or parts.scheme in _PORTS):
            raise ValueError
        login = [unquote(each or "").encode() for each in (parts.username, parts.password)]
        with ExitStack() as failed:
            address = (parts.hostname, parts.port or _PORTS.get(parts.scheme, 1080))
            made = failed.enter_context(socket.create_connection(address, seconds))
            if is_socks:
                _ask_socks(made, login, name, port)
            else:
                made = bridged(made, parts.hostname) if parts.scheme == "https" else made
                made = ToProxy(fileno=made.detach())
                basic = base64.b64encode(b":".join(login)).decode()
                made.headers = [("Proxy-Authorization", f"Basic {basic}")] if any(login) else []
            failed.pop_all()
        return made
    except ValueError:
        raise os_error(Message("network.proxy_kind")) from None
    except OSError as error:
        raise os_error(Message("network.proxy_failed", cause=cause(error))) from error


def open_tunnel(proxy: ToProxy, host: str, seconds: float) -> None:
    """For a client that does not ask the proxy itself. A failure closes the connection."""
    headers = "".join(f"{name}: {value}\r\n" for name, value in (("Host", host), *proxy.headers))
    with ExitStack() as failed:
        failed.enter_context(proxy).settimeout(seconds)
        proxy.sendall(f"CONNECT {host} HTTP/1.1\r\n{headers}\r\n".encode())
        with proxy.makefile("rb", buffering=0) as answer:
            if answer.readline(_LONGEST_LINE)[9:10] != b"2":
                raise os_error(
                    Message("network.proxy_failed", cause=Message("network.turned_down"))
                )
            while answer.readline(_LONGEST_LINE).strip():
                pass
        failed.pop_all()


def _ask_socks(made: socket.socket, login: list[bytes], name: str, port: int) -> None:
    """RFC 1928, and RFC 1929 for the login."""

    def counted(text: bytes) -> bytes:
        return bytes([len(text)]) + text

    def ask(question: bytes, size: int) -> bytes:
        made.sendall(question)
        answer = b""
        while len(answer) < size:
            if not (more := made.recv(size - len(answer))):
                raise os_error(Message("network.turned_down"))
            answer += more
        return answer

    status = ask(b"\5" + counted(b"\0\2" if any(login) else b"\0"), 2)[1]
    if status == 2:
        status = ask(b"\1" + b"".join(map(counted, login)), 2)[1]
    request = b"\5\1\0\3" + counted(name.encode()) + port.to_bytes(2)
    if status or (answer := ask(request, 5))[1]:
        raise os_error(Message("network.turned_down"))
    # The rest of the address that it has bound, and the port.
    ask(b"", {1: 3, 4: 15}.get(answer[3], answer[4]) + 2)
