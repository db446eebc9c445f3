"""A short call of a trusted program, for the server's own use."""

import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from coding_kit.processes.launchers import place_and_variables

_NO_WINDOW: int = getattr(subprocess, "CREATE_NO_WINDOW", 0)


def capture(
    argv: Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str],
    seconds: float,
    stdin: bytes = b"",
    pass_fds: Sequence[int] = (),
) -> "subprocess.CompletedProcess[bytes] | None":
    """For one that starts no others. None if it cannot start or takes too long."""
    cwd, env = place_and_variables(argv, cwd, env)
    try:
        return subprocess.run(
            argv,
            cwd=cwd,
            env=env,
            input=stdin,
            pass_fds=pass_fds,
            capture_output=True,
            timeout=seconds,
            creationflags=_NO_WINDOW,
        )
    except (OSError, subprocess.TimeoutExpired):
        return None


def capture_tree(
    argv: Sequence[str], *, cwd: Path, env: Mapping[str, str], seconds: float, stdin: bytes = b""
) -> "subprocess.CompletedProcess[bytes] | None":
    """The same for one that starts others, which end with it."""
    from coding_kit.processes.trees import Spawner

    with ExitStack() as stack:
        files = [stack.enter_context(tempfile.TemporaryFile(buffering=0)) for _ in range(3)]
        files[0].write(stdin)
        files[0].seek(0)
        spawner = stack.enter_context(closing(Spawner()))
        try:
            tree = spawner.start(argv, cwd, env, {at: f.fileno() for at, f in enumerate(files)})
        except OSError:
            return None
        if (code := tree.wait(seconds)) is None:
            tree.end()
            return None
        for file in files:
            file.seek(0)
        return subprocess.CompletedProcess(argv, code, files[1].read(), files[2].read())
