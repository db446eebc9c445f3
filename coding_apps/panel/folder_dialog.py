"""Ask for a folder with the system's own dialog."""

import asyncio
import importlib.util
import os
import sys

from coding_apps.panel.desktop import launching
from coding_apps.panel.page_words import page_words
from coding_kit.base.desktop import has_desktop
from coding_kit.base.errors import Refusal, refusing
from coding_kit.base.messages import Message
from coding_kit.server.parts import Parts

# The title and the folder come as arguments, so neither is ever read as script.
_APPLESCRIPT = """on run {heading, origin}
set origin to (POSIX file origin) as alias
activate
return POSIX path of (choose folder with prompt heading default location origin)
end run"""
# Each system's dialog exits with this after Cancel.
_CANCELLED = 1


def is_available(parts: Parts) -> bool:
    return _command(parts, "", "") is not None


def _command(parts: Parts, title: str, start: str) -> list[str] | None:
    if not has_desktop(parts.workspace.settings.environ):
        return None
    if sys.platform == "darwin":
        return ["/usr/bin/osascript", "-e", _APPLESCRIPT, title, start]
    if zenity := parts.programs.system_program("zenity"):
        options = [f"--title={title}", f"--filename={os.path.join(start, '')}"]
        return [str(zenity), "--file-selection", "--directory", *options]
    if kdialog := parts.programs.system_program("kdialog"):
        return [str(kdialog), "--title", title, "--getexistingdirectory", start]
    if importlib.util.find_spec("_tkinter"):
        return [*launching.script_command("tk_folder_dialog.py"), title, start]
    return None


class FolderDialog:
    """At most one is open."""

    def __init__(self) -> None:
        self._process: asyncio.subprocess.Process | None = None
        self._opening = asyncio.Lock()

    async def ask(self, parts: Parts, language: str) -> str:
        """The chosen folder; empty after Cancel, or if `close` came first."""
        project = parts.workspace
        start = next(filter(os.path.isdir, project.root.parents), project.settings.home)
        argv = _command(parts, page_words(language)["chooseFolder"], str(start))
        if argv is None:
            raise Refusal.of("panel.no_dialog")
        async with self._opening:
            await self.close()
            with refusing(Message("panel.open_dialog")):
                process = self._process = await launching.start(argv, project.settings.environ)
        output, errors = await process.communicate()
        if process is not self._process:
            return ""
        if process.returncode and not _was_cancelled(process.returncode, errors):
            raise Refusal.of("panel.dialog_failed", said=launching.last_line(errors))
        return os.fsdecode(output).removesuffix("\n")

    async def close(self) -> None:
        process, self._process = self._process, None
        if process:
            await launching.end(process)


def _was_cancelled(exit_code: int, errors: bytes) -> bool:
    """A failure has the same exit code, and GTK prints warnings even when all is well."""
    if sys.platform == "darwin":
        return b"(-128)" in errors
    return exit_code == _CANCELLED and b"Traceback" not in errors and b"open display" not in errors
