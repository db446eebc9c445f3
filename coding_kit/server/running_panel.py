"""Reach a running panel, and for `open_panel` start one. The apps are run, never imported."""

import json
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import coding_kit
from coding_kit.base import desktop
from coding_kit.base.errors import Refusal, refusing
from coding_kit.base.messages import Message
from coding_kit.base.settings import Settings
from coding_kit.base.stores import private_folder, read_record
from coding_kit.workspace.project import Project

RECORD, RECORD_FORMAT = "panel-running.json", 1
START_SECONDS = 30
_TOP = Path(coding_kit.__file__).parent.parent


def post(place: Path, route: str, body: Mapping[str, str]) -> dict[str, Any] | None:
    """The answer of the panel that has its record in that folder, with its `port`."""
    # Not urllib, which would hand the token to a proxy named in the environment.
    import http.client

    if not (record := read_record(place / RECORD, RECORD_FORMAT)):
        return None
    connection = http.client.HTTPConnection("127.0.0.1", record["port"], timeout=10)
    try:
        headers = {"Authorization": f"Bearer {record['token']}"}
        connection.request("POST", f"/api/{route}", json.dumps(body), headers)
        response = connection.getresponse()
        return {**json.load(response), "port": record["port"]} if response.status == 200 else None
    except (OSError, ValueError, TypeError, http.client.HTTPException):
        return None
    finally:
        connection.close()


def check(settings: Settings) -> None:
    """Raises Refusal unless a panel could be shown here."""
    if not (_TOP / "coding_apps/panel/command.py").is_file():
        raise Refusal.of("show_panel.not_installed")
    env = desktop.session_environ(settings)
    if not desktop.has_desktop(env) and not env.get("BROWSER"):
        raise Refusal.of("show_panel.no_browser")


def show(project: Project) -> str:
    """In the owner's panel if that is on this project, and else in one that serves no client."""
    check(project.settings)
    outcome = _show_in(project.settings.state_dir, project) or _show_in(project.state_dir, project)
    if (outcome := outcome or _start_and_show(project)) == "no_browser":
        raise Refusal.of("show_panel.no_browser")
    return str(Message("show_panel.opened" if outcome == "opened" else "show_panel.is_open"))


def _show_in(place: Path, project: Project) -> str:
    return str((post(place, "show", {"folder": str(project.root)}) or {}).get("outcome", ""))


def _start_and_show(project: Project) -> str:
    settings = project.settings
    # It runs unconfined, and Python would first run any `.pth` file that the model had written.
    if settings.is_writable(_TOP) or settings.is_writable(sys.prefix):
        raise Refusal.of("show_panel.code_in_project")
    # It starts in another folder, so no path may be relative.
    env = desktop.session_environ(settings) | {"MCP_STATE_DIR": str(settings.state_dir)}
    if env.get("MCP_CONFIG"):
        env["MCP_CONFIG"] = str(settings.config_path)
    log = private_folder(project.state_dir) / "panel.log"
    with refusing(Message("show_panel.start")), open(log, "wb") as errors:
        # Apart from the server, which a client may end while the owner is still reading.
        process = subprocess.Popen(
            [sys.executable, "-E", "-m", "coding_apps.cli", "panel", "--beside", project.root],
            cwd=_TOP,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=errors,
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    threading.Thread(target=process.wait, daemon=True).start()
    deadline = time.monotonic() + START_SECONDS
    # It exits with 0 if another call has just started one.
    while not process.returncode and time.monotonic() < deadline:
        if outcome := _show_in(project.state_dir, project):
            return outcome
        time.sleep(0.1)
    raise Refusal.of("show_panel.no_start", path=str(log))
