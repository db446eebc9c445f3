"""The shape of what the server module knows of one toolchain, such as Python or Node."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from itertools import product
from typing import Any

from coding_kit.base.messages import Message


@dataclass(frozen=True)
class Rule:
    """This program with these words. Each field is a list with commas between its members.

    A pattern is a program and its first arguments, between which options may stand. In it, `a|b`
    is either word, `!c` excepts one, and `*` is any text, in either letter case. `...` skips any
    arguments, and `$` says that none follows.
    """

    patterns: str = ""
    # Commands that it must match, and that it must not. A test runs them.
    matches: str = ""
    passes: str = ""


@dataclass(frozen=True)
class Suggestion:
    """Commands, with `;` between them, for a folder that holds one of these files."""

    files: str
    commands: str
    # Another file that it must hold, and a regex that the first file must match.
    beside: str = ""
    holding: str = ""
    # Whether they also test the projects below it.
    covers_modules: bool = False


@dataclass(frozen=True, kw_only=True)
class PackageCache:
    """One of the owner's. A command's own has a link to each package, and takes the new ones."""

    folder: str
    variable: str
    # It is readied for these programs, and in a folder with one of these files.
    programs: str
    manifests: str
    # The parts that hold no credentials, with how many levels down packages lie.
    parts: Mapping[str, int]
    # A project's file that names the cache. Under another name, the tool would go online.
    named_in: str = ""


@dataclass(frozen=True, kw_only=True)
class Registry:
    """Where one package manager learns of the owner's registries."""

    programs: Collection[str]
    # From the home folder, the weakest first. `${NAME:usual}` is a place that a variable moves.
    files: Sequence[str] = ()
    # Looked for in the command's folder, and in each above it.
    near: Sequence[str] = ()
    # These hold logins, and name no registry.
    login_files: Sequence[str] = ()
    variables: Collection[str] = ()
    # Where the files are parsed: the settings that commands get.
    keys: Collection[str] = ()
    # Where they are not: regexes for what names a registry, and for what only publishing needs.
    naming: str = "://"
    publishing: str = ""
    # A project's files that may name a registry, and those that lead to the relay in an install.
    manifests: Collection[str] = ()
    locks: Collection[str] = ()
    downloads_as_it_builds: bool = False


@dataclass(frozen=True, kw_only=True)
class LanguageServer:
    language: str
    suffixes: tuple[str, ...]
    # The one whose program is nearest to the file is used.
    commands: Sequence[str]
    installed_by: Message | None = None
    # The topmost folder that holds one of these is a project, and gets a server of its own.
    manifests: tuple[str, ...]
    # The endings of other names that set a project up. A change to any restarts the server.
    setup_files: tuple[str, ...] = ()
    options: Mapping[str, object] = field(default_factory=dict)
    variables: Mapping[str, str] = field(default_factory=dict)
    runs_project_code: bool = True
    # It knows only the projects of files that were opened in it.
    loads_only_open_files: bool = False
    # It is still indexing until it says otherwise.
    reports_status: bool = False
    # Told that a file changed, it may answer the next question before it has read the file.
    reads_changes_late: bool = False


@dataclass(frozen=True, kw_only=True)
class Toolchain:
    """Adding one takes no more than this record. Every field may be left out.

    What takes code stays in the kit: reading a package manager's settings (programs/registries/),
    finding a project's scripts (overview/projects.py), and the caches of Go, Java, Ruby, pnpm and
    Flutter (sandbox/private_home.py, sandbox/outside_access.py).
    """

    # ── What may run ──
    # In a sandbox these take any arguments that no rule refuses. A runner's first word names a
    # subcommand, script or target, and so must not be an outward name or a login.
    programs: Collection[str] = ()
    runners: Collection[str] = ()
    # The runners that take several such words.
    with_goals: Collection[str] = ()
    # In a sandbox, a program of the first name follows the rules of the second.
    other_names: Mapping[str, str] = field(default_factory=dict)
    # Those that may stand before an install, and those whose value is no subcommand, as `-C=`.
    # With no sandbox, Python and Node take no others.
    options: Mapping[str, Collection[str]] = field(default_factory=dict)
    # Words that only choose a package or a toolchain, and are skipped.
    selectors: Rule = Rule()
    # These start another program, which is checked in turn; `downloads` are their refused options.
    launchers: Rule = Rule()
    downloads: Rule = Rule()
    # A launcher that downloads the program if it is missing, which then is an install.
    fetchers: Rule = Rule()
    # With `allow installs` these get the network. Without, only the `offline` ones run.
    installs: Rule = Rule()
    offline: Rule = Rule()
    # Refused until the owner allows them: for an outward name, or for what they are known to do.
    outward: Rule = Rule()
    refused: Rule = Rule()
    # Runs only where the sandbox can hide files, and sees only what the file tools see.
    inline_code: Rule = Rule()
    # Always refused: by these it starts a shell or any other program.
    starts_programs: Rule = Rule()
    # Refused with no sandbox and in an install: they run a program or install outside the project.
    refused_options: Rule = Rule()

    # ── Utilities ──
    # Whether its programs are utilities, to which all that is said of inline code applies. The
    # guard takes their operands for paths, but for a pattern, a script or other text: the first,
    # unless `-e` or `-f` gives it; all after the first; or all.
    are_utilities: bool = False
    text_first: Collection[str] = ()
    text_later: Collection[str] = ()
    text_only: Collection[str] = ()
    # Those that walk folders, with their exit codes after some output and after none, if all that
    # they missed is closed to them.
    walkers: Mapping[str, tuple[int, int]] = field(default_factory=dict)

    # By program and subcommand, an option that it is given with no network; and those on macOS.
    added_offline: Mapping[str, str] = field(default_factory=dict)
    added_in_seatbelt: Mapping[str, Sequence[str]] = field(default_factory=dict)

    # ── Finding its programs, after the server's PATH ──
    # `$NAME` is a variable, and `*` a version, newest first. The late ones come after Homebrew's.
    posix_folders: Sequence[str] = ()
    late_folders: Sequence[str] = ()
    windows_folders: Sequence[str] = ()

    # ── Variables ──
    # Passed on from the server's. What the second kind names is readable too.
    variables: Collection[str] = ()
    path_variables: Collection[str] = ()
    # Set for every command, so that none asks a question.
    settings: Mapping[str, str] = field(default_factory=dict)
    # Set for a launcher, and for a command that the sandbox keeps offline: use what is installed,
    # and fail at once if it is not, in place of a minute of retries.
    offline_settings: Mapping[str, str] = field(default_factory=dict)
    # Set for a command behind our proxy, which is at `{port}`.
    proxy_settings: Mapping[str, str] = field(default_factory=dict)
    # But not for tests, if a folder above them or their virtualenv holds one of these libraries.
    mocks: Collection[str] = ()

    # ── On Linux, where HOME is a private folder. Paths start at the real one ──
    # Never a whole folder such as .cargo or .local: credentials live there.
    readable_in_home: Collection[str] = ()
    # Readable too, and found by a link, for a program that looks under HOME.
    linked_into_home: Collection[str] = ()
    # Those of them to which an install may add a version.
    downloads_in_home: Collection[str] = ()
    # Version managers look for these in every folder up from the project.
    version_files: Collection[str] = ()
    package_caches: Sequence[PackageCache] = ()
    private_home_settings: Mapping[str, str] = field(default_factory=dict)
    # Used as they are, by way of the variable, until an install has made a private one.
    read_only_caches: Mapping[str, str] = field(default_factory=dict)

    # ── On macOS. Paths start at the home folder ──
    mac_secrets: Collection[str] = ()
    # Writable, as is what the variables name.
    mac_caches: Collection[str] = ()
    mac_cache_variables: Collection[str] = ()
    # Programs that work through a process of their own on loopback, and so keep it in an install.
    calls_itself: Collection[str] = ()
    # Inside the caches, but read-only: the owner's next build would run or obey them.
    mac_startup_files: Collection[str] = ()

    # ── Its folders in a project ──
    # Both are left out of listings. In `packages`, whose names no source folder has, no file is
    # hidden or locked.
    packages: Collection[str] = ()
    ignored: Collection[str] = ()
    # Folders that undo keeps no copy of, with the manifests that may stand beside them. The first
    # need a manifest; caches need one or to be ignored; build output needs both, and of it only
    # what a command made is not kept.
    dependencies: Mapping[str, str] = field(default_factory=dict)
    caches: Mapping[str, str] = field(default_factory=dict)
    build_output: Mapping[str, str] = field(default_factory=dict)

    # For workspace_info: what marks an inner project, and the first suggestion that applies.
    manifests: Collection[str] = ()
    suggestions: Sequence[Suggestion] = ()
    # By package manager. Commands get these settings without logins. Where the kit can parse them,
    # a relay in the server adds the login; otherwise an install that needs one is refused.
    registries: Mapping[str, Registry] = field(default_factory=dict)
    language_server: LanguageServer | None = None

    def __contains__(self, program: str) -> bool:
        return program in self.programs or program in self.runners


def combined(toolchains: Collection[Toolchain]) -> Toolchain:
    """One with the lists and tables of them all, in their order. It has no rules."""
    joined: dict[str, Any] = {}
    for name in (each.name for each in fields(Toolchain)):
        values = [getattr(toolchain, name) for toolchain in toolchains]
        if isinstance(values[0], Mapping):
            joined[name] = {key: value[key] for value in values for key in value}
        elif isinstance(values[0], list | set | tuple):
            in_order = (sorted(value) if isinstance(value, set) else value for value in values)
            joined[name] = [item for value in in_order for item in value]
    return Toolchain(**joined)


def by_folder(tables: Iterable[Mapping[str, str]]) -> dict[str, set[str]]:
    """Each folder's manifests. A key or a value of these tables may hold several names."""
    found: dict[str, set[str]] = {}
    for folders, manifests in (item for table in tables for item in table.items()):
        for folder, manifest in product(folders.split(), manifests.split()):
            found.setdefault(folder, set()).add(manifest)
    return found
