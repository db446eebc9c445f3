"""Finding a program, also from the bare PATH that a desktop app gives its servers."""

import os
import re
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from coding_kit.base.errors import Refusal
from coding_kit.base.messages import Message, listed
from coding_kit.base.replies import printable
from coding_kit.base.tables import ProgramTables
from coding_kit.programs import environment, virtualenvs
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
    # A relative entry would be looked up in the project. WindowsApps holds a `python` that only
    # opens the Store.
    folders = [path for path in dict.fromkeys(given + homes) if path.is_absolute()]
    return sorted(filter(os.path.isdir, folders), key=lambda path: path.name == "WindowsApps")


class Programs:
    def __init__(self, ws: Project, tables: ProgramTables) -> None:
        self._ws, self._tables = ws, tables

    def _system_folders(self) -> list[Path]:
        return system_folders(self._tables, self._ws.settings.environ, self._ws.settings.home)

    def system_program(self, name: str) -> Path | None:
        """A program from outside every folder that a model can write to."""
        found = candidates(name, self._system_folders())
        return next((path for path in found if _is_trusted(self._ws.main, path)), None)

    def environment(
        self, folders: Iterable[Path], virtualenv: Path | None = None, network: bool = False
    ) -> dict[str, str]:
        """The variables of a command that has these folders as its PATH."""
        settings = self._ws.settings
        return environment.command_environment(settings, self._tables, folders, virtualenv, network)

    @property
    def offline_variables(self) -> Mapping[str, str]:
        return self._tables.toolchains.offline_settings

    def is_own(self, name: str, cwd: Path) -> bool:
        """Whether a program is a path in the workspace, or is installed for the project."""
        if is_path(name):
            return self._ws.holding(Path(os.path.normpath(cwd / name))) is not None
        ws = self._ws.holding(cwd) or self._ws.main
        folders = _project_folders(ws, cwd, nearest_virtualenv(ws, cwd))
        return any(candidates(name, folders))

    def is_key(self, variable: str) -> bool:
        return environment.is_key(variable, self._tables)

    def withheld_variables(self) -> list[str]:
        return environment.withheld(self._ws.settings, self._tables)

    def find(self, name: str, cwd: Path) -> Program:
        """The program that a command's first word stands for, or a Refusal."""
        ws, system = self._ws.holding(cwd) or self._ws.main, self._system_folders()
        if name == "git":
            return _trusted_program(ws, name, system)
        virtualenv = nearest_virtualenv(ws, cwd)
        if is_path(name) and virtualenvs.is_virtualenv((cwd / name).parent.parent):
            virtualenv = Path(os.path.normpath(cwd / name)).parent.parent
        project = _project_folders(ws, cwd, virtualenv)
        # Outside a virtualenv, as in the Windows ZIP, Python is not among its scripts.
        own = (Path(sysconfig.get_path("scripts")), Path(sys.executable).parent)
        folders = tuple(dict.fromkeys((*project, *system, *own)))
        if is_path(name):
            found: Path | None = _named_by_path(ws, name, cwd)
        else:
            found = next(candidates(name, folders), None)
        if found is None:
            raise _not_found(ws, name, folders)
        _refuse_missing_interpreter(name, found)
        note = ""
        if found.parent in own and found.parent not in (*project, *system):
            note = (
                f"No other {name} was found, so the server's own ran, "
                "without the project's packages"
            )
        elif virtualenv and name in ("pytest", *PYTHONS) and found.parent not in project:
            note = f"{_spelled(ws, virtualenv)} has no working {name}, so one from outside it ran"
        return Program(found, folders, virtualenv, note)


def is_path(program: str) -> bool:
    # @scope/name is a package.
    return ("/" in program or os.sep in program) and not program.startswith("@")


def _project_folders(ws: Folder, cwd: Path, virtualenv: Path | None) -> list[Path]:
    folders = [virtualenv / ("Scripts" if WINDOWS else "bin")] if virtualenv else []
    inside = _up_to_root(ws, cwd)
    others = [up / "node_modules/.bin" for up in (*inside, *packages_above(ws))]
    others += [up / "vendor/bin" for up in inside]
    return [*folders, *filter(os.path.isdir, others)]


def packages_above(ws: Folder) -> list[Path]:
    """The Node projects that hold the workspace, into which its dependencies may be hoisted."""
    parents = (up for up in ws.root.parents if up != ws.settings.home)
    return [up for up in parents if os.path.isfile(up / "package.json")]


def _trusted_program(ws: Folder, name: str, system: Iterable[Path]) -> Program:
    trusted = [folder for folder in system if _is_trusted(ws, folder)]
    for path in candidates(name, trusted):
        if _is_trusted(ws, path):
            return Program(path, tuple(trusted))
    raise _not_found(ws, name, trusted)


def nearest_virtualenv(ws: Folder, cwd: Path) -> Path | None:
    return virtualenvs.nearest(_up_to_root(ws, cwd), ws.settings)


def _named_by_path(ws: Folder, name: str, cwd: Path) -> Path:
    """A script such as ./gradlew, which is the project's own."""
    path = Path(os.path.normpath(cwd / name))
    if found := next(candidates(path.name, [path.parent]), None):
        return found
    if os.path.isfile(path):
        raise Refusal.of("program.not_executable", name=name)
    place = Message("program.top_folder") if cwd == ws.project.root else ws.name(cwd)
    raise Refusal.of("program.not_here", name=name, place=place)


def _refuse_missing_interpreter(name: str, path: Path) -> None:
    """The system would only say that the script itself does not exist."""
    with suppress(OSError), open(path, "rb") as file:
        line = re.match(rb"#! *(/[^ \t\n\0]*)", file.read(256))
        if line and not WINDOWS and not os.path.exists(line[1]):
            raise Refusal.of(
                "program.no_interpreter", name=name, path=printable(os.fsdecode(line[1]))
            )


def candidates(name: str, folders: Iterable[Path]) -> Iterator[Path]:
    names = PYTHONS if name in PYTHONS else (name,)
    suffixes = _WINDOWS_SUFFIXES if WINDOWS and not name.endswith(_WINDOWS_SUFFIXES) else ("",)
    for folder in folders:
        for path in (os.path.join(folder, stem + suffix) for stem in names for suffix in suffixes):
            if os.access(path, os.X_OK) and os.path.isfile(path):
                yield Path(path)


def _is_trusted(ws: Folder, path: Path) -> bool:
    roots = (folder.root for folder in ws.project.folders)
    writable = (*roots, ws.settings.state_dir, *ws.settings.grants.write)
    inside = tuple(os.path.normcase(os.path.join(folder, "")) for folder in writable)
    spellings = (path, os.path.realpath(path))
    return not any(os.path.normcase(os.path.join(one, "")).startswith(inside) for one in spellings)


def _up_to_root(ws: Folder, cwd: Path) -> list[Path]:
    return [cwd, *cwd.parents][: len(cwd.parts) - len(ws.root.parts) + 1]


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
    try:
        versions = sorted(os.listdir(folder), key=_version, reverse=True)
    except OSError:
        return []
    if parent.endswith("versions/node/"):
        default = _nvm_default(Path(folder).parent.parent)
        versions.sort(key=lambda name: _version(name)[: len(default)] != default)
    return [Path(folder, version + below) for version in versions]


def _version(name: str) -> list[int]:
    return [int(number) for number in re.findall("[0-9]+", name)]


def _nvm_default(nvm: Path) -> list[int]:
    try:
        return _version((nvm / "alias/default").read_text(encoding="utf-8", errors="replace"))
    except OSError:
        return []


def _spelled(ws: Folder, folder: Path) -> str:
    if folder.is_relative_to(ws.root):
        return ws.name(folder)
    home = ws.settings.home
    inside = folder.is_relative_to(home)
    return printable(f"~/{folder.relative_to(home).as_posix()}" if inside else str(folder))


def _not_found(ws: Folder, name: str, folders: Iterable[Path]) -> Refusal:
    searched = listed([_spelled(ws, folder) for folder in folders], 40)
    return Refusal.of("program.not_found", name=name, folders=searched)
