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
class AnyBut:
    """For a program that runs whatever the project defines: scripts, targets, tasks or plugins."""

    refused: set[str]


@dataclass(frozen=True, kw_only=True)
class WhitelistTables:
    everywhere: Mapping[str, set[str] | None]
    confined: Mapping[str, set[str] | AnyBut | None]
    other_names: Mapping[str, str]
    launchers: Mapping[str, set[str]]
    leading_options: Mapping[str, set[str]]
    selectors: Mapping[str, Collection[str]]
    outward_names: Collection[str]
    inward_names: Collection[str]
    owners_programs: Collection[str]
    installs: Mapping[str, set[str]]
    bare_installs: Collection[str]
    offline_options: set[str]
    refused_arguments: Collection[str]
    refused_options: Mapping[str, set[str]]
    inline_options: Mapping[str, set[str]]
    python_options: set[str]
    node_options: set[str]
    goal_programs: Mapping[str, set[str]]
    text_options: set[str]
    goal_text_options: set[str]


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
