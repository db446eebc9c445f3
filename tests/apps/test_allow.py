"""The `allow` command, and what a running server makes of it."""

import json
import shlex
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coding_apps import allow as allow_command
from coding_kit import grants
from coding_kit.base.errors import Refusal
from coding_kit.base.grant import Grant
from tests import harness
from tests.harness import posix_only, write_config, write_tree

SETTINGS = ".vscode/settings.json"


@pytest.fixture
def allow(root, environ, capsys, monkeypatch):
    """Runs the words after `allow` in a folder, and gives what was printed."""

    def run(words="", at=root):
        monkeypatch.chdir(at)
        assert allow_command.main(shlex.split(words), environ) == 0
        return capsys.readouterr().out

    return run


@pytest.fixture
def config(environ):
    return Path(environ["MCP_CONFIG"])


def offered(reply):
    """The words after `allow` in the one line that ends a refusal."""
    assert reply.count("mcp-coding-agent allow") == 1 and reply.endswith("`"), reply
    return reply.rpartition("`mcp-coding-agent allow ")[2][:-1]


def listed(allow, key, **place):
    return [(row["kind"], row["value"]) for row in json.loads(allow("--json", **place))[key]]


def test_edit_opens_one_path_of_one_project_at_the_next_call(connect, allow, root, tmp_path):
    other = tmp_path / "other"
    write_tree(root, {SETTINGS: "{}"})
    write_tree(other, {SETTINGS: "{}"})
    agent, patch = connect(), {"path": SETTINGS, "search": "{}", "replace": '{"a": 1}'}
    refusal = agent.refused("patch_file", **patch)
    assert refusal == (
        ".vscode/settings.json is never written: other programs act on what it says without "
        "asking. The owner can allow it: `mcp-coding-agent allow edit ./.vscode/settings.json`"
    )
    assert listed(allow, "waiting") == [("edit", f"./{SETTINGS}")]
    assert allow(offered(refusal)).startswith("Allowed for ")
    assert listed(allow, "waiting") == []
    agent.ok("patch_file", **patch)
    agent.ok("undo_patch")
    assert (root / SETTINGS).read_text() == "{}"
    for path in (".vscode/tasks.json", f"web/{SETTINGS}"):
        agent.refused("write_file", path=path, content="{}")
    connect(workspace=other).refused("patch_file", **patch)
    allow(f"--remove {offered(refusal)}")
    agent.refused("patch_file", **patch)


def test_no_edit_grant_opens_git_or_our_own_files(connect, allow, root, environ):
    environ["MCP_STATE_DIR"] = str(root / "state")
    allow("edit *")
    agent = connect()
    agent.ok("write_file", path=".envrc", content="x")
    for path, reason in ((".git/hooks/x", "git"), ("a/.GIT/x", "git"), ("state/x", "this server")):
        refusal = agent.refused("write_file", path=path, content="x")
        assert f"belongs to {reason}" in refusal and "allow" not in refusal


def test_a_hidden_file_is_shown_to_the_tools_only_by_its_own_line(connect, allow, root):
    write_tree(root, {".env": "A=canary", "api/.env": "B=other"})
    agent = connect()
    line = offered(agent.refused("read_file", path=".env"))
    assert line == "show ./.env --to-tools"
    allow("show .env")
    agent.refused("read_file", path=".env")
    assert "canary" not in agent.ok("search_code", query="A=")
    allow(line)
    assert "canary" in agent.ok("read_file", path=".env")
    assert "canary" in agent.ok("search_code", query="A=")
    agent.refused("read_file", path="api/.env")
    allow(f"{line} --remove")
    assert "canary" not in agent.ok("search_code", query="A=")


def test_each_refusal_gives_its_own_reason(connect):
    agent = connect(config="hide = ['notes']\nprotect = ['docs']")
    assert "because the owner hides it. " in agent.refused("read_file", path="notes/a")
    assert "the owner protects it. " in agent.refused("write_file", path="docs/a", content="")
    edits = [{"path": path, "search": "a", "replace": "b"} for path in (".envrc", "a")]
    assert offered(agent.refused("patch_file", edits=edits)) == "edit ./.envrc"


@posix_only
def test_a_name_that_a_pattern_or_a_shell_would_act_on_is_offered_no_line(agent, allow):
    for folder in ("**", "a?", "$(a)", "a%b%", 'a"b', "a\u201db"):
        assert "allow" not in agent.refused("write_file", path=f"{folder}/.envrc", content="")
    assert "allow command" not in agent.refused("run_command", command="'frob!'")
    assert listed(allow, "waiting") == []
    line = offered(agent.refused("write_file", path="[it's] & 中文/.envrc", content=""))
    allow(line)
    agent.ok("write_file", path="[it's] & 中文/.envrc", content="")


@posix_only
@settings(max_examples=200)
@given(st.text("a -~/$`'\"!#;&é", min_size=1), st.sampled_from(["", "--to-tools"]))
def test_a_pasted_line_carries_the_value_and_no_flag(value, option):
    words = shlex.split(str(Grant("show", value, option)))
    after = words[words.index("--") + 1 :] if value.startswith("-") else words[1:2]
    assert after == [value]


def test_a_value_that_looks_like_a_flag_is_a_value(allow):
    allow("show -- --everywhere")
    (row,) = json.loads(allow("--json"))["granted"]
    assert (row["value"], row["everywhere"]) == ("--everywhere", False)


def test_waiting_refusals_are_counted_listed_and_dismissed(agent, allow):
    assert "No refusal waits" in allow()
    for path in (".envrc", ".mcp.json", ".envrc"):
        agent.refused("write_file", path=path, content="")
    assert "allow edit ./.envrc  (refused 2 times)\n    .envrc is never written" in allow()
    allow("edit ./.envrc --dismiss")
    assert listed(allow, "waiting") == [("edit", "./.mcp.json")]
    assert listed(allow, "granted") == []


def test_a_newer_waiting_list_is_left_alone(agent, allow, environ):
    agent.refused("write_file", path=".envrc", content="")
    (file,) = Path(environ["MCP_STATE_DIR"]).glob("workspaces/*/waiting.json")
    file.write_text('{"format": 3}')
    assert offered(agent.refused("write_file", path=".envrc", content=""))
    assert file.read_text() == '{"format": 3}'
    with pytest.raises(Refusal, match="newer release"):
        allow()


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_every_kind_is_stored_and_withdrawn_with_the_comments_kept(
    allow, root, environ, config, newline
):
    home = Path(environ["HOME"])
    write_tree(home, {"sdk/a": "", "out/a": "", "api/a": "", "docs/a": ""})
    before = "# mine\nhide = ['x']  # why\n\n[commands]\n# tools\nnox = true\n".replace(
        "\n", newline
    )
    config.write_bytes(before.encode())
    lines = """installs|command "just deploy"|command 'python3 -m shop'|command ./go.sh
        |port 5432|env DB_URL|read ~/sdk|write ~/out|show .env|edit .envrc|folder ~/api
        |folder ~/docs --read-only|port 6379 --everywhere|host cdn.test --to-tools""".split("|")
    for line in lines:
        assert allow(line).startswith("Allowed"), line
        assert allow(line).startswith("Already allowed"), line
    policy = harness.settings_for([str(root)], environ)
    assert policy.commands == {
        "nox": None,
        "just": {"deploy"},
        "python3": {"shop"},
        "./go.sh": None,
    }
    assert vars(policy.grants) == {
        "installs": True,
        "hosts": (),
        "page_hosts": ("cdn.test",),
        "ports": (6379, 5432),
        "env": ("DB_URL",),
        "read": (home / "sdk",),
        "write": (home / "out",),
        "show": (".env",),
        "edit": (".envrc",),
        "folders": (home / "api",),
        "read_only_folders": (home / "docs",),
    }
    elsewhere = harness.settings_for([str(home / "api")], environ)
    assert {key for key, value in vars(elsewhere.grants).items() if value} == {"ports"}
    assert (elsewhere.grants.ports, elsewhere.commands) == ((6379,), {"nox": None})
    for line in lines:
        assert allow(f"{line} --remove").startswith("Withdrawn"), line
    assert config.read_bytes().decode().strip() == before.strip()


@pytest.mark.parametrize(
    "layout",
    [
        "[projects.'ROOT']  # kept\ngrants.env = ['A']\nnetwork = false",
        "[projects.'ROOT']  # kept\ngrants = { env = ['A'] }",
        "[projects.'ROOT/'.grants]\nenv = [  # kept\n  'A',\n]\n[chat]\n[projects.'/other']",
        "\ufeff[projects]  # kept\n'ROOT' = { grants = { env = ['A'] } }",
        "[projects.'ROOT'.grants]\nenv = ['A']\n[chat]\n[projects.'ROOT'.commands]  # kept",
    ],
)
def test_a_file_laid_out_by_hand_takes_grants(allow, root, environ, config, layout):
    write_config(environ, layout.replace("ROOT", root.as_posix()).replace("/other", "~/other"))
    for line in ("env B", "port 1", "command frob", "env A --remove"):
        allow(line)
    policy = harness.settings_for([str(root)], environ)
    assert (policy.grants.env, policy.grants.ports, policy.commands) == (
        ("B",),
        (1,),
        {"frob": None},
    )
    assert "# kept" in config.read_text(encoding="utf-8")


def test_a_layout_that_an_edit_would_spoil_is_left_alone(allow, root, environ, config):
    before = f"projects.'{root}'.grants.env = ['A']\nnetwork = false\n[chat]"
    write_config(environ, before)
    with pytest.raises(Refusal, match="a header of its own"):
        allow("command frob")
    assert config.read_text() == before


@posix_only
def test_a_linked_config_file_stays_a_link(allow, config, tmp_path):
    config.rename(tmp_path / "dotfiles.toml")
    config.symlink_to(tmp_path / "dotfiles.toml")
    allow("installs")
    assert config.is_symlink() and "installs = true" in config.read_text()


def test_grants_made_at_once_all_land(root, environ):
    ws = harness.open_workspace(root, environ)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda port: grants.grant(ws, Grant("port", str(port))), range(1, 9)))
    assert sorted(harness.settings_for([str(root)], environ).grants.ports) == list(range(1, 9))


@pytest.mark.parametrize(
    ("line", "why"),
    [
        ("instals", "closest is installs"),
        ("installs npm", "takes no value"),
        ("port", "needs a value"),
        ("port 70000", "1 to 65535"),
        ("port 1 --read-only", "does not go with"),
        ("env A=1", "name alone"),
        ("env OPENAI_API_KEY", "never reach"),
        ("command 'a; b'", "one program"),
        ("edit .git/hooks", "belongs to git"),
        ("edit ../x", "no allowed folder"),
        ("read ~/missing", "does not exist"),
        ("read .", "in the project"),
        ("write ..", "this server's"),
        ("read ../state", "state folder"),
        ("write ../config.toml", "config file"),
        ("folder ~", "home folder"),
        ("folder .", "overlaps"),
        ("--remove port 1", "not among"),
        ("--dismiss port 1", "not waiting"),
        ("--everywhere", "Name a grant"),
    ],
)
def test_a_grant_that_cannot_work_changes_nothing(allow, config, line, why):
    with pytest.raises(Refusal, match=why):
        allow(line)
    assert config.read_text() == ""


def test_the_project_is_found_from_a_subfolder_and_named_from_elsewhere(
    agent, allow, root, environ
):
    write_tree(root, {"src/big.bin": "", "data/big.db": ""})
    line = offered(agent.refused("write_file", path=".envrc", content=""))
    home = Path(environ["HOME"])
    with pytest.raises(Refusal) as refusal:
        allow(line, at=home)
    allow(offered(str(refusal.value)), at=home)
    agent.ok("write_file", path=".envrc", content="")
    allow("write big.bin", at=root / "src")
    allow("write data/big.db", at=root / "src")
    allow("installs --everywhere", at=home)
    grants = harness.settings_for([str(root)], environ).grants
    assert grants.write == (root / "src/big.bin", root / "data/big.db") and grants.installs


def test_an_invalid_file_refuses_calls_until_it_is_mended(agent, allow, environ, config):
    for text, cause in (("hide = [", "not valid TOML"), ("tools = ['reed']", "Unknown tool reed")):
        write_config(environ, text)
        assert cause in agent.refused("list_files")
    write_config(environ, "[projects.'/elsewhere']\nnetwrk = true")
    assert "closest is network" in agent.refused("list_files")
    with pytest.raises(Refusal, match="netwrk"):
        allow("installs")
    write_config(environ, "")
    agent.ok("list_files")


def test_a_projects_table_applies_live_and_a_flag_still_wins(connect, root, environ):
    agent, pinned = connect(), connect("--no-read-only")
    write_config(environ, f"[projects.'{root}']\nread_only = true\nhide = ['a']")
    assert "no tool write_file" in agent.refused("write_file", path="b", content="")
    assert "write_file" not in [tool.name for tool in agent.tools()]
    pinned.ok("write_file", path="b", content="")
    assert "hidden" in pinned.refused("read_file", path="a")
    write_config(environ, f"[projects.'{root.parent}']\nread_only = true")
    agent.ok("write_file", path="c", content="")


def test_a_config_file_in_the_workspace_is_not_followed(connect, allow, root, environ):
    environ["MCP_CONFIG"] = str(root / "own.toml")
    write_config(environ, "")
    agent = connect()
    agent.refused("write_file", path="own.toml", content="[grants]\nedit = ['*']")
    assert "needs a restart" in allow("edit .envrc")
    agent.refused("write_file", path=".envrc", content="")


@posix_only
def test_a_link_in_the_place_of_an_inner_project_gains_no_grant(connect, root):
    (root / "inner").symlink_to(root)
    agent = connect(config=f"[projects.'{root}/inner'.grants]\nedit = ['.envrc']")
    agent.refused("write_file", path=".envrc", content="")
