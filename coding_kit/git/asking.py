"""Asking git about the workspace, for the server's own use.

These calls are not confined, and a command may have written the repository's config. So every
setting through which a reading subcommand would start another program is overridden.
"""

import os
import re
from pathlib import Path

from coding_kit.processes.capture import capture
from coding_kit.programs.toolchains import Programs
from coding_kit.workspace.project import Folder

_SECONDS = 10
_SETTINGS = (
    "core.fsmonitor=",
    f"core.hooksPath={os.devnull}",
    "log.showSignature=false",
    "log.diffMerges=separate",
    "safe.bareRepository=explicit",
)
# A partial clone would fetch a missing object, through a transport that the config names.
OFFLINE = {"GIT_ALLOW_PROTOCOL": "", "GIT_NO_LAZY_FETCH": "1"}
# A submodule has a config of its own, so git must not look inside one.
_NO_SUBMODULES = "--ignore-submodules=dirty"
_NO_DRIVERS = ("--no-ext-diff", "--no-textconv")
_OPTIONS = {
    "status": (_NO_SUBMODULES,),
    "diff": (_NO_SUBMODULES, *_NO_DRIVERS),
    "log": _NO_DRIVERS,
    "show": _NO_DRIVERS,
}
# These never pass a working file through a filter, which saves asking for the filters.
_NO_CONTENT = """
    ls-files rev-parse config log symbolic-ref check-ignore check-attr for-each-ref show-ref
    rev-list merge-base cat-file ls-tree
""".split()


class Git:
    """For one folder."""

    def __init__(self, folder: Folder, programs: Programs) -> None:
        self.folder, self._programs = folder, programs

    def of(self, folder: Folder) -> "Git":
        return Git(folder, self._programs)

    def output(
        self,
        *arguments: str,
        index: Path | None = None,
        stdin: bytes = b"",
        needs_repository: bool = True,
    ) -> bytes | None:
        """A reading subcommand's output; None if it fails, or there is no git or repository.

        The subcommand comes first, or after `-C FOLDER`. `index` stands in for the real index.
        """
        cwd = self.folder.root
        if arguments[0] == "-C":
            cwd, arguments = cwd / arguments[1], arguments[2:]
        # On a Mac without developer tools, merely starting /usr/bin/git opens an install dialog.
        found = (os.path.lexists(folder / ".git") for folder in (cwd, *cwd.parents))
        if needs_repository and not any(found):
            return None
        if (git := self._programs.system_program("git")) is None:
            return None
        env = self._programs.environment([git.parent]) | OFFLINE
        if index:
            env["GIT_INDEX_FILE"] = str(index)
        # A sparse checkout would clear the marks in such a copy.
        sparse = ["-c", "core.sparseCheckout=false"] if index else []

        def call(config_names: bytes | None, *words: str) -> bytes | None:
            if config_names is None or (settings := overrides(config_names)) is None:
                return None
            argv = [str(git), "--no-pager", *settings, *sparse, *words]
            result = capture(argv, cwd=cwd, env=env, seconds=_SECONDS, stdin=stdin)
            return result.stdout if result and result.returncode == 0 else None

        subcommand, *rest = arguments
        names: bytes | None = b""
        if subcommand not in _NO_CONTENT or {"-m", "--modified"}.intersection(rest):
            names = call(b"", "config", "--list", "--name-only", "-z")
        return call(names, subcommand, *_OPTIONS.get(subcommand, ()), *rest)


def overrides(config_names: bytes) -> list[str] | None:
    """Git's `-c` arguments, given the output of `git config --list --name-only -z`."""
    names = set(os.fsdecode(config_names).split("\0"))
    filters = {name for name in names if name.startswith("filter.")}
    # Newer gits run hooks that the config defines, whatever core.hooksPath says.
    hooks = {name.rpartition(".")[0] for name in names if re.match(r"hook\..*\.command\Z", name)}
    # `-c` would end such a name at its `=`, and leave the setting in force.
    if any("=" in name for name in filters | hooks):
        return None
    settings = (
        *_SETTINGS,
        *(f"{name}=" for name in filters),
        *(f"{name}.enabled=false" for name in hooks),
    )
    return [word for setting in settings for word in ("-c", setting)]
