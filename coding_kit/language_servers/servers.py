"""Finding, starting and stopping language servers."""

import os
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from ty import find_ty_bin

from coding_kit.base import limits
from coding_kit.base.errors import Refusal, cause
from coding_kit.base.messages import Message
from coding_kit.base.replies import printable
from coding_kit.base.tables import LanguageServerTables
from coding_kit.base.toolchain import LanguageServer
from coding_kit.finding.file_tree import Listing
from coding_kit.language_servers.connection import Connection, Ended, Slow, Unavailable
from coding_kit.language_servers.disk_watch import DiskWatch
from coding_kit.language_servers.lsp import LspClient
from coding_kit.language_servers.server import Server, T
from coding_kit.language_servers.sources import Sources
from coding_kit.language_servers.tsserver import TsserverClient
from coding_kit.programs.toolchains import Program, Programs
from coding_kit.sandbox.sandbox import Sandbox
from coding_kit.sandbox.scan import Request
from coding_kit.workspace.project import Project


@dataclass
class Call:
    """What the questions of one tool call share."""

    sources: Sources
    listing: Listing
    deadline: float
    # Whether, with no sandbox, a server may start that can run the project's code.
    may_run_unconfined: bool
    notes: list[str] = field(default_factory=list)

    def reply(self, rows: list[str]) -> str:
        return "\n".join([*rows, *(f"[{note}]" for note in dict.fromkeys(self.notes))])


@dataclass
class _Slot:
    lock: threading.Lock = field(default_factory=threading.Lock)
    server: Server | None = None
    idle_timer: threading.Timer | None = None
    last_used: float = 0

    def stop(self) -> None:
        server, self.server = self.server, None
        if server:
            server.connection.close()

    def stop_unless_busy(self) -> None:
        if self.lock.acquire(blocking=False):
            try:
                self.stop()
            finally:
                self.lock.release()


class Servers:
    """One for each language and project, from its first use until it has long been idle."""

    def __init__(
        self, project: Project, programs: Programs, sandbox: Sandbox, tables: LanguageServerTables
    ) -> None:
        self._project, self._programs, self._sandbox = project, programs, sandbox
        self._tables = tables
        self._slots: dict[tuple[str, Path], _Slot] = {}
        self._is_closed = False

    def row_for(self, name: str) -> LanguageServer | None:
        return next((row for row in self._tables.servers if name.endswith(row.suffixes)), None)

    def in_package(self, name: str, call: Call) -> bool:
        """Whether the file belongs to an installed package, not to the project."""
        is_below = any(part in self._tables.package_folders for part in name.split("/")[:-1])
        return is_below and name not in call.listing.files

    def grouped(self, names: Iterable[str]) -> list[list[str]]:
        """The files of each server, and those of none."""
        groups: dict[object, list[str]] = {}
        for name in names:
            row = self.row_for(name)
            groups.setdefault(row and self._key(row, name), []).append(name)
        return list(groups.values())

    def ask(self, name: str, call: Call, work: Callable[[Server], T]) -> T:
        """Run `work` with the server of this file. Raises Unavailable if it gives no answer."""
        if not (row := self.row_for(name)):
            raise none_for(name)
        key = self._key(row, name)
        if row.runs_project_code and self._sandbox.level == "none" and not call.may_run_unconfined:
            raise Unavailable(Message("language_server.unconfined", language=row.language))
        slot = self._slots.setdefault(key, _Slot())
        if not slot.lock.acquire(timeout=max(0, call.deadline - time.monotonic())):
            raise Slow(Message("language_server.busy", language=row.language))
        try:
            if slot.server and slot.server.catch_up(call.listing):
                # It may have died a moment ago.
                with suppress(Ended):
                    return slot.server.run(work, call.sources, call.deadline)
            slot.stop()
            self._make_room()
            return self._start(slot, row, key[1], name, call).run(work, call.sources, call.deadline)
        finally:
            self._rest(slot)
            slot.lock.release()

    def close(self) -> None:
        self._is_closed = True
        for slot in list(self._slots.values()):
            self._rest(slot)

    def _key(self, row: LanguageServer, name: str) -> tuple[str, Path]:
        """The language, and the outermost folder above the file that has a manifest."""
        folder, inner = self._project.split(name) or (self._project.main, Path(name).name)
        above = [folder.root / up for up in reversed(Path(inner).parents)]
        roots = (top for top in above if any(os.path.isfile(top / m) for m in row.manifests))
        return row.language, next(roots, folder.root)

    def _rest(self, slot: _Slot) -> None:
        """Its server stops once it has long been idle; after `close`, at once."""
        slot.last_used = time.monotonic()
        if slot.idle_timer:
            slot.idle_timer.cancel()
        if self._is_closed:
            slot.stop()
        elif slot.server:
            seconds = limits.LANGUAGE_SERVER_IDLE_SECONDS
            slot.idle_timer = threading.Timer(seconds, slot.stop_unless_busy)
            slot.idle_timer.daemon = True
            slot.idle_timer.start()

    def _make_room(self) -> None:
        running = [slot for slot in list(self._slots.values()) if slot.server]
        if len(running) >= limits.LANGUAGE_SERVERS_AT_ONCE:
            min(running, key=lambda slot: slot.last_used).stop_unless_busy()

    def _start(self, slot: _Slot, row: LanguageServer, root: Path, name: str, call: Call) -> Server:
        try:
            command, program = self._find(row, self._project.path(name).parent)
            connection = self._launch(row, command, program, root)
        except Refusal as error:
            raise Unavailable(error.message) from None
        except OSError as error:
            problem = Message("language_server.no_start", language=row.language, cause=cause(error))
            raise Unavailable(problem) from None
        client = (TsserverClient if command[0] == "tsserver" else LspClient)(connection, root, row)
        setup = _package_paths(root, program)
        watch = DiskWatch(self._project, row, self._tables.package_folders, setup)
        slot.server = server = Server(self._project, row, client, watch)
        try:
            server.start(call.listing, call.deadline)
        except BaseException as error:
            slot.stop()
            if isinstance(error, Ended) and row.installed_by:
                # Version managers such as rustup put a program on PATH before it is installed.
                why, how = error.args[0], row.installed_by
                raise Ended(Message("language_server.perhaps_absent", why=why, how=how)) from None
            raise
        return server

    def _find(self, row: LanguageServer, folder: Path) -> tuple[list[str], Program]:
        """Of the row's commands, the one whose program is nearest to the file."""
        commands = [command.split() for command in row.commands]
        if commands[0][0] == "ty":
            # Always ours, and never the project's, which a model could have written.
            ours = Program(Path(find_ty_bin()), ())
            with suppress(Refusal):
                ours = replace(self._programs.find("python3", folder), path=ours.path)
            return commands[0], ours
        found = []
        for command in commands:
            with suppress(Refusal):
                found.append((command, self._programs.find(command[0], folder)))
        if not found:
            why = Message("language_server.absent", language=row.language, how=row.installed_by)
            raise Unavailable(why)
        return min(found, key=lambda each: _distance(each[1]))

    def _launch(
        self, row: LanguageServer, command: list[str], program: Program, root: Path
    ) -> Connection:
        env = self._programs.environment(program.folders, program.virtualenv) | dict(row.variables)
        request = Request([str(program.path), *command[1:]], root, env, only_reads=True)
        with ExitStack() as resources:
            launch = self._sandbox.confine(self._sandbox.scan(request), resources)
            # The sandbox chooses the home folder.
            env = dict(launch.policy.env)
            home = env.get("HOME") or str(self._project.settings.home)
            for variable, value in row.variables.items():
                if value.startswith("~/"):
                    env[variable] = os.path.join(home, value[2:])
            return Connection(command[0], launch, env, resources)


def none_for(name: str) -> Unavailable:
    if suffix := printable(os.path.splitext(name)[1]):
        return Unavailable(Message("language_server.none_for", suffix=suffix))
    return Unavailable(Message("language_server.none"))


def _distance(program: Program) -> int:
    return [*program.folders, program.path.parent].index(program.path.parent)


def _package_paths(root: Path, program: Program) -> list[Path]:
    """What changes when a package is installed."""
    paths = [program.path, root / "node_modules", root / ".dart_tool/package_config.json"]
    if program.virtualenv is None:
        return [*paths, root / ".venv"]
    site = program.virtualenv.glob("lib/python*/site-packages")
    return [*paths, *site, program.virtualenv / "Lib/site-packages"]
