"""Whether a named value is a secret, and which part of it a reply must not show."""

import re
from collections.abc import Collection, Iterator
from urllib.parse import unquote

from coding_kit.base import secrets

_NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SECRET_WORD = re.compile(
    r".*(?:secret|passw|passphrase|credential).*|.*(?:keys?|token)|tokens|pass|pwd?|salt|pepper|pin"
    r"|mnemonic"
)
# These name a secret too, unless the name goes on to say what else its value is.
_SUBJECTS = set("auth oauth jwt bearer cookie session private seed signature otp license".split())
# Even a framework's public prefix does not make these public.
_NEVER_PUBLIC = re.compile("secret|passw|private|service_role", re.IGNORECASE)
# As a name's last word, each says what kind of thing the value is. The first kinds can be about a
# secret, as `TOKEN_TTL` is. The others can say whose it is, as in `PASSWORD_DB`.
_KINDS_ABOUT = set(
    """
    port ports host hosts hostname domain origin origins url uri endpoint path dir directory folder
    file name prefix region mode level format type driver engine backend adapter provider version
    algorithm alg scope scopes ttl timeout lifetime expiry expires expiration in age seconds
    minutes hours days ms length size limit count rounds
    """.split()
)
_PLAIN_KINDS = _KINDS_ABOUT | set(
    """
    address root title db database schema table bucket queue zone env environment connection store
    module model locale lang language timezone tz user username email from sender workers options
    flags browser
    """.split()
)
_FLAG = re.compile(r"|true|false|yes|no|on|off|null|none|[01]", re.IGNORECASE)
_LOGIN = re.compile(r"(?:://[^\s/:@]*|^[^\s/:@]+):[^\s/]{1,200}@")
_PAIR_IN_VALUE = re.compile(r"""(\w{1,60})["']?\s?[=:]\s?["']?([^\s&;,"'=/][^\s&;,"']*)""")
_ADDRESS = re.compile(
    r"(?:\w[\w+.:-]*://|[.~]{0,2}/|[A-Za-z]:\\|\$\{).*|[\w+@-]+(?:(?:[./,]|:(?=\d))[\w@-]+)+"
)
# As JSON, YAML, TOML, XML, PHP, a properties file and a netrc spell it.
_PAIR = re.compile(
    r"""(?<![\w.-])([\w.-]{1,80}+)(?:["']?[ \t]*(?:=>|[=:>])|["'](?:,| value=)|(?<=password) )"""
    r"""[ \t]*(?=["']?([^\s"'<,;]{6,500}+)(?:["'<]|[,;]?[ \t]*(?:$|[#}]|\w+ \S+$)))""",
    re.MULTILINE,
)
_WORDS = re.compile(r"(?:(?:[^\W\d_]++|\d{1,6}+|\w{1,4}+)(?:[ ,.'_-]++|!?$)){1,5}|\*")
_SHORT_CHARS, _LONG_CHARS = 20, 2_000
_TOKEN = re.compile(r"(?<![\w+/])[A-Za-z0-9+/]{40,}=*(?![\w.-])|[\w+~-]{12,}")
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


def name_words(name: str) -> list[str]:
    """`apiKey` and `API_KEY` are both api and key."""
    return [word.lower() for word in _NAME_WORD.findall(name)]


def has_secret_name(name: str) -> bool:
    """`TOKEN_TTL` and `MAX_TOKENS` are only about secrets."""
    words = name_words(name)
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
        return not _NEVER_PUBLIC.search(name) and kinds <= {secrets.GOOGLE_KEY}
    if kinds or has_secret_name(name) or secrets.looks_random(value) or any(_inner_secrets(value)):
        return False
    if not _PLAIN_KINDS.isdisjoint(name_words(name)[-1:]) or _ADDRESS.fullmatch(value):
        return True
    return bool(_WORDS.fullmatch(value)) and (len(value) <= _SHORT_CHARS or " " in value)


def secret_parts(name: str, value: str) -> Iterator[str]:
    """Of a value that is not plain. An address keeps what says where it leads."""
    inner = list(_inner_secrets(value))
    if inner or "://" in value:
        yield from inner
        # A host's name is often a service's id, which errors give, and opens nothing.
        yield from random_parts(re.sub(r"(?<=[/@])[\w-]+(?:\.[\w-]+)+", "", value, count=1))
    elif has_secret_name(name) or secrets.looks_random(value) or re.search(r"[\d\W]", value):
        yield value


def named_secrets(content: str) -> Iterator[tuple[str, str]]:
    """In any file of settings: each value that has a secret's name, or is a URL's password."""
    for name, value in _PAIR.findall(content):
        # A lone word may be a label, such as "Password".
        is_word = value.replace("_", "").isalpha() and not secrets.looks_random(value)
        if has_secret_name(name) and not is_word and not secrets.REFERENCE.match(value):
            yield from ((part, name) for part in secret_parts(name, value))
    for found in secrets.URL_PASSWORD.finditer(content):
        if not secrets.REFERENCE.match(found["value"]):
            yield found["value"], "password"


def random_parts(text: str) -> Iterator[str]:
    return filter(secrets.looks_random, _TOKEN.findall(text))


def is_everyday(value: str) -> bool:
    """Such as `postgres` and `your-api-key-here`."""
    return _EVERYDAY.issuperset(re.findall(r"[^\W_]+", value.lower()))


def _inner_secrets(value: str) -> Iterator[str]:
    """The password of a URL or a connection string, as written and as a program prints it."""
    for login in _LOGIN.findall(value):
        password = login.removeprefix("://")[:-1].partition(":")[2]
        yield from {password, unquote(password)}
    for name, inner in _PAIR_IN_VALUE.findall(_LOGIN.sub("", value)):
        if has_secret_name(name) and not _FLAG.fullmatch(inner):
            yield inner
