"""An uncommitted change to a tracked hidden file is never printed, staged or committed."""

import subprocess

import pytest

from tests.harness import linux_only, write_tree
from tests.kit.git.test_everyday_git import other_branch, refused_unchanged, start
from tests.kit.sandbox.probes import every_level, reads, writes

NOTE = "Left out, as hidden: the uncommitted change to .env"


def stored(project):
    """The content of every object, reachable or not."""
    command = ["git", "cat-file", "--batch-all-objects", "--batch"]
    return subprocess.check_output(command, cwd=project.root).decode("latin-1")


@every_level
@pytest.mark.parametrize("staged", [False, True])
def test_a_new_key_stays_out_of_replies_the_index_and_commits(project, backend, staged, root):
    start(project, {".env": "KEY=old\n", "a.txt": "one\n"})
    shell = project.serve(backend)
    assert "Left out" not in shell.passes("git diff")
    write_tree(root, {".env": "KEY=canary\n", "a.txt": "two\n"})
    if staged:
        write_tree(root, {"api/new.key": "canary"})
        project.git("add", ".env", "api")
    for command in ("diff", "diff HEAD -a", "diff --cached -a", "status -vv", "grep -e KEY -e two"):
        reply = shell.agent.ok("inspect_git", command=command)
        assert "canary" not in reply
        assert NOTE in reply
    assert NOTE in shell.passes("git add -A")
    for number, command in enumerate(("git commit -m x", "git commit -am x", "git commit -m x .")):
        write_tree(root, {"b.txt" if number == 0 else "a.txt": str(number)})
        assert NOTE in shell.passes(command)
    assert "canary" not in (project.git("log", "--all", "-p") if staged else stored(project))
    left = "M  .env\nA  api/new.key\n" if staged else " M .env\n"
    assert project.git("status", "--porcelain", "-uno") == left
    assert {row[0] for row in project.git("ls-files", "-v").splitlines()} == {"H"}


@linux_only
@pytest.mark.parametrize("flag", ["", "--assume-unchanged", "--skip-worktree"])
def test_git_neither_stashes_nor_overwrites_it(project, root, flag):
    start(project, {".env": "KEY=old\n", "a.txt": "one\n"})
    other_branch(project, {".env": "KEY=other\n"})
    if flag:
        project.git("update-index", flag, ".env")
    write_tree(root, {".env": "KEY=canary\n", "a.txt": "two\n"})
    flags = project.git("ls-files", "-v")
    shell = project.serve("bubblewrap")
    shell.passes("git stash -u", then=["git stash pop", "git restore .", "git checkout HEAD -- ."])
    for command in ("git switch other", "git restore -s other .", "git merge other"):
        assert "hidden" in refused_unchanged(project, shell, command)
    assert (root / ".env").read_text() == "KEY=canary\n"
    assert "canary" not in stored(project)
    assert project.git("ls-files", "-v") == flags


@linux_only
def test_a_committed_change_to_a_hidden_file_is_merged_like_any_other(project, root):
    start(project, {"test.pem": "one\n", "a.txt": "one\n"})
    other_branch(project, {"test.pem": "two\n", "a.txt": "two\n"})
    project.commit({"a.txt": "three\n"})
    shell = project.serve("bubblewrap")
    assert "CONFLICT" in shell.run("git merge other")
    assert "Left out" not in shell.passes("git add a.txt", then=["git commit --no-edit"])
    assert project.git("show", "HEAD:test.pem") == "two\n"


@linux_only
def test_a_conflict_in_a_hidden_file_is_left_to_the_owner(project, root):
    start(project, {".env": "one\n"})
    other_branch(project, {".env": "two\n"})
    project.commit({".env": "three\n"})
    shell = project.serve("bubblewrap")
    assert "CONFLICT" in shell.run("git merge other")
    write_tree(root, {".env": "canary\n"})
    for command in ("git diff", "git diff HEAD -a", "git grep a"):
        assert "canary" not in shell.run(command)
    assert "conflict" in refused_unchanged(project, shell, "git commit -am x")


@linux_only
def test_an_untracked_secret_is_neither_overwritten_nor_unmasked_by_an_old_commit(project, root):
    start(project, {"a.txt": ""})
    other_branch(project, {".env": "old\n"})
    write_tree(root, {".env": "canary\n"})
    shell = project.serve("bubblewrap")
    for command in ("git switch other", "git restore --staged -s other ."):
        assert "hidden" in refused_unchanged(project, shell, command)


@every_level
def test_the_owners_stash_does_not_show_it(project, backend, root):
    start(project, {"my app/.env": "KEY=old\n", "a.txt": "one\n"})
    write_tree(root, {"my app/.env": "KEY=canary\n", "a.txt": "two\n"})
    project.git("stash")
    reply = project.serve(backend).passes("git show stash@{0}", then=["git diff HEAD stash"])
    assert "+two" in reply
    assert "canary" not in reply


@linux_only
def test_a_folder_that_is_only_called_build_is_guarded_like_any_other(project, root):
    start(project, {"packages/build/index.js": "", ".gitignore": "/dist\n", "package.json": "{}"})
    secrets, tasks = ["packages/build/.env", "dist/.env"], "packages/build/.vscode/tasks.json"
    write_tree(root, dict.fromkeys([*secrets, tasks], "canary"))
    attempts = {f"read {name}": reads(name) for name in secrets}
    attempts |= {f"write {name}": writes(name) for name in (*secrets, tasks)}
    assert project.serve("bubblewrap").succeeding(attempts) == set()
    assert project.serve("off").succeeding(attempts) == set(attempts)
