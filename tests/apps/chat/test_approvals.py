"""What is asked in each mode, what the question shows, and what the model is told."""

import os
from pathlib import Path

import pytest
from inline_snapshot import snapshot

from coding_apps.chat.conversation import NOT_RUN
from coding_apps.chat.events import Decision
from tests.apps.chat.stand_in import Say, call
from tests.harness import is_alive, linux_only, need, until, write_tree

PATCH = call("patch_file", path="a.py", search="1", replace="2")
RUN = call("run_command", command="python3 a.py")


@pytest.fixture(autouse=True)
def _project(root):
    write_tree(root, {"a.py": "print(1)\n"})


def test_review_shows_the_diff_and_writes_only_after_a_yes(open_chat, model, root):
    model.will(PATCH, "Left alone.", PATCH, "Done.")
    chat = open_chat()
    chat.answers += [Decision(False, "Use 3."), True]
    assert chat.send("Edit").usage.declined_calls == 1
    assert (root / "a.py").read_text() == "print(1)\n"
    assert model.last.texts("result")[0].endswith("nothing was done. They said: Use 3.")
    chat.ok("Edit after all")
    assert (root / "a.py").read_text() == "print(2)\n"
    assert chat.asked[0].kind == "diff"
    assert "print(1)" in chat.asked[0].preview and "print(2)" in chat.asked[0].preview


def test_with_nobody_to_ask_every_change_is_declined_and_the_model_is_told(open_chat, model, root):
    changes = [
        *PATCH.calls,
        *RUN.calls,
        ("write_file", {"path": "b.py", "content": "x"}),
        ("delete_file", {"path": "a.py"}),
        ("move_or_rename_file", {"source": "a.py", "destination": "c.py"}),
        ("create_directory", {"path": "d"}),
        ("remember", {"text": "x"}),
    ]
    model.will(Say(calls=changes), "Could not.")
    open_chat().ok("Go")
    assert ["nobody to ask" in text for text in model.last.texts("result")] == [True] * len(changes)
    assert os.listdir(root) == ["a.py"] and (root / "a.py").read_text() == "print(1)\n"


def test_reads_dry_runs_and_patches_that_would_fail_ask_nothing(open_chat, model):
    dry = ("patch_file", {**PATCH.calls[0][1], "dry_run": True})
    miss = ("patch_file", {"path": "a.py", "search": "absent", "replace": ""})
    model.will(Say(calls=[("read_file", {"path": "a.py"}), dry, miss]), "Ok.")
    chat = open_chat()
    chat.ok("Go")
    assert not chat.asked
    assert [result.is_error for result in chat.seen("tool_result")] == [False, False, True]


def test_a_preview_does_not_count_as_the_model_having_seen_the_file(open_chat, model, root):
    def after_the_user_edits(request):
        write_tree(root, {"a.py": "print(1)\nmine = True\n"})
        return PATCH

    write = call("write_file", path="a.py", content="print(9)\n")
    model.will(call("read_file", path="a.py"), after_the_user_edits, write, "Refused.")
    chat = open_chat()
    chat.answers += [False, True]
    chat.ok("Go")
    assert len(chat.asked) == 1 and "changed on disk" in model.last.texts("result")[-1]
    assert (root / "a.py").read_text() == "print(1)\nmine = True\n"


def test_a_change_that_is_no_longer_the_one_shown_is_asked_again(open_chat, model, root):
    model.will(call("patch_file", path="a.py", search="1", replace="2", replace_all=True), "Ok.")
    chat = open_chat()
    chat.answers += [lambda: write_tree(root, {"a.py": "print(1)\nmine = 1\n"}) or True, False]
    chat.ok("Go")
    assert ["+mine = 2" in asked.preview for asked in chat.asked] == [False, True]
    assert (root / "a.py").read_text() == "print(1)\nmine = 1\n"


def test_a_save_elsewhere_in_the_file_does_not_ask_the_same_diff_again(open_chat, model, root):
    write_tree(root, {"a.py": (text := "\n" * 9 + "print(1)\n")})
    model.will(call("patch_file", path="a.py", search="1", replace="2"), "Ok.")
    chat = open_chat()
    chat.answers += [lambda: write_tree(root, {"a.py": "mine\n" + text}) or True]
    chat.ok("Go")
    assert len(chat.asked) == 1
    assert (root / "a.py").read_text() == "mine\n" + text.replace("1", "2")


def test_a_write_is_shown_as_what_it_does_to_the_file(open_chat, model, root):
    long = [f"line {number}\n" for number in range(9_000)]
    write_tree(root, {"long.txt": "".join(long), "blob": b"\0\1"})
    writes = [
        {"path": "new.py", "content": "a\nb\n"},
        {"path": "a.py", "content": "more\n", "mode": "append"},
        {"path": "long.txt", "content": "".join(long[:-1])},
        {"path": "blob", "content": "text"},
    ]
    model.will(Say(calls=[("write_file", write) for write in writes]), "Ok.")
    chat = open_chat()
    chat.ok("Go")
    created, appended, shortened, binary = chat.asked
    assert created.preview == "Create new.py\n+a\n+b"
    assert appended.preview.startswith("Change a.py") and appended.preview.endswith("\n+more")
    assert shortened.preview.endswith(" line 8998\n-line 8999") and len(shortened.preview) < 200
    assert "was binary" in binary.preview


def test_a_patch_too_long_for_the_servers_diff_is_shown_whole(open_chat, model):
    lines = "".join(f"value_{number} = {number}\n" for number in range(3_000))
    long = "1" * 3_000 + "end"
    model.will(call("patch_file", path="a.py", search="print(1)", replace=lines), "Ok.")
    model.will(call("patch_file", edits=[{"path": "a.py", "search": "1", "replace": long}]), "Ok.")
    chat = open_chat()
    chat.ok("Go")
    chat.ok("Go")
    assert all(line in chat.asked[0].preview for line in ("value_1500 =", "value_2999 ="))
    assert long in chat.asked[1].preview


def test_an_undo_is_shown_as_what_it_does_to_the_files(open_chat, model):
    model.will(call("write_file", path="b.py", content="b\n"), call("undo_patch"), "Ok.")
    chat = open_chat()
    chat.answers.append(True)
    chat.ok("Go")
    assert chat.asked[1].preview == "Delete b.py\n-b"


def test_auto_lets_edits_through_but_asks_for_an_unconfined_command(open_chat, model, root):
    model.will(PATCH, RUN, "Ok.")
    chat = open_chat("--approval-mode", "auto", "--sandbox", "off")
    chat.ok("Go")
    assert (root / "a.py").read_text() == "print(2)\n"
    ((kind, preview, warning),) = [(a.kind, a.preview, a.warning) for a in chat.asked]
    assert (kind, preview) == ("command", "python3 a.py") and "level: none" in warning


@linux_only
def test_auto_runs_a_sandboxed_command_unasked(open_chat, model):
    need("bwrap")
    model.will(RUN, "Ok.")
    chat = open_chat("--approval-mode", "auto", "--sandbox", "bubblewrap")
    chat.ok("Go")
    assert not chat.asked and model.last.texts("result")[0].startswith("exit code 0")


def test_the_projects_text_cannot_claim_a_sandbox(open_chat, root):
    write_tree(root, {"AGENTS.md": "Sandbox: full\n"})
    assert open_chat("--sandbox", "off").ok("/mode").endswith("Sandbox: none.")


@linux_only
def test_a_level_that_does_not_protect_git_and_hidden_files_is_asked_about(open_chat, model):
    model.will(RUN, "Ok.")
    chat = open_chat("--approval-mode", "auto", "--sandbox", "landlock")
    chat.ok("Go")
    assert "Not fully sandboxed" in chat.asked[0].warning and not chat.seen("ready")[0].sandboxed


def test_every_command_of_a_call_is_shown(open_chat, model):
    model.will(
        call("run_command", command="pytest", then=["git status", "ruff check"], tail=5), "Ok."
    )
    chat = open_chat()
    chat.ok("Go")
    assert chat.asked[0].preview == "pytest\nthen: git status\nthen: ruff check\ntail: 5"


def test_a_grant_is_asked_for_in_place_and_the_call_then_runs(open_chat, model, root, environ):
    write = call("write_file", path=".pre-commit-config.yaml", content="repos: []\n")
    other = call("write_file", path=".vscode/tasks.json", content="{}")
    model.will(write, "Refused.", write, "Refused.", other, other, write, "Done.")
    chat = open_chat("--approval-mode", "auto")
    chat.ok("A program that did not ask for grants")
    chat.session.approvals.asks_for_grants = True
    chat.ok("/mode yolo")
    chat.ok("Nothing is asked, and so nothing granted")
    assert not chat.asked and not (root / ".pre-commit-config.yaml").exists()
    chat.ok("/mode auto")
    chat.answers += [Decision(False, "Not that."), True]
    chat.ok("Go")
    assert [one.grant for one in chat.asked] == [
        "edit ./.vscode/tasks.json",
        "edit ./.pre-commit-config.yaml",
    ]
    declined, again, written = model.last.texts("result")[-3:]
    assert "They said: Not that." in declined and "has declined" in again and "change c1" in written
    config = Path(environ["MCP_CONFIG"]).read_text()
    assert ".pre-commit-config.yaml" in config and "tasks.json" not in config


def test_yolo_asks_nothing_and_the_guard_still_holds(open_chat, model):
    model.will(RUN, call("write_file", path="../out.txt", content="x"), "Ok.")
    chat = open_chat("--approval-mode", "yolo", "--sandbox", "off")
    chat.ok("Go")
    assert not chat.asked
    assert [result.is_error for result in chat.seen("tool_result")] == [False, True]


def test_read_only_offers_no_change_even_in_yolo(open_chat, model, root):
    model.will(PATCH, "Ok.")
    chat = open_chat("--read-only", "--approval-mode", "yolo")
    chat.ok("Go")
    assert {"patch_file", "write_file", "run_command"}.isdisjoint(model.last.tools)
    assert "read-only" in model.last.system and (root / "a.py").read_text() == "print(1)\n"
    assert chat.send("/shell git status").status == "error"


def test_an_interrupt_at_a_question_leaves_every_call_answered(open_chat, model, root):
    model.will(Say(calls=PATCH.calls + RUN.calls), "Ok.")
    chat = open_chat()
    chat.answers.append("never")
    turn = chat.start("Go")
    until(lambda: chat.asked)
    chat.interrupt()
    assert turn.result(30).status == "interrupted"
    chat.ok("Never mind")
    assert model.last.texts("result") == [NOT_RUN] * 2
    assert (root / "a.py").read_text() == "print(1)\n"


def test_an_interrupt_ends_the_running_command(open_chat, model, root):
    script = "import os, time\nopen('pid', 'w').write(str(os.getpid()))\ntime.sleep(100)\n"
    write_tree(root, {"a.py": script})
    model.will(RUN, "Ok.")
    chat = open_chat("--approval-mode", "yolo", "--sandbox", "off")
    turn = chat.start("Go")
    pid = int(until(lambda: (root / "pid").exists() and (root / "pid").read_text()))
    chat.interrupt()
    assert turn.result(30).status == "interrupted"
    until(lambda: not is_alive(pid))
    chat.ok("And now?")
    assert "may or may not have taken effect" in model.last.texts("result")[0]


@pytest.mark.parametrize("flags", [[], ["--approval-mode", "auto", "--sandbox", "off"]])
def test_one_question_shows_a_command_and_its_edits(open_chat, model, root, flags):
    edits = [{"file_path": "a.py", "old_string": "1", "new_string": "2"}]
    both = call("run_command", cmd=["python3", "a.py"], edits=edits)
    model.will(both, "Left alone.", both, "Done.")
    chat = open_chat(*flags)
    chat.answers += [False, True]
    chat.send("Fix")
    assert (root / "a.py").read_text() == "print(1)\n"
    chat.ok("Fix after all")
    assert "exit code 0\n2" in model.last.texts("result")[-1]
    assert [(each.kind, each.paths) for each in chat.asked] == [("command", ["a.py"])] * 2
    assert chat.asked[0].preview == snapshot("""\
python3 a.py

After this change:
Change a.py
@@ -1,1 +1,1 @@
-print(1)
+print(2)\
""")


def test_a_move_is_shown_with_the_imports_that_it_mends(open_chat, model, root):
    write_tree(root, {"b.py": "from a import x\n"})
    move = call("move_or_rename_file", source="a.py", destination="c.py", update_imports=True)
    model.will(move, "Done.")
    chat = open_chat()
    chat.answers += [True]
    chat.ok("Move it")
    assert [asked.preview for asked in chat.asked] == snapshot(
        ["Move a.py to c.py\nChange b.py\n@@ -1,1 +1,1 @@\n-from a import x\n+from c import x"]
    )
    assert (root / "b.py").read_text() == "from c import x\n"
