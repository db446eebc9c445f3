"""A commit is taken back from the page, in Chromium."""

import pytest
from playwright.sync_api import expect

from tests import harness
from tests.apps.panel.pages import confirm, press, result


@pytest.fixture(autouse=True)
def repository(root, environ):
    harness.write_tree(root, {"a.txt": "one\n"})
    for arguments in ("init", "config user.name A", "config user.email a@example.test", "add ."):
        harness.git(root, environ, *arguments.split())
    harness.git(root, environ, "commit", "-m", "First")


def test_the_commit_that_goes_back_is_in_sight_however_many_files_do(visit, panel, agent):
    files = [{"path": f"{number}.txt", "content": "x\n"} for number in range(40)]
    agent.ok("write_file", files=files)
    agent.ok("run_command", command="git add -A", then=["git commit -m Second"])
    page = visit(panel.link(), "tasks")
    press(page, "Undo t1")
    expect(page.locator("#undo-files li")).to_have_count(40)
    expect(page.locator("#undo-git", has_text="Second")).to_be_in_viewport(ratio=1)


def test_undo_all_takes_back_a_commit_that_changed_no_file(visit, panel, agent, root, environ):
    (root / "a.txt").write_text("two\n")
    agent.ok("run_command", command='git commit -am "Second"')
    page = visit(panel.link(), "review")
    press(page, "Undo all")
    expect(page.locator("#undo-git")).to_contain_text("Second")
    expect(page.locator("#undo-stays")).to_be_hidden()
    confirm(page, "Undo")
    expect(result(page)).to_have_class("result good")
    assert harness.git(root, environ, "log", "--format=%s") == "First\n"
    assert (root / "a.txt").read_text() == "two\n"
