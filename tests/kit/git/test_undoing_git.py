"""Undo takes back what the model's git did to branches, stashes and the index, and no more."""

import random
import re
import shutil
import threading

import pytest

from coding_kit.base.errors import Refusal
from coding_kit.git import GoingBack, Witness
from coding_kit.undo import UndoRequest
from tests import harness
from tests.command_support import change_in
from tests.harness import need, open_parts, write_tree
from tests.kit.git.test_everyday_git import files_of, other_branch, start, state, unreachable
from tests.wine import wine_cannot_show

ALL = UndoRequest(unreviewed=True, by_owner=True)


def everything(project, at=None):
    at = at or project.root
    folder = at / project.git("rev-parse", "--git-dir", at=at).strip()
    pattern = "MERGE_(HEAD|MSG)|BISECT_.*|(CHERRY_PICK|REVERT)_HEAD|rebase-.*|sequencer"
    busy = sorted(path.name for path in folder.iterdir() if re.fullmatch(pattern, path.name))
    stashes = project.git("stash", "list", "--format=%H %gs", at=at)
    marks = project.git("for-each-ref", "refs/bisect", at=at)
    return *state(project, at), (folder / "HEAD").read_text(), busy, stashes, marks


@pytest.fixture
def owner(project):
    """`owner(request)` undoes it as the owner's command does."""

    def take_back(request=ALL, workspace=project.root, **changes):
        parts = open_parts(workspace, project.environ)
        try:
            if changes:
                request = UndoRequest(changes=[parts.journal.find(changes["id"])], by_owner=True)
            return parts.history.take_back(request), parts.journal.find().id
        finally:
            parts.journal.close()

    return take_back


def with_remote(project, tmp_path):
    project.git("init", "-q", "--bare", str(tmp_path / "remote"))
    project.git("remote", "add", "origin", str(tmp_path / "remote"))
    project.git("push", "-qu", "origin", "main")


def test_a_commit_has_an_id_and_is_undone_and_brought_back(project, root):
    start(project, {"a.txt": "one\n"})
    write_tree(root, {"a.txt": "two\n"})
    shell, before = project.serve_git(), everything(project)
    assert change_in(shell.passes("git commit -am second")) == "c1"
    after = everything(project)
    shell.agent.ok("undo_patch")
    assert (everything(project), unreachable(project)) == (before, [])
    shell.agent.ok("undo_patch", change="c2")
    assert (everything(project), project.git("for-each-ref", "refs/kept")) == (after, "")


@pytest.mark.parametrize(
    ("owners_step", "why"),
    [
        (["push", "-q"], "pushed"),
        (["commit", "--allow-empty", "-qm", "mine"], "moved"),
        (["bisect", "start"], "busy"),
    ],
)
def test_a_commit_stays_with_the_reason(project, tmp_path, owners_step, why):
    start(project, {"a.txt": ""})
    with_remote(project, tmp_path)
    shell = project.serve_git()
    shell.agent.ok("write_file", path="b.txt", content="b")
    shell.passes("git add -A", then=["git commit -m model"])
    project.git(*owners_step)
    before = everything(project)
    assert f"undo_git.{why}" in shell.agent.refused("undo_patch").kinds
    assert "undo_git.stays" in shell.agent.refused("undo_patch", change="c2").kinds
    assert everything(project) == before


def test_the_owners_staged_work_survives_before_since_and_a_gc(project, root, owner):
    start(project, {"a.txt": "one\n", "b.txt": "one\n"})
    write_tree(root, {"a.txt": "staged\n", "intended": "i"})
    project.git("add", "a.txt")
    project.git("add", "-N", "intended")
    write_tree(root, {"a.txt": "unstaged\n"})
    shell = project.serve_git()
    shell.passes("git add -A", then=["git commit --amend -m model"])
    write_tree(root, {"b.txt": "since\n"})
    project.git("add", "b.txt")
    project.git("reflog", "expire", "--expire=now", "--all")
    project.git("gc", "-q", "--prune=now")
    owner()
    assert project.git("status", "--porcelain") == "MM a.txt\nM  b.txt\n A intended\n"
    assert project.git("show", ":a.txt") == "staged\n"
    assert project.git("log", "--format=%s") == "start\n"


@pytest.mark.parametrize("backend", ["bubblewrap", "off"])
def test_a_first_commit_without_its_packages_is_undone(project, root, owner, backend):
    project.git("init", "-qb", "main")
    files = {"a.py": "", ".venv/pyvenv.cfg": "", ".venv/lib/x.py": "", "__pycache__/a.pyc": ""}
    write_tree(root, files | {"web/package.json": "{}", "web/node_modules/m/i.js": ""})
    shell, before = project.serve(backend), everything(project)
    assert "caches: .venv/, __pycache__/, web/node_modules/." in shell.passes("git add -A")
    shell.passes("git add .", then=["git commit -m first", "git commit --amend --no-edit"])
    assert project.git("ls-files").split() == ["a.py", "web/package.json"]
    shell.passes("git add . web/node_modules")
    assert project.git("diff", "--cached", "--name-only") == "web/node_modules/m/i.js\n"
    shell.passes("git add .venv", then=["git commit -m oops"])
    owner()
    assert everything(project) == before
    shell.passes("git add -A")
    assert project.git("ls-files").split() == ["a.py", "web/package.json"]


def test_a_pushed_commit_is_not_amended(project, tmp_path):
    start(project, {"a.txt": ""})
    with_remote(project, tmp_path)
    command = "git commit --amend -m new"
    project.serve("bubblewrap").agent.refused_as(
        "git_run.amends_pushed", "run_command", command=command
    )
    project.serve("bubblewrap", config="[commands]\ngit = ['commit --amend']").passes(command)


@wine_cannot_show("a bisect, for which its git lacks sh")
def test_a_bisect_finds_its_commit_and_is_ended_or_undone(project, root, owner):
    start(project, {"n": "0", ".envrc": "old"})
    for number in range(1, 9):
        project.commit({"n": str(number)} | ({".envrc": "new"} if number == 2 else {}))
    shell, before = project.serve_git(), everything(project)
    refused = shell.agent.refused_as
    refused("git_run.would_write", "run_command", command="git bisect start HEAD~6 HEAD~8")
    reply = shell.passes("git bisect start", then=["git bisect bad", "git bisect good HEAD~6"])
    shell.passes("git bisect skip")
    for _ in range(6):
        if not re.search("is the first .?bad.? commit", reply):
            reply = shell.run(f"git bisect {'bad' if (root / 'n').read_text() == '8' else 'good'}")
    assert "bisect/" not in reply
    assert project.git("rev-parse", "main") == project.git("rev-parse", "bisect/bad")
    shell.agent.ok("inspect_git", command="bisect log")
    refused("git_arguments.bisect_starts_a_program", "run_command", command="git bisect run ls")
    refused("git_arguments.instead_of_ending", "run_command", command="git bisect reset")
    during = everything(project)
    _, undo = owner()
    assert everything(project) == before
    owner(id=undo)
    assert everything(project) == during
    shell.passes("git bisect end")
    assert everything(project) == before


@pytest.mark.parametrize("command", ["git commit --allow-empty -m model", "git tag v1", "make"])
def test_the_owners_commit_during_a_command_is_not_the_models(project, monkeypatch, owner, command):
    need(command.split()[0])
    start(project, {"Makefile": "all:\n"})
    end = Witness.end

    def after_the_owners_commit(*arguments):
        project.git("commit", "--allow-empty", "-qm", "mine")
        return end(*arguments)

    monkeypatch.setattr(Witness, "end", after_the_owners_commit)
    shell = project.serve("off", config="[commands]\ngit = true\nmake = true")
    shell.agent.ok("write_file", path="b.txt", content="b")
    shell.passes(command)
    owner()
    assert project.git("log", "-1", "--format=%s") == "mine\n"


@pytest.mark.parametrize("refs", ["files", "reftable"])
def test_the_owners_switch_during_a_command_is_not_the_models(project, monkeypatch, owner, refs):
    project.git("config", "--global", "init.defaultRefFormat", refs)
    start(project, {"a.txt": ""})
    if refs == "reftable" and not (project.root / ".git/reftable").exists():
        pytest.skip("this git has no reftable")
    shell, end = project.serve_git(), Witness.end
    shell.passes("git commit --allow-empty -m first")
    shell.agent.ok("undo_patch")
    shell.agent.ok("write_file", path="b.txt", content="b")

    def after_the_owners_switch(*arguments):
        project.git("switch", "-qc", "mine")
        return end(*arguments)

    monkeypatch.setattr(Witness, "end", after_the_owners_switch)
    shell.passes("git commit --allow-empty -m second")
    owner()
    assert project.git("log", "--format=%s%d") == "second (HEAD -> mine, main)\nstart\n"


def test_a_renamed_or_deleted_branch_gets_its_settings_back(project, owner):
    start(project, {"a.txt": ""})
    project.git("branch", "old")
    project.git("config", "branch.main.pushRemote", "fork")
    project.git("config", "branch.main.mergeOptions", "--no-ff")
    project.git("config", "branch.old.description", "two\nlines")
    settings = sorted(project.git("config", "--local", "-lz").split("\0"))
    project.serve_git().passes("git branch -m trunk", then=["git branch -d old"])
    owner()
    assert sorted(project.git("config", "--local", "-lz").split("\0")) == settings


@pytest.mark.parametrize("step", ["take", "carry_out", "_write_index"])
def test_an_undo_waits_for_an_editors_git_status(project, root, owner, monkeypatch, step):
    start(project, {"a.txt": "one\n"})
    write_tree(root, {"a.txt": "two\n"})
    before, lock, real = everything(project), root / ".git/index.lock", getattr(GoingBack, step)
    project.serve_git().passes("git commit -am model")

    def while_locked(*arguments, **options):
        lock.touch()
        threading.Timer(0.1, lock.unlink).start()
        return real(*arguments, **options)

    monkeypatch.setattr(GoingBack, step, while_locked)
    owner()
    assert everything(project) == before


def test_git_follows_an_undo_whose_process_died(project, root, owner, monkeypatch):
    start(project, {"a.txt": "one\n"})
    shell, before = project.serve_git(), everything(project)
    shell.agent.ok("write_file", path="b.txt", content="b")
    shell.passes("git switch -c fix", then=["git add -A", "git commit -m model"])

    def die(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(GoingBack, "_write_index", die)
        owner()
    assert everything(project) != before
    shell.agent.ok("read_file", path="a.txt")
    assert (everything(project), unreachable(project)) == (before, [])


def test_an_undo_starts_no_program_and_follows_no_link(project, root, tmp_path, owner):
    start(project, {"a.txt": "one\n", ".gitattributes": "* filter=f diff=f\n"})
    write_tree(root, {"a.txt": "two\n", "new": ""})
    project.git("add", "-N", "new")
    shell = project.serve("bubblewrap")
    shell.passes("git commit -am model", then=["git tag v1"])
    write_tree(root, {"a.txt": "three\n"})
    shell.passes("git stash")
    program = tmp_path / "program"
    program.write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    program.chmod(0o755)
    for hook in ("reference-transaction", "post-index-change", "post-checkout"):
        shutil.copy(program, root / ".git/hooks" / hook)
    for key in ("core.fsmonitor", "filter.f.clean", "filter.f.process", "diff.f.textconv"):
        project.git("config", key, str(program))
    (root / ".git/logs").rename(tmp_path / "logs")
    (root / ".git/logs").symlink_to(tmp_path / "logs")
    logs = files_of(tmp_path / "logs")
    assert "undo_git.linked" in shell.agent.refused("undo_patch", change="c2").kinds
    assert files_of(tmp_path / "logs") == logs
    (root / ".git/logs").unlink()
    (tmp_path / "logs").rename(root / ".git/logs")
    owner()
    assert not (tmp_path / "ran").exists()
    assert project.git("log", "--format=%s%d") == "start (HEAD -> main)\n"


def test_a_branch_that_another_worktree_has_stays(project, tmp_path, owner):
    start(project, {"a.txt": ""})
    project.serve_git().passes("git branch fix")
    project.git("worktree", "add", "-q", str(tmp_path / "linked"), "fix")
    with pytest.raises(Refusal, match="another worktree"):
        owner()


STEPS = """add -A; add -A; add a.txt; add -N .; commit -m x; commit -am y; commit -am z;
    commit --amend -m better; switch -c b{n}; switch other; switch main; switch --detach; tag t{n};
    tag -a a{n} -m a; branch -d spare; branch -m r{n}; stash; stash -u; stash pop; stash pop 1;
    merge other; merge --abort; rebase other; rebase --continue; cherry-pick other;
    revert --no-edit HEAD; restore --staged .; mv b.txt m{n}; bisect start HEAD first; bisect end"""


@pytest.mark.parametrize("seed", harness.seeds(6))
def test_any_work_is_undone_and_brought_back(project, root, tmp_path, owner, seed):
    layout, rng = ("plain", "worktree", "subfolder")[seed % 3], random.Random(seed)
    inner = "app" if layout == "subfolder" else "."
    start(project, {f"{inner}/a.txt": "a\n", f"{inner}/b.txt": "b\n", "top.txt": ""})
    project.git("tag", "first")
    with_remote(project, tmp_path)
    project.git("branch", "--track", "spare", "origin/main")
    other_branch(project, {f"{inner}/a.txt": "other\n"})
    project.commit({f"{inner}/a.txt": "unpushed\n"})
    top = root
    if layout == "worktree":
        project.git("switch", "-q", "--detach")
        project.git("worktree", "add", "-q", str(top := tmp_path / "linked"), "main")
    for name in ("older", "newer"):
        write_tree(top / inner, {name: name})
        project.git("stash", "-qu", at=top)
    if rng.random() < 0.5:
        write_tree(top / inner, {"staged": "staged\n"})
        project.git("add", "-A", at=top)
        write_tree(top / inner, {"staged": "and changed\n"})
    shell, before = project.serve_git(workspace=top / inner), everything(project, top)
    settings, done = sorted(project.git("config", "--local", "-l").split()), []
    shell.passes("git tag begun")
    for n in range(14):
        if rng.random() < 0.4:
            path = rng.choice(["a.txt", "b.txt", "c.txt"])
            shell.agent.call("read_file", path=path)
            shell.agent.ok("write_file", path=path, content=f"{n}\n", mode="append")
        done.append(rng.choice(STEPS.split(";")).strip().format(n=n))
        shell.agent.call("run_command", command=f"git {done[-1]}")
        if rng.random() < 0.15:
            done.append("undo")
            shell.agent.call("undo_patch")
    after = everything(project, top)
    said, undo = owner(workspace=top / inner)
    assert everything(project, top) == before, (done, str(said))
    assert sorted(project.git("config", "--local", "-l").split()) == settings
    said, _ = owner(workspace=top / inner, id=undo)
    assert everything(project, top) == after, (done, str(said))


@wine_cannot_show("a bisect, for which its git lacks sh")
def test_a_bisect_works_in_a_subfolder(project, root):
    for number in range(5):
        project.commit({"top.txt": "top", "app/n": str(number)})
    shell, before = project.serve_git(workspace=root / "app"), everything(project)
    shell.passes("git bisect start HEAD HEAD~4")
    assert (root / "app/n").read_text() == "2"
    shell.passes("git bisect good", then=["git bisect end"])
    assert everything(project) == before


@pytest.mark.parametrize("by_task", [False, True])
@pytest.mark.parametrize("command", ["switch other", "merge --no-edit other", "rebase other"])
def test_what_git_checked_out_stays_with_its_part(project, root, owner, command, by_task):
    start(project, {"a.txt": "one\n", "own.txt": "one\n", "old/gone.txt": "old\n"})
    project.git("switch", "-qc", "other")
    project.git("rm", "-qr", "old")
    project.commit({"a.txt": "other\n", "new/b.txt": "b\n"})
    project.git("switch", "-q", "main")
    project.commit({"main.txt": "main\n"})
    shell = project.serve_git()
    shell.passes(f"git {command}")
    project.git("commit", "--allow-empty", "-qm", "mine")
    before = everything(project)
    for name in ("own.txt", "a.txt"):
        shell.agent.ok("read_file", path=name)
        shell.agent.ok("write_file", path=name, content="model\n", mode="append")
    parts = open_parts(root, project.environ)
    request = UndoRequest(task=parts.tasks.find("t1"), by_owner=True) if by_task else ALL
    effect = parts.history.preview(request).effect
    parts.journal.close()
    assert [file.name for file in effect.files] == ["a.txt", "own.txt"]
    assert effect.notices[-1][1].detail.kind == "undo_git.files_stay"
    assert str(effect.notices[-1][1].detail) in str(owner(request)[0])
    assert everything(project) == before
    with pytest.raises(Refusal):
        owner(request)
    assert "undo_git.files_stay" in shell.agent.refused("undo_patch", change="c1").kinds
    assert everything(project) == before


def test_a_switch_is_not_redone_in_the_files_alone(project):
    start(project, {"a.txt": "one\n"})
    other_branch(project, {"a.txt": "other\n"})
    shell = project.serve_git()
    shell.passes("git switch other")
    shell.agent.ok("undo_patch")
    project.git("commit", "--allow-empty", "-qm", "mine")
    before = everything(project)
    assert "undo_git.files_stay" in shell.agent.refused("undo_patch", change="c2").kinds
    assert everything(project) == before


@pytest.mark.parametrize("command", ["merge", "rebase"])
def test_a_conflict_that_the_owner_concluded_stays(project, owner, command):
    start(project, {"a.txt": "one\n"})
    other_branch(project, {"a.txt": "other\n", "b.txt": "b\n"})
    project.commit({"a.txt": "main\n"})
    shell = project.serve_git()
    shell.run(f"git {command} other")
    shell.agent.ok("read_file", path="a.txt")
    shell.agent.ok("write_file", path="a.txt", content="both\n")
    project.git("add", "a.txt")
    project.git("-c", "core.editor=:", command, "--continue")
    before = everything(project)
    shell.agent.ok("write_file", path="own.txt", content="model\n")
    owner()
    assert everything(project) == before


def test_work_on_the_branch_that_was_left_is_not_undone_in_another(project, root, owner):
    start(project, {"a.txt": "one\n", "b.txt": "one\n"})
    other_branch(project, {"a.txt": "other\n", "b.txt": "other\n"})
    write_tree(root, {"b.txt": "the owner's\n"})
    shell, main = project.serve_git(), project.git("rev-parse", "main")
    shell.agent.ok("read_file", path="a.txt")
    shell.agent.ok("write_file", path="a.txt", content="model\n")
    shell.passes("git commit -m model a.txt", then=["git stash", "git switch other"])
    project.git("commit", "--allow-empty", "-qm", "mine")
    owner()
    assert (project.git("status", "--porcelain"), project.git("rev-parse", "main")) == ("", main)
    assert project.git("show", "stash:b.txt") == "the owner's\n"


@pytest.mark.parametrize("tag", ["v1", "-a v1 -m first"])
@pytest.mark.parametrize("steps", [["push -q"], ["push -q --tags", "fetch -q --tags"], []])
def test_a_tag_stays_if_a_remote_is_known_to_have_it(project, tmp_path, owner, tag, steps):
    start(project, {"a.txt": ""})
    with_remote(project, tmp_path)
    shell = project.serve_git()
    shell.agent.ok("write_file", path="b.txt", content="b")
    shell.passes("git add -A", then=["git commit -m model", f"git tag {tag}"])
    for step in steps:
        project.git(*step.split())
    owner()
    assert project.git("tag") == ("v1\n" if steps else "")
    assert not (project.root / "b.txt").exists()


@pytest.mark.parametrize("autocrlf", ["true", "input"])
@pytest.mark.parametrize("endings", [(b"\n", b"\r\n"), (b"\r\n", b"\n")])
def test_undone_line_endings_leave_a_clean_status(project, root, owner, autocrlf, endings):
    project.git("config", "--global", "core.autocrlf", autocrlf)
    (root / "a.txt").write_bytes(b"one" + endings[0])
    start(project, {"b.txt": "", "to.py": f"open('a.txt', 'wb').write({b'one' + endings[1]})"})
    project.git("add", "-A")
    project.git("commit", "--allow-empty", "-qm", "all")
    shell = project.serve_git()
    shell.passes("python3 to.py", then=["git commit --allow-empty -am endings"])
    owner()
    assert (root / "a.txt").read_bytes() == b"one" + endings[0]
    assert project.git("status", "--porcelain") == ""


def test_popped_stashes_share_one_ref_and_outlast_a_gc(project, root, owner):
    start(project, {"a.txt": "one\n"})
    write_tree(root, {"a.txt": "the owner's\n"})
    project.git("stash", "-q")
    shell, before = project.serve_git(), everything(project)
    shell.passes("git stash pop")
    for name in ("b", "c"):
        shell.agent.ok("write_file", path=name, content=name)
        shell.passes("git stash -u", then=["git stash pop"])
    assert project.git("for-each-ref", "--format=%(refname)", "refs/kept") == "refs/kept/popped\n"
    assert unreachable(project) == []
    project.git("reflog", "expire", "--expire=now", "--all")
    project.git("gc", "-q", "--prune=now")
    project.git("fsck", "--strict")
    owner()
    assert everything(project) == before
