import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from mcp import StdioServerParameters

from tests.apps.chat.stand_in import StandIn
from tests.harness import (
    PROJECT,
    client_of,
    free_port,
    http_server,
    is_listening,
    need,
    posix_only,
    until,
    write_config,
    write_tree,
)

pytestmark = [posix_only, pytest.mark.xdist_group("launchers")]

HELLO = {
    "protocolVersion": "2025-11-25",
    "capabilities": {},
    "clientInfo": {"name": "t", "version": "1"},
}
INITIALIZE = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": HELLO}) + "\n"


def copy_checkout(folder):
    for name in ("coding_kit", "coding_apps", "scripts"):
        shutil.copytree(PROJECT / name, folder / name)
    for name in (
        "mcp_coding_agent.py",
        "pyproject.toml",
        "README.md",
        "LICENSE",
        "start_mcp.sh",
        "run_server.sh",
        "panel.command",
    ):
        shutil.copy(PROJECT / name, folder)
    return folder


def start(launcher, environ, **options):
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    process = subprocess.Popen([launcher], env=environ, text=True, **pipes, **options)
    process.stdin.write(INITIALIZE)
    process.stdin.flush()
    return process


@pytest.fixture(scope="module")
def first_start(tmp_path_factory):
    """A real install: one start killed half way, then two at once."""
    folder = tmp_path_factory.mktemp("launchers")
    checkout = copy_checkout(folder / "My Tools")
    (folder / "config.toml").touch()
    # pip keeps the user's own settings and cache.
    environ = {
        **os.environ,
        "MCP_STATE_DIR": str(folder / "state"),
        "MCP_CONFIG": str(folder / "config.toml"),
    }
    environ.pop("MCP_WORKSPACE_DIR", None)
    killed = start(checkout / "start_mcp.sh", environ, start_new_session=True)
    until(lambda: list(checkout.glob(".venv/lib/*/site-packages/pip")), 120)
    os.killpg(killed.pid, signal.SIGKILL)
    killed.communicate()

    log = folder / "stderr"
    with log.open("a") as stderr:
        pair = [start(checkout / "start_mcp.sh", environ, stderr=stderr) for _ in range(2)]
        outputs = [process.stdout.readline() + process.communicate()[0] for process in pair]
    return checkout, outputs, log.read_text()


def test_an_interrupted_then_doubled_first_start_speaks_only_json_rpc(first_start):
    checkout, outputs, log = first_start
    for output in outputs:
        assert output, log
        assert json.loads(output)["result"]["serverInfo"]["name"] == "mcp-coding-agent"
    assert (checkout / "my_coding_workspace").is_dir()


def test_an_install_shows_one_line_and_keeps_what_pip_said_in_a_log(first_start):
    checkout, _, shown = first_start
    # The second start may say that it waits, at any place in the first one's line.
    waiting = "mcp-coding-agent: waiting for another start to finish installing\n"
    (line,) = shown.replace(waiting, "").splitlines()
    assert "installing" in line and line.endswith(" done")
    assert "Successfully installed" in (checkout / ".cache/install.log").read_text()


def test_a_failed_install_gives_its_cause_and_its_log(tmp_path, environ):
    checkout = copy_checkout(tmp_path / "checkout")

    def cause(**pip_settings):
        result = subprocess.run(
            [checkout / "start_mcp.sh"],
            env={**environ, "PIP_CONFIG_FILE": os.devnull, **pip_settings},
            input=INITIALIZE,
            capture_output=True,
            text=True,
        )
        progress, said, where = result.stderr.splitlines()
        assert (result.returncode, result.stdout) == (1, "")
        assert progress.endswith(" failed") and where.endswith(f"{checkout}/.cache/install.log")
        return said

    assert "No matching distribution" in cause(PIP_NO_INDEX="1")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        index = f"http://127.0.0.1:{closed.getsockname()[1]}/"
        assert "could not be reached" in cause(PIP_INDEX_URL=index, PIP_RETRIES="1")


def test_a_desktop_app_starts_it_through_a_link_with_spaces_everywhere(
    first_start, tmp_path, environ
):
    project = tmp_path / "My App"
    write_tree(project, {"t/a b.py": "import sys\nprint(sys.argv)"})
    (tmp_path / "link").symlink_to(os.path.relpath(first_start[0] / "start_mcp.sh", tmp_path))
    command = StdioServerParameters(
        command=str(tmp_path / "link"),
        args=["My App", "--tools", "core"],
        cwd=tmp_path,
        env={**environ, "PATH": "/usr/bin:/bin"},
    )
    with client_of(command) as agent:
        assert len(agent.tools()) == 8
        assert "['t/a b.py', 'c d']" in agent.ok("run_command", command='python3 "t/a b.py" "c d"')


def test_the_http_launcher_serves_and_installs_nothing_again(first_start, root, environ, tmp_path):
    write_tree(root, {"a": "x"})
    with (
        (tmp_path / "log").open("w") as log,
        http_server([str(root)], environ, [first_start[0] / "run_server.sh"], stderr=log) as url,
        client_of(url + "/mcp") as agent,
    ):
        assert agent.ok("read_file", path="a") == "1|x"
    assert (tmp_path / "log").read_text() == f"Serving {root} at {url}/mcp\n"


def test_a_double_click_adds_the_tray_and_opens_one_panel(first_start, environ, tmp_path):
    checkout, port = first_start[0], free_port()
    write_config(environ, f"port = 0\npanel.port = {port}")
    # pip keeps the user's own settings and cache. No desktop is shown, and no browser opens.
    own = {name: environ[name] for name in ("MCP_CONFIG", "MCP_STATE_DIR")}
    environ = {**os.environ, **own, "DISPLAY": "", "WAYLAND_DISPLAY": "", "BROWSER": "true"}
    click = {"args": [checkout / "panel.command"], "cwd": tmp_path, "env": environ}
    with subprocess.Popen(**click, stdin=subprocess.DEVNULL) as panel:
        try:
            until(lambda: panel.poll() is not None or is_listening(port), 300)
            again = subprocess.run(**click, capture_output=True, text=True, check=True).stderr
        finally:
            panel.terminate()
    assert f"already running, on {checkout / 'my_coding_workspace'}" in again
    assert "installing" not in again and list(checkout.glob(".venv/lib/*/site-packages/pystray"))


@pytest.mark.slow
def test_the_chat_adds_what_it_needs_beside_a_running_server(first_start, root, environ):
    checkout = first_start[0]
    program, launcher = checkout / ".venv/bin/mcp-coding-agent", checkout / "start_mcp.sh"
    write_tree(root, {"a.py": "def f(): pass"})
    # pip keeps the user's own settings and cache.
    own = {name: environ[name] for name in ("MCP_CONFIG", "MCP_STATE_DIR")}
    environ, made = {**os.environ, **own}, program.stat().st_mtime_ns
    # As a killed pip leaves it: it looks installed, and has none of its files.
    (packages,) = checkout.glob(".venv/lib/*/site-packages")
    write_tree(packages, {"mdurl-0.1.2.dist-info/METADATA": "Name: mdurl\nVersion: 0.1.2\n"})
    server = StdioServerParameters(command=str(launcher), args=[str(root)], env=environ)

    def chat(command, *flags, piped="", **variables):
        arguments = [command, "chat", root, *model.flags("chat_completions"), *flags]
        done = subprocess.run(
            arguments, env=environ | variables, input=piped, capture_output=True, text=True
        )
        return json.loads(done.stdout.splitlines()[-1]), done

    with StandIn() as model, client_of(server) as agent:
        model.will("One.", "Two.")
        result, done = chat(program, "--json", "-p", "Hi", PIP_NO_INDEX="1", PIP_FIND_LINKS="")
        assert "installing it failed" in result["error"] and done.returncode == 1

        result, done = chat(program, "--json", "-p", "Why?", piped="A piped log")
        assert result["text"] == "One." and len(done.stdout.splitlines()) == 1
        assert done.stderr.startswith("mcp-coding-agent: installing what the chat needs")
        assert "A piped log" in model.last.texts("user")[0]
        assert "Uninstalling" not in (checkout / ".cache/install.log").read_text()
        assert program.stat().st_mtime_ns == made
        assert "def f" in agent.ok("read_file", path="a.py", outline=True)

        result, done = chat(launcher, "--events", piped='{"type": "prompt", "text": "Hi"}\n')
        assert (result["text"], done.stderr) == ("Two.", "")


def test_windows_launchers_are_checked_out_as_cmd_reads_them():
    for path in [*PROJECT.glob("*.cmd"), PROJECT / "scripts/prepare.cmd"]:
        data = path.read_bytes()
        assert data.isascii() and data.count(b"\n") == data.count(b"\r\n") > 0, path


def test_in_a_terminal_each_launcher_shows_what_to_paste(first_start, root, environ):
    import pty

    launcher = first_start[0] / "start_mcp.sh"
    screen, terminal = pty.openpty()
    try:
        subprocess.run(
            [launcher, root, "--read-only"],
            env=environ,
            stdin=terminal,
            stderr=terminal,
            check=True,
            timeout=60,
        )
        shown = os.read(screen, 4096).decode()
        assert (
            "Local MCP" in shown and shlex.join([str(launcher), str(root), "--read-only"]) in shown
        )
        with http_server(
            [str(root)], environ, [first_start[0] / "run_server.sh"], stderr=terminal
        ) as url:
            shown = ""
            while "Ctrl+C" not in shown:
                shown += os.read(screen, 4096).decode()
        assert "Cloud MCP" in shown and f"{url}/mcp" in shown
    finally:
        os.close(screen)
        os.close(terminal)


@pytest.fixture
def old_python_only(tmp_path, environ):
    """A checkout on a machine whose only python3 fails the version check."""
    checkout = copy_checkout(tmp_path / "checkout")
    # The real machine's own install folders must not be found.
    script = checkout / "scripts" / "prepare.sh"
    source = script.read_text()
    for prefix in ("/opt/", "/usr/local", "/home/linuxbrew", "/Library/"):
        source = source.replace(prefix, f"/nowhere{prefix}")
    script.write_text(source)
    write_tree(tmp_path, {"bin/python3": "#!/bin/sh\nexit 1\n"})
    (tmp_path / "bin" / "python3").chmod(0o755)
    for name in ("bash", "dirname"):
        (tmp_path / "bin" / name).symlink_to(need(name))
    environ["PATH"] = str(tmp_path / "bin")
    return lambda: subprocess.run(
        [checkout / "start_mcp.sh"],
        env=environ,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )


def test_a_python_that_is_too_old_is_one_line(old_python_only):
    result = old_python_only()
    (line,) = result.stderr.splitlines()
    assert result.returncode == 1 and result.stdout == ""
    assert "3.11 or newer" in line and "brew install python" in line


@pytest.mark.parametrize(
    "home", [".pyenv/versions/3.12.1", ".local/share/uv/python/cpython-3.13.0"]
)
def test_a_newer_python_is_found_off_the_path(old_python_only, environ, home):
    python = Path(environ["HOME"], home, "bin", "python3")
    write_tree(
        python.parent, {"python3": '#!/bin/sh\n[ "$2" = -c ] || { echo "ran $2" >&2; exit 7; }\n'}
    )
    python.chmod(0o755)
    result = old_python_only()
    assert result.returncode == 7 and result.stderr.endswith("scripts/install.py\n")


def test_it_starts_when_python_skips_its_pth_file(first_start, environ):
    """As it does where iCloud marks the file hidden, which no disk here can."""
    checkout, scripts = first_start[0], first_start[0] / ".venv/bin"
    (pth,) = checkout.glob(".venv/lib/*/site-packages/__editable__*.pth")
    del environ["PYTHONPATH"]

    def printed(*command):
        return subprocess.check_output(command, env=environ, cwd=environ["HOME"], text=True)

    skipped = pth.rename(pth.with_suffix(".skipped"))
    try:
        version = printed(scripts / "mcp-coding-agent", "--version")
        for module in ("mcp_coding_agent", "coding_apps.cli"):
            assert printed(scripts / "python", "-m", module, "--version") == version
        where = printed(scripts / "python", "-c", "import coding_kit as k; print(k.__file__)")
    finally:
        skipped.rename(pth)
    assert where == f"{checkout}/coding_kit/__init__.py\n"
