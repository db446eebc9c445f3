"""Whether a named value is a secret, and which part of it a reply must not show."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple
from urllib.parse import unquote

from coding_kit.base import secrets

_NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SECRET_WORD = re.compile(
    r".*(?:secret|passw|passphrase|credential).*|.*(?:keys?|token|(?<!by)(?<!com)pass|pwd|pswd?)"
    r"|tokens|pw|salt|pepper|pin|mnemonic"
)
_OTHER_KEY = re.compile(r"\b(?:sort|partition|primary|foreign|range|cache|routing|object) key\b")
# These name a secret too, unless the name goes on to say what else its value is.
_SUBJECTS = set("auth oauth jwt bearer cookie session private signature otp license".split())
# Even a framework's public prefix does not make these public.
_NEVER_PUBLIC = re.compile("secret|passw|private|service_role", re.IGNORECASE)
# As a name's last word, each says what kind of thing the value is. The first kinds can be about a
# secret, as `TOKEN_TTL` is. The others can say whose it is, as in `PASSWORD_DB`.
_KINDS_ABOUT = set(
    """
    port ports host hosts hostname domain origin origins url uri endpoint path dir directory folder
    file name prefix region mode level format type driver engine backend adapter provider version
    algorithm alg scope scopes ttl timeout lifetime expiry expire expires expiration duration in
    age seconds minutes hours days ms length size limit count rounds issuer audience method
    strategy guard
    """.split()
)
_PLAIN_KINDS = _KINDS_ABOUT | set(
    """
    address root title db database schema table bucket queue zone env environment connection store
    module model locale lang language timezone tz user username email from sender workers options
    flags browser app debug log pythonpath
    """.split()
)
_FLAG = re.compile(r"|true|false|yes|no|on|off|null|none|[01]", re.IGNORECASE)
_NUMBER = re.compile(r"-?\d{1,11}(?:\.\d+)?[a-z%]{0,3}|#[0-9a-f]{3,8}", re.IGNORECASE)
_FILE = re.compile(r"[.~]{0,2}/[\w./ -]+\.[a-z]{2,5}")
_LOGIN = re.compile(r"(?:://[^\s/:@]*|^[^\s/:@]+):(?!//|\d{2,5}/)\S{1,200}@")
# It is often a service's id, which errors give, and opens nothing.
_HOST = re.compile(r"(?:(?<=://)|(?<=@))[\w.-]+(?=[:/?]|$)")
_IN_CONNECTION = re.compile(r"(?:^|;)\s*([\w ]{1,40})=([^;]+)")
_IN_VALUE = re.compile(r"""(\w{1,60})["']?\s?[=:]\s?["']?([^\s&;,"'=/][^\s&;,"']*)""")
_ADDRESS = re.compile(
    r"(?:file:|[.~]{0,2}/|[A-Za-z]:\\|\$\{).*"
    r"|[\w+@-]+(?:(?:[./,]|:(?=\d))[\w@-]+)*(?:/|(?:[./,]|:(?=\d))[\w@-]+)"
)
_WORDS = re.compile(r"(?:(?:[^\W\d_]+|\d{1,6}|\w{1,4})(?:[ ,.'_-]+|!?$)){1,5}|\*")
_SENTENCE = re.compile(r"[^\W\da-z_][^\W_]*(?:[,:.'-]? [^\W_]+)+[.!?]?")
# As JSON, YAML, TOML, XML, PHP, a properties file and a netrc spell it.
_PAIR = re.compile(
    r"""(?<![\w.-])([\w.-]{1,80})(?:["']?[ \t]*(?:=>|[=:>])|["'](?:,| value=)|(?<=password)[ \t])"""
    r"""[ \t]*(?=(["'])([^\n]{4,500}?)\2|([^\s"'<]{4,500})[ \t]*(?:$|[<#]|\w+[ \t]+\S+$))""",
    re.MULTILINE,
)
_PGPASS = re.compile(r"^[^\s:#]+:[\d*]+:[^\s:]+:[^\s:]+:(.+)$", re.MULTILINE)
_TOKEN = re.compile(r"(?<![\w+/])[A-Za-z0-9+/]{40,}=*(?![\w.-])|[\w+~-]{12,}")
_ORDINARY = re.compile(r"[A-Z]?[a-z]{1,10}|[A-Z]{1,11}|[0-9]{1,7}|.{1,5}|\D* \D*")
_LIKE_A_PASSWORD = re.compile(r"(?=.*\d)(?=.*[^\W\d])\S*[!@#$%^&*]\S*|[A-Z][a-z]+\W?\d{2,}\W?")
_SHORT_CHARS, _LONG_CHARS = 24, 2_000
# Defaults and placeholders are made of these, and output is full of them.
_EVERYDAY = set(
    """
    a an the my your our some this to is in for of me it here change changeme changethis replace
    get generate new from above sk put insert enter add set todo tbd fixme x xx xxx xxxx none null
    empty dummy fake mock sample example placeholder default demo test testing dev development
    local localhost prod production canary beta latest staging debug insecure unsafe not so very
    super top long random secure real secret key token password pass passwd pwd api access auth jwt
    client app application id value string user username admin administrator root guest db database
    postgres postgresql mysql mariadb mongo mongodb redis rabbitmq minio minioadmin elastic
    elasticsearch django flask rails laravel docker openai gemini google github stripe aws session
    cookie bearer basic
    """.split()
)


class Secret(NamedTuple):
    value: str
    name: str
    # If not, it may be anyone's word or number, and counts only after its name.
    is_telling: bool = True


def name_words(name: str) -> list[str]:
    """`apiKey` and `API_KEY` are both api and key."""
    return [word.lower() for word in _NAME_WORD.findall(name)]


def has_secret_name(name: str) -> bool:
    """`TOKEN_TTL` and `MAX_TOKENS` are only about secrets, and `SORT_KEY` is none."""
    words = _OTHER_KEY.sub("", " ".join(name_words(name))).split()
    if not words or words[-1] in _KINDS_ABOUT or not {"max", "min"}.isdisjoint(words):
        return False
    is_subject = words[-1] not in _PLAIN_KINDS and not _SUBJECTS.isdisjoint(words)
    return is_subject or any(map(_SECRET_WORD.fullmatch, words))


def is_plain(name: str, value: str, public_prefixes: Collection[str] = ()) -> bool:
    """A port, flag, name, path, or URL with no credential. What is in doubt is not."""
    if _FLAG.fullmatch(value):
        return True
    if len(value) > _LONG_CHARS or _LOGIN.search(value):
        return False
    kinds = {kind for _, _, kind in secrets.well_known(value)}
    if name.startswith(tuple(public_prefixes)):
        # The build puts it into the page. Google's browser keys are made for that.
        is_public = not (_NEVER_PUBLIC.search(name) and has_secret_name(name))
        return is_public and kinds <= {secrets.GOOGLE_KEY}
    if kinds or (has_secret_name(name) and not _FILE.fullmatch(value)):
        return False
    if secrets.looks_random(_HOST.sub("", value)) or any(_inner_secrets(value)):
        return False
    if not _PLAIN_KINDS.isdisjoint(name_words(name)[-1:]):
        return True
    if "://" in value or _NUMBER.fullmatch(value):
        return True
    if _LIKE_A_PASSWORD.fullmatch(value):
        return False
    if _ADDRESS.fullmatch(value) or _SENTENCE.fullmatch(value):
        return True
    return (len(value) <= _SHORT_CHARS or " " in value) and bool(_WORDS.fullmatch(value))


def secret_parts(name: str, value: str) -> Iterator[Secret]:
    """Of a value that is not plain. An address keeps what says where it leads."""
    inner = list(_inner_secrets(value))
    if inner or "://" in value:
        yield from (_password(name, each) for each in inner)
        yield from random_parts(_HOST.sub("", value), name)
    elif has_secret_name(name):
        yield _password(name, value)
    else:
        is_telling = secrets.looks_random(value) or _LIKE_A_PASSWORD.fullmatch(value[:200])
        yield Secret(value, name, bool(is_telling))


def named_secrets(content: str, *, is_source: bool = False) -> Iterator[Secret]:
    """In any file of settings: each value that has a secret's name, and each login."""
    for name, quote, quoted, bare in _PAIR.findall(content):
        value = quoted or bare.rstrip(",;")
        is_reference = value.startswith(tuple("$<{%")) if quote else secrets.REFERENCE.match(value)
        if is_reference or _FLAG.fullmatch(value) or _FILE.fullmatch(value):
            continue
        # In code, what is unquoted is a type or an expression. There, and as a `key`, a word is
        # the name of something.
        is_word = not secrets.looks_random(value) and not re.search(r"\d", value)
        if (is_source and not quote) or (is_word and (is_source or name == "key")):
            continue
        if has_secret_name(name):
            yield from secret_parts(name, value)
        elif ";" in value:
            yield from (_password("password", each) for each in _inner_secrets(value))
    passwords = [found["value"] for found in secrets.URL_PASSWORD.finditer(content)]
    for each in (*passwords, *_PGPASS.findall(content)):
        if not secrets.REFERENCE.match(each):
            yield _password("password", each)


def random_parts(text: str, name: str = "secret") -> Iterator[Secret]:
    return (Secret(each, name) for each in _TOKEN.findall(text) if secrets.looks_random(each))


def is_everyday(value: str) -> bool:
    """Such as `postgres` and `your-api-key-here`."""
    words = re.findall(r"[^\W_]+", value.lower())
    return _EVERYDAY.issuperset(words) or (words[0] == "your" and all(map(str.isalpha, words)))


def is_made_up(value: str) -> bool:
    """Such as `password123`, which a test may well use too."""
    return bool(re.fullmatch(rf"(?:{'|'.join(_EVERYDAY)}|[\W_]){{1,6}}\d{{0,6}}", value.lower()))


def _password(name: str, value: str) -> Secret:
    return Secret(value, name, secrets.looks_random(value) or not _ORDINARY.fullmatch(value[:200]))


def _inner_secrets(value: str) -> Iterator[str]:
    """The password of a URL or a connection string, as written and as a program prints it."""
    for login in _LOGIN.findall(value):
        password = login.removeprefix("://")[:-1].partition(":")[2]
        yield from dict.fromkeys((password, unquote(password)))
    rest = _LOGIN.sub("", value)
    for name, inner in (_IN_CONNECTION.findall(rest) if ";" in rest else []) + _IN_VALUE.findall(
        rest
    ):
        if has_secret_name(name) and not _FLAG.fullmatch(inner):
            yield inner
