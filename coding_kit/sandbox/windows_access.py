"""What a command is given outside the project, at the level `container`."""

import os
from pathlib import Path

from coding_kit.base.access import Access
from coding_kit.base.tables import WindowsTables
from coding_kit.sandbox import toolchain_paths, windows_toolchains
from coding_kit.sandbox.policy import Policy
from coding_kit.sandbox.scan import Scan


def outside(scan: Scan, tables: WindowsTables, policy: Policy, scratch: Path) -> Access:
    """Git gets no private home: commands can write there, and git runs what a config names."""
    here, program, git_home = scan.here, scan.request.argv[0], scan.here.git.home(scratch)
    wanted = toolchain_paths.program_folders(program, scan.untrusted)
    home = Access(env={"HOME": str(git_home)})
    if not scan.request.git:
        path = Path(os.path.realpath(here.folder.state_dir), "home")
        mirrored = here.guard.mirrored
        home, caches = windows_toolchains.own_home(
            here.folder, tables, policy, program, path, mirrored
        )
        wanted += caches
    home += windows_toolchains.readable(scan.settings, tables, policy, wanted, scan.untrusted)
    env = {"GIT_CONFIG_GLOBAL": str(git_home / ".gitconfig")}
    return home + Access(read=[os.path.realpath(git_home)], env=env)
