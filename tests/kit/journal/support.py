"""Commands that change a project, for the tests of recording and undo."""

import os
import stat

from coding_kit.commands.recording import Recording
from coding_kit.sandbox.protected_changes import Verdict
from tests.command_support import job_in, script
from tests.harness import session, until, write_tree

PRELUDE = """
import os, shutil, time
from pathlib import Path
def pause(name="go"):
    os.makedirs("__pycache__", exist_ok=True)
    Path("__pycache__/waiting-" + name).touch()
    while not os.path.exists("__pycache__/" + name):
        time.sleep(0.01)
"""


def tree(root):
    def entry(path):
        mode = path.lstat().st_mode
        if stat.S_ISLNK(mode):
            return os.readlink(path)
        return mode, path.read_bytes() if stat.S_ISREG(mode) else None

    paths = [path for path in root.rglob("*") if "__pycache__" not in path.parts]
    return {path.relative_to(root).as_posix(): entry(path) for path in paths}


def command_for(root, source, name="run.py"):
    write_tree(root, {"__pycache__/CACHEDIR.TAG": ""})
    script(root / "__pycache__", PRELUDE + source, name)
    return f"python3 __pycache__/{name}"


def run(agent, root, source):
    reply = agent.ok("run_command", command=command_for(root, source))
    assert reply.startswith("exit code 0"), reply
    return reply


def paused_job(agent, root, source, name="go"):
    command = command_for(root, source, f"{name}.py")
    job = job_in(agent.ok("run_command", command=command, background=True))
    until((root / f"__pycache__/waiting-{name}").exists)
    return job


def finish(agent, root, job, name="go"):
    (root / "__pycache__" / name).touch()
    reply = agent.ok("wait_command", job=job)
    assert reply.startswith("exit code 0"), reply
    return reply


def recorded(parts, action, *, job=False, command="run"):
    """Record what `action` does as a command's work, without a process, and give the notes."""
    parts.recorder.begin(recording := Recording("j1", command, job))
    action()
    return "\n".join(parts.recorder.end(recording, Verdict(), as_job=job, idle=False))


def short_lived(root, environ):
    """A server that has ended once the block has."""
    return session("memory", [str(root)], environ)


def sparse(path, length):
    """A file of that length which takes no room."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.truncate(length)
