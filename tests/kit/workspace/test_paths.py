import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from coding_kit.workspace import windows_paths
from mcp_coding_agent import Refusal, resolve_safe_path
from tests.harness import linux_only, open_workspace, posix_only, until, write_tree
from tests.wine import wine_cannot_show


@pytest.fixture
def canary(root):
    write_tree(root.parent, {"project-old/secret.txt": "CANARY"})
    return root.parent / "project-old" / "secret.txt"


def test_nothing_outside_is_read_or_written(agent, root, canary):
    for path in ("../project-old/secret.txt", str(canary), canary.as_uri(), "a/../../x", "~/x"):
        agent.refused_as("path.outside", "read_file", path=path)
        agent.refused_as("path.outside", "write_file", path=path, content="x")
        agent.refused_as("path.outside", "delete_file", path=path)
    assert canary.read_text() == "CANARY"
    assert not list(root.iterdir())


@posix_only
def test_a_link_out_is_not_followed_but_can_be_moved_and_deleted(agent, root, canary):
    (root / "file").symlink_to(canary)
    (root / "folder").symlink_to(canary.parent)
    (root / "loop").symlink_to("loop")
    for path in ("file", "folder/secret.txt", "folder/new", "loop/../folder/secret.txt"):
        assert "outside" in agent.refused("read_file", path=path)
        assert "outside" in agent.refused("write_file", path=path, content="x")
    assert "loops" in agent.refused("read_file", path="loop")
    agent.refused("delete_file", path="folder/secret.txt")
    agent.ok("move_or_rename_file", source="file", destination="moved")
    agent.ok("delete_file", path="moved")
    assert os.listdir(canary.parent) == ["secret.txt"] and canary.read_text() == "CANARY"


@posix_only
def test_a_folder_swapped_for_a_link_never_leaks(root, environ, canary):
    write_tree(root, {"real/secret.txt": "inside"})
    (root / "link").symlink_to(canary.parent)
    swap = (
        "import os\nwhile True:\n for name in 'real', 'link':\n"
        "  os.rename(name, 'd'); os.stat('.'); os.rename('d', name)"
    )
    ws, seen = open_workspace(root, environ), []

    def read_many():
        for _ in range(3000):
            with suppress(Refusal, OSError):
                seen.append(ws.disk.read(resolve_safe_path("d/secret.txt", ws)))
        return len(seen) >= 20

    swapper = subprocess.Popen([sys.executable, "-c", swap], cwd=root)
    try:
        until(read_many, 120)
    finally:
        swapper.kill()
        swapper.wait()
    assert set(seen) == {b"inside"}


@posix_only
def test_an_approved_path_is_not_opened_through_a_new_link(root, environ, canary):
    write_tree(root, {"d/secret.txt": "inside"})
    ws = open_workspace(root, environ)
    approved = resolve_safe_path("d/secret.txt", ws)
    (root / "d").rename(root / "was")
    (root / "d").symlink_to(canary.parent)
    with pytest.raises(OSError):
        ws.disk.read(approved)


@posix_only
def test_any_spelling_is_refused_or_lands_inside(root, environ, canary):
    write_tree(root, {"a/b": "", ".env": "", ".git/x": ""})
    for name, target in {"out": canary.parent, "up": "..", "loop": "loop", "g": ".git"}.items():
        (root / name).symlink_to(target)
    ws = open_workspace(root, environ)
    parts = ["a", "b", "..", ".", "", "out", "up", "loop", "g", ".GIT", ".env", "project", "new"]

    @settings(max_examples=600, suppress_health_check=list(HealthCheck))
    @given(st.lists(st.sampled_from(parts), max_size=6), st.sampled_from("/\\"))
    def check(names, separator):
        try:
            path = resolve_safe_path(separator.join(names), ws, write=True)
        except Refusal:
            return
        inside = Path(os.path.realpath(path)).relative_to(root).parts
        assert not {".git", ".env"} & {part.lower() for part in inside}

    check()


@pytest.mark.parametrize(
    "name", [".env", "app/.env.local", ".ENV", "id_rsa", "k/site.pem", ".npmrc", ".git/config"]
)
def test_hidden_files_are_not_read_written_or_moved(agent, root, name):
    write_tree(root, {name: "CANARY", "plain": "x"})
    assert "hidden" in agent.refused("read_file", path=name)
    assert "hidden" in agent.refused("search_code", query="CANARY", path=name)
    agent.refused("write_file", path=name, content="x")
    agent.refused("patch_file", path=name, search="CANARY", replace="x", dry_run=True)
    agent.refused("move_or_rename_file", source=name, destination="shown")
    agent.refused("delete_file", path=name)
    assert name not in agent.ok("search_code", query="CANAR", include_ignored=True)
    assert (root / name).read_text() == "CANARY"


@pytest.mark.parametrize(
    "name", [".env.example", "a/.env.local.sample", "id_rsa.pub", ".gitignore"]
)
def test_names_near_the_hidden_ones_are_ordinary(agent, name):
    agent.ok("write_file", path=name, content="x")
    assert agent.ok("read_file", path=name) == "1|x"


@posix_only
def test_a_link_neither_reveals_nor_disguises_a_guarded_name(agent, root):
    write_tree(root, {".env": "CANARY", "values": "CANARY", "editor/x": "", ".git/HEAD": ""})
    for name, target in {
        "env": ".env",
        ".env.local": "values",
        "git": ".git",
        "e": "editor",
    }.items():
        (root / name).symlink_to(target)
    assert "hidden" in agent.refused("read_file", path="env")
    assert "hidden" in agent.refused("read_file", path=".env.local")
    agent.refused_as("path.never_written", "write_file", path="git/hooks/pre-commit", content="x")
    assert "never-written" in agent.refused(
        "move_or_rename_file", source="e", destination=".vscode"
    )


@pytest.mark.parametrize(
    "name",
    [
        ".git/hooks/pre-commit",
        "a/.GIT/x",
        "a/.git",
        ".g\u200cit/x",
        ".VSCode/Tasks.json",
        ".mcp.json",
        ".gemini/settings.json",
        ".claude/x",
        "b/.envrc",
    ],
)
def test_never_written_paths_are_not_created(agent, root, name):
    write_tree(root, {"plain": "x"})
    agent.refused_as("path.never_written", "write_file", path=name, content="x")
    agent.refused_as("path.never_written", "create_directory", path=name)
    agent.refused_as("path.never_written", "move_or_rename_file", source="plain", destination=name)
    assert os.listdir(root) == ["plain"]


def test_moving_a_folder_counts_for_all_that_it_holds(agent, root):
    write_tree(root, {"a/tasks.json": "", "b/deep/.env": "", "c/.git/HEAD": ""})
    assert ".vscode/tasks.json" in agent.refused(
        "move_or_rename_file", source="a", destination=".vscode"
    )
    assert "b/deep/.env" in agent.refused("move_or_rename_file", source="b", destination="x")
    assert "c/.git" in agent.refused("move_or_rename_file", source="c", destination="x")
    assert "itself" in agent.refused("move_or_rename_file", source=".", destination="x")
    assert sorted(os.listdir(root)) == ["a", "b", "c"]


def test_a_folder_spelling_never_becomes_a_file(agent, root):
    write_tree(root, {"a": "x"})
    for path in ("docs/", "docs/.", "docs/a/.."):
        agent.refused_as("path.folder_spelling", "write_file", path=path, content="x")
    assert os.listdir(root) == ["a"]
    agent.ok("move_or_rename_file", source="a", destination="docs/")
    assert (root / "docs/a").read_text() == "x"


def test_a_garbled_name_is_not_created(agent, root):
    write_tree(root, {"a.py": "x"})
    for path in ("a.py\n", "src\new/a.py"):
        assert "character" in agent.refused("write_file", path=path, content="y")
    assert os.listdir(root) == ["a.py"]


@posix_only
def test_a_workspace_that_is_moved_away_is_left_alone(agent, root):
    agent.ok("write_file", path="a", content="old")
    old = root.rename(root.with_name("project-old"))
    agent.refused_as("call.open_moved", "write_file", path="b", content="x")
    root.symlink_to(old)
    agent.refused_as("call.open_moved", "write_file", path="b", content="x")
    root.unlink()
    write_tree(root, {"a": "fresh clone"})
    assert agent.ok("read_file", path="a") == "1|fresh clone"
    agent.ok("write_file", path="b", content="x")
    assert sorted(os.listdir(root)) == ["a", "b"] and os.listdir(old) == ["a"]


def test_the_owner_hides_shows_and_protects(connect, root):
    write_tree(root, {"secrets/a": "x", "ca.pem": "x", "x.pem": "x", "v/a": "x", "b/v/a": "x"})
    agent = connect(config='hide = ["secrets\\\\"]\nshow = ["ca.pem"]\nprotect = ["/v"]')
    agent.refused("read_file", path="secrets/a")
    agent.refused("read_file", path="x.pem")
    assert agent.ok("read_file", path="ca.pem") == agent.ok("read_file", path="v/a") == "1|x"
    agent.refused("delete_file", path="v/a")
    agent.ok("delete_file", path="b/v/a")


def test_own_config_state_and_home_are_out_of_reach_inside_the_workspace(connect, tmp_path):
    agent = connect(workspace=tmp_path, config='show = ["*"]')
    agent.ok("write_file", path="project/a", content="x")
    for name in ("config.toml", "state/access-key.json", "home/.bashrc"):
        assert "hidden" in agent.refused("read_file", path=name)
        agent.refused_as("path.never_written", "write_file", path=name, content="x")


@posix_only
def test_a_named_pipe_is_refused_at_once(agent, root):
    os.mkfifo(root / "pipe")
    agent.refused_as("path.special", "read_file", path="pipe")
    agent.refused_as("path.special", "write_file", path="pipe", content="x")


@linux_only
def test_odd_names_are_listed_and_readable_as_listed(connect, root):
    write_tree(root, {os.fsdecode(b"caf\xe9.txt"): "one", "two\nlines": "two"})
    agent = connect(over="stdio")
    listing = agent.ok("list_files")
    for name, content in {"caf\\xe9.txt": "1|one", "two\\x0alines": "1|two"}.items():
        assert name in listing
        assert agent.ok("read_file", path=name) == content


def test_an_equivalent_unicode_name_is_used_and_gets_no_twin(agent, root):
    write_tree(root, {"e\u0301/re\u0301sume\u0301.md": "old"})
    assert agent.ok("read_file", path="\u00e9/r\u00e9sum\u00e9.md") == "1|old"
    agent.ok("write_file", path="\u00e9/r\u00e9sum\u00e9.md", content="new")
    assert [path.read_text() for path in root.glob("*/*")] == ["new"]


@linux_only
def test_the_exact_name_comes_first(agent, root):
    write_tree(root, {"e\u0301": "decomposed", "\u00e9": "composed"})
    assert agent.ok("read_file", path="\u00e9") == "1|composed"
    assert agent.ok("read_file", path="e\u0301") == "1|decomposed"


def test_the_one_look_alike_is_used_and_can_be_renamed_to_the_plain_name(agent, root):
    write_tree(root, {"shot 1.05\u202fPM.txt": "x", "a\u00a0b": "", "a\u202fb": ""})
    plain = "shot 1.05 PM.txt"
    assert agent.ok("read_file", path=plain) == "1|x"
    agent.refused_as("path.ambiguous", "read_file", path="a b")
    agent.ok("move_or_rename_file", source=plain, destination=plain)
    assert plain in os.listdir(root)


def test_a_missing_path_suggests_the_closest(agent, root):
    write_tree(root, {"src/utils.py": "", "src/main.py": "", "lib/deep/cart.py": ""})
    assert agent.refused("read_file", path="src/utlis.py").endswith("Closest: src/utils.py.")
    assert "lib/deep/cart.py" in agent.refused("read_file", path="cart.py")
    assert "lib/deep" in agent.refused("list_files", path="lib/deap")
    agent.refused_as("path.literal", "search_code", query="a", path="src/**/*.py")


def test_a_uri_is_decoded_once_and_a_plain_name_never(agent, root):
    write_tree(root, {"a b.txt": "space", "a%20b.txt": "percent", "50%25.txt": "plain"})
    assert agent.ok("read_file", path=(root / "a b.txt").as_uri()) == "1|space"
    assert agent.ok("read_file", path=(root / "a%20b.txt").as_uri()) == "1|percent"
    assert agent.ok("read_file", path="50%25.txt") == "1|plain"
    agent.ok("write_file", path=root.as_uri() + "/C#/a.cs", content="x")
    assert (root / "C#" / "a.cs").read_text() == "x"
    assert "outside" in agent.refused("read_file", path=root.as_uri() + "/%2e%2e/x")


@posix_only
def test_a_workspace_given_through_a_link(connect, root, tmp_path):
    write_tree(root, {"a": "x"})
    (tmp_path / "alias").symlink_to(root)
    agent = connect(workspace=tmp_path / "alias")
    for path in ("a", str(root / "a"), str(tmp_path / "alias" / "a")):
        assert agent.ok("read_file", path=path) == "1|x"


@posix_only
def test_windows_spellings_on_posix(agent, root):
    write_tree(root, {"src/a.py": "x"})
    assert agent.ok("read_file", path="src\\a.py") == "1|x"
    agent.ok("write_file", path="src\\b.py", content="x")
    agent.refused("write_file", path="E:\\w\\a.txt", content="x")
    assert sorted(path.name for path in root.rglob("*")) == ["a.py", "b.py", "src"]


@pytest.mark.parametrize("path", ["a\0b", "x" * 300, "a/" * 3000, "f/below"], ids=len)
def test_an_impossible_path_is_a_short_refusal(agent, root, path):
    write_tree(root, {"f": ""})
    reply = agent.refused("write_file", path=path, content="x")
    assert len(reply) < 500 and str(root) not in reply


@pytest.mark.parametrize(
    "path",
    [
        "a.txt:x",
        "NUL",
        "d\\com1.txt",
        "a.txt.",
        "a \\b",
        "E:a",
        "F:\\a",
        "\\\\host\\share\\a",
        "\\\\?\\E:\\w\\a",
    ],
)
def test_spellings_that_windows_refuses(path):
    assert windows_paths.problem(path, ["E:"])


@pytest.mark.parametrize("path", ["e:\\w\\a.txt", "E:/w/a.txt", "..\\w\\a", ".", "nullable.py"])
def test_spellings_that_windows_accepts(path):
    assert windows_paths.problem(path, ["E:"]) is None


@pytest.mark.parametrize(
    ("argument", "path"),
    [
        ("tests\\test_a.py::test_b[x]", "tests/test_a.py"),
        ("E:/w/a.ts:12:3", "E:\\w/a.ts"),
        ("./...", ""),
        ("pkg/...", "pkg"),
        ("src/**/a?.ts", "src/__/a_.ts"),
        ("src/*/../../../x", "src/_/../../../x"),
        ("src/(a|b)", "src/(a_b)"),
        ("src/..:a/:b/c", "src/_/_/c"),
        ("src/.env::$DATA", "src/.env"),
        ("src/.env.", "src/.env"),
        ("src/.env ... ", "src/.env"),
        ("./a...", "a"),
        ("./.../a", "_/a"),
        ("./.. /../a", "../../a"),
        ("src/..", "src/.."),
        ('src/a.py says "<b>".', "src/a.py says __b__"),
    ],
)
def test_the_path_in_an_argument_on_windows(argument, path):
    assert windows_paths.without_patterns(argument) == path


@wine_cannot_show("junctions")
def test_a_junction_out_is_refused_without_dir_fd(root, environ, canary, monkeypatch):
    """Windows' way of opening files. Elsewhere a symbolic link stands in for the junction."""
    monkeypatch.setattr("coding_kit.workspace.disk.HAS_DIR_FD", False)
    write_tree(root, {"a": "inside"})
    if sys.platform == "win32":
        import _winapi

        _winapi.CreateJunction(str(canary.parent), str(root / "out"))
    else:
        (root / "out").symlink_to(canary.parent)
    ws = open_workspace(root, environ)
    assert ws.disk.read(resolve_safe_path("a", ws)) == b"inside"
    with pytest.raises(Refusal, match="outside"):
        resolve_safe_path("out/secret.txt", ws)
    with pytest.raises(OSError):
        ws.disk.read(root / "out" / "secret.txt")
