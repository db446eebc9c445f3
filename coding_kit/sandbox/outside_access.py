"""The folders outside the workspace that a command is given, on each system."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from coding_kit.base.tables import LinuxTables, MacTables
from coding_kit.programs.toolchains import packages_above
from coding_kit.sandbox import pnpm_store, seatbelt, toolchain_paths
from coding_kit.sandbox.policy import Policy, outermost, within
from coding_kit.sandbox.private_home import PrivateHome
from coding_kit.workspace.project import Folder


def _flutter_caches(program_folders: list[str]) -> list[str]:
    """Flutter takes a lock inside its own SDK at every start."""
    flutters = (os.path.join(folder, "flutter") for folder in program_folders)
    found = (os.path.dirname(os.path.realpath(path)) for path in filter(os.path.isfile, flutters))
    return [os.path.join(folder, "cache") for folder in found]


def _apply_owner_grants(ws: Folder, policy: Policy, untrusted: list[str]) -> None:
    grants = ws.settings.grants
    toolchain_paths.grant(policy, policy.write, map(str, grants.write), untrusted)
    toolchain_paths.grant(policy, policy.read, map(str, grants.read), untrusted)
    own = [os.path.realpath(path) for path in (ws.settings.state_dir, ws.settings.config_path)]
    # Were a grant allowed inside the state, it would win for being deeper.
    for paths in (policy.read, policy.write):
        paths[:] = [path for path in paths if not within(path, *own)]
    policy.denied += own


def _writable(ws: Folder) -> list[str]:
    outside = (ws.settings.state_dir, *ws.settings.grants.write)
    return [*map(os.path.realpath, outside), *(str(each.root) for each in ws.project.folders)]


def on_macos(ws: Folder, tables: MacTables, policy: Policy, env: dict[str, str]) -> None:
    home, untrusted = str(ws.settings.home), _writable(ws)
    _apply_owner_grants(ws, policy, untrusted)
    secrets = seatbelt.in_home_with_targets(home, tables.secrets)
    policy.denied += [path for path in secrets if not within(path, *policy.read, *policy.write)]
    policy.write += seatbelt.in_home(home, tables.caches)
    policy.locked += seatbelt.in_home_with_targets(home, tables.startup_files)
    moved = [env.get(name, "") for name in tables.cache_variables]
    folders = [f for f in env.get("PATH", "").split(os.pathsep) if not within(f, *policy.folders)]
    toolchain_paths.grant(policy, policy.write, moved + _flutter_caches(folders), untrusted)
    # The user's own Gradle daemon listens on loopback, and is not confined.
    env["GRADLE_OPTS"] = f"{env.get('GRADLE_OPTS', '')} -Dorg.gradle.daemon=false".strip()
    if not policy.network:
        # Java would call loopback ::ffff:127.0.0.1, which a profile cannot name.
        given = env.get("JAVA_TOOL_OPTIONS", "")
        env["JAVA_TOOL_OPTIONS"] = f"-Djava.net.preferIPv4Stack=true {given}".strip()


def on_linux(
    ws: Folder,
    tables: LinuxTables,
    policy: Policy,
    program: str,
    env: dict[str, str],
    git_home: Path,
    home: PrivateHome | None,
) -> None:
    """Git gets no private home: commands can write there, and git runs what a config names."""
    settings, untrusted = ws.settings, _writable(ws)
    if virtualenv := env.get("VIRTUAL_ENV"):
        # One that Poetry or Pipenv keeps outside the project. An install may have left links in it.
        access = policy.write if policy.installs else policy.read
        toolchain_paths.grant(policy, access, [virtualenv], untrusted)
        untrusted.append(os.path.realpath(virtualenv))
    folders = [
        folder
        for folder in env.get("PATH", "").split(os.pathsep)
        if not within(os.path.realpath(folder), policy.workspace, *untrusted)
    ]
    folders += toolchain_paths.program_folders(program, (policy.workspace, *untrusted))
    wanted = [*tables.system, *toolchain_paths.installations(folders, str(settings.home))]
    wanted += toolchain_paths.named_by(env, tables.toolchain_variables)
    if home:
        home.furnish(program, (Path(policy.cwd), ws.root), policy.network or policy.installs)
        home.link(".gitconfig", git_home / ".gitconfig")
        for path in (*settings.grants.read, *settings.grants.write):
            if settings.home in path.parents:
                home.link(str(path.relative_to(settings.home)), path)
        wanted += [
            *toolchain_paths.server_python(),
            *home.read,
        ]
        wanted += toolchain_paths.named_in_tables(tables, str(settings.home), ws.root)
        above = packages_above(ws)
        wanted += [str(path) for up in above for name in tables.hoisted for path in up.glob(name)]
        policy.listed += map(str, above)
        pnpm_store.stand_in(ws, policy, program, env, [Path(policy.cwd), ws.root, *above])
        toolchain_paths.grant(
            policy, policy.overlaid, home.overlaid + _flutter_caches(folders), untrusted
        )
    else:
        env["HOME"] = str(git_home)
        for name in ("XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL"):
            env.pop(name, None)

    _apply_owner_grants(ws, policy, untrusted)
    _grant_toolchains(policy, wanted, tables.system, os.path.realpath(settings.home), untrusted)
    # A deeper read-only mount would take back part of what the owner made writable.
    policy.read = [path for path in policy.read if not within(path, *policy.write)]
    policy.overlaid = [path for path in policy.overlaid if not within(path, *policy.write)]
    policy.read.append(os.path.realpath(git_home))
    policy.write += [str(home.path)] if home else []
    if sys.platform == "linux" and os.geteuid() == 0:
        policy.denied += tables.system_secrets
    # Scripts in a virtualenv may name the workspace by the spelling that the owner gave.
    grants = ws.project.settings.grants
    named = (*grants.folders, *grants.read_only_folders)
    others = [path for path in named if os.path.realpath(path) in policy.folders]
    for path in (ws.project.settings.workspace, *others, ws.state_dir):
        policy.links.update(toolchain_paths.follow(str(path))[1])


def _grant_toolchains(
    policy: Policy, wanted: list[str], system: Sequence[str], home: str, untrusted: list[str]
) -> None:
    found: list[str] = []
    toolchain_paths.grant(policy, found, wanted, untrusted)
    # A PATH entry such as `~` or `/tmp` is no toolchain, and neither is our own state.
    found = [
        top
        for top in found
        if top in system
        or not (
            any(within(wide, top) for wide in (home, "/tmp", "/run")) or within(top, *policy.denied)
        )
    ]
    # A home folder can lie under /opt or /usr.
    if any(top != home and within(home, top) for top in found) and not policy.can_read(home):
        policy.denied.append(home)
    inside = [top for top in found if within(top, home)]
    policy.read += outermost(inside) + outermost(set(found).difference(inside))
