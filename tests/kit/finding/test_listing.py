"""list_files, through a real client."""

import os
import re

import pytest

from coding_kit.base import limits
from tests.harness import linux_only, open_parts, posix_only, write_tree


def test_a_small_tree_is_shown_whole_with_sizes(root, agent):
    write_tree(root, {"a.txt": "abc", "src/app.py": "x" * 1500, "src/main/java/com/A.java": ""})
    (root / "empty").mkdir()
    assert agent.ok("list_files").split("\n") == [
        "./ (3 files)",
        "empty/ (0 files)",
        "src/",
        "  main/java/com/",
        "    A.java 0 B",
        "  app.py 1.5 KB",
        "a.txt 3 B",
    ]


def test_an_empty_workspace_says_so(agent):
    assert agent.ok("list_files") == "./ (0 files)"


def test_a_file_lists_as_itself(root, agent):
    write_tree(root, {"src/a.py": "abc"})
    assert agent.ok("list_files", path="src/a.py") == "src/a.py 3 B"


def test_depth_folds_what_lies_below_it(root, agent):
    write_tree(root, {"a/b/c/one": "", "a/b/two": "", "top": ""})
    assert agent.ok("list_files", depth=1) == "./ (3 files)\na/ (2 files)\ntop 0 B"
    assert agent.ok("list_files", path="a", depth=2) == (
        "a/ (2 files)\nb/\n  c/ (1 file)\n  two 0 B"
    )


def test_a_large_folder_is_folded_and_the_rest_still_shown(root, agent):
    write_tree(root, {f"assets/{n}.png": "" for n in range(600)} | {"z/deep/er/main.py": ""})
    reply = agent.ok("list_files")
    assert "assets/ (600 files)" in reply
    assert "  main.py 0 B" in reply
    assert "folded" in reply


@pytest.mark.parametrize("glob", ["", "*.txt"])
@pytest.mark.parametrize("padding", [0, 120])
def test_pages_fit_and_together_hold_every_entry_once(root, agent, glob, padding):
    names = [f"{n:04}{'x' * padding}.txt" for n in range(620)]
    write_tree(root, dict.fromkeys(names, ""))
    seen, offset = [], [0]
    while offset:
        reply = agent.ok("list_files", glob=glob, offset=offset[0])
        page = re.findall(r"(?m)^(\S+) 0 B$", reply)
        assert len(page) <= limits.REPLY_ENTRIES
        assert "left out" not in reply
        seen += page
        offset = re.findall(r"offset=(\d+) continues", reply)
    assert seen == names
    agent.refused_as("search.past_entries", "list_files", glob=glob, offset=620)


TREE = "a.py B.PY a.ts src/a.py src/b.tsx src/t/test_a.py app/[id]/page.tsx x.py/data é.md"


@pytest.mark.parametrize(
    ("path", "glob", "expected"),
    [
        (".", "*.py", "B.PY a.py src/a.py src/t/test_a.py"),
        (".", "a.py", "a.py src/a.py"),
        (".", "./a.py", "a.py"),
        (".", "src/*.py", "src/a.py"),
        (".", "src\\*.py", "src/a.py"),
        (".", "src/**/*.py", "src/a.py src/t/test_a.py"),
        (".", "**/test_*", "src/t/test_a.py"),
        (".", "src", "src/a.py src/b.tsx src/t/test_a.py"),
        (".", "src/", "src/a.py src/b.tsx src/t/test_a.py"),
        (".", "*.{ts,tsx}", "a.ts src/b.tsx app/[id]/page.tsx"),
        (".", "*.ts, *.md", "a.ts é.md"),
        (".", "*.py,!src", "B.PY a.py"),
        (".", "app/[id]/*", "app/[id]/page.tsx"),
        (".", "[ab].ts?", "src/b.tsx"),
        (".", "e\u0301.md", "é.md"),
        ("src", "t/*.py", "src/t/test_a.py"),
        ("src", "src/*.py", "src/a.py"),
        ("src", "src", ""),
    ],
)
def test_glob_finds_files_by_name(root, agent, path, glob, expected):
    write_tree(root, dict.fromkeys(TREE.split(), ""))
    reply = agent.ok("list_files", path=path, glob=glob)
    assert re.findall(r"(?m)^(\S+) 0 B$", reply) == expected.split()


def test_a_glob_that_selects_nothing_shows_ones_that_would(root, agent):
    write_tree(root, {"src/api/a.py": "word"})
    assert "**/api/*.py" in agent.ok("search_code", query="word", glob="api/*.py")
    reply = agent.ok("list_files", glob="*.py", depth=2)
    assert reply.startswith("0 files matching *.py within depth 2\n[Globs look like ")


def test_a_malformed_glob_is_refused_with_examples(agent):
    assert "*.{ts,tsx}" in agent.refused("list_files", glob="*.{ts")
    assert "limit" in agent.refused("list_files", glob="*" * 3000)


def test_hidden_files_show_only_their_name_even_when_ignored(root, agent):
    write_tree(root, {".gitignore": ".env\n", ".env": "A=1", "k.pem": "k", ".ssh/config": "c"})
    assert agent.ok("list_files").split("\n")[1:] == [
        ".ssh/ (hidden)",
        ".env (hidden)",
        ".gitignore 5 B",
        "k.pem (hidden)",
    ]


@posix_only
def test_links_and_pipes_are_named_and_not_followed(root, tmp_path, agent):
    write_tree(tmp_path, {"outside/canary": "", "project/src/a.py": ""})
    (root / "out").symlink_to(tmp_path / "outside")
    (root / "in").symlink_to("src")
    (root / "gone").symlink_to("nothing")
    os.mkfifo(root / "pipe")
    assert agent.ok("list_files").split("\n")[3:] == [
        "gone -> nothing (missing)",
        "in -> src",
        "out (link out of the workspace)",
        "pipe (pipe, socket or device)",
    ]
    assert "canary" not in agent.ok("list_files", include_ignored=True)


@linux_only
def test_odd_names_are_listed_and_searched_and_the_server_lives(root, connect):
    write_tree(root, {os.fsdecode(b"caf\xe9.txt"): "needle", "a\nb": "needle", ".gitignore": "*.o"})
    agent = connect(over="stdio")
    assert "caf\\xe9.txt 6 B" in agent.ok("list_files")
    assert "caf\\xe9.txt 6 B" in agent.ok("list_files", glob="caf*")
    assert agent.ok("search_code", query="needle") == (
        "2 hits in 2 files\na\\x0ab\n1|needle\ncaf\\xe9.txt\n1|needle"
    )


@posix_only
def test_scan_has_files_and_links_but_nothing_ignored(root, environ):
    write_tree(root, {"src/a.py": "abc", "k.pem": "k", "node_modules/x.js": ""})
    (root / "link").symlink_to("src")
    os.mkfifo(root / "pipe")
    finder = open_parts(root, environ).finder
    assert finder.scan(finder.survey()) == {
        name: os.lstat(root / name) for name in ("src/a.py", "k.pem", "link")
    }
    (root / "src/a.py").write_text("longer")
    assert finder.scan(finder.survey())["src/a.py"].st_size == 6


def test_the_map_names_a_small_project_whole_and_keeps_any_budget(root, environ):
    write_tree(root, {"README.md": "", "src/a.py": "", "src/b.py": "", ".env": ""})
    finder = open_parts(root, environ).finder
    assert finder.tree_map(500) == "./: src/ (2), .env (hidden), README.md\nsrc/: a.py, b.py"
    write_tree(root, {f"pkg{n % 20}/sub{n % 7}/file{n}.py": "" for n in range(200)})
    for budget in (0, 40, 300, 2000):
        assert len(finder.tree_map(budget)) <= budget
    assert "pkg0/ (10)" in finder.tree_map(300)


@posix_only
def test_a_glob_through_a_link_names_the_call_that_finds_its_files(agent, root):
    write_tree(root, {"packages/ui/a.ts": "needle", "apps/web/b.ts": ""})
    (root / "apps/web/ui").symlink_to("../../packages/ui")
    way = "path=packages/ui with glob=./*.ts"
    assert way in agent.ok("list_files", glob="apps/web/ui/*.ts")
    assert way in agent.ok("search_code", query="needle", path="apps/web", glob="ui/*.ts")
    assert "packages/ui/a.ts" in agent.ok("list_files", path="packages/ui", glob="./*.ts")


def test_another_tools_name_for_the_path_is_taken(agent, root):
    write_tree(root, {"src/a": "a", "b": ""})
    assert agent.ok("list_files", dir="src") == "src/ (1 file)\na 1 B"
    assert agent.ok("read_file", file_path="src/a") == "1|a"
