"""What the sandbox's network has to do with a failure."""

import re
from collections.abc import Iterator

from coding_kit.base import own_ports
from coding_kit.base.grant import Grant, allow_line
from coding_kit.base.messages import Message
from coding_kit.sandbox.failures import DENIED, Cause, Failure
from coding_kit.sandbox.loopbacks import Loopback

_NETWORK = re.compile(
    r"name resolution|name or service not known|network is (unreachable|down)|EAI_AGAIN"
    r"|\bENOTFOUND|could ?n.t resolve|could not resolve|UnknownHost|failed host lookup|nodename nor"
    r"|ENETUNREACH|dial (tcp|udp)|got socket error|failed to lookup address",
    re.IGNORECASE,
)
_REFUSED = re.compile(
    r"connection refused|ECONNREFUSED|connect call failed|(could not|failed to) connect",
    re.IGNORECASE,
)
_SOCKET = re.compile(r"socket|\b(listen|connect|bind)\b", re.IGNORECASE)
_DOWNLOAD = re.compile(
    r"registry|failed to fetch|/simple/|pub get|\b(download|dependenc|crate|artifact|distribution"
    r"|nuget|composer|gem|plugin)",
    re.IGNORECASE,
)
# A registry may say of a private package that it does not exist.
_LOGIN = re.compile(
    r"\bE?40[13]\b|unauthori[sz]ed|authenticat|no token found|\b404\b(?!.*/relay-).*/@",
    re.IGNORECASE,
)
_PORT = re.compile(r"(?:localhost|127\.0\.0\.1|::1|\bport)\W{1,4}([0-9]{2,5})\b", re.IGNORECASE)


def causes(failure: Failure) -> Iterator[Cause]:
    output, level = failure.output, failure.level
    socket_denied = _SOCKET.search(output) and DENIED.search(output)
    # Go words a refused connection as `dial tcp`, like a failed look-up.
    port = _port_cause(failure) if level == "full" and _REFUSED.search(output) else None
    if failure.policy.network:
        if level == "reduced" and socket_denied:
            yield Cause(Message("denial.unix_sockets"))
        elif _LOGIN.search(output) and (failure.policy.installs or _DOWNLOAD.search(output)):
            for name, grant in list(failure.withheld_logins.items())[:1]:
                yield Cause(Message("denial.login", name=name), grant)
    elif port:
        yield port
    elif _NETWORK.search(output) or (level == "seatbelt" and socket_denied):
        yield _offline(failure)
    elif level == "reduced" and (socket_denied or _REFUSED.search(output)):
        yield Cause(Message("denial.sockets"))
    elif level == "full" and _REFUSED.search(output):
        yield Cause(Message("denial.ports", line=allow_line("port", "NUMBER")))


def _offline(failure: Failure) -> Cause:
    if not _DOWNLOAD.search(failure.output):
        return Cause(Message("denial.offline"))
    if failure.project.settings.grants.installs:
        return Cause(Message("denial.not_an_install"))
    return Cause(Message("denial.download"), Grant("installs"))


def _port_cause(failure: Failure) -> Cause | None:
    named = [int(port) for port in reversed(_PORT.findall(failure.output))]
    if not named:
        return None
    settings, listening = failure.project.settings, Loopback().listening()
    port = next((port for port in named if port in listening), named[0])
    if port in own_ports.in_use(settings.state_dir):
        return Cause(Message("denial.port_ours", port=port))
    if port not in listening:
        return Cause(Message("denial.port_silent", port=port))
    if port in (*settings.grants.ports, *failure.policy.open_ports):
        return None
    return Cause(Message("denial.port_closed", port=port), Grant("port", str(port)))
