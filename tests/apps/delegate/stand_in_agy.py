"""A stand-in for `agy` in print mode: its flags, its one JSON object, and its known quirks.

There is no model. It answers with the last line of each prompt in the conversation, after running
whatever Python follows `RUN:` in the latest. That code may change `result`.
"""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

HOME = Path.home() / "agy"
WITH_VALUE = {"p", "add-dir", "conversation", "mode", "output-format", "print-timeout"}


def parse(words):
    """As Go's flag package does."""
    flags = {}
    while words:
        name = words.pop(0).lstrip("-")
        if name not in WITH_VALUE | {"dangerously-skip-permissions"}:
            sys.exit(f"flags provided but not defined: -{name}")
        flags.setdefault(name, []).append(words.pop(0) if name in WITH_VALUE else True)
    assert flags["output-format"] == ["json"]
    assert re.fullmatch("[0-9]+[smh]", flags["print-timeout"][0])
    return flags


def write(name, text="new\n"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())


def git(*arguments):
    subprocess.run(["git", *arguments], check=True, capture_output=True)


def pause(name):
    """Tell the test that this point was reached, and wait until it lets the turn go on."""
    write(HOME / f"{name}.new", str(os.getpid()))
    os.replace(HOME / f"{name}.new", HOME / f"{name}.reached")
    while not (HOME / f"{name}.go").exists():
        time.sleep(0.01)


flags = parse(sys.argv[1:])
(HOME / "scratch").mkdir(parents=True, exist_ok=True)
os.chdir(flags.get("add-dir", [HOME / "scratch"])[0])
(prompt,) = flags["p"]
if long := re.fullmatch("The request is too long.* from (.*)", prompt):
    assert str(Path(long[1]).parent) in flags["add-dir"]
    prompt = Path(long[1]).read_text(encoding="utf-8")
call = {"flags": flags, "prompt": prompt, "cwd": os.getcwd(), "env": dict(os.environ)}
write(HOME / "last_call.json", json.dumps(call))

(conversation,) = flags.get("conversation", [""])
if not (HOME / f"{conversation}.log").exists():
    conversation = os.urandom(16).hex()
with open(HOME / f"{conversation}.log", "a+", encoding="utf-8") as log:
    log.write(prompt.partition("RUN:")[0].strip().rpartition("\n")[2][-80:] + "\n")
    log.seek(0)
    heard = "heard " + " | ".join(log.read().splitlines())
result = {"conversation_id": conversation, "status": "SUCCESS", "response": heard + "\n"}
exec(prompt.partition("RUN:")[2].strip())
# Release 1.1.8 leaves the answer's line breaks unescaped.
print(re.sub(r"\\.", lambda found: found[0].replace("\\n", "\n"), json.dumps(result)))
sys.exit(result["status"] != "SUCCESS")
