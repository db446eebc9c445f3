"""What the owner chose on the page, kept for the next start."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from coding_kit.base.desktop import PANEL_PREFERENCES as _FILE
from coding_kit.base.desktop import PANEL_PREFERENCES_FORMAT as _FORMAT
from coding_kit.base.errors import Refusal
from coding_kit.base.stores import read_record, write_record
from coding_kit.server.toolbox import PERMISSIONS, Permission

PROVIDERS = ("ngrok", "cloudflared")


@dataclass(frozen=True)
class Preferences:
    folder: str = ""
    permission: Permission = "run"
    provider: str = "ngrok"
    domain: str = ""
    connect_at_start: bool = False
    # Begin paused and read-only whenever other machines can reach the server.
    start_safe: bool = True
    # The language that the page was last shown in, for the tray and the dialogs.
    language: str = ""

    @classmethod
    def load(cls, state_dir: Path) -> Self:
        path = state_dir / _FILE
        stored = read_record(path, _FORMAT) or {}
        defaults = dataclasses.asdict(cls())
        values = {name: stored.get(name, default) for name, default in defaults.items()}
        if (
            any(type(values[name]) is not type(default) for name, default in defaults.items())
            or values["permission"] not in PERMISSIONS
            or values["provider"] not in PROVIDERS
        ):
            raise Refusal.of("store.damaged", path=str(path))
        return cls(**values)

    def save(self, state_dir: Path) -> None:
        write_record(state_dir / _FILE, _FORMAT, dataclasses.asdict(self))
