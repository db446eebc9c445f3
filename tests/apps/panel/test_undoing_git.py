"""The panel's undo and the chat's rewind offer a commit that changed no file."""

from coding_apps.chat import rewinding
from coding_apps.panel import undoing
from tests.harness import git, open_parts


def test_a_commit_alone_can_be_undone(agent, root, environ):
    git(root, environ, "init", "-b", "main")
    git(root, environ, "commit", "--allow-empty", "-m", "first")
    agent.ok("run_command", command="git commit --allow-empty -m second")
    parts, asked = open_parts(root, environ), undoing.Asked("", False, [], [], False, [])
    change = parts.journal.find()
    assert rewinding._plan(parts, {(change.number, change.time)}).request
    view = undoing.preview(parts, asked)
    assert (view["possible"], [row["kind"] for row in view["git"]]) == (True, ["git"])
    assert undoing.undo(parts, asked, view["fingerprint"])["notices"] == []
    assert git(root, environ, "log", "--format=%s") == "first\n"
    parts.journal.close()
