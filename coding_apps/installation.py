"""How this copy was installed, and so how to add an extra to it or start it another day."""

import importlib
import json
import os
import shutil
import subprocess
import sys
import tomllib
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

import mcp_coding_agent
from coding_kit import PROGRAM
from coding_kit.base.shell_lines import shell_line

_PREFIX = Path(sys.prefix)


def add_extra_in_clone(extra: str, *, is_missing: bool) -> bool:
    """Have the launchers' installer add it to a clone's own .venv. False if that failed.

    Anywhere else, another installer owns the packages, and nothing is downloaded.
    """
    clone = Path(mcp_coding_agent.__file__).absolute().parent
    script = clone / "scripts" / "install.py"
    if not script.is_file() or (clone / ".venv").resolve() != _PREFIX.resolve():
        return True
    # With a record, the installer sees whether it was cut short, or the list has changed since.
    if not is_missing and not (_PREFIX / f"installed-{extra}").exists():
        return True
    # stdin and stdout belong to the chat's caller.
    done = subprocess.run(
        [sys.executable, "-I", script, extra], stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL
    )
    importlib.invalidate_caches()
    return done.returncode == 0


def install_line(extra: str) -> str:
    """The command that adds an extra, for the installer that made this copy."""
    receipt, extras = _PREFIX / "uv-receipt.toml", {extra}
    if receipt.exists():
        # uv removes what the new request leaves out.
        wanted = tomllib.loads(receipt.read_text(encoding="utf-8"))["tool"]["requirements"]
        extras.update(wanted[0].get("extras", ()))
        installer = ["uv", "tool", "install"]
    elif (_PREFIX / "pipx_metadata.json").exists():
        installer = ["pipx", "install", "--force"]
    elif _is_in_a_cache():
        installer = ["uv", "tool", "install"]
    elif find_spec("pip"):
        installer = [sys.executable, "-m", "pip", "install", "--prefer-binary"]
    else:
        installer = ["uv", "pip", "install", "--python", sys.executable]
    source, editable = _source()
    suffix = f"[{','.join(sorted(extras))}]"
    # The project is not on PyPI, so its name alone would fetch a stranger's package.
    target = f"{PROGRAM}{suffix} @ {source}" if "://" in source else source + suffix
    return shell_line([*installer, *(["-e"] if editable else []), target])


def lasting_runner() -> list[str] | None:
    """Under `uvx` or `pipx run`, the command that makes this copy anew once its cache is pruned."""
    if not _is_in_a_cache():
        return None
    if (_PREFIX / "pipx_metadata.json").exists():
        return [shutil.which("pipx") or "pipx", "run", "--spec", _source()[0], PROGRAM]
    uv = shutil.which("uv") or os.environ.get("UV", "uv")
    return [uv, "tool", "run", "--from", _source()[0], PROGRAM]


def _is_in_a_cache() -> bool:
    """uv keeps a passing environment in CACHE/archive-v0/ID, and pipx in CACHE/ID."""
    folder = _PREFIX.resolve().parent
    if folder.name.startswith("archive-v"):
        return (folder.parent / "CACHEDIR.TAG").exists()
    return (folder / "CACHEDIR.TAG").exists() and (_PREFIX / "pipx_metadata.json").exists()


def _source() -> tuple[str, bool]:
    """The path or URL that this copy came from, and whether it runs from there."""
    folder = Path(mcp_coding_agent.__file__).absolute().parent
    if (folder / "pyproject.toml").exists():
        return str(folder), True
    records = (one.read_text("direct_url.json") for one in metadata.distributions(name=PROGRAM))
    origin: dict[str, Any] = json.loads(next(filter(None, records), "{}"))
    url = origin.get("url")
    if not url:
        return "/path/to/the/clone", False
    if vcs := origin.get("vcs_info"):
        revision = vcs.get("requested_revision")
        return f"{vcs['vcs']}+{url}" + (f"@{revision}" if revision else ""), False
    return (url2pathname(urlsplit(url).path) if url.startswith("file:") else url), False
