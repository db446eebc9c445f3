"""The system's dialog: a real zenity on a display of our own."""

import socket
import subprocess
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

import pytest

from coding_kit.base.messages import Message
from coding_kit.sandbox import landlock
from coding_kit.server.dialogs import Dialog
from tests import harness
from tests.apps.panel.desktop import desktop
from tests.command_support import RawServer
from tests.harness import until
from tests.kit.sandbox.probes import confined
from tests.kit.server import owner
from tests.kit.server.owner import granted, notes, waiting

pytestmark = harness.linux_only
WRITE = {"path": ".claude/说明.md", "content": "x"}
EDIT = "edit ./.claude/说明.md"


@pytest.fixture(scope="module")
def screen():
    with desktop() as running:
        yield running


@pytest.fixture
def environ(environ, screen):
    quiet = {"NO_AT_BRIDGE": "1", "GSETTINGS_BACKEND": "memory"}
    return environ | quiet | {"MCP_ASK": "", "DISPLAY": screen.display}


@pytest.fixture
def zenity(screen):
    return owner.Zenity(screen)


def test_no_stray_key_says_yes(agent, zenity, root, environ):
    for keys in ("Tab space", "Right Return", "shift+Tab space Escape", "y a alt+y alt+a Return"):
        call = agent.start("write_file", **WRITE)
        zenity.read()
        zenity.screen.xdotool("key", *keys.split())
        assert call.result().is_error and granted(root, environ) == []
    assert notes(call.result().text) == {"is_declined", "panel"}


def test_an_answer_that_comes_too_soon_does_not_count(agent, zenity, root, environ, monkeypatch):
    call = agent.start("write_file", **WRITE)
    zenity.read()
    (first,) = zenity.processes()
    with monkeypatch.context() as patch:
        patch.setattr("coding_kit.server.dialogs.TOO_SOON_SECONDS", 600)
        zenity.screen.xdotool("key", "Tab", "Tab", "space")
        until(lambda: zenity.processes() not in ([], [first]))
    assert granted(root, environ) == []
    zenity.allow()
    assert not call.result().is_error


def test_the_desktop_is_asked_for_a_remote_client_and_after_a_failed_form(zenity, root, environ):
    forms = owner.Forms()
    forms.answer(owner.FAILURE)
    with ExitStack() as stack:
        url = stack.enter_context(harness.http_server([str(root)], environ))
        for over, path in ((f"{url}/mcp", ".envrc"), ("memory", "mise.toml")):
            agent = stack.enter_context(owner.client_with(forms, over, [str(root)], environ))
            call = agent.start("write_file", path=path, content="x")
            assert str(Message("ask.for_edit", value=path)) in zenity.allow()
            assert not call.result().is_error
            assert len(forms.shown) == (over == "memory")


@pytest.mark.parametrize("ending", ["stdin", "kill"])
def test_the_dialog_closes_with_the_server(zenity, root, environ, ending):
    server = RawServer(root, environ, "off")
    with server.process:
        server.send("tools/call", "asked", name="write_file", arguments=WRITE)
        until(zenity.windows, 60)
        server.process.kill() if ending == "kill" else server.process.stdin.close()
        server.process.wait(20)
    until(lambda: not zenity.windows())
    assert (granted(root, environ), waiting(root, environ)) == ([], [EDIT])


def test_a_client_that_passes_few_variables_still_leads_to_its_desktop(zenity, root, environ):
    client = """
import sys, os
from tests import harness
few = {name: os.environ[name] for name in ("HOME", "MCP_CONFIG", "MCP_STATE_DIR")}
with harness.session("stdio", [sys.argv[1]], few | {"PATH": "/usr/bin:/bin"}) as agent:
    agent.ok("write_file", path=".envrc", content="x")
"""
    chinese = environ | {"LANG": "zh_CN.UTF-8"}
    with subprocess.Popen([sys.executable, "-c", client, root], env=chinese) as process:
        text = zenity.allow()
        assert process.wait(60) == 0
    assert text.startswith(Message("ask.for_edit", value=".envrc").worded("zh-CN"))


def test_without_a_display_that_works_the_refusal_is_plain(connect, root, environ):
    environ |= {"DISPLAY": "", "WAYLAND_DISPLAY": str(root / "no-such-socket")}
    assert notes(connect().refused("write_file", **WRITE)) == {"panel"}


def test_no_program_of_the_projects_shows_the_question(root, environ):
    harness.write_tree(root, {"bin/zenity": "#!/bin/sh\necho Allow\n"})
    (root / "bin/zenity").chmod(0o755)
    environ["PATH"] = f"{root}/bin:.:{environ['PATH']}"
    dialog = Dialog.of(harness.open_parts(root, environ), "text", "en")
    assert dialog.argv[0] == harness.need("zenity")
    assert {f"{root}/bin", "."}.isdisjoint(dialog.env["PATH"].split(":"))


@pytest.mark.parametrize(("says", "code"), [("", 0), ("Allowed", 0), ("", 1)])
def test_no_exit_code_is_a_yes(says, code, monkeypatch):
    monkeypatch.setattr("coding_kit.server.dialogs.TOO_SOON_SECONDS", 0)
    dialog = Dialog(["/bin/sh", "-c", f"echo {says}; exit {code}"], {}, {"Allow": True})
    assert dialog.ask(threading.Event()) is None


@confined
@pytest.mark.parametrize("flags", [[], ["--network"]])
def test_a_confined_command_cannot_reach_the_dialog(
    project, screen, zenity, environ, tmp_path, backend, flags
):
    bus = screen.start_bus().split(",")[0].partition("=")[2]
    x11 = f"/tmp/.X11-unix/X{screen.display[1:]}"
    with ExitStack() as stack:
        wayland = stack.enter_context(socket.socket(socket.AF_UNIX))
        wayland.bind(str(tmp_path / "wayland-0"))
        wayland.listen()
        places = {"x11": x11, "abstract": f"\0{x11}", "wayland": wayland.getsockname()}
        places["bus"] = bus if Path(bus).exists() else f"\0{bus}"
        connect = "socket.socket(socket.AF_UNIX).connect({!r})"
        attempts = {name: connect.format(place) for name, place in places.items()}
        environ["MCP_ASK"] = "off"
        assert project.serve("off").succeeding(attempts) == attempts.keys()
        reached = project.serve(backend, *flags).succeeding(attempts)
    parts = harness.open_parts(project.root, environ, "--sandbox", backend, *flags)
    # Before Linux 6.12, a command on the machine's network reaches its abstract sockets.
    assert bool(reached) == (Dialog.of(parts, "text", "en") is None)
    assert not reached or landlock.kernel_abi() < landlock.SCOPES_SINCE


@pytest.mark.parametrize(
    ("config", "display", "abi", "is_shown"),
    [
        ("", ":0", 5, True),
        ("grants.installs = true", ":0", 5, True),
        ("network = true", ":0", 5, False),
        ("network = true", ":0", 6, True),
        ("network = true", "localhost:10.0", 6, False),
        ("grants.read = ['/tmp/.X11-unix']", ":0", 6, False),
    ],
)
def test_there_is_no_dialog_that_a_command_could_reach(
    root, environ, zenity, monkeypatch, config, display, abi, is_shown
):
    harness.need("bwrap")
    harness.write_config(environ, config)
    parts = harness.open_parts(root, environ | {"DISPLAY": display})
    assert parts.sandbox.level == "full"
    monkeypatch.setattr(landlock, "kernel_abi", lambda: abi)
    assert (Dialog.of(parts, "text", "en") is not None) == is_shown
