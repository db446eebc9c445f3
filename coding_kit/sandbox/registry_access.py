"""Give a command the owner's registry settings, and the relay that holds their logins."""

import os
import re
import shlex
import shutil
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from coding_kit import grants
from coding_kit.base import own_ports
from coding_kit.base.access import Access, Level, within
from coding_kit.base.errors import Refusal
from coding_kit.base.messages import Message, sentences
from coding_kit.base.stores import private_folder, write_private
from coding_kit.base.tables import SandboxTables
from coding_kit.programs.registries import cargo, carrying, lock_files, maven, routes
from coding_kit.programs.registries.carrier import Carried, Carrier, Obstacle, Request, is_among
from coding_kit.programs.registries.relay import Relay, Use
from coding_kit.sandbox import private_home, toolchain_paths
from coding_kit.sandbox.network import Network
from coding_kit.sandbox.policy import Policy
from coding_kit.sandbox.scan import Scan
from coding_kit.workspace.disk import read_small
from coding_kit.workspace.project import Project

# What Cargo keeps beside its settings.
_CARGO_FOLDERS = ("registry", "git", "bin")
_CARGO_FILES = (".package-cache", ".package-cache-mutate", ".global-cache")
_STAND_IN = """#!/bin/sh
for word in "${{@:-}}"; do
  case $word in
    {refused}) printf '%s\\n' {message} >&2; exit 1 ;;
    run|exec) break ;;
  esac
done
exec {real} "$@"
"""


class RegistryAccess:
    def __init__(self, project: Project, tables: SandboxTables) -> None:
        self._project, self._tables, self._table = project, tables, tables.registries
        self._relay = Relay(project.state_dir, project.settings.environ)

    def carry(self, scan: Scan, policy: Policy, network: Network, resources: ExitStack) -> Carried:
        """Raises Refusal. The relay stays open as long as `resources`."""
        use, env = Use(), policy.env
        request = Request(
            cwd=scan.request.cwd,
            program=scan.request.task,
            arguments=scan.request.argv[1:],
            variables=env,
            online=scan.is_online,
            proxied=scan.is_proxied,
            installs=policy.installs,
            confined=scan.level != "none",
            has_private_home=scan.level in ("full", "reduced", "container"),
            masked=[each.folder.root / name for each in scan.reached for name in each.masked],
            temp_folders=self._tables.macos.temp_folders if scan.level == "seatbelt" else (),
        )

        def reach(route: routes.Route, lasts: bool) -> str:
            if not request.online:
                relay = lasts and self._relay.last_address(route.address)
                return routes.relayed(route.address, relay) if relay else route.address
            if self._is_closed_port(route.address):
                return route.address
            if not use.routes:
                use.proxy_port = network.serve_on_host(resources)
                resources.enter_context(self._relay.open(use))
                network.named.add(("127.0.0.1", urlsplit(self._relay.address).port or 0))
            use.routes.append(route)
            return routes.relayed(route.address, self._relay.address)

        carrier = carrying.carry(self._project, self._table, request, reach)
        carried = carrier.carried
        network.named |= carried.named
        network.through = carried.through
        for obstacle in carried.obstacles:
            downloads = request.installs or obstacle.beyond_installs
            if downloads and request.program in obstacle.programs:
                # With a granted host, it would take a public package for the owner's own.
                network.obstacle = self._refusal(request.program, obstacle)
                if request.online:
                    raise network.obstacle
        # What the server has set for a reason of its own stays.
        given = self._project.settings.environ
        added = {k: v for k, v in carried.env.items() if k not in env or env[k] == given.get(k)}
        if use.routes:
            env = {**env, **added}
            direct = env.get("no_proxy") or env.get("NO_PROXY")
            added["no_proxy"] = added["NO_PROXY"] = ",".join(filter(None, (direct, "127.0.0.1")))
            self._respell_lock_files(carrier, resources)
        return replace(carried, env=added, failures=use.failures)

    def _is_closed_port(self, address: str) -> bool:
        """A command can make an .npmrc, and must not reach through the relay what it is denied."""
        ours = own_ports.in_use(self._project.settings.state_dir)
        closed = {*ours, *self._tables.macos.closed_ports}
        port = re.search(r":0*([0-9]{1,5})$", routes.origin(address))
        return bool(port and int(port[1]) in closed - {80, 443})

    def _refusal(self, program: str, obstacle: Obstacle) -> Refusal:
        wanted = obstacle.grant and grants.grantable(self._project, obstacle.grant)
        reason = Message("sandbox.registry_obstacle", program=program, why=obstacle.reason)
        cost = Message("sandbox.registry_cost") if wanted else None
        return Refusal(sentences(reason, cost), wanted=wanted)

    def _respell_lock_files(self, carrier: Carrier, resources: ExitStack) -> None:
        request, project = carrier.request, self._project
        tops = [folder.root for folder in self._project.folders if folder.is_writable]
        names = {name for row in self._table.values() for name in (*row.locks, *row.manifests)}
        skipped = self._tables.unguarded_folders

        def restore() -> None:
            found = [p for top in tops for p in lock_files.below(top, names, skipped)]
            found += carrier.named_paths()
            lock_files.respell(project, filter(is_writable, found), routes.real)

        def is_writable(path: Path) -> bool:
            # A file that is replaced slips from under the mask of a running command.
            is_inside = any(map(path.is_relative_to, tops)) and path not in request.masked
            return is_inside and self._project.rules.tools_may_write(self._project.relative(path))

        resources.callback(restore)
        for row in self._table.values() if request.installs else ():
            if request.program in row.programs:
                near = filter(self._project.holding, carrier.folders)
                found = lock_files.in_folders(near, row.locks)
                found += [p for p in carrier.named_paths() if is_among(p.name, row.locks)]
                through = partial(routes.through, self._relay.address, carrier.carried.routes)
                # A killed server may have left its own address there.
                lock_files.respell(project, paths := [*filter(is_writable, found)], routes.real)
                lock_files.respell(project, paths, through)

    def access(self, carried: Carried, scan: Scan, policy: Policy, scratch: Path) -> Access:
        """Write the files, once the policy has all else that lies outside the project."""
        folder, level, env = scratch / "registries", scan.level, {}
        for variable, (name, text) in carried.files.items():
            _write(folder / name, text)
            env[variable] = str(folder / name)
        if "XDG_CONFIG_DIRS" in carried.files:
            env["XDG_CONFIG_DIRS"] = f"{folder}{os.pathsep}/etc/xdg"
        if scan.is_online and carried.obstacles and os.name == "posix":
            self._stand_in_for_managers(carried, folder / "bin", path := policy.env.get("PATH", ""))
            env["PATH"] = f"{folder / 'bin'}{os.pathsep}{path}"
        access = Access(env=env, read=[str(folder)] if folder.exists() else [])
        if level == "none":
            return access
        if level == "seatbelt":
            access += _maven_settings(carried, policy, scan.request.argv[0])
            access += self._cargo_home(carried, policy)
        else:
            access += self._furnish_private_home(carried, Path(policy.env["HOME"]))
        return access + self._open_and_close(carried, policy + access, level)

    def _stand_in_for_managers(self, carried: Carried, folder: Path, path: str) -> None:
        """So that a script which starts a refused package manager is refused too."""
        for obstacle in reversed(carried.obstacles):
            for program in (name for name in obstacle.programs if "/" not in name):
                if real := shutil.which(program, path=path):
                    words = {each.split()[0] for each in self._tables.installs.get(program, ())}
                    is_any = obstacle.beyond_installs
                    script = _STAND_IN.format(
                        refused="*" if is_any else "|".join(sorted({"''", "install", *words})),
                        message=shlex.quote(str(self._refusal(program, obstacle))),
                        real=shlex.quote(real),
                    )
                    _write(folder / program, script)
                    (folder / program).chmod(0o700)

    def _furnish_private_home(self, carried: Carried, home: Path) -> Access:
        """The files lie outside that home, where no command can change them for the next."""
        folder = Path(os.path.realpath(self._project.state_dir), "registries")
        for name in os.listdir(folder) if folder.exists() else ():
            if unquote(name[1:]) not in carried.home and name.startswith("~"):
                private_home.point(home, unquote(name[1:]), None)
                (folder / name).unlink(missing_ok=True)
        for name, text in carried.home.items():
            copy = folder / f"~{quote(name, safe='')}"
            if read_small(copy) != text.encode() or not copy.exists():
                write_private(copy, text.encode())
            private_home.point(home, name, copy)
        return Access(read=[str(folder)] if carried.home else [])

    def _cargo_home(self, carried: Carried, policy: Policy) -> Access:
        """Beside the real one. It lasts, as Cargo builds a package again when its path changes."""
        if not (text := carried.home.get(cargo.CONFIG)):
            return Access()
        own = private_folder(Path(os.path.realpath(self._project.state_dir), "cargo"))
        real = self._project.settings.home / policy.env.get("CARGO_HOME", ".cargo")
        if read_small(own / "config.toml") != text.encode():
            write_private(own / "config.toml", text.encode())
        for name in (*_CARGO_FOLDERS, *_CARGO_FILES):
            if name in _CARGO_FOLDERS:
                (real / name).mkdir(parents=True, exist_ok=True)
            with suppress(FileExistsError):
                (own / name).symlink_to(real / name)
        return Access(read=[str(own)], env={"CARGO_HOME": str(own)})

    def _open_and_close(self, carried: Carried, policy: Policy, level: Level) -> Access:
        settings = self._project.settings
        named = carried.read + (carried.in_the_way if level in ("reduced", "container") else [])
        untrusted = [*map(os.path.realpath, (settings.state_dir, *settings.grants.write))]
        found = toolchain_paths.readable(named, policy, untrusted)
        wide = (os.path.realpath(settings.home), "/tmp", *policy.denied)
        narrow = (path for path in found.read if not any(within(top, path) for top in wide))
        read = [path for path in narrow if not (within(path, *untrusted) or policy.can_read(path))]
        policy += Access(read=read)
        logins = map(os.path.realpath, carried.denied)
        denied = [path for path in logins if level == "seatbelt" or policy.can_read(path)]
        return Access(read=read, denied=denied, links=found.links)


def _maven_settings(carried: Carried, policy: Policy, program: str) -> Access:
    """Beside the real home folder."""
    if not (text := carried.home.get(maven.SETTINGS)):
        return Access()
    # Maven splits the variable at spaces, which the state folder's path has on a Mac.
    _write(copy := Path(policy.env["TMPDIR"], "maven-settings.xml"), text)
    # For a script that starts it: `mvn` reads the first from 3.9, and `mvnw` the second.
    names = ("MAVEN_ARGS", "MAVEN_CONFIG")
    env = {name: f"--settings {copy} {policy.env.get(name, '')}".strip() for name in names}
    is_maven = os.path.basename(program) == "mvn"
    return Access(env=env, arguments=["--settings", str(copy)] if is_maven else [])


def _write(path: Path, text: str) -> None:
    private_folder(path.parent)
    path.write_bytes(text.encode(errors="surrogateescape"))
