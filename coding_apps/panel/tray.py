"""Keep an icon in the system's tray, with Open, Pause and Quit."""

import asyncio
import importlib.util
import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from coding_apps.installation import install_line
from coding_apps.panel.control import Control
from coding_apps.panel.desktop import launching
from coding_apps.panel.page_words import page_words
from coding_kit.base.desktop import has_desktop, owner_language
from coding_kit.base.errors import Refusal, refusing
from coding_kit.base.messages import Message, sentences, verbatim
from coding_kit.base.replies import clip, printable

# Another server or tab can pause, so the icon is checked this often.
_LOOK_SECONDS = 0.5


class Tray:
    def __init__(
        self, control: Control, open_page: Callable[[], object], quit_: Callable[[], None]
    ) -> None:
        self._control, self._open_page, self._quit = control, open_page, quit_
        self._process: asyncio.subprocess.Process | None = None

    async def run(self) -> None:
        """Until `close`. Raises a Refusal if there can be no icon, or no longer."""
        environ = self._control.settings.environ
        if not has_desktop(environ):
            raise Refusal.of("panel.no_desktop")
        if not importlib.util.find_spec("pystray"):
            raise Refusal.of("panel.no_tray", line=install_line("tray"))
        with refusing(Message("panel.start_tray")):
            process = await launching.start(launching.script_command("tray_icon.py"), environ)
        self._process = process
        assert process.stdin and process.stdout and process.stderr
        errors = asyncio.create_task(process.stderr.read())
        showing = asyncio.create_task(self._keep_showing(process.stdin))
        try:
            async for line in process.stdout:
                self._act(line.decode(errors="replace").strip())
        finally:
            showing.cancel()
        if self._process:
            said = launching.last_line(await errors)
            raise Refusal(sentences(Message("panel.tray_ended"), verbatim(said) if said else None))

    async def close(self) -> None:
        """The icon gets a moment to remove itself: Windows keeps showing that of a killed one."""
        process, self._process = self._process, None
        if process and process.stdin:
            process.stdin.close()
            with suppress(TimeoutError):
                await asyncio.wait_for(process.wait(), 2)
            await launching.end(process)

    def _act(self, action: str) -> None:
        control = self._control
        try:
            if action == "quit":
                self._quit()
            elif action == "pause" or (action == "resume" and not control.suspended_for):
                control.set_paused(action == "pause")
            # An automatic pause asks the owner to check something, and only the page shows what.
            elif action in ("open", "resume"):
                self._open_page()
        except Refusal:
            # A tray cannot show an error. The page's own button then does.
            with suppress(Refusal):
                self._open_page()

    async def _keep_showing(self, pipe: asyncio.StreamWriter) -> None:
        shown = None
        while not pipe.is_closing():
            if (look := self._look()) != shown:
                pipe.write(json.dumps(look).encode() + b"\n")
                shown = look
            await asyncio.sleep(_LOOK_SECONDS)

    def _look(self) -> dict[str, Any]:
        control = self._control
        words = page_words(control.preferences.language or owner_language(control.settings))
        paused = control.paused
        menu = {"open": words["openPanel"]}
        if control.suspended_for:
            menu["resume"] = words["resumeOnPage"]
        elif paused:
            menu["resume"] = words["resume"]
        # An automatic pause leaves the other servers running.
        if not control.parts.activity.paused:
            menu["pause"] = words["pauseAll" if paused else "pause"]
        state = words["paused" if paused else control.gate.permission]
        # Windows takes at most 127 characters.
        title = f"{clip(printable(control.workspace.root.name), 40)} · {state}"
        return {"paused": paused, "title": title, "menu": menu | {"quit": words["quit"]}}
