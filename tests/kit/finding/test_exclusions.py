"""`.aiexclude` withholds from the tools, and `.geminiignore` shortens replies."""

import os

from tests.harness import git, posix_only, write_tree


def test_what_aiexclude_lists_is_withheld_from_every_tool(agent, root):
    files = dict.fromkeys(["data/people.csv", "data/open.csv", "lib/plans/a", "vault/b"], "needle")
    write_tree(root, files | {"AGENTS.md": "needle"})
    assert "5 hits" in agent.ok("search_code", query="needle")
    lists = {".aiexclude": "*.csv\r\n!open.csv\r\nAGENTS.md\r\n".encode("utf-16")}
    write_tree(root, lists | {"lib/.aiexclude": "plans/", "vault/.aiexclude": ""})
    for everything in (False, True):
        found = agent.ok("search_code", query="needle", include_ignored=everything)
        assert found == "1 hit in 1 file\ndata/open.csv\n1|needle"
        listed = agent.ok("list_files", include_ignored=everything)
        assert "people" not in listed and "Withheld by .aiexclude: 4 files" in listed
    assert "needle" not in agent.ok("workspace_info")
    for tool, arguments in [
        ("read_file", {"path": "data/people.csv"}),
        ("read_file", {"path": "vault/b"}),
        ("search_code", {"query": "needle", "path": "lib/plans"}),
        ("write_file", {"path": "data/people.csv", "content": ""}),
        ("copy_file", {"source": "data", "destination": "copy"}),
        ("move_or_rename_file", {"source": "data/people.csv", "destination": "people.txt"}),
        ("delete_directory", {"path": "data"}),
    ]:
        assert "withheld" in agent.refused(tool, **arguments)
    for name in (".aiexclude", "data/.aiexclude"):
        agent.refused_as("path.never_written", "write_file", path=name, content="!*")


def test_a_folder_that_holds_it_is_refused_without_its_name(agent, root):
    write_tree(root, {".aiexclude": "layoffs*", "a/layoffs.md": "", "b/c/layoffs.pem": ""})
    for folder in "ab":
        for refused in (
            agent.refused("delete_directory", path=folder),
            agent.refused("copy_file", source=folder, destination="new"),
            agent.refused("move_or_rename_file", source=folder, destination="new"),
        ):
            assert "search.holds_withheld" in refused.kinds and "layoffs" not in refused


@posix_only
def test_a_command_still_sees_it_and_a_link_does_not_reveal_it(agent, root):
    write_tree(root, {".aiexclude": "private/", "private/a.py": "print(6 * 7)"})
    os.symlink("private/a.py", root / "link")
    assert "withheld" in agent.refused("read_file", path="link")
    assert "42" in agent.ok("run_command", command="python3 private/a.py")
    assert "42" in agent.ok("run_command", command="python3 a.py", directory="private")


def test_the_repositorys_list_holds_for_a_workspace_below_it(connect, root):
    write_tree(root, {".git/HEAD": "", ".aiexclude": "/app/a", "app/a": "", "app/b": "b"})
    agent = connect(workspace=root / "app")
    assert "withheld" in agent.refused("read_file", path="a")
    assert agent.ok("read_file", path="b") == "1|b"


def test_what_geminiignore_lists_is_left_out_even_if_tracked(agent, root, environ):
    write_tree(root, dict.fromkeys(["a.py", "old/b.py", "c.log"], "needle"))
    write_tree(root, {".geminiignore": "old/\n*.log\n"})
    git(root, environ, "init", "-q")
    git(root, environ, "add", ".")
    assert "1 hit" in agent.ok("search_code", query="needle")
    assert agent.ok("list_files", glob="*.py").split("\n")[1:] == [
        "a.py 6 B",
        "[Ignored: old/; 1 file. include_ignored=true adds them]",
    ]
    assert "3 hits" in agent.ok("search_code", query="needle", include_ignored=True)
    assert "1 hit" in agent.ok("search_code", query="needle", path="old")
    assert agent.ok("read_file", path="old/b.py") == "1|needle"


def test_an_undo_that_is_refused_quotes_nothing_withheld(agent, root):
    write_tree(root, {".aiexclude": "a.csv", "a.csv": "needle", "b.py": "open('a.csv', 'w')"})
    agent.ok("run_command", command="python3 b.py")
    write_tree(root, {"a.csv": "another needle"})
    reply = agent.refused("undo_patch")
    assert "conflict.same_place" in reply.kinds and "needle" not in reply
