"""The rows of a diff: their numbers, limits, context, marks and colours."""

import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coding_apps.panel import colouring, diffs
from coding_apps.panel.diffs import Extent
from coding_kit.base.messages import Message
from coding_kit.journal.change_text import FileDiff

_LINE = st.sampled_from(
    ["a", "b", "", "x = f(1, 2)", "x = f(3, 2)", "x = f(1)", "-- a/x", "@@ -1,1 +1,1 @@", '"""']
)
_LINES = st.lists(_LINE)
_STRETCHES = st.lists(st.builds(range, st.integers(-5, 70), st.integers(-5, 70)), max_size=3)


def rows_of(old, new, name="f", **extent):
    (file,) = diffs.diff_view([FileDiff(name, old, new)], Extent(**extent))["files"]
    return file["rows"]


def text_of(row):
    return "".join(text for text, _, _ in row["pieces"])


def changed(rows):
    return [row for row in rows if row["kind"] in ("removed", "added")]


@given(_LINES, _LINES, _LINES, _STRETCHES, st.sampled_from(["\n", "\r\n"]), st.booleans())
def test_every_line_is_in_a_gap_or_in_the_row_of_its_number(one, other, same, asked, ending, ends):
    same = [*same, *"0123456789"]
    old, new = [*same, *one, *same, *other, *same], [*same, *other, *same, *one, *same]
    texts = [ending.join(side) + ending * ends for side in (old, new)]
    rows = rows_of(*texts, "f.py", context=[(0, numbers) for numbers in asked])
    gaps = [row for row in rows if row["kind"] == "gap"]
    hidden = [n for row in gaps for n in range(row["after"], row["after"] + row["count"])]
    lines = [row for row in rows if row not in gaps]
    shown = [row["after"] for row in lines if row["after"]]
    assert sorted([*hidden, *shown]) == [*range(1, len(new) + 1)]
    assert not any(number in numbers for number in hidden for numbers in asked)
    for row in lines:
        assert row["before"] is None or old[row["before"] - 1] == text_of(row)
        assert row["after"] is None or new[row["after"] - 1] == text_of(row)


def test_sentences_stand_between_files():
    one_file, moved = FileDiff("f", "a\n", "b\nc\n"), Message("difference.moved", old="p", new="q")
    first, note, second = diffs.diff_view([one_file, moved, one_file], Extent())["files"]
    assert (first, first["added"], first["removed"]) == (second, 2, 1)
    assert [row["note"].fields for row in note["rows"]] == [{"old": "p", "new": "q"}]


def test_a_diff_is_bounded_and_shows_characters_that_would_disguise_code():
    long = [FileDiff("f", None, "\n".join(["safe\u202e"] + ["x" * 9_000] * 2_000))]
    view = diffs.diff_view(long, Extent())
    (file,) = view["files"]
    assert view["cut"] and view["has_more"]
    assert len(file["rows"]) < diffs.MOST_ROWS
    assert file["added"] == 0
    disguised, clipped = map(text_of, changed(file["rows"])[:2])
    assert (disguised, len(clipped)) == ("safe‹U+202E›", diffs.LINE_CHARS)
    assert diffs.diff_view(long, Extent(pages=2))["files"][0]["added"] == 2_001


@pytest.mark.parametrize("extra", [0, 1])
def test_a_change_of_many_files_shows_the_first_ones(extra):
    view = diffs.diff_view([FileDiff("f", None, "a\n")] * (diffs.MOST_FILES + extra), Extent())
    assert (len(view["files"]), view["cut"]) == (diffs.MOST_FILES, bool(extra))


def marked(rows):
    return ["".join(text for text, _, differs in row["pieces"] if differs) for row in changed(rows)]


def test_the_words_that_differ_are_marked_in_lines_that_are_alike():
    rows = rows_of("rate = 0.2  # vat\n", "import tax\nrate = 0.25  # vat\n", "f.py")
    assert marked(rows) == ["2", "", "25"]
    assert [row["has_counterpart"] for row in changed(rows)] == [True, False, True]


def test_a_change_far_along_a_minified_line_is_in_sight():
    old, new = (f"{'f(1);' * 100_000}limit={n};{'g(2);' * 100_000}" for n in (10, 99))
    assert marked(rows_of(old, new, "app.min.js")) == ["10", "99"]


def test_a_new_line_ending_is_said_and_hides_no_edit():
    rows = rows_of("a\nb\nc\n", "a\r\nB\r\nc\r\n")
    assert rows[0]["note"] == Message("panel.endings", old="LF", new="CRLF")
    assert [*map(text_of, changed(rows))] == ["b", "B"]
    rows = rows_of("a\nb\r\nc\n", "a\r\nb\r\nc\n")
    assert [(text_of(row), row["ending"]) for row in changed(rows)] == [("a", "LF"), ("a", "CRLF")]


def test_colour_knows_of_a_string_that_began_above_the_hunk():
    old, new = ('"""\n' + "text\n" * 20 + f'{word} x\n"""\nreturn 1\n' for word in ("if", "for"))
    rows = rows_of(old, new, "src/f.py")
    assert {colour for row in changed(rows) for _, colour, _ in row["pieces"]} == {"string"}
    assert [piece[1] for piece in rows[-1]["pieces"]] == ["keyword", "", "constant"]


@pytest.mark.skipif(sys.platform == "win32", reason="There the limit has 15 s of grace")
def test_a_text_that_takes_too_long_to_colour_is_shown_plain(monkeypatch):
    monkeypatch.setattr(colouring, "_SECONDS", 0.001)
    assert colouring.colours_of([("f.py", ["return 1"] * 300_000, [0, 1])]) == [[(), ()]]
