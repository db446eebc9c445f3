"""Reading a review in Chromium: the tree, the diffs, Viewed, the keys, hunks and images."""

import io
import re

import pytest
from PIL import Image
from playwright.sync_api import expect

from coding_apps.panel import diffs
from tests import harness
from tests.apps.panel.pages import assert_no_markup_got_in, confirm, file_row, go, press, result
from tests.kit.journal.support import recorded

CODE = "".join(f"value_{number} = {number}\n" for number in range(1, 101))
TOP, BOTTOM = ("= 10\n", "= 'top'\n"), ("= 90\n", "= 'bottom'\n")
NAMES = ["README.md", "src/app/a.py", "src/app/b.py", "tests/c.py"]


@pytest.fixture
def change(panel, root):
    """Records these files as one command's work."""
    return lambda files: recorded(panel.control.parts, lambda: harness.write_tree(root, files))


@pytest.fixture
def page(visit, panel, root, change):
    """The review of four files with two hunks each."""
    harness.write_tree(root, dict.fromkeys(NAMES, CODE))
    change(dict.fromkeys(NAMES, CODE.replace(*TOP).replace(*BOTTOM)))
    page = visit(f"{panel.link()}&page=review")
    expect(listed(page)).to_have_text(NAMES)
    return page


def listed(page):
    return page.locator(".changed-file .fold b")


def current(page):
    return page.locator(".changed-file.current .fold b")


def keys(page, *names):
    for name in names:
        page.keyboard.press(name)


@pytest.mark.slow
def test_the_tree_and_its_filter_lead_to_files(page):
    rows = page.get_by_role("treeitem")
    expect(rows).to_have_text(["README.md", "src/app", "a.py", "b.py", "tests", "c.py"])
    rows.nth(1).click()
    expect(rows).to_have_text(["README.md", "src/app", "tests", "c.py"])
    keys(page, "ArrowRight", "ArrowDown", "ArrowDown", "Enter")
    expect(file_row(page, "src/app/b.py").locator(".fold")).to_be_focused()
    expect(file_row(page, "src/app/b.py").locator("ins").first).to_be_in_viewport()
    expect(page.get_by_role("treeitem", selected=True)).to_have_text("b.py")

    keys(page, "/")
    page.keyboard.type("PY app/a")
    expect(listed(page)).to_have_text(["src/app/a.py"])
    expect(rows).to_have_text(["src/app", "a.py"])
    keys(page, "Enter")
    expect(page.locator(".current .fold")).to_be_focused()
    page.get_by_role("searchbox").fill("(")
    expect(page.locator("#no-match")).to_be_visible()
    page.get_by_role("searchbox").fill("")
    press(page, "Collapse all")
    expect(page.locator(".diff")).to_have_count(0)
    press(page, "Expand all")
    expect(page.locator(".diff")).to_have_count(4)


@pytest.mark.slow
def test_a_diff_has_colour_marks_two_columns_and_more_context(page):
    file = file_row(page, "src/app/a.py")
    expect(file.locator("ins mark.string")).to_have_text(["'top'", "'bottom'"])
    colours = file.locator("ins, ins mark").evaluate_all(
        "all => all.map(e => getComputedStyle(e).color)"
    )
    assert len(set(colours)) == 2

    press(file, "Show 20 lines above")
    expect(file.get_by_role("button", name="Show 20 lines above")).to_be_focused()
    press(file, "Show 20 lines below")
    for count in (33, 6, 7):
        press(file, f"Show {count} unchanged lines")
        expect(file.get_by_role("button", name=f"Show {count} unchanged")).to_have_count(0)
    after = file.locator(".line:not(.removed) > :last-child")
    expect(after).to_have_text(CODE.replace(*TOP).replace(*BOTTOM).splitlines())

    def places():
        return [file.locator(tag).first.bounding_box() for tag in ("del", "ins")]

    old, new = places()
    assert old["x"] == new["x"] and old["y"] < new["y"]
    press(page, "Side by side")
    page.reload()
    old, new = places()
    assert old["x"] < new["x"] and old["y"] == new["y"]


@pytest.mark.slow
def test_long_lines_wrap_and_a_long_diff_goes_on(visit, panel, change):
    change({"a.txt": "word " * 300 + "\n", "b.txt": "line\n" * (diffs.MOST_ROWS + 5)})
    page = visit(panel.link(), "review")
    lines, spills = file_row(page, "a.txt").locator(".lines"), "e => e.scrollWidth > e.clientWidth"
    assert lines.evaluate(spills)
    press(page, "Wrap lines")
    assert not lines.evaluate(spills)
    file_row(page, "b.txt").locator(".fold").click()
    press(page, "Show more")
    expect(file_row(page, "b.txt").locator("ins")).to_have_count(diffs.MOST_ROWS + 5)


@pytest.mark.slow
def test_a_viewed_mark_lasts_comes_off_and_falls_with_a_change(page, visit, panel, change, root):
    def box(name):
        return page.get_by_role("checkbox", name=f"Viewed {name}")

    def click(name):
        with page.expect_response("**/api/viewed"):
            box(name).click()

    for name in NAMES:
        click(name)
    expect(page.locator(".diff")).to_have_count(0)
    click(NAMES[0])
    page = visit(panel.link(), "review")
    expect(page.locator("#viewed-count")).to_have_text("3 of 4 viewed")
    expect(box(NAMES[0])).not_to_be_checked()
    change({NAMES[1]: "new\n"})
    expect(box(NAMES[1])).not_to_be_checked()
    expect(file_row(page, NAMES[1]).locator("ins")).to_have_text("new")
    (root / NAMES[2]).write_text((root / NAMES[2]).read_text() + "mine\n")
    page.reload()
    expect(page.locator("#viewed-count")).to_have_text("1 of 4 viewed")


def test_the_keys_alone_review_and_no_stray_one_undoes_or_keeps(page, root, panel):
    expect(page.locator(".keys")).to_be_visible()
    expect(file_row(page, NAMES[0]).locator(".hunk")).to_have_count(2)
    keys(page, "j")
    expect(file_row(page, NAMES[0]).locator(".fold")).to_be_focused()
    keys(page, "n", "z", "Enter", "u", "Enter", "a", "Escape", "Control+a", "j", "j", "k")
    expect(current(page)).to_have_text(NAMES[1])
    expect(page.locator(".current .fold")).to_be_focused()
    expect(page.locator(":focus")).to_have_css("outline-style", "solid")
    assert (panel.control.parts.journal.mark(), len(panel.do("review")["files"])) == (1, 4)

    expect(page.locator(".current .hunk")).to_have_count(2)
    keys(page, "n", "n", "z", "Tab", "Enter")
    expect(page.locator(".current ins")).to_have_count(1)
    assert (root / NAMES[1]).read_text() == CODE.replace(*TOP)
    keys(page, "a", "Enter")
    expect(current(page)).to_have_text(NAMES[2])
    expect(page.locator(".current .fold")).to_be_focused()
    keys(page, "u")
    expect(page.locator("#undo-yes")).to_be_enabled()
    page.locator("#undo-yes").press("Enter")
    expect(listed(page)).to_have_text([NAMES[0], NAMES[3]])
    assert (root / NAMES[2]).read_text() == CODE
    keys(page, "v")
    expect(page.get_by_role("checkbox", name=f"Viewed {NAMES[3]}")).to_be_checked()
    keys(page, "e", "x")
    expect(page.locator(".diff")).to_have_count(1)


def test_a_hunk_is_undone_unless_its_file_has_changed_since_it_was_drawn(page, root):
    file, path = file_row(page, NAMES[0]), root / NAMES[0]
    file.get_by_role("button", name="Undo this part").first.click()
    expect(page.locator("#question-items li")).to_have_text(
        ["− value_10 = 10", "+ value_10 = 'top'"]
    )
    path.write_text(mine := "mine\n" + path.read_text())
    confirm(page, "Undo this part")
    expect(result(page)).to_have_class("result bad")
    assert path.read_text() == mine

    expect(file.locator(".line.added i").nth(1)).to_have_text("11")
    file.get_by_role("button", name="Undo this part").first.click()
    confirm(page, "Undo this part")
    expect(file.locator("ins")).to_have_text(["value_90 = 'bottom'"])
    assert path.read_text() == "mine\n" + CODE.replace(*BOTTOM)
    go(page, "activity")
    press(page, "Undo c2")
    confirm(page, "Undo 1 file")
    harness.until(lambda: path.read_text() == mine)


@pytest.mark.slow
def test_the_place_in_a_long_file_is_kept_when_a_hunk_is_undone(visit, panel, root, change):
    old = "".join(f"line {number}\n" for number in range(600))
    harness.write_tree(root, {"a.txt": old})
    change({"a.txt": old.replace("0\n", "0!\n"), "b.txt": "x\n" * 400})
    page = visit(panel.link(), "review")
    for left, line in ((60, "+ line 390!"), (59, "+ line 400!")):
        expect(page.locator(".current .hunk")).to_have_count(left)
        keys(page, *"n" * (40 if left == 60 else 1), "z")
        expect(page.locator("#question-items li").last).to_have_text(line)
        keys(page, "Tab", "Enter")
    expect(page.locator(".current .hunk")).to_have_count(58)
    expect(page.locator("ins", has_text="line 410!")).to_be_in_viewport()
    keys(page, "p", "z")
    expect(page.locator("#question-items li").last).to_have_text("+ line 380!")


@pytest.mark.slow
def test_the_page_of_a_long_review_follows_the_list(visit, panel, change):
    change({f"{number:03}.txt": "x\n" for number in range(101)})
    page = visit(panel.link(), "review")
    expect(listed(page)).to_have_count(100)
    expect(page.locator("#review-lines")).to_have_text("+101")
    page.get_by_role("treeitem", name="099.txt").click()
    keys(page, "j")
    expect(listed(page)).to_have_text(["100.txt"])
    page.get_by_role("searchbox").fill("txt")
    expect(page.locator("#review-place")).to_have_text("1–100 of 101")
    press(page, "Next")
    press(page, "Keep 100.txt")
    expect(page.locator("#review-pages")).to_be_hidden()
    change({"new.txt": "x\n"})
    expect(page.locator("#review-place")).to_have_text("1–100 of 101")


def png(width):
    Image.new("RGB", (width, 10)).save(data := io.BytesIO(), "PNG")
    return data.getvalue()


def test_images_are_shown_before_and_after_and_an_svg_does_not_run(visit, panel, root, change):
    script = "<script>top.document.title = 'owned'; fetch('/api/ran')</script>"
    svg = f'<svg xmlns="http://www.w3.org/2000/svg" width="5" height="6">{script}</svg>'
    harness.write_tree(root, {"a.png": png(20)})
    change({"a.png": png(30), "b.svg": svg, "c.png": b"\0no image"})
    page = visit(panel.link(), "review")
    for place in ("#page-review", "#page-activity"):
        go(page, place.removeprefix("#page-"))
        captions = page.locator(f"{place} figcaption")
        expect(captions).to_have_text(["Before20 × 10", "After30 × 10", "After5 × 6", "After"])
        expect(page.locator(f"{place} figure p")).to_have_count(1)
    assert_no_markup_got_in(page)

    assert panel.http.get(page.locator("figure img").first.get_attribute("src")).status_code == 404
    version = panel.do("review")["files"][1]["version"]
    _, url = panel.do("diff", version=version)["files"][0]["pictures"]
    with page.expect_download():
        page.evaluate("url => { location.href = url }", url)
    assert page.title() != "owned"


def test_a_hidden_image_and_a_secret_in_more_context_stay_unseen(visit, panel, root, change):
    secret = "Zq8vN3kLp0XwR7tYb2Hs"
    old = CODE.replace("= 50\n", f"= '{secret}'\n")
    harness.write_tree(root, {".env": f"API_KEY={secret}\n", "a.py": old})
    change({"a.py": old.replace(*TOP), ".ssh/key.png": png(5)})
    page = visit(panel.link(), "review")
    press(page, "Show 87 unchanged lines")
    expect(page.locator(".line", has_text="value_50")).to_contain_text("[hidden API_KEY")
    expect(file_row(page, ".ssh/key.png").locator(".note")).to_be_visible()
    assert secret not in page.locator("#page-review").text_content()
    assert page.locator("figure").count() == 0
    assert not any(file["pictures"] for file in panel.do("diff", change="c1")["files"])


def test_a_change_of_line_endings_or_encoding_is_said(visit, panel, root, change):
    harness.write_tree(root, {"a.txt": b"one\ntwo\n", "b.txt": "old\n".encode("utf-16")})
    harness.write_tree(root, {"c.txt": b"old\n"})
    change({"a.txt": b"one\r\ntwo\r\n", "b.txt": b"new\n", "c.txt": "new\n".encode("utf-8-sig")})
    page = visit(panel.link(), "review")
    said = [re.compile(r"\bLF\b.*\bCRLF\b"), re.compile("utf-16.*utf-8"), re.compile("BOM")]
    expect(page.locator(".note")).to_have_text(said)
    expect(page.locator("#page-review ins")).to_have_text(["new", "new"])


def test_a_waiting_request_is_in_sight_and_allowed_from_the_review(page, agent, panel):
    agent.refused("write_file", path=".pre-commit-config.yaml", content="repos: []\n")
    allow = page.get_by_role("button", name="Allow:")
    expect(allow).to_be_in_viewport()
    allow.click()
    expect(page.locator("#waiting-card")).to_be_hidden()
    assert len(panel.state()["allowed"]) == 1


def test_bad_requests_get_a_reason(panel, change):
    change({"a.txt": "x\n"})
    version = panel.do("review")["files"][0]["version"]
    assert panel.refused("diff", version="gone")
    assert panel.refused("diff", version=version, context=["1"])
    assert panel.refused("review", task="c1")
    assert panel.refused("undo_hunk", path="../a.txt", version=version, hunk=0)
    assert panel.refused("undo_hunk", path="a.txt", version=version, hunk=-1)
    assert panel.do("diff", version=version, pages=10**9, context=[0, -(10**30), 10**30, 7])
    (panel.control.workspace.state_dir / "viewed.json").write_text("{")
    assert panel.do("review")["files"]
