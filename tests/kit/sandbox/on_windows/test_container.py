"""The level `container` from the self-test to the reply, with a stand-in for MXC."""

import json
import os
import sys
from pathlib import Path

import pytest

from coding_kit.base.grant import Grant
from coding_kit.sandbox import mxc
from tests import harness
from tests.harness import write_tree

TELLS = """
import json, os, sys
names = ("TEMP", "LOCALAPPDATA", "USERPROFILE", "PORT", "API_KEY", "MXC_DACL_STATE_DIR")
with open("told.json", "w") as file:
    json.dump([sys.argv[1:], *map(os.environ.get, names)], file)
sys.exit(-1073741502)
"""


@pytest.fixture(autouse=True)
def stand_in(tmp_path, monkeypatch):
    write_tree(folder := tmp_path / "mxc", {"faults": ""})
    program = [sys.executable, "-I", str(Path(__file__).with_name("stand_in_mxc.py")), str(folder)]
    monkeypatch.setattr(mxc, "build", lambda *given: mxc.Mxc(program, *given))
    return folder


@pytest.fixture
def choice(root, environ, stand_in):
    def choose(faults="", *flags):
        write_tree(stand_in, {"faults": faults})
        return harness.open_parts(root, environ, *flags).sandbox.choice

    return choose


@pytest.mark.parametrize(
    ("fault", "leaked"),
    [
        ("read:outside", "read_outside"),
        ("write:outside", "write_outside"),
        ("write:tools", "write_tools"),
        ("read:state", "read_state"),
        ("write:state", "read_state write_state"),
        ("read:app", "read_hidden"),
        ("write:lib", "move_hidden"),
        ("write:locked", "write_locked"),
        ("link:locked", "write_locked"),
        ("port", "own_port"),
        ("host", "network"),
    ],
)
def test_one_denial_that_fails_leaves_no_sandbox(choice, fault, leaked):
    chosen = choice(fault, "--network")
    assert (chosen.level, chosen.tests[0].leaked) == ("none", leaked.split())


def test_the_folder_around_a_hidden_file_stays_only_because_it_is_held(choice, monkeypatch):
    assert len(choice().tests[0].held) == 11
    monkeypatch.setattr(mxc, "hold_folder", lambda *_: None)
    assert choice().tests[0].leaked == ["move_hidden"]


def test_a_container_in_which_no_dev_server_is_reached_is_not_taken(choice):
    assert choice("no_loopback").tests[0].fault.kind == "self_test.blocks"


def test_auto_needs_the_projects_toolchains_until_they_have_started_once(
    choice, root, environ, tmp_path
):
    write_tree(tmp_path / "bin", {"go.cmd": "@exit 0", "cargo.cmd": "@exit 1"})
    environ["PATH"] += f"{os.pathsep}{tmp_path / 'bin'}"
    # The project's own program is never tried, and one that fails outside too does not count.
    write_tree(root, {"node_modules/.bin/cargo": "#!/no/such/python", "Cargo.toml": ""})
    write_tree(root, {"api/go.mod": "", "node_modules/.bin/go.cmd": "@exit 1"})
    refused = choice("crash:go")
    assert refused.level == "none"
    assert (refused.tests[0].fault.kind, refused.tests[0].fault.fields["name"]) == (
        "mxc.toolchain",
        "go",
    )
    assert choice("crash:go", "--sandbox", "mxc").level == "container"
    assert choice("crash:dotnet").level == "container"
    assert choice("crash:go").level == "container"


def test_a_file_that_the_model_adds_before_its_first_command_ends_no_confinement(
    connect, environ, tmp_path, stand_in
):
    write_tree(tmp_path / "bin", {"go.cmd": "@exit 0"})
    environ["PATH"] += f"{os.pathsep}{tmp_path / 'bin'}"
    write_tree(stand_in, {"faults": "crash:go"})
    agent = connect()
    agent.ok("write_file", path="go.mod", content="module a\n")
    assert "unconfined" not in agent.ok("run_command", command="python --version")


def test_a_command_gets_its_words_variables_and_exit_code_through(connect, root, stand_in):
    write_tree(root, {"tell.py": TELLS, ".env": "PORT=4000\nAPI_KEY=Zq81xPw0Lm44Tt\n"})
    agent, words = connect("--sandbox", "mxc"), ['a "b" \\', "", "--", "我 & %PATH%"]
    quoted = " ".join(f"'{word}'" for word in words)
    reply = agent.ok("run_command", command=f"MXC_DACL_STATE_DIR=here python tell.py {quoted}")
    assert reply.startswith("exit code 3221225794") and "unconfined" not in reply
    given, temp, local, profile, *variables = json.loads((root / "told.json").read_bytes())
    config, own_env, own_folder = json.loads((stand_in / "last.json").read_bytes())
    assert (given, variables) == (words, ["4000", None, "here"])
    assert {temp, profile} < {*config["filesystem"]["readwritePaths"]} and local.startswith(profile)
    assert str(root / ".env") in config["filesystem"]["deniedPaths"]
    # MXC runs unconfined.
    assert not {"MXC_DACL_STATE_DIR", "PORT"} & own_env.keys() and not os.path.exists(own_folder)
    agent.ok("undo_patch")
    assert not (root / "told.json").exists()


def test_the_wide_whitelist_has_inline_code_and_no_utilities(connect, root, stand_in):
    write_tree(root, {"a.txt": "", "node_modules/.bin/lint.cmd": "@echo linted %1"})
    agent = connect("--sandbox", "mxc")
    assert "42" in agent.ok("run_command", command="python -c 'print(6 * 7)'")
    assert "linted src" in agent.ok("run_command", command="lint src")
    agent.refused_as("batch_file.shell_character", "run_command", command="lint 'a&b'")
    assert "read_file(" in agent.call("run_command", command="cat a.txt").text
    write_tree(stand_in, {"faults": "crash:lint"})
    assert "MSYS2" in agent.ok("run_command", command="lint")


def test_a_failure_names_what_is_closed_with_its_grant(connect, root, tmp_path, stand_in):
    write_tree(tmp_path, {"sdk/a.txt": "", "python/python.exe": ""})
    fails = f"raise PermissionError(13, 'Access is denied', {str(tmp_path / 'sdk/a.txt')!r})"
    settings = f"executable = {tmp_path / 'python/python.exe'}\n"
    write_tree(
        root, {"a.py": fails, ".venv/pyvenv.cfg": settings, ".venv/Scripts/ruff.cmd": "@exit 1"}
    )
    agent = connect("--sandbox", "mxc")
    for command, path in (("python a.py", "sdk/a.txt"), ("ruff check", "python")):
        assert Grant("read", (tmp_path / path).as_posix()).command in agent.ok(
            "run_command", command=command
        )


def test_git_writes_its_folder_only_when_it_must(connect, root, environ, stand_in):
    harness.need("git")
    write_tree(root, {"a.txt": ""})
    agent = connect()

    def paths_of(command):
        assert agent.ok("run_command", command=command).startswith("exit code 0")
        return json.loads((stand_in / "last.json").read_bytes())[0]["filesystem"]

    *_, writing = map(paths_of, ("git init", "git add -A", "git commit -m first"))
    assert str(root / ".git") in writing["readwritePaths"]
    assert str(root / ".git/config") in writing["readonlyPaths"]
    assert {str(root), str(root / ".git")} <= {*paths_of("git status")["readonlyPaths"]}
