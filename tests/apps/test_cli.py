"""The first word of the `mcp-coding-agent` command."""

import subprocess

import pytest
from mcp import StdioServerParameters

from coding_apps import cli
from coding_kit import VERSION
from coding_kit.base.settings import SUBCOMMANDS
from tests import harness


@pytest.fixture
def run(root, environ):
    return lambda *arguments: subprocess.run(
        [*harness.CLI, *arguments], cwd=root, env=environ, input="", capture_output=True, text=True
    )


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["help"], "other commands:"),
        (["help", "undo"], "--and-later"),
        (["version"], f"mcp-coding-agent {VERSION}\n"),
        (["status"], "Nothing has changed"),
    ],
)
def test_a_word_is_its_command_even_beside_a_folder_of_that_name(run, root, words, expected):
    (root / words[0]).mkdir()
    result = run(*words)
    assert result.returncode == 0 and expected in result.stdout


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        ("chta", "The nearest command is `chat`."),
        ("Doctor", "The nearest command is `doctor`."),
        ("./chta", "does not exist"),
        ("website", "does not exist"),
    ],
)
def test_only_a_word_that_is_near_a_command_is_taken_for_one(run, word, expected):
    result = run(word)
    assert result.returncode == 1 and expected in result.stderr


def test_the_server_alone_knows_every_command_for_one():
    assert set(SUBCOMMANDS) == {"serve", *cli._APPS}


@pytest.mark.parametrize("name", ["./help", "./status", "chta"])
def test_a_path_or_a_word_that_is_no_command_names_a_folder(name, root, environ):
    harness.write_tree(root, {f"{name}/inside.txt": "here"})
    program, *arguments = harness.CLI
    server = StdioServerParameters(command=program, args=[*arguments, name], env=environ, cwd=root)
    with harness.client_of(server) as agent:
        assert "here" in agent.ok("read_file", path="inside.txt")
