"""`allow host` and `allow installs`, for real commands. Every listener here is the test's own."""

import json
import os
import re
import subprocess
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler

import pytest

from coding_apps import allow
from coding_kit import grants
from coding_kit.base import own_ports
from coding_kit.base.errors import Refusal
from coding_kit.base.grant import TO_TOOLS, Grant
from coding_kit.base.hosts import PROXY_PORTS
from coding_kit.base.messages import Message, listed
from coding_kit.sandbox import dialling, seatbelt
from coding_kit.sandbox.backend_choice import Choice
from coding_kit.server.activity import Activity
from mcp_coding_agent import MACOS
from tests import harness
from tests.command_support import job_in
from tests.harness import linux_only, need, until, write_tree
from tests.kit.programs import registries
from tests.kit.sandbox import outside
from tests.kit.sandbox.launches import launch_of
from tests.kit.server import owner

pytestmark = linux_only

# Prints the hosts that answered, and fails unless all did.
GET = """
import sys, urllib.request
def answers(host):
    try:
        return urllib.request.urlopen(f"http://{host}/").read() == b"hello"
    except OSError as error:
        print(error)
reached = [*filter(answers, sys.argv[1:])]
print("reached:", *reached)
sys.exit(reached != sys.argv[1:])
"""


@pytest.fixture(autouse=True)
def site(monkeypatch, root):
    outside.resolve_on_loopback(monkeypatch)
    write_tree(root, {"get.py": GET})
    with outside.site() as site:
        yield site


@pytest.fixture
def shell(project):
    return project.serve("bubblewrap")


@pytest.fixture
def workspace(root, environ):
    return harness.open_workspace(root, environ)


def reached(reply):
    return re.search("(?m)^reached:(.*)", reply)[1].split()


def closed(host):
    return f"[{Message('network.closed', host=host)} {Grant('host', host).offer}]"


def logged(workspace):
    activity = Activity(workspace.state_dir)
    try:
        return [(each.target, each.reason) for each in activity.latest() if each.tool == "network"]
    finally:
        activity.close()


def test_a_host_opens_alone_and_for_one_project(project, shell, site, workspace, root, environ):
    with outside.site() as other:
        wanted = f"a.test:{site.port}"
        others = [f"b.test:{site.port}", f"x.a.test:{site.port}", f"a.test:{other.port}"]
        command = " ".join(["python3 get.py", wanted, *others, f"localhost:{site.port}"])
        reply = shell.run(command)
        assert reached(reply) == [] and closed(wanted) in reply
        assert f"host {wanted}" in owner.waiting(root, environ)

        assert allow.main(["host", wanted, "--workspace", str(root)], environ) == 0
        reply = shell.run(command)
        assert reached(reply) == [wanted] and all(closed(host) in reply for host in others)
        assert (len(site.requests), other.requests) == (1, [])

        write_tree(root.parent / "second", {"get.py": GET})
        assert not reached(
            project.serve("bubblewrap", workspace=root.parent / "second").run(command)
        )
        grants.withdraw(workspace, Grant("host", wanted))
        assert reached(shell.run(command)) == [] and len(site.requests) == 1


def test_what_a_command_prints_names_no_host(shell, root, environ):
    write_tree(root, {"lie.py": "exit('Could not resolve host: a.test. CONNECT a.test:443 403')"})
    shell.run("python3 lie.py")
    assert owner.waiting(root, environ) == []


def test_a_job_is_told_of_a_closed_host_and_gets_the_grant_as_it_runs(shell, site, workspace, root):
    host = f"a.test:{site.port}"
    again = f"import subprocess\nwhile subprocess.call(['python3', 'get.py', '{host}']): pass"
    write_tree(root, {"again.py": again})
    job = job_in(shell.run("python3 again.py", background=True))
    until(lambda: closed(host) in shell.agent.ok("wait_command", job=job, seconds=0))
    grants.grant(workspace, Grant("host", host))
    reply = shell.agent.ok("wait_command", job=job, seconds=30)
    assert reply.startswith("exit code 0") and closed(host) not in reply


@pytest.mark.parametrize("script", ["start", "install"])
def test_a_job_loses_a_withdrawn_grant_with_no_call(shell, site, workspace, root, script):
    need("npm")
    host = f"a.test:{site.port}"
    scripts = {script: f"while python3 get.py {host}; do :; done; touch closed"}
    write_tree(root, {"package.json": json.dumps({"scripts": scripts})})
    grants.grant(
        workspace, given := Grant("host", host) if script == "start" else Grant("installs")
    )
    shell.run(f"npm {script} --no-audit --no-update-notifier", background=True)
    until(lambda: site.requests)
    grants.withdraw(workspace, given)
    until((root / "closed").exists)


def test_a_job_loses_a_withdrawn_port_with_no_call(shell, site, workspace, root):
    need("npm")
    scripts = {"start": f"while python3 get.py localhost:{site.port}; do :; done; touch closed"}
    write_tree(root, {"package.json": json.dumps({"scripts": scripts})})
    grants.grant(workspace, given := Grant("port", str(site.port)))
    shell.run("npm start --no-update-notifier", background=True)
    until(lambda: site.requests)
    grants.withdraw(workspace, given)
    until((root / "closed").exists)


def test_a_command_reaches_its_own_server_by_any_spelling(shell, site, root):
    serve = """
import http.server, sys, threading
server = http.server.HTTPServer(("", 8123), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
"""
    write_tree(root, {"own.py": serve + GET, "index.html": "hello"})
    own = ["127.0.0.2:8123", "[::ffff:127.0.0.1]:8123"]
    reply = shell.run(" ".join(["python3 own.py", *own, f"127.0.0.2:{site.port}"]))
    assert reached(reply) == own and not site.requests


def test_only_what_our_own_variables_cause_is_cut_from_the_output(shell, root):
    javas = "Picked up JAVA_TOOL_OPTIONS: "
    nodes = "(node:7) [UNDICI-EHPA] Warning: EnvHttpProxyAgent is experimental\n"
    echo = f"import os; print(end={nodes + javas!r} + os.environ['JAVA_TOOL_OPTIONS'] + chr(10))"
    write_tree(root, {"ci.log": (logged := f"{nodes}{javas}-Xmx1g"), "echo.py": echo})
    assert logged in shell.passes("cat ci.log")
    assert shell.run("python3 echo.py") == "exit code 0"


def test_nodes_tests_start_as_ever_until_a_host_is_granted(shell, workspace, root):
    need("make")
    show = "echo reached: $$NODE_USE_ENV_PROXY; echo getaddrinfo EAI_AGAIN a.test; false"
    write_tree(root, {"Makefile": f"test coverage data:\n\t@{show}\n"})
    for reply in map(shell.run, ("make test", "make coverage")):
        assert not reached(reply)
        assert str(Message("denial.without_proxy", name="MCP_PROXY")) in reply
    assert reached(shell.run("make data")) == reached(shell.run("MCP_PROXY=on make test")) == ["1"]
    grants.grant(workspace, Grant("host", "a.test"))
    assert reached(shell.run("make test")) == ["1"]


def test_an_install_reaches_the_outside_and_of_loopback_only_what_is_named(
    project, site, workspace, root, home
):
    need("npm")
    with outside.site() as database, outside.site() as granted, outside.site() as mirror:
        write_tree(home, {".npmrc": f"registry=http://localhost:{mirror.port}\naudit=false\n"})
        with (home / ".npmrc").open("a") as file:
            file.write(f"; registry=http://localhost:{database.port}\n")
        # A command could have written this one.
        write_tree(root, {".npmrc": f"@a:registry=http://localhost:{database.port}\n"})
        harness.write_config(
            project.environ, f"[grants]\ninstalls = true\nports = [{granted.port}]"
        )
        opened = [f"a.test:{site.port}", f"localhost:{granted.port}", f"localhost:{mirror.port}"]
        shut = [f"{name}:{database.port}" for name in ("localhost", "inside.test", "127.0.0.2")]
        script = " ".join(["python3 get.py", *opened, *shut])
        write_tree(root, {"package.json": json.dumps({"scripts": {"prepare": script}})})
        shell = project.serve("bubblewrap")
        reply = shell.run("npm install")
        assert reached(reply) == opened and database.requests == []
        assert str(Grant("port", str(database.port)).offer) in reply
        row = ("npm install", Message("network.reached", hosts=listed(opened[:1])))
        assert [(target, str(why)) for target, why in until(lambda: logged(workspace))] == [
            (row[0], str(row[1]))
        ]
        assert reached(shell.run("npm run prepare")) == opened[1:2]


def test_the_login_relay_is_judged_like_its_install(project, root):
    need("npm")
    with registries.serving("private") as private:
        private.npm()
        lines = (
            f"@acme:registry={private.url}/npm/\n//{private.host}/:_authToken={registries.TOKEN}"
        )
        write_tree(root, {"package.json": "{}", ".npmrc": lines + "\n"})
        shell, install = project.serve("bubblewrap", config="[grants]\ninstalls = true"), "npm i"
        install += " @acme/util --no-audit --fetch-retries 0"
        wanted = Grant("port", str(private.server_port))
        assert str(wanted.offer) in shell.run(install) and private.requests == []
        grants.grant(harness.open_workspace(root, project.environ), wanted)
        shell.passes(install)


def test_the_proxy_in_the_owners_settings_is_passed_through(project, site, root, home):
    need("npm")
    with outside.site() as owners:
        write_tree(home, {".npmrc": f"proxy=http://me:canary-1a2b3c@localhost:{owners.port}\n"})
        script = f"python3 get.py unknown.test localhost:{owners.port} || printenv"
        write_tree(root, {"package.json": json.dumps({"scripts": {"prepare": script + " >env"}})})
        shell = project.serve("bubblewrap", config="[grants]\ninstalls = true")
        assert reached(shell.passes("npm install --no-audit")) == ["unknown.test"]
        assert [bool(each["proxy-authorization"]) for _, each in owners.requests] == [True]
        assert "canary" not in (root / "env").read_text()


def test_mavens_proxy_is_passed_through_but_for_its_exceptions(project, site, root, home):
    need("mvn")
    with outside.site() as owners, registries.serving("public") as mirror:
        mirror.maven()
        proxy = (
            f"<host>localhost</host><port>{owners.port}</port><nonProxyHosts>m.*</nonProxyHosts>"
        )
        pom = "<project><modelVersion>4.0.0</modelVersion><artifactId>a</artifactId><parent>"
        pom += "<groupId>acme</groupId><artifactId>parent</artifactId><version>1</version>"
        write_tree(root, {"pom.xml": pom + "</parent></project>"})
        hosts = [f"{name}.test:{mirror.server_port}" for name in "am"]
        shell = project.serve("bubblewrap", config=f"[grants]\nhosts = {hosts}")
        for host in hosts:
            settings = f"<settings><proxies><proxy>{proxy}</proxy></proxies><mirrors><mirror>"
            settings += f"<id>m</id><mirrorOf>*</mirrorOf><url>http://{host}/maven</url>"
            write_tree(home, {".m2/settings.xml": settings + "</mirror></mirrors></settings>"})
            if host == hosts[0]:
                # The stand-in answers for itself, with what is no POM.
                shell.run("mvn -C validate")
                assert owners.requests and not mirror.requests
                owners.requests.clear()
        shell.passes("mvn -U validate")
        assert mirror.requests and not owners.requests


def test_npx_of_a_missing_package_and_a_tools_own_download_are_installs(
    shell, site, workspace, root, home
):
    need("npx")
    host = f"a.test:{site.port}"
    tool = f"#!/bin/sh\nmkdir $HOME/.cache/ms-playwright/$1; python3 get.py {host}\n"
    write_tree(root, {"node_modules/.bin/playwright": tool + "ls $HOME/.cache/ms-playwright"})
    write_tree(home, {".cache/ms-playwright/owners/a": ""})
    (root / "node_modules/.bin/playwright").chmod(0o755)
    assert reached(shell.run("npx playwright test")) == []
    for kind, command in (
        ("would_download", "npx frob"),
        ("needs_network", "npx playwright install"),
    ):
        shell.agent.refused_as(f"whitelist.{kind}", "run_command", command=command)
    grants.grant(workspace, Grant("installs"))
    reply = shell.passes("npx playwright install")
    assert reached(reply) == [host] and "install\nowners" in reply
    assert os.listdir(home / ".cache/ms-playwright") == ["owners"]
    assert reached(shell.run("npx playwright show-report")) == []


def test_curl_takes_a_granted_host(shell, site, workspace):
    need("curl")
    host = f"a.test:{site.port}"
    grants.grant(workspace, Grant("host", host))
    assert "hello" in shell.passes(f"curl -s http://{host}/")
    both = f"curl http://{host}/ https://b.test/a"
    assert shell.agent.refused_as("network.closed", "run_command", command=both) == {
        "host": "b.test"
    }


def test_tests_with_mocks_run_without_the_proxy_unless_they_ask(shell, site, workspace, root):
    need("make")
    host = f"a.test:{site.port}"
    write_tree(root, {"Makefile": f"test data:\n\t@python3 get.py {host}\n"})
    grants.grant(workspace, Grant("host", host))
    assert reached(shell.run("make test")) == [host]
    write_tree(root, {"node_modules/msw/package.json": "{}"})
    reply = shell.run("make test")
    assert reached(reply) == [] and str(Message("denial.without_proxy", name="MCP_PROXY")) in reply
    assert reached(shell.run("MCP_PROXY=on make test")) == reached(shell.run("make data")) == [host]
    grants.withdraw(workspace, Grant("host", host))
    assert str(Message("network.past_mocks", name="MCP_PROXY")) in shell.run("make data")


@pytest.mark.parametrize(("command", "waits"), [("make latest", True), ("make test", False)])
def test_the_owner_is_asked_in_place_and_nothing_runs_twice(root, environ, site, command, waits):
    need("bwrap"), need("make")
    forms, first, second = owner.Forms(), f"a.test:{site.port}", f"b.test:{site.port}"
    recipe = f"@echo >>runs; python3 get.py $(or $(HOST),{first})"
    write_tree(root, {"Makefile": f"test latest:\n\t{recipe}\n"})
    forms.answer(owner.YES, owner.NO)
    with owner.client_with(forms, "memory", [str(root)], environ | {"MCP_ASK": ""}) as agent:
        reply = agent.ok("run_command", command=command)
        assert reached(reply) == [first] * waits and closed(first) not in reply
        assert (str(Message("network.now_open", host=first)) in reply) != waits
        assert owner.notes(reply, f"host {first}") == {"is_allowed"}
        assert (root / "runs").read_text() == "\n"
        reply = agent.ok("run_command", command=f"{command} HOST={second}")
        assert closed(second) in reply and "is_declined" in owner.notes(reply)
    assert (owner.granted(root, environ), len(forms.shown)) == ([f"host {first}"], 2)


class _Git(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        path, _, query = self.path.partition("?")
        env = {"GIT_PROJECT_ROOT": self.server.top, "GIT_HTTP_EXPORT_ALL": "1", "PATH_INFO": path}
        env |= {"QUERY_STRING": query, "REQUEST_METHOD": self.command}
        env |= {"CONTENT_TYPE": self.headers.get("content-type", "")}
        env |= {"GIT_PROTOCOL": self.headers.get("git-protocol", "")}
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        run = subprocess.run(
            [need("git"), "http-backend"], input=body, env=env, capture_output=True
        )
        head, _, body = run.stdout.partition(b"\r\n\r\n")
        length = b"\r\nContent-Length: %d\r\n\r\n" % len(body)
        self.wfile.write(b"HTTP/1.0 200 OK\r\n" + head + length + body)

    do_POST = do_GET


def test_git_fetches_over_https_from_a_granted_host(project, workspace, root, home, tmp_path):
    certificate, origin = registries.write_certificate(home / "ca.pem", "git.test"), tmp_path / "o"
    for text in ("first", "second"):
        project.commit({"a.txt": text}, at=origin)
    project.git("config", "uploadpack.allowFilter", "true", at=origin)
    (root / "get.py").unlink()
    project.git("clone", "-q", "--filter=blob:none", origin.as_uri(), ".")
    project.commit({"a.txt": "third"}, at=origin)
    project.git("config", "--global", "http.sslCAInfo", "~/ca.pem")
    with outside.site(_Git, certificate) as server:
        server.top, host = str(tmp_path), f"git.test:{server.port}"
        project.git("remote", "set-url", "origin", f"https://{host}/o")
        shell, back = project.serve("bubblewrap"), "git restore --source HEAD~1 a.txt"
        assert closed(host) in shell.run("git fetch")
        assert closed(host) in shell.agent.ok("inspect_git", command="show HEAD~1:a.txt")
        refusal = shell.agent.refused("run_command", command=back)
        assert "git_run.closed_remote" in refusal.kinds and Grant("host", host).command in refusal
        grants.grant(workspace, Grant("host", host))
        shell.passes(back)
        assert (root / "a.txt").read_text() == "first"
        shell.passes(f"git fetch https://{host}/o")
        assert "third" in shell.agent.ok("inspect_git", command="show FETCH_HEAD:a.txt")


def test_a_fetch_loses_no_branch(project, shell):
    project.commit({"a.txt": "first"})
    shell.passes("git fetch . HEAD:kept")
    for words in ("+HEAD:kept", "-- +HEAD:kept", "-p refs/no/*:refs/heads/k*", "HEAD:refs/stash"):
        command = f"git fetch . {words}"
        shell.agent.refused_as("whitelist.not_allowed", "run_command", command=command)


@pytest.mark.parametrize(("backend", "why"), [("landlock", "reduced"), ("off", "none")])
def test_a_level_that_cannot_hold_a_command_to_a_host_refuses_it(root, environ, backend, why):
    harness.write_config(environ, f"sandbox = '{backend}'")
    with pytest.raises(Refusal) as refused:
        allow.main(["host", "a.test", "--workspace", str(root)], environ)
    assert refused.value.reason == Message("grant.cannot_hold", why=Message(f"network.at_{why}"))
    assert owner.granted(root, environ) == []


@pytest.mark.parametrize("backend", ["off", "landlock", "bubblewrap"])
def test_a_host_for_pages_is_granted_at_every_level_and_to_no_command(
    project, site, root, environ, backend
):
    host, shell = f"a.test:{site.port}", project.serve(backend)

    def dial(level):
        settings = harness.settings_for([str(root)], environ)
        dialling.dial_for_page(settings, level, "a.test", site.port).close()

    for level, option in (("container", TO_TOOLS), ("full", "")):
        with pytest.raises(Refusal) as refused:
            dial(level)
        assert refused.value.wanted == Grant("host", host, option)
    harness.write_config(environ, f"sandbox = '{backend}'")
    assert allow.main(["host", host, TO_TOOLS, "--workspace", str(root)], environ) == 0
    dial("container")
    if backend == "bubblewrap":
        assert closed(host) in shell.run(f"python3 get.py {host}")
        assert owner.waiting(root, environ) == [f"host {host}"]


def test_at_reduced_a_host_in_the_config_opens_nothing(project, site, root):
    shell = project.serve("landlock", config=f"[grants]\nhosts = ['a.test:{site.port}']")
    connect = f"socket.create_connection(('127.0.0.1', {site.port}))"
    assert shell.succeeding({"direct": connect, "proxy": "assert os.getenv('HTTP_PROXY')"}) == set()


@pytest.mark.parametrize(
    ("value", "kind"),
    [
        ("localhost:5432", "grant.host_is_local"),
        ("[::1]", "grant.host_is_local"),
        ("169.254.7.7", "network.link_local"),
        ("*", "grant.bad_host"),
    ],
)
def test_no_host_grant_opens_this_machine_or_everything(workspace, value, kind):
    with pytest.raises(Refusal) as refused:
        grants.grant(workspace, Grant("host", value))
    assert refused.value.reason.kind == kind


def test_on_macos_a_command_reaches_its_own_proxy_and_an_install_little_else(
    root, environ, home, monkeypatch
):
    backend = seatbelt.Seatbelt(MACOS)
    monkeypatch.setattr("coding_kit.sandbox.sandbox.choose", lambda *_: Choice(backend))
    harness.write_config(environ, "[grants]\ninstalls = true\nports = [6379]")
    write_tree(home, {".npmrc": "registry=http://localhost:4873"})
    sandbox, env = harness.open_parts(root, environ).sandbox, {"HOME": str(home)}

    def opened(launch):
        """By the last rule that matches."""
        rules = re.findall(r"\((allow|deny) network-outbound (\(remote ip.*)", launch.argv[2])
        assert not any('"*:*"' in filters for _, filters in rules)
        ports = dict.fromkeys((443, 4873, 5432, 6379, *PROXY_PORTS), False)
        for action, filters in rules:
            ports |= {n: action == "allow" for n in ports if re.search(rf':(\*|{n})"', filters)}
        return {port for port, is_open in ports.items() if is_open}

    def proxy_of(launch):
        return int(launch.policy.env["HTTPS_PROXY"].rpartition(":")[2])

    with (
        launch_of(sandbox, ["/usr/bin/true"], root, env) as plain,
        launch_of(sandbox, ["/usr/bin/true"], root, env, network=True, installs=True) as install,
    ):
        assert harness.is_listening(proxy_of(plain)) and proxy_of(plain) != proxy_of(install)
        assert opened(plain) == {443, 4873, 5432, 6379, proxy_of(plain)}
        assert opened(install) == {4873, 6379, proxy_of(install)}
    with ExitStack() as stack:
        browser = sandbox.confine_alone(root, True, stack, [PROXY_PORTS[3]])[2]
        assert opened(browser) == {PROXY_PORTS[3]}
        monkeypatch.setattr(own_ports, "in_use", lambda _: {*PROXY_PORTS})
        later = stack.enter_context(launch_of(sandbox, ["/usr/bin/true"], root, env))
        assert proxy_of(later) in opened(later)
