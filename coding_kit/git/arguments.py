"""Check git's subcommand and options."""

import json
import posixpath
import re
import shlex
import string
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from coding_kit.base.errors import Refusal
from coding_kit.base.grant import Grant
from coding_kit.base.options import parse_options
from coding_kit.base.replies import clip
from coding_kit.git.command import GitCommand
from coding_kit.whitelist.command_line import possible_paths
from coding_kit.whitelist.plan import Command, Typed
from coding_kit.whitelist.subcommands import Use

# What models type from habit, and the spelling that does the job without discarding anything.
_GENTLER = {
    "branch": {"-D": "-d", "-M": "-m"},
    "switch": {"-C": "-c"},
    "checkout": {"-B": "-b"},
}
_CALL_CHARS = 300


@dataclass(frozen=True, kw_only=True)
class GitRules:
    """The server module's tables. A key is a subcommand, or one with its action."""

    options: Mapping[str, set[str]]
    # What a sandbox adds to them.
    confined_options: Mapping[str, set[str]]
    inspecting: set[str]
    # These inspect if they are given no name, or one of `listing_options`.
    listing: set[str]
    listing_options: set[str]

    def all_options(self, name: str) -> set[str]:
        return self.options.get(name, set()) | self.confined_options.get(name, set())

    def actions(self, subcommand: str) -> list[str]:
        names = (name.partition(" ") for name in self.confined_options)
        return [action for first, _, action in names if first == subcommand and action]


def parse(arguments: Sequence[str], rules: GitRules) -> GitCommand:
    name, *rest = arguments or [""]
    if rules.actions(name) and rest and not rest[0].startswith("-"):
        name = f"{name} {rest.pop(0)}"
    if name in ("--version", "--help"):
        return GitCommand(name, writes=False)
    if name not in rules.options and name not in rules.confined_options:
        return GitCommand(name, writes=True)

    listed = rules.all_options(name)
    known = {option.rstrip("=?") for option in listed}
    # So that an unlisted option can be named in the refusal, or let through by a grant.
    others = {f"-{letter}" for letter in string.ascii_letters + string.digits}
    others |= {word.partition("=")[0] for word in rest if word.startswith("--")}
    readable = listed | {each + "=?" * each.startswith("--") for each in others - known}
    parsed = list(parse_options(iter(rest), readable, f"git {name}"))
    options = {option: value for option, value in parsed if option}
    words, paths = [value for option, value in parsed if not option], None
    if "--" in rest:
        tail = rest[rest.index("--") + 1 :]
        if words[len(words) - len(tail) :] == tail:
            words, paths = words[: len(words) - len(tail)], tail

    unlisted = [option for option in options if option not in known]
    writes = name not in rules.inspecting
    if name in rules.listing:
        plain = [*words, *(paths or ())]
        lists = rules.listing_options & options.keys() and not any(w[:1] == "-" for w in plain)
        narrow = {option.rstrip("=?") for option in rules.options[name]}
        writes = bool(options.keys() - narrow or (plain and not lists))
    files = [value for option, value in parsed if option in ("-F", "--file") and writes]
    files += [value.rpartition(":")[2] for o, value in parsed if (name, o) == ("log", "-L")]
    return GitCommand(name, writes, options, words, paths, unlisted, files)


def check(
    use: Use, rules: GitRules, granted: set[str] | None, directory: str, text_options: set[str]
) -> tuple[list[str], list[str]]:
    """Gives the arguments that may be paths, and the names in any `REVISION:name`.

    `granted` is what the owner allows of git, where None is every subcommand.
    """
    _refuse_leading_options(use.arguments, directory)
    use.subcommand()
    command = parse(use.arguments, rules)
    grants = _grants_for(command, granted)
    if command.name not in rules.options and command.name not in rules.confined_options:
        if grants is None:
            raise _action_refusal(command, rules)
        return possible_paths(use.arguments[1:], text_options), []
    if grants is None and not use.confined:
        _refuse_without_sandbox(command, rules)
    # A grant of a subcommand that the narrow list lacks covers all of its options.
    is_whole = grants is not None and command.name not in rules.options and [] in grants
    for option in command.unlisted:
        if not is_whole and not any(option in options for options in grants or ()):
            raise _option_refusal(use.arguments, command, option, rules)

    words = command.plain
    if command.name == "grep" and not command.has("-e"):
        del words[:1]
    words += [*command.files, *filter(None, map(command.value, command.unlisted))]
    for word in words:
        if re.match(r":[!^]*/|:\([^)]*top", word):
            raise Refusal(
                f"`{clip(word, 60)}` starts at the repository's top, not in `directory`. "
                "`.` is all of `directory`."
            )
    stored = [re.sub(r"^:(\([^)]*\)|[0-3]:)|^[^:]*:", "", word) for word in words if ":" in word]
    return words + stored, stored


def _grants_for(command: GitCommand, granted: set[str] | None) -> list[list[str]] | None:
    """The options that each grant of this command names; None if there is no such grant."""
    if granted is None:
        return [[]]
    name, found = command.name.split(), []
    for entry in map(str.split, granted):
        wanted = [word for word in entry if not word.startswith("-")]
        if 0 < len(wanted) <= len(name) and all(map(fnmatchcase, name, wanted)):
            found.append([word for word in entry if word.startswith("-")])
    return found or None


def _spelled(arguments: Sequence[str]) -> str:
    return clip(shlex.join(["git", *arguments]), _CALL_CHARS)


def _refuse_leading_options(arguments: Sequence[str], directory: str) -> None:
    if not arguments or not arguments[0].startswith("-"):
        return
    rest, moved = list(arguments), False
    while rest and rest[0].startswith("-"):
        option = rest.pop(0)
        value = rest.pop(0) if rest and option in ("-C", "-c", "--git-dir", "--work-tree") else ""
        if option == "-C":
            directory, moved = posixpath.normpath(posixpath.join(directory, value)), True
    call = f"command={json.dumps(_spelled(rest or ['status']), ensure_ascii=False)}"
    if moved or directory != ".":
        call += f", directory={json.dumps(clip(directory, _CALL_CHARS), ensure_ascii=False)}"
    instead = "`directory` stands in for -C" if moved else "Git opens no editor or pager here"
    raise Refusal(
        f"git takes no option before its subcommand, so `{clip(arguments[0], 40)}` is not "
        f"allowed. {instead}. This works: {call}"
    )


def _refuse_without_sandbox(command: GitCommand, rules: GitRules) -> None:
    narrow = {option.rstrip("=?") for option in rules.options.get(command.name, ())}
    wanted = Grant("command", f"git {command.name}")
    for option in command.options:
        if option not in narrow and option not in command.unlisted:
            raise Refusal(f"`git {command.name} {option}` is not allowed.", wanted=wanted)
    if command.name in rules.listing and command.writes and not command.unlisted:
        raise Refusal(
            f"git {command.name} only lists here. A pattern goes after --list.", wanted=wanted
        )


def _action_refusal(command: GitCommand, rules: GitRules) -> Refusal:
    name, actions = clip(command.name, 60), ", ".join(sorted(rules.actions(command.subcommand)))
    return Refusal(
        f"`git {name}` is not allowed. Allowed after `git {command.subcommand}`: {actions}.",
        wanted=Grant("command", f"git {name}"),
    )


def _option_refusal(
    arguments: Sequence[str], command: GitCommand, option: str, rules: GitRules
) -> Refusal:
    used = f"git {command.name} {clip(option, 40)}"
    if gentler := _GENTLER.get(command.name, {}).get(option):
        call = _spelled([gentler if word == option else word for word in arguments])
        hint = f"It can discard commits; `{call}` cannot."
    else:
        listed = sorted({known.rstrip("=?") for known in rules.all_options(command.name)})
        hint = f"Allowed options: {' '.join(listed)}."
    return Refusal(f"`{used}` is not allowed. {hint}", wanted=Grant("command", used))


def instead_of_refused_word(arguments: Sequence[str]) -> str:
    """What does the job of a git command that holds a word which no command may; or ""."""
    subcommand, *rest = arguments or [""]
    words = [word for word in rest if not word.startswith("-")]
    if [subcommand, *rest[:1]] == ["stash", "push"]:
        return f"This works: `{_spelled(['stash', *_with_separator(rest[1:])])}`"
    if subcommand == "rm" and "--cached" not in rest:
        return "delete_file removes a file, and `git add` then stages that."
    if subcommand == "reset" and "--hard" in rest and words in ([], ["HEAD"]):
        return "`git restore --staged --worktree .` discards uncommitted changes."
    if subcommand == "reset":
        paths = words[1:] if words[:1] == ["HEAD"] else words
        if {"--hard", "--soft"} & {*rest} or any(re.search(r"[~^]|@{", p) for p in paths):
            return "`git revert` takes a commit back, and `git switch -c NAME COMMIT` starts anew."
        return f"This unstages: `{_spelled(['restore', '--staged', '--', *(paths or ['.'])])}`"
    return ""


def _with_separator(arguments: Sequence[str]) -> list[str]:
    """Without `push`, git stash takes paths only after `--`."""
    for at, (before, word) in enumerate(zip(["", *arguments], arguments, strict=False)):
        if word == "--":
            break
        if not word.startswith("-") and not re.fullmatch(r"-[a-z]*m|--message", before):
            return [*arguments[:at], "--", *arguments[at:]]
    return list(arguments)


def with_program(typed: Typed) -> Typed:
    """inspect_git takes `status` as well as `git status`."""
    if typed.command.split()[:1] in (["git"], ["git.exe"]):
        return typed
    return replace(typed, command=f"git {typed.command or 'status'}")


def require_inspecting(command: Command) -> None:
    if command.git is None or command.git.writes:
        raise Refusal(
            f"`{_spelled(command.argv[1:])}` can change the repository, and inspect_git only "
            "looks. run_command runs it."
        )
