"""The folders outside the project that a command is given, on each system."""

import os
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from coding_kit.base.access import Access, outermost, within
from coding_kit.base.settings import Settings
from coding_kit.base.stores import private_folder
from coding_kit.base.tables import LinuxTables, MacTables
from coding_kit.programs.toolchains import linked_packages, packages_above
from coding_kit.sandbox import seatbelt, toolchain_paths
from coding_kit.sandbox.policy import Policy
from coding_kit.sandbox.private_home import PrivateHome
from coding_kit.sandbox.scan import Scan
from coding_kit.sandbox.toolchain_paths import readable, writable
from coding_kit.workspace.disk import read_small
from coding_kit.workspace.project import Folder

# In YAML or in JSON, followed by the version of the store's layout.
_PNPM_STORE = re.compile(rb"""^\s*"?storeDir"?: ["']?(/.*store)/v[0-9]+["',]*$""", re.MULTILINE)
_PNPM_STORE_VARIABLES = ("npm_config_store_dir", "pnpm_config_store_dir")
# Vite, tsc and webpack stop if they cannot write these, and need nothing to last there.
_CACHES_AMONG_PACKAGES = (".vite-temp", ".vite", ".tmp", ".cache")


def owners_grants(scan: Scan, policy: Policy) -> Access:
    """Less our own state and config, which no grant opens."""
    settings, untrusted, given = scan.here.folder.settings, scan.untrusted, Access()
    if scan.virtualenv:
        # Poetry and Pipenv keep it outside the project.
        for_packages = writable if policy.installs else readable
        given += for_packages([scan.virtualenv], policy, scan.writable_places)
    if scan.request.sight != "utility":
        for_writing = readable if scan.request.only_reads else writable
        given += for_writing(map(str, settings.grants.write), policy, untrusted)
        given += readable(map(str, settings.grants.read), policy, untrusted)
    own = [os.path.realpath(path) for path in (settings.state_dir, settings.config_path)]
    # The deeper path decides: it would open the state, or take back a part of what is writable.
    write = [path for path in given.write if not within(path, *own)]
    read = [path for path in given.read if not within(path, *own, *write)]
    return replace(given, read=read, write=write, denied=own)


def real_home(scan: Scan, tables: MacTables, policy: Policy) -> Access:
    """On macOS, commands have the owner's home folder, without its secrets."""
    home, env = str(scan.settings.home), policy.env
    secrets = seatbelt.in_home_with_targets(home, tables.secrets)
    moved = [env.get(name, "") for name in tables.toolchains.mac_cache_variables]
    folders = [f for f in env.get("PATH", "").split(os.pathsep) if not within(f, *policy.folders)]
    return (
        _pnpm_on_macos(scan, policy)
        + Access(
            denied=[path for path in secrets if not within(path, *policy.read, *policy.write)],
            write=seatbelt.in_home(home, tables.toolchains.mac_caches),
            locked=seatbelt.in_home_with_targets(home, tables.toolchains.mac_startup_files),
            env=_java_on_macos(policy),
        )
        + writable(moved + _flutter_caches(folders), policy, scan.untrusted)
    )


def _pnpm_on_macos(scan: Scan, policy: Policy) -> Access:
    """Unless it is named, pnpm leaves its store when it cannot write in the folder around it."""
    near = (scan.request.cwd, scan.here.folder.root, *packages_above(scan.here.folder))
    if scan.request.sight == "utility" or not _uses_pnpm(scan.request.argv[0], near):
        return Access()
    # A command can write the project's note of a store, so that opens nothing.
    usual = _pnpm_store_path(scan.settings, (), "Library")
    with suppress(OSError):
        os.makedirs(usual, exist_ok=True)
    env = dict.fromkeys(_PNPM_STORE_VARIABLES, _pnpm_store_path(scan.settings, near, "Library"))
    real = seatbelt.in_home(str(scan.settings.home), [usual])
    return Access(write=[path for path in real if not within(path, *policy.folders)], env=env)


def _java_on_macos(policy: Policy) -> dict[str, str]:
    # The user's own Gradle daemon listens on loopback, and is not confined.
    env = {"GRADLE_OPTS": f"{policy.env.get('GRADLE_OPTS', '')} -Dorg.gradle.daemon=false".strip()}
    if not policy.network:
        # Java would call loopback ::ffff:127.0.0.1, which a profile cannot name.
        given = policy.env.get("JAVA_TOOL_OPTIONS", "")
        env["JAVA_TOOL_OPTIONS"] = f"-Djava.net.preferIPv4Stack=true {given}".strip()
    return env


def own_home(
    scan: Scan, tables: LinuxTables, policy: Policy, scratch: Path
) -> tuple[Access, Access]:
    """On Linux: its home folder, and the host's folders that this needs, for `toolchains` to vet.

    Git gets no private home: commands can write there, and git runs what a config names.
    """
    folder, program, known = scan.here.folder, scan.request.argv[0], tables.toolchains
    settings, git_home = folder.settings, scan.here.git.home(scratch)
    access = Access(read=[os.path.realpath(git_home)])
    if scan.request.git:
        unset = ("XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL")
        return access + Access(env={"HOME": str(git_home)}, unset=unset), Access()
    path, above = Path(os.path.realpath(folder.state_dir), "home"), packages_above(folder)
    home = PrivateHome(path, settings.home, policy.env, scan.here.guard.mirrored, known)
    near = (scan.request.cwd, folder.root)
    furnished, caches = home.furnish(program, near, policy.network or policy.installs)
    home.link(".gitconfig", git_home / ".gitconfig")
    for granted in (*settings.grants.read, *settings.grants.write):
        if settings.home in granted.parents:
            home.link(str(granted.relative_to(settings.home)), granted)
    access += furnished + _pnpm_store(folder, policy, program, [*near, *above])
    # The server's Python is the last resort for pytest and its like.
    wanted = [sys.prefix, sys.base_prefix]
    in_home = (*known.readable_in_home, *known.linked_into_home)
    wanted += [os.path.join(settings.home, name) for name in in_home]
    # By these, version managers choose among their toolchains.
    wanted += [f"{up}/{name}" for up in folder.root.parents for name in known.version_files]
    wanted += [str(found) for up in above for name in tables.hoisted for found in up.glob(name)]
    linked = _packages_of_main_checkout(scan)
    scribbled = [f"{packages}/{name}" for packages in linked for name in _CACHES_AMONG_PACKAGES]
    caches += Access(read=wanted + linked, overlaid=scribbled)
    return access + Access(listed=[*map(str, above)]), caches


def _packages_of_main_checkout(scan: Scan) -> list[str]:
    """What a worktree links to there. A command can make any link, so no other place is opened."""
    repository = scan.here.git.used
    if (
        not repository
        or repository.git_dir == repository.common
        or repository.common.name != ".git"
    ):
        return []
    links = linked_packages(scan.here.folder, scan.request.cwd)
    top = repository.common.parent
    return [
        str(real) for link, real in links.items() if real == top / link.relative_to(repository.top)
    ]


def toolchains(scan: Scan, tables: LinuxTables, policy: Policy, caches: Access) -> Access:
    """On Linux: the system, what PATH and the owner's variables lead to, and `caches`."""
    untrusted, home = scan.untrusted, os.path.realpath(scan.settings.home)
    on_path = policy.env.get("PATH", "").split(os.pathsep)
    on_path = [each for each in on_path if not within(os.path.realpath(each), *untrusted)]
    on_path += toolchain_paths.program_folders(scan.request.argv[0], untrusted)
    installed = toolchain_paths.installations(on_path, str(scan.settings.home))
    values = (policy.env.get(name, "") for name in tables.toolchains.path_variables)
    named = [path for value in values for path in value.split(os.pathsep)]
    wanted = readable([*tables.system, *installed, *named, *caches.read], policy, untrusted)
    flutter = [] if scan.request.git else _flutter_caches(on_path)
    overlaid = readable([*caches.overlaid, *flutter], policy, untrusted)

    def is_toolchain(top: str) -> bool:
        """A PATH entry such as `~` or `/tmp` is none, and neither is our own state."""
        is_wide = any(within(wide, top) for wide in (home, "/tmp", "/run"))
        return top in tables.system or not (is_wide or within(top, *policy.denied))

    found = [*filter(is_toolchain, wanted.read)]
    # A home folder can lie under /opt or /usr.
    is_exposed = within(home, *{*found} - {home}) and not policy.can_read(home)
    is_root = sys.platform == "linux" and os.geteuid() == 0
    inside = [top for top in found if within(top, home)]
    read = outermost(inside) + outermost(set(found).difference(inside))
    return Access(
        # A deeper read-only mount would take back part of what the owner made writable.
        read=[path for path in read if not within(path, *policy.write)],
        overlaid=[path for path in overlaid.read if not within(path, *policy.write)],
        denied=[*([home] if is_exposed else ()), *(tables.system_secrets if is_root else ())],
        links={**wanted.links, **overlaid.links, **_links_to_project(scan, policy)},
    )


def _links_to_project(scan: Scan, policy: Policy) -> dict[str, str]:
    """Scripts in a virtualenv may name a folder by the spelling that the owner gave."""
    named = (*scan.settings.grants.folders, *scan.settings.grants.read_only_folders)
    others = [path for path in named if os.path.realpath(path) in policy.folders]
    paths = (scan.settings.workspace, *others, scan.here.folder.state_dir)
    return {k: v for path in paths for k, v in toolchain_paths.follow(str(path))[1].items()}


def _flutter_caches(program_folders: Sequence[str]) -> list[str]:
    """Flutter takes a lock inside its own SDK at every start."""
    flutters = (os.path.join(folder, "flutter") for folder in program_folders)
    found = (os.path.dirname(os.path.realpath(path)) for path in filter(os.path.isfile, flutters))
    return [os.path.join(folder, "cache") for folder in found]


def _pnpm_store(folder: Folder, policy: Policy, program: str, near: Sequence[Path]) -> Access:
    """A private store at the path of the owner's, which is never written.

    pnpm notes that path in node_modules, and adds no package while it sees another store.
    """
    if not _uses_pnpm(program, near):
        return Access()
    store = _pnpm_store_path(folder.settings, near, ".local/share")
    real, links = toolchain_paths.follow(store)
    is_inside = any(within(path, *policy.folders) for path in (real, *links))
    if is_inside or any(within(top, real) for top in policy.folders):
        return Access()
    # A mount needs its place, which pnpm would make at its next run anyway.
    with suppress(OSError):
        os.makedirs(store, exist_ok=True)
    if not os.path.isdir(store):
        return Access()
    own = str(private_folder(folder.state_dir / "pnpm-store"))
    env = dict.fromkeys(_PNPM_STORE_VARIABLES, store)
    return Access(links=links, stand_ins={real: own}, env=env)


def _uses_pnpm(program: str, near: Sequence[Path]) -> bool:
    locks = (place / "pnpm-lock.yaml" for place in near)
    return os.path.basename(program) == "pnpm" or any(map(os.path.exists, locks))


def _pnpm_store_path(settings: Settings, near: Sequence[Path], usual_data: str) -> str:
    for folder in near:
        found = _PNPM_STORE.search(read_small(folder / "node_modules/.modules.yaml"))
        if found and os.path.isdir(found[1]):
            return os.path.normpath(os.fsdecode(found[1]))
    data = settings.environ.get("XDG_DATA_HOME") or settings.home / usual_data
    return os.path.join(settings.environ.get("PNPM_HOME") or os.path.join(data, "pnpm"), "store")
