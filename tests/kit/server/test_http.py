import http.client
import json
import os
import socket
import subprocess

import httpx
import pytest

from coding_kit.base import limits
from coding_kit.server.access_key import AccessKey
from tests import harness
from tests.harness import http_server, need, settings_for, until

PING = {"jsonrpc": "2.0", "id": 1, "method": "ping"}


def post(url, headers=(), body=PING):
    with httpx.Client(trust_env=False, timeout=60) as client:
        request = client.build_request("POST", url, json=body, headers=dict(headers))
        if "Accept" not in dict(headers):
            del request.headers["Accept"]
        return client.send(request)


def call(name, **arguments):
    return {**PING, "method": "tools/call", "params": {"name": name, "arguments": arguments}}


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    folder = tmp_path_factory.mktemp("http")
    (folder / "project").mkdir()
    with http_server([str(folder / "project")], harness.isolated_environ(folder)) as url:
        yield url


@pytest.mark.parametrize("path", ["/mcp", "/mcp/"])
@pytest.mark.parametrize(
    "headers",
    [
        {},
        {"Accept": "application/json"},
        {"Accept": "*/*"},
        {"Mcp-Session-Id": "from-before-a-restart"},
        {"Host": "LocalHost:1", "Origin": "http://[::1]:6274"},
    ],
)
def test_loopback_is_served_with_no_key(base, path, headers):
    response = post(base + path, headers, call("list_files"))
    assert response.status_code == 200
    assert response.json()["result"]["isError"] is False


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "demo.tunnel.test"}, 421),
        ({"Host": "localhost.demo.test"}, 421),
        ({"Host": "demo.test@localhost"}, 421),
        ({"Origin": "https://demo.test"}, 403),
        ({"Origin": "null"}, 403),
        ({"X-Forwarded-For": "127.0.0.1"}, 403),
        ({"Forwarded": "for=127.0.0.1"}, 403),
    ],
)
def test_other_sites_are_refused_with_the_setting(base, headers, status):
    response = post(base + "/mcp", headers)
    assert response.status_code == status
    assert "--public-host" in response.text


def test_request_and_content_limits(base):
    def write(length):
        return post(base + "/mcp", body=call("write_file", path="big", content="x" * length))

    assert write(5 * limits.MB).json()["result"]["isError"] is False
    assert "10 MB" in write(limits.CONTENT_BYTES + 1).json()["result"]["content"][0]["text"]
    too_large = write(limits.REQUEST_BYTES)
    assert too_large.status_code == 413 and "16 MiB" in too_large.text


@pytest.mark.parametrize(
    ("path", "headers", "status"),
    [("/mcp", {}, 413), ("/wrong", {}, 404), ("/mcp", {"Host": "demo.test"}, 421)],
)
def test_a_refusal_reaches_a_client_that_is_still_sending(base, path, headers, status):
    assert harness.status_after_sending(base + path, headers) == status


def test_a_refusal_does_not_wait_for_the_body_and_a_silent_client_is_let_go(base):
    head = "POST /mcp HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nExpect: 100-continue\r\n"
    with socket.create_connection(("127.0.0.1", httpx.URL(base).port), 60) as client:
        client.sendall(f"{head}Content-Length: {10**12}\r\n\r\n".encode())
        answer = client.makefile("rb").read()
    assert answer.startswith(b"HTTP/1.1 413 ") and answer.endswith(b'16 MiB."}')


def test_a_cancel_or_a_hang_up_ends_the_command(base):
    def text(name, **arguments):
        return post(base + "/mcp", body=call(name, **arguments)).json()["result"]["content"][0][
            "text"
        ]

    def start(job):
        connection = http.client.HTTPConnection(base.removeprefix("http://"), timeout=60)
        body = {**call("run_command", command="python sleep.py"), "id": job}
        headers = {"Content-Type": "application/json", "User-Agent": "first"}
        connection.request("POST", "/mcp", json.dumps(body), headers)
        until(lambda: "asleep" in text("wait_command", job=job, seconds=0, offset=0))
        return connection

    def cancel(job, client):
        body = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": job}}
        assert post(base + "/mcp", {"User-Agent": client}, body).status_code == 202

    text(
        "write_file",
        path="sleep.py",
        content="import time\nprint('asleep', flush=True)\ntime.sleep(60)",
    )
    one, two = start("j1"), start("j2")
    cancel("j2", "second")
    cancel("j1", "first")
    assert one.getresponse().status == 202
    assert "cancelled" in text("wait_command", job="j1")
    assert text("wait_command", job="j2", seconds=0).startswith("running")
    one.close()
    two.close()
    assert "cancelled" in text("wait_command", job="j2")


@pytest.mark.parametrize(
    "other",
    [call("search_code", query="asleep"), call("write_file", path="long", content="x" * 500_000)],
    ids=["search", "long write"],
)
def test_cancelling_another_call_with_the_same_id_leaves_the_command_running(root, environ, other):
    script = "import os, time\nprint('asleep', flush=True)\nwhile not os.path.exists('wake'): "
    harness.write_tree(root, {"sleep.py": script + "time.sleep(0.05)"})
    headers = {"Content-Type": "application/json", "User-Agent": "twins"}
    cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}
    with http_server([str(root)], environ) as url:
        command = http.client.HTTPConnection(url.removeprefix("http://"), timeout=60)
        body = json.dumps(call("run_command", command="python sleep.py"))
        command.request("POST", "/mcp", body, headers)
        output = call("wait_command", job="j1", seconds=0, offset=0)
        until(lambda: "asleep" in post(url + "/mcp", body=output).text)
        assert post(url + "/mcp", headers, other).status_code == 200
        assert post(url + "/mcp", headers, cancel).status_code == 202
        (root / "wake").touch()
        response = command.getresponse()
        assert response.status == 200 and b"exit code 0" in response.read()
        command.close()


def test_other_methods_and_paths_get_a_plain_answer(base):
    assert httpx.get(base + "/mcp", trust_env=False).status_code == 405
    assert post(base + "/").status_code == post(base + "/wrong/mcp").status_code == 404


@pytest.mark.parametrize(
    "scenario",
    [
        "server-initialize",
        "ping",
        "tools-list",
        "dns-rebinding-protection",
        "resources-list",
        "prompts-list",
    ],
)
def test_conformance(base, scenario, tmp_path):
    command = [need("conformance"), "server", "--url", base + "/mcp", "--scenario", scenario]
    result = subprocess.run(
        command, cwd=tmp_path, capture_output=True, encoding="utf-8", timeout=120
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert ", 0 failed" in result.stdout and "Passed: 0/" not in result.stdout


def test_a_public_host_needs_the_key_on_every_request(root, environ, tmp_path):
    arguments = [str(root), "--public-host", "demo.tunnel.test"]
    key = AccessKey(settings_for(arguments, environ))
    tunnel = {"Host": "demo.tunnel.test", "X-Forwarded-For": "127.0.0.1"}
    with (
        (tmp_path / "log").open("w") as log,
        http_server(arguments, environ, stdout=log, stderr=log) as url,
    ):
        old = key.current()
        for headers in ({}, tunnel, {"Authorization": "Bearer wrong"}, {"Authorization": old}):
            for path in ("/mcp", "/wrong/mcp", "/%ff/mcp", f"/{old[:-1]}/mcp", "/"):
                response = post(url + path, headers)
                assert (response.status_code, response.json()["error"]) == (401, "unauthorized")
        assert post(f"{url}/{old}/mcp", tunnel).status_code == 200
        assert post(f"{url}/mcp", {"Authorization": f"Bearer {old}"}).status_code == 200
        assert post(f"{url}/{old}/mcp", {"Host": "other.test"}).status_code == 421

        new = key.rotate()
        assert post(f"{url}/{old}/mcp").status_code == 401
        with harness.client_of(f"{url}/{new}/mcp") as agent:
            agent.ok("list_files")
    logged = (tmp_path / "log").read_text()
    assert "https://demo.tunnel.test/KEY/mcp" in logged and old not in logged and new not in logged
    assert json.loads(key.path.read_text()) == {"format": 1, "key": new}
    assert os.name == "nt" or key.path.stat().st_mode & 0o077 == 0


def test_binding_every_address_keeps_the_checks_on(root, environ):
    key = "k" * 20
    with http_server([str(root), "--host", "0.0.0.0"], {**environ, "MCP_ACCESS_KEY": key}) as url:
        assert post(url + "/mcp").status_code == 401
        assert post(f"{url}/{key}/mcp").status_code == 200
        assert post(f"{url}/{key}/mcp", {"Host": "demo.tunnel.test"}).status_code == 421
        assert post(url + "/mcp", {"Origin": "http://demo.test"}).status_code == 401
        for path in ("/.well-known/oauth-protected-resource", f"/{key}/mcp/.well-known/a"):
            assert httpx.get(url + path, trust_env=False).status_code == 404


@pytest.mark.parametrize(("flags", "without"), [([], 403), (["--public-host", "a.test"], 401)])
def test_any_origin_is_served_with_the_key_and_none_without(root, environ, flags, without):
    key = "k" * 20
    with http_server([str(root), *flags], {**environ, "MCP_ACCESS_KEY": key}) as url:
        for origin in ("https://client.test", "vscode-file://vscode-app", "null"):
            site = {"Origin": origin}
            served = post(f"{url}/{key}/mcp", site)
            assert served.status_code == 200 and "access-control-allow-origin" not in served.headers
            assert post(f"{url}/mcp", site | {"Authorization": f"Bearer {key}"}).status_code == 200
            assert post(f"{url}/{key}/mcp", site | {"Host": "client.test"}).status_code == 421
            for path in ("/mcp", "/wrong/mcp", f"/{key}"):
                for token in ({}, {"Authorization": "Bearer wrong"}):
                    assert post(url + path, site | token).status_code == without


def test_a_keyless_server_serves_no_page_with_the_key_of_an_earlier_tunnel(root, environ):
    key = AccessKey(settings_for([str(root)], environ))
    site = {"Origin": "https://page.test"}
    with http_server([str(root)], environ) as url:
        assert post(f"{url}/guess/mcp", site).status_code == 403 and not key.path.exists()
        assert post(f"{url}/{key.current()}/mcp").status_code == 200
        assert post(f"{url}/{key.current()}/mcp", site).status_code == 403
        bearer = {"Authorization": f"Bearer {key.current()}"}
        assert post(f"{url}/mcp", site | bearer).status_code == 403
