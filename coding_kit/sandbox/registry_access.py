"""Give a command the owner's registry settings, and the relay that holds their logins."""

import os
import re
import shlex
import shutil
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from urllib.parse import quote, unquote

from coding_kit import grants
from coding_kit.base import own_ports
from coding_kit.base.errors import Refusal
from coding_kit.base.stores import private_folder, write_private
from coding_kit.base.tables import SandboxTables
from coding_kit.programs.registries import cargo, carrying, lock_files, maven, routes
from coding_kit.programs.registries.carrier import Carried, Carrier, Obstacle, Request, is_among
from coding_kit.programs.registries.relay import Relay, Use
from coding_kit.sandbox import private_home, toolchain_paths
from coding_kit.sandbox.policy import Level, Policy, within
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
    def __init__(self, ws: Project, tables: SandboxTables) -> None:
        self._ws, self._tables, self._table = ws, tables, tables.registries
        self._relay = Relay(ws.state_dir, ws.settings.environ)

    def carry(self, request: Request, env: dict[str, str], stack: ExitStack) -> Carried:
        """Sets the variables, or raises Refusal. The relay stays open as long as `stack`."""
        use = Use()
        if request.confined and not request.has_private_home:
            request = replace(request, temp_folders=self._tables.macos.temp_folders)

        def reach(route: routes.Route, lasts: bool) -> str:
            if not request.online:
                relay = lasts and self._relay.last_address(route.address)
                return routes.relayed(route.address, relay) if relay else route.address
            if self._is_closed_port(route.address):
                return route.address
            if not use.routes:
                stack.enter_context(self._relay.open(use))
            use.routes.append(route)
            return routes.relayed(route.address, self._relay.address)

        carrier = carrying.carry(self._ws, self._table, request, reach)
        carried = carrier.carried
        carried.failures = use.failures
        for obstacle in carried.obstacles if request.online else ():
            downloads = request.installs or obstacle.beyond_installs
            if downloads and request.program in obstacle.programs:
                raise self._refusal(request.program, obstacle)
        # What the server has set for a reason of its own stays.
        given = self._ws.settings.environ
        env |= {k: v for k, v in carried.env.items() if k not in env or env[k] == given.get(k)}
        if use.routes:
            direct = env.get("no_proxy") or env.get("NO_PROXY")
            env["no_proxy"] = env["NO_PROXY"] = ",".join(filter(None, (direct, "127.0.0.1")))
            self._respell_lock_files(carrier, stack)
        return carried

    def _is_closed_port(self, address: str) -> bool:
        """A command can make an .npmrc, and must not reach through the relay what it is denied."""
        closed = {*own_ports.in_use(self._ws.settings.state_dir), *self._tables.macos.closed_ports}
        port = re.search(r":0*([0-9]{1,5})$", routes.origin(address))
        return bool(port and int(port[1]) in closed - {80, 443})

    def _refusal(self, program: str, obstacle: Obstacle) -> Refusal:
        wanted = obstacle.grant and grants.grantable(self._ws, obstacle.grant)
        reason = (
            f"`{program}` was not run, as it could take a stranger's package of the same name: "
        )
        cost = " A grant gives it to every command and install script." if wanted else ""
        return Refusal(f"{reason}{obstacle.reason}.{cost}", wanted=wanted)

    def _respell_lock_files(self, carrier: Carrier, stack: ExitStack) -> None:
        request, disk = carrier.request, self._ws.disk
        tops = [folder.root for folder in self._ws.folders if folder.is_writable]
        names = {name for row in self._table.values() for name in (*row.locks, *row.manifests)}

        skipped = self._tables.unguarded_folders

        def restore() -> None:
            found = [p for top in tops for p in lock_files.below(top, names, skipped)]
            lock_files.respell(
                disk, filter(is_writable, found + carrier.named_paths()), routes.real
            )

        def is_writable(path: Path) -> bool:
            # A file that is replaced slips from under the mask of a running command.
            is_inside = any(map(path.is_relative_to, tops)) and path not in request.masked
            return is_inside and self._ws.rules.tools_may_write(self._ws.relative(path))

        stack.callback(restore)
        for row in self._table.values() if request.installs else ():
            if request.program in row.programs:
                found = lock_files.in_folders(filter(self._ws.holding, carrier.folders), row.locks)
                found += [p for p in carrier.named_paths() if is_among(p.name, row.locks)]
                through = partial(routes.through, self._relay.address, carrier.carried.routes)
                # A killed server may have left its own address there.
                lock_files.respell(disk, paths := [*filter(is_writable, found)], routes.real)
                lock_files.respell(disk, paths, through)

    def provide(
        self, carried: Carried, policy: Policy, env: dict[str, str], scratch: Path, level: Level
    ) -> None:
        """Write the files, once the policy has all else that lies outside the workspace."""
        folder = scratch / "registries"
        for variable, (name, text) in carried.files.items():
            _write(folder / name, text)
            env[variable] = str(folder / name)
        if "XDG_CONFIG_DIRS" in carried.files:
            env["XDG_CONFIG_DIRS"] = f"{folder}{os.pathsep}/etc/xdg"
        if policy.network and carried.obstacles and os.name == "posix":
            self._stand_in_for_managers(carried, folder / "bin", env)
        if level in ("full", "reduced"):
            self._furnish_private_home(carried, policy, Path(env["HOME"]))
        elif level == "seatbelt":
            self._beside_real_home(carried, env)
        if folder.exists():
            policy.read.append(str(folder))
        if level != "none":
            self._open_and_close(carried, policy, level)

    def _stand_in_for_managers(self, carried: Carried, folder: Path, env: dict[str, str]) -> None:
        """So that a script which starts a refused package manager is refused too."""
        path = env.get("PATH", "")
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
        env["PATH"] = f"{folder}{os.pathsep}{path}"

    def _furnish_private_home(self, carried: Carried, policy: Policy, home: Path) -> None:
        """The files lie outside that home, where no command can change them for the next."""
        folder = Path(os.path.realpath(self._ws.state_dir), "registries")
        for name in os.listdir(folder) if folder.exists() else ():
            if unquote(name[1:]) not in carried.home and name.startswith("~"):
                private_home.point(home, unquote(name[1:]), None)
                (folder / name).unlink(missing_ok=True)
        for name, text in carried.home.items():
            copy = folder / f"~{quote(name, safe='')}"
            if read_small(copy) != text.encode() or not copy.exists():
                write_private(copy, text.encode())
            private_home.point(home, name, copy)
        if carried.home:
            policy.read.append(str(folder))

    def _beside_real_home(self, carried: Carried, env: dict[str, str]) -> None:
        if text := carried.home.get(maven.SETTINGS):
            # Maven splits the variable at spaces, which the state folder's path has on a Mac.
            _write(copy := Path(env["TMPDIR"], "maven-settings.xml"), text)
            carried.arguments = ["--settings", str(copy)]
            # For a script that starts it: `mvn` reads the first from 3.9, and `mvnw` the second.
            for name in ("MAVEN_ARGS", "MAVEN_CONFIG"):
                env[name] = f"--settings {copy} {env.get(name, '')}".strip()
        if text := carried.home.get(cargo.CONFIG):
            # A lasting place, since Cargo builds a package again when its path changes.
            own = private_folder(Path(os.path.realpath(self._ws.state_dir), "cargo"))
            real = self._ws.settings.home / env.get("CARGO_HOME", ".cargo")
            if read_small(own / "config.toml") != text.encode():
                write_private(own / "config.toml", text.encode())
            for name in (*_CARGO_FOLDERS, *_CARGO_FILES):
                if name in _CARGO_FOLDERS:
                    (real / name).mkdir(parents=True, exist_ok=True)
                with suppress(FileExistsError):
                    (own / name).symlink_to(real / name)
            env["CARGO_HOME"] = str(own)

    def _open_and_close(self, carried: Carried, policy: Policy, level: Level) -> None:
        settings = self._ws.settings
        if cargo.CONFIG in carried.home and level == "seatbelt":
            policy.read.append(os.path.realpath(self._ws.state_dir / "cargo"))
        named = carried.read + (carried.in_the_way if level == "reduced" else [])
        found: list[str] = []
        untrusted = [
            os.path.realpath(path) for path in (settings.state_dir, *settings.grants.write)
        ]
        toolchain_paths.grant(policy, found, named, untrusted)
        wide = (os.path.realpath(settings.home), "/tmp", *policy.denied)
        policy.read += [
            path
            for path in found
            if not any(within(top, path) for top in wide)
            and not within(path, *untrusted)
            and not policy.can_read(path)
        ]
        denied = map(os.path.realpath, carried.denied)
        policy.denied += [path for path in denied if level == "seatbelt" or policy.can_read(path)]


def _write(path: Path, text: str) -> None:
    private_folder(path.parent)
    path.write_bytes(text.encode(errors="surrogateescape"))
