"""`doctor --report`: what a user can paste in public, with no secret and no personal path."""

import os
import platform
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress

from coding_kit import PROGRAM, VERSION
from coding_kit.base import secrets
from coding_kit.base.errors import Refusal
from coding_kit.base.settings import Settings
from coding_kit.server.parts import Parts

# Their texts are about the user's own files and settings, so only the outcome is given.
_PERSONAL = ("config", "workspace", "privacy", "state", "port")
# What starts a path or an address, and all up to a quote, a colon or the next option or path.
_PLACE = re.compile(
    r"""(?:\b[a-z][a-z0-9+]+://|\b[A-Za-z]:[\\/]|\\\\|(?<![\w>/\\.])(?:~|\.\.)?[\\/](?=[\w.]))"""
    r""".*?(?=["'`]|:\s|;\s|\s(?:--|/|[A-Za-z]:[\\/]|<test>)|$)""",
    re.MULTILINE,
)
_SYSTEMS = re.compile(
    r"(/(usr|bin|sbin|lib\w*|etc|dev|proc|sys|System|opt/homebrew)(/\S*)?"
    r"|[A-Z]:\\+(Windows|Program Files( \(x86\))?)(\\.*)?|/tmp|/var/tmp|/opt)",
    re.IGNORECASE,
)
_MAIL = re.compile(r"[\w.+-]+@[a-z][\w-]*(\.[\w-]+)+", re.IGNORECASE)


def text(rows: Sequence[tuple[str, str, str]], parts: Parts | None) -> str:
    """A fenced block. `rows` are the doctor's: an outcome, a topic and a text."""
    system = f"{platform.platform()}, {platform.machine()}"
    lines = [f"{PROGRAM} {VERSION}, Python {sys.version.split()[0]}, {system}"]
    for outcome, topic, said in rows:
        shown = "" if topic in _PERSONAL or not parts else _public(said, parts)
        lines.append(f"{outcome:5} {topic:10} {shown}".rstrip().replace("\n", "\n" + " " * 17))
    if parts and any(topic == "sandbox" for _, topic, _ in rows):
        lines += (_public(line, parts) for line in _sandbox(parts))
    return "\n".join(["```", *(line.replace("```", "'''") for line in lines), "```"])


def _sandbox(parts: Parts) -> Iterator[str]:
    settings = parts.workspace.settings
    yield f"--sandbox {settings.sandbox_mode}, network {'on' if settings.network else 'off'}"
    with suppress(Refusal):
        for test in parts.sandbox.choice.tests:
            yield f"{test.backend} denied: {' '.join(test.held) or 'nothing'}"
            if test.leaked:
                yield f"{test.backend} let through: {' '.join(test.leaked)}"
            yield from test.details.splitlines()


def _public(said: str, parts: Parts) -> str:
    parts.secrets.learn()
    settings = parts.workspace.settings
    said = secrets.without(parts.secrets.masked(said), filter(None, [settings.access_key]))
    return impersonal(secrets.redact(said), settings)


def impersonal(said: str, settings: Settings) -> str:
    """Without names, addresses, and any path but the system's."""
    # First, as a path's end is only guessed at, and these may hold any character.
    for folder in (settings.workspace, settings.state_dir, settings.home):
        for spelled in {str(folder), os.path.realpath(folder)}:
            for each in (spelled, spelled.replace("\\", "\\\\"), spelled.replace("\\", "/")):
                said = said.replace(each, "/path")
    said = _PLACE.sub(lambda found: found[0] if _SYSTEMS.fullmatch(found[0]) else "<path>", said)
    user = (settings.environ.get(name, "") for name in ("USER", "USERNAME", "LOGNAME"))
    for name in filter(None, (*user, settings.home.name, platform.node())):
        said = re.sub(rf"(?<!\w){re.escape(name)}(?!\w)", "<name>", said, flags=re.IGNORECASE)
    return _MAIL.sub("<name>", said)
