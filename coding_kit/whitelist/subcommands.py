"""Check one program's subcommand, goals or script, read as the program itself would."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from coding_kit.base.errors import Refusal
from coding_kit.base.grant import Grant
from coding_kit.base.options import parse_options
from coding_kit.base.replies import clip

_INLINE = " Inline code is not run; a script in the workspace is."


@dataclass(frozen=True)
class Outward:
    """The names that say that a script or target publishes, deploys or starts containers."""

    names: Collection[str]
    unless: Collection[str]

    def leading(self, words: Sequence[str]) -> Sequence[str]:
        """The words up to such a name: `deploy:web`, `cdk deploy`. None of `test deploy`, nor of
        `eslint ./deploy`."""
        for at, word in enumerate(words[:2]):
            is_file = at > 0 and re.search(r"[./\\]", word)
            if word.startswith("-") or is_file or _matches(word, self.unless):
                break
            if _matches(word, self.names):
                return words[: at + 1]
        return ()


@dataclass(frozen=True)
class Use:
    """One use of a whitelisted program. Each method checks it, or raises Refusal."""

    program: str
    arguments: Sequence[str]
    allowed: set[str] | None
    # The subcommands that need the network.
    installs: set[str]
    # Whether the operating system confines it.
    confined: bool
    outward: Outward
    # If it runs whatever the project defines: its own subcommands that are refused.
    any_but: Collection[str] | None = None

    def lists(self, words: Sequence[str]) -> bool:
        """Whether the words start with a subcommand that is allowed by name."""
        return self.allowed is None or starts_with_any(words, self.allowed)

    def subcommand(self) -> None:
        """The first arguments must be one of the allowed subcommands."""
        self.require(self.arguments)

    def goals(self, options_with_values: set[str]) -> list[str]:
        """Every argument that is no option must be allowed, for tools that run several goals."""
        goals = []
        words = iter(self.arguments)
        for word in words:
            if word in options_with_values:
                next(words, None)
            elif self.program == "make" and re.fullmatch(r"[0-9]+|\w+=[\w./,:+@-]*", word):
                continue
            elif self.program == "make" and re.match(r"-[A-Za-z]*E|--ev", word):
                raise self._option_refusal(word)
            elif "=" in word and not word.startswith("-"):
                if self.allowed is not None and self.any_but is None:
                    raise Refusal(f"`{self.program} {clip(word, 60)}` is not allowed.")
            elif not word.startswith("-"):
                # Gradle puts the project before the task, as in :app:test.
                goals.append(word.rpartition(":")[2] if "gradle" in self.program else word)
                self.require(goals[-1:])
        return goals

    def python(self, options: set[str]) -> tuple[str, list[str]]:
        """Gives the script, or else the module with its arguments."""
        words = iter(self.arguments)
        for option, value in parse_options(words, options, self.program, _INLINE):
            if option == "-m":
                return "", [value, *words]
            if not option and value != "-":
                return value, []
        raise Refusal(f"{self.program} runs a script in the workspace, or a module with -m.")

    def node(self, options: set[str]) -> str:
        """Gives the script, unless a mode such as --test finds its own files."""
        modes = {"--test", "--check"} if self.allowed is None else self.allowed
        has_mode = False
        for option, value in parse_options(iter(self.arguments), options | modes, "node", _INLINE):
            if "data:" in value.lower():
                raise Refusal(f"A data: URL is not allowed.{_INLINE}")
            has_mode |= option in modes or f"{option}=" in modes
            if not option and value != "-":
                return "" if has_mode else value
        if has_mode and "-" not in self.arguments:
            return ""
        raise Refusal("node runs a script in the workspace, or --test.")

    def refuse_options(self, refused: Collection[str]) -> None:
        for argument in self.arguments:
            if argument == "--":
                return
            option = argument.partition("=")[0]
            if option in refused:
                raise self._option_refusal(option)

    def _option_refusal(self, option: str) -> Refusal:
        return Refusal(
            f"`{clip(option, 40)}` is not allowed with {self.program}: it runs inline code or "
            "another program, or installs outside the project. The owner can run the command."
        )

    def require(self, words: Sequence[str], after: str = "") -> None:
        """The words must start with an allowed subcommand. `after` stands before them, as -m."""
        if self.lists(words):
            return
        prefix = f"{self.program} {after}".rstrip()
        used = f"`{prefix} {clip(' '.join(words[:2]), 60)}".rstrip() + "`"
        if starts_with_any(words, self.installs):
            raise Refusal(f"{used} needs the network.", wanted=Grant("installs"))
        if outward := self.outward.leading(words):
            raise outward_refusal([prefix, *outward])
        if self.any_but is not None and not starts_with_any(words, self.any_but):
            return
        listed = ", ".join(sorted(self.allowed or ()))
        order = " Options go after the subcommand." if words and words[0].startswith("-") else ""
        others = f" Allowed after `{prefix}`: {listed}." if listed and self.any_but is None else ""
        raise Refusal(
            f"{used} is not allowed.{order}{others}",
            wanted=Grant("command", " ".join([prefix, *self._up_to_subcommand(words)])),
        )

    def _up_to_subcommand(self, words: Sequence[str]) -> Sequence[str]:
        """The fewest words that name what is asked for: `publish`, `-r build`, `pub publish`."""
        known = {*(self.allowed or ()), *self.installs, *(self.any_but or ())}
        groups = {subcommand.partition(" ")[0] for subcommand in known if " " in subcommand}
        for at, word in enumerate(words):
            if not word.startswith("-") and word not in groups:
                return words[: at + 1]
        return words


def outward_refusal(words: Sequence[str]) -> Refusal:
    used = " ".join(words)
    return Refusal(
        f"`{clip(used, 80)}` is not allowed: by its name it publishes, deploys or uses containers.",
        wanted=Grant("command", used),
    )


def starts_with_any(words: Sequence[str], subcommands: Iterable[str]) -> bool:
    return any(
        len(words) >= len(wanted) and all(map(fnmatchcase, words, wanted))
        for wanted in map(str.split, subcommands)
    )


def _matches(word: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(word.lower(), pattern) for pattern in patterns)
