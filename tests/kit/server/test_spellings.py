"""Calls in other agents' words."""

import json
import random
import re
import shlex
import shutil
from contextlib import suppress

import pytest

import mcp_coding_agent
from coding_kit.base.errors import Refusal
from coding_kit.server import spellings
from tests.harness import need, open_parts, until, write_tree

TOOLS = mcp_coding_agent.TOOLS
FILES = {
    "a.py": "one = 1\ntwo = 2\nthree = 3\ntwo_more = 2\n",
    "src/b.js": "let One = 1;\n",
    "src/deep/c.py": "one()\n",
    "build/out.py": "one\n",
    "show.py": "import os, sys\nprint(sys.argv[1:], os.environ.get('MODE'), os.listdir() and '')\n",
    "src/show.py": "print('in src')\n",
    ".env": "KEY=sk-live-0123456789abcdef\none = 1\n",
    ".vscode/tasks.json": "one = 1\n",
    "withheld.txt": "one = 1\n",
    ".aiexclude": "withheld.txt\n",
}
PATHS = ["a.py"] * 5 + ["src", "new/file", ".env", ".vscode/tasks.json", "withheld.txt", "../out"]
EDIT = {"search": "one = 1\n", "replace": "uno = 1\n"}
HUNK = "@@ -1 +1 @@\n-one = 1\n+uno = 1\n"


def plain_calls(path):
    """For each tool, a call that has every argument for which there is only another name."""
    search = {"path": path, "query": "one", "regex": True, "context": 1, "include_ignored": True}
    return {
        "workspace_info": {},
        "read_file": {"path": path, "start_line": 2, "end_line": 3},
        "list_files": {"path": path, "depth": 1, "include_ignored": True},
        "search_code": search,
        "write_file": {"path": path, "content": "text\n"},
        "patch_file": {"path": path, **EDIT, "replace_all": True, "dry_run": False},
        "rename_symbol": {"path": path + ".txt", "symbol": "one", "new_name": "x", "dry_run": True},
        "move_or_rename_file": {"source": "src/b.js", "destination": path, "update_imports": True},
        "copy_file": {"source": path, "destination": "copy"},
        "delete_file": {"path": path},
        "delete_directory": {"path": path},
        "create_directory": {"path": path},
        "undo_patch": {"change": "c1", "only": path},
        "run_command": {"command": "python3 show.py", "directory": path, "background": False},
        "inspect_git": {"command": "push", "directory": path},
        "wait_command": {"job": "j99"},
        "stop_command": {"job": "j99"},
        "view_page": {"url": path, "steps": ["scroll"], "width": 375, "screenshot": True},
    }


def read_calls(path):
    """Where a value is read: the tool, what both calls have, their arguments, and ours."""
    at, show = {"path": path}, {"command": "python3 show.py"}
    one, text = {"query": "one"}, {"path": path, "content": "x\n"}
    yield "read_file", at, {"offset": 2, "limit": 2}, {"start_line": 2, "end_line": 3}
    yield "read_file", at, {"offset": 0, "head": "2"}, {"end_line": 2}
    yield "read_file", at, {"tail": 2, "allow_large": True}, {"start_line": -2}
    yield "read_file", at, {"view_range": [2, -1]}, {"start_line": 2}
    yield "read_file", at, {"pages": "2-3"}, {"start_line": 2, "end_line": 3}
    yield "read_file", {}, {"file_paths": ["src/b.js", path]}, {"paths": ["src/b.js", path]}
    yield "read_file", {}, {"path": ["src/b.js", path]}, {"paths": ["src/b.js", path]}
    ranges = [{"filePath": path, "start_line": 2, "end_line": 3}, "src/b.js"]
    yield "read_file", {}, {"files": ranges}, {"paths": [f"{path}:2-3", "src/b.js"]}
    yield "list_files", {}, {"pattern": "*.py", "ignore": ["deep"]}, {"glob": "*.py,!deep"}
    yield "list_files", at, {"recursive": False}, {"depth": 1}
    yield "list_files", {}, {"respect_git_ignore": False}, {"include_ignored": True}
    yield "search_code", at, {"pattern": "on.", "-n": True}, {"query": "on.", "regex": True}
    yield "search_code", {}, {"pattern": "one("}, {"query": "one("}
    yield "search_code", {}, {"pattern": "on.", "fixed_strings": True}, {"query": "on."}
    yield "search_code", at, {"regex": "on."}, {"query": "on.", "regex": True}
    yield "search_code", {}, {"queries": ["one", "two"]}, {"query": "one|two", "regex": True}
    yield "search_code", {}, {"queries": ["e(", "two"]}, {"query": r"e\(|two", "regex": True}
    yield "search_code", {"definitions": True}, {"pattern": "a.one"}, {"query": "a.one"}
    yield "search_code", one, {"include": ["*.js", "c*"]}, {"glob": "*.js,c*"}
    yield "search_code", one, {"-i": False, "recursive": True}, {"case_sensitive": True}
    yield "search_code", one, {"-A": 2, "-B": 1, "output_mode": "content"}, {"context": 2}
    yield "search_code", one, {"head_limit": 1}, {"max_results": 1}
    yield "write_file", text, {"append": True, "create_dirs": True}, {"mode": "append"}
    yield "write_file", text, {"overwrite": False}, {"mode": "create"}
    yield "write_file", text, {"mode": "a", "task_progress": "- [x]"}, {"mode": "append"}
    yield "write_file", {}, {"files": [{"file_path": path, "text": "x\n"}]}, text
    yield (
        "patch_file",
        at,
        {"edits": [{"oldText": "one", "newText": "x"}]},
        {"search": "one", "replace": "x"},
    )
    yield "patch_file", at, {"original_lines": ["one = 1"], "updated_lines": ["uno = 1"]}, EDIT
    yield "patch_file", at | EDIT, {"expected_replacements": 1, "instruction": "Rename."}, {}
    yield (
        "patch_file",
        at | {"search": "= 2", "replace": "= 5"},
        {"expected_replacements": 2},
        {"replace_all": True},
    )
    yield "patch_file", {}, {"patch": f"--- a/{path}\n+++ b/{path}\n{HUNK}"}, at | EDIT
    yield "patch_file", {}, {"edits": [{"path": path, "diff": HUNK}]}, at | EDIT
    envelope = f"*** Begin Patch\n*** Update File: {path}\n@@\n-one = 1\n+uno = 1\n*** End Patch"
    yield "patch_file", {}, {"input": envelope}, at | EDIT
    block = "------- SEARCH\none = 1\n=======\nuno = 1\n+++++++ REPLACE"
    yield "patch_file", at, {"diff": block}, EDIT
    inserted = {"search": "two = 2\n", "replace": "half = 1\ntwo = 2\n"}
    yield "patch_file", {"path": "a.py"}, {"insert_line": 2, "new_text": "half = 1"}, inserted
    yield "patch_file", at | EDIT, {"patch": "", "edits": []}, {}
    yield "move_or_rename_file", {"source": "a.py"}, {"new_name": path}, {"destination": path}
    yield "undo_patch", {}, {"task_id": "t99"}, {"change": "t99"}
    yield "workspace_info", {}, {"task": "t99"}, {"show": "t99"}
    yield "delete_directory", at, {"recursive": True}, {}
    yield "create_directory", at, {"parents": True}, {}
    yield "copy_file", {"source": path, "destination": "copy"}, {"overwrite": False}, {}
    words = ["show.py", "a 'b'", path]
    line = shlex.join(["python3", *words])
    yield "run_command", {}, {"cmd": ["python3", *words]}, {"command": line}
    yield "run_command", {}, {"command": "python3", "args": words}, {"command": line}
    yield "run_command", {}, {"command": ["bash", "-lc", line]}, {"command": line}
    split = {"command": ["python3 show.py", "-n", "a b"]}
    yield "run_command", {}, split, {"command": "python3 show.py -n 'a b'"}
    listed = {"commands": [{"command": "python3", "args": words}, ["python3", *words]], "then": []}
    yield "run_command", {}, listed, {"command": line, "then": [line]}
    yield "run_command", show, {"timeout_seconds": 1}, {}
    code = "print('a', \"$b\")\n\nprint(len(open('a.py').read()))"
    inline = {"command": f"python3 -c {shlex.quote(code)}"}
    yield "run_command", {}, {"command": f"python3 - <<'EOF'\n{code}\nEOF\n"}, inline
    idiom = f"python3 show.py -m \"$(cat <<'EOF'\n{code}\nEOF\n)\" -q"
    quoted = f"python3 show.py -m {shlex.quote(code)} -q"
    yield "run_command", show, {"then": [idiom]}, {"then": [quoted]}
    both = {"command": "MODE=a python3 show.py", "then": ["git log"]}
    yield "run_command", {}, show | {"env": {"MODE": "a"}, "then": ["git log"]}, both
    moved = {"command": "cd . && python3 show.py", "env": {"MODE": "a"}}
    yield "run_command", {}, moved, {"command": "cd . && MODE=a python3 show.py"}
    yield "inspect_git", {}, {"command": "diff", "path": path}, {"command": f"diff -- {path}"}
    yield "inspect_git", {}, {"command": "log a.py", "limit": 5}, {"command": "log -5 a.py"}
    yield "run_command", {}, {"command": ["git", "push"]}, {"command": "git push"}
    yield "run_command", {}, {"command": ["pytest", "|", "sh"]}, {"command": "pytest | sh"}
    yield "run_command", {}, {"commands": [line, line]}, {"command": line, "then": [line]}
    yield (
        "run_command",
        {},
        show | {"env": {"MODE": "a b"}},
        {"command": "MODE='a b' python3 show.py"},
    )
    yield "run_command", {}, show | {"env": {"PATH": "."}}, {"command": "PATH=. python3 show.py"}
    yield "run_command", show, {"timeout": 120_000, "yield_time_ms": 1, "login": False}, {}
    yield "run_command", show, {"timeout_ms": 600_000, "tty": False}, {}
    yield "run_command", show, {"sandbox_permissions": "use_default"}, {}
    yield "run_command", show, {"patchText": envelope}, {"edits": [at | EDIT]}
    yield "wait_command", {"job": "j99"}, {"timeout": 30_000}, {"seconds": 30}
    yield "wait_command", {"job": "j99"}, {"delay_ms": 500, "wait_for_previous": True}, {}


def in_some_case(random, name):
    camel = re.sub("_(.)", lambda found: found[1].upper(), name)
    return random.choice([name, camel, camel[0].upper() + camel[1:], name.replace("_", "-")])


def pairs(random):
    """Every other name of every tool, and every reading, each on a path drawn by lot."""
    for row in (row for row in spellings.TABLE if isinstance(row.meaning, str)):
        for tool, name in ((tool, n) for tool in row.tools.split() for n in row.names.split()):
            ours = plain_calls(random.choice(PATHS))[tool]
            theirs = {name if key == row.meaning else key: value for key, value in ours.items()}
            assert theirs != ours
            yield tool, theirs, ours
    for at in range(len([*read_calls("")])):
        tool, both, theirs, ours = [*read_calls(random.choice(PATHS))][at]
        yield tool, both | theirs, both | ours


def outcome(agent, folder, tool, arguments):
    """The reply and the files, from a project that is as new."""
    for entry in folder.iterdir():
        shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
    write_tree(folder, FILES)
    reply = agent.call(tool, **arguments)
    files = {
        path.relative_to(folder): path.is_file() and path.read_bytes() for path in folder.rglob("*")
    }
    return reply.is_error, reply.text.replace(str(folder.parent), ""), files


@pytest.mark.parametrize(
    ("seed", "flags"),
    [
        (1, []),
        pytest.param(2, [], marks=pytest.mark.slow),
        (3, ["--read-only"]),
        pytest.param(4, ["--tools", "core"], marks=pytest.mark.slow),
    ],
)
def test_each_spelling_does_what_our_own_call_does(connect, tmp_path, seed, flags):
    need("python3")
    lot, sides, passed = random.Random(seed), [], 0
    for name in ("theirs", "ours"):
        (folder := tmp_path / name / "project").mkdir(parents=True)
        sides.append((connect(*flags, workspace=folder.resolve()), folder.resolve()))
    for tool, theirs, ours in pairs(lot):
        theirs = {in_some_case(lot, key): theirs[key] for key in lot.sample([*theirs], len(theirs))}
        got = outcome(*sides[0], tool, theirs)
        assert got == outcome(*sides[1], tool, ours), (tool, theirs)
        assert "nknown argument" not in got[1] and "internal error" not in got[1]
        passed += not got[0]
    assert passed > 30


def test_the_commonest_names_mean_what_their_agents_mean(agent, root):
    """That test takes each meaning from the table itself."""
    agent.ok("write_file", filename="src/a.py", text="print('a b c')\n")
    agent.ok("patch_file", file_path="src/a.py", old_string="a b", new_string="1 b")
    agent.ok("patch_file", path="src/a.py", old_text="b", new_text="2")
    agent.ok("patch_file", path="src/a.py", edits=[{"oldText": "c", "newText": "3"}])
    agent.ok("move_or_rename_file", old_path="src/a.py", new_path="src/b.py")
    assert "\n1 2 3" in agent.ok("run_command", cmd="python3 b.py", cwd="src", timeout=30_000)


def test_every_reading_of_the_table_is_in_that_test():
    tried = {(tool, key) for tool, _, theirs, _ in read_calls("") for key in theirs}
    for row in (row for row in spellings.TABLE if not isinstance(row.meaning, str)):
        names = row.names.split()
        assert any(
            key in names and row.tools in ("*", *re.findall(f".*{tool}.*", row.tools))
            for tool, key in tried
        ), row


def test_no_name_means_two_things_or_hides_one_of_ours():
    for tool in TOOLS.values():
        rows = [row for row in spellings.TABLE if tool.name in row.tools.split()]
        names = [re.sub("[-_]", "", name).lower() for row in rows for name in row.names.split()]
        assert len(names) == len(set(names)), tool.name
        own = tool.listing["inputSchema"]["properties"]
        assert not [
            row for row in rows if isinstance(row.meaning, str) and own.keys() & row.names.split()
        ]
        assert not {"place", "times", "job_seconds"} & {*re.findall(r'"(\w+)":', json.dumps(own))}


@pytest.mark.parametrize(
    ("tool", "arguments", "name"),
    [
        ("write_file", {"path": "a.py", "file_path": "b.py", "content": ""}, "path"),
        ("write_file", {"path": "a.py", "content": "", "append": True, "mode": "w"}, "mode"),
        ("patch_file", {"path": "a.py", "old_text": "1", "oldString": "2", "new": ""}, "search"),
        (
            "patch_file",
            {"path": "a.py", "edits": [{"search": "1", "old": "2", "new": ""}]},
            "search",
        ),
        ("patch_file", {"path": "a.py", "edits": [EDIT], "patch": HUNK}, "edits"),
        ("read_file", {"path": "a.py", "offset": 2, "start_line": 3}, "start_line"),
        ("run_command", {"command": "pytest", "cmd": "ruff check"}, "command"),
        (
            "run_command",
            {"command": "pytest", "timeout": 300, "timeout_seconds": 20},
            "timeout_seconds",
        ),
    ],
)
def test_two_names_with_two_values_are_refused(agent, root, tool, arguments, name):
    write_tree(root, FILES)
    assert agent.refused_as("argument.two_values", tool, **arguments)["name"] == name
    assert (root / "a.py").read_text() == FILES["a.py"]


def test_two_names_with_one_value_and_a_null_are_taken(agent, root):
    agent.ok("write_file", path="a", file_path="a", content="x", text=None, anything=None)
    assert (root / "a").read_text() == "x"


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("run_command", {"command": "pytest", "dangerouslyDisableSandbox": True}),
        ("run_command", {"command": "pytest", "sandbox_permissions": "require_escalated"}),
        ("run_command", {"command": "pytest", "env": {"A=1 B": "2"}}),
        ("run_command", {"command": "pytest", "timeout": "soon"}),
        ("move_or_rename_file", {"source": "a.py", "destination": "show.py", "overwrite": True}),
        ("move_or_rename_file", {"source": "src/b.js", "new_name": "c.js"}),
        ("run_command", {"cmd": ["python3 show.py", "a.py"]}),
        ("delete_directory", {"path": "src", "recursive": False}),
        ("patch_file", {"path": "a.py", **EDIT, "insert_line": 2}),
    ],
)
def test_what_we_would_do_otherwise_is_unknown(agent, root, tool, arguments):
    write_tree(root, FILES)
    agent.refused_as("argument.unknown", tool, **arguments)


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ({"timeout": 30}, {"timeout_seconds": 30}),
        ({"timeout": "30000"}, {"timeout_seconds": 30}),
        ({"timeout": 2_000}, {"timeout_seconds": 5}),
        ({"timeout": 0}, {"timeout_seconds": 60}),
        ({"timeout_ms": 7_500}, {"timeout_seconds": 8}),
        ({"timeout_seconds": 1}, {"timeout_seconds": 5}),
        ({"timeout_seconds": 300}, {"timeout_seconds": 180, "job_seconds": 300}),
        ({"timeout_seconds": 3_000}, {"timeout_seconds": 180, "job_seconds": 1_800}),
        ({"timeout": 600_000}, {"timeout_seconds": 180, "job_seconds": 600}),
        ({"timeout": 3_600}, {"timeout_seconds": 180, "job_seconds": 1_800}),
    ],
)
def test_a_timeout(given, meant):
    assert TOOLS["run_command"].bind({"command": "x", **given})[0] == {"command": "x", **meant}


@pytest.mark.parametrize(
    "line",
    [
        "python3 - <<EOF\nprint('$HOME')\nEOF",
        "python3 - <<'EOF'\npass\nEOF\nsh\nEOF",
        "python3 a.py <<'EOF'\ninput\nEOF",
        'echo \'"$(cat <<"E"\ntext\nE\n)"\'',
    ],
)
def test_a_here_document_that_needs_a_shell_is_left_to_the_whitelist(line):
    assert TOOLS["run_command"].bind({"command": line})[0] == {"command": line}


def test_a_count_of_replacements_is_held_to(agent, root):
    write_tree(root, FILES)
    edit = {"path": "a.py", "old_string": "= 2", "new_string": "= 5", "expected_replacements": 3}
    assert agent.refused_as("patch.times", "patch_file", **edit)["n"] == 2
    edit |= {"expected_replacements": 1, "replace_all": True}
    assert agent.refused_as("patch.times", "patch_file", **edit)["n"] == 2
    assert (root / "a.py").read_text() == FILES["a.py"]


def test_the_activity_log_has_the_paths_and_commands(root, environ, connect):
    write_tree(root, FILES)
    agent = connect(over="stdio")
    agent.ok("patch_file", patch=f"--- a.py\n+++ a.py\n{HUNK}")
    agent.refused("run_command", cmd=["git", "push"])
    agent.ok("read_file", files=["a.py", "src/b.js"])
    log = open_parts(root, environ).activity
    until(lambda: len(log.latest()) == 3)
    assert [call.target for call in log.latest()] == ["a.py, src/b.js", "git push", "a.py"]
    log.close()


def test_no_value_of_any_name_is_an_internal_error(connect):
    agent, lot = connect(), random.Random(7)
    values = [0, -1, 1.5, 1e400, True, "", "x", "[", '["a', "1-", [], [[]], [None], {}, [{}], "@@"]
    values += [{"a": []}, [{"edits": [1]}], [{"patch": 1}], "\ud800", 10**30, [1, 2, 3], "nan"]
    for row in spellings.TABLE:
        for tool in TOOLS.keys() & row.tools.split():
            for value in values:
                name = lot.choice(row.names.split())
                with suppress(Refusal):
                    TOOLS[tool].bind({**lot.choice([{}, plain_calls("a")[tool]]), name: value})
    agent.refused_as("argument.unknown", "patch_file", path="a", **EDIT, place={"line": 1})
