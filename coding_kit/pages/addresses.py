"""What `url` means, as models write it: an address, or a file of the project."""

import re
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import quote, urlsplit
from urllib.request import url2pathname

from coding_kit.base import hosts
from coding_kit.base.errors import Refusal
from coding_kit.base.replies import clip, printable

# Browsers take a name under .localhost for a secure one.
FILES_HOST = "project.localhost"
_PORT_ALONE = re.compile(r":?(\d{2,5})([/?#].*)?")
_WITHOUT_SCHEME = re.compile(
    r"(localhost|[\d.]{7,}|\[[\da-f:]+\]|[\w.-]+(?=:\d))(:\d+)?([/?#].*)?", re.I
)
# One letter is a drive.
_SCHEME = re.compile(r"([a-z][a-z\d+-]+):", re.I)


@dataclass(frozen=True)
class File:
    path: str
    # The query and the fragment.
    rest: str


def parse(spelled: str) -> str | File:
    """An http or https URL, or else a path that is yet to be guarded."""
    text = spelled.strip()
    if found := _PORT_ALONE.fullmatch(text):
        text = f"http://localhost:{found[1]}{found[2] or ''}"
    elif _WITHOUT_SCHEME.fullmatch(text):
        text = f"http://{text}"
    scheme = (found := _SCHEME.match(text)) and found[1].lower()
    path, rest = re.split(r"(?=[?#])|\Z", text, maxsplit=1)
    with suppress(ValueError, OSError):
        if text and not scheme:
            return File(path, rest)
        if scheme == "file" and urlsplit(path).netloc in ("", "localhost"):
            return File(url2pathname(urlsplit(path).path), rest)
        if scheme in ("http", "https") and all(endpoint(text)):
            # Servers print this as their address, and browsers refuse it.
            return re.sub(r"^(\w+://)(0\.0\.0\.0|\[::\])", r"\1localhost", text)
    raise Refusal.of("page.bad_url", url=printable(clip(text, 100)))


def endpoint(url: str) -> tuple[str, int]:
    parts = urlsplit(url)
    return hosts.name_of(parts.hostname or ""), parts.port or (
        443 if parts.scheme in ("https", "wss") else 80
    )


def origin(url: str) -> str:
    return "{}://{}".format(*urlsplit(url))


def is_loopback(host: str) -> bool:
    return hosts.place_of(host) == "machine"


def of_file(name: str, rest: str) -> str:
    return f"http://{FILES_HOST}/{quote(name, errors='surrogateescape')}{rest}"
