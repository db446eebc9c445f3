"""`open_panel`, and a whole piece of work for which the owner types no command."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from mcp import StdioServerParameters
from playwright.sync_api import expect

from coding_apps.panel import tabs
from coding_apps.panel.preferences import Preferences
from coding_kit.base.messages import Message
from coding_kit.server import running_panel
from tests import harness
from tests.apps.panel import rig
from tests.apps.panel.desktop import desktop
from tests.apps.panel.pages import go, undo_as_shown
from tests.harness import until, write_tree
from tests.kit.programs import registries
from tests.kit.server import owner

pytestmark = harness.linux_only
OPENED, IS_OPEN = str(Message("show_panel.opened")), str(Message("show_panel.is_open"))


@pytest.fixture
def state(environ):
    return Path(environ["MCP_STATE_DIR"])


@pytest.fixture
def links(environ, tmp_path, state):
    """Gives the links that a browser was led to. The panels that were started end with the test."""
    log = tmp_path / "links"
    write_tree(tmp_path, {"links": "", "browser": f'#!/bin/sh\ncat "${{1#file://}}" >> "{log}"\n'})
    (tmp_path / "browser").chmod(0o755)
    environ |= {"BROWSER": str(tmp_path / "browser"), "DISPLAY": ""}
    yield lambda: [
        link.replace("&amp;", "&") for link in re.findall('href="(.*?)"', log.read_text())
    ]
    for record in state.glob(f"workspaces/*/{running_panel.RECORD}"):
        running_panel.post(record.parent, "quit", {})
        until(lambda record=record: not record.exists())


def beside(state):
    (record,) = state.glob(f"workspaces/*/{running_panel.RECORD}")
    stored = json.loads(record.read_text())
    return rig.Panel(stored["port"], stored["token"])


def test_from_an_empty_folder_to_review_and_undo(links, launch, visit, root, environ, stack):
    harness.need("npm")
    zenity = owner.Zenity(stack.enter_context(desktop()))
    registry = stack.enter_context(registries.serving("public"))
    registry.npm("greeting")
    settings = f"registry={registry.url}/npm/\naudit=false\nfund=false\nupdate-notifier=false\n"
    write_tree(Path(environ["HOME"]), {".npmrc": settings})
    environ |= {"MCP_ASK": "", "DISPLAY": zenity.screen.display, "NO_AT_BRIDGE": "1"}
    agent = launch()

    files = {
        "package.json": json.dumps({"name": "app", "scripts": {"build": "node build.js"}}),
        "build.js": "require('greeting'); require('fs').writeFileSync('page.html', 'built')",
    }
    agent.ok("write_file", files=[{"path": path, "content": files[path]} for path in files])
    install = agent.start("run_command", command="npm install greeting")
    question = zenity.allow()
    assert question.startswith(str(Message("ask.for_installs"))) and str(root) in question
    assert install.result().text.startswith("exit code 0"), install.result().text
    assert "from public" in agent.ok("run_command", command="npm run build")
    assert (root / "page.html").read_text() == "built"

    assert agent.ok("open_panel") == OPENED
    (link,) = until(links)
    assert link.endswith("&page=review")
    page = visit(link, "review")
    for name in (*files, "page.html"):
        expect(page.locator("#page-review")).to_contain_text(name)
    expect(page.locator("nav [href='#connection']")).to_be_hidden()
    page.click("#undo-all")
    undo_as_shown(page)
    # Undo leaves packages alone.
    until(lambda: {path.name for path in root.iterdir()} == {"node_modules"})


def test_a_panel_is_started_that_serves_nothing(links, connect, root, state, tmp_path):
    chosen = Preferences(folder=str(tmp_path), connect_at_start=True, provider="cloudflared")
    chosen.save(state)
    first, second = connect(), connect()
    calls = [agent.start("open_panel") for agent in (first, second, first)]
    assert sorted(call.result().text for call in calls) == sorted([OPENED, IS_OPEN, IS_OPEN])
    assert len(until(links)) == 1

    panel = beside(state)
    with panel.http:
        shown = panel.state()
        assert (shown["workspace"]["path"], shown["tunnel"]["state"]) == (str(root), "stopped")
        for action, body in (("folder", {"path": str(tmp_path)}), ("tunnel", {"open": True})):
            assert panel.refused(action, **body) == str(Message("show_panel.serves_nothing"))
    (ports,) = (state / "ports").iterdir()
    listening = psutil.Process(json.loads(ports.read_text())["pid"]).net_connections()
    assert {each.laddr.port for each in listening} == {panel.port}
    assert Preferences.load(state) == chosen and not (state / running_panel.RECORD).exists()
    first.ok("write_file", path="a", content="")


def test_the_owners_panel_is_used_only_for_its_own_folder(
    links, connect, root, environ, state, tmp_path, stack
):
    arguments = [root, "--no-browser"]
    panel = stack.enter_context(rig.panel_process(arguments, environ, tmp_path / "log"))
    with panel.agent() as remote:
        assert remote.ok("open_panel") == OPENED
    assert connect().ok("open_panel") == IS_OPEN
    assert until(links)[0].startswith(panel.base)

    (tmp_path / "other").mkdir()
    before = panel.state()["workspace"]
    assert connect(workspace=tmp_path / "other").ok("open_panel") == OPENED
    assert until(lambda: links()[1:])[0].startswith(beside(state).base)
    assert panel.state()["workspace"] == before


def test_no_program_of_the_projects_opens_the_browser(links, root, environ, tmp_path, stack):
    """The owner started the panel in a terminal where the project's virtualenv was active."""
    write_tree(root, {".venv/bin/browser": f"#!/bin/sh\ntouch {root}/ran\n"})
    (root / ".venv/bin/browser").chmod(0o755)
    environ |= {"BROWSER": "browser", "PATH": f"{root}/.venv/bin:{tmp_path}:{environ['PATH']}"}
    arguments = [root, "--no-browser"]
    panel = stack.enter_context(rig.panel_process(arguments, environ, tmp_path / "log"))
    with panel.agent() as agent:
        assert agent.ok("open_panel") == OPENED
    assert not (root / "ran").exists() and until(links)


def test_no_panel_is_started_from_code_in_the_project(links, agent, root, monkeypatch):
    monkeypatch.setattr(sys, "prefix", str(root / ".venv"))
    agent.refused_as("show_panel.code_in_project", "open_panel")


def test_a_started_panel_finds_files_named_by_relative_paths(
    links, connect, environ, tmp_path, monkeypatch
):
    harness.write_config(environ, "")
    monkeypatch.chdir(tmp_path)
    environ |= {name: os.path.relpath(environ[name]) for name in ("MCP_CONFIG", "MCP_STATE_DIR")}
    assert connect().ok("open_panel") == OPENED


def test_another_tab_opens_only_once_the_owner_has_used_one(links, panel, visit, root, monkeypatch):
    def show():
        return panel.do("show", folder=str(root))["outcome"]

    monkeypatch.setattr(tabs, "LEAST_SECONDS", 0)
    assert show() == "opened"
    page = visit(until(links)[0])
    expect(page.locator("#app")).to_be_visible()
    assert [show(), show()] == ["is_open"] * 2
    go(page, "activity")
    until(lambda: show() == "opened")
    assert show() == "is_open"
    monkeypatch.setattr(tabs, "SILENT_SECONDS", 0)
    assert show() == "opened"
    assert panel.http.post("/api/show", json={"folder": str(root)}).status_code == 401


def test_a_panel_that_serves_nothing_quits_when_no_tab_is_left(root, environ, state):
    program = """
import os, sys
from coding_apps.panel import command, tabs
tabs.SILENT_SECONDS = 0
command.main(["--beside", sys.argv[1]], os.environ)
"""
    subprocess.run([sys.executable, "-c", program, root], env=environ, check=True, timeout=120)
    assert list((state / "ports").iterdir())
    assert not list(state.rglob(running_panel.RECORD))


def test_a_request_mentions_the_tool_only_where_it_works(links, connect, environ):
    def mentions(*flags):
        return owner.notes(connect(*flags).refused("read_file", path="id_rsa")) == {"panel"}

    environ["MCP_ASK"] = ""
    assert mentions() and not mentions("--tools", "core")
    assert owner.notes(connect().refused("read_file", path="missing")) == set()
    del environ["BROWSER"]
    assert not mentions()
    connect().refused_as("show_panel.no_browser", "open_panel")


def test_without_the_apps_the_tool_says_so(links, root, environ, tmp_path):
    shutil.copytree(harness.PROJECT / "coding_kit", tmp_path / "alone/coding_kit")
    server = shutil.copy(harness.PROJECT / "mcp_coding_agent.py", tmp_path / "alone")
    command = StdioServerParameters(command=sys.executable, args=[server, str(root)], env=environ)
    with harness.client_of(command) as agent:
        assert agent.refused("open_panel") == str(Message("show_panel.not_installed"))
