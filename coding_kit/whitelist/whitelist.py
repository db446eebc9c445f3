"""Judge a command by the server module's tables, and follow a launcher to what it launches."""

import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from itertools import pairwise
from pathlib import Path

from coding_kit import git
from coding_kit.base.access import Sight
from coding_kit.base.errors import Refusal
from coding_kit.base.grant import Grant
from coding_kit.base.messages import Message, sentences
from coding_kit.base.replies import clip
from coding_kit.base.settings import Settings
from coding_kit.base.tables import WhitelistTables
from coding_kit.base.toolchain import Toolchain
from coding_kit.programs.toolchains import PYTHONS, Programs, folders_up, is_path
from coding_kit.whitelist import respelling, rules, tool_calls
from coding_kit.whitelist.command_line import possible_paths
from coding_kit.whitelist.subcommands import Use, outward_refusal
from coding_kit.workspace.project import Project

_VERSIONS = [["python3", "-V"], ["python", "-V"], ["node", "-v"], ["npm", "-v"]]
_WINDOWS_SUFFIX = re.compile(r"\.(exe|cmd|bat)$", re.IGNORECASE)
# A program in one of these is the installed tool of that name, and no script of the project's.
_TOOL_FOLDERS = ("bin", ".bin", "Scripts")
_NO_TOOLCHAIN = Toolchain()


@dataclass
class Verdict:
    """What an accepted command is."""

    argv: list[str]
    # The program or module that does the work, and its subcommand, goals or script.
    task: list[str] = field(default_factory=list)
    # For the path guard: words that may be paths, scripts that must exist, programs given by path,
    # and the names in git's `REVISION:name`.
    paths: list[str] = field(default_factory=list)
    scripts: list[str] = field(default_factory=list)
    programs: list[str] = field(default_factory=list)
    stored: list[str] = field(default_factory=list)
    installs: bool = False
    # How many of the last arguments are the command that a launcher starts.
    launches: int = 0
    sight: Sight = ""
    # The values of a utility's options, as after `find -name`. It reads their wildcards itself.
    patterns: list[str] = field(default_factory=list)
    # What its reply is to say.
    notes: list[str] = field(default_factory=list)
    # Why it cannot run now, although it is allowed.
    obstacle: Message | None = None


def allowed_commands(tables: WhitelistTables, settings: Settings) -> dict[str, set[str] | None]:
    """What is allowed by name: the short list, the owner's additions, and granted installs."""
    additions = [*settings.commands.items()]
    if settings.network or settings.grants.installs:
        installs = rules.spelled_out(each.installs for each in tables.toolchains)
        additions += [each for each in installs.items() if not tables.is_narrowed(each[0])]
    allowed = dict(tables.everywhere)
    for program, entry in additions:
        before = allowed.get(program, set())
        allowed[program] = None if before is None or entry is None else before | entry
    return allowed


@dataclass(kw_only=True)
class Whitelist:
    """For one command, which is to run in `cwd`."""

    tables: WhitelistTables
    project: Project
    programs: Programs
    confined: bool
    # Whether the sandbox can hide files, without which no utility or inline code runs.
    hides_files: bool = False
    # Whether it can hold a command to the hosts that the owner grants.
    opens_hosts: bool = False
    runs_utilities: bool = True
    cwd: Path
    # Whether an earlier command of the call may still install the program.
    ahead: bool = False

    def __post_init__(self) -> None:
        self._allowed = allowed_commands(self.tables, self.project.settings)
        self._verdict = Verdict([])
        # A launcher with the package that it would have to download.
        self._download = ""

    def check(self, words: Sequence[str]) -> Verdict:
        """Raises Refusal unless the command is allowed."""
        program, *arguments = words
        if program not in self._allowed and not is_path(program):
            # Program lookup adds the suffix again.
            program = _WINDOWS_SUFFIX.sub("", program)
        if program == "git" and arguments[:1] == ["--no-pager"]:
            del arguments[0]
        self._verdict.argv = launched = [program, *arguments]
        try:
            while launched:
                launched = self._program(launched[0], launched[1:])
            self._count_download()
        except Refusal as refusal:
            if not self.confined and refusal.wanted:
                refusal = self._for_lack_of_a_sandbox(words, refusal)
            if refusal.wanted == Grant("installs") and (also := self._lack_of_virtualenv(words)):
                refusal = Refusal(sentences(refusal.reason, also), wanted=refusal.wanted)
            raise refusal from None
        if self._verdict.installs:
            self._verdict.obstacle = self._lack_of_virtualenv(words)
        return self._verdict

    def _count_download(self) -> None:
        """Last, since no grant of installs would lift any other refusal."""
        settings = self.project.settings
        if self._download and not (settings.network or settings.grants.installs):
            raise Refusal.of(
                "whitelist.would_download", used=self._download, wanted=Grant("installs")
            )
        self._verdict.installs |= bool(self._download)

    def _lack_of_virtualenv(self, words: Sequence[str]) -> Message | None:
        verdict = self._verdict
        is_pip = verdict.task[:1] == ["pip"] and not (verdict.launches or self.ahead)
        if not is_pip or self.programs.has_own_pip(verdict.argv[0], self.cwd):
            return None
        if not self.confined:
            return Message("running.owner_makes_venv")
        call = respelling.Call(["python3 -m venv .venv", shlex.join(words)])
        return Message("running.needs_venv", call=call.spelled(self.project.relative(self.cwd)))

    def _for_lack_of_a_sandbox(self, words: Sequence[str], refusal: Refusal) -> Refusal:
        try:
            task = replace(self, confined=True).check(words).task
        except Refusal as also:
            return also if also.wanted == Grant("installs") else refusal
        wanted = refusal.wanted
        if wanted == Grant("command", words[0]) and task[-1] in words:
            # `npx tsc`, not all of npx.
            wanted = Grant("command", " ".join(words[: words.index(task[-1]) + 1]))
        return Refusal.of("whitelist.no_sandbox", reason=refusal.reason, wanted=wanted)

    def _program(self, program: str, arguments: list[str]) -> list[str]:
        """Checks one program, and gives the command that it launches, if there is one."""
        self._refuse_owners_program([os.path.basename(program), *arguments])
        if is_path(program) and self.programs.is_own(program, self.cwd):
            self._verdict.programs.append(program)
        name = self._listed_name(program)
        use, self._verdict.task = self._use(name), [name]
        if self._is_the_projects(use):
            return self._own_program(use, arguments)
        if name not in self._allowed and not use.is_open:
            raise self._unknown(program, arguments)
        self._refuse_arguments(use, arguments)
        if arguments in (["--version"], ["--help"]) or [program, *arguments] in _VERSIONS:
            return []
        if name == "git":
            return self._git(use, arguments)
        if use.toolchain.are_utilities:
            return self._utility(use, arguments)
        if name in (*PYTHONS, "node"):
            launched = self._interpreter(use, arguments)
        else:
            launched = self._tool(use, arguments)
        if self._verdict.sight:
            # Code is no path, and the sandbox judges what it opens.
            return launched
        text_options = self.tables.text_options
        if name in use.toolchain.with_goals:
            # Make's -k and Gradle's -m take no value.
            text_options = [each for each in text_options if f"{each}=" in use.options]
        own = arguments[: len(arguments) - len(launched)]
        self._verdict.paths += possible_paths(own, text_options)
        return launched

    def _listed_name(self, program: str) -> str:
        """The entry whose rules hold: `python3` for `.venv/bin/python3.12`."""
        *folders, name = re.split(r"[\\/]", _WINDOWS_SUFFIX.sub("", program))
        if program in self._allowed or not self.confined:
            return program
        if folders and not self.programs.is_own(program, self.cwd):
            return program
        for toolchain in self.tables.toolchains:
            for pattern, listed in toolchain.other_names.items():
                if fnmatchcase(name, pattern):
                    return listed
        is_tool = not folders or (folders[-1] in _TOOL_FOLDERS and name != "git")
        is_listed = name in self._allowed or name in self._use(name).toolchain
        return name if is_tool and is_listed else program

    def _use(self, name: str) -> Use:
        has_utilities = self.hides_files and self.runs_utilities
        listing = (each for each in self.tables.toolchains if name in each)
        usable = (each for each in listing if has_utilities or not each.are_utilities)
        toolchain, settings = next(usable, _NO_TOOLCHAIN), self.project.settings
        return Use(
            program=name,
            listed=self._allowed.get(name, set()),
            is_open=self.confined and name in toolchain and not self.tables.is_narrowed(name),
            hides_files=self.hides_files,
            may_install=settings.network or settings.grants.installs,
            by_host=settings if self.opens_hosts else None,
            toolchain=toolchain,
            tables=self.tables,
        )

    def _refuse_owners_program(self, command: Sequence[str]) -> None:
        if rules.find([self.tables.owners_only], command):
            raise Refusal.of("whitelist.owners_only")

    def _refuse_arguments(self, use: Use, arguments: Sequence[str]) -> None:
        refused, argv = self.tables.refused_arguments, self._verdict.argv
        is_utility = use.toolchain.are_utilities
        text_options = () if is_utility else self.tables.text_options
        launchers = use.find(_selected(use, arguments), use.toolchain.launchers)
        own_exec = [len(argv) - len(each.rest) - 1 for each in launchers[:1]]
        for at, word in enumerate(arguments, len(argv) - len(arguments)):
            is_refused = ("--force" if word.startswith("--force=") else word) in refused
            if is_refused and not (word == "exec" and at in own_exec):
                role = use.role([*arguments], at - len(argv) + len(arguments)) if is_utility else ""
                how = respelling.without_whole_argument(argv, at, text_options, self.cwd, role)
                if use.program == "git":
                    how = git.instead_of_refused_word(arguments) or how
                word, names = clip(word, 40), sorted(refused)
                raise Refusal.of("whitelist.whole_argument", word=word, names=names, instead=how)

    # Each of the next five gives the command that the program launches, if there is one.

    def _git(self, use: Use, arguments: list[str]) -> list[str]:
        tables = self.tables.git
        git.refuse_leading_options(arguments, self.project.name(self.cwd))
        if use.is_open and use.listed is not None:
            added = {name.partition(" ")[0] for name in tables.confined_options}
            use = replace(use, listed=use.listed | added)
        # Git is never open: its subcommands and options are listed even in a sandbox.
        replace(use, is_open=False).subcommand(arguments)
        # What the owner adds to the short list counts as a grant.
        granted = self._allowed["git"]
        if granted is not None:
            by_config = self.project.settings.commands.get("git") or ()
            granted = {*granted - tables.options.keys(), *by_config}
        paths, stored = git.check_arguments(arguments, tables, granted, confined=self.confined)
        if paths is None:
            paths = possible_paths(arguments[1:], self.tables.text_options)
        self._verdict.paths += paths
        self._verdict.stored += stored
        return []

    def _utility(self, use: Use, arguments: list[str]) -> list[str]:
        if found := use.find(arguments, use.toolchain.starts_programs):
            word = clip(found[0].named[-1], 40)
            reason = Message("whitelist.starts_program", word=word, program=use.program)
            raise Refusal(sentences(reason, Message("no_shell.many_files")))
        # Many systems lack these two.
        if use.program in ("rg", "tree") and not self.programs.system_program(use.program):
            same = tool_calls.call_for(use.program, arguments, use.options, self._name_of)
            self._verdict.obstacle = same and sentences(
                Message("program.missing", name=use.program), same
            )
        # Its launcher needs what code needs.
        self._verdict.sight = "code" if self._verdict.launches else "utility"
        self._verdict.paths += [arguments[at] for at in use.path_operands(arguments)]
        pairs = pairwise(arguments)
        self._verdict.patterns += [value for option, value in pairs if f"{option}=" in use.options]
        return []

    def _interpreter(self, use: Use, arguments: list[str]) -> list[str]:
        if not (found := use.interpreted(arguments, self.cwd)):
            self._verdict.sight = "code"
            return []
        script, module = found
        if not module:
            self._verdict.scripts += [script] if script else []
            self._verdict.task.append(script or "--test")
            return []
        # Any other name, even `npm`, may be a module of the project's.
        if use.is_open and module[0] in use.toolchain and not use.lists(module):
            return module
        self._refuse_owners_program(module)
        if not self.confined or use.find(module, use.toolchain.installs):
            use.refuse_options(use.toolchain.refused_options, module)
        self._verdict.task = module[:1]
        self._verdict.installs = use.subcommand(module, "-m")
        return []

    def _tool(self, use: Use, arguments: list[str]) -> list[str]:
        toolchain, verdict = use.toolchain, self._verdict
        words, launched = arguments, list[str]()
        if use.is_open and not use.lists(words):
            words = _selected(use, words)
            launched = self._launched(use, words)
            words = words[: len(words) - len(launched)]
        use.refuse_options(toolchain.starts_programs, [use.program, *words])
        if use.is_inline(words):
            verdict.sight = "code"
        if not self.confined or use.find(words, toolchain.installs):
            use.refuse_options(toolchain.refused_options, [use.program, *words])
        if use.program in toolchain.with_goals:
            goals = use.goals(words)
            verdict.installs = {use.subcommand([goal]) for goal in goals} == {True}
            verdict.task += goals
            return []
        verdict.installs = use.subcommand(words)
        if use.program in toolchain.runners or (use.listed and not use.is_open):
            plain = [word.text for word in use.plain(words)]
            verdict.task += plain[: 2 if plain[:1] == ["run"] else 1]
        return launched

    def _own_program(self, use: Use, arguments: list[str]) -> list[str]:
        self._refuse_arguments(use, arguments)
        # The rules are those for a script that a runner starts.
        words = ["run", os.path.basename(use.program), *arguments]
        outward = rules.find([self.tables.outward], words[:2])
        outward += rules.find([self.tables.outward_argument], words, surely=True)
        if outward and not use.lists(arguments):
            raise outward_refusal([use.program, *outward[0].named[1:]])
        logins = rules.find([self.tables.logins], [use.program, *arguments], surely=True)
        if logins and self._verdict.launches and not use.lists(arguments):
            used = " ".join([use.program, *logins[0].named])
            raise Refusal.of("whitelist.not_allowed", used=used, wanted=Grant("command", used))
        self._verdict.paths += possible_paths(arguments, self.tables.text_options)
        return []

    def _launched(self, use: Use, words: list[str]) -> list[str]:
        if not (launchers := use.find(words, use.toolchain.launchers)):
            return []
        named, rest = launchers[0].named, launchers[0].rest
        if not rest:
            raise Refusal.of("whitelist.no_program", launcher=" ".join([use.program, *named]))
        launched = self._likeliest_command(use, rest)
        if found := use.find(words[: len(words) - len(launched)], use.toolchain.downloads):
            used = clip(" ".join([use.program, *found[0].named]), 60)
            raise Refusal.of("whitelist.downloads", used=used)
        self._verdict.launches = self._verdict.launches or len(launched)
        own, toolchain = words[: len(words) - len(launched)], use.toolchain
        fetches = launched and use.find([*named, *launched[:1]], toolchain.fetchers)
        is_offline = use.find(own, toolchain.offline, self.tables.offline)
        if fetches and not (is_offline or self.ahead or self._is_installed(launched[0])):
            self._download = clip(" ".join([use.program, *named, launched[0]]), 60)
        return launched

    def _is_installed(self, name: str) -> bool:
        """As a program, or as a package whose program has another name."""
        folders = folders_up(self.project.holding(self.cwd) or self.project.main, self.cwd)
        if is_path(name) or any(os.path.isdir(up / "node_modules" / name) for up in folders):
            return True
        return bool(self.programs.is_own(name, self.cwd) or self.programs.system_program(name))

    def _likeliest_command(self, use: Use, words: list[str]) -> list[str]:
        """The word after an unknown option may be its value, and mise names tools before `--`."""
        starts = []
        for word in use.plain(words):
            starts.append(word.at)
            if word.is_sure:
                break
        starts += [words.index("--") + 1] if "--" in words[:-1] else []
        known = (at for at in starts if self._is_a_program(words[at]))
        return words[next(known, starts[0]) :] if starts else []

    def _is_a_program(self, name: str) -> bool:
        if name in self._use(name).toolchain or os.path.isfile(self.cwd / name):
            return True
        programs = self.programs
        return not is_path(name) and bool(
            programs.is_own(name, self.cwd) or programs.system_program(name)
        )

    def _is_the_projects(self, use: Use) -> bool:
        """In a sandbox, the project's own scripts and installed programs need no entry."""
        name = use.program
        if name in use.toolchain or name in self.tables.everywhere or not self.confined:
            return False
        if self.programs.is_own(name, self.cwd):
            return True
        if is_path(name) or not (self._verdict.launches or self.ahead):
            return False
        # What the system lacks, a launcher can find only among the project's packages and tasks.
        return not (self.programs.system_program(name) or respelling.instead_of(name, name))

    def _unknown(self, program: str, arguments: Sequence[str]) -> Refusal:
        name = re.split(r"[\\/]", _WINDOWS_SUFFIX.sub("", program))[-1]
        unknown = Message("whitelist.unknown", program=clip(program, 60))
        if name in self._allowed or self._use(name).is_open:
            return Refusal(sentences(unknown, Message("whitelist.without_its_path", name=name)))
        utilities = next(
            (each for each in self.tables.toolchains if each.are_utilities), _NO_TOOLCHAIN
        )
        same = tool_calls.call_for(name, arguments, utilities.options.get(name, ()), self._name_of)
        if instead := same or respelling.instead_of(program, name):
            return Refusal(sentences(unknown, instead))
        if name in self.tables.refused_arguments:
            return Refusal(sentences(unknown, Message("whitelist.owner_can_run")))
        listed = Message("whitelist.programs", names=[*self._allowed])
        if self._is_absent(program):
            absent = Message("whitelist.absent")
            return Refusal(sentences(unknown, absent, None if self.confined else listed))
        if rules.find([self.tables.outward], ["run", name]):
            subcommand = [word for word in arguments[:1] if re.fullmatch("[a-z]+", word)]
            return outward_refusal([program, *subcommand])
        others = Message("whitelist.not_a_tool") if self.confined else listed
        if self.confined and name in utilities:
            others = Message(
                "mxc.no_utilities" if self.hides_files else "whitelist.needs_full_sandbox"
            )
        # What a launcher starts is checked by its own name, so that is the name to allow.
        return Refusal(sentences(unknown, others), wanted=Grant("command", program))

    def _is_absent(self, program: str) -> bool:
        """A path is not looked up, since the guard has not seen it."""
        if self.ahead or is_path(program):
            return False
        try:
            self.programs.find(program, self.cwd)
        except Refusal as refusal:
            return refusal.reason.kind == "program.not_found"
        return False

    def _name_of(self, operand: str) -> str:
        """As the tools spell it. A final slash stays if it names a folder."""
        path = Path(os.path.normpath(self.cwd / operand))
        name = self.project.name(path) if self.project.holding(path) else operand.rstrip("/")
        is_folder = operand.endswith("//") or (operand.endswith("/") and os.path.isdir(path))
        return name + "/" * is_folder


def _selected(use: Use, words: Sequence[str]) -> list[str]:
    """Without the words that choose a package or a toolchain."""
    found = use.find(words, use.toolchain.selectors, surely=True)
    return found[0].rest if found else list(words)
