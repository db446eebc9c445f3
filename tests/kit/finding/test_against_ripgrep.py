"""On generated trees and patterns, every page together shows the lines that ripgrep shows."""

import random
import re
import subprocess

import pytest

import mcp_coding_agent as server
from coding_kit.finding import batches, file_text, matching
from coding_kit.workspace import stamps
from tests.harness import need, open_parts, posix_only, write_tree

WORDS = "foo Foo FOO bar foobar def class x1 a_b 42 ( ) . * [ ] | \\ = ; $ ^ été ÉTÉ 世界".split()
ATOMS = (
    r"foo bar o a F def 4 é 世 . \. \( \| \\ \s \S \d [a-f] [^a-z] [^\s] [[:upper:]] \pL".split()
)
# ripgrep's \w and \b cover all of Unicode and RE2's only ASCII, so each side gets its own spelling.
ASCII_ONLY = {r"\w": r"(?-u:\w)", r"\b": r"(?-u:\b)"}
RULES = ["*.log", "!keep.log", "gen/", "/a.py", "src/**/b.txt", "*.md", "!src/*.md", "lib/*", ".h"]
FOLDERS = ["", "src/", "src/gen/", "src/deep/er/", "lib/", ".github/"]
NAMES = ["a.py", "b.txt", "c.md", "run.log", "keep.log", ".h", "d.js"]


def random_tree(chance):
    files = {}
    for name in chance.sample([folder + name for folder in FOLDERS for name in NAMES], 30):
        lines = [
            chance.choice([" ", "", "\t"]).join(chance.choices(WORDS, k=chance.randrange(6)))
            for _ in range(chance.randrange(25))
        ]
        content = "\n".join(lines) + chance.choice(["", "\n"])
        codec = chance.choice(["utf-8"] * 6 + ["utf-16"])
        files[name] = b"\0" + content.encode() if chance.random() < 0.05 else content.encode(codec)
    for folder in ("", "src/"):
        files[f"{folder}.gitignore"] = "\n".join(chance.sample(RULES, 3))
    return files


def random_pattern(chance, depth=0):
    parts = []
    for _ in range(chance.randint(1, 3)):
        atom = chance.choice([*ATOMS, r"\w"])
        if depth < 2 and chance.random() < 0.2:
            atom = f"({random_pattern(chance, depth + 1)}|{random_pattern(chance, depth + 1)})"
        parts.append(atom + chance.choice(["", "", "", "+", "*", "?", "{2}", "+?"]))
    if depth:
        return "".join(parts)
    return chance.choice(["", "", "^", r"\b"]) + "".join(parts) + chance.choice(["", "", "$"])


def ours(parts, query, **options):
    rows, offset, file = [], [0], None
    while offset:
        reply = server.search_code(
            parts, server.Call(), query, max_results=200, offset=int(offset[0]), **options
        )
        head, *lines = reply.split("\n")
        for line in lines:
            if hit := re.fullmatch(r"(\d+)\|(.*)", line):
                rows.append(f"{file}:{hit[1]}:{hit[2]}")
            elif not line.startswith(("in ", "at top level:", "[")):
                file = line.partition(" (")[0]
        offset = re.findall(r"offset=(\d+) continues", reply)
    assert head.startswith(f"{len(rows):,} hit" if rows else "No hits")
    return sorted(rows)


def ripgreps(root, environ, query, *, regex, case_sensitive):
    if regex:
        query = re.sub(r"\\.", lambda found: ASCII_ONLY.get(found[0], found[0]), query)
    flags = ["-n", "--hidden", "--no-require-git", "--no-ignore-parent", "--no-heading"]
    flags += ["-s" if case_sensitive else "-i", *([] if regex else ["-F"])]
    done = subprocess.run(
        [need("rg"), *flags, "-e", query, "."], cwd=root, env=environ, capture_output=True
    )
    assert done.returncode in (0, 1), done.stderr
    return sorted(row.removeprefix("./") for row in done.stdout.decode().split("\n")[:-1])


@posix_only
@pytest.mark.parametrize("seed", range(6))
def test_the_same_lines_as_ripgrep(root, environ, monkeypatch, seed):
    monkeypatch.setattr(stamps, "FINE_TICK_NS", 0)
    if seed % 2:
        # Small enough that these trees cross every kind of boundary, on several threads.
        monkeypatch.setattr(batches, "_BLOCK_BYTES", 1200)
        monkeypatch.setattr(matching, "_STEPS", 1000)
        monkeypatch.setattr(file_text, "WHOLE_BYTES", 200)
        monkeypatch.setattr(file_text, "_READ_BYTES", 37)
    chance = random.Random(seed)
    write_tree(root, random_tree(chance))
    parts, answered = open_parts(root, environ), 0
    for _ in range(45):
        options = {"regex": chance.random() < 0.7, "case_sensitive": chance.random() < 0.4}
        plain = "".join(chance.choices(WORDS, k=chance.choice([1, 1, 2])))
        query = random_pattern(chance) if options["regex"] else plain
        expected = ripgreps(root, environ, query, **options)
        assert ours(parts, query, **options) == expected, (query, options)
        answered += bool(expected)
    assert answered > 20
