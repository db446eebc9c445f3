"""Write stores.tar.gz with the release's own code, on Linux with the full sandbox.

    PYTHONPATH=<a checkout of commit 0b67414>:tests python tests/format_2/write_stores.py

Beside all that the first release's archive holds, it has a config file and three more projects:
`reviewed`, with keeps, grants and a waiting request; `cut-off`, whose server was killed in a
command; and `talk`, with two conversations.
"""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import format_writing as writing

import mcp_coding_agent
from coding_kit.base import own_ports
from coding_kit.server.access_key import AccessKey
from coding_kit.server.activity import Activity
from tests.apps.chat.stand_in import StandIn, call

CONFIG = 'hide = ["private.txt"]\n\n[delegate]\ntimeout_seconds = 90\n'


def command_line(top, name, *arguments, **variables):
    command = [sys.executable, "-m", "coding_apps.cli", *arguments]
    env = writing.environ_of(top) | variables
    subprocess.run(command, cwd=top / name, env=env, stdin=subprocess.DEVNULL, check=True)


def patch(path):
    return "patch_file", {"path": path, "search": "old", "replace": "new"}


def write_reviewed(top):
    names = ("kept.txt", "kept-by-path.txt", "open.txt", "lib/a.txt", "lib/b.txt", "private.txt")
    writing.make_project(top, "reviewed", dict.fromkeys(names, b"old\n"))
    writing.use(top, "reviewed", [patch("kept.txt")])
    command_line(top, "reviewed", "keep")
    calls = [
        ("patch_file", {"edits": [patch(name)[1] for name in ("kept-by-path.txt", "open.txt")]}),
        ("move_or_rename_file", {"source": "lib", "destination": "src"}),
        patch("src/a.txt"),
        ("write_file", {"files": [{"path": name, "content": "new\n"} for name in ("x", "y")]}),
    ]
    writing.use(top, "reviewed", calls)
    command_line(top, "reviewed", "keep", "kept-by-path.txt")
    command_line(top, "reviewed", "undo", "c5", "--only", "x")
    command_line(top, "reviewed", "allow", "port", "5432")
    command_line(top, "reviewed", "allow", "edit", "./.envrc")
    refused = ("write_file", {"path": ".vscode/tasks.json", "content": "{}"})
    writing.use(top, "reviewed", [refused, refused], refused=True)


def die_in_a_command(top):
    makefile = b"build:\n\techo new > a; rm large.bin; touch made; sleep 60\n"
    files = {"a": b"old", "large.bin": b"\0other" * 300_000, "Makefile": makefile}
    writing.make_project(top, "cut-off", files)
    shutil.copytree(top / "cut-off", top / "cut-off-at-start")
    if not (child := os.fork()):
        own_ports.announce(top / "state", 8000)
        writing.use(top, "cut-off", [("run_command", {"command": "make build"})])
        os._exit(1)
    while not ((top / "cut-off/made").exists() and any(top.glob("state/*/*/jobs/*.json"))):
        time.sleep(0.05)
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)


def write_talk(top):
    writing.make_project(top, "talk", {"a.txt": b"old\n"})
    with StandIn() as model:
        model.will("Hello.", "It says old.", call("patch_file", **patch("a.txt")[1]), "改好了.")
        flags = [*model.flags("chat_completions"), "--resume", "--approval-mode", "yolo"]
        for prompt in ("Hi", "/clear", "/memory Use tabs", "Look", "Change it"):
            command_line(top, "talk", "chat", *flags, "-p", prompt, OPENAI_API_KEY="invented")


with tempfile.TemporaryDirectory() as folder:
    top = Path(folder)
    (top / "config.toml").write_text(CONFIG)
    writing.die_halfway_through_a_batch(top, "put_staged")
    die_in_a_command(top)
    writing.write_shop(top)
    write_reviewed(top)
    write_talk(top)
    writing.write_other_stores(top, AccessKey(writing.settings_for(top, "shop")))
    killed = mcp_coding_agent.open_workspace(writing.settings_for(top, "killed"))
    Activity(killed.state_dir).set_paused(True)
    names = ["killed", "cut-off", "shop", "reviewed", "talk"]
    writing.pack(top, names, Path(__file__).with_name("stores.tar.gz"))
