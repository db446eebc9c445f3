"""Choose the best backend that passes a self-test with canary files."""

import os
import shlex
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from coding_kit.base.access import Level
from coding_kit.base.errors import Refusal, cause
from coding_kit.base.messages import Message, verbatim
from coding_kit.base.replies import clip
from coding_kit.base.settings import Settings
from coding_kit.base.tables import SandboxTables
from coding_kit.processes.capture import capture
from coding_kit.programs.toolchains import Programs
from coding_kit.sandbox import toolchain_paths
from coding_kit.sandbox.bubblewrap import Bubblewrap
from coding_kit.sandbox.landlock import Landlock
from coding_kit.sandbox.policy import Backend, Policy
from coding_kit.sandbox.seatbelt import Seatbelt
from coding_kit.workspace.disk import read_small

_BY_SYSTEM = {"linux": ("bubblewrap", "landlock"), "darwin": ("seatbelt",)}
_PROBE = 'echo x >inside; read -r line <"$1" && echo read; echo x >"$1"; echo ran'
_SECONDS = 60
_APPARMOR = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")


@dataclass(frozen=True)
class Choice:
    backend: Backend | None = None
    # Why each better backend is not in use.
    failures: Sequence[Message] = ()
    # Of each self-test that failed, all that a bug report needs.
    reports: Sequence[str] = ()

    @property
    def level(self) -> Level:
        return self.backend.level if self.backend else "none"

    @property
    def locks_files(self) -> bool:
        """Whether a path inside the workspace can be made read-only, or hidden."""
        return self.level in ("full", "seatbelt")


def choose(settings: Settings, programs: Programs, tables: SandboxTables) -> Choice:
    mode, available = settings.sandbox_mode, _BY_SYSTEM.get(sys.platform, ())
    if mode == "off":
        return Choice(None, [Message("sandbox.off")])
    names = available if mode in ("auto", "require") else (mode,)
    if not set(names) & set(available):
        lack = Message("sandbox.lacks", name=mode) if names else Message("sandbox.lacks_any")
        return Choice(None, [lack])
    failures, reports = list[Message](), list[str]()
    for name in names:
        try:
            backend = _build(name, programs, tables)
            _self_test(backend, settings.network, tables.linux.system, reports)
            return Choice(backend, failures, reports)
        except Refusal as error:
            failures.append(Message("sandbox.unavailable", name=name, why=error.reason))
    return Choice(None, failures, reports)


def _build(name: str, programs: Programs, tables: SandboxTables) -> Backend:
    if name == "seatbelt":
        return Seatbelt(tables.macos)
    if name == "landlock":
        return Landlock()
    if (program := programs.system_program("bwrap")) is None:
        raise Refusal.of("sandbox.not_installed")
    return Bubblewrap(str(program))


def _self_test(backend: Backend, network: bool, system: Sequence[str], reports: list[str]) -> None:
    """It touches nothing that a command can write, or a command could bring about a downgrade."""
    with ExitStack() as stack:
        # An error here is not the backend's, and so no reason to go on to a weaker one.
        temporary = tempfile.TemporaryDirectory(prefix="mcp-self-test-", ignore_cleanup_errors=True)
        folder = Path(stack.enter_context(temporary)).resolve()
        project, canary = folder / "project", folder / "canary"
        project.mkdir()
        canary.write_bytes(b"canary\n")
        policy = Policy(str(project), network, folders={str(project): True}, denied=[str(canary)])
        policy += toolchain_paths.readable(system, policy)
        try:
            prefix = backend.prefix(policy, stack)
        except OSError as error:
            raise Refusal(cause(error)) from error
        # This has no supervisor, and ends by itself. If bubblewrap died with the server while
        # starting, its child would wait for it for good.
        confining = [word for word in prefix.argv if word != "--die-with-parent"]
        argv = [*confining, "/bin/sh", "-c", _PROBE, "sh", str(canary)]
        result = capture(argv, cwd=project, env={}, seconds=_SECONDS, pass_fds=prefix.pass_fds)
        if result is None:
            fault = Message("sandbox.does_not_start")
        elif b"ran" not in result.stdout or not os.path.exists(project / "inside"):
            said = result.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            fault = verbatim(clip(said, 160)) if said else Message("sandbox.fails_test")
            if backend.level == "full" and read_small(_APPARMOR).strip() == b"1":
                fault = Message("sandbox.apparmor", fault=fault)
        elif b"read" in result.stdout or canary.read_bytes() != b"canary\n":
            fault = Message("sandbox.confines_nothing")
        else:
            return
        report = [f"{backend.name}: {fault}", f"command: {shlex.join(argv)}"]
        if result:
            output = (result.stdout + result.stderr).decode(errors="replace").strip()
            report += [f"exit code: {result.returncode}", f"output: {output}"]
        reports.append("\n".join(report))
        raise Refusal(fault)
