"""run_command's `edits`."""

import re

import pytest
from inline_snapshot import snapshot

from tests.harness import write_tree

FIX = {"path": "a.py", "search": "1", "replace": "2"}


@pytest.fixture(autouse=True)
def _project(root):
    write_tree(root, {"a.py": "print(1)\n", "touch.py": "open('ran', 'w').close()\n"})


def untouched(root):
    names = sorted(path.name for path in root.iterdir())
    return names == ["a.py", "touch.py"] and (root / "a.py").read_text() == "print(1)\n"


def test_the_command_sees_the_edits_and_each_is_its_own_change(launch, root):
    agent = launch()
    reply = agent.ok("run_command", command="python3 a.py", then="python3 touch.py", edits=[FIX])
    assert reply.startswith("Patched a.py (change c1).\n-1|print(1)\n+1|print(2)\nexit code 0\n")
    assert re.search("(?m)^2$", reply) and "c2" in reply
    agent.ok("undo_patch", change="c1")
    assert (root / "a.py").read_text() == "print(1)\n" and (root / "ran").exists()


def test_the_edits_stay_when_the_command_fails(agent, root):
    reply = agent.ok("run_command", command="python3 a.py", edits=[FIX | {"replace": "1 / 0"}])
    assert "exit code 1" in reply and (root / "a.py").read_text() == "print(1 / 0)\n"


def test_the_script_may_be_one_that_the_edits_make(agent, root):
    new = {"path": "tools/new.py", "search": "", "replace": "print(40 + 1)\n"}
    edits = [new, new | {"search": "+ 1", "replace": "+ 2"}]
    assert "\n42" in agent.ok(
        "run_command", command="python3 new.py", directory="tools", edits=edits
    )


@pytest.mark.parametrize(
    ("arguments", "kind"),
    [
        ({"command": "git push"}, "whitelist.whole_argument"),
        ({"command": "python3 a.py", "then": ["python3 a.py | sh"]}, "no_shell.operator"),
        ({"command": "python3 absent.py"}, "search.not_found"),
        ({"command": "python3 a.py", "directory": ".."}, "path.outside"),
    ],
)
def test_a_refused_command_makes_no_edit(agent, root, arguments, kind):
    refusal = agent.refused("run_command", edits=[FIX], **arguments)
    assert {kind, "tool.edits_not_made"} <= refusal.kinds.keys()
    assert untouched(root)
    assert "(change c1)" in agent.ok("patch_file", **FIX)


def test_one_that_is_refused_only_as_it_starts_takes_the_edits_back(agent, root):
    new = {"path": "new.py", "search": "", "replace": "pass\n"}
    agent.refused_as("tool.edits_not_made", "run_command", command="python3 b.py", edits=[FIX, new])
    assert untouched(root)
    agent.ok("run_command", command="python3 new.py", edits=[FIX, new])


@pytest.mark.parametrize(
    "edit",
    [
        FIX | {"search": "absent"},
        FIX | {"path": "../a.py"},
        FIX | {"search": ""},
        {"path": ".envrc", "search": "", "replace": "x"},
        {"path": "id_rsa", "search": "", "replace": "x"},
    ],
)
def test_a_refused_edit_runs_nothing(agent, root, edit):
    edits = [{"path": "touch.py", "search": "ran", "replace": "ran2"}, edit]
    agent.refused_as("tool.command_not_run", "run_command", command="python3 touch.py", edits=edits)
    assert untouched(root) and "ran2" not in (root / "touch.py").read_text()


def test_a_miss_shows_the_closest_lines(agent):
    edits = [FIX | {"search": "print(3)"}]
    assert agent.refused("run_command", command="python3 a.py", edits=edits) == snapshot("""\
The command did not run. search was not found in a.py.
Closest lines:
1|print(1)
Line 1 has `1)` where the search has `3)`.\
""")


def test_it_needs_both_tools(connect, root):
    agent = connect("--tools", "run_command")
    agent.refused_as("tool.edits_not_offered", "run_command", command="python3 a.py", edits=[FIX])
    agent = connect("--tools", "patch_file")
    agent.refused_as("call.no_tool", "run_command", command="python3 a.py", edits=[FIX])
    assert untouched(root)
