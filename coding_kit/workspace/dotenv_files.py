"""One of the project's dotenv files, sorted into plain settings and secrets."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from coding_kit.base import dotenv, secret_settings, secrets, text
from coding_kit.base.dotenv import Setting
from coding_kit.base.secret_settings import Secret
from coding_kit.workspace.disk import read_small
from coding_kit.workspace.own_settings import OwnSettings
from coding_kit.workspace.project import Folder, Project

_TEMPLATES = (".env.example", ".env.sample", ".env.template", ".env.dist", ".dev.vars.example")
_COMMENTED_OUT = re.compile(r"^[# \t]*(?:export |set )?([A-Z]\w* ?=.*)", re.MULTILINE)
# As to a manual.
_LINK = re.compile(r"https?://[^\s@?]+(?!\S)")


def read_text(path: Path) -> str:
    """Of a small text file, also through a link. Bytes that are not UTF-8 stay as they are."""
    data = read_small(os.path.realpath(path))
    # PowerShell's `>>` adds lines of UTF-16 to any file.
    encoding = text.sniff(data)
    body = data[len(encoding.bom) :] if encoding else data.replace(b"\0", b"")
    return text.with_lf((encoding or text.UTF8).marked(body))


class DotenvFile:
    def __init__(self, folder: Folder, name: str, *, to_mask: bool = False) -> None:
        """A command can make a link to any file, so only `to_mask` follows one everywhere."""
        real = Path(os.path.realpath(folder.path(name)))
        target, rules = folder.project.relative(real), folder.project.rules
        is_open = folder.project.holding(real) and (
            rules.is_dotenv(target) or not rules.is_hidden(target)
        )
        self.content = read_text(real) if is_open or to_mask else ""
        self.settings = dotenv.parse(self.content)
        self.names = list(dict.fromkeys(each.name for each in self.settings))
        self._own = OwnSettings(folder, name)
        is_blank = not self.content.strip() and not read_small(real).strip()
        # Whether the model wrote all of it.
        self.is_own = is_blank or self.content in self._own
        templates = (folder.path(name).with_name(each) for each in _TEMPLATES)
        self._defaults = {
            (each.name, each.value)
            for path in templates
            if self.settings
            and not path.is_symlink()
            and not rules.is_hidden(folder.project.relative(path))
            for each in dotenv.parse(read_text(path))
        }
        self._prefixes = folder.rules.tables.public_prefixes
        secret = dotenv.secret_names(self.settings, self.is_plain)
        self.plain = [each for each in self.settings if each.name not in secret]
        self.secret_names = [name for name in self.names if name in secret]

    @property
    def has_secrets(self) -> bool:
        return bool(self.secret_names) or any(self.secrets())

    @property
    def plain_bytes(self) -> bytes:
        content = "".join(each.spelling + "\n" for each in self.plain)
        return content.replace("\udc00", "?").encode(errors="surrogateescape")

    def is_plain(self, setting: Setting) -> bool:
        name, value = setting.name, setting.value
        # The model can read the template. A random value may have been left there by mistake.
        is_default = (name, value) in self._defaults and not secrets.looks_random(value)
        is_known = is_default or setting.spelling in self._own
        return is_known or secret_settings.is_plain(name, value, self._prefixes)

    def secrets(self) -> Iterator[Secret]:
        """Also of what is commented out, or is no setting."""
        if self.is_own:
            return
        rest = self.content
        for each in self.settings:
            rest = rest.replace(each.spelling, "", 1)
        for each in (*self.settings, *dotenv.parse("\n".join(_COMMENTED_OUT.findall(rest)))):
            if not self.is_plain(each):
                yield from secret_settings.secret_parts(each.name, each.value)
        rest = _COMMENTED_OUT.sub("", rest)
        yield from secret_settings.named_secrets(re.sub(r"(?m)^\s*#.*", "", rest))
        yield from secret_settings.random_parts(_LINK.sub("", rest))


def holds_no_secret(project: Project, name: str) -> bool:
    """Whether it is a dotenv file of plain settings, or of the model's own."""
    found = project.split(name)
    if not (found and project.rules.is_dotenv(name)) or project.path(name).is_symlink():
        return False
    file = DotenvFile(*found)
    return bool(file.settings) and not file.has_secrets
