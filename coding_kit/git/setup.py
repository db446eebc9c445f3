"""What a command sees of git: which folders, whose settings, and which index."""

import os
import re
from contextlib import suppress
from pathlib import Path

from coding_kit.base.errors import Refusal
from coding_kit.base.grant import Grant
from coding_kit.base.replies import printable
from coding_kit.base.stores import private_folder, write_private
from coding_kit.base.tables import GitTables
from coding_kit.git import config as git_config
from coding_kit.git import config_files as git_files
from coding_kit.git import repository
from coding_kit.git.asking import Git, GitUse
from coding_kit.git.private_index import PrivateIndex
from coding_kit.git.repository import Repository
from coding_kit.sandbox.policy import Policy, within
from coding_kit.workspace.disk import read_small
from coding_kit.workspace.project import Folder

# Maintenance would detach, and be killed with its locks held.
_OVERRIDES = (f"core.hooksPath={os.devnull}", "core.fsmonitor=", "gc.auto=0", "maintenance.auto=0")
_DRIVER = re.compile(r"filter\..*|diff\..*(textconv|command|external)|gpg\..*program")
# The settings that name a file of patterns, each with that file's name where they are not set.
_PATTERN_FILES = {"core.excludesfile": "ignore", "core.attributesfile": "attributes"}


class GitSetup:
    """For one command."""

    def __init__(
        self,
        ws: Folder,
        git: Git,
        tables: GitTables,
        cwd: Path,
        use: GitUse,
        protected: list[str],
    ) -> None:
        def enclosing(folder: Path) -> Repository | None:
            return repository.enclosing(folder, ws)

        self._ws, self._use = ws, use
        self._git, self._tables = git, tables
        self.writes = bool(use and use.writes)
        is_init = bool(use and use.name == "init")
        # The workspace's repository, and the one that git will find, which may be nested in it.
        self._main = enclosing(ws.root)
        self.used = None if is_init else enclosing(cwd) if use else self._main
        nested = [
            enclosing((ws.root / name).parent) for name in protected if name.endswith("/.git")
        ]
        self._repositories = [*filter(None, dict.fromkeys((self._main, self.used, *nested)))]

        self._config = git_config.read(ws, git, self.used, fresh=self.writes)
        self.config = self._config.personal | self._config.local
        self.controls = self._find_controls()
        is_listed = bool(use and not use.unlisted)
        if use and use.name == "branch" and self.writes and is_listed and self.used:
            # It keeps each branch's upstream there, and starts no program that could add more.
            self.controls.remove(str(self.used.common / "config"))
        # Git itself prints no untracked file and writes nothing, but a driver is any program.
        self.is_harmless = (is_init and is_listed) or (
            bool(use and not use.writes)
            and self._repositories == [self._main]
            and bool(self._config.local)
            and not any(map(_DRIVER.fullmatch, self._config.local))
        )

    def nested_names(self) -> list[str]:
        root = self._ws.root
        return [
            self._ws.project.relative(each.top)
            for each in self._repositories
            if root in each.top.parents
        ]

    def _find_controls(self) -> list[str]:
        """Hooks and config, and the workspace's files that serve as such by a setting or a link."""
        paths = [
            path
            for found in self._repositories
            for path in found.controls(self._tables.control_files)
        ]
        others = []
        for hooks in (path for path in paths if path.endswith("hooks")):
            others += [hooks] if os.path.islink(hooks) else []
            with suppress(OSError), os.scandir(hooks) as entries:
                others += [entry.path for entry in entries if entry.is_symlink()]
        for found in filter(None, dict.fromkeys((self._main, self.used))):
            settings = self.config
            if found != self.used:
                config = git_config.read(self._ws, self._git, found, fresh=False)
                settings = config.personal | config.local
            bases = {"core.hookspath": found.top, "include.path": found.common}
            others += [str(base / settings[key]) for key, base in bases.items() if key in settings]
        real = map(os.path.realpath, others)
        return [*dict.fromkeys(paths), *(p for p in real if self._ws.root in Path(p).parents)]

    def options(self, hidden: list[str], scratch: Path) -> list[str]:
        """For git itself, at every level: no hooks, and nothing hidden or outside gets staged."""
        root, outside, secrets = self._ws.root, "", []
        if self.used:
            top = self.used.top
            outside = git_files.all_but(root.relative_to(top)) if top in root.parents else ""
            paths = (root / name for name in hidden if not name.endswith("/"))
            secrets = [path.relative_to(top).as_posix() for path in paths if top in path.parents]
        excludes, attributes = scratch / "excludes", scratch / "attributes"
        excluded = self._patterns("core.excludesfile"), os.fsencode(git_files.exactly(secrets))
        excludes.write_bytes(b"\n".join((os.fsencode(outside), *excluded)))
        # One of the owner's stashes may hold an uncommitted secret.
        unshown = os.fsencode("" if self.writes else git_files.never_shown(secrets))
        attributes.write_bytes(self._patterns("core.attributesfile") + b"\n" + unshown)
        overrides = [
            *_OVERRIDES,
            f"core.excludesFile={excludes}",
            f"core.attributesFile={attributes}",
        ]
        included = self._passed(self._config.included)
        overrides += [f"{key}={value}" for key, value in included.items() if "=" not in key]
        # Newer versions of git also take hooks from the config.
        for key in self.config:
            if hook := re.fullmatch(r"(hook\.[^=]+)\.command", key):
                overrides.append(f"{hook[1]}.enabled=false")
        return [word for override in overrides for word in ("-c", override)]

    def _passed(self, settings: dict[str, str]) -> dict[str, str]:
        return {key: settings[key] for key in settings if git_files.is_passed(key, self._tables)}

    def _patterns(self, key: str) -> bytes:
        ws, config = self._ws, self._config
        if self.used and key in config.local:
            path = Path(os.path.realpath(self.used.top / self._expanded(config.local[key])))
            if ws.root in path.parents and not ws.rules.is_hidden(ws.relative(path)):
                return read_small(path)
            if self.writes and key == "core.attributesfile" and path.is_file():
                return self._granted_attributes(path)
        named = config.personal.get(key, str(git_config.xdg_folder(ws) / _PATTERN_FILES[key]))
        return read_small(Path(os.path.realpath(self._expanded(named))))

    def _granted_attributes(self, path: Path) -> bytes:
        """A command may have written the setting that names this file, to have it read out."""
        if not any(path.is_relative_to(top.resolve()) for top in self._ws.settings.grants.read):
            raise Refusal(
                "Nothing was changed: commands cannot read the repository's attributes file, "
                f"{printable(str(path))}.",
                wanted=Grant("read", str(path)),
            )
        return read_small(path)

    def _expanded(self, path: str) -> Path:
        return self._ws.settings.home / path[2:] if path.startswith("~/") else Path(path)

    def home(self, scratch: Path) -> Path:
        """A read-only HOME with the personal settings that commands are given."""
        # Git's settings depend on its repository. The private home links to the other folder.
        folder = scratch / "home" if self._use else self._ws.state_dir / "git-home"
        settings = self._passed(self._config.personal)
        files = {name: self._patterns(key) for key, name in _PATTERN_FILES.items()}
        settings |= {key: f"{folder}/{name}" for key, name in _PATTERN_FILES.items()}
        # Other users' files have no owner in the sandbox. The user's own git has accepted this one.
        settings["safe.directory"] = str(self.used.top) if self.used and self._config.local else ""
        files[".gitconfig"] = os.fsencode(git_files.config_text(settings))
        private_folder(folder)
        for name, content in files.items():
            if self._use:
                (folder / name).write_bytes(content)
            elif read_small(folder / name) != content:
                write_private(folder / name, content)
        return folder

    def grant(self, policy: Policy) -> None:
        """Git's folders are read-only, but for the one that a writing subcommand works in."""
        writing = self.used if self.writes else None
        for found in self._repositories:
            common = str(found.common)
            if writing and found.common == writing.common:
                policy.write.append(common)
                policy.locked = [path for path in policy.locked if path != common]
            else:
                policy.read += [] if within(common, *policy.folders) else [common]
                policy.locked.append(common)
            is_looking = self._use and not self.writes and self._ws.is_writable
            if is_looking and is_plain(found.common / "lfs"):
                # Git LFS stores whatever it compares.
                policy.write.append(str(found.common / "lfs"))
            if found.top in self._ws.root.parents:
                self._grant_above(found, policy)
        for path in self.controls:
            opened = writing and within(path, str(writing.common))
            if (opened or not within(path, *policy.locked)) and is_plain(path):
                policy.locked.append(path)

    def _grant_above(self, found: Repository, policy: Policy) -> None:
        above = [up for up in self._ws.root.parents if up.is_relative_to(found.top)]
        files = [up / name for up in above for name in (".gitignore", ".gitattributes", ".git")]
        policy.read += [str(path) for path in files if is_plain(path) and path.is_file()]
        policy.listed += [str(found.top)] if self._use else []

    def hide_secrets(self, policy: Policy, scratch: Path) -> None:
        """Show each config that holds more than git needs as a copy without that."""
        configs = (path for path in self.controls if path.endswith(("/config", "/config.worktree")))
        for path in filter(is_plain, configs):
            content = read_small(path)
            shown = git_files.without_secrets(content, self._tables)
            if shown != content and not within(path, *policy.masked):
                copy = scratch / f"config-{len(policy.replaced)}"
                Path(policy.replaced.setdefault(path, str(copy))).write_bytes(shown)

    def mark_siblings(self, policy: Policy, env: dict[str, str], scratch: Path) -> None:
        """For a program that may start git in a subfolder of the repository."""
        found = self.used
        if self._use or not found or found.top not in self._ws.root.parents:
            return
        # The workspace and the folders above it are on different mounts.
        env["GIT_DISCOVERY_ACROSS_FILESYSTEM"] = "1"
        copy = PrivateIndex(self._git, found, scratch / "index" / "index", hides_outside=True)
        with suppress(FileNotFoundError, Refusal):
            copy.write()
            # GIT_INDEX_FILE would also reach the repositories that a test makes for itself.
            policy.replaced[str(found.index)] = str(copy.path)


def is_plain(path: str | Path) -> bool:
    """Whether it exists, with no link on the way that a mount would follow."""
    return os.path.exists(path) and os.path.realpath(path) == str(path)
