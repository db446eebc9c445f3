"""What a command does to a never-written path is taken back, and one yes puts it there."""

import os
import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coding_kit import grants
from coding_kit.base.errors import Refusal
from coding_kit.base.grant import Grant
from coding_kit.git import OwnWork
from coding_kit.grants import SetAside
from tests import harness
from tests.harness import linux_only, need, posix_only, write_tree
from tests.kit.commands.support import while_running
from tests.kit.journal.support import finish, paused_job, run, tree
from tests.kit.sandbox.probes import BUBBLEWRAP, LANDLOCK, every_level
from tests.wine import wine_cannot_show

GIT = "import subprocess\ndef git(*words): subprocess.run(['git', *words], check=True)\n"
IDENTITY = "'-c', 'user.name=a', '-c', 'user.email=a@example.test'"


@pytest.fixture
def ws(root, environ):
    return harness.open_workspace(root, environ)


@pytest.fixture
def unconfined(connect):
    return connect("--sandbox", "off")


def wanted(ws):
    return [str(request.grant) for request in grants.waiting(ws)]


def say_yes(ws):
    (request,) = grants.waiting(ws)
    grants.grant(ws, request.grant)


def serve(start, backend):
    if backend == "bubblewrap":
        need("bwrap")
    return start("--sandbox", backend)


@every_level
def test_a_new_envrc_is_taken_back_and_one_yes_brings_it(launch, backend, root, environ, ws):
    agent = serve(launch, backend)
    reply = run(agent, root, "Path('.envrc').write_text('use node'); Path('a').touch()")
    assert "[change c1: created a]" in reply
    assert "Taken back and set aside, as never written: .envrc (created)" in reply
    assert "`mcp-coding-agent allow restore .envrc`" in reply
    assert not (root / ".envrc").exists() and wanted(ws) == ["restore .envrc"]
    subprocess.run([*harness.CLI, "allow", "edit", "./.envrc"], cwd=root, env=environ, check=True)
    assert (root / ".envrc").read_text() == "use node" and wanted(ws) == []
    assert "[The owner has put back .envrc]" in agent.ok("read_file", path="a")
    assert "removed .envrc" in agent.ok("undo_patch")
    assert "Taken back" not in run(agent, root, "Path('.envrc').write_text('use go')")
    assert (root / ".envrc").read_text() == "use go"


@pytest.mark.parametrize("backend", [BUBBLEWRAP, "off"])
def test_a_scaffolder_keeps_its_repository_and_one_yes_gives_the_rest(connect, backend, root, ws):
    need("git")
    scaffold = """
for name in ('app/main.js', 'app/.vscode/tasks.json', 'app/.husky/_/h'):
    os.makedirs(os.path.dirname(name), exist_ok=True); Path(name).write_text(name)
os.chdir('app'); git('init', '-q'); git('add', 'main.js'); git(%s, 'commit', '-qm', 'start')
git('config', 'core.hooksPath', '.husky/_')
"""
    run(serve(connect, backend), root, GIT + scaffold.replace("%s", IDENTITY))
    config = root / "app/.git/config"
    assert "repositoryformatversion" in config.read_text() and "hooks" not in config.read_text()
    assert sorted(os.listdir(root / "app")) == [".git", ".vscode", "main.js"]
    assert os.listdir(root / "app/.vscode") == []
    assert wanted(ws) == ['restore "app/.git/config, app/.husky, app/.vscode/tasks.json"']
    say_yes(ws)
    assert "hooksPath" in config.read_text() and grants.granted(ws) == [] == wanted(ws)
    for name in ("app/.vscode/tasks.json", "app/.husky/_/h"):
        assert (root / name).read_text() == name


@wine_cannot_show("a clone, for which its git lacks sh")
def test_a_plain_new_repository_or_clone_raises_no_question(project, unconfined, root, ws):
    project.commit({"a": "1"}, at=root / "first")
    reply = run(unconfined, root, GIT + "git('init', '-q'); git('clone', '-q', 'first', 'second')")
    assert "never" not in reply and wanted(ws) == []


@pytest.mark.parametrize("backend", [LANDLOCK, pytest.param("off", marks=posix_only)])
def test_hooks_and_settings_come_back_as_they_were(project, connect, backend, root, ws):
    project.commit({".envrc": "old", ".mcp.json": "{}", ".husky/pre-commit": "test"})
    write_tree(root, {".git/hooks/pre-commit": "mine"})
    before = tree(root)
    damage = """
Path('.envrc').write_text('new'); os.remove('.mcp.json'); os.chmod('.husky/pre-commit', 0o755)
open('.git/config', 'a').write('[core]\\n\\tfsmonitor = x\\n')
shutil.rmtree('.git/hooks'); os.symlink('../.husky', '.git/hooks')
os.makedirs('a/.zed'); Path('a/.zed/tasks.json').touch(); os.chmod('a/.zed/tasks.json', 0)
os.chmod('a/.zed', 0o500); os.chmod('a', 0)
"""
    run(serve(connect, backend), root, damage)
    (root / "a").chmod(0o755)
    (root / "a").rmdir()
    assert tree(root) == {name: was for name, was in before.items() if ".sample" not in name}
    say_yes(ws)
    assert (root / ".envrc").read_text() == "new" and not (root / ".mcp.json").exists()
    assert (root / ".git/hooks").is_symlink()


def test_an_install_that_sets_up_hooks_asks_once(project, unconfined, root, ws):
    project.commit({".husky/pre-commit": "npm test"})
    prepare = GIT + "git('config', 'core.hooksPath', '.husky/_')\n"
    prepare += "os.makedirs('.husky/_', exist_ok=True); Path('.husky/_/h').write_text('sh')"
    for _ in range(2):
        assert ".git/config (changed), .husky/_ (created)" in run(unconfined, root, prepare)
    assert len(SetAside(ws).stored()) == 3
    say_yes(ws)
    assert "never" not in run(unconfined, root, prepare)


def test_the_owner_can_undo_what_they_put_back(unconfined, root, environ, ws):
    write_tree(root, {".envrc": "old"})
    before = tree(root)
    run(unconfined, root, "Path('.envrc').write_text('new'); os.mkdir('.zed'); open('.zed/a', 'w')")
    say_yes(ws)
    assert tree(root) != before
    subprocess.run([*harness.CLI, "undo", "c2"], cwd=root, env=environ, check=True)
    assert tree(root) == before


def test_a_yes_for_one_path_grants_nothing_and_is_spent(launch, root, environ, ws):
    agent, source = launch(), "Path('.envrc').write_text('use node')"
    run(agent, root, source)
    subprocess.run([*harness.CLI, "allow", "restore", ".envrc"], cwd=root, env=environ, check=True)
    assert (root / ".envrc").read_text() == "use node" and grants.granted(ws) == []
    (root / ".envrc").unlink()
    assert "Taken back" in run(agent, root, source)
    assert not (root / ".envrc").exists() and wanted(ws) == ["restore .envrc"]


def test_a_yes_during_a_command_is_not_taken_back(unconfined, root, ws):
    run(unconfined, root, "Path('.envrc').touch()")
    with while_running(unconfined, root, "pause()") as reply:
        say_yes(ws)
    assert "never" not in reply.result().text and (root / ".envrc").exists()


def test_what_was_put_back_is_no_jobs_and_does_not_stop_a_bare_undo(unconfined, root, environ, ws):
    run(unconfined, root, "Path('.envrc').touch(); Path('a').touch()")
    say_yes(ws)
    assert "removed a" in unconfined.ok("undo_patch") and (root / ".envrc").exists()
    subprocess.run([*harness.CLI, "undo", "--all"], cwd=root, env=environ, check=True)
    assert tree(root) == {}


def test_a_request_stops_waiting_once_its_commands_are_undone(unconfined, root, ws):
    for name in "ab":
        run(unconfined, root, f"Path('.envrc').touch(); Path('{name}').touch()")
    unconfined.ok("undo_patch")
    assert wanted(ws) == ["restore .envrc"]
    unconfined.ok("undo_patch")
    assert wanted(ws) == []


def test_a_deleted_repository_is_named_as_lost(project, unconfined, root, ws):
    project.commit({"a": ""})
    writable = "for path in Path('.git').rglob('*'): path.chmod(0o755)\n"
    reply = run(unconfined, root, writable + "shutil.rmtree('.git')")
    assert "cannot restore: .git/ (git's history is gone" in reply and "unasked" not in reply
    assert not (root / ".git").exists() and wanted(ws) == []


def test_a_yes_overwrites_nothing_that_has_changed_since(unconfined, root, ws):
    run(unconfined, root, "Path('.envrc').write_text('theirs')")
    write_tree(root, {".envrc": "mine"})
    with pytest.raises(Refusal, match="has been changed since") as refused:
        say_yes(ws)
    assert (root / ".envrc").read_text() == "mine"
    (copy,) = (p for p in ws.state_dir.glob("set-aside/*") if str(p) in str(refused.value))
    assert copy.read_text() == "theirs"


def test_a_yes_to_one_thing_puts_back_no_other(project, unconfined, root, ws):
    project.commit({"a": ""})
    run(unconfined, root, "Path('.git/hooks/pre-push').touch(); Path('.envrc').touch()")
    with pytest.raises(Refusal, match="is not waiting"):
        grants.grant(ws, Grant("restore", ".git/hooks/pre-push"))
    grants.grant(ws, Grant("edit", "*"))
    assert (root / ".envrc").exists() and not (root / ".git/hooks/pre-push").exists()


def test_a_second_folder_and_a_worktrees_hooks_are_covered(project, connect, root, environ):
    main, api = root.parent / "main", root.parent / "api"
    project.commit({"a": ""}, at=main)
    project.commit({"a": ""}, at=api)
    project.git("worktree", "add", "-q", str(root), at=main)
    grants.grant(harness.open_workspace(root, environ), Grant("folder", str(api)))
    planted = ("../main/.git/hooks/pre-push", "../api/.envrc")
    agent = connect("--sandbox", "off")
    run(agent, root, f"for name in {planted}: Path(name).write_text('x')")
    assert not any((root / name).exists() for name in planted)
    say_yes(harness.open_workspace(root, environ))
    assert [(root / name).read_text() for name in planted] == ["x", "x"]
    assert "has put back" in agent.ok("read_file", path="a")


@linux_only
def test_what_a_models_git_checks_out_beside_a_job_stays(project, connect, root, ws):
    project.commit({"a": ""})
    project.git("branch", "old")
    project.commit({"app/.envrc": "new"})
    project.git("branch", "new")
    project.git("checkout", "-q", "old")
    grants.grant(ws, Grant("edit", ".envrc"))
    agent = serve(connect, "bubblewrap")
    job = paused_job(agent, root, "pause()")
    replies = agent.ok("run_command", command="git switch new") + finish(agent, root, job)
    assert "never" not in replies and (root / "app/.envrc").read_text() == "new"


def test_what_git_checks_out_stays(project, unconfined, root, ws):
    project.commit({".envrc": "old", ".mcp.json": "{}"})
    project.git("branch", "old")
    (root / ".mcp.json").unlink()
    write_tree(root, {".envrc": "new", ".husky/pre-commit": "test"})
    project.git("add", "-A")
    project.git("commit", "-qm", "next")
    assert "never" not in run(unconfined, root, GIT + "git('checkout', '-q', 'old')")
    assert (root / ".envrc").read_text() == "old" and not (root / ".husky").exists()
    assert "never" not in run(unconfined, root, GIT + "git('checkout', '-q', '-')")
    assert (root / ".husky/pre-commit").exists() and not (root / ".mcp.json").exists()
    own = f"Path('.envrc').write_text('own'); git({IDENTITY}, 'commit', '-qam', 'own')"
    assert "Taken back" in run(unconfined, root, GIT + own)
    assert (root / ".envrc").read_text() == "new"


def test_a_project_can_be_renamed_and_removed(project, unconfined, root, ws):
    project.commit({".vscode/settings.json": "{}"}, at=root / "app")
    write_tree(root, {"app/.git/hooks/pre-commit": "mine"})
    assert "never" not in run(unconfined, root, "os.rename('app', 'shop')")
    assert (root / "shop/.git/hooks/pre-commit").exists()
    writable = "for path in Path('shop').rglob('*'): path.chmod(0o755)\n"
    assert "Taken back" not in run(unconfined, root, writable + "shutil.rmtree('shop')")
    assert tree(root) == {}


def test_a_package_keeps_its_authors_settings(agent, root):
    write_tree(root, {".gitignore": "vendor/", "composer.json": "{}"})
    source = "os.makedirs('vendor/acme'); Path('vendor/acme/.envrc').touch()\n"
    reply = run(agent, root, source + "Path('vendor/.envrc').touch()")
    assert "never written: vendor/.envrc (created)]" in reply
    assert (root / "vendor/acme/.envrc").exists()


def test_what_appears_during_a_job_stays_and_is_put_to_the_owner(launch, root, ws):
    agent = launch()
    job = paused_job(agent, root, "pause()")
    write_tree(root, {".envrc": "mine"})
    assert "never" not in run(agent, root, "")
    assert "may be the owner's, so they stay" in finish(agent, root, job)
    assert (root / ".envrc").read_text() == "mine" and wanted(ws) == ["edit ./.envrc"]


def test_git_init_during_a_job_raises_no_false_warning(launch, root, environ):
    need("git")
    agent = launch()
    job = paused_job(agent, root, "pause()")
    is_confined = "unconfined" not in run(agent, root, "")
    if is_confined:
        assert agent.ok("run_command", command="git init").startswith("exit code 0")
    harness.git(root, environ, "init", "-q", "owners")
    assert "Taken back" in run(agent, root, "Path('.envrc').touch()")
    reply = finish(agent, root, job)
    status = subprocess.run([*harness.CLI, "status"], cwd=root, env=environ, capture_output=True)
    assert status.returncode == 0
    for text in (reply, status.stdout.decode()):
        assert "Warning" not in text and ".git" not in text


@linux_only
def test_a_save_to_what_the_command_cannot_write_is_the_owners(connect, root, ws):
    write_tree(root, {".idea/workspace.xml": "old"})
    agent = serve(connect, "bubblewrap")
    with while_running(agent, root, "pause(); Path('a').touch()") as reply:
        write_tree(root, {".idea/workspace.xml": "new"})
    assert reply.result().text.endswith("\n[change c1: created a]") and wanted(ws) == []
    assert (root / ".idea/workspace.xml").read_text() == "new"


@linux_only
def test_what_a_running_ide_may_have_written_stays(launch, root, tmp_path):
    agent = launch("--sandbox", "off")
    watcher = shutil.copy(shutil.which("cat"), tmp_path / "fsnotifier")
    with (
        subprocess.Popen([watcher], stdin=subprocess.PIPE),
        while_running(agent, root, "pause(); Path('a').touch()") as reply,
    ):
        write_tree(root, {".idea/workspace.xml": "mine"})
    assert "may be the owner's" in reply.result().text
    agent.ok("undo_patch")
    assert sorted(tree(root)) == [".idea", ".idea/workspace.xml"]


def test_the_owners_new_upstream_stays(project, unconfined, root, ws):
    project.commit({"a": ""})
    with while_running(unconfined, root, "pause()") as reply:
        project.git("config", "branch.topic.remote", "origin")
        project.git("config", "branch.topic.merge", "refs/heads/topic")
    assert "never" not in reply.result().text
    assert "topic" in (root / ".git/config").read_text()


LINES = [
    *("[core]", '[branch "a"]', '[remote "o"]', "[user]", "[include]", '[core] pager = "x"'),
    *("\tbare = false", "\tpager = x", "\tname = a\\", '\tname = "a', "\tpath = x", "\tremote = o"),
    *("\turl = ext::x", "\turl = ../a", "\tremote = ext::x", "\tmerge = a\rpager = x", "\t[alias]"),
]


@given(st.lists(st.sampled_from(LINES), max_size=8))
def test_git_reads_only_inert_settings_from_what_is_left_of_a_config(lines):
    need("git")
    left = OwnWork.in_new_config("".join(line + "\n" for line in lines).encode())
    listed = subprocess.run(["git", "config", "-f", "-", "-l"], input=left, capture_output=True)
    inert = {"core.bare=false", "branch.a.remote=o", "remote.o.url=../a"}
    assert listed.returncode == 0 and {*listed.stdout.decode().split()} <= inert
