"""The tray icon and the system's folder dialog, on a real X display."""

import importlib.util
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from playwright.sync_api import expect

from coding_apps.panel.desktop import launching
from coding_apps.panel.tray import Tray
from coding_kit.programs.toolchains import Programs
from tests import harness
from tests.apps.panel import rig
from tests.apps.panel.desktop import desktop
from tests.apps.panel.pages import press
from tests.harness import until

pytestmark = harness.linux_only
INDIGO, AMBER = "#4f46e5", "#b26a00"


@pytest.fixture
def screen(environ, stack):
    running = stack.enter_context(desktop())
    environ |= {"DISPLAY": running.display, "NO_AT_BRIDGE": "1", "GSETTINGS_BACKEND": "memory"}
    return running


@pytest.fixture
def opened(environ, tmp_path):
    """Gives how often a browser was started."""
    log, browser = tmp_path / "opened", tmp_path / "browser"
    log.touch()
    browser.write_text(f'#!/bin/sh\necho "$@" >> "{log}"\n')
    browser.chmod(0o755)
    environ["BROWSER"] = str(browser)
    return lambda: len(log.read_text().splitlines())


def icons(panel):
    children = psutil.Process(panel.process.pid).children()
    return [child for child in children if "tray_icon.py" in " ".join(child.cmdline())]


@pytest.mark.parametrize("dialog", ["zenity", "tk"])
def test_a_folder_is_chosen_in_the_systems_dialog(
    visit, screen, panel, tmp_path, monkeypatch, dialog
):
    if dialog == "zenity":
        harness.need("zenity")
    else:
        pytest.importorskip("tkinter")
        monkeypatch.setattr(Programs, "system_program", lambda *_: None)
    # The dialog opens in the folder above the workspace.
    (tmp_path / "my 项目/inner").mkdir(parents=True)
    panel.do("folder", path=str(tmp_path / "my 项目/inner"))
    page = visit(panel.link(), locale="zh-CN")
    press(page, "更换文件夹")
    press(page, "系统对话框…")
    screen.window("选择项目文件夹")
    press(page, "取消")
    until(lambda: not screen.windows("选择项目文件夹"))

    press(page, "更换文件夹")
    press(page, "系统对话框…")
    window = screen.window("选择项目文件夹")
    screen.xdotool("windowfocus", "--sync", window)
    until(lambda: screen.xdotool("key", "alt+o") or not screen.windows("选择项目文件夹"))
    expect(page.locator("#folder-path")).to_have_text(str(tmp_path / "my 项目"))


def test_cancel_in_the_dialog_is_no_error_but_a_lost_display_is(screen, start, environ):
    panel = start()
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(panel.do, "dialog", open=True, language="en")
        window = screen.window("Choose a project folder")
        screen.xdotool("windowfocus", "--sync", window)
        until(lambda: screen.xdotool("key", "Escape") or answer.done())
    assert answer.result() == {"path": ""}
    environ["DISPLAY"] = "not a display"
    assert "dialog failed" in start().refused("dialog", open=True, language="en")


def test_a_click_on_the_tray_icon_opens_the_page_and_the_icon_ends_with_the_panel(
    screen, opened, root, environ, tmp_path
):
    screen.start_tray()
    harness.write_tree(root, {"pystray.py": "open('imported', 'w')"})
    arguments = [root, "--tray", "--no-browser"]
    with rig.panel_process(arguments, environ, tmp_path / "log", cwd=root) as panel:
        screen.wait_for_icon(INDIGO)
        first = rig.ticket_in_link_page(environ)
        screen.click_icon(1)
        until(opened)
        _, ticket = rig.ticket_in_link_page(environ)
        assert ticket != first[1]
        assert panel.http.post("/api/enter", json={"ticket": ticket}).json()["token"] == panel.token

        second_click = [*harness.CLI, "panel", "--tray"]
        again = subprocess.run(second_click, env=environ, capture_output=True)
        assert (again.returncode, opened()) == (0, 2)
        assert b"keeps the options" not in again.stderr
        (icon,) = icons(panel)
        panel.process.kill()
        until(lambda: not harness.is_alive(icon.pid))
    assert not (root / "imported").exists()


def test_the_icon_keeps_its_place_through_many_changes(screen, environ):
    screen.start_tray()
    command = launching.script_command("tray_icon.py")
    with subprocess.Popen(command, env=environ, stdin=subprocess.PIPE, text=True) as icon:
        for colour in (INDIGO, AMBER) * 10:
            look = {"paused": colour == AMBER, "title": "", "menu": {"open": "Open"}}
            print(json.dumps(look), file=icon.stdin, flush=True)
            screen.wait_for_icon(colour)


@pytest.fixture
def menu_labels(screen, environ, tmp_path, monkeypatch):
    """Menus need PyGObject, which has no wheel. So the system's Python runs the icon.

    X11 cannot read a menu's text, so this gives the labels that the icon was last sent.
    """
    python = "/usr/bin/python3"
    if subprocess.run([harness.need(python), "-c", "import gi, PIL, six"]).returncode:
        pytest.skip("python3-gi, python3-pil or python3-six is not installed")
    (tmp_path / "lent").mkdir()
    (package,) = importlib.util.find_spec("pystray").submodule_search_locations
    (tmp_path / "lent/pystray").symlink_to(package)
    environ |= {"PYTHONPATH": str(tmp_path / "lent"), "PYSTRAY_BACKEND": "gtk"}
    environ["DBUS_SESSION_BUS_ADDRESS"] = screen.start_bus()
    (sent := tmp_path / "sent").write_text('{"menu": {}}\n')
    command = ["sh", "-c", 'tee -a "$0" | "$@"', str(sent), python]
    command += launching.script_command("tray_icon.py")[1:]
    monkeypatch.setattr(launching, "script_command", lambda _: command)
    return lambda: list(json.loads(sent.read_text().splitlines()[-1])["menu"].values())


def test_the_trays_menu_opens_pauses_and_quits_in_the_pages_language(
    screen, menu_labels, start, agent, stack
):
    screen.start_tray()
    panel, clicks = start(), []
    tray = Tray(panel.control, lambda: clicks.append("open"), lambda: clicks.append("quit"))
    panel.portal.start_task_soon(tray.run)
    stack.callback(panel.portal.call, tray.close)

    def choose(label, colour):
        until(lambda: label in menu_labels())
        screen.wait_for_icon(colour)
        screen.click_icon(3)
        until(lambda: screen.windows("tray_icon.py"))
        screen.xdotool("key", "Home", *["Down"] * menu_labels().index(label), "Return")
        until(lambda: not screen.windows("tray_icon.py"))

    # Once the icon has its title, only an open menu is named after the script.
    until(lambda: screen.xdotool("search", "--name", "^project"))
    choose("Pause", INDIGO)
    until(lambda: agent.call("list_files").is_error)
    choose("Resume", AMBER)
    until(lambda: not agent.call("list_files").is_error)
    panel.do("preferences", language="zh-CN")
    choose("打开控制面板", INDIGO)
    panel.do("permission", permission="read")
    choose("在控制面板中恢复…", AMBER)
    choose("退出", AMBER)
    until(lambda: clicks == ["open", "open", "quit"])
    assert panel.control.paused


# pystray's back end for macOS calls AppKit on whichever thread sets one of the icon's properties.
LIKE_MACOS = """
import queue, runpy, sys, threading
from unittest.mock import Mock
import PIL.ImageDraw

class Icon:
    HAS_MENU = True
    def __init__(self, name): pass
    def __setattr__(self, name, value):
        print(name, threading.current_thread().name, flush=True)
    def stop(self):
        main_loop.put(None)
    def run(self, setup):
        threading.Thread(target=setup, args=[self]).start()
        for change, *arguments in iter(main_loop.get, None):
            change(*arguments)

main_loop, helper = queue.SimpleQueue(), Mock()
helper.AppHelper.callAfter = lambda *call: main_loop.put(call)
sys.modules.update(pystray=Mock(Icon=Icon), AppKit=Mock(), PyObjCTools=helper)
sys.platform = "darwin"
runpy.run_path(sys.argv[1], run_name="__main__")
"""


def test_on_macos_only_the_main_thread_changes_the_icon():
    command = [sys.executable, "-c", LIKE_MACOS, launching.script_command("tray_icon.py")[-1]]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as icon:
        icon.stdin.write(b'{"paused": false, "title": "shop", "menu": {"open": "Open"}}\n')
        icon.stdin.flush()
        changes = [icon.stdout.readline().decode().split() for _ in range(4)]
    assert changes == [[name, "MainThread"] for name in ("icon", "menu", "visible", "title")]


def test_without_a_desktop_or_a_console_the_panel_works_as_ever(
    root, environ, tmp_path, monkeypatch
):
    with rig.panel_process([root, "--tray"], environ, tmp_path / "log") as panel:
        assert not panel.state()["workspace"]["has_dialog"]
        assert "no folder dialog" in panel.refused("dialog", open=True, language="en")
    assert "without a tray icon. There is no desktop" in (tmp_path / "log").read_text()

    like_pythonw = (
        "import sys; sys.stdout = sys.stderr = None; from coding_apps import cli; cli.main()"
    )
    monkeypatch.setattr(harness, "CLI", [sys.executable, "-c", like_pythonw])
    environ["DISPLAY"] = "not a display"
    with rig.panel_process([root, "--tray", "--no-browser"], environ, tmp_path / "log") as panel:
        panel.do("quit")
        assert panel.process.wait(30) == 0
