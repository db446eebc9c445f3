"""The real wxc-exec.exe: it reads our policies, and starts nothing where it cannot confine."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from coding_kit.base.errors import Refusal
from coding_kit.processes.capture import capture_tree
from coding_kit.sandbox import mxc
from coding_kit.sandbox.backend_choice import Choice
from mcp_coding_agent import WINDOWS
from tests import harness
from tests.kit.sandbox.launches import launch_of

PROGRAM = harness.PROJECT / ".cache/windows/mxc/wxc-exec.exe"
WRITES = "open('ran', 'w').close()"


@pytest.fixture(autouse=True)
def without_a_container(root, environ):
    """Where Windows has one, `doctor` is the test."""
    if not PROGRAM.exists():
        pytest.skip(f"scripts/fetch_mxc.py has not put {PROGRAM} there")
    try:
        mxc.Mxc([str(PROGRAM)], harness.open_workspace(root, environ), WINDOWS).refuse_unsupported()
    except Refusal:
        return
    pytest.skip("this Windows has a container")


@pytest.fixture
def take(monkeypatch):
    """As if it had passed its self-test."""

    def with_options(*options):
        def choose(project, *_):
            return Choice(mxc.Mxc([str(PROGRAM), *options], project, WINDOWS))

        monkeypatch.setattr("coding_kit.sandbox.sandbox.choose", choose)

    return with_options


@pytest.fixture
def installed(environ, monkeypatch):
    monkeypatch.setattr(mxc, "_FIRST_BUILD", 0)
    folder = Path(environ["MCP_STATE_DIR"], "mxc/node_modules/@microsoft/mxc-sdk/bin/x64")
    folder.mkdir(parents=True)
    shutil.copy(PROGRAM, folder)


@pytest.fixture
def said(root, environ):
    """What it prints for a command's real policy, once `change` has had its way with that."""
    harness.write_tree(root, {"我的 应用/.env": "API_KEY=Zq81xPw0Lm44Tt", ".git/config": ""})

    def run(change=lambda config: None, **more):
        sandbox, env = harness.open_parts(root, environ).sandbox, {"PATH": environ["PATH"]}
        with launch_of(sandbox, [sys.executable, "-c", WRITES], root, env, **more) as launch:
            request = json.loads((file := Path(launch.prefix.argv[-1])).read_bytes())
            change(request["config"])
            file.write_text(json.dumps(request))
            ended = capture_tree(launch.argv, cwd=root, env=launch.policy.env, seconds=60)
        assert ended.returncode and not (root / "ran").exists()
        return (ended.stdout + ended.stderr).decode()

    return run


@pytest.mark.parametrize(
    "more", [{}, {"network": True, "installs": True}, {"only_reads": True}, {"sight": "code"}]
)
def test_its_parser_takes_each_kind_of_policy(take, said, more):
    take("--dry-run")
    # It comes as far as asking Windows.
    output = said(**more)
    assert "Request simplified" in output and "not supported by this version of Windows" in output


@pytest.mark.parametrize(
    "change",
    [
        lambda config: config["filesystem"].update(denyPaths=[]),
        lambda config: config["network"]["egress"].update(allow=[{"to": [{"cidr": "::1/999"}]}]),
        lambda config: config["network"]["egress"].update(deny=[{"ports": []}]),
    ],
)
def test_its_parser_would_notice_a_mistake(take, said, change):
    take("--dry-run")
    assert "Configuration parse error" in said(change)


def test_it_never_falls_back_on_rewriting_permissions(take, said):
    def as_old_windows_could_take_it(config):
        del config["processContainer"]["filesystem"], config["network"]

    take()
    assert "allowDaclMutation" in said(as_old_windows_could_take_it)


def test_it_runs_no_command_that_it_cannot_confine(take, connect, root):
    take()
    harness.write_tree(root, {"a.py": WRITES})
    reply = connect().call("run_command", command="python a.py")
    assert reply.text.startswith("exit code 1\n") and os.listdir(root) == ["a.py"]


@pytest.mark.usefixtures("installed")
def test_auto_goes_without_it_and_keeps_the_narrow_whitelist(connect, root, environ):
    choice = harness.open_parts(root, environ).sandbox.choice
    why = choice.failures[0].fields["why"]
    assert (choice.level, why.kind) == ("none", "mxc.old_windows")
    assert "DenyPaths" in why.fields["lacks"].fields["names"]
    assert connect().call("run_command", command="python -c 1").is_error


@pytest.mark.usefixtures("installed")
@pytest.mark.parametrize(("mode", "kind"), [("mxc", "chosen"), ("require", "required")])
def test_any_other_mode_refuses(connect, mode, kind):
    agent = connect("--sandbox", mode)
    agent.refused_as(f"sandbox.{kind}", "run_command", command="python --version")


@pytest.mark.usefixtures("installed")
def test_a_probe_that_promises_too_much_is_not_believed(root, environ, monkeypatch):
    monkeypatch.setattr(mxc, "_NEEDED", ())
    choice = harness.open_parts(root, environ).sandbox.choice
    assert choice.level == "none" and not choice.tests[0].held
    assert "not supported by this version of Windows" in str(choice.tests[0].fault)
