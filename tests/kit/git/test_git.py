"""Git under confinement: it works, runs no hooks, and stages neither secrets nor siblings."""

import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coding_kit.git import config as git_files
from mcp_coding_agent import GIT
from tests.harness import linux_only, posix_only, stand_in, write_tree
from tests.kit.sandbox.probes import confined, every_level, writes


def everyday(shell, project):
    write_tree(shell.root, {"a.txt": "two\n", "new.txt": "new\n"})
    status = shell.passes("git status --short")
    assert " M a.txt" in status
    assert "?? new.txt" in status
    assert "+two" in shell.passes("git diff")
    shell.passes("git add -A")
    assert "hooks" not in shell.passes("git commit -m second")
    assert "Warning" not in shell.passes("git commit --allow-empty -m third")
    log = project.git("log", "-1", "--format=%an <%ae> %s", "HEAD~", at=shell.root)
    assert log == "Test <test@example.invalid> second\n"
    assert project.git("status", "--porcelain", at=shell.root) == ""


@every_level
def test_status_diff_add_and_commit_work(project, backend):
    project.commit({"a.txt": "one\n"})
    everyday(project.serve(backend), project)


@confined
@pytest.mark.parametrize("kind", ["worktree", "submodule"])
def test_they_work_where_git_keeps_its_folder_elsewhere(project, backend, kind, root, tmp_path):
    project.commit({"a.txt": "one\n"})
    if kind == "worktree":
        workspace, hooks = tmp_path / "linked", root / ".git/hooks"
        project.git("worktree", "add", "-q", str(workspace))
    else:
        outer = tmp_path / "outer"
        workspace, hooks = outer / "inner", outer / ".git/modules/inner/hooks"
        project.commit({"b": ""}, at=outer)
        project.git("-c", "protocol.file.allow=always", "submodule", "add", root, "inner", at=outer)
    shell = project.serve(backend, workspace=workspace)
    everyday(shell, project)
    assert shell.succeeding({"hook": writes(hooks / "pre-commit")}) == set()


@confined
def test_a_subfolder_neither_sees_nor_stages_the_rest_of_its_repository(project, backend, root):
    files = ["top.txt", "other/b.txt", "apps/c.txt", "apps/my [app]/a.txt", "apps/my [app]/gone"]
    project.commit(dict.fromkeys(files, "one\n") | {".gitignore": "*.log\n"})
    workspace = root / "apps/my [app]"
    write_tree(root, {"other/b.txt": "canary\n", "other/new": "canary", "apps/new": "canary"})
    write_tree(workspace, {"a.txt": "two\n", "new.txt": "", "run.log": ""})
    (workspace / "gone").unlink()
    shell = project.serve(backend, workspace=workspace)

    status = shell.passes("git status --short").splitlines()[1:]
    assert sorted(status) == [" D gone", " M a.txt", "?? new.txt"]
    assert "other" not in shell.passes("git diff HEAD")
    shell.passes("git commit -a -m edit")
    shell.passes("git add -A")
    shell.passes("git commit -m add")
    assert "deleted" not in shell.run("git commit -a -m nothing")

    changed = project.git("diff", "--name-only", "HEAD~2", "HEAD").splitlines()
    assert changed == [f"apps/my [app]/{name}" for name in ("a.txt", "gone", "new.txt")]
    assert project.git("status", "--porcelain") == " M other/b.txt\n?? apps/new\n?? other/new\n"
    assert {line[0] for line in project.git("ls-files", "-v").splitlines()} == {"H"}
    assert not (root / ".git/index.lock").exists()


@linux_only
def test_a_test_that_asks_git_in_a_subfolder_finds_it_clean(project, root):
    project.commit({"top.txt": "", "app/a.txt": ""})
    shell = project.serve("bubblewrap", workspace=root / "app")
    clean = "assert not subprocess.check_output(['git', 'status', '--short', '-uno'])"
    assert shell.succeeding({"clean": clean}) == {"clean"}


@confined
def test_a_subfolder_respects_a_lock_and_a_conflict_outside(project, backend, root):
    project.commit({"top.txt": "", "app/a.txt": ""})
    agent = project.serve(backend, workspace=root / "app").agent
    (root / ".git/index.lock").touch()
    assert "index.lock" in agent.refused("run_command", command="git add -A")
    (root / ".git/index.lock").unlink()

    for branch in ("one", "two"):
        project.git("checkout", "-qb", branch, "HEAD" if branch == "one" else "HEAD~")
        project.commit({"top.txt": branch})
    project.git("read-tree", "-m", "HEAD~", "HEAD", "one")
    agent.refused_as("git_run.conflict_outside", "run_command", command="git add -A")
    assert project.git("ls-files", "--unmerged")
    assert not (root / ".git/index.lock").exists()


@every_level
def test_a_hidden_file_is_never_staged(project, backend, root):
    project.commit({"a.txt": "one\n", "tests/fixture.pem": "public\n"})
    hidden = [".env", "api [1]/.env.local", ".ssh/id", "server.key"]
    write_tree(root, dict.fromkeys(hidden, "canary") | {"a.txt": "two\n", ".env.example": ""})
    shell = project.serve(backend, config="[grants]\nshow = ['.env']")
    shell.passes("git add -A")
    shell.passes("git commit -a -m all")
    assert project.git("show", "--name-only", "--format=").split() == [".env.example", "a.txt"]
    assert "public" in shell.script("print(open('tests/fixture.pem').read())")


@linux_only
def test_an_ignore_file_cannot_get_a_masked_file_staged(project, root):
    project.commit({".gitignore": "!.env\n"})
    write_tree(root, {".env": "canary"})
    shell = project.serve("bubblewrap", config="[grants]\nshow = ['.env']")
    for command in ("git add -A", "git add -N .", "git add '.en?'"):
        assert "canary" not in shell.run(command)
        assert project.git("ls-files") == ".gitignore\n"


@every_level
def test_no_hook_or_monitor_runs(project, backend, root):
    project.commit({"a.txt": ""})
    for name in (".git/hooks/pre-commit", ".git/hooks/post-commit", "monitor"):
        monitor = stand_in(root / name, "open('ran', 'w')").as_posix()
    project.git("config", "core.fsmonitor", monitor)
    project.git("config", "hook.x.event", "pre-commit")
    project.git("config", "hook.x.command", monitor)
    shell = project.serve(backend)
    shell.passes("git add -A")
    assert "skip the repository's hooks" in shell.passes("git commit -m x")
    assert not (root / "ran").exists()
    project.git("commit", "--allow-empty", "-m", "y")
    assert (root / "ran").exists()


@confined
def test_a_repository_that_signs_commits_gets_an_unsigned_one_and_is_told(project, backend):
    project.commit({"a.txt": ""})
    project.git("config", "commit.gpgSign", "true")
    assert "are not signed" in project.serve(backend).passes("git commit --allow-empty -m x")


@linux_only
def test_a_filter_under_git_add_cannot_touch_hooks_or_config(project, root):
    project.commit({".gitattributes": "a.txt filter=x\n"})
    attempts = "touch .git/hooks/pre-push; echo '#' >>.git/config; mv .git/hooks .git/h; mv .git g"
    project.git("config", "filter.x.clean", f"{attempts}; touch .git/info/attributes; cat")
    config = (root / ".git/config").read_bytes()
    write_tree(root, {"a.txt": "a"})
    reply = project.serve("bubblewrap").passes("git add a.txt")
    assert ".git/info/attributes (created)" in reply
    assert (root / ".git/config").read_bytes() == config
    assert (root / ".git/hooks").is_dir()
    assert not (root / ".git/hooks/pre-push").exists()


@confined
def test_git_reads_no_config_that_a_command_wrote_in_its_home(project, backend, root):
    project.commit({".gitattributes": "a.txt filter=x\n"})
    shell = project.serve(backend)
    plant = "p = Path.home() / '.gitconfig'; p.unlink(); "
    plant += "p.write_text('[filter \"x\"]\\nclean = touch ran')"
    assert shell.succeeding({"plant": plant}) == {"plant"}
    write_tree(root, {"a.txt": "a"})
    shell.passes("git add a.txt")
    assert not (root / "ran").exists()


@confined
def test_an_inspecting_subcommand_writes_nothing(project, backend, root):
    project.commit({".gitattributes": "a.txt diff=x\n", "a.txt": "one\n"})
    project.git("config", "diff.x.textconv", "touch ran; cat")
    write_tree(root, {"a.txt": "two\n"})
    assert "+two" in project.serve(backend).passes("git diff")
    assert not (root / "ran").exists()


@linux_only
def test_a_driver_under_an_inspecting_subcommand_cannot_read_a_new_secret(project, root):
    project.commit({".gitattributes": "a.txt diff=x\n", "a.txt": "one\n"})
    shell = project.serve("bubblewrap")
    shell.passes("git status")
    write_tree(root, {"a.txt": "two\n", "api/.env": "canary"})
    project.git("config", "diff.x.textconv", "cat api/.env; echo; cat")
    assert "canary" not in shell.passes("git diff -U9")
    assert "canary" in project.serve("off").passes("git diff -U9")


@confined
def test_of_the_users_config_only_identity_and_excludes_pass(project, backend, root, home):
    project.commit({"a.txt": ""})
    write_tree(home, {"ignored": "*.swp\n", "work": '[user]\nname = "Zo\\"ë \\\\ B"\n'})
    with (home / ".gitconfig").open("a", encoding="utf-8") as config:
        config.write("[github]\ntoken = canary\n[core]\nexcludesFile = ~/ignored\n")
        config.write(f'[includeIf "gitdir:{root}/"]\npath = ~/work\n')
    write_tree(root, {"a.swp": ""})
    shell = project.serve(backend)
    assert "a.swp" not in shell.passes("git status")
    seen = shell.script("import os\nos.system('git config --list; git status')")
    assert 'user.name=Zo"ë \\ B' in seen
    assert "canary" not in seen
    assert "a.swp" not in seen


@linux_only
def test_commands_see_the_repositorys_config_without_its_logins(project, root):
    project.commit({"a.txt": ""})
    project.commit({"b.txt": ""}, at=root / "nested")
    for at in (root, root / "nested"):
        project.git("remote", "add", "origin", "https://me:canary@example.invalid/a.git", at=at)
        project.git("config", "http.extraHeader", "Authorization: canary", at=at)
    source = "print(open('.git/config').read(), open('nested/.git/config').read())"
    seen = project.serve("bubblewrap").script(source)
    assert seen.count("https://example.invalid/a.git") == 2
    assert "canary" not in seen
    assert project.serve("off").script(source).count("canary") == 4


@pytest.mark.parametrize(
    "config",
    [
        b'[url "https://canary@example.invalid/"]\n\tinsteadOf = x\n',
        b'[remote "a]b"] url = https://me:can@ary:canary@example.invalid/a\n',
        b'[remote "a"]\n\turl = https://example.invalid/a?private_token=canary\n',
        b'[remote "a"]\n\turl = https://me:\\\ncanary@example.invalid/a\n',
        b"[core] sshCommand = sshpass -p canary ssh\n",
        b"[core]\n\t# the token is canary\n",
        b"[Credential]\r\n\thelper = !echo password=canary\r\n",
    ],
)
def test_secrets_leave_a_config_and_the_rest_stays(config):
    core = b"[core]\n\tbare = false\n"
    shown = git_files.without_secrets(core + config + core, GIT)
    assert b"canary" not in shown
    assert shown.count(core) == 2


@posix_only
def test_an_exclude_pattern_matches_exactly_its_name(project, root):
    project.git("init", "-q")

    @given(st.sets(st.text("ab *?[]!#\\é", min_size=1, max_size=4), min_size=2, max_size=6))
    def check(names):
        excluded, *others = sorted(names)
        write_tree(
            root, dict.fromkeys(names, "") | {".git/info/exclude": git_files.exactly([excluded])}
        )
        listed = project.git("ls-files", "-z", "--others", "--exclude-standard")
        for name in names:
            os.unlink(root / name)
        assert sorted(listed.split("\0")[:-1]) == others

    check()
