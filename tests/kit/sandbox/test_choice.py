"""Which backend is chosen, and when commands are refused instead."""

import os

import pytest

from coding_kit.base.errors import Refusal
from coding_kit.programs.toolchains import Programs
from coding_kit.sandbox import backend_choice
from coding_kit.sandbox.scan import Request
from tests import harness
from tests.harness import linux_only, need, write_tree
from tests.kit.sandbox.launches import launch_of

pytestmark = linux_only


@pytest.fixture
def bwrap(tmp_path, environ):
    """Put a script in bubblewrap's place."""

    def install(script, folder=tmp_path / "bin"):
        write_tree(folder, {"bwrap": f"#!/bin/sh\n{script}\n"})
        (folder / "bwrap").chmod(0o755)
        environ["PATH"] = f"{folder}{os.pathsep}{environ['PATH']}"

    return install


@pytest.fixture
def nothing_works(bwrap, monkeypatch):
    bwrap("exit 1")
    monkeypatch.setattr("coding_kit.sandbox.landlock.kernel_abi", lambda: 0)


def version(agent):
    return agent.call("run_command", command="python3 --version")


def test_auto_takes_bubblewrap_and_never_the_workspaces_own(bwrap, root, connect):
    need("bwrap")
    bwrap(f"touch {root}/ran", root / "bin")
    agent = connect()
    assert "full (bubblewrap)" in agent.ok("workspace_info")
    assert "unconfined" not in version(agent).text
    assert not (root / "ran").exists()


def test_a_bubblewrap_that_fails_leads_to_landlock_with_the_reason(
    bwrap, root, environ, tmp_path, monkeypatch
):
    bwrap("echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1")
    write_tree(tmp_path, {"restricted": "1\n"})
    monkeypatch.setattr(backend_choice, "_APPARMOR", tmp_path / "restricted")
    described = harness.open_parts(root, environ).sandbox.describe()
    assert described.startswith("reduced (landlock)")
    assert "uid map" in described
    assert "bwrap-userns-restrict" in described


def test_a_missing_bubblewrap_names_its_install_command(root, environ, monkeypatch):
    monkeypatch.setattr(Programs, "system_program", lambda *_: None)
    assert "apt install bubblewrap" in harness.open_parts(root, environ).sandbox.describe()


def test_a_backend_that_confines_nothing_fails_its_self_test(bwrap, root, environ):
    bwrap('while [ $# -gt 0 ] && [ "$1" != -- ]; do shift; done; shift; exec "$@"')
    sandbox = harness.open_parts(root, environ).sandbox
    assert sandbox.level == "reduced"
    assert "did not confine" in sandbox.describe()


@pytest.mark.usefixtures("nothing_works")
def test_with_no_backend_auto_runs_and_says_unconfined(connect):
    reply = version(connect())
    assert reply.text.startswith("exit code 0")
    assert "unconfined" in reply.text


@pytest.mark.usefixtures("nothing_works")
@pytest.mark.parametrize("mode", ["require", "bubblewrap", "landlock", "seatbelt"])
def test_any_other_mode_then_refuses(connect, mode):
    reply = version(connect("--sandbox", mode))
    assert reply.is_error
    assert f"--sandbox {mode}" in reply.text


def test_a_reachable_server_refuses_the_reduced_level_unless_told(bwrap, root, environ):
    bwrap("exit 1")
    flags = ("--http", "--public-host", "demo.example.invalid")
    with pytest.raises(Refusal, match=r"other machines.*--sandbox auto"):
        harness.open_parts(root, environ, *flags).sandbox.scan(Request(["/bin/sh"], root, {}))
    sandbox = harness.open_parts(root, environ, *flags, "--sandbox", "auto").sandbox
    with launch_of(sandbox, ["/bin/sh"], root, {}) as launch:
        assert launch.argv[-1] == "/bin/sh"


def test_the_level_is_known_without_touching_the_state_folder(root, environ):
    assert harness.open_parts(root, environ).sandbox.level != "none"
    assert not os.path.exists(environ["MCP_STATE_DIR"])


def test_what_a_killed_server_left_is_removed_once_no_job_can_need_it(root, environ):
    parts = harness.open_parts(root, environ, "--sandbox", "landlock")
    with launch_of(parts.sandbox, ["/bin/sh"], root, {}) as abandoned:
        (scratch,) = (parts.workspace.state_dir / "scratch").iterdir()
        temp = abandoned.policy.env["TMPDIR"]
        for is_old in (False, True):
            if is_old:
                os.utime(scratch, (0, 0))
            with launch_of(parts.sandbox, ["/bin/sh"], root, {}):
                assert scratch.exists() == os.path.exists(temp) == (not is_old)
