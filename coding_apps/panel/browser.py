"""Open the panel in the owner's browser without showing its link to anyone else."""

import threading
import webbrowser
from collections.abc import Mapping
from html import escape
from pathlib import Path

from coding_kit.base.desktop import has_desktop
from coding_kit.base.stores import write_private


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


def open_in_browser(link_page: Path, environ: Mapping[str, str], *, seconds: float = 0) -> bool:
    """Waits that long for it, and gives False if it has failed by then."""
    # Without a screen, webbrowser would start a text browser in the panel's own terminal.
    if not has_desktop(environ) and not environ.get("BROWSER"):
        return False
    # It blocks for as long as some browsers run.
    opened: list[bool] = []
    opening = threading.Thread(
        target=lambda: opened.append(webbrowser.open(link_page.as_uri())), daemon=True
    )
    opening.start()
    opening.join(seconds)
    return all(opened)
