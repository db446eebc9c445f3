"""Install the checkout into its .venv, once, however many launchers start or are interrupted.

Usage: install.py server|chat|tray|test [--check]. With --check, it exits with 0 if that is done.
"""

import io
import os
import re
import shutil
import subprocess
import sys
import time
import tomllib
from importlib import metadata
from pathlib import Path
from subprocess import PIPE, STDOUT

CHECKOUT = Path(os.path.abspath(__file__)).parent.parent
VENV = CHECKOUT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
UNFINISHED = CHECKOUT / ".cache" / "installing"
LOG = CHECKOUT / ".cache" / "install.log"
# A question would wait unseen, and a notice of a newer pip would pass for the cause.
PIP_OPTIONS = ["--no-input", "--disable-pip-version-check", "--prefer-binary"]
# Python skips a .pth file that is marked hidden, as iCloud marks all in .venv, again and again.
FORWARDER = """\
from importlib.machinery import PathFinder

__spec__ = PathFinder.find_spec({name!a}, [{checkout!a}])
__file__, __loader__, __package__ = __spec__.origin, __spec__.loader, __spec__.parent
if __package__:
    __path__ = __spec__.submodule_search_locations
exec(__loader__.get_code({name!a}))
"""

if sys.platform == "win32":
    import _winapi
    import msvcrt
    from contextlib import chdir

    def try_lock(path: Path) -> int | None:
        """A file that is opened without sharing is locked until its last handle is closed."""
        open_always = 4
        try:
            # Early releases of Python 3.11 and 3.12 garble a path here unless it is ASCII.
            with chdir(path.parent):
                handle = _winapi.CreateFile(
                    path.name, _winapi.GENERIC_READ, 0, 0, open_always, 0, 0
                )
        except OSError as error:
            if error.winerror == 32:
                return None
            raise
        return msvcrt.open_osfhandle(handle, os.O_RDONLY)
else:
    import fcntl

    def try_lock(path: Path) -> int | None:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            return None
        return descriptor


def say(message: str, end: str = "\n") -> None:
    print(f"mcp-coding-agent: {message}", end=end, file=sys.stderr, flush=True)


def stamp() -> bytes:
    return os.fsencode(f"{CHECKOUT}\n") + (CHECKOUT / "pyproject.toml").read_bytes()


def is_installed(purpose: str) -> bool:
    record = VENV / f"installed-{purpose}"
    return PYTHON.exists() and record.exists() and record.read_bytes() == stamp()


def run(lock: int, *command: str | Path) -> int:
    """Its output goes to the log, and a terminal gets a dot for each few seconds that it takes."""
    # The child holds the lock too, so a start that follows a killed one waits for its pip.
    with subprocess.Popen(command, stdin=lock, stdout=PIPE, stderr=STDOUT) as child:
        while True:
            try:
                output = child.communicate(timeout=3)[0]
                break
            except subprocess.TimeoutExpired:
                if sys.stderr.isatty():
                    print(".", end="", file=sys.stderr, flush=True)
    with LOG.open("ab") as log:
        log.write(output)
    return child.returncode


def site_folders() -> list[Path]:
    return [*VENV.glob("lib/python*/site-packages"), *VENV.glob("Lib/site-packages")]


def pip_install(lock: int, *arguments: str | Path) -> int:
    if run(lock, PYTHON, "-I", "-c", "import pip") and (
        code := run(lock, PYTHON, "-I", "-m", "ensurepip")
    ):
        return code
    return run(lock, PYTHON, "-I", "-m", "pip", "install", *PIP_OPTIONS, *arguments)


def may_be_in_use() -> bool:
    """By a server, or by the chat that has started this."""
    return Path(sys.prefix).resolve() == VENV.resolve() or (
        is_installed("server") and not UNFINISHED.exists()
    )


def add_extra(extra: str, lock: int) -> int:
    """Only adds packages, where it can. Windows could not replace a running program at all."""
    # Until it is whole, this tells the chat that what it finds may be half installed.
    (VENV / f"installed-{extra}").write_bytes(b"")
    for folder in site_folders():
        for record in folder.glob("*.dist-info"):
            # pip writes this after a package's files, so a killed one left none.
            if not (record / "INSTALLER").exists():
                shutil.rmtree(record)
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    wanted = [*project["dependencies"], *project["optional-dependencies"][extra]]
    present = metadata.distributions(path=[*map(str, site_folders())])
    held = LOG.with_name("installed.txt")
    held.write_text("".join(f"{one.name}=={one.version}\n" for one in present))
    code = pip_install(lock, "--constraint", held, *wanted)
    if code and b"ResolutionImpossible" in LOG.read_bytes():
        code = pip_install(lock, *wanted)
    return code


def install_project(purpose: str, lock: int) -> int:
    # A killed pip can leave a package that looks installed and is not.
    recent = "import sys; sys.exit(sys.version_info < (3, 11))"
    usable = (
        not UNFINISHED.exists() and PYTHON.exists() and not run(lock, PYTHON, "-I", "-c", recent)
    )
    UNFINISHED.touch()
    target = str(CHECKOUT) if purpose == "server" else f"{CHECKOUT}[{purpose}]"
    code = 0 if usable else run(lock, sys.executable, "-I", "-m", "venv", "--clear", VENV)
    code = code or pip_install(lock, "-e", target)
    # pip's own failures are 1 and 2; any other code means that it was ended.
    if code in (0, 1, 2):
        UNFINISHED.unlink()
    return code


def write_forwarders() -> None:
    """Modules that lead to the checkout's, where the editable install's .pth file does not."""
    for packages in site_folders():
        for name in ("mcp_coding_agent", "coding_kit", "coding_apps"):
            (packages / f"{name}.py").write_text(
                FORWARDER.format(name=name, checkout=str(CHECKOUT))
            )


def cause(log: str, code: int) -> str:
    """pip says "No matching distribution" when it is offline too, after its last retry."""
    if "Retry(total=0" in log:
        return "The package index could not be reached. Check the network and any proxy."
    if code not in (1, 2):
        return f"It was ended, with code {code}."
    # After the indented output of a build, pip only adds that the build failed.
    inner, outer = (re.findall(rf"(?m)^{indent}ERROR: (.*\S)", log) for indent in (" +", ""))
    errors = inner or outer
    return (errors or log.strip().splitlines() or ["It gave no reason."])[-1]


def install(purpose: str, lock: int) -> bool:
    if is_installed(purpose):
        return True
    installed, code = stamp(), None
    LOG.write_bytes(b"")
    only_adds = purpose in ("chat", "tray") and may_be_in_use()
    say(f"installing what the {purpose} needs, once; this takes about a minute ...", end="")
    try:
        code = (add_extra if only_adds else install_project)(purpose, lock)
    finally:
        print(" done" if code == 0 else " failed", file=sys.stderr, flush=True)
    if code:
        say(cause(LOG.read_text(errors="replace"), code))
        say(f"A new start tries again. The whole log is {LOG}")
        return False
    if not only_adds:
        write_forwarders()
    for name in {purpose} if only_adds else {purpose, "server"}:
        (VENV / f"installed-{name}").write_bytes(installed)
    return True


def take_lock() -> int:
    path = CHECKOUT / ".cache" / "install.lock"
    path.parent.mkdir(exist_ok=True)
    lock = try_lock(path)
    if lock is None:
        say("waiting for another start to finish installing")
    while lock is None:
        time.sleep(0.2)
        lock = try_lock(path)
    return lock


def main(purpose: str) -> int:
    # On Windows a pipe gets a code page, which may lack the letters of the log's path.
    if isinstance(sys.stderr, io.TextIOWrapper) and not sys.stderr.isatty():
        sys.stderr.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        if is_installed(purpose) or install(purpose, take_lock()):
            return 0
        # The panel works without its tray, so being offline does not keep it shut.
        return 0 if purpose == "tray" and is_installed("server") else 1
    except OSError as error:
        say(f"cannot install into {CHECKOUT}: {error.strerror}. The folder must be writable.")
        return 1
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(not is_installed(sys.argv[1]) if "--check" in sys.argv else main(sys.argv[1]))
