"""Whether git and the project's toolchains start in Windows' container, as some programs do not.

No command may bring about a downgrade. So only programs from outside the project are tried, in an
empty folder, and a project that has passed once is not tried again.
"""

import os
import shlex
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

from coding_kit.base.access import within
from coding_kit.base.errors import Refusal
from coding_kit.base.messages import Message
from coding_kit.base.stores import read_record, write_record
from coding_kit.base.tables import WindowsTables
from coding_kit.processes.capture import capture_tree
from coding_kit.programs.toolchains import Programs
from coding_kit.sandbox import self_test, windows_toolchains
from coding_kit.sandbox.policy import Backend, Policy
from coding_kit.workspace.project import Project

_FORMAT = 1
_SECONDS = 20


def run(
    backend: Backend, project: Project, programs: Programs, tables: WindowsTables
) -> tuple[Message, str] | None:
    """The first that starts only outside: why, and the details for a bug report."""
    record = project.state_dir / "toolchains-start.json"
    with suppress(Refusal):
        if read_record(record, _FORMAT):
            return None
    writable = (*(each.root for each in project.folders), *project.settings.grants.write)
    untrusted = [*map(os.path.realpath, writable)]
    given = project.settings.environ.get("PATH", "").split(os.pathsep)
    on_path = [Path(f) for f in given if f and not within(os.path.realpath(f), *untrusted)]
    for name, *arguments in _commands(project.root, tables):
        if not (program := programs.system_program(name)):
            continue
        with ExitStack() as stack:
            top, argv = self_test.new_folder(project.settings, stack), [str(program), *arguments]
            (cwd := top / "project").mkdir()
            env = programs.environment([program.parent, *on_path])
            policy = _policy(project, tables, top, env, argv[0], untrusted)
            ended = self_test.confined(backend, policy, argv, stack, _SECONDS)
            if ended and ended.returncode == 0:
                continue
            outside = capture_tree(argv, cwd=cwd, env=env, seconds=_SECONDS)
            if outside and outside.returncode == 0:
                fault = Message("mxc.toolchain", name=name, why=self_test.complaint(ended))
                return fault, self_test.details(ended)
    with suppress(Refusal, OSError):
        write_record(record, _FORMAT, {"backend": backend.name})
    return None


def _commands(root: Path, tables: WindowsTables) -> Iterator[list[str]]:
    for signs, lines in tables.trials.items():
        patterns = (lead + sign for lead in ("", "*/") for sign in signs.split())
        if not signs or any(any(root.glob(pattern)) for pattern in patterns):
            yield from map(shlex.split, lines)


def _policy(
    project: Project,
    tables: WindowsTables,
    top: Path,
    env: dict[str, str],
    program: str,
    untrusted: list[str],
) -> Policy:
    """As a command's, but with a home and a folder that no command has been in."""
    cwd, temp = str(top / "project"), top / "temp"
    temp.mkdir()
    env = env | dict.fromkeys(("TMPDIR", "TMP", "TEMP"), str(temp))
    policy = Policy(cwd, folders={cwd: True}, write=[str(temp)], env=env)
    home, wanted = windows_toolchains.own_home(
        project.main, tables, policy, program, top / "home", {}
    )
    policy += windows_toolchains.readable(project.settings, tables, policy, wanted, untrusted)
    return policy + home
