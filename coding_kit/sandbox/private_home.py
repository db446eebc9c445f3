"""The lasting private HOME of a workspace's commands, and how toolchains find their files from it.

The host's dependency caches are never writable. So that downloads have somewhere to go, a private
cache holds a link to each package of the host's, and new packages land beside the links. Commands
can write here, so the server follows no link in it.
"""

import os
import re
import shutil
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from coding_kit.base.access import Access
from coding_kit.base.stores import private_folder
from coding_kit.base.toolchain import PackageCache, Toolchain
from coding_kit.sandbox.windows_links import copy_into
from coding_kit.workspace.disk import Disk, read_small
from coding_kit.workspace.stamps import Stamp, settled_stamp, stamp

_HOST_FOLDERS = """
    XDG_CACHE_HOME XDG_CONFIG_HOME XDG_DATA_HOME GOMODCACHE GOCACHE GIT_CONFIG_GLOBAL NUGET_PACKAGES
    CARGO_HOME GRADLE_USER_HOME GOPATH
"""
# Lock files must be writable, so each side has its own.
_UNLINKED = (".lck", ".lock", ".part")

_GO_PROXY = re.compile(rb"^GOPROXY=([^@\s\0]+)\r?$", re.MULTILINE)

# Kept between commands: each host folder that has its links, with the folders in it.
Mirrored = dict[str, tuple[Stamp | None, list[str]]]


def point(home: Path, name: str, target: Path | None) -> None:
    """Make `name` in the home lead to `target`, whatever was there. None takes a link away."""
    if os.name == "nt":
        copy_into(home, name, target)
        return
    disk = Disk(home)
    with suppress(OSError):
        _make_folder(disk, Path(name).parent)
        with disk.parent(home / name) as (folder, last):
            with suppress(OSError):
                if os.readlink(last, dir_fd=folder) == str(target):
                    return
                os.unlink(last, dir_fd=folder)
            if target:
                draft = f"{last}.{os.urandom(4).hex()}"
                os.symlink(target, draft, dir_fd=folder)
                os.replace(draft, last, src_dir_fd=folder, dst_dir_fd=folder)


def _make_folder(disk: Disk, folder: Path) -> None:
    for step in (*reversed(folder.parents[:-1]), folder):
        with disk.parent(disk.root / step) as (up, name), suppress(FileExistsError):
            os.mkdir(name, dir_fd=up)


class PrivateHome:
    """Readies the home for one command, and collects the host's folders that it then needs."""

    def __init__(
        self, path: Path, real: Path, env: Mapping[str, str], mirrored: Mirrored, known: Toolchain
    ) -> None:
        self._mirrored, self._toolchains = mirrored, known
        self.path, self._real, self._env = private_folder(path), real, dict(env)
        self._disk = Disk(path)
        self._read: list[str] = []
        self._overlaid: list[str] = []

    def furnish(self, program: str, near: Sequence[Path], installs: bool) -> tuple[Access, Access]:
        """The home with its variables, and the host's caches that it needs.

        `near` may hold project files, which show what a program such as make will need.
        With `installs`, the command may add to a cache.
        """
        given = dict(self._env)

        def uses(programs: str, project_files: str) -> bool:
            paths = (f"{folder}/{name}" for folder in near for name in project_files.split())
            return os.path.basename(program) in programs.split() or any(map(os.path.exists, paths))

        for name in self._toolchains.downloads_in_home:
            self._downloads(name, installs)
        for name in self._toolchains.linked_into_home:
            self.link(name, self._real / name)
        if uses("gradle gradlew mvn", "gradlew build.gradle build.gradle.kts pom.xml"):
            self._java(installs)
        for cache in self._toolchains.package_caches:
            if uses(cache.programs, cache.manifests):
                self._package_cache(cache, near, installs)
        if uses("go", "go.mod go.work"):
            self._go(installs)
        self._ruby()
        self._other_caches(installs)
        env = {name: value for name, value in self._env.items() if value != given.get(name)}
        # PYTHONUSERBASE finds what `pip install --user` put there.
        env |= {"HOME": str(self.path), "PYTHONUSERBASE": str(self._real / ".local")}
        unset = {*_HOST_FOLDERS.split(), *(given.keys() - self._env.keys())}
        home = Access(write=[str(self.path)], env=env, unset=unset)
        return home, Access(read=self._read, overlaid=self._overlaid)

    def link(self, name: str, target: Path) -> None:
        """Make `name` in the home lead to `target`, if that exists and the name is free."""
        if os.path.exists(target) and not os.path.lexists(self.path / name):
            self._make(Path(name).parent, {Path(name).name: str(target)})

    def _downloads(self, name: str, installs: bool) -> None:
        """From the first install on, a folder of links, beside which a tool can put its own."""
        if installs:
            point(self.path, name, None)
        if installs or os.path.isdir(self.path / name):
            with suppress(OSError), os.scandir(self._real / name) as entries:
                links = {each.name: each.path for each in entries if each.name[0] not in "._"}
                self._make(Path(name), links)

    def _host(self, variable: str, default: str) -> Path:
        return self._real / (self._env.get(variable) or default)

    def _package_cache(self, cache: PackageCache, folders: Sequence[Path], installs: bool) -> None:
        host, own = self._host(cache.variable, cache.folder), self.path / cache.folder
        self._read += [str(host / part) for part in cache.parts]
        resolved = (read_small(up / cache.named_in) for up in folders)
        if not cache.named_in or installs or any(own.as_uri().encode() in t for t in resolved):
            self._mirror_cache(cache, host)
            self._env.pop(cache.variable, None)
        else:
            self._env[cache.variable] = str(host)

    def _go(self, installs: bool) -> None:
        """Go can take modules from another cache as if that were a proxy."""
        first = self._real / (self._env.get("GOPATH", "").split(os.pathsep)[0] or "go")
        host = self._host("GOMODCACHE", str(first / "pkg/mod")) / "cache/download"
        if os.path.isdir(host):
            self._read.append(str(host))
            self._env["GOPROXY"] = f"{host.as_uri()},{self._env.get('GOPROXY') or self._go_proxy()}"
            if not installs:
                # Or Go would pass over that cache for a private module.
                self._env["GONOPROXY"] = "none"

    def _go_proxy(self) -> str:
        """The one that Go's installation names."""
        root, go = self._env.get("GOROOT"), shutil.which("go", path=self._env.get("PATH", ""))
        installation = root or (go and Path(os.path.realpath(go)).parent.parent)
        found = _GO_PROXY.search(read_small(Path(installation, "go.env"))) if installation else None
        return os.fsdecode(found[1]) if found else "direct"

    def _java(self, installs: bool) -> None:
        caches = self._host("GRADLE_USER_HOME", ".gradle") / "caches"
        if os.path.isdir(caches / "modules-2"):
            self._read.append(str(caches / "modules-2"))
            self._env["GRADLE_RO_DEP_CACHE"] = str(caches)
        # Java reads neither HOME nor TMPDIR.
        properties = {"user.home": str(self.path), "java.io.tmpdir": self._env["TMPDIR"]}
        if os.path.isdir(maven := str(self._real / ".m2/repository")):
            self._read.append(maven)
            self._overlaid += [] if installs else [maven]
            properties["maven.repo.local.tail" if installs else "maven.repo.local"] = maven
        options = [f'"-D{name}={value}"' for name, value in properties.items()]
        given = self._env.get("JAVA_TOOL_OPTIONS", "")
        self._env["JAVA_TOOL_OPTIONS"] = " ".join([*options, given]).strip()

    def _ruby(self) -> None:
        """New gems go to the private home. An empty entry in the path stands for Ruby's own."""
        owners = [self._env[name] for name in ("GEM_HOME", "GEM_PATH") if self._env.get(name)]
        if owners:
            self._read += os.pathsep.join(owners).split(os.pathsep)
            self._env["GEM_PATH"] = os.pathsep.join([*owners, ""])
        self._env["GEM_HOME"] = str(self.path / "gems")

    def _other_caches(self, installs: bool) -> None:
        # NuGet takes what it finds in a fallback folder, and downloads the rest.
        if os.path.isdir(packages := self._host("NUGET_PACKAGES", ".nuget/packages")):
            self._read.append(str(packages))
            self._env["NUGET_FALLBACK_PACKAGES"] = str(packages)
        for variable, folder in self._toolchains.read_only_caches.items():
            has_own = installs or os.path.exists(self.path / folder)
            if not has_own and os.path.isdir(self._real / folder):
                self._read.append(str(self._real / folder))
                self._env[variable] = str(self._real / folder)
        self._env |= self._toolchains.private_home_settings

    def _mirror_cache(self, cache: PackageCache, host: Path) -> None:
        folder, began = cache.folder, time.time_ns()
        for part, depth in cache.parts.items():
            afresh = not os.path.exists(self.path / folder / part)
            pending = [(str(host / part), f"{folder}/{part}", depth)]
            for source, mirror, levels in pending:
                with suppress(OSError):
                    status = os.stat(source)
                    known, inner = self._mirrored.get(source, (None, []))
                    if afresh or known != stamp(status):
                        inner = self._mirror(source, mirror, links_only=levels == 1)
                        self._mirrored[source] = (settled_stamp(status, began), inner)
                    pending += [(f"{source}/{n}", f"{mirror}/{n}", levels - 1) for n in inner]

    def _mirror(self, source: str, mirror: str, *, links_only: bool) -> list[str]:
        """Link to what is in one folder, and name the folders that are to be mirrored in turn."""
        with os.scandir(source) as listing:
            entries = [entry for entry in listing if not entry.name.endswith(_UNLINKED)]
        inner = {entry.name for entry in entries if not links_only and entry.is_dir()}
        self._make(Path(mirror), {e.name: e.path for e in entries if e.name not in inner})
        return list(inner)

    def _make(self, folder: Path, links: Mapping[str, str]) -> None:
        # Whatever a command has put in the way only costs it the links.
        with suppress(OSError):
            _make_folder(self._disk, folder)
            with self._disk.folder(self.path / folder) as opened:
                for name in links.keys() - os.listdir(opened):
                    with suppress(FileExistsError):
                        os.symlink(links[name], name, dir_fd=opened)
