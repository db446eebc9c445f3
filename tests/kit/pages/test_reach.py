"""What a page can reach, how its browser is confined, and how long both last."""

import os
import re
import socket
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from inline_snapshot import snapshot

import mcp_coding_agent
from coding_kit import grants
from coding_kit.base import limits, own_ports
from coding_kit.base.grant import Grant
from coding_kit.pages import reach
from tests import harness
from tests.harness import linux_only, until
from tests.kit.pages.sites import Site, listener
from tests.kit.sandbox import outside

pytestmark = pytest.mark.xdist_group("reach")
LOGIN = "<form method=post action=/login><input name=user><button>Log in</button></form>"


def grant(root, environ, kind, value):
    grants.grant(harness.open_workspace(root, environ), Grant(kind, str(value)))


def reaching(port):
    """In every way that a page has."""
    at = f"127.0.0.1:{port}"
    return f"""<img src="http://{at}/image"><iframe src="http://{at}/frame"></iframe><script>
        fetch("http://localhost:{port}/fetch", {{mode: "no-cors"}}).catch(() => 0);
        navigator.sendBeacon("http://{at}/beacon"); new WebSocket("ws://{at}/socket");
        new Worker(URL.createObjectURL(new Blob([`fetch("http://{at}/worker").catch(() => 0)`])));
        </script>"""


def browsers(root):
    """The processes that the server of this project has started."""
    found = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if f"--user-data-dir={root.parent}" in " ".join(process.cmdline()):
                found.append(process)
    return found


def test_an_unanswered_request_is_named_unless_it_is_for_the_tabs_icon(
    connect, root, environ, monkeypatch
):
    monkeypatch.setattr("coding_kit.pages.events._REQUEST_SECONDS", 1)
    grant(root, environ, "command", "python3 -m server")
    site = Site(connect(), root)
    site.write("<link rel=icon href=/never.png><script>fetch('/never/api')</script>Shop")
    rows = site.ok(f"localhost:{site.serve()}").splitlines()
    assert [row for row in rows if "never" in row] == ["Not answered yet: GET /never/api"]


@pytest.mark.parametrize("flags", [(), ("--network",), ("--sandbox", "off")])
def test_a_page_reaches_its_job_and_a_granted_port_and_no_other(connect, root, environ, flags):
    grant(root, environ, "command", "python3 -m server")
    site = Site(connect(*flags), root)
    with listener() as (port, asked):
        site.write(reaching(port))
        url = f"localhost:{site.serve()}"
        blocked = [row for row in site.ok(url).splitlines() if row.startswith("Blocked")]
        assert len(blocked) == 1 and blocked[0].endswith(f"allow port {port}`")
        assert f"allow port {port}" in site.ok(f"{url}/to/http://127.0.0.1:{port}/redirect")
        assert asked == []
        waiting = grants.waiting(harness.open_workspace(root, environ))
        assert [each.grant for each in waiting] == [Grant("port", str(port))]

        grant(root, environ, "port", port)
        assert "Blocked" not in site.ok(url, "wait 0.3s")
        assert {"/image", "/frame", "/fetch", "/socket", "/worker"} <= {*asked}


def test_a_grant_is_for_its_project_and_never_for_our_own_port(connect, root, environ, monkeypatch):
    (other := root.parent / "other").mkdir()
    with listener() as (port, asked):
        grant(root, environ, "port", port)
        connect(workspace=other).refused_as("page.no_job", "view_page", url=str(port))
        site = Site(connect(), root)
        assert site.ok(str(port)).endswith("| the owner's own")
        asked.clear()
        monkeypatch.setattr(own_ports, "_announced", {(Path(environ["MCP_STATE_DIR"]), port)})
        site.agent.refused_as("page.own_port", "view_page", url=str(port))
        assert "allow" not in site.view(reaching(port)) and asked == []
    monkeypatch.undo()
    site.agent.refused_as("page.no_answer", "view_page", url=str(port))


def test_a_host_is_named_with_its_grant_and_opened_by_it(agent, root, environ, monkeypatch):
    site, resolve, looked_up = Site(agent, root), socket.getaddrinfo, []

    def on_loopback(name, *rest, **options):
        looked_up.append(name)
        return resolve("127.0.0.1", *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", on_loopback)
    with listener() as (port, asked):
        html = f'<img src="http://cdn.example.test:{port}/a"><img src="http://b.example.test/b">'
        assert f"allow host cdn.example.test:{port}" in site.view(html)
        assert looked_up == []
        grant(root, environ, "host", f"cdn.example.test:{port}")
        grant(root, environ, "port", port)
        reply = site.view(html)
        assert asked == ["/a"] and reply.count("Blocked") == 1 and "host b.example.test" in reply


def test_with_no_sandbox_a_host_opens_to_pages_alone(connect, root, environ, monkeypatch):
    site = Site(connect("--sandbox", "off"), root)
    monkeypatch.setattr("urllib.request.getproxies", dict)
    outside.resolve_on_loopback(monkeypatch)
    with listener() as (port, asked):
        wanted = Grant("host", f"cdn.test:{port}", "--to-tools")
        html = f'<img src="http://{wanted.value}/a">'
        assert f"`{wanted.command}`" in site.view(html) and asked == []
        grants.grant(harness.open_workspace(root, environ), wanted)
        assert "Blocked" not in site.view(html) and asked == ["/a"]


def test_files_pass_the_path_guard(site):
    (site.root.parent / "outside.html").write_text("outside")
    os.symlink(site.root.parent / "outside.html", site.root / "link.html")
    names = [
        ".env",
        "link.html",
        "..%2foutside.html",
        (site.root / "open.txt").as_uri(),
        "open.txt",
    ]
    script = "".join(f"await show({name!r});" for name in names)
    show = "name => fetch(name).then(r => r.text(), () => '').then(t => out.append(`(${t})`))"
    site.write(_env="PASSWORD=x", open_txt="open")
    reply = site.view(f"<p id=out></p><script type=module>const show = {show}; {script}</script>")
    assert reply.endswith("\n| ()()()()(open)")
    for url in (
        ".env",
        "link.html",
        "../outside.html",
        (site.root.parent / "outside.html").as_uri(),
    ):
        site.agent.refused("view_page", url=url)
    site.agent.refused_as("page.bad_url", "view_page", url="chrome://version")


def test_a_page_cannot_go_to_a_file_url(site):
    site.write(open_txt="its text")
    url = (site.root / "open.txt").as_uri()
    reply = site.view(f"<iframe src={url}></iframe><a href={url}>Go</a>", "click Go")
    assert "its text" not in reply and "Not allowed to load local resource" in reply


def test_a_built_page_finds_its_assets(site):
    built = {"dist/index.html": "<body><script src=/assets/a.js></script>"}
    harness.write_tree(site.root, built | {"dist/assets/a.js": "document.body.append('Built')"})
    for url in ("dist", (site.root / "dist/index.html").as_uri()):
        assert site.ok(url).endswith("| Built")


def test_a_jobs_page_gets_no_files(agent, root):
    site = Site(agent, root)
    site.write("<script src=http://project.localhost/a.js></script>", a_js="document.title = 'ran'")
    assert not site.ok(f"{site.serve()}").startswith('"ran"')


def test_a_path_alone_is_the_jobs_unless_it_is_a_file_of_the_project(agent, root):
    site = Site(agent, root)
    site.write("Up")
    first = f"http://localhost:{site.serve()}/"
    assert site.ok("/index.html").startswith(first)
    assert site.serve() and site.ok("/").startswith(first)
    assert site.ok(str(root / "index.html")).startswith("index.html")


def test_a_failing_form_shows_the_servers_answer(agent, root):
    site = Site(agent, root)
    send = "fetch('/slow').then(() => fetch('/users', {method: 'POST', body: 'x'}))"
    site.write(f'<button onclick="{send}">Join</button>')
    site.serve()
    assert site.ok("/", "click Join").splitlines()[1:] == snapshot(
        ['Failed (step 1): POST /users: 422 {"email": "is taken"}', "| [button Join]"]
    )


def test_a_job_that_is_starting_is_waited_for_and_a_wrong_port_is_told(agent, root, monkeypatch):
    site = Site(agent, root)
    site.write("Up")
    port = site.serve(delay=1)
    assert site.ok(f"http://localhost:{port}").endswith("| Up")
    monkeypatch.setattr(reach, "_STARTING_SECONDS", 0)
    told = agent.refused_as("page.other_port", "view_page", url=f"{harness.free_port()}")
    assert told["ports"] == [str(port)]


def test_cookies_last_while_the_job_does_and_then_the_idle_browser_ends(agent, root, monkeypatch):
    site = Site(agent, root)
    site.write(LOGIN)
    monkeypatch.setattr(limits, "BROWSER_IDLE_SECONDS", 0.05)
    port = site.serve()
    assert browsers(root) == []
    assert site.ok(f"127.0.0.1:{port}", "type user = ada", "click Log in").endswith("| user=ada")
    agent.ok("wait_command", job="j1", seconds=1)
    monkeypatch.setattr(limits, "BROWSER_IDLE_SECONDS", 60)
    assert site.ok("/me").endswith("| user=ada")
    agent.ok("stop_command", job="j1")
    site.serve(port)
    monkeypatch.setattr(limits, "BROWSER_IDLE_SECONDS", 0.05)
    assert site.ok("/me").endswith("| nobody") and browsers(root)
    agent.ok("stop_command", job="j2")
    until(lambda: not browsers(root))


@linux_only
def test_the_browser_has_neither_the_project_nor_the_hosts_network(agent, root, environ):
    harness.need("bwrap")
    site = Site(agent, root)
    site.view("Here")
    process = next(each for each in browsers(root) if each.name() == "chromium")
    assert os.path.exists(f"/proc/{process.pid}/root/usr/bin")
    for path in (root / "index.html", Path(environ["HOME"], ".gitconfig")):
        assert path.exists() and not os.path.exists(f"/proc/{process.pid}/root{path}")
    assert os.readlink(f"/proc/{process.pid}/ns/net") != os.readlink("/proc/self/ns/net")

    process.kill()
    until(lambda: not browsers(root))
    assert site.view("Again").endswith("| Again")


def test_a_page_that_takes_too_much_memory_is_ended(connect, root):
    site = Site(connect(config="command_memory_mb = 1000"), root)
    site.write("<script>const all = []; for (;;) all.push(new Uint8Array(1e7).fill(1))</script>")
    site.agent.refused_as("page.browser_excess", "view_page", url="index.html")


def test_no_browser_of_the_projects_is_taken(connect, root, environ, monkeypatch):
    name = "browser-of-the-project" + ".exe" * (sys.platform == "win32")
    harness.write_tree(root, {f"bin/{name}": "", "index.html": ""})
    (root / "bin" / name).chmod(0o755)
    environ["PATH"] = os.pathsep.join([str(root / "bin"), environ["PATH"]])
    monkeypatch.setitem(vars(mcp_coding_agent.BROWSERS), "programs", [name])
    connect().refused_as("page.no_browser", "view_page", url="index.html")


def test_a_cancelled_call_takes_no_further_step(agent, root, environ):
    site = Site(agent, root)
    with listener() as (port, asked):
        grant(root, environ, "port", port)
        at = f"http://127.0.0.1:{port}"
        site.write(f"<img src={at}/loaded><a href={at}/paid>Pay</a>")
        call = agent.start("view_page", url="index.html", steps=["wait 5s", "click Pay"])
        until(lambda: asked)
        call.cancel()
        assert site.view("Next").endswith("| Next") and asked == ["/loaded"]


def test_through_the_launcher(launch, root):
    assert Site(launch(), root).view("<button>Go</button>", "click Go").endswith("[button Go]")


def test_a_page_passes_through_the_owners_proxy(connect, root, environ, monkeypatch):
    outside.resolve_on_loopback(monkeypatch)
    with outside.site() as owners, listener() as (port, asked):
        environ["HTTPS_PROXY"] = f"http://me:pass@127.0.0.1:{owners.port}"
        grants.grant(
            harness.open_workspace(root, environ),
            Grant("host", f"unknown.test:{port}", "--to-tools"),
        )
        Site(connect(), root).view(f'<img src="http://unknown.test:{port}/a">')
        tunnels = {(line.split()[1], each["proxy-authorization"]) for line, each in owners.requests}
        assert asked == ["/a"] and tunnels == {(f"unknown.test:{port}", "Basic bWU6cGFzcw==")}


def test_a_document_is_fetched_once_and_a_failed_socket_is_told(agent, root):
    site = Site(agent, root)
    site.write("\n<script>new WebSocket(`ws://${location.host}/live`); boom()</script>")
    reply = site.ok(f"{site.serve()}/index.html", "wait 0.3s")
    assert "\n  at index.html:2: <script>new WebSocket" in reply
    assert re.search(r"\nFailed: WebSocket ws://localhost:\d+/live: .* 404\n", reply)
    assert agent.ok("stop_command", job="j1").count("GET /index.html") == 1


def test_a_no_of_the_owners_proxy_is_told_as_that(connect, root, environ, monkeypatch):
    outside.resolve_on_loopback(monkeypatch)
    # It knows no CONNECT.
    with listener() as (port, _):
        environ["HTTP_PROXY"] = f"http://127.0.0.1:{port}"
        grants.grant(harness.open_workspace(root, environ), Grant("host", "a.test", "--to-tools"))
        refused = Site(connect(), root).agent.refused("view_page", url="http://a.test/")
        assert "network.proxy_failed" in refused.kinds
