"""OAuth and the access key, through a real TLS reverse proxy."""

import subprocess
import sys
import threading
import time
from contextlib import asynccontextmanager
from pathlib import Path
from types import SimpleNamespace

import httpx2
import pytest
from mcp.client.oauth import BrowserAuth
from mcp.client.streamable_http import streamable_http_client

from coding_apps.remote import approvals, grants, provider
from tests import harness
from tests.apps.panel import rig
from tests.apps.remote.oauth_client import WebApp, code_on, query_of

SERVER_METADATA = "/.well-known/oauth-authorization-server/mcp"


@pytest.fixture
def http(proxy):
    with rig.web_client(proxy.tls, base_url=proxy.base) as client:
        yield client


def let_time_pass(monkeypatch, module, seconds):
    monkeypatch.setattr(module, "time", SimpleNamespace(time=lambda: time.time() + seconds))


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_the_sdks_own_client_signs_in_and_calls_a_tool(panel, proxy, root, mode):
    (root / "a.txt").write_text("through the proxy\n")

    def person(url):
        with rig.web_client(proxy.tls, follow_redirects=True) as browser:
            waiting = browser.get(url)
            (asked,) = panel.state()["approvals"]
            assert (asked["name"], asked["code"]) == ("SDK client", code_on(waiting.text))
            panel.do("approval", code=asked["code"], approved=True)
            browser.get(waiting.url)

    async def open_url(url):
        threading.Thread(target=person, args=(url,)).start()

    def https(**options):
        return httpx2.AsyncClient(verify=proxy.tls, trust_env=False, timeout=60, **options)

    @asynccontextmanager
    async def transport():
        auth = BrowserAuth("SDK client", open_url=open_url, http_client_factory=https)
        async with (
            https(auth=auth) as client,
            streamable_http_client(f"{proxy.base}/mcp", http_client=client) as streams,
        ):
            yield streams

    with harness.client_of(transport(), mode) as agent:
        assert "1|through the proxy" in agent.ok("read_file", path="a.txt")
    assert [grant["name"] for grant in panel.state()["grants"]] == ["SDK client"]


def test_without_a_credential_the_answer_is_401_with_json_and_the_way_to_sign_in(http, proxy):
    response = http.post("/mcp", json=rig.PING)
    assert (response.status_code, response.json()["error"]) == (401, "unauthorized")
    metadata = response.headers["www-authenticate"].split('"')[1]
    resource = http.get(metadata).json()
    assert [resource["resource"]] == resource["authorization_servers"] == [f"{proxy.base}/mcp"]
    server = http.get(SERVER_METADATA).json()
    assert server["issuer"] == f"{proxy.base}/mcp"
    assert server["token_endpoint"] == f"{proxy.base}/token"


def test_a_refusal_of_a_long_request_comes_through_the_proxy(http):
    for path, status in (("/mcp", 401), ("/register", 413)):
        answers = {http.post(path, content=b" " * 900_000).status_code for _ in range(10)}
        assert answers == {status}


def test_a_client_with_the_private_url_finds_no_sign_in_whoever_else_comes(panel, http):
    own = httpx2.URL(panel.url).path
    names = ("oauth-protected-resource", "oauth-authorization-server", "openid-configuration")

    def found(path):
        """In the order of the MCP specification, and then the forms of older clients."""
        places = [f"/.well-known/{name}{end}" for name in names for end in (path, "")]
        places += [f"{path}/.well-known/{name}" for name in names]
        answers = {place: http.get(place).status_code for place in places}
        assert {*answers.values()} <= {200, 404}
        return [place.removeprefix("/.well-known/") for place in places if answers[place] == 200]

    for path, status in ((own, 200), ("/mcp", 401)):
        assert http.post(path, json=rig.PING).status_code == status
        assert found(own) == []
        assert found("/mcp") == [f"{name}/mcp" for name in names[:2]]


@pytest.mark.parametrize("registered", ["client_secret_basic", "client_secret_post", None])
def test_a_secret_may_come_either_way_but_must_come(panel, http, registered):
    app = WebApp(http, **({"token_endpoint_auth_method": registered} if registered else {}))
    name, secret = app.identity["client_id"], app.identity["client_secret"]
    form = {"grant_type": "refresh_token"}
    form["refresh_token"] = app.sign_in(panel).tokens["refresh_token"]

    def statuses(secret):
        in_body = http.post("/token", data=form | {"client_id": name, "client_secret": secret})
        return {
            in_body.status_code,
            http.post("/token", data=form, auth=(name, secret)).status_code,
        }

    assert (statuses(secret), statuses("wrong"), statuses("")) == ({200}, {401}, {401})


def test_each_redirect_to_a_client_names_the_issuer(panel, http, proxy):
    metadata = http.get(SERVER_METADATA).json()
    assert metadata["authorization_response_iss_parameter_supported"] is True
    for approved in (True, False):
        app = WebApp(http)
        panel.do("approval", code=app.ask(), approved=approved)
        assert "iss" not in query_of(app.waiting_url)
        assert app.outcome()["iss"] == metadata["issuer"] == f"{proxy.base}/mcp"
    refused = http.get("/authorize", params=app.query(code_challenge=None))
    assert query_of(refused.headers["location"])["iss"] == metadata["issuer"]


def test_a_token_is_served_from_any_origin_but_no_page_can_ask_for_one(panel, http):
    app = WebApp(http).sign_in(panel)
    http.headers["Origin"] = "https://client.test"
    assert (app.ping(), app.ping("wrong")) == (200, 401)
    assert WebApp(http).registration.status_code == 403


def test_the_panel_is_not_behind_the_tunnel_and_its_token_opens_nothing_there(panel, http):
    assert http.post(panel.url, json=rig.PING).status_code == 200
    for path in ("/", "/api/state", "/app.js", "/mcp"):
        assert http.get(path, headers=panel.headers).status_code == 401


def test_geminis_habits_are_met(panel, http):
    app = WebApp(http, grant_types=["authorization_code"])
    panel.do("approval", code=app.ask(), approved=True)
    outcome = app.outcome()
    assert len(app.state) == 1200
    assert outcome["state"] == app.state
    app.tokens = app.exchange(outcome["code"]).json()
    refreshed = [app.refresh().json() for _ in range(2)]
    assert {each["refresh_token"] for each in refreshed} == {app.tokens["refresh_token"]}
    assert [app.ping(each["access_token"]) for each in (app.tokens, *refreshed)] == [200] * 3
    assert app.ping(app.tokens["refresh_token"]) == 401
    assert panel.state()["grants"][0]["returns_to"] == "oauth-redirect.googleusercontent.com"


def test_nothing_is_granted_until_the_owner_approves(panel, http):
    app = WebApp(http)
    code = app.ask()
    assert http.get(app.waiting_url).status_code == 200
    (waiting,) = panel.control.oauth.approvals.waiting()
    for guess in (code, waiting.page_secret, waiting.authorization_code):
        assert app.exchange(guess).json()["error"] == "invalid_grant"
    panel.do("approval", code=code, approved=False)
    assert "expired or was answered" in panel.refused("approval", code=code, approved=True)
    outcome = app.outcome()
    assert (outcome["error"], "code" in outcome) == ("access_denied", False)
    assert http.get(app.waiting_url).status_code == 410


def test_a_code_needs_its_verifier_and_its_client_and_works_once(panel, http):
    app, other = WebApp(http), WebApp(http)
    refused = http.get("/authorize", params=app.query(code_challenge=None))
    assert query_of(refused.headers["location"])["error"] == "invalid_request"
    panel.do("approval", code=app.ask(), approved=True)
    code = app.outcome()["code"]
    assert app.exchange(code, code_verifier="x" * 64).status_code == 400
    assert other.exchange(code, code_verifier=app.verifier).status_code == 400
    assert [app.exchange(code).status_code for _ in range(2)] == [200, 400]


def test_bad_registrations_and_requests_are_refused(http):
    for redirect in ("javascript:alert(1)", "http://app.test/cb", "https://app.test/cb#x"):
        assert WebApp(http, redirect=redirect).registration.status_code == 400
    for redirect in ("http://127.0.0.1:5/cb", "http://[::1]:5/cb", "editor://mcp/cb"):
        assert WebApp(http, redirect=redirect).registration.status_code == 201
    assert http.post("/register", json={"client_name": "x" * 20_000}).status_code == 413
    app = WebApp(http)
    assert http.get("/authorize", params=app.query(redirect_uri="https://b.test/")).is_client_error
    elsewhere = http.get("/authorize", params=app.query(resource="https://b.test/mcp"))
    assert query_of(elsewhere.headers["location"])["error"] == "invalid_target"


def test_strangers_fill_only_bounded_memory_and_push_no_one_out(panel, http, environ, monkeypatch):
    monkeypatch.setattr(provider, "MOST_UNAPPROVED_CLIENTS", 5)
    mine, forgotten = WebApp(http), WebApp(http)
    code = mine.ask()
    for _ in range(approvals.MOST_WAITING + 2):
        last = http.get("/authorize", params=WebApp(http).query())
    assert query_of(last.headers["location"])["error"] == "temporarily_unavailable"
    assert len(panel.state()["approvals"]) == approvals.MOST_WAITING
    assert http.get("/authorize", params=forgotten.query()).status_code == 400
    assert not Path(environ["MCP_STATE_DIR"], "oauth-grants.json").exists()
    panel.do("approval", code=code, approved=True)
    assert mine.exchange(mine.outcome()["code"]).status_code == 200
    let_time_pass(monkeypatch, approvals, approvals.WAIT_SECONDS + 1)
    assert panel.state()["approvals"] == []


@pytest.mark.parametrize("stranger", ["192.0.2.{}, 198.51.100.7", "2001:db8::{}"])
def test_a_stranger_who_fills_every_place_does_not_keep_the_owner_out(
    start, stack, monkeypatch, stranger
):
    monkeypatch.setattr(provider, "MOST_UNAPPROVED_CLIENTS", 5)
    panel = start("--public-host", rig.PUBLIC_NAME)
    mine, theirs = (stack.enter_context(rig.web_client(base_url=panel.local)) for _ in range(2))
    mine.headers["X-Forwarded-For"] = "203.0.113.1"

    def flood():
        for number in range(approvals.MOST_WAITING + 1):
            theirs.headers["X-Forwarded-For"] = stranger.format(number)
            last = theirs.get("/authorize", params=WebApp(theirs, "Other").query(resource=None))
        assert query_of(last.headers["location"])["error"] == "temporarily_unavailable"
        return panel.state()["approvals"]

    app = WebApp(mine, "Mine")
    before = flood()
    mine.get("/authorize", params=app.query(resource=None))
    first, *others = flood()
    assert (first["name"], others) == ("Mine", before[1:])


def test_tokens_expire(panel, http, monkeypatch):
    app = WebApp(http).sign_in(panel)
    let_time_pass(monkeypatch, grants, grants.ACCESS_SECONDS + 1)
    assert app.ping() == 401
    assert app.ping(app.refresh().json()["access_token"]) == 200
    let_time_pass(monkeypatch, grants, 2 * grants.IDLE_SECONDS)
    assert app.refresh().json()["error"] == "invalid_grant"


def test_a_grant_is_revoked_by_the_owner_or_by_its_client(panel, http):
    first, second, third = (WebApp(http, name).sign_in(panel) for name in "abc")
    panel.do("revoke", grant=next(g["id"] for g in panel.state()["grants"] if g["name"] == "a"))
    http.post("/revoke", data=second.identity | {"token": second.tokens["access_token"]})
    assert [app.ping() for app in (first, second, third)] == [401, 401, 200]
    assert [app.refresh().status_code for app in (first, second, third)] == [400, 400, 200]
    assert [grant["name"] for grant in panel.state()["grants"]] == ["c"]


def test_a_rotation_by_another_process_ends_the_key_and_every_token(panel, http, environ, root):
    app, late, old_url = WebApp(http).sign_in(panel), WebApp(http), panel.url
    panel.do("approval", code=late.ask(), approved=True)
    unused_code = late.outcome()["code"]
    rotate = (
        "import argparse, os; from coding_kit.server import access_key;"
        "from coding_kit.base import settings;"
        "flags = argparse.Namespace(workspace='.');"
        "access_key.AccessKey(settings.load_settings(flags, os.environ)).rotate()"
    )
    subprocess.run([sys.executable, "-c", rotate], env=environ, cwd=root, check=True)
    assert (app.ping(), app.refresh().status_code) == (401, 400)
    assert late.exchange(unused_code).status_code == 400
    assert http.post(old_url, json=rig.PING).status_code == 401
    assert http.post(panel.url, json=rig.PING).status_code == 200
    assert panel.state()["grants"] == []
    assert app.sign_in(panel).ping() == 200


def test_a_new_public_name_moves_oauth_there_and_leaves_old_tokens_behind(panel, http):
    app = WebApp(http).sign_in(panel)
    panel.do("tunnel", open=False)
    panel.do("preferences", domain="other.tunnel.test")
    panel.do("tunnel", open=True)
    panel.tunnel_becomes("connected")
    http.headers["Host"] = "other.tunnel.test"
    issuer = http.get(SERVER_METADATA).json()["issuer"]
    assert issuer == "https://other.tunnel.test/mcp"
    assert (app.ping(), app.refresh().status_code) == (401, 400)
    assert panel.state()["grants"][0]["current"] is False


def test_grants_survive_a_restart_and_no_file_or_log_holds_a_token(root, environ, tmp_path):
    port, edge_port, log = harness.free_port(), harness.free_port(), tmp_path / "log"
    with (
        rig.tls_proxy(tmp_path / "nginx", edge_port, port) as proxy,
        rig.web_client(proxy.tls, base_url=proxy.base) as http,
    ):
        arguments = [root, "--port", port, "--public-host", proxy.host]
        with rig.panel_process(arguments, environ, log) as panel:
            app = WebApp(http).sign_in(panel)
            key = panel.state()["connection"]["key"]
        with rig.panel_process(arguments, environ, log):
            assert (app.ping(), app.refresh().status_code) == (200, 200)
    state = Path(environ["MCP_STATE_DIR"])
    stored = b"".join(path.read_bytes() for path in (log, *state.rglob("*")) if path.is_file())
    assert app.identity["client_id"].encode() in stored
    for name in ("access_token", "refresh_token"):
        assert app.tokens[name].encode() not in stored
    assert key not in log.read_text()
