"""Recognise likely secrets in text, by their shape or by the name that they are given."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache

from coding_kit.base.text import LINE_ENDING

REDACTED = "[redacted]"


@dataclass(frozen=True)
class Finding:
    """`sure` marks a shape that only a credential has. The rest are guesses from a name."""

    line: int
    kind: str
    sure: bool


class _Shape:
    """A key's pattern, and texts of which each match holds one. They spare most of the matching."""

    def __init__(self, signs: str, pattern: str) -> None:
        self.signs = signs.split()
        # Starting only where a word starts keeps the scan linear, and `task-` from being `sk-`.
        self.pattern = pattern if "?P<value>" in pattern else rf"{_START}(?P<value>{pattern})"

    def matches(self, text: str) -> Iterable[re.Match[str]]:
        if any(sign in text for sign in self.signs):
            return re.finditer(self.pattern, text, re.ASCII)
        return ()


# A word also starts after an escaped line break, as in a string that a test prints.
_START = r"(?:(?<![\w-])|(?<=\\[nrt]))"
_KEY_HEADER = r"(?:[A-Z0-9]{2,12} ){0,3}PRIVATE KEY(?: BLOCK)?-----"
PRIVATE_KEY, GOOGLE_KEY = "private key", "Google API key"
_SURE = {
    PRIVATE_KEY: _Shape(
        "PRIVATE",
        rf"(?P<value>-----BEGIN {_KEY_HEADER}"
        r"(?:\s*(?:\\n|[A-Za-z-]{4,20}: [^\r\n]*|[A-Za-z0-9+/=]{16,}(?:(?:\\n|\s)+[\w+/]*=+)?))*"
        rf"(?:[\s\w+/=\\]{{0,40}}-----END {_KEY_HEADER})?)",
    ),
    "AWS access key": _Shape("AKIA ASIA", r"(?:AKIA|ASIA)[A-Z0-9]{16}\b"),
    GOOGLE_KEY: _Shape("AIza", r"AIza[\w-]{35,}"),
    "Google OAuth secret": _Shape("GOCSPX- ya29.", r"GOCSPX-[\w-]{24,}|ya29\.[\w-]{30,}"),
    "Azure storage key": _Shape("AccountKey=", r"AccountKey=(?P<value>[A-Za-z0-9+/]{86}==)"),
    "GitHub token": _Shape(
        "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_", r"gh[pousr]_[A-Za-z0-9]{36,}|github_pat_\w{40,}"
    ),
    "GitLab token": _Shape("glpat-", r"glpat-[\w-]{20,}"),
    "Slack token": _Shape("xox xapp-", r"(?:xox[abeoprs]|xapp)-[0-9]+-[A-Za-z0-9-]{10,}"),
    "Slack webhook": _Shape(
        "hooks.slack", r"hooks\.slack\.com/services/(?P<value>T\w+/B\w+/\w{20,})"
    ),
    "Stripe key": _Shape(
        "k_live_ k_test_ whsec_", r"(?:[rs]k_(?:live|test)|whsec)_[A-Za-z0-9]{20,}"
    ),
    "model API key": _Shape(
        "sk- gsk_ xai- hf_",
        r"sk-(?:ant|proj|svcacct|admin|or)-[\w-]{32,}|sk-[A-Za-z0-9]{32,}"
        r"|(?:gsk_|xai-|hf_)[A-Za-z0-9]{32,}",
    ),
    "registry token": _Shape("npm_ pypi-Ag", r"npm_[A-Za-z0-9]{36}\b|pypi-Ag[\w-]{50,}"),
    "SendGrid key": _Shape("SG.", r"SG\.[\w-]{22}\.[\w-]{43}"),
    "Supabase key": _Shape("sb_secret_", r"sb_secret_[\w-]{30,}"),
}
# `postgres:postgres` is a default, and no secret.
URL_PASSWORD = re.compile(r"://([^\s/:@]{0,100}):(?!\1@)(?!\d+/)(?P<value>[^\s@\"']{3,200})@")
_SECRET_NAME = r"(?:pass(?:word|wd|phrase)|secret|token|(?:api|access|private|secret)[_ -]?key)"
_LOOSE = {
    "secret-looking assignment": re.compile(
        rf"""{_SECRET_NAME}["']?[ \t]{{0,8}}(?::=|=>|[:=]|[ \t]is[ \t])[ \t]{{0,8}}["'`]?"""
        r"""(?P<value>(?<=")[^"\r\n]{4,200}(?=")|(?<=')[^'\r\n]{4,200}(?=')"""
        r"""|[^\s"'`,;=][^\s"'`,;]{5,})""",
        re.IGNORECASE,
    ),
    "password in a URL": URL_PASSWORD,
    "bearer token": re.compile(r"\b[Bb]earer[ \t]+(?P<value>[\w.~+/=-]{16,})"),
    "signed web token": re.compile(_START + r"(?P<value>eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,})"),
}

# Stands for a secret that is kept elsewhere: a variable, a template, a call, a placeholder.
REFERENCE = re.compile(
    r"[$<{%\[(]|[\w.]+[(\[]|[A-Za-z_]+(?:\.[A-Za-z_]+)+\W*$|[A-Z]+(?:_[A-Z]+)+\W*$|(.)\1*$"
    r"|(?i:pass(?:word)?$|change[_-]?me$|your[_-])"
)
_PLAIN_WORD = re.compile(r"[A-Za-z_]+\W*")
# What vendors' manuals put where a key goes.
_SAMPLE = re.compile(r"EXAMPLE|[xX]{12}|0{16}")

_KEY_BEGINS = re.compile(f"-----BEGIN {_KEY_HEADER}")
# Between two lines of a key there may be a line number, quotes, an indent or a header.
_NO_DIFF_SIGN = r"(?<!\\)(?!(?<=\n)\+)"
_GAP = r"(?:\\[nr]|\d+[|-]|\W){1,120}?"
_KEY_LINE = re.compile(rf"(?s:(?!-----END).){{0,200}}?{_NO_DIFF_SIGN}([A-Za-z0-9+/]{{40,}}=*)")
_LAST_KEY_LINE = re.compile(rf"{_GAP}{_NO_DIFF_SIGN}([A-Za-z0-9+/]{{4,}}=*){_GAP}-----END")
_WORD = re.compile(r"[A-Za-z0-9]{8,}")
_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+")
_UNSPEAKABLE = re.compile(r"[b-df-hj-np-tv-xz]{7}|^[0-9]{12}", re.IGNORECASE)
_HEX = re.compile(r"(?=.*[0-9])(?=.*[a-f])[0-9a-f]+", re.IGNORECASE)

_LONG_KEY_CHARS = 250
# From here on, one pass for all the signs is quicker than one for each.
_ONE_PASS_CHARS = 2_000

Span = tuple[int, int, str]


def looks_random(text: str) -> bool:
    """Whether some part of it is no word, name or number that a person would write."""
    for word in _WORD.findall(text):
        pieces = len(_PIECE.findall(word))
        # `getUserName2` has longer pieces than `aB3xQ9zk`.
        is_choppy = pieces > 3 and len(word) < 2.8 * pieces
        if is_choppy or _UNSPEAKABLE.search(word) or _HEX.fullmatch(word):
            return True
    return False


@cache
def _find_sign() -> Callable[[bytes], object]:
    # Only a process that meets a long text pays for the import.
    import re2

    signs = (re2.escape(sign) for shape in _SURE.values() for sign in shape.signs)
    find: Callable[[bytes], object] = re2.compile("|".join(signs).encode()).search
    return find


def _keys(text: str, but: str = "") -> Iterator[Span]:
    if len(text) > _ONE_PASS_CHARS and not _find_sign()(text.encode("utf-8", "replace")):
        return
    for kind, shape in _SURE.items():
        for found in shape.matches(text) if kind != but else ():
            if kind == PRIVATE_KEY or not _SAMPLE.search(found["value"]):
                yield *found.span("value"), kind


def _private_key_lines(text: str) -> Iterator[Span]:
    """Each by itself, so that a reply keeps its lines. Code may name the header alone."""
    for header in _KEY_BEGINS.finditer(text) if "PRIVATE KEY" in text else ():
        position = header.end()
        while found := _KEY_LINE.match(text, position):
            yield *found.span(1), PRIVATE_KEY
            position = found.end()
        if position > header.end() and (found := _LAST_KEY_LINE.match(text, position)):
            yield *found.span(1), PRIVATE_KEY


def well_known(text: str) -> Iterator[Span]:
    """The places that only a credential can fill, each with its kind."""
    yield from _keys(text, but=PRIVATE_KEY)
    yield from _private_key_lines(text)
    for found in URL_PASSWORD.finditer(text) if "://" in text else ():
        if looks_random(found["value"]) and not REFERENCE.match(found["value"]):
            yield *found.span("value"), "password"


def widened(line: str, start: int, end: int) -> tuple[int, int]:
    """A part of the line that cuts no key in two, since half a key has no shape to be known by."""
    lead = max(0, start - _LONG_KEY_CHARS)
    for first, last, _ in _keys(line[lead : end + _LONG_KEY_CHARS], but=PRIVATE_KEY):
        if lead + first < end and start < lead + last:
            start, end = min(start, lead + first), max(end, lead + last)
    return start, end


def _spans(text: str) -> Iterator[Span]:
    yield from _keys(text)
    for kind, pattern in _LOOSE.items():
        for found in pattern.finditer(text):
            start, end = found.span("value")
            # `the token is expired` and `token = request_token` are prose and code.
            spaced = text[start - 1 : start] in (" ", "\t") and text[start - 2 : start] != ": "
            if not REFERENCE.match(text[start:end]) and not (
                spaced and _PLAIN_WORD.fullmatch(text[start:end])
            ):
                yield start, end, kind


def _distinct(text: str) -> list[Span]:
    """The spans in order, with overlapping ones joined under the surest kind."""
    joined: list[Span] = []
    for start, end, kind in sorted(_spans(text)):
        if joined and start < joined[-1][1]:
            first, last, earlier = joined.pop()
            start, end, kind = first, max(end, last), earlier if earlier in _SURE else kind
        joined.append((start, end, kind))
    return joined


def find(text: str) -> list[Finding]:
    """Each likely secret in order, by the line it starts on."""
    findings, line, position = [], 1, 0
    for start, _, kind in _distinct(text):
        line += len(LINE_ENDING.findall(text, position, start))
        position = start
        findings.append(Finding(line, kind, kind in _SURE))
    return findings


def redact(text: str) -> str:
    """The text with every likely secret replaced, guesses included."""
    pieces, position = [], 0
    for start, end, _ in _distinct(text):
        pieces += [text[position:start], REDACTED]
        position = end
    return "".join([*pieces, text[position:]])


def without(text: str, known: Iterable[str], mark: str = REDACTED) -> str:
    """The text with these exact secrets replaced. A value too short to be one is left alone."""
    for secret in sorted(known, key=len, reverse=True):
        if len(secret) >= 8:
            text = text.replace(secret, mark)
    return text
