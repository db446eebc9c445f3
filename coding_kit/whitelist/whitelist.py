"""Judge a command by the server module's tables, and follow a launcher to what it launches."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from coding_kit.base.errors import Refusal
from coding_kit.base.grant import Grant
from coding_kit.base.options import parse_options
from coding_kit.base.replies import clip
from coding_kit.base.settings import Settings
from coding_kit.base.tables import AnyBut, WhitelistTables
from coding_kit.git import arguments as git_arguments
from coding_kit.programs.toolchains import PYTHONS, Programs, is_path
from coding_kit.whitelist import respelling
from coding_kit.whitelist.command_line import possible_paths
from coding_kit.whitelist.subcommands import Outward, Use, outward_refusal, starts_with_any

Allowed = dict[str, set[str] | None]

_VERSIONS = [["python3", "-V"], ["python", "-V"], ["node", "-v"], ["npm", "-v"]]
_WINDOWS_SUFFIX = re.compile(r"\.(exe|cmd|bat)$", re.IGNORECASE)
# A program in one of these is the installed tool of that name, and no script of the project's.
_TOOL_FOLDERS = ("bin", ".bin", "Scripts")
_NO_SANDBOX = "Commands run with no sandbox here, so only a short list is allowed."


@dataclass
class Verdict:
    """What an accepted command is."""

    argv: list[str]
    # The program or module that does the work, and its subcommand, goals or script.
    task: list[str] = field(default_factory=list)
    # For the path guard: words that may be paths, scripts that must exist, programs given by path.
    paths: list[str] = field(default_factory=list)
    scripts: list[str] = field(default_factory=list)
    programs: list[str] = field(default_factory=list)
    installs: bool = False
    launches: bool = False


def allowed_commands(tables: WhitelistTables, settings: Settings, confined: bool) -> Allowed:
    """What is allowed by name: the tables that apply, and the owner's additions."""
    sources: list[Mapping[str, set[str] | AnyBut | None]] = [tables.everywhere, settings.commands]
    if settings.network or settings.grants.installs:
        sources.append(tables.installs)
    if confined:
        sources += [tables.confined, {name.split()[0]: set() for name in tables.launchers}]
    allowed: Allowed = {}
    for source in sources:
        for program, entry in source.items():
            before = allowed.get(program, set())
            named = set() if isinstance(entry, AnyBut) else entry
            allowed[program] = None if before is None or named is None else before | named
    return allowed


@dataclass(frozen=True, kw_only=True)
class Whitelist:
    """For the commands of one folder."""

    tables: WhitelistTables
    settings: Settings
    confined: bool
    programs: Programs
    folder: Path
    # Checks a git command, and gives the arguments that may be paths.
    check_git: Callable[[Use], list[str]]
    # Whether an earlier command of the call may still install the program.
    ahead: bool = False

    def check(self, words: Sequence[str]) -> Verdict:
        """Raises Refusal unless the command is allowed."""
        try:
            return _Check(self, self.confined).verdict(words)
        except Refusal as refusal:
            if not self.confined and refusal.wanted:
                raise self._for_lack_of_a_sandbox(words, refusal) from None
            raise

    def _for_lack_of_a_sandbox(self, words: Sequence[str], refusal: Refusal) -> Refusal:
        try:
            confined = _Check(self, confined=True).verdict(words)
        except Refusal as also:
            return also if also.wanted == Grant("installs") else refusal
        wanted = refusal.wanted
        if wanted == Grant("command", words[0]) and confined.task[-1] in words:
            # `npx tsc`, not all of npx.
            wanted = Grant("command", " ".join(words[: words.index(confined.task[-1]) + 1]))
        return Refusal(f"{_NO_SANDBOX} {refusal.reason}", wanted=wanted)


class _Check:
    def __init__(self, whitelist: Whitelist, confined: bool) -> None:
        self._whitelist, self._tables, self._confined = whitelist, whitelist.tables, confined
        self._allowed = allowed_commands(self._tables, whitelist.settings, confined)
        self._outward = Outward(self._tables.outward_names, self._tables.inward_names)
        self._verdict = Verdict([])

    def verdict(self, words: Sequence[str]) -> Verdict:
        program, *arguments = words
        if program not in self._allowed and not is_path(program):
            # Program lookup adds the suffix again.
            program = _WINDOWS_SUFFIX.sub("", program)
        if program == "git" and arguments[:1] == ["--no-pager"]:
            del arguments[0]
        self._verdict.argv = [program, *arguments]
        self._program(self._verdict.argv)
        return self._verdict

    def _program(self, words: Sequence[str]) -> None:
        program, *arguments = words
        self._refuse_owners_program(program, arguments)
        name = self._listed_name(program)
        if is_path(program) and self._whitelist.programs.is_own(program, self._whitelist.folder):
            self._verdict.programs.append(program)
        self._verdict.task = [name or program]
        if name is None:
            self._unlisted(program, arguments)
            return
        self._refuse_arguments(name, arguments)
        if arguments in (["--version"], ["--help"]) or list(words) in _VERSIONS:
            return
        use = self._use(name, arguments)
        if name == "git":
            self._verdict.paths += self._whitelist.check_git(use)
            return
        if name in PYTHONS:
            launched = self._python(use)
        elif name == "node":
            launched = self._script(use.node(self._tables.node_options))
        elif name in self._tables.goal_programs:
            launched = self._goals(use)
        else:
            launched = self._subcommand(use)
        own = arguments[: len(arguments) - len(launched)]
        self._check_options(self._use(name, own))
        if launched:
            self._program(launched)

    def _refuse_owners_program(self, program: str, arguments: Sequence[str]) -> None:
        if os.path.basename(program) in self._tables.owners_programs and "allow" in arguments:
            raise Refusal("Only the owner runs an `allow` line, in their own terminal or panel.")

    def _listed_name(self, program: str) -> str | None:
        """The entry whose rules hold: `python3` for `.venv/bin/python3.12`."""
        if program in self._allowed:
            return program
        if not self._confined:
            return None
        *folders, name = re.split(r"[\\/]", _WINDOWS_SUFFIX.sub("", program))
        if folders and not self._whitelist.programs.is_own(program, self._whitelist.folder):
            return None
        for pattern, listed in self._tables.other_names.items():
            if fnmatchcase(name, pattern):
                return listed
        is_tool = bool(folders) and folders[-1] in _TOOL_FOLDERS and name != "git"
        return name if is_tool and name in self._allowed else None

    def _use(self, name: str, arguments: Sequence[str]) -> Use:
        entry = self._tables.confined.get(name) if self._confined else None
        return Use(
            name,
            arguments,
            self._allowed[name],
            self._tables.installs.get(name, set()),
            self._confined,
            self._outward,
            entry.refused if isinstance(entry, AnyBut) else None,
        )

    def _refuse_arguments(self, name: str, arguments: Sequence[str]) -> None:
        refused = self._tables.refused_arguments
        found = [at for at, word in enumerate(arguments) if _without_value(word) in refused]
        if found and arguments[found[0]] == "exec" and f"{name} exec" in self._tables.launchers:
            after_options = self._after_leading_options(name, arguments)
            if len(after_options) == len(arguments) - found[0]:
                del found[0]
        if not found:
            return
        word = arguments[found[0]]
        position = len(self._verdict.argv) - len(arguments) + found[0]
        respelled = respelling.without_whole_argument(
            self._verdict.argv, position, self._tables.text_options, self._whitelist.folder
        )
        instead = f"This spelling works: {respelled}" if respelled else "The owner can run it."
        if name == "git":
            instead = git_arguments.instead_of_refused_word(arguments) or instead
        raise Refusal(
            f"`{clip(word, 40)}` is refused as a whole argument in every command, as are all of "
            f"{', '.join(sorted(refused))}. {instead}"
        )

    def _check_options(self, use: Use) -> None:
        tables, verdict = self._tables, self._verdict
        use.refuse_options(tables.inline_options.get(use.program, ()))
        if verdict.installs or not self._confined:
            use.refuse_options(tables.refused_options.get(verdict.task[0], ()))
        takes_goals = use.program in tables.goal_programs
        text_options = tables.goal_text_options if takes_goals else tables.text_options
        verdict.paths += possible_paths(use.arguments, text_options)

    # Each of the next four gives the command that the program launches, if there is one.

    def _python(self, use: Use) -> list[str]:
        script, module = use.python(self._tables.python_options)
        if script:
            return self._script(script)
        is_a_program = module[0] in self._allowed and module[0] in self._tables.confined
        if self._confined and is_a_program and not use.lists(module):
            return module
        self._refuse_owners_program(module[0], module[1:])
        use.require(module, "-m")
        self._verdict.task = module[:1]
        self._verdict.installs = starts_with_any(module, use.installs)
        return []

    def _script(self, script: str) -> list[str]:
        if script:
            self._verdict.scripts.append(script)
        self._verdict.task.append(script or "--test")
        return []

    def _goals(self, use: Use) -> list[str]:
        goals = use.goals(self._tables.goal_programs[use.program])
        self._verdict.task += goals
        self._verdict.installs = bool(goals) and use.installs.issuperset(goals)
        return []

    def _subcommand(self, use: Use) -> list[str]:
        words = list(use.arguments)
        if self._confined and not use.lists(words):
            if use.program in self._tables.launchers:
                return self._launched(use.program, words)
            words = self._after_leading_options(use.program, words)
            if words and f"{use.program} {words[0]}" in self._tables.launchers:
                return self._launched(f"{use.program} {words[0]}", words[1:])
        if not words and use.program in self._tables.bare_installs:
            words = ["install"]
        is_install = starts_with_any(words, use.installs)
        stays_offline = self._confined and not self._tables.offline_options.isdisjoint(words)
        if not (is_install and stays_offline):
            use.require(words)
        if use.allowed is not None:
            self._verdict.task += words[: 2 if words[:1] == ["run"] else 1]
        self._verdict.installs = is_install
        return []

    def _launched(self, launcher: str, words: Sequence[str]) -> list[str]:
        hint = " A launcher downloads nothing here."
        launched = _after_options(words, self._tables.launchers[launcher], launcher, hint)
        if not launched:
            raise Refusal(f"`{launcher}` needs the program to run.")
        self._verdict.launches = True
        return launched

    def _after_leading_options(self, program: str, words: Sequence[str]) -> list[str]:
        for selector in self._tables.selectors.get(program, ()):
            if starts_with_any(words, [selector]):
                words = words[len(selector.split()) :]
        options = self._tables.leading_options.get(program)
        if options is None:
            return list(words)
        return _after_options(words, options, program, " Other options go after the subcommand.")

    def _unlisted(self, program: str, arguments: Sequence[str]) -> None:
        """Under confinement, the project's own scripts and installed programs need no entry."""
        name = os.path.basename(program)
        if not self._confined or not self._belongs_to_project(program):
            raise self._unknown(program, arguments)
        self._refuse_arguments(name, arguments)
        if outward := self._outward.leading([name, *arguments]):
            raise outward_refusal([program, *outward[1:]])
        self._verdict.paths += possible_paths(arguments, self._tables.text_options)

    def _belongs_to_project(self, program: str) -> bool:
        programs = self._whitelist.programs
        if programs.is_own(program, self._whitelist.folder):
            return True
        if is_path(program) or not (self._verdict.launches or self._whitelist.ahead):
            return False
        # What the system lacks, a launcher can find only among the project's packages and tasks.
        return programs.system_program(program) is None and not respelling.is_habit(program)

    def _unknown(self, program: str, arguments: Sequence[str]) -> Refusal:
        used = f"`{clip(program, 60)}`"
        name = re.split(r"[\\/]", _WINDOWS_SUFFIX.sub("", program))[-1]
        if instead := respelling.instead_of(program, name):
            return Refusal(f"{used} is not an allowed program. {instead}")
        if name in self._tables.refused_arguments:
            return Refusal(f"{used} is not an allowed program. The owner can run it.")
        if self._outward.leading([name]):
            subcommand = [word for word in arguments[:1] if re.fullmatch("[a-z]+", word)]
            return outward_refusal([program, *subcommand])
        if name in self._allowed:
            return Refusal(
                f"{used} is not an allowed program. Named without its path, `{name}` runs the "
                "project's own first."
            )
        others = "It is neither a listed development tool nor installed in the project."
        if not self._confined:
            others = f"Allowed: {', '.join(self._allowed)}."
        # What a launcher starts is checked by its own name, so that is the name to allow.
        return Refusal(
            f"{used} is not an allowed program. {others}", wanted=Grant("command", program)
        )


def _after_options(words: Sequence[str], options: set[str], subject: str, hint: str) -> list[str]:
    rest = iter(words)
    for option, value in parse_options(rest, options, subject, hint):
        if not option:
            return [value, *rest]
    return []


def _without_value(argument: str) -> str:
    return "--force" if argument.startswith("--force=") else argument
