"""Open the panel in the owner's browser without showing its link to anyone else."""

import subprocess
import threading
from contextlib import suppress
from html import escape
from pathlib import Path

from coding_kit.base.desktop import has_desktop, session_environ
from coding_kit.base.settings import Settings
from coding_kit.base.stores import write_private
from coding_kit.sandbox.landlock import PYTHON

_OPEN = "import sys, webbrowser; sys.exit(not webbrowser.open(sys.argv[1]))"


def write_link_page(state_dir: Path, link: str) -> Path:
    """A page, readable by the owner alone, that leads to the link.

    The browser is given this file, because every user of the machine can read its arguments.
    """
    link_page = state_dir / "open-panel.html"
    write_private(
        link_page,
        '<!doctype html><meta charset="utf-8"><title>mcp-coding-agent</title>'
        f'<meta http-equiv="refresh" content="0;url={escape(link)}">'
        f'<a href="{escape(link)}">Open the control panel</a>'.encode(),
    )
    return link_page


def open_in_browser(link_page: Path, settings: Settings, *, seconds: float = 0) -> bool:
    """Waits that long for it, and gives False if it has failed by then."""
    env = session_environ(settings)
    # Without a screen, webbrowser would start a text browser.
    if not has_desktop(env) and not env.get("BROWSER"):
        return False
    failed = threading.Event()

    def run() -> None:
        # In a process of its own, since webbrowser finds its programs on the PATH. Ours may lead
        # into the project, and a model can call `open_panel`.
        with suppress(OSError):
            if not subprocess.call(
                [PYTHON, "-I", "-c", _OPEN, link_page.as_uri()],
                cwd=link_page.parent,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            ):
                return
        failed.set()

    # It blocks for as long as some browsers run.
    opening = threading.Thread(target=run, daemon=True)
    opening.start()
    opening.join(seconds)
    return not failed.is_set()
