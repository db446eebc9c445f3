"""`doctor --report`: what a user can paste in public, with no secret and nothing personal."""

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

# Of these only the outcome is given.
_PERSONAL = ("config", "workspace", "privacy", "state", "port", "sandbox")
# A program can print anything of the project's, so only these are taken from the other rows.
_FACTS = re.compile(
    r"exit code -?\d+|\bE(?:ACCES|PERM|NOENT|ROFS|BUSY)\b|not found|not permitted|denied"
    r"|\b(?:File|Module|OS|Import|Permission|Timeout)\w*Error\b"
)
_VERSION = re.compile(r"(?<![\d.])(?!(?:\d{1,3}\.){3}\d)\d+(?:\.\d+)+")
# A path may hold any character, so it takes the rest of its line, but for a last reason.
_PATH = re.compile(r"\S*[\\/].*?(?=: [^\\/\n]*$|$)", re.MULTILINE)
_ADDRESS = re.compile(
    r"\S+@\S+|\b[\w-]+(\.[\w-]+)*\.(?!exe\b|dll\b)[a-z]{2,}\b|\b\d+(\.\d+){3}\b"
    r"|\b[0-9a-f]{1,4}(:[0-9a-f]{0,4}){2,}"
)
_NAMES = ("USER", "USERNAME", "LOGNAME", "USERDOMAIN", "COMPUTERNAME")


def text(rows: Sequence[tuple[str, str, str]], parts: Parts | None) -> str:
    """A fenced block. `rows` are the doctor's: an outcome, a topic and a text."""
    system = f"{platform.platform()}, {platform.machine()}"
    lines = [f"{PROGRAM} {VERSION}, Python {sys.version.split()[0]}, {system}"]
    for outcome, topic, said in rows:
        facts = _FACTS.findall(said) or _VERSION.findall(said.partition("\n")[0])[:1]
        shown = "" if topic in _PERSONAL else ", ".join(dict.fromkeys(facts))
        lines.append(f"{outcome:5} {os.path.basename(topic):10} {shown}".rstrip())
    if parts:
        with suppress(Refusal):
            lines += _sandbox(parts)
    return "\n".join(["```", *(line.replace("```", "'''") for line in lines), "```"])


def _sandbox(parts: Parts) -> Iterator[str]:
    settings, choice = parts.workspace.settings, parts.sandbox.choice
    network = "on" if settings.network else "off"
    yield f"level {choice.level}, --sandbox {settings.sandbox_mode}, network {network}"
    for test in choice.tests:
        yield f"{test.backend} denied: {' '.join(test.held) or 'nothing'}"
        if test.leaked:
            yield f"{test.backend} let through: {' '.join(test.leaked)}"
    parts.secrets.learn()
    for said in filter(None, (*map(str, choice.failures), *(t.details for t in choice.tests))):
        yield impersonal(secrets.redact(parts.secrets.masked(said)), settings)


def impersonal(said: str, settings: Settings) -> str:
    """A backend's words, without paths, addresses and names."""
    said = _ADDRESS.sub("<name>", _PATH.sub("<path>", said))
    given = (settings.environ.get(name, "") for name in _NAMES)
    for name in filter(None, (*given, settings.home.name, platform.node().partition(".")[0])):
        said = re.sub(rf"(?<!\w){re.escape(name)}(?!\w)", "<name>", said, flags=re.IGNORECASE)
    return said
