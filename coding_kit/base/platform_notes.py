"""What an owner should hear about their system before a client starts the server."""

import sys
from pathlib import Path

from coding_kit.base.settings import PROGRAM, Settings

NO_SANDBOX_ON_WINDOWS = (
    f"Windows has no sandbox unless `{PROGRAM} doctor` shows the level `container`. Without it, a "
    "test or script that the model runs can read and change all that you can, and undo covers only "
    "the project's folder. --read-only runs nothing. In WSL 2 commands are confined: install "
    f"there, and run `{PROGRAM} setup CLIENT --wsl`."
)

# macOS lets each app into these only by the owner's leave. Terminal's leave is not the client's.
_PRIVATE_FOLDERS = {
    "Desktop": "Desktop",
    "Documents": "Documents",
    "Downloads": "Downloads",
    "Library/Mobile Documents": "iCloud Drive",
}


def platform_warnings(settings: Settings, platform: str = sys.platform) -> list[str]:
    if platform == "win32" and not settings.read_only:
        return [NO_SANDBOX_ON_WINDOWS]
    return privacy_warnings(settings, platform)


def privacy_warnings(settings: Settings, platform: str = sys.platform) -> list[str]:
    """One for each of the project and this program that macOS may keep from a desktop app."""
    if platform != "darwin":
        return []
    places = {
        "The project": [settings.workspace],
        "This program": [Path(__file__), Path(sys.prefix)],
    }
    warnings = []
    for what, paths in places.items():
        for folder, title in _PRIVATE_FOLDERS.items():
            if any(_is_under(path, settings.home / folder) for path in paths):
                warnings.append(
                    f"{what} is in {title}, where macOS may deny a desktop app with `Operation not "
                    "permitted`. Move it to a folder such as ~/code and run this again, or let the "
                    "app in under System Settings > Privacy & Security > Files and Folders."
                )
    return warnings


def _is_under(path: Path, folder: Path) -> bool:
    # A Mac's disk ignores letter case, and resolving a path does not mend it.
    return Path(str(path.resolve()).lower()).is_relative_to(str(folder.resolve()).lower())
