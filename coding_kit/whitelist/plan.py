"""The commands of one run_command call, from what was typed to what may run."""

import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from coding_kit.base import limits
from coding_kit.base.access import Sight
from coding_kit.base.errors import Refusal
from coding_kit.base.messages import Message, sentences
from coding_kit.base.replies import clip
from coding_kit.base.tables import VariableTables
from coding_kit.git import GitCommand, writing_refusal
from coding_kit.whitelist import respelling
from coding_kit.whitelist.command_line import Token, tokens

_ASSIGNMENT = re.compile(r"[A-Za-z_][A-Za-z0-9_]*=")
# As a model writes them in a call.
_ON_ONE_LINE = str.maketrans({"\n": r"\n", "\r": r"\r", "\t": r"\t"})


@dataclass(frozen=True)
class Command:
    """One that may run."""

    argv: Sequence[str]
    cwd: Path
    variables: Mapping[str, str] = field(default_factory=dict)
    git: GitCommand | None = None
    # The program or module that does the work, and its subcommand, goals or script.
    task: Sequence[str] = ("",)
    installs: bool = False
    launches: bool = False
    sight: Sight = ""
    # What its reply is to say.
    notes: Sequence[str] = ()
    # An install that must come before it; or why that cannot, to be said if the command fails.
    first: "Step | None" = None
    lacks: Refusal | None = None


@dataclass(frozen=True)
class Typed:
    """One that is not checked yet, without the three spellings that start no second program."""

    command: str
    directory: str
    variables: Mapping[str, str]
    # Whether an earlier command of the call may still make its folder, script or program.
    ahead: bool = False


@dataclass(frozen=True)
class Step:
    title: str
    # Checks it when its turn has come, or raises Refusal.
    approve: Callable[[], Command]


Approve = Callable[[Typed], Command]


def plan(lines: Sequence[str], directory: str, approve: Approve) -> list[Step]:
    """Raises Refusal if any command is not allowed, with another call if that would pass."""
    if len(lines) > limits.COMMANDS_IN_CALL:
        raise Refusal.of("no_shell.too_many", most=limits.COMMANDS_IN_CALL)
    try:
        return _steps(lines, directory, approve)
    except Refusal as refusal:
        call = respelling.call_for(lines)
        if call is None:
            if _cause(refusal.reason) != Message("no_shell.operator", operator="|"):
                raise
            raise Refusal(sentences(refusal.reason, Message("no_shell.pipe"))) from None
        spelled = call.spelled(directory)
        try:
            _steps(call.commands, directory, approve)
        except Refusal as also:
            if _cause(also.reason) == _cause(refusal.reason):
                raise refusal from None
            same = Message("no_shell.same_call", call=spelled) if also.wanted else None
            both = Message(
                "no_shell.also", reason=sentences(refusal.reason, same), also=also.reason
            )
            raise Refusal(both, wanted=also.wanted) from None
        raise Refusal.of("no_shell.call", reason=refusal.reason, call=spelled) from None


def _cause(reason: Message) -> object:
    return reason.fields["reason"] if reason.kind == "no_shell.nothing_ran" else reason


def inspecting(line: str, directory: str, approve: Approve) -> list[Step]:
    """For inspect_git, which takes `status` as well as `git status`, and nothing that writes."""

    def approve_git(typed: Typed) -> Command:
        if typed.command.split()[:1] not in (["git"], ["git.exe"]):
            typed = replace(typed, command=f"git {typed.command or 'status'}")
        command = approve(typed)
        if command.git is None or command.git.writes:
            raise writing_refusal(command.argv[1:])
        return command

    return plan([line], directory, approve_git)


def _steps(lines: Sequence[str], directory: str, approve: Approve) -> list[Step]:
    steps: list[Step] = []
    for line in lines:
        try:
            typed = _taken_apart(line, directory)
            command = approve(replace(typed, ahead=bool(steps)))
        except Refusal as refusal:
            if len(lines) == 1:
                raise
            reason = Message("no_shell.nothing_ran", line=clip(line, 60), reason=refusal.reason)
            raise Refusal(reason, wanted=refusal.wanted) from None
        # As in a shell, a `cd` holds for the commands after it.
        directory = typed.directory
        at_its_turn = partial(approve, typed) if steps else partial(_same, command)
        steps.append(Step(typed.command.translate(_ON_ONE_LINE), at_its_turn))
    return steps


def _same(command: Command) -> Command:
    return command


def _taken_apart(line: str, directory: str) -> Typed:
    found = tokens(line)
    if len(found) > 3 and [found[0].spelling, found[2].spelling] == ["cd", "&&"]:
        directory = os.path.join("" if directory == "." else directory, found[1].text)
        del found[:3]
    if len(found) > 1 and found[-1].spelling == "2>&1":
        found.pop()
    variables = {}
    while len(found) > 1 and _ASSIGNMENT.match(found[0].spelling):
        name, value = _assignment(found.pop(0))
        variables[name] = value
    return Typed(" ".join(token.spelling for token in found), directory, variables)


def _assignment(token: Token) -> tuple[str, str]:
    name, _, value = token.text.partition("=")
    if re.search(r"(?<!\\)\$[A-Za-z_{]", re.sub("'[^']*'", "", token.spelling)):
        raise Refusal.of("no_shell.not_expanded", name=name)
    return name, value


def checked_variables(
    variables: Mapping[str, str], tables: VariableTables, *, is_git: bool, confined: bool
) -> dict[str, str]:
    """The variables to set, or a Refusal."""
    kept = {}
    for name, value in variables.items():
        if _is_listed(name, tables.ignored):
            continue
        if is_git and not _is_listed(name, tables.for_git):
            raise Refusal.of("whitelist.variable_for_git", name=name, names=sorted(tables.for_git))
        if _is_listed(name, tables.refused) and not _is_listed(name, tables.for_git):
            raise Refusal.of("whitelist.variable", name=name)
        if not confined and _is_listed(name, tables.refused_unconfined):
            raise Refusal.of("whitelist.variable_unconfined", name=name)
        kept[name] = value
    return kept


def _is_listed(name: str, patterns: Collection[str]) -> bool:
    # Windows and npm take a name in any letter case.
    return any(fnmatchcase(name.upper(), pattern) for pattern in patterns)
