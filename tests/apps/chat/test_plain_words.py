"""What the chat tells the model and the person is what then happens."""

import random
import shutil
import sqlite3
from contextlib import closing, suppress

import pytest

from coding_apps.chat import slash
from tests.apps.chat.stand_in import call
from tests.harness import git, write_tree

YOLO = ("--approval-mode", "yolo", "--sandbox", "off")


@pytest.mark.parametrize("window", [4_096, 128_000])
def test_in_review_the_model_is_told_that_it_can_run_commands(window, open_chat, model):
    config = f'[chat.profiles.p]\ncontext_tokens={window}\nmodel="m"\nprovider="openai"'
    model.will("Ok.", call("workspace_info"), "Ok.", "Ok.")
    chat = open_chat("--profile", "p", config=config)
    chat.ok("Hi")
    assert chat.session.approvals.mode == "review"
    assert "Permissions: read, edit, run" in model.last.system.splitlines()
    chat.ok("Look")
    assert "Permissions: read, edit, run\n" in model.last.texts("result")[0]
    open_chat("--profile", "p", "--read-only").ok("Hi")
    assert "Permissions: read" in model.last.system.splitlines()


def test_help_lists_every_command(open_chat):
    listed = {row.split()[0] for row in open_chat().ok("/help").splitlines()}
    assert "/stop" in listed and listed >= {*slash.COMMANDS}


def test_rewind_says_first_that_an_open_database_stays(open_chat, model, root):
    def rows():
        return database.execute("SELECT count(*) FROM t").fetchone()[0]

    script = (
        "import sqlite3\nwith sqlite3.connect('a.db') as d: d.execute('INSERT INTO t VALUES (1)')"
    )
    write_tree(root, {"add.py": script + "\nopen('b.txt', 'w')"})
    with closing(sqlite3.connect(root / "a.db")) as database:
        database.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t (n)")
    model.will(call("run_command", command="python3 add.py"), "Done.")
    chat = open_chat(*YOLO)
    chat.ok("Add")
    with closing(sqlite3.connect(root / "a.db")) as database:
        assert rows() == 1
        chat.answers.append(True)
        chat.ok("/rewind 1")
        assert "a.db stays as it is" in chat.asked[0].warning and rows() == 1
    assert not (root / "b.txt").exists()


# In the last three, the owner has removed a file whose name or folder the model then uses anew.
@pytest.mark.parametrize("seed", [0, 1, 2, 28, 95, 99])
def test_a_rewind_that_was_previewed_is_not_refused(seed, open_chat, model, root, environ):
    dice, names = random.Random(seed), ["a", "b", "d", "d/a", "d/b", "e/a"]
    write_tree(root, {"a": "1\n2\n", "d/a": "3\n"})
    git(root, environ, "init", "-qb", "main")

    def by_the_model():
        one, other = dice.sample(names, 2)
        return dice.choice(
            [
                call("write_file", path=one, content=f"{dice.random()}\n", mode="append"),
                call("write_file", path=one, content=f"{dice.random()}\n"),
                call("move_or_rename_file", source=one, destination=other),
                call("delete_file", path=one),
                call("delete_directory", path="d"),
                call("run_command", command="git add -A", then=["git commit -qm work"]),
            ]
        )

    def by_the_owner():
        one, other = (root / name for name in dice.sample(names, 2))
        with suppress(OSError):
            dice.choice(
                [
                    lambda: one.write_text("the owner's\n"),
                    lambda: one.rename(other),
                    lambda: shutil.rmtree(one) if one.is_dir() else one.unlink(),
                    lambda: one.mkdir(parents=True),
                    lambda: git(root, environ, "commit", "-qam", "own", "--allow-empty"),
                ]
            )()

    chat = open_chat(*YOLO)
    for _ in range(2):
        model.will(*(by_the_model() for _ in range(4)), "Done.")
        chat.ok("Work")
        for _ in range(2):
            by_the_owner()
    chat.answers.append(True)
    chat.ok(f"/rewind {dice.randint(1, 2)}")
    assert len(chat.asked) == 1
