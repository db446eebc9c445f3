"""Reviewing, keeping and undoing a whole task, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from tests import harness
from tests.apps.panel.pages import (
    assert_no_markup_got_in,
    confirm,
    file_row,
    go,
    press,
    result,
    undo_as_shown,
)
from tests.apps.panel.rig import HOSTILE
from tests.command_support import job_in
from tests.harness import until
from tests.kit.journal.support import finish, paused_job

LINES = "".join(f"line {number}\n" for number in range(1, 61))
PHONE = {"width": 320, "height": 640}
JOB = (
    "import os, time\nopen('generated.txt', 'w').write('x')\n"
    "while not os.path.exists('mine.txt'):\n    time.sleep(0.02)\n"
)


def tree(root):
    return {p.relative_to(root).as_posix(): p.read_bytes() for p in root.rglob("*") if p.is_file()}


@pytest.fixture
def task(agent, root):
    """Seven changes to five files. Gives the files as they were before."""
    harness.write_tree(
        root, {"a.txt": LINES, "b.txt": LINES, "old.txt": "old\n", "from.txt": "f\n"}
    )
    before = tree(root)
    agent.ok("patch_file", path="a.txt", search="line 2\n", replace="draft\n")
    agent.ok("patch_file", path="a.txt", search="draft", replace="final")
    agent.ok("patch_file", path="b.txt", search="line 2\n", replace="second\n")
    agent.ok("write_file", path="pkg/new.py", content="def broken(:\n")
    agent.ok("delete_file", path="old.txt")
    agent.ok("move_or_rename_file", source="from.txt", destination="to.txt")
    agent.ok("patch_file", path="to.txt", search="f", replace="t")
    return before


def test_a_change_in_two_folders_is_shown_and_undone(visit, panel, root, agent, environ):
    api = root.parent / "api"
    harness.write_tree(api, {"a.txt": "old\n"})
    harness.write_config(environ, f"grants.folders = ['{api}']")
    agent.ok("write_file", files=[{"path": n, "content": "new\n"} for n in ("../api/a.txt", "b")])
    page = visit(panel.link(), "review")
    expect(file_row(page, "../api/a.txt").locator("del, ins")).to_have_text(["old", "new"])
    press(page, "Undo all")
    confirm(page, "Undo 2 files")
    expect(result(page)).to_contain_text("2 files were undone")
    assert (tree(root), tree(api)) == ({}, {"a.txt": b"old\n"})


def test_each_file_shows_its_net_diff_and_is_kept_or_undone(visit, panel, root, task, agent):
    page = visit(panel.link(), "review")
    expect(page.locator("#review-head h2")).to_have_text("5 files changed +4−4")
    expect(page.locator("#review-count")).to_have_text("5")
    expect(page.locator(".changed-file .fold .tag")).to_have_text(
        ["Changed", "Changed", "Deleted", "New", "Moved"]
    )
    expect(file_row(page, "a.txt").locator("del, ins")).to_have_text(["line 2", "final"])
    expect(page.locator("#review-notices")).to_contain_text("pkg/new.py: New syntax error")

    press(page, "Keep a.txt")
    expect(file_row(page, "a.txt")).to_have_count(0)
    press(page, "Undo old.txt")
    expect(page.locator("#undo-files li")).to_have_text(["old.txtWill be brought back"])
    confirm(page, "Undo 1 file")
    expect(page.locator("#review-title")).to_have_text("3 files changed")

    (root / "b.txt").write_text((root / "b.txt").read_text().replace("line 55", "the owner's"))
    press(page, "Undo all")
    expect(page.locator("#undo-files small")).to_have_text(
        [re.compile("later edits will stay"), "Will be removed", "Will move back to from.txt"]
    )
    confirm(page, "Undo 3 files")
    expect(result(page)).to_contain_text("3 files were undone")
    expect(page.locator(".changed-file")).to_have_count(0)
    assert tree(root) == task | {
        "a.txt": LINES.replace("line 2\n", "final\n").encode(),
        "b.txt": LINES.replace("line 55", "the owner's").encode(),
    }
    assert not (root / "pkg").exists()

    go(page, "activity")
    expect(page.locator(".result")).to_have_count(1)
    press(result(page), "Dismiss")
    expect(page.locator(".result")).to_have_count(0)


def test_keep_all_marks_only_what_was_on_screen(visit, panel, root, task, agent):
    page = visit(panel.link(), "review")
    press(page, "Keep all")
    agent.ok("write_file", path="late.txt", content="unseen\n")
    files = tree(root)
    confirm(page, "Keep all")
    expect(result(page)).to_contain_text("Kept the changes to 5 files")
    expect(page.locator(".changed-file b")).to_have_text(["late.txt"])
    expect(page.locator("#review-notices-card")).to_be_hidden()
    press(page, "Keep late.txt")
    expect(page.locator("#reviewed")).to_be_visible()
    assert tree(root) == files


def test_a_file_in_conflict_is_named_beforehand_and_the_rest_is_undone(visit, panel, root, task):
    (root / "a.txt").write_text(mine := LINES.replace("line 2\n", "the owner's\n"))
    page = visit(panel.link(), "review")
    expect(file_row(page, "a.txt")).to_contain_text("in the same place (line 2)")
    press(page, "Undo all")
    expect(page.get_by_role("checkbox", name=re.compile("^a.txt"))).to_be_disabled()
    confirm(page, "Undo 4 files")
    expect(result(page)).to_contain_text("4 files were undone. 1 was not.")
    expect(result(page)).to_have_class("result warn")
    assert tree(root) == task | {"a.txt": mine.encode()}


def test_an_undo_does_no_more_than_its_dialog_listed(visit, panel, root, task, agent):
    page = visit(panel.link(), "review")
    press(page, "Undo all")
    expect(page.locator("#undo-yes")).to_have_text("Undo 5 files")
    agent.ok("write_file", path="late.txt", content="unseen\n")
    files = tree(root)
    undo_as_shown(page)
    expect(result(page)).to_contain_text("so nothing was undone")
    assert tree(root) == files


def test_forty_changes_can_all_be_seen_and_undone(visit, panel, agent, root):
    for number in range(1, 41):
        agent.ok("write_file", path=f"{number}.txt", content="x\n")
    page = visit(panel.link(), "activity")
    expect(page.locator("#history-place")).to_have_text("c40 – c11")
    press(page, "Older")
    expect(page.locator("#history-place")).to_have_text("c10 – c1")
    expect(page.locator("#older")).to_be_disabled()
    press(page, "Undo c1")
    page.get_by_label("Also undo every later change").check()
    expect(page.locator("#undo-files li")).to_have_count(40)
    confirm(page, "Undo 40 files")
    expect(page.locator(".change.undone")).to_have_count(10)
    assert tree(root) == {}
    press(page, "Newer")
    expect(page.locator("#history-place")).to_have_text("c41 – c12")


def test_a_file_saved_during_a_job_is_listed_with_a_warning_and_left_out(visit, panel, agent, root):
    harness.write_tree(root, {"job.py": JOB})
    agent.ok("run_command", command="python3 job.py", background=True)
    until((root / "generated.txt").exists)
    page = visit(panel.link(), "review")
    expect(page.locator("#review-notices")).to_contain_text("Still running: python3 job.py")
    (root / "mine.txt").write_text("the owner's\n")
    expect(page.locator(".changed-file")).to_have_count(2)
    go(page, "activity")
    press(page, "Undo c1")
    expect(page.locator("#undo-warning")).to_contain_text("files that you saved yourself")
    expect(page.locator("#undo-files small")).to_have_text(["Will be removed"] * 2)
    page.get_by_role("checkbox", name="mine.txt").uncheck()
    confirm(page, "Undo 1 file")
    expect(result(page)).to_contain_text("mine.txt — Left as it is")
    assert tree(root).keys() == {"job.py", "mine.txt"}


@pytest.mark.parametrize("tick", ["", "mine.txt", "Also undo the 2 files"])
def test_undo_all_leaves_what_changed_during_a_job_unless_it_is_ticked(
    visit, panel, agent, root, tick
):
    harness.write_tree(root, {"job.py": JOB})
    agent.ok("write_file", path="app.py", content="1\n")
    job = job_in(agent.ok("run_command", command="python3 job.py", background=True))
    (root / "mine.txt").write_text("the owner's\n")
    agent.ok("wait_command", job=job)
    page = visit(panel.link(), "review")
    expect(file_row(page, "mine.txt")).to_contain_text("may be your own save")
    press(page, "Undo all")
    expect(page.locator("#undo-files small")).to_have_text(
        [*[re.compile("Left as it is, since")] * 2, "Will be removed"]
    )
    if tick:
        page.get_by_role("dialog").get_by_label(tick).click()
    left = {"": {"generated.txt", "mine.txt"}, "mine.txt": {"generated.txt"}}.get(tick, set())
    confirm(page, f"Undo {3 - len(left)} file{'s' * bool(tick)}")
    expect(result(page)).to_contain_text("undone")
    assert tree(root).keys() == {"job.py", *left}


def test_what_a_command_destroyed_is_shown_though_no_file_was_recorded(visit, panel, agent, root):
    harness.write_tree(
        root,
        {
            ".venv/pyvenv.cfg": "home = /usr/bin\n",
            ".gitignore": ".venv\n",
            "clean.js": "require('fs').rmSync('.venv', {recursive: true})",
        },
    )
    harness.need("node")
    reply = agent.ok("run_command", command="node clean.js")
    page = visit(panel.link(), "review")
    expect(page.locator("#review-notices .grow")).to_contain_text("Removed or moved .venv/")
    assert page.locator("#review-notices .grow").inner_text() in reply
    go(page, "activity")
    expect(page.locator(".change .remark")).to_contain_text("Removed or moved .venv/")
    expect(page.get_by_role("button", name="Undo c1")).to_have_count(0)


def test_names_stay_text_and_a_hidden_file_keeps_its_secret(visit, panel, agent, root):
    agent.ok("write_file", path=HOSTILE, content=HOSTILE)
    harness.write_tree(root, {"make.py": "open('deploy.pem', 'w').write('SECRET' + '-VALUE')"})
    agent.ok("run_command", command="python3 make.py")
    page = visit(panel.link(), "review")
    expect(file_row(page, HOSTILE).locator("ins")).to_have_text(HOSTILE)
    expect(page.locator("[aria-busy=true]")).to_have_count(0)
    assert "SECRET-VALUE" not in page.content()
    press(page, f"Undo {HOSTILE}")
    confirm(page, "Undo 1 file")
    expect(result(page)).to_contain_text(f"{HOSTILE} — Removed")
    assert_no_markup_got_in(page)


def test_on_a_chinese_phone_nothing_is_english_or_cut(visit, panel, root, task, agent):
    long = "目录/" + "很长的文件名" * 12 + ".txt"
    agent.ok("write_file", path=long, content="一\n")
    agent.refused("read_file", path="../外面")
    (root / "a.txt").write_text(LINES.replace("line 2\n", "mine\n"))
    page = visit(panel.link(), "review", locale="zh-CN", viewport=PHONE, color_scheme="dark")

    def check(selector):
        expect(page.locator("[aria-busy=true]")).to_have_count(0)
        texts = page.locator(selector).all_inner_texts()
        assert texts
        # Python's own words for the syntax error stay as they are.
        assert not re.search("[a-z]{2,} [a-z]{2,}", "|".join(texts).replace("invalid syntax", ""))
        cut = "all => all.filter(each => each.scrollWidth > each.clientWidth + 1).length"
        assert page.locator("html, dialog, .scrolling, .row b, .result").evaluate_all(cut) == 0

    expect(file_row(page, "a.txt")).to_contain_text("同一位置（第 2 行）")
    expect(file_row(page, long)).to_be_visible()
    check("#page-review :is(.row, .remark, .note, .hero)")
    press(page, "全部撤销")
    expect(page.locator("#undo-yes")).to_be_in_viewport(ratio=1)
    check("#undo")
    confirm(page, "撤销 5 个文件")
    result(page).locator("summary").click()
    check(".result")
    go(page, "activity")
    expect(page.locator(".reason")).to_contain_text("../外面 在工作区之外")
    check("#page-activity :is(.row, .remark, .note)")
    go(page, "workspace")
    press(page, "更换文件夹")
    press(page, "主文件夹")
    expect(page.locator("#picker-path")).to_have_value(re.compile("home$"))
    press(page, "使用此文件夹")
    expect(page.locator("#picker-error")).to_contain_text("是整个磁盘或主文件夹。请选择")


def test_the_default_ticks_bring_back_a_save_that_was_renamed(visit, panel, agent, root):
    job = paused_job(agent, root, "pause()")
    (root / "mine.txt").write_text("the owner's\n")
    finish(agent, root, job)
    agent.ok("copy_file", source="mine.txt", destination="renamed.txt")
    agent.ok("delete_file", path="mine.txt")
    page = visit(panel.link(), "review")
    expect(page.locator(".changed-file")).to_have_count(2)
    press(page, "Undo all")
    confirm(page, "Undo 2 files")
    expect(result(page)).to_contain_text("undone")
    assert [path.name for path in root.glob("*.txt")] == ["mine.txt"]
