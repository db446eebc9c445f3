"""Who sent an OAuth request, so that one stranger cannot take every place in a bounded list.

A sender can be made up where the proxy does not name it, so it never decides who gets access.
"""

import ipaddress
from collections import Counter
from collections.abc import Iterable
from contextvars import ContextVar

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

# The SDK's handlers do not pass the request on to the provider.
SENDER = ContextVar("sender", default="")
SECRET_IN_HEADER = ContextVar("secret_in_header", default=False)


def noting_sender(app: ASGIApp) -> ASGIApp:
    async def noted(scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        SENDER.set(_sender(headers))
        SECRET_IN_HEADER.set(headers.get("authorization", "").startswith("Basic "))
        await app(scope, receive, send)

    return noted


def most_frequent(senders: Iterable[str]) -> tuple[str, int]:
    """The sender with the most places, and their number. Of equals, the earliest."""
    return Counter(senders).most_common(1)[0]


def _sender(headers: Headers) -> str:
    # The proxy adds the last entry. The rest are whatever the client sent.
    last = ",".join(headers.getlist("x-forwarded-for")).rpartition(",")[2]
    try:
        address = ipaddress.ip_address(last.strip())
    except ValueError:
        return ""
    if address.version == 4:
        return str(address)
    # One connection to the internet comes with a whole /64.
    return str(address.ipv4_mapped or address.packed[:8].hex())
