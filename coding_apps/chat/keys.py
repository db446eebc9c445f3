"""The keys that the chat knows, and how they are kept from children, history and the screen."""

import re
from collections.abc import Mapping
from typing import Any

from coding_apps.chat.options import KEY_VARIABLES, OTHER_GEMINI_KEY, Options, Profile
from coding_kit.base import secrets
from coding_kit.base.errors import Refusal
from coding_kit.base.replies import valid_unicode
from coding_kit.base.settings import PROGRAM

WITHHELD = f"[key withheld by {PROGRAM}]"

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_SECRET_NAME = re.compile("auth|key|token|secret|pass|cookie", re.IGNORECASE)
# Local servers are given words such as `placeholder`, which must stay readable in the project.
_STAND_IN = re.compile(r"[A-Za-z_-]{0,19}")


class Keys:
    def __init__(self, options: Options) -> None:
        self._environ = dict(options.settings.environ)
        profiles = (options.profile, *options.profiles.values())
        self._variables = {OTHER_GEMINI_KEY, *KEY_VARIABLES.values()}
        self._variables |= {profile.api_key_env for profile in profiles}
        self._literals = set()
        for server in options.servers.values():
            for name, value in (*server.headers.items(), *server.env.items()):
                variables = _VARIABLE.findall(value)
                if name in server.headers or _SECRET_NAME.search(f"{name} {' '.join(variables)}"):
                    self._variables.update(variables)
                if _SECRET_NAME.search(name) and not variables:
                    self._literals.add(value.rpartition(" ")[2])

    def _value(self, variable: str) -> str:
        return self._environ.get(variable, "").strip()

    def is_missing(self, profile: Profile) -> bool:
        return bool(profile.api_key_env) and not self._value(profile.api_key_env)

    def supply(self, profile: Profile, key: str) -> None:
        """Use a typed key until the chat ends."""
        self._environ[profile.api_key_env] = key

    def why_missing(self, profile: Profile) -> str:
        model = profile.model or "the server"
        return f"{profile.api_key_env} is not set. It holds the key for {model}."

    def key_for(self, profile: Profile) -> str:
        if self.is_missing(profile):
            raise Refusal(self.why_missing(profile))
        # Given no key at all, the SDKs would look for one in the environment.
        key = self._value(profile.api_key_env) or "none"
        if not (key.isascii() and key.isprintable()):
            raise Refusal(f"{profile.api_key_env} holds a character that no key has.")
        return key

    def expand(self, values: Mapping[str, str]) -> dict[str, str]:
        """Put each `${VARIABLE}` into the values."""

        def lookup(found: re.Match[str]) -> str:
            if not self._value(found[1]):
                raise Refusal(f"{found[1]} is not set")
            return self._value(found[1])

        return {name: _VARIABLE.sub(lookup, value) for name, value in values.items()}

    def clean(self, text: str) -> str:
        """Text from outside, fit to be sent, stored and shown."""
        known = self._literals | {self._value(variable) for variable in self._variables}
        real = [value for value in known if not _STAND_IN.fullmatch(value)]
        return secrets.without(valid_unicode(text), real, WITHHELD)

    def clean_all(self, value: Any) -> Any:
        """The same for every string in JSON data."""
        if isinstance(value, dict):
            return {self.clean(key): self.clean_all(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.clean_all(item) for item in value]
        return self.clean(value) if isinstance(value, str) else value

    def server_environ(self) -> dict[str, str]:
        """The environment without the keys, under their own names or any other."""
        return {
            name: value
            for name, value in self._environ.items()
            if name not in self._variables and WITHHELD not in self.clean(value)
        }
