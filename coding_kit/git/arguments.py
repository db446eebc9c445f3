"""Read and check a model's git subcommand and options."""

import json
import posixpath
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from coding_kit.base import hosts
from coding_kit.base.errors import Refusal
from coding_kit.base.grant import Grant
from coding_kit.base.messages import Message
from coding_kit.base.options import bare, parse_options, with_unknown
from coding_kit.base.replies import clip
from coding_kit.base.tables import GitRules

# What models type from habit, and the spelling that does the job without discarding anything.
_GENTLER = {
    "branch": {"-D": "-d", "-M": "-m"},
    "switch": {"-C": "-c"},
    "checkout": {"-B": "-b"},
}
_CALL_CHARS = 300
# `reset` is refused as a whole argument, so a bisect is ended by a word of our own.
RESPELLED = {"bisect end": ("bisect", "reset")}
_STARTING_A_PROGRAM = ("bisect run", "bisect visualize", "bisect view")

# In a refspec, `+` overwrites a branch, and a pattern has --prune delete those that it matches.
_LOSES_REFS = re.compile(r"^\+|:.*\*|:refs/(?!heads/|tags/|remotes/)")


@dataclass(frozen=True)
class GitCommand:
    # The subcommand, with its action if it has one, as in "stash pop".
    name: str
    # Whether it may change the repository or the working tree.
    writes: bool
    options: Mapping[str, str] = field(default_factory=dict)
    # The plain arguments before `--`, and those after it if it is there.
    words: Sequence[str] = ()
    paths: Sequence[str] | None = None
    # The options that no table lists. Only a grant lets them through.
    unlisted: Sequence[str] = ()
    # The files that its options name.
    files: Sequence[str] = ()

    @property
    def subcommand(self) -> str:
        return self.name.partition(" ")[0]

    @property
    def plain(self) -> list[str]:
        return [*self.words, *(self.paths or ())]

    def has(self, *options: str) -> bool:
        return any(option in self.options for option in options)

    def value(self, *options: str) -> str:
        return next((self.options[option] for option in options if option in self.options), "")


def _all_options(rules: GitRules, name: str) -> set[str]:
    return rules.options.get(name, set()) | rules.confined_options.get(name, set())


def _actions(rules: GitRules, subcommand: str) -> list[str]:
    names = (name.partition(" ") for name in rules.confined_options)
    return sorted(action for first, _, action in names if first == subcommand and action)


def parse_arguments(arguments: Sequence[str], rules: GitRules) -> GitCommand:
    name, *rest = arguments or [""]
    if _actions(rules, name) and rest and not rest[0].startswith("-"):
        name = f"{name} {rest.pop(0)}"
    if name in ("--version", "--help"):
        return GitCommand(name, writes=False)
    if name not in rules.options and name not in rules.confined_options:
        return GitCommand(name, writes=True)

    listed = _all_options(rules, name)
    # So that an unlisted option can be named in the refusal, or let through by a grant.
    parsed = list(parse_options(iter(rest), with_unknown(listed, rest), f"git {name}"))
    options = {option: value for option, value in parsed if option}
    words, paths = [value for option, value in parsed if not option], None
    if "--" in rest:
        tail = rest[rest.index("--") + 1 :]
        if words[len(words) - len(tail) :] == tail:
            words, paths = words[: len(words) - len(tail)], tail

    unlisted = [option for option in options if option not in bare(listed)]
    writes = name not in rules.inspecting
    if name in rules.listing:
        plain = [*words, *(paths or ())]
        lists = rules.listing_options & options.keys() and not any(w[:1] == "-" for w in plain)
        writes = bool(options.keys() - bare(rules.options[name]) or (plain and not lists))
    files = [value for option, value in parsed if option in ("-F", "--file") and writes]
    files += [value.rpartition(":")[2] for o, value in parsed if (name, o) == ("log", "-L")]
    return GitCommand(name, writes, options, words, paths, unlisted, files)


def check_arguments(
    arguments: Sequence[str], rules: GitRules, granted: set[str] | None, *, confined: bool
) -> tuple[list[str] | None, list[str]]:
    """Gives the arguments that may be paths, if it can tell, and the names in any `REVISION:name`.

    `granted` is what the owner allows of git, where None is every subcommand.
    """
    command = parse_arguments(arguments, rules)
    if command.name in _STARTING_A_PROGRAM:
        raise Refusal.of("git_arguments.bisect_starts_a_program", name=command.name)
    grants = _grants_for(command, granted)
    if command.name not in rules.options and command.name not in rules.confined_options:
        if grants is None:
            name, first = clip(command.name, 60), command.subcommand
            wanted, actions = Grant("command", f"git {name}"), _actions(rules, first)
            raise Refusal.of(
                "git_arguments.action", name=name, first=first, names=actions, wanted=wanted
            )
        return None, []
    if grants is None and not confined:
        _refuse_without_sandbox(command, rules)
    # A grant of a subcommand that the narrow list lacks covers all of its options.
    is_whole = grants is not None and command.name not in rules.options and [] in grants
    for option in command.unlisted:
        if not is_whole and not any(option in options for options in grants or ()):
            raise _option_refusal(arguments, command, option, rules)

    words = command.plain
    if command.name == "fetch":
        words = [word for word in words if not hosts.in_address(word)]
        if not is_whole and any(map(_LOSES_REFS.search, words)):
            wanted = Grant("command", "git fetch")
            raise Refusal.of("whitelist.not_allowed", used=_spelled(arguments), wanted=wanted)
    if command.name == "grep" and not command.has("-e"):
        del words[:1]
    words += [*command.files, *filter(None, map(command.value, command.unlisted))]
    for word in words:
        if re.match(r":[!^]*/|:\([^)]*top", word):
            raise Refusal.of("git_arguments.from_the_top", word=clip(word, 60))
    stored = [re.sub(r"^:(\([^)]*\)|[0-3]:)|^[^:]*:", "", word) for word in words if ":" in word]
    return words + stored, stored


def is_granted(command: GitCommand, option: str, granted: set[str] | None) -> bool:
    """By a grant that names the option, or by one of all of git."""
    return granted is None or any(option in each for each in _grants_for(command, granted) or ())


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


def refuse_leading_options(arguments: Sequence[str], directory: str) -> None:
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
    instead = Message("git_arguments.directory" if moved else "git_arguments.no_editor")
    option = clip(arguments[0], 40)
    raise Refusal.of("git_arguments.option_first", option=option, instead=instead, call=call)


def _refuse_without_sandbox(command: GitCommand, rules: GitRules) -> None:
    used = f"git {command.name}"
    wanted, narrow = Grant("command", used), bare(rules.options.get(command.name, ()))
    # It is how an amend keeps the message.
    narrow = {*narrow, "--no-edit"} if command.has("--amend") else narrow
    for option in command.options:
        if option not in narrow and option not in command.unlisted:
            raise Refusal.of("whitelist.not_allowed", used=f"{used} {option}", wanted=wanted)
    if command.name in rules.listing and command.writes and not command.unlisted:
        raise Refusal.of("git_arguments.only_lists", name=command.name, wanted=wanted)


def _option_refusal(
    arguments: Sequence[str], command: GitCommand, option: str, rules: GitRules
) -> Refusal:
    used = f"git {command.name} {clip(option, 40)}"
    wanted = Grant("command", used)
    if gentler := _GENTLER.get(command.name, {}).get(option):
        call = _spelled([gentler if word == option else word for word in arguments])
        return Refusal.of("git_arguments.discards", used=used, call=call, wanted=wanted)
    names = " ".join(sorted(bare(_all_options(rules, command.name))))
    return Refusal.of("git_arguments.option", used=used, names=names, wanted=wanted)


def writing_refusal(arguments: Sequence[str]) -> Refusal:
    return Refusal.of("git_arguments.only_looks", call=_spelled(arguments))


def instead_of_refused_word(arguments: Sequence[str]) -> Message | None:
    """What does the job of a git command that holds a word which no command may."""
    subcommand, *rest = arguments or [""]
    words = [word for word in rest if not word.startswith("-")]
    if [subcommand, *rest[:1]] == ["stash", "push"]:
        call = _spelled(["stash", *_with_separator(rest[1:])])
        return Message("git_arguments.instead_of_push", call=call)
    if [subcommand, *rest[:1]] == ["bisect", "reset"]:
        return Message("git_arguments.instead_of_ending")
    if subcommand == "rm" and "--cached" not in rest:
        return Message("git_arguments.instead_of_rm")
    if subcommand == "reset" and "--hard" in rest and words in ([], ["HEAD"]):
        return Message("git_arguments.instead_of_discarding")
    if subcommand == "reset":
        paths = words[1:] if words[:1] == ["HEAD"] else words
        if {"--hard", "--soft"} & {*rest} or any(re.search(r"[~^]|@{", p) for p in paths):
            return Message("git_arguments.instead_of_going_back")
        call = _spelled(["restore", "--staged", "--", *(paths or ["."])])
        return Message("git_arguments.instead_of_unstaging", call=call)
    return None


def _with_separator(arguments: Sequence[str]) -> list[str]:
    """Without `push`, git stash takes paths only after `--`."""
    for at, (before, word) in enumerate(zip(["", *arguments], arguments, strict=False)):
        if word == "--":
            break
        if not word.startswith("-") and not re.fullmatch(r"-[a-z]*m|--message", before):
            return [*arguments[:at], "--", *arguments[at:]]
    return list(arguments)
