import os
import re

import pytest

import mcp_coding_agent
from coding_kit.base import limits
from tests.harness import git, linux_only, need, open_workspace, posix_only, write_tree

SCRIPTS = '{"scripts": {"test": "jest", "lint": "eslint .", "reset": "x", "deploy": "x"}}'


def suggested(info):
    rows = re.findall(r"^Likely test and lint commands(?: \(directory=(.*)\))?: (.*)", info, re.M)
    return {folder or ".": commands.split("; ") for folder, commands in rows}


def test_one_call_orients(root, environ, agent, connect):
    write_tree(root, {"src/cart.py": "a = 1\n", "conftest.py": "", "AGENTS.md": "Use tabs.\n"})
    git(root, environ, "init", "-b", "trunk")
    git(root, environ, "add", ".")
    git(root, environ, "commit", "-m", "Start")
    assert "Git: branch trunk; clean" in agent.ok("workspace_info")
    agent.ok("patch_file", path="src/cart.py", search="1", replace="2")
    agent.ok("write_file", path="new file.js", content="")
    agent.ok("undo_patch")

    info = agent.ok("workspace_info")
    assert info.startswith(f"Folder: {root}\nPermissions: read, edit, run\nSandbox: ")
    assert "Git: branch trunk; 1 changed: M src/cart.py\n" in info
    assert "Files: 3 (Python 2, Markdown 1)" in info
    assert suggested(info) == {".": ["pytest -q"]}
    unconfined = connect("--sandbox", "off").ok("workspace_info")
    assert re.search(r"Allowed commands: .*git \(add, .*cargo", unconfined)
    assert re.search(r"^  t1 \(.*\): src/cart.py$", info, re.M)
    assert "src/: cart.py" in info
    assert info.endswith("AGENTS.md, the project's own text:\nUse tabs.")


def test_related_languages_are_counted_together(root, agent):
    write_tree(root, dict.fromkeys(["a.c", "a.h", "a.cxx", "a.ts", "a.tsx", "a.rb"], ""))
    assert "Files: 6 (C/C++ 3, TypeScript 2, Ruby 1)" in agent.ok("workspace_info")


def test_a_subfolder_of_a_repository_sees_only_its_own_changes(root, environ, connect):
    write_tree(root, {"outside.txt": "", "app/a.txt": ""})
    git(root, environ, "init", "-b", "main")
    git(root, environ, "add", ".")
    info = connect(workspace=root / "app").ok("workspace_info")
    assert "Git: branch main (no commits yet); 1 changed: A a.txt\n" in info


def test_the_sandbox_is_not_said_to_close_dotfiles(agent):
    """Models take "hidden files" for those."""
    (line,) = (line for line in agent.ok("workspace_info").split("\n") if line[:8] == "Sandbox:")
    assert "hidden" not in line and (".env" in line or line.startswith("Sandbox: none"))


def test_it_gives_the_sandbox_level_only_where_commands_run(root, connect):
    write_tree(root, {"conftest.py": ""})
    assert "\nSandbox: none" in connect("--sandbox", "off").ok("workspace_info")
    info = connect("--read-only").ok("workspace_info")
    assert "Permissions: read\n" in info and "Sandbox" not in info and "commands" not in info


@pytest.mark.parametrize(
    ("files", "commands"),
    [
        (
            {"a.py": "", "pyproject.toml": "[tool.pytest]\n[tool.ruff.lint]\n[tool.mypy]\n"},
            "pytest -q; ruff check; mypy .",
        ),
        (
            {"manage.py": "", ".flake8": "", "pyproject.toml": "[tool.black]"},
            "python3 manage.py test; flake8; black --check .",
        ),
        ({"tests/runtests.py": ""}, "python3 tests/runtests.py"),
        ({"test_a.py": "import unittest"}, "python3 -m unittest"),
        ({"tests/test_a.py": "import unittest"}, "python3 -m unittest discover -s tests"),
        ({"tests/test_a.py": "def test(): ..."}, "pytest -q"),
        ({"package.json": SCRIPTS}, "npm test; npm run lint"),
        ({"package.json": SCRIPTS, "pnpm-lock.yaml": ""}, "pnpm test; pnpm run lint"),
        ({"package.json": SCRIPTS, "yarn.lock": ""}, "yarn test; yarn run lint"),
        ({"pubspec.yaml": "flutter:\n  sdk: flutter"}, "flutter test; flutter analyze"),
        ({"pubspec.yaml": ""}, "dart test; dart analyze"),
        ({"Cargo.toml": "", "core/Cargo.toml": ""}, "cargo test; cargo clippy"),
        ({"go.mod": ""}, "go test ./...; go vet ./..."),
        ({"build.gradle": ""}, "gradle test; gradle check"),
        (
            {"settings.gradle": "", "gradlew": "", "app/build.gradle": ""},
            "./gradlew test; ./gradlew check",
        ),
        ({"pom.xml": ""}, "mvn test"),
        ({"Makefile": "test: a\ncheck := 1\nlint:\n"}, "make test; make lint"),
    ],
)
def test_likely_commands_fit_the_project_and_pass_the_whitelist(
    files, commands, root, environ, connect
):
    write_tree(root, files)
    found = suggested(connect("--sandbox", "off").ok("workspace_info"))
    assert found == {".": commands.split("; ")}
    for command in found["."]:
        mcp_coding_agent.validate_command(command, open_workspace(root, environ))


@linux_only
@pytest.mark.parametrize(
    ("files", "commands"),
    [
        ({"Gemfile": "", "bin/rails": ""}, "bin/rails test"),
        ({"Gemfile": "", ".rspec": ""}, "bundle exec rspec"),
        ({"composer.json": SCRIPTS}, "composer test"),
        ({"mix.exs": "", "Package.swift": "", "a.sln": ""}, "dotnet test; swift test; mix test"),
        ({"CMakeLists.txt": ""}, "cmake -B build; cmake --build build; ctest --test-dir build"),
        ({"justfile": "test *args:\n  a\nlint := 1\ncheck-all:\n"}, "just test"),
    ],
)
def test_commands_that_need_a_sandbox_are_suggested_only_there(
    files, commands, root, environ, connect
):
    need("bwrap")
    write_tree(root, files)
    info = connect().ok("workspace_info")
    assert suggested(info) == {".": commands.split("; ")}
    assert "own scripts" in info and "Installs need the owner's yes" in info
    for command in commands.split("; "):
        mcp_coding_agent.validate_command(command, open_workspace(root, environ))
    assert suggested(connect("--sandbox", "off").ok("workspace_info")) == {}


def test_projects_in_subfolders_are_named_and_bad_manifests_skipped(root, agent):
    write_tree(root, {"package.json": '{"scripts": 1}', "a/package.json": "[", "api/go.mod": ""})
    write_tree(root, {"apps/web/package.json": SCRIPTS, "examples/b/go.mod": ""})
    assert list(suggested(agent.ok("workspace_info"))) == ["api", "apps/web"]


@posix_only
@pytest.mark.parametrize("target", ["../outside", ".env", "pipe"])
def test_notes_and_manifests_are_not_read_past_the_guard(target, root, agent):
    secret = '{"scripts": {"test": "CANARY"}}'
    write_tree(root, {"../outside": secret, ".env": secret})
    os.mkfifo(root / "pipe")
    for name in ("AGENTS.md", "package.json"):
        (root / name).symlink_to(target)
    info = agent.ok("workspace_info")
    assert "CANARY" not in info and suggested(info) == {}


@posix_only
def test_a_link_inside_is_followed_once_and_the_owner_can_hide_notes(root, connect):
    write_tree(root, {"docs/notes.md": "Use tabs.".encode("utf-16")})
    for name in ("AGENTS.md", "GEMINI.md"):
        (root / name).symlink_to("docs/notes.md")
    assert connect().ok("workspace_info").count("Use tabs.") == 1
    assert "Use tabs" not in connect(config='hide = ["notes.md"]').ok("workspace_info")


def test_everything_at_its_largest_fits_the_budget(root, environ, connect):
    long = "n" * 60
    write_tree(root, {f"{long}{n}/package.json": SCRIPTS for n in range(150)})
    write_tree(root, {"AGENTS.md": "A rule.\n" * 9_000, "GEMINI.md": "é" * 300_000})
    git(root, environ, "init", "-b", long)
    agent = connect(config="[commands]\n" + "".join(f"{long}{n} = true\n" for n in range(99)))
    for number in range(6):
        agent.ok("write_file", path=f"{long}{number}.txt", content="")

    info = agent.ok("workspace_info")
    assert limits.INFO_CHARS - 300 < len(info) <= limits.INFO_CHARS
    resume = int(re.search(r"path=AGENTS.md start_line=(\d+)", info)[1])
    assert info.count("A rule.") == resume - 1 > 10
    assert "Tree:" in info and "éééé" in info and "t1 " in info
