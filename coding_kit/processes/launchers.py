"""A launcher confines the command after it, and until then is unconfined.

So it starts in no folder of the command's, and our Python gets none of the command's variables.
"""

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

# The virtualenv may be the workspace's own; the interpreter behind it is not.
PYTHON = os.path.realpath(getattr(sys, "_base_executable", sys.executable))
# Some Pythons do not start without these. Only the owner can set them.
FOR_PYTHON = ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "SYSTEMROOT")


class Launcher(str):
    """The path of one, as the first word of an argument list."""


def in_python(source: str, *arguments: str) -> list[str]:
    """It finds each of the command's variables under its name with `MCP_FOR_` before it."""
    return [Launcher(PYTHON), "-I", "-S", "-c", source, *arguments]


def place_and_variables(
    argv: Sequence[str], cwd: Path, env: Mapping[str, str]
) -> tuple[Path, Mapping[str, str]]:
    """What this argument list is started with. A loader may look for libraries in that folder."""
    if not isinstance(argv[0], Launcher):
        return cwd, env
    if argv[0] == PYTHON:
        own = {name: env[name] for name in FOR_PYTHON if name in env}
        env = own | {f"MCP_FOR_{name}": value for name, value in env.items()}
    return Path(argv[0]).parent, env
