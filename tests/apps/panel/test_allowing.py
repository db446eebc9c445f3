"""Granting and withdrawing on the page, and who cannot."""

from pathlib import Path

from playwright.sync_api import expect

from tests import harness
from tests.apps.panel import rig
from tests.apps.panel.pages import go, press, result

HOOKS = ".pre-commit-config.yaml"


def test_a_refusal_is_allowed_in_one_click_and_withdrawn(visit, panel, agent, root, environ):
    harness.write_tree(root, {".env": "KEY=1\n"})
    harness.write_config(environ, "# Mine.\n[grants]\nenv = ['TZ']\n")
    page = visit(panel.link(), "activity")
    agent.refused("write_file", path=HOOKS, content="repos: []\n")
    expect(page.locator(".reason")).to_contain_text(f"{HOOKS} is never written")
    expect(page.locator("#waiting-count")).to_have_text("1")
    go(page, "workspace")
    agent.refused("read_file", path=".env")
    first, second = page.locator("#waiting li").first, page.locator("#waiting li").nth(1)
    expect(second).to_contain_text("so the model sees it")
    expect(first).to_contain_text("which other programs may run unasked")
    second.get_by_role("button", name="Ignore").click()
    expect(second).to_have_count(0)

    first.get_by_role("button", name="Allow:").click()
    expect(page.locator("#waiting-card")).to_be_hidden()
    expect(result(page)).to_contain_text("allow edit")
    agent.ok("write_file", path=HOOKS, content="repos: []\n")
    agent.refused("read_file", path=".env")
    assert Path(environ["MCP_CONFIG"]).read_text().startswith("# Mine.")

    page.get_by_role("button", name="Withdraw: allow edit").click()
    press(page, "Withdraw from every project: allow env TZ")
    expect(page.locator("#allowed li")).to_have_count(0)
    agent.refused_as("path.never_written", "write_file", path=HOOKS, content="more: []\n")


def test_a_grant_stays_with_its_folder(panel, tmp_path):
    panel.do("allow", kind="installs")
    assert [given["line"] for given in panel.state()["allowed"]] == ["allow installs"]
    (tmp_path / "other").mkdir()
    panel.do("folder", path=str(tmp_path / "other"))
    assert panel.state()["allowed"] == []
    assert not panel.control.settings.grants.installs


@harness.linux_only
def test_a_host_is_granted_only_where_the_sandbox_can_hold_commands_to_it(panel, monkeypatch):
    harness.need("bwrap")
    panel.do("allow", kind="host", value="https://API.example.test/v1")
    monkeypatch.setattr("coding_kit.sandbox.sandbox.Sandbox.level", "reduced")
    panel.refused("allow", kind="host", value="other.example.test")
    panel.do("allow", kind="host", value="cdn.example.test", option="--to-tools")
    lines = [given["line"] for given in panel.state()["allowed"]]
    assert lines == ["allow host api.example.test", "allow host cdn.example.test --to-tools"]


def test_the_panels_own_ports_cannot_be_granted(panel):
    for port in (panel.port, panel.control.port):
        assert "no grant opens it" in panel.refused("allow", kind="port", value=str(port))


def test_a_remote_client_cannot_grant(panel, proxy, root):
    key, body = panel.state()["connection"]["key"], {"kind": "installs", "seen": str(root)}
    with rig.web_client(proxy.tls, base_url=proxy.base) as remote:
        for secret, status in ((key, 404), (panel.token, 401)):
            headers = {"Authorization": f"Bearer {secret}"}
            assert remote.post("/api/allow", json=body, headers=headers).status_code == status
    for headers, status in (
        ({"Authorization": f"Bearer {key}"}, 401),
        (panel.headers | {"X-Forwarded-For": "192.0.2.1"}, 403),
        (panel.headers | {"Host": proxy.host}, 421),
    ):
        assert panel.http.post("/api/allow", json=body, headers=headers).status_code == status
    assert panel.state()["allowed"] == []
    assert panel.http.post("/api/allow", json=body, headers=panel.headers).status_code == 200


def test_an_invalid_config_file_is_shown_and_pause_still_works(panel, environ):
    harness.write_config(environ, "[grants\n")
    panel.do("pause", paused=True)
    assert "not valid TOML" in panel.state()["trouble"]
