"""The `seatbelt` level: macOS's sandbox-exec, with a profile that allows all but what it names.

An allowlist would break toolchains in ways that only a Mac can show. In a profile, the last rule
that matches decides. It was compared with those of Gemini CLI, Codex and sandbox-runtime.
"""

import os
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from coding_kit.base.access import Level, within
from coding_kit.base.hosts import PROXY_PORTS
from coding_kit.base.tables import MacTables
from coding_kit.sandbox.policy import Policy, Prefix

_DEVICES = r"^/dev/(null|zero|u?random|stdout|stderr|fd/[0-9]+|ptmx|tty|dtracehelper)$"
_TERMINALS = '(regex #"^/dev/ttys[0-9]+$")'
# The system gives this to a process for the pseudo-terminals that it opened itself.
_OWN_TERMINALS = f'(require-all {_TERMINALS} (extension "com.apple.sandbox.pty"))'
_RESOLVER = "/private/var/run/mDNSResponder"
# A hard link or a clone would give a file's content another name.
_READS = "file-read-data file-link file-clone"
_SEES = f"{_READS} file-read-metadata file-test-existence"
_AS_IF_ABSENT = f"{_SEES} (with errno ENOENT)"
# sandbox-exec rejects a rule of over 65,535 bytes, and a path has at most 1,024.
_FILTERS_PER_RULE = 30


def in_home(home: str, names: Iterable[str]) -> list[str]:
    """A last link is not followed: a command could make a missing cache a link to any folder."""
    parts = (os.path.split(os.path.join(home, name)) for name in names)
    return [os.path.join(os.path.realpath(folder), name) for folder, name in parts]


def in_home_with_targets(home: str, names: Iterable[str]) -> list[str]:
    paths = in_home(home, names)
    return [*dict.fromkeys((*paths, *map(os.path.realpath, paths)))]


def _filters(kind: str, paths: Iterable[str]) -> list[str]:
    escaped = (path.replace("\\", "\\\\").replace('"', '\\"') for path in paths)
    return [f'({kind} "{path}")' for path in escaped]


def _rule(head: str, filters: list[str]) -> list[str]:
    """No filters give no rule, since one without any would apply to everything."""
    starts = range(0, len(filters), _FILTERS_PER_RULE)
    return [f"({head} {' '.join(filters[at : at + _FILTERS_PER_RULE])})" for at in starts]


def profile(policy: Policy, tables: MacTables) -> str:
    return "\n".join([*_processes(tables), *_files(policy, tables), *_network(policy, tables)])


def _processes(tables: MacTables) -> list[str]:
    services = [
        *_filters("global-name-prefix", tables.closed_services),
        *_filters("xpc-service-name-prefix", tables.closed_services),
        # Every app takes orders for its windows under this name.
        *_filters("local-name", ["com.apple.axserver"]),
    ]
    return [
        "(version 1)",
        "(allow default)",
        # Each of these has another, unconfined process do the work.
        "(deny appleevent-send lsopen job-creation user-preference-write)",
        *_rule("deny mach-lookup", services),
        # It could press a button in the owner's place.
        "(deny hid-control)",
        "(deny signal)",
        "(allow signal (target same-sandbox))",
        # Either of these two is enough to read the keys in another process's environment.
        '(deny sysctl-read (sysctl-name-prefix "kern.procargs"))',
        "(deny process-info-pidinfo)",
        "(allow process-info-pidinfo (target same-sandbox))",
    ]


def _files(policy: Policy, tables: MacTables) -> list[str]:
    writable = [*policy.folders, *policy.write]
    opened = [*policy.read, *writable]
    lines = [
        # Rules go by path, and a mount changes what a path leads to. Disk Arbitration, which
        # mounts for hdiutil and diskutil, asks its caller's sandbox too.
        "(deny file-mount file-unmount)",
        # F_MAKECOMPRESSED and F_TRANSFEREXTENTS change a file that was opened only to be read.
        "(deny system-fcntl (fcntl-command 80 110))",
        "(deny file-write*)",
        f'(allow file-write* (regex #"{_DEVICES}"))',
        f"(deny file-read-data {_TERMINALS})",
        f"(allow file-read-data file-write* {_OWN_TERMINALS})",
        *_rule("allow file-write*", _filters("subpath", (*tables.temp_folders, *writable))),
        f'(deny {_AS_IF_ABSENT} (regex #"{tables.dotenv_paths}"))',
        *_rule(f"allow {_SEES}", _filters("subpath", (*tables.temp_folders, *opened))),
        *_rule(f"deny {_READS} file-write*", _filters("subpath", policy.denied)),
    ]
    for operation, paths in ((_READS, opened), ("file-write*", writable)):
        inside = [p for p in paths if within(p, *policy.denied) and p not in policy.denied]
        lines += _rule(f"allow {operation}", _filters("subpath", inside))
    # What is writable inside a locked folder, such as a submodule's part of .git, goes between.
    locked = [*policy.locked, *(top for top in policy.folders if not policy.folders[top])]
    reopened = [path for path in policy.write if within(path, *locked)]
    lines += _rule("deny file-write*", _filters("subpath", locked))
    lines += _rule("allow file-write*", _filters("subpath", reopened))
    relocked = [path for path in locked if within(path, *reopened)]
    lines += _rule("deny file-write*", _filters("subpath", relocked))
    lines += _rule("deny file-write*", _filters("subpath", policy.masked))
    # Most programs do without a file that is missing, and stop at one that is forbidden.
    unseen = [path for path in policy.denied if not any(within(p, path) for p in opened)]
    lines += _rule(f"deny {_AS_IF_ABSENT}", _filters("subpath", unseen))
    # But `ls` and `find` would fail on a name that is listed and then missing.
    closed = _READS if policy.sight == "utility" else _AS_IF_ABSENT
    lines += _rule(f"deny {closed}", _filters("subpath", policy.masked))
    # A link in the place of a writable folder would carry the next command's grant elsewhere.
    pinned = [*policy.pinned(), *filter(os.path.exists, writable)]
    # So would moving the folder around a denied path, such as a config file in a temp folder.
    above = {str(folder) for path in policy.denied for folder in Path(path).parents}
    pinned += sorted(folder for folder in above if within(folder, *tables.temp_folders, *writable))
    return lines + _rule("deny file-write-unlink", _filters("literal", pinned))


def _network(policy: Policy, tables: MacTables) -> list[str]:
    """Nothing limits what comes in: to such a rule, `localhost` is every address of the Mac."""
    lines, writable = ["(deny network-outbound)"], [*policy.folders, *policy.write]
    if policy.network:
        lines.append('(allow network-outbound (remote ip "*:*"))')
        lines += _rule("allow network-outbound", _filters("literal", [_RESOLVER]))
    else:
        # A `local ip` filter here would match every outgoing connection.
        ports = sorted(policy.open_ports) if policy.only_open_ports else ["*"]
        lines += _rule("allow network-outbound", [f'(remote ip "localhost:{n}")' for n in ports])
        others = [f'(remote ip "*:{n}")' for n in PROXY_PORTS if n not in policy.open_ports]
        lines += _rule("deny network-outbound", others)
    own = [f"(remote unix-socket {path})" for path in _filters("subpath", writable)]
    lines += _rule("allow network-outbound", own)
    # `localhost` does not match ::ffff:127.0.0.1.
    closed = sorted({*policy.blocked_ports, *tables.closed_ports})
    return lines + _rule("deny network-outbound", [f'(remote ip "*:{port}")' for port in closed])


class Seatbelt:
    name = "seatbelt"
    level: Level = "seatbelt"

    def __init__(self, tables: MacTables) -> None:
        self._tables = tables

    def prefix(self, policy: Policy, resources: ExitStack) -> Prefix:
        return Prefix(["/usr/bin/sandbox-exec", "-p", profile(policy, self._tables)])
