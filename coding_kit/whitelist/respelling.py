"""For what a model types from habit in a shell: the spelling or the tool that works here."""

import json
import os
import re
import shlex
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from coding_kit.base.messages import Message
from coding_kit.whitelist.command_line import Token, tokens

_TOOLS = {
    "list_files": "ls dir find tree",
    "read_file": "cat head tail less",
    "search_code": "grep rg",
    "patch_file": "sed",
    "write_file": "touch tee",
    "move_or_rename_file": "mv",
    "copy_file": "cp",
    "create_directory": "mkdir",
    "delete_directory": "rmdir",
    "workspace_info": "pwd",
    "stop_command": "kill pkill",
    "wait_command": "sleep",
    "`directory`": "cd",
}
_SHELLS = ("sh", "bash", "zsh", "cmd", "powershell", "pwsh")
_DOWNLOADERS = ("uvx", "pipx")
_WRAPPERS = ("time", "nohup", "env", "timeout")
# At the end of a pipeline these only choose among lines, which the reply shows anyway.
_PAGERS = ("tail", "head", "cat", "less", "more", "tee", "grep")
_LONG_FOR_F = {
    **dict.fromkeys(("make", "mvn", "./mvnw", "mvnw"), "--file"),
    **dict.fromkeys(("rspec", "rubocop", "eslint", "golangci-lint"), "--format"),
    "rake": "--rakefile",
    "just": "--justfile",
    "dotnet": "--framework",
    "pylint": "--output-format",
    "bandit": "--format",
    "curl": "--fail",
    "unittest": "--failfast",
    "sort": "--ignore-case",
    "tail": "-F",
}


def instead_of(program: str, name: str) -> Message | None:
    """What does the job of a program that is not allowed; `name` is without its folder."""
    for tool, programs in _TOOLS.items():
        if name in programs.split():
            return Message("no_shell.tool", tool=tool)
    if name in ("rm", "del"):
        return Message("no_shell.deleting")
    if re.match(r"\w+=", program):
        return Message("no_shell.variables")
    if name == "xargs":
        return Message("no_shell.many_files")
    if name in _SHELLS:
        return Message("no_shell.shell")
    if name in ("source", ".", "activate"):
        return Message("no_shell.activating")
    if name in _DOWNLOADERS:
        return Message("no_shell.downloader")
    return Message("no_shell.wrapper") if name in (*_WRAPPERS, "export") else None


def without_whole_argument(
    argv: Sequence[str], at: int, text_options: Collection[str], folder: Path, role: str = ""
) -> Message:
    """The same command in which `argv[at]` is no whole argument, if there is one.

    For a utility, `role` is what the word is to it: an option, flag, pattern, path or text.
    """
    words, before, word = list(argv), argv[at - 1], argv[at]
    long_options = [_LONG_FOR_F[name] for name in argv[:at] if name in _LONG_FOR_F]
    if word == "-f" and long_options:
        words[at] = long_options[-1]
    elif role == "option":
        words[at : at + 2] = ["".join(argv[at : at + 2])]
    elif role == "flag" and before in ("cp", "mv"):
        # They overwrite anyway.
        del words[at]
    elif role == "flag" and word == "-f" and re.fullmatch("-[A-Za-z]+", before):
        words[at - 1 : at + 1] = [before + "f"]
    elif role == "pattern":
        words[at] = f"[{word[0]}]{word[1:]}"
    elif role == "path":
        words[at] = f"./{word}"
    elif before in text_options and not word.startswith("-"):
        words[at - 1 : at + 1] = [before + word if len(before) == 2 else f"{before}={word}"]
    elif not role and os.path.lexists(folder / word) and words[:at] != ["git"]:
        words[at] = f"./{word}"
    else:
        return Message("whitelist.owner_can_run")
    return Message("whitelist.spelling", command=shlex.join(words))


@dataclass
class Call:
    """The arguments of run_command that do what a line of shell would."""

    commands: list[str] = field(default_factory=list)
    tail: int = 0
    background: bool = False

    def spelled(self, directory: str) -> str:
        arguments = {
            "command": self.commands[0],
            "then": self.commands[1:],
            "directory": "" if directory == "." else directory,
            "tail": self.tail,
            "background": self.background,
        }
        given = {name: value for name, value in arguments.items() if value}
        return " ".join(
            f"{n}={json.dumps(value, ensure_ascii=False)}" for n, value in given.items()
        )


def call_for(lines: Sequence[str]) -> Call | None:
    """None if the lines need a shell, or need no respelling."""
    call = Call()
    prefix: list[str] = []
    exported: list[str] = []
    for line in lines:
        found = tokens(line)
        if [token.text for token in found[:2]] in (["sh", "-c"], ["bash", "-c"]) and found[2:]:
            found = tokens(found[2].text)
        if found and found[-1].is_operator and found[-1].text == "&":
            call.background = True
            found.pop()
        if [token.spelling for token in found[-2:]] == ["||", "true"]:
            del found[-2:]
        for pipeline in _split_at(found, ("&&", ";", "\n", "\r")):
            words = _first_of_pipeline(pipeline, call)
            if not words:
                return None
            if words[0] == "cd" and len(words) == 2 and not prefix:
                prefix = [*words, "&&"]
            elif words[0] == "export":
                exported += words[1:]
            elif words[0] not in ("source", ".", "echo"):
                call.commands.append(" ".join([*prefix, *exported, *_unwrapped(words)]))
                prefix = []
    return call if call.commands and call.commands != list(lines) else None


def _split_at(found: Sequence[Token], operators: Collection[str]) -> Iterator[list[Token]]:
    part: list[Token] = []
    for token in found:
        if not (token.is_operator and token.text in operators):
            part.append(token)
        elif part:
            yield part
            part = []
    if part:
        yield part


def _first_of_pipeline(pipeline: Sequence[Token], call: Call) -> list[str]:
    """The words of the command that does the work; none if the rest cannot be left out."""
    first, *filters = list(_split_at(pipeline, ("|",))) or [[]]
    if any(words[0].text not in _PAGERS for words in filters):
        return []
    if filters and filters[-1][0].text == "tail":
        number = re.search("[0-9]+", " ".join(token.text for token in filters[-1]))
        call.tail = int(number[0][:9]) if number else 10
    words = []
    rest = iter(first)
    for token in rest:
        if not token.is_operator:
            words.append(token.spelling)
        elif ">" not in token.text:
            return []
        elif token.text != "2>&1":
            next(rest, None)
    return words


def _unwrapped(words: list[str]) -> list[str]:
    while len(words) > 1 and words[0] in (*_WRAPPERS, *_DOWNLOADERS):
        is_counted = words[0] == "timeout" or words[:2] == ["pipx", "run"]
        words = words[2 if is_counted and words[2:] else 1 :]
    if len(words) > 1 and words[0] in ("sh", "bash") and not words[1].startswith("-"):
        script = words[1] if "/" in words[1] else f"./{words[1]}"
        return [script, *words[2:]]
    return words
