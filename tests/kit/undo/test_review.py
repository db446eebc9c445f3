"""The review is true, and an undo takes only what is its own. Servers come from the launcher."""

import json
import os
import sqlite3
import time
from contextlib import closing

import pytest

from coding_apps.history import commands as history
from coding_kit.base.errors import Refusal
from tests import harness
from tests.command_support import job_in
from tests.harness import posix_only, write_tree
from tests.kit.journal.support import command_for, finish, paused_job, recorded, run, tree

LINES = "".join(f"line {number}\n" for number in range(1, 21))


class Owner:
    """At a terminal in the project."""

    def __init__(self, environ, capsys):
        self.environ, self.capsys = environ, capsys

    def __call__(self, line):
        word, *arguments = line.split()
        assert getattr(history, word)(arguments, self.environ) == 0
        return self.capsys.readouterr().out

    def files(self):
        return json.loads(self("status --json"))["files"]

    def rows(self):
        words = ((file["verb"], file["path"], file["moved_from"]) for file in self.files())
        return [" ".join(filter(None, each)) for each in words]


@pytest.fixture
def owner(root, environ, capsys, monkeypatch):
    monkeypatch.chdir(root)
    return Owner(environ, capsys)


def do(agent, steps):
    for verb, path, *more in map(str.split, steps.split(", ")):
        if verb == "move":
            agent.ok("move_or_rename_file", source=path, destination=more[0])
        elif verb == "write":
            agent.ok("write_file", path=path, content=f"new {path}\n")
        elif verb == "append":
            agent.ok("write_file", path=path, content="more\n", mode="append")
        else:
            agent.ok("delete_directory" if verb == "rmtree" else "delete_file", path=path)


def start(root, names):
    write_tree(root, {name: f"first {name}\n" for name in names.split()})
    return tree(root)


# ── Whose it is ──


def test_a_bare_undo_takes_its_own_servers_change_until_the_other_has_ended(launch, root, environ):
    one = launch()
    with harness.session("launcher", [str(root)], environ) as other:
        do(one, "write mine")
        do(other, "write theirs")
        assert "Passed over c2: another server that is still running" in one.ok("undo_patch")
        assert "Still in force: c2" in one.refused("undo_patch")
        assert os.listdir(root) == ["theirs"]
    assert "Undid c2" in one.ok("undo_patch")


@pytest.mark.parametrize("becomes_a_job", [False, True])
def test_what_the_owner_saves_while_a_dev_server_runs_is_left_and_listed(
    launch, owner, root, becomes_a_job
):
    agent = launch()
    do(agent, "write app.py")
    if becomes_a_job:
        command = command_for(root, "print('ready', flush=True); pause()")
        job = job_in(agent.ok("run_command", command=command, until="ready"))
    else:
        job = paused_job(agent, root, "pause()")
    write_tree(root, {"docs/notes.md": "mine"})
    run(agent, root, "Path('formatted').touch()")
    # The job's change is not entered yet.
    assert "Still running" in owner("undo --all")
    assert sorted(tree(root)) == ["docs", "docs/notes.md"]
    finish(agent, root, job)
    do(agent, "move docs/notes.md notes.md, write b.py")
    assert [file["path"] for file in owner.files() if file["during_job"]] == ["docs", "notes.md"]
    assert "saved by hand: docs, docs/notes.md. --with-jobs" in owner("undo --all")
    assert sorted(tree(root)) == ["docs", "docs/notes.md"]
    owner("undo --all --with-jobs")
    assert tree(root) == {}


def test_what_the_owner_undid_after_keeping_it_stays_undone(launch, owner, root):
    write_tree(root, {"f": LINES, "gone": "1", "from": "2"})
    agent, before = launch(), tree(root)
    agent.ok("patch_file", path="f", search="line 2\n", replace="kept\n")
    do(agent, "write new, delete gone, move from to")
    owner("keep")
    agent.ok("patch_file", path="f", search="line 15\n", replace="unreviewed\n")
    for change in ("c1", "c2", "c3", "c4"):
        owner(f"undo {change}")
    assert owner.rows() == ["changed f"] and "kept" not in owner("diff --all")
    owner("undo --all")
    assert tree(root) == before and owner.rows() == []


@pytest.mark.parametrize("kept", ["keep", "keep f"])
def test_an_undo_across_the_last_keep_leaves_nothing_to_review(agent, owner, root, kept):
    before = start(root, "f")
    do(agent, "append f, write g")
    owner(kept)
    do(agent, "append f, move f h")
    owner("undo c1 --and-later")
    assert tree(root) == before and owner.rows() == []


def test_a_models_undo_of_a_kept_change_is_there_to_be_reviewed(agent, owner, root):
    do(agent, "write f")
    owner("keep")
    agent.ok("undo_patch")
    assert owner.rows() == ["deleted f"]


def test_the_owners_edit_of_the_models_lines_is_said_to_be_theirs(launch, owner, root):
    write_tree(root, {"f": LINES})
    agent = launch()
    agent.ok("patch_file", path="f", search="line 2\n", replace="model\n")
    write_tree(root, {"f": LINES.replace("line 2\n", "owner\nagain\n")})
    agent.ok("patch_file", path="f", search="line 15\n", replace="later\n")
    shown = owner("diff --all").splitlines()
    assert [line for line in shown if line[0] in "+-C" and line[1] not in "+-"] == [
        *("Changed by a tool or a command:", "-line 2", "+model"),
        *("Changed by you, or by another program:", "-model", "+owner", "+again"),
        *("Changed by a tool or a command:", "-line 15", "+later"),
    ]
    (file,) = owner.files()
    assert (file["edited_by_owner"], file["added"], file["removed"]) == (True, 2, 2)
    assert "also has your own edits" in owner("status")


def test_a_file_that_was_taken_back_is_the_owners_again(agent, owner, root):
    write_tree(root, {"f": LINES})
    agent.ok("patch_file", path="f", search="line 2\n", replace="model\n")
    write_tree(root, {"f": (root / "f").read_text() + "mine\n"})
    agent.ok("undo_patch")
    write_tree(root, {"f": "all new\n"})
    assert owner.rows() == []


def test_after_fifteen_days_only_what_was_reviewed_has_gone(launch, owner, root, environ):
    before = start(root, "f")
    agent = launch()
    do(agent, "write kept")
    owner("keep kept")
    do(agent, "delete f")
    journal = harness.open_workspace(root, environ).state_dir / "journal.db"
    with closing(sqlite3.connect(journal)) as database, database:
        database.execute("UPDATE changes SET time = ?", (time.time() - 15 * 86_400,))
    do(launch(), "write later")
    assert [line[:2] for line in owner("log").splitlines()[1:]] == ["c3", "c2"]
    owner("undo --all")
    assert tree(root).keys() == {"f", "kept"} and tree(root)["f"] == before["f"]


# ── One row for each path ──

ROWS = [
    ("a.py b.py", "delete a.py, move b.py a.py", "changed a.py, deleted b.py"),
    ("a", "move a b, move b c, move c a, delete a", "deleted a"),
    ("a", "move a b, write a", "changed a, created b"),
    ("a b", "move a t, move b a, move t b", "changed a, changed b"),
    ("a b", "move a c, delete c, move b c, move c a, write b", "changed a, changed b"),
    ("d/a d/b", "move d e, append e/a, delete e/b", "moved e d, changed e/a, deleted e/b"),
    ("a", "delete a, write a/inner", "deleted a, created a/inner"),
    ("a/inner", "rmtree a, write a", "created a, deleted a/inner"),
    ("a/b/f", "move a/b b, move a b/a", "moved b a/b, moved b/a a"),
    (
        "old/x.txt old/y.txt new/x.txt new/sub/z.txt",
        "rmtree old, move new old, write old/y.txt",
        "deleted new/x.txt, moved old/sub new/sub, changed old/x.txt, changed old/y.txt",
    ),
]


def test_each_path_has_one_row_and_undoing_all_leaves_none(launch, owner, root):
    agent = launch()
    for number, (names, steps, rows) in enumerate(ROWS):
        before = start(root, names)
        do(agent, steps)
        assert owner.rows() == rows.split(", ") and "\\u0000" not in owner("status --json")
        owner("undo --all")
        assert tree(root) == before and owner.rows() == []
        (away := root.with_name(f"done{number}")).mkdir()
        for path in root.iterdir():
            path.rename(away / path.name)


@pytest.mark.parametrize(("names", "steps", "rows"), ROWS)
def test_rows_are_kept_one_by_one(agent, owner, root, names, steps, rows):
    start(root, names)
    do(agent, steps)
    paths = [row.split()[1] for row in rows.split(", ")]
    while paths:
        owner(f"keep {paths.pop(0)}")
        assert [file["path"] for file in owner.files()] == paths


@pytest.mark.parametrize(
    ("names", "steps", "kept", "rows", "left"),
    [
        ("d/a d/b", "move d e, append e/a", "e", "changed e/a", {"e/a": "d/a", "e/b": "d/b"}),
        ("a", "move a b, write a", "a", "created b", {"a": None}),
        ("a b", "delete a, move b a", "a", "deleted b", {"a": "b", "b": "b"}),
        ("docs/a docs/b c", "rmtree docs, append c", "docs/a docs/b", "changed c", {"c": "c"}),
    ],
)
def test_keep_covers_exactly_the_row_that_was_shown(
    launch, owner, root, names, steps, kept, rows, left
):
    start(root, names)
    do(launch(), steps)
    for path in kept.split():
        owner(f"keep {path}")
    assert owner.rows() == [rows]
    owner("undo --all")
    files = {name: data.decode() for name, (_, data) in tree(root).items() if data}
    assert files == {
        name: f"first {was}\n" if was else f"new {name}\n" for name, was in left.items()
    }
    assert not (root / "docs").exists()


def test_a_move_that_was_undone_is_in_nobodys_way(launch, owner, root):
    start(root, "z")
    agent = launch()
    do(agent, "move z b, write q")
    owner("undo --all")
    write_tree(root, {"b": "the owner's"})
    do(agent, "write r")
    assert "removed r." in owner("undo --all")
    assert sorted(tree(root)) == ["b", "z"]


def test_a_commands_rename_is_one_row(agent, owner, root):
    before = start(root, "a other")
    run(agent, root, "os.rename('a', 'b'); os.remove('other')")
    do(agent, "append b")
    assert owner.rows() == ["moved b a", "deleted other"]
    owner("undo --all --only b")
    assert tree(root) == {"a": before["a"]}


def test_a_file_is_not_put_back_over_a_folder_that_stays(agent, owner, root):
    start(root, "a")
    do(agent, "delete a, write a/inner")
    with pytest.raises(Refusal, match="a holds other files now"):
        owner("undo --all --only a")


def test_a_moved_folder_is_not_put_back_over_the_owners_files(agent, owner, root):
    start(root, "src/a")
    do(agent, "move src old, write src/b")
    write_tree(root, {"src/mine": "1"})
    before = tree(root)
    with pytest.raises(Refusal, match="src holds other files now"):
        owner("undo --all")
    assert tree(root) == before


def test_a_hidden_files_text_is_not_shown_under_the_name_that_it_was_given(owner, root):
    write_tree(root, {"deploy.pem": "SECRET\n", "a": "1\n"})
    with closing((parts := harness.open_parts(root, owner.environ)).journal):
        recorded(parts, lambda: os.rename(root / "deploy.pem", root / "plain"))
    assert "SECRET" not in owner("diff --all")


def test_a_past_range_shows_nothing_that_came_after_it(agent, owner, root):
    start(root, "a b")
    do(agent, "delete a, move b a")
    assert "-first a\n+first b" in owner("diff c1..c2")
    do(agent, "append a")
    assert "more" not in owner("diff c1..c2")


def test_keeping_up_to_a_change_leaves_the_later_ones_of_that_row(agent, owner, root):
    start(root, "a")
    do(agent, "write new, move a b, append new, append b")
    for name in ("new", "b"):
        owner(f"keep {name} --up-to c2")
    assert owner.rows() == ["changed b", "changed new"]
    owner("undo --all")
    assert {n: data for n, (_, data) in tree(root).items()} == {
        "b": b"first a\n",
        "new": b"new new\n",
    }


def test_the_keeps_of_format_2_hold_for_all_below_their_paths(agent, owner, root, environ):
    start(root, "d/a docs/a docs/b old other")
    do(agent, "move d e, append e/a, rmtree docs, move old new, append other, append new")
    journal = harness.open_workspace(root, environ).state_dir / "journal.db"
    with closing(sqlite3.connect(journal)) as database, database:
        marks = [(b"e", 5), (b"docs/a", 5), (b"docs/b", 5), (b"old", 5)]
        database.executemany("INSERT INTO reviewed VALUES (?, ?)", marks)
    assert owner.rows() == ["changed new", "changed other"]


# ── Modes, which bind an ordinary user ──


@posix_only
@pytest.mark.parametrize(
    "source",
    [
        "Path('sealed/f').write_text('edited')",
        "Path('f').write_text('edited'); os.chmod('f', 0)",
        "Path('new').write_text('made'); os.chmod('new', 0)",
        "Path('mod/f.go').write_text('edited'); os.chmod('mod', 0o644)",
        "os.remove('mod/f.go'); os.chmod('mod', 0)",
    ],
)
def test_modes_stop_neither_the_review_nor_the_undo(launch, owner, root, source):
    start(root, "sealed/f f mod/f.go")
    (root / "sealed").chmod(0o555)
    before = tree(root)
    run(launch(), root, source)
    modes = {path: path.stat().st_mode for path in root.iterdir()}
    assert owner.files() and not any(file["conflict"] for file in owner.files())
    assert owner("diff --all")
    assert modes == {path: path.stat().st_mode for path in root.iterdir()}
    owner("undo --all")
    assert tree(root) == before and owner.rows() == []
    owner("undo c2")
    assert modes == {path: path.stat().st_mode for path in root.iterdir()}
    owner("undo --all")
