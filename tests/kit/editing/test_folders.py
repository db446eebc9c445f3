"""Many files at once: write_file's files, copy_file and delete_directory."""

import os

import pytest

from tests.harness import posix_only, write_tree
from tests.trees import snapshot


def test_a_project_is_scaffolded_and_taken_back_in_one_step(agent, root):
    write_tree(root, {"README": "old\n"})
    before = snapshot(root)
    files = {"README": "new\n", "src/a/x.py": "x = (\n", "src/a/y.py": "", "src/z.py": "z = 1\n"}
    reply = agent.ok("write_file", files=[{"path": p, "content": c} for p, c in files.items()])
    assert reply.startswith("Wrote 4 files, 3 of them new (change c1).")
    assert "src/a/x.py: New syntax error" in reply and "Replaced README" in reply
    assert {name: (root / name).read_text() for name in files} == files
    agent.ok("undo_patch")
    assert snapshot(root) == before


@posix_only
def test_a_file_is_made_executable_and_undo_takes_that_back(agent, root):
    files = [{"path": "run", "content": "a", "executable": True}, {"path": "doc", "content": "a"}]
    agent.ok("write_file", files=files)
    assert os.access(root / "run", os.X_OK) and not os.access(root / "doc", os.X_OK)
    (root / "doc").chmod(0o640)
    agent.ok("write_file", path="doc", content="a", executable=True)
    assert (root / "doc").stat().st_mode & 0o777 == 0o750
    agent.ok("undo_patch")
    assert (root / "doc").stat().st_mode & 0o777 == 0o640


@posix_only
def test_a_folder_is_copied_and_deleted_whole_and_each_is_undone(agent, root):
    write_tree(root, {"a/x": "x\r\n", "a/b/large": b"\0\1" * 1_000_000, "a/run": "", "out/o": "o"})
    (root / "a/run").chmod(0o755)
    (root / "a/empty").mkdir()
    (root / "a/link").symlink_to("../out")
    before = snapshot(root)
    assert "4 files, 2 MB" in agent.ok("copy_file", source="a", destination="new/c")
    assert snapshot(root / "new/c") == snapshot(root / "a")
    copied = snapshot(root)
    assert "4 files, 2 MB" in agent.ok("delete_directory", path="a/")
    assert not (root / "a").exists() and (root / "out/o").exists()
    agent.ok("undo_patch")
    assert snapshot(root) == copied
    agent.ok("undo_patch")
    assert snapshot(root) == before
    agent.refused_as("moving.no_folder", "delete_directory", path="a/link")
    os.mkfifo(root / "a/pipe")
    assert "a/pipe is a pipe" in agent.refused("delete_directory", path="a")


def files(*names):
    return {"files": [{"path": name, "content": "x"} for name in names]}


REFUSED = [
    ("write_file", files("new/a", ".git/hooks/x"), "never written"),
    ("write_file", files("new/a", "f/below"), "f is a file"),
    ("write_file", files("new/a", "./new/a"), "new/a twice"),
    ("write_file", files("new", "new/a"), "both as a file and as a folder"),
    ("write_file", files("new/a", "f") | {"mode": "create"}, "already exists"),
    ("write_file", files("new/a") | {"path": "f"}, "not both"),
    ("write_file", files(*map(str, range(201))), "limit of 200"),
    ("copy_file", {"source": "f", "destination": "plain/x"}, "never overwrites"),
    ("copy_file", {"source": "locked", "destination": "plain"}, "such as plain/locked"),
    ("copy_file", {"source": "plain", "destination": "plain/in"}, "into itself"),
    ("copy_file", {"source": "secret", "destination": "c"}, "secret/deep/.env is hidden"),
    ("copy_file", {"source": "plain", "destination": ".vscode"}, "tasks.json is never written"),
    ("delete_directory", {"path": "secret"}, "secret/deep/.env is hidden"),
    ("delete_directory", {"path": "clone"}, "clone/.git is never written"),
    ("delete_directory", {"path": "."}, "workspace itself"),
    ("delete_directory", {"path": "f"}, "delete_file"),
    ("delete_directory", {"path": "locked"}, "read-only"),
    ("delete_directory", {"path": "huge"}, "limited to the 500 MB"),
    ("delete_file", {"path": "plain"}, "delete_directory"),
]


def test_what_is_refused_changes_nothing(agent, root):
    names = "f plain/x plain/tasks.json secret/deep/.env clone/.git/HEAD locked/x huge/x".split()
    write_tree(root, dict.fromkeys(names, "kept"))
    (root / "locked/x").chmod(0o444)
    before = snapshot(root)
    os.truncate(root / "huge/x", 501_000_000)
    for tool, arguments, cause in REFUSED:
        assert cause in agent.refused(tool, **arguments)
    os.truncate(root / "huge/x", 4)
    assert snapshot(root) == before


@pytest.mark.parametrize("name", ["AGENTS.md", "GEMINI.md", "CLAUDE.md"])
def test_a_folders_notes_for_agents_are_named_once(agent, root, name):
    write_tree(root, {f"api/{name}": "Use tabs.", "api/v1/a": "a", f"web/{name}": "B", "b": "b"})
    assert agent.ok("read_file", path="b") == "1|b"
    assert agent.ok("read_file", path="api/v1/a").endswith(f": api/{name}]")
    assert name not in agent.ok("patch_file", path="api/v1/a", search="a", replace="b")
    assert f"web/{name}" in agent.ok("write_file", **files("web/new", "other"))
    # A new conversation starts so.
    agent.ok("workspace_info")
    assert f"api/{name}" in agent.ok("list_files", path="api/v1")


@pytest.mark.parametrize("tool", ["move_or_rename_file", "copy_file"])
def test_a_file_that_is_sent_to_a_folder_keeps_its_name(agent, root, tool):
    write_tree(
        root, {"x/a": "a", "x/b": "b", "x/c": "c", "x/tasks.json": "", "lib/d": "", "x/d": ""}
    )
    for name, folder in (("a", "new/"), ("b", "lib"), ("c", ".")):
        agent.ok(tool, source=f"x/{name}", destination=folder)
        assert (root / folder / name).read_text() == name
    agent.refused_as("moving.onto_file", tool, source="x/d", destination="lib")
    agent.refused(tool, source="x/tasks.json", destination=".vscode/")
    assert not (root / ".vscode").exists()
