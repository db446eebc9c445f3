"""The recipes of CONTRIBUTING.md work as written, and the architecture page's trail exists."""

import ast
import importlib.util
import re

import pytest

from coding_kit.base.errors import Refusal
from coding_kit.base.messages import CATALOGUE
from tests import harness
from tests.harness import PROJECT, linux_only, need, write_tree

RECIPES = (PROJECT / "CONTRIBUTING.md").read_text("utf-8")
TOOL, TOOL_TEST, TOOLCHAIN = re.findall(r"(?s)```python\n(.*?)```", RECIPES)
TRAIL = re.findall(r"`([\w/.]*)::([\w.]+)`", (PROJECT / "docs/architecture.md").read_text("utf-8"))


@pytest.fixture
def extended(tmp_path, monkeypatch):
    """The fixtures serve a copy of the server module, with the tool and the record added."""
    source = (PROJECT / "mcp_coding_agent.py").read_text("utf-8")
    source = source.replace("\nTOOLCHAINS = {", f"\nTOOLCHAINS = {{\n{TOOLCHAIN}")
    source = source.replace("# ── The transports", f"{TOOL}\n# ── The transports")
    (file := tmp_path / "extended.py").write_text(source, "utf-8")
    spec = importlib.util.spec_from_file_location("extended", file)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    monkeypatch.setattr(harness, "mcp_coding_agent", module)


def test_the_tool(extended, agent, root):
    exec(TOOL_TEST, names := {})
    names["test_a_todo_is_added"](agent, root)
    agent.ok("undo_patch")
    assert not (root / "notes.md").exists()


@linux_only
def test_the_toolchain(extended, connect, root, tmp_path):
    need("bwrap")
    program = '#!/bin/sh\ncat "$HOME/.zub/lib/core" "$HOME/.zub/token"\n'
    files = {"bin/zub": program, "lib/core": "the library", "token": "the token"}
    write_tree(tmp_path / "home/.zub", files)
    (tmp_path / "home/.zub/bin/zub").chmod(0o755)
    (root / "Zubfile").touch()
    agent = connect("--sandbox", "bubblewrap")
    assert "zub test" in agent.ok("workspace_info")
    output = agent.ok("run_command", command="zub test --any-option")
    assert "the library" in output and "the token" not in output
    for command, kind in (
        ("get", "needs_network"),
        ("share", "not_allowed"),
        ("publish", "outward"),
    ):
        assert f"whitelist.{kind}" in agent.refused("run_command", command=f"zub {command}").kinds


def test_the_message():
    assert re.search(r"```toml\n(.*\n)", RECIPES)[1] in (CATALOGUE / "en/path.toml").read_text(
        "utf-8"
    )
    refusal = eval(re.search(r"`(Refusal\.of.*?)`", RECIPES)[1], {"Refusal": Refusal, "name": "a"})
    assert str(refusal) == "a is over 100 folders deep."


@pytest.mark.parametrize(("path", "name"), sorted(set(TRAIL)))
def test_the_trail_names_what_exists(path, name):
    file = PROJECT / "coding_kit" / path if path else PROJECT / "mcp_coding_agent.py"
    node = ast.parse(file.read_bytes())
    for part in name.split("."):
        node = next((each for each in node.body if getattr(each, "name", "") == part), None)
        assert node, f"{file.name} has no {name}"
