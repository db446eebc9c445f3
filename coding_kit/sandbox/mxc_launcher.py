"""Hand this process's command and variables to MXC, which takes them only in its policy.

Usage: python -c SOURCE REQUEST_FILE COMMAND...

The server passes this file as text, since it may lie in a workspace that commands can write.
"""

import json
import os
import subprocess
import sys

# Windows points these at a folder of the container's, which is emptied with it.
REDIRECTED = ("TEMP", "TMP", "LOCALAPPDATA")
# The container's first process sets them back. sys.exit takes a crash's code only as signed.
INSIDE = """
import os, subprocess, sys
at = sys.argv.index("--")
os.environ.update(word.split("=", 1) for word in sys.argv[1:at])
try:
    code = subprocess.call(sys.argv[at + 1 :], stdin=0, stdout=1, stderr=2)
except OSError as error:
    print(f"sandbox: cannot start {sys.argv[at + 1]}: {error.strerror}", file=sys.stderr)
    code = 126
sys.exit(code - (code >> 31 << 32))
"""


def launch(file: str, command: list[str]) -> int:
    with open(file, encoding="utf-8") as opened:
        request = json.load(opened)
    config, own = request["config"], request["env"]
    # MXC starts nothing without these two.
    env = {name: own[name] for name in ("SYSTEMROOT", "LOCALAPPDATA")}
    env |= {name[8:]: value for name, value in os.environ.items() if name[:8] == "MCP_FOR_"}
    restored = [f"{name}={env[name]}" for name in REDIRECTED if name in env]
    inside = [sys.executable, "-I", "-S", "-c", INSIDE, *restored, "--", *command]
    config["process"]["commandLine"] = subprocess.list2cmdline(inside)
    config["process"]["env"] = [f"{name}={value}" for name, value in env.items()]
    folder = os.path.dirname(file)
    with open(policy := os.path.join(folder, "policy.json"), "w", encoding="utf-8") as opened:
        json.dump(config, opened)
    # MXC itself is not confined, so it gets neither the command's variables nor its folder.
    argv = [*request["program"], "--config", policy]
    return subprocess.call(argv, cwd=folder, env=own, stdin=0, stdout=1, stderr=2)


if __name__ == "__main__":
    code = launch(sys.argv[1], sys.argv[2:])
    sys.exit(code - (code >> 31 << 32))
