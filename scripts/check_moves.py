"""Make moves with `update_imports` in a project, run its own checks after each, and undo it.

    python scripts/check_moves.py PROJECT --among src --check "npx tsc" --check "npx vitest run"

PROJECT is a git checkout that can be spared, with its packages installed. The seed chooses each
file or folder and where it goes. Where a check fails, the old name is replaced on the lines that
the reply listed, and on no other, and the checks run again. Exits with 1 if they still fail, if a
plain move does not name every file that is mended, or if undo left a byte different.
"""

import argparse
import os
import random
import re
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path, PurePosixPath

from rapidfuzz.distance import Prefix

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from tests import harness

SUFFIXES = (".py", ".ts", ".tsx", ".js", ".jsx")
# Python gives these a meaning by their name, which no import can make up for.
BY_NAME = ("__init__.py", "__main__.py", "conftest.py")


def chosen_move(chance: random.Random, files: list[str], among: list[str]) -> tuple[str, str]:
    """One in four is a folder's. It is renamed, or goes to a new folder or to another."""
    paths = [PurePosixPath(file) for file in files if file.endswith(SUFFIXES)]
    paths = [path for path in paths if any(map(path.is_relative_to, among))]
    folders = sorted({path.parent for path in paths})
    inner = [folder for folder in folders if str(folder) not in among]
    movable = [path for path in paths if path.name not in BY_NAME]
    old = chance.choice(inner if inner and chance.random() < 0.25 else movable)
    stem, dot, suffix = old.name.partition(".")
    places = [old.with_name(f"{stem}_moved{dot}{suffix}"), old.parent / "inner" / old.name]
    others = (folder / old.name for folder in folders if not folder.is_relative_to(old))
    free = [new for new in others if not any(f"{f}/".startswith(f"{new}/") for f in files)]
    return str(old), str(chance.choice([*places, *chance.sample(free, min(1, len(free)))]))


def state_of(root: Path, environ: dict[str, str]) -> dict[str, tuple[int, bytes]]:
    names = harness.git(root, environ, "ls-files", "-zco", "--exclude-standard").split("\0")
    files = (name for name in names if (root / name).is_file())
    return {name: ((root / name).stat().st_mode, (root / name).read_bytes()) for name in files}


def failure(root: Path, checks: list[str]) -> str:
    """The output of the first check that fails."""
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    for check in checks:
        run = subprocess.run(shlex.split(check), cwd=root, env=env, capture_output=True, text=True)
        if run.returncode:
            return f"{check}\n{(run.stdout + run.stderr)[-1500:]}"
    return ""


def respelled(line: str, old: str, new: str) -> str:
    """With the longest end of the old name that it holds, as a path or with dots, made new."""
    was, now = (re.sub(r"\.\w+$", "", name).split("/") for name in (old, new))
    for start in range(Prefix.similarity(was, now) + 1):
        for joint in "/.":
            if (name := joint.join(was[start:])) in line:
                return re.sub(rf"\b{re.escape(name)}\b", joint.join(now[start:]), line)
    return line


def follow_reply(root: Path, reply: str, old: str, new: str) -> dict[Path, bytes]:
    """Edit the lines that it lists. Gives what the files held."""
    held: dict[Path, bytes] = {}
    for row in reply.split("\n"):
        if hit := re.match(r"(\d+)\|", row):
            file = next(reversed(held))
            lines = file.read_bytes().decode().split("\n")
            lines[int(hit[1]) - 1] = respelled(lines[int(hit[1]) - 1], old, new)
            file.write_bytes("\n".join(lines).encode())
        elif len(row) < 250 and (file := root / row.partition(" (")[0]).is_file():
            held[file] = held.pop(file, file.read_bytes())
    return held


def move_and_undo(
    agent: harness.Agent, root: Path, environ: dict[str, str], checks: list[str], old: str, new: str
) -> Counter[str]:
    before, call = state_of(root, environ), {"source": old, "destination": new}
    warned = agent.ok("move_or_rename_file", **call)
    moved = state_of(root, environ)
    agent.ok("undo_patch")
    reply = agent.ok("move_or_rename_file", update_imports=True, **call)
    mended = [name for name, now in state_of(root, environ).items() if moved.get(name, now) != now]
    unnamed = sum(name not in warned for name in mended)
    unnamed -= sum(int(n.replace(",", "")) for n in re.findall(r"and ([\d,]+) more", warned))
    verdict = "Moves after which the checks pass"
    if failure(root, checks):
        held = follow_reply(root, reply, old, new)
        verdict = "Moves after which they pass once the listed lines are changed"
        if output := failure(root, checks):
            verdict = "FAULT: moves after which they fail even so"
            print(reply, output, sep="\n")
        for file, data in held.items():
            file.write_bytes(data)
    agent.ok("undo_patch")
    print(f"{old} -> {new}: {len(mended)} mended. {verdict}", flush=True)
    differing = state_of(root, environ).items() ^ before.items()
    return Counter(
        {
            verdict: 1,
            "Files mended": len(mended),
            "Lines listed": len(re.findall(r"(?m)^\d+\|", reply)),
            "FAULT: mended files that the plain move did not name": max(0, unnamed),
            "FAULT: files that differ after undo": len({name for name, _ in differing}),
        }
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path)
    parser.add_argument("--among", action="append", required=True, help="a folder of source")
    parser.add_argument("--check", action="append", required=True, help="a command that must pass")
    parser.add_argument("--moves", type=int, default=10)
    parser.add_argument("--seed", type=int, default=1)
    flags, totals = parser.parse_args(), Counter[str]()
    root, chance = flags.project.resolve(), random.Random(flags.seed)
    if output := failure(root, flags.check):
        sys.exit(f"A check fails before any move: {output}")
    with tempfile.TemporaryDirectory() as scratch:
        environ = harness.isolated_environ(Path(scratch).resolve())
        files, moves = sorted(state_of(root, environ)), dict[tuple[str, str], None]()
        for _ in range(100 * flags.moves):
            moves[chosen_move(chance, files, flags.among)] = None
            if len(moves) == flags.moves:
                break
        with harness.session("stdio", [str(root)], environ) as agent:
            for old, new in moves:
                totals.update(move_and_undo(agent, root, environ, flags.check, old, new))
    for what, number in sorted(totals.items()):
        print(f"{number:8,} {what}")
    return int(any(number for what, number in totals.items() if what.startswith("FAULT")))


if __name__ == "__main__":
    sys.exit(main())
