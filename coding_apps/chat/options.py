"""The chat's flags and its table in the config file: models, approvals and other servers."""

import argparse
import ipaddress
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from coding_kit.base.config import Shape, check_table, one_of
from coding_kit.base.errors import Refusal
from coding_kit.base.settings import Settings, project_tables

PROVIDERS = ("gemini", "openai")
API_FAMILIES = ("chat_completions", "responses")
APPROVAL_MODES = ("review", "auto", "yolo")
MAX_ITERATIONS = 64

WORKSPACE_HELP = "the project folder (default: MCP_WORKSPACE_DIR, the config file, this folder)"

GEMINI_VERSION = "v1beta"
GEMINI_MODEL = "gemini-flash-latest"
OPENAI_MODEL = "gpt-6.2-sol"
KEY_VARIABLES = {"gemini": "GEMINI_API_KEY", "openai": "OPENAI_API_KEY"}
OTHER_GEMINI_KEY = "GOOGLE_API_KEY"
URL_VARIABLES = {"gemini": "GOOGLE_GEMINI_BASE_URL", "openai": "OPENAI_BASE_URL"}
_VENDOR_URLS = {
    "gemini": "https://generativelanguage.googleapis.com",
    "openai": "https://api.openai.com/v1",
}
# For a server that does not tell. Above its figure, OpenAI charges more for each token.
_CONTEXT_TOKENS = {"gemini": 1_000_000, "openai": 272_000}
_OTHER_CONTEXT_TOKENS = 128_000
_LOCAL_NAME = re.compile(r"[^.]+|.*\.(localhost|local|lan|internal|home\.arpa)")
_LEAST_CONTEXT_TOKENS = 4_000

_PROFILE: Shape = {
    **dict.fromkeys(("provider", "model", "base_url", "api_family", "api_key_env"), str),
    "context_tokens": int,
}
_CHAT: Shape = {
    "profile": str,
    "provider": str,
    "model": str,
    "approval_mode": str,
    "max_iterations": int,
    "profiles": {"*": _PROFILE},
    "mcp_servers": {"*": dict},
}
_STDIO_SERVER: Shape = {
    "transport": one_of(["stdio"]),
    "enabled": bool,
    "command": str,
    "args": list[str],
    "env": {"*": str},
}
_HTTP_SERVER: Shape = {
    "transport": one_of(["http", "sse"]),
    "enabled": bool,
    "url": str,
    "headers": {"*": str},
}


@dataclass(frozen=True)
class Profile:
    provider: str
    # Empty for the one that the server has.
    model: str
    base_url: str
    api_family: str
    # Empty for a server that takes no key.
    api_key_env: str
    context_tokens: int
    is_window_set: bool = False

    @property
    def api(self) -> str:
        return "gemini" if self.provider == "gemini" else self.api_family

    @property
    def url(self) -> str:
        return self.base_url or _VENDOR_URLS[self.provider]

    @property
    def is_vendors(self) -> bool:
        return _is_vendors(self.provider, self.base_url)

    @property
    def is_local(self) -> bool:
        return is_local_url(self.url)


def _is_vendors(provider: str, base_url: str) -> bool:
    return not base_url or urlsplit(base_url).hostname == urlsplit(_VENDOR_URLS[provider]).hostname


def is_local_url(url: str) -> bool:
    """On this machine or its network."""
    host = urlsplit(url).hostname or ""
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return bool(_LOCAL_NAME.fullmatch(host))


@dataclass(frozen=True)
class OtherServer:
    """Values in `env` and `headers` may hold `${VARIABLE}`."""

    command: str = ""
    args: list[str] = field(default_factory=list)
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    url: str = field(default="", repr=False)
    transport: str = "http"
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    enabled: bool = True


@dataclass(frozen=True)
class Options:
    settings: Settings
    profile: Profile
    profiles: Mapping[str, Profile]
    servers: Mapping[str, OtherServer]
    # The profile's name, and for each of its keys that was set, where.
    profile_name: str
    sources: Mapping[str, str]
    approval_mode: str
    max_iterations: int
    resume: bool

    def named(self, name: str, current: Profile) -> Profile:
        """The profile of that name, or else that model at the current address."""
        return self.profiles.get(name) or replace(current, model=name)


def load_options(flags: argparse.Namespace, settings: Settings) -> Options:
    table, path = settings.app_tables["chat"], settings.config_path
    for where, own in chat_tables(settings):
        check_table(own, _CHAT, path, f"{where}.")
    written = table.get("profiles", {})
    profiles = {}
    for name, values in written.items():
        try:
            profiles[name] = _profile(values, {}, settings.environ)
        except Refusal as error:
            raise Refusal(f"chat.profiles.{name} in {path}: {error}") from None

    chosen, values, sources = _choose_model(flags, settings, written)
    given = {key: value for key in _PROFILE if (value := getattr(flags, key, None))}
    sources |= {key: f"--{key.replace('_', '-')}" for key in given}

    mode = flags.approval_mode or table.get("approval_mode", "review")
    _check_choice(f"chat.approval_mode in {path}", mode, APPROVAL_MODES)
    iterations = flags.max_iterations
    if iterations is None:
        iterations = table.get("max_iterations", MAX_ITERATIONS)
    if iterations < 1:
        raise Refusal("--max-iterations (chat.max_iterations) must be 1 or more.")
    return Options(
        settings=settings,
        profile=_profile(values, given, settings.environ),
        profile_name=chosen,
        sources=sources,
        profiles=profiles,
        servers=load_servers(settings),
        approval_mode=mode,
        max_iterations=iterations,
        resume=flags.prompt is None if flags.resume is None else flags.resume,
    )


def chat_tables(settings: Settings) -> list[tuple[str, Mapping[str, Any]]]:
    """The general table and then the project's, each with its name in the config file."""
    return [
        (f'projects."{name}".chat' if name else "chat", table.get("chat", {}))
        for name, table in project_tables(settings)
    ]


def _choose_model(
    flags: argparse.Namespace, settings: Settings, written: Mapping[str, Mapping[str, Any]]
) -> tuple[str, dict[str, Any], dict[str, str]]:
    """The profile's name, the values that the config file gives, and where each stands.

    A profile or a provider sets aside all that a more general place chose, so that one server's
    address, key or model never follows a switch to another.
    """
    tables, path = chat_tables(settings), settings.config_path
    name: str = ""
    values: dict[str, Any] = {}
    sources: dict[str, str] = {}
    for where, table in [*tables, ("", {"profile": flags.profile, "provider": flags.provider})]:
        provider = table.get("provider")
        if table.get("profile") or provider:
            name = table.get("profile") or ""
            values, sources = dict(written.get(name, {})), {}
            if name:
                _check_profile(name, provider, written, path)
                sources["profile"] = f"{where}.profile" if where else "--profile"
            for place, other in tables:
                for key in other.get("profiles", {}).get(name, {}):
                    sources[key] = f"{place}.profiles.{name}.{key}"
        for key in ("provider", "model"):
            if where and table.get(key):
                values[key], sources[key] = table[key], f"{where}.{key}"
    return name, values, sources


def _check_profile(
    name: str, provider: str | None, written: Mapping[str, Mapping[str, Any]], path: Path
) -> None:
    if name not in written:
        raise Refusal(
            f"There is no profile {name} in {path}. Profiles: {', '.join(written) or 'none'}."
        )
    own = _provider(written[name], {})
    if provider and provider != own:
        raise Refusal(f"The profile {name} is for {own}, and cannot go with provider {provider}.")


def load_servers(settings: Settings) -> dict[str, OtherServer]:
    """Those that are switched off, too."""
    path = settings.config_path
    return {
        name: checked_server(name, values, path) for name, values in server_tables(settings).items()
    }


def server_tables(settings: Settings) -> dict[str, dict[str, Any]]:
    """A project's entry with a command or URL stands alone: it inherits no header or variable."""
    merged: dict[str, dict[str, Any]] = {}
    for where, table in chat_tables(settings):
        servers = {"mcp_servers": table.get("mcp_servers", {})}
        check_table(servers, _CHAT, settings.config_path, f"{where}.")
        for name, values in servers["mcp_servers"].items():
            is_whole = values.keys() & {"command", "url"}
            merged[name] = values if is_whole else merged.get(name, {}) | values
    return merged


def _check_choice(what: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise Refusal(f"{what} must be one of {', '.join(choices)}.")


def _check_url(what: str, url: str) -> None:
    if not re.match(r"https?://[^/\s]", url):
        raise Refusal(f"{what} must start with http:// or https://.")
    try:
        is_valid = urlsplit(url).hostname and urlsplit(url).port != 0 and url.isprintable()
    except ValueError:
        is_valid = False
    if not is_valid:
        raise Refusal(f"{what} has no valid host and port.")


def _provider(values: Mapping[str, Any], environ: Mapping[str, str]) -> str:
    """The one that is named, or else the one that the other values or the keys point to."""
    if "provider" in values:
        return str(values["provider"])
    model, url = values.get("model", ""), values.get("base_url", "")
    if "api_family" in values or model.startswith("gpt-") or re.search("/(v1|openai)/?$", url):
        return "openai"
    if (
        re.match("(models/)?gemini-", model)
        or values.get("api_key_env") in (KEY_VARIABLES["gemini"], OTHER_GEMINI_KEY)
        or url.startswith(_VENDOR_URLS["gemini"])
    ):
        return "gemini"
    if url:
        return "openai"
    # A key of another name was always Gemini's.
    found = (
        name
        for name in PROVIDERS
        if environ.get(KEY_VARIABLES[name], "").strip() or environ.get(URL_VARIABLES[name])
    )
    return "gemini" if "api_key_env" in values else next(found, "gemini")


def _usual_key(
    provider: str, written: Mapping[str, Any], given: Mapping[str, Any], environ: Mapping[str, str]
) -> str:
    """The vendor's variable, if its key is meant for the address."""
    usual, values = KEY_VARIABLES[provider], {**written, **given}
    if provider == "gemini" and not environ.get(usual) and environ.get(OTHER_GEMINI_KEY):
        usual = OTHER_GEMINI_KEY
    url = values.get("base_url") or environ.get(URL_VARIABLES[provider], "")
    if _is_vendors(provider, url):
        return usual
    # A server of OpenAI's kind may need no key.
    if "base_url" in written or (provider == "openai" and not environ.get(usual)):
        return ""
    # A flag's address gets it only if the provider is named, as a model of Gemini's does too.
    return usual if "base_url" not in given or "provider" in values or provider == "gemini" else ""


def _profile(
    written: Mapping[str, Any], given: Mapping[str, Any], environ: Mapping[str, str]
) -> Profile:
    values = {**written, **given}
    provider = _provider(values, environ)
    _check_choice("provider", provider, PROVIDERS)
    if provider == "gemini" and "api_family" in values:
        raise Refusal("An API family goes only with the provider openai.")
    if base_url := values.get("base_url") or environ.get(URL_VARIABLES[provider], ""):
        _check_url("The base URL", base_url)
    if provider == "gemini":
        model, family, window = GEMINI_MODEL, "chat_completions", _CONTEXT_TOKENS[provider]
    elif _is_vendors(provider, base_url):
        # Its newer models take tools only in this family.
        model, family, window = OPENAI_MODEL, "responses", _CONTEXT_TOKENS[provider]
    else:
        model, family, window = "", "chat_completions", _OTHER_CONTEXT_TOKENS
    profile = Profile(
        provider=provider,
        model=values.get("model") or model,
        base_url=base_url,
        api_family=values.get("api_family", family),
        api_key_env=values.get("api_key_env", _usual_key(provider, written, given, environ)),
        context_tokens=values.get("context_tokens", window),
        is_window_set="context_tokens" in values,
    )
    _check_choice("api_family", profile.api_family, API_FAMILIES)
    if not re.fullmatch(r"([A-Z_][A-Z0-9_]*)?", profile.api_key_env):
        raise Refusal("api_key_env takes a variable's name in capitals, not the key itself.")
    if profile.context_tokens < _LEAST_CONTEXT_TOKENS:
        raise Refusal(f"context_tokens must be {_LEAST_CONTEXT_TOKENS} or more.")
    return profile


def checked_server(name: str, values: Mapping[str, Any], path: Path) -> OtherServer:
    prefix = f"chat.mcp_servers.{name}"
    if not re.fullmatch(r"[A-Za-z0-9]+([_-][A-Za-z0-9]+)*", name) or len(name) > 32:
        raise Refusal(f"{prefix} in {path}: a name is up to 32 letters, digits, and single - or _.")
    if bool(values.get("command")) == bool(values.get("url")):
        raise Refusal(f"{prefix} in {path} needs either command or url.")
    check_table(values, _HTTP_SERVER if "url" in values else _STDIO_SERVER, path, f"{prefix}.")
    server = OtherServer(**{"transport": "http" if "url" in values else "stdio", **values})
    if "url" in values:
        _check_url(f"{prefix}.url in {path}", server.url)
    return server
