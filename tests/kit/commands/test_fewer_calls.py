"""`then`, `tail`, `until`, the three harmless spellings, and replies to habits of the shell."""

import json
import re
import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coding_kit.base.errors import Refusal
from coding_kit.whitelist import respelling
from tests.command_support import fake_program, job_in, output_of, script
from tests.harness import git, linux_only, need, write_config, write_tree

SAY = "import os, sys; print(os.path.basename(os.getcwd()), *sys.argv[1:])"
TICKS = "for n in range(1000): print(f'  ok {n} - the case of number {n} holds')\n"


def offered_call(refusal):
    """The arguments after `This call works:`."""
    spelled = refusal.partition("This call works: ")[2]
    pairs = re.findall(r'(\w+)=("(?:\\.|[^"\\])*"|\[.*\]|\w+)', spelled)
    return {name: json.loads(value) for name, value in pairs}


def test_then_runs_each_command_only_if_the_one_before_passed(agent, root):
    say = script(root, SAY, "say.py")
    fail = script(root, "raise SystemExit('broken')", "fail.py")
    reply = agent.ok("run_command", command=f"{say} 1", then=[f"{say} 2", fail, f"{say} 3"])
    assert reply.startswith(
        "exit code 1 from `python3 fail.py`\n"
        "$ python3 say.py 1\nproject 1\n$ python3 say.py 2\nproject 2\n$ python3 fail.py\nbroken\n"
    )
    assert reply.endswith("[Not run: `python3 say.py 3`]")
    assert agent.ok("run_command", command=say, then=[say]).startswith("exit code 0\n$ ")


def test_nothing_runs_if_a_later_command_is_refused(agent, root):
    touch = script(root, "open('made', 'w').close()")
    refusal = agent.refused("run_command", command=touch, then=["npm publish"])
    assert refusal.startswith("Nothing ran. In `npm publish`:") and "allow command" in refusal
    assert "at most 20" in agent.refused("run_command", command=touch, then=[touch] * 20)
    assert not (root / "made").exists()


def test_a_later_command_may_use_what_an_earlier_one_made(agent, root):
    make = script(root, "import os; os.mkdir('new'); open('new/b.py', 'w').write('print(42)')")
    assert "\n42\n" in agent.ok("run_command", command=make, then=["cd new && python3 b.py"])
    reply = agent.ok("run_command", command="python3 new/b.py", then=["python3 c.py"])
    assert reply.startswith("`python3 c.py` was refused: c.py") and "\n42\n" in reply


def test_each_command_of_a_call_is_a_change_of_its_own(agent, root):
    write = script(root, "import sys; open(sys.argv[1], 'w').close()")
    reply = agent.ok("run_command", command=f"{write} a", then=[f"{write} b"])
    assert re.findall(r"change c\d: created (\w)", reply) == ["a", "b"]
    agent.ok("undo_patch")
    assert (root / "a").exists() and not (root / "b").exists()


def test_a_stop_ends_the_whole_chain(agent, root):
    sleep = script(root, "import time; print('up'); time.sleep(600)")
    touch = script(root, "open('made', 'w').close()", "touch.py")
    job = job_in(agent.ok("run_command", command=sleep, then=[touch], until="up"))
    assert "Not run: `python3 touch.py`" in agent.ok("stop_command", job=job)
    assert not (root / "made").exists()


def test_tail_gives_the_last_lines_and_the_way_to_the_rest(agent, root):
    reply = agent.ok("run_command", command=script(root, "for n in range(100): print(n)"), tail=2)
    assert output_of(reply) == "98\n99"
    assert "wait_command job=j1 offset=0 shows them" in reply
    assert output_of(agent.ok("wait_command", job="j1", offset=0)).startswith("0\n1\n")
    assert "left out" not in agent.ok("run_command", command=script(root, "print(1)"), tail=2)


def test_until_returns_once_the_text_is_there_and_the_job_runs_on(agent, root):
    source = """
        import os, time
        print("ready", end="", flush=True)
        while not os.path.exists("go"):
            time.sleep(0.02)
        print("\\nrebuilt é")
        time.sleep(600)
    """
    reply = agent.ok("run_command", command=script(root, source), until="ready")
    assert reply.startswith("running as job j1\nready")
    assert "has not appeared yet" in agent.ok("wait_command", job="j1", until="rebuilt", seconds=0)
    (root / "go").touch()
    reply = agent.ok("wait_command", job="j1", until="rebuilt é")
    assert "rebuilt é" in reply and "appeared" not in reply
    ended = agent.ok("run_command", command=script(root, "print('no')", "b.py"), until="ready")
    assert ended.startswith("exit code 0")


def test_until_finds_text_far_back_in_a_long_log(agent, root):
    source = "import time\nfor n in range(60000): print('line', n)\nprint('end')\ntime.sleep(600)"
    agent.ok("run_command", command=script(root, source), until="end")
    for text in ("line 30000\n", "line 6111\nline 6112"):
        assert "appeared" not in agent.ok("wait_command", job="j1", until=text)


def test_a_passing_test_run_gives_its_end_and_other_output_stays_whole(agent, root):
    tests = script(root, TICKS + "print('1000 passed')", "run_tests.py")
    reply = agent.ok("run_command", command=tests)
    assert len(reply) < 2_100 and "1000 passed" in reply
    assert "wait_command job=j1 offset=0" in reply
    assert "ok 0 -" in agent.ok("wait_command", job="j1", offset=0)
    assert len(agent.ok("run_command", command=script(root, TICKS, "report.py"))) > 14_000


@pytest.mark.parametrize(
    "marker",
    [
        "=========== FAILURES ===========",
        "FAIL: test_total (test_cart.Cart)",
        "--- FAIL: TestTotal (0.00s)",
        "not ok 7 - total",
        "  1 failing",
        "src/cart.c:3:1: error: expected a name",
        "error[E0425]: cannot find value",
    ],
)
def test_a_failing_run_leads_with_what_failed(agent, root, marker):
    source = f"{TICKS}print({marker!r})\nprint('expected 3')\n{TICKS}raise SystemExit(1)"
    lines = agent.ok("run_command", command=script(root, source)).split("\n")
    assert "left out; wait_command job=j1 offset=0" in lines[1]
    assert lines[7:9] == [marker, "expected 3"]


def test_the_three_harmless_spellings_run(agent, root):
    write_tree(root, {"a b/show.py": "import os; print(os.environ['CI'], os.environ['NAME'])"})
    command = "cd 'a b' && CI=1 NAME='x y; $z' python3 show.py 2>&1"
    assert output_of(agent.ok("run_command", command=command)) == "1 x y; $z"
    assert "outside" in agent.refused("run_command", command="cd .. && pytest")
    agent.refused_as("no_shell.not_expanded", "run_command", command="PYTHONPATH=$PWD/src pytest")


def test_a_cd_holds_for_the_commands_after_it(agent, root):
    write_tree(root, {"api/say.py": SAY})
    reply = agent.ok("run_command", command="cd api && python3 say.py", then=["python3 say.py"])
    assert reply.count("\napi") == 2


@pytest.mark.parametrize(
    "command",
    [
        "LD_PRELOAD=./a.so pytest",
        "SystemRoot=. pytest",
        "DYLD_INSERT_LIBRARIES=a.dylib pytest",
        "PATH=. pytest",
        "GIT_DIR=other pytest",
        "GIT_EXTERNAL_DIFF=./a git diff",
        "HOME=. git status",
        "XDG_CONFIG_HOME=. git status",
    ],
)
def test_a_variable_that_loads_code_or_redirects_git_is_refused(agent, command):
    assert "cannot be set" in agent.refused("run_command", command=command)


def test_with_no_sandbox_no_variable_names_another_program_or_an_outside_path(connect):
    agent = connect("--sandbox", "off")
    agent.refused_as(
        "whitelist.variable_unconfined", "run_command", command="npm_config_script_shell=a npm test"
    )
    assert "outside" in agent.refused("run_command", command="PYTHONPATH=../other pytest")


def test_git_takes_its_author_from_a_variable(agent, root, environ):
    git(root, environ, "init", "-q")
    commit = "GIT_EDITOR=true GIT_AUTHOR_NAME=Other git commit --allow-empty -m a"
    agent.ok("run_command", command=commit)
    assert git(root, environ, "log", "--format=%an") == "Other\n"


@linux_only
def test_a_variable_opens_no_folder_of_the_sandbox(connect, root, tmp_path):
    need("bwrap")
    write_tree(tmp_path, {"private/note": "private"})
    read = script(root, "import os; print(os.listdir(os.environ['JAVA_HOME']))")
    reply = connect().ok("run_command", command=f"JAVA_HOME={tmp_path}/private {read}")
    assert "FileNotFoundError" in reply


@pytest.mark.parametrize(
    ("habit", "call"),
    [
        ("python3 say.py | tail -5", {"command": "python3 say.py", "tail": 5}),
        ("python3 say.py 2>&1 | grep a | tail -n 20", {"command": "python3 say.py", "tail": 20}),
        ("python3 say.py 'a b' | head", {"command": "python3 say.py 'a b'"}),
        ("python3 say.py > out.txt 2>/dev/null || true", {"command": "python3 say.py"}),
        ("python3 say.py &", {"command": "python3 say.py", "background": True}),
        ("python3 say.py && pytest -h", {"command": "python3 say.py", "then": ["pytest -h"]}),
        (
            "python3 say.py; echo --\npytest -h",
            {"command": "python3 say.py", "then": ["pytest -h"]},
        ),
        ("source .venv/bin/activate && python3 say.py", {"command": "python3 say.py"}),
        ("export A=1 && time python3 say.py", {"command": "A=1 python3 say.py"}),
        ("timeout 30 env A=1 python3 say.py", {"command": "A=1 python3 say.py"}),
        ("bash -c 'python3 say.py | tail'", {"command": "python3 say.py", "tail": 10}),
        ("uvx pytest -h", {"command": "pytest -h"}),
        ("cd sub; python3 ../say.py", {"command": "cd sub && python3 ../say.py"}),
    ],
)
def test_a_shell_habit_is_answered_with_the_call_that_works(agent, root, habit, call):
    write_tree(root, {"say.py": SAY, "sub/a": ""})
    assert offered_call(agent.refused("run_command", command=habit)) == call
    assert re.match("exit code 0|running as job", agent.ok("run_command", **call))


@pytest.mark.parametrize(
    ("habit", "cause"),
    [
        ("less a | tail", "read_file("),
        ("pytest && npm publish", "allow command"),
        ("pytest | python3 a.py", "shell operator"),
        ("pytest 2>&1 | python3 a.py", "`|` is a shell operator"),
        ("pytest $(git diff --name-only)", "inner command can run first"),
        ("pytest < input.txt", "no input"),
        ("pytest || mypy", "shell operator"),
    ],
)
def test_no_call_is_offered_that_would_fail_or_do_something_else(agent, habit, cause):
    refusal = agent.refused("run_command", command=habit)
    assert cause in refusal and "This call works" not in refusal


def test_a_pipe_that_no_call_replaces_is_told_what_works(agent):
    for lines in ({"command": "git log | sort | head"}, {"command": "git log", "then": ["a | wc"]}):
        agent.refused_as("no_shell.pipe", "run_command", **lines)
    assert "no_shell.pipe" not in agent.refused("run_command", command="git log | head").kinds


def test_a_line_break_in_a_command_is_shown_as_the_model_wrote_it(agent, root):
    write_tree(root, {"a.py": "open('made', 'w')", ".env": "DB_PASSWORD=tiger\n"})
    line = 'python3 a.py "one\n\ttwo\nDB_PASSWORD=tiger"'
    reply = agent.ok("run_command", command=line, then=["python3 -V"])
    task = agent.ok("workspace_info", show="t1")
    assert (reply + task).count(r'python3 a.py "one\n\ttwo\nDB_PASSWORD=[hidden') == 3


@given(st.lists(st.sampled_from([*"a cd export time timeout bash -c 1".split(), *"|;&>\n'", "&&"])))
def test_any_line_is_respelled_or_refused(words):
    try:
        call = respelling.call_for([" ".join(words)])
    except Refusal as refusal:
        assert "unclosed quote" in str(refusal)
    else:
        assert call is None or all(call.commands)


@pytest.mark.parametrize(
    ("habit", "spelling"),
    [
        ("pytest -k eval", "pytest -keval"),
        ("pytest eval", "pytest ./eval"),
        ("make -f other.mk test", "make --file other.mk test"),
        ("go test -run reset", "go test -run=reset"),
    ],
)
def test_a_refused_word_is_answered_with_a_spelling_that_works(agent, root, habit, spelling):
    write_tree(root, {"eval/test_eval.py": "def test_eval(): pass", "other.mk": "test:\n"})
    assert agent.refused("run_command", command=habit).endswith(f"works: `{spelling}`")
    if spelling.startswith("pytest"):
        assert "1 passed" in agent.ok("run_command", command=spelling)


@linux_only
def test_the_projects_own_scripts_and_programs_run_in_the_sandbox(agent, root):
    need("bwrap")
    fake_program(root / "node_modules/.bin/knip", "knip ran")
    write_tree(root, {"check.sh": "#!/bin/sh\necho checked\n"})
    assert "knip ran --fix" in agent.ok("run_command", command="knip --fix")
    assert offered_call(agent.refused("run_command", command="bash check.sh")) == {
        "command": "./check.sh"
    }
    assert "`chmod +x ./check.sh`" in agent.refused("run_command", command="./check.sh")
    assert "checked" in agent.ok("run_command", command="chmod +x ./check.sh", then=["./check.sh"])


@linux_only
def test_allow_installs_gives_the_network_to_install_commands_alone(agent, root, environ):
    need("bwrap"), need("npm")
    with socket.create_server(("127.0.0.1", 0)) as registry:
        reach = (
            f"require('net').connect({registry.getsockname()[1]}, '127.0.0.1')"
            ".on('connect', () => { console.log('ONLINE'); process.exit() })"
            ".on('error', () => console.log('OFFLINE'))"
        )
        scripts = {"postinstall": "node reach.js", "test": "node reach.js"}
        write_tree(root, {"reach.js": reach, "package.json": json.dumps({"scripts": scripts})})
        install = "npm install --offline --no-audit"
        assert "OFFLINE" in agent.ok("run_command", command=install)
        write_config(environ, "[grants]\ninstalls = true")
        assert "OFFLINE" in agent.ok("run_command", command=install)
        named = f"registry=http://127.0.0.1:{registry.getsockname()[1]}"
        write_tree(root.parent / "home", {".npmrc": named})
        reply = agent.ok("run_command", command=install, then=["npm test", "npm run postinstall"])
        assert re.findall("O[NF]+LINE", reply) == ["ONLINE", "OFFLINE", "OFFLINE"]
