"""The owner's desktop: whether there is one, its variables, and its language."""

import functools
import os
import sys
from collections.abc import Mapping
from contextlib import suppress

from coding_kit.base.errors import Refusal
from coding_kit.base.messages import LANGUAGES
from coding_kit.base.settings import Settings
from coding_kit.base.stores import read_record

PANEL_PREFERENCES, PANEL_PREFERENCES_FORMAT = "panel-preferences.json", 1
_SESSION = """
    DISPLAY WAYLAND_DISPLAY XAUTHORITY XDG_RUNTIME_DIR DBUS_SESSION_BUS_ADDRESS XDG_CURRENT_DESKTOP
    XDG_DATA_DIRS XDG_SESSION_TYPE BROWSER LANG LANGUAGE LC_ALL LC_MESSAGES
""".split()
_WINDOWS_CHINESE = 0x04


def has_desktop(environ: Mapping[str, str]) -> bool:
    return sys.platform in ("darwin", "win32") or any(
        environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY")
    )


def session_environ(settings: Settings) -> dict[str, str]:
    """For a program that shows something. It runs unconfined, so its PATH has no project folder."""
    given = settings.environ
    env = {**({} if has_desktop(given) or "DISPLAY" in given else _inherited_session()), **given}
    folders = dict.fromkeys(f"{env.get('PATH', '')}{os.pathsep}{os.defpath}".split(os.pathsep))
    trusted = (each for each in folders if os.path.isabs(each) and not settings.is_writable(each))
    env["PATH"] = os.pathsep.join(trusted)
    return env


@functools.cache
def _inherited_session() -> dict[str, str]:
    """The MCP SDKs start a server with six variables, so the client has these and we have not."""
    import psutil

    with suppress(psutil.Error):
        for parent in psutil.Process().parents():
            if has_desktop(environ := parent.environ()):
                return {name: environ[name] for name in _SESSION if name in environ}
    return {}


def owner_language(settings: Settings) -> str:
    """The one in which the panel was last shown, or else the system's."""
    with suppress(Refusal):
        stored = read_record(settings.state_dir / PANEL_PREFERENCES, PANEL_PREFERENCES_FORMAT)
        if stored and stored.get("language") in LANGUAGES:
            return str(stored["language"])
    return "zh-CN" if _system_language(settings).lower().startswith("zh") else "en"


def _system_language(settings: Settings) -> str:
    if sys.platform == "win32":
        import ctypes

        if ctypes.windll.kernel32.GetUserDefaultUILanguage() & 0x3FF == _WINDOWS_CHINESE:
            return "zh"
    elif sys.platform == "darwin":
        import plistlib

        # A program that the Finder started has no LANG.
        file = settings.home / "Library/Preferences/.GlobalPreferences.plist"
        with suppress(OSError, ValueError, LookupError):
            return str(plistlib.loads(file.read_bytes())["AppleLanguages"][0])
    env = session_environ(settings)
    return next(filter(None, map(env.get, ("LANGUAGE", "LC_ALL", "LC_MESSAGES", "LANG"))), "")
