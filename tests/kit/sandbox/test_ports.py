"""Dev servers and `allow port`. Every listener here is the test's own."""

import re
import socket
import subprocess
import threading
from contextlib import ExitStack, contextmanager

import pytest

from coding_kit import grants
from coding_kit.base import own_ports
from coding_kit.base.errors import Refusal
from coding_kit.base.grant import Grant
from tests import harness
from tests.harness import free_port, is_listening, linux_only, until
from tests.kit.sandbox.probes import Shell

pytestmark = linux_only

# Answers with its name, and then with all that it was sent.
SERVER = """
import socket, sys, threading
name, host, port = sys.argv[1:]
family = socket.AF_INET6 if ":" in host else socket.AF_INET
listener = socket.create_server((host, int(port)), family=family)
print("ready")
def answer(client):
    with client:
        client.sendall(name.encode() + client.makefile("rb").read())
while True:
    threading.Thread(target=answer, args=listener.accept()[:1]).start()
"""
ASK = """
import socket, sys, time
for _ in range(int(sys.argv[2])):
    try:
        client = socket.create_connection(("localhost", int(sys.argv[1])))
        client.shutdown(socket.SHUT_WR)
        sys.exit(print("answer:", client.recv(99).decode()))
    except OSError as error:
        print(f"localhost:{sys.argv[1]}: {error}")
    time.sleep(0.05)
sys.exit(1)
"""


@pytest.fixture
def shell(project, root):
    harness.write_tree(root, {"server.py": SERVER, "ask.py": ASK})
    return project.serve("bubblewrap")


def start(shell, port, name="job", host="127.0.0.1"):
    """The job's id, and the reply that showed it ready."""
    reply = shell.run(f"python3 server.py {name} {host} {port}", background=True)
    job = re.search(r"job (j\d+)", reply)[1]

    def ready():
        reply = shell.agent.ok("wait_command", job=job, seconds=0, offset=0)
        assert reply.startswith("running"), reply
        return "ready" in reply and reply

    return job, until(ready)


def from_command(shell, port):
    answer = re.search("answer: (.*)", shell.run(f"python3 ask.py {port} 1"))
    return answer and answer[1]


def from_host(port, sent=b"", host="127.0.0.1"):
    with socket.create_connection((host, port), 30) as client:
        client.sendall(sent)
        client.shutdown(socket.SHUT_WR)
        return client.makefile("rb").read()


@contextmanager
def owners_server(port=0):
    def serve():
        while True:
            try:
                client, _ = listener.accept()
            except OSError:
                return
            with client:
                client.sendall(b"owner")

    with socket.create_server(("127.0.0.1", port)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield listener.getsockname()[1]
        listener.shutdown(socket.SHUT_RDWR)


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


def test_a_jobs_port_is_open_on_loopback_while_the_job_lives(shell):
    import psutil

    port, sent = free_port(), bytes(range(256)) * 20_000
    for name, host in (("first", "0.0.0.0"), ("second", "::1" if has_ipv6() else "127.0.0.1")):
        job, reply = start(shell, port, name, host)
        assert "[" not in reply
        assert from_host(port, sent) == name.encode() + sent
        assert from_command(shell, port) == name
        ours = psutil.Process().net_connections("tcp")
        addresses = {
            one.laddr.ip for one in ours if one.status == "LISTEN" and one.laddr.port == port
        }
        assert "127.0.0.1" in addresses and addresses <= {"127.0.0.1", "::1"}
        with socket.create_connection(("127.0.0.1", port), 30) as idle:
            shell.agent.ok("stop_command", job=job)
            assert not is_listening(port)
            with pytest.raises((ConnectionError, EOFError)):
                if not idle.recv(1):
                    raise EOFError
    assert f"nothing listens on port {port}" in shell.run(f"python3 ask.py {port} 1")


def test_a_job_reaches_one_that_starts_after_it(shell):
    port = free_port()
    shell.run(f"python3 ask.py {port} 1200", background=True)
    shell.run(f"python3 server.py late 127.0.0.1 {port}", background=True)
    assert "answer: late" in shell.agent.ok("wait_command", job="j1")


def test_a_job_opens_no_port_of_the_host_and_none_to_another_project(shell, project, tmp_path):
    harness.write_tree(tmp_path / "other", {"ask.py": ASK})
    other, port = project.serve("bubblewrap", workspace=tmp_path / "other"), free_port()
    with owners_server() as owners:
        start(shell, port)
        assert from_command(shell, owners) is None
    assert from_command(other, port) is None


def test_a_port_that_the_host_has_taken_leads_commands_to_the_job(shell):
    with owners_server() as port:
        _, reply = start(shell, port)
        moved = re.search(r"finds this job at http://127.0.0.1:(\d+)", reply)
        assert from_host(int(moved[1])) == b"job"
        assert from_host(port) == b"owner"
        assert from_command(shell, port) == "job"


def test_a_command_that_is_no_job_opens_nothing(shell, root):
    port = free_port()
    (root / "test.py").write_text(
        f"import os, socket, time\ns = socket.create_server(('', {port}))\nopen('up', 'w')\n"
        "while not os.path.exists('down'): time.sleep(0.02)"
    )
    running = shell.agent.start("run_command", command="python3 test.py")
    until((root / "up").exists)
    assert shell.succeeding({"bind": f"socket.create_server(('', {port}))"}) == {"bind"}
    assert not is_listening(port)
    (root / "down").touch()
    assert running.result().text.startswith("exit code 0")


def test_allow_port_opens_that_port_for_that_project(shell, project, root, environ, tmp_path):
    harness.write_tree(tmp_path / "other", {"ask.py": ASK})
    other = project.serve("bubblewrap", workspace=tmp_path / "other")
    ws = harness.open_workspace(root, environ)
    with owners_server() as port, owners_server() as second:
        assert shell.run(f"python3 ask.py {port} 1").endswith(f"allow port {port}`]")
        (request,) = grants.waiting(ws)
        shell.run(f"python3 ask.py {port} 1200", background=True)
        grants.grant(ws, request.grant)
        assert from_command(shell, port) == "owner"
        assert "answer: owner" in shell.agent.ok("wait_command", job="j2")
        assert from_command(shell, second) is None
        assert from_command(other, port) is None
        grants.withdraw(ws, request.grant)
        assert from_command(shell, port) is None


def test_a_granted_port_is_the_jobs_while_the_owner_does_not_use_it(shell, root, environ):
    port = free_port()
    grants.grant(harness.open_workspace(root, environ), Grant("port", str(port)))
    start(shell, port)
    assert from_host(port) == b"job"


def test_no_grant_opens_a_port_of_ours(shell, root, environ):
    ws = harness.open_workspace(root, environ)
    with owners_server() as port:
        grants.grant(ws, Grant("port", str(port)))
        own_ports.announce(ws.settings.state_dir, port)
        assert "belongs to this server" in shell.run(f"python3 ask.py {port} 1")
        with pytest.raises(Refusal, match="no grant opens it"):
            grants.grant(ws, Grant("port", str(port)), everywhere=True)


def test_a_port_that_the_system_chose_stays_closed_under_network(project, root, environ):
    harness.need("bwrap")
    command = [*harness.SERVER, str(root), "--http", "--port", "0", "--network"]
    with ExitStack() as stack:
        server = stack.enter_context(
            subprocess.Popen(
                [*command, "--sandbox", "bubblewrap"], env=environ, stderr=subprocess.PIPE
            )
        )
        stack.callback(server.terminate)
        url = re.search(r"http://127.0.0.1:(\d+)/mcp", server.stderr.readline().decode())
        ports = {"own": int(url[1]), "other": stack.enter_context(owners_server())}
        attempts = {n: f"socket.create_connection(('127.0.0.1', {p}))" for n, p in ports.items()}
        its_own = Shell(stack.enter_context(harness.client_of(url[0])), root)
        assert its_own.succeeding(attempts) == {"other"}
        assert project.serve("landlock", "--network").succeeding(attempts) == {"other"}
        assert project.serve("off").succeeding(attempts) == {"own", "other"}


def test_a_server_in_another_folder_is_reached_from_the_project(shell, root, environ):
    harness.write_tree(root.parent / "api", {"server.py": SERVER})
    grants.grant(harness.open_workspace(root, environ), Grant("folder", "../api"))
    port = free_port()
    shell.run(f"python3 server.py api 127.0.0.1 {port}", directory="../api", until="ready")
    assert from_command(shell, port) == "api"
