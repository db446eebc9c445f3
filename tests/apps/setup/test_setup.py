import json
import os
import shlex
import stat
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcp import StdioServerParameters

from coding_apps.setup.clients import CLIENTS, Machine
from coding_apps.setup.command import main
from coding_apps.setup.merging import with_value
from coding_apps.setup.saving import save
from coding_kit.base.errors import Refusal
from coding_kit.structure.jsonc import as_json
from tests import harness
from tests.harness import posix_only
from tests.scripted_gemini import Call, ScriptedGemini, offline

COMMENTED = """\
// My servers
{
\t"inputs": [], /* "servers": {} */
\t"servers": {
\t\t"other": {"url": "http://127.0.0.1:1//mcp", "note": "é }"}, // keep
\t\t// "old": {},
\t},
}
"""


@pytest.fixture
def setup(root, environ, capsys):
    def run(client, *flags, workspace=root):
        assert main([client, *flags, str(workspace)], environ) == 0
        return capsys.readouterr()

    return run


def file_of(client, environ, content=None):
    path = CLIENTS[client].file(Machine(Path(environ["HOME"]), environ))
    if content is not None:
        harness.write_tree(path.parent, {path.name: content})
    return path


@pytest.mark.parametrize("client", CLIENTS)
def test_what_is_printed_is_what_is_written(client, setup, root, environ):
    path = file_of(client, environ)
    printed = setup(client)
    assert str(path) in printed.err and not path.exists()
    setup(client, "--write")
    assert json.loads(path.read_bytes()) == json.loads(printed.out)
    entry = json.loads(printed.out)["servers" if client == "vscode" else "mcpServers"]
    assert Path(entry["coding-agent"]["command"]).is_absolute()
    assert entry["coding-agent"]["args"][-1] == str(root)
    assert list(root.iterdir()) == []


@pytest.mark.parametrize(
    ("client", "platform", "place"),
    [
        ("gemini-cli", "linux", ".gemini/settings.json"),
        ("antigravity", "darwin", ".gemini/config/mcp_config.json"),
        ("claude-code", "win32", ".claude.json"),
        ("cursor", "linux", ".cursor/mcp.json"),
        ("vscode", "linux", ".config/Code/User/mcp.json"),
        ("vscode", "darwin", "Library/Application Support/Code/User/mcp.json"),
        ("claude-desktop", "win32", "AppData/Roaming/Claude/claude_desktop_config.json"),
    ],
)
def test_each_system_has_its_place(client, platform, place, tmp_path):
    assert CLIENTS[client].file(Machine(tmp_path, {}, platform)) == tmp_path / place


@pytest.mark.parametrize(
    ("client", "place"),
    [
        ("antigravity", ".gemini/antigravity/mcp_config.json"),
        (
            "claude-desktop",
            "AppData/Local/Packages/Claude_x/LocalCache/Roaming/Claude/claude_desktop_config.json",
        ),
    ],
)
def test_an_installation_with_another_layout_is_followed(client, place, tmp_path):
    harness.write_tree(tmp_path, {place: "{}"})
    assert CLIENTS[client].file(Machine(tmp_path, {}, "win32")) == tmp_path / place


def test_the_entry_starts_from_anywhere_with_a_bare_path(setup, root, environ, monkeypatch):
    harness.write_tree(root, {"My App é/a.txt": "hello"})
    harness.write_config(environ, "http = true")
    monkeypatch.chdir(root)
    printed = setup("cursor", "--read-only", "--name", "app", workspace="My App é")
    entry = json.loads(printed.out)["mcpServers"]["app"]
    bare = {"PATH": os.defpath, "HOME": environ["HOME"]}
    server = StdioServerParameters(
        command=entry["command"], args=entry["args"], env=bare | entry["env"], cwd=environ["HOME"]
    )
    with harness.client_of(server) as agent:
        assert "1|hello" in agent.ok("read_file", path="a.txt")
        assert "write_file" not in [tool.name for tool in agent.tools()]


@posix_only
def test_gemini_desktop_gets_its_form(setup, root, environ):
    (root / "My App").mkdir()
    form = setup("gemini-desktop", workspace=root / "My App").out
    command = shlex.split(form.partition("  Command ")[2].partition("\n")[0])
    assert "Local MCP" in form and command[-1] == str(root / "My App")
    version = subprocess.run([*command, "--version"], env={}, capture_output=True, check=True)
    assert version.stdout.startswith(b"mcp-coding-agent ")
    with pytest.raises(Refusal, match="no file"):
        setup("gemini-desktop", "--write")


def test_writing_only_inserts_and_keeps_a_backup(setup, environ):
    before = b"\xef\xbb\xbf" + COMMENTED.replace("\n", "\r\n").encode()
    path = file_of("vscode", environ, before)
    assert f"Backup: {path}.bak\n" in setup("vscode", "--write").out
    after = path.read_bytes()
    head, tail = before.split(b"\r\n\t},")
    assert after.startswith(head + b'\r\n\t\t"coding-agent": {\r\n\t\t\t"type": "stdio",')
    assert after.endswith(b"\r\n\t\t},\r\n\t}," + tail)
    assert after.count(b"\n") == after.count(b"\r\n")
    assert list(json.loads(as_json(after.decode("utf-8-sig")))["servers"]) == [
        "other",
        "coding-agent",
    ]
    assert Path(f"{path}.bak").read_bytes() == before


def test_a_second_run_changes_only_what_differs(setup, root, environ):
    mine = {"command": "old", "args": ["/old"], "trust": True, "env": {"A": "1"}}
    original = json.dumps({"mcpServers": {"coding-agent": mine}, "theme": "dark"})
    path = file_of("gemini-cli", environ, original)
    assert '["/old"]' in setup("gemini-cli", "--write").out
    entry = json.loads(path.read_bytes())["mcpServers"]["coding-agent"]
    assert (entry["args"][-1], entry["trust"], entry["env"]["A"]) == (str(root), True, "1")

    assert "already has" in setup("gemini-cli", "--write").out
    setup("gemini-cli", "--write", "--name", "second")
    assert list(json.loads(path.read_bytes())["mcpServers"]) == ["coding-agent", "second"]
    assert Path(f"{path}.bak").read_text() == original
    assert len(list(path.parent.iterdir())) == 3


@pytest.mark.parametrize("content", ["", "\n", "// only a note", "{}", "{ // note\n}"])
def test_an_empty_file_is_filled(content, setup, environ):
    path = file_of("gemini-cli", environ, content)
    setup("gemini-cli", "--write")
    text = path.read_text()
    assert "coding-agent" in json.loads(as_json(text))["mcpServers"]
    assert ("note" in text) == ("note" in content)


@pytest.mark.parametrize(
    "content",
    [
        '{"a": ',
        '{"a": 1,}',
        "{} /* open",
        "[]",
        '{"mcpServers": null}',
        '{"mcpServers": {"coding-agent": 1}}',
        '{"mcpServers": {"coding-agent": {"env": []}}}',
        '{"mcpServers": {"coding-agent": {"url": "x"}}}',
        b"\0\1",
    ],
)
def test_a_file_that_is_not_understood_is_left_alone(content, setup, environ):
    path = file_of("gemini-cli", environ, content)
    before = path.read_bytes()
    with pytest.raises(Refusal, match="not changed"):
        setup("gemini-cli", "--write")
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


@posix_only
def test_a_link_and_a_mode_survive_and_read_only_is_refused(setup, environ, tmp_path):
    real, path = tmp_path / "dotfiles.json", file_of("claude-code", environ)
    real.write_text("{}")
    path.symlink_to(real)
    real.chmod(0o444)
    with pytest.raises(Refusal, match="read-only"):
        setup("claude-code", "--write")
    real.chmod(0o640)
    setup("claude-code", "--write")
    assert path.is_symlink() and "coding-agent" in real.read_text()
    assert stat.S_IMODE(real.stat().st_mode) == 0o640
    assert stat.S_IMODE(os.stat(f"{path}.bak").st_mode) == 0o600


def test_an_entry_that_could_not_start_is_refused(setup, root, environ):
    for flags, workspace, cause in [
        ((), root / "missing", "does not exist"),
        ((), environ["HOME"], "home folder"),
        (("--tools", "nope"), root, "Unknown tool"),
        (("--name", "a_b"), root, "hyphens"),
    ]:
        with pytest.raises(Refusal, match=cause):
            setup("cursor", "--write", *flags, workspace=workspace)
    assert not file_of("cursor", environ).exists()


def test_the_workspace_defaults_to_the_current_folder(root, environ, monkeypatch, capsys):
    monkeypatch.chdir(root)
    main(["cursor"], environ)
    entry = json.loads(capsys.readouterr().out)["mcpServers"]["coding-agent"]
    assert entry["args"][-1] == str(root) and list(root.iterdir()) == []


KEYS = st.sampled_from(["a", "b", '"}//', "/*"])
OBJECTS = st.recursive(st.just({}), lambda inner: st.dictionaries(KEYS, inner), max_leaves=6)
GAPS = st.sampled_from(["", " ", "\n\t", "\r\n", ' // "a": {,\n', "/* }, */"])


@given(OBJECTS, st.lists(KEYS, min_size=1, max_size=3), st.data())
def test_merging_sets_one_value_and_keeps_the_rest(tree, keys, data):
    def gap():
        return data.draw(GAPS)

    def spelled(node):
        members = [f"{gap()}{json.dumps(k)}{gap()}:{spelled(v)}{gap()}" for k, v in node.items()]
        trailing = "," if members and data.draw(st.booleans()) else ""
        return f"{gap()}{{{','.join(members)}{trailing}{gap()}}}"

    text = spelled(tree)
    merged = with_value(text, keys, ["new"])
    expected = node = json.loads(json.dumps(tree))
    for key in keys[:-1]:
        node = node.setdefault(key, {})
    is_new = keys[-1] not in node
    node[keys[-1]] = ["new"]
    assert json.loads(as_json(merged)) == expected
    if is_new:
        for comment in ('// "a": {,', "/* }, */"):
            assert merged.count(comment) == text.count(comment)


@offline
def test_the_real_gemini_cli_uses_the_written_entry(root, environ):
    harness.write_tree(root, {"My App/cart.py": "def total(): ...\n"})
    with ScriptedGemini(environ) as gemini:
        gemini.settings_path.write_text("// Mine\n" + gemini.settings_path.read_text())
        command = [*harness.CLI, "setup", "gemini-cli", str(root / "My App"), "--write"]
        subprocess.run(command, env=gemini.environ, check=True, capture_output=True)
        gemini.play(Call("mcp_coding-agent_read_file", path="cart.py", outline=True), "Done.")
        gemini.run("--approval-mode", "yolo", "-p", "go", cwd=root)
    assert "1 def total()" in gemini.results[0].text
    assert gemini.settings_path.read_text().startswith("// Mine\n")


@posix_only
def test_a_file_that_windows_would_write_in_a_packages_copy_is_left_alone(tmp_path):
    harness.write_tree(tmp_path, {"LocalCache/mcp.json": "{}"})
    (tmp_path / "AppData").symlink_to(tmp_path / "LocalCache")
    with pytest.raises(Refusal):
        save(tmp_path / "AppData/mcp.json", CLIENTS["cursor"], "ours", {"command": "a"})
    assert [file.read_text() for file in (tmp_path / "LocalCache").iterdir()] == ["{}"]
    assert save(tmp_path / "LocalCache/mcp.json", CLIENTS["cursor"], "ours", {"a": 1}).changed
