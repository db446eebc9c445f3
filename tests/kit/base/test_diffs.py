"""Diffs, checked by applying them and against real git."""

import itertools
import random
import subprocess
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coding_kit.base.diffs import differing, line_counts, sections, unified
from coding_kit.base.text import LINE
from tests.harness import need

SCRAPS = st.lists(st.sampled_from(["a\n", "b\n", "c\n", "a", "\n", "\r\n", "\r"]), max_size=30)


@pytest.fixture
def git(tmp_path, environ):
    def run(*arguments, feed=""):
        command = [need("git"), "-c", "core.autocrlf=false", *arguments]
        done = subprocess.run(
            command, cwd=tmp_path, env=environ, input=feed.encode(), capture_output=True
        )
        assert not done.stderr
        return done.stdout.decode()

    return run


@pytest.fixture
def git_diff(git, tmp_path):
    def rows(old, new):
        (tmp_path / "old").write_bytes(old.encode())
        (tmp_path / "new").write_bytes(new.encode())
        lines = git("diff", "--no-index", "old", "new").splitlines()[4:]
        return [line[: line.index(" @@") + 3] if line[0] == "@" else line for line in lines]

    return rows


def marked(rows, mark):
    return [row[1:] for row in rows if row[0] == mark]


def rebuilt(old, new):
    result, at = [], 0
    for gone, come in differing(old, new):
        assert gone or come
        result += old[at : gone.start]
        assert len(result) == come.start
        result += new[come.start : come.stop]
        at = gone.stop
    return result + old[at:]


def function(name):
    """Fifteen lines, of which only two are its own."""
    steps = "".join(f"    step_{number}(client)\n" for number in range(10))
    return f"def test_{name}():\n    client = connect()\n{steps}    assert client.{name}\n\n\n"


def test_a_test_inserted_before_others_with_its_boilerplate_is_only_added(git_diff):
    head, later = "import shop\n\n\n", "".join(map(function, "abc"))
    old, new = head + later, head + function("new") + later
    rows = list(unified(old, new))
    assert marked(rows, "+") == function("new").splitlines()
    assert not marked(rows, "-")
    assert rows == git_diff(old, new)


@pytest.mark.parametrize("seed", range(20))
def test_inserted_functions_are_shown_as_git_shows_them(git_diff, seed):
    chance = random.Random(seed)
    functions = [function(f"n{number}") for number in range(12)]
    old = "".join(functions[n] for n in sorted(chance.sample(range(12), chance.randint(1, 11))))
    assert list(unified(old, "".join(functions))) == git_diff(old, "".join(functions))


@pytest.mark.parametrize("seed", range(20))
def test_git_applies_a_diff_and_has_no_shorter_one(git, git_diff, tmp_path, seed):
    chance = random.Random(seed)
    lines = [f"{chance.randrange(12)}\n" for _ in range(300)]
    old = "".join(lines)
    for _ in range(chance.randint(1, 6)):
        at = chance.randrange(len(lines))
        lines[at : at + chance.randrange(4)] = chance.choices([*lines, "new\n"], k=5)
    new = "".join(lines).removesuffix(chance.choice(["", "\n"]))
    rows = list(unified(old, new))
    assert len(marked(rows, "-")) <= len(marked(git_diff(old, new), "-"))
    git("apply", feed="\n".join(["--- a/old", "+++ b/old", *rows, ""]))
    assert (tmp_path / "old").read_bytes() == new.encode()


@settings(max_examples=300)
@given(st.lists(st.tuples(st.sampled_from(["a\n", "b\n", "\n", "a\r\n"]), st.booleans())))
def test_insertions_remove_nothing_and_deletions_add_nothing(lines):
    whole = "".join(line for line, _ in lines)
    part = "".join(line for line, kept in lines if kept)
    assert not marked(unified(part, whole), "-")
    assert not marked(unified(whole, part), "+")


@settings(max_examples=300)
@given(SCRAPS.map("".join), SCRAPS.map("".join), st.integers(0, 3))
def test_a_diff_has_the_right_lines_and_numbers(old, new, context):
    old_lines, new_lines = LINE.findall(old), LINE.findall(new)
    result, at = [], 0
    for run in itertools.chain.from_iterable(sections(old, new, context)):
        assert run.old_number > at
        result += old_lines[at : run.old_number - 1]
        at = run.old_number - 1
        if run.mark != "+":
            assert old_lines[at : at + len(run.lines)] == run.lines
            at += len(run.lines)
        if run.mark != "-":
            assert len(result) + 1 == run.new_number
            result += run.lines
    assert result + old_lines[at:] == new_lines
    assert rebuilt(old_lines, new_lines) == new_lines


def test_long_texts_of_repeated_lines_keep_their_edits_apart():
    chance = random.Random(1)
    old = [f"{chance.randrange(500)}\n" for _ in range(60_000)]
    new = old.copy()
    for at in (59_000, 30_000, 10):
        new[at:at] = old[100:115]
    assert [(len(gone), len(come)) for gone, come in differing(old, new)] == [(0, 15)] * 3
    assert rebuilt(old, new) == new


def test_long_texts_with_nothing_in_step_are_one_change():
    old = [f"{number}\n" for number in range(100_000)]
    inner = range(1, len(old) - 1)
    for middle in (old[-2:0:-1], [f"other {number}\n" for number in inner]):
        assert differing(old, [old[0], *middle, old[-1]]) == [(inner, inner)]


@pytest.mark.parametrize("most_pairs", [16_000**2, 0])
@given(SCRAPS, SCRAPS)
def test_line_counts_are_those_of_the_diff(most_pairs, old, new):
    old, new = "".join(old), "".join(new) + "\f\u2028\udc80"
    with mock.patch("coding_kit.base.diffs._MOST_PAIRS", most_pairs):
        ranges = differing(LINE.findall(old), LINE.findall(new))
        counts = sum(len(come) for _, come in ranges), sum(len(gone) for gone, _ in ranges)
        assert line_counts(old, new) == counts
