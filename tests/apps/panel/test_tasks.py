"""Listing tasks, reviewing one and taking one back, in Chromium."""

from playwright.sync_api import expect

from coding_apps.panel import history
from tests import harness
from tests.apps.panel.pages import assert_no_markup_got_in, confirm, file_row, go, press, result
from tests.apps.panel.rig import HOSTILE

LINES = "".join(f"line {number}\n" for number in range(1, 31))


def test_a_task_is_listed_reviewed_and_taken_back_alone(visit, panel, agent, root):
    harness.write_tree(root, {"a.txt": LINES, "api/check.py": "raise SystemExit(3)\n"})
    page = visit(panel.link(), "tasks")
    expect(page.locator("#no-tasks")).to_be_visible()
    agent.ok("patch_file", path="a.txt", search="line 2\n", replace="first\n")
    agent.ok("write_file", path="new.txt", content="new\n")
    agent.ok("run_command", command=f'python3 check.py "{HOSTILE}"', directory="api")
    agent.ok("workspace_info")
    agent.ok("patch_file", path="a.txt", search="line 20\n", replace="second\n")
    tasks = page.locator(".task")
    expect(tasks.locator("b")).to_have_text(["1 file · a.txt", "2 files · a.txt, new.txt"])
    expect(tasks.last.locator(".task-details")).to_contain_text(f'{HOSTILE}" (in api)')
    expect(tasks.last.locator(".tag.bad")).to_contain_text("3")
    assert_no_markup_got_in(page)

    panel.do("keep", up_to=9)
    page.get_by_role("link", name="Review t1").click()
    page.reload()
    expect(file_row(page, "a.txt").locator("del, ins")).to_have_text(["line 2", "first"])
    expect(page.get_by_role("button", name="Keep")).to_have_count(0)
    press(page, "Undo new.txt")
    confirm(page, "Undo 1 file")
    expect(page.locator("#review-about")).to_contain_text("Partly undone")
    assert not (root / "new.txt").exists()
    press(page, "Undo task")
    confirm(page, "Undo 1 file")
    expect(page.locator("#undo-task")).to_be_hidden()
    assert (root / "a.txt").read_text() == LINES.replace("line 20\n", "second\n")

    go(page, "tasks")
    expect(tasks.last).to_have_class("task undone")
    press(page, "Undo t2")
    confirm(page, "Undo 1 file")
    expect(page.locator(".task.undone")).to_have_count(2)
    expect(result(page)).to_have_class("result good")
    assert (root / "a.txt").read_text() == LINES


def test_older_tasks_are_a_page_away_and_an_unknown_one_is_named(visit, panel, agent, monkeypatch):
    monkeypatch.setattr(history, "TASKS_PER_PAGE", 2)
    for name in "abc":
        agent.ok("workspace_info")
        agent.ok("write_file", path=name, content="x\n")
    page = visit(panel.link(), "tasks")
    expect(page.locator("#tasks-place")).to_have_text("t3 – t2")
    press(page, "Older")
    expect(page.locator("#tasks-place")).to_have_text("t1 – t1")
    page.goto(f"{panel.base}/#review/t9")
    expect(page.locator("#review-error")).to_contain_text("t9")
    expect(page.locator("#review-body")).to_be_hidden()


def test_a_task_that_only_committed_has_no_files(visit, panel, agent, root, environ):
    harness.write_tree(root, {"a.txt": "one\n"})
    for arguments in ("init", "config user.name A", "config user.email a@example.test", "add ."):
        harness.git(root, environ, *arguments.split())
    harness.git(root, environ, "commit", "-m", "First")
    (root / "a.txt").write_text("two\n")
    agent.ok("run_command", command='git commit -am "Second"')
    page = visit(panel.link(), "tasks")
    expect(page.locator(".task b")).to_have_text("No files")
    page.get_by_role("link", name="Review t1").click()
    expect(page.locator("#review-task li").last).to_contain_text("Secondcommit")
    expect(page.locator("#review-body")).to_be_hidden()
