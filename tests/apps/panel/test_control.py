"""What the panel's actions do to a live server, and who may ask for them."""

import json
import os
import re
from pathlib import Path

import pytest

from coding_apps.panel import guard, web
from coding_kit.processes.job_registry import running_jobs
from tests import harness
from tests.apps.panel import rig
from tests.harness import linux_only, posix_only, until


def write(agent, workspace_id, path="a.txt", content="new\n"):
    return agent.call("write_file", path=path, content=content, workspace_id=workspace_id)


def test_an_old_chat_cannot_write_into_the_new_folder(panel, root, tmp_path):
    (other := tmp_path / "other").mkdir()
    url, old_id = panel.url, panel.workspace_id
    with panel.agent() as agent:
        assert old_id in agent.ok("workspace_info")
        assert "workspace_id is missing" in write(agent, None).text
        assert not write(agent, old_id).is_error
        panel.do("folder", path=str(other))
        assert "paused" in agent.refused("list_files")
        panel.do("pause", paused=False)
        assert "out of date" in write(agent, old_id).text
        assert list(other.iterdir()) == []
        assert not write(agent, panel.workspace_id, content="there\n").is_error
    assert panel.url == url
    assert [(folder / "a.txt").read_text() for folder in (root, other)] == ["new\n", "there\n"]


@pytest.mark.parametrize("change", ["folder", "edit", "read"])
def test_a_new_folder_or_a_lower_permission_ends_the_jobs(panel, root, tmp_path, change):
    state_dir = panel.control.workspace.state_dir
    with panel.agent() as agent:
        rig.start_job(panel, agent, root)
    if change == "folder":
        (tmp_path / "other").mkdir()
        panel.do("folder", path=str(tmp_path / "other"))
    else:
        panel.do("permission", permission=change)
    assert running_jobs(state_dir) == []


def test_a_lower_permission_does_not_forget_what_was_read(panel, root):
    (root / "a.txt").write_text("first\n")
    with panel.agent() as agent:
        agent.ok("read_file", path="a.txt")
        panel.do("permission", permission="edit")
        panel.do("pause", paused=False)
        (root / "a.txt").write_text("the owner's work\n")
        assert write(agent, panel.workspace_id).is_error
    assert (root / "a.txt").read_text() == "the owner's work\n"


def test_a_patch_is_listed_with_its_path_however_its_edits_were_sent(panel, agent, root):
    (root / "a.txt").write_text("old\n")
    edit = {"path": "a.txt", "search": "old", "replace": "new"}
    for edits in ([edit], edit, json.dumps([edit]), [json.dumps(edit)]):
        agent.ok("patch_file", edits=edits, dry_run=True)
    until(lambda: len(panel.state()["calls"]) == 4)
    assert {call["target"] for call in panel.state()["calls"]} == {"a.txt"}


def test_choosing_what_is_already_chosen_pauses_nothing(panel, root):
    before = panel.state()["workspace"]
    panel.do("folder", path=f"{root}/.")
    panel.do("permission", permission="run")
    assert panel.state()["workspace"] == before


@pytest.mark.parametrize(
    ("flags", "highest", "above"),
    [(["--read-only"], "read", "edit"), (["--tools", "read_file,write_file"], "edit", "run")],
)
def test_the_page_cannot_rise_above_the_flags(start, flags, highest, above):
    panel = start(*flags)
    assert "cannot raise" in panel.refused("permission", permission=above)
    assert panel.state()["workspace"]["permission"] == highest


def test_a_public_host_starts_paused_and_read_only(start):
    workspace = start("--public-host", rig.PUBLIC_NAME).state()["workspace"]
    assert (workspace["held"], workspace["permission"]) == ("exposed", "read")


def test_only_the_owners_pause_covers_other_servers_and_outlives_the_panel(root, environ, agent):
    with rig.panel_in_this_process([str(root)], environ) as panel:
        panel.do("permission", permission="read")
        agent.ok("list_files")
        panel.do("pause", paused=True)
    agent.refused_as("call.paused", "list_files")
    with rig.panel_in_this_process([str(root)], environ) as panel:
        assert panel.state()["workspace"]["paused"]
        panel.do("pause", paused=False)
    agent.ok("list_files")


def test_a_tab_that_shows_the_old_folder_changes_nothing_in_the_new(panel, root, tmp_path, connect):
    (other := tmp_path / "other").mkdir()
    connect(workspace=other).ok("write_file", path="a.txt", content="kept\n")
    panel.do("folder", path=str(other))
    for action, body in (
        ("undo", {"change": "c1", "fingerprint": panel.do("preview")["fingerprint"]}),
        ("keep", {"up_to": 1}),
        ("allow", {"kind": "installs"}),
        ("pause", {"paused": False}),
        ("permission", {"permission": "edit"}),
    ):
        assert "another tab" in panel.refused(action, seen=str(root), **body)
    assert (other / "a.txt").exists()
    panel.do("pause", paused=True, seen=str(root))


def test_a_folder_that_cannot_be_a_workspace_is_refused_and_changes_nothing(panel, environ, root):
    before = panel.state()["workspace"]
    (root / "file").touch()
    home, state = environ["HOME"], environ["MCP_STATE_DIR"]
    for path in (root.anchor, home, "~", state, f"{root}/file", f"{root}/no", "src", "", "/\0"):
        assert panel.refused("folder", path=path)
    assert panel.state()["workspace"] == before


@posix_only
def test_a_folder_is_taken_as_people_paste_it(panel, tmp_path):
    plain, spaced = tmp_path / "my 项目 (new)", tmp_path / "really ends in a space "
    plain.mkdir(), spaced.mkdir()
    escaped = re.sub(r"[ ()]", r"\\\g<0>", str(plain))
    for pasted in (
        *(f'"{plain}"', f"'{plain}' ", f"“{plain}”", f" {plain} \n", f"\u202a{plain}"),
        *(f"{escaped} ", plain.as_uri(), '"~/../my 项目 (new)"'),
    ):
        assert panel.do("folders", path=pasted)["path"] == str(plain)
    panel.do("folder", path=str(spaced))
    assert panel.state()["workspace"]["path"] == str(spaced)


@linux_only
def test_a_folder_whose_name_is_not_unicode_can_be_browsed_to_and_chosen(panel, tmp_path):
    os.makedirs(os.fsencode(tmp_path) + b"/odd/caf\xe9")
    (found,) = panel.do("folders", path=str(tmp_path / "odd"))["folders"]
    panel.do("folder", path=found["path"])
    assert found["name"] == panel.state()["workspace"]["name"] == "caf\\xe9"
    panel.do("pause", paused=False)


def test_malformed_requests_get_a_reason(panel):
    def send(content):
        return panel.http.post("/api/pause", headers=panel.headers, content=content).status_code

    bodies = (
        b"",
        b"[]",
        b"\xff",
        b"{}",
        b'{"paused": 1}',
        b"[" * 50_000,
        b" " * (web.BODY_BYTES + 1),
    )
    assert [send(body) for body in bodies] == [400] * 6 + [413]
    assert (
        harness.status_after_sending(str(panel.http.base_url.join("/api/pause")), panel.headers)
        == 413
    )
    assert "one of" in panel.refused("permission", permission="root")
    assert "bare name" in panel.refused("preferences", domain="a.test/path")
    assert "out of range" in panel.refused("history", before=10**30)
    assert "list of strings" in panel.refused("preview", leave_out=[1])
    assert "one word" in panel.refused("preferences", token="ngrok config add-authtoken x")


def test_a_damaged_journal_leaves_the_page_and_pause_working(panel):
    state_dir = panel.control.workspace.state_dir
    state_dir.mkdir(parents=True, exist_ok=True)
    (state_dir / "journal.db").write_bytes(b"not a database" * 100)
    panel.do("pause", paused=True)
    state = panel.state()
    assert "the journal was damaged" in state["history"]["changes"][0]["notices"][0]["text"]
    assert state["workspace"]["paused"]


def test_only_the_page_itself_with_the_token_gets_in(panel):
    def status(**headers):
        return panel.http.get("/api/state", headers=headers).status_code

    key = panel.control.http_guard.key.current()
    assert [status(), status(Authorization=f"Bearer {key}")] == [401, 401]
    assert panel.http.post("/api/quit", json={}).status_code == 401
    assert status(**panel.headers, Origin=panel.base) == 200
    for origin in ("https://site.test", "null", panel.local, f"http://localhost:{panel.port}"):
        assert status(**panel.headers, Origin=origin) == 403
    for host in (f"site.test:{panel.port}", "127.0.0.1", rig.PUBLIC_NAME):
        assert status(**panel.headers, Host=host) == 421
    assert status(**panel.headers, **{"X-Forwarded-For": "192.0.2.1"}) == 403
    page = panel.http.get("/")
    assert panel.token not in page.text
    policy = page.headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "frame-ancestors 'none'" in policy
    assert "unsafe" not in policy


def test_a_ticket_works_once_and_not_for_long(panel, monkeypatch):
    def enter(ticket):
        return panel.http.post("/api/enter", json={"ticket": ticket}).status_code

    ticket = panel.do("invite")["tickets"][0]
    assert [enter("guess"), enter(ticket), enter(ticket)] == [401, 200, 401]
    monkeypatch.setattr(guard, "TICKET_SECONDS", -1)
    assert enter(panel.do("invite")["tickets"][0]) == 401


@linux_only
def test_a_command_can_neither_read_the_token_nor_reach_the_panel(root, environ, tmp_path):
    harness.need("bwrap")
    record = Path(environ["MCP_STATE_DIR"], "panel-running.json")
    with rig.panel_process([root], environ, tmp_path / "log") as panel, panel.agent() as agent:
        assert panel.token in record.read_text()
        (root / "look.py").write_text(
            "import os, socket\n"
            f"print('record', os.access({str(record)!r}, os.R_OK))\n"
            "try:\n"
            f"    print('port', bool(socket.create_connection(('127.0.0.1', {panel.port}))))\n"
            "except OSError:\n"
            "    print('port False')\n"
            "print(dict(os.environ))\n"
        )
        reply = agent.ok("run_command", command="python3 look.py", workspace_id=panel.workspace_id)
    assert "record False\nport False" in reply
    assert panel.token not in reply
