"""The `mcp-coding-agent` command: a reserved first word goes to its app, the rest to serve."""

import difflib
import importlib
import os
import sys
from collections.abc import Callable, Mapping, Sequence

import mcp_coding_agent
from coding_kit.base.errors import Refusal
from coding_kit.server.startup import exit_code

App = Callable[[Sequence[str], Mapping[str, str]], int]

# Imported by name, so that a subcommand loads only what it uses.
_APPS = {
    "status": ("coding_apps.history.commands:status", "show all that changed since the last keep"),
    "keep": ("coding_apps.history.commands:keep", "mark changes as reviewed"),
    "log": ("coding_apps.history.commands:log", "list the changes that tools and commands made"),
    "diff": ("coding_apps.history.commands:diff", "show one change, a range, or all"),
    "undo": ("coding_apps.history.commands:undo", "take one change back, or all"),
    "stop": ("coding_apps.history.commands:stop", "end the project's running commands"),
    "editor": ("coding_apps.history.editor:main", "take an editor's reports of your own saves"),
    "allow": ("coding_apps.allow:main", "list or change what this project is granted"),
    "setup": ("coding_apps.setup.command:main", "connect a client"),
    "doctor": ("coding_apps.doctor:main", "check that everything works"),
    "panel": ("coding_apps.panel.command:main", "serve HTTP with a control panel"),
    "chat": ("coding_apps.chat.command:main", "chat with a model in the terminal"),
    "chat-endpoint": (
        "coding_apps.chat.endpoint_command:main",
        "show the chat's model and address",
    ),
    "chat-servers": (
        "coding_apps.chat.servers_command:main",
        "list or change its other MCP servers",
    ),
    "init": ("coding_apps.chat.command:init", "start a skill for the chat"),
    "delegate": ("coding_apps.delegate.command:main", "serve tools that drive a second agent"),
}
_WORDS_FOR_FLAGS = {"help": "--help", "version": "--version"}


def main() -> int:
    return exit_code(lambda: _run(sys.argv[1:]))


def _run(arguments: list[str]) -> int:
    word = arguments[0] if arguments else ""
    if word in _APPS:
        module, _, function = _APPS[word][0].partition(":")
        app: App = getattr(importlib.import_module(module), function)
        return app(arguments[1:], os.environ)
    if word in _WORDS_FOR_FLAGS:
        # `help chat` is `chat --help`.
        topic = [name for name in arguments[1:2] if word == "help" and name in _APPS]
        return _run([*topic, _WORDS_FOR_FLAGS[word]])
    if word.isalpha() and word != "serve" and not os.path.isdir(word):
        _refuse_misspelt_command(word)
    rows = [f"  {name:15}{summary}" for name, (_, summary) in _APPS.items()]
    return mcp_coding_agent.serve(arguments, os.environ, "\n".join(["other commands:", *rows]))


def _refuse_misspelt_command(word: str) -> None:
    commands = ["serve", *_APPS, *_WORDS_FOR_FLAGS]
    nearest = difflib.get_close_matches(word.lower(), commands, n=1, cutoff=0.7)
    if nearest:
        raise Refusal(
            f"`{word}` is neither a command nor a folder. The nearest command is `{nearest[0]}`."
        )


if __name__ == "__main__":
    sys.exit(main())
