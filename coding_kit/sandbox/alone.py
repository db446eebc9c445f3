"""Confine a program of the owner's that needs nothing of the project: the browser."""

import os
from pathlib import Path

from coding_kit.base.access import Access, Level
from coding_kit.base.tables import SandboxTables
from coding_kit.sandbox import toolchain_paths
from coding_kit.sandbox.policy import Policy
from coding_kit.workspace.project import Project

_HOME_VARIABLES = """
    HOME CFFIXED_USER_HOME XDG_CONFIG_HOME XDG_CACHE_HOME XDG_DATA_HOME BREAKPAD_DUMP_LOCATION
""".split()


def policy(
    project: Project, program: Path, folder: Path, level: Level, tables: SandboxTables
) -> Policy:
    """It reads the system and its own installation, and writes `folder`."""
    settings = project.settings
    closed = (settings.home, settings.state_dir, settings.config_path)
    denied = [*map(os.path.realpath, (*closed, *(each.root for each in project.folders)))]
    real = program.resolve()
    app = next((up for up in real.parents if up.suffix == ".app"), real.parent)
    # Landlock has no loopback without the network.
    bare = Policy(str(folder), level == "reduced", folders={str(folder): True}, denied=denied)
    wanted = [str(app)] if level == "seatbelt" else [*tables.linux.system, str(app), str(program)]
    env = dict.fromkeys(_HOME_VARIABLES, str(folder))
    return (
        bare
        + Access(denied=tables.linux.system_secrets, env=env)
        + toolchain_paths.readable(wanted, bare)
    )
