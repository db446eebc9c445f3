"""Finding programs on Windows, with what an MCP client passes on."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests import harness
from tests.command_support import output_of, script

pytestmark = harness.windows_only


@pytest.fixture
def apps(tmp_path):
    """Windows' folder of aliases, with a `python` that is none."""
    folder = tmp_path / "Microsoft/WindowsApps"
    folder.mkdir(parents=True)
    for name in ("python.exe", "python3.exe"):
        shutil.copy(Path(os.environ["SYSTEMROOT"], "System32/hostname.exe"), folder / name)
    return folder


@pytest.mark.parametrize("given", [{}, {"PATHEXT": ".CPL", "WINDIR": ""}])
def test_a_command_gets_the_variables_that_the_client_left_out(connect, environ, root, given):
    del environ["PATHEXT"]
    environ |= given | {"PROGRAMDATA": "C:\\Chosen"}
    command = script(root, "import json, os; print(json.dumps(dict(os.environ)))")
    got = json.loads(output_of(connect().ok("run_command", command=command)))
    assert {".EXE", ".CMD"} <= set(got["PATHEXT"].upper().split(";"))
    for name in ("WINDIR", "PROGRAMFILES", "PROGRAMFILES(X86)"):
        assert got[name] == os.environ[name]
    assert got["PROGRAMDATA"] == "C:\\Chosen"


def test_a_program_is_found_on_the_path_of_the_sign_in(root, environ):
    environ["PATH"] = ""
    found = harness.open_parts(root, environ).programs.find("hostname", root)
    assert found.path.parent == Path(os.environ["SYSTEMROOT"], "System32")


def test_the_stores_stub_never_runs_but_the_stores_python_does(root, environ, apps, monkeypatch):
    monkeypatch.setattr("coding_kit.base.windows_variables._of_sign_in", dict)
    environ["PATH"] = str(apps)
    programs = harness.open_parts(root, environ).programs
    for name in ("python", "python3"):
        found = programs.find(name, root)
        assert apps not in found.path.parents and found.folders[-1] == apps
    (apps / "PythonSoftwareFoundation.Python.3.13_qbz5n2kfra8p0").mkdir()
    assert programs.find("python", root).path.parent == apps


def test_the_launcher_finds_a_python_behind_the_stub(tmp_path, environ, apps):
    scripts = tmp_path / "clone/scripts"
    harness.write_tree(scripts, {"install.py": "import sys; print(sys.executable)"})
    shutil.copy(harness.PROJECT / "scripts/prepare.cmd", scripts)
    real = Path(sys.base_prefix, "python.exe")
    environ["PATH"] = f"{apps};{real.parent}"
    start = [os.environ["COMSPEC"], "/c", str(scripts / "prepare.cmd"), "server"]
    done = subprocess.run(start, env=environ, input="", capture_output=True, text=True)
    assert (done.returncode, Path((done.stdout + done.stderr).strip())) == (0, real)


def test_the_browser_is_found_in_a_folder_that_the_client_left_out(
    root, environ, tmp_path, monkeypatch
):
    harness.write_tree(tmp_path, {"x86/Edge/msedge.exe": ""})
    usual = {"PROGRAMFILES(X86)": str(tmp_path / "x86"), "MCP_PORT": "1"}
    monkeypatch.setattr("coding_kit.base.windows_variables._of_sign_in", lambda: usual)
    environ.pop("PROGRAMFILES(X86)", None)
    parts = harness.open_parts(root, environ)
    assert parts.programs.system_program("msedge", also_in=["$PROGRAMFILES(X86)/Edge"])
    assert "MCP_PORT" not in parts.workspace.settings.environ
