"""Tunnels, against stand-ins for ngrok's SDK and for cloudflared."""

import inspect
import signal
import stat
import subprocess
import sys
from pathlib import Path

import keyring
import keyring.backend
import keyring.backends.null
import pytest

from coding_apps.remote import cloudflared as cloudflared_module
from coding_apps.remote import ngrok_tunnel
from coding_apps.remote.token_store import TokenStore
from coding_kit.base.errors import Refusal
from coding_kit.programs.toolchains import Programs
from tests import harness
from tests.apps.panel import rig
from tests.harness import posix_only, until


def open_ngrok(panel, ngrok, **preferences):
    panel.do("preferences", token=ngrok.TOKEN, **preferences)
    panel.do("tunnel", open=True)
    return panel.tunnel_becomes("connected")


def open_cloudflared(panel, cloudflared, host="one-two.tunnel.test"):
    panel.do("preferences", provider="cloudflared")
    panel.do("tunnel", open=True)
    run = cloudflared.run()
    cloudflared.announce(host)
    cloudflared.register()
    panel.tunnel_becomes("connected")
    return run


def problems(panel):
    return [problem["text"] for problem in panel.state()["tunnel"]["problems"]]


def test_the_stand_in_offers_nothing_that_the_real_sdk_lacks(ngrok):
    offered = [
        f"ngrok.{kind}.{name}"
        for kind, value in inspect.getmembers(ngrok, inspect.isclass)
        if value.__module__ == "ngrok"
        for name in vars(value)
        if not name.startswith("_")
    ]
    assert "ngrok.HttpListenerBuilder.listen_and_forward" in offered
    subprocess.run([sys.executable, "-I", "-c", "import ngrok;" + ";".join(offered)], check=True)


def access(panel):
    workspace = panel.state()["workspace"]
    local = panel.http.post(f"{panel.local}/mcp", json=rig.PING).status_code
    return local, workspace["held"], workspace["permission"], panel.control.settings.sandbox_mode


def test_nothing_changes_for_a_tunnel_that_never_opens(panel, cloudflared, root):
    with panel.agent() as agent:
        rig.start_job(panel, agent, root)
    workspace_id = panel.workspace_id
    panel.do("preferences", provider="cloudflared")
    assert "would end a running job" in panel.refused("tunnel", open=True)
    panel.do("tunnel", open=True, end_jobs=True)
    cloudflared.run()
    cloudflared.say("failed to request quick Tunnel", "exit")
    cloudflared.run(2)
    cloudflared.announce("one-two.tunnel.test")
    assert panel.state()["tunnel"]["state"] == "connecting"
    # What a provider forwards before it has told us that it is up.
    for headers in ({"Host": "one-two.tunnel.test"}, {"X-Forwarded-For": "192.0.2.1"}):
        assert panel.http.post(f"{panel.local}/mcp", json=rig.PING, headers=headers).is_error
    assert access(panel) == (200, "", "run", "auto")
    panel.do("tunnel", open=False)
    assert (panel.workspace_id, panel.url) == (workspace_id, f"{panel.local}/mcp")
    assert panel.state()["jobs"]


def test_a_job_that_starts_while_the_tunnel_connects_is_not_ended_unasked(panel, cloudflared, root):
    panel.do("preferences", provider="cloudflared")
    panel.do("tunnel", open=True)
    run = cloudflared.run()
    with panel.agent(f"{panel.local}/mcp") as agent:
        rig.start_job(panel, agent, root)
    cloudflared.announce("one-two.tunnel.test")
    cloudflared.register()
    assert "would end a running job" in panel.tunnel_becomes("failed")["problems"][0]["text"]
    assert not harness.is_alive(run["pid"])
    assert panel.state()["jobs"]
    assert access(panel) == (200, "", "run", "auto")


def test_an_open_tunnel_locks_and_pauses_the_server(panel, ngrok):
    open_ngrok(panel, ngrok, domain="https://Mine.tunnel.test/")
    assert access(panel) == (401, "exposed", "read", "require")
    assert ngrok.service.sessions[0].target == panel.local
    assert panel.url.startswith("https://mine.tunnel.test/")

    panel.do("tunnel", open=False)
    assert ngrok.service.sessions[0].closed
    assert panel.url.startswith(panel.local)
    assert panel.http.post(f"{panel.local}/mcp", json=rig.PING).status_code == 401


def test_the_sandbox_stays_required_in_the_next_folder_unless_the_owner_chose(
    start, ngrok, tmp_path
):
    (tmp_path / "next").mkdir()
    for flags, mode in (((), "require"), (("--sandbox", "auto"), "auto")):
        panel = start(*flags)
        open_ngrok(panel, ngrok)
        panel.do("folder", path=str(tmp_path / "next"))
        assert panel.control.settings.sandbox_mode == mode


def test_a_tunnel_connects_at_start_and_the_owner_can_opt_out_of_the_pause(start, ngrok):
    first = start()
    first.do("permission", permission="edit")
    first.do("preferences", token=ngrok.TOKEN, connect_at_start=True)
    for start_safe, expected in ((True, ("exposed", "read")), (False, ("", "edit"))):
        first.do("preferences", start_safe=start_safe)
        panel = start()
        panel.tunnel_becomes("connected")
        workspace = panel.state()["workspace"]
        assert (workspace["held"], workspace["permission"]) == expected


def test_a_tunnel_that_cannot_start_says_why_and_locks_nothing(start, monkeypatch):
    first = start()
    assert "authtoken" in first.refused("tunnel", open=True)
    first.do("preferences", connect_at_start=True)
    monkeypatch.setitem(sys.modules, "ngrok", None)
    panel = start()
    assert "`tunnel` extra" in panel.tunnel_becomes("failed")["problems"][0]["text"]
    monkeypatch.setattr(Programs, "system_program", lambda *_: None)
    panel.do("preferences", provider="cloudflared")
    assert "cloudflared is not installed" in panel.refused("tunnel", open=True)
    assert panel.state()["tunnel"]["installed"] == {"ngrok": False, "cloudflared": False}
    assert panel.url == f"{panel.local}/mcp"


def test_a_rejected_token_fails_for_good_and_is_never_shown(panel):
    panel.do("preferences", token="not_the_right_token")
    panel.do("tunnel", open=True)
    (problem,) = panel.tunnel_becomes("failed")["problems"]
    assert "ERR_NGROK_105" in problem["text"]
    assert "not_the_right_token" not in str(panel.state())


def test_ngrok_is_tried_again_after_errors_that_pass(panel, ngrok):
    offline = ValueError("failed to connect session", "failed to establish tcp connection")
    taken = ValueError("failed to start listener", "It is already online.", "ERR_NGROK_334")
    ngrok.service.failures += [offline, offline, taken]
    open_ngrok(panel, ngrok)
    assert problems(panel) == [": ".join(error.args) for error in (taken, offline)]


def test_a_drop_shows_until_a_heartbeat_and_pauses_nothing(panel, ngrok):
    open_ngrok(panel, ngrok)
    panel.do("pause", paused=False)
    (session,) = ngrok.service.sessions
    session.drop("transport error")
    assert panel.tunnel_becomes("reconnecting")["problems"][0]["text"] == "transport error"
    session.beat()
    panel.tunnel_becomes("connected")
    assert panel.state()["workspace"]["held"] == ""


def test_a_silent_ngrok_session_is_replaced(panel, ngrok, monkeypatch):
    monkeypatch.setattr(ngrok_tunnel, "SILENCE_SECONDS", 0.05)
    panel.do("preferences", token=ngrok.TOKEN)
    panel.do("tunnel", open=True)
    until(lambda: len(ngrok.service.sessions) > 1)
    assert ngrok.service.sessions[0].closed
    assert problems(panel) == ["ngrok does not answer."]


def test_cloudflared_is_connected_only_while_it_holds_a_connection(start, cloudflared, environ):
    environ |= {"TUNNEL_URL": "http://127.0.0.1:1", "MCP_ACCESS_KEY": "key-from-the-environment"}
    panel = start()
    panel.do("preferences", provider="cloudflared")
    panel.do("tunnel", open=True)
    run = cloudflared.run()
    assert run["argv"][-2:] == ["--url", panel.local]
    assert "--config" in run["argv"]
    assert not {"TUNNEL_URL", "MCP_ACCESS_KEY"} & run["env"].keys()

    cloudflared.announce("one-two.tunnel.test")
    cloudflared.say('ERR Failed to dial a quic connection error="timeout" connIndex=0')
    assert until(lambda: problems(panel)) == [
        'Failed to dial a quic connection error="timeout" connIndex=0'
    ]
    assert panel.state()["tunnel"]["state"] == "connecting"
    cloudflared.register()
    assert panel.tunnel_becomes("connected")["host"] == "one-two.tunnel.test"

    cloudflared.say(f'ERR Request failed error="canceled" connIndex=0 dest={panel.url} type=http')
    until(lambda: "Request failed" in problems(panel)[0])
    assert "key-from-the-environment" not in problems(panel)[0]
    assert panel.state()["tunnel"]["state"] == "connected"
    cloudflared.say('WRN Connection terminated error="no recent network activity" connIndex=0')
    panel.tunnel_becomes("reconnecting")
    cloudflared.say("INF Connection 4e92 registered connIndex=0 location=AMS")
    panel.tunnel_becomes("connected")

    panel.do("tunnel", open=False)
    assert not harness.is_alive(run["pid"])


def test_cloudflared_is_started_again_and_its_new_name_replaces_the_old(panel, cloudflared):
    open_cloudflared(panel, cloudflared)
    cloudflared.say('failed to request quick Tunnel: Post "https://api.tunnel.test/tunnel"', "exit")
    cloudflared.run(2)
    assert "exit code 1. failed to request quick Tunnel" in problems(panel)[0]
    assert panel.state()["connection"]["oauth_url"] == ""
    cloudflared.announce("three-four.tunnel.test")
    cloudflared.register()
    panel.tunnel_becomes("connected")
    url = panel.url.replace("https://three-four.tunnel.test", panel.local)
    for host, status in (("three-four.tunnel.test", 200), ("one-two.tunnel.test", 421)):
        assert panel.http.post(url, json=rig.PING, headers={"Host": host}).status_code == status


def test_cloudflared_takes_http2_where_udp_is_blocked_and_goes_back_if_tcp_is(panel, cloudflared):
    def protocol(number):
        argv = cloudflared.run(number)["argv"]
        return argv[argv.index("--protocol") + 1]

    failures = ['ERR Failed to dial a quic connection error="timeout" connIndex=0'] * 3
    panel.do("preferences", provider="cloudflared")
    panel.do("tunnel", open=True)
    assert protocol(1) == "quic"
    cloudflared.say(*failures)
    assert protocol(2) == "http2"
    assert panel.control.tunnel.problems[0].text.kind == "tunnel.other_protocol"
    cloudflared.say(*["ERR Unable to establish connection with Cloudflare edge connIndex=0"] * 3)
    assert protocol(3) == "quic"

    # A tunnel that was open keeps its address through a bad minute.
    cloudflared.announce("one-two.tunnel.test")
    cloudflared.register()
    cloudflared.say(*failures, "ERR The last line connIndex=0")
    until(lambda: "The last line" in problems(panel)[0])
    assert panel.tunnel_becomes("connected")["host"] == "one-two.tunnel.test"


def test_a_cloudflared_that_stays_offline_is_replaced(panel, cloudflared, monkeypatch):
    first = open_cloudflared(panel, cloudflared)
    monkeypatch.setattr(cloudflared_module, "OFFLINE_SECONDS", 0.05)
    cloudflared.say("INF Retrying connection in up to 1s connIndex=0 event=0")
    until(lambda: any("started again" in problem for problem in problems(panel)))
    assert not harness.is_alive(first["pid"])


@posix_only
@pytest.mark.parametrize("ending", ["quit", "Ctrl+C", "kill"])
def test_no_tunnel_or_automatic_pause_outlives_the_panel(
    root, environ, cloudflared, connect, tmp_path, stack, ending
):
    # A test run in the background ignores SIGINT, and the panel would inherit that.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    stack.callback(signal.signal, signal.SIGINT, before)
    with rig.panel_process([root], environ, tmp_path / "log") as panel:
        run = open_cloudflared(panel, cloudflared)
        assert panel.state()["workspace"]["held"] == "exposed"
        if ending == "quit":
            panel.do("quit")
        else:
            panel.process.send_signal(signal.SIGKILL if ending == "kill" else signal.SIGINT)
        assert panel.process.wait(30) == 0 or ending == "kill"
        until(lambda: not harness.is_alive(run["pid"]))
    harness.write_tree(root, {"a.txt": "free\n"})
    assert "free" in connect().ok("read_file", path="a.txt")


class MemoryKeyring(keyring.backend.KeyringBackend):
    priority = -1

    def __init__(self):
        self.kept = {}

    def set_password(self, service, username, password):
        self.kept[service, username] = password

    def get_password(self, service, username):
        return self.kept.get((service, username))

    def delete_password(self, service, username):
        del self.kept[service, username]


def test_the_token_goes_to_the_keyring_when_there_is_one(tmp_path):
    TokenStore(tmp_path).save("an_older_token")
    keyring.set_keyring(backend := MemoryKeyring())
    TokenStore(tmp_path).save("the_new_token")
    assert "_token" not in (tmp_path / "ngrok-token.json").read_text()
    store = TokenStore(tmp_path)
    assert (store.place, store.load()) == ("keyring", "the_new_token")
    keyring.set_keyring(keyring.backends.fail.Keyring())
    with pytest.raises(Refusal, match="Unlock it"):
        store.load()
    keyring.set_keyring(backend)
    store.forget()
    assert (backend.kept, TokenStore(tmp_path).load()) == ({}, "")


@posix_only
@pytest.mark.parametrize("lack", ["fails", "keeps nothing", "is not installed"])
def test_the_token_goes_to_a_private_file_when_the_keyring(tmp_path, monkeypatch, lack):
    if lack == "keeps nothing":
        keyring.set_keyring(keyring.backends.null.Keyring())
    elif lack == "is not installed":
        monkeypatch.setitem(sys.modules, "keyring", None)
    TokenStore(tmp_path).save("the_new_token")
    store = TokenStore(tmp_path)
    assert (store.place, store.load()) == ("file", "the_new_token")
    assert stat.S_IMODE(Path(tmp_path, "ngrok-token.json").stat().st_mode) == 0o600
