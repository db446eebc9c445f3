"""`editor --events`: its merges of unsaved text, and what it does with bad lines."""

import io
import json
import random

import pytest

from coding_apps.history import editor
from coding_kit.base.text import LINE


@pytest.fixture
def ask(environ, monkeypatch, capsys):
    def ask(*messages):
        lines = (
            each if isinstance(each, bytes) else json.dumps(each).encode() for each in messages
        )
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"\n".join(lines))))
        assert editor.main(["--events"], environ) == 0
        return [*map(json.loads, capsys.readouterr().out.splitlines())]

    return ask


def merged(ask, base, unsaved, disk):
    (reply,) = ask({"type": "merge", "base": base, "unsaved": unsaved, "disk": disk})
    lines = LINE.findall(unsaved)
    for edit in reversed(reply["edits"]):
        lines[edit["start"] : edit["stop"]] = [edit["text"]]
    return "".join(lines), reply["overlaps"]


def marked(own, other):
    return f"<<<<<<< your unsaved edit\n{own}=======\n{other}>>>>>>> changed on disk\n"


@pytest.mark.parametrize(
    ("base", "unsaved", "disk", "expected"),
    [
        ("a\nb\n", "A\nb\n", "a\nB\n", ("A\nB\n", 0)),
        ("a\nb", "a\nb\nc", "A\nb", ("A\nb\nc", 0)),
        ("a\n", "é😀\n", "é😀\n", ("é😀\n", 0)),
        ("a\nb\nc\n", "A\nb\nC\n", "a\nb\nK\n", ("A\nb\n" + marked("C\n", "K\n"), 1)),
        ("a", "mine", "theirs", (marked("mine\n", "theirs\n"), 1)),
        ("a\nb\n", "a\nB\n", "", (marked("a\nB\n", ""), 1)),
        ("", "mine\n", "theirs\n", (marked("mine\n", "theirs\n"), 1)),
    ],
)
def test_both_edits_survive(ask, base, unsaved, disk, expected):
    assert merged(ask, base, unsaved, disk) == expected


def test_no_new_line_of_either_side_is_ever_lost(ask):
    dice, base = random.Random(1), [f"line {n}\n" for n in range(12)]

    def edited(author):
        lines = base[:]
        for turn in range(3):
            at = dice.randint(0, len(lines))
            new = [f"{author} {turn}.{n}\n" for n in range(dice.randrange(3))]
            lines[at : at + dice.randrange(3)] = new
        return lines

    for _ in range(300):
        sides = edited("mine"), edited("theirs")
        text, overlaps = merged(ask, *map("".join, (base, *sides)))
        lines, (own, other) = LINE.findall(text), map(set, sides)
        for side in sides:
            new = [line for line in side if line not in base]
            assert [line for line in lines if line in new] == new
        assert own & other <= {*lines} and text.count("=======") == overlaps
        assert overlaps or {*lines} & {*base} == own & other


def test_a_bad_line_is_answered_and_the_next_is_read(ask, environ, root):
    saved = {"type": "saved", "path": str(root / "a"), "before": None, "after": "?"}
    bad = [
        b"\xff",
        [],
        {"type": "deleted", "path": "a"},
        {"type": "will_change", "paths": [1]},
        saved,
    ]
    *errors, last = ask(*bad, {"type": "config"})
    assert [bool(each["error"]) for each in errors] == [True] * len(bad)
    assert last == {"format": 1, "path": environ["MCP_CONFIG"]}
