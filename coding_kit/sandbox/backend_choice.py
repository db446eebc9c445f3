"""Choose the best backend that passes a self-test on canaries."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from coding_kit.base.access import LOCKING, Level
from coding_kit.base.errors import Refusal
from coding_kit.base.messages import Message
from coding_kit.base.tables import SandboxTables
from coding_kit.programs.toolchains import Programs
from coding_kit.sandbox import self_test
from coding_kit.sandbox.bubblewrap import Bubblewrap
from coding_kit.sandbox.landlock import Landlock
from coding_kit.sandbox.policy import Backend
from coding_kit.sandbox.seatbelt import Seatbelt
from coding_kit.workspace.disk import read_small
from coding_kit.workspace.project import Project

_BY_SYSTEM = {"linux": ("bubblewrap", "landlock"), "darwin": ("seatbelt",), "win32": ("mxc",)}
_APPARMOR = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")


@dataclass(frozen=True)
class Choice:
    backend: Backend | None = None
    # Why each better backend is not in use.
    failures: Sequence[Message] = ()
    # Of each backend that came as far as its self-test.
    tests: Sequence[self_test.Result] = ()

    @property
    def level(self) -> Level:
        return self.backend.level if self.backend else "none"

    @property
    def locks_files(self) -> bool:
        """Whether a path inside the workspace can be made read-only, or hidden."""
        return self.level in LOCKING

    @property
    def runs_utilities(self) -> bool:
        """On Windows they are Git's, and built on MSYS2, which does not start in a container."""
        return self.locks_files and self.level != "container"


def choose(project: Project, programs: Programs, tables: SandboxTables) -> Choice:
    mode, available = project.settings.sandbox_mode, _BY_SYSTEM.get(sys.platform, ())
    if mode == "off":
        return Choice(None, [Message("sandbox.off")])
    names = available if mode in ("auto", "require") else (mode,)
    if not set(names) & set(available):
        lack = Message("sandbox.lacks", name=mode) if names else Message("sandbox.lacks_any")
        return Choice(None, [lack])
    failures, tests = list[Message](), list[self_test.Result]()
    for name in names:
        try:
            backend = _build(name, project, programs, tables)
            tests.append(_tested(backend, project, programs, tables))
            if fault := tests[-1].fault:
                raise Refusal(fault)
            return Choice(backend, failures, tests)
        except Refusal as error:
            failures.append(Message("sandbox.unavailable", name=name, why=error.reason))
    return Choice(None, failures, tests)


def _build(name: str, project: Project, programs: Programs, tables: SandboxTables) -> Backend:
    if name == "mxc":
        from coding_kit.sandbox import mxc

        return mxc.build(project, tables.windows)
    if name == "seatbelt":
        return Seatbelt(tables.macos)
    if name == "landlock":
        return Landlock()
    if (program := programs.system_program("bwrap")) is None:
        raise Refusal.of("sandbox.not_installed")
    return Bubblewrap(str(program))


def _tested(
    backend: Backend, project: Project, programs: Programs, tables: SandboxTables
) -> self_test.Result:
    result = self_test.run(backend, project.settings, tables.linux.system)
    has_not_run = result.fault and not (result.held or result.leaked)
    if has_not_run and backend.level == "full" and read_small(_APPARMOR).strip() == b"1":
        return replace(result, fault=Message("sandbox.apparmor", fault=result.fault))
    # In the other modes, the choice is between this and no commands at all.
    if (
        not result.fault
        and backend.level == "container"
        and project.settings.sandbox_mode == "auto"
    ):
        from coding_kit.sandbox import toolchain_trial

        if failed := toolchain_trial.run(backend, project, programs, tables.windows):
            return replace(result, fault=failed[0], details=failed[1])
    return result
