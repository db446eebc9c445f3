"""Conversations, /rewind and /diff."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from coding_apps.history import commands as owner
from tests.apps.chat.stand_in import Say, call
from tests.harness import git, open_workspace, write_tree

LINES = "".join(f"line {number}\n" for number in range(1, 31))
YOLO = ("--approval-mode", "yolo", "--sandbox", "off")


def patch(search, replace, path="a.txt"):
    return call("patch_file", path=path, search=search, replace=replace)


def files(root):
    return {path.name: path.read_text() for path in root.iterdir()}


@pytest.fixture
def chat(open_chat, model, root):
    """Two prompts: an edit; then another edit, and a command that deletes and creates."""
    script = "import os\nos.remove('old.txt')\nopen('made.txt', 'w').write('made')\n"
    write_tree(root, {"a.txt": LINES, "old.txt": "old\n", "run.py": script})
    model.will(patch("line 2\n", "first\n"), "One done.")
    model.will(
        patch("line 15", "second"), call("run_command", command="python3 run.py"), "Two done."
    )
    chat = open_chat(*YOLO)
    chat.ok("One")
    chat.after_one = files(root)
    chat.ok("Two")
    return chat


def test_diff_tells_of_a_commit_as_made(open_chat, model, root, environ):
    git(root, environ, "init", "-qb", "main")
    model.will(call("run_command", command="git commit --allow-empty -m first"), "Done.")
    chat = open_chat(*YOLO)
    chat.ok("Commit")
    commit = git(root, environ, "log", "--format=%h").strip()
    assert chat.ok("/diff") == f"Git: commit on main: {commit} first"


def test_rewind_shows_first_takes_back_a_commands_work_and_keeps_the_owners_edit(chat, model, root):
    def edit(text):
        return text.replace("line 30", "mine")

    write_tree(root, {"a.txt": edit(files(root)["a.txt"]), "mine.txt": "mine"})
    before = files(root)
    assert chat.ok("/rewind").splitlines()[:2] == [" 1  One", " 2  Two"]
    chat.answers += [False, True]
    assert chat.ok("/rewind 2") == "Nothing changed." and files(root) == before
    shown = chat.asked[0].preview
    assert all(part in shown for part in ("-second\n+line 15", "Delete made.txt", "Create old.txt"))
    assert "mine" not in shown and "a.txt" in chat.asked[0].warning

    assert "/resume 1 opens it whole" in chat.ok("/rewind 2")
    assert files(root) == chat.after_one | {
        "a.txt": edit(chat.after_one["a.txt"]),
        "mine.txt": "mine",
    }
    assert chat.seen("resumed")[0].prompt == "Two"
    model.will("Ok.", "Ok.")
    chat.ok("Three")
    assert model.last.texts("assistant") == ["One done."]
    assert "+first" in chat.ok("/diff") and "second" not in chat.ok("/diff")
    chat.ok("/resume 1")
    chat.ok("Four")
    assert "Two done." in model.last.texts("assistant")
    assert "took changes back" in model.last.texts("user")[-1]


def test_the_files_alone_go_back_and_forth(chat, model, root):
    chat.answers += [True, True]
    chat.ok("/rewind 1 files")
    assert files(root)["a.txt"] == LINES and "left no change" in chat.ok("/diff")
    assert chat.ok("/rewind 1 files") == "No file would change."
    chat.ok("/rewind 2 files")
    assert files(root) == chat.after_one and not chat.seen("resumed")


def test_the_conversation_alone_goes_back_and_its_changes_can_follow_later(chat, root):
    before = files(root)
    chat.answers += [True, True]
    chat.ok("/rewind 2 conversation")
    assert files(root) == before and "Create made.txt" in chat.ok("/diff")
    chat.ok("/rewind 1")
    assert files(root)["a.txt"] == LINES and "made.txt" not in files(root)


def test_a_file_in_which_the_owners_edit_overlaps_stays_and_is_named(chat, root):
    mine = files(root)["a.txt"].replace("second", "second, and mine")
    write_tree(root, {"a.txt": mine})
    chat.answers.append(True)
    assert "a.txt stays as it is" in chat.ok("/rewind 2 files")
    assert files(root) == chat.after_one | {"a.txt": mine}


def test_a_file_saved_while_the_question_waits_is_not_lost(chat, root):
    chat.answers += [lambda: write_tree(root, {"made.txt": "mine now"}) or True, True]
    chat.ok("/rewind 2 files")
    assert "made.txt stays" in chat.asked[1].warning and files(root)["made.txt"] == "mine now"


def test_other_clients_changes_stay_out_and_the_owners_undo_counts(chat, connect, root, environ):
    connect().ok("write_file", path="theirs.txt", content="theirs")
    owner.undo(["c1", str(root)], environ)
    shown = chat.ok("/diff")
    assert "+second" in shown and "theirs" not in shown and "first" not in shown
    chat.answers.append(True)
    chat.ok("/rewind 1")
    assert (files(root)["a.txt"], files(root)["theirs.txt"]) == (LINES, "theirs")


def test_a_move_is_rewound_after_a_restart_and_past_a_compaction(open_chat, model, root):
    write_tree(root, {"a.txt": LINES})
    move = call("move_or_rename_file", source="a.txt", destination="b.txt")
    model.will("Hello.", move, patch("line 9", "nine", "b.txt"), "Moved.", "Summary.", "Ok.")
    chat = open_chat(*YOLO)
    for prompt in ("Hi", "Move it", "/compact"):
        chat.ok(prompt)
    chat.close()
    chat = open_chat()
    chat.answers.append(True)
    chat.ok("/rewind 2")
    assert "Move b.txt to a.txt" in chat.asked[0].preview and files(root) == {"a.txt": LINES}
    chat.ok("Again")
    assert model.last.texts("assistant") == ["Hello."] and "Summary" not in str(model.last.history)


def test_a_second_folder_is_in_the_diff_and_is_rewound(open_chat, model, tmp_path):
    write_tree(api := tmp_path / "api", {"a.txt": LINES})
    model.will(patch("line 9", "nine", "../api/a.txt"), "Done.")
    chat = open_chat(*YOLO, config=f"grants.folders = ['{api}']")
    chat.ok("Edit")
    assert "Change ../api/a.txt" in chat.ok("/diff")
    chat.answers.append(True)
    chat.ok("/rewind 1")
    assert files(api) == {"a.txt": LINES}


def test_with_nobody_to_ask_or_a_wrong_number_nothing_is_rewound(chat, root):
    before = files(root)
    assert "Delete made.txt" in chat.send("/rewind 1").error
    for wrong in (
        "/rewind 0",
        "/rewind 3",
        "/rewind 1 all",
        "/resume 9",
        "/resume x",
        "/sessions 1",
    ):
        assert chat.send(wrong).status == "error"
    assert files(root) == before


def test_clear_starts_a_new_conversation_and_the_old_one_can_be_resumed(chat, open_chat, model):
    assert "/resume 1" in chat.ok("/clear")
    chat.ok("/clear")
    model.will("Fresh.")
    chat.ok("Another   topic")
    assert model.last.history == [("user", "Another   topic")] and "no change" in chat.ok("/diff")
    chat.ok("/sessions")
    listed = [(one.title, one.prompts, one.current) for one in chat.seen("sessions")[0].items]
    assert listed == [("Another topic", 1, True), ("One", 2, False)]
    chat.ok("/resume 1")
    assert "+first" in chat.ok("/diff")
    other = open_chat()
    for taken in ("/resume 1", "/sessions delete 1"):
        assert "open in another chat" in other.send(taken).error
    assert "With --resume" in open_chat("--no-resume").send("/sessions").error


def test_the_store_of_format_1_opens_whole(open_chat, model, root, environ):
    folder = open_workspace(root, environ).state_dir
    folder.mkdir(parents=True)
    with closing(sqlite3.connect(folder / "chat.sqlite")) as database:
        database.executescript(Path(__file__).with_name("format_1.sql").read_text("utf-8"))
    model.will("Ok.", "Ok.", Say("Ok."))
    chat = open_chat(api="gemini")
    assert (chat.seen("ready")[0].session, chat.seen("ready")[0].messages) == (1, 6)
    assert (chat.ok("/todo"), chat.ok("/memory")) == ("[x] Read\n[ ] Fix", "1  Use tabs")
    chat.ok("Go on")
    assert model.last.texts("assistant") == ["Looking.", "It prints 1.", "不客气."]
    assert model.last.texts("result") == ["1|print(1)", "[x] Read\n[ ] Fix"]
    assert "[The user ran: python3 a.py]" in model.last.texts("user")[1]

    chat.answers.append(True)
    chat.ok("/rewind 2")
    assert "An earlier release" in chat.asked[0].warning
    chat.ok("Instead")
    assert model.last.texts("assistant") == ["Looking.", "It prints 1."]
    chat.ok("/resume 2")
    chat.ok("And here?")
    assert model.last.texts("assistant") == ["The second chat."]


def test_rewind_leaves_what_changed_while_a_job_ran(open_chat, model, root):
    write_tree(root, {"job.py": "import time\ntime.sleep(0.5)\nopen('notes.md', 'w').write('x')\n"})
    model.will(
        call("write_file", path="a.txt", content="1"),
        call("run_command", command="python3 job.py", background=True),
        call("wait_command", job="j1"),
        "Done.",
    )
    chat = open_chat(*YOLO)
    chat.ok("One")
    chat.answers += [True]
    assert "saved by hand: notes.md. /undo takes a job's change back by id: c2." in chat.ok(
        "/rewind 1"
    )
    assert files(root).keys() == {"job.py", "notes.md"} and "notes.md" in chat.asked[0].warning
    chat.ok("/undo c2")
    assert files(root).keys() == {"job.py"}


def test_undo_is_the_owners_so_a_kept_change_stays_undone(chat, root, environ, capsys):
    owner.keep([str(root)], environ)
    chat.ok("/undo")
    owner.status([str(root)], environ)
    assert "Nothing has changed" in capsys.readouterr().out and "old.txt" in files(root)
