"""undo_patch, and the journal as commands use it."""

import os
import shutil
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing

import pytest

from coding_kit.base.errors import Refusal
from coding_kit.base.messages import Message
from coding_kit.journal import entries
from coding_kit.journal.changes import NewChange, Step, in_workable_order
from coding_kit.server.call import Call
from coding_kit.undo import UndoRequest
from tests.harness import PROJECT, open_parts, posix_only, write_tree
from tests.kit.journal.support import recorded, short_lived
from tests.trees import snapshot


@pytest.fixture
def parts(root, environ):
    workspace = open_parts(root, environ)
    with closing(workspace.journal):
        yield workspace


def write(agent, path, *contents):
    for content in contents:
        agent.ok("write_file", path=path, content=content)


def record(parts, action, **options):
    """Record what `action` does to the tree, as a command's runner would."""

    def states():
        found = {
            name: entries.read(parts.workspace.disk, parts.workspace.root / name)
            for name in snapshot(parts.workspace.root)
        }
        parts.journal.keep_contents(entry.data for entry in found.values())
        return {name: entry.state for name, entry in found.items()}

    before = states()
    action()
    after = states()
    steps = [Step(name, before.get(name), after.get(name)) for name in {*before, *after}]
    return parts.journal.record(
        NewChange(
            Message("change.run", command="x"),
            in_workable_order(s for s in steps if s.before != s.after),
            **options,
        )
    )


def diff_of(parts, change):
    return "\n".join(map(str, parts.journal.differences(change)))


def test_bare_calls_walk_backwards_across_a_restart(connect, root, environ):
    with short_lived(root, environ) as earlier:
        write(earlier, "a/b/f", "1", "2", "3")
    agent = connect()
    for left in "21":
        agent.ok("undo_patch")
        assert (root / "a/b/f").read_text() == left
    reply = agent.ok("undo_patch")
    assert reply == "Undid c1 (create a/b/f): removed a/b/f, a/b/, a/. This undo is change c6."
    assert os.listdir(root) == []
    agent.refused_as("undo.none_left", "undo_patch")


def test_an_undo_can_be_undone_by_name_and_the_change_is_then_in_force(agent, root):
    write(agent, "f", "1", "2")
    agent.ok("undo_patch")
    assert "already undone by c3" in agent.refused("undo_patch", change="c2")
    agent.ok("undo_patch", change="c3")
    assert (root / "f").read_text() == "2"
    assert "Undid c2" in agent.ok("undo_patch")


def test_a_named_change_is_undone_alone_or_with_all_after_it(agent, root):
    write(agent, "f", "1", "2")
    write(agent, "g", "x")
    write(agent, "f", "3")
    agent.ok("undo_patch", change="c3")
    assert os.listdir(root) == ["f"]
    reply = agent.refused("undo_patch", change="c2")
    assert "f has been changed since" in reply and "c4" in reply and "and_later" in reply
    agent.ok("undo_patch", change="2", and_later=True)
    assert (root / "f").read_text() == "1"
    agent.ok("undo_patch", change="c6")
    assert (root / "f").read_text() == "3"


def test_and_later_is_not_stopped_by_work_on_a_change_that_was_undone(agent, root):
    write_tree(root, {"g": "0"})
    write(agent, "f", "1")
    write(agent, "g", "1")
    agent.ok("undo_patch")
    write_tree(root, {"g": "saved"})
    agent.ok("undo_patch", change="c1", and_later=True)
    assert {path.name: path.read_text() for path in root.iterdir()} == {"g": "saved"}


def test_and_later_reaches_a_point_inside_a_stretch_that_was_undone(agent, root):
    write(agent, "f", "1", "2", "3")
    agent.ok("undo_patch", change="c1", and_later=True)
    agent.ok("undo_patch", change="c3", and_later=True)
    assert (root / "f").read_text() == "2"
    assert "Undid c2" in agent.ok("undo_patch")


@pytest.mark.parametrize("change", ["c9", "nine", "c1; DROP", "c" + "9" * 30])
def test_an_unknown_id_is_refused(agent, root, change):
    write(agent, "f", "1")
    agent.refused("undo_patch", change=change)
    assert (root / "f").exists()


@pytest.mark.parametrize(
    ("tool", "arguments", "saved"),
    [
        ("patch_file", {"edits": [{"path": p, "search": "a", "replace": "b"} for p in "ef"]}, "e"),
        ("write_file", {"path": "new", "content": "a"}, "new"),
        ("delete_file", {"path": "f"}, "f"),
        ("move_or_rename_file", {"source": "f", "destination": "g"}, "f"),
    ],
)
def test_undo_never_overwrites_later_work(agent, root, tool, arguments, saved):
    write_tree(root, {"e": "a", "f": "a"})
    agent.ok(tool, **arguments)
    write_tree(root, {saved: "the user's work"})
    before = snapshot(root)
    assert f": {saved} has been" in agent.refused("undo_patch")
    assert snapshot(root) == before


def perform(agent, step):
    verb, path, *more = step.split()
    if verb == "move":
        agent.ok("move_or_rename_file", source=path, destination=more[0])
    elif verb == "write":
        write(agent, path, "new")
    else:
        agent.ok("delete_file", path=path)


@pytest.mark.parametrize(
    ("steps", "left"),
    [
        ("write n, move n m", "d d/f"),
        ("write d/n, move d e", "e e/f"),
        ("delete d/f, move d e", "e e/f"),
    ],
)
def test_a_change_is_undone_under_the_name_that_its_file_has_now(agent, root, steps, left):
    write_tree(root, {"d/f": "f"})
    before = snapshot(root)
    for step in steps.split(", "):
        perform(agent, step)
    agent.ok("undo_patch", change="c1")
    assert sorted(snapshot(root)) == left.split()
    agent.ok("undo_patch", change="c1", and_later=True)
    assert snapshot(root) == before


@pytest.mark.parametrize(
    ("steps", "problem", "later"),
    [
        ("move a t, move b a, move t b", "a has been created since", "c2"),
        ("move a t, move t u, write a", "a has been created since", "c3"),
        ("move a t, delete t, write t", "t has been moved or replaced since", "c2"),
    ],
)
def test_a_move_is_not_undone_alone_once_its_names_mean_other_files(
    agent, root, steps, problem, later
):
    write_tree(root, {"a": "a", "b": "b", "d/f": "f"})
    before = snapshot(root)
    for step in steps.split(", "):
        perform(agent, step)
    after = snapshot(root)
    reply = agent.refused("undo_patch", change="c1")
    assert problem in reply and later in reply and snapshot(root) == after
    agent.ok("undo_patch", change="c1", and_later=True)
    assert snapshot(root) == before


def test_a_new_file_is_not_forgotten_after_its_folder_was_moved_back(agent, root):
    write_tree(root, {"d/f": "f"})
    perform(agent, "move d e")
    perform(agent, "write e/n")
    agent.ok("undo_patch", change="c1")
    assert "Undid c2 (create e/n): removed d/n" in agent.ok("undo_patch")
    assert set(snapshot(root)) == {"d", "d/f"}


def test_and_later_also_removes_what_an_earlier_undo_had_to_leave(agent, root):
    for step in ("write first", "write d/a", "write d/b"):
        perform(agent, step)
    assert "Kept" in agent.ok("undo_patch", change="c2")
    agent.ok("undo_patch", change="c1", and_later=True)
    assert os.listdir(root) == []


def test_what_the_user_added_stays(agent, root):
    write(agent, "d/f", "1")
    agent.ok("move_or_rename_file", source="d", destination="e")
    write_tree(root, {"e/mine": "x"})
    agent.ok("undo_patch")
    assert "other files are in it: d/" in agent.ok("undo_patch")
    assert set(snapshot(root)) == {"d", "d/mine"}


def test_a_file_already_put_back_by_hand_is_no_conflict(agent, root):
    write(agent, "f", "1", "2")
    write_tree(root, {"f": "1"})
    assert "no file had to change" in agent.ok("undo_patch")


def test_a_deleted_file_comes_back_although_its_folder_is_gone(agent, root):
    write_tree(root, {"d/f": b"\0" * 3_000_000})
    agent.ok("delete_file", path="d/f")
    (root / "d").rmdir()
    agent.ok("undo_patch")
    assert (root / "d/f").read_bytes() == b"\0" * 3_000_000


@posix_only
def test_a_mode_set_since_is_kept_and_read_only_is_respected(agent, root):
    write(agent, "f", "1", "2")
    (root / "f").chmod(0o444)
    assert "read-only" in agent.refused("undo_patch")
    (root / "f").chmod(0o750)
    agent.ok("undo_patch")
    assert snapshot(root) == {"f": (stat.S_IFREG | 0o750, b"1")}


@posix_only
@pytest.mark.parametrize("swapped", ["d", "d/f"])
@pytest.mark.parametrize("delete", [False, True])
def test_undo_follows_no_link_that_has_appeared(agent, root, tmp_path, swapped, delete):
    write(agent, "d/f", "1", "2")
    if delete:
        agent.ok("delete_file", path="d/f")
    outside = tmp_path / "outside"
    shutil.move(root / "d", outside)
    (root / swapped).parent.mkdir(exist_ok=True)
    (root / swapped).symlink_to(outside if swapped == "d" else outside / "f")
    before = snapshot(outside)
    agent.refused("undo_patch")
    assert snapshot(outside) == before


def test_undo_obeys_rules_that_the_owner_has_added_since(connect, root):
    agent = connect()
    write(agent, "f", "1", "2")
    write(agent, "d/g", "1")
    agent.ok("move_or_rename_file", source="d", destination="e")
    before = snapshot(root)
    agent = connect(config='protect = ["f"]\nhide = ["e/g"]')
    assert "e/g" in agent.refused("undo_patch", change="c4")
    agent.refused_as("undo.forbidden", "undo_patch", change="c2")
    assert snapshot(root) == before


@posix_only
def test_a_recorded_change_of_every_kind_is_undone_and_redone(parts, root):
    write_tree(root, {"file": "a", "folder/deep/x": "b", "mode": "c", "edit": "d", "link": "e"})
    before = snapshot(root)

    def upheaval():
        shutil.rmtree(root / "folder")
        for name in ("file", "link"):
            (root / name).unlink()
        write_tree(root, {"file/inner": "1", "folder": "2", "edit": "3"})
        (root / "link").symlink_to("edit")
        (root / "mode").chmod(0o700)

    record(parts, upheaval)
    after = snapshot(root)
    assert "Mode of mode" in diff_of(parts, "c1") and "a link to edit" in diff_of(parts, "c1")
    parts.history.undo()
    assert snapshot(root) == before
    parts.history.undo("c2")
    assert snapshot(root) == after


def test_hidden_files_in_a_recorded_change_are_neither_shown_nor_written(parts, root):
    write_tree(root, {".env": "old secret", "f": "1"})
    record(parts, lambda: write_tree(root, {".env": "new secret", "f": "2"}))
    assert "secret" not in diff_of(parts, "c1")
    assert "Left alone, as hidden or never written: .env" in parts.history.undo()
    assert ((root / ".env").read_text(), (root / "f").read_text()) == ("new secret", "1")


def test_a_background_jobs_change_is_undone_only_by_name(agent, parts, root):
    write(agent, "f", "1")
    record(parts, lambda: write_tree(root, {"job": "x"}), only_by_name=True)
    assert "Passed over c2" in agent.ok("undo_patch")
    assert "c2" in agent.refused("undo_patch")
    agent.ok("undo_patch", change="c2")
    assert os.listdir(root) == []


def test_a_damaged_content_is_never_written_back(agent, parts, root):
    write(agent, "f", "1", "2")
    with closing(sqlite3.connect(parts.workspace.state_dir / "journal.db")) as database, database:
        database.execute("UPDATE contents SET data = x'00' WHERE data = x'31'")
    agent.refused_as("journal.cannot_restore", "undo_patch")
    assert snapshot(root).keys() == {"f"} and (root / "f").read_text() == "2"


def test_a_newer_journal_is_refused_and_reading_goes_on(connect, parts, root):
    parts.editor(Call()).write(root / "f", "1", "create")
    parts.journal.close()
    with closing(sqlite3.connect(parts.workspace.state_dir / "journal.db")) as database:
        database.execute("PRAGMA user_version = 99")
    agent = connect()
    assert "format 99" in agent.refused("write_file", path="f", content="2")
    assert "1|1" in agent.ok("read_file", path="f")


@posix_only
def test_changes_are_recorded_again_after_the_state_folder_is_cleared(connect, parts, root):
    agent = connect()
    write(agent, "f", "1")
    shutil.rmtree(parts.workspace.state_dir, ignore_errors=True)
    write(agent, "f", "2")
    connect().ok("undo_patch", change="c1")
    assert (root / "f").read_text() == "1"


@posix_only
def test_the_journal_is_private(agent, parts):
    write(agent, "f", "1")
    files = [parts.workspace.state_dir, *parts.workspace.state_dir.glob("journal*")]
    assert len(files) > 1 and not any(path.stat().st_mode & 0o077 for path in files)


def test_the_summary_of_an_undo_stays_short_however_often_that_is_undone(parts, root):
    recorded(parts, (root / "a").touch, command="x" * 99)
    parts.history.undo()
    described = parts.journal.find().summary.fields["undone"]
    assert described.fields["summary"] == Message("change.run", command="x" * 75 + "…")
    for _ in range(20):
        parts.history.undo(parts.journal.find().id)
        summary = parts.journal.find().summary
        assert len(str(summary)) < 100 and "undo" not in summary.worded("zh-CN")


def test_a_folder_that_makes_way_is_told_of_under_its_own_name(parts, root):
    write_tree(root, {"x": "text"})
    parts.editor(Call()).move(root / "x", root / "y")
    parts.editor(Call()).move(root / "y", root / "x/inner")
    done = parts.history.take_back(UndoRequest(unreviewed=True))
    moved, removed = done.fields["effects"]
    assert moved.fields["moves"].fields["items"] == [Message("undo.move", old="x/inner", new="x")]
    assert removed.fields["names"].fields["items"] == ["x/"]
    assert os.listdir(root) == ["x"] and (root / "x").read_text() == "text"


def test_a_preview_that_skips_conflicts_gives_a_request_that_works(parts, root):
    recorded(parts, lambda: write_tree(root, {"a": "model\n", "b": "model\n"}))
    (root / "a").write_text("owner\n")
    asked = UndoRequest(unreviewed=True, by_owner=True)
    preview = parts.history.preview(asked, skips_conflicts=True)
    assert [(row.name, row.conflict.problem.kind) for row in preview.skipped] == [
        ("a", "conflict.changed")
    ]
    assert [row.name for row in preview.effect.files] == ["b"]
    with pytest.raises(Refusal):
        parts.history.take_back(asked)
    parts.history.take_back(preview.request)
    assert [path.name for path in root.iterdir()] == ["a"]


def test_a_patch_does_not_import_undo(root, environ):
    source = (
        "import sys, pathlib; from tests.harness import open_parts\n"
        f"parts = open_parts(pathlib.Path({str(root)!r}), {dict(environ)!r}); parts.recover()\n"
        "from coding_kit.server.call import Call\n"
        "parts.editor(Call()).write(parts.workspace.root / 'a', 'x', 'create')\n"
        "sys.exit('coding_kit.undo' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", source], cwd=PROJECT, check=True)
    assert (root / "a").exists()
