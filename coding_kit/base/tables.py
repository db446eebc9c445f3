"""The shapes of the server module's tables of policy. The kit obeys them and defines none."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from coding_kit.base.toolchain import LanguageServer, Registry, Rule, Toolchain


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
    toolchains: Collection[Toolchain]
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
    # All of them, combined.
    toolchains: Toolchain


@dataclass(frozen=True, kw_only=True)
class LinuxTables:
    system: Sequence[str]
    system_secrets: Sequence[str]
    hoisted: Sequence[str]
    toolchains: Toolchain


@dataclass(frozen=True, kw_only=True)
class MacTables:
    secrets: Sequence[str]
    toolchains: Toolchain
    temp_folders: Sequence[str]
    closed_services: Sequence[str]
    closed_ports: Sequence[int]
    dotenv_paths: str
    # What a dotenv file may not set as a variable.
    reserved_variables: Collection[str]


@dataclass(frozen=True, kw_only=True)
class WindowsTables:
    system: Sequence[str]
    readable: Sequence[str]
    linked_into_local: Sequence[str]
    cache_places: Mapping[str, str]
    hoisted: Sequence[str]
    closed_ports: Sequence[int]
    trials: Mapping[str, Sequence[str]]
    toolchains: Toolchain


@dataclass(frozen=True, kw_only=True)
class GitTables:
    control_files: Sequence[str]
    personal_settings: Collection[str]
    shown_sections: Collection[str]
    secret_key_words: Collection[str]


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
    windows: WindowsTables
    git: GitTables
    registries: Mapping[str, Registry]
    installs: Mapping[str, set[str]]


@dataclass(frozen=True, kw_only=True)
class LanguageServerTables:
    servers: Sequence[LanguageServer]
    package_folders: Collection[str]


@dataclass(frozen=True, kw_only=True)
class BrowserTables:
    # The best first.
    programs: Sequence[str]
    # Besides those of all programs.
    folders: Sequence[str]
    flags: Sequence[str]
    features_off: Sequence[str]


@dataclass(frozen=True, kw_only=True)
class Tables:
    ignored: IgnoreTables
    rebuildable: RebuildableTables
    programs: ProgramTables
    sandbox: SandboxTables
    language_servers: LanguageServerTables
    browsers: BrowserTables
