"""A project whose packages are not in place yet, or lie in another checkout."""

import json
import re
import subprocess
import sys
import zipfile

import pytest

from coding_kit.sandbox.bubblewrap import Bubblewrap
from tests.command_support import fake_program, output_of
from tests.harness import linux_only, need, write_config, write_tree
from tests.kit.sandbox.probes import writes

pytestmark = linux_only

PYPROJECT = """[project]
name = "shop"
version = "1"
requires-python = ">=3.11"
dependencies = ["tiny"]
[tool.uv.sources]
tiny = { path = "tiny-1-py3-none-any.whl" }
"""


@pytest.fixture
def uv_project(project, root):
    files = {"m.py": "import tiny; print(tiny.N)", "Makefile": "lint:\n\t@uv run m.py\n"}
    write_tree(root, {"pyproject.toml": PYPROJECT, **files})
    with zipfile.ZipFile(root / "tiny-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "N = 6 * 7")
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr("tiny-1.dist-info/RECORD", "")
    return project.serve("bubblewrap")


@pytest.mark.parametrize("command", ["uv run m.py", "make lint"])
def test_a_uv_project_is_synced_once_before_it_runs(uv_project, environ, command):
    need("make")
    reply = uv_project.agent.call("run_command", command=command)
    assert reply.is_error == command.startswith("uv") and "allow installs" in reply.text
    write_config(environ, "[grants]\ninstalls = true")
    reply = uv_project.passes(command)
    assert "uv sync" in reply and output_of(reply).endswith("42")
    assert uv_project.passes(command) == "exit code 0\n42"


def test_one_refusal_has_all_that_pip_needs(project, environ):
    agent = project.serve("bubblewrap").agent
    refusal = agent.refused("run_command", command="pip install ./none")
    assert "whitelist.needs_network" in refusal.kinds and "allow installs" in refusal
    call = dict(re.findall(r'(\w+)=(\[.*\]|".*?")', refusal.kinds["running.needs_venv"]["call"]))
    write_config(environ, "[grants]\ninstalls = true")
    reply = agent.ok("run_command", **{name: json.loads(text) for name, text in call.items()})
    assert reply.startswith("exit code 1 from `pip install ./none`")


def test_a_worktree_writes_caches_among_linked_packages_to_no_effect(project, root, tmp_path):
    project.commit({"a.py": ""})
    project.git("worktree", "add", "-q", str(tree := tmp_path / "tree"))
    (cache := root / "node_modules/.vite-temp").mkdir(parents=True)
    (tree / "node_modules").symlink_to(cache.parent)
    shell = project.serve("bubblewrap", workspace=tree)
    if not Bubblewrap(need("bwrap"))._has_overlays:
        pytest.skip("needs bubblewrap with overlays")
    attempts = {name: writes(f"node_modules/{name}") for name in (".vite-temp/a", "a")}
    assert shell.succeeding(attempts) == {".vite-temp/a"}
    assert not any(cache.iterdir())


def test_a_worktree_runs_the_packages_that_it_links_to(project, root, tmp_path, environ):
    project.commit({"a.py": "import sys; print(sys.prefix)"})
    project.git("worktree", "add", "-q", str(tree := tmp_path / "tree"))
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", root / ".venv"], check=True)
    for place in (root, tmp_path / "elsewhere"):
        fake_program(place / "node_modules/.bin/knip", "knip")
    for name in (".venv", "node_modules"):
        (tree / name).symlink_to(root / name)
    shell = project.serve("bubblewrap", workspace=tree)
    for command in ("python3 a.py", ".venv/bin/python a.py"):
        assert output_of(shell.passes(command)).endswith("/.venv")
    assert output_of(shell.passes("knip")) == "knip"

    (tree / "node_modules").unlink()
    (tree / "node_modules").symlink_to(other := tmp_path / "elsewhere/node_modules")
    assert f"allow read {other}`" in shell.run("knip")
    write_config(environ, f"[grants]\nread = ['{other}']")
    shell.passes("knip")


def test_uv_does_not_run_the_systems_tool_in_place_of_a_groups(uv_project, root):
    manifest = "[project]\nname = 'a'\nversion = '1'\n[dependency-groups]\ndev = ['pytest']\n"
    (root / "pyproject.toml").write_text(manifest)
    uv_project.agent.refused_as("running.never_synced", "run_command", command="uv run pytest")
