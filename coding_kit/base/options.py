"""Read a program's options against the list of those it may be given."""

import re
import string
from collections.abc import Iterable, Iterator

from coding_kit.base.errors import Refusal
from coding_kit.base.messages import Message, sentences
from coding_kit.base.replies import clip

# These always take the next argument, whatever it looks like.
_TAKE_ANY_VALUE = ("-m", "--message", "-e")


def parse_options(
    words: Iterator[str], options: set[str], subject: str, hint: Message | None = None
) -> Iterator[tuple[str, str]]:
    """Each `(option, value)`, with an empty option for a plain argument. It reads no further
    than it is asked to."""
    for word in words:
        if word == "--":
            yield from (("", plain) for plain in words)
        elif word == "-" or not word.startswith("-"):
            yield "", word
        elif "-NUMBER" in options and re.fullmatch("-[0-9]+", word):
            yield "-NUMBER", word[1:]
        else:
            for option, attached in _options_in(word):
                if f"{option}=" in options:
                    yield option, _next_value(option, words) if attached is None else attached
                    break
                if f"{option}=?" in options:
                    yield option, attached or ""
                    break
                if option not in options or (attached is not None and option.startswith("--")):
                    used = Message("whitelist.not_allowed", used=f"{subject} {clip(option, 40)}")
                    listed = Message("whitelist.options", names=" ".join(sorted(bare(options))))
                    raise Refusal(sentences(used, hint, listed))
                yield option, ""


def bare(options: Iterable[str]) -> set[str]:
    """In a list, `-n=` takes a value, and `--color=?` may have one attached."""
    return {option.rstrip("=?") for option in options}


def with_unknown(options: set[str], words: Iterable[str]) -> set[str]:
    """The list with which any option is read. One that it lacked takes no separate value."""
    others = {f"-{letter}" for letter in string.ascii_letters + string.digits}
    others |= {word.partition("=")[0] for word in words if word.startswith("--")}
    return options | {each + "=?" * each.startswith("--") for each in others - bare(options)}


def _next_value(option: str, words: Iterator[str]) -> str:
    value = next(words, "")
    # Where git reads no separate value, as after --format, it obeys the next word as an option:
    # `git log --format --output=a.py` empties a.py before it fails.
    if re.match("-[^0-9]", value) and option not in _TAKE_ANY_VALUE:
        joined = f"{option}={value}" if option.startswith("--") else option + value
        raise Refusal.of("whitelist.needs_value", option=option, joined=clip(joined, 60))
    return value


def _options_in(word: str) -> Iterator[tuple[str, str | None]]:
    """`--a=b` is one option. `-am` is -a, then -m, each with the rest of the word."""
    if word.startswith("--"):
        option, equals, value = word.partition("=")
        yield option, value if equals else None
    else:
        for at in range(1, len(word)):
            yield f"-{word[at]}", word[at + 1 :] or None
