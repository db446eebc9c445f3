"""One of the project's dotenv files, sorted into plain settings and secrets."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from coding_kit.base import dotenv, secret_settings, text
from coding_kit.base.dotenv import Setting
from coding_kit.workspace.disk import read_small
from coding_kit.workspace.own_settings import OwnSettings
from coding_kit.workspace.workspace import Workspace

_COMMENTED_OUT = re.compile(r"^[# \t]*((?:export )?[A-Z]\w*=.*)", re.MULTILINE)
# As to a manual.
_LINK = re.compile(r"https?://[^\s@?]+(?!\S)")


def read_text(path: Path) -> str:
    """Of a small text file, also through a link. Else nothing."""
    decoded = text.decode(read_small(os.path.realpath(path)))
    return text.with_lf(decoded[0]) if decoded else ""


class DotenvFile:
    def __init__(self, folder: Workspace, name: str, *, to_mask: bool = False) -> None:
        """A command can make a link to any file, so only `to_mask` follows one everywhere."""
        real = Path(os.path.realpath(folder.path(name)))
        target, rules = folder.project.relative(real), folder.project.rules
        is_open = folder.project.holding(real) and (
            rules.is_dotenv(target) or not rules.is_hidden(target)
        )
        self.content = read_text(real) if is_open or to_mask else ""
        self._is_blank = not self.content.strip() and not read_small(real).strip()
        self.settings = dotenv.parse(self.content)
        self._own = OwnSettings(folder, name)
        self._prefixes = folder.rules.tables.public_prefixes
        secret = dotenv.secret_names(self.settings, self.is_plain)
        self.plain = [each for each in self.settings if each.name not in secret]
        self.secret_names = [name for name in self.names if name in secret]

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(each.name for each in self.settings))

    @property
    def is_own(self) -> bool:
        """Whether the model wrote all of it."""
        return self._is_blank or self.content in self._own

    @property
    def has_secrets(self) -> bool:
        return bool(self.secret_names) or any(self.secrets())

    @property
    def plain_text(self) -> str:
        return "".join(each.spelling + "\n" for each in self.plain)

    def is_plain(self, setting: Setting) -> bool:
        return setting.spelling in self._own or secret_settings.is_plain(
            setting.name, setting.value, self._prefixes
        )

    def secrets(self) -> Iterator[tuple[str, str]]:
        """Each value with its name, also of what is commented out or is no setting."""
        if self.is_own:
            return
        rest = self.content
        for each in self.settings:
            rest = rest.replace(each.spelling, "", 1)
        for each in (*self.settings, *dotenv.parse("\n".join(_COMMENTED_OUT.findall(rest)))):
            if not self.is_plain(each):
                parts = secret_settings.secret_parts(each.name, each.value)
                yield from ((part, each.name) for part in parts)
        yield from ((part, "secret") for part in secret_settings.random_parts(_LINK.sub("", rest)))
