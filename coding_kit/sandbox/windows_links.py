"""Links on Windows, where an ordinary user can link a folder, by a junction, but no file."""

import ctypes
import os
import shutil
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

_LIST, _SHARE_READ_AND_WRITE, _OPEN_EXISTING, _AS_FOLDER = 1, 3, 3, 0x02000000


def link_folder(link: Path, target: Path) -> None:
    if sys.platform == "win32":
        import _winapi

        _winapi.CreateJunction(str(target), str(link))
    else:
        link.symlink_to(target)


def hold_folder(folder: str, resources: ExitStack) -> None:
    """On Windows, nobody can move or delete a folder that is held open."""
    if sys.platform == "win32":
        kernel = ctypes.WinDLL("kernel32", use_last_error=True)
        kernel.CreateFileW.restype = ctypes.c_ssize_t
        arguments = (_LIST, _SHARE_READ_AND_WRITE, None, _OPEN_EXISTING, _AS_FOLDER, None)
        if (handle := kernel.CreateFileW(folder, *arguments)) == -1:
            raise ctypes.WinError(ctypes.get_last_error())
        resources.callback(kernel.CloseHandle, ctypes.c_void_p(handle))


def follow_on_windows(path: str) -> tuple[str, dict[str, str]]:
    """The real path, and each link on the way to it with its target."""
    real, links, pending = "", {}, [*reversed(Path(path).parts)]
    for _ in range(4096):
        if not pending:
            break
        # A drive starts the path anew.
        step = os.path.normpath(os.path.join(real, pending.pop()))
        try:
            links[step] = target = os.readlink(step).removeprefix("\\\\?\\")
        except (OSError, ValueError):
            # With its long name, in the disk's own letter case.
            real = os.path.realpath(step)
            continue
        pending += reversed(Path(target).parts)
    return os.path.realpath(path), links


def has_no_link(path: Path) -> bool:
    """Commands can write in the home, so the server follows no link in it."""
    return os.path.realpath(path) == str(path)


def copy_into(home: Path, name: str, source: Path | None) -> None:
    """Make `name` in the home a copy of `source`, whatever file was there. None takes it away."""
    with suppress(OSError):
        if has_no_link((path := home / name).parent):
            path.unlink(missing_ok=True)
            if source:
                path.parent.mkdir(parents=True, exist_ok=True)
                with open(source, "rb") as old, open(path, "xb") as new:
                    shutil.copyfileobj(old, new)
