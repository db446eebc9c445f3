"""Finding a program, also from the bare PATH that a desktop app gives, and its variables."""

import os
import re
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from glob import glob
from pathlib import Path

from coding_kit.base.config_file import with_tilde
from coding_kit.base.errors import Refusal
from coding_kit.base.messages import Message, listed
from coding_kit.base.replies import printable
from coding_kit.base.tables import ProgramTables
from coding_kit.programs import virtualenvs
from coding_kit.workspace.disk import read_small
from coding_kit.workspace.project import Folder, Project

WINDOWS = sys.platform == "win32"
PYTHONS = ("python3", "python")
_WINDOWS_SUFFIXES = (".exe", ".com", ".cmd", ".bat")
_BARE_MAC_PATH = {*map(Path, ("", "/usr/local/bin", "/usr/bin", "/bin", "/usr/sbin", "/sbin"))}


@dataclass(frozen=True)
class Program:
    path: Path
    # The PATH that it runs with.
    folders: tuple[Path, ...]
    virtualenv: Path | None = None
    note: str = ""

    @property
    def in_virtualenv(self) -> bool:
        return self.virtualenv is not None and self.path.is_relative_to(self.virtualenv)


def system_folders(
    tables: ProgramTables, environ: Mapping[str, str], home: Path, platform: str = sys.platform
) -> list[Path]:
    """The server's PATH, then the usual homes of toolchains; only those that exist."""
    given = [Path(entry) for entry in environ.get("PATH", "").split(os.pathsep)]
    # `uv run` and `uvx` put the server's own environment before the user's.
    if "UV" in environ and given[0] == Path(sysconfig.get_path("scripts")):
        del given[0]
    patterns = tables.windows_folders if WINDOWS else tables.posix_folders
    homes = [folder for pattern in patterns for folder in _expand(pattern, environ, home)]
    if platform == "darwin" and _BARE_MAC_PATH.issuperset(given):
        # Nobody chose this PATH, and on it Apple's python3 and git would win over the user's own.
        given, homes = homes, given
    # A relative entry would be looked up in the project.
    folders = [path for path in dict.fromkeys(given + homes) if path.is_absolute()]
    return sorted(filter(os.path.isdir, folders), key=_is_windows_apps)


def _is_windows_apps(folder: Path) -> bool:
    return folder.name.lower() == "windowsapps"


def _has_stub_python(folder: Path) -> bool:
    """Until the Store's Python is installed, a `python` there only offers it."""
    return _is_windows_apps(folder) and not any(folder.glob("PythonSoftwareFoundation.*"))


class Programs:
    def __init__(self, project: Project, tables: ProgramTables) -> None:
        self._project, self._tables = project, tables
        self.toolchains = tables.toolchains

    def _system_folders(self) -> list[Path]:
        settings = self._project.settings
        return system_folders(self._tables, settings.environ, settings.home)

    def system_program(self, *names: str, also_in: Iterable[str] = ()) -> Path | None:
        """The first of these programs from outside every folder that a model can write to."""
        settings, folders = self._project.settings, self._system_folders()
        folders += [
            found for each in also_in for found in _expand(each, settings.environ, settings.home)
        ]
        paths = (path for name in names for path in candidates(name, folders))
        return next(filter(self._is_trusted, paths), None)

    def _is_trusted(self, path: Path) -> bool:
        roots, settings = (each.root for each in self._project.folders), self._project.settings
        writable = (*roots, settings.state_dir, *settings.grants.write)
        inside = tuple(os.path.normcase(os.path.join(folder, "")) for folder in writable)
        spellings = (os.path.join(one, "") for one in (path, os.path.realpath(path)))
        return not any(os.path.normcase(one).startswith(inside) for one in spellings)

    def environment(
        self, folders: Iterable[Path], virtualenv: Path | None = None, network: bool = False
    ) -> dict[str, str]:
        """For a command with this PATH: an allowlist, and settings that keep it from asking."""
        settings, tables = self._project.settings, self._tables
        given = settings.environ
        names = list(tables.passed_variables)
        if settings.network or network:
            names += [name for name in tables.network_variables if "@" not in given.get(name, "")]
        granted = set(settings.grants.env).difference(self.withheld_variables())
        env = {name: given[name] for name in names if name in given}
        env |= tables.toolchains.settings
        env |= {name: given[name] for name in granted if name in given}
        env["PATH"] = os.pathsep.join(map(str, folders))
        if os.name == "posix":
            env.setdefault("HOME", str(settings.home))
            # A desktop app sets no locale, and Java and Ruby then take source files for ASCII.
            env.setdefault("LANG", "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8")
        if virtualenv:
            env["VIRTUAL_ENV"] = str(virtualenv)
        return env

    def withheld_variables(self) -> list[str]:
        """Those that the owner granted and that still never reach a command."""
        settings = self._project.settings
        key, given = settings.access_key, settings.environ
        granted = (name for name in settings.grants.env if name in given)
        return [name for name in granted if self.is_key(name) or (key and key in given[name])]

    def is_key(self, variable: str) -> bool:
        return any(fnmatchcase(variable.upper(), each) for each in self._tables.key_variables)

    def is_own(self, name: str, cwd: Path) -> bool:
        """Whether a program is a path in the workspace, or is installed for the project."""
        if is_path(name):
            return self._project.holding(Path(os.path.normpath(cwd / name))) is not None
        folder = self._project.holding(cwd) or self._project.main
        return any(candidates(name, _installed(folder, cwd)[1]))

    def has_own_pip(self, name: str, cwd: Path) -> bool:
        """Whether pip, started by this program, would install into the project's virtualenv."""
        with suppress(Refusal):
            return self.find(name, cwd).in_virtualenv
        return False

    def find(self, name: str, cwd: Path) -> Program:
        """The program that a command's first word stands for, or a Refusal."""
        folder, system = self._project.holding(cwd) or self._project.main, self._system_folders()
        if name == "git":
            trusted = tuple(filter(self._is_trusted, system))
            if found := next(filter(self._is_trusted, candidates(name, trusted)), None):
                return Program(found, trusted)
            raise _not_found(folder, name, trusted)
        virtualenv, installed = _installed(folder, cwd, name)
        # Outside a virtualenv, as in the Windows ZIP, Python is not among its scripts.
        own = (Path(sysconfig.get_path("scripts")), Path(sys.executable).parent)
        folders = tuple(sorted(dict.fromkeys((*installed, *system, *own)), key=_has_stub_python))
        if is_path(name):
            found = _named_by_path(folder, name, cwd)
        elif not (found := next(candidates(name, folders), None)):
            raise _not_found(folder, name, folders)
        _refuse_missing_interpreter(name, found)
        note = ""
        # Uv finds the project's packages by itself.
        if found.parent in own and found.parent not in (*installed, *system) and name != "uv":
            note = (
                f"No other {name} was found, so the server's own ran, "
                "without the project's packages"
            )
        elif virtualenv and name in ("pytest", *PYTHONS) and found.parent not in installed:
            shown = _spelled(folder, virtualenv)
            note = f"{shown} has no working {name}, so one from outside it ran"
        return Program(found, folders, virtualenv, note)


def is_path(program: str) -> bool:
    # @scope/name is a package.
    return ("/" in program or os.sep in program) and not program.startswith("@")


def folders_up(folder: Folder, cwd: Path) -> list[Path]:
    return [cwd, *cwd.parents][: len(cwd.parts) - len(folder.root.parts) + 1]


def linked_packages(folder: Folder, cwd: Path) -> dict[Path, Path]:
    """Each virtualenv and node_modules around `cwd` that is a link, with its target."""
    names = (*virtualenvs.NAMES, "node_modules")
    links = filter(os.path.islink, (up / name for up in folders_up(folder, cwd) for name in names))
    found = (link for link in links if link.name == names[-1] or virtualenvs.is_virtualenv(link))
    return {link: Path(os.path.realpath(link)) for link in found}


def _installed(folder: Folder, cwd: Path, name: str = "") -> tuple[Path | None, list[Path]]:
    """The virtualenv, which may be the one that `name` lies in, and the project's own PATH."""
    inside = folders_up(folder, cwd)
    virtualenv = virtualenvs.nearest(inside, folder.settings)
    if is_path(name) and virtualenvs.is_virtualenv((cwd / name).parent.parent):
        virtualenv = Path(os.path.normpath(cwd / name)).parent.parent
    scripts = [virtualenv / ("Scripts" if WINDOWS else "bin")] if virtualenv else []
    others = [up / "node_modules/.bin" for up in (*inside, *packages_above(folder))]
    others += [up / "vendor/bin" for up in inside]
    return virtualenv, [*scripts, *filter(os.path.isdir, others)]


def packages_above(folder: Folder) -> list[Path]:
    """The Node projects that hold the workspace, into which its dependencies may be hoisted."""
    parents = (up for up in folder.root.parents if up != folder.settings.home)
    return [up for up in parents if os.path.isfile(up / "package.json")]


def _named_by_path(folder: Folder, name: str, cwd: Path) -> Path:
    """A script such as ./gradlew, which is the project's own."""
    path = Path(os.path.normpath(cwd / name))
    if found := next(candidates(path.name, [path.parent]), None):
        return found
    if os.path.isfile(path):
        raise Refusal.of("program.not_executable", name=name)
    place = Message("program.top_folder") if cwd == folder.project.root else folder.name(cwd)
    raise Refusal.of("program.not_here", name=name, place=place)


def _refuse_missing_interpreter(name: str, path: Path) -> None:
    """The system would only say that the script itself does not exist."""
    with suppress(OSError), open(path, "rb") as file:
        line = re.match(rb"#! *(/[^ \t\n\0]*)", file.read(256))
        if line and not WINDOWS and not os.path.exists(line[1]):
            missing = printable(os.fsdecode(line[1]))
            raise Refusal.of("program.no_interpreter", name=name, path=missing)


def candidates(name: str, folders: Iterable[Path]) -> Iterator[Path]:
    names = PYTHONS if name in PYTHONS else (name,)
    suffixes = _WINDOWS_SUFFIXES if WINDOWS and not name.endswith(_WINDOWS_SUFFIXES) else ("",)
    for folder in folders:
        for path in (os.path.join(folder, stem + suffix) for stem in names for suffix in suffixes):
            if os.access(path, os.X_OK) and os.path.isfile(path):
                yield Path(path)


def _expand(pattern: str, environ: Mapping[str, str], home: Path) -> list[Path]:
    first, _, rest = pattern.partition("/")
    base = environ.get(first[1:]) if first.startswith("$") else first and home
    if base is None:
        return []
    parent, star, below = rest.partition("*")
    folder = f"{base}/{parent}"
    if not os.path.isdir(folder):
        return []
    if not star:
        return [Path(folder)]
    versions = sorted(glob("*", root_dir=folder, include_hidden=True), key=_version, reverse=True)
    if parent.endswith("versions/node/"):
        alias = os.path.realpath(Path(folder).parent.parent / "alias/default")
        default = _version(read_small(alias).decode(errors="replace"))
        versions.sort(key=lambda name: _version(name)[: len(default)] != default)
    return [Path(folder, version + below) for version in versions]


def _version(name: str) -> list[int]:
    return [int(number) for number in re.findall("[0-9]+", name)]


def _spelled(folder: Folder, path: Path) -> str:
    if path.is_relative_to(folder.root):
        return folder.name(path)
    return printable(with_tilde(path, folder.settings.home))


def _not_found(folder: Folder, name: str, folders: Iterable[Path]) -> Refusal:
    searched = listed([_spelled(folder, each) for each in folders], 40)
    return Refusal.of("program.not_found", name=name, folders=searched)
