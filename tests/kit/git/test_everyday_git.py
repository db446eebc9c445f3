"""Everyday git gives what a terminal would, or a refusal before anything changes."""

import shlex
import shutil
import subprocess

import pytest

from tests.command_support import change_in
from tests.harness import linux_only, need, write_config, write_tree
from tests.kit.sandbox.probes import confined

DATES = "2020-01-01T00:00:00Z"

# A dict is written to the files, and a line with `!` is meant to fail.
A_DAY = [
    "git switch -c fix",
    {"a.txt": "fix\n", "new.txt": "new\n"},
    "git stash -u -m wip",
    "git stash pop",
    "git add -A",
    "git restore --staged new.txt",
    "git commit -m fix",
    "git mv b.txt c.txt",
    "git commit -m move",
    "git checkout -b side main",
    {"a.txt": "side\n"},
    "git commit -am side",
    "! git merge fix",
    {"a.txt": "both\n"},
    "git add a.txt",
    "git commit --no-edit",
    "git branch old main",
    "git switch old",
    "git cherry-pick fix",
    {"a.txt": "old\n"},
    "git commit -am old",
    "! git rebase fix",
    "git checkout --theirs a.txt",
    "git add a.txt",
    "git rebase --continue",
    "git revert --no-edit HEAD",
    {"a.txt": "scrap\n"},
    "git restore .",
    "git branch -m old renamed",
    "git branch -d fix",
    "git tag -a v1 -m one",
]


def files_of(folder):
    paths = (p for p in folder.rglob("*") if p.is_file() and ".git" not in p.parts)
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def state(project, at):
    """All that a user could see of a repository."""
    refs = project.git("for-each-ref", "refs/heads", "refs/tags", "refs/stash", at=at)
    index = project.git("ls-files", "--stage", "-v", at=at)
    return refs, index, project.git("status", "--porcelain", "-b", at=at), files_of(at)


def start(project, files, at=None):
    project.commit(files, at=at)
    project.git("branch", "-M", "main", at=at)


def other_branch(project, files, at=None):
    project.git("switch", "-qc", "other", at=at)
    project.commit(files, at=at)
    project.git("switch", "-q", "main", at=at)


def refused_unchanged(project, shell, command, at=None, **arguments):
    before = state(project, at or project.root)
    reply = shell.agent.refused("run_command", command=command, **arguments)
    assert state(project, at or project.root) == before
    return reply


def unreachable(project):
    return [
        row
        for row in project.git("fsck", "--unreachable", "--no-reflogs").split("\n")
        if "commit" in row
    ]


@pytest.mark.parametrize(
    ("layout", "backend"),
    [
        pytest.param("plain", "landlock", marks=linux_only),
        ("worktree", "bubblewrap"),
        ("subfolder", "bubblewrap"),
        ("several", "bubblewrap"),
    ],
)
def test_a_days_work_ends_as_it_does_in_a_terminal(project, root, tmp_path, layout, backend):
    project.environ |= dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), DATES)
    inner = "app" if layout == "subfolder" else "."
    files = {f"{inner}/a.txt": "one\n", f"{inner}/b.txt": "b\n", "top.txt": "top\n"}
    top, twin = root / "api" if layout == "several" else root, tmp_path / "twin"
    start(project, files, at=top)
    shutil.copytree(top, twin)
    if layout == "worktree":
        project.git("switch", "-q", "--detach")
        top = tmp_path / "linked"
        project.git("worktree", "add", "-q", str(top), "main")
    workspace, directory = (root, "api") if layout == "several" else (top / inner, ".")
    grant = "[grants]\nenv = ['GIT_AUTHOR_DATE', 'GIT_COMMITTER_DATE']"
    shell = project.serve(backend, workspace=workspace, config=grant)

    for step in A_DAY:
        if isinstance(step, dict):
            write_tree(top / inner, step)
            write_tree(twin / inner, step)
            continue
        command = step.removeprefix("! ")
        env = project.environ | {"GIT_EDITOR": ":"}
        done = subprocess.run(shlex.split(command), cwd=twin / inner, env=env, capture_output=True)
        assert bool(done.returncode) == (command != step), done
        reply = shell.run(command, directory=directory)
        assert reply.startswith(f"exit code {done.returncode}"), (command, reply)
        assert "Warning" not in reply, (command, reply)
        assert ".git/config" not in reply, (command, reply)
    assert state(project, top) == state(project, twin)


@confined
def test_a_new_repository_takes_the_owners_default_branch(project, backend, root, home):
    project.git("config", "--global", "init.defaultBranch", "trunk")
    write_tree(root, {"a.txt": "a"})
    shell = project.serve(backend)
    assert "Warning" not in shell.passes("git init")
    shell.passes("git add .", then=["git commit -m first"])
    assert project.git("log", "--format=%an%d") == "Test (HEAD -> trunk)\n"
    assert "already" in shell.agent.refused("run_command", command="git init")


def test_what_git_does_to_the_files_is_undone(project, root):
    start(project, {"a.txt": "one\n"})
    write_tree(root, {"a.txt": "never committed\n"})
    shell = project.serve_git()
    change = change_in(shell.passes("git restore a.txt"))
    assert (root / "a.txt").read_text() == "one\n"
    shell.agent.ok("undo_patch", change=change)
    assert (root / "a.txt").read_text() == "never committed\n"


def test_no_commit_or_stash_becomes_unreachable(project, root):
    start(project, {"a.txt": "one\n"})
    other_branch(project, {"b.txt": "b\n"})
    project.commit({"c.txt": "c\n"})
    shell = project.serve_git()
    assert "kept/main-" in shell.passes("git rebase other")
    write_tree(root, {"a.txt": "two\n"})
    assert "kept/popped" in shell.passes("git stash", then=["git stash pop"])
    shell.passes("git switch --detach", then=["git commit --allow-empty -m adrift"])
    assert "kept/HEAD-" in shell.passes("git switch main")
    assert "kept" not in shell.passes("git branch -d other")
    assert unreachable(project) == []


@pytest.mark.parametrize(
    ("command", "answer"),
    [
        ("git stash drop", 'allow command "git stash drop"'),
        ("git stash clear", "Allowed after `git stash`"),
        ("git branch -D old", "`git branch -d old`"),
        ("git checkout -B main old", "`git checkout -b main old`"),
        ("git commit --interactive", 'allow command "git commit --interactive"'),
        ("git rebase -i main", "not allowed"),
        ("git rebase -x ls main", "not allowed"),
        ("git reflog expire --all", "not allowed"),
        ("git init --template=hooks", "not allowed"),
        ("git stash push -u -m 'a b' src", "`git stash -u -m 'a b' -- src`"),
        ("git reset HEAD a.txt", "`git restore --staged -- a.txt`"),
        ("git reset --soft HEAD~1", "git revert"),
        ("git rm a.txt", "delete_file"),
        ("git -C api -C src log -3", 'command="git log -3", directory="api/src"'),
        ("git -c core.editor=true rebase --continue", 'command="git rebase --continue"'),
    ],
)
def test_a_refused_command_comes_with_what_works(project, command, answer):
    assert answer in project.serve("bubblewrap").agent.refused("run_command", command=command)


def test_a_grant_lifts_its_one_option_and_the_old_commit_is_still_kept(project):
    start(project, {"a.txt": ""})
    shell = project.serve("bubblewrap", config="[commands]\ngit = ['commit --amend']")
    assert "kept/main-" in shell.passes("git commit -m better --amend")
    assert unreachable(project) == []
    shell.agent.refused("run_command", command="git commit --amend -p")


def test_with_no_sandbox_the_narrow_list_holds_until_the_owner_widens_it(project):
    start(project, {"a.txt": ""})
    commands = ["git branch fix", "git switch fix", "git commit --no-edit --allow-empty -m x"]
    agent = project.serve("off").agent
    for command in commands:
        reply = agent.refused("run_command", command=command)
        assert "whitelist.no_sandbox" in reply.kinds
        assert f'allow command "{" ".join(command.split()[:2])}"' in reply
    write_config(project.environ, "[commands]\ngit = true")
    project.serve("off").passes("git status", then=[*commands, "git checkout -B more"])


@confined
def test_a_never_written_file_stops_git_before_anything_changes(project, backend, root):
    name = ".pre-commit-config.yaml"
    start(project, {name: "one\n", "a.txt": "one\n", "tools/.envrc": ""})
    other_branch(project, {name: "two\n", "a.txt": "two\n"})
    shell = project.serve(backend)
    for command in ("switch", "checkout", "merge", "rebase", "cherry-pick", "restore . -s"):
        assert f"allow edit {name}" in refused_unchanged(project, shell, f"git {command} other")
    assert ".envrc" in refused_unchanged(project, shell, "git mv tools kit")
    assert ".idea" in refused_unchanged(project, shell, "git mv a.txt .idea")
    write_tree(root, {name: "the owner's\n", "a.txt": "three\n"})
    assert name in refused_unchanged(project, shell, "git stash")
    shell.passes("git stash -- a.txt")

    project.git("restore", ".")
    write_config(project.environ, f"[grants]\nedit = ['{name}']")
    shell.passes("git switch other")
    assert (root / name).read_text() == "two\n"


def test_a_rejected_merge_leaves_a_changed_never_written_file_and_all_else(project, root):
    start(project, {".envrc": "one\n", "a.txt": "one\n", "b.txt": "one\n"})
    other_branch(project, {"a.txt": "two\n"})
    project.commit({"c.txt": ""})
    write_tree(root, dict.fromkeys((".envrc", "a.txt", "b.txt"), "mine\n"))
    before = state(project, root)
    assert "would be overwritten" in project.serve_git().run("git merge other")
    assert state(project, root) == before


def test_a_subfolder_does_not_switch_to_a_branch_that_differs_outside_it(project, root):
    start(project, {"top.txt": "one\n", "app/a.txt": "one\n"})
    other_branch(project, {"top.txt": "two\n", "app/a.txt": "two\n"})
    shell = project.serve("bubblewrap", workspace=root / "app")
    assert "outside the workspace: ../top.txt" in refused_unchanged(
        project, shell, "git switch other"
    )
    write_tree(root, {"top.txt": "mine\n", "untracked": "mine", "app/a.txt": "three\n"})
    shell.passes("git stash -u")
    assert project.git("status", "--porcelain") == " M top.txt\n?? untracked\n"


def test_a_branch_made_from_a_remotes_follows_it(project, root, tmp_path):
    start(project, {"a.txt": ""}, at=tmp_path / "origin")
    for name in ("one", "two"):
        project.git("branch", name, at=tmp_path / "origin")
    project.git("clone", "-q", str(tmp_path / "origin"), ".")
    shell = project.serve_git()
    commands = ["git checkout -t origin/two", "git switch -c three origin/one", "git switch -c own"]
    assert "Warning" not in shell.passes("git switch one", then=commands)
    rows = project.git("branch", "--format=%(refname:short) %(upstream:short)").split()
    assert rows == "main origin/main one origin/one own three origin/one two origin/two".split()


@confined
def test_a_nested_repository_commits_by_every_level_of_the_owners_config(
    project, backend, root, home
):
    repository = root / "work" / "api"
    start(project, {"a.txt": ""}, at=repository)
    write_tree(
        home,
        {
            "work": "[user]\nemail = work@example.invalid\n",
            "shared": "[user]\nname = Included\n",
            ".config/git/attributes": "*.up filter=upper\n",
            ".config/git/config": '[filter "upper"]\nclean = tr a-z A-Z\n',
        },
    )
    project.git("config", "--global", f"includeIf.gitdir:{root}/work/.path", "~/work")
    project.git("config", "--global", "core.autocrlf", "input")
    project.git("config", "include.path", "~/shared", at=repository)
    write_tree(repository, {"b.up": "loud\n"})
    (repository / "crlf.txt").write_bytes(b"a\r\n")
    shell = project.serve(backend)
    shell.passes("git add -A", then=["git commit -m x"], directory="work/api")
    author = project.git("log", "-1", "--format=%an %ae", at=repository)
    assert author == "Included work@example.invalid\n"
    assert project.git("show", "HEAD:b.up", at=repository) == "LOUD\n"
    assert project.git("cat-file", "-s", "HEAD:crlf.txt", at=repository) == "2\n"
    assert "These are: work/api" in shell.run("git status")


def test_a_filter_that_cannot_run_never_lets_a_file_in_raw(project, root, home):
    start(project, {".gitattributes": "*.up filter=upper\n*.bad filter=bad\n"})
    write_tree(home, {"tools/upper": "#!/bin/sh\ntr a-z A-Z\n"})
    (home / "tools/upper").chmod(0o755)
    project.git("config", "--global", "filter.upper.clean", "~/tools/upper")
    project.git("config", "--global", "filter.bad.clean", "false")
    write_tree(root, {"a.up": "loud\n", "b.txt": "", "c.bad": "raw"})
    shell = project.serve("bubblewrap")
    assert f"allow read {home}/tools/upper" in refused_unchanged(project, shell, "git add a.up")
    assert not shell.run("git add c.bad").startswith("exit code 0")
    shell.passes("git add b.txt")
    write_config(project.environ, "[grants]\nread = ['~/tools/upper']")
    shell.passes("git add a.up")
    assert project.git("show", ":a.up") == "LOUD\n"
    assert "c.bad" not in project.git("ls-files")


@confined
def test_git_lfs_stores_and_restores_in_a_nested_repository(project, backend, root):
    need("git-lfs")
    api = root / "api"
    project.git("lfs", "install", "--skip-repo")
    start(project, {".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n"}, at=api)
    write_tree(api, {"model.bin": "weights"})
    shell = project.serve(backend)
    commands = ["git add -A", "git commit -m model", "git switch main", "git switch model"]
    shell.passes("git switch -c model", then=commands, directory="api")
    assert project.git("show", "HEAD:model.bin", at=api).startswith("version https://git-lfs")
    assert set(files_of(api)) == {".gitattributes", "model.bin"}
    assert (api / "model.bin").read_text() == "weights"

    project.git("switch", "-q", "main", at=api)
    shutil.rmtree(api / ".git/lfs/objects")
    reply = refused_unchanged(project, shell, "git switch model", at=api, directory="api")
    assert "download model.bin" in reply


def test_inspect_git_looks_and_changes_nothing(project, root):
    start(project, {"api/a.txt": "one\n"})
    write_tree(root, {"api/a.txt": "two\n"})
    agent = project.serve("bubblewrap").agent
    assert agent.ok("inspect_git", command="status -s") == "exit code 0\n M api/a.txt"
    assert "+two" in agent.ok("inspect_git", command="git diff a.txt", directory="api")
    for command in ("branch -a", "tag", "stash list", "reflog -1"):
        assert agent.ok("inspect_git", command=command).startswith("exit code 0")
    before = state(project, root)
    for command in ("add -A", "branch fix", "branch -m x", "tag v1", "stash", "git stash pop"):
        assert "run_command runs it" in agent.refused("inspect_git", command=command)
    agent.refused("inspect_git", command="pytest")
    assert state(project, root) == before


def test_thousands_of_hidden_fixtures_run_or_are_refused_with_the_fix(project, root):
    start(project, {"a.txt": ""})
    write_tree(root, {f"tests/certs/{number}.pem": "canary" for number in range(3200)})
    shell = project.serve("bubblewrap")
    read = {"read": "assert open('tests/certs/1.pem').read()"}
    assert shell.succeeding(read) == set()
    write_tree(root, {"tests/certs/README": ""})
    reply = shell.agent.refused("run_command", command="git add -A")
    assert 'allow show "tests/certs/**/*.pem"' in reply
    write_config(project.environ, "[grants]\nshow = ['tests/certs/**/*.pem']")
    assert shell.succeeding(read) == {"read"}
    shell.passes("git add -A")
    assert project.git("ls-files") == "a.txt\ntests/certs/README\n"


def test_a_folder_of_many_repositories_runs_commands(project, root):
    start(project, {"a.txt": ""}, at=root / "r0")
    for sample in (root / "r0/.git/hooks").iterdir():
        sample.unlink()
    for number in range(1, 125):
        shutil.copytree(root / "r0", root / f"r{number}")
    shell = project.serve("bubblewrap")
    shell.passes("git commit --allow-empty -m x", directory="r77")
    assert shell.succeeding({"hook": "open('r124/.git/hooks/pre-commit', 'w')"}) == set()
