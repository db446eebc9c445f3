"""What `workspace_info` tells of earlier tasks, and what `show` gives."""

import os
import re
import time

import pytest
from inline_snapshot import snapshot

from coding_kit.base import limits
from coding_kit.commands.task_record import checks_of
from coding_kit.journal.tasks import Ran, folded
from coding_kit.overview import last_work
from coding_kit.whitelist.plan import Command
from tests.harness import git, write_tree
from tests.kit.journal.support import finish, paused_job
from tests.kit.undo.test_review import LINES, do, owner

__all__ = ["owner"]

TEST = "import pathlib\nraise SystemExit('bad' in pathlib.Path('a').read_text())\n"


def told(agent):
    """The lines between the allowed commands and the tree."""
    found = re.search(r"^Allowed commands.*?\n(.*?)^Tree:", agent.ok("workspace_info"), re.M | re.S)
    return re.sub(r"\b[0-9a-f]{7}\b", "…", found[1])


def save(root, files):
    """A file's time may lag the clock by a tick."""
    write_tree(root, files)
    for name in files:
        os.utime(root / name, (time.time(),) * 2)


def test_a_new_conversation_learns_what_was_done_what_fails_and_what_changed(
    connect, root, environ
):
    write_tree(root, {"a": "good\n", "b": "b\n", "check.py": TEST})
    git(root, environ, "init", "-b", "main")
    agent = connect("--sandbox", "off")
    assert told(agent) == ""
    do(agent, "write first")
    agent.ok("run_command", command="git add first", then=["git commit -m Start"])
    agent.ok("workspace_info")
    do(agent, "write second, write third, write same")
    agent.ok("patch_file", path="a", search="good", replace="bad")
    agent.ok("run_command", command="python3 check.py")
    later = connect("--sandbox", "off")
    assert told(later) == snapshot("""\
Last tasks:
  t2 (mcp, just now): second, third, same, a
  t1 (mcp, just now): first; commit … Start
Last failed check, just now: python3 check.py: exit code 1
""")

    (root / "third").unlink()
    save(root, {"same": "new same\n", "a": "mended\n", "mine": ""})
    dated = {**environ, "GIT_COMMITTER_DATE": f"@{int(time.time()) + 5} +0000"}
    git(root, environ, "add", "b")
    git(root, dated, "commit", "-m", "By hand")
    later.ok("run_command", command="python3 check.py")
    assert told(later) == snapshot("""\
Last tasks:
  t2 (mcp, just now): second, third, same, a
  t1 (mcp, just now): first; commit … Start
Since then the owner, or another program, changed mine, a; deleted third; committed … By hand
""")


def test_what_the_owner_saved_while_a_job_ran_is_not_told_as_the_tasks_work(agent, root):
    do(agent, "write app, write page")
    job = paused_job(agent, root, "pause()")
    save(root, {"page": "mine", "notes": "mine"})
    finish(agent, root, job)
    assert told(agent) == snapshot("""\
Last tasks:
  t1 (mcp, just now): app, page; perhaps saved by the owner: notes
Since then the owner, or another program, changed notes, page
""")


def test_what_the_owner_undid_in_the_middle_of_a_task_has_not_gone_since(agent, owner):
    do(agent, "write tried")
    owner("undo")
    do(agent, "write kept")
    assert told(agent) == snapshot("Last tasks:\n  t1 (mcp, just now, partly undone): kept\n")


def test_a_check_that_fails_is_told_even_if_its_task_changed_nothing(connect, root):
    others = "other.py", "latest.py", "checkout.py", "analyze_sales.py"
    write_tree(root, {"a": "bad", "check.py": TEST, **dict.fromkeys(others, "exit(1)")})
    agent = connect("--sandbox", "off")
    for script in ("check.py", *others):
        agent.ok("run_command", command=f"python3 {script}")
    assert told(agent) == snapshot("Last failed check, just now: python3 check.py: exit code 1\n")


@pytest.mark.parametrize(
    ("failed", "passed", "is_settled"),
    [
        ("pytest -q", "pytest -x", True),
        ("pytest tests/a.py::test_b", "python -m pytest -q", True),
        ("pytest tests/a.py::test_b", "pytest ./tests/", True),
        ("pytest -k cart", "pytest -k cart -v", True),
        ("pytest a.py", "pytest a.py b.py", True),
        ("pytest a.py b.py", "pytest a.py", False),
        ("pytest", "pytest tests/a.py", False),
        ("pytest", "pytest -k cart", False),
        ("pytest", "pytest -kcart", False),
        ("pytest", "pytest --version", False),
        ("pytest", "mypy", False),
    ],
)
def test_a_check_has_passed_since_only_if_as_much_was_checked(failed, passed, is_settled, root):
    def ran(line):
        argv = line.split()
        task = ["mypy" if "mypy" in argv else "pytest"]
        return Ran(0, line, ".", 0, checks=checks_of(Command(argv, root, task=task)))

    assert ran(passed).covers(ran(failed)) == is_settled


def test_in_a_large_project_git_names_what_the_owner_changed(connect, root, environ, monkeypatch):
    write_tree(root, dict.fromkeys("abcdef", ""))
    for words in (["init"], ["add", "."], ["commit", "-m", "Start"]):
        git(root, environ, *words)
    monkeypatch.setattr(last_work, "_FEW_FILES", 5)
    agent = connect("--sandbox", "off")
    do(agent, "append a")
    save(root, {"f": "mine", "new/deep/file": "mine", "a": ""})
    assert told(agent) == snapshot("""\
Last tasks:
  t1 (mcp, just now): a
Since then the owner, or another program, changed a, new/deep/file, f
""")


def test_show_gives_the_commands_and_diff_of_a_task_or_a_change(connect, root):
    write_tree(root, {"a": LINES, "make.py": "open('made', 'wb').write(b'x\\n'); exit(2)"})
    agent = connect("--sandbox", "off")
    agent.ok("patch_file", path="a", search="line 2\n", replace="two\n")
    agent.ok("run_command", command="python3 make.py")
    assert agent.ok("workspace_info", show="t1") == snapshot("""\
t1 (mcp, just now)
Changes:
  c1 patch a
  c2 run python3 make.py
Commands:
  python3 make.py: exit code 2
--- a/a
+++ b/a
@@ -1,5 +1,5 @@
 line 1
-line 2
+two
 line 3
 line 4
 line 5
--- /dev/null
+++ b/made
@@ -0,0 +1,1 @@
+x\
""")
    assert agent.ok("workspace_info", show="c2") == snapshot("""\
c2 run python3 make.py (t1, just now)
python3 make.py: exit code 2
--- /dev/null
+++ b/made
@@ -0,0 +1,1 @@
+x\
""")
    agent.refused_as("task.not_found", "workspace_info", show="t2")
    agent.refused_as("task.not_an_id", "workspace_info", show="everything")
    assert agent.refused("workspace_info", show="t1 ../outside")


def test_show_is_cut_by_whole_files_and_says_how_to_get_the_rest(agent):
    huge = "".join(f"row {number}\n" for number in range(9_000))
    files = [{"path": "a lock", "content": huge}, {"path": "b", "content": "small\n"}]
    agent.ok("write_file", files=files)
    assert agent.ok("workspace_info", show="t1") == snapshot("""\
t1 (mcp, just now)
Changes:
  c1 create a lock, b
--- /dev/null
+++ b/b
@@ -0,0 +1,1 @@
+small
[Not shown: a lock. show="t1 PATH" gives one file or folder.]\
""")
    one = agent.ok("workspace_info", show="t1 a lock")
    assert len(one) < limits.COMMAND_REPLY_CHARS + 200
    assert one.count("\n+row") + int(re.search(r"\[([\d,]+) ", one)[1].replace(",", "")) == 9_000


def test_many_files_of_a_folder_and_deleted_ones_take_few_words(agent, root):
    write_tree(root, {f"old/{number}": LINES for number in range(9)})
    do(agent, "rmtree old, write a")
    assert agent.ok("workspace_info", show="t1") == snapshot("""\
t1 (mcp, just now)
Changes:
  c1 delete old/
  c2 create a
Deleted old/ (9 files)
--- /dev/null
+++ b/a
@@ -0,0 +1,1 @@
+new a\
""")
    assert agent.ok("workspace_info", show="t1 old/3").count("\n-line") == 20
    assert told(agent) == snapshot("""\
Last tasks:
  t1 (mcp, just now): old/ (9 files), a
""")


def test_a_deep_tree_of_small_folders_hides_no_other_file():
    names = [f"web/locale/{n}/messages.po" for n in range(30)]
    assert folded([*names, "web/app.py"]) == ["web/locale/ (30 files)", "web/app.py"]


def test_show_keeps_to_the_guard_and_the_masks(connect, root):
    body = [os.urandom(32).hex() for _ in range(20)]
    key = "\n".join(["-----BEGIN " + "PRIVATE KEY-----", *body, "-----END " + "PRIVATE KEY-----"])
    source = (
        "import os, pathlib\n"
        "for name in ('.env', 'private/plan', 'private/moved', 'later.txt'):\n"
        "    pathlib.Path(name).write_text('CANARY=' + name)\n"
        "file = pathlib.Path('fixture.txt')\n"
        f"file.write_text(file.read_text().replace({body[10]!r}, {body[10][::-1]!r}))\n"
    )
    write_tree(root, {"fixture.txt": key, "run.py": source, "private/plan": "CANARY"})
    agent = connect("--sandbox", "off")
    agent.ok("run_command", command="python3 run.py")
    do(agent, "move private/moved public")
    write_tree(root, {".aiexclude": "private/\n"})
    later = connect("--sandbox", "off", config='hide = ["later.txt"]')
    for id in ("t1", "c1", "t1 fixture.txt"):
        shown = later.ok("workspace_info", show=id).replace("CANARY=private/moved", "")
        assert "CANARY" not in shown and not any(line in shown for line in body)
        assert "fixture.txt" in shown and "private/plan" not in shown
    assert "private/" not in told(later)
    later.refused_as("search.withheld", "workspace_info", show="t1 private/plan")
