"""The status, keep, log, diff and undo commands."""

import json
import os
import re
import subprocess

import pytest

from coding_apps.history import commands as history
from coding_kit.base.errors import Refusal
from tests.harness import CLI, PROJECT, git, posix_only, write_tree
from tests.kit.journal import support


@pytest.fixture
def changed(agent, root):
    write_tree(root, {"src/a.sql": "-- one\ntwo\nthree"})
    agent.ok("patch_file", path="src/a.sql", search="-- one", replace="\x1b[2Jé")
    agent.ok("move_or_rename_file", source="src/a.sql", destination="src/b.sql")


@pytest.fixture
def run(environ, capsys):
    def command(name, *arguments):
        assert getattr(history, name)([str(each) for each in arguments], environ) == 0
        return capsys.readouterr().out

    return command


def test_log_lists_the_newest_first_and_marks_what_is_undone(changed, run, root):
    assert "Undid c2" in run("undo", root)
    lines = run("log", root).splitlines()
    assert lines[0] == str(root) and [line[:2] for line in lines[1:]] == ["c3", "c2", "c1"]
    assert lines[2].endswith("move src/a.sql to src/b.sql [undone]")
    assert "-n shows more" in run("log", "-n", "1", root)


def test_the_project_is_found_from_a_folder_inside_it(changed, agent, run, root, monkeypatch):
    monkeypatch.chdir(root / "src")
    assert "Moved src/a.sql to src/b.sql" in run("diff")
    agent.ok("patch_file", path="src/b.sql", search="é", replace="e")
    with pytest.raises(Refusal, match="--and-later"):
        run("undo", "c1")
    run("undo", "c1", "--and-later")
    assert (root / "src/a.sql").read_text() == "-- one\ntwo\nthree"


def test_a_folder_without_changes_is_said_to_have_none_and_nothing_is_made(run, root, monkeypatch):
    monkeypatch.chdir(root)
    assert "No change is recorded" in run("log")
    for name in ("diff", "undo"):
        with pytest.raises(Refusal, match="No change is recorded"):
            run(name)
    assert os.listdir(root) == []


def test_git_can_apply_a_diff(changed, run, root, environ, tmp_path):
    write_tree(tmp_path, {"copy/src/a.sql": "-- one\ntwo\nthree", "c1": run("diff", "c1", root)})
    git(tmp_path / "copy", environ, "-c", "core.autocrlf=false", "apply", "../c1")
    assert (tmp_path / "copy/src/a.sql").read_bytes() == (root / "src/b.sql").read_bytes()


@posix_only
def test_a_terminal_gets_colour_and_none_of_the_files_own_escapes(changed, root, environ):
    ours, theirs = os.openpty()
    subprocess.run([*CLI, "diff", "c1"], cwd=root, env=environ, stdout=theirs, check=True)
    shown = b""
    while b"No newline" not in shown:
        shown += os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    assert "\x1b[31m--- one\x1b[0m" in shown.decode() and "\x1b[32m+\\x1b[2Jé" in shown.decode()


def test_a_reader_that_has_gone_gets_no_traceback(changed, root, environ):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        done = subprocess.run(
            [*CLI, "log"], cwd=root, env=environ, stdout=pipe, stderr=subprocess.PIPE
        )
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.fixture
def task(agent, root, monkeypatch):
    """Four changes, and an edit by the owner."""
    lines = "".join(f"line {number}\n" for number in range(1, 21))
    write_tree(root, {"cart.py": lines, "old.txt": "old\n", "logo.bin": b"\0\xff" * 100_000})
    agent.ok("patch_file", path="cart.py", search="line 2\n", replace="two\nmore\n")
    agent.ok("write_file", path="docs/new.md", content="new\n")
    agent.ok("move_or_rename_file", source="old.txt", destination="moved.txt")
    support.run(agent, root, "os.remove('logo.bin')")
    (root / "cart.py").write_bytes((root / "cart.py").read_bytes().replace(b"line 20", b"mine"))
    monkeypatch.chdir(root)
    return lines


def test_status_lists_each_file_with_its_net_lines_and_not_the_owners_own(task, run):
    assert run("status").splitlines()[1:6] == [
        "changed  cart.py  +2 -1",
        "created  docs/new.md  +1 -0",
        "deleted  logo.bin",
        "moved    moved.txt (from old.txt)",
        "4 files, +3 -1",
    ]
    assert "+mine" not in run("diff", "--all") and "+more" in run("diff", "--all")


def test_undo_all_gives_the_start_with_the_owners_edit(task, run, root):
    before = support.tree(root)
    assert "Later edits would stay in cart.py" in run("undo", "--all", "--dry-run")
    assert support.tree(root) == before
    run("undo", "--all")
    assert sorted(support.tree(root)) == ["cart.py", "logo.bin", "old.txt"]
    assert (root / "cart.py").read_text() == task.replace("line 20", "mine")
    assert "Nothing has changed" in run("status")


def test_what_is_kept_leaves_the_review_and_can_still_be_undone_by_id(task, agent, run, root):
    run("keep", "cart.py")
    run("undo", "--all", "--only", "logo.bin")
    assert [file["path"] for file in files(run)] == ["docs/new.md", "moved.txt"]
    run("keep")
    agent.ok("patch_file", path="cart.py", search="line 9", replace="nine")
    run("undo", "--all")
    assert "two\n" in (text := (root / "cart.py").read_text()) and "line 9" in text
    run("undo", "c1")
    assert (root / "cart.py").read_text() == task.replace("line 20", "mine")


def test_keep_can_stop_at_the_last_change_that_was_seen(task, agent, run):
    seen = json.loads(run("status", "--json"))["newest"]
    agent.ok("write_file", path="later.txt", content="")
    assert "Changed since then: later.txt" in run("keep", "--up-to", seen)
    assert [file["path"] for file in files(run)] == ["later.txt"]


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("c2..c3", "docs/new.md moved.txt"),
        ("c3..", "logo.bin moved.txt"),
        ("..c2", "cart.py docs/new.md"),
        ("c1..c4 --only docs", "docs/new.md"),
    ],
)
def test_a_range_holds_both_of_its_ends(task, run, words, expected):
    rows = run("diff", "--stat", *words.split()).splitlines()[:-1]
    assert [row.split()[1] for row in rows] == expected.split()


def files(run, *words):
    return json.loads(run(*(words or ["status"]), "--json"))["files"]


def test_json_has_the_documented_keys(task, run, root):
    page = (PROJECT / "docs/undo.md").read_text(encoding="utf-8")
    example = json.loads(re.search(r"```json\n(.*?)```", page, re.DOTALL)[1])
    status = json.loads(run("status", "--json"))
    assert status.keys() == example.keys() and status["files"][0] == example["files"][0]
    assert (status["folder"], status["newest"]) == (str(root), "c4")
    preview = json.loads(run("undo", "c1", "--dry-run", "--json"))
    assert (preview["undoes"], preview["merged"]) == (["c1"], ["cart.py"])
    assert "restored cart.py" in json.loads(run("undo", "c1", "--json"))["message"]


def test_an_overlap_is_listed_beforehand_and_keep_leaves_the_file_out(task, run, root):
    (root / "cart.py").write_text(task.replace("line 2\n", "my two\n"))
    assert "in the same place" in files(run, "undo", "--all", "--dry-run")[0]["conflict"]
    with pytest.raises(Refusal, match="`keep PATH` leaves a file out"):
        run("undo", "--all")
    run("keep", "cart.py")
    run("undo", "--all")
    assert "my two" in (root / "cart.py").read_text() and (root / "logo.bin").exists()


def test_a_patched_file_that_cannot_move_back_is_listed_as_moved(agent, changed, run, root):
    agent.ok("patch_file", path="src/b.sql", search="two", replace="2")
    write_tree(root, {"src/a.sql": "the owner's"})
    assert "moved    src/b.sql (from src/a.sql)" in run("status", root)


def test_before_gives_a_files_bytes_as_of_the_last_keep(task, environ, capfdbinary):
    def before(name):
        history.diff(["--all", "--before", "--only", name], environ)
        return capfdbinary.readouterr().out

    assert before("cart.py") == task.replace("line 20", "mine").encode()
    assert before("logo.bin") == b"\0\xff" * 100_000
    assert before("moved.txt") == b"old\n"
    for name, problem in {"docs/new.md": "did not exist", ".env": "hidden"}.items():
        with pytest.raises(Refusal, match=problem):
            before(name)


def test_a_running_job_is_named_and_its_files_need_with_jobs(agent, run, root):
    job = support.paused_job(agent, root, "Path('made').touch(); pause()")
    assert "Still running: python3 __pycache__/go.py" in run("status", root)
    with pytest.raises(Refusal, match="Still running"):
        run("undo", "--all", root)
    support.finish(agent, root, job)
    assert "may be your own save" in run("status", root)
    with pytest.raises(Refusal, match=r"by hand: made\. --with-jobs"):
        run("undo", "--all", root)
    preview = json.loads(run("undo", "--all", "--dry-run", "--json", root))
    assert (preview["files"], preview["left"][0]["path"]) == ([], "made")
    run("undo", "--all", "--with-jobs", root)
    assert support.tree(root) == {}


def test_status_lists_commits(agent, run, root, environ):
    git(root, environ, "init", "-b", "main")
    agent.ok("write_file", path="a", content="1")
    agent.ok("run_command", command="git add a")
    agent.ok("run_command", command="git commit -m 'Add a'")
    assert re.search(r"commit on main: \w+ Add a", run("status", root))
    assert "Add a is taken back" in run("undo", "--all", "--dry-run", root)
    run("undo", "--all", root)
    assert git(root, environ, "branch") == git(root, environ, "ls-files") == ""
    assert json.loads(run("status", "--json", root))["notices"] == []


def test_log_names_the_files_of_a_change_whose_summary_does_not(agent, run, root):
    agent.ok("write_file", path="a.txt", content="1")
    agent.ok("create_directory", path="new/deep")
    support.run(agent, root, "Path('run').touch()")
    command, folder, file = run("log", root).splitlines()[1:]
    assert command.endswith("run.py: run")
    assert folder.endswith("create new/deep/") and file.endswith("create a.txt")
