"""Wildcards and braces."""

import re
import subprocess

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from coding_kit.base import limits
from coding_kit.whitelist import command_line
from coding_kit.whitelist.expanding import Expansion
from mcp_coding_agent import validate_command
from tests.command_support import output_of, script
from tests.harness import need, open_workspace, posix_only, write_tree

PIECES = [
    "a",
    "b",
    "*",
    "?",
    "/",
    "[ab]",
    "[!a]",
    "'*'",
    "\\?",
    "{a,b}",
    "{2..1}",
    "{a,{b,*}}",
    '"{a,b}"',
    ".",
]


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wildcards")
    write_tree(folder, dict.fromkeys(("a/a", "a/b.a", "a/.b", "ab/b/a", "b", "b a", ".a/a"), ""))
    return folder


@posix_only
@settings(max_examples=150)
@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=5).map("".join))
def test_a_word_expands_as_in_bash(tree, word):
    shown = re.sub("[{,}]", "", word)
    # Bash reads `**` as `*` unless it is told otherwise.
    assume(word[0] != "/" and not any(each in shown for each in ("//", "..", "**", "*ab*")))
    line = f"printf '%s\\0' {word}"
    shell = subprocess.check_output([need("bash"), "-c", line], cwd=tree, text=True)
    ours = Expansion(tree.joinpath, ()).words(command_line.tokens(word))
    assert sorted(ours) == sorted(name for name in shell.split("\0")[:-1])


@pytest.fixture
def given_to_script(agent, root):
    command = script(root, "import sys; print(*sys.argv[1:])", ".say.py")
    return lambda words: agent.ok("run_command", command=f"{command} {words}")


def test_names_reach_the_program(given_to_script, root):
    write_tree(
        root,
        dict.fromkeys(("a.py", "s/b.py", "s/t/c.py", "[id]/p", "i/p", "node_modules/d.py"), ""),
    )
    reply = given_to_script("**/*.py '*.py' *.none --in=*.py [id]/p")
    assert output_of(reply) == "a.py s/b.py s/t/c.py *.py *.none --in=*.py [id]/p"


@posix_only
def test_no_name_becomes_an_option_or_gets_the_command_refused(given_to_script, root):
    write_tree(root, dict.fromkeys(("-x", "--force", "a", "key.pem", "rm"), ""))
    (root / "out").symlink_to(root.parent)
    reply = given_to_script("* */*")
    assert output_of(reply) == "./--force ./-x a ./rm */*"
    assert "key.pem, out" in reply and "config.toml" not in reply


def test_git_reads_them_itself(root, environ):
    write_tree(root, {"a.py": ""})
    assert validate_command("git add *.py", open_workspace(root, environ))[-1] == "*.py"


def test_too_many_names_are_refused(agent, root, monkeypatch):
    monkeypatch.setattr(limits, "EXPANDED_NAMES", 3)
    write_tree(root, dict.fromkeys("abcde", ""))
    for command in ("pytest *", "pytest " + "{a,b}" * 60):
        agent.refused_as("no_shell.too_many_names", "run_command", command=command)
