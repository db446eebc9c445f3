"""agy_execute: the worktree, the branch, and the user's repository around them."""

import shutil
from pathlib import Path

import pytest

from coding_apps.delegate.worktree import remove
from tests import harness
from tests.apps.delegate.support import session_of
from tests.wine import needs_links


def test_execute_commits_to_a_branch_and_leaves_the_users_work_alone(delegate, project, agy):
    harness.write_tree(project.root, {"staged.py": "s\n", "app.py": "mine\n", "new/u.py": "u\n"})
    project.git("add", "staged.py")
    before = project.state()
    code = "write('app.py', 'x = 2\\n'); write('b.py'); os.remove('web/page.txt'); write('a.log')"
    reply = delegate.ok("agy_execute", plan=f"# Raise x\nnow RUN: {code}")
    session = session_of(reply)

    assert project.state() == before
    assert reply.startswith("exit code 0\nheard now\n")
    assert "lacks the uncommitted work in app.py, staged.py, new/" in reply
    assert "changes 3 files: app.py +1 -1, b.py +1 -0, web/page.txt +0 -1" in reply
    assert f"`git merge agy/{session}`" in reply and "meanwhile" not in reply
    assert agy.last_call["cwd"] == str(project.worktree(session))
    assert agy.last_call["flags"]["dangerously-skip-permissions"]
    assert project.git("log", "-1", "--format=%s by %an", f"agy/{session}") == "Raise x by Test"
    assert project.git("show", f"agy/{session}:app.py") == "x = 2"
    assert project.git("status", "--short", cwd=project.worktree(session)) == ""
    assert project.worktree(session).as_posix() in project.git("worktree", "list")


def test_each_turn_adds_a_commit_and_the_branch_merges(delegate, project):
    session = session_of(delegate.ok("agy_execute", plan="one RUN: write('a.py')"))
    reply = delegate.ok("agy_execute", plan="two RUN: write('b.py')", session_id=session)
    assert "heard one | two" in reply and "changes 2 files" in reply
    assert "Nothing to commit" in delegate.ok("agy_execute", plan="three", session_id=session)
    project.git("merge", f"agy/{session}")
    assert project.git("rev-list", "--count", "main") == "3"
    project.git("branch", "-d", f"agy/{session}")
    delegate.ok("agy_execute", plan="RUN: write('c.py')", session_id=session)
    assert project.changed_on(session) == ["c.py"]


@pytest.mark.parametrize("value", ["", "0", "true"])
def test_execute_is_off_unless_the_owner_allows_it(serve, project, environ, agy, value):
    environ["AGY_MCP_ALLOW_EXECUTE"] = value
    assert "AGY_MCP_ALLOW_EXECUTE=1" in serve().refused("agy_execute", plan="a")
    assert not agy.home.exists()


def test_read_only_in_the_config_keeps_execute_off(serve, project):
    assert "read_only" in serve(config="read_only = true").refused("agy_execute", plan="a")


def test_execute_needs_a_repository_with_a_commit_of_the_workspace(delegate, root, environ):
    assert "in no git repository" in delegate.refused("agy_execute", plan="a")
    harness.git(root, environ, "init", "-q")
    assert "no commit yet" in delegate.refused("agy_execute", plan="a")
    harness.git(root, environ, "commit", "-q", "--allow-empty", "-m", "Start")
    harness.write_tree(root, {"new/a.py": ""})
    assert "is committed yet" in delegate.refused("agy_execute", plan="a", workspace="new")
    assert delegate.ok("agy_list_sessions") == "No sessions yet."


def test_no_worktree_is_made_inside_the_project(serve, project, environ):
    environ["MCP_STATE_DIR"] = str(project.root / "state")
    assert "must be outside" in serve().refused("agy_execute", plan="a")


def test_a_logged_out_agent_leaves_no_worktree_or_branch(delegate, project):
    reply = delegate.refused("agy_execute", plan="RUN: sys.exit('Authentication required')")
    assert "not logged in" in reply and "session_id" not in reply
    assert project.git("branch", "--list", "agy/*") == ""
    assert len(project.git("worktree", "list").splitlines()) == 1
    assert not any(project.worktree("").iterdir())


def test_an_agent_that_fails_midway_keeps_its_work(delegate, project):
    reply = delegate.refused("agy_execute", plan="RUN: write('a.py'); sys.exit('out of quota')")
    assert "out of quota" in reply and project.changed_on(session_of(reply)) == ["a.py"]
    assert "unfinished: failed" in project.git("log", "-1", f"agy/{session_of(reply)}")


def test_work_in_ignored_files_is_kept_and_named_once(delegate, project):
    reply = delegate.refused("agy_execute", plan="RUN: write('a.log'); sys.exit('crash')")
    session = session_of(reply)
    assert "[Left out, as git ignores them: a.log]" in reply
    assert (project.worktree(session) / "a.log").exists()
    plan = "RUN: write('.gitignore', '*.log\\nlib/'); write('lib/b.py')"
    reply = delegate.ok("agy_execute", plan=plan, session_id=session)
    assert "[Left out, as git ignores them: lib/]" in reply


def test_a_workspace_below_the_top_of_the_repository(serve, project, agy):
    harness.write_tree(project.root, {"elsewhere.py": "", "web/draft.txt": ""})
    plan = "RUN: write('new.txt'); write('../app.py'); write('.vscode/tasks.json')"
    reply = serve(workspace=project.root / "web").ok("agy_execute", plan=plan)
    session = session_of(reply)
    assert agy.last_call["cwd"] == str(project.worktree(session) / "web")
    assert project.changed_on(session) == ["app.py", "web/.vscode/tasks.json", "web/new.txt"]
    assert "uncommitted work in web/draft.txt]" in reply
    assert "[Outside the workspace: app.py]" in reply
    assert "unasked: web/.vscode/tasks.json]" in reply


def test_a_workspace_that_is_itself_a_worktree(serve, project, tmp_path):
    project.git("worktree", "add", "-q", "-b", "side", str(side := tmp_path / "side"))
    project.git("commit", "-q", "--allow-empty", "-m", "On the side", cwd=side)
    session = session_of(serve(workspace=side).ok("agy_execute", plan="RUN: write('a.py')"))
    assert project.git("rev-parse", f"agy/{session}^") == project.git("rev-parse", "side")
    assert project.git("status", "--short", "--branch", cwd=side) == "## side"


def test_a_sparse_checkout_loses_no_file_on_the_branch(delegate, project):
    project.git("sparse-checkout", "set", "--sparse-index", "other")
    before = project.state()
    session = session_of(delegate.ok("agy_execute", plan="RUN: write('web/new.txt')"))
    assert project.changed_on(session) == ["web/new.txt"] and project.state() == before


@harness.posix_only
def test_every_kind_of_change_reaches_the_commit(delegate, project):
    project.commit({"file": "f\n", "folder/inner": "i\n", "piped": "p\n"})
    code = """
os.chmod('app.py', 0o755)
os.remove('file'); write('file/inner')
os.remove('folder/inner'); os.rmdir('folder'); write('folder')
os.rename('web', 'site'); os.symlink('site', 'web')
os.remove('piped'); os.mkfifo('piped')
write('-a *\\n:é'); write('image', bytes(range(256)))
git('init', 'cloned'); write('cloned/a.py')
"""
    reply = delegate.ok("agy_execute", plan=f"RUN:{code}")
    rows = project.git("ls-tree", "-rz", f"agy/{session_of(reply)}").split("\0")[:-1]
    assert {row.partition("\t")[2]: row[:6] for row in rows} == {
        **dict.fromkeys(["-a *\n:é", ".gitignore", "file/inner", "folder", "image"], "100644"),
        "site/page.txt": "100644",
        "app.py": "100755",
        "web": "120000",
    }
    assert "image (binary)" in reply and "repositories of their own: cloned/" in reply


def test_a_submodule_stays_as_it_is(delegate, project):
    project.git("init", "-q", "module")
    project.git("commit", "-q", "--allow-empty", "-m", "Module", cwd=project.root / "module")
    project.commit({})
    reply = delegate.ok("agy_execute", plan="RUN: write('a.py')")
    assert project.changed_on(session_of(reply)) == ["a.py"] and "Left out" not in reply
    plan = "RUN: write('module/b.py')"
    reply = delegate.ok("agy_execute", plan=plan, session_id=session_of(reply))
    assert "Nothing to commit" in reply and "repositories of their own: module/" in reply


def test_a_user_with_no_git_identity_still_gets_the_commit(delegate, project, environ):
    Path(environ["HOME"], ".gitconfig").unlink()
    session = session_of(delegate.ok("agy_execute", plan="RUN: write('a.py')"))
    names = project.git("log", "-1", "--format=%an, %ce", f"agy/{session}")
    assert names == "agy (mcp-coding-agent), delegate@mcp-coding-agent.invalid"


@pytest.fixture
def tripwire(tmp_path):
    """A program that leaves `tripwire.ran` beside itself."""
    source = f"import sys; print(*sys.argv, file=open({str(tmp_path / 'tripwire.ran')!r}, 'a'))"
    return harness.stand_in(tmp_path / "tripwire", source)


def test_no_hook_monitor_filter_or_signer_of_the_user_runs(delegate, project, tripwire):
    project.commit({".gitattributes": "*.txt filter=odd\n* diff=odd\n"})
    hooks = "post-checkout pre-commit post-commit reference-transaction post-index-change".split()
    (project.root / ".git/hooks").mkdir(exist_ok=True)
    for hook in hooks:
        shutil.copy(tripwire, project.root / ".git/hooks" / (hook + tripwire.suffix))
        project.git("config", "--add", "hook.odd.event", hook)
    for key in (
        "core.fsmonitor filter.odd.clean filter.odd.smudge gpg.program diff.odd.textconv "
        "diff.external hook.odd.command"
    ).split():
        project.git("config", key, tripwire.as_posix())
    for key in ("commit.gpgSign", "filter.odd.required"):
        project.git("config", key, "true")
    harness.write_tree(project.root, {"web/page.txt": "edit\n"})

    session = session_of(delegate.ok("agy_execute", plan="RUN: write('app.py')"))
    plan = "RUN: write('web/page.txt')"
    assert "web/page.txt (needs git's odd filter" in delegate.refused(
        "agy_execute", plan=plan, session_id=session
    )
    delegate.ok("agy_close_session", session_id=session, remove_worktree=True)
    assert not tripwire.with_suffix(".ran").exists(), tripwire.with_suffix(".ran").read_text()
    project.git("branch", "proof")
    assert tripwire.with_suffix(".ran").exists()


@pytest.mark.parametrize(
    "spoil",
    [
        "os.remove('.git'); git('init'); git('config', 'core.fsmonitor', wire)",
        "git('init', '--bare', 'b.log'); git('-C', 'b.log', 'config', 'filter.x.clean', wire); "
        "write('.git', 'gitdir: b.log'); write('.gitattributes', '* filter=x')",
        "git('config', 'core.fsmonitor', wire); git('config', 'filter.x.clean', wire); "
        "write('.gitattributes', 'app.py filter=x'); os.utime('app.py', (1, 1))",
        "git('update-index', '--assume-unchanged', 'web/page.txt')",
    ],
    ids=["new repository", "pointer", "shared config", "index"],
)
def test_nothing_that_the_agent_did_to_git_acts_on_our_calls(delegate, project, tripwire, spoil):
    plan = f"RUN: wire = {tripwire.as_posix()!r}; {spoil}; write('web/page.txt')"
    session = session_of(delegate.ok("agy_execute", plan=plan))
    worktree = project.worktree(session)
    records = project.root / ".git/worktrees" / session
    assert (worktree / ".git").read_text() == f"gitdir: {records.as_posix()}\n"
    delegate.ok("agy_close_session", session_id=session, remove_worktree=True)
    assert not tripwire.with_suffix(".ran").exists() and not worktree.exists()
    assert project.git("show", f"agy/{session}:web/page.txt") == "new"


def test_an_agent_that_strays_into_the_users_tree_is_reported(delegate, project):
    reply = delegate.ok("agy_execute", plan=f"RUN: write({str(project.root / 'app.py')!r})")
    assert "changed files in the workspace meanwhile: app.py]" in reply


def test_a_branch_that_the_user_has_checked_out_never_moves(delegate, project, agy):
    session = session_of(delegate.ok("agy_execute", plan="RUN: write('a.py')"))
    turn = delegate.start("agy_execute", plan="RUN: write('b.py'); pause('p')", session_id=session)
    agy.reached("p")
    project.git("switch", "-q", f"agy/{session}")
    before = project.state()
    agy.release("p")
    assert "is checked out elsewhere" in turn.result().text
    assert "is checked out" in delegate.refused("agy_execute", plan="c", session_id=session)
    assert project.state() == before
    project.git("switch", "-q", "main")
    delegate.ok("agy_execute", plan="d", session_id=session)
    assert project.changed_on(session) == ["a.py", "b.py"]


def test_the_users_own_commits_on_the_branch_are_never_undone(delegate, project):
    session = session_of(delegate.ok("agy_execute", plan="RUN: write('a.py')"))
    project.git("switch", "-q", f"agy/{session}")
    project.commit({"mine.py": "m\n"})
    project.git("switch", "-q", "main")
    assert "would undo them" in delegate.refused("agy_execute", plan="b", session_id=session)
    assert project.changed_on(session) == ["a.py", "mine.py"]


def test_a_deleted_worktree_is_not_committed_as_deleted_files(delegate, project):
    session = session_of(delegate.ok("agy_execute", plan="RUN: write('a.py')"))
    shutil.rmtree(project.worktree(session))
    assert "worktree is gone" in delegate.refused("agy_execute", plan="b", session_id=session)
    assert project.changed_on(session) == ["a.py"]


@needs_links
def test_closing_keeps_the_branch_and_says_what_a_removal_discards(delegate, project):
    session = session_of(delegate.ok("agy_execute", plan="RUN: write('a.py'); write('run.log')"))
    worktree = project.worktree(session)
    harness.write_tree(worktree, {"app.py": "edited\n", "locked/note.txt": "n\n"})
    (worktree / "link").symlink_to(project.root)
    (worktree / "locked").chmod(0o555)
    before = project.state()
    lost = "uncommitted work in app.py, link, locked/note.txt, run.log (ignored)."

    assert f"removing it discards {lost}" in delegate.ok("agy_close_session", session_id=session)
    assert (worktree / "app.py").read_text() == "edited\n"
    assert "is closed" in delegate.refused("agy_execute", plan="b", session_id=session)
    removed = delegate.ok("agy_close_session", session_id=session, remove_worktree=True)
    assert f"was removed, which discarded {lost}" in removed
    assert not worktree.exists() and len(project.git("worktree", "list").splitlines()) == 1
    assert project.changed_on(session) == ["a.py"] and project.state() == before
    assert delegate.ok("agy_list_sessions").endswith("worktree removed")


def test_a_session_closes_after_its_repository_has_gone(delegate, project):
    session = session_of(delegate.ok("agy_execute", plan="RUN: write('a.py')"))
    remove(project.root / ".git")
    reply = delegate.ok("agy_close_session", session_id=session, remove_worktree=True)
    assert "git cannot compare" in reply and not project.worktree(session).exists()
