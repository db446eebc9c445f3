"""History under jobs, other servers, renamed folders, deaths and damage."""

import os
import random
import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest

from coding_apps.history import commands as history
from tests import harness
from tests.command_support import RawServer, change_in
from tests.harness import git, linux_only, until, write_tree
from tests.kit.journal.support import command_for, finish, paused_job, run, short_lived, tree

LINES = "".join(f"line {number}\n" for number in range(1, 61))


def save(path, old, new):
    """As the owner's editor does."""
    path.write_bytes(path.read_bytes().replace(old.encode(), new.encode()))


def share_of(root, environ):
    return harness.open_workspace(root, environ).state_dir


# ── Later work ──


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_undo_takes_back_its_own_line_and_keeps_the_owners(agent, root, ending):
    write_tree(root, {"f": LINES.replace("\n", ending)})
    agent.ok("patch_file", path="f", search="line 2\n", replace="two\n")
    save(root / "f", "line 55", "mine")
    assert "Later edits were kept in f" in agent.ok("undo_patch")
    assert (root / "f").read_bytes().decode() == LINES.replace("line 55", "mine").replace(
        "\n", ending
    )


def test_a_true_overlap_is_refused_and_shown(agent, root):
    write_tree(root, {"f": LINES})
    agent.ok("patch_file", path="f", search="line 2\n", replace="two\n")
    save(root / "f", "two", "two and mine")
    assert agent.refused("undo_patch").endswith("Now:\n2|two and mine\nBefore c1:\nline 2")


def test_only_takes_back_one_file_and_then_the_rest(agent, root):
    write_tree(root, {"a": "1", "d/b": "1"})
    run(agent, root, "Path('a').write_text('2'); Path('d/b').write_text('2')")
    assert "did not change c. It changed a, d/b" in agent.refused("undo_patch", only="c")
    assert "Undid part of c1" in agent.ok("undo_patch", only="d")
    assert [(root / name).read_text() for name in ("a", "d/b")] == ["2", "1"]
    assert "restored a." in agent.ok("undo_patch")


@pytest.mark.parametrize("change", ["", "c1"])
def test_an_undo_works_again_once_a_stash_has_brought_the_change_back(agent, root, environ, change):
    write_tree(root, {"f": "old"})
    for words in ("init", "add f", "commit -m f"):
        git(root, environ, *words.split())
    agent.ok("patch_file", path="f", search="old", replace="new")
    git(root, environ, "stash")
    assert "no file had to change" in agent.ok("undo_patch")
    git(root, environ, "stash", "pop")
    agent.ok("undo_patch", change=change)
    assert (root / "f").read_text() == "old"


def test_patches_of_a_moved_file_can_be_undone_after_the_move_is(agent, root):
    write_tree(root, {"a": "old"})
    agent.ok("move_or_rename_file", source="a", destination="b")
    agent.ok("patch_file", path="b", search="old", replace="new")
    assert "can be undone: c2" in agent.ok("undo_patch", change="c1")
    agent.ok("undo_patch", change="c2")
    assert os.listdir(root) == ["a"] and (root / "a").read_text() == "old"


@pytest.mark.parametrize("moved", ["f", "other"])
def test_an_undone_change_is_no_obstacle_even_across_a_move(agent, root, moved):
    write_tree(root, {"f": "old", "other": ""})
    agent.ok("patch_file", path="f", search="old", replace="new")
    agent.ok("move_or_rename_file", source=moved, destination="g")
    agent.ok("undo_patch", change="c1")
    save(root / ("g" if moved == "f" else "f"), "old", "mine")
    agent.ok("undo_patch", change="c1", and_later=True)
    assert sorted(os.listdir(root)) == ["f", "other"] and (root / "f").read_text() == "mine"


def test_an_overlap_is_shown_in_the_files_encoding(agent, root):
    write_tree(root, {"a.py": "# coding: gbk\nname = '旧'\n".encode("gbk")})
    agent.ok("patch_file", path="a.py", search="旧", replace="新")
    write_tree(root, {"a.py": "# coding: gbk\nname = '我'\n".encode("gbk")})
    assert agent.refused("undo_patch").endswith("2|name = '我'\nBefore c1:\nname = '旧'")


def test_an_outline_is_no_reading_of_the_owners_edit(agent, root):
    agent.ok("write_file", path="a.py", content="def f():\n    return 1\n")
    save(root / "a.py", "1", "2")
    agent.ok("read_file", path="a.py", outline=True)
    agent.refused("write_file", path="a.py", content="pass\n", mode="replace")
    assert "return 2" in (root / "a.py").read_text()


# ── Jobs ──


def test_and_later_leaves_a_jobs_file_until_its_change_is_undone_by_id(agent, root):
    agent.ok("write_file", files=[{"path": name, "content": "1"} for name in "fg"])
    finish(agent, root, paused_job(agent, root, "Path('f').write_text('2'); pause()"))
    reply = agent.ok("undo_patch", change="c1", and_later=True)
    assert "saved by hand: f. A job's change is undone by its id: c2." in reply
    assert list(tree(root)) == ["f"] and (root / "f").read_text() == "2"
    agent.ok("undo_patch", change="c2")
    agent.ok("undo_patch", change="c1", and_later=True)
    assert tree(root) == {}


def test_and_later_names_a_job_that_still_runs(agent, root):
    agent.ok("write_file", path="f", content="1")
    job = paused_job(agent, root, "Path('g').touch(); pause()")
    assert "Still running: python3" in agent.ok("undo_patch", change="c1", and_later=True)
    agent.ok("undo_patch", change=change_in(finish(agent, root, job)))
    assert tree(root) == {}


@pytest.mark.parametrize("later", ["patch", "move", "command"])
def test_a_jobs_work_is_undone_in_the_order_in_which_it_happened(agent, root, environ, later):
    job = paused_job(agent, root, "Path('f').write_text('generated'); pause()")
    run(agent, root, "Path('f').write_text('formatted')" if later == "command" else "")
    if later == "patch":
        agent.ok("patch_file", path="f", search="generated", replace="edited")
    elif later == "move":
        agent.ok("move_or_rename_file", source="f", destination="g")
    finish(agent, root, job)
    if later != "move":
        assert "touched by c1, which can be undone first." in agent.refused(
            "undo_patch", change="c2"
        )
    history.undo(["c1", "--and-later", "--with-jobs", str(root)], environ)
    assert tree(root) == {}


def test_a_formatters_change_is_its_own_when_a_dev_server_is_stopped_meanwhile(agent, root):
    agent.ok("write_file", path="older", content="1")
    server = paused_job(agent, root, "pause('serving')", "serving")
    formatter = command_for(root, "Path('formatted').touch(); pause()")
    call = agent.start("run_command", command=formatter)
    until((root / "__pycache__/waiting-go").exists)
    assert "formatted" not in agent.ok("stop_command", job=server)
    (root / "__pycache__/go").touch()
    assert "[change c2: created formatted]" in call.result().text
    agent.ok("undo_patch")
    assert list(tree(root)) == ["older"]


@pytest.mark.parametrize("marks_survive", [True, False])
def test_a_command_whose_server_was_killed_is_recorded_later(connect, root, environ, marks_survive):
    write_tree(root, {".gitignore": "*.db", "a.db": "only copy"})
    server = RawServer(root, environ, "off")
    with server.process:
        command = command_for(root, "os.remove('a.db'); pause()")
        server.send("tools/call", 1, name="run_command", arguments={"command": command})
        until((root / "__pycache__/waiting-go").exists)
        server.process.kill()
    agent = connect()
    if marks_survive:
        assert "is recorded now: change c1: deleted a.db" in agent.ok("list_files")
    else:
        shutil.rmtree(share_of(root, environ) / "running")
        assert "hange" not in run(agent, root, "")
    agent.ok("undo_patch", change="c1")
    assert (root / "a.db").read_text() == "only copy"


# ── Other folders and servers ──


@linux_only
def test_history_follows_a_renamed_folder_and_no_stranger_inherits_it(connect, root, environ):
    write_tree(root, {"f": "only copy"})
    with short_lived(root, environ) as earlier:
        earlier.ok("delete_file", path="f")
    root.rename(renamed := root.with_name("renamed"))
    root.mkdir()
    stranger = connect()
    stranger.refused_as("journal.empty", "undo_patch")
    assert "change c1" in stranger.ok("write_file", path="g", content="")
    connect(workspace=renamed).ok("undo_patch")
    assert os.listdir(renamed) == ["f"] and os.listdir(root) == ["g"]


@linux_only
def test_a_running_server_gives_a_new_folder_at_its_path_a_history_of_its_own(agent, root):
    agent.ok("write_file", path="f", content="1")
    root.rename(renamed := root.with_name("renamed"))
    write_tree(root, {"f": "1"})
    agent.refused_as("journal.empty", "undo_patch")
    shutil.rmtree(root)
    renamed.rename(root)
    assert "removed f" in agent.ok("undo_patch")


def test_servers_on_a_folder_and_its_subfolder_lose_no_patch(connect, root):
    write_tree(root, {"sub/f": "".join(f"slot {number} open\n" for number in range(120))})
    sides = [(connect(), "sub/f"), (connect(workspace=root / "sub"), "f")]
    calls = [
        agent.start("patch_file", path=path, search=f"slot {n} open", replace=f"slot {n} taken")
        for n, (agent, path) in enumerate(sides * 60)
    ]
    assert [call.result().text for call in calls if call.result().is_error] == []
    assert (root / "sub/f").read_text().count("taken") == 120


# ── Damage ──


def overwrite_header(path, dice):
    path.write_bytes(b"not a database" * 100)


def cut_short(path, dice):
    os.truncate(path, path.stat().st_size // 2)


def overwrite_pages(path, dice):
    data = path.read_bytes()
    path.write_bytes(data[:4096] + dice.randbytes(len(data) - 4096))


def garble(statement):
    def damage(path, dice):
        with closing(sqlite3.connect(path, isolation_level=None)) as database:
            database.execute(statement, (b"\xff{" + dice.randbytes(9),))

    return damage


@pytest.mark.parametrize(
    "damage",
    [
        overwrite_header,
        cut_short,
        overwrite_pages,
        garble("UPDATE changes SET steps = CAST(? AS TEXT)"),
        garble("UPDATE snapshot SET entry = CAST(? AS TEXT)"),
        garble("INSERT INTO commands VALUES ('key', CAST(? AS TEXT), '')"),
        garble("INSERT INTO pending VALUES (99, CAST(? AS TEXT), 0)"),
    ],
)
def test_a_damaged_journal_is_set_aside_with_a_warning_and_work_goes_on(
    connect, root, environ, damage
):
    with harness.session("memory", [str(root), "--sandbox", "off"], environ) as first:
        run(first, root, "Path('f').write_text('1')")
    damage(share_of(root, environ) / "journal.db", random.Random(1))
    agent = connect("--sandbox", "off")
    told = agent.ok("patch_file", path="f", search="1", replace="2")
    told += run(agent, root, "os.remove('f')")
    assert "the journal was damaged" in told
    agent.ok("undo_patch")
    assert (root / "f").read_text() == "2"


# ── Deep paths ──


def test_a_path_of_1500_folders_is_refused_and_nothing_is_made(agent, root):
    assert "deep" in agent.refused("write_file", path="d/" * 1500 + "f", content="")
    assert os.listdir(root) == []


@linux_only
def test_a_command_that_nests_1500_folders_stops_nothing(connect, root):
    agent = connect("--sandbox", "off")
    try:
        source = "Path('f').touch()\nfor _ in range(1500): os.mkdir('d'); os.chdir('d')"
        assert "change c1: created " in run(agent, root, source)
        assert "removed f" in agent.ok("undo_patch")
        assert "hange" not in run(agent, root, "")
    finally:
        # Too deep for shutil, and so for pytest.
        subprocess.run(["rm", "-rf", root / "d"], check=True)


def test_a_warning_is_up_for_review_only_while_its_change_is_in_force(agent, root, environ):
    agent.ok("write_file", path="a.py", content="def f(:\n")
    parts = harness.open_parts(root, environ)
    with closing(parts.journal):
        for change, warnings in (("c1", 0), ("c2", 1)):
            agent.ok("undo_patch", change=change)
            assert len(parts.history.unreviewed().notices) == warnings
