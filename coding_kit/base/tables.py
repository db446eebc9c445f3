"""The shapes of the server module's tables of policy. The kit obeys them and defines none."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class SecretTables:
    hidden: Collection[str]
    templates: Collection[str]
    source: Collection[str]
    translations: Collection[str]
    dotenv: Collection[str]
    mixed: Collection[str]
    logins_in_home: Collection[str]
    public_prefixes: Collection[str]


@dataclass(frozen=True, kw_only=True)
class IgnoreTables:
    folders: Collection[str]
    files: Collection[str]
    folder_markers: Collection[str]
    list_name: str = ""


@dataclass(frozen=True, kw_only=True)
class RebuildableTables:
    dependencies: Mapping[str, Collection[str]]
    caches: Mapping[str, Collection[str]]
    build_output: Mapping[str, Collection[str]]
    markers: Collection[str]
    virtualenv_parts: Collection[str]
    file_endings: tuple[str, ...]
    system_files: Collection[str]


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


@dataclass(frozen=True, kw_only=True)
class Commands:
    """What the whitelist knows of one toolchain."""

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
    # With `allow installs` these get the network. Without, only the `offline` ones run.
    installs: Rule = Rule()
    offline: Rule = Rule()
    # Refused until the owner allows them: for an outward name, or for what they are known to do.
    outward: Rule = Rule()
    refused: Rule = Rule()
    inline_code: Rule = Rule()
    # Refused with no sandbox and in an install: they run a program or install outside the project.
    refused_options: Rule = Rule()

    def __contains__(self, program: str) -> bool:
        return program in self.programs or program in self.runners


@dataclass(frozen=True, kw_only=True)
class GitRules:
    """A key is a subcommand, or one with its action."""

    options: Mapping[str, set[str]]
    # What a sandbox adds to them.
    confined_options: Mapping[str, set[str]]
    inspecting: set[str]
    # These inspect if they are given no name, or one of `listing_options`.
    listing: set[str]
    listing_options: set[str]


@dataclass(frozen=True, kw_only=True)
class WhitelistTables:
    everywhere: Mapping[str, set[str] | None]
    # That list before any program changed it.
    as_written: Mapping[str, set[str] | None]
    toolchains: Collection[Commands]
    git: GitRules
    outward: Rule
    outward_argument: Rule
    logins: Rule
    owners_only: Rule
    offline: Rule
    refused_arguments: Collection[str]
    text_options: Collection[str]

    def is_narrowed(self, program: str) -> bool:
        """Whether something was taken out of its entry, which then holds in a sandbox too."""
        now, before = self.everywhere.get(program, set()), self.as_written.get(program, set())
        return now is not None and (before is None or not before <= now)


@dataclass(frozen=True, kw_only=True)
class VariableTables:
    refused: Collection[str]
    refused_unconfined: Collection[str]
    for_git: Collection[str]
    ignored: Collection[str]


@dataclass(frozen=True, kw_only=True)
class ProgramTables:
    posix_folders: Sequence[str]
    windows_folders: Sequence[str]
    passed_variables: Collection[str]
    network_variables: Collection[str]
    key_variables: Collection[str]
    offline_variables: Mapping[str, str]


@dataclass(frozen=True, kw_only=True)
class LinuxTables:
    system: Sequence[str]
    system_secrets: Sequence[str]
    readable_in_home: Sequence[str]
    linked_into_home: Sequence[str]
    version_files: Sequence[str]
    hoisted: Sequence[str]
    toolchain_variables: Sequence[str]
    package_caches: Mapping[str, Mapping[str, int]]
    read_only_caches: Mapping[str, str]


@dataclass(frozen=True, kw_only=True)
class MacTables:
    secrets: Sequence[str]
    caches: Sequence[str]
    cache_variables: Sequence[str]
    startup_files: Sequence[str]
    temp_folders: Sequence[str]
    closed_services: Sequence[str]
    closed_ports: Sequence[int]
    dotenv_paths: str
    # What a dotenv file may not set as a variable.
    reserved_variables: Collection[str]


@dataclass(frozen=True, kw_only=True)
class GitTables:
    control_files: Sequence[str]
    personal_settings: Collection[str]
    shown_sections: Collection[str]
    secret_key_words: Collection[str]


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
class SandboxTables:
    unguarded_folders: Collection[str]
    unguarded_if_marked: Collection[str]
    folder_markers: Collection[str]
    public_files: Collection[str]
    output_folders: Collection[str]
    package_folders: Collection[str]
    written_by_others: Mapping[str, str]
    linux: LinuxTables
    macos: MacTables
    git: GitTables
    registries: Mapping[str, Registry]
    installs: Mapping[str, set[str]]


@dataclass(frozen=True, kw_only=True)
class LanguageServer:
    language: str
    suffixes: tuple[str, ...]
    # The one whose program is nearest to the file is used.
    commands: Sequence[str]
    installed_by: str = ""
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
class LanguageServerTables:
    servers: Sequence[LanguageServer]
    package_folders: Collection[str]


@dataclass(frozen=True, kw_only=True)
class Tables:
    ignored: IgnoreTables
    rebuildable: RebuildableTables
    programs: ProgramTables
    sandbox: SandboxTables
    language_servers: LanguageServerTables
