"""The words of a step, and the keys that it presses."""

import re
from dataclasses import dataclass

from coding_kit.base.errors import Refusal
from coding_kit.base.replies import clip, printable
from coding_kit.pages.browser import Json

# Other words that can mean only one of ours.
_VERBS = {
    "click": "click( on)?|tap",
    "double-click": "double[- ]?click( on)?|dblclick",
    "hover": "hover( over| on)?",
    "type": "type( in(to)?)?|fill( in)?",
    "select": "select|choose",
    "check": "check|tick",
    "uncheck": "uncheck|untick",
    "press": "press",
    "scroll": r"scroll( to( the)?)?(?=\s+(up|down|top|bottom|end)\Z)",
    "wait": "wait( for| until)?|scroll( down| up)? to",
}
# A field and its value, as a person puts them. A value without quotes could hold these words.
_PAIRS = (
    r"""(?P<value>"[^"]*"|'[^']*'|[^=\s]+) (in|into|from) (?P<name>[^=]+)""",
    r"(?P<name>.+?) = ?(?P<value>.*)",
    r"""(?P<name>[^=]+?) with (?P<value>"[^"]*"|'[^']*'|[^=\s]+)""",
    r"(?P<name>[^=]+)=(?P<value>.*)",
)
_SECONDS = re.compile(r"(\d{1,6}(?:\.\d+)?) ?(ms|s|sec|seconds?)")
_MODIFIERS = {"alt": 1, "control": 2, "ctrl": 2, "meta": 4, "cmd": 4, "shift": 8}
_KEY_CODES = {
    "Enter": 13, "Tab": 9, "Escape": 27, "Backspace": 8, "Delete": 46, "Home": 36, "End": 35,
    "ArrowLeft": 37, "ArrowUp": 38, "ArrowRight": 39, "ArrowDown": 40, "PageUp": 33,
    "PageDown": 34, "Space": 32,
}  # fmt: skip
_KEY_NAMES = {
    **{name.lower().removeprefix(start): name for name in _KEY_CODES for start in ("", "arrow")},
    "return": "Enter",
    "esc": "Escape",
    " ": "Space",
    "\n": "Enter",
}


@dataclass(frozen=True)
class Step:
    # One of _VERBS, or "pause".
    verb: str
    name: str
    value: str = ""

    def __str__(self) -> str:
        """Without the value, which may be a password."""
        return printable(clip(f"{self.verb} {self.name}", 80))


def parse(text: str) -> Step:
    for verb, words in _VERBS.items():
        if found := re.fullmatch(rf"(?:{words}):?\s+(?P<rest>\S.*)", text.strip(), re.I | re.S):
            rest = found["rest"]
            if verb == "press" and not key_events(rest):
                # As in "press Save".
                return Step("click", rest)
            if verb == "wait" and (time := _SECONDS.fullmatch(rest)):
                return Step("pause", str(float(time[1]) / (1000 if time[2] == "ms" else 1)))
            if verb == "scroll":
                return Step(verb, "up" if rest.lower() in ("up", "top") else "down")
            if verb not in ("type", "select"):
                return Step(verb, rest)
            for pattern in _PAIRS:
                if (pair := re.fullmatch(pattern, rest, re.S)) and pair["name"].strip():
                    return Step(verb, pair["name"].strip(), _unquoted(pair["value"].strip()))
    # As a quote it is not stored, and any word of it may be a password.
    raise Refusal.of("page.bad_step", quote=printable(clip(text.partition("=")[0], 80)))


def _unquoted(value: str) -> str:
    return re.sub(r"""\A(["'])((?:(?!\1).)*)\1\Z""", r"\2", value, flags=re.S)


def key_events(spelled: str) -> list[Json]:
    """For `Input.dispatchKeyEvent`; none if that is no key, such as Enter, a or Control+k."""
    *held, key = re.split(r"(?<=.)\+(?=.)", spelled, flags=re.S)
    bits = [_MODIFIERS.get(each.strip().lower(), 0) for each in held]
    key = _KEY_NAMES.get(key.lower(), key)
    if not all(bits) or (len(key) > 1 and key not in _KEY_CODES):
        return []
    event: Json = {"key": " " if key == "Space" else key, "modifiers": sum({*bits})}
    text = {"Enter": "\r", "Space": " "}.get(key, key if len(key) == 1 else "")
    if key in _KEY_CODES:
        event |= {"code": key, "windowsVirtualKeyCode": _KEY_CODES[key]}
    elif key.isascii() and key.isalnum():
        code = f"{'Key' if key.isalpha() else 'Digit'}{key.upper()}"
        event |= {"code": code, "windowsVirtualKeyCode": ord(key.upper())}
    typed = {"text": text} if text and not {*bits} - {_MODIFIERS["shift"]} else {}
    return [{**event, **typed, "type": "keyDown"}, {**event, "type": "keyUp"}]
