"""The `container` level: Windows' process container, which Microsoft's MXC starts from a policy.

All that the policy does not name is closed, and where two paths overlap the deeper one decides.
"""

import hashlib
import json
import os
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from coding_kit.base.access import Access, Level, within
from coding_kit.base.errors import Refusal
from coding_kit.base.hosts import PROXY_PORTS
from coding_kit.base.messages import Message
from coding_kit.base.settings import Settings
from coding_kit.base.shell_lines import shell_line
from coding_kit.base.stores import private_folder
from coding_kit.base.tables import WindowsTables
from coding_kit.processes import launchers
from coding_kit.processes.capture import capture
from coding_kit.sandbox import mxc_release as release
from coding_kit.sandbox.policy import Policy, Prefix
from coding_kit.sandbox.windows_links import hold_folder
from coding_kit.workspace.project import Project

_LAUNCHER = Path(__file__).with_name("mxc_launcher.py").read_text(encoding="utf-8")
_PROCESSOR = "arm64" if sysconfig.get_platform().endswith("arm64") else "x64"
# Windows 11 24H2. Whether its updates have brought all that is needed, MXC's probe says.
_FIRST_BUILD = 26100
# Without these, hidden files are open; Node and git do not start; and no dev server is reached.
_NEEDED = ("DenyPaths", "EnumeratePaths", "IngressHostLoopbackAllow")
_OWN_VARIABLES = ("SYSTEMROOT", "SYSTEMDRIVE", "WINDIR", "USERPROFILE", "LOCALAPPDATA")
_LOOPBACK = ({"cidr": "127.0.0.1/32"}, {"cidr": "::1/128"})


def config(policy: Policy, tables: WindowsTables) -> dict[str, object]:
    """All but the command and its variables."""
    paths = _paths(policy)
    return {
        "version": "1.0.0",
        "containment": "processcontainer",
        "containerId": f"mcp-{os.urandom(8).hex()}",
        "process": {"cwd": policy.cwd},
        "filesystem": {
            kind: [path for path in paths if paths[path] == kind]
            for kind in ("readwritePaths", "readonlyPaths", "deniedPaths")
        },
        "network": _network(policy, tables),
        # Node, git and PowerShell do not start without the window system and its handles.
        "ui": {"disable": False, "clipboard": "none", "injection": False},
        "processContainer": {
            "capabilities": ["registryRead"],
            "ui": {"isolation": "desktop"},
            "filesystem": {"enumeratePaths": _listed(policy, paths)},
        },
        # Where Windows has no such container, MXC would rewrite the permissions of the files.
        "fallback": {"allowDaclMutation": False},
        "telemetry": {"enabled": False},
    }


def _paths(policy: Policy) -> dict[str, str]:
    """Each with the one list that it goes in: of two, MXC would take the stricter."""
    opened = dict.fromkeys(policy.read, "readonlyPaths")
    opened |= dict.fromkeys(policy.write, "readwritePaths")
    for folder, is_writable in policy.folders.items():
        opened[folder] = "readwritePaths" if is_writable else "readonlyPaths"
    opened |= dict.fromkeys(filter(policy.can_read, policy.locked), "readonlyPaths")
    # No file can be shown in another's place.
    masked = (*policy.masked, *policy.replaced)
    paths = {path: kind for path, kind in opened.items() if not within(path, *masked)}
    # What holds an opened path, as the state folder does, is named only if it would be open.
    denied = (
        path
        for path in policy.denied
        if policy.can_read(os.path.dirname(path)) or not any(within(p, path) for p in paths)
    )
    paths |= dict.fromkeys((*masked, *denied), "deniedPaths")
    return {path: kind for path, kind in paths.items() if os.path.exists(path)}


def _listed(policy: Policy, paths: dict[str, str]) -> list[str]:
    """Node and git look at each folder above theirs. Listing an open one would close its files."""
    opened = [path for path, kind in paths.items() if kind != "deniedPaths"]
    above = {str(up) for path in (*opened, *policy.links) for up in Path(path).parents}
    real = {*map(os.path.realpath, (*above, *policy.listed))}
    return sorted(path for path in real if not policy.can_read(path) and path not in paths)


def _network(policy: Policy, tables: WindowsTables) -> dict[str, object]:
    """Loopback is open both ways, for dev servers. A rule that denies outranks one that allows."""
    ports = [{"port": port} for port in sorted({*policy.blocked_ports, *tables.closed_ports})]
    ports.append({"port": PROXY_PORTS[0], "endPort": PROXY_PORTS[-1]})
    default = "allow" if policy.network else "deny"
    egress: dict[str, object] = {"default": default, "deny": [{"ports": ports}]}
    if not policy.network:
        egress["allow"] = [{"to": _LOOPBACK}]
    # A company's mirror or proxy has a private address, which Windows opens only both ways.
    return {"egress": egress, "ingress": {"default": default, "hostLoopback": "allow"}}


def find_program(settings: Settings) -> Path:
    """The pinned one, from the Windows ZIP or from where the owner has added it."""
    added = settings.state_dir / release.FOLDER
    shipped = Path(sys.base_prefix, release.FOLDER)
    in_package = added / "node_modules" / release.PACKAGE / "bin" / _PROCESSOR
    programs = [folder / release.PROGRAM for folder in (shipped, in_package)]
    for program in filter(os.path.isfile, programs):
        if hashlib.sha256(program.read_bytes()).hexdigest() == release.SHA256[_PROCESSOR]:
            return program
    package = f"{release.PACKAGE}@{release.VERSION}"
    line = shell_line(["npm", "install", "--ignore-scripts", "--prefix", str(added), package])
    is_other = any(map(os.path.isfile, programs))
    raise Refusal.of("mxc.other_program" if is_other else "mxc.not_installed", line=line)


def build(project: Project, tables: WindowsTables) -> "Mxc":
    """Raises Refusal, with what this machine lacks."""
    if sys.platform == "win32" and sys.getwindowsversion().build < _FIRST_BUILD:
        raise Refusal.of("mxc.old_windows", lacks=None)
    backend = Mxc([str(find_program(project.settings))], project, tables)
    backend.refuse_unsupported()
    return backend


class Mxc:
    name = "mxc"
    level: Level = "container"

    def __init__(self, program: Sequence[str], project: Project, tables: WindowsTables) -> None:
        self._program, self._tables = program, tables
        # Each policy lies here while it is in use, where no command can change it.
        self._scratch = project.state_dir / "scratch"
        given = project.settings.environ
        self._env = {name: given[name] for name in _OWN_VARIABLES if name in given}

    def refuse_unsupported(self) -> None:
        argv, place = [*self._program, "--probe"], Path(self._program[0]).parent
        result = capture(argv, cwd=place, env=self._env, seconds=60)
        try:
            facts = json.loads(result.stdout if result else "")["probes"]
        except (ValueError, LookupError, TypeError):
            raise Refusal.of("sandbox.does_not_start") from None
        if lacking := [name for name in _NEEDED if not facts.get(f"baseContainerSupports{name}")]:
            lacks = Message("mxc.lacks", names=", ".join(lacking))
            raise Refusal.of("mxc.old_windows", lacks=lacks)

    def prefix(self, policy: Policy, resources: ExitStack) -> Prefix:
        # Rules go by path, and MXC has none against moving the folder around a hidden file.
        for path in filter(os.path.isdir, policy.pinned()):
            hold_folder(path, resources)
        # The launcher's second half runs inside.
        python = os.path.realpath(sys.base_prefix)
        policy += Access(read=[] if policy.can_read(python) else [python])
        folder = tempfile.TemporaryDirectory(
            prefix="mcp-", dir=private_folder(self._scratch), ignore_cleanup_errors=True
        )
        file = Path(resources.enter_context(folder), "request.json")
        spelled = config(policy, self._tables)
        request = {"program": self._program, "env": self._env, "config": spelled}
        file.write_text(json.dumps(request), encoding="utf-8")
        return Prefix(launchers.in_python(_LAUNCHER, str(file)))
