"""Scan the project for a command, and build the policy and the argument list that confine it."""

import os
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from coding_kit.base import hosts, limits, own_ports
from coding_kit.base.access import Access, Level, within
from coding_kit.base.errors import Refusal, refusing
from coding_kit.base.messages import Message
from coding_kit.base.replies import join_limited
from coding_kit.base.secret_settings import Secret
from coding_kit.base.stores import private_folder
from coding_kit.base.tables import SandboxTables
from coding_kit.finding.finder import Finder
from coding_kit.git import Git, GitRun
from coding_kit.processes.batch_files import refuse_shell_characters
from coding_kit.programs.registries.carrier import Carried
from coding_kit.programs.toolchains import Programs
from coding_kit.sandbox import (
    alone,
    closed_files,
    denial_notes,
    dotenv_shims,
    lasting_tmp,
    outside_access,
    proxy_variables,
    seatbelt,
    toolchain_paths,
    windows_access,
)
from coding_kit.sandbox.backend_choice import Choice, choose
from coding_kit.sandbox.denial_notes import Failure
from coding_kit.sandbox.known_secrets import KnownSecrets
from coding_kit.sandbox.network import Network
from coding_kit.sandbox.policy import Policy, Prefix
from coding_kit.sandbox.ports import CommandPorts, Ports
from coding_kit.sandbox.protected_changes import Watch, Watcher
from coding_kit.sandbox.registry_access import RegistryAccess
from coding_kit.sandbox.scan import FolderGuard, Request, Scan
from coding_kit.workspace.project import Folder, Project

_TEMP_VARIABLES = ("TMPDIR", "TMP", "TEMP")
_PROMISES = {
    "full": "commands write only in {place}, and cannot read the home folder or secret files "
    "such as .env",
    "reduced": "commands write only in {place} and cannot read the home folder, "
    "but .git and secret files such as .env are open to them",
    "seatbelt": "commands write only in {place}, temp folders and caches, "
    "and cannot read secret files such as .env",
    "container": "commands write only in {place}, and cannot read the profile or secret files "
    "such as .env; they reach loopback, and an allowed install reaches any host",
    "none": "commands run unconfined, on the whitelist alone",
}


@dataclass(frozen=True)
class Launch:
    """A command that is ready to start, with the variables of `policy.env`."""

    scan: Scan
    policy: Policy
    prefix: Prefix
    argv: Sequence[str]
    registries: Carried
    network: Network
    git: GitRun | None
    # For when a reply goes out while it runs: opens its ports, and gives the notes on them.
    open_ports: Callable[[], list[str]]
    # None if it cannot change a never-written path.
    watch: Watch | None


class Sandbox:
    def __init__(
        self,
        project: Project,
        programs: Programs,
        git: Git,
        finder: Finder,
        secrets: KnownSecrets,
        tables: SandboxTables,
    ) -> None:
        self._project, self._programs, self._git, self._tables = project, programs, git, tables
        self._finder, self._secrets = finder, secrets
        # By lead.
        self._guards: dict[str, FolderGuard] = {}
        self.ports = Ports(project)
        self._registries = RegistryAccess(project, tables)
        self._watcher = Watcher(project, finder, tables)
        self._choice_by_mode: dict[str, Choice] = {}
        self._choosing = threading.Lock()

    @property
    def choice(self) -> Choice:
        with self._choosing, refusing(Message("sandbox.test")):
            settings = self._project.settings
            if (mode := settings.sandbox_mode) not in self._choice_by_mode:
                self._choice_by_mode = {mode: choose(self._project, self._programs, self._tables)}
            return self._choice_by_mode[mode]

    @property
    def level(self) -> Level:
        return self.choice.level

    def describe(self) -> str:
        """The level and what it means, with why a better one is not in use."""
        level, backend = self.level, self.choice.backend
        named = f"{level} ({backend.name})" if backend and backend.name != level else level
        if refusal := self.refusal():
            return f"{named}. {refusal}"
        settings = self._project.settings
        granted = settings.grants.hosts if level in hosts.LEVELS else ()
        only = f"only to {join_limited(granted)}" if granted else "off"
        network = "on" if settings.network else only
        has_others = any(other.is_writable for other in self._project.others.values())
        place = "the workspace and its other folders" if has_others else "the workspace"
        meaning = _PROMISES[level].format(place=place) + (f"; network {network}" if backend else "")
        return "; ".join([f"{named}: {meaning}", *map(str, self.choice.failures)])

    def refusal(self) -> Message | None:
        """Why the settings forbid commands at this level, if they do."""
        settings, level, why = self._project.settings, self.level, self.choice.failures
        if settings.sandbox_mode == "require" and level in ("reduced", "none"):
            if settings.sandbox:
                return Message("sandbox.required", why=why, level=level)
            return Message("sandbox.reachable", why=why, level=level)
        if settings.sandbox_mode not in ("auto", "off") and level == "none":
            return Message("sandbox.chosen", name=settings.sandbox, why=why)
        return None

    def scan(self, request: Request) -> Scan:
        if refusal := self.refusal():
            raise Refusal(refusal)
        project, choice = self._project, self.choice
        if not (here := project.holding(request.cwd)):
            raise Refusal.of("sandbox.folder_withdrawn", name=project.main.name(request.cwd))
        others = [] if request.inspects_git else [f for f in project.folders if f is not here]
        with refusing(Message("sandbox.set_up")):
            found = [self._guard_of(folder).look(request, choice) for folder in (here, *others)]
        return Scan(request, choice, project.settings, found)

    def _guard_of(self, folder: Folder) -> FolderGuard:
        guard, files = self._guards.get(folder.lead), self._secrets.scan_of(folder)
        if guard is None or guard.files is not files:
            guard = FolderGuard(files, self._git.of(folder), self._finder.of(folder), self._tables)
            self._guards[folder.lead] = guard
        return guard

    def confine(self, scan: Scan, resources: ExitStack, too_big: Sequence[Path] = ()) -> Launch:
        """Add up the policy, and have the backend spell it. Each piece may go by those before it.

        `resources` takes what must last while it runs. `too_big` is what no copy was kept of.
        """
        request, here, level, tables = scan.request, scan.here, scan.level, self._tables
        program, *arguments = request.argv
        with refusing(Message("sandbox.set_up")):
            scratch = _new_scratch(self._project.state_dir, resources)
            policy, carried, git = _bare_policy(scan), Carried(), None
            network = Network(self._project, is_online=scan.is_online, is_open=policy.network)
            installs_nothing = request.git or request.sight == "utility"
            if not installs_nothing:
                carried = self._registries.carry(scan, policy, network, resources)
                self._secrets.add(Secret(login, "login") for login in carried.secrets)
                policy += Access(env=carried.env)

            # Outside the project.
            if level != "none":
                policy += _temp_folder(level, scratch, resources)
                policy += outside_access.owners_grants(scan, policy)
            if level == "seatbelt":
                policy += outside_access.real_home(scan, tables.macos, policy)
            elif level == "container":
                policy += windows_access.outside(scan, tables.windows, policy, scratch)
            elif level != "none":
                home, caches = outside_access.own_home(scan, tables.linux, policy, scratch)
                policy += outside_access.toolchains(scan, tables.linux, policy, caches)
                policy += home
                policy += here.git.siblings_marked(scratch)

            # Inside it.
            for each in scan.reached if scan.choice.locks_files else ():
                policy += each.locks_and_masks(policy, too_big, resources)
            for each in scan.reached if level != "none" else ():
                policy += each.git.access(policy, scratch)
            # Being deeper, these would show through a masked folder.
            policy += Access(unlocked=[p for p in policy.locked if within(p, *policy.masked)])
            for dotenvs in filter(None, (each.dotenvs for each in scan.reached)):
                policy += dotenvs.access(policy.env, scratch, tables.macos.reserved_variables)

            # What depends on all that it can read and write.
            if request.git:
                git = GitRun.plan(
                    here.git, arguments, policy, too_big, self._secrets.masker, scratch, resources
                )
                policy, arguments = policy + git.access, [*git.arguments]
            elif not installs_nothing:
                policy += self._registries.access(carried, scan, policy, scratch)
            ports = None
            if level == "full" and not policy.network and (scan.is_proxied or request.sight):
                ports = CommandPorts(self.ports, network if scan.is_proxied else None, resources)
                policy = replace(policy, open_ports=ports.reachable, start_after=ports.start_after)
            if scan.is_proxied:
                policy = self._behind_proxy(scan, policy, network, ports, resources)
            # Only now, or a variable such as JAVA_HOME would open the folder that it names.
            policy += Access(env=request.variables)
            if level == "container":
                policy += dotenv_shims.access(policy, scratch)

            if request.sight:
                closed = [path for each in scan.reached for path in each.closed]
                policy = closed_files.closing(policy, closed, level, request.task, scratch)
            # Git refuses to stage a device, whatever an ignore file says.
            if level == "full" and policy.masked and not request.git:
                (scratch / "blank").touch()
                policy = replace(policy, blank=str(scratch / "blank"))

            backend = scan.choice.backend
            prefix = backend.prefix(policy, resources) if backend else Prefix()
            open_ports = ports.carry(prefix, resources) if ports else list
            argv = [*prefix.argv, program, *policy.arguments, *arguments]
            if level == "container":
                # Behind the prefix, the spawner would not see that it is a batch file.
                refuse_shell_characters(argv[len(prefix.argv) :])
            watch = self._watcher.begin(scan, policy)
        return Launch(scan, policy, prefix, argv, carried, network, git, open_ports, watch)

    def _behind_proxy(
        self,
        scan: Scan,
        policy: Policy,
        network: Network,
        ports: CommandPorts | None,
        resources: ExitStack,
    ) -> Policy:
        """Without `ports`, the command and its proxy are on the host's loopback."""
        known, git = self._programs.toolchains, scan.here.git
        port = ports.proxy_port if ports else network.serve_on_host(resources)
        if not ports:
            is_held = scan.is_online and scan.request.task not in known.calls_itself
            opened = [*network.local_ports, *scan.settings.grants.ports] if is_held else []
            policy = replace(policy, open_ports=frozenset([port, *opened]), only_open_ports=is_held)
            # A browser that has ended may have announced it.
            policy = replace(policy, blocked_ports=policy.blocked_ports - {port})
        if not proxy_variables.are_given(scan, known.mocks):
            return policy + Access(env={proxy_variables.CHOICE: "off"})
        if scan.request.git:
            network.through = hosts.Through(git.owners_proxy)
        policy += toolchain_paths.readable(git.certificates.values(), policy, scan.untrusted)
        policy += proxy_variables.access(scan, known.proxy_settings, port, policy.env)
        return policy + git.behind(port)

    def confine_alone(
        self, program: Path, is_confined: bool, resources: ExitStack, ports: Collection[int] = ()
    ) -> tuple[Path, dict[str, str], Prefix]:
        """For a program that gets none of the project: its folder, its variables and its prefix.

        `ports` are those of its proxy on the host's loopback.
        """
        backend = self.choice.backend if is_confined else None
        scratch = _new_scratch(self._project.state_dir, resources)
        level, folder = backend.level if backend else "none", private_folder(scratch / "own")
        policy = alone.policy(self._project, program, folder, level, self._tables)
        policy += _temp_folder(level, scratch, resources)
        policy = replace(policy, open_ports=frozenset(ports), only_open_ports=True)
        return folder, dict(policy.env), backend.prefix(policy, resources) if backend else Prefix()

    def likely_causes(self, launch: Launch, output: str, too_big: Sequence[Path]) -> list[str]:
        """Notes on what the sandbox denied to a command that failed."""
        scan, withheld = launch.scan, launch.registries.withheld_logins
        secrets = seatbelt.in_home_with_targets(str(scan.settings.home), self._tables.macos.secrets)
        locked = [*map(str, too_big)] if scan.choice.locks_files else []
        program, policy, level = scan.request.argv[0], launch.policy, scan.level
        failure = Failure(self._project, output, program, policy, level, secrets, withheld, locked)
        failure = replace(failure, is_online=scan.is_online, is_told=launch.network.has_record)
        notes = denial_notes.notes(failure, self._programs.is_key)
        may_mock = failure.is_told and not (scan.is_online or scan.request.git)
        if may_mock and proxy_variables.has_mocks(scan, self._programs.toolchains.mocks):
            notes.append(str(Message("network.past_mocks", name=proxy_variables.CHOICE)))
        return notes


def _bare_policy(scan: Scan) -> Policy:
    """The project's folders, the network and the server's variables."""
    request, is_confined = scan.request, scan.level != "none"
    may_write = not (request.only_reads or (request.inspects_git and is_confined))
    ours = own_ports.in_use(scan.settings.state_dir) if is_confined else frozenset()
    return Policy(
        str(request.cwd),
        folders={str(g.folder.root): may_write and g.folder.is_writable for g in scan.reached},
        network=scan.is_online and not scan.is_proxied,
        installs=request.installs,
        # Such a rule covers every host, and installs need these two.
        blocked_ports=frozenset(ours - {80, 443}),
        sight=request.sight,
        tmp=str(lasting_tmp.folder_of(scan.here.folder.project)) if request.shares_tmp else "",
        env=request.env,
        notes=[] if is_confined else ["unconfined"],
    )


def _new_scratch(state_dir: Path, resources: ExitStack) -> Path:
    """For the files that the server makes for one command."""
    folder = private_folder(state_dir / "scratch")
    # What a killed server left behind.
    for name in os.listdir(folder):
        with suppress(OSError):
            if os.stat(folder / name).st_mtime < time.time() - 2 * limits.JOB_SECONDS:
                with suppress(OSError):
                    shutil.rmtree(os.readlink(folder / name / "temp"))
                shutil.rmtree(folder / name)
    return Path(_temporary(resources, folder))


def _temp_folder(level: Level, scratch: Path, resources: ExitStack) -> Access:
    if level == "full":
        # In memory, and gone with the command: what builds and tests leave is no use to the next.
        return Access(env=dict.fromkeys(_TEMP_VARIABLES, "/var/tmp"))
    # Not in the state folder, whose path is too long for a socket.
    temp = _temporary(resources, None)
    if level != "container":
        os.symlink(temp, scratch / "temp")
    return Access(write=[temp], env=dict.fromkeys(_TEMP_VARIABLES, temp))


def _temporary(resources: ExitStack, parent: Path | None) -> str:
    folder = tempfile.TemporaryDirectory(prefix="mcp-", dir=parent, ignore_cleanup_errors=True)
    return os.path.realpath(resources.enter_context(folder))
