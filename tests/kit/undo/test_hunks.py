"""Taking back one hunk of the review."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coding_kit.base import text
from coding_kit.base.errors import Refusal
from coding_kit.undo import UndoRequest, hunks_of, undo_hunk, version_of
from coding_kit.undo.hunks import without_hunk
from tests import harness
from tests.kit.journal.support import recorded

LINES = "".join(f"line {number}\n" for number in range(1, 41))
FIRST, SECOND = ("line 2\n", "first\n"), ("line 30\n", "second\n")


@pytest.fixture
def parts(root, environ):
    return harness.open_parts(root, environ)


@pytest.fixture
def edited(agent, root):
    """A file with two hunks, both of one change."""
    harness.write_tree(root, {"a.txt": LINES})
    edits = [{"search": old, "replace": new} for old, new in (FIRST, SECOND)]
    agent.ok("patch_file", path="a.txt", edits=edits)
    return root / "a.txt"


def undo(parts, index, version=""):
    (file,) = parts.history.unreviewed().files
    kit = parts.workspace, parts.journal, parts.history
    return undo_hunk(*kit, file.name, version or version_of(file), index)


def refusal_of(*arguments):
    with pytest.raises(Refusal) as refused:
        undo(*arguments)
    return refused.value.message.kind


def counts(parts):
    effect = parts.history.unreviewed()
    return parts.history.line_counts(effect, effect.files)


_PIECES = st.lists(st.sampled_from(["a\n", "é\r\n", "中\r", "\n", "b", "same\n" * 8]), max_size=12)


@given(_PIECES, _PIECES, st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]), st.randoms())
def test_undoing_every_hunk_in_any_order_gives_the_old_bytes(old, new, codec, dice):
    # With two kinds of ending on each side, neither has been converted as a whole.
    old, new = ("".join(["x\r\n", "y\n", *side]).encode(codec) for side in (old, new))
    for _ in range(30):
        if hunks := [*hunks_of(text.decode(old)[0], text.decode(new)[0])]:
            new = without_hunk(old, new, dice.randrange(len(hunks)), text.decode)
    assert new == old


def test_the_review_keeps_the_rest_and_the_undo_can_be_undone(parts, edited, agent):
    made = undo(parts, 0)
    assert (edited.read_text(), counts(parts)) == (LINES.replace(*SECOND), [(1, 1)])
    parts.history.take_back(UndoRequest(changes=[parts.journal.find(made)], by_owner=True))
    assert counts(parts) == [(2, 2)]
    undo(parts, 1)
    assert edited.read_text() == LINES.replace(*FIRST)
    undo(parts, 0)
    assert (edited.read_text(), counts(parts)) == (LINES, [])
    assert parts.journal.find("c1").undone


def test_a_models_bare_undo_does_not_bring_the_lines_back(parts, edited):
    undo(parts, 0)
    parts.history.take_back(UndoRequest())
    assert (edited.read_text(), counts(parts)) == (LINES, [])


def test_the_owners_edits_and_a_move_stay(parts, edited, agent, root):
    agent.ok("move_or_rename_file", source="a.txt", destination="b.txt")
    mine, moved = ("line 15\n", "mine\nand more\n"), root / "b.txt"
    moved.write_text(moved.read_text().replace(*mine), newline="")
    undo(parts, 1)
    assert moved.read_text() == LINES.replace(*FIRST).replace(*mine)
    undo(parts, 0)
    assert moved.read_text() == LINES.replace(*mine)
    assert [file.verb for file in parts.history.unreviewed().files] == ["moved"]


def test_it_is_refused_once_the_file_has_changed_or_has_no_such_hunk(parts, edited):
    shown = version_of(*parts.history.unreviewed().files)
    edited.write_text(now := "mine\n" + edited.read_text(), newline="")
    assert refusal_of(parts, 0, shown) == "hunk.stale"
    assert refusal_of(parts, 2) == "hunk.not_by_itself"
    edited.write_text(now := now.replace("first", "mine too"), newline="")
    assert refusal_of(parts, 1) == "conflict.of_file"
    assert edited.read_text() == now


@pytest.mark.parametrize("codec", ["gbk", "utf-16", "latin-1"])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_encoding_mode_and_the_present_line_endings_stay(parts, root, codec, ending):
    old = LINES.replace("line", "é")
    new = old.replace("é 2\n", "first\n").replace("é 30\n", "second\n")
    (path := root / "a.txt").write_bytes(old.encode(codec))
    path.chmod(0o750)
    mode = path.stat().st_mode
    recorded(parts, lambda: path.write_bytes(new.replace("\n", ending).encode(codec)))
    undo(parts, 0)
    wanted = old.replace("é 30\n", "second\n").replace("\n", ending).encode(codec)
    assert (path.read_bytes(), path.stat().st_mode) == (wanted, mode)


def test_old_bytes_are_not_put_into_a_file_of_another_encoding(parts, root):
    (path := root / "a.txt").write_bytes(LINES.encode("utf-16"))
    recorded(parts, lambda: path.write_bytes(LINES.replace(*FIRST).encode()))
    assert refusal_of(parts, 0) == "hunk.not_by_itself"


def test_the_rest_of_the_task_can_still_be_taken_back(parts, edited):
    undo(parts, 1)
    parts.history.take_back(parts.history.naming("t1", UndoRequest(by_owner=True)))
    assert (edited.read_text(), counts(parts)) == (LINES, [])


@harness.posix_only
def test_a_mode_goes_back_though_the_text_is_back_already(parts, root):
    (path := root / "a.txt").write_text(LINES)
    mode = path.stat().st_mode
    recorded(parts, lambda: (path.write_text(LINES.replace(*FIRST)), path.chmod(0o755)))
    undo(parts, 0)
    parts.history.take_back(parts.history.naming("c1", UndoRequest(by_owner=True)))
    assert (path.read_text(), path.stat().st_mode) == (LINES, mode)
