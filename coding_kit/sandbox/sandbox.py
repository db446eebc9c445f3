"""Turn a validated command into the confined one that the runner starts."""

import os
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from coding_kit.base import limits, own_ports
from coding_kit.base.errors import Refusal, cause, refusing
from coding_kit.base.replies import printable
from coding_kit.base.secret_settings import Secret
from coding_kit.base.settings import Settings
from coding_kit.base.stores import private_folder
from coding_kit.base.tables import SandboxTables
from coding_kit.finding.finder import Finder
from coding_kit.git import Git, GitUse
from coding_kit.git.run import GitRun
from coding_kit.git.setup import GitSetup
from coding_kit.programs.registries.carrier import Carried, Request
from coding_kit.programs.toolchains import Programs
from coding_kit.sandbox import (
    copied_secrets,
    denial_notes,
    outside_access,
    seatbelt,
)
from coding_kit.sandbox.backend_choice import Choice, choose
from coding_kit.sandbox.failures import Failure
from coding_kit.sandbox.folder_guard import FolderGuard, Guarded
from coding_kit.sandbox.known_secrets import KnownSecrets
from coding_kit.sandbox.policy import Level, Policy, Prefix, closing, within
from coding_kit.sandbox.ports import Ports
from coding_kit.sandbox.private_home import PrivateHome
from coding_kit.sandbox.protected_changes import Watch, Watcher
from coding_kit.sandbox.registry_access import RegistryAccess
from coding_kit.workspace.project import Folder, Project

_PROMISES = {
    "full": "commands write only in the workspace, and cannot read hidden files or the home folder",
    "reduced": "commands write only in the workspace and cannot read the home folder, "
    "but .git and hidden files are open to them",
    "seatbelt": "commands write only in the workspace, temp folders and caches, "
    "and cannot read hidden files",
    "none": "commands run unconfined, on the whitelist alone",
}


# Takes the masked names and the leads of the other writable folders, keeps a copy of the rest, and
# gives the names that are too big for that.
KeepFiles = Callable[[Sequence[str], Sequence[str]], Sequence[str]]


@dataclass
class Outcome:
    notes: list[str] = field(default_factory=list)


@dataclass
class Launch:
    argv: list[str]
    env: dict[str, str]
    pass_fds: tuple[int, ...]
    notes: list[str]
    # Takes the exit code and the end of the output, and cleans up. Called once, also if nothing
    # was started.
    finish: Callable[[int | None, str], Outcome]
    # For when a reply goes out while it runs: opens its ports, and gives the notes on them.
    open_ports: Callable[[], list[str]] = list
    # What has happened since it started that only a new start would bring it, if anything.
    why_outdated: Callable[[], str] = str
    # None if the command cannot change a never-written path.
    watch: Watch | None = None


@dataclass
class _Command:
    """One command, while its confinement is set up and after it has run."""

    program: str
    env: dict[str, str]
    git: GitUse
    policy: Policy
    # The first is the one that it runs in.
    folders: list[Guarded]
    scratch: Path
    cleanup: ExitStack
    prefix: Prefix = field(default_factory=Prefix)
    git_run: GitRun | None = None
    registries: Carried = field(default_factory=Carried)

    @property
    def git_setup(self) -> GitSetup:
        return self.folders[0].git_setup


class Sandbox:
    def __init__(
        self,
        ws: Project,
        programs: Programs,
        git: Git,
        finder: Finder,
        secrets: KnownSecrets,
        tables: SandboxTables,
    ) -> None:
        self._ws, self._programs, self._git, self._tables = ws, programs, git, tables
        self._finder, self._secrets, self._settings = finder, secrets, ws.settings
        # By lead.
        self._guards: dict[str, FolderGuard] = {}
        self._ports = Ports(ws)
        self._registries = RegistryAccess(ws, tables)
        self._watcher = Watcher(ws, git, finder, tables)
        self._choice: Choice | None = None
        self._choosing = threading.Lock()

    def _chosen(self) -> Choice:
        with self._choosing, refusing("test the sandbox in the temp folder"):
            self._follow_policy()
            self._choice = self._choice or choose(self._settings, self._programs, self._tables)
            return self._choice

    def _follow_policy(self) -> None:
        """Forget what was worked out under the owner's earlier policy."""
        before, self._settings = self._settings, self._ws.settings
        if before.sandbox_mode != self._settings.sandbox_mode:
            self._choice = None

    @property
    def level(self) -> Level:
        backend = self._chosen().backend
        return backend.level if backend else "none"

    @property
    def locks_files(self) -> bool:
        """Whether a path inside the workspace can be made read-only, or hidden."""
        return self.level in ("full", "seatbelt")

    @property
    def backend(self) -> str:
        backend = self._chosen().backend
        return backend.name if backend else "none"

    def describe(self) -> str:
        """The level and what it means, with why a better one is not in use."""
        named = self.level if self.backend == self.level else f"{self.level} ({self.backend})"
        if refusal := self.refusal():
            return f"{named}. {refusal}"
        network = "on" if self._ws.settings.network else "off"
        meaning = _PROMISES[self.level] + ("" if self.level == "none" else f"; network {network}")
        if any(other.is_writable for other in self._ws.others.values()):
            meaning = meaning.replace("the workspace", "the workspace and its other folders")
        return "; ".join([f"{named}: {meaning}", *self._chosen().failures])

    def refusal(self) -> str:
        """Why the settings forbid commands at this level; empty if they do not."""
        settings, why = self._ws.settings, "; ".join(self._chosen().failures)
        if settings.sandbox_mode == "require" and self.level in ("reduced", "none"):
            reason = (
                "--sandbox require" if settings.sandbox else "a server that other machines reach"
            )
            return (
                f"Commands are refused: {reason} needs the full sandbox, and {why}. "
                f"With --sandbox auto, the owner accepts the level {self.level}."
            )
        if settings.sandbox_mode not in ("auto", "off") and self.level == "none":
            return f"Commands are refused: the owner chose --sandbox {settings.sandbox}, and {why}."
        return ""

    def prepare(
        self,
        argv: Sequence[str],
        cwd: Path,
        env: Mapping[str, str],
        git: GitUse = None,
        keep_files: KeepFiles = lambda *_: (),
        *,
        network: bool = False,
        installs: bool = False,
        builds: bool = False,
        only_reads: bool = False,
        task: str = "",
    ) -> Launch:
        """`argv[0]` is absolute, and `env` holds only what a command may see.

        With `network`, the command gets it even if the settings give it to no other.
        With `builds`, it may have to clear a build's output.
        With `only_reads` it is offline, and writes nothing of the owner's, whatever was granted.
        `task` is the program or module that does the work.
        """
        if refusal := self.refusal():
            raise Refusal(refusal)
        settings, backend = self._ws.settings, self._chosen().backend
        program, *arguments = argv
        notes = [] if backend else ["unconfined"]
        with ExitStack() as stack, refusing("set up the sandbox"):
            here, *others = self._look(cwd, git, builds)
            self._keep([here, *others], keep_files)
            # Git works in one folder.
            others = [] if git else others
            online = (settings.network or network) and not only_reads
            policy = Policy(str(here.ws.root), str(cwd), online, installs, read_only=only_reads)
            policy.others = {str(o.ws.root): o.ws.is_writable and not only_reads for o in others}
            scratch = self._scratch(stack)
            command = _Command(program, dict(env), git, policy, [here, *others], scratch, stack)
            if not git:
                command.registries = self._carry_registries(command, task, arguments)
                self._secrets.add(Secret(login, "login") for login in command.registries.secrets)
            if backend:
                policy.read_only |= bool(git and not git.writes) or not here.ws.is_writable
                self._grant_outside(command)
                if only_reads:
                    granted = [os.path.realpath(path) for path in settings.grants.write]
                    policy.read += [path for path in policy.write if path in granted]
                    policy.write = [path for path in policy.write if path not in granted]
                self._guard_inside(command)
                notes += self._show_plain_settings(command)
            if not git:
                self._registries.provide(
                    command.registries, policy, command.env, scratch, self.level
                )
                arguments[:0] = command.registries.arguments_for(program)
            if git:
                command.git_run = GitRun(
                    here.ws, here.guard.git, here.git_setup, git, self.level, self._secrets.masker
                )
                arguments = command.git_run.prepare(
                    arguments, policy, command.env, here.files.hidden, here.too_big, scratch, stack
                )
                notes += command.git_run.notes
            if backend:
                if backend.level == "full" and not (policy.network or git or only_reads):
                    command.prefix = self._ports.prefix(backend, policy, stack)
                else:
                    command.prefix = backend.prefix(policy, closing(stack))
            watch = None
            if policy.writable_folders and (
                here.git_setup.writes or not here.git_setup.is_harmless
            ):
                watch = self._watcher.begin(
                    command.folders, policy, git, locks_files=self.locks_files
                )
            command.cleanup = stack.pop_all()
        confined = [*command.prefix.argv, program, *arguments]
        finish = partial(self._finish, command)
        prefix = command.prefix
        outdated = partial(self._why_outdated, command, settings)
        return Launch(
            confined,
            command.env,
            prefix.pass_fds,
            notes,
            finish,
            prefix.open_ports,
            outdated,
            watch,
        )

    def _finish(self, command: _Command, exit_code: int | None, output: str) -> Outcome:
        outcome = Outcome()
        notes = outcome.notes
        try:
            with command.cleanup:
                started = command.prefix.started()
            notes += command.registries.notes
            if command.git_run:
                notes += command.git_run.finish(exit_code)
            if exit_code and self.level != "none":
                home = self._ws.settings.home
                secrets = seatbelt.in_home_with_targets(str(home), self._tables.macos.secrets)
                failure = Failure(
                    self._ws,
                    output,
                    command.program,
                    command.env,
                    command.policy,
                    self.level,
                    secrets,
                    command.registries.withheld_logins,
                )
                notes += denial_notes.notes(failure, self._programs.is_key)
                if exit_code == 1 and not started:
                    notes.append("The sandbox could not start the command, so nothing ran.")
        except Refusal as error:
            notes.append(str(error))
        except OSError as error:
            notes.append(f"The sandbox could not check what the command did: {cause(error)}.")
        return outcome

    def _look(self, cwd: Path, git: GitUse, builds: bool) -> list[Guarded]:
        """The folder that holds `cwd` comes first."""
        folders = sorted(self._ws.folders, key=lambda folder: not cwd.is_relative_to(folder.root))
        if not cwd.is_relative_to(folders[0].root):
            raise Refusal(f"{self._ws.name(cwd)} is in a folder that is no longer allowed.")
        guards = map(self._guard_of, folders[:1] if git and not git.writes else folders)
        return [
            guard.look(cwd, git, locks_files=self.locks_files, builds=builds) for guard in guards
        ]

    def _guard_of(self, folder: Folder) -> FolderGuard:
        guard, scan = self._guards.get(folder.lead), self._secrets.scan_of(folder)
        if guard is None or guard.scan is not scan:
            guard = FolderGuard(scan, self._git.of(folder), self._finder.of(folder), self._tables)
            self._guards[folder.lead] = guard
        return guard

    def _keep(self, folders: Sequence[Guarded], keep_files: KeepFiles) -> None:
        masked = [each.ws.lead + name for each in folders for name in each.masked]
        others = [each.ws.lead for each in folders if each.ws.lead and each.ws.is_writable]
        too_big = [*map(self._ws.path, keep_files(masked, others))]
        for each in folders:
            inside = (path for path in too_big if path.is_relative_to(each.ws.root))
            each.too_big = [*map(each.ws.relative, inside)]

    def _carry_registries(self, command: _Command, task: str, arguments: list[str]) -> Carried:
        request = Request(
            cwd=Path(command.policy.cwd),
            program=task,
            arguments=arguments,
            variables=dict(command.env),
            online=command.policy.network,
            installs=command.policy.installs,
            confined=self.level != "none",
            has_private_home=self.level in ("full", "reduced"),
            masked=[each.ws.root / name for each in command.folders for name in each.masked],
        )
        return self._registries.carry(request, command.env, command.cleanup)

    def _grant_outside(self, command: _Command) -> None:
        """Temp folder, toolchains, caches and ports."""
        guard, policy, env = command.folders[0].guard, command.policy, command.env
        ws = guard.ws
        ours = own_ports.in_use(ws.settings.state_dir)
        # Such a rule covers every host, and installs need these two.
        policy.blocked_ports = frozenset(ours - {80, 443})
        temp = "/tmp"
        if self.level != "full":
            # Not in the state folder, whose path is too long for a socket.
            temp = str(_temporary(command.cleanup, None))
            os.symlink(temp, command.scratch / "temp")
        env.update(dict.fromkeys(("TMPDIR", "TMP", "TEMP"), temp))
        if self.level == "seatbelt":
            outside_access.on_macos(ws, self._tables.macos, policy, env)
        else:
            tables, home = self._tables.linux, None
            if not command.git:
                folder = Path(os.path.realpath(ws.state_dir), "home")
                home = PrivateHome(folder, ws.settings.home, env, guard.mirrored, tables)
            git_home = command.git_setup.home(command.scratch)
            outside_access.on_linux(ws, tables, policy, command.program, env, git_home, home)
            command.git_setup.mark_siblings(policy, env, command.scratch)
        if self.level != "full":
            policy.write.append(temp)
        if command.git:
            policy.read.append(str(command.scratch))

    def _guard_inside(self, command: _Command) -> None:
        policy = command.policy
        for folder in command.folders if self.locks_files else ():
            folder.lock(policy)
        for folder in command.folders:
            folder.git_setup.grant(policy)
        # Being deeper, these would show through a masked folder.
        policy.locked = [path for path in policy.locked if not within(path, *policy.masked)]
        if self.level == "full":
            for folder in command.folders:
                folder.git_setup.hide_secrets(policy, command.scratch)
            # Git refuses to stage a device, whatever an ignore file says.
            if policy.masked and not command.git:
                policy.blank = str(command.scratch / "blank")
                Path(policy.blank).touch()

    def _show_plain_settings(self, command: _Command) -> list[str]:
        """Gives notes on what it goes without."""
        policy, notes = command.policy, []
        for folder in command.folders:
            for name, shown in folder.emptied.items():
                try:
                    command.cleanup.enter_context(
                        copied_secrets.holding_only(folder.ws, name, shown)
                    )
                except OSError:
                    policy.masked.append(str(folder.ws.root / name))
            if folder.dotenvs and self.level == "full":
                folder.dotenvs.as_copies(policy, command.scratch)
            elif folder.dotenvs:
                reserved = self._tables.macos.reserved_variables
                notes += folder.dotenvs.as_variables(policy, command.env, reserved)
            if folder.dotenvs:
                notes += folder.dotenvs.notes(policy.cwd)
        return notes

    def _why_outdated(self, command: _Command, began_with: Settings) -> str:
        now = self._ws.settings
        if now is not began_with and _given(now) - _given(began_with):
            return "the owner's latest grant"
        for folder in command.folders:
            if folder.dotenvs and (name := folder.dotenvs.changed()):
                return f"a change to {printable(folder.ws.lead + name)}"
        return ""

    def _scratch(self, stack: ExitStack) -> Path:
        folder = private_folder(self._ws.state_dir / "scratch")
        # What a killed server left behind.
        for name in os.listdir(folder):
            with suppress(OSError):
                if os.stat(folder / name).st_mtime < time.time() - 2 * limits.JOB_SECONDS:
                    with suppress(OSError):
                        shutil.rmtree(os.readlink(folder / name / "temp"))
                    shutil.rmtree(folder / name)
        return _temporary(stack, folder)


def _given(settings: Settings) -> set[tuple[str, object]]:
    """The grants that a command gets only as it starts."""
    grants = settings.grants
    lists: dict[str, Sequence[object]] = {
        "network": [True] if settings.network else [],
        "env": grants.env,
        "show": (*grants.show, *settings.show),
        "read": (*grants.read, *grants.read_only_folders),
        "write": (*grants.write, *grants.folders),
    }
    return {(kind, value) for kind, values in lists.items() for value in values}


def _temporary(stack: ExitStack, parent: Path | None) -> Path:
    folder = tempfile.TemporaryDirectory(prefix="mcp-", dir=parent, ignore_cleanup_errors=True)
    return Path(os.path.realpath(stack.enter_context(folder)))
