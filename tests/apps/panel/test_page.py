"""The frame, and the Workspace, Activity and Connection pages, in Chromium."""

import json
import re
from pathlib import Path
from urllib.parse import quote, urlencode

import pytest
from playwright.sync_api import expect

from coding_apps.panel.browser import write_link_page
from coding_apps.panel.page_words import PAGE
from coding_apps.panel.preferences import Preferences
from tests import harness
from tests.apps.panel import rig
from tests.apps.panel.pages import (
    assert_no_markup_got_in,
    confirm,
    go,
    press,
    result,
    undo_as_shown,
)
from tests.apps.panel.rig import HOSTILE
from tests.apps.remote.oauth_client import WebApp, query_of
from tests.harness import posix_only, until

PAGES = ("workspace", "review", "tasks", "activity", "connection")


def test_the_door_lets_one_browser_in_and_the_page_loads_nothing_from_outside(
    visit, root, environ, tmp_path
):
    link_page = Path(environ["MCP_STATE_DIR"], "open-panel.html")
    with rig.panel_process([root], environ, tmp_path / "log") as panel:
        used_link = re.search('href="(.*?)"', link_page.read_text())[1]
        other = visit(panel.base)
        expect(other.locator("#curtain h1")).to_have_text("Open the panel from your terminal")
        other.goto(panel.link())
        expect(other.locator("#folder-name")).to_have_text("project")
        assert other.url == f"{panel.base}/#workspace"
        loaded = other.evaluate("performance.getEntriesByType('resource').map(e => e.name)")
        assert {url.split("/")[2] for url in loaded} == {f"127.0.0.1:{panel.port}"}

        page = visit(write_link_page(link_page.parent, panel.link()).as_uri(), "connection")
        expect(visit(used_link).locator("#curtain")).to_be_visible()
        press(page, "Pause")
        expect(page.locator("#access")).to_have_text("Paused")
        press(page, "Quit")
        page.get_by_label("Resume for other servers first").check()
        confirm(page, "Quit")
        expect(page.locator("#curtain h1")).to_have_text("The panel has quit")
        assert panel.process.wait(30) == 0
        expect(other.locator("#curtain h1")).to_have_text("The panel does not answer")
    assert not harness.open_parts(root, environ).activity.paused


@posix_only
def test_a_folder_is_chosen_by_browsing(visit, panel, tmp_path):
    (tmp_path / "code" / HOSTILE / ".git").mkdir(parents=True)
    page, old_id = visit(panel.link()), panel.workspace_id
    press(page, "Change folder")
    expect(page.locator("#picker-list")).to_have_text("No folders inside this one.")
    press(page, "Home folder")
    expect(page.get_by_label("Folder path")).to_have_value(str(tmp_path / "home"))
    press(page, "Use this folder")
    expect(page.locator("#picker-error")).to_contain_text("the home folder")
    press(page, "Parent folder")
    press(page, "code")
    press(page, f"{HOSTILE} git")
    expect(page.get_by_label("Folder path")).to_have_value(str(tmp_path / "code" / HOSTILE))
    press(page, "Use this folder")
    expect(page.locator("#folder-name")).to_have_text(HOSTILE)
    expect(page.locator("#paused")).to_contain_text("because the folder changed")
    expect(page.locator("#fact-id")).not_to_have_text(old_id)
    assert_no_markup_got_in(page)

    page.goto(f"{panel.link()}&folder={quote(str(tmp_path / 'code'))}")
    expect(page.locator("#picker-list")).to_contain_text(HOSTILE)


@posix_only
def test_a_folder_that_was_renamed_is_reported_and_found_again(visit, panel, root):
    page = visit(panel.link())
    with panel.agent() as agent:
        agent.ok("list_files")
    expect(page.locator("#step-called")).to_have_class("done")
    root.rename(root.with_name("renamed"))
    expect(page.locator("#missing")).to_be_visible()
    expect(page.locator("#step-called")).to_have_class("failed")
    expect(page.locator("#step-called span")).to_have_css("background-color", "rgb(212, 42, 64)")
    press(page, "Change folder")
    press(page, "renamed")
    expect(page.get_by_label("Folder path")).to_have_value(str(root.with_name("renamed")))
    press(page, "Use this folder")
    expect(page.locator("#missing")).to_be_hidden()


def test_permission_pause_and_progress_follow_the_server(visit, panel):
    page = visit(panel.link())
    expect(page.locator("#step-reached b")).to_have_text("Not reached yet")
    with panel.agent() as agent:
        agent.refused("read_file", path="missing")
        expect(page.locator("#step-reached b")).to_have_text("Reachable")
        expect(page.locator("#step-called b")).to_have_text("No successful tool call yet")
        agent.ok("list_files")
        expect(page.locator("#step-called")).to_contain_text("has succeededlist_files")

        page.get_by_role("radio", name="Read only").click()
        expect(page.locator("#paused")).to_contain_text("because the permission changed")
        assert "paused" in agent.refused("list_files")
        press(page, "Resume")
        expect(page.locator("#access")).to_have_text("Read only")
        made = agent.refused("create_directory", path="d", workspace_id=panel.workspace_id)
        assert "read only" in made
        place = page.locator("#pause").bounding_box()
        press(page, "Pause")
        expect(page.locator("#resume")).to_be_visible()
        # The second half of a double click, which now lands on Resume.
        page.mouse.move(place["x"] + place["width"] / 2, place["y"] + place["height"] / 2)
        page.mouse.down(click_count=2)
        page.mouse.up(click_count=2)
        go(page, "activity")
        expect(page.locator("#paused")).to_contain_text("You paused this folder")
        assert "paused" in agent.refused("list_files")


def test_lowering_the_permission_asks_before_it_ends_a_job(visit, panel, root, connect):
    harness.write_tree(root, {"sleeper.py": rig.SLEEPER})
    with panel.agent() as agent:
        job = {"command": "python3 sleeper.py", "workspace_id": panel.workspace_id}
        agent.ok("run_command", background=True, **job)
    page = visit(panel.link())
    expect(page.locator("#job-count")).to_have_text("1")
    page.get_by_role("radio", name="Read only").click()
    confirm(page, "Cancel")
    expect(page.get_by_role("radio", name="Edit and run")).to_be_checked()
    assert panel.state()["jobs"]
    page.get_by_role("radio", name="Read only").click()
    confirm(page, "End jobs")
    expect(page.locator("#job-count")).to_be_hidden()
    press(page, "Pause every server")
    expect(page.locator("#paused")).to_contain_text("You paused this folder")
    assert "paused" in connect().refused("list_files")


def test_flags_and_the_environment_disable_what_the_page_cannot_change(visit, start, environ):
    environ["MCP_ACCESS_KEY"] = "key-from-the-environment"
    page = visit(start("--read-only").link())
    expect(page.get_by_role("radio", name="Read only")).to_be_checked()
    expect(page.get_by_role("radio", name="Ruled out", disabled=True)).to_have_count(2)
    go(page, "connection")
    expect(page.get_by_role("button", name="Rotate key")).to_be_disabled()


@posix_only
def test_a_stdio_servers_calls_changes_and_jobs_are_live_and_stay_text(visit, panel, root, connect):
    name, script = f"{HOSTILE}.html", "<script>document.title='owned'</script>"
    harness.write_tree(root, {name: "<p>old</p>\nsame\n", "sleeper.py": rig.SLEEPER})
    page, agent = visit(panel.link(), "activity"), connect(over="stdio")
    agent.ok("patch_file", path=name, search="<p>old</p>", replace=script)
    agent.refused("read_file", path="../outside")
    calls = page.locator("#calls li")
    expect(calls).to_have_text(
        [re.compile(r"read_filestdio\.\./outsideRefused\d\d:\d\d"), re.compile("patch_file.*OK")]
    )
    expect(calls.last).to_contain_text(name)
    assert "script" not in page.locator("#calls").inner_text()
    page.get_by_label("Refused only").check()
    expect(calls).to_have_count(1)

    change = page.locator(".change")
    expect(change.locator(".file header")).to_have_text(f"{name}+1−1")
    expect(change.locator("del")).to_have_text("<p>old</p>")
    expect(change.locator("ins")).to_have_text(script)
    expect(change.locator("ins .name").first).to_have_text("script")
    colours = change.locator(".line").evaluate_all(
        "rows => rows.map(row => getComputedStyle(row).backgroundColor)"
    )
    assert len(set(colours)) == 3
    assert_no_markup_got_in(page)
    press(page, "Undo c1")
    confirm(page, "Undo 1 file")
    expect(change.last).to_contain_text("Undone")
    assert (root / name).read_text() == "<p>old</p>\nsame\n"

    agent.ok("run_command", command="python3 sleeper.py", background=True)
    expect(page.locator("#jobs")).to_contain_text("python3 sleeper.py")
    press(page, "Stop j1")
    assert "stopped by the owner" in agent.ok("wait_command", job="j1")
    expect(page.locator("#jobs li")).to_have_count(0)
    press(page, "Pause")
    expect(page.locator("#access")).to_have_text("Paused")
    assert "paused" in agent.refused("list_files")


def test_an_undo_loses_no_later_work_and_stays_with_its_folder(visit, panel, agent, root, tmp_path):
    for content in ("one\n", "two\n"):
        agent.ok("write_file", path="a.txt", content=content)
    page = visit(panel.link(), "activity")
    press(page, "Undo c1")
    expect(page.locator("#undo-files")).to_contain_text("Cannot be undone. a.txt has been changed")
    expect(page.locator("#undo-yes")).to_be_disabled()
    page.get_by_label("Also undo every later change").check()
    expect(page.locator("#undo-files")).to_contain_text("Will be removed")
    assert (root / "a.txt").read_text() == "two\n"
    undo_as_shown(page)
    expect(result(page)).to_contain_text("1 file was undone")
    assert not (root / "a.txt").exists()

    press(page, "Undo c3")
    expect(page.get_by_role("dialog")).to_be_visible()
    (other := tmp_path / "other").mkdir()
    panel.do("folder", path=str(other))
    expect(page.get_by_role("dialog")).to_be_hidden()


def test_a_tunnel_is_set_up_and_its_url_copied_counted_and_rotated(visit, panel, ngrok):
    page = visit(panel.link(), "connection", permissions=["clipboard-read", "clipboard-write"])
    expect(page.locator("#url")).to_have_text(f"{panel.local}/mcp")
    ngrok.service.failures.append(ValueError("failed to connect session", HOSTILE, "ERR_NGROK_1"))
    page.get_by_label("Authtoken").fill(ngrok.TOKEN)
    page.get_by_label("Domain").fill("mine.tunnel.test")
    press(page, "Start tunnel")
    expect(page.locator("#tunnel-state")).to_have_text("Failed")
    expect(page.locator("#problems")).to_contain_text(HOSTILE)
    assert_no_markup_got_in(page)
    expect(page.locator("#token-place")).to_have_text("Saved in a file that only you can read.")
    expect(page.get_by_label("Authtoken")).to_have_value("")
    press(page, "Start tunnel")
    expect(page.locator("#tunnel-state")).to_have_text("Connected")
    expect(page.locator("#paused")).to_contain_text("opened to other machines")

    expect(page.locator("#url")).to_have_text(f"https://mine.tunnel.test/{'•' * 16}/mcp")
    press(page, "Copy")
    expect(page.locator(".toast")).to_have_text("Copied")
    copied = page.evaluate("navigator.clipboard.readText()")
    press(page, "Show the key")
    expect(page.locator("#url")).to_have_text(copied)
    here = copied.replace("https://mine.tunnel.test", panel.local)
    answer = panel.http.post(here, json=rig.PING).raise_for_status()
    expect(page.locator("#requests")).to_have_text("1")
    expect(page.locator("#bytes-in")).to_have_text(f"{len(answer.request.content)} B")
    expect(page.locator("#bytes-out")).to_have_text(f"{len(answer.content)} B")

    press(page, "Rotate key")
    confirm(page, "Rotate key")
    expect(page.locator("#url")).not_to_have_text(copied)
    assert panel.http.post(here, json=rig.PING).status_code == 401
    expect(page.locator("#turned-away")).to_have_text("1")
    page.get_by_label("Connect when the panel starts").click()
    page.get_by_label("Start paused and read-only").click()
    press(page, "Stop tunnel")
    expect(page.locator("#tunnel-state")).to_have_text("Off")
    press(page, "Forget it")
    expect(page.locator("#token-place")).to_have_text("From dashboard.ngrok.com.")
    page.get_by_role("radio", name="Cloudflare").click()
    expect(page.get_by_label("Authtoken")).to_be_hidden()
    saved = panel.state()["tunnel"]
    assert (saved["connect_at_start"], saved["start_safe"]) == (True, False)


@pytest.mark.parametrize("has_key", [False, True])
def test_rotating_the_key_with_no_tunnel_says_what_becomes_of_the_url(visit, panel, has_key):
    if has_key:
        panel.control.http_guard.lock()
    page, url = visit(panel.link(), "connection"), panel.url
    words = json.loads((PAGE / "en.json").read_bytes())
    press(page, "Rotate key")
    said = page.locator("#question-text")
    expect(said).to_have_text(words["rotateText" if has_key else "rotateUnusedText"])
    confirm(page, "Rotate key")
    expect(result(page)).to_have_text(words["rotated"])
    assert (panel.url != url) == has_key
    assert "tunnel" not in said.text_content()
    assert not has_key or "tunnel" not in page.locator("#url-help").inner_text()


@posix_only
def test_a_tunnel_asks_about_jobs_and_offers_no_url_while_it_is_down(
    visit, panel, cloudflared, root
):
    with panel.agent() as agent:
        rig.start_job(panel, agent, root)
    panel.do("preferences", provider="cloudflared")
    page = visit(panel.link(), "connection")
    press(page, "Start tunnel")
    expect(page.get_by_role("dialog")).to_contain_text("python3 sleeper.py")
    confirm(page, "Start tunnel")
    cloudflared.run()
    expect(page.locator("#url")).to_have_text("Nothing to copy yet")
    assert panel.state()["jobs"]
    cloudflared.announce("one-two.tunnel.test")
    cloudflared.register()
    expect(page.locator("#url")).to_contain_text("https://one-two.tunnel.test")
    assert not panel.state()["jobs"]
    cloudflared.say("exit")
    expect(page.locator("#tunnel-state")).to_have_text("Reconnecting")
    expect(page.locator("#url")).to_have_text("Nothing to copy yet")
    expect(page.locator("#copy")).to_be_disabled()


def test_a_click_on_the_read_only_that_a_tunnel_set_is_remembered(visit, start, ngrok):
    first = start()
    first.do("permission", permission="edit")
    first.do("preferences", token=ngrok.TOKEN)
    first.do("tunnel", open=True)
    first.tunnel_becomes("connected")
    page = visit(first.link())
    expect(page.get_by_role("radio", name="Read only")).to_be_checked()
    with page.expect_response("**/api/permission"):
        page.get_by_role("radio", name="Read only").click()
    assert start().state()["workspace"]["permission"] == "read"


def test_a_saved_folder_that_is_gone_pauses_the_start_and_is_named(visit, root, environ, tmp_path):
    Preferences(folder=str(tmp_path / "unplugged")).save(state := Path(environ["MCP_STATE_DIR"]))
    with rig.panel_process([], environ, tmp_path / "log", cwd=root) as panel:
        with panel.agent() as agent:
            assert "paused" in agent.refused("list_files")
        assert "unplugged, is gone" in (tmp_path / "log").read_text()
        page = visit(panel.link())
        expect(page.locator("#gone")).to_contain_text(f"{tmp_path / 'unplugged'} was moved")
        assert Preferences.load(state).folder == str(tmp_path / "unplugged")
        press(page, "Find the folder")
        expect(page.get_by_label("Folder path")).to_have_value(str(tmp_path))
        page.get_by_label("Folder path").fill(f'"{root}" ')
        press(page, "Use this folder")
        expect(page.locator("#gone")).to_be_hidden()
    assert Preferences.load(state).folder == str(root)


def test_an_app_is_approved_by_matching_codes_then_revoked(visit, panel, proxy):
    with rig.web_client(proxy.tls, base_url=proxy.base) as http:
        app = WebApp(http, HOSTILE, redirect=f"{proxy.base}/callback")
        page = visit(panel.link(), "connection", viewport={"width": 375, "height": 600})
        page.locator("#quit").scroll_into_view_if_needed()
        sign_in = visit(f"{proxy.base}/authorize?{urlencode(app.query())}")
        expect(sign_in.locator("bdi")).to_have_text(HOSTILE)
        code = sign_in.locator("code").inner_text()
        expect(page.locator("#knocking")).to_be_in_viewport(ratio=1)
        page.get_by_role("link", name="Show").click()
        expect(page.locator(".approval code")).to_be_in_viewport()
        expect(page.locator(".approval code")).to_have_text(code)
        expect(page.locator(".approval")).to_contain_text(f"{HOSTILE} asks for access")
        expect(page.locator(".approval")).to_contain_text(f"Access goes to {rig.PUBLIC_NAME}")
        with sign_in.expect_request("**/callback?*") as callback:
            press(page, "Approve")
        app.tokens = app.exchange(query_of(callback.value.url)["code"]).json()
        assert app.ping() == 200

        expect(page.locator("#grants b")).to_have_text(HOSTILE)
        assert_no_markup_got_in(page)
        press(page, "Revoke")
        expect(page.locator("#grants li")).to_have_count(0)
        assert app.ping() == 401
        app.ask()
        press(page, "Deny")
        expect(page.locator(".approval")).to_have_count(0)
        assert app.outcome()["error"] == "access_denied"


def test_the_keyboard_is_enough_and_live_updates_do_not_take_its_focus(visit, panel, agent, root):
    agent.ok("write_file", path="a.txt", content="one\n")
    page = visit(panel.link())
    expect(page.locator("#app")).to_be_visible()

    def tab_to(selector):
        target = page.locator(selector)
        until(lambda: page.keyboard.press("Tab") or target.and_(page.locator(":focus")).count())
        return target

    tab_to("[value=run]").press("ArrowLeft")
    expect(page.locator("#access")).to_have_text("Paused")
    tab_to("#resume").press("Enter")
    expect(page.locator("#access")).to_have_text("Edit")
    expect(page.locator("#pause")).to_be_focused()
    tab_to("nav [href='#activity']").press("Enter")
    undo = tab_to("[aria-label='Undo c1']")
    agent.ok("write_file", path="b.txt", content="two\n")
    expect(page.locator(".change")).to_have_count(2)
    expect(undo).to_be_focused()
    page.keyboard.press("Enter")
    tab_to("#undo-yes").press("Enter")
    until(lambda: not (root / "a.txt").exists())


def test_language_and_theme_follow_the_browser_until_chosen(visit, panel):
    page = visit(panel.link(), locale="zh-CN", color_scheme="dark")
    expect(page.locator("#title")).to_have_text("工作区")
    expect(page.locator("body")).to_have_css("background-color", "rgb(12, 14, 20)")
    press(page, "English")
    press(page, "Switch between light and dark")
    page.reload()
    expect(page.locator("#title")).to_have_text("Workspace")
    expect(page.locator("body")).to_have_css("background-color", "rgb(245, 246, 249)")


@pytest.mark.parametrize("locale", ["en", "zh-CN"])
def test_every_page_fits_a_phone_and_has_all_its_words(visit, panel, agent, root, locale):
    harness.write_tree(root, {"long" * 50: "\n" * 20_000 + "last\n"})
    agent.ok("patch_file", path="long" * 50, search="last", replace="wide " * 200)
    page = visit(panel.link(), locale=locale, viewport={"width": 320, "height": 640})
    words = page.request.get(f"{panel.base}/{locale}.json").json()
    for name in PAGES:
        go(page, name)
        expect(page.locator("[aria-busy=true]")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") == 320
        spilling = "all => all.filter(each => each.scrollWidth > each.clientWidth).length"
        assert (
            page.locator(".line i, nav a, .top > :not(div), .row :is(b, small)").evaluate_all(
                spilling
            )
            == 0
        )
    keys = page.locator("[data-t]").evaluate_all("all => all.map(each => each.dataset.t)")
    assert set(keys) <= words.keys()


def test_both_languages_have_the_same_phrases_and_placeholders():
    folder = PAGE
    english, chinese = (
        {
            key: sorted(re.findall(r"\{\w+\}", phrase))
            for key, phrase in json.loads((folder / f"{name}.json").read_bytes()).items()
        }
        for name in ("en", "zh-CN")
    )
    assert english == chinese
    scripts = "".join(path.read_text(encoding="utf-8") for path in folder.glob("*.js"))
    assert set(re.findall(r'\bt\("([\w.]+)"', scripts)) <= english.keys()
    counted = re.findall(r'\bcounted\("(\w+)"', scripts)
    assert {*counted, *(f"{key}.one" for key in counted)} <= english.keys()
