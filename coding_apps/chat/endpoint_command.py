"""`mcp-coding-agent chat-endpoint`: where the chat would send its requests, and who said so."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from coding_apps.chat.command import add_model_flags, chat_parser
from coding_apps.chat.display import plain, shown_url
from coding_apps.chat.keys import Keys
from coding_apps.chat.options import GEMINI_VERSION, URL_VARIABLES, Options, load_options
from coding_kit.base.settings import PROGRAM, Parser, load_settings


def main(arguments: Sequence[str], environ: Mapping[str, str]) -> int:
    parser = Parser(f"{PROGRAM} chat-endpoint", "Show the chat's model and address. Sends nothing.")
    add_model_flags(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    flags = parser.parse_args(arguments, chat_parser().parse_args([]))
    options = load_options(flags, load_settings(flags, environ, Path.cwd()))
    keys, settings = Keys(options), options.settings
    values = keys.clean_all(_values(options))
    key_missing = keys.is_missing(options.profile)
    if flags.json:
        places = {"workspace": str(settings.workspace), "config": str(settings.config_path)}
        print(json.dumps({"format": 1, **places, **values, "key_missing": key_missing}))
        return 0
    print(f"For {settings.workspace}, with the config file {settings.config_path}:")
    for name, one in values.items():
        print(plain(f"  {name:12} {one['value'] or 'none'}  ({one['source']})"))
    if key_missing:
        print(f"{options.profile.api_key_env} is not set.")
    return 0


def _values(options: Options) -> dict[str, dict[str, str]]:
    profile, sources = options.profile, dict(options.sources)
    if profile.base_url:
        sources.setdefault("base_url", URL_VARIABLES[profile.provider])
    if not profile.model:
        sources["model"] = "the server will be asked"
    base = shown_url(profile.url).rstrip("/")
    # As the SDK does, unless the name has its kind already.
    model = (
        profile.model if re.match(r"(tunedM|m)odels/", profile.model) else f"models/{profile.model}"
    )
    paths = {
        "gemini": f"{GEMINI_VERSION}/{model}:streamGenerateContent",
        "chat_completions": "chat/completions",
        "responses": "responses",
    }
    rows = {
        "profile": (options.profile_name, "profile"),
        "provider": (profile.provider, "provider"),
        "model": (profile.model, "model"),
        "api": (profile.api, "provider" if profile.provider == "gemini" else "api_family"),
        "url": (f"{base}/{paths[profile.api]}", "base_url"),
        "api_key_env": (profile.api_key_env, "api_key_env"),
    }
    return {
        name: {"value": value, "source": sources.get(key, "default")}
        for name, (value, key) in rows.items()
    }
