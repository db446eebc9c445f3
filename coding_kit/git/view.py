"""What a command sees of git: which folders, whose settings, and which index."""

import copy
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from coding_kit import grants
from coding_kit.base import hosts
from coding_kit.base.access import Access, Level, within
from coding_kit.base.errors import Refusal
from coding_kit.base.grant import Grant
from coding_kit.base.replies import printable
from coding_kit.base.stores import private_folder, write_private
from coding_kit.base.tables import GitTables
from coding_kit.git import config as git_config
from coding_kit.git.arguments import GitCommand
from coding_kit.git.asking import Git
from coding_kit.git.borrowing import borrowed_objects
from coding_kit.git.private_index import PrivateIndex
from coding_kit.git.repository import Repository, enclosing
from coding_kit.workspace.disk import read_small

# The workspace and the folders above it are on different mounts.
ACROSS_MOUNTS = Access(env={"GIT_DISCOVERY_ACROSS_FILESYSTEM": "1"})
# Maintenance would detach, and be killed with its locks held.
_OVERRIDES = (f"core.hooksPath={os.devnull}", "core.fsmonitor=", "gc.auto=0", "maintenance.auto=0")
_DRIVER = re.compile(r"filter\..*|diff\..*(textconv|command|external)|gpg\..*program")
_PROXY = re.compile(r"(http|remote)(\.[^@]+)?\.proxy")
_CERTIFICATES = re.compile(r"http(\.[^@]+)?\.sslca(info|path)")
# The settings that name a file of patterns, each with that file's name where they are not set.
_PATTERN_FILES = {"core.excludesfile": "ignore", "core.attributesfile": "attributes"}


class GitView:
    """For one command, in one folder. `command` is None if the program is not git."""

    def __init__(
        self,
        git: Git,
        tables: GitTables,
        level: Level,
        cwd: Path,
        command: GitCommand | None,
        protected: Sequence[str],
        hidden: Sequence[str],
    ) -> None:
        self.git, self._folder, self._tables = git, git.folder, tables
        self.level, self.is_confined = level, level != "none"
        self.cwd, self.command, self.hidden = cwd, command, hidden
        self.writes = bool(command and command.writes)
        # The untracked packages and caches, for a command that writes.
        self.packages: Sequence[Path] = ()
        name, root = command.name if command else "", git.folder.root
        # The folder's repository, and the one that git will find, which may be nested in it.
        self._main = enclosing(git, root)
        self.used = None if name == "init" else enclosing(git, cwd) if command else self._main
        nested = [enclosing(git, (root / n).parent) for n in protected if n.endswith("/.git")]
        self._repositories = [*filter(None, dict.fromkeys((self._main, self.used, *nested)))]

        self._borrowed = borrowed_objects(self._main) if self._main else []

        self._config = git_config.read(git, self.used, fresh=self.writes)
        self.config = self._config.personal | self._config.local
        self.controls = self._find_controls()
        is_listed = bool(command and not command.unlisted)
        if name == "branch" and self.writes and is_listed and self.used:
            # It keeps each branch's upstream there, and starts no program that could add more.
            self.controls.remove(str(self.used.common / "config"))
        # Git itself prints no untracked file and writes nothing, but a driver is any program.
        self.is_harmless = (name == "init" and is_listed) or (
            bool(command and not command.writes)
            and self._repositories == [self._main]
            and bool(self._config.local)
            and not any(map(_DRIVER.fullmatch, self._config.local))
        )

    @property
    def is_partial(self) -> bool:
        return any(key.endswith(".promisor") for key in self.config)

    def unfetchable(self) -> Refusal | None:
        """Why a partial clone cannot download what it lacks."""
        settings = self._folder.settings
        if settings.network or not self.is_partial:
            return None
        remotes = (key.removesuffix(".promisor") for key in self.config if key.endswith("promisor"))
        for remote in remotes:
            host = hosts.in_address(self.config.get(f"{remote}.url", ""))
            if not host or self.level not in hosts.LEVELS:
                return Refusal.of("git_run.partial_clone")
            if wanted := grants.lacked_for(settings, *host):
                name = hosts.granting(*host)
                return Refusal.of("git_run.closed_remote", host=name, wanted=wanted)
        return None

    @property
    def owners_proxy(self) -> str:
        return self._config.personal.get("http.proxy", "")

    @property
    def certificates(self) -> dict[str, str]:
        """The owner's own settings that name some."""
        given = self._config.personal.items()
        return {k: str(self._expanded(path)) for k, path in given if _CERTIFICATES.fullmatch(k)}

    def behind(self, port: int) -> Access:
        """Our proxy in the place of one that a config names, for git and what starts it."""
        settings = {key: f"127.0.0.1:{port}" for key in self.config if _PROXY.fullmatch(key)}
        settings |= self.certificates
        env = {"GIT_CONFIG_COUNT": str(len(settings))} if settings else {}
        for at, (key, value) in enumerate(settings.items()):
            env |= {f"GIT_CONFIG_KEY_{at}": key, f"GIT_CONFIG_VALUE_{at}": value}
        return Access(env=env)

    def with_packages(self, names: Sequence[str]) -> "GitView":
        view = copy.copy(self)
        view.packages = [*map(self._folder.project.path, names)]
        return view

    def nested_names(self) -> list[str]:
        tops = (each.top for each in self._repositories if self._folder.root in each.top.parents)
        return [*map(self._folder.project.relative, tops)]

    def controls_in(self, git_dir: Path) -> list[str]:
        """Those of a repository that the command has made."""
        made = Repository(self.git, git_dir.parent, git_dir, git_dir)
        return made.controls(self._tables.control_files)

    def _find_controls(self) -> list[str]:
        """Hooks and config, and the workspace's files that serve as such by a setting or a link."""
        names = self._tables.control_files
        paths = [path for found in self._repositories for path in found.controls(names)]
        others = []
        for hooks in (path for path in paths if path.endswith("hooks")):
            others += [hooks] if os.path.islink(hooks) else []
            with suppress(OSError), os.scandir(hooks) as entries:
                others += [entry.path for entry in entries if entry.is_symlink()]
        for found in filter(None, dict.fromkeys((self._main, self.used))):
            settings = self.config
            if found != self.used:
                config = git_config.read(self.git, found, fresh=False)
                settings = config.personal | config.local
            bases = {"core.hookspath": found.top, "include.path": found.common}
            others += [str(base / settings[key]) for key, base in bases.items() if key in settings]
        real = map(os.path.realpath, others)
        return [*dict.fromkeys(paths), *(p for p in real if self._folder.root in Path(p).parents)]

    def options(self, scratch: Path) -> Access:
        """For git itself, at every level: no hooks, and nothing hidden or outside gets staged."""
        root, outside, secrets = self._folder.root, "", []
        if self.used:
            top = self.used.top
            outside = git_config.all_but(root.relative_to(top)) if self.used.is_above else ""
            paths = (root / name for name in self.hidden if not name.endswith("/"))
            secrets = [path.relative_to(top).as_posix() for path in paths if top in path.parents]
        excludes, attributes = scratch / "excludes", scratch / "attributes"
        # A status gives only names, which the other tools give too.
        left_out = [] if self.command and self.command.name == "status" else secrets
        excluded = self._patterns("core.excludesfile"), os.fsencode(git_config.exactly(left_out))
        excludes.write_bytes(b"\n".join((os.fsencode(outside), *excluded)))
        # One of the owner's stashes may hold an uncommitted secret.
        unshown = os.fsencode("" if self.writes else git_config.never_shown(secrets))
        attributes.write_bytes(self._patterns("core.attributesfile") + b"\n" + unshown)
        overrides = [f"core.excludesFile={excludes}", f"core.attributesFile={attributes}"]
        included = self._passed(self._config.included)
        overrides += [f"{key}={value}" for key, value in included.items() if "=" not in key]
        # Newer versions of git also take hooks from the config.
        for key in self.config:
            if hook := re.fullmatch(r"(hook\.[^=]+)\.command", key):
                overrides.append(f"{hook[1]}.enabled=false")
        # A name in octal escapes is no path that a tool would take.
        return setting(*_OVERRIDES, "core.quotePath=false", *overrides)

    def _passed(self, settings: dict[str, str]) -> dict[str, str]:
        return {key: settings[key] for key in settings if git_config.is_passed(key, self._tables)}

    def _patterns(self, key: str) -> bytes:
        folder, config = self._folder, self._config
        if self.used and key in config.local:
            path = Path(os.path.realpath(self.used.top / self._expanded(config.local[key])))
            if folder.root in path.parents and not folder.rules.is_hidden(folder.relative(path)):
                return read_small(path)
            if self.writes and key == "core.attributesfile" and path.is_file():
                # A command may have written the setting that names this file, to have it read out.
                if any(path.is_relative_to(top.resolve()) for top in folder.settings.grants.read):
                    return read_small(path)
                name, wanted = printable(str(path)), Grant("read", str(path))
                raise Refusal.of("git_run.attributes_unreadable", name=name, wanted=wanted)
        usual = git_config.xdg_folder(folder.settings) / _PATTERN_FILES[key]
        named = config.personal.get(key, str(usual))
        return read_small(Path(os.path.realpath(self._expanded(named))))

    def _expanded(self, path: str) -> Path:
        return self._folder.settings.home / path[2:] if path.startswith("~/") else Path(path)

    def home(self, scratch: Path) -> Path:
        """A read-only HOME with the personal settings that commands are given."""
        # Git's settings depend on its repository. The private home links to the other folder.
        folder = scratch / "home" if self.command else self._folder.state_dir / "git-home"
        settings = self._passed(self._config.personal)
        files = {name: self._patterns(key) for key, name in _PATTERN_FILES.items()}
        settings |= {key: f"{folder}/{name}" for key, name in _PATTERN_FILES.items()}
        # Other users' files have no owner in the sandbox. The user's own git has accepted this one.
        settings["safe.directory"] = str(self.used.top) if self.used and self._config.local else ""
        files[".gitconfig"] = os.fsencode(git_config.config_text(settings))
        private_folder(folder)
        for name, content in files.items():
            if self.command:
                (folder / name).write_bytes(content)
            elif read_small(folder / name) != content:
                write_private(folder / name, content)
        return folder

    def access(self, so_far: Access, scratch: Path) -> Access:
        """Git's folders are read-only, but for the one that a writing subcommand works in."""
        opened = [str(self.used.common)] if self.used and self.writes else []
        access = Access(write=opened, unlocked=opened)
        is_looking = self.command and not self.writes and self._folder.is_writable
        for found in self._repositories:
            if (common := str(found.common)) not in opened:
                outside = [] if within(common, *so_far.folders) else [common]
                access += Access(read=outside, locked=[common])
            if is_looking and is_plain(found.common / "lfs"):
                # Git LFS stores whatever it compares.
                access += Access(write=[str(found.common / "lfs")])
            is_partial = found == self.used and self.is_partial
            packs = found.common / "objects/pack"
            if is_looking and is_partial and not self.unfetchable() and is_plain(packs):
                # A partial clone stores whatever it has to download.
                access += Access(write=[str(packs)])
            if found == self._main:
                access += Access(read=[p for p in self._borrowed if not within(p, *so_far.folders)])
            if found.is_above:
                access += self._above(found)
        locked, controls = (so_far + access).locked, list[str]()
        for path in self.controls:
            if (within(path, *opened) or not within(path, *locked, *controls)) and is_plain(path):
                controls.append(path)
        shown = self._without_secrets(so_far, scratch) if self.level == "full" else {}
        return access + Access(locked=controls, replaced=shown)

    def _above(self, found: Repository) -> Access:
        above = [up for up in self._folder.root.parents if up.is_relative_to(found.top)]
        files = [up / name for up in above for name in (".gitignore", ".gitattributes", ".git")]
        read = [str(path) for path in files if is_plain(path) and path.is_file()]
        return Access(read=read, listed=[str(found.top)] if self.command else [])

    def _without_secrets(self, so_far: Access, scratch: Path) -> dict[str, str]:
        """Each config that holds more than git needs, and a copy without that."""
        copies: dict[str, str] = {}
        configs = (path for path in self.controls if path.endswith(("/config", "/config.worktree")))
        for path in filter(is_plain, configs):
            content = read_small(path)
            shown = git_config.without_secrets(content, self._tables)
            if shown != content and not within(path, *so_far.masked, *so_far.replaced, *copies):
                copies[path] = str(scratch / f"config-{len(so_far.replaced) + len(copies)}")
                Path(copies[path]).write_bytes(shown)
        return copies

    def siblings_marked(self, scratch: Path) -> Access:
        """For a program that may start git in a subfolder of the repository."""
        if self.command or not self.used or not self.used.is_above:
            return Access()
        index = PrivateIndex(self.used, scratch, hides_outside=True)
        with suppress(FileNotFoundError, Refusal):
            index.write()
            # GIT_INDEX_FILE would also reach the repositories that a test makes for itself.
            return ACROSS_MOUNTS + Access(replaced={str(self.used.index): str(index.path)})
        return ACROSS_MOUNTS


def setting(*settings: str) -> Access:
    return Access(arguments=[word for each in settings for word in ("-c", each)])


def is_plain(path: str | Path) -> bool:
    """Whether it exists, with no link on the way that a mount would follow."""
    return os.path.exists(path) and os.path.realpath(path) == str(path)
