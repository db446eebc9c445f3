"""Name what the sandbox denied, when a failed command's output shows signs of it."""

import json
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from coding_kit import grants
from coding_kit.base import hosts, own_ports
from coding_kit.base.access import Level, within
from coding_kit.base.grant import Grant, allow_line
from coding_kit.base.messages import Message, listed
from coding_kit.base.replies import clip, printable
from coding_kit.programs.toolchains import linked_packages
from coding_kit.sandbox.loopbacks import Loopback
from coding_kit.sandbox.policy import Policy
from coding_kit.sandbox.proxy_variables import CHOICE, NODES_SWITCH
from coding_kit.workspace.disk import read_small
from coding_kit.workspace.project import Project

DENIED = re.compile(
    r"permission denied|not permitted|read-only file|resource busy|\b(EACCES|EPERM|EROFS|EBUSY)\b"
    r"|access is denied|forbidden by its access",
    re.IGNORECASE,
)
_MISSING = re.compile(r"no such file|not found|ENOENT|not exist|cannot (find|open)", re.IGNORECASE)
_UNOPENED = re.compile(f"{DENIED.pattern}|(not|n't|unable to) (open|read)", re.IGNORECASE)
_UNSET = re.compile(
    r"KeyError: '[A-Z][A-Z0-9_]+'|(?i:environment variable|env var|field required)"
    # Not the package of that name, when it is what is missing.
    r"|(?i:(?<!['/])dotenv(?!['/]))"
    r"|\b(?!(?:ERROR|FAIL|FAILED|FATAL|WARN|WARNING|INFO|DEBUG)\b)[A-Z][A-Z0-9_]{3,}\b"
    r".{0,30}\b(not set|not defined|undefined|missing|required|not found)\b"
)
_PATH = re.compile(r"""'([^'\n]+)'|"([^"\n]+)"|([^\s'"`:,()]*[/.][^\s'"`:,()]+)""")
_VARIABLE = re.compile(r"\b[A-Z][A-Z0-9_]{2,}\b")
_PYTHON = re.compile(r"No module named '(\w+)")
_NODE = re.compile(r"Cannot find (?:module|package) '((?:@[\w.-]+/)?\w[\w.-]*)")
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
_MOST = 3


class Cause(NamedTuple):
    reason: Message
    # What would lift it.
    wanted: Grant | None = None


@dataclass(frozen=True)
class Failure:
    project: Project
    # The end of it. A command can print anything, so this only ever leads to a question.
    output: str
    program: str
    policy: Policy
    level: Level
    # Where logins are known to lie in the home folder.
    secrets: Sequence[str]
    # Where the owner has a login for this package manager that it was not given.
    withheld_logins: Mapping[str, Grant] = field(default_factory=dict)
    # What is locked only because no copy of it could be kept.
    too_big: Sequence[str] = ()
    # Whether it could download from any host; and whether its proxy has named what failed.
    is_online: bool = False
    is_told: bool = False

    def is_outside(self, path: str) -> bool:
        return self.level != "seatbelt" and os.path.exists(path) and not self.policy.can_read(path)

    def spelled(self, path: str) -> str:
        home = str(self.project.settings.home)
        if self.project.holding(Path(path)):
            path = self.project.relative(Path(path))
        elif within(path, home):
            path = "~/" + os.path.relpath(path, home)
        return clip(printable(path), 200)


def notes(failure: Failure, is_key: Callable[[str], bool]) -> list[str]:
    """Each ends with the line that would lift it, if there is one, and that grant then waits."""
    variable = _variable_cause(failure, is_key)
    causes = [_network_cause(failure), variable]
    if needed := _package_cause(failure) or _interpreter_cause(failure):
        causes.append(needed)
    else:
        causes.append(_mask_cause(failure, not variable and bool(_UNSET.search(failure.output))))
        named = _named_paths(failure.output, failure.policy.cwd)
        causes.append(next(filter(None, (_path_cause(failure, *each) for each in named)), None))
    if failure.level == "container" and "NtCreateDirectoryObject" in failure.output:
        causes.insert(0, Cause(Message("mxc.msys")))
    is_root = sys.platform != "win32" and os.geteuid() == 0
    foreign = is_root and os.stat(failure.policy.workspace).st_uid != 0
    if foreign and DENIED.search(failure.output):
        causes.append(Cause(Message("denial.foreign_workspace")))
    return [
        grants.offer(failure.project, Message("denial.likely", cause=reason), wanted)
        for reason, wanted in [*filter(None, causes)][:_MOST]
    ]


def _network_cause(failure: Failure) -> Cause | None:
    output, level = failure.output, failure.level
    socket_denied = _SOCKET.search(output) and DENIED.search(output)
    if failure.is_told:
        # Then no further grant is needed.
        could_install = failure.project.settings.grants.installs and not failure.is_online
        is_download = could_install and _DOWNLOAD.search(output)
        return Cause(Message("denial.not_an_install")) if is_download else None
    if failure.is_online:
        if level == "reduced" and socket_denied:
            return Cause(Message("denial.unix_sockets"))
        if _LOGIN.search(output) and (failure.policy.installs or _DOWNLOAD.search(output)):
            for name, grant in failure.withheld_logins.items():
                return Cause(Message("denial.login", name=name), grant)
    if failure.policy.network:
        return None
    # Go words a refused connection as `dial tcp`, like a failed look-up.
    if level == "full" and _REFUSED.search(output) and (port := _port_cause(failure)):
        return port
    if failure.policy.only_open_ports and socket_denied and (named := _PORT.findall(output)):
        return Cause(Message("denial.port_closed", port=int(named[-1])), Grant("port", named[-1]))
    if _NETWORK.search(output) or (level in ("seatbelt", "container") and socket_denied):
        if failure.is_online or not _DOWNLOAD.search(output):
            env = failure.policy.env
            is_nodes = level in hosts.LEVELS and "getaddrinfo E" in output
            if env.get(CHOICE) == "off" or (is_nodes and NODES_SWITCH not in env):
                return Cause(Message("denial.without_proxy", name=CHOICE))
            if level in hosts.LEVELS:
                return Cause(Message("denial.past_the_proxy"))
            why = grants.why_no_hosts(level) if failure.project.settings.grants.hosts else None
            return Cause(Message("denial.no_hosts", why=why) if why else Message("denial.offline"))
        if failure.project.settings.grants.installs:
            return Cause(Message("denial.not_an_install"))
        return Cause(Message("denial.download"), Grant("installs"))
    if level == "reduced" and (socket_denied or _REFUSED.search(output)):
        return Cause(Message("denial.sockets"))
    if level == "full" and _REFUSED.search(output):
        return Cause(Message("denial.ports", line=allow_line("port", "NUMBER")))
    return None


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


def _variable_cause(failure: Failure, is_key: Callable[[str], bool]) -> Cause | None:
    """The last variable that the output misses, of those that the server has and held back."""
    held_back = failure.project.settings.environ.keys() - failure.policy.env.keys()
    for line in reversed(failure.output.splitlines()):
        for name in _VARIABLE.findall(line) if _UNSET.search(line[:1000]) else ():
            if name in held_back and is_key(name):
                return Cause(Message("denial.key", name=name))
            if name in held_back:
                return Cause(Message("denial.variable", name=name), Grant("env", name))
    return None


def _package_cause(failure: Failure) -> Cause | None:
    project, cwd = failure.project, Path(failure.policy.cwd)
    for link, place in linked_packages(project.holding(cwd) or project.main, cwd).items():
        if failure.policy.sight != "utility" and failure.is_outside(str(place)):
            name, shown = project.name(link), failure.spelled(str(place))
            reason = Message("denial.linked_package", name=name, place=shown)
            return Cause(reason, Grant("read", str(place)))
    for name, place in _linked_packages(failure.output, failure.policy):
        if failure.is_outside(str(place)):
            reason = Message("denial.linked_package", name=name, place=failure.spelled(str(place)))
            return Cause(reason, grants.folder_grant(failure.project, place, write=False))
    return None


def _linked_packages(output: str, policy: Policy) -> Iterator[tuple[str, Path]]:
    """Where a missing one leads, as after `pip install -e ../lib`, `npm link` or `file:../lib`."""
    missing, virtualenv = _PYTHON.search(output), policy.env.get("VIRTUAL_ENV")
    if missing and virtualenv:
        homes = [up + missing[1] + end for up in ("", "src/") for end in ("", ".py")]
        for record in Path(virtualenv).glob("lib/*/site-packages/*.dist-info/direct_url.json"):
            with suppress(ValueError, LookupError, TypeError, AttributeError):
                url = json.loads(read_small(record))["url"]
                place = Path(os.path.realpath(unquote(url.removeprefix("file://"))))
                if url.startswith("file://") and any(os.path.exists(place / at) for at in homes):
                    yield missing[1], place
    missing, cwd = _NODE.search(output), Path(policy.cwd)
    for up in (cwd, *cwd.parents):
        if missing and os.path.islink(link := up / "node_modules" / missing[1]):
            yield missing[1], Path(os.path.realpath(link))


def _interpreter_cause(failure: Failure) -> Cause | None:
    """Of the file that really has to be executed: what a script's first line or a link leads to."""
    real = os.path.realpath(failure.program)
    line = re.match(rb"#!\s*(/[^\s\0]+)", read_small(real))
    if failure.level == "container":
        # A virtualenv's programs are no links there, and start the Python that its settings name.
        settings = read_small(Path(real).parent.parent / "pyvenv.cfg")
        line = re.search(rb"(?m)^executable = (.+?)\r?$", settings)
    interpreter = os.path.realpath(os.fsdecode(line[1])) if line else real
    if not failure.is_outside(interpreter):
        return None
    folder = os.path.dirname(interpreter)
    installation = os.path.dirname(folder) if os.path.basename(folder) == "bin" else folder
    program, needed = os.path.basename(failure.program), failure.spelled(interpreter)
    reason = Message("denial.interpreter", program=program, name=needed)
    return Cause(reason, _first_grantable(failure, "read", (installation, interpreter)))


def _mask_cause(failure: Failure, misses_variable: bool) -> Cause | None:
    """The masked files that the output names, or that would have set a variable that it misses."""
    policy, complaints = failure.policy, failure.output
    if policy.sight == "utility":
        # Its own output lists names, and `diff` exits with 1 when all went well.
        complaints = "\n".join(filter(_UNOPENED.search, complaints.splitlines()))

    def is_named(path: str) -> bool:
        name = re.escape(os.path.basename(path))
        return bool(re.search(rf"(?<!\w){name}(?!\.?\w)", complaints))

    def is_dotenv(path: str) -> bool:
        return failure.project.rules.is_dotenv(failure.project.relative(Path(path)))

    masks = [path for path in policy.masked if is_named(path)]
    is_git = os.path.basename(failure.program) == "git"
    if not masks and misses_variable and not is_git and policy.sight != "utility":
        masks = list(filter(is_dotenv, policy.masked))
    # As from `zip -q`, which names no file.
    is_vague = policy.sight == "utility" and not any(_named_paths(failure.output, policy.cwd))
    if not masks and is_vague and DENIED.search(failure.output):
        masks = [*policy.masked]
    if not masks:
        return None
    # The one nearest to where the command ran.
    masks.sort(key=lambda path: (os.path.relpath(path, policy.cwd).count(os.sep), len(path)))
    names = listed([failure.spelled(path) for path in masks], 3)
    if policy.sight:
        has_settings = policy.sight == "code" and is_dotenv(masks[0])
        more = Message("denial.closed_dotenv") if has_settings else None
        return Cause(Message("denial.closed", names=names, more=more))
    wanted = grants.for_name(failure.project, "show", failure.project.relative(Path(masks[0])))
    # No grant for commands shows a secret to git.
    has_settings = is_dotenv(masks[0]) and not is_git
    reason = Message("denial.masked_dotenv" if has_settings else "denial.masked", names=names)
    return Cause(reason, None if is_git else wanted)


def _path_cause(failure: Failure, path: str, denied: bool) -> Cause | None:
    policy, level, name = failure.policy, failure.level, failure.spelled(path)
    is_open = policy.can_read(path) or (level == "seatbelt" and not within(path, *policy.denied))
    if not is_open and within(path, *failure.secrets) and os.path.exists(path):
        return Cause(Message("denial.secret", name=name), Grant("read", path))
    if within(path, *policy.masked, *policy.denied) and not policy.can_write(path):
        return None
    # The runner explains these.
    if any(within(path, big) or within(big, path) for big in failure.too_big):
        return None
    holder = failure.project.holding(Path(path))
    if denied and holder and not holder.is_writable:
        return Cause(Message("denial.read_only", name=name), Grant("folder", str(holder.root)))
    if denied and level != "reduced":
        if path in policy.pinned():
            return Cause(Message("denial.pinned", name=name))
        if within(path, *policy.locked):
            return Cause(Message("denial.never_written", name=name))
    # No grant for commands holds for a utility.
    if policy.sight == "utility":
        return Cause(Message("denial.outside", name=name)) if failure.is_outside(path) else None
    if failure.is_outside(path):
        return Cause(Message("denial.outside", name=name), Grant("read", path))
    folder = os.path.dirname(path)
    # Unless it is mounted, bubblewrap says of the folder only that it is not there.
    is_unseen = not os.path.exists(path) and failure.is_outside(folder)
    if (denied or is_unseen) and not policy.can_write(path):
        wanted = _first_grantable(failure, "write", (path, folder))
        if denied or wanted:
            return Cause(Message("denial.write" if denied else "denial.create", name=name), wanted)
    return None


def _first_grantable(failure: Failure, kind: str, paths: Sequence[str]) -> Grant | None:
    """A whole home or temp folder is no narrow grant."""
    wide = (os.path.realpath(failure.project.settings.home), "/tmp")
    narrow = (path for path in paths if not any(within(top, path) for top in wide))
    wanted = (grants.grantable(failure.project, Grant(kind, path)) for path in narrow)
    return next(filter(None, wanted), None)


def _named_paths(output: str, cwd: str) -> Iterator[tuple[str, bool]]:
    """The paths on lines that complain, last first, and whether the complaint is a denial."""
    for line in reversed(output.splitlines()):
        if (denied := bool(DENIED.search(line))) or _MISSING.search(line):
            for groups in _PATH.findall(line[:1000])[::-1]:
                path = os.path.join(cwd, "".join(groups).replace("\0", ""))
                # A web app's tests complain about routes, such as /home or /admin/users.
                top, _, below = path.strip("/").partition("/")
                is_route = not below or not os.path.isdir(f"/{top}")
                if top in ("proc", "dev") or (is_route and not os.path.splitdrive(path)[0]):
                    continue
                if denied or os.path.exists(os.path.dirname(path)):
                    yield os.path.realpath(path), denied
