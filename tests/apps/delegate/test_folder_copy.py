"""agy_ask runs in a copy, which shows the owner's files as they are now and holds no secret."""

import json
import os
from pathlib import Path

from mcp import StdioServerParameters

from coding_kit.base import limits
from tests import harness
from tests.apps.delegate.support import session_of
from tests.harness import write_tree
from tests.wine import needs_links

READ_ALL = (
    "RUN: seen = {str(p): p.read_text() for p in Path().rglob('*') if p.is_file()}; "
    "write(HOME / 'seen.json', json.dumps(seen))"
)


def seen_by(delegate, agy, **arguments):
    delegate.ok("agy_ask", prompt=READ_ALL, **arguments)
    return json.loads((agy.home / "seen.json").read_text())


@needs_links
def test_an_agent_that_proceeds_by_itself_changes_only_its_copy(project, environ, agy):
    (project.root / "whole").symlink_to(project.root / "web")
    before = project.state()
    arguments = [*harness.CLI[1:], "delegate", str(project.root)]
    command = StdioServerParameters(command=harness.CLI[0], args=arguments, env=environ)
    code = (
        "write('app.py', 'x = 22'); write('b.py'); os.remove('whole/page.txt'); "
        "result['response'] = 'Mended ' + os.path.abspath('app.py')"
    )
    with harness.client_of(command) as delegate:
        reply = delegate.ok("agy_ask", prompt=f"RUN: {code}")
    assert project.state() == before
    assert reply == (
        f"exit code 0\nMended {project.root}/app.py\n[session_id: {session_of(reply)}]\n"
        "[The agent changed only its copy, which is discarded: app.py, b.py, web/page.txt]"
    )
    assert not os.path.exists(agy.last_call["cwd"])
    assert str(project.root) not in json.dumps([agy.last_call["flags"], agy.last_call["prompt"]])


@needs_links
def test_the_copy_has_uncommitted_work_and_no_secret(delegate, project, agy):
    project.commit({".env": "A=canary\n", "id_rsa": "canary\n", "gone.txt": "bye\n"})
    (project.root / "gone.txt").unlink()
    (project.root / "id_rsa").unlink()
    (project.root / "alias").symlink_to(".env")
    secrets = [".env", "web/.env.local", "plans/q3.txt", "run.log", ".gemini/settings.json"]
    write_tree(project.root, dict.fromkeys(secrets, "B=canary\n") | {".aiexclude": "plans/\n"})
    write_tree(project.root, {"app.py": "x = 2\n", "new.py": "y = 1\n"})
    seen = seen_by(delegate, agy)
    diff = seen.pop(".uncommitted.diff")
    assert seen.keys() == {"app.py", "new.py", "web/page.txt", ".gitignore", ".aiexclude"}
    assert seen["app.py"] == "x = 2\n" and "-x = 1\n+x = 2\n" in diff and "-bye\n" in diff
    assert "canary" not in diff + json.dumps(seen)
    assert "run.log" in agy.last_call["prompt"] and "q3" not in agy.last_call["prompt"]


def test_each_turn_sees_the_folder_and_the_config_as_they_are_now(delegate, agy, root, environ):
    write_tree(root, {"a.txt": "one", "b.txt": "b", "c.txt": "c", "node_modules/p/i.js": "p"})
    session = session_of(delegate.ok("agy_ask", prompt="RUN: write('left.txt')"))
    write_tree(root, {"a.txt": "two"})
    (root / "b.txt").unlink()
    harness.write_config(environ, 'hide = ["c.txt"]')
    assert seen_by(delegate, agy, session_id=session) == {"a.txt": "two"}
    assert seen_by(delegate, agy, workspace="node_modules/p") == {"i.js": "p"}


@harness.posix_only
def test_what_cannot_be_copied_is_named(delegate, agy, root, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "TREE_BYTES", 1_000)
    write_tree(root, {"large": "x" * 900, "small": "x" * 200})
    (root / "out").symlink_to(tmp_path / "bin")
    os.mkfifo(root / "pipe")
    assert delegate.ok("agy_ask", prompt="a").endswith("link to outside it: out, large]")
    assert seen_by(delegate, agy).keys() == {"small"}


def test_git_in_the_copy_finds_no_repository_above_it(delegate, environ):
    harness.git(Path(environ["MCP_STATE_DIR"]).parent, environ, "init", "-q")
    reply = delegate.refused("agy_ask", prompt="RUN: git('status')")
    assert "exit status 128" in reply
