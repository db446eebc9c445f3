"""A denial offers its grant, which opens only what it names, only for its project."""

import socket

import pytest

from coding_kit import grants
from coding_kit.base.grant import Grant
from tests import harness
from tests.harness import linux_only, write_config, write_tree
from tests.kit.sandbox.probes import Shell, confined, reads, writes

pytestmark = linux_only


@pytest.fixture
def ws(root, environ):
    return harness.open_workspace(root, environ)


@pytest.fixture
def other(tmp_path):
    (tmp_path / "other").mkdir()
    return tmp_path / "other"


def offered(ws, reply):
    """The grant that ends the reply, which must be the latest to wait."""
    grant = grants.waiting(ws)[0].grant
    assert reply.endswith(f"{grant.offer}]"), reply
    return grant


@confined
def test_read_and_write_open_one_path_each(project, backend, home, ws, other):
    write_tree(home, dict.fromkeys(["data/a", "data/b", "out/old", "out2/old"], "canary"))
    shell = project.serve(backend)
    read = offered(ws, shell.script(f"open('{home}/data/a')"))
    write = offered(ws, shell.script(f"open('{home}/out/new', 'w')"))
    assert (read, write) == (Grant("read", "~/data/a"), Grant("write", "~/out"))
    for grant in (read, write):
        grants.grant(ws, grant)
    attempts = {f"read {name}": reads(home / name) for name in ("data/a", "data/b", "out2/old")}
    attempts |= {f"write {name}": writes(home / name) for name in ("data/a", "out/new", "out2/new")}
    assert project.serve(backend, workspace=other).succeeding(attempts) == set()
    assert shell.succeeding(attempts) == {"read data/a", "write out/new"}
    assert (home / "out/new").exists()
    assert offered(ws, shell.script(f"open('{home}/data/a', 'w')")) == Grant("write", "~/data/a")
    for grant in (read, write):
        grants.withdraw(ws, grant)
    assert shell.succeeding(attempts) == set()


@confined
def test_a_link_in_the_place_of_a_freed_folder_opens_nothing(project, backend, root, home, ws):
    write_tree(home, {"data/a": "canary"})
    (root / "big").mkdir()
    grants.grant(ws, Grant("write", "big"))
    (root / "big").rmdir()
    (root / "big").symlink_to(home / "data")
    attempts = {"read": reads("big/a"), "write": writes("big/a")}
    assert project.serve(backend).succeeding(attempts) == set()


def test_env_passes_one_variable_and_never_a_key(project, environ, ws, other):
    environ |= dict.fromkeys(("DB_URL", "DB_PASS", "SOME_API_KEY"), "x")
    shell = project.serve("bubblewrap")
    grants.grant(ws, offered(ws, shell.script("import os\nos.environ['DB_URL']")))
    attempts = {name: f"assert {name!r} in os.environ" for name in ("DB_URL", "DB_PASS")}
    assert shell.succeeding(attempts) == {"DB_URL"}
    assert project.serve("bubblewrap", workspace=other).succeeding(attempts) == set()
    assert shell.script("import os\nos.environ['SOME_API_KEY']").endswith("reach a command.]")
    assert "Likely cause" not in shell.script("import os\nos.environ['NOBODY_HAS']")


def test_show_unmasks_one_file_for_commands(project, root, ws, other):
    files = dict.fromkeys((".env", ".env.local", "api/.env"), "canary")
    write_tree(root, files)
    write_tree(other, files)
    shell = project.serve("bubblewrap")
    grants.grant(ws, offered(ws, shell.script("import os\nos.environ['DB_URL']")))
    attempts = {name: reads(name) for name in files}
    assert shell.succeeding(attempts) == {".env"}
    assert project.serve("bubblewrap", workspace=other).succeeding(attempts) == set()
    shell.agent.refused("read_file", path=".env")


def test_a_granted_path_can_be_a_commands_argument(project, root, home, ws):
    write_tree(root, {".env": "canary", "cat.py": "import sys\nprint(open(sys.argv[1]).read())"})
    write_tree(home, {"data/a": "canary", "data/b": "canary"})
    shell = project.serve("bubblewrap")
    for path, words in ((".env", "show ./.env"), (home / "data/a", "read ~/data/a")):
        refusal = shell.agent.refused("run_command", command=f"python3 cat.py {path}")
        assert refusal.endswith(f"allow {words}`")
        grants.grant(ws, grants.waiting(ws)[0].grant)
        assert "canary" in shell.passes(f"python3 cat.py {path}")
    for command in (f"python3 cat.py {home}/data/b", "git diff .env"):
        shell.agent.refused("run_command", command=command)


def test_installs_gives_the_network_to_install_commands_alone(project, home, environ, ws, other):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        reach = f"import socket; socket.create_connection({listener.getsockname()})"
        write_tree(home, {".local/bin/npm": f'#!/bin/sh\nexec python3 -I -c "{reach}"'})
        write_tree(home, {".npmrc": f"registry=http://127.0.0.1:{listener.getsockname()[1]}"})
        (home / ".local/bin/npm").chmod(0o755)
        environ["PATH"] = f"{home}/.local/bin:{environ['PATH']}"
        shell = project.serve("bubblewrap")
        assert shell.agent.refused("run_command", command="npm ci").endswith("allow installs`")
        grants.grant(ws, grants.waiting(ws)[0].grant)
        shell.passes("npm ci")
        assert shell.run("npm test").startswith("exit code 1")
        elsewhere = project.serve("bubblewrap", workspace=other)
        elsewhere.agent.refused("run_command", command="npm ci")


def test_command_lets_one_subcommand_run(project, home, environ, ws, other):
    write_tree(home, {".local/bin/frob": "#!/bin/sh\n"})
    (home / ".local/bin/frob").chmod(0o755)
    shell = project.serve("bubblewrap")
    grants.grant(ws, Grant("command", "frob sync"))
    shell.passes("frob sync")
    assert "allow command" in shell.agent.refused("run_command", command="frob wipe")
    project.serve("bubblewrap", workspace=other).agent.refused("run_command", command="frob sync")
    refusal = shell.agent.refused("run_command", command="mcp-coding-agent allow installs")
    assert "allow command" not in refusal


def test_edit_leaves_the_file_locked_to_commands(project, root, ws):
    write_tree(root, {".envrc": ""})
    grants.grant(ws, Grant("edit", ".envrc"))
    shell = project.serve("bubblewrap")
    assert shell.succeeding({"write": writes(".envrc")}) == set()
    shell.agent.ok("write_file", path=".envrc", content="x")


def test_a_new_policy_binds_the_next_command_and_jobs_live_on(connect, project, root, environ):
    harness.need("bwrap")
    write_tree(root, {"notes": "canary", "job.py": "import time\ntime.sleep(600)"})
    shell = Shell(connect(), root)
    shell.run("python3 job.py", background=True)
    attempts = {"read": reads("notes")}
    assert shell.succeeding(attempts) == {"read"}
    write_config(environ, f"[projects.'{root}']\nhide = ['notes']")
    assert shell.succeeding(attempts) == set()
    write_config(environ, f"[projects.'{root}']\nhide = ['notes']\nsandbox = 'off'")
    assert shell.succeeding(attempts) == {"read"}
    write_config(environ, "oops")
    shell.agent.refused_as("config.not_toml", "wait_command", job="j1", seconds=0)
    write_config(environ, "")
    assert shell.agent.ok("wait_command", job="j1", seconds=0).startswith("running")


def test_a_failed_download_offers_installs_and_no_other_failure_does(project, ws):
    shell = project.serve("bubblewrap")
    download = "raise SystemExit('failed to download `serde`: Could not resolve host')"
    assert "allow installs" not in shell.script("raise SystemExit('getaddrinfo ENOTFOUND api')")
    grants.grant(ws, offered(ws, shell.script(download)))
    assert shell.script(download).endswith("has the network.]")


def test_a_registrys_refusal_names_the_login_that_was_out_of_reach(project, home, ws):
    write_tree(home, {".netrc": ""})
    reply = project.serve("bubblewrap", "--network").script("raise SystemExit('401 for /simple/x')")
    assert offered(ws, reply) == Grant("read", "~/.netrc")


@confined
def test_a_command_cannot_grant_or_ask_for_our_own_files(project, backend, environ, ws, home):
    shell, config = project.serve(backend), environ["MCP_CONFIG"]
    shell.script(f"open({config!r}, 'w').write('network = true')")
    shell.script(f"open('{home}/new', 'w')")
    shell.script(f"open({environ['MCP_STATE_DIR']!r} + '/waiting.json', 'w')")
    assert grants.granted(ws) == [] and grants.waiting(ws) == []
    assert not harness.open_workspace(ws.root, environ).settings.network
