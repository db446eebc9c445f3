"""The server's contract, through a real MCP client. Each part's details are under tests/."""

import json
import shutil
import subprocess
import sys

import pytest

import mcp_coding_agent
from tests.harness import PROJECT, client_of, git, write_tree

EIGHT = {
    "list_files",
    "read_file",
    "write_file",
    "patch_file",
    "search_code",
    "move_or_rename_file",
    "delete_file",
    "run_command",
}
COMPANIONS = {"workspace_info", "create_directory", "undo_patch", "wait_command", "stop_command"}
COMPANIONS |= {
    "rename_symbol",
    "inspect_git",
    "copy_file",
    "delete_directory",
    "open_panel",
    "view_page",
}
READING = {"open_panel", "workspace_info", "list_files", "read_file", "search_code"}


def names(agent):
    return {tool.name for tool in agent.tools()}


@pytest.mark.parametrize("over", ["stdio", "http"])
@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_a_client_finds_a_bug_fixes_it_and_takes_the_fix_back(connect, root, environ, over, mode):
    broken = "def total(prices):\n    return sum(prices) + 1\n"
    check = "from cart import total\n\n\ndef test_total():\n    assert total([1, 2]) == 3\n"
    write_tree(root, {"cart.py": broken, "test_cart.py": check})
    git(root, environ, "init", "-q")
    git(root, environ, "add", "-A")
    agent = connect(over=over, mode=mode)

    assert "cart.py" in agent.ok("list_files")
    assert "return sum(prices) + 1" in agent.ok("search_code", query="total", definitions=True)
    assert agent.ok("run_command", command="pytest -q").startswith("exit code 1")
    assert "change c" in agent.ok("patch_file", path="cart.py", search=" + 1", replace="")
    assert agent.ok("run_command", command="pytest -q").startswith("exit code 0")
    assert "+    return sum(prices)\n" in agent.ok("run_command", command="git diff") + "\n"
    agent.ok("undo_patch")
    assert (root / "cart.py").read_text() == broken


def test_files_are_written_moved_and_deleted(agent, root):
    agent.ok("create_directory", path="docs/old")
    agent.ok("write_file", path="src/a.txt", content="one\n", mode="create")
    agent.ok("write_file", path="src/a.txt", content="two\n", mode="append")
    agent.refused("write_file", path="src/a.txt", content="three\n", mode="create")
    agent.ok("move_or_rename_file", source="src", destination="lib")
    assert agent.ok("read_file", path="lib/a.txt") == "1|one\n2|two"
    agent.refused("delete_file", path="docs")
    agent.ok("delete_file", path="lib/a.txt")
    left = sorted(path.relative_to(root).as_posix() for path in root.rglob("*"))
    assert left == ["docs", "docs/old", "lib"]


def test_the_settings_choose_the_tools(connect):
    assert names(connect()) == EIGHT | COMPANIONS
    assert names(connect("--tools", "core")) == EIGHT
    assert names(connect("--tools", "read_file,undo_patch")) == {"read_file", "undo_patch"}
    assert names(connect("--read-only")) == READING
    assert names(connect("--read-only", "--tools", "core")) == READING & EIGHT


def test_a_tool_that_is_not_offered_cannot_be_called(connect, root):
    reply = connect("--read-only").refused("write_file", path="a", content="x")
    assert "no tool write_file" in reply and "read_file" in reply
    assert not list(root.iterdir())


def test_annotations_are_true(agent):
    hints = {tool.name: tool.annotations for tool in agent.tools()}
    reading = {name for name, hint in hints.items() if hint.read_only_hint}
    assert reading == READING | {"inspect_git", "wait_command"}
    destructive = {name for name, hint in hints.items() if hint.destructive_hint}
    assert destructive == hints.keys() - reading - {"create_directory", "copy_file"}


def test_schemas_are_small_and_use_only_what_gemini_accepts(agent):
    keywords = {"type", "description", "properties", "required", "items", "enum"}

    def check(schema):
        assert set(schema) <= keywords | {"minimum", "maximum", "default"}
        assert schema.get("default", "") is not None
        assert "enum" not in schema or schema["type"] == "string"
        for inner in schema.get("properties", {}).values():
            check(inner)
        if schema["type"] == "array":
            check(schema["items"])

    tools = agent.tools()
    for tool in tools:
        check(tool.input_schema)
        assert tool.description and tool.output_schema is None
    listing = [tool.model_dump(by_alias=True, exclude_none=True) for tool in tools]
    assert len(json.dumps({"tools": listing})) < 14_000


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"start_line": "2", "end_line": None}, "2|b\n3|c\n[lines 2 to 3 of 3]"),
        ({"start_line": 2.0, "end_line": "2", "outline": "false"}, "2|b\n[lines 2 to 2 of 3]"),
        ({"wait_for_previous": True}, "1|a\n2|b\n3|c"),
    ],
)
def test_loosely_typed_arguments_are_coerced(agent, root, arguments, expected):
    write_tree(root, {"f": "a\nb\nc\n"})
    assert agent.ok("read_file", path="f", **arguments) == expected


def test_the_text_false_is_false(agent, root):
    write_tree(root, {"f": "a.c\nabc\n"})
    assert "abc" not in agent.ok("search_code", query="a.c", regex="false")
    assert "abc" in agent.ok("search_code", query="a.c", regex="True")


def test_edits_may_arrive_as_a_json_string(agent, root):
    write_tree(root, {"f": "a b"})
    edits = [{"search": "a", "replace": "1", "path": None}, {"search": "b", "replace": "2"}]
    agent.ok("patch_file", path="f", edits=json.dumps(edits), wait_for_previous=True)
    assert (root / "f").read_text() == "1 2"


@pytest.mark.parametrize("text", ['{"a": 1}', "null", "[1,  2]", "true", "1.10"])
def test_text_that_looks_like_json_stays_text(agent, root, text):
    agent.ok("write_file", path="f", content=text)
    assert (root / "f").read_text() == text
    agent.ok("patch_file", path="f", search=text, replace=f"{text} {text}")
    assert (root / "f").read_text() == f"{text} {text}"


@pytest.mark.parametrize(
    ("tool", "arguments", "named"),
    [
        ("write_file", {"content": "x", "append": "maybe"}, "Unknown argument append"),
        ("write_file", {}, "content is missing"),
        ("write_file", {"content": None}, "content is missing"),
        ("write_file", {"content": {"a": 1}}, "content must be a string"),
        ("write_file", {"content": "x", "mode": "add"}, "one of replace, create, append"),
        ("patch_file", {"search": "a"}, "replace is missing"),
        ("patch_file", {"search": "a", "replaces": "b"}, "replaces (probably replace)"),
        ("patch_file", {"search": "a", "replace": "b", "dry": True}, "(probably dry_run)"),
        ("patch_file", {"search": "a", "replace": "b", "simulate": True}, "argument simulate"),
        ("patch_file", {"search": "a", "replace": "b", "dry_run": "maybe"}, "true or false"),
        ("patch_file", {"edits": [{"search": "a", "replace": "", "dry_run": 1}]}, "dry_run goes"),
        ("patch_file", {"edits": [{"search": "a"}]}, "Item 1 of edits: replace is missing"),
        ("patch_file", {"edits": "[{"}, "a list of objects"),
        ("patch_file", {"edits": [{"search": "a", "replace": ""}] * 201}, "limit of 200"),
        ("patch_file", {"edits": [{"search": "a", "replace": ""}], "search": "a"}, "not both"),
        ("delete_file", {"recursive": True}, "Unknown argument recursive"),
    ],
)
def test_a_changing_tool_never_guesses(agent, root, tool, arguments, named):
    write_tree(root, {"f": "a"})
    assert named in agent.refused(tool, path="f", **arguments)
    assert (root / "f").read_text() == "a"


def test_a_reading_tool_answers_and_says_what_it_ignored(agent, root):
    write_tree(root, {"f": "a\n"})
    reply = agent.ok("read_file", path="f", start_lin=9)
    assert reply.startswith("1|a\n[Ignored the unknown argument start_lin (probably start_line)")
    assert "pth (probably path)" in agent.refused("read_file", pth="f")


def test_a_timeout_out_of_range_names_the_range(agent):
    assert "from 5 to 180" in agent.refused("run_command", command="git status", timeout_seconds=-2)


def test_the_python_api(root, environ, monkeypatch):
    for name, value in {**environ, "MCP_WORKSPACE_DIR": str(root)}.items():
        monkeypatch.setenv(name, value)
    assert mcp_coding_agent.resolve_safe_path("src/a.py") == root / "src" / "a.py"
    with pytest.raises(mcp_coding_agent.Refusal, match="outside"):
        mcp_coding_agent.resolve_safe_path("../a.py", root)
    with pytest.raises(mcp_coding_agent.Refusal, match="not an allowed program"):
        mcp_coding_agent.validate_command("frob test")
    monkeypatch.setitem(mcp_coding_agent.ALLOWED_COMMANDS, "frob", {"test"})
    assert mcp_coding_agent.validate_command("frob test 'a b'") == ["frob", "test", "a b"]


def test_the_python_api_creates_nothing(root, environ, monkeypatch):
    for name, value in environ.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("MCP_WORKSPACE_DIR", raising=False)
    monkeypatch.chdir(root)
    assert mcp_coding_agent.validate_command("git status") == ["git", "status"]
    assert mcp_coding_agent.resolve_safe_path("a.py") == root / "my_coding_workspace" / "a.py"
    with pytest.raises(mcp_coding_agent.Refusal, match="not found"):
        mcp_coding_agent.validate_command("python3 a.py")
    assert list(root.iterdir()) == []


def test_the_server_works_without_the_apps(tmp_path, root, environ):
    from mcp import StdioServerParameters

    alone = tmp_path / "alone"
    shutil.copytree(PROJECT / "coding_kit", alone / "coding_kit")
    shutil.copy(PROJECT / "mcp_coding_agent.py", alone)
    # An editable install would still find the apps, so importing them is made to fail.
    write_tree(alone, {"coding_apps.py": "raise ImportError"})
    arguments = ["-E", str(alone / "mcp_coding_agent.py"), str(root)]
    with client_of(
        StdioServerParameters(command=sys.executable, args=arguments, env=environ)
    ) as agent:
        agent.ok("write_file", path="a.py", content="print(6 * 7)\n")
        assert "42" in agent.ok("run_command", command="python3 a.py")
        assert "a.py" in agent.ok("workspace_info")


def test_the_kit_and_the_command_line_load_without_the_sdk(environ):
    program = """
import importlib, pkgutil, sys
import coding_kit, coding_apps.cli
posix = {"processes.posix", "processes.supervisor", "processes.members", "processes.meter_macos"}
linux = {"sandbox.landlock_launcher", "sandbox.socket_maker", "processes.meter_linux"}
windows = {"processes.windows", "processes.meter_windows", "server.message_box"}
other_systems = {
    "linux": windows,
    "darwin": windows | linux,
    "win32": posix | linux,
}[sys.platform]
def fail(name):
    raise ImportError(name)
for module in pkgutil.walk_packages(coding_kit.__path__, "coding_kit.", onerror=fail):
    if module.name.removeprefix("coding_kit.") not in other_systems:
        importlib.import_module(module.name)
print(*sorted({name.partition(".")[0] for name in sys.modules}))
"""
    result = subprocess.run(
        [sys.executable, "-c", program], env=environ, capture_output=True, check=True
    )
    loaded = set(result.stdout.decode().split())
    assert "re2" in loaded
    assert not loaded & {"mcp", "textual", "openai", "ngrok"}
