"""Links on Windows, where an ordinary user can link a folder, by a junction, but no file."""

import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path


def link_folder(link: Path, target: Path) -> None:
    if sys.platform == "win32":
        import _winapi

        _winapi.CreateJunction(str(target), str(link))
    else:
        link.symlink_to(target)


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
