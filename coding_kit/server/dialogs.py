"""Put one question to the owner in the system's own dialog."""

import ctypes
import html
import os
import sys
import tempfile
import threading
import time
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from coding_kit import PROGRAM
from coding_kit.base import desktop, hosts
from coding_kit.base.messages import Message
from coding_kit.base.settings import Settings
from coding_kit.processes.trees import Spawner
from coding_kit.sandbox import landlock
from coding_kit.server.parts import Parts

# Nobody has read the question by then: the key or the click was meant for another window.
TOO_SOON_SECONDS = 1.5
_MOST_SHOWINGS = 4
# All text comes as arguments, so none is ever read as script.
_APPLESCRIPT = """on run {heading, question, refusal, consent}
display dialog question with title heading buttons {refusal, consent} default button 1
return button returned of result
end run"""
_CORE_GRAPHICS = "/System/Library/Frameworks/CoreGraphics.framework/CoreGraphics"
_MAC_SESSION, _MAC_MOUSE_UP, _MAC_KEY_DOWN = 0, 2, 10


@dataclass(frozen=True)
class Dialog:
    argv: list[str]
    env: Mapping[str, str]
    # By what the program prints; None puts it off. No exit code counts, so no failure is a yes.
    answers: Mapping[str, bool | None]

    @classmethod
    def of(cls, parts: Parts, text: str, language: str) -> Self | None:
        """None without a desktop, and where a confined command could press its button."""
        settings = parts.workspace.settings
        env = desktop.session_environ(settings)
        no, later, yes = (
            label.worded(language)
            for label in (Message("ask.no"), Message("ask.later"), Message("ask.yes"))
        )
        by_label = {no: False, later: None, yes: True}
        by_word = {"no": False, "later": None, "yes": True}
        if sys.platform == "win32":
            # The virtualenv may be the project's own; the interpreter behind it is not.
            script = str(Path(__file__).with_name("message_box.py"))
            return cls([landlock.PYTHON, "-I", script, PROGRAM, text], env, by_word)
        if sys.platform == "darwin":
            argv = ["/usr/bin/osascript", "-e", _APPLESCRIPT, PROGRAM, text, no, yes]
            return cls(argv, env, by_label)
        if not desktop.has_desktop(env):
            return None
        if parts.sandbox.level != "none" and is_within_reach(settings, env, parts.sandbox.level):
            return None
        # In the C locale zenity rejects any argument that is not ASCII.
        env["LC_ALL"] = "C.UTF-8"
        # The focus starts on No, no label has a mnemonic, and one Tab or arrow leads only to Later.
        # In zenity 4, Shift+Tab leads to Allow.
        if zenity := parts.programs.system_program("zenity"):
            argv = [str(zenity), "--question", "--switch", "--no-markup", "--width=440"]
            argv += [f"--title={PROGRAM}", f"--text={text}"]
            return cls(argv + [f"--extra-button={label}" for label in by_label], env, by_label)
        if kdialog := parts.programs.system_program("kdialog"):
            # Its questions all default to Yes. In a list, a letter or End would choose a row.
            page = html.escape(text).replace("\\", "&#92;").replace("\n", "<br>")
            argv = [str(kdialog), "--title", PROGRAM, "--menu", f"<qt>{page}</qt>"]
            rows = ["no", no, "later", later, "yes", f"✓ {yes}", "later", " "]
            return cls([*argv, *rows, "--default", no], env, by_word)
        return None

    def ask(self, withdrawn: threading.Event) -> bool | None:
        """Blocks until it is answered or withdrawn. It never outlives the server."""
        with suppress(OSError), closing(Spawner()) as spawner:
            for _ in range(_MOST_SHOWINGS):
                began, said = time.monotonic(), self._show(spawner, withdrawn)
                if said not in self.answers:
                    break
                answer = self.answers[said]
                is_too_soon = time.monotonic() < began + TOO_SOON_SECONDS
                if not is_too_soon and not (answer and _was_typed_on_a_mac()):
                    return answer
        return None

    def _show(self, spawner: Spawner, withdrawn: threading.Event) -> str:
        with tempfile.TemporaryFile() as output, open(os.devnull, "wb") as nowhere:
            streams = {1: output.fileno(), 2: nowhere.fileno()}
            tree = spawner.start(self.argv, Path(self.argv[0]).parent, self.env, streams)
            while tree.wait(0.1) is None:
                if withdrawn.is_set():
                    tree.end()
            output.seek(0)
            return "" if withdrawn.is_set() else output.read().decode(errors="replace").strip()


def is_within_reach(settings: Settings, env: Mapping[str, str], level: str) -> bool:
    """Whether a command that Linux confines could connect to the screen or the session's bus."""
    sockets = filter(None, ("/tmp/.X11-unix", env.get("XDG_RUNTIME_DIR")))
    granted = [*map(os.path.realpath, (*settings.grants.read, *settings.grants.write))]
    for place in map(os.path.realpath, sockets):
        if any(os.path.commonpath((place, top)) in (place, top) for top in granted):
            return True
    if not (settings.network or (settings.grants.installs and level not in hosts.LEVELS)):
        return False
    # Such a command shares the machine's network, and with that its abstract sockets.
    is_over_tcp = env.get("DISPLAY", "").partition(":")[0] not in ("", "unix")
    return is_over_tcp or (level == "full" and landlock.kernel_abi() < landlock.SCOPES_SINCE)


def _was_typed_on_a_mac() -> bool:
    """With keyboard navigation on, Space presses a button that is not the default."""
    if sys.platform == "darwin":
        with suppress(OSError, AttributeError):
            since = ctypes.CDLL(_CORE_GRAPHICS).CGEventSourceSecondsSinceLastEventType
            since.restype = ctypes.c_double
            typed = since(_MAC_SESSION, _MAC_KEY_DOWN)
            return bool(typed < min(TOO_SOON_SECONDS, since(_MAC_SESSION, _MAC_MOUSE_UP)))
    return False
