"""When a language server starts and stops, and what it may do."""

import json
import socket
import time

import psutil
import pytest

import mcp_coding_agent
from coding_kit.base import limits
from coding_kit.language_servers.new_errors import Check
from coding_kit.language_servers.questions import Questions
from coding_kit.language_servers.references import References
from coding_kit.language_servers.servers import Call, Servers
from coding_kit.language_servers.sources import Sources, find_word, name_query
from tests import harness
from tests.harness import linux_only, posix_only, stand_in, until, write_tree
from tests.kit.language_servers.projects import CART, SHOP, running_in

GO = {"go.mod": "module a\n", "a.go": "package a\n\nfunc Price() {}\n"}
# No real server can be made to index for ever.
ALWAYS_INDEXING = """
import json, sys
def send(**message):
    body = json.dumps(message)
    print(f"Content-Length: {len(body)}\\r\\n\\r\\n{body}", end="", flush=True)
while header := sys.stdin.buffer.readline():
    sys.stdin.buffer.readline()
    message = json.loads(sys.stdin.buffer.read(int(header.split()[1])))
    if message["method"] == "initialize":
        send(method="$/progress", params={"token": 1, "value": {"kind": "begin"}})
        send(method="experimental/serverStatus", params={"quiescent": False, "message": "No std"})
        send(id=message["id"], result={"capabilities": {}})
    elif "id" in message:
        send(id=message["id"], result=[])
"""


def ask(agent, query="price"):
    return agent.ok("search_code", query=query, references=True)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def put_gopls(root, code):
    """A program of the project's, in the place of Go's server."""
    write_tree(root, GO)
    stand_in(root / "node_modules/.bin/gopls", code)


@pytest.fixture
def kit(root, environ, monkeypatch):
    """Parts, and servers that are idle after a second."""
    monkeypatch.setattr(limits, "LANGUAGE_SERVER_IDLE_SECONDS", 1)
    parts = harness.open_parts(root, environ)
    tables = mcp_coding_agent.LANGUAGE_SERVERS
    servers = Servers(parts.workspace, parts.programs, parts.sandbox, tables)
    yield parts, servers
    servers.close()


def call_of(parts, seconds):
    return Call(Sources(parts.workspace), parts.finder.survey(), time.monotonic() + seconds, True)


def test_none_starts_until_it_is_needed_and_a_dead_one_is_replaced(agent, root):
    write_tree(root, SHOP)
    agent.ok("workspace_info")
    agent.ok("search_code", query="price", definitions=True)
    agent.ok("patch_file", path="shop/cart.py", search="* 2", replace="* 3")
    assert not running_in(root)
    first = ask(agent)
    (server,) = running_in(root)
    server.kill()
    assert ask(agent) == first
    assert running_in(root) not in ([], [server])


def test_parallel_calls_share_one_server(agent, root):
    write_tree(root, SHOP)
    calls = [agent.start("search_code", query=q, references=True) for q in ("price", "Cart") * 3]
    assert all("2 uses in 1 file" in call.result().text for call in calls)
    assert len(running_in(root)) == 1


def test_it_does_not_outlive_a_killed_server_even_with_no_sandbox(connect, root):
    write_tree(root, SHOP)
    ask(connect("--sandbox", "off", over="stdio"))
    (server,) = running_in(root)
    ours = [each for each in server.parents() if harness.SERVER[1] in each.cmdline()]
    # Stopped, it cannot notice that its input has closed.
    server.suspend()
    ours[-1].kill()
    until(lambda: has_ended(server))


def test_it_stops_with_the_session(root, environ):
    write_tree(root, SHOP)
    with harness.session("memory", [str(root)], environ) as agent:
        ask(agent)
        assert running_in(root)
    assert not running_in(root)


def test_it_stops_when_idle(kit, root):
    write_tree(root, SHOP)
    parts, servers = kit
    questions = Questions(parts.workspace, parts.finder, servers)
    options = {"glob": "", "context": 0, "include_ignored": False, "max_results": 9, "offset": 0}
    for _ in range(2):
        assert "2 uses" in questions.references(root, "price", may_run_unconfined=False, **options)
        until(lambda: not running_in(root))


def test_a_slow_server_takes_one_line(kit, root):
    write_tree(root, SHOP)
    parts, servers = kit
    edited = {"shop/cart.py": (CART, CART + "missing\n")}
    assert Check(servers, parts.finder, call_of(parts, 0), edited).reply() == (
        "[Not checked: ty did not answer in time]"
    )
    assert "1 new error" in Check(servers, parts.finder, call_of(parts, 60), edited).reply()


def test_an_answer_given_while_indexing_is_called_partial(kit, root):
    put_gopls(root, ALWAYS_INDEXING)
    parts, servers = kit

    def is_called_partial():
        call = call_of(parts, 2)
        word = find_word(parts.finder, call.sources, "Price")
        reply = References(servers, call, name_query("Price"), word, bool).reply(0, 0, 9)
        return "[Partial: gopls is still indexing" in reply and "It says: No std]" in reply

    until(is_called_partial, 60)


@posix_only
def test_a_server_that_cannot_start_gives_its_reason(agent, root):
    put_gopls(root, "raise SystemExit('error: no toolchain')")
    reason = "gopls ended: error: no toolchain. If it is not installed, `go install golang.org/x/"
    assert f"[A whole-word search, not references: {reason}" in ask(agent, "Price")
    reply = agent.ok("patch_file", path="a.go", search="Price", replace="Cost", check=True)
    assert reply.splitlines()[-1].startswith(f"[Not checked: {reason}")
    assert "Cost" in (root / "a.go").read_text()


PROBE = """
import socket
def works(attempt):
    try:
        attempt()
    except OSError:
        return "no"
    return "yes"
raise SystemExit(" ".join([
    works(lambda: open("written", "w")),
    works(lambda: open(GRANTED + "/written", "w")),
    works(lambda: socket.create_connection(("127.0.0.1", PORT), 5)),
]))
"""


@linux_only
@pytest.mark.parametrize(
    ("sandbox", "expected"),
    [("bubblewrap", "no no no"), ("landlock", "no no no"), ("off", "yes yes yes")],
)
def test_it_is_read_only_and_offline_whatever_commands_may_do(
    connect, root, tmp_path, sandbox, expected
):
    (granted := tmp_path / "granted").mkdir()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        put_gopls(root, f"GRANTED, PORT = {str(granted)!r}, {port}\n{PROBE}")
        config = f"[grants]\nwrite = [{json.dumps(str(granted))}]"
        agent = connect("--sandbox", sandbox, "--network", config=config)
        assert f"gopls ended: {expected}." in ask(agent, "Price")


def test_with_no_sandbox_only_our_own_server_answers_a_reader(connect, root):
    write_tree(root, SHOP)
    put_gopls(root, "open('ran', 'w')")
    agent = connect("--sandbox", "off", "--read-only")
    assert "2 uses" in ask(agent)
    assert "can run the project's code, and there is no sandbox" in ask(agent, "Price")
    agent = connect("--sandbox", "off", "--tools", "rename_symbol")
    agent.refused_as(
        "language_server.unconfined", "rename_symbol", path="a.go", symbol="Price", new_name="C"
    )
    assert not (root / "ran").exists()
