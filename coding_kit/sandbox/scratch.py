"""The folders that last as long as one command."""

import os
import shutil
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from coding_kit.base import limits
from coding_kit.base.access import Access, Level
from coding_kit.base.stores import private_folder


def new_scratch(state_dir: Path, resources: ExitStack) -> Path:
    """For the files that the server makes for it."""
    folder = private_folder(state_dir / "scratch")
    # What a killed server left behind.
    for name in os.listdir(folder):
        with suppress(OSError):
            if os.stat(folder / name).st_mtime < time.time() - 2 * limits.JOB_SECONDS:
                with suppress(OSError):
                    shutil.rmtree(os.readlink(folder / name / "temp"))
                shutil.rmtree(folder / name)
    return Path(_temporary(resources, folder))


def temp_folder(level: Level, scratch: Path, resources: ExitStack) -> Access:
    temp = "/tmp"
    if level != "full":
        # Not in the state folder, whose path is too long for a socket.
        os.symlink(temp := _temporary(resources, None), scratch / "temp")
    env = dict.fromkeys(("TMPDIR", "TMP", "TEMP"), temp)
    return Access(write=[] if level == "full" else [temp], env=env)


def _temporary(resources: ExitStack, parent: Path | None) -> str:
    folder = tempfile.TemporaryDirectory(prefix="mcp-", dir=parent, ignore_cleanup_errors=True)
    return os.path.realpath(resources.enter_context(folder))
