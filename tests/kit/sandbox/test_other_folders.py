"""`allow folder`: commands work in a second folder, confined, with their changes kept."""

import json
import subprocess
import sys

import pytest

from coding_kit import grants
from coding_kit.base import limits
from coding_kit.base.grant import READ_ONLY, Grant
from tests import harness
from tests.harness import linux_only, need, write_tree
from tests.kit.journal.support import finish, paused_job, run, sparse, tree
from tests.kit.sandbox.probes import confined, every_level, reads, writes

API = Grant("folder", "../api")


@pytest.fixture
def api(root):
    write_tree(root.parent / "api", {"a.txt": "canary", "data/b.txt": "canary"})
    return root.parent / "api"


@pytest.fixture
def ws(root, environ):
    return harness.open_workspace(root, environ)


@confined
def test_a_grant_opens_the_folder_to_the_next_command_and_no_further(project, backend, api, ws):
    write_tree(api.parent, {"third/a.txt": "canary"})
    attempts = {"read": reads("../api/a.txt"), "write": writes("../api/new")}
    attempts |= {"third": reads("../third/a.txt"), "own": writes("own")}
    shell = project.serve(backend)
    assert shell.succeeding(attempts) == {"own"}
    grants.grant(ws, Grant("folder", "../api", READ_ONLY))
    assert shell.succeeding(attempts) == {"own", "read"}
    assert f"allow folder {api}`" in shell.script("open('../api/a.txt', 'w')")
    grants.grant(ws, API)
    assert shell.succeeding(attempts) == {"own", "read", "write"}
    grants.withdraw(ws, API)
    assert shell.succeeding(attempts) == {"own"}


@linux_only
@pytest.mark.parametrize("directory", [".", "../api"])
def test_both_folders_are_guarded_wherever_the_command_runs(project, root, api, ws, directory):
    attempts = {}
    for folder in (root, api):
        project.commit({"a.txt": "canary"}, at=folder)
        project.git("config", "http.extraheader", "canary", at=folder)
        write_tree(folder, {"deep/.env": "canary", ".vscode/tasks.json": "{}"})
        sparse(folder / "big.bin", limits.SNAPSHOT_FILE_BYTES + 1)
        attempts |= {
            f"{folder.name} read {n}": reads(folder / n) for n in ("deep/.env", ".git/config")
        }
        for name in (".vscode/tasks.json", ".git/hooks/pre-commit", "big.bin", "new"):
            attempts[f"{folder.name} write {name}"] = writes(folder / name)
        attempts[f"{folder.name} move"] = f"os.rename('{folder}/deep', '{folder}/moved')"
    grants.grant(ws, API)
    shell = project.serve("bubblewrap")
    shell.root, inner = root / directory, shell.run
    shell.run = lambda command: inner(command, directory=directory)
    assert shell.succeeding(attempts) == {"project write new", "api write new"}


@confined
def test_a_command_in_a_read_only_folder_writes_only_the_project(project, backend, root, api, ws):
    grants.grant(ws, Grant("folder", "../api", READ_ONLY))
    write_tree(api, {"make.py": "open('../project/client.py', 'w'); open('here', 'w')"})
    reply = project.serve(backend).run("python3 make.py", directory="../api")
    assert "created client.py" in reply and "only to be read" in reply
    assert not (api / "here").exists()


def test_with_no_sandbox_only_git_looks_into_a_read_only_folder(project, api, ws):
    project.commit({"make.py": ""}, at=api)
    grants.grant(ws, Grant("folder", "../api", READ_ONLY))
    agent = project.serve("off").agent
    assert "start" in agent.ok("inspect_git", command="log", directory="../api")
    for command in ("python3 make.py", "git add ."):
        assert "allow folder" in agent.refused("run_command", command=command, directory="../api")


@every_level
def test_what_a_command_does_in_both_is_one_change(project, backend, root, api, ws):
    write_tree(root, {"own.txt": "old"})
    write_tree(api, {".gitignore": "data/\n"})
    agent = project.serve(backend).agent
    run(agent, root, "pass")
    grants.grant(ws, API)
    before = tree(root), tree(api)
    source = "shutil.rmtree('../api/data'); Path('../api/c').write_text('c'); os.remove('own.txt')"
    reply = run(agent, root, source)
    assert "change c1: created ../api/c; deleted ../api/data/b.txt, own.txt" in reply
    agent.ok("undo_patch")
    assert (tree(root), tree(api)) == before


def test_a_grant_that_comes_or_goes_during_a_job_is_no_change_of_the_job(agent, root, api, ws):
    job = paused_job(agent, root, "pause(); Path('made').touch()")
    grants.grant(ws, API)
    agent.ok("patch_file", path="../api/a.txt", search="canary", replace="patched")
    agent.ok("move_or_rename_file", source="../api/data", destination="data")
    run(agent, root, "pass")
    grants.withdraw(ws, API)
    run(agent, root, "pass")
    assert "change c3: created made]" in finish(agent, root, job).replace(". ", "]")


def test_a_job_that_outlives_the_grant_is_still_recorded(agent, root, api, ws):
    grants.grant(ws, API)
    job = paused_job(agent, root, "pause(); os.remove('../api/a.txt')")
    grants.withdraw(ws, API)
    run(agent, root, "pass")
    assert "change c1: deleted ../api/a.txt" in finish(agent, root, job)
    grants.grant(ws, API)
    agent.ok("undo_patch", change="c1")
    assert (api / "a.txt").read_text() == "canary"


@linux_only
def test_many_big_files_never_open_the_folder_above(project, api, ws):
    write_tree(api.parent, {"third/a.txt": "canary"})
    for number in range(102):
        sparse(api / f"{number}.bin", limits.SNAPSHOT_FILE_BYTES + 1)
        sparse(project.root / f"{number}.bin", limits.SNAPSHOT_FILE_BYTES + 1)
    grants.grant(ws, API)
    attempts = {"third": reads("../third/a.txt"), "big": writes("../api/1.bin"), "own": writes("a")}
    assert project.serve("bubblewrap").succeeding(attempts) == {"own"}


@every_level
def test_git_works_in_the_folder(project, backend, root, api, ws, environ):
    project.commit({"own.txt": ""})
    project.commit({"a.txt": "one", ".env": "old"}, at=api)
    write_tree(api, {"a.txt": "two", ".env": "canary"})
    grants.grant(ws, API)
    shell = project.serve(backend)
    shown = shell.agent.ok("inspect_git", command="diff", directory="../api")
    assert "+two" in shown and "canary" not in shown and "../api/.env" in shown
    shell.passes("cd ../api && git commit -am second")
    assert project.git("show", "--name-only", "--format=%s", at=api).split() == ["second", "a.txt"]
    (notice,) = harness.open_parts(root, environ).journal.find().notices
    assert str(notice.detail).startswith("in ../api, commit on")
    assert "directory=../api" in shell.agent.refused("run_command", command="git add ../api/a.txt")
    assert 'directory="../api"' in shell.agent.refused("run_command", command="git -C ../api log")
    if backend != "off":
        shell.passes("git restore --source=HEAD~ a.txt", directory="../api")
        shell.agent.ok("undo_patch")
        assert (api / "a.txt").read_text() == "two"


@confined
def test_two_folders_of_one_repository_commit_apart(project, backend, root, tmp_path, environ):
    top = tmp_path / "repo"
    project.commit({"web/a": "1", "api/a": "1", "third/a": "1"}, at=top)
    write_tree(top, {"web/a": "2", "api/a": "2", "third/a": "2"})
    grants.grant(harness.open_workspace(top / "web", environ), API)
    shell = project.serve(backend, workspace=top / "web")
    project.git("branch", "start", at=top)
    shell.passes("git commit -am api", directory="../api")
    assert project.git("show", "--name-only", "--format=", at=top).split() == ["api/a"]
    shell.passes("git commit -am web")
    assert "../api/a" in shell.agent.refused("run_command", command="git switch start")


@linux_only
def test_a_git_pointer_into_the_other_folder_does_not_bare_it(project, root, api, ws):
    write_tree(api, {"worktrees/x/HEAD": "ref: refs/heads/main\n", ".env": "canary"})
    write_tree(api, {"worktrees/x/commondir": "../..\n", "worktrees/x/gitdir": f"{root}/.git\n"})
    write_tree(api, {"objects/.keep": "", "refs/.keep": "", "HEAD": "ref: refs/heads/main\n"})
    write_tree(root, {".git": f"gitdir: {api}/worktrees/x\n"})
    assert "No commits yet" in project.git("status")
    grants.grant(ws, API)
    assert "not a git repository" in project.serve("bubblewrap").run("git status")


@confined
def test_the_folders_own_virtualenv_is_used(project, backend, api, ws, environ):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", api / ".venv"], check=True)
    write_tree(api, {"which.py": "import sys; print(sys.prefix)"})
    grants.grant(ws, API)
    assert f"{api}/.venv" in project.serve(backend).passes("python3 which.py", directory="../api")


@linux_only
def test_a_package_that_is_linked_from_outside_offers_its_folder(project, root, api, ws):
    need("node")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", root / ".venv"], check=True)
    (packages,) = root.glob(".venv/lib/*/site-packages")
    record = json.dumps({"url": api.as_uri(), "dir_info": {"editable": True}})
    write_tree(packages, {"a.pth": f"{api}/src", "a-1.dist-info/direct_url.json": record})
    project.commit({"src/cart/__init__.py": "", "index.js": ""}, at=api)
    write_tree(root, {"a.py": "import cart", "a.js": "require('cart')", "node_modules/.keep": ""})
    (root / "node_modules/cart").symlink_to(api)
    shell, wanted = project.serve("bubblewrap"), Grant("folder", str(api), READ_ONLY)
    for command in ("python3 a.py", "node a.js"):
        assert str(wanted.offer) in shell.run(command)
    grants.grant(ws, wanted)
    for command in ("python3 a.py", "node a.js"):
        shell.passes(command)
