"""Scripts that start sleepers, ways to end them, and a way to see whether any is left."""

import json
import os
import re
import subprocess
import textwrap
from contextlib import suppress
from pathlib import Path

import psutil

from tests.harness import SERVER, stand_in, until

# A plain child, one in a session of its own, and an orphan.
SLEEPERS = """
import os, subprocess, sys, time
mark, ending = sys.argv[1:3]
sleeper = [sys.executable, "-S", "-c", "import time; time.sleep(600)", mark]
subprocess.Popen(sleeper)
subprocess.Popen(sleeper, start_new_session=True)
orphaning = "import subprocess, sys; subprocess.Popen(sys.argv[1:], start_new_session=True)"
subprocess.run([sys.executable, "-S", "-c", orphaning, *sleeper])
print("started")
open("started", "w").close()
if ending == "sleep":
    time.sleep(600)
"""


def script(root, source, name="run.py"):
    """Write a Python script, and give the command that runs it."""
    (root / name).write_text(textwrap.dedent(source), encoding="utf-8")
    return f"python3 {name}"


def sleepers(root, ending="sleep"):
    """The command, and the word by which `alive` finds its processes."""
    mark = "mark" + os.urandom(8).hex()
    return f"{script(root, SLEEPERS, 'sleepers.py')} {mark} {ending}", mark


def alive(mark):
    """The command lines, on the whole machine, that hold the word."""
    lines = []
    for process in psutil.process_iter():
        # Wine raises a plain OSError for a process that is ending.
        with suppress(psutil.Error, OSError):
            lines.append(" ".join(process.cmdline()))
    return [line for line in lines if mark in line]


def started(root):
    until((root / "started").exists)


def job_in(reply):
    return re.search(r"(?:as job |job=)(j\d+)", reply)[1]


def change_in(reply):
    return re.search(r"[Cc]hange (c\d+)", reply)[1]


def output_of(reply):
    """A reply without its first line and its bracketed notes."""
    return "\n".join(line for line in reply.split("\n")[1:] if not line.startswith("["))


def fake_program(path: Path, says):
    """A stand-in that prints this and its arguments."""
    return stand_in(path, f"import sys; print({says!r}, *sys.argv[1:])")


class RawServer:
    """A stdio server spoken to line by line, so that a test can end it in any way."""

    def __init__(self, root, environ, mode):
        self.process = subprocess.Popen(
            [*SERVER, str(root), "--sandbox", mode],
            env=environ,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        client = {"name": "test", "version": "1"}
        self.ask("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=client)
        self.send("notifications/initialized")

    def send(self, method, id=None, **params):
        message = {"jsonrpc": "2.0", "method": method, "params": params}
        self.process.stdin.write(json.dumps(message | ({"id": id} if id else {})).encode() + b"\n")
        self.process.stdin.flush()

    def ask(self, method, **params):
        self.send(method, "asked", **params)
        while (answer := json.loads(self.process.stdout.readline())).get("id") != "asked":
            pass
        return answer["result"]

    def call(self, tool, **arguments):
        return self.ask("tools/call", name=tool, arguments=arguments)["content"][0]["text"]
